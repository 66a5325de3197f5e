"""WAV files as the features of TFLite Micro's audio front end, which microWakeWord's models take."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from math import prod

import numpy as np

from tflite_gate.core.errors import GateError
from tflite_gate.data.arrays import Array
from tflite_gate.data.case import Misfit, Reading, Sample, pin_of, recipe_of
from tflite_gate.data.files import File
from tflite_gate.data.formats import Format, file_hash
from tflite_gate.data.formats.audio import WAV, Wave, check_rate, noisy_sound, open_wave
from tflite_gate.project.settings import Settings

RATE, CHANNELS = 16_000, 40
_FRAME_STEP = 160
# A long recording is read, and gets its noise, a minute at a time.
_BLOCK = 60 * RATE


def _samples(file: File, reading: Reading) -> Iterator[Sample]:
    """Each sample takes the next frames, or with `hop` overlaps the one before. The rest is dropped."""
    port, audio = reading.port, reading.settings.audio
    shape = reading.shape(port)
    length, rest = divmod(prod(shape), CHANNELS)
    if rest or length < 1:
        raise Misfit(f"the front end makes frames of {CHANNELS} features, but {reading.takes(port)}")
    if audio.hop and audio.hop % _FRAME_STEP:
        raise Misfit(f"the front end makes a frame every {_FRAME_STEP} samples, so `hop` must be a multiple of that")
    step, pin = audio.hop // _FRAME_STEP if audio.hop else length, file_hash(file.path)
    with open_wave(file.path) as wave:
        blocks = (noisy_sound(it, RATE, f"{pin} {n}", reading) for n, it in enumerate(_blocks(wave, reading.settings)))
        frames = _frames(blocks)
        window = list(islice(frames, length))
        if audio.fit == "pad" or audio.fit == "crop":
            window, frames = [*window, *[np.zeros(CHANNELS, np.float32)] * (length - len(window))], iter(())
        if len(window) < length:
            raise Misfit(f"it makes {len(window):,} frames, but {reading.takes(port)}: set `audio: {{fit: pad}}`")
        number, recipe = 0, recipe_of(features=audio.features, shape=shape, step=step)
        while True:
            values = np.array(window).reshape(shape)
            yield Sample([values], pin_of(recipe=f"{pin} {number} {recipe}"), has_noise=reading.snr_db is not None)
            if len(more := list(islice(frames, step))) < step:
                return
            number, window = number + 1, [*window, *more][-length:]


def _blocks(wave: Wave, settings: Settings) -> Iterator[Array]:
    check_rate(wave, RATE)
    if wave.channels > 1 and not settings.audio.mix:
        raise Misfit(f"it has {wave.channels} channels, but the front end takes one: set `audio: {{mix: true}}`")
    return (wave.read(start, _BLOCK)[0].mean(axis=1) for start in range(0, wave.length, _BLOCK))


def _frames(blocks: Iterator[Array]) -> Iterator[Array]:
    try:
        from pymicro_features import MicroFrontend
    except ImportError:
        raise GateError("`audio: {features: micro}` needs its library: pip install pymicro-features") from None
    front_end = MicroFrontend()
    for block in blocks:
        samples = np.rint(block * 32768).clip(-32768, 32767).astype("<i2")
        for start in range(0, len(samples) - _FRAME_STEP + 1, _FRAME_STEP):
            if features := front_end.process_samples(samples[start : start + _FRAME_STEP].tobytes()).features:
                yield np.array(features, np.float32)


MICRO_FEATURES = Format(_samples, WAV.decode)

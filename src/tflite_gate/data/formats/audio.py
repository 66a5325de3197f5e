"""WAV files, for models that take the waveform itself."""

from __future__ import annotations

import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO

import numpy as np
import soundfile  # type: ignore[import-untyped]

from tflite_gate.core.errors import GateError
from tflite_gate.core.paths import display_path
from tflite_gate.core.units import count, some
from tflite_gate.data import seeded
from tflite_gate.data.arrays import Array, dtype_of, real_limits, to_real
from tflite_gate.data.case import Misfit, Reading, Sample, Shape, input_metadata, pin_of, recipe_of
from tflite_gate.data.files import File, find_files
from tflite_gate.data.formats import Decoded, Format, file_hash, opening
from tflite_gate.data.generated import with_noise
from tflite_gate.model.graph import INTEGER_RANGES
from tflite_gate.project.settings import Settings

# Goldens pin a sound by the format tag, the bits and the bytes that its file has for these encodings.
_PCM, _FLOAT = 1, 3
_ENCODINGS = {
    "PCM_U8": (_PCM, 8), "PCM_16": (_PCM, 16), "PCM_24": (_PCM, 24), "PCM_32": (_PCM, 32),
    "FLOAT": (_FLOAT, 32), "DOUBLE": (_FLOAT, 64),
}  # fmt: skip
# A recorder that writes to a pipe cannot go back to its header, and announces 2 or 4 GiB there.
_LEAST_PLACEHOLDER = 0x7FFF_0000
_FEATURES = "for a model that takes features, set `audio: {features: micro}` or name a function in `preprocess`"


class Wave:
    """An open sound file. `length` counts its frames."""

    def __init__(self, sound: soundfile.SoundFile) -> None:
        self._sound = sound
        self.rate: int = sound.samplerate
        self.channels: int = sound.channels
        self.length: int = sound.frames
        self._tag, self._bits = _ENCODINGS.get(sound.subtype, (_PCM, 32))
        # A header may say that only 12 of 16 bits are used.
        declared = re.search(r"Bit Width +: (\d+)", sound.extra_info)
        self.recipe = f"{self._tag} {declared[1] if declared else self._bits} {self.channels}"

    def read(self, start: int, length: int) -> tuple[Array, bytes]:
        """Returns frames by channels with full scale at 1, and the bytes that pin them."""
        if start or self._sound.seekable():
            self._sound.seek(start)
        stored = self._sound.read(length, f"float{self._bits}" if self._tag == _FLOAT else "int32", always_2d=True)
        values = stored.astype(np.float32)
        if self._tag == _FLOAT:
            return values, stored.astype(f"<f{self._bits // 8}").tobytes()
        high = stored.astype("<i4").reshape(-1, 1).view(np.uint8)[:, 4 - self._bits // 8 :]
        return values / np.float32(2**31), (high ^ 0x80 if self._bits == 8 else high).tobytes()


@contextmanager
def open_wave(path: str) -> Iterator[Wave]:
    try:
        with soundfile.SoundFile(os.fsencode(path) if os.name == "posix" else path) as sound:
            _refuse_if_cut_short(path)
            if sound.frames or sound.subtype not in _ENCODINGS:
                yield Wave(sound)
                return
            # Some recorders announce no sound at all. What follows the header is then read as bare samples.
            with open(path, "rb") as stream:
                rest = BytesIO(stream.read().partition(b"data\0\0\0\0")[2])
            with soundfile.SoundFile(
                rest, "r", sound.samplerate, sound.channels, sound.subtype, "LITTLE", "RAW"
            ) as bare:
                yield Wave(bare)
    except soundfile.LibsndfileError as error:
        raise Misfit(f"cannot read it as a WAV file: {error.error_string.rstrip('.')}") from None


def _refuse_if_cut_short(path: str) -> None:
    """libsndfile reads what there is of a truncated file, and does not say so."""
    with open(path, "rb") as file:
        head = file.read(36)
        order = ">" if head.startswith(b"RIFX") else "<"
        file.seek(12)
        while head[8:12] == b"WAVE" and len(header := file.read(8)) == 8:
            name, size = struct.unpack(f"{order}4sI", header)
            if name == b"data":
                announced = int.from_bytes(head[28:], "little") if head[12:16] == b"ds64" else size
                if (held := os.path.getsize(path) - file.tell()) < announced < _LEAST_PLACEHOLDER:
                    raise Misfit(f"it is cut short: it announces {announced:,} bytes of sound and holds {held:,}")
                return
            file.seek(size + size % 2, os.SEEK_CUR)


def _samples(file: File, reading: Reading) -> Iterator[Sample]:
    audio, port = reading.settings.audio, reading.port
    with open_wave(file.path) as wave:
        check_rate(wave, audio.sample_rate or reading.once("rate", lambda: _rate_in_metadata(reading)))
        shape, length, channels = _waveform_shape(wave, reading)
        full_scale = _full_scale(reading)
        recipe = f"{wave.recipe} {recipe_of(shape=shape, full_scale=full_scale)}"
        for start in _window_starts(wave, length, reading):
            values, content = wave.read(start, length)
            values = values if channels == wave.channels else values.mean(axis=1, keepdims=True)
            values = np.pad(values, ((0, length - len(values)), (0, 0))) if len(values) < length else values
            pin, has_noise = pin_of(content, recipe=recipe), reading.snr_db is not None and bool(audio.noise)
            values = noisy_sound(values, wave.rate, pin, reading) if has_noise else values
            if full_scale:
                values = values * np.float32(full_scale)
            if not full_scale or (port.scale is None and port.type in INTEGER_RANGES):
                values = to_real(_integers(values, reading, is_scaled=bool(full_scale)), port)
            is_planar = channels > 1 and shape[-1] != channels
            yield Sample([(values.T if is_planar else values).reshape(shape)], pin, has_noise=has_noise)


def _decode(file: File, settings: Settings) -> Iterator[Decoded]:
    with open_wave(file.path) as wave:
        check_rate(wave, settings.audio.sample_rate)
        values, _ = wave.read(0, wave.length)
    values = values.mean(axis=1) if wave.channels == 1 or settings.audio.mix else values
    yield Decoded(values, file_hash(file.path))


def noisy_sound(values: Array, rate: int, pin: str, reading: Reading) -> Array:
    """Adds the reading's noise: white, or a stretch of one of the user's recordings, which the pin chooses."""
    if reading.snr_db is None:
        return values
    seed, sources = f"{reading.settings.seed} {pin}", reading.settings.audio.noise
    if not sources:
        return with_noise(values, reading.snr_db, seed)
    files = reading.once(
        "noise", lambda: [it for source in sources for it in find_files(source) if it.suffix == ".wav"]
    )
    if not files:
        raise GateError(f"`audio.noise` holds no WAV file: {some(map(display_path, sources))}")
    which, where = seeded.uniform(seed, (2,))
    noise = _stretch(files[int(which * len(files))].path, where, len(values), rate)
    return with_noise(values, reading.snr_db, seed, noise.reshape(-1, *[1] * (values.ndim - 1)))


def _stretch(path: str, where: float, length: int, rate: int) -> Array:
    """Returns noise with a variance of 1. A recording that is too short is repeated."""
    try:
        with opening(path), open_wave(path) as wave:
            check_rate(wave, rate)
            noise = wave.read(int(where * max(wave.length - length, 0)), length)[0].mean(axis=1)
        if not noise.size or not noise.std():
            raise Misfit("it is silent, at least in part")
    except Misfit as misfit:
        raise GateError(f"the noise {display_path(path)}: {misfit}") from None
    noise = np.resize(noise, length)
    return np.asarray((noise - noise.mean()) / noise.std())


def duration(path: str) -> float:
    with open_wave(path) as wave:
        return wave.length / wave.rate


def sample_rate(file: File) -> int:
    with open_wave(file.path) as wave:
        return wave.rate


def _rate_in_metadata(reading: Reading) -> int | None:
    return input_metadata(reading.model, reading.port).sample_rate


def check_rate(wave: Wave, wanted: int | None) -> None:
    if wanted and wave.rate != wanted:
        raise Misfit(f"it is sampled at {wave.rate:,} Hz, but the model takes {wanted:,} Hz: resample it")


def _waveform_shape(wave: Wave, reading: Reading) -> tuple[Shape, int, int]:
    """Returns the input's shape, and the frames and channels in it."""
    port, shape = reading.port, reading.shape(reading.port)
    shape = (-1,) if shape == (1,) and port.shape_signature == (-1,) else shape
    shape = tuple(wave.length if side < 0 else side for side in shape)
    sides = sorted(side for side in shape if side != 1) or [1]
    channels = sides[0] if len(sides) == 2 else 1
    if len(sides) > 2 or channels not in (1, wave.channels) or port.type == "string":
        found = f"{count(wave.length, 'sample')} in {count(wave.channels, 'channel')}"
        raise Misfit(f"it holds {found}, but {reading.takes(port)}; {_FEATURES}")
    if channels != wave.channels and not reading.settings.audio.mix:
        raise Misfit(f"it has {wave.channels} channels, but {reading.takes(port)}: set `audio: {{mix: true}}`")
    return shape, sides[-1], channels


def _window_starts(wave: Wave, length: int, reading: Reading) -> range:
    audio = reading.settings.audio
    if not wave.length or not length:
        raise Misfit("it holds no sound")
    if audio.fit == "windows":
        hop = audio.hop or length
        return range(0, min(max(wave.length - length, 0) + hop, wave.length), hop)
    if wave.length == length or audio.fit == "crop" or (audio.fit == "pad" and wave.length < length):
        return range(1)
    ways = "pad}`" if wave.length < length else "crop}`, or `windows` to keep it all"
    raise Misfit(
        f"it holds {count(wave.length, 'sample')}, but {reading.takes(reading.port)}: "
        f"set `audio: {{fit: {ways}; {_FEATURES}"
    )


def _full_scale(reading: Reading) -> float | None:
    """Returns the real value of the loudest sound, or None where that is the limit of the input's own integers."""
    port, settings = reading.port, reading.settings
    if settings.audio.full_scale:
        return settings.audio.full_scale
    if port.type in INTEGER_RANGES and (port.scale is None or settings.input_values == "quantized"):
        return None
    if port.scale and (most := max(map(abs, real_limits(port)))) > 2:
        raise Misfit(
            f"'{port.name}' is quantized for values up to {most:.5g}, not for a waveform from -1 to 1: set "
            f"`audio: {{full_scale: 32768}}` or `input_values: quantized`; {_FEATURES}"
        )
    return 1.0


def _integers(values: Array, reading: Reading, is_scaled: bool) -> Array:
    low, high = INTEGER_RANGES[reading.port.type]
    half = (high - low + 1) // 2
    steps = values if is_scaled else values.astype(np.float64) * half + (low + half)
    return np.asarray(np.rint(steps).clip(low, high), dtype_of(reading.port))


WAV = Format(_samples, _decode)

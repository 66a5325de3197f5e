"""WAV, for models that take the waveform itself."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from typing import IO

import numpy as np

from tflite_gate.core.units import count
from tflite_gate.data.arrays import Array, dtype_of, real_limits, to_real
from tflite_gate.data.case import Misfit, Reading, Sample, Shape, input_metadata, pin_of, recipe_of
from tflite_gate.data.files import File
from tflite_gate.model.graph import INTEGER_RANGES
from tflite_gate.project.settings import Settings

_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_WIDTHS = {_PCM: (1, 2, 3, 4), _FLOAT: (4, 8)}
_OPEN_LENGTHS = (0, 0xFFFFFFFF)
_FEATURES = "for a model that takes features, such as MFCC, name a function in `preprocess`"


class Wave:
    """The standard library's reader takes neither floats nor, before Python 3.12, the extensible header."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        start = stream.read(12)
        if (start[:4], start[8:]) != (b"RIFF", b"WAVE"):
            raise Misfit("cannot read it: it is not a WAV file")
        header = b""
        while len(chunk := stream.read(8)) == 8 and chunk[:4] != b"data":
            size, at = int.from_bytes(chunk[4:], "little"), stream.tell()
            header = stream.read(min(size, 40)) if chunk[:4] == b"fmt " else header
            stream.seek(at + size + size % 2)
        if len(chunk) < 8 or len(header) < 16:
            raise Misfit("cannot read it: it lacks its format or its data")
        self._encoding, self.channels, self.rate, _, _, bits = struct.unpack_from("<HHIIHH", header)
        if self._encoding == _EXTENSIBLE:
            self._encoding = int.from_bytes(header[24:26], "little")
        self._width = (bits + 7) // 8
        if self._width not in _WIDTHS.get(self._encoding, ()) or not self.channels:
            raise Misfit(f"its encoding is {self._encoding:#x} with {bits} bits: save it as PCM or as floats")
        self._start, size = stream.tell(), int.from_bytes(chunk[4:], "little")
        rest = os.fstat(stream.fileno()).st_size - self._start
        if size > rest and size not in _OPEN_LENGTHS:
            raise Misfit(f"it is cut short: it announces {size:,} bytes of sound and holds {rest:,}")
        self.length: int = (rest if size in _OPEN_LENGTHS else size) // (self._width * self.channels)
        self.recipe = f"{self._encoding} {bits} {self.channels}"

    def read(self, start: int, length: int) -> bytes:
        frame = self._width * self.channels
        self._stream.seek(self._start + start * frame)
        return self._stream.read(max(min(length, self.length - start), 0) * frame)

    def values(self, content: bytes) -> Array:
        """Frames by channels, with full scale at 1."""
        if self._encoding == _FLOAT:
            return np.frombuffer(content, f"<f{self._width}").astype(np.float32).reshape(-1, self.channels)
        stored = np.frombuffer(content, np.uint8).reshape(-1, self._width)
        wide = np.zeros((len(stored), 4), np.uint8)
        wide[:, 4 - self._width :] = stored ^ 0x80 if self._width == 1 else stored
        return np.asarray(wide.view("<i4").astype(np.float32) / np.float32(2**31)).reshape(-1, self.channels)


def samples(file: File, reading: Reading) -> Iterator[Sample]:
    audio, port = reading.settings.audio, reading.port
    with open(file.path, "rb") as stream:
        wave = Wave(stream)
        _check_rate(wave, audio.sample_rate or reading.once("rate", lambda: _rate_in_metadata(reading)))
        shape, length, channels = _waveform_shape(wave, reading)
        full_scale = _full_scale(reading)
        recipe = f"{wave.recipe} {recipe_of(shape=shape, full_scale=full_scale)}"
        for start in _window_starts(wave, length, reading):
            content = wave.read(start, length)
            values = wave.values(content)
            values = values if channels == wave.channels else values.mean(axis=1, keepdims=True)
            values = np.pad(values, ((0, length - len(values)), (0, 0))) if len(values) < length else values
            if full_scale:
                values = values * np.float32(full_scale)
            if not full_scale or (port.scale is None and port.type in INTEGER_RANGES):
                values = to_real(_integers(values, reading, is_scaled=bool(full_scale)), port)
            is_planar = channels > 1 and shape[-1] != channels
            yield Sample([(values.T if is_planar else values).reshape(shape)], pin_of(content, recipe=recipe))


def decode(file: File, settings: Settings) -> Array:
    with open(file.path, "rb") as stream:
        wave = Wave(stream)
        _check_rate(wave, settings.audio.sample_rate)
        values = wave.values(wave.read(0, wave.length))
    return np.asarray(values.mean(axis=1)) if wave.channels == 1 or settings.audio.mix else values


def sample_rate(file: File) -> int:
    with open(file.path, "rb") as stream:
        return int(Wave(stream).rate)


def _rate_in_metadata(reading: Reading) -> int | None:
    return input_metadata(reading.model, reading.port).sample_rate


def _check_rate(wave: Wave, wanted: int | None) -> None:
    if wanted and wave.rate != wanted:
        raise Misfit(f"it is sampled at {wave.rate:,} Hz, but the model takes {wanted:,} Hz: resample it")


def _waveform_shape(wave: Wave, reading: Reading) -> tuple[Shape, int, int]:
    """The input's shape, and the frames and channels in it."""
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
    """The real value of the loudest sound. None where that is the limit of the input's own integers."""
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

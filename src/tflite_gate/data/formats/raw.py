"""Bare little-endian values: one sample, or several back to back."""

from __future__ import annotations

import os
from collections.abc import Iterator
from math import prod
from pathlib import Path

import numpy as np

from tflite_gate.core.units import format_shape
from tflite_gate.data.arrays import dtype_of
from tflite_gate.data.blocks import Block, block_samples
from tflite_gate.data.case import Misfit, Reading, Sample
from tflite_gate.data.files import File
from tflite_gate.project.settings import Settings

# The last byte of a float32 that is zero, or between about 1e-9 and 1e9 in size.
_LIKELY_EXPONENTS = bytes([0, *range(0x30, 0x4F), *range(0xB0, 0xCF)])
_SNIFFED_BYTES = 1024


def samples(file: File, reading: Reading) -> Iterator[Sample]:
    port, settings = reading.port, reading.settings
    dtype = np.dtype(settings.raw_type) if settings.raw_type else dtype_of(port)
    if -1 in (shape := reading.shape(port)):
        raise Misfit(f"raw bytes have no shape, and {reading.takes(port)}: set `input_shapes`")
    with open(file.path, "rb") as stream:
        size, needed = os.fstat(stream.fileno()).st_size, prod(shape) * dtype.itemsize
        if not needed or size % needed:
            as_type = f"as {dtype.name}" if settings.raw_type else port.type
            raise Misfit(
                f"it has {size:,} bytes, but '{port.name}' is {as_type} {format_shape(shape)}: {needed:,} bytes"
            )
        could_be_floats = not settings.raw_type and dtype.itemsize < 4 and size % (4 * prod(shape)) == 0
        if could_be_floats and _looks_like_floats(stream.peek(_SNIFFED_BYTES)[:_SNIFFED_BYTES]):
            raise Misfit(
                f"its bytes look like float32, but '{port.name}' is {port.type}: "
                f"set `raw_type: float32`, or `raw_type: {port.type}` if they are that"
            )
        yield from block_samples([Block.in_stream(stream, (size // needed, *shape), dtype)], reading)


def decode(file: File, settings: Settings) -> bytes:
    return Path(file.path).read_bytes()


def _looks_like_floats(head: bytes) -> bool:
    """Every fourth byte could be an exponent, and the bytes between are nothing like them."""
    unlikely = [len(head[lane::4].translate(None, _LIKELY_EXPONENTS)) for lane in range(4)]
    return len(head) >= 64 and unlikely[3] == 0 and unlikely[2] > len(head) // 16

"""NumPy's .npy: one sample, or a batch along the first axis."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from io import BytesIO
from math import prod
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from tflite_gate.data.arrays import Array
from tflite_gate.data.blocks import Block, block_samples, check_sample_size
from tflite_gate.data.case import Misfit, Reading, Sample, Shape
from tflite_gate.data.files import File
from tflite_gate.project.settings import Settings

_MAGIC = b"\x93NUMPY"
_BAND_BYTES = 1 << 21
_BUFFER_BYTES = 1 << 16  # most samples then take one read


def samples(file: File, reading: Reading) -> Iterator[Sample]:
    _ = reading.port
    with open(file.path, "rb", _BUFFER_BYTES) as stream:
        yield from block_samples([read_block(stream)], reading)


def decode(file: File, settings: Settings) -> Array:
    return np.asarray(np.load(file.path, mmap_mode="c"))


def read_block(stream: IO[bytes]) -> Block:
    start = stream.read(len(_MAGIC) + 2)
    if start[:-2] != _MAGIC:
        raise Misfit("cannot read it: it is not an array that numpy.save wrote")
    is_first_version = start[-2] == 1
    length = stream.read(2 if is_first_version else 4)
    header = length + stream.read(min(int.from_bytes(length, "little"), 1 << 16))
    shape, is_fortran, dtype = _parse_header(header, is_first_version)
    if min(shape, default=0) < 0 or not dtype.itemsize:
        raise Misfit("cannot read it: its header is damaged")
    if dtype.hasobject:
        raise Misfit("cannot read it: it holds pickled objects, which could run code; save an array of numbers")
    block = Block.in_stream(stream, shape, dtype)
    return _in_row_order(block, stream) if is_fortran and len(shape) > 1 and min(shape) > 0 else block


def _in_row_order(block: Block, stream: IO[bytes]) -> Block:
    """In Fortran order, which pandas favours, each row is spread over the whole file. They are read in bands."""
    start, (height, *rest), size = stream.tell(), block.shape, block.dtype.itemsize
    band_height = max(_BAND_BYTES // (prod(rest) * size), 1)
    tops, ready = iter(range(0, height, band_height)), np.empty(0, block.dtype)

    def band(top: int) -> Array:
        columns = np.empty((prod(rest), min(band_height, height - top)), block.dtype)
        for number, column in enumerate(columns):
            stream.seek(start + (number * height + top) * size)
            column[:] = block.take(len(column))
        return columns.reshape(*reversed(rest), -1).T.ravel()

    def take(count: int) -> Array:
        nonlocal ready
        check_sample_size(count * size, block.shape)
        while len(ready) < count:
            ready = np.concatenate([ready, band(next(tops))], dtype=block.dtype)
        taken, ready = ready[:count].copy(), ready[count:]
        return taken

    return Block(block.shape, block.dtype, take)


@lru_cache(maxsize=16)
def _parse_header(header: bytes, is_first_version: bool) -> tuple[Shape, bool, np.dtype[Any]]:
    """Parsing takes longer than reading a sample, and a folder's files mostly have one header."""
    parse = npy_format.read_array_header_1_0 if is_first_version else npy_format.read_array_header_2_0
    try:
        return parse(BytesIO(header))
    except (SyntaxError, TokenError, TypeError):
        raise Misfit("cannot read it: its header is damaged") from None

"""Arrays in .npy, .npz and raw files, which are cut into samples and read one sample at a time."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from io import BytesIO
from itertools import repeat
from math import prod
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, NamedTuple
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.lib import format as npy_format

from tflite_gate.core.archives import check_unpacking
from tflite_gate.core.units import format_shape, format_size, some
from tflite_gate.data.arrays import Array, as_input, dtype_of
from tflite_gate.data.case import Label, Misfit, Reading, Sample, Shape, open_shape, pin_of, recipe_of
from tflite_gate.data.files import File
from tflite_gate.data.formats import Format, whole_file
from tflite_gate.model.ports import Port, fits, setting_for
from tflite_gate.project.settings import Settings

_MOST_SAMPLE_BYTES = 1 << 30
_MAGIC = b"\x93NUMPY"
_BAND_BYTES = 1 << 21
_BUFFER_BYTES = 1 << 16  # most samples then take one read
_LABEL_ARRAYS = ("labels", "label", "targets", "target", "y", "y_test")
# A dataset may be of any size, but no large one packs this well.
_MOST_RATIO, _ALWAYS_UNPACKED_BYTES = 100, 1 << 30
# The last byte of a float32 that is zero, or between about 1e-9 and 1e9 in size.
_LIKELY_EXPONENTS = bytes([0, *range(0x30, 0x4F), *range(0xB0, 0xCF)])
_SNIFFED_BYTES = 1024


class Block(NamedTuple):
    """An array that need not be in memory. `take(n)` gives its next n elements."""

    shape: Shape
    dtype: np.dtype[Any]
    take: Callable[[int], Array]

    @classmethod
    def in_stream(cls, stream: IO[bytes], shape: Shape, dtype: np.dtype[Any]) -> Block:
        # Read, not mapped: the pages of a mapped file would add up in the process's memory.
        def take(size: int) -> Array:
            check_sample_size(size * dtype.itemsize, shape)
            content = stream.read(size * dtype.itemsize)
            if len(content) < size * dtype.itemsize:
                raise Misfit(f"it is cut short: its data ends before {format_shape(shape)} is full")
            return np.frombuffer(content, dtype)

        return cls(shape, dtype, take)

    @classmethod
    def of(cls, array: Array) -> Block:
        flat, end = array.reshape(-1) if array.flags.c_contiguous else array.flat, 0

        def take(size: int) -> Array:
            nonlocal end
            end += size
            return np.array(flat[end - size : end])

        return cls(array.shape, array.dtype, take)

    def rows(self) -> Iterator[Array]:
        for _ in range(self.shape[0] if self.shape else 1):
            yield self.take(prod(self.shape[1:])).reshape(self.shape[1:])


def check_sample_size(size: int, shape: Shape) -> None:
    if size > _MOST_SAMPLE_BYTES:
        raise Misfit(f"one sample of {format_shape(shape)} takes more than {format_size(_MOST_SAMPLE_BYTES)}")


def block_samples(blocks: Sequence[Block], reading: Reading, labels: Block | None = None) -> Iterator[Sample]:
    """Cuts arrays into samples. There is one block for each port."""
    cuts = [_cut(block.shape, port, reading) for block, port in zip(blocks, reading.ports, strict=True)]
    counts = [prod(outer) for outer, _ in cuts]
    if len(set(counts)) != 1 or not counts[0]:
        raise Misfit(f"its inputs hold {some(counts)} samples")
    outer, meaning = cuts[0][0], reading.settings.input_values
    recipe = recipe_of(values=meaning)
    for number, label in zip(range(counts[0]), _labels(labels, outer, reading.settings), strict=False):
        stored = [block.take(prod(shape)).reshape(shape) for block, (_, shape) in zip(blocks, cuts, strict=True)]
        inputs = [real_values(array, port, meaning) for array, port in zip(stored, reading.ports, strict=True)]
        pin = pin_of(*(array.tobytes() for array in stored), recipe=recipe)
        yield Sample(inputs, pin, label, starts=number % outer[-1] == 0)


def label_of(values: Array, origin: str) -> Label:
    if values.dtype.kind in "SU":
        words = np.char.decode(values, errors="replace") if values.dtype.kind == "S" else values
        return Label(origin, " ".join(words.ravel().tolist()))
    return Label(origin, values=values)


def _labels(labels: Block | None, outer: Shape, settings: Settings) -> Iterator[Label | None]:
    """Yields a label for each sample. The block holds one for each sample, or one for each sequence."""
    if labels is None:
        yield from repeat(None, prod(outer))
        return
    if settings.sequences and prod(labels.shape) == 1 and len(outer) == 1:
        outer = (1, *outer)  # all the steps are one sequence
    padded = labels.shape if labels.shape[:1] == outer[:1] else (1, *labels.shape)
    depth = next((depth for depth in (len(outer), 1) if padded[:depth] == outer[:depth]), None)
    if depth is None:
        found = f"its labels are {format_shape(labels.shape)}" if labels.shape else "has one label"
        raise Misfit(f"it holds {outer[0]:,} samples, but {found}")
    for number in range(prod(outer[:depth])):
        values = labels.take(prod(padded[depth:])).reshape(padded[depth:])
        yield from repeat(label_of(values, f"label {number}"), prod(outer[depth:]))


def _cut(found: Shape, port: Port, reading: Reading) -> tuple[Shape, Shape]:
    """Returns the axes that count samples, and one sample's shape. Two such axes are sequences and their steps."""
    for wanted in (reading.shape(port), open_shape(port)):
        for depth in (0, 1, 2) if reading.settings.sequences == "file" else (0, 1):
            if len(found) >= depth and (shape := sample_shape(found[depth:], wanted)) is not None:
                return found[:depth] or (1,), shape
    raise Misfit(f"its shape is {format_shape(found)}, but {reading.takes(port)}")


@lru_cache(maxsize=64)
def sample_shape(found: Shape, wanted: Shape) -> Shape | None:
    """Returns `found` as the port takes it, if it fits. A batch or channel axis of 1 may be left out."""
    for after in (0, 1) if len(wanted) > 2 and wanted[-1] == 1 else (0,):
        for before in (0, 1) if wanted[:1] == (1,) else (0,):
            shape = (1,) * before + found + (1,) * after
            if fits(shape, wanted):
                return shape
    return None


def real_values(stored: Array, port: Port, meaning: str | None) -> Array:
    """Without a `meaning`, floats are real, and integers of the input's own type are already quantized."""
    dtype, kind = dtype_of(port), stored.dtype.kind
    if kind not in ("SU" if dtype.kind == "S" else "biufc" if dtype.kind == "c" else "biuf"):
        raise Misfit(f"it holds {stored.dtype.name}, but '{port.name}' is {port.type}")
    if dtype.kind == "S":
        return np.char.encode(stored) if kind == "U" else stored
    if port.scale is None:
        return _exactly(stored, port)
    meaning = meaning or ("real" if kind == "f" else "quantized" if stored.dtype == dtype else None)
    if meaning is None:
        raise ambiguous_integers(stored.dtype.name, port)
    if meaning == "quantized":
        return as_input(_exactly(stored, port), port)
    if kind == "f" and np.isnan(stored).any():
        raise Misfit(f"it holds NaN, which '{port.name}', being quantized, cannot take")
    with np.errstate(all="ignore"):
        return stored.astype(np.float32, copy=False)


def ambiguous_integers(what: str, port: Port) -> Misfit:
    return Misfit(
        f"it holds {what} and '{port.name}' is quantized {port.type}, so its integers may be real "
        "values or already quantized: set `input_values: real` or `input_values: quantized`"
    )


def _exactly(stored: Array, port: Port) -> Array:
    dtype = dtype_of(port)
    if stored.dtype == dtype:
        return stored
    with np.errstate(all="ignore"):
        converted = stored.astype(dtype)
    if dtype.kind not in "fc" and (lost := stored[converted != stored]).size:
        raise Misfit(f"it holds values that '{port.name}', which is {port.type}, cannot, such as {lost[0]:g}")
    return converted


def _npy_samples(file: File, reading: Reading) -> Iterator[Sample]:
    _ = reading.port
    with open(file.path, "rb", _BUFFER_BYTES) as stream:
        yield from block_samples([read_block(stream)], reading)


def _decode_npy(file: File, settings: Settings) -> Array:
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


def _npz_samples(file: File, reading: Reading) -> Iterator[Sample]:
    with _archive(file.path) as archive, ExitStack() as streams:
        members = {member.removesuffix(".npy"): member for member in archive.namelist()}
        labels = label_array(members, reading) if len(members) > 1 else None
        arrays = [member for name, member in members.items() if name != labels]
        if not len(arrays) == len(reading.ports) == 1:
            arrays = [member for port in reading.ports if (member := setting_for(port, members))]
        if len(arrays) < len(reading.ports):
            wanted = some(port.name for port in reading.ports)
            raise Misfit(f"it holds {some(members) or 'no array'}, but the inputs are {wanted}")
        blocks = [read_block(streams.enter_context(archive.open(member))) for member in arrays]
        label_block = read_block(streams.enter_context(archive.open(members[labels]))) if labels else None
        yield from block_samples(blocks, reading, label_block)


def _decode_npz(file: File, settings: Settings) -> dict[str, Array]:
    with _archive(file.path), np.load(file.path) as arrays:
        return dict(arrays)


def label_array(names: Collection[str], reading: Reading) -> str | None:
    configured = reading.settings.labels.array
    others = [name for name in names if not any(port.is_called(name) for port in reading.ports)]
    return next((name for name in ([configured] if configured else _LABEL_ARRAYS) if name in others), None)


@contextmanager
def _archive(path: str) -> Iterator[ZipFile]:
    try:
        with ZipFile(path) as archive:
            check_unpacking(archive, max(_MOST_RATIO * os.path.getsize(path), _ALWAYS_UNPACKED_BYTES))
            yield archive
    except (BadZipFile, RuntimeError) as error:
        raise Misfit(f"cannot read it: {error}") from None


def _raw_samples(file: File, reading: Reading) -> Iterator[Sample]:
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


def _decode_raw(file: File, settings: Settings) -> bytes:
    return Path(file.path).read_bytes()


def _looks_like_floats(head: bytes) -> bool:
    """Every fourth byte could be an exponent, and the bytes between are nothing like them."""
    unlikely = [len(head[lane::4].translate(None, _LIKELY_EXPONENTS)) for lane in range(4)]
    return len(head) >= 64 and unlikely[3] == 0 and unlikely[2] > len(head) // 16


NPY = Format(_npy_samples, whole_file(_decode_npy), is_plain=True)
NPZ = Format(_npz_samples, whole_file(_decode_npz))
RAW = Format(_raw_samples, whole_file(_decode_raw), is_plain=True)

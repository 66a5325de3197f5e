"""Stored arrays, cut into samples and read one sample at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import repeat
from math import prod
from typing import IO, Any, NamedTuple

import numpy as np

from tflite_gate.core.units import format_shape, format_size, some
from tflite_gate.data.arrays import Array, as_stimulus, dtype_of
from tflite_gate.data.case import Label, Misfit, Reading, Sample, Shape, open_shape, pin_of, recipe_of
from tflite_gate.model.ports import Port, fits

_MOST_SAMPLE_BYTES = 1 << 30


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
    """One block for each port."""
    cuts = [_cut(block.shape, port, reading) for block, port in zip(blocks, reading.ports, strict=True)]
    counts = [prod(outer) for outer, _ in cuts]
    if len(set(counts)) != 1 or not counts[0]:
        raise Misfit(f"its inputs hold {some(counts)} samples")
    outer, meaning = cuts[0][0], reading.settings.input_values
    recipe = recipe_of(values=meaning)
    for number, label in zip(range(counts[0]), _labels(labels, outer), strict=False):
        stored = [block.take(prod(shape)).reshape(shape) for block, (_, shape) in zip(blocks, cuts, strict=True)]
        inputs = [real_values(array, port, meaning) for array, port in zip(stored, reading.ports, strict=True)]
        pin = pin_of(*(array.tobytes() for array in stored), recipe=recipe)
        yield Sample(inputs, pin, label, starts=number % outer[-1] == 0)


def label_of(values: Array, origin: str) -> Label:
    if values.dtype.kind in "SU":
        words = np.char.decode(values, errors="replace") if values.dtype.kind == "S" else values
        return Label(origin, " ".join(words.ravel().tolist()))
    return Label(origin, values=values)


def _labels(labels: Block | None, outer: Shape) -> Iterator[Label | None]:
    """There is one for each sample, or one for each sequence."""
    if labels is None:
        yield from repeat(None, prod(outer))
        return
    padded = labels.shape if labels.shape[:1] == outer[:1] else (1, *labels.shape)
    depth = next((depth for depth in (len(outer), 1) if padded[:depth] == outer[:depth]), None)
    if depth is None:
        raise Misfit(f"it holds {outer[0]:,} samples, but its labels are {format_shape(labels.shape)}")
    for number in range(prod(outer[:depth])):
        values = labels.take(prod(padded[depth:])).reshape(padded[depth:])
        yield from repeat(label_of(values, f"label {number}"), prod(outer[depth:]))


def _cut(found: Shape, port: Port, reading: Reading) -> tuple[Shape, Shape]:
    """The axes that count samples, and one sample's shape. Two such axes are sequences and their steps."""
    for wanted in (reading.shape(port), open_shape(port)):
        for depth in (0, 1, 2) if reading.settings.sequences == "file" else (0, 1):
            if len(found) >= depth and (shape := sample_shape(found[depth:], wanted)) is not None:
                return found[:depth] or (1,), shape
    raise Misfit(f"its shape is {format_shape(found)}, but {reading.takes(port)}")


@lru_cache(maxsize=64)
def sample_shape(found: Shape, wanted: Shape) -> Shape | None:
    """`found` as the port takes it, if it fits. A batch or channel axis of 1 may be left out."""
    for after in (0, 1) if len(wanted) > 2 and wanted[-1] == 1 else (0,):
        for before in (0, 1) if wanted[:1] == (1,) else (0,):
            shape = (1,) * before + found + (1,) * after
            if fits(shape, wanted):
                return shape
    return None


def real_values(stored: Array, port: Port, meaning: str | None) -> Array:
    """Unless told, floats are real, and integers of the input's own type are already quantized."""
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
        return as_stimulus(_exactly(stored, port), port)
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

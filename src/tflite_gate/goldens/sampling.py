"""What a golden keeps of a large output: a sample of its elements, and a summary of each channel."""

from __future__ import annotations

from functools import lru_cache
from itertools import count
from math import gcd, prod
from typing import NamedTuple
from zlib import crc32

import numpy as np

from tflite_gate.data import seeded
from tflite_gate.data.arrays import Array
from tflite_gate.model.heads import BOXES, CLASSES

STATISTICS = ("minimum", "maximum", "mean")

_MOST_CHANNELS = 256
_BANDS = 16
_GOLDEN_RATIO = 0.6180339887


class Channels:
    """The parts of an output that may have ranges of their own, such as a box's width and a class's score.

    They lie along the first or the last axis, whichever is shorter. An output with no such axis is cut into bands.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._axes = [size for size in shape if size != 1] or [1]
        self._size = prod(shape)
        shorter = min(self._axes[0], self._axes[-1])
        self.is_vector = len(self._axes) == 1
        self.are_bands = self.is_vector or shorter > _MOST_CHANNELS
        self.count = min(_BANDS, self._size) if self.are_bands else shorter
        self._are_last = not self.are_bands and self._axes[-1] == shorter

    def of(self, indices: Array) -> Array:
        """Returns the channel of each flat index."""
        return indices % self.count if self._are_last else indices * self.count // self._size

    def summarise(self, values: Array) -> Array:
        """Returns a row for each of the STATISTICS, with a column for each channel. NaN and infinity count as 0."""
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            values = np.nan_to_num(values, posinf=0, neginf=0)
        lengths = self._size // self.count if self._are_last else np.diff(self._starts(), append=self._size)
        mean = self._reduce(np.add, values.astype(np.float64)) / lengths
        return np.array([self._reduce(np.minimum, values), self._reduce(np.maximum, values), mean])

    def _reduce(self, operation: np.ufunc, values: Array) -> Array:
        if not self._are_last:
            return operation.reduceat(values.ravel(), self._starts())
        # Long rows first: numpy is slow on the short ones of a channel axis.
        rows = operation.reduce(values.reshape(self._axes[0], -1))
        return np.asarray(operation.reduce(rows.reshape(-1, self.count)))

    def _starts(self) -> Array:
        return -(np.arange(self.count, dtype=np.int64) * -self._size // self.count)


class Sampling(NamedTuple):
    """How a golden of a given format stores one output. It keeps at most `limit` elements of each case."""

    limit: int | None = None
    role: str | None = None
    format: int = 2

    def kept(self, size: int) -> int:
        """Returns how many elements are stored. A list of boxes means nothing in part."""
        return size if self.role == BOXES else min(size, self.limit or size)

    def indices(self, size: int, case: str) -> Array:
        """Returns the flat indices that are stored.

        Each case starts elsewhere, so that together they cover the output. A smaller sample is the start of a larger
        one, so that a recording can shrink as it goes.
        """
        kept = self.kept(size)
        if kept == size:
            return np.arange(size)
        if self.format == 1:
            return _one_from_each_range(size, kept)
        return np.asarray((crc32(case.encode(errors="surrogateescape")) + _spread(size, kept)) % size)

    def sample(self, values: Array, case: str) -> Array:
        flat = values.ravel()
        return flat if self.kept(flat.size) == flat.size else flat[self.indices(flat.size, case)]

    def summary_size(self, shape: tuple[int, ...]) -> int:
        if self.format == 1 or self.kept(prod(shape)) == prod(shape):
            return 0
        return _MOST_CHANNELS if self.role == CLASSES else len(STATISTICS) * Channels(shape).count

    def summary(self, values: Array) -> Array | None:
        """Returns what is stored beside the sample, or None if the output is stored whole or holds no numbers."""
        if not self.summary_size(values.shape) or values.dtype.kind not in "fiub":
            return None
        summary = class_shares(values) if self.role == CLASSES else Channels(values.shape).summarise(values)
        return summary.ravel().astype(np.float32 if values.itemsize <= 4 else np.float64)


def class_shares(classes: Array) -> Array:
    """Returns the share of the elements that each class has. The last share counts all higher classes too."""
    numbers = np.nan_to_num(classes.ravel()).clip(0, _MOST_CHANNELS - 1 if classes.itemsize > 1 else None)
    return np.asarray(np.bincount(numbers.astype(np.intp), minlength=_MOST_CHANNELS) / max(classes.size, 1))


@lru_cache(maxsize=32)
def _spread(size: int, kept: int) -> Array:
    """A stride that shares no factor with the size visits every channel, and never the same element twice."""
    stride = next(it for it in count(int(size * _GOLDEN_RATIO)) if gcd(it, size) == 1)
    return np.arange(kept, dtype=np.int64) * stride


@lru_cache(maxsize=32)
def _one_from_each_range(size: int, kept: int) -> Array:
    edges = np.arange(kept + 1, dtype=np.int64) * size // kept
    return np.asarray(edges[:-1] + (seeded.uniform("sample", (kept,)) * np.diff(edges)).astype(np.int64))

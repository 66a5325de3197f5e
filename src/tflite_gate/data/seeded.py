"""Random values that are the same on every machine and numpy version.

numpy promises no stable stream, so the bits come from SHAKE-128, and only exact arithmetic follows.
"""

from __future__ import annotations

from functools import cache, lru_cache
from hashlib import shake_128
from math import prod

import numpy as np

from tflite_gate.data.arrays import Array

_GAUSSIAN_BITS = 12


def _bits(seed: str, shape: tuple[int, ...], dtype: str) -> Array:
    content = shake_128(seed.encode(errors="surrogateescape")).digest(prod(shape) * np.dtype(dtype).itemsize)
    return np.frombuffer(content, dtype).reshape(shape)


def uniform(seed: str, shape: tuple[int, ...]) -> Array:
    """Returns values in [0, 1)."""
    return np.asarray(_bits(seed, shape, "<u4") / 2.0**32)


def gaussian(seed: str, shape: tuple[int, ...]) -> Array:
    """Returns values with mean 0 and deviation 1."""
    return np.asarray(_gaussian_quantiles().take(_bits(seed, shape, "<u2") >> (16 - _GAUSSIAN_BITS)))


def gaussian_window(seed: str, shape: tuple[int, ...]) -> Array:
    """Is quicker than `gaussian` for many arrays of one size: the seed chooses a stretch of one long sequence."""
    start, size = int(_bits(seed, (), "<u2")), prod(shape)
    return _gaussian_sequence(size + (1 << 16))[start : start + size].reshape(shape)


@lru_cache(maxsize=4)
def _gaussian_sequence(length: int) -> Array:
    return gaussian("sequence", (length,))


@cache
def _gaussian_quantiles() -> Array:
    from statistics import NormalDist

    # Rounded, because the last digits of a logarithm vary between C libraries.
    quantile, steps = NormalDist().inv_cdf, 1 << _GAUSSIAN_BITS
    return np.array([round(quantile((step + 0.5) / steps), 4) for step in range(steps)], np.float32)

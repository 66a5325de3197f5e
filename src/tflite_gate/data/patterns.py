"""Generated inputs with structure, since a trained model gives much the same answer to any white noise.

Only exact arithmetic is used, so the values are the same on every machine.
"""

from __future__ import annotations

from math import prod

import numpy as np

from tflite_gate.data import seeded
from tflite_gate.data.arrays import Array

# A faint input finds faults in layers that a strong one drives into saturation.
_AMPLITUDES = (1, 1 / 2, 1 / 4, 1 / 16)

# Height, width and channels.
_Grid = tuple[int, int, int]


def pattern(seed: str, number: int, shape: tuple[int, ...], low: float, high: float) -> Array:
    """Returns values from `low` to `high`. Consecutive numbers go through every family at every amplitude."""
    family = (_leaves, _hills, _stripes)[number % 3]
    values = low + (high - low) * family(seed, _grid(shape))
    centre = 0 if low < 0 < high else low + (high - low) * float(seeded.uniform(f"{seed} level", ()))
    return np.asarray(centre + (values - centre) * _AMPLITUDES[number % len(_AMPLITUDES)]).reshape(shape)


def smooth_noise(seed: str, shape: tuple[int, ...], grain: int) -> Array:
    """Interpolates between Gaussian values at every `grain`th position. Batch and channels stay independent."""
    axes = range(1, len(shape) - 1) if len(shape) > 2 else range(len(shape))[-1:]
    coarse = tuple(size // grain + 2 if axis in axes else size for axis, size in enumerate(shape))
    noise = seeded.gaussian(seed, coarse)
    for axis in axes:
        before, offset = np.divmod(np.arange(shape[axis]), grain)
        share = (offset / grain).astype(np.float32).reshape(-1, *[1] * (len(shape) - axis - 1))
        noise = noise.take(before, axis) * (1 - share) + noise.take(before + 1, axis) * share
    return noise


def _grid(shape: tuple[int, ...]) -> _Grid:
    sizes = [size for size in shape if size != 1]
    if len(sizes) > 2:
        return prod(sizes[:-2]), sizes[-2], sizes[-1]
    return prod(sizes[:-1]), prod(sizes[-1:]), 1


def _leaves(seed: str, grid: _Grid) -> Array:
    """Rectangles of one colour each, ever smaller, that hide one another as the things in a photo do."""
    height, width, channels = grid
    leaves = _choice(seed, (8, 30, 120, 400))
    draws = seeded.uniform(f"{seed} leaves", (leaves, 4))
    sizes = (0.2 + 0.8 * draws[:, :2]) / np.sqrt(np.arange(1, leaves + 1))[:, np.newaxis] * (height, width)
    corners = (draws[:, 2:] * (height, width) - sizes / 2).clip(0)
    on_top = np.zeros((height, width), np.intp)
    for leaf, (top, left, tall, wide) in enumerate(np.hstack([corners, sizes + 1]).astype(int).tolist(), 1):
        on_top[top : top + tall, left : left + wide] = leaf
    return seeded.uniform(f"{seed} colours", (leaves + 1, channels)).take(on_top, axis=0)


def _hills(seed: str, grid: _Grid) -> Array:
    grain = max(max(grid[:2]) // _choice(seed, (2, 4, 8, 16)), 1)
    return np.asarray((0.5 + 0.3 * smooth_noise(f"{seed} hills", (1, *grid), grain)[0]).clip(0, 1))


def _stripes(seed: str, grid: _Grid) -> Array:
    """A triangle wave whose pitch may glide: stripes in a picture, and a tone in a sound."""
    height, width, channels = grid
    slope, start, end = seeded.uniform(f"{seed} stripes", (3,)).tolist()
    across = np.arange(height)[:, np.newaxis] * (2 * slope - 1) + np.arange(width) * (1 - slope * (height > 1))
    start, end = (0.01 + 0.25 * pitch * pitch for pitch in (start, end))
    glide = (end - start) * _choice(seed, (0, 1)) / (2 * max(height, width))
    cycles = (across * (start + glide * across))[..., np.newaxis] + seeded.uniform(f"{seed} phases", (channels,))
    return np.asarray(2 * np.abs(cycles - np.rint(cycles)))


def _choice(seed: str, options: tuple[int, ...]) -> int:
    return options[int(seeded.uniform(seed, ()) * len(options))]

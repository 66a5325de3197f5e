"""Whether one model is worse than another by more than a margin, from their results on the same samples."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from math import ceil, sqrt
from statistics import pvariance
from typing import Literal, NamedTuple

import numpy as np

from tflite_gate.data.arrays import Array

# 0.98 - 0.96 is a little over 0.02 in floating point.
ROUNDING = 1e-12
# With 95% confidence, fewer than this many events are to be expected where none was seen.
UNSEEN_EVENTS = 3

_Z = 1.645  # one-sided, for 95% confidence
_BLOCKS, _T = 20, 1.729  # Student's t for the same confidence, from that many blocks
_LEAST_SAMPLES, _MOST_SAMPLES = 30, 10_000_000


class Verdict(NamedTuple):
    """`samples_needed` would settle an unsure verdict, and is None if no practical number would."""

    word: Literal["worse", "no worse", "unsure"]
    samples_needed: int | None = None


def judge_successes(broke: int, fixed: int, samples: int, margin: float) -> Verdict:
    """Judges a share of successes with Tango's score test for paired proportions."""
    if (broke - fixed) / samples > margin + ROUNDING:
        return Verdict("worse")

    def settles(size: int) -> bool:
        return _tango(broke / samples, fixed / samples, margin) * sqrt(size) < -_Z

    if settles(samples):
        return Verdict("no worse")
    needed = bisect_left(range(_MOST_SAMPLES), True, samples, key=settles)
    return Verdict("unsure", needed if needed < _MOST_SAMPLES else None)


def _tango(broke: float, fixed: float, margin: float) -> float:
    """Returns the statistic for one sample, from the shares that broke and were fixed."""
    linear = (2 - broke + fixed) * margin - broke - fixed
    likeliest_fixed = (sqrt(max(linear**2 + 8 * fixed * margin * (1 - margin), 0)) - linear) / 4
    variance = 2 * likeliest_fixed + margin * (1 - margin)
    return (broke - fixed - margin) / sqrt(variance) if variance > 0 else -np.inf


def judge_drop(drop: float, drop_among: Callable[[Array], float | None], samples: int, margin: float) -> Verdict:
    """Judges any metric. The jackknife leaves out one block of samples at a time, to see how much the drop varies."""
    if drop > margin + ROUNDING * max(abs(drop), 1):
        return Verdict("worse")
    blocks = min(samples, _BLOCKS)
    # With one sample, nothing would be left.
    without = [drop_among(np.arange(samples) % blocks != block) for block in range(blocks if blocks > 1 else 0)]
    drops = [it for it in without if it is not None]
    if not drops or len(drops) < len(without):
        return Verdict("unsure", max(_LEAST_SAMPLES, 2 * samples))
    reach, room = _T * sqrt((blocks - 1) * pvariance(drops)), margin - drop
    if reach <= room + ROUNDING and samples >= _LEAST_SAMPLES:
        return Verdict("no worse")
    needed = ceil(samples * (reach / room) ** 2) if room > ROUNDING else _MOST_SAMPLES if reach else 0
    return Verdict("unsure", max(needed, _LEAST_SAMPLES) if needed < _MOST_SAMPLES else None)


def hours_to_settle(moved_an_hour: float, room: float) -> float:
    """Returns the hours of sound that show a rate of events to have risen by less than `room` more than it seems to.

    The events that only one version has vary as a Poisson count does, and three more can hide where none is seen.
    """
    spread = _Z * sqrt(moved_an_hour)
    return ((spread + sqrt(spread**2 + 4 * UNSEEN_EVENTS * room)) / (2 * room)) ** 2

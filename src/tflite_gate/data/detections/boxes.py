"""Boxes with classes and scores, and what every kind of detector offers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from tflite_gate.data.arrays import Array


class Detections(NamedTuple):
    """Each row of `boxes` is left, top, right and bottom, as shares of the width and height of the model's input."""

    boxes: Array
    classes: Array
    scores: Array

    def take(self, rows: Array | slice) -> Detections:
        return Detections(self.boxes[rows], self.classes[rows], self.scores[rows])


class Undecodable(Exception):
    """The outputs do not have the layout that they should. The message says what to set."""


class Detector(Protocol):
    """Decodes the outputs at `positions` of an entry.

    A detector that `is_suppressed` has run non-maximum suppression itself, so its outputs are a ranked list in which a
    small change can move every box to another slot.
    """

    @property
    def positions(self) -> Sequence[int]: ...

    @property
    def is_suppressed(self) -> bool: ...

    @property
    def least_score(self) -> float:
        """Boxes with a lower score are dropped."""

    @property
    def most_boxes(self) -> int:
        """Of more boxes than this, only the best are returned."""

    @property
    def class_count(self) -> int | None:
        """None if the model does not say."""

    def decode(self, outputs: Sequence[Array]) -> Detections:
        """Takes all of the entry's outputs, as real values."""


def intersection_over_union(ours: Array, theirs: Array) -> Array:
    """Returns a row for each of our boxes, and a column for each of theirs."""

    def area(low: Array, high: Array) -> Array:
        return np.asarray((high - low).clip(0).prod(axis=-1))

    a, b = ours[:, np.newaxis], theirs[np.newaxis]
    with np.errstate(all="ignore"):
        shared = area(np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:], b[..., 2:]))
        return np.asarray(
            np.nan_to_num(shared / (area(a[..., :2], a[..., 2:]) + area(b[..., :2], b[..., 2:]) - shared))
        )


def suppressed(found: Detections, most_overlap: float, most_boxes: int) -> Detections:
    """Greedy non-maximum suppression within each class. The boxes must come best first, and stay so."""
    is_left, kept = np.ones(len(found.scores), bool), list[int]()
    while len(kept) < most_boxes and is_left.any():
        kept.append(best := int(is_left.argmax()))
        is_left[best] = False
        rivals = np.flatnonzero(is_left & (found.classes == found.classes[best]))
        is_left[rivals] = intersection_over_union(found.boxes[[best]], found.boxes[rivals])[0] <= most_overlap
    return found.take(np.array(kept, int))


def whole_numbers(values: Array) -> Array:
    """Classes and counts come as floats, which a quantized output leaves a little off."""
    return np.asarray(np.rint(np.nan_to_num(values, nan=-1).astype(float).clip(-1, 2**31)), np.int64)

"""A detector's outputs, read as boxes with classes and scores."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from tflite_gate.data.arrays import Array
from tflite_gate.model.graph import DETECTION, Model
from tflite_gate.model.ports import Entry
from tflite_gate.project.settings import Settings


class Detections(NamedTuple):
    """Each row of `boxes` is left, top, right and bottom, as shares of the width and height of the model's input."""

    boxes: Array
    classes: Array
    scores: Array


class Detector(Protocol):
    """Decodes the outputs at `positions` of an entry.

    A detector that `is_suppressed` has run non-maximum suppression itself, so its outputs are a ranked list in which a
    small change can move every box to another slot.
    """

    @property
    def positions(self) -> Sequence[int]: ...

    @property
    def is_suppressed(self) -> bool: ...

    def decode(self, outputs: Sequence[Array]) -> Detections:
        """Takes all of the entry's outputs, as real values."""


class _Ssd(NamedTuple):
    """The post-processing operator's outputs are the boxes, the classes, the scores and their count."""

    positions: Sequence[int]
    is_suppressed: bool = True

    def decode(self, outputs: Sequence[Array]) -> Detections:
        boxes, classes, scores, found = (outputs[position].ravel() for position in self.positions)
        kept = slice(int(np.nan_to_num(found[0])))
        return Detections(boxes.reshape(-1, 4)[kept, [1, 0, 3, 2]], classes[kept].astype(int), scores[kept])


def find_detector(model: Model, entry: Entry, settings: Settings) -> Detector | None:
    """Returns None if the entry is no detector that can be decoded."""
    tensors = [port.tensor for port in entry.outputs]
    for operator in model.subgraphs[entry.subgraph].operators:
        if operator.name == DETECTION and len(operator.outputs) == 4 and set(operator.outputs) <= set(tensors):
            return _Ssd([tensors.index(tensor) for tensor in operator.outputs])
    return None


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

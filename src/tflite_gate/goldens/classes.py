"""Notices a class that a model can no longer give, however wide the tolerance is."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tflite_gate.data.arrays import Array
from tflite_gate.goldens.golden import Expected
from tflite_gate.goldens.sampling import STATISTICS, Channels, class_shares
from tflite_gate.model.heads import CLASSES
from tflite_gate.project.settings import ATOL
from tflite_gate.project.settings.common import Tolerance

# This share of an arg-max's answers may change, since two logits can tie.
TIE_SHARE = 0.001

_ALWAYS_COUNTS = 0.1
_LEAST_STEPS = 2.5
_REMNANT = 0.1


class VanishedClass(NamedTuple):
    """`case` is where the golden has its peak."""

    name: str
    golden: float
    now: float
    case: str


class ClassPeaks:
    """Each class's best score over all cases, or for an arg-max its largest share, in the golden and in the run."""

    def __init__(self, role: str, tolerance: Tolerance, step: float | None) -> None:
        self._role = role
        allowed = max(tolerance.atol or ATOL, tolerance.max_abs_error or 0)
        self._least = TIE_SHARE if role == CLASSES else max(min(allowed, _ALWAYS_COUNTS), _LEAST_STEPS * (step or 0))
        self._golden = self._now = np.empty(0)
        self._cases = np.empty(0, object)
        self._noun = "class"

    def add(self, case: str, values: Array, summary: Array | None, expected: Expected) -> None:
        if not values.size or not {values.dtype.kind, expected.values.dtype.kind} <= set("fiu"):
            return
        if summary is not None and expected.summary is not None:
            now, golden = (self._from_summary(it) for it in (summary, expected.summary))
            self._noun = "band" if self._role != CLASSES and Channels(values.shape).are_bands else "class"
        else:
            now, golden = (self._from_values(it.reshape(values.shape)) for it in (values, expected.values))
        if not self._golden.size:
            self._golden, self._now, self._cases = golden, now, np.full(golden.size, case, object)
        elif golden.size == self._golden.size:  # an output whose shape varies has no fixed classes
            self._cases[golden > self._golden] = case
            self._golden, self._now = np.fmax(self._golden, golden), np.fmax(self._now, now)

    def vanished(self) -> list[VanishedClass]:
        """Returns the classes that have vanished, the strongest first."""
        gone = np.flatnonzero((self._golden > self._least) & (self._now < _REMNANT * self._golden))
        found = [
            VanishedClass(f"{self._noun} {n}", float(self._golden[n]), float(self._now[n]), self._cases[n])
            for n in gone
        ]
        return sorted(found, key=lambda it: -it.golden)

    def _from_summary(self, summary: Array) -> Array:
        return summary if self._role == CLASSES else summary.reshape(len(STATISTICS), -1)[STATISTICS.index("maximum")]

    def _from_values(self, values: Array) -> Array:
        if self._role == CLASSES:
            return class_shares(values)
        channels = Channels(values.shape)
        return values.ravel() if channels.is_vector else self._from_summary(channels.summarise(values))

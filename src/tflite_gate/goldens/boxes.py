"""Compares a detector's boxes with the golden's by matching them, since a tie can move every box to another slot."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tflite_gate.core.findings import Finding, Location
from tflite_gate.core.units import count
from tflite_gate.data.arrays import Array
from tflite_gate.data.detections import Detections, Detector, intersection_over_union
from tflite_gate.goldens.drift import MOST_LISTED_CASES
from tflite_gate.goldens.rules import OUTPUT_DRIFT
from tflite_gate.goldens.tolerance import PROCESSOR_SCORE
from tflite_gate.project.settings import MAX_ABS_ERROR
from tflite_gate.project.settings.common import Tolerance

# With a wider limit, an object could vanish or move anywhere.
_WIDEST_LIMIT = 0.25
_RIVAL_OVERLAP = 0.3
# Ties are rare. If more boxes than this gave way to a neighbour, the boxes have moved.
_MOST_TIES = 0.1


class _Difference(NamedTuple):
    case: str
    score: float
    text: str


class BoxDrift:
    """A box matches one of its class whose score, and whose edges as shares of the picture, are within the limit."""

    def __init__(self, detector: Detector, tolerances: Sequence[Tolerance], output: str, is_portable: bool) -> None:
        self._detector, self._output, self._is_portable = detector, output, is_portable
        allowed = max(max(it.atol or 0, it.max_abs_error or 0) for it in tolerances)
        self._limit = min(max(allowed, PROCESSOR_SCORE if is_portable else MAX_ABS_ERROR), _WIDEST_LIMIT)
        self._compared = self._boxes = self._tied_boxes = 0
        self._differences: list[_Difference] = []
        self._ties: list[_Difference] = []

    def add(self, case: str, outputs: Sequence[Array], golden_outputs: Sequence[Array]) -> None:
        """Both lists are in the order of the model's outputs."""
        now, golden = self._detector.decode(outputs), self._detector.decode(golden_outputs)
        self._compared += 1
        self._boxes += len(golden.scores)
        if all(map(np.array_equal, now, golden)):
            return
        lost, new = self._unmatched(golden, now)
        differences, ties = list[_Difference](), list[_Difference]()
        for ours, theirs, all_theirs, is_lost in ((lost, new, now, True), (new, lost, golden, False)):
            for row, score in enumerate(ours.scores.tolist()):
                box = ours.take(slice(row, row + 1))
                is_at_cut_off = score <= self._cut_off(all_theirs) + self._limit
                # A box that only changed its class must not pass for a tie, unless the model is known to be the same.
                rivals = theirs if is_at_cut_off or self._is_portable else theirs.take(theirs.classes == box.classes)
                if (is_tie := self._has_rival(box, rivals)) or not is_at_cut_off:
                    (ties if is_tie else differences).append(_Difference(case, score, _describe(box, theirs, is_lost)))
        self._tied_boxes += (len(ties) + 1) // 2
        for found_here, so_far in ((differences, self._differences), (ties, self._ties)):
            so_far += sorted(found_here, key=lambda it: -it.score)[:1]

    def failed_cases(self) -> list[str]:
        return list(dict.fromkeys(it.case for it in self._failures()))

    def findings(self, context: str | None, accept: str) -> Iterator[Finding]:
        if cases := self.failed_cases():
            case = self._failures()[0].case
            yield OUTPUT_DRIFT.finding(
                "; ".join(filter(None, (*self.changes(), context))),
                f"If the change is meant, {accept}.",
                Location(case=case, output=self._output),
                details={
                    "case": case,
                    "failed_cases": len(cases),
                    "cases": [{"case": it} for it in cases[:MOST_LISTED_CASES]],
                },
            )

    def changes(self) -> Iterator[str]:
        for worst in self._failures()[:1]:
            share = f"{len(self.failed_cases()):,} of {count(self._compared, 'case')}"
            yield f"the detections differ in {share}, most in '{worst.case}': {worst.text} (limit {self._limit:g})"

    def _failures(self) -> list[_Difference]:
        ties = self._ties if self._tied_boxes > _MOST_TIES * self._boxes else []
        return sorted(self._differences + ties, key=lambda it: -it.score)

    def _unmatched(self, golden: Detections, now: Detections) -> tuple[Detections, Detections]:
        """Pairs each of the golden's boxes with the closest free one, and returns what is left of each side."""
        edges = np.abs(golden.boxes[:, np.newaxis] - now.boxes).max(axis=-1)
        distances = np.fmax(edges, np.abs(golden.scores[:, np.newaxis] - now.scores))
        distances[golden.classes[:, np.newaxis] != now.classes] = np.inf
        is_lost, is_new = np.ones(len(golden.scores), bool), np.ones(len(now.scores), bool)
        for row in range(len(golden.scores) if len(now.scores) else 0):
            closest = int(np.argmin(np.where(is_new, distances[row], np.inf)))
            if is_new[closest] and distances[row, closest] <= self._limit:
                is_lost[row] = is_new[closest] = False
        return golden.take(is_lost), now.take(is_new)

    def _cut_off(self, found: Detections) -> float:
        """Returns the score below which a box would not be in this list."""
        is_full = len(found.scores) >= max(self._detector.most_boxes, 1)
        return float(found.scores.min()) if is_full else self._detector.least_score

    def _has_rival(self, box: Detections, others: Detections) -> bool:
        """Of two overlapping boxes with nearly one score, either may suppress the other."""
        overlaps = intersection_over_union(box.boxes, others.boxes)[0] > _RIVAL_OVERLAP
        return bool((overlaps & (np.abs(others.scores - box.scores) <= self._limit)).any())


def _describe(box: Detections, others: Detections, is_lost: bool) -> str:
    overlaps = intersection_over_union(box.boxes, others.boxes)[0]
    if not overlaps.size or overlaps.max() <= _RIVAL_OVERLAP:
        return f"{_format(box, 0)} is {'gone' if is_lost else 'new'}"
    pair = _format(box, 0), _format(others, int(overlaps.argmax()))
    return "{} is now {}".format(*(pair if is_lost else pair[::-1]))


def _format(found: Detections, row: int) -> str:
    edges = ", ".join(f"{edge:.2f}" for edge in found.boxes[row])
    return f"class {found.classes[row]} with score {found.scores[row]:.2f} at [{edges}]"

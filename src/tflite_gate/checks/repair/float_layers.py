"""Finds the fewest layers that must stay in float for a quantized model to keep its accuracy."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice

from tflite_gate.checks.accuracy.drop import Drop, DropMeter
from tflite_gate.checks.repair.calibration import Calibration
from tflite_gate.checks.repair.mending import static_findings
from tflite_gate.core.findings import Finding
from tflite_gate.core.units import count
from tflite_gate.model.arithmetic import macs
from tflite_gate.model.graph import Operator, Subgraph
from tflite_gate.project.job import Job

Layers = tuple[Operator, ...]


class FloatLayerSearch:
    """`refused` has the sets of layers that a target cannot run in float, each with the static check's reason."""

    def __init__(self, calibration: Calibration, meter: DropMeter, graph: Subgraph) -> None:
        self._calibration, self._meter, self._graph = calibration, meter, graph
        self._known_errors = Counter(map(_kind, _errors(calibration.all_int8)))
        self.refused: dict[Layers, Finding] = {}
        self.drop, self._can_run = cache(self._measure), cache(self._check)

    def version(self, layers: Layers) -> Job:
        return self._calibration.keeping(self._graph.index, layers)

    def fewest(self, blamed: Sequence[Operator]) -> Layers | None:
        """Returns layers that keep the accuracy and of which none can be spared, or None if there are none."""
        candidates = list(blamed)
        while enough := next(filter(self._is_accurate, self._growing_sets(candidates)), None):
            needed = self._without_spare(enough)
            if self._can_run(needed):
                return needed
            candidates.remove(needed[-1])  # each of them fits, but not all together
        return None

    def _growing_sets(self, candidates: Sequence[Operator]) -> Iterator[Layers]:
        """Yields the 1, 2, 4 and so on that are most to blame, since each trial runs the whole dataset."""
        runnable, layers = self._runnable(candidates), tuple[Operator, ...]()
        while more := tuple(islice(runnable, len(layers) or 1)):
            layers += more
            yield layers

    def _runnable(self, candidates: Sequence[Operator]) -> Iterator[Operator]:
        """The last layer with weights is never given up, or the result would be the float model in disguise."""
        weighted = {it for it in self._graph.operators if macs(self._graph, it)}
        for layer in candidates:
            if weighted != {layer} and self._can_run((layer,)):
                weighted.discard(layer)
                yield layer

    def _without_spare(self, layers: Layers) -> Layers:
        for layer in reversed(layers):
            rest = tuple(it for it in layers if it is not layer)
            if rest and self._is_accurate(rest):
                layers = rest
        return layers

    def _is_accurate(self, layers: Layers) -> bool:
        return not self.drop(layers).too_far

    def _measure(self, layers: Layers) -> Drop:
        return self._meter.measure(self.version(layers).model, f"{count(len(layers), 'layer')} in float")

    def _check(self, layers: Layers) -> bool:
        """Errors that the all-int8 model has as well are not these layers' doing, and may yet be repaired."""
        errors = _errors(self.version(layers))
        added = Counter(map(_kind, errors)) - self._known_errors
        if added:
            self.refused[layers] = next(it for it in errors if _kind(it) in added)
        return not added


def _errors(job: Job) -> list[Finding]:
    return [it for it in static_findings(job) if it.severity == "error"]


def _kind(finding: Finding) -> tuple[object, ...]:
    return finding.rule, finding.target, finding.details.get("op")

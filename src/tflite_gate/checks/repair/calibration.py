"""Calibrates a float model on the user's samples, and makes its int8 versions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from tflite_gate.checks.accuracy.dataset import Dataset
from tflite_gate.checks.repair.mending import static_findings
from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Finding
from tflite_gate.core.progress import tracked
from tflite_gate.core.units import some
from tflite_gate.data.arrays import to_raw
from tflite_gate.data.case import Case
from tflite_gate.data.samples import sample_cases
from tflite_gate.model.graph import DETECTION, Operator
from tflite_gate.model.ports import Entry, entries
from tflite_gate.project.job import Job
from tflite_gate.rewrite.quantizer_copy import for_quantizer, from_quantizer, scope_of
from tflite_gate.runners.quantizer import Quantizer, RecipeRule
from tflite_gate.runners.runner import Call, RuntimeFailure


class Calibration:
    """`samples` counts those of each signature, and `all_int8` is the version that keeps no layer in float."""

    def __init__(self, job: Job, quantizer: Quantizer) -> None:
        self.job, self._quantizer = job, quantizer
        self._recipe = list(_base_recipe(job))
        self.samples = self._calibrate()
        self.all_int8 = self._version(self._recipe)
        self.has_per_tensor_dense = False
        if any(operator.name == "FULLY_CONNECTED" for _, operator in job.model.operators()):
            self._choose_dense_scales()

    def keeping(self, subgraph: int, layers: Sequence[Operator]) -> Job:
        """Returns the version in which these layers stay in float."""
        kept = RecipeRule(scope_of(subgraph, (index for layer in layers for index in layer.outputs)), "*", None)
        return self._version([*self._recipe, kept])

    def _version(self, recipe: Sequence[RecipeRule]) -> Job:
        return self.job.holding(from_quantizer(self._quantizer.quantize(recipe), self.job.model))

    def _calibrate(self) -> Counter[str | None]:
        copy, samples = for_quantizer(self.job.model), Counter[str | None]()
        try:
            self._quantizer.load(copy)
        except RuntimeFailure as failure:
            raise GateError(f"the model must run on LiteRT to be calibrated, but {failure}") from None
        own = {entry.subgraph: entry for entry in entries(copy)}
        unit = "step" if self.job.settings.sequences else "sample"
        for steps in _sequences(tracked(_samples(self.job), "calibration", unit)):
            entry = own[steps[0].entry.subgraph]
            self._quantizer.calibrate([_call(case, entry) for case in steps], self._recipe)
            samples[steps[0].entry.key] += len(steps)
        if lacking := [f"'{entry.key}'" for entry in _with_inputs(self.job) if not samples[entry.key]]:
            raise GateError(f"no sample fits the signature {some(lacking)}, and each needs its own to be calibrated")
        return samples

    def _choose_dense_scales(self) -> None:
        """A scale for each channel is more precise, but old releases refuse or miscompute it."""
        recipe = [*self._recipe, *(RecipeRule(it, "FULLY_CONNECTED", "TENSORWISE") for it in _scopes(self.job))]
        per_tensor = self._version(recipe)
        if _gravity(static_findings(per_tensor)) < _gravity(static_findings(self.all_int8)):
            self._recipe, self.all_int8, self.has_per_tensor_dense = recipe, per_tensor, True


def _base_recipe(job: Job) -> Iterator[RecipeRule]:
    for scope in _scopes(job):
        yield RecipeRule(scope, "*", "CHANNELWISE")
        yield RecipeRule(scope, "BATCH_MATMUL", "TENSORWISE")  # its int8 kernels read one scale
    yield RecipeRule("", "STABLEHLO_COMPOSITE", None)
    for graph, operator in job.model.operators():
        if operator.name == DETECTION:
            yield RecipeRule(scope_of(graph.index, operator.outputs), "OUTPUT", None)


def _scopes(job: Job) -> list[str]:
    """Only the signatures' own graphs are quantized, because the calibration does not see into loops and branches."""
    return list(dict.fromkeys(scope_of(entry.subgraph) for entry in _with_inputs(job)))


def _with_inputs(job: Job) -> list[Entry]:
    return [entry for entry in entries(job.model) if entry.inputs]


def _samples(job: Job) -> Iterator[Case]:
    if job.settings.inputs:
        return sample_cases(job.settings.inputs, job.model, _with_inputs(job), job.settings)
    return (case for entry in _with_inputs(job) for case in Dataset(job.model, entry, job.settings).cases(None))


def _call(case: Case, entry: Entry) -> Call:
    if any(values.dtype.kind == "f" and np.isnan(values).any() for values in case.inputs):
        raise GateError(f"the sample '{case.name}' holds NaN, which would spoil every range: correct it or take it out")
    return Call(case.name, entry, list(map(to_raw, case.inputs, entry.inputs)))


def _sequences(cases: Iterable[Case]) -> Iterator[list[Case]]:
    steps: list[Case] = []
    for case in cases:
        if steps and not case.continues:
            yield steps
            steps = []
        steps.append(case)
    if steps:
        yield steps


def _gravity(findings: Sequence[Finding]) -> tuple[int, int]:
    return sum(it.severity == "error" for it in findings), len(findings)

"""Runs the same cases on two sides, measures how far they are apart, and holds that to a standard."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, tee
from math import inf

import numpy as np

from tflite_gate.checks.gpu.views import views
from tflite_gate.checks.outputs.margin import Difference, Margin, Series, where_defined, with_noise_of
from tflite_gate.checks.outputs.probes import Probe
from tflite_gate.checks.repair.rules import REPAIR_DIFFERS, REPAIR_UNPROVED
from tflite_gate.checks.repair.sides import Side
from tflite_gate.core.findings import Location, Result, Skipped
from tflite_gate.core.measurements import Agreement
from tflite_gate.core.units import format_shape
from tflite_gate.data.arrays import Array
from tflite_gate.data.case import Case
from tflite_gate.goldens.tolerance import ONE_STEP, element_errors, is_identical
from tflite_gate.model.flow import Flow
from tflite_gate.model.graph import RANDOM_OPERATORS
from tflite_gate.model.heads import is_selection
from tflite_gate.runners.failures import RUNTIME_REFUSED
from tflite_gate.runners.runner import CaseResult, RuntimeFailure

Groups = Sequence[list[Case]]

_FLOAT_ATOL = 1e-6


@dataclass(frozen=True)
class Standard:
    """How far two sides may be apart: `least` of an output's size, or twice what `noise` on the inputs does to it.

    A `least` of None is the cross-check's margin. One that `is_strict` forgives one step, even in a score.
    """

    noise: float
    least: float | None = None
    is_strict: bool = False

    def margin(self, usual: Margin, step: float | None) -> Margin:
        if self.is_strict:
            return Margin(usual.output, ONE_STEP * step if step else _FLOAT_ATOL, self.least or 0)
        return replace(usual, atol=max(usual.atol, ONE_STEP * (step or 0)), least=max(usual.least, self.least or 0))


@dataclass(frozen=True)
class _Output:
    """One output or logit tensor, with its values on both sides in each case. A choice is such as an arg-max."""

    probe: Probe
    position: int
    step: float | None
    is_choice: bool
    cases: list[Case]
    theirs: Series
    ours: Series

    @property
    def label(self) -> str:
        return self.probe.margins[self.position].output

    def pairs(self) -> Iterator[tuple[Case, Array, Array]]:
        """Yields each case that both sides ran, with our values and theirs."""
        for case, ours, theirs in zip(self.cases, self.ours, self.theirs, strict=True):
            if ours is not None and theirs is not None:
                yield case, ours, theirs

    def among(self, cases: Sequence[Case]) -> _Output:
        wanted = set(map(id, cases))
        kept = [n for n, case in enumerate(self.cases) if id(case) in wanted]
        ours, theirs = ([series[n] for n in kept] for series in (self.ours, self.theirs))
        return replace(self, cases=[self.cases[n] for n in kept], ours=ours, theirs=theirs)

    def responds(self) -> bool:
        """Tells whether their values are finite somewhere, and depend on the case there."""
        values = [theirs for _, _, theirs in self.pairs()]
        for a, b in pairwise(values):
            if a.shape != b.shape or ((a != b) & (a.dtype.kind != "f" or np.isfinite(a) & np.isfinite(b))).any():
                return True
        return False


class Comparison:
    """One entry of a model on two sides, of which `theirs` is the one to go by. Raises RuntimeFailure."""

    def __init__(self, theirs: Side, ours: Side, key: str | None, groups: Groups) -> None:
        self._theirs, self._ours, self._key, self._groups = theirs, ours, key, groups
        self.cases = [case for group in groups for case in group]
        self._skips: list[Skipped] = []
        probes = theirs.outputs(key), ours.outputs(key)
        expected, actual = theirs.run(probes[0], self.cases), ours.run(probes[1], self.cases)
        self.ran = [it.case for it in expected if it.rejection is None]
        self._rejected = [it for it, own in zip(actual, expected, strict=True) if it.rejection and not own.rejection]
        self.outputs = list(self._repeatable(self._paired(*probes, expected, actual)))
        self.logits = list(self._repeatable(self._compared_logits()))

    def results(self, standard: Standard | None, fix: str) -> Iterator[Result]:
        """With no standard, every bit must be the same."""
        yield from self._skips
        if fault := next(self._faults(standard), None):
            case, words = fault
            message = f"{self._ours} differs from {self._theirs}: {words}"
            yield REPAIR_DIFFERS.finding(message, fix, Location(case=case))

    def evidence(self) -> Iterator[Result]:
        """Says where a wrong repair could not have shown. An entry with no inputs has only the one case."""
        has_inputs = bool(self._theirs.entries[self._key].inputs)
        still = [it for it in self.outputs if has_inputs and not it.responds()]
        if len(still) == len(self.outputs) and not any(it.responds() for it in self.logits):
            which = f" of signature '{self._key}'" if len(self._theirs.entries) > 1 else ""
            yield REPAIR_UNPROVED.finding(
                f"every output{which} of {self._theirs} is constant, NaN or random in all {len(self.ran):,} cases "
                "that ran, so a wrong repair could not show",
                "Give real samples with `inputs:` or --inputs, or the range of the inputs with `input_range:`.",
            )
        else:
            for it in still:
                if not it.is_choice:
                    yield Skipped("proof", f"{it.label} is the same in every case, so it shows little")

    def _paired(
        self, theirs: Probe, ours: Probe, expected: list[CaseResult], actual: list[CaseResult]
    ) -> Iterator[_Output]:
        flow = Flow(theirs.model.subgraphs[theirs.entry.subgraph])
        for n, ports in enumerate(zip(theirs.entry.outputs, ours.entry.outputs, strict=True)):
            step = max(port.step or 0 for port in ports) or None
            series = _series(expected, n), _series(actual, n)
            yield _Output(theirs, n, step, is_selection(flow, ports[0].tensor), self.cases, *series)

    def _compared_logits(self) -> Iterator[_Output]:
        """A repair may replace the head itself. Then the sides have different logits, and the outputs must do."""
        theirs, ours = self._theirs.logits(self._key), self._ours.logits(self._key)
        if not (theirs and ours) or len(theirs.margins) != len(ours.margins):
            return
        try:
            results = self._theirs.run(theirs, self.cases), self._ours.run(ours, self.cases)
        except RuntimeFailure as failure:
            if failure.finding.rule != RUNTIME_REFUSED.id:
                raise
            self._skips.append(Skipped("proof of the logits", f"on the copy that shows them, {failure}"))
            return
        for output in self._paired(theirs, ours, *results):
            if {mine.shape == it.shape for _, mine, it in output.pairs()} == {True}:
                yield output

    def _repeatable(self, outputs: Iterator[_Output]) -> Iterator[_Output]:
        is_random = any(operator.name in RANDOM_OPERATORS for _, operator in self._theirs.model.operators())
        for output in outputs:
            again = _series(self._theirs.run(output.probe, self.cases), output.position) if is_random else output.theirs
            if all(is_identical(*pair) for _, *pair in replace(output, ours=again).pairs()):
                yield output
            else:
                self._skips.append(Skipped("proof", f"{output.label} is random, so it was not compared"))

    def _faults(self, standard: Standard | None) -> Iterator[tuple[str, str]]:
        """Yields the case and the words for each way in which our side fails."""
        for result in self._rejected:
            yield result.case.name, f"it rejects case '{result.case.name}' ({result.rejection})"
        # TFLite Micro reports the shapes that are in the file, and none for a detector's outputs.
        has_shapes = all(side.runner.runtime.has_dynamic_shapes for side in (self._theirs, self._ours))
        for output in self.outputs:
            for case, ours, theirs in output.pairs():
                if ours.shape != theirs.shape if has_shapes else ours.size != theirs.size:
                    shapes = f"{format_shape(ours.shape)}, not {format_shape(theirs.shape)}"
                    yield case.name, f"{output.label} is {shapes}, in case '{case.name}'"
                elif not (standard or is_identical(ours, theirs)):
                    yield case.name, f"{output.label} is not the same bit for bit in case '{case.name}'"
        for output in (*self.logits, *self.outputs):
            for group in self._groups:
                if found := self._difference(output.among(group), standard or _EXACT):
                    yield found.case, str(found)

    def _difference(self, output: _Output, standard: Standard) -> Difference | None:
        probe, cases, theirs = output.probe, output.cases, output.theirs
        ours = (
            where_defined(output.ours, theirs) if probe.entry.outputs[output.position].type != "string" else output.ours
        )
        draws = with_noise_of(standard.noise, cases, self._theirs.trial.settings) if standard.noise else ()
        noisy: Iterator[Series] = (_series(self._theirs.run(probe, it), output.position) for it in draws)
        is_ranked = probe.model is not self._theirs.model and any(it.is_choice for it in self.outputs)
        for usual, seen in views(probe, output.position, is_ranked):
            noisy, own = tee(noisy)
            margin, values = standard.margin(usual, output.step), (cases, seen(ours), seen(theirs), map(seen, own))
            if output.is_choice and self._logits_moved(cases):  # a near tie may then turn any single choice
                found = margin.typical_difference(*values)
            else:
                found = margin.any_difference(*values)
            if found:
                return found
        return None

    def _logits_moved(self, cases: Sequence[Case]) -> bool:
        return any(not is_identical(*pair) for it in self.logits for _, *pair in it.among(cases).pairs())


_EXACT = Standard(noise=0, least=0, is_strict=True)


def _series(results: Sequence[CaseResult], position: int) -> Series:
    return [it.outputs[position] if it.outputs else None for it in results]


def agreement(old: Side, new: Side, comparisons: Sequence[Comparison]) -> Agreement:
    """The error is that of the outputs that hold values, or of the logits if all outputs hold choices."""
    cases = [case for it in comparisons for case in it.ran]
    real = sum(case.is_real for case in cases)
    found = Agreement(old.runner.environment, new.runner.environment, real, len(cases) - real)
    outputs = [output for it in comparisons for output in it.outputs]
    measured = [it for it in outputs if not it.is_choice] or [output for it in comparisons for output in it.logits]
    found.is_identical = not any(error.any() for it in (*outputs, *measured) for _, error in _errors(it))
    if choices := [error for it in outputs if it.is_choice for _, error in _errors(it)]:
        found.changed_choices = int(sum(map(np.count_nonzero, choices))) / max(sum(it.size for it in choices), 1)
    errors = ((float(error.max(initial=0)), it, case) for it in measured for case, error in _errors(it))
    largest, output, case = max(errors, key=lambda it: it[0], default=(inf, None, None))
    if output and case and largest < inf:
        found.largest_error, found.output, found.case = largest, output.label, case.name
        found.error_steps = largest / output.step if output.step else None
        found.relative_error = largest / span if (span := _span(output)) else None
    return found


def _errors(output: _Output) -> Iterator[tuple[Case, Array]]:
    """Yields the error of each element that has a right value."""
    for case, ours, theirs in output.pairs():
        if ours.size != theirs.size:
            yield case, np.full(1, inf)
        else:
            errors = element_errors(ours.ravel(), theirs.ravel())[0]
            yield case, errors[np.isfinite(theirs.ravel())] if theirs.dtype.kind == "f" else errors


def _span(output: _Output) -> float:
    values = [it[np.isfinite(it)].astype(float) for _, _, it in output.pairs() if it.dtype.kind in "biuf"]
    return float(np.ptp(np.concatenate(values))) if any(it.size for it in values) else 0

"""Runs the same cases on two sides, measures how far they are apart, and holds that to a standard."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, pairwise, tee
from math import inf

import numpy as np

from tflite_gate.checks.gpu.views import View, views
from tflite_gate.checks.outputs.margin import Difference, Margin, Series, root_mean_square, where_defined, with_noise_of
from tflite_gate.checks.outputs.probes import Probe
from tflite_gate.checks.repair.layers import Layers
from tflite_gate.checks.repair.rules import REPAIR_DIFFERS, REPAIR_UNPROVED
from tflite_gate.checks.repair.sides import Side
from tflite_gate.core.findings import Finding, Location, Result, Skipped
from tflite_gate.core.units import format_shape
from tflite_gate.data.arrays import Array
from tflite_gate.data.case import Case
from tflite_gate.goldens.tolerance import ONE_STEP, element_errors, is_identical
from tflite_gate.model.flow import Flow
from tflite_gate.model.graph import RANDOM_OPERATORS
from tflite_gate.model.heads import is_selection
from tflite_gate.model.ports import pair_ports_by
from tflite_gate.runners.failures import RUNTIME_REFUSED
from tflite_gate.runners.runner import CaseResult, RuntimeFailure

Groups = Sequence[list[Case]]

_FLOAT_ATOL = 1e-6
_FEWEST_FOR_DEAD = 8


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
class Output:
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

    def among(self, cases: Sequence[Case]) -> Output:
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
        self.skips: list[Skipped] = []
        probes = theirs.outputs(key), ours.outputs(key)
        expected, actual = theirs.run_once(probes[0], self.cases), ours.run_once(probes[1], self.cases)
        self.ran = [it.case for it in expected if it.rejection is None]
        self._rejected = [it for it, own in zip(actual, expected, strict=True) if it.rejection and not own.rejection]
        self.outputs = list(self._repeatable(self._paired(*probes, expected, actual)))
        self.logits = list(self._repeatable(self._compared_logits()))

    def findings(self, standard: Standard | None, fix: str) -> list[Finding]:
        """Returns the first way in which our side fails, if any. With no standard, every bit must be the same."""
        return [
            REPAIR_DIFFERS.finding(f"{self._ours} differs from {self._theirs}: {words}", fix, Location(case=case))
            for case, words in islice(self._faults(standard), 1)
        ]

    def evidence(self) -> Iterator[Result]:
        """Says where a wrong repair could not have shown. An entry with no inputs has only the one case."""
        yield from self.skips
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
    ) -> Iterator[Output]:
        flow, sides = Flow(theirs.model.subgraphs[theirs.entry.subgraph]), (theirs.entry.outputs, ours.entry.outputs)
        is_alike = len(sides[0]) == len(sides[1])
        for ports in zip(*sides, strict=True) if is_alike else pair_ports_by(*sides, lambda port: port.name):
            n, own = (side.index(port) for side, port in zip(sides, ports, strict=True))
            step = max(port.step or 0 for port in ports) or None
            series = _series(expected, n), _series(actual, own)
            yield Output(theirs, n, step, is_selection(flow, ports[0].tensor), self.cases, *series)

    def _compared_logits(self) -> Iterator[Output]:
        """A repair may replace a head. Then only the logits that kept their names and shapes are compared."""
        theirs, ours = self._theirs.logits(self._key), self._ours.logits(self._key)
        if not (theirs and ours):
            return
        try:
            results = self._theirs.run_once(theirs, self.cases), self._ours.run_once(ours, self.cases)
        except RuntimeFailure as failure:
            if failure.finding.rule != RUNTIME_REFUSED.id:
                raise
            self.skips.append(Skipped("proof of the logits", f"on the copy that shows them, {failure}"))
            return
        for output in self._paired(theirs, ours, *results):
            if {mine.shape == it.shape for _, mine, it in output.pairs()} == {True}:
                yield output

    def _repeatable(self, outputs: Iterator[Output]) -> Iterator[Output]:
        is_random = any(operator.name in RANDOM_OPERATORS for _, operator in self._theirs.model.operators())
        for output in outputs:
            again = _series(self._theirs.run(output.probe, self.cases), output.position) if is_random else output.theirs
            if all(is_identical(*pair) for _, *pair in replace(output, ours=again).pairs()):
                yield output
            else:
                self.skips.append(Skipped("proof", f"{output.label} is random, so it was not compared"))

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
        if standard and standard.is_strict and (moved := self._moved_cases()):
            layers = Layers(self._theirs, self._ours, self._key)
            yield from layers.beyond_rounding(moved)
            self.skips += layers.skips
        for output in (*self.logits, *self.outputs):
            for group in self._groups:
                if found := self._difference(output.among(group), standard or _EXACT):
                    yield found.case, _in_words(found)
        for output in (*self.logits, *self.outputs):
            if (channel := _dead_channel(output)) is not None:
                yield output.cases[0].name, f"channel {channel} of {output.label} responded, and now never changes"

    def _moved_cases(self) -> list[Case]:
        pairs = (pair for output in (*self.logits, *self.outputs) for pair in output.pairs())
        return list({id(case): case for case, ours, theirs in pairs if not is_identical(ours, theirs)}.values())

    def _difference(self, output: Output, standard: Standard) -> Difference | None:
        probe, cases, theirs = output.probe, output.cases, output.theirs
        ours = (
            where_defined(output.ours, theirs) if probe.entry.outputs[output.position].type != "string" else output.ours
        )
        draws = with_noise_of(standard.noise, cases, self._theirs.trial.settings) if standard.noise else ()
        noisy: Iterator[Series] = (_series(self._theirs.run(probe, it), output.position) for it in draws)
        is_ranked = probe.model is not self._theirs.model and any(it.is_choice for it in self.outputs)
        # A near tie may turn any single choice, and any single value under other arithmetic. A fault is in most cases.
        is_tied = output.is_choice and self._logits_moved(cases)
        margins = [(standard.margin(it, output.step), seen) for it, seen in views(probe, output.position, is_ranked)]
        looks: list[tuple[Callable[..., Difference | None], View]] = [
            (partial(it.typical_difference, fewest=2) if is_tied else it.any_difference, seen) for it, seen in margins
        ]
        for it, seen in () if output.is_choice else _worst_channel(margins[0][0], replace(output, ours=ours)):
            looks.append((it.any_difference if standard.is_strict else it.typical_difference, seen))
        for judge, seen in looks:
            noisy, own = tee(noisy)
            if found := judge(cases, seen(ours), seen(theirs), map(seen, own)):
                return found
        return None

    def _logits_moved(self, cases: Sequence[Case]) -> bool:
        return any(not is_identical(*pair) for it in self.logits for _, *pair in it.among(cases).pairs())


_EXACT = Standard(noise=0, least=0, is_strict=True)


def _in_words(found: Difference) -> str:
    """A margin here is a tolerance, of which rounding may be the least part."""
    allowed = f", where {100 * found.margin:.3g}% is allowed" if found.margin and found.distance < inf else ""
    return f"{replace(found, margin=None)}{allowed}"


def _dead_channel(output: Output) -> int | None:
    """Finds one that is too small to count against the whole. It must have varied in most places, not in a few."""
    pairs = [(a, b) for _, a, b in output.pairs() if a.size == b.size > 0 and b.ndim and b.dtype.kind == "f"]
    widths = {theirs.shape[-1] for _, theirs in pairs}
    if output.is_choice or len(widths) != 1 or len(pairs) < _FEWEST_FOR_DEAD:
        return None
    ours, theirs = (np.concatenate([it.reshape(-1, *widths) for it in side]) for side in zip(*pairs, strict=True))
    for channel in np.flatnonzero((ours == ours[0]).all(axis=0) & np.isfinite(theirs).all(axis=0)):
        low, high = np.percentile(theirs[:, channel], (25, 75))
        if high - low > max(2 * ONE_STEP * (output.step or 0), _FLOAT_ATOL):
            return int(channel)
    return None


def _worst_channel(margin: Margin, output: Output) -> Iterator[tuple[Margin, View]]:
    """One dead or misplaced channel among many hardly moves the whole. Its error counts against the whole's size."""
    pairs = [(ours, theirs) for _, ours, theirs in output.pairs() if ours.size == theirs.size > 0]
    widths = {theirs.shape[-1] if theirs.ndim else 1 for _, theirs in pairs}
    if len(widths) != 1 or (width := widths.pop()) == 1:
        return
    compared = [element_errors(ours.ravel(), theirs.ravel()) for ours, theirs in pairs]
    channel = int(sum((errors.reshape(-1, width).sum(axis=0) for errors, _ in compared), np.zeros(width)).argmax())
    size = max(root_mean_square(magnitudes) for _, magnitudes in compared)
    own = Margin(f"channel {channel} of {margin.output}", margin.atol + margin.least * size, margin.least)
    yield own, lambda series: [it if it is None else it.ravel()[channel::width] for it in series]


def _series(results: Sequence[CaseResult], position: int) -> Series:
    return [it.outputs[position] if it.outputs else None for it in results]

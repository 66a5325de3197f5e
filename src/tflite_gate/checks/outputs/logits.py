"""Recording and comparing the logits: the tensors that feed a model's last softmax, sigmoid, arg-max or detector.

They come from a second copy of the model, so that the outputs are always those of the file that ships.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from tflite_gate.checks.outputs import LOGIT_DRIFT, LOGITS_UNAVAILABLE
from tflite_gate.checks.trial import Trial
from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Finding, Location, Result, Skipped
from tflite_gate.core.progress import tracked
from tflite_gate.core.units import format_shape, some
from tflite_gate.data import all_cases
from tflite_gate.data.case import Case
from tflite_gate.goldens.comparison import Comparison
from tflite_gate.goldens.golden import Golden, stored_outputs
from tflite_gate.goldens.recorder import SMALL_BUDGET, Recorder
from tflite_gate.goldens.tolerance import ONE_STEP, round_up, tolerance_for
from tflite_gate.model.graph import Model
from tflite_gate.model.heads import logit_tensors
from tflite_gate.model.ports import Entry, pair_entries, pair_ports
from tflite_gate.project.settings import OutputSettings
from tflite_gate.project.settings.common import Tolerance
from tflite_gate.rewrite.file_map import with_only_outputs
from tflite_gate.runners.runner import CaseResult, RuntimeFailure, evaluate

# The second run would double the time that many samples take, and a few show what the outputs hide.
_MOST_SAMPLES = 25
_NO_FIX = "Set `logits: false` to do without them."


class _Exposed(NamedTuple):
    """A copy of the model whose one entry gives the logits of an entry of the original."""

    model: Model
    entry: Entry


def expose_logits(trial: Trial) -> dict[str | None, _Exposed]:
    copies = {}
    for entry in trial.entries:
        graph = trial.model.subgraphs[entry.subgraph]
        if tensors := logit_tensors(graph):
            names = [graph.tensors[index].name for index in tensors]
            unique = {
                n: it if it and names.count(it) == 1 else f"{it}#{n}" for n, it in zip(tensors, names, strict=True)
            }
            model = with_only_outputs(trial.model, unique, entry.subgraph)
            copies[entry.key] = _Exposed(
                model, trial.runner.entries(model)[0].replace(key=entry.key, inputs=entry.inputs)
            )
    return copies


def _results(trial: Trial, copy: _Exposed, recorded: Entry, made_for: Sequence[Entry]) -> Iterator[CaseResult]:
    """Runs the first cases of the entry that was `recorded`."""
    cases = (it for it in all_cases(trial.job.model, made_for, trial.settings) if it.entry.key == recorded.key)
    trial.runner.load(copy.model)
    own = trial.runner.entries(copy.model)
    first = (case._replace(entry=recorded) for case in _up_to_samples(cases, _MOST_SAMPLES))
    return tracked(evaluate(trial.runner, first, own[:1], [recorded]), "logits")


def _up_to_samples(cases: Iterator[Case], most: int) -> Iterator[Case]:
    samples = 0
    for case in cases:
        samples += case.is_real
        if samples > most:
            return
        yield case


def record_logits(trial: Trial, golden: Golden) -> Generator[Finding, None, Golden]:
    """Returns the golden with the logits added, if the model has any."""
    if trial.is_on_device or not trial.settings.logits:
        return golden
    try:
        copies = expose_logits(trial)
        recorder = Recorder(trial.new_manifest().replace(entries=[it.entry for it in copies.values()]), SMALL_BUDGET)
        for copy in copies.values():
            for result in _results(trial, copy, copy.entry, trial.entries):
                recorder.add(result)
    except (GateError, RuntimeFailure) as error:
        yield LOGITS_UNAVAILABLE.finding(f"the golden holds the outputs alone: {_copy_failure(error)}", _NO_FIX)
        return golden
    logits = recorder.finish()
    return golden.with_logits(logits) if logits.arrays else golden


class LogitDrift:
    """The logits of a run against the golden's. Where they could not be compared, `reason` says why."""

    def __init__(self, trial: Trial, golden: Golden) -> None:
        self._trial, self._golden = trial, golden.logits()
        self._comparison: Comparison | None = None
        self._spans: list[float] = []
        self.reason = None
        if golden.manifest.logits and trial.settings.logits:
            try:
                self.reason = self._compare(golden.manifest.entries)
            except (GateError, RuntimeFailure) as error:
                self.reason = _copy_failure(error)

    def _compare(self, made_for: Sequence[Entry]) -> str | None:
        trial, copies = self._trial, expose_logits(self._trial)
        new_keys = {old.key: new.key for old, new in pair_entries(made_for, trial.entries)}
        pairs = [(recorded, copies.get(new_keys[recorded.key])) for recorded in self._golden.manifest.entries]
        for recorded, copy in pairs:
            if mismatch := _mismatch(recorded, copy):
                return mismatch
        runs = [(recorded, copy) for recorded, copy in pairs if copy]
        entries = [copy.entry.replace(key=recorded.key) for recorded, copy in runs]
        is_portable = trial.differs_by_processor(self._golden.manifest)
        comparison = Comparison(
            self._golden,
            entries,
            trial.settings.replace(tolerance=Tolerance(), outputs=self._tolerances(entries)),
            None,
            is_portable,
        )
        for recorded, copy in runs:
            for result in _results(trial, copy, recorded, made_for):
                comparison.add(result)
        self._comparison = comparison
        return None

    def _tolerances(self, entries: Sequence[Entry]) -> dict[str, OutputSettings]:
        """A tolerance that the config gives the outputs counts here as a share of the logits' span.

        Kernels round many logits differently by a little, so only the size of an error matters.
        """
        trial, golden, tolerances = self._trial, self._golden, {}
        given = [tolerance_for(port, trial.settings) for entry in trial.entries for port in entry.outputs]
        share = max(max(it.atol or 0, it.max_abs_error or 0) for it in given)
        rtol = max((it.rtol for it in given if it.rtol is not None), default=None)
        for old, new in zip(golden.manifest.entries, entries, strict=True):
            arrays = stored_outputs(golden.manifest)[old.key]
            for (key, _), (recorded, port) in zip(arrays, pair_ports(old.outputs, new.outputs), strict=True):
                values = np.nan_to_num(golden.arrays.get(key, np.zeros(1)).astype(float), posinf=0, neginf=0)
                self._spans.append(span := float(np.ptp(values)) if values.size else 0)
                atol = max(share * span, ONE_STEP * (recorded.step or 0))
                tolerances[port.name] = OutputSettings(Tolerance(atol or None, rtol, mismatch_ratio=1))
        return tolerances

    @property
    def passing_atol(self) -> float:
        """The tolerance for the outputs under which the logits would pass."""
        drifts = zip(self._comparison.drifts, self._spans, strict=True) if self._comparison else ()
        return max(
            (round_up(it.needed_atol / span) if span else inf for it, span in drifts if it.needed_atol), default=0
        )

    @property
    def have_moved(self) -> bool:
        return self._comparison is not None and any(it.moved for it in self._comparison.outputs())

    @property
    def fails(self) -> bool:
        return self._comparison is not None and any(it.failed for it in self._comparison.outputs())

    def changes(self) -> list[str]:
        drifts = self._comparison.drifts if self._comparison else ()
        return [_as_logits(change) for drift in drifts for change in drift.changes()]

    def findings(self, context: str, outputs_pass: bool) -> Iterator[Result]:
        """Where the outputs fail, the logits add nothing."""
        if self._golden.manifest.entries and not self._trial.settings.logits:
            yield Skipped(LOGIT_DRIFT.id, "the config sets `logits: false`")
        accept = f"run `{self._trial.update_command()}`"
        if self.reason:
            fix = f"If the change is meant, {accept}."
            yield LOGITS_UNAVAILABLE.finding(f"only the outputs were compared: {self.reason}", fix)
        found = self._comparison.output_findings(context, accept) if self._comparison and outputs_pass else ()
        for finding in list(found)[:1]:
            yield LOGIT_DRIFT.finding(
                f"the outputs are within the tolerance on these cases, but the {_as_logits(finding.message)}",
                f"Other inputs may well give other answers. If the change is meant, {accept}.",
                Location(case=finding.location.case),
                details={**finding.details, "tensor": finding.location.output, "passing_atol": self.passing_atol},
            )


def _mismatch(recorded: Entry, copy: _Exposed | None) -> str | None:
    if copy is None:
        return "the golden holds logits, but this model has no softmax, sigmoid, arg-max or detector at its end"
    was, now = recorded.outputs, copy.entry.outputs
    if len(was) == len(now) and all(old.shape == new.shape for old, new in pair_ports(was, now)):
        return None
    old_shapes, new_shapes = (some(format_shape(port.shape) for port in side) for side in (was, now))
    return f"the golden's logits are {old_shapes}, and this model's are {new_shapes}"


def _copy_failure(error: GateError | RuntimeFailure) -> str:
    return f"the copy that shows the logits does not run ({error})"


def _as_logits(text: str) -> str:
    return text.replace("output", "logit tensor", 1)

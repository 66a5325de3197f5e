"""Recording and comparing checkpoints.

They get a run of their own, so that the outputs are always those of the model as it ships.
"""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator, Sequence

import numpy as np

from tflite_gate.checks.outputs import CHECKPOINT_DRIFT, CHECKPOINT_TRAINING
from tflite_gate.checks.trial import Trial
from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Finding, Location
from tflite_gate.core.paths import display_path
from tflite_gate.core.progress import tracked
from tflite_gate.core.units import count, format_shape, some
from tflite_gate.data import all_cases
from tflite_gate.data.arrays import Array
from tflite_gate.goldens.comparison import Comparison, mismatched_interface
from tflite_gate.goldens.drift import OutputDrift
from tflite_gate.goldens.golden import Expected, Golden, count_non_finite
from tflite_gate.goldens.manifest import DamagedGolden, StoredOutput
from tflite_gate.goldens.recorder import SMALL_BUDGET, Recorder
from tflite_gate.goldens.rules import GOLDEN_MISSING
from tflite_gate.goldens.sampling import Sampling
from tflite_gate.goldens.store import load_golden, remove_golden, save_golden
from tflite_gate.goldens.tolerance import tolerance_for
from tflite_gate.model.ports import Entry, Port
from tflite_gate.project.settings import OutputSettings
from tflite_gate.project.settings.common import Tolerance
from tflite_gate.rewrite.checkpoints import Watched, find_checkpoints
from tflite_gate.runners.devices import Unsupported
from tflite_gate.runners.runner import CaseResult, evaluate

_CHECKPOINTS = "checkpoints"


class _CheckpointRun:
    def __init__(self, trial: Trial, watched: Sequence[Watched]) -> None:
        from tflite_gate.rewrite.checkpoints import with_checkpoints_as_outputs

        self._trial = trial
        self.model = with_checkpoints_as_outputs(trial.model, watched)
        self.entries = trial.runner.entries(self.model)
        self.settings = trial.settings.replace(
            outputs={it.name: OutputSettings(it.settings.tolerance) for it in watched}
        )

    def results(self, made_for: Sequence[Entry]) -> Iterator[CaseResult]:
        runner = self._trial.runner
        runner.load(self.model)
        cases = all_cases(self._trial.job.model, made_for, self.settings)
        return tracked(evaluate(runner, cases, self.entries, made_for), "checkpoints")


def record_checkpoints(trial: Trial) -> Golden | None:
    watched = find_checkpoints(trial.job.model, trial.settings)
    if not watched:
        return None
    run = _CheckpointRun(trial, watched)
    recorder = Recorder(trial.new_manifest().replace(entries=run.entries, holds_checkpoints=True), SMALL_BUDGET)
    try:
        for result in run.results(run.entries):
            recorder.add(result)
    except Unsupported as reason:
        trial.skip(_CHECKPOINTS, str(reason))
        return None
    return recorder.finish()


def save_checkpoints(trial: Trial, golden: Golden | None) -> list[str]:
    """Stores or removes the checkpoints' golden, and returns what changed."""
    folder = _folder(trial)
    if golden:
        stored = f"stored {count(len(golden.manifest.entries[0].outputs), 'checkpoint')} in {display_path(folder)}"
        return [stored] if save_golden(folder, golden) else []
    if not os.path.isdir(folder):
        return []
    remove_golden(folder)
    return [f"removed {display_path(folder)}, as there are no checkpoints to store now"]


def verify_checkpoints(trial: Trial) -> Generator[Finding, None, str | None]:
    """Judges the checkpoints, and returns what they add to a failure of the outputs."""
    watched = find_checkpoints(trial.job.model, trial.settings)
    if not watched and not os.path.isdir(_folder(trial)):
        return None
    run = _CheckpointRun(trial, watched) if watched else None
    golden, missing = _usable_golden(trial, run.entries if run else [])
    if run is None:
        yield from missing
        return None
    comparison = golden and Comparison(
        golden, run.entries, run.settings, None, trial.differs_by_processor(golden.manifest)
    )
    training = {
        position: TrainingValues(it, it.settings.expected, port, tolerance_for(port, run.settings))
        for position, (it, port) in enumerate(zip(watched, run.entries[0].outputs, strict=True))
        if it.settings.expected
    }
    try:
        for result in run.results(golden.manifest.entries if golden else run.entries):
            if comparison:
                comparison.add(result)
            for position, values in training.items() if result.case.is_real and result.outputs else ():
                values.add(result.case.name, result.outputs[position])
    except Unsupported as reason:
        trial.skip(_CHECKPOINTS, str(reason))
        return None
    yield from missing
    yield from (finding for values in training.values() for finding in values.findings())
    return (yield from _first_move(trial, watched, comparison)) if comparison else None


def _first_move(trial: Trial, watched: Sequence[Watched], comparison: Comparison) -> Generator[Finding, None, str]:
    by_name: dict[str | None, Finding] = {}
    for finding in comparison.output_findings(None, f"run `{trial.update_command()}`"):
        by_name.setdefault(finding.location.output, finding)
    moved = [it for it in watched if it.name in by_name]
    if not moved:
        return "no checkpoint moved" if comparison.compared_outputs else "no checkpoint could be compared"
    first, finding = moved[0], by_name[moved[0].name]
    position = watched.index(first)
    since = f"the cause lies after {watched[position - 1]}" if position else "no checkpoint lies before it"
    drift = finding.message.replace(f"output '{first.name}'", str(first), 1)
    yield CHECKPOINT_DRIFT.finding(
        f"{len(moved):,} of {count(len(watched), 'checkpoint')} moved; first {drift}; {since}",
        finding.fix,
        Location(0, first.operator.index, first.tensor.index, case=finding.location.case),
        details={**finding.details, "moved": [it.name for it in moved]},
    )
    return f"the first to move is {first}"


def _usable_golden(trial: Trial, entries: Sequence[Entry]) -> tuple[Golden | None, list[Finding]]:
    try:
        golden = load_golden(_folder(trial))
        problem = _mismatch(golden.manifest.entries, entries) if golden else "does not exist"
    except DamagedGolden as damage:
        golden, problem = None, str(damage)
    if not problem:
        return golden, []
    message = f"the checkpoints' golden {display_path(_folder(trial))} {problem}"
    return None, [GOLDEN_MISSING.finding(message, f"Run `{trial.update_command()}` and commit it.")]


def _mismatch(recorded: Sequence[Entry], entries: Sequence[Entry]) -> str | None:
    before, now = ([port.name for entry in side for port in entry.outputs] for side in (recorded, entries))
    if before != now:
        return f"holds {some(before)}, but the checkpoints are now {some(now) or 'none'}"
    mismatch = mismatched_interface(recorded, entries)
    return mismatch and f"does not suit the model: {mismatch}"


def _folder(trial: Trial) -> str:
    return f"{trial.folder}-checkpoints"


class TrainingValues:
    """The values that the training framework computed. Their file holds one array for each real sample, in order."""

    def __init__(self, watched: Watched, path: str, port: Port, tolerance: Tolerance) -> None:
        self._watched = watched
        self._name = display_path(path)
        self._drift = OutputDrift(port, str(watched), tolerance, Sampling(), against="training")
        self._samples = 0
        try:
            saved = np.load(path, mmap_mode="r")
        except (OSError, EOFError, ValueError) as error:
            raise GateError(f"cannot read {self._name}: {error}") from None
        if not isinstance(saved, np.ndarray) or saved.dtype.kind not in "fiub":
            raise GateError(f"{self._name} must be a .npy file of numbers")
        one = _without_batch(port.shape)
        if saved.shape == one:
            saved = saved[np.newaxis]
        if saved.shape[1:] not in (one, port.shape) or not saved.ndim:
            wanted = format_shape(one).replace("[", "[samples, ")
            raise GateError(f"{self._name} has shape {format_shape(saved.shape)}, but {watched} needs {wanted}")
        self._saved = saved
        self._shape = port.shape

    def add(self, case: str, values: Array) -> None:
        if self._samples < len(self._saved):
            expected = np.asarray(self._saved[self._samples]).ravel()
            self._drift.add(
                case, True, values, Expected(StoredOutput(self._shape, "", count_non_finite(expected)), expected)
            )
        self._samples += 1

    def findings(self) -> Iterator[Finding]:
        if self._samples != len(self._saved) or not self._samples:
            raise GateError(f"{self._name} holds {count(len(self._saved), 'sample')}, and `inputs` {self._samples:,}")
        for finding in self._drift.findings(f"the values of training are in {self._name}", "save them again"):
            location = Location(0, self._watched.operator.index, self._watched.tensor.index, case=finding.location.case)
            yield finding.replace(rule=CHECKPOINT_TRAINING.id, location=location)


def _without_batch(shape: tuple[int, ...]) -> tuple[int, ...]:
    return shape[1:] if shape[:1] == (1,) else shape

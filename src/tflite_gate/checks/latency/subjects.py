"""What is timed or counted: one case, on the model and on its old version."""

from __future__ import annotations

from collections.abc import Callable, Generator
from hashlib import sha256
from typing import TypeVar

from tflite_gate.checks.trial import Trial, timing_priority
from tflite_gate.core.errors import GateError, suggestion
from tflite_gate.core.findings import Skipped
from tflite_gate.data.case import Case
from tflite_gate.data.generated import generated_cases
from tflite_gate.goldens.comparison import mismatched_interface
from tflite_gate.model.faults import ModelError
from tflite_gate.model.ports import pair_entries
from tflite_gate.project.job import CannotCompare, OldVersion
from tflite_gate.project.settings.device import device_settings
from tflite_gate.rewrite.checkpoints import without_checkpoint_operators
from tflite_gate.runners.devices import Unsupported
from tflite_gate.runners.runner import RuntimeFailure, Timed, call_for

T = TypeVar("T")


class Subjects:
    """Takes the most realistic of a trial's cases, or the costliest if they were counted. They must have run by now."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self.case = _case_to_time(trial)
        loaded = trial.load()  # the checkpoints may have loaded another model
        ((_, entry),) = pair_entries([self.case.entry], trial.entries)
        self.new = Timed(loaded, call_for(self.case, entry))
        self.old: Timed | None = None
        self.old_sha256: str | None = None

    def with_old(self, version: OldVersion, measure: Callable[[Timed], T]) -> Generator[Skipped, None, T | None]:
        """Loads the old version and returns what `measure` makes of it, or yields the reason why that cannot be."""
        try:
            self.old = self._subject_at(version)
            if self.old:
                return measure(self.old)
            reason = f"there is nothing to compare with: {version.label} does not have this model"
        except (CannotCompare, Unsupported) as obstacle:
            reason = f"cannot compare with {version.label}: {obstacle}"
        except (ModelError, RuntimeFailure) as failure:
            reason = f"the model of {version.label} cannot be timed: {failure.finding.message}"
        yield Skipped("--base", reason)
        return None

    def _subject_at(self, version: OldVersion) -> Timed | None:
        trial, case = self._trial, self.case
        stored = version.counterpart(trial.job.stored)
        model = stored.parse() if stored else None
        if model is None or not (pairs := pair_entries([self.new.call.entry], trial.runner.entries(model))):
            return None
        ((_, entry),) = pairs
        self.old_sha256 = sha256(model.data).hexdigest()
        if mismatched_interface([case.entry], [entry]):
            case = max(generated_cases(entry, trial.settings), key=timing_priority)
        return Timed(trial.runner.load(without_checkpoint_operators(model)), call_for(case, entry))


def _case_to_time(trial: Trial) -> Case:
    cases, wanted = trial.typical_cases, device_settings(trial.settings).latency_signature
    if wanted and wanted not in cases:
        hint = suggestion(wanted, [key for key in cases if key]) if any(cases) else "the model has no signatures"
        raise GateError(f"`latency_signature` names '{wanted}', of which no case ran; {hint}")
    if trial.costliest:
        return trial.costliest[-1]
    return cases[wanted] if wanted else next(iter(cases.values()))

"""Plants faults in the user's model, to show how much a golden of their cases would notice."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator

from tflite_gate.checks.outputs import SENSITIVITY
from tflite_gate.checks.outputs.golden import new_recorder
from tflite_gate.checks.outputs.logits import LogitDrift, record_logits
from tflite_gate.checks.trial import Trial
from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Result, Skipped
from tflite_gate.core.progress import tracked
from tflite_gate.core.units import count
from tflite_gate.data import all_cases
from tflite_gate.data.case import Case
from tflite_gate.goldens.golden import Golden
from tflite_gate.model.graph import Model
from tflite_gate.model.ports import has_state
from tflite_gate.rewrite.planted_faults import planted_faults
from tflite_gate.runners.runner import RuntimeFailure, evaluate

_FIX = (
    "Add real samples that reach these parts, raise `pattern_cases`, or narrow `tolerance`. "
    "No case can notice a fault in a channel that the model never uses."
)


def check_sensitivity(trial: Trial, golden: Golden | None) -> Iterator[Result]:
    """Uses the stored golden if the model passes it, and else one that is recorded here and not kept."""
    try:
        if golden is None or trial.differs_by_processor(golden.manifest) or _notices(trial, golden, trial.model):
            golden = yield from _recorded(trial)
            if _notices(trial, golden, trial.model):
                yield Skipped(SENSITIVITY.id, "the model's outputs do not repeat")
                return
        noticed = dict(_try_faults(trial, golden))
    except (GateError, RuntimeFailure) as error:
        yield Skipped(SENSITIVITY.id, str(error))
        return
    if not noticed:
        yield Skipped(SENSITIVITY.id, "the main graph has no convolution or dense layer whose weights can be edited")
        return
    missed = [fault for fault, is_noticed in noticed.items() if not is_noticed]
    message = f"the cases notice {len(noticed) - len(missed):,} of {count(len(noticed), 'planted fault')}"
    yield SENSITIVITY.finding(
        f"{message}; they miss that {', that '.join(missed)}" if missed else message,
        _FIX if missed else "Nothing needs to change.",
        details={"planted": len(noticed), "noticed": len(noticed) - len(missed), "missed": missed},
    )


def _recorded(trial: Trial) -> Generator[Result, None, Golden]:
    recorder = new_recorder(trial)
    trial.load()
    for result in evaluate(trial.runner, all_cases(trial.job.model, trial.entries, trial.settings), trial.entries):
        recorder.add(result)
    return (yield from record_logits(trial, recorder.finish()))


def _try_faults(trial: Trial, golden: Golden) -> Iterator[tuple[str, bool]]:
    for description, model in tracked(planted_faults(trial.model), "planted faults"):
        yield description, _notices(trial, golden, model)
    if has_state(trial.model):
        yield "the state is lost between steps", _notices(trial, golden, trial.model, forgets=True)


def _notices(original: Trial, golden: Golden, model: Model, forgets: bool = False) -> bool:
    trial, made_for = Trial(original.job, model, original.runner, ()), golden.manifest.entries
    trial.settings = original.settings
    cases: Iterable[Case] = all_cases(trial.job.model, made_for, trial.settings)
    if forgets:
        cases = (case._replace(continues=False) for case in cases)
    comparison = trial.comparison(golden)
    trial.load()
    for result in evaluate(trial.runner, cases, trial.entries, made_for):
        comparison.add(result)
    if any(comparison.findings("", "")):
        return True
    return not forgets and LogitDrift(trial, golden).fails

"""The core that ran a model on a microcontroller, beside the boards that the model is meant for."""

from __future__ import annotations

from tflite_gate.checks.outputs.blame import wrong_values
from tflite_gate.checks.static import Subject, variables
from tflite_gate.checks.trial import Trial
from tflite_gate.core.findings import Finding
from tflite_gate.core.report import Memory
from tflite_gate.project.settings.device import CORTEX_M55
from tflite_gate.targets.boards import SHORT_NAMES
from tflite_gate.targets.target import MICRO_TARGET, Target

_M55 = MICRO_TARGET.replace(name=CORTEX_M55, kernels="cmsis-nn", simd="mve")


def core_that_ran(trial: Trial) -> Target:
    if trial.runner.id == CORTEX_M55:
        return _M55
    # A board's firmware names the target that it was exported for.
    named = (it for it in _micro_targets(trial) if is_called(it, trial.runner.fingerprint.chip))
    return [*named, *_boards(trial), *_micro_targets(trial), MICRO_TARGET][0]


def is_called(target: Target, name: str) -> bool:
    """A part has several names, and a target may add a release to one."""
    given, *own = (it.partition("@")[0] for it in (name, target.name, target.base))
    return SHORT_NAMES.get(given, given) in (SHORT_NAMES.get(it, it) for it in own)


def stood_in_for(trial: Trial) -> list[Target]:
    """Returns the model's boards if it ran on the emulator, and none of them has the emulator's core and kernels."""
    boards = _boards(trial) if trial.runner.id == CORTEX_M55 else []
    return [] if any(map(_is_like_the_emulator, boards)) else boards


def ran_other_kernels(trial: Trial) -> bool:
    """Tells whether the emulator's CMSIS-NN is a library that none of the model's boards has."""
    boards = stood_in_for(trial)
    return bool(boards) and all(board.kernels != _M55.kernels for board in boards)


def fault_of_the_stand_in(trial: Trial) -> Finding | None:
    """Returns a known fault of the emulator's kernels that the model meets there, and on none of its boards."""
    if not (boards := stood_in_for(trial)):
        return None
    on_boards = [it.location for board in boards for it in wrong_values(trial.job, board)]
    faults = wrong_values(trial.job, _M55)
    return faults[0] if faults and not any(it.location in on_boards for it in faults) else None


def loses_state(trial: Trial) -> bool:
    """Tells whether the kernels that ran are known to start one of the model's recurrent layers anew in each run."""
    results = variables.check(Subject(trial.job, trial.model, None, core_that_ran(trial), Memory()))
    return any(isinstance(it, Finding) and it.rule == variables.RECURRENT_STATE_LOST.id for it in results)


def boards_that_ran(trial: Trial) -> list[Target]:
    """Returns the model's boards for which the run's figures hold."""
    if trial.runner.id != CORTEX_M55:
        return [core_that_ran(trial)]
    return [it for it in _boards(trial) if _is_like_the_emulator(it)]


def _is_like_the_emulator(board: Target) -> bool:
    return (board.kernels, board.simd) == (_M55.kernels, _M55.simd)


def _boards(trial: Trial) -> list[Target]:
    """The plain target `tflm` is no board: it stands for any part, and so for the emulated one too."""
    return [it for it in _micro_targets(trial) if it.ram is not None or it.kernels != MICRO_TARGET.kernels]


def _micro_targets(trial: Trial) -> list[Target]:
    return [target for target in trial.job.targets if target.runtime.has_fixed_arena]

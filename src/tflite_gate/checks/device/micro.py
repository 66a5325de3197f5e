"""What any trial on a microcontroller begins and ends with: the arena, the emulator as a stand-in, and restarts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import ExitStack

from tflite_gate.checks.device import BOARD_MISMATCH, BOARD_RESTARTED, STAND_IN
from tflite_gate.checks.device.against import NoHost, load_on_host
from tflite_gate.checks.device.cores import boards_that_ran, core_that_ran, is_called, ran_other_kernels, stood_in_for
from tflite_gate.checks.static.memory import ARENA_BUDGET, RAM_OVERFLOW
from tflite_gate.checks.trial import Trial, configured_arena
from tflite_gate.core.findings import Finding, Result
from tflite_gate.core.measurements import DeviceReport
from tflite_gate.core.units import count, format_clock, some
from tflite_gate.project.settings.device import CORTEX_M55, SERIAL
from tflite_gate.runners.devices import Unsupported
from tflite_gate.runners.micro import MicroRunner
from tflite_gate.runners.runner import RuntimeFailure
from tflite_gate.targets.arena import plan_memory
from tflite_gate.targets.target import MICRO_TARGET

_CLOCK_TOLERANCE = 1.02


def on_microcontroller(
    trial: Trial, runner: MicroRunner, report: DeviceReport, checks: Iterable[Result]
) -> Iterator[Result]:
    """Loads the model in its arena, and then runs the checks."""
    report.arena_predicted_bytes = plan_memory(trial.model, core_that_ran(trial)).arena_bytes
    try:
        if runner.id == CORTEX_M55:
            yield from _load_on_emulator(trial, report)
        else:
            yield from _load_on_board(trial, runner, report)
        yield from _hold_to_ram(trial, report.arena_used_bytes or 0)
        yield from _note_stand_in(trial)
        yield from checks
    except RuntimeFailure as failure:
        yield from _blame(trial, failure)
    if runner.restarts:
        yield BOARD_RESTARTED.finding(
            f"{runner} restarted {count(runner.restarts, 'time')}, and the run went on from where it was"
            + (runner.restart_words and f"; it printed: {runner.restart_words}"),
            "Look for a watchdog that is shorter than a run, a stack that is too small, or a weak supply.",
        )


def _load_on_board(trial: Trial, runner: MicroRunner, report: DeviceReport) -> Iterator[Finding]:
    trial.run.arena_given_bytes, report.clock_hz = runner.arena_size, runner.clock_hz
    if differences := list(_differences_from_product(trial, runner)):
        yield BOARD_MISMATCH.finding(
            f"the firmware on {runner} is not like the product: {'; '.join(differences)}",
            "Export the harness again and flash it, with the product's clock; or correct the model's target.",
        )
    used = report.arena_used_bytes = trial.load().arena_bytes or 0
    if (arena := configured_arena(trial.job)) and used > arena:
        yield _arena_finding(trial, arena, used)


def _differences_from_product(trial: Trial, runner: MicroRunner) -> Iterator[str]:
    board, exported_for, arena = core_that_ran(trial), runner.fingerprint.chip, configured_arena(trial.job)
    if board.name != MICRO_TARGET.name and not is_called(board, exported_for):
        yield f"it was exported for {exported_for}, not {board.name}"
    # A lower rate may be a timer's, and cannot make a model look faster.
    elif board.clock and runner.clock_hz and runner.clock_hz > board.clock * _CLOCK_TOLERANCE:
        yield f"it runs at {format_clock(runner.clock_hz)}, and {board.name} at {format_clock(board.clock)}"
    if arena and arena != runner.arena_size:
        yield f"its arena has {runner.arena_size:,} bytes, not {arena:,}"


def _load_on_emulator(trial: Trial, report: DeviceReport) -> Iterator[Finding]:
    """A model that misses its arena gets a larger one, so that the other checks still run."""
    used = report.arena_used_bytes = trial.load().arena_bytes or 0
    arena = configured_arena(trial.job)
    if not arena or _fits(trial, arena, used):
        return
    miss, boards = _arena_finding(trial, arena, used), stood_in_for(trial)
    on_boards = max((plan_memory(trial.model, board).arena_bytes or 0 for board in boards), default=0)
    extra = (report.arena_predicted_bytes or 0) - on_boards
    if boards and extra > 0 and _fits(trial, arena + extra, used):
        yield miss.replace(
            severity="note",
            message=f"{miss.message}; but the Cortex-M55's kernels need an estimated {extra:,} more than those of "
            f"{some(board.name for board in boards)}, and with those added it loads",
            fix=f"Confirm it on the board with --device {SERIAL}PORT. Otherwise: {miss.fix}",
        )
        return
    trial.run.arena_given_bytes = None
    trial.load()
    yield miss


def _hold_to_ram(trial: Trial, used: int) -> Iterator[Finding]:
    """The static tier only warns where its estimate of the kernels' scratch decides."""
    for board in boards_that_ran(trial):
        limit = plan_memory(trial.model, board).ram_limit_bytes
        if limit is not None and used > limit:
            yield RAM_OVERFLOW.finding(
                f"on {trial.runner} the model uses {used:,} bytes of arena, and {board.name} has {limit:,} for it",
                "Shrink the tensors at the peak, which `tflite-gate inspect` shows.",
                details={"resource": "ram", "bytes": used, "limit_bytes": limit},
            )


def _fits(trial: Trial, arena: int, used: int) -> bool:
    """That a model loads is no proof: CMSIS-NN overlooks some allocations that fail, and then fails when it runs."""
    if used > arena:
        return False
    trial.run.arena_given_bytes = arena
    try:
        trial.load()
    except RuntimeFailure:
        return False
    return True


def _arena_finding(trial: Trial, arena: int, used: int) -> Finding:
    name = "`arena`" if trial.settings.arena else "the firmware's arena"
    if used > arena:
        claim, size = f"uses {used:,} bytes of arena, over the {arena:,} of {name}", f" to {used:,} bytes or more"
    else:
        claim, size = f"does not load in the {arena:,} bytes of {name}, though it uses {used:,} once it is loaded", ""
    return ARENA_BUDGET.finding(
        f"on {trial.runner} the model {claim}",
        f"Raise {name}{size}, or shrink the tensors at the peak, which `tflite-gate inspect` shows.",
        details={"resource": "arena", "bytes": used, "limit_bytes": arena},
    )


def _note_stand_in(trial: Trial) -> Iterator[Finding]:
    if boards := stood_in_for(trial):
        names = some(board.name for board in boards)
        lack = ", whose own kernels did not run" if ran_other_kernels(trial) else ""
        yield STAND_IN.finding(
            f"the emulated Cortex-M55 is a stand-in for {names}{lack}: it shows CMSIS-NN's refusals and relative cost, "
            "and not that board's time",
            f"For the time, run it on the board with --device {SERIAL}PORT.",
        )


def _blame(trial: Trial, failure: RuntimeFailure) -> Iterator[Finding]:
    """CMSIS-NN's refusal is no proof for a board with other kernels, unless the reference kernels refuse too."""
    if not ran_other_kernels(trial) or _is_refused_on_host(trial):
        yield failure.finding
        return
    names = some(board.name for board in stood_in_for(trial))
    yield STAND_IN.finding(
        f"{failure}; that is CMSIS-NN, which {names} does not run",
        f"Run it on the board with --device {SERIAL}PORT.",
        failure.finding.location,
        severity="warning",
    )
    raise Unsupported(f"CMSIS-NN does not run the model, which says nothing of {names}")


def _is_refused_on_host(trial: Trial) -> bool:
    try:
        with ExitStack() as stack:
            load_on_host(trial, trial.model, stack)
    except NoHost as reason:
        return isinstance(reason.__cause__, RuntimeFailure)
    return False

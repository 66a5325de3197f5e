"""A delegate's outputs against its device's CPU, and a microcontroller's, and all checkpoints, against the host's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tflite_gate.checks.device import CHECKPOINT_DIFFERS, DELEGATE_DIFFERS, HOST_DIFFERS
from tflite_gate.checks.device.cores import fault_of_the_stand_in, loses_state, ran_other_kernels
from tflite_gate.checks.device.gross import gross_difference
from tflite_gate.checks.trial import Trial
from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Finding, Location, Result, Rule, Skipped
from tflite_gate.core.measurements import DeviceReport
from tflite_gate.core.progress import tracked
from tflite_gate.core.units import count, format_shape
from tflite_gate.data import all_cases
from tflite_gate.data.arrays import Array
from tflite_gate.data.generated import sequence_cases
from tflite_gate.goldens.rules import OUTPUT_DRIFT, OUTPUT_NON_FINITE
from tflite_gate.goldens.tolerance import compare, is_identical
from tflite_gate.model.graph import Model
from tflite_gate.model.ports import Port, entries, label_output
from tflite_gate.project.settings import Settings
from tflite_gate.project.settings.common import Tolerance
from tflite_gate.project.settings.device import SERIAL, device_settings
from tflite_gate.rewrite.checkpoints import Watched, find_checkpoints
from tflite_gate.runners.devices import DeviceLost, Unsupported
from tflite_gate.runners.host import HostRunner, host_for
from tflite_gate.runners.runner import NO_DELEGATE, CaseResult, Runner, RuntimeFailure, evaluate
from tflite_gate.targets.runtimes import PACKAGES, package_for

if TYPE_CHECKING:
    from tflite_gate.core.findings import Severity

_SHARE, _WORST_SHARE, _STEPS = 0.02, 0.1, 3.01
_OF_VALUES = (OUTPUT_DRIFT.id, OUTPUT_NON_FINITE.id, DELEGATE_DIFFERS.id)


@dataclass(frozen=True)
class _Mismatch:
    case: str
    is_real: bool
    output: str | None
    error: float
    description: str


class _Agreement(NamedTuple):
    """Of the `cases` that the reference ran, the `identical` ones gave its outputs bit for bit."""

    cases: int
    identical: int
    mismatches: list[_Mismatch]


class NoHost(Exception):
    """This machine lacks the runtime, or that lacks a kernel which only the product has."""


def load_on_host(trial: Trial, model: Model, stack: ExitStack) -> HostRunner:
    """Starts the host's build of the device's runtime, for as long as the stack lasts. Raises NoHost."""
    settings, package = trial.settings, package_for(trial.runner.runtime)
    simulated = trial.job.simulated_packages
    host = host_for(package, settings, among=simulated if package in simulated else PACKAGES.values())
    try:
        runner = stack.enter_context(HostRunner(host, settings))
        runner.load(model)
    except (GateError, RuntimeFailure) as failure:
        raise NoHost(f"there is nothing to compare with: {failure}") from failure
    return runner


def compare_outputs_with_host(trial: Trial, report: DeviceReport) -> Iterator[Result]:
    with ExitStack() as stack:
        try:
            host = load_on_host(trial, trial.model, stack)
        except NoHost as reason:
            yield Skipped(HOST_DIFFERS.id, str(reason))
            return
        trial.load()
        report.host_cases, report.identical_cases, mismatches = _agreement(trial, trial.runner, host, "host")
    if not trial.settings.sequences and loses_state(trial):
        # The static tier speaks of this, and it does not harm a model that is reset before each input.
        later_steps = {
            case.name for entry in trial.entries for case in sequence_cases(entry, trial.settings) if case.continues
        }
        mismatches = [it for it in mismatches if it.case not in later_steps]
        yield Skipped(HOST_DIFFERS.id, "the generated sequence is left out, since CMSIS-NN's LSTM keeps no state")
    if mismatches:
        finding = _difference(
            HOST_DIFFERS,
            f"{trial.runner} differs from the host's {host.environment}",
            trial.locate_command(),
            mismatches,
            "warning" if ran_other_kernels(trial) else "error",
        )
        if fault := fault_of_the_stand_in(trial):
            message = f"{finding.message}; the Cortex-M55 has a fault that the model's boards lack: {fault.message}"
            fix = f"Check the outputs on the board with --device {SERIAL}PORT. To mend it here too: {fault.fix}"
            finding = finding.replace(severity="warning", message=message, fix=fix)
        yield finding


def compare_with_cpu(trial: Trial) -> Iterator[Result]:
    """Compares the delegate with the CPU. For a float16 GPU, it also adds the cause to the failures so far."""
    if trial.runner.delegate == NO_DELEGATE:
        return
    try:
        cpu, runner = _load_with(trial, NO_DELEGATE), _load_with(trial, trial.runner.delegate)
        mismatches = _agreement(trial, runner, cpu).mismatches
    except (RuntimeFailure, Unsupported) as failure:
        yield Skipped(DELEGATE_DIFFERS.id, f"there is nothing to compare with: {failure}")
        return
    if mismatches:
        yield _cpu_finding(trial, mismatches)
    in_fp32 = mismatches
    if runner.is_fp16 and any(map(_is_about_values, trial.findings)):
        try:
            runner = _load_with(trial, "gpu", fp32=True)
            in_fp32 = _agreement(trial, runner, cpu).mismatches
        except RuntimeFailure as failure:
            yield Skipped("fp32 retry", str(failure))
            return
        wrong = {it.case for it in mismatches}, {it.case for it in in_fp32}
        trial.revise(lambda finding: _with_cause(finding, *wrong) if _is_about_values(finding) else finding)
    if mismatches and in_fp32 and runner.delegate != "xnnpack" and not any(it.is_real for it in mismatches):
        _fail_if_gross(trial, runner, cpu)


def _fail_if_gross(trial: Trial, fp32: Runner, cpu: Runner) -> None:
    if (gross := gross_difference(trial, fp32, cpu)) and not _agrees_with_xnnpack(trial, fp32):
        trial.revise(
            lambda it: (
                it.replace(severity="error", message=f"{it.message}; in fp32, {gross}")
                if it.rule == DELEGATE_DIFFERS.id
                else it
            )
        )


def _agrees_with_xnnpack(trial: Trial, runner: Runner) -> bool:
    """The built-in kernels have faults too."""
    try:
        return gross_difference(trial, runner, trial.runner.with_delegate("xnnpack")) is None
    except DeviceLost:
        raise
    except (GateError, RuntimeFailure):  # the library may lack XNNPACK
        return False


def _is_about_values(finding: Finding) -> bool:
    return finding.rule in _OF_VALUES and bool(finding.location.case)


def _load_with(trial: Trial, delegate: str, fp32: bool = False) -> Runner:
    runner = trial.runner.with_delegate(delegate, fp32=fp32)
    runner.load(trial.model, trial.model_file)
    return runner


def _agreement(trial: Trial, runner: Runner, reference: Runner, side: str = "CPU") -> _Agreement:
    """`side` is what messages call the reference."""

    def results(on: Runner) -> Iterator[CaseResult]:
        return evaluate(on, all_cases(trial.job.model, trial.entries, trial.settings), trial.entries)

    cases, identical, mismatches = 0, 0, list[_Mismatch]()
    for result, expected in tracked(zip(results(runner), results(reference), strict=True), f"against the {side}"):
        if expected.rejection is None:
            cases += 1
            identical += result.rejection is None and all(map(is_identical, result.outputs, expected.outputs))
            mismatches += _mismatches(trial, result, expected, side)
    return _Agreement(cases, identical, mismatches)


def _mismatches(trial: Trial, result: CaseResult, reference: CaseResult, side: str) -> Iterator[_Mismatch]:
    case = result.case
    if result.rejection is not None:
        yield _Mismatch(case.name, case.is_real, None, inf, f"it is rejected ({result.rejection})")
    for port, values, expected in zip(case.entry.outputs, result.outputs, reference.outputs, strict=False):
        if beyond := beyond_cpu_tolerance(trial.settings, port, values, expected, side):
            error, problem = beyond
            label = label_output(case.entry, port, trial.entries)
            yield _Mismatch(case.name, case.is_real, port.name, error, f"{label} {problem}")


def beyond_cpu_tolerance(
    settings: Settings, port: Port, values: Array, expected: Array, side: str = "CPU"
) -> tuple[float, str] | None:
    """Returns the largest error and the words for it, if the values fail."""
    if values.shape != expected.shape:
        return inf, f"has shape {format_shape(values.shape)}, {side} {format_shape(expected.shape)}"
    difference = compare(values.ravel(), expected.ravel(), _cpu_tolerance(settings, port, expected), port.step)
    if difference is None or not difference.fails:
        return None
    worst = difference.worst
    element = format_shape(map(int, np.unravel_index(worst, values.shape)))
    return difference.error, f"is {values.flat[worst]!s} at element {element}, {side} {expected.flat[worst]!s}"


def _cpu_tolerance(settings: Settings, port: Port, expected: Array) -> Tolerance:
    return (device_settings(settings).cpu_tolerance or Tolerance()).over(_wide_tolerance(port, expected))


def _wide_tolerance(port: Port, expected: Array) -> Tolerance:
    """Unquantized integers are indices and counts, and keep the usual tolerance."""
    if expected.dtype.kind not in "fc":
        return Tolerance()
    peak = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    least = max(_STEPS * (port.step or 0), 1e-3)
    return Tolerance(atol=max(_SHARE * peak, least), max_abs_error=max(_WORST_SHARE * peak, least))


def _cpu_finding(trial: Trial, mismatches: list[_Mismatch]) -> Finding:
    only_rounds = trial.runner.delegate == "xnnpack" and device_settings(trial.settings).cpu_tolerance is None
    return _difference(
        DELEGATE_DIFFERS,
        f"{trial.runner.label} differs from the built-in CPU kernels",
        trial.locate_command("--delegate", "cpu"),
        mismatches,
        "note" if only_rounds else "error" if any(it.is_real for it in mismatches) else "warning",
    )


def _difference(rule: Rule, claim: str, locate: str, mismatches: list[_Mismatch], severity: Severity) -> Finding:
    worst = max(mismatches, key=lambda mismatch: (mismatch.is_real, mismatch.error))
    cases = {mismatch.case: mismatch.is_real for mismatch in mismatches}
    return rule.finding(
        f"{claim} in {count(len(cases), 'case')} ({sum(cases.values()):,} real), "
        f"most in '{worst.case}': {worst.description}",
        f"`{locate}` finds the operator at which they diverge; to accept the difference, set `cpu_tolerance`.",
        Location(case=worst.case, output=worst.output),
        severity=severity,
    )


def _with_cause(finding: Finding, wrong_in_fp16: set[str], wrong_in_fp32: set[str]) -> Finding:
    case, fix = finding.location.case, finding.fix
    if case in wrong_in_fp32:
        cause, words = "delegate", "in fp32 it differs from the CPU too, so the cause is the delegate or its driver"
    elif case in wrong_in_fp16:
        cause, words = "float16", "in fp32 it agrees with the CPU, so the cause is float16"
        fix = "Keep the values within float16, or run the GPU in fp32 in the app and set `gpu_precision: fp32`."
    else:
        cause, words = None, "in both fp16 and fp32 it is within `cpu_tolerance` of the CPU"
    return finding.replace(message=f"{finding.message}; {words}", fix=fix, details={**finding.details, "cause": cause})


@dataclass(frozen=True)
class _Gap:
    """One checkpoint, by its position, beyond its tolerance in one case."""

    position: int
    case: str
    error: float


def compare_checkpoints_with_host(trial: Trial) -> Iterator[Result]:
    watched = find_checkpoints(trial.job.model, trial.settings)
    if not watched:
        return
    from tflite_gate.rewrite.checkpoints import with_checkpoints_as_outputs

    model = with_checkpoints_as_outputs(trial.model, watched)
    try:
        with ExitStack() as stack:
            host = load_on_host(trial, model, stack)
            trial.runner.load(model)
            gaps = list(_gaps(trial, host, model, watched))
    except (NoHost, Unsupported) as reason:
        yield Skipped(CHECKPOINT_DIFFERS.id, str(reason))
        return
    if gaps:
        yield _host_finding(trial, host.environment, watched, gaps)


def _gaps(trial: Trial, host: Runner, model: Model, watched: Sequence[Watched]) -> Iterator[_Gap]:
    probes = entries(model)
    results = (evaluate(it, all_cases(trial.job.model, probes, trial.settings), probes) for it in (trial.runner, host))
    for ours, theirs in tracked(zip(*results, strict=True), "against the host"):
        # A case that either side rejects has no values.
        for position, (values, on_host) in enumerate(zip(ours.outputs, theirs.outputs, strict=False)):
            tolerance = watched[position].settings.tolerance.over(trial.settings.tolerance)
            if error := _error(values, on_host, tolerance, probes[0].outputs[position].step):
                yield _Gap(position, ours.case.name, error)


def _error(values: Array, on_host: Array, tolerance: Tolerance, step: float | None) -> float | None:
    if values.shape != on_host.shape:
        return inf
    difference = compare(values.ravel(), on_host.ravel(), tolerance, step)
    return difference.error if difference and difference.fails else None


def _host_finding(trial: Trial, host: str, watched: Sequence[Watched], gaps: Sequence[_Gap]) -> Finding:
    gap = min(gaps, key=lambda gap: (gap.position, -gap.error))
    first, differing = watched[gap.position], [watched[n].name for n in sorted({gap.position for gap in gaps})]
    since = f"they agree up to {watched[gap.position - 1]}" if gap.position else "no checkpoint lies before it"
    name = trial.runner.label if trial.runner.runtime.has_delegates else trial.runner.id
    return CHECKPOINT_DIFFERS.finding(
        f"{name} differs from the host's {host} at {len(differing):,} of "
        f"{count(len(watched), 'checkpoint')}; first at {first}, by up to {gap.error:.3g} in '{gap.case}'; {since}",
        f"`{trial.locate_command()}` finds the operator at which they diverge.",
        Location(0, first.operator.index, first.tensor.index, case=gap.case),
        details={"differing": differing},
    )

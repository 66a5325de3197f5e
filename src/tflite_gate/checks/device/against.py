"""A delegate's outputs against the same device's CPU, and its checkpoints against the host's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf

import numpy as np

from tflite_gate.checks.device import CHECKPOINT_DIFFERS, DELEGATE_DIFFERS
from tflite_gate.checks.trial import Trial
from tflite_gate.core.findings import Finding, Location, Result, Skipped
from tflite_gate.core.progress import tracked
from tflite_gate.core.units import count, format_shape
from tflite_gate.data import all_cases
from tflite_gate.data.arrays import Array
from tflite_gate.data.case import Case
from tflite_gate.goldens.rules import OUTPUT_DRIFT, OUTPUT_NON_FINITE
from tflite_gate.goldens.tolerance import compare
from tflite_gate.model.graph import Model
from tflite_gate.model.ports import Port, entries, label_output
from tflite_gate.project.settings import Tolerance, device_settings
from tflite_gate.rewrite.checkpoints import Watched, find_checkpoints
from tflite_gate.runners.host import HostRunner, host_for
from tflite_gate.runners.runner import NO_DELEGATE, CaseResult, Runner, RuntimeFailure, evaluate
from tflite_gate.targets.runtimes import PACKAGES, package_for

_SHARE, _WORST_SHARE, _STEPS = 0.02, 0.1, 3.01
_OF_VALUES = (OUTPUT_DRIFT.id, OUTPUT_NON_FINITE.id, DELEGATE_DIFFERS.id)


@dataclass(frozen=True)
class _Mismatch:
    case: str
    is_real: bool
    output: str | None
    error: float
    description: str


def compare_with_cpu(trial: Trial) -> Iterator[Result]:
    """Compares the delegate with the CPU. For a float16 GPU, it also adds the cause to the failures so far."""
    if trial.runner.delegate == NO_DELEGATE:
        return
    try:
        cpu = _load_with(trial, NO_DELEGATE)
        mismatches = list(_mismatches(trial, _load_with(trial, trial.runner.delegate), cpu))
    except RuntimeFailure as failure:
        yield Skipped(DELEGATE_DIFFERS.id, f"there is nothing to compare with: {failure}")
        return
    if mismatches:
        yield _cpu_finding(trial, mismatches)
    if not trial.runner.is_fp16 or not any(map(_is_about_values, trial.findings)):
        return
    try:
        in_fp32 = {mismatch.case for mismatch in _mismatches(trial, _load_with(trial, "gpu", fp32=True), cpu)}
    except RuntimeFailure as failure:
        yield Skipped("fp32 retry", str(failure))
        return
    in_fp16 = {mismatch.case for mismatch in mismatches}
    trial.revise(lambda finding: _with_cause(finding, in_fp16, in_fp32) if _is_about_values(finding) else finding)


def _is_about_values(finding: Finding) -> bool:
    return finding.rule in _OF_VALUES and bool(finding.location.case)


def _load_with(trial: Trial, delegate: str, fp32: bool = False) -> Runner:
    runner = trial.runner.with_delegate(delegate, fp32=fp32)
    runner.load(trial.model, trial.model_file)
    return runner


def _mismatches(trial: Trial, runner: Runner, cpu: Runner) -> Iterator[_Mismatch]:
    def results(on: Runner) -> Iterator[CaseResult]:
        return evaluate(on, all_cases(trial.job.model, trial.entries, trial.settings), trial.entries)

    for result, expected in tracked(zip(results(runner), results(cpu), strict=True), "against the CPU"):
        case = result.case
        if result.rejection is not None and expected.rejection is None:
            yield _Mismatch(case.name, case.is_real, None, np.inf, f"it is rejected ({result.rejection})")
        for port, values, on_cpu in zip(case.entry.outputs, result.outputs, expected.outputs, strict=False):
            if mismatch := _mismatch(trial, case, port, values, on_cpu):
                yield mismatch


def _mismatch(trial: Trial, case: Case, port: Port, values: Array, on_cpu: Array) -> _Mismatch | None:
    if values.shape != on_cpu.shape:
        error, problem = np.inf, f"has shape {format_shape(values.shape)}, CPU {format_shape(on_cpu.shape)}"
    else:
        tolerance = (device_settings(trial.settings).cpu_tolerance or Tolerance()).over(_wide_tolerance(port, on_cpu))
        difference = compare(values.ravel(), on_cpu.ravel(), tolerance, port.step)
        if difference is None or not difference.fails:
            return None
        error, worst = difference.error, difference.worst
        element = format_shape(map(int, np.unravel_index(worst, values.shape)))
        problem = f"is {values.flat[worst]!s} at element {element}, CPU {on_cpu.flat[worst]!s}"
    label = label_output(case.entry, port, trial.entries)
    return _Mismatch(case.name, case.is_real, port.name, error, f"{label} {problem}")


def _wide_tolerance(port: Port, on_cpu: Array) -> Tolerance:
    """Unquantized integers are indices and counts, and keep the usual tolerance."""
    if on_cpu.dtype.kind not in "fc":
        return Tolerance()
    peak = float(np.abs(on_cpu[np.isfinite(on_cpu)]).max(initial=0))
    least = max(_STEPS * (port.step or 0), 1e-3)
    return Tolerance(atol=max(_SHARE * peak, least), max_abs_error=max(_WORST_SHARE * peak, least))


def _cpu_finding(trial: Trial, mismatches: list[_Mismatch]) -> Finding:
    worst = max(mismatches, key=lambda mismatch: (mismatch.is_real, mismatch.error))
    cases = {mismatch.case: mismatch.is_real for mismatch in mismatches}
    only_rounds = trial.runner.delegate == "xnnpack" and device_settings(trial.settings).cpu_tolerance is None
    return DELEGATE_DIFFERS.finding(
        f"{trial.runner.label} differs from the built-in CPU kernels in {count(len(cases), 'case')} "
        f"({sum(cases.values()):,} real), most in '{worst.case}': {worst.description}",
        f"`{trial.locate_command('--delegate', 'cpu')}` finds the operator at which they diverge; "
        "to accept the difference, set `cpu_tolerance`.",
        Location(case=worst.case, output=worst.output),
        severity="note" if only_rounds else "error" if worst.is_real else "warning",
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


def compare_with_host(trial: Trial) -> Iterator[Result]:
    watched = find_checkpoints(trial.job.model, trial.settings)
    if not watched:
        return
    from tflite_gate.rewrite.checkpoints import with_checkpoints_as_outputs

    model = with_checkpoints_as_outputs(trial.model, watched)
    host = host_for(package_for(trial.runner.runtime), trial.settings, among=PACKAGES.values())
    with HostRunner(host, trial.settings) as on_host:
        try:
            on_host.load(model)
        except RuntimeFailure as failure:  # the model may need kernels that only the app's library has
            yield Skipped(CHECKPOINT_DIFFERS.id, f"there is nothing to compare with: {failure}")
            return
        trial.runner.load(model)
        gaps = list(_gaps(trial, on_host, model, watched))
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
    return CHECKPOINT_DIFFERS.finding(
        f"{trial.runner.label} differs from the host's {host} at {len(differing):,} of "
        f"{count(len(watched), 'checkpoint')}; first at {first}, by up to {gap.error:.3g} in '{gap.case}'; {since}",
        f"`{trial.locate_command()}` finds the operator at which they diverge.",
        Location(0, first.operator.index, first.tensor.index, case=gap.case),
        details={"differing": differing},
    )

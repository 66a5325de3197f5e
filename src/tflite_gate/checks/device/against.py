"""A delegate's outputs against the same device's CPU, and its checkpoints against the host's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf

import numpy as np

from tflite_gate.checks.device import CHECKPOINT_DIFFERS, DELEGATE_DIFFERS
from tflite_gate.checks.device.trial import DeviceTrial
from tflite_gate.core.findings import Finding, Location
from tflite_gate.core.progress import tracked
from tflite_gate.core.units import count, format_shape
from tflite_gate.data import all_cases
from tflite_gate.data.arrays import Array
from tflite_gate.data.case import Case
from tflite_gate.goldens.compare import compare
from tflite_gate.goldens.rules import OUTPUT_DRIFT, OUTPUT_NON_FINITE
from tflite_gate.model.graph import Model
from tflite_gate.model.ports import Port, entries, label_output
from tflite_gate.project.settings import Tolerance
from tflite_gate.rewrite.checkpoints import Watched, find_checkpoints
from tflite_gate.runners.host import HostRuntime, host_for
from tflite_gate.runners.native import NativeRuntime
from tflite_gate.runners.runner import CaseResult, RuntimeFailure, evaluate
from tflite_gate.targets.runtimes import PACKAGES

_SHARE, _WORST_SHARE, _STEPS = 0.02, 0.1, 3.01
_OF_VALUES = (OUTPUT_DRIFT.id, OUTPUT_NON_FINITE.id, DELEGATE_DIFFERS.id)


@dataclass(frozen=True)
class _Mismatch:
    case: str
    is_real: bool
    output: str | None
    error: float
    description: str


def compare_with_cpu(trial: DeviceTrial) -> None:
    """Also adds the cause to the failures that a float16 GPU has had so far."""
    if trial.result.delegate == "cpu":
        return
    try:
        cpu = _loaded(trial, "cpu")
        mismatches = list(_mismatches(trial, _loaded(trial, trial.result.delegate), cpu))
    except RuntimeFailure as failure:
        trial.skip(DELEGATE_DIFFERS.id, f"there is nothing to compare with: {failure}")
        return
    if mismatches:
        trial.report([_cpu_finding(trial, mismatches)])
    findings = {n: it for n, it in enumerate(trial.reported) if isinstance(it, Finding)}
    failures = [n for n, finding in findings.items() if finding.rule in _OF_VALUES and finding.location.case]
    if not trial.runtime.is_fp16 or not failures:
        return
    try:
        in_fp32 = {mismatch.case for mismatch in _mismatches(trial, _loaded(trial, "gpu", fp32=True), cpu)}
    except RuntimeFailure as failure:
        trial.skip("fp32 retry", str(failure))
        return
    for n in failures:
        trial.reported[n] = _with_cause(findings[n], {mismatch.case for mismatch in mismatches}, in_fp32)


def _loaded(trial: DeviceTrial, delegate: str, fp32: bool = False) -> NativeRuntime:
    runtime = NativeRuntime(trial.device, delegate, trial.settings, fp32=fp32)
    runtime.load(trial.model, trial.model_file)
    return runtime


def _mismatches(trial: DeviceTrial, runtime: NativeRuntime, cpu: NativeRuntime) -> Iterator[_Mismatch]:
    def results(on: NativeRuntime) -> Iterator[CaseResult]:
        return evaluate(on, all_cases(trial.job.model, trial.entries, trial.settings), trial.entries)

    for result, expected in tracked(zip(results(runtime), results(cpu), strict=True), "against the CPU"):
        case = result.case
        if result.rejection is not None and expected.rejection is None:
            yield _Mismatch(case.name, case.is_real, None, np.inf, f"it is rejected ({result.rejection})")
        for port, values, on_cpu in zip(case.entry.outputs, result.outputs, expected.outputs, strict=False):
            if mismatch := _mismatch(trial, case, port, values, on_cpu):
                yield mismatch


def _mismatch(trial: DeviceTrial, case: Case, port: Port, values: Array, on_cpu: Array) -> _Mismatch | None:
    if values.shape != on_cpu.shape:
        error, problem = np.inf, f"has shape {format_shape(values.shape)}, CPU {format_shape(on_cpu.shape)}"
    else:
        tolerance = (trial.device.settings.cpu_tolerance or Tolerance()).over(_wide_tolerance(port, on_cpu))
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


def _cpu_finding(trial: DeviceTrial, mismatches: list[_Mismatch]) -> Finding:
    worst = max(mismatches, key=lambda mismatch: (mismatch.is_real, mismatch.error))
    cases = {mismatch.case: mismatch.is_real for mismatch in mismatches}
    only_rounds = trial.result.delegate == "xnnpack" and trial.device.settings.cpu_tolerance is None
    return DELEGATE_DIFFERS.finding(
        f"{trial.runtime.label} differs from the built-in CPU kernels in {count(len(cases), 'case')} "
        f"({sum(cases.values()):,} real), most in '{worst.case}': {worst.description}",
        f"`{trial.locate_command('--delegate', 'cpu')}` finds the operator at which they part; "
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


def compare_with_host(trial: DeviceTrial) -> None:
    watched = find_checkpoints(trial.job.model, trial.settings)
    if not watched:
        return
    from tflite_gate.rewrite.checkpoints import with_checkpoints_as_outputs

    model = with_checkpoints_as_outputs(trial.model, watched)
    host = host_for("litert", trial.settings, among=list(PACKAGES))
    with HostRuntime(host, trial.settings) as runtime:
        try:
            runtime.load(model)
        except RuntimeFailure as failure:  # the model may need kernels that only the app's library has
            trial.skip(CHECKPOINT_DIFFERS.id, f"there is nothing to compare with: {failure}")
            return
        trial.runtime.load(model)
        gaps = list(_gaps(trial, runtime, model, watched))
    if gaps:
        trial.report([_host_finding(trial, host.environment, watched, gaps)])


def _gaps(trial: DeviceTrial, host: HostRuntime, model: Model, watched: Sequence[Watched]) -> Iterator[_Gap]:
    probes = entries(model)
    results = (evaluate(it, all_cases(trial.job.model, probes, trial.settings), probes) for it in (trial.runtime, host))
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


def _host_finding(trial: DeviceTrial, host: str, watched: Sequence[Watched], gaps: Sequence[_Gap]) -> Finding:
    gap = min(gaps, key=lambda gap: (gap.position, -gap.error))
    first, differing = watched[gap.position], [watched[n].name for n in sorted({gap.position for gap in gaps})]
    since = f"they agree up to {watched[gap.position - 1]}" if gap.position else "no checkpoint lies before it"
    return CHECKPOINT_DIFFERS.finding(
        f"{trial.runtime.label} differs from the host's {host} at {len(differing):,} of "
        f"{count(len(watched), 'checkpoint')}; first at {first}, by up to {gap.error:.3g} in '{gap.case}'; {since}",
        f"`{trial.locate_command()}` finds the operator at which they part.",
        Location(0, first.operator.index, first.tensor.index, case=gap.case),
        details={"differing": differing},
    )

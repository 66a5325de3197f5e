"""The device tier: `device`, and `golden update --device`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from tflite_gate.checks.device.against import compare_with_cpu, compare_with_host
from tflite_gate.checks.device.coverage import check_cpu_operators, coverage_findings, measure_coverage, parse_fallbacks
from tflite_gate.checks.device.trial import DeviceTrial, on_each_device, one_for_each_golden
from tflite_gate.checks.latency import Latency, base_commit
from tflite_gate.checks.outputs.golden import hold_to_golden, record_golden, size_findings
from tflite_gate.core.measurements import Fallback
from tflite_gate.core.records import plain
from tflite_gate.core.report import rerank
from tflite_gate.core.units import some
from tflite_gate.goldens.manifest import DamagedGolden
from tflite_gate.goldens.rules import GOLDEN_MISSING
from tflite_gate.goldens.store import FALLBACKS, load_attachment, save_attachment
from tflite_gate.project.job import Candidate
from tflite_gate.project.settings import DeviceChoice

T = TypeVar("T")


def try_on_devices(candidate: Candidate, choice: DeviceChoice, strict: bool) -> None:
    check_cpu_operators(candidate)
    if choice.base:
        base_commit(choice.base, candidate)  # before minutes are spent on the devices
    on_each_device(candidate, choice, strict, lambda trial: _verify(trial, choice))


def update_device_goldens(candidate: Candidate, choice: DeviceChoice, strict: bool, force: bool) -> None:
    check_cpu_operators(candidate)
    on_each_device(candidate, one_for_each_golden(candidate, choice), strict, lambda trial: _update(trial, force))
    candidate.report.findings += size_findings(candidate)


def _verify(trial: DeviceTrial, choice: DeviceChoice) -> None:
    _load(trial)
    golden = hold_to_golden(trial)
    recorded = _from_golden(trial, lambda: _stored_fallbacks(trial)) if golden else None
    trial.report(coverage_findings(trial, recorded))
    compare_with_cpu(trial)
    compare_with_host(trial)
    if latency := _latency(trial):
        baseline = _from_golden(trial, latency.stored_baseline) if golden else None
        latency.check(baseline, golden.manifest if golden else None, choice.base, choice.perfetto)


def _update(trial: DeviceTrial, force: bool) -> None:
    run = trial.run
    _load(trial)
    if not _agrees_with_cpu(trial, force) or not record_golden(trial, force):
        run.golden_state = "refused"
        return
    # What `device` would fail is worth knowing now, but the golden is still true.
    for finding in coverage_findings(trial, None):
        trial.report([finding.replace(severity="warning") if finding.severity == "error" else finding])
    changes = _record_fallbacks(trial)
    if latency := _latency(trial):
        changes += latency.record()
    run.changes += changes
    if changes and run.golden_state == "unchanged":
        run.golden_state = "updated"


def _load(trial: DeviceTrial) -> None:
    trial.load()
    if not trial.device.is_emulated:
        loaded = trial.runtime.loaded
        trial.result.load_ms, trial.result.prepare_ms = loaded.load_ns / 1e6, loaded.prepare_ns / 1e6
    measure_coverage(trial)


def _latency(trial: DeviceTrial) -> Latency | None:
    if trial.device.is_emulated:
        trial.skip("latency", "timings would be the emulator's")
        return None
    trial.result.first_run_ms = trial.runtime.first_run_ns and trial.runtime.first_run_ns / 1e6
    return Latency(trial)


def _agrees_with_cpu(trial: DeviceTrial, force: bool) -> bool:
    """A golden must not make a delegate's wrong values the right ones."""
    compare_with_cpu(trial)
    findings = trial.candidate.report.findings
    if not any(finding.severity == "error" for finding in rerank(findings, trial.settings.rules)):
        return True
    findings[:] = [
        it.replace(severity="warning") if force else it.replace(fix=f"{it.fix} To store it anyway, add --force.")
        for it in findings
    ]
    return force


def _from_golden(trial: DeviceTrial, load: Callable[[], T]) -> T | None:
    try:
        return load()
    except DamagedGolden as damage:
        fix = f"Record it again with `{trial.update_command()}`."
        trial.report([GOLDEN_MISSING.finding(f"the golden {trial.run.golden} {damage}", fix)])
        return None


def _stored_fallbacks(trial: DeviceTrial) -> list[Fallback]:
    return load_attachment(trial.folder, FALLBACKS, parse_fallbacks)


def _record_fallbacks(trial: DeviceTrial) -> list[str]:
    """Returns what changed."""
    change = f"on the CPU now: {some(trial.result.fallback_ops) or 'nothing'}"
    with suppress(DamagedGolden):
        change += f"; before: {some(fallback.op for fallback in _stored_fallbacks(trial)) or 'nothing'}"
    is_written = save_attachment(trial.folder, FALLBACKS, plain(trial.result.fallbacks))
    return [change] if is_written and trial.run.golden_state != "created" else []

"""The device tier: `device`, and `golden update --device`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TypeVar

from tflite_gate.checks.device.against import compare_with_cpu, compare_with_host
from tflite_gate.checks.device.coverage import check_cpu_operators, coverage_findings, measure_coverage, parse_fallbacks
from tflite_gate.checks.device.trial import DeviceTrial, on_each_device, one_for_each_golden
from tflite_gate.checks.latency import Latency
from tflite_gate.checks.outputs.golden import hold_to_golden, record_golden, size_findings
from tflite_gate.core.findings import Finding, Result
from tflite_gate.core.measurements import Fallback
from tflite_gate.core.records import plain
from tflite_gate.core.report import rerank
from tflite_gate.core.units import some
from tflite_gate.goldens.manifest import DamagedGolden
from tflite_gate.goldens.rules import GOLDEN_MISSING
from tflite_gate.goldens.store import FALLBACKS, load_attachment, save_attachment
from tflite_gate.project.job import Job

T = TypeVar("T")


def try_on_devices(job: Job) -> Iterator[Result]:
    check_cpu_operators(job)
    yield from on_each_device(job, _verify)


def update_goldens(job: Job) -> Iterator[Result]:
    check_cpu_operators(job)
    job, skipped = one_for_each_golden(job)
    yield from skipped
    yield from on_each_device(job, lambda trial: _update(trial, job.options.force))
    yield from size_findings(job)


def _verify(trial: DeviceTrial) -> None:
    _load(trial)
    golden = hold_to_golden(trial)
    recorded = _from_golden(trial, lambda: _stored_fallbacks(trial)) if golden else None
    trial.report(coverage_findings(trial, recorded))
    compare_with_cpu(trial)
    compare_with_host(trial)
    if latency := _latency(trial):
        baseline = _from_golden(trial, latency.stored_baseline) if golden else None
        latency.check(baseline, golden.manifest if golden else None, trial.job.old, trial.job.options.perfetto)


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
    findings = [result for result in trial.reported if isinstance(result, Finding)]
    if not any(finding.severity == "error" for finding in rerank(findings, trial.settings.rules)):
        return True
    trial.reported[:] = [
        it
        if not isinstance(it, Finding)
        else it.replace(severity="warning")
        if force
        else it.replace(fix=f"{it.fix} To store it anyway, add --force.")
        for it in trial.reported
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

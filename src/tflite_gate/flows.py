"""The commands that run models: which tiers each takes them through, and the care of orphaned goldens."""

from __future__ import annotations

from hashlib import sha256
from typing import TYPE_CHECKING

from tflite_gate.checks.static import check_model
from tflite_gate.core.errors import GateError, need_numpy
from tflite_gate.core.paths import relative_path
from tflite_gate.core.report import Report, rerank
from tflite_gate.funnel import run_scope
from tflite_gate.goldens.orphans import find_orphans, orphan_finding
from tflite_gate.model.files import stored_models
from tflite_gate.project.config import Project
from tflite_gate.project.discovery import unlisted_findings
from tflite_gate.project.job import Candidate
from tflite_gate.project.selection import Job, Scope
from tflite_gate.project.settings import DeviceChoice
from tflite_gate.runners.process import head_start

if TYPE_CHECKING:
    from tflite_gate.core.findings import Tier
    from tflite_gate.funnel import Tiers


def simulate_jobs(scope: Scope, strict: bool, *, score: bool = False) -> Report:
    with head_start():
        report = run_scope(scope, _simulation_tier(), strict)
    if score:
        _add_scores(report, scope, None)
    return _with_strays(report, scope)


def device_jobs(scope: Scope, strict: bool, choice: DeviceChoice, *, score: bool = False) -> Report:
    report = run_scope(scope, _device_tier(choice, strict), strict)
    if score:
        _add_scores(report, scope, choice)
    return _with_strays(report, scope)


def run_funnel(scope: Scope, strict: bool, choice: DeviceChoice) -> Report:
    with head_start():
        tiers: Tiers = {"static": check_model, **_simulation_tier()}
        if any(job.settings.device is not None for job in scope.all_jobs):
            tiers = {**tiers, **_device_tier(choice, strict)}
        elif choice.devices or choice.delegates:
            raise GateError("`run` takes a model to a device only if its config has `device:`, and none has")
        report = run_scope(scope, tiers, strict, _not_for_devices)
    _add_scores(report, scope, choice)
    return _with_strays(report, scope)


def update_jobs(
    scope: Scope, strict: bool, choice: DeviceChoice, *, force: bool, prune: bool, on_devices: bool = False
) -> Report:
    """`on_devices` asks for the config's devices and delegates where `choice` names none."""
    if on_devices or choice.devices or choice.delegates:
        _need_simulation()
        from tflite_gate.checks.device.check import update_device_goldens

        report = run_scope(scope, {"device": lambda it: update_device_goldens(it, choice, strict, force)}, strict)
    else:
        with head_start():
            _need_simulation()
            from tflite_gate.checks.tier import update_goldens

            report = run_scope(scope, {"simulation": lambda it: update_goldens(it, force)}, strict)
    # After a failed update, an orphan may be the only golden that a renamed model has.
    if prune and report.status == "pass":
        from tflite_gate.goldens.store import remove_golden

        for folder in _own_orphans(scope):
            remove_golden(folder)
            report.pruned.append(relative_path(folder))
    return _with_strays(report, scope)


def _simulation_tier() -> Tiers:
    _need_simulation()
    from tflite_gate.checks.tier import simulate_model

    return {"simulation": simulate_model}


def _device_tier(choice: DeviceChoice, strict: bool) -> Tiers:
    _need_simulation()
    from tflite_gate.checks.device.check import try_on_devices

    return {"device": lambda candidate: try_on_devices(candidate, choice, strict)}


def _add_scores(report: Report, scope: Scope, choice: DeviceChoice | None) -> None:
    """With no `choice`, no device is used. A shard lists the tier even if only another one has models for it."""
    if all(job.settings.score is None for job in scope.all_jobs):
        return
    from tflite_gate.checks.score.check import add_host_scores, add_scores

    jobs = [job for job in scope.jobs if job.settings.score is not None]
    if choice is None:
        add_host_scores(report, jobs)
    else:
        add_scores(report, jobs, choice)


def _not_for_devices(tier: Tier, candidate: Candidate) -> str | None:
    return "the model's config has no `device:`" if tier == "device" and candidate.settings.device is None else None


def _need_simulation() -> None:
    need_numpy("running a model")


def _with_strays(report: Report, scope: Scope) -> Report:
    """Goldens with no model, and models with no entry. Neither changes a model that runs, so all projects count."""
    groups = [it for project in _projects(scope) for it in (project.defaults, *(it.values for it in project.entries))]
    known = [*(job.path for job in scope.all_jobs), *(it["reference"] for it in groups if "reference" in it)]
    for project in _projects(scope) if scope.is_first else ():
        findings = [orphan_finding(project, folder) for folder in find_orphans(project)]
        findings += unlisted_findings(project, known)
        report.findings += rerank(findings, project.defaults.get("rules", {}))
    return report


def _own_orphans(scope: Scope) -> list[str]:
    """A renamed model's old golden goes with the run that records its new one."""
    orphans = {folder: it for project in _projects(scope) for folder, it in find_orphans(project).items()}
    if not orphans or (scope.is_first and len(scope.jobs) == len(scope.all_jobs)):
        return list(orphans)
    running = {job.path for job in scope.jobs}
    is_own = {digest: job.path in running for job in scope.all_jobs for digest in _digests(job)}
    return [folder for folder, manifest in orphans.items() if is_own.get(manifest.model_sha256, scope.is_first)]


def _digests(job: Job) -> list[str]:
    try:
        return [sha256(stored.data).hexdigest() for stored in stored_models(job.path)]
    except GateError:
        return []


def _projects(scope: Scope) -> list[Project]:
    return list({job.project.root: job.project for job in scope.all_jobs}.values())

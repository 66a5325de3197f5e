"""Takes each model through the tiers, cheapest first, until one fails it."""

from __future__ import annotations

from time import perf_counter

from tflite_gate.core.errors import GateError
from tflite_gate.core.report import ModelReport, Report, TierReport
from tflite_gate.model.faults import ModelError
from tflite_gate.model.files import stored_models
from tflite_gate.project.job import Candidate

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from tflite_gate.core.findings import Tier
    from tflite_gate.project.selection import Job, Scope

    Tiers = Mapping[Tier, Callable[[Candidate], None]]
    Exemption = Callable[[Tier, Candidate], str | None]


def run_scope(scope: Scope, tiers: Tiers, strict: bool = False, exemption: Exemption | None = None) -> Report:
    """As `run_tiers`. The comparison with the base is part of the first tier, so that a budget can stop a model."""
    (name, first_tier), *_ = tiers.items()

    def compared(candidate: Candidate) -> None:
        first_tier(candidate)
        if scope.baseline:
            scope.baseline.compare(candidate, is_static=name == "static")
        elif name == "static" and candidate.settings.growth:
            candidate.report.skip("growth-budget", "there is no --base to compare with")

    report = run_tiers(scope.jobs, {**tiers, name: compared}, strict, exemption)
    report.shard = scope.shard
    report.findings += scope.notes
    if scope.baseline:
        scope.baseline.conclude(report, scope)
    return report


def run_tiers(jobs: Sequence[Job], tiers: Tiers, strict: bool = False, exemption: Exemption | None = None) -> Report:
    """`exemption` gives the reason why a tier is not for a model, if it is not."""
    report = Report(tiers=[TierReport(name, 0, 0.0) for name in tiers], strict=strict)
    for job in jobs:
        try:
            models = stored_models(job.path)
            if not models and any(entry.pattern == job.project.relative(job.path) for entry in job.project.entries):
                raise GateError("the config names this file as a model, but it holds none")
        except GateError as error:
            report.models.append(ModelReport(job.path, status="error", error=str(error)))
            continue
        for stored in models:
            candidate = Candidate(job.project, job.settings, stored, ModelReport(job.path, stored.member))
            _run_candidate(candidate, tiers, report, exemption)
            report.models.append(candidate.report)
    return report


def _run_candidate(candidate: Candidate, tiers: Tiers, report: Report, exemption: Exemption | None) -> None:
    result = candidate.report
    stopped_because = None
    for tier in report.tiers:
        if reason := (exemption and exemption(tier.name, candidate)) or stopped_because:
            result.skip(tier.name, reason)
            continue
        start = perf_counter()
        try:
            tiers[tier.name](candidate)
        except ModelError as error:
            result.findings.append(error.finding)
            stopped_because = "the file is not a model"
        except GateError as error:
            result.error = str(error)
        tier.seconds += perf_counter() - start
        tier.models += 1
        result.tiers.append(tier.name)
        result.judge(candidate.settings.rules, report.strict)
        if result.status != "pass":
            stopped_because = f"the model did not pass the {tier.name} tier"

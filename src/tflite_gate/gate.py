"""The one loop. It takes the jobs through a command's checks, and stops each at the tier that fails it."""

from __future__ import annotations

from time import perf_counter

from tflite_gate import checks
from tflite_gate.core.errors import GateError, need_numpy
from tflite_gate.core.findings import Skipped
from tflite_gate.core.records import Record
from tflite_gate.core.report import ModelReport, Report, TierReport, rerank
from tflite_gate.model.faults import ModelError
from tflite_gate.project.projects import Projects
from tflite_gate.project.selection import Selector
from tflite_gate.project.tree import WORK_TREE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import TypeVar

    from tflite_gate.checks import Check, Survey
    from tflite_gate.core.findings import Tier
    from tflite_gate.project.job import Job
    from tflite_gate.project.selection import Request, Selection

    T = TypeVar("T")

# How long an interrupted run waits for its threads to clean up.
_GRACE_SECONDS = 2.0


class Plan(Record):
    """What a command does: its checks, cheapest tier first, and then its surveys."""

    steps: tuple[Check, ...]
    surveys: tuple[Survey, ...] = (checks.RELAXATIONS, checks.STRAYS)

    def then(self, check: Check) -> Plan:
        return self.replace(steps=(*self.steps, check))


_REQUIRED_SCORE = checks.SCORE.replace(needs_key="score")
_CONFIGURED_DEVICE = checks.DEVICE.replace(needs_key="device", exemption=checks.why_it_has_no_device)

CHECK = Plan((checks.STATIC, checks.GROWTH), (checks.RELAXATIONS,))
DIFF = Plan((checks.DIFF,), ())
FIX = Plan((checks.FIX,), ())
SIMULATE = Plan((checks.SIMULATION, checks.CHANGE))
SIMULATE_AND_SCORE = SIMULATE.then(checks.HOST_SCORE)
DEVICE = Plan((checks.DEVICE, checks.CHANGE.replace(tier="device")))
DEVICE_AND_SCORE = DEVICE.then(_REQUIRED_SCORE)
RUN = Plan((*CHECK.steps, checks.SIMULATION, _CONFIGURED_DEVICE, _REQUIRED_SCORE))
SCORE = CHECK.then(checks.SCORE)


def update_plan(on_devices: bool, prune: bool) -> Plan:
    surveys = (checks.PRUNING, checks.STRAYS) if prune else (checks.STRAYS,)
    return Plan((checks.DEVICE_GOLDENS if on_devices else checks.HOST_GOLDENS,), surveys)


def run(request: Request, plan: Plan) -> Report:
    """Selects the request's models and judges them. Raises GateError on a bad config or argument."""
    is_static = all(check.tier == "static" for check in plan.steps)
    return with_selection(request, lambda selection: judge(selection, plan), is_static)


def select(request: Request, is_static: bool = False) -> Selection:
    """Returns the work tree's jobs. `is_static` says that only the static tier will judge them."""
    projects = Projects(checks.all_rules, request.config, request.folder)
    selection = Selector(request, projects, WORK_TREE, is_static).select(request.paths)
    if (request.changed_since, request.shard, request.base) != (None, None, None):
        from tflite_gate.project.scope import narrow

        narrow(selection)
    return selection


def with_selection(request: Request, use: Callable[[Selection], T], is_static: bool = False) -> T:
    """Calls `use` with the request's jobs, whose files may be in a temporary copy that lasts only that long."""
    if not request.staged and request.revision is None:
        return use(select(request, is_static))
    from tflite_gate.project.snapshot import select_in_git

    with select_in_git(request, checks.all_rules) as selection:
        return use(selection)


def judge(selection: Selection, plan: Plan) -> Report:
    tiers: dict[Tier, list[Check]] = {}
    for check in plan.steps:
        # A shard lists a tier even if only another shard has models for it.
        if any(_is_wanted(check, job) for job in selection.all_jobs) or not check.needs_key:
            tiers.setdefault(check.tier, []).append(check)
    if tiers.keys() <= {"static"}:
        return _judge(selection, tiers, plan.surveys)
    from contextlib import nullcontext

    from tflite_gate.runners.process import head_start

    with head_start() if "simulation" in tiers else nullcontext():
        need_numpy("running a model")
        if "simulation" in tiers and not selection.request.options.skip_unavailable:
            from tflite_gate.checks.unavailable import need_litert

            need_litert()
        from tflite_gate.data.cache import sample_cache

        with sample_cache():
            return _judge(selection, tiers, plan.surveys)


class _Verdict:
    """One file's reports, tier by tier. It holds no model between tiers, so memory does not grow with the models."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.reports: dict[int, ModelReport] = {}
        self._stopped: dict[int, str] = {}
        self._is_unreadable = False

    def add_tier(self, tier: Tier, tier_checks: Sequence[Check]) -> None:
        job = self.job
        try:
            members = [] if self._is_unreadable else job.members()
        except GateError as error:
            self.reports[0] = ModelReport(job.name, status="error", error=str(error), config=job.config)
            members, self._is_unreadable = [], True
        for number, member in enumerate(members):
            report = self.reports.setdefault(number, ModelReport(job.name, member.member, config=job.config))
            exemptions = (_exemption(check, member) for check in tier_checks)
            if reason := next(filter(None, exemptions), None) or self._stopped.get(number):
                report.add(Skipped(tier, reason))
            elif reason := _run_tier(tier, tier_checks, member.replace(so_far=report), report):
                self._stopped[number] = reason


def _judge(selection: Selection, tiers: dict[Tier, list[Check]], surveys: Sequence[Survey]) -> Report:
    report = Report(base=selection.base_label, shard=selection.shard, strict=selection.request.options.strict)
    verdicts = list(map(_Verdict, selection.jobs))
    for tier, tier_checks in tiers.items():
        start = perf_counter()
        _judge_tier(verdicts, tier, tier_checks, selection.request.workers)
        report.models = [model for verdict in verdicts for model in verdict.reports.values()]
        report.tiers.append(TierReport(tier, sum(tier in it.tiers for it in report.models), perf_counter() - start))
    for note in selection.notes:
        report.add(note)
    if report.findings:
        report.findings = rerank(report.findings, selection.projects.current().default_settings().rules)
    for survey in surveys:
        for result in survey.run(selection, report):
            report.add(result)
    return report


def _judge_tier(verdicts: Sequence[_Verdict], tier: Tier, tier_checks: Sequence[Check], workers: int | None) -> None:
    together = [it for it in verdicts if not any(check.runs_alone(it.job) for check in tier_checks)]
    if workers == 1 or len(together) < 2:
        together = []
    else:
        _judge_in_parallel(together, tier, tier_checks, workers)
    done = set(together)
    for verdict in verdicts:
        if verdict not in done:
            verdict.add_tier(tier, tier_checks)


def _judge_in_parallel(
    verdicts: Sequence[_Verdict], tier: Tier, tier_checks: Sequence[Check], workers: int | None
) -> None:
    from tflite_gate.core.parallel import cores, in_parallel
    from tflite_gate.core.progress import one_meter

    finished: list[_Verdict] = []

    def label() -> str:
        return f"{tier}, {len(finished):,} of {len(verdicts):,} models done"

    def judge_one(verdict: _Verdict) -> None:
        verdict.add_tier(tier, tier_checks)
        finished.append(verdict)
        meter.label = label()

    with one_meter(label()) as meter:
        in_parallel(judge_one, verdicts, workers or cores(), _GRACE_SECONDS)


def _run_tier(tier: Tier, tier_checks: Sequence[Check], job: Job, report: ModelReport) -> str | None:
    """Adds the checks' results to the report, and returns the reason why the model goes no further, if any."""
    reason = None
    try:
        for check in tier_checks:
            for result in check.run(job):
                report.add(result)
    except ModelError as error:
        report.add(error.finding)
        reason = "the file is not a model"
    except GateError as error:
        report.error = str(error)
    report.tiers.append(tier)
    report.judge(job.settings.rules, job.options.strict)
    return reason if report.status == "pass" else f"the model did not pass the {tier} tier"


def _is_wanted(check: Check, job: Job) -> bool:
    return check.needs_key is None or getattr(job.settings, check.needs_key) is not None


def _exemption(check: Check, job: Job) -> str | None:
    return check.exemption(job) if _is_wanted(check, job) else f"the model's config has no `{check.needs_key}:`"

"""A model beside its old version: its figures, its differences and its growth budgets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from time import perf_counter

from tflite_gate.checks.change import GROWTH_BUDGET, RUNTIME_RAISED
from tflite_gate.checks.change.differences import (
    contract_differences,
    layer_differences,
    match_models,
    operator_differences,
    other_constants,
    quantization_differences,
    weight_differences,
)
from tflite_gate.checks.change.relaxations import find_relaxations
from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Finding
from tflite_gate.core.measurements import Difference, Figures, ModelChange, Relaxation
from tflite_gate.core.report import ModelReport, Report, TierReport
from tflite_gate.model.arithmetic import macs, quantization_mode
from tflite_gate.model.faults import ModelError
from tflite_gate.model.files import StoredModel, is_c_source
from tflite_gate.model.graph import Model
from tflite_gate.model.metadata import attachments
from tflite_gate.project.base import Base
from tflite_gate.project.job import Candidate
from tflite_gate.project.relaxations import describe_budget, format_amount
from tflite_gate.project.selection import Job, Projects, Scope
from tflite_gate.project.settings import Budget
from tflite_gate.project.versions import Pair, Side
from tflite_gate.targets.arena import plan_memory
from tflite_gate.targets.operators import minimum_release
from tflite_gate.targets.target import Target

_FIXES = {
    "flash": "Shrink or quantize the layers that grew (`tflite-gate diff` lists them)",
    "arena": "Shrink the tensors at the peak (`tflite-gate inspect` shows it)",
    "macs": "Shrink the layers that grew (`tflite-gate diff` lists them)",
}


class Baseline:
    def __init__(self, base: Base) -> None:
        self._base = base

    def old_models(self, path: str) -> list[StoredModel]:
        return self._base.commit.models(self._base.former_path(path))

    def compare(self, candidate: Candidate, is_static: bool) -> None:
        report, revision = candidate.report, self._base.revision
        new = candidate.model
        try:
            old = self._old_version(candidate)
        except (GateError, ModelError) as error:
            report.change = ModelChange("changed", None, measure(new, candidate.targets[0]))
            # A change that mends a broken file must be able to pass.
            if is_static and candidate.settings.growth and isinstance(error, GateError):
                raise GateError(f"cannot hold the model to its `growth` budgets: at {revision}, {error}") from None
            report.skip("base", f"the version at {revision} cannot be read: {error}")
            return
        report.change = compare_models(old, candidate)
        if is_static:
            report.findings += check_growth(old, candidate)

    def conclude(self, report: Report, scope: Scope) -> None:
        report.base = self._base.revision
        report.relaxations = find_relaxations(scope, self._base)

    def _old_version(self, candidate: Candidate) -> Model | None:
        path = candidate.report.path
        # A C source may include a header that has changed.
        if not is_c_source(path) and self._base.is_same_file(path):
            return candidate.model
        stored = counterpart(candidate.stored, self.old_models(path))
        return stored.parse() if stored else None


def diff_report(pairs: Sequence[Pair], base: str, config: str | None, targets: Sequence[str], strict: bool) -> Report:
    report, projects, start = Report(base=base, strict=strict), Projects(config), perf_counter()
    for old, new in pairs:
        ours, theirs = _models(old), _models(new)
        matched = [counterpart(stored, ours) for stored in theirs]
        for gone in (it for it in ours if all(it is not match for match in matched)):
            what = f"the array {gone.member}" if gone.member else "the model"
            report.relaxations.append(Relaxation("coverage", old.path if old else None, f"{what} was removed"))
        if new:
            job = _job(new, old, projects, targets)
            for stored, before in zip(theirs, matched, strict=True):
                candidate = Candidate(job.project, job.settings, stored, ModelReport(new.label, stored.member))
                _compare(before, old.label if old else base, candidate)
                candidate.report.judge(job.settings.rules, strict)
                report.models.append(candidate.report)
    report.tiers = [TierReport("static", len(report.models), perf_counter() - start)]
    return report


def _models(side: Side | None) -> list[StoredModel]:
    try:
        return side.models() if side else []
    except GateError as error:
        raise GateError(f"{side and side.label}: {error}") from None


def _job(new: Side, old: Side | None, projects: Projects, targets: Sequence[str]) -> Job:
    """The settings are NEW's; but if the config lists only OLD, NEW is taken for its replacement."""
    jobs = list(_jobs((new, old), projects))
    listed = (it for it in jobs if any(entry.matches(it.project.relative(it.path)) for entry in it.project.entries))
    job = next(listed, jobs[0])
    return job.replace(settings=job.settings.replace(targets=tuple(targets))) if targets else job


def _jobs(sides: Sequence[Side | None], projects: Projects) -> Iterator[Job]:
    for path in (side.path for side in sides if side and side.path):
        project = projects.of(path)
        yield Job(path, project, project.settings(path))


def _compare(stored: StoredModel | None, label: str, candidate: Candidate) -> None:
    report = candidate.report
    report.tiers.append("static")
    try:
        old = stored.parse() if stored else None
    except ModelError as error:
        report.error = f"{label}: {error}"
        return
    try:
        report.change = compare_models(old, candidate)
    except ModelError as error:
        report.findings.append(error.finding)
        return
    report.mode = report.change.new.mode
    report.findings += check_growth(old, candidate)


def counterpart(stored: StoredModel, others: Sequence[StoredModel]) -> StoredModel | None:
    """The array of the same name, or else the only model, if both files hold only one."""
    if len(others) == 1 and stored.member is None:
        return others[0]
    return next((it for it in others if it.array and stored.array and it.array.name == stored.array.name), None)


def compare_models(old: Model | None, candidate: Candidate) -> ModelChange:
    """Both versions are measured on the candidate's first target."""
    new, target = candidate.model, candidate.targets[0]
    figures = measure(new, target)
    if old is None:
        return ModelChange("added", None, figures)
    if old is new or old.data == new.data:
        return ModelChange("unchanged", figures, figures)
    return ModelChange("changed", measure(old, target), figures, _differences(old, new))


def _differences(old: Model, new: Model) -> list[Difference]:
    ours, theirs = match_models(old, new)
    pairs = [(layer.twin, layer) for layer in theirs if layer.twin]
    return [
        *(Difference("contract", it) for it in contract_differences(old, new)),
        *(Difference("operators", it) for it in (*operator_differences(old, new), *layer_differences(ours, theirs))),
        *(Difference("quantization", it) for it in quantization_differences(pairs)),
        *(Difference("weights", it) for it in (*weight_differences(pairs), *other_constants(old, ours, new, theirs))),
        *(Difference("metadata", it) for it in _metadata_differences(old, new)),
    ] or [Difference("metadata", "the bytes differ, but not the contract, the layers or their weights")]


def _metadata_differences(old: Model, new: Model) -> Iterator[str]:
    was, now = _extras(old), _extras(new)
    for name in was | now:
        if was.get(name) != now.get(name):
            yield f"{'added' if name not in was else 'changed' if name in now else 'removed'} {name}"


def _extras(model: Model) -> dict[str, object]:
    archive = attachments(model)
    return {
        "the description": model.description,
        **{f"'{name}'": bytes(content) for name, content in model.metadata.items()},
        **{f"the appended file '{it.filename}'": it.CRC for it in (archive.infolist() if archive else ())},
    }


def measure(model: Model, target: Target) -> Figures:
    release = minimum_release(model)
    return Figures(
        mode=quantization_mode(model),
        flash_bytes=len(model.data),
        arena_bytes=plan_memory(model, target).arena_bytes,
        macs=_macs(model),
        operators=sum(len(graph.operators) for graph in model.subgraphs),
        minimum_runtime=release.label if release else None,
    )


def check_growth(old: Model | None, candidate: Candidate) -> Iterator[Finding]:
    new, budgets = candidate.model, candidate.settings.growth
    if old is None:
        if budgets:
            candidate.report.skip(GROWTH_BUDGET.id, "Git has no older version of this model")
        return
    if "flash" in budgets:
        yield from _over_budget("flash", len(old.data), len(new.data), budgets["flash"])
    for target in candidate.targets if "arena" in budgets else ():
        before, after = (plan_memory(model, target).arena_bytes for model in (old, new))
        if before is None or after is None:
            candidate.report.skip(GROWTH_BUDGET.id, f"the arena on {target.name} cannot be planned for both versions")
        else:
            yield from (it.replace(target=target.name) for it in _over_budget("arena", before, after, budgets["arena"]))
    if "macs" in budgets:
        yield from _over_budget("macs", _macs(old), _macs(new), budgets["macs"])
        if any(macs(graph, it) is None for model in (old, new) for graph, it in model.operators()):
            candidate.report.skip(GROWTH_BUDGET.id, "the MACs leave out custom operators and the repeats of loops")
    if not budgets.get("runtime", True):
        yield from _runtime(old, candidate)


def _macs(model: Model) -> int:
    return sum(macs(graph, operator) or 0 for graph, operator in model.operators())


def _over_budget(key: str, old: int, new: int, budget: Budget) -> Iterator[Finding]:
    # Rounded, as 29% of 100 is a little under 29 in floating point.
    allowed = int(round(budget.amount * old, 6) if budget.is_share else budget.amount)
    if new - old > allowed:
        share = f" ({(new - old) / old:.1%})" if old else ""
        yield GROWTH_BUDGET.finding(
            f"{'MACs' if key == 'macs' else key} grew by {format_amount(key, new - old)}{share}, "
            f"from {format_amount(key, old)} to {format_amount(key, new)}; "
            f"the budget is {describe_budget(key, budget)}",
            f"{_FIXES[key]}, or raise `growth.{key}` in the config.",
            details={"figure": key, "old": old, "new": new, "allowed": allowed},
        )


def _runtime(old: Model, candidate: Candidate) -> Iterator[Finding]:
    before, after = minimum_release(old), minimum_release(candidate.model)
    if before is None:
        candidate.report.skip(RUNTIME_RAISED.id, "no known release has all the old version's operators")
    elif after is None or after.order > before.order:
        needed = after.label if after else "a release later than any known"
        yield RUNTIME_RAISED.finding(
            f"the model needs {needed}, and its old version ran on {before.label}",
            "Convert it as before (`tflite-gate diff` lists the operator versions that rose), "
            "or set `growth.runtime: true` once the newer runtime has shipped.",
            details={"old": before.label, "new": after and after.label},
        )

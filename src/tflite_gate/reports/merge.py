"""Merges the reports of a pipeline's jobs into one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

from tflite_gate.checks.device import LATENCY_BUDGET
from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Finding
from tflite_gate.core.measurements import Shard
from tflite_gate.core.report import ModelReport, Report, TierReport
from tflite_gate.core.units import some
from tflite_gate.reports.json import read_report

if TYPE_CHECKING:
    from tflite_gate.core.findings import Tier

T = TypeVar("T")

_TIERS: tuple[Tier, ...] = ("static", "simulation", "device", "score")
_MOST_NAMED = 5


def merge_files(paths: Sequence[str], strict: bool = False) -> Report:
    """Merges the reports that can be read. A bad file or a missing shard becomes the result's `error`."""
    reports: list[tuple[str, Report]] = []
    problems: list[str] = []
    for path in paths:
        try:
            reports.append((path, read_report(path)))
        except GateError as error:
            problems.append(str(error))
    problems += (f"{path}: {it.error}" if len(paths) > 1 else it.error for path, it in reports if it.error)
    problems += _shard_problems(reports)
    merged = _merge([report for _, report in reports], strict)
    merged.error = "; ".join(problems) or None
    return merged


def _shard_problems(reports: list[tuple[str, Report]]) -> Iterator[str]:
    """Finds missing, doubled and mismatched shards. Reports with the same tiers count as shards of one job."""
    jobs: dict[str, list[tuple[str, Shard]]] = {}
    for path, report in reports:
        # A shard that could not start may know its number, but not its tiers. Its own error is enough.
        if report.shard and (report.tiers or not report.error):
            jobs.setdefault("+".join(tier.name for tier in report.tiers), []).append((path, report.shard))
    for tiers, shards in jobs.items():
        first_path, first = shards[0]
        for path, shard in shards:
            if shard.count != first.count:
                yield f"{path} is one of {shard.count} shards, but {first_path} one of {first.count}"
            elif shard.selection != first.selection:
                yield f"{path} is a shard of other models than {first_path}; run all shards on one commit"
        seen = Counter(shard.index for _, shard in shards)
        job = f"of {first.count} of the {tiers} job"
        for index in (index for index, times in seen.items() if times > 1):
            yield f"shard {index} {job} is doubled: {some(path for path, shard in shards if shard.index == index)}"
        absent = (index for index in range(1, first.count + 1) if index not in seen)
        if missing := list(islice(absent, _MOST_NAMED)):
            rest = " and more" if next(absent, None) else ""
            noun, verb = ("shards", "are") if len(missing) > 1 else ("shard", "is")
            yield f"{noun} {some(missing)}{rest} {job} {verb} missing"


def _merge(reports: list[Report], strict: bool) -> Report:
    merged = Report(strict=strict or (bool(reports) and all(report.strict for report in reports)))
    models: dict[tuple[str, str | None, str | None], ModelReport] = {}
    for report in sorted(reports, key=lambda it: [_TIERS.index(tier.name) for tier in it.tiers]):
        # Each job keeps its own verdict, even if only some of them ran under --strict.
        is_stricter = report.strict and not merged.strict
        merged.findings = _joined(merged.findings, _ranked(report.findings, is_stricter))
        merged.pruned = _joined(merged.pruned, report.pruned)
        if report.written is not None:
            merged.written = _joined(merged.written or [], report.written)
        merged.relaxations = _joined(merged.relaxations, report.relaxations)
        merged.base = merged.base or report.base
        for model in report.models:
            key = (model.file or model.path, model.member, model.config)
            model.findings = _ranked(model.findings, is_stricter)
            models[key] = _join_models(models[key], model) if key in models else model
    merged.models = list(models.values())
    for model in merged.models:
        _judge(model, merged.strict)
    for name in _TIERS:
        if times := [tier.seconds for report in reports for tier in report.tiers if tier.name == name]:
            merged.tiers.append(TierReport(name, sum(name in model.tiers for model in merged.models), sum(times)))
    return merged


def _ranked(findings: list[Finding], warnings_fail: bool) -> list[Finding]:
    return [it.replace(severity="error") if it.blocks(warnings_fail) else it for it in findings]


def _join_models(first: ModelReport, later: ModelReport) -> ModelReport:
    """Joins two reports of a model. Lists are concatenated, and of single values the later tier's wins."""
    joined = first.replace(
        **{
            name: _joined(getattr(first, name), value) if isinstance(value, list) else value
            for name, value in later.as_dict().items()
            if value is not None and name != "path"
        }
    )
    joined.error = "; ".join(dict.fromkeys(filter(None, (first.error, later.error)))) or None
    joined.tiers.sort(key=_TIERS.index)
    joined.targets = list({target.name: target for target in joined.targets}.values())
    joined.runs = list({repr(run.replace(peak_memory_bytes=None)): run for run in joined.runs}.values())
    joined.layers = later.layers if later.layer_analysis else first.layers or later.layers
    done = {*joined.tiers, *(device.id for device in joined.devices)}
    if any(device.timing and device.timing.budget_ms for device in joined.devices):
        done.add(LATENCY_BUDGET.id)  # which the emulator's job left to a board
    joined.skipped = [skipped for skipped in joined.skipped if skipped.check not in done]
    return joined


def _judge(model: ModelReport, strict: bool) -> None:
    model.judge({}, strict)
    for device in model.devices:
        place = (device.id, device.run and device.run.environment)
        if device.status in ("pass", "skipped") and any(
            (it.device, it.environment) == place and it.blocks(strict) for it in model.findings
        ):
            device.status = "fail"


def _joined(first: list[T], later: Iterable[T]) -> list[T]:
    known = set(map(repr, first))
    return [*first, *(item for item in later if repr(item) not in known)]

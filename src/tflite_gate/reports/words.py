"""The phrases that several formats share."""

from __future__ import annotations

from tflite_gate.core.units import count, format_size

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from tflite_gate.core.findings import Finding
    from tflite_gate.core.measurements import RunReport
    from tflite_gate.core.report import Memory, ModelReport, Report

OUTCOMES = {"pass": "passed", "fail": "failed", "error": "could not run"}
NO_MODELS = "no model was selected, so nothing was checked"
_SEVERITIES = ("error", "warning", "note")


def by_severity(finding: Finding) -> int:
    return _SEVERITIES.index(finding.severity)


def by_urgency(model: ModelReport) -> tuple[bool, bool, int]:
    """What a reviewer should see first: failures, then what the change touched, then warnings."""
    is_touched = model.change is not None and model.change.state != "unchanged"
    return model.status == "pass", not is_touched, min(map(by_severity, model.findings), default=len(_SEVERITIES))


def gathered(findings: Iterable[Finding]) -> list[tuple[Finding, list[str]]]:
    """Gravest first. What several targets, environments or devices share is said once, with their names."""
    groups: dict[tuple[str, ...], tuple[Finding, list[str]]] = {}
    for finding in sorted(findings, key=by_severity):
        _, places = groups.setdefault((finding.severity, finding.rule, finding.message, finding.fix), (finding, []))
        place = " ".join(filter(None, (finding.device, finding.environment))) or finding.target
        if place and place not in places:
            places.append(place)
    return list(groups.values())


def with_places(message: str, places: list[str]) -> str:
    return f"[{', '.join(places)}] {message}" if places else message


def tally(report: Report) -> str:
    """`3 models, 2 passed, 1 failed`."""
    statuses = [model.status for model in report.models]
    parts = (f"{statuses.count(status):,} {word}" for status, word in OUTCOMES.items() if status in statuses)
    return ", ".join((count(len(statuses), "model"), *parts))


def tally_findings(findings: Iterable[Finding]) -> str:
    """`1 error, 2 notes`."""
    severities = [finding.severity for finding, _ in gathered(findings)]
    return ", ".join(count(severities.count(it), it) for it in _SEVERITIES if it in severities)


def circumstances(report: Report) -> list[str]:
    shard = f"shard {report.shard.index} of {report.shard.count}" if report.shard else ""
    return list(filter(None, (shard, "warnings fail" if report.strict else "", tier_times(report))))


def tier_times(report: Report) -> str:
    return ", ".join(f"{tier.name} {_duration(tier.seconds)}" for tier in report.tiers if tier.models)


def _duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if 0.001 <= seconds < 1 else f"{seconds:.1f} s" if seconds >= 1 else "under 1 ms"


def describe_run(run: RunReport) -> Iterator[str]:
    first, *rest = run_facts(run)
    yield f"{run.environment} {run.runtime_version}: {first}"
    yield from (f"  {fact}" for fact in rest)


def run_facts(run: RunReport) -> Iterator[str]:
    rejected = f", {run.rejected_cases:,} rejected" if run.rejected_cases else ""
    cases = f"{count(run.cases, 'case')} ({run.real_cases:,} real{rejected})" if run.cases else "no case ran"
    outcome = f"golden {run.golden_state}" if run.golden_state else f"{count(run.compared_outputs, 'output')} compared"
    yield f"{cases}, {outcome}: {run.golden}" if run.cases or run.golden_state else cases
    if memory := _run_memory(run):
        yield memory
    yield from run.changes


def _run_memory(run: RunReport) -> str:
    figures = (
        ("peak memory {} measured", run.peak_memory_bytes),
        ("64-bit arena {} measured", run.arena_measured_bytes),
        ("{} predicted", run.arena_predicted_bytes),
        ("given {}", run.arena_given_bytes),
    )
    return ", ".join(text.format(format_size(size)) for text, size in figures if size is not None)


def describe_memory(memory: Memory) -> str:
    """`flash 52.7 KiB of 1 MiB (5%), arena 22.2 KiB of 192 KiB (12%), peak at operator 1, all tensors 94.7 KiB`."""
    holds_weights = memory.ram_bytes != memory.arena_bytes
    parts = (
        _figure(memory, "flash", "flash_bytes", memory.flash_limit_bytes),
        _figure(memory, "arena", "arena_bytes", None if holds_weights else memory.ram_limit_bytes),
        _peak(memory),
        _figure(memory, "RAM with weights", "ram_bytes", memory.ram_limit_bytes) if holds_weights else None,
        _figure(memory, "all tensors", "tensor_sum_bytes", None),
    )
    return ", ".join(part for part in parts if part)


def _figure(memory: Memory, name: str, field: str, limit: int | None) -> str | None:
    size = getattr(memory, field)
    if size is None:
        return None
    text = f"{name} {format_size(size)}"
    remarks = []
    if limit is not None:
        text += f" of {format_size(limit)}"
        remarks += [f"{100 * size // limit}%"] if limit else []
    if memory.basis.get(field) == "estimated":
        scratch = memory.estimated_scratch_bytes if field == "arena_bytes" else None
        remarks.append(f"estimated, with {format_size(scratch)} of CMSIS-NN scratch" if scratch else "estimated")
    return f"{text} ({'; '.join(remarks)})" if remarks else text


def _peak(memory: Memory) -> str | None:
    if memory.peak is None:
        return None
    subgraph = f" of subgraph {memory.peak.subgraph}" if memory.peak.subgraph else ""
    return f"peak at operator {memory.peak.operator}{subgraph}"

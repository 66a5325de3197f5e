"""The report for a terminal, and the phrases that the other formats share with it."""

from __future__ import annotations

from tflite_gate.core.units import count, format_size, some
from tflite_gate.reports.terminal import printable, styled
from tflite_gate.reports.terms import memory_terms

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterable, Iterator

    from tflite_gate.core.findings import Finding, Rule, Skipped
    from tflite_gate.core.measurements import RunReport
    from tflite_gate.core.report import Memory, ModelReport, Report


_MOST_PER_RULE = 3
_MOST_REPEATS = 3
OUTCOMES = {"pass": "passed", "fail": "failed", "error": "could not run"}
NO_MODELS = "no model was selected, so nothing was checked"
_SEVERITIES = ("error", "warning", "note")


def render(report: Report, colour: bool) -> str:
    common = _common_remarks(report.models)
    lines = [line for model in report.models for line in _model(model, common, colour)]
    for names in dict.fromkeys(map(tuple, common.values())):
        words = (line for remark, sharers in common.items() if tuple(sharers) == names for line in remark)
        lines += [printable(f"For {some(names, _MOST_REPEATS)}:"), *_dimmed(words, colour)]
    # With no model, the notes say why there is none, and so make the summary.
    reasons = [] if report.models or report.error else [it for it in report.findings if it.severity == "note"]
    lines += _findings([it for it in report.findings if it not in reasons], "", colour)
    lines += (printable(f"pruned {folder}") for folder in report.pruned)
    if report.written is not None:
        lines += [printable(f"wrote {path}") for path in report.written] or ["nothing was written"]
    if report.relaxations:
        from tflite_gate.reports.sections import describe_relaxations

        heading, *relaxed = describe_relaxations(report)
        lines += ["", styled(heading, "warning", colour), *map(printable, relaxed)]
    if report.error:
        lines.append(f"{styled('could not run', 'error', colour)}: {printable(report.error)}")
    verdict = styled(report.status.upper(), report.status, colour)
    if report.models:
        times = tier_times(report)
        summary = "; ".join(filter(None, (tally(report), _warning(report))))
        lines += ["", f"{verdict}: {summary}" + (f" ({times})" if times else "")]
    elif not report.error:
        lines.append(f"{verdict}: {printable('; '.join(it.message for it in reasons) or NO_MODELS)}")
    return "".join(line + "\n" for line in lines)


def _warning(report: Report) -> str:
    if not any(model.accuracy_changes or model.change for model in report.models):
        return ""
    from tflite_gate.reports.comparison import warning_about

    return warning_about(report.models)


def title(report: Report) -> str:
    """Words the outcome together with what became of the models, as in `tflite-gate failed: 1 model got worse`."""
    warning = _warning(report)
    link = {"pass": ", but ", "fail": ": ", "error": ", and "}[report.status] if warning else ""
    return f"tflite-gate {OUTCOMES[report.status]}{link}{warning}"


def _common_remarks(models: list[ModelReport]) -> dict[tuple[str, ...], list[str]]:
    """Returns the notes and skips that many models share, with those models' names, so that each is printed once."""
    names: dict[tuple[str, ...], list[str]] = {}
    for model in models:
        notes = (finding for finding in model.findings if finding.severity == "note")
        for remark in dict.fromkeys((*map(_words_of_note, notes), *map(_words_of_skip, model.skipped))):
            names.setdefault(remark, []).append(model.name)
    return {remark: shared for remark, shared in names.items() if len(shared) > _MOST_REPEATS}


def _words_of_note(note: Finding) -> tuple[str, ...]:
    places = group_findings([note])[0][1]
    return f"{note.severity} {note.rule}{_where(places)}: {note.message}", f"  fix: {note.fix}"


def _words_of_skip(skipped: Skipped) -> tuple[str, ...]:
    return (f"skipped {skipped.check}: {skipped.reason}",)


def _dimmed(words: Iterable[str], colour: bool) -> Iterator[str]:
    return (styled(f"  {line}", "dim", colour) for line in words)


def _where(places: list[str]) -> str:
    return f" [{', '.join(places)}]" if places else ""


def _model(model: ModelReport, common: Container[tuple[str, ...]], colour: bool) -> Iterator[str]:
    mode = printable(f" ({model.mode})") if model.mode else ""
    yield f"{styled(model.status.upper(), model.status, colour)} {styled(model.name, 'bold', colour)}{mode}"
    yield from (f"  {line}" for line in describe_measurements(model, colour))
    if model.change:
        from tflite_gate.reports.sections import describe_change

        yield from (printable(f"  {line}") for line in describe_change(model))
    for agreement in model.agreements:
        from tflite_gate.reports.repairs import describe_agreement

        yield printable(f"  {describe_agreement(agreement)}")
    if model.error:
        yield f"  {styled('could not run', 'error', colour)}: {printable(model.error)}"
    yield from _findings([it for it in model.findings if _words_of_note(it) not in common], "  ", colour)
    for words in map(_words_of_skip, model.skipped):
        if words not in common:
            yield from _dimmed(words, colour)


def describe_measurements(model: ModelReport, colour: bool = False) -> Iterator[str]:
    """Yields a model's figures as printable lines, some of them aligned in columns."""
    for repair in model.repairs:
        from tflite_gate.reports.repairs import describe_repair

        yield printable(describe_repair(repair))
    for change in model.accuracy_changes:
        from tflite_gate.reports.comparison import describe_comparison

        yield from map(printable, describe_comparison(change))
    for target in model.targets:
        if target.memory.tensor_sum_bytes is not None:
            yield printable(f"{target.name}: {describe_memory(target.memory)}")
    for run in model.runs:
        yield from map(printable, describe_run(run))
    for device in model.devices:
        from tflite_gate.reports.devices import describe_device, describe_figures, describe_operators

        yield f"{styled(device.status.upper(), device.status, colour)} {printable(describe_device(device))}"
        figures = (f"  {line}" for line in (*describe_figures(device), *describe_operators(device)))
        lines = [*(describe_run(device.run) if device.run else ()), *figures]
        yield from (printable(f"  {line}") for line in lines)
    if model.accuracy:
        from tflite_gate.reports.sections import describe_accuracy

        yield from map(printable, describe_accuracy(model))
    if model.layer_analysis:
        from tflite_gate.reports.sections import describe_layers

        yield from map(printable, describe_layers(model))
    if model.score:
        from tflite_gate.reports.sections import describe_score

        yield from map(printable, describe_score(model))


def _findings(findings: list[Finding], indent: str, colour: bool) -> Iterator[str]:
    """Yields the findings' lines, grouped by rule. A fix that repeats is printed once."""
    groups: dict[tuple[str, str], list[tuple[Finding, list[str]]]] = {}
    for finding, places in group_findings(findings):
        groups.setdefault((finding.severity, finding.rule), []).append((finding, places))
    for (severity, rule), group in groups.items():
        shown = group[:_MOST_PER_RULE]
        for n, (finding, places) in enumerate(shown, 1):
            where = _where(places)
            yield f"{indent}{styled(severity, severity, colour)} {printable(f'{rule}{where}: {finding.message}')}"
            if n == len(shown) or shown[n][0].advice != finding.advice:
                yield printable(f"{indent}  fix: {finding.advice}")
        if len(group) > len(shown):
            yield styled(f"{indent}  and {len(group) - len(shown):,} more; --format json lists all", "dim", colour)


def by_severity(finding: Finding) -> int:
    return _SEVERITIES.index(finding.severity)


def by_urgency(model: ModelReport) -> tuple[bool, bool, int]:
    """Returns a sort key that puts failed models first, then changed ones, then those with warnings."""
    is_touched = model.change is not None and model.change.state != "unchanged"
    return model.status == "pass", not is_touched, min(map(by_severity, model.findings), default=len(_SEVERITIES))


def group_findings(findings: Iterable[Finding]) -> list[tuple[Finding, list[str]]]:
    """Merges findings that differ only in target, environment or device. Returns each with those, most severe first."""
    groups: dict[tuple[str, ...], tuple[Finding, list[str]]] = {}
    for finding in sorted(findings, key=by_severity):
        _, places = groups.setdefault((finding.severity, finding.rule, finding.message, finding.advice), (finding, []))
        place = " ".join(filter(None, dict.fromkeys((finding.device, finding.environment)))) or finding.target
        if place and place not in places:
            places.append(place)
    return list(groups.values())


def explanation(rule: Rule) -> str:
    return " ".join(rule.explanation.split())


def with_places(message: str, places: list[str]) -> str:
    return f"[{', '.join(places)}] {message}" if places else message


def tally(report: Report) -> str:
    """Counts the models, as in `3 models, 2 passed, 1 failed`."""
    statuses = [model.status for model in report.models]
    parts = (f"{statuses.count(status):,} {word}" for status, word in OUTCOMES.items() if status in statuses)
    return ", ".join((count(len(statuses), "model"), *parts))


def tally_findings(findings: Iterable[Finding]) -> str:
    """Counts the findings, as in `1 error, 2 notes`."""
    severities = [finding.severity for finding, _ in group_findings(findings)]
    return ", ".join(count(severities.count(it), it) for it in _SEVERITIES if it in severities)


def describe_context(report: Report) -> list[str]:
    shard = f"shard {report.shard.index} of {report.shard.count}" if report.shard else ""
    strict = "warnings fail" if report.strict else ""
    return list(filter(None, (_without_gpu(report), shard, strict, tier_times(report))))


def _without_gpu(report: Report) -> str:
    """The skip itself is folded away, and a reviewer would take a pass to cover the GPU that the app uses."""
    from tflite_gate.checks.gpu import CHECK

    number = sum(any(it.check == CHECK for it in model.skipped) for model in report.models)
    return f"GPU not simulated for {count(number, 'model')}" if number else ""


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
    if gpu := run.gpu:
        driver = "the software driver " * gpu.is_software + gpu.adapter
        yield f"held to the CPU; this is {gpu.backend} on this machine, with {driver}, and a phone's OpenCL may differ"
        if gpu.operators and gpu.partitions:
            taken = f"{gpu.on_gpu:,} of {count(gpu.operators, 'operator')}"
            yield f"{taken} on the GPU, in {count(gpu.partitions, 'partition')}"
    if memory := _run_memory(run):
        yield memory
    yield from run.changes


def _run_memory(run: RunReport) -> str:
    figures = (
        ("peak memory {} measured", run.peak_memory_bytes),
        ("64-bit arena {} measured", run.arena_measured_bytes),
        ("{} predicted", run.arena_predicted_bytes),
        ("given {}", None if run.arena_predicted_bytes is None else run.arena_given_bytes),  # a device words its own
    )
    return ", ".join(text.format(format_size(size)) for text, size in figures if size is not None)


def describe_memory(memory: Memory) -> str:
    """Words the figures, as in `flash 52.7 KiB of 1 MiB (5%), arena 22.2 KiB of 192 KiB (12%), peak at operator 1`."""
    holds_weights = memory.ram_bytes != memory.arena_bytes
    file, arena = memory_terms(memory)
    parts = (
        _figure(memory, file, "flash_bytes", memory.flash_limit_bytes),
        _arena(memory, arena, None if holds_weights else memory.ram_limit_bytes),
        _peak(memory),
        _figure(memory, "RAM with weights", "ram_bytes", memory.ram_limit_bytes) if holds_weights else None,
        _figure(memory, "all tensors", "tensor_sum_bytes", None),
    )
    return ", ".join(part for part in parts if part)


def _arena(memory: Memory, name: str, ram: int | None) -> str | None:
    """The user's own limit leads, as in `arena 20 KiB of 80 KiB (25% of kArenaSize at main.cc:9; 10% of RAM)`."""
    if memory.arena_limit_bytes is None:
        return _figure(memory, name, "arena_bytes", ram)
    shares = _share(memory.arena_bytes, memory.arena_limit_bytes, f" of {memory.arena_limit_name}")
    return _figure(
        memory, name, "arena_bytes", memory.arena_limit_bytes, shares + _share(memory.arena_bytes, ram, " of RAM")
    )


def _share(size: int | None, limit: int | None, of_what: str = "") -> list[str]:
    return [f"{100 * size // limit}%{of_what}"] if size is not None and limit else []


def _figure(memory: Memory, name: str, field: str, limit: int | None, shares: list[str] | None = None) -> str | None:
    size = getattr(memory, field)
    if size is None:
        return None
    text = f"{name} {format_size(size)}" + ("" if limit is None else f" of {format_size(limit)}")
    remarks = shares or _share(size, limit)
    if memory.basis.get(field) == "estimated":
        scratch = memory.estimated_scratch_bytes if field == "arena_bytes" else None
        library = memory.scratch_library or "CMSIS-NN"  # a report of the first release names none
        remarks.append(f"estimated, with {format_size(scratch)} of {library} scratch" if scratch else "estimated")
    return f"{text} ({'; '.join(remarks)})" if remarks else text


def _peak(memory: Memory) -> str | None:
    if memory.peak is None:
        return None
    subgraph = f" of subgraph {memory.peak.subgraph}" if memory.peak.subgraph else ""
    return f"peak at operator {memory.peak.operator}{subgraph}"

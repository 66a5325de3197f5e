"""The report for people."""

from __future__ import annotations

from tflite_gate.core.units import some
from tflite_gate.reports.terminal import printable, styled
from tflite_gate.reports.words import NO_MODELS, describe_memory, describe_run, gathered, tally, tier_times

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterable, Iterator

    from tflite_gate.core.findings import Finding, Skipped
    from tflite_gate.core.report import ModelReport, Report

_MOST_PER_RULE = 3
_MOST_REPEATS = 3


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
    if report.relaxations:
        from tflite_gate.reports.sections import describe_relaxations

        heading, *relaxed = describe_relaxations(report)
        lines += ["", styled(heading, "warning", colour), *map(printable, relaxed)]
    if report.error:
        lines.append(f"{styled('could not run', 'error', colour)}: {printable(report.error)}")
    verdict = styled(report.status.upper(), report.status, colour)
    if report.models:
        times = tier_times(report)
        lines += ["", f"{verdict}: {tally(report)}" + (f" ({times})" if times else "")]
    elif not report.error:
        lines.append(f"{verdict}: {printable('; '.join(it.message for it in reasons) or NO_MODELS)}")
    return "".join(line + "\n" for line in lines)


def _common_remarks(models: list[ModelReport]) -> dict[tuple[str, ...], list[str]]:
    """The notes and skipped checks that many models share, which are said once, with those models' names."""
    names: dict[tuple[str, ...], list[str]] = {}
    for model in models:
        notes = (finding for finding in model.findings if finding.severity == "note")
        for remark in dict.fromkeys((*map(_words_of_note, notes), *map(_words_of_skip, model.skipped))):
            names.setdefault(remark, []).append(model.name)
    return {remark: shared for remark, shared in names.items() if len(shared) > _MOST_REPEATS}


def _words_of_note(note: Finding) -> tuple[str, ...]:
    places = gathered([note])[0][1]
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
    if model.error:
        yield f"  {styled('could not run', 'error', colour)}: {printable(model.error)}"
    yield from _findings([it for it in model.findings if _words_of_note(it) not in common], "  ", colour)
    for words in map(_words_of_skip, model.skipped):
        if words not in common:
            yield from _dimmed(words, colour)


def describe_measurements(model: ModelReport, colour: bool = False) -> Iterator[str]:
    """Printable lines, some of them aligned in columns."""
    for target in model.targets:
        if target.memory.tensor_sum_bytes is not None:
            yield printable(f"{target.name}: {describe_memory(target.memory)}")
    for run in model.runs:
        yield from map(printable, describe_run(run))
    for device in model.devices:
        from tflite_gate.reports.sections import describe_device, describe_figures

        yield f"{styled(device.status.upper(), device.status, colour)} {printable(describe_device(device))}"
        lines = [*(describe_run(device.run) if device.run else ()), *(f"  {line}" for line in describe_figures(device))]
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
    """Grouped by rule. A fix that repeats is said once."""
    groups: dict[tuple[str, str], list[tuple[Finding, list[str]]]] = {}
    for finding, places in gathered(findings):
        groups.setdefault((finding.severity, finding.rule), []).append((finding, places))
    for (severity, rule), group in groups.items():
        shown = group[:_MOST_PER_RULE]
        for n, (finding, places) in enumerate(shown, 1):
            where = _where(places)
            yield f"{indent}{styled(severity, severity, colour)} {printable(f'{rule}{where}: {finding.message}')}"
            if n == len(shown) or shown[n][0].fix != finding.fix:
                yield printable(f"{indent}  fix: {finding.fix}")
        if len(group) > len(shown):
            yield styled(f"{indent}  and {len(group) - len(shown):,} more; --format json lists all", "dim", colour)

"""Words the old model against the new one, so that every format gives the same verdict."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tflite_gate.checks.accuracy import BASE_NOT_SCORED
from tflite_gate.core.findings import Finding
from tflite_gate.core.measurements import AccuracyChange, MetricChange, SampleAnswer, at_noise
from tflite_gate.core.records import Record
from tflite_gate.core.report import ModelReport
from tflite_gate.core.units import count, format_length, some
from tflite_gate.project.settings.metrics import WAKE_METRICS
from tflite_gate.reports.terminal import table

_MOST_NAMED = 3
_MOST_SAMPLES = 5


class Verdict(Record):
    """`tone` is the severity whose colour it takes. `warning` is what the report's title says of such models."""

    label: str
    tone: str
    warning: str | None = None


# The gravest comes first.
_VERDICTS = {
    "worse": Verdict("worse", "error", "{} got worse"),
    "unsure": Verdict("unsure", "warning", "{} may be worse"),
    "unknown": Verdict("direction unknown", "warning", "the answers of {} changed"),
    "no worse": Verdict("no worse", "pass"),
    "same": Verdict("same answers", "note"),
}


def verdict_of(change: AccuracyChange) -> Verdict:
    return _VERDICTS["same" if change.verdict == "unknown" and not change.changed_answers else change.verdict]


def verdict_on(model: ModelReport, change: AccuracyChange) -> Verdict:
    """A comparison leads the comment and the page, where it must not show a failing model in green."""
    verdict = verdict_of(change)
    if verdict.tone == "pass" and model.status == "fail":
        return Verdict(f"{verdict.label}, but it fails another check", "error")
    return verdict


def _gravity(change: AccuracyChange) -> int:
    return list(_VERDICTS.values()).index(verdict_of(change))


def gravest(model: ModelReport) -> AccuracyChange | None:
    return min(model.accuracy_changes, key=_gravity, default=None)


def comparisons(models: Sequence[ModelReport]) -> list[tuple[ModelReport, AccuracyChange]]:
    """Returns each model's comparisons, the gravest first."""
    return sorted(((it, change) for it in models for change in it.accuracy_changes), key=lambda it: _gravity(it[1]))


def warning_about(models: Sequence[ModelReport]) -> str:
    """Says what a pass must not hide, as in `1 model got worse, 2 models may be worse`. It may be empty."""
    verdicts = [verdict_of(change) for change in map(gravest, models) if change]
    unscored = sum(any(map(_is_not_scored, model.findings)) for model in models)
    warnings = {it.warning: verdicts.count(it) for it in _VERDICTS.values()} | {"{} could not be compared": unscored}
    return ", ".join(
        warning.format(count(number, "model")) for warning, number in warnings.items() if warning and number
    )


def _is_not_scored(finding: Finding) -> bool:
    return finding.rule == BASE_NOT_SCORED.id and finding.severity != "note"


def describe_setting(change: AccuracyChange) -> str:
    only = f", for the signature '{change.signature}' only" if change.signature else ""
    return f"{count(change.samples, 'sample')} of the {change.source}, on {change.environment}{only}"


def describe_verdict(change: AccuracyChange) -> str:
    """Gives the reason for the verdict, in sentences."""
    deciding = [metric for metric in change.metrics if metric.verdict == change.verdict]
    if change.verdict == "worse" and deciding:
        metric = deciding[0]
        return f"{_movement(metric)}, and the limit is {_amount(metric, metric.max_drop)}."
    for metric in deciding:
        if metric.seconds and metric.seconds_needed:
            return (
                f"{_movement(metric)}, but {format_length(metric.seconds)} of sound cannot show that it is no worse. "
                f"About {format_length(metric.seconds_needed)} would settle it."
            )
    if unlimited := [it for it in deciding if it.verdict == "unsure" and it.max_drop is None]:
        return f"{_movement(unlimited[0])}, which is worse, and it has no limit (max_drop)."
    if change.verdict == "unsure" and deciding:
        metric = max(deciding, key=lambda it: it.samples_needed or 0)
        more = f"About {count(metric.samples_needed, 'sample')}" if metric.samples_needed else "Only more samples"
        return (
            f"{_movement(metric)}, but {count(metric.samples, 'sample')} cannot rule out a loss of more than "
            f"{_amount(metric, metric.max_drop)}. {more} would settle it."
        )
    if change.verdict == "no worse" and deciding:
        return f"{_movement(deciding[0])}, and no metric lost more than its limit."
    if change.verdict == "unknown" and change.changed_answers:
        return f"{_changed(change)}. With no labels, it is unknown whether they are better or worse."
    return f"{_changed(change)}."


def _changed(change: AccuracyChange) -> str:
    return f"{change.changed_answers:,} of {count(change.samples, 'answer')} changed"


def _movement(metric: MetricChange) -> str:
    old, new = metric.format(metric.old), metric.format(metric.new)
    if metric.old is None or metric.new is None:
        return f"{metric_name(metric)} was {old} and is {new}"
    if metric.old == metric.new:
        return f"{metric_name(metric)} stayed at {new}"
    return f"{metric_name(metric)} {'rose' if metric.new > metric.old else 'fell'} from {old} to {new}"


def describe_facts(change: AccuracyChange, has_names: bool) -> Iterator[tuple[str, str]]:
    """Yields a heading and its words for the changed answers, the samples broken and fixed, and the worst class."""
    if change.verdict != "unknown":
        yield "changed", f"{change.changed_answers:,} of {count(change.samples, 'answer')}"
    deciding_first = sorted(change.metrics, key=lambda metric: metric.verdict != change.verdict)
    clean = [metric for metric in change.metrics if metric.snr_db is None]
    counted = [metric for metric in clean if metric.broke is not None]
    # A wake word's two metrics share out the samples. Any other has them all.
    if parts := [metric for metric in counted if metric.metric in WAKE_METRICS] or counted[:1]:
        boxes = parts[0].boxes
        if boxes:
            yield "labelled boxes found", f"{boxes.new_found:,} of {boxes.labelled:,} (was {boxes.old_found:,})"
            yield "boxes that match no label", f"{boxes.new_false:,} (was {boxes.old_false:,})"
        for field, of_boxes in (("broke", "lost a labelled box"), ("fixed", "gained a labelled box")):
            names = getattr(change, field)
            number = max(sum(getattr(metric, field) for metric in parts), len(names))
            such_as = ", such as " if number > min(len(names), _MOST_NAMED) else ": "
            examples = such_as + ", ".join(names[:_MOST_NAMED]) if has_names and names else ""
            yield of_boxes if boxes else field, count(number, "photo" if boxes else "sample") + examples
    for metric in deciding_first:
        if lost := metric.worst_class:
            noise = at_noise(metric.snr_db)
            fall = f"{metric.class_metric or metric.metric}{noise} fell from {lost.old:.1%} to {lost.new:.1%}"
            extent = count(lost.samples, "labelled box" if metric.boxes else "sample")
            yield "class that lost most", f"{lost.name}, whose {fall} on {extent}"
            break


def metric_name(metric: MetricChange) -> str:
    return metric.metric + at_noise(metric.snr_db)


def metric_table(change: AccuracyChange) -> list[list[str]]:
    """Returns the headings and a row for each metric, without the columns that would be empty."""
    headings = ("Metric", "Old", "New", "Change", "Broke", "Fixed", "Verdict")
    columns = zip(headings, *map(_metric_cells, change.metrics), strict=True)
    return [list(row) for row in zip(*(column for column in columns if any(column[1:])), strict=True)]


def _metric_cells(metric: MetricChange) -> list[str]:
    return [
        metric_name(metric) or "?",
        metric.format(metric.old),
        metric.format(metric.new),
        format_change(metric),
        *("" if number is None or metric.boxes else f"{number:,}" for number in (metric.broke, metric.fixed)),
        metric.verdict or "no limit",
    ]


def format_change(metric: MetricChange) -> str:
    if metric.old is None or metric.new is None:
        return ""
    difference = metric.new - metric.old
    return ("+" if difference > 0 else "-") + _amount(metric, abs(difference)) if difference else "none"


def _amount(metric: MetricChange, amount: float | None) -> str:
    if amount is None or not metric.is_share:
        return metric.format(amount)
    points = f"{round(amount * 100, 2):g}"
    return f"{points} point{'' if points == '1' else 's'}"


def describe_answer(answer: SampleAnswer) -> str:
    return answer.text if answer.score is None else f"{answer.text} ({answer.score:.2g})"


def describe_comparison(change: AccuracyChange) -> Iterator[str]:
    """Yields the lines for a terminal."""
    yield f"against {change.base}: {verdict_of(change).label}, on {describe_setting(change)}"
    yield f"  {describe_verdict(change)}"
    if change.metrics:
        headings, *rows = metric_table(change)
        lines = table([[it.lower() for it in headings], *rows], right=range(1, len(headings) - 1))
        yield from (f"  {line}" for line in lines)
    yield from (f"  {heading}: {words}" for heading, words in describe_facts(change, has_names=True))
    if samples := change.most_changed[:_MOST_SAMPLES]:
        yield "  changed most:"
    for it in samples:
        expected = "" if it.expected is None else f", expected {it.expected}"
        yield f"    {it.sample}: {describe_answer(it.old)} -> {describe_answer(it.new)}{expected}"


def not_compared(models: Sequence[ModelReport]) -> str | None:
    """Names the new or changed models that were simulated with no comparison, for silence would read as `no worse`."""
    names = [
        it.name
        for it in models
        if it.change and "simulation" in it.tiers and not it.accuracy_changes
        if it.change.state == "changed" or (it.change.state == "added" and it.accuracy)
    ]
    return f"New or changed, but not compared with an old version on any sample: {some(names)}." if names else None

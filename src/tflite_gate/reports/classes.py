"""Chooses what to show of a metric's classes and its confusion matrix, however many classes there are."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from tflite_gate.core.measurements import AccuracyReport, ClassScore, Confusion, MetricReport
from tflite_gate.core.records import Record
from tflite_gate.reports.terminal import table

_MOST_CLASS_LINES = 5
_MOST_MIX_UP_LINES = 3
# Twelve columns of figures fit on a phone, and are the classes of the usual keyword spotter.
_LARGEST_WHOLE_MATRIX = 12
_CLASSES_OF_A_PART = 10


class Matrix(Record):
    """`rows[i][j]` counts the samples of class `names[i]` that were given `names[j]`.

    If `left_out` classes are not among the names, each row ends with the count of all those.
    """

    names: list[str]
    rows: list[list[int]]
    left_out: int


def with_classes(accuracy: AccuracyReport) -> list[MetricReport]:
    """Returns the clean metrics that have a value for each class."""
    return [metric for metric in accuracy.metrics if metric.snr_db is None and worst_first(metric)]


def with_confusion(accuracy: AccuracyReport) -> MetricReport | None:
    return next((metric for metric in accuracy.metrics if metric.snr_db is None and metric.confusion), None)


def worst_first(metric: MetricReport) -> list[ClassScore]:
    """Returns the classes that have a value. Of equal ones, that with more samples says more, and comes first."""
    return sorted((it for it in metric.classes if it.value is not None), key=lambda it: (it.value, -it.samples))


def class_heading(metric: MetricReport) -> str:
    return f"{metric.class_metric or 'value'} by class for {metric.metric}"


def mix_ups(metric: MetricReport) -> list[Confusion]:
    """Returns the cells off the diagonal, the largest first."""
    return sorted((it for it in metric.confusion if it.expected != it.predicted), key=lambda it: -it.samples)


def confusion_matrix(metric: MetricReport) -> Matrix:
    """Returns the whole matrix of a few classes. Of many, it keeps those of the commonest mix-ups."""
    present = dict.fromkeys([*(it.expected for it in metric.confusion), *(it.predicted for it in metric.confusion)])
    names = list(dict.fromkeys([*(it.name for it in metric.classes if it.name in present), *present]))
    if len(names) > _LARGEST_WHOLE_MATRIX:
        confused = (name for it in mix_ups(metric) for name in (it.expected, it.predicted))
        names = list(dict.fromkeys([*confused, *names]))[:_CLASSES_OF_A_PART]
    cells = Counter[tuple[str, str | None]]()
    for it in metric.confusion:
        cells[it.expected, it.predicted if it.predicted in names else None] += it.samples
    left_out = len(present) - len(names)
    columns = [*names, None] if left_out else [*names]
    return Matrix(names, [[cells[name, column] for column in columns] for name in names], left_out)


def describe_classes(accuracy: AccuracyReport) -> Iterator[str]:
    """Yields the lines for a terminal: the worst classes and the commonest mix-ups."""
    for metric in with_classes(accuracy):
        classes = worst_first(metric)
        shown = classes[:_MOST_CLASS_LINES]
        yield f"{class_heading(metric)}, {_extent(len(shown), len(classes), 'worst')}:"
        rows = [[it.name, f"{it.value:.1%}", f"of {it.samples:,}"] for it in shown]
        yield from (f"  {line}" for line in table(rows, right=[1]))
    if (confused := with_confusion(accuracy)) and (cells := mix_ups(confused)):
        commonest = cells[:_MOST_MIX_UP_LINES]
        yield f"mix-ups, {_extent(len(commonest), len(cells), 'commonest')}:"
        yield from (f"  {it.samples:,} of {it.expected} taken for {it.predicted}" for it in commonest)


def _extent(shown: int, total: int, which: str) -> str:
    return f"{which} first" if shown == total else f"the {which} {shown} of {total:,}"

"""Words a model's measurements for the formats: accuracy, change, layers, score, and the overview table."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from tflite_gate.core.measurements import (
    AccuracyReport,
    Figures,
    LayerAnalysis,
    LayerReport,
    MetricReport,
    Prediction,
    Score,
    ScorePart,
    Series,
    at_noise,
)
from tflite_gate.core.records import Record
from tflite_gate.core.report import ModelReport, Report
from tflite_gate.core.units import count, format_length, format_revision, format_size, milliseconds
from tflite_gate.reports.classes import describe_classes
from tflite_gate.reports.comparison import format_change, gravest
from tflite_gate.reports.devices import instruction_changes
from tflite_gate.reports.terminal import table
from tflite_gate.reports.terms import memory_terms

_MOST_PREDICTIONS = 10
_MOST_MISTAKES = 5

_MOST_PER_KIND = 12

_MOST_LAYER_ROWS = 40
_EXACT_DB = 150
_HEADINGS = (
    ("", "", "accumulated", "", "", "local", "", "", "", "range", "", ""),
    ("op", "", "SQNR dB", "steps", "cosine", "SQNR dB", "steps", "cosine", "saturated", "use", "rank", ""),
)

_MOST_ROWS = 20


def describe_accuracy(model: ModelReport) -> list[str]:
    return [line for accuracy in model.accuracy for line in _accuracy(accuracy)]


def _accuracy(accuracy: AccuracyReport) -> Iterator[str]:
    yield f"accuracy on {accuracy.environment}: {count(accuracy.samples, 'sample')} of the {accuracy.source}"
    yield from (f"  {line}" for line in table([metric_cells(metric) for metric in accuracy.metrics], right=[1]))
    yield from (f"  {line}" for line in describe_classes(accuracy))
    heading, listed, total = predictions_to_list(accuracy)
    if listed:
        yield f"  {heading}:"
        yield from (f"    {line}" for line in table([prediction_cells(prediction) for prediction in listed]))
    if accuracy.predictions_file:
        yield f"  every prediction: {accuracy.predictions_file}"
    elif listed and total > len(listed):
        yield f"    and {total - len(listed):,} more; --artifacts FOLDER writes every prediction"


def metric_cells(metric: MetricReport) -> list[str]:
    noise = at_noise(metric.snr_db)
    name = "top-1 agreement with the reference" if metric.metric == "agreement" else metric.metric
    notes = [] if metric.correct is None else [f"{metric.correct:,} of {metric.samples:,}"]
    if metric.seconds is not None:
        notes.append(f"an hour, in {format_length(metric.seconds)} of sound")
    elif metric.metric == "false-rejects":
        notes.append(f"of {count(metric.samples, 'clip')}")
    if metric.reference is not None:
        notes.append(f"reference {metric.format(metric.reference)}")
    return [name + noise, metric.format(metric.value), ", ".join(notes)]


def predictions_to_list(accuracy: AccuracyReport) -> tuple[str, list[Prediction], int]:
    """Returns a heading, the predictions to show and their total: all of a few samples, or the worst of many."""
    if accuracy.samples <= _MOST_PREDICTIONS or accuracy.judged_by is None:
        has_words = any(prediction.predicted is not None for prediction in accuracy.predictions)
        heading = "predicted" if has_words else f"{accuracy.judged_by} of each"
        return heading, accuracy.predictions[:_MOST_PREDICTIONS], accuracy.samples
    if accuracy.wrong is None:
        return f"worst by {accuracy.judged_by}", accuracy.mistakes[:_MOST_MISTAKES], accuracy.samples
    heading = "unlike the reference" if accuracy.judged_by == "agreement" else "wrong"
    return heading, accuracy.mistakes[:_MOST_MISTAKES], accuracy.wrong


def prediction_cells(prediction: Prediction) -> list[str]:
    score = "" if prediction.score is None else f"{prediction.score:.3g}"
    predicted = f"{prediction.predicted} ({score})" if prediction.predicted is not None and score else None
    is_missed = prediction.expected is not None and not prediction.is_right
    return [
        prediction.sample,
        predicted or prediction.predicted or score,
        f"expected {prediction.expected}" if is_missed else "",
    ]


_STATES = {
    "added": "a new model",
    "changed": "the model changed",
    "unchanged": "the model is unchanged",
    "unknown": "cannot compare with the old version",
}


def describe_change(model: ModelReport) -> Iterator[str]:
    change = model.change
    if change is None:
        return
    if change.state != "changed" or change.old is None:
        yield _STATES[change.state]
        return
    yield from _figures(change.old, change.new)
    kinds = dict.fromkeys(difference.kind for difference in change.differences)
    for kind in sorted(kinds, key=lambda it: it == "weights"):
        messages = [difference.message for difference in change.differences if difference.kind == kind]
        shown = messages if len(messages) <= _MOST_PER_KIND + 1 else messages[:_MOST_PER_KIND]
        yield f"{kind}:"
        yield from (f"  {message}" for message in shown)
        if len(shown) < len(messages):
            yield f"  and {len(messages) - len(shown):,} more; --format json lists all"


def describe_relaxations(report: Report) -> Iterator[str]:
    if report.relaxations:
        yield f"Against {format_revision(report.base or '')}, this change makes the gate easier to pass:"
    for relaxation in report.relaxations:
        yield f"  {relaxation.model or 'all models'}: {relaxation.message}"


def _figures(old: Figures, new: Figures) -> Iterator[str]:
    file, arena = memory_terms(new)
    rows = {
        "mode": _names(old.mode, new.mode),
        file: _amounts(old.flash_bytes, new.flash_bytes, format_size),
        arena: _amounts(old.arena_bytes, new.arena_bytes, format_size),
        "MACs": _amounts(old.macs, new.macs, "{:,}".format),
        "operators": _amounts(old.operators, new.operators, "{:,}".format),
        "runtime": None if new.is_micro_only else _names(old.minimum_runtime, new.minimum_runtime),
    }
    return (f"{name:<13}{text}" for name, text in rows.items() if text)


def _names(old: str | None, new: str | None) -> str | None:
    return old if old == new else f"{old or 'unknown'} -> {new or 'unknown'}"


def _amounts(old: int | None, new: int | None, show: Callable[[int], str]) -> str | None:
    if old is None or new is None or old == new:
        return _names(*(None if it is None else show(it) for it in (old, new)))
    share = f", {(new - old) / old:+.1%}" if old else ""
    return f"{show(old)} -> {show(new)} ({'+' if new > old else '-'}{show(abs(new - old))}{share})"


def describe_layers(model: ModelReport) -> list[str]:
    analysis = model.layer_analysis
    assert analysis
    setting, extent = describe_analysis(analysis)
    rows = model.layers
    if len(rows) > _MOST_LAYER_ROWS:
        worst = sorted(range(len(rows)), key=lambda n: rows[n].rank or len(rows) + 1)[: _MOST_LAYER_ROWS - 1]
        rows = [rows[n] for n in sorted({*worst, len(rows) - 1})]
    has_subgraphs = any(row.subgraph for row in model.layers)
    cells = table([*_HEADINGS, *(layer_cells(row, has_subgraphs) for row in rows)], right=(0, *range(2, 11)))
    lines = [setting, *(f"  {line}" for line in (extent, *cells))]
    if len(rows) < len(model.layers):
        lines.append(f"  and {len(model.layers) - len(rows):,} layers that lose less; --format json lists all")
    return [*lines, f"  heat map: {analysis.heat_map}"] if analysis.heat_map else lines


def describe_analysis(analysis: LayerAnalysis) -> tuple[str, str]:
    against = analysis.reference or "a float twin, which shows activation error only"
    source = f"{analysis.real_cases:,} real" if analysis.real_cases else "smooth noise"
    return (
        f"layers on {analysis.environment}, against {against}",
        f"{analysis.matched_layers:,} of {count(analysis.compute_layers, 'compute layer')} matched, "
        f"measured on {count(analysis.cases, 'case')} ({source})",
    )


def layer_cells(row: LayerReport, has_subgraphs: bool) -> tuple[str, ...]:
    return (
        f"{row.subgraph}:{row.operator}" if has_subgraphs else str(row.operator),
        row.op,
        *_error(row.sqnr_db, row.max_error_steps, row.cosine),
        *_error(row.local_sqnr_db, row.local_max_error_steps, row.local_cosine),
        _figure(row.saturated_share, ".1%"),
        _figure(row.range_use, "+.1f"),
        _figure(row.rank, "d"),
        "outlier" if row.is_outlier else "",
    )


def _error(sqnr_db: float | None, steps: float | None, cosine: float | None) -> tuple[str, str, str]:
    sqnr = "exact" if sqnr_db is not None and sqnr_db >= _EXACT_DB else _figure(sqnr_db, ".1f")
    return sqnr, _figure(steps, ",.1f"), _figure(cosine, ".4f")


def _figure(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)


def describe_score(model: ModelReport) -> Iterator[str]:
    if not (score := model.score):
        return
    notes = [f"minimum {score.minimum:g}"] if score.minimum else []
    notes += ["embedded"] if score.is_embedded else []
    yield ", ".join([f"health score: {format_score(score)}{'' if score.value is None else ' of 100'}", *notes])
    yield from (f"  {line}" for line in table([_part(part) for part in score.parts], right=[1, 2]))
    yield from (f"  {describe_series(series)}" for series in score.series)


def format_score(score: Score) -> str:
    if score.value is None:
        return "not measured"
    return f"at least {score.value:.1f}" if score.unmeasured else f"{score.value:.1f}"


def describe_series(series: Series) -> str:
    faults = (f"{number:,} {cause}" for cause, number in series.faults.items())
    facts = [", ".join([f"{series.good:,} of {count(series.runs, 'result')} good", *faults])]
    facts.append("{:g} to {:g} C".format(*series.celsius) if series.celsius else "temperature not measured")
    facts += [f"held to {series.held_to}"] if series.held_to else []
    return f"{series.source}{' (imported)' if series.is_imported else ''}: {'; '.join(facts)}"


def _part(part: ScorePart) -> list[str]:
    value = "not measured" if part.value is None else f"{part.value:.1f}"
    return [part.name, value, f"x {part.weight:.0%}", part.detail]


def describe_divergence(model: ModelReport) -> list[str]:
    differing = [layer for layer in model.layers if layer.sqnr_db is not None or layer.is_outlier]
    rows = [
        [
            f"{layer.subgraph}/{layer.operator}" if layer.subgraph else str(layer.operator),
            layer.op,
            "" if layer.max_error_steps is None else f"{layer.max_error_steps:g}",
            "" if layer.sqnr_db is None else f"{layer.sqnr_db:.1f}",
            "beyond the tolerance" if layer.is_outlier else "",
        ]
        for layer in differing[:_MOST_ROWS]
    ]
    if not rows:
        return []
    rest = [f"and {len(differing) - len(rows):,} more; --format json lists all"] if len(differing) > len(rows) else []
    return [*table([["#", "operator", "steps", "SQNR dB", ""], *rows], right=(0, 2, 3)), *rest, ""]


class Cell(Record):
    """A figure in the overview table. `remark` is its change from the base, or what kind of figure it is."""

    value: str = ""
    remark: str = ""


def overview(models: Sequence[ModelReport]) -> tuple[list[str], list[list[Cell]]]:
    """Returns the headings and a row of figures for each model, without the columns that would be empty."""
    columns = {heading: [cell(model) for model in models] for heading, cell in _COLUMNS.items()}
    filled = {heading: cells for heading, cells in columns.items() if any(cell.value for cell in cells)}
    return list(filled), [[cells[n] for cells in filled.values()] for n in range(len(models))]


def _amount_cell(model: ModelReport, field: str, show: Callable[[int], str]) -> Cell:
    change = model.change
    new = getattr(change.new if change else model.memory, field, None)
    old = getattr(change and change.old, field, None)
    if new is None:
        return Cell()
    value = ("≈ " if model.memory.basis.get(field) == "estimated" else "") + show(new)
    if old is None or old == new:
        return Cell(value)
    sign = "+" if new > old else "-"
    share = f", {sign}{abs(new - old) / old:.1%}" if old else ""
    return Cell(value, f"{sign}{show(abs(new - old))}{share}")


def _size_cell(model: ModelReport, field: str, has_fixed_arena: bool) -> Cell:
    """A microcontroller's sizes and a phone's have columns of their own."""
    figures = model.change.new if model.change else model.memory
    if figures.has_fixed_arena != has_fixed_arena:
        return Cell()
    cell, limit = _amount_cell(model, field, format_size), model.memory.arena_limit_bytes
    if field == "arena_bytes" and cell.value and limit is not None:
        return Cell(f"{cell.value} of {format_size(limit)}", cell.remark)
    return cell


def _label_cell(model: ModelReport, field: str) -> Cell:
    change = model.change
    new = getattr(change.new if change else model, field, None)
    old = getattr(change and change.old, field, None)
    return Cell(new or "", f"was {old}" if old and old != new else "")


def _needs_cell(model: ModelReport) -> Cell:
    return Cell() if model.change and model.change.new.is_micro_only else _label_cell(model, "minimum_runtime")


def _rounded(number: int) -> str:
    for name, unit in (("G", 10**9), ("M", 10**6), ("k", 10**3)):
        if number >= unit:
            return f"{number / unit:.1f}".removesuffix(".0") + f" {name}"
    return str(number)


def _accuracy_cell(model: ModelReport) -> Cell:
    metric = next((it for accuracy in model.accuracy for it in accuracy.metrics if it.snr_db is None), None)
    if metric is None:
        return Cell()
    compared = change.metrics if (change := gravest(model)) else []
    moves = (
        format_change(it) for it in compared if (it.metric, it.snr_db) == (metric.metric, None) and it.old != it.new
    )
    return Cell(metric.format(metric.value), ", ".join(filter(None, (metric.metric, next(moves, "")))))


def _latency_cell(model: ModelReport) -> Cell:
    """Shows the slowest device's latency."""
    device = max(model.devices, key=lambda it: it.latency_ms.p95 or 0, default=None)
    if device is None or device.latency_ms.p95 is None:
        return Cell()
    timing = device.timing
    ratios = (("base", timing.base_ratio), ("baseline", timing.baseline_ratio)) if timing else ()
    remarks = (f"{ratio - 1:+.0%} on the {what}" for what, ratio in ratios if ratio)
    return Cell(milliseconds(device.latency_ms.p95), next(remarks, ""))


def _instructions_cell(model: ModelReport) -> Cell:
    cells = (
        Cell(_rounded(it.instructions), next(instruction_changes(it), "")) for it in model.devices if it.instructions
    )
    return next(cells, Cell())


_COLUMNS: dict[str, Callable[[ModelReport], Cell]] = {
    "Type": lambda model: _label_cell(model, "mode"),
    "Flash": lambda model: _size_cell(model, "flash_bytes", has_fixed_arena=True),
    "Arena": lambda model: _size_cell(model, "arena_bytes", has_fixed_arena=True),
    "File": lambda model: _size_cell(model, "flash_bytes", has_fixed_arena=False),
    "Activations": lambda model: _size_cell(model, "arena_bytes", has_fixed_arena=False),
    "MACs": lambda model: _amount_cell(model, "macs", _rounded),
    "Operators": lambda model: _amount_cell(model, "operators", "{:,}".format),
    "Needs": _needs_cell,
    "Accuracy": _accuracy_cell,
    "Instructions": _instructions_cell,
    "P95": _latency_cell,
    "Score": lambda model: Cell(format_score(model.score)) if model.score else Cell(),
}

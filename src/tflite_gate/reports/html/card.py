"""A model's card: its findings, and all that was measured."""

from __future__ import annotations

from collections.abc import Iterator

from tflite_gate.core.findings import Finding
from tflite_gate.core.measurements import AccuracyReport, DeviceReport, OutputReport, RunReport, Score, ScorePart
from tflite_gate.core.report import ModelReport, TargetReport
from tflite_gate.core.units import count, format_size
from tflite_gate.reports.devices import costliest_operators, describe_device, describe_figures
from tflite_gate.reports.html.charts import arena_chart, latency_chart, output_chart
from tflite_gate.reports.html.classes import class_panels
from tflite_gate.reports.html.tags import (
    LIST_ROOM,
    Content,
    Markup,
    badge,
    bar,
    bounded,
    bullets,
    fitting,
    grid,
    left_out,
    picture,
    prose,
    section,
    table,
    tag,
)
from tflite_gate.reports.sections import (
    describe_analysis,
    describe_series,
    format_score,
    layer_cells,
    metric_cells,
    prediction_cells,
    predictions_to_list,
)
from tflite_gate.reports.terms import memory_terms
from tflite_gate.reports.text import describe_memory, group_findings, run_facts, tally_findings

_MOST_UNFOLDED = 12
_LARGEST_HEAT_MAP = 700_000
_LAYERS_ROOM = 250_000
_LAYER_HEADINGS = (
    "#", "Operator", "SQNR dB", "Steps", "Cosine", "Local SQNR dB", "Local steps", "Local cosine",
    "Saturated", "Range use", "Rank", "",
)  # fmt: skip


def model_card(model: ModelReport, status: Markup, anchor: str, is_open: bool) -> Markup:
    facts = " · ".join(filter(None, (model.mode, ", ".join(model.tiers), tally_findings(model.findings))))
    differences = model.change.differences if model.change else []
    changes = bullets([tag("b", it.kind), ": ", it.message] for it in differences if it.kind != "weights")
    weights = bullets(it.message for it in differences if it.kind == "weights")
    return tag(
        "details",
        tag("summary", status, tag("h2", model.name), tag("span", facts, class_="quiet")),
        error_notice(model.error),
        section("Findings", finding_list(model.findings)),
        section("Against the base", [changes]),
        section("Accuracy", [grid((panel for it in model.accuracy for panel in _accuracy(it)), "table")]),
        section("Outputs", [grid(map(_run, model.runs), "run")]),
        section("Memory", [grid(map(_target, model.targets), "target")]),
        section("Layers", _layers(model)),
        section("Devices", [grid(map(_device, model.devices), "device")]),
        section("Health score", _score(model.score) if model.score else ()),
        section("Not checked", [bullets([tag("b", it.check), ": ", prose(it.reason)] for it in model.skipped)]),
        tag("details", tag("summary", "Weight changes"), weights, class_="weights") if weights else None,
        class_="card",
        id=anchor,
        open=is_open,
    )


def error_notice(error: str | None) -> Markup | None:
    return tag("div", tag("b", "Could not run: "), prose(error), class_="finding error") if error else None


def finding_list(findings: list[Finding]) -> Iterator[Content]:
    groups = group_findings(findings)
    items = fitting(groups, lambda group: _finding(*group), LIST_ROOM)
    yield from items[:_MOST_UNFOLDED]
    if rest := items[_MOST_UNFOLDED:]:
        yield tag("details", tag("summary", f"{len(rest):,} more"), rest)
    yield left_out(len(groups) - len(items), "finding")


def _finding(finding: Finding, places: list[str]) -> Markup:
    where = tag("span", ", ".join(places), class_="quiet")
    return tag(
        "div",
        tag("p", badge(finding.severity), tag("b", finding.rule), where, class_="title"),
        tag("p", finding.message),
        tag("p", tag("b", "Fix "), prose(finding.advice), class_="quiet"),
        class_=f"finding {finding.severity}",
    )


def _target(target: TargetReport) -> Content:
    memory = target.memory
    file, arena = memory_terms(memory)
    budgets = (
        (file, memory.flash_bytes, memory.flash_limit_bytes),
        (arena, memory.arena_bytes, memory.arena_limit_bytes),
        ("RAM", memory.ram_bytes, memory.ram_limit_bytes),
    )
    gauges = (
        _gauge(name, size / limit, f"{format_size(size)} of {format_size(limit)}", is_bad=size > limit)
        for name, size, limit in budgets
        if size is not None and limit
    )
    return (
        tag("h4", target.name, badge(target.status)),
        tag("p", describe_memory(memory), class_="quiet"),
        gauges,
        arena_chart(memory, memory.timeline) if memory.timeline else None,
    )


def _gauge(name: str, share: float, words: str, is_bad: bool = False) -> Markup:
    return tag("div", tag("span", name), bar(share, is_bad), tag("span", words), class_="gauge")


def _run(run: RunReport) -> Iterator[Content]:
    yield tag("h4", f"{run.environment} {run.runtime_version}")
    yield bounded(list(run_facts(run)), lambda line: tag("p", line, class_="quiet"), "line")
    if run.outputs:
        yield table(("Output", "Cases", "Moved", "Failed", "Largest error"), map(_output_row, run.outputs))
    charts = (output_chart(output.label, output.worst) for output in run.outputs if output.worst)
    yield bounded(list(filter(None, charts)), Markup, "chart")


def _output_row(output: OutputReport) -> list[Content]:
    error = output.largest_error
    return [
        output.label,
        f"{output.compared:,}",
        f"{output.moved:,}",
        tag("span", f"{output.failed:,}", class_="bad" if output.failed else None),
        "unbounded" if error is None else f"{error:.3g}",
    ]


def _accuracy(accuracy: AccuracyReport) -> Iterator[Content]:
    source = f"{count(accuracy.samples, 'sample')} of the {accuracy.source}"
    rows = ((name, [value, tag("small", notes)]) for name, value, notes in map(metric_cells, accuracy.metrics))
    yield tag("h4", accuracy.environment), tag("p", source, class_="quiet"), table(("Metric", "Value"), rows)
    heading, listed, total = predictions_to_list(accuracy)
    if listed:
        samples = table(("Sample", "Result", ""), map(prediction_cells, listed), left=3)
        yield tag("h4", f"{heading.capitalize()}: {len(listed):,} of {total:,}"), samples
    yield from class_panels(accuracy)


def _layers(model: ModelReport) -> Iterator[Content]:
    if analysis := model.layer_analysis:
        yield tag("p", "; ".join(describe_analysis(analysis)), class_="quiet")
        if analysis.heat_map_png:
            description = "The heat map of each layer's error, case by case"
            yield picture(analysis.heat_map_png, "png", description, _LARGEST_HEAT_MAP) or left_out(1, "heat map")
    if model.layers:
        has_subgraphs = any(layer.subgraph for layer in model.layers)
        rows = (
            [tag("b", cell, class_="bad") if layer.is_outlier else cell for cell in layer_cells(layer, has_subgraphs)]
            for layer in model.layers
        )
        summary = tag("summary", f"The figures of {count(len(model.layers), 'layer')}")
        figures = table(_LAYER_HEADINGS, rows, left=2, room=_LAYERS_ROOM)
        yield tag("details", summary, figures, open=len(model.layers) <= _MOST_UNFOLDED)


def _device(device: DeviceReport) -> Content:
    return (
        tag("h4", describe_device(device), badge(device.status)),
        error_notice(device.error),
        (tag("p", line, class_="quiet") for line in describe_figures(device)),
        _operators(device),
        # A board's few runs make no distribution.
        latency_chart(device.latency_ms, device.timing) if device.timing and not device.cycles else None,
        _run(device.run) if device.run else None,
    )


def _operators(device: DeviceReport) -> Markup | None:
    heading, shares = costliest_operators(device)
    gauges = [_gauge(it.operator, it.share, f"{it.amount} ({it.share:.0%})") for it in shares]
    return tag("figure", tag("figcaption", heading.capitalize()), gauges, class_="operators") if gauges else None


def _score(score: Score) -> Iterator[Content]:
    scale = "" if score.value is None else " of 100"
    minimum = f", minimum {score.minimum:g}" if score.minimum else ""
    yield tag("p", tag("b", format_score(score), class_="score"), scale, minimum)
    yield bounded(score.parts, _score_part, "part")
    yield bullets(map(describe_series, score.series))


def _score_part(part: ScorePart) -> Markup:
    words = "not measured" if part.value is None else f"{part.value:.1f}"
    weight = tag("p", f"Weight {part.weight:.0%}: ", prose(part.detail), class_="quiet")
    return tag("div", _gauge(part.name, (part.value or 0) / 100, words), weight, class_="part")

"""One page with no script and nothing to fetch, so that it opens from a downloaded artifact."""

from __future__ import annotations

from collections.abc import Iterator
from importlib.resources import files

from tflite_gate.core.findings import Finding
from tflite_gate.core.measurements import AccuracyReport, DeviceReport, OutputReport, RunReport, Score
from tflite_gate.core.report import ModelReport, Report, TargetReport
from tflite_gate.core.units import count, format_size
from tflite_gate.core.version import __version__
from tflite_gate.reports.html.charts import arena_chart, latency_chart, output_chart
from tflite_gate.reports.html.tags import Content, Markup, badge, bullets, grid, prose, section, table, tag
from tflite_gate.reports.sections import (
    Cell,
    describe_analysis,
    describe_device,
    describe_figures,
    describe_series,
    format_score,
    layer_cells,
    metric_cells,
    overview,
    prediction_cells,
    predictions_to_list,
)
from tflite_gate.reports.text import (
    NO_MODELS,
    OUTCOMES,
    by_urgency,
    describe_context,
    describe_memory,
    group_findings,
    run_facts,
    tally,
    tally_findings,
)

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_MOST_OPEN = 3

_MOST_UNFOLDED = 12
_LAYER_HEADINGS = (
    "#", "Operator", "SQNR dB", "Steps", "Cosine", "Local SQNR dB", "Local steps", "Local cosine",
    "Saturated", "Range use", "Rank", "",
)  # fmt: skip


def render(report: Report, colour: bool) -> str:
    verdict = f"tflite-gate {OUTCOMES[report.status]}"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", verdict),
        tag("style", Markup(files(__name__).joinpath("page.css").read_text(encoding="utf-8"))),
    )
    against = f"against {report.base}" if report.base else None
    facts = filter(
        None, (tally(report) if report.models else NO_MODELS.capitalize(), against, *describe_context(report))
    )
    header = tag("header", tag("h1", verdict), tag("p", " · ".join(facts)), class_=report.status)
    body = tag("body", header, tag("main", _main(report)), tag("footer", f"tflite-gate {__version__}"))
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"


def _main(report: Report) -> Iterator[Content]:
    models = sorted(report.models, key=by_urgency)
    yield _error_notice(report.error)
    if models:
        yield tag("div", _overview(models), class_="card overview")
    if report.relaxations:
        relaxed = (
            [tag("b", it.kind), f" of {it.model}: " if it.model else ": ", prose(it.message)]
            for it in report.relaxations
        )
        yield tag("div", tag("h2", "This change relaxes the gate"), bullets(relaxed), class_="card relaxes")
    if report.findings or report.pruned:
        pruned = bullets(f"pruned {folder}" for folder in report.pruned)
        yield tag("div", tag("h2", "The project"), _finding_list(report.findings), pruned, class_="card")
    for n, model in enumerate(models):
        yield _model_card(model, f"model-{n}", is_open=model.status != "pass" or len(models) <= _MOST_OPEN)


def _overview(models: list[ModelReport]) -> Markup:
    headings, rows = overview(models)
    lines = ([_name(model, n), *map(_cell, row)] for n, (model, row) in enumerate(zip(models, rows, strict=True)))
    return table(["Model", *headings], lines)


def _name(model: ModelReport, n: int) -> Content:
    remark = ", ".join(filter(None, (model.change.state if model.change else "", tally_findings(model.findings))))
    link = tag("a", model.name, href=f"#model-{n}")
    return tag("div", badge(model.status), tag("div", link, tag("small", remark)), class_="name")


def _cell(cell: Cell) -> Content:
    return [cell.value, tag("small", cell.remark)]


def _model_card(model: ModelReport, anchor: str, is_open: bool) -> Markup:
    facts = " · ".join(filter(None, (model.mode, ", ".join(model.tiers), tally_findings(model.findings))))
    differences = model.change.differences if model.change else []
    return tag(
        "details",
        tag("summary", badge(model.status), tag("h2", model.name), tag("span", facts, class_="quiet")),
        _error_notice(model.error),
        section("Findings", _finding_list(model.findings)),
        section("Against the base", [bullets([tag("b", it.kind), ": ", it.message] for it in differences)]),
        section("Memory", [grid(map(_target, model.targets))]),
        section("Outputs", [grid(tag("div", _run(run), class_="panel") for run in model.runs)]),
        section("Accuracy", [grid(panel for it in model.accuracy for panel in _accuracy(it))]),
        section("Layers", _layers(model)),
        section("Devices", [grid(map(_device, model.devices))]),
        section("Health score", _score(model.score) if model.score else ()),
        section("Not checked", [bullets([tag("b", it.check), ": ", prose(it.reason)] for it in model.skipped)]),
        class_="card",
        id=anchor,
        open=is_open,
    )


def _error_notice(error: str | None) -> Markup | None:
    return tag("div", tag("b", "Could not run: "), prose(error), class_="finding error") if error else None


def _finding_list(findings: list[Finding]) -> Iterator[Markup]:
    items = [_finding(*it) for it in group_findings(findings)]
    yield from items[:_MOST_UNFOLDED]
    if rest := items[_MOST_UNFOLDED:]:
        yield tag("details", tag("summary", f"{len(rest):,} more"), rest)


def _finding(finding: Finding, places: list[str]) -> Markup:
    where = tag("span", ", ".join(places), class_="quiet")
    return tag(
        "div",
        tag("p", badge(finding.severity), tag("b", finding.rule), where, class_="title"),
        tag("p", finding.message),
        tag("p", tag("b", "Fix "), prose(finding.fix), class_="quiet"),
        class_=f"finding {finding.severity}",
    )


def _target(target: TargetReport) -> Markup:
    memory = target.memory
    budgets = (
        ("flash", memory.flash_bytes, memory.flash_limit_bytes),
        ("RAM", memory.ram_bytes, memory.ram_limit_bytes),
    )
    gauges = (
        _gauge(name, size / limit, f"{format_size(size)} of {format_size(limit)}", is_bad=size > limit)
        for name, size, limit in budgets
        if size is not None and limit
    )
    return tag(
        "div",
        tag("h4", target.name, badge(target.status)),
        tag("p", describe_memory(memory), class_="quiet"),
        gauges,
        arena_chart(memory, memory.timeline) if memory.timeline else None,
        class_="panel",
    )


def _gauge(name: str, share: float, words: str, is_bad: bool = False) -> Markup:
    fill = tag("i", class_="over" if is_bad else None, style=f"width:{min(share, 1):.1%}")
    return tag("div", tag("span", name), tag("span", fill, class_="track"), tag("span", words), class_="gauge")


def _run(run: RunReport) -> Iterator[Content]:
    yield tag("h4", f"{run.environment} {run.runtime_version}")
    yield [tag("p", line, class_="quiet") for line in run_facts(run)]
    if run.outputs:
        yield table(("Output", "Cases", "Moved", "Failed", "Largest error"), map(_output_row, run.outputs))
    yield [output_chart(output.label, output.worst) for output in run.outputs if output.worst]


def _output_row(output: OutputReport) -> list[Content]:
    error = output.largest_error
    return [
        output.label,
        f"{output.compared:,}",
        f"{output.moved:,}",
        tag("span", f"{output.failed:,}", class_="bad" if output.failed else None),
        "unbounded" if error is None else f"{error:.3g}",
    ]


def _accuracy(accuracy: AccuracyReport) -> Iterator[Markup]:
    source = f"{count(accuracy.samples, 'sample')} of the {accuracy.source}"
    metrics = table(("Metric", "Value", ""), map(metric_cells, accuracy.metrics))
    yield tag("div", tag("h4", accuracy.environment), tag("p", source, class_="quiet"), metrics, class_="panel")
    heading, listed, total = predictions_to_list(accuracy)
    if listed:
        samples = table(("Sample", "Result", ""), map(prediction_cells, listed))
        yield tag("div", tag("h4", f"{heading.capitalize()}: {len(listed):,} of {total:,}"), samples, class_="panel")


def _layers(model: ModelReport) -> Iterator[Content]:
    if analysis := model.layer_analysis:
        yield tag("p", "; ".join(describe_analysis(analysis)), class_="quiet")
        if analysis.heat_map_png:
            source = f"data:image/png;base64,{analysis.heat_map_png}"
            yield tag("img", src=source, alt="The heat map of each layer's error, case by case")
    if model.layers:
        has_subgraphs = any(layer.subgraph for layer in model.layers)
        rows = (
            [tag("b", cell, class_="bad") if layer.is_outlier else cell for cell in layer_cells(layer, has_subgraphs)]
            for layer in model.layers
        )
        summary = tag("summary", f"The figures of {count(len(model.layers), 'layer')}")
        yield tag("details", summary, table(_LAYER_HEADINGS, rows, left=2), open=len(model.layers) <= _MOST_UNFOLDED)


def _device(device: DeviceReport) -> Markup:
    return tag(
        "div",
        tag("h4", describe_device(device), badge(device.status)),
        _error_notice(device.error),
        (tag("p", line, class_="quiet") for line in describe_figures(device)),
        latency_chart(device.latency_ms, device.timing) if device.timing else None,
        _run(device.run) if device.run else None,
        class_="panel",
    )


def _score(score: Score) -> Iterator[Content]:
    scale = "" if score.value is None else " of 100"
    minimum = f", minimum {score.minimum:g}" if score.minimum else ""
    yield tag("p", tag("b", format_score(score), class_="score"), scale, minimum)
    for part in score.parts:
        words = "not measured" if part.value is None else f"{part.value:.1f}"
        yield _gauge(part.name, (part.value or 0) / 100, words)
        yield tag("p", f"Weight {part.weight:.0%}: ", prose(part.detail), class_="quiet")
    yield bullets(map(describe_series, score.series))

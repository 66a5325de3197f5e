"""One page with no script and nothing to fetch, so that it opens from a downloaded artifact."""

from __future__ import annotations

from collections.abc import Iterator
from importlib.resources import files

from tflite_gate.core.report import ModelReport, Report
from tflite_gate.core.units import format_revision, some
from tflite_gate.core.version import __version__
from tflite_gate.reports.comparison import warning_about
from tflite_gate.reports.html.card import error_notice, finding_list, model_card
from tflite_gate.reports.html.comparison import changed_samples, old_against_new
from tflite_gate.reports.html.tags import (
    SECTION_ROOM,
    Content,
    Markup,
    badge,
    bullets,
    fitting,
    left_out,
    prose,
    table,
    tag,
)
from tflite_gate.reports.sections import Cell, overview
from tflite_gate.reports.text import NO_MODELS, by_urgency, describe_context, tally, tally_findings, title

# With the pictures' room and that of the lists, the page stays under 6 MB.
_CARDS_ROOM = 3_000_000
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_MOST_OPEN = 3


def render(report: Report, colour: bool) -> str:
    verdict = title(report)
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", verdict),
        tag("style", Markup(files(__name__).joinpath("page.css").read_text(encoding="utf-8"))),
    )
    against = f"against {format_revision(report.base)}" if report.base else None
    counts = tally(report) if report.models else NO_MODELS.capitalize()
    facts = filter(None, (counts, against, _blockers(report), *describe_context(report)))
    header = tag("header", tag("h1", verdict), tag("p", " · ".join(facts)), class_=_tone(report, report.models))
    body = tag("body", header, tag("main", _main(report)), tag("footer", f"tflite-gate {__version__}"))
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"


def _tone(judged: Report | ModelReport, models: list[ModelReport]) -> str:
    """A pass is not green if a model got worse or may have, whatever the config lets through."""
    return "warning" if judged.status == "pass" and warning_about(models) else judged.status


def _blockers(report: Report) -> str | None:
    findings = (*report.findings, *(it for model in report.models for it in model.findings))
    rules = dict.fromkeys(it.rule for it in findings if it.blocks(report.strict))
    return f"stopped by {some(rules)}" if rules else None


def _main(report: Report) -> Iterator[Content]:
    models = sorted(report.models, key=by_urgency)

    def card(n: int) -> Markup:
        is_open = _tone(models[n], [models[n]]) != "pass" or len(models) <= _MOST_OPEN
        return model_card(models[n], _badge(models[n]), f"model-{n}", is_open)

    cards = fitting(range(len(models)), card, _CARDS_ROOM)
    yield error_notice(report.error)
    yield old_against_new(models)
    if report.relaxations:
        relaxed = (
            [tag("b", it.kind), f" of {it.model}: " if it.model else ": ", prose(it.message)]
            for it in report.relaxations
        )
        yield tag("div", tag("h2", "This change relaxes the gate"), bullets(relaxed), class_="card relaxes")
    yield changed_samples(models)
    if models:
        yield tag("div", _overview(models, len(cards)), class_="card overview")
    if report.findings or report.pruned:
        pruned = bullets(f"pruned {folder}" for folder in report.pruned)
        yield tag("div", tag("h2", "The project"), finding_list(report.findings), pruned, class_="card")
    yield cards
    yield left_out(len(models) - len(cards), "model card")


def _overview(models: list[ModelReport], cards: int) -> Markup:
    """The first `cards` models have a card to link to."""
    headings, rows = overview(models)
    names = (_name(model, f"#model-{n}" if n < cards else None) for n, model in enumerate(models))
    lines = ([name, *map(_cell, row)] for name, row in zip(names, rows, strict=True))
    return table(["Model", *headings], lines, room=SECTION_ROOM)


def _name(model: ModelReport, address: str | None) -> Content:
    remark = ", ".join(filter(None, (model.change.state if model.change else "", tally_findings(model.findings))))
    link = tag("a", model.name, href=address)
    return tag("div", _badge(model), tag("div", link, tag("small", remark)), class_="name")


def _badge(model: ModelReport) -> Markup:
    return badge(_tone(model, [model]), model.status)


def _cell(cell: Cell) -> Content:
    return [cell.value, tag("small", cell.remark)] if cell.value else None

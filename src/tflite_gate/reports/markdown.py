"""The report for a merge request: the verdict, old against new, the table, the relaxations, and the details folded."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from itertools import pairwise

from tflite_gate.core.findings import Finding
from tflite_gate.core.measurements import AccuracyChange, RunReport
from tflite_gate.core.report import ModelReport, Report
from tflite_gate.core.units import count, format_revision
from tflite_gate.reports.comparison import (
    comparisons,
    describe_facts,
    describe_setting,
    describe_verdict,
    metric_table,
    not_compared,
    verdict_on,
    warning_about,
)
from tflite_gate.reports.sections import Cell, overview
from tflite_gate.reports.terminal import printable
from tflite_gate.reports.text import (
    NO_MODELS,
    OUTCOMES,
    by_urgency,
    describe_context,
    describe_measurements,
    group_findings,
    tally,
    tally_findings,
    title,
)

# GitHub's limit for a step summary is 1 MiB, and GitLab's for a note a million characters.
MOST_BYTES = 1_000_000

_MARKS = {"pass": "✅", "fail": "❌", "error": "🛑"}
_SEVERITY_MARKS = {"error": "❌", "warning": "⚠️", "note": "💬"}
_TONE_MARKS = _SEVERITY_MARKS | {"pass": _MARKS["pass"]}
_WRITTEN = ("created", "updated")
_LIST_LENGTHS = (500, 100, 50, 25, 10, 5, 2, 1, 0)
_MOST_REASONS = 10
_MOST_COMPARISON_TABLES = 5
_ROOM_FOR_THE_END = 200

_MOST_CHARACTERS = 1000
# The forges find these after Markdown is parsed, so only a code span stops them: mentions, addresses, references,
# links, emoji and formulas.
_LIVE = re.compile(r"[@$]|#\w|://|www\.|:[\w+-]+:|gh-\d", re.IGNORECASE)
_SYNTAX = re.compile(r"[\\`*\[\]<>&~#{}]|(?<![^\W_])_|_(?![^\W_])|[!%^](?=[\w\"])")
_BLOCK_START = re.compile(r"^(\d*)([-+=/]|(?<=\d)[.)](?= |$))")


def render(report: Report, colour: bool) -> str:
    return within(report, MOST_BYTES)


def within(report: Report, most_bytes: int) -> str:
    """Renders the report in at most this many bytes. It drops details first and failures last, and counts them."""
    models = sorted(report.models, key=by_urgency)
    room = most_bytes - _ROOM_FOR_THE_END
    heads = ("\n\n".join(_head(report, models, most)) for most in _LIST_LENGTHS)
    parts = [_first_within(room * 2 // 3, heads) or _verdict(report)]
    room -= _size(parts[0])
    for shown, model in enumerate(models):
        share = room if shown == len(models) - 1 else room // 2
        details = _first_within(share, ("\n\n".join(_details(model, most)) for most in _LIST_LENGTHS))
        if details is None:
            parts.append(f"The details of {count(len(models) - shown, 'more model')} do not fit here.")
            break
        parts.append(details)
        room -= _size(details)
    return "\n\n".join(parts) + "\n"


def _first_within(room: int, versions: Iterator[str]) -> str | None:
    return next((version for version in versions if _size(version) <= room), None)


def _size(part: str) -> int:
    return len(part.encode()) + len("\n\n")


def _verdict(report: Report) -> str:
    return f"## {_mark(report, report.models)} {title(report)}"


def _mark(judged: Report | ModelReport, models: Sequence[ModelReport]) -> str:
    """A pass is not green if a model got worse or may have, whatever the config lets through."""
    return _SEVERITY_MARKS["warning"] if judged.status == "pass" and warning_about(models) else _MARKS[judged.status]


def _head(report: Report, models: list[ModelReport], most: int) -> Iterator[str]:
    yield _verdict(report)
    if report.error:
        yield f"**Error:** {prose(report.error)}"
    if report.models or not report.error:
        yield _context(report)
    yield from _old_against_new(models, most)
    if models:
        yield _table(models[:most])
        yield from _rest(models, most, "model")
    relaxed = [f"**{it.kind}**{_of(it.model)}: {prose(it.message)}" for it in report.relaxations]
    yield from _section("### ⚠️ This change relaxes the gate", relaxed, most)
    goldens = [_golden(model, run) for model in models for run in _runs(model) if run.golden_state in _WRITTEN]
    yield from _section("### What moved", goldens + [f"pruned {code(it)}" for it in report.pruned], most)
    reasons = [line for model in models for line in _reasons(model, report.strict)]
    yield from _section("### Why it did not pass", reasons, min(most, _MOST_REASONS))
    yield from _section("### The project", [_finding(*it) for it in group_findings(report.findings)], most)


def _context(report: Report) -> str:
    facts = [
        tally(report) if report.models else NO_MODELS.capitalize(),
        f"against {code(format_revision(report.base))}" if report.base else "",
        *describe_context(report),
    ]
    return " · ".join(filter(None, facts))


def _old_against_new(models: list[ModelReport], most: int) -> Iterator[str]:
    """Yields the gravest comparisons in full, and a line for each of the others."""
    compared, in_full = comparisons(models), min(most, _MOST_COMPARISON_TABLES)
    for model, change in compared[:in_full]:
        yield f"### {_comparison_title(model, change)}"
        yield f"{text(describe_verdict(change))} Measured on {text(describe_setting(change))}."
        if rows := metric_table(change):
            yield table([[_cell(Cell(it)) for it in row] for row in rows[: most + 1]], left=1)
            yield from _rest(change.metrics, most, "metric")
        facts = describe_facts(change, has_names=False)
        if lines := [f"- {heading.capitalize()}: {text(words)}" for heading, words in facts]:
            yield "\n".join(lines)
    others = [f"{_comparison_title(model, it)}. {text(describe_verdict(it))}" for model, it in compared[in_full:]]
    yield from _section("### More comparisons with the old version", others, most)
    if gap := not_compared(models):
        yield text(gap)
    if in_full and compared:
        yield "### All models"


def _comparison_title(model: ModelReport, change: AccuracyChange) -> str:
    verdict = verdict_on(model, change)
    return f"{_TONE_MARKS[verdict.tone]} {code(model.name)}: {verdict.label}"


def _table(models: list[ModelReport]) -> str:
    headings, rows = overview(models)
    lines = [
        [f"{_mark(model, [model])} {code(model.name)}{_state(model)}", tally_findings(model.findings), *map(_cell, row)]
        for model, row in zip(models, rows, strict=True)
    ]
    return table([["Model", "Findings", *headings], *lines], left=2)


def _state(model: ModelReport) -> str:
    return f" *{model.change.state}*" if model.change and model.change.state != "unchanged" else ""


def _cell(cell: Cell) -> str:
    # Spaces that do not break keep a figure with its unit.
    value, remark = (text(part).replace(" ", "\N{NO-BREAK SPACE}") for part in (cell.value, cell.remark))
    return f"{value}<br>({remark})" if remark else value


def _runs(model: ModelReport) -> list[RunReport]:
    return [*model.runs, *(device.run for device in model.devices if device.run)]


def _golden(model: ModelReport, run: RunReport) -> str:
    changes = _bullets(list(map(text, run.changes)), _MOST_REASONS)
    return "\n  ".join([f"golden {run.golden_state}{_of(model.name)} on {text(run.environment)}", *changes])


def _reasons(model: ModelReport, strict: bool) -> Iterator[str]:
    """Yields the first blocking finding of each rule. The others, and the fixes, are in the details."""
    if model.error:
        yield f"{code(model.name)} could not run: {prose(model.error)}"
    firsts: dict[str, str] = {}
    for finding, places in group_findings(it for it in model.findings if it.blocks(strict)):
        firsts.setdefault(finding.rule, f"{code(model.name)} {_claim(finding, places)}")
    yield from firsts.values()


def _finding(finding: Finding, places: list[str]) -> str:
    return f"{_SEVERITY_MARKS[finding.severity]} {_claim(finding, places)}<br>*Fix:* {prose(finding.advice)}"


def _claim(finding: Finding, places: list[str]) -> str:
    where = f" on {text(', '.join(places))}" if places else ""
    return f"**{text(finding.rule)}**{where}: {text(finding.message)}"


def _details(model: ModelReport, most: int) -> Iterator[str]:
    counts = tally_findings(model.findings), f"{len(model.skipped):,} skipped" if model.skipped else ""
    summary = ", ".join(filter(None, (OUTCOMES[model.status], *counts)))
    yield f"<details><summary>{in_html(model.name)}: {summary}</summary>"
    stop = [f"{_MARKS['error']} **could not run**: {prose(model.error)}"] if model.error else []
    yield from _section("**Findings**", stop + [_finding(*it) for it in group_findings(model.findings)], most)
    differences = model.change.differences if model.change else []
    changes = [f"{it.kind}: {text(it.message)}" for it in differences if it.kind != "weights"]
    yield from _section("**Against the base**", changes, most)
    yield from _section("**Not checked**", [f"{text(it.check)}: {prose(it.reason)}" for it in model.skipped], most)
    if lines := list(describe_measurements(model)):
        yield block(lines[:most])
        yield from _rest(lines, most, "line")
    yield from _section("**Weight changes**", [text(it.message) for it in differences if it.kind == "weights"], most)
    yield "</details>"


def _section(heading: str, items: list[str], most: int) -> Iterator[str]:
    if items:
        yield heading
        yield "\n".join(_bullets(items, most))


def _bullets(items: list[str], most: int) -> list[str]:
    rest = [f"and {len(items) - most:,} more"] if len(items) > most else []
    return [f"- {item}" for item in (*items[:most], *rest)]


def _rest(items: Sequence[object], most: int, noun: str) -> Iterator[str]:
    if len(items) > most:
        yield f"And {count(len(items) - most, f'more {noun}')}."


def _of(model: str | None) -> str:
    return f" of {code(model)}" if model else ""


def text(words: str) -> str:
    escaped = " ".join(code(word) if _LIVE.search(word) else _literal(word) for word in _line(words).split(" "))
    return _BLOCK_START.sub(r"\1\\\2", escaped.strip())


def prose(words: str) -> str:
    """Escapes our own advice, and keeps the commands between its backticks as code."""
    parts = _line(words).split("`")
    if len(parts) % 2 == 0 or not all(parts[1:-1]):
        return text(words)
    spans = [code(part) if n % 2 else _padded(part) for n, part in enumerate(parts)]
    # Two code spans that touch would be read as one.
    return text(words) if any(a.endswith("`") and b.startswith("`") for a, b in pairwise(spans)) else "".join(spans)


def code(words: str) -> str:
    line = _line(words)
    ticks = _more_backticks(line, 1)
    pad = " " if line[:1] in "` " or line[-1:] in "` " else ""
    return f"{ticks}{pad}{line}{pad}{ticks}"


def block(lines: Iterable[str]) -> str:
    body = "\n".join(map(_line, lines))
    fence = _more_backticks(body, 3)
    return f"{fence}text\n{body}\n{fence}"


def in_html(words: str) -> str:
    return f"<code>{escape(_line(words))}</code>"


def table(rows: Sequence[Sequence[str]], left: int) -> str:
    """Lays out escaped cells, headings first. The columns after the first `left` are aligned right."""
    rule = ["---" if n < left else "--:" for n in range(len(rows[0]))]
    lines = (" | ".join(cell.replace("|", "\\|") for cell in row) for row in (rows[0], rule, *rows[1:]))
    return "\n".join(f"| {line} |" for line in lines)


def _literal(word: str) -> str:
    return _SYNTAX.sub(r"\\\g<0>", word).replace("|", "&#124;")


def _padded(words: str) -> str:
    return " " * words.startswith(" ") + text(words) + " " * words.endswith(" ")


def _line(words: str) -> str:
    line = printable(words)
    return line if len(line) <= _MOST_CHARACTERS else f"{line[:_MOST_CHARACTERS]}…"


def _more_backticks(words: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", words))])

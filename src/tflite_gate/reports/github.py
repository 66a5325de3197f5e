"""Workflow commands, which GitHub Actions shows as annotations."""

from __future__ import annotations

from collections.abc import Iterator

from tflite_gate.core.report import Report
from tflite_gate.core.units import some
from tflite_gate.reports.places import Annotation, annotate
from tflite_gate.reports.terminal import printable

# GitHub drops what goes beyond these, without a word.
_MOST_PER_LEVEL = 10
_MOST_CHARACTERS = 4096


def render(report: Report, colour: bool) -> str:
    levels: dict[str, list[Annotation]] = {"error": [], "warning": [], "notice": []}
    for it in annotate(report):
        levels["error" if it.is_blocking else "warning" if it.finding.severity == "warning" else "notice"].append(it)
    return "".join(f"{line}\n" for level, found in levels.items() for line in _commands(level, found))


def _commands(level: str, found: list[Annotation]) -> Iterator[str]:
    shown = found if len(found) <= _MOST_PER_LEVEL else _interleave_files(found)[: _MOST_PER_LEVEL - 1]
    for it in shown:
        title = _property(f"tflite-gate: {it.finding.rule}")
        words = _data(it.message, it.finding.advice)
        yield f"::{level} file={_property(it.file)},line={it.line},title={title}::{words}"
    if len(shown) < len(found):
        message = f"and {len(found) - len(shown):,} more; the report lists all"
        files = some(dict.fromkeys(it.file for it in found))
        yield f"::{level} title=tflite-gate::{_data(message, f'They are in {files}.')}"


def _interleave_files(found: list[Annotation]) -> list[Annotation]:
    """Takes a finding from each file in turn, so that one model's many do not hide another's only one."""
    turns: dict[str, int] = {}

    def turn(it: Annotation) -> int:
        turns[it.file] = turns.get(it.file, 0) + 1
        return turns[it.file]

    return sorted(found, key=turn)


def _data(*lines: str) -> str:
    room = _MOST_CHARACTERS // len(lines) - 2
    shown = (line if len(line) <= room else f"{line[:room]}…" for line in map(printable, lines) if line)
    return "%0A".join(line.replace("%", "%25") for line in shown)


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")

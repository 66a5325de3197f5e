"""Results from a climate chamber, as a table. docs/score.md shows one."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from math import isfinite

from tflite_gate.core.errors import GateError
from tflite_gate.core.measurements import Series
from tflite_gate.core.paths import display_path
from tflite_gate.core.text import UnreadableText
from tflite_gate.core.units import count, some
from tflite_gate.data.case import Misfit
from tflite_gate.data.tables import Row, Table, is_number
from tflite_gate.model.files import is_tflite
from tflite_gate.project.settings.samples import CsvSettings
from tflite_gate.runners.thermometer import is_plausible

_NAMES = {
    "runs": ("runs", "total", "total runs", "inferences"),
    "good": ("good", "good runs", "passed", "passes", "ok"),
    "failed": ("failed", "failed runs", "failures", "errors", "bad"),
    "result": ("result", "status", "outcome", "pass"),
    "model": ("model",),
}
_TEMPERATURE = re.compile(r"(?:chamber |ambient )?temp(?:erature)?(?: (.+))?|(celsius|fahrenheit|kelvin)")
_UNIT = re.compile(r"(?:in )?(?:[°º]|deg(?:rees?)?)? ?(c|f|k|celsius|fahrenheit|kelvin)")
_READING = re.compile(r"(.*\d)\s*([^\d\s.,]\D*)?")
_VERDICTS = {
    **dict.fromkeys(("pass", "passed", "ok", "good", "true", "yes", "1"), True),
    **dict.fromkeys(("fail", "failed", "error", "crash", "timeout", "bad", "false", "no", "0"), False),
}
_TOTALS = ("total", "totals", "sum")
_MOST_TITLE_ROWS = 20


def read_chamber(path: str, model_path: str, settings: CsvSettings, encoding: str | None = None) -> Series:
    """Reads one model's results. `settings` are meant for the model's samples, so only their decimal mark is taken."""
    try:
        steps = list(_Sheet(Table(path, CsvSettings(decimal=settings.decimal), encoding)).steps(model_path))
    except OSError as error:
        raise GateError(f"cannot read the chamber file {display_path(path)}: {error.strerror}") from None
    except (Misfit, UnreadableText) as misfit:
        raise GateError(f"the chamber file {display_path(path)}: {misfit}") from None
    failed: Counter[float] = Counter()
    for celsius, runs, good in steps:
        failed[celsius] += runs - good
    total, low, high = sum(runs for _, runs, _ in steps), min(failed), max(failed)
    faults = _by_temperature({celsius: number for celsius, number in sorted(failed.items()) if number})
    return Series(display_path(path), total, total - failed.total(), faults, (low, high), is_imported=True)


def _by_temperature(failed: dict[float, int]) -> dict[str, int]:
    """A ramp has a temperature for every run, too many to list."""
    if len(failed) > 4:
        return {f"failed from {min(failed):g} to {max(failed):g} C": sum(failed.values())}
    return {f"failed at {celsius:g} C": number for celsius, number in failed.items()}


class _Sheet:
    def __init__(self, table: Table) -> None:
        self._table, self._rows = table, table.rows()
        self._header = _find_header(self._rows)
        names = self._header.cells
        kinds = list(map(_kind, names))
        if twice := [cell for cell, kind in zip(names, kinds, strict=True) if kind and kinds.count(kind) > 1]:
            raise Misfit(f"the columns {some(twice)} mean the same: rename all but one")
        self._columns = {kind: position for position, kind in enumerate(kinds) if kind}
        self._counts = [kind for kind in ("runs", "good", "failed") if kind in self._columns]
        if len(self._counts) == 1 or not (self._counts or "result" in self._columns):
            found = some(names, 8)
            raise Misfit(f"its columns are {found}; it needs two of `runs`, `good` and `failed`, or `result` alone")
        self._unit = _unit(names[self._columns["temperature"]]) or "c"

    def steps(self, model_path: str) -> Iterator[tuple[float, int, int]]:
        """Yields each row's temperature, runs and good results."""
        name, has_runs, others = os.path.basename(model_path), False, set()
        for row in self._rows:
            if self._is_decoration(row):
                continue
            if len(row.cells) > len(self._header.cells):
                found, columns = count(len(row.cells), "value"), count(len(self._header.cells), "column")
                raise Misfit(f"line {row.line} has {found}, but the table has {columns}")
            if unit := _UNIT.fullmatch(_words(self._cell(row, "temperature"))):
                self._unit = unit[1][0]  # a row of units under the names
            elif "model" in self._columns and not _is_called(self._cell(row, "model"), model_path):
                others.add(self._cell(row, "model"))
            elif (tally := self._tally(row))[0]:
                has_runs = True
                yield self._celsius(row), *tally
        if not has_runs:
            raise Misfit(f"it has no run of {name}" + (f", only of {some(sorted(others))}" if others else ""))

    def _is_decoration(self, row: Row) -> bool:
        """Tells whether a row repeats the header, or holds dashes or totals."""
        if row.cells == self._header.cells or not "".join(row.cells).strip("-="):
            return True
        temperature = "".join(row.cells[self._columns["temperature"] :][:1])
        first = _words(next(filter(None, row.cells)))
        # A spreadsheet may sum the temperatures too. "all" can also name the devices of a real step.
        return first in _TOTALS or (first == "all" and not _READING.fullmatch(temperature))

    def _cell(self, row: Row, kind: str) -> str:
        position = self._columns[kind]
        if position >= len(row.cells) or not row.cells[position]:
            raise Misfit(f"line {row.line} has nothing under '{self._header.cells[position]}'")
        return row.cells[position]

    def _celsius(self, row: Row) -> float:
        cell = self._cell(row, "temperature")
        reading = _READING.fullmatch(cell)
        unit = _UNIT.fullmatch(_words(reading[2])) if reading and reading[2] else None
        if not reading or not is_number(reading[1]) or (reading[2] and not unit):
            raise Misfit(f"line {row.line}: '{cell}' is not a temperature")
        value = float(self._table.numbers(row.line, [reading[1]])[0])
        celsius = {"c": value, "f": (value - 32) / 1.8, "k": value - 273.15}[unit[1][0] if unit else self._unit]
        if not is_plausible(celsius):
            raise Misfit(f"line {row.line}: no device runs at {celsius:g} C; name the unit, as in `temperature (K)`")
        return round(celsius, 1) + 0.0

    def _tally(self, row: Row) -> tuple[int, int]:
        if not self._counts:
            cell = self._cell(row, "result")
            if (verdict := _VERDICTS.get(re.sub(r"[.,]0+$", "", cell.casefold()))) is None:
                raise Misfit(f"line {row.line}: '{cell}' is not a result; write pass or fail")
            return 1, verdict
        given = {kind: self._count(row, kind) for kind in self._counts}
        runs = given["runs"] if "runs" in given else given["good"] + given["failed"]
        good = given["good"] if "good" in given else runs - given["failed"]
        if not 0 <= good <= runs or given.get("failed", runs - good) != runs - good:
            counts = some(f"{number:,} {kind}" for kind, number in given.items())
            raise Misfit(f"line {row.line}: {counts} do not add up")
        return runs, good

    def _count(self, row: Row, kind: str) -> int:
        cell = self._cell(row, kind)
        # Runs come whole, so the mark in 1,000 or 1.000 is one of thousands.
        if re.fullmatch(r"[1-9]\d{0,2}([,.' \xa0\u202f]\d{3})+([.,]0{1,2})?", cell):
            return int(re.sub(r"[.,]0{1,2}$|\D", "", cell))
        value = float(self._table.numbers(row.line, [cell])[0]) if is_number(cell) else -1.0
        if not (isfinite(value) and value >= 0 and value.is_integer()):
            raise Misfit(f"line {row.line}: '{cell}' is not a number of runs")
        return int(value)


def _find_header(rows: Iterator[Row]) -> Row:
    """Returns the row that names the columns. Titles may stand above it."""
    widest: list[str] = []
    for row in islice(rows, _MOST_TITLE_ROWS):
        kinds = set(map(_kind, row.cells))
        if "temperature" in kinds and len(kinds - {None}) > 1:
            return row
        widest = row.cells if len(row.cells) > len(widest) else widest
    found = f"its columns are {some(widest, 8)}" if widest else "it is empty"
    raise Misfit(f"{found}; it needs `temperature`, with `runs` and `good`, or with `result`")


def _words(cell: str) -> str:
    return " ".join(re.sub(r"[_/()\[\]:]", " ", cell.casefold().replace("℃", "°c").replace("℉", "°f")).split())


def _kind(heading: str) -> str | None:
    words = _words(heading)
    if (named := _TEMPERATURE.fullmatch(words)) and (not named[1] or _unit(heading)):
        return "temperature"
    return next((kind for kind, names in _NAMES.items() if words in names), None)


def _unit(heading: str) -> str | None:
    named = _TEMPERATURE.fullmatch(_words(heading))
    unit = named and _UNIT.fullmatch(named[1] or named[2] or "")
    return unit[1][0] if unit else None


def _is_called(cell: str, model_path: str) -> bool:
    """Tells whether a cell names the model's file, with or without its suffix and its folders."""
    names = (it.replace("\\", "/") for it in (os.path.abspath(model_path), cell))
    path, name = (os.path.splitext(it)[0] if is_tflite(it) else it for it in names)
    return path.endswith("/" + name.removeprefix("./").lstrip("/"))

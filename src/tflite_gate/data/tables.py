"""Text and tables as people and spreadsheets save them."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import IO, NamedTuple
from unicodedata import normalize

import numpy as np

from tflite_gate.core.text import find_encoding, text_lines
from tflite_gate.core.units import trimmed
from tflite_gate.data.arrays import Array
from tflite_gate.data.case import Misfit
from tflite_gate.project.settings.samples import CsvSettings

_DELIMITERS = ";\t|,"
_SNIFFED_LINES, _SNIFFED_CELLS = 30, 16
_SNIFFED_CHARACTERS = 1 << 20
_QUOTED = re.compile('"[^"]*"')
_THOUSANDS = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ",."}
_DECIMALS = {mark: re.compile(rf"[-+]?\d*\{mark}\d+([eE][-+]?\d+)?") for mark in ",."}
_MISSING = re.compile(r"#[A-Z/0]+[!?]|#?N/A|n/a|NA|null")
_PLAIN = str.maketrans({"\u2212": "-", "\xa0": None, "\u202f": None})
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_CONVERTED = re.compile(
    rf"(?=.*\d)([\d\s.,:/%$€£()-]+(e[-+]?\d+|[ap]m)?|[\d\s./-]*{_MONTH}[\d\s.,/-]*)|true|false", re.IGNORECASE
)
# A spreadsheet shows these as they are written. They are class numbers, and the predictions of a regression.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,10})(\.[0-9]*[1-9])?(e[-+][0-9]{2,3})?")
_NAMES = {",": "comma", ".": "point"}


class Row(NamedTuple):
    line: int
    cells: list[str]


def refuse_spreadsheet(stream: IO[bytes]) -> None:
    if stream.read(4) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise Misfit("it is a spreadsheet or an archive, not text: save it as CSV")
    stream.seek(0)


def read_lines(path: str, encoding: str | None) -> Iterator[str]:
    with open(path, "rb") as stream:
        refuse_spreadsheet(stream)
        yield from text_lines(stream, encoding)


def spreadsheet_text(name: str) -> str:
    """Returns a name for a CSV cell, after an apostrophe if a spreadsheet would run it or convert it."""
    bare = normalize("NFKC", name).strip()
    is_formula = name.startswith(("\t", "\r", "\n", "'")) or bare.startswith(("=", "+", "-", "@"))
    return f"'{name}" if (is_formula or _CONVERTED.fullmatch(bare)) and not _PLAIN_NUMBER.fullmatch(name) else name


def is_number(cell: str) -> bool:
    try:
        float(_plain(cell).replace(",", "."))
    except ValueError:
        return False
    return "_" not in cell


def is_value(cell: str) -> bool:
    """Tells whether a cell is a number, or a spreadsheet's mark for a missing one. A row with one is never a title."""
    return is_number(cell) or bool(_MISSING.fullmatch(cell))


def _plain(cell: str) -> str:
    """Returns a number with an ASCII minus, and without spaces between thousands."""
    return cell if cell.isascii() else cell.translate(_PLAIN)


class Table:
    """Rows of cells. Empty rows and comments are left out, and so are the empty cells that end a row."""

    def __init__(self, path: str, settings: CsvSettings, encoding: str | None) -> None:
        self._path = path
        with open(path, "rb") as stream:
            refuse_spreadsheet(stream)
            self._encoding = encoding or find_encoding(stream)
        self._delimiter = settings.delimiter or _find_delimiter(self._lines())
        self._decimal = {"point": ".", "comma": ",", None: None}[settings.decimal]

    def rows(self) -> Iterator[Row]:
        lines = self._lines()
        for number, line in lines:
            if re.fullmatch("sep=.", trimmed(line)) or _is_comment(line):
                continue
            cells = self._cells(number, line, lines)
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield Row(number, cells)

    def numbers(self, line: int, cells: list[str]) -> Array:
        joined = " ".join(cells)
        if "," not in joined and "_" not in joined and not (self._may_have_commas() and "." in joined):
            try:
                return np.array(list(map(float, cells)))
            except ValueError:
                pass
        return np.array([self._number(line, cell) for cell in cells])

    def _lines(self) -> Iterator[tuple[int, str]]:
        with open(self._path, "rb") as stream:
            yield from enumerate(text_lines(stream, self._encoding), 1)

    def _cells(self, number: int, line: str, later: Iterator[tuple[int, str]]) -> list[str]:
        if '"' not in line:
            cells = line.split(None if self._delimiter == " " else self._delimiter)
            return cells if line.isascii() and line.isprintable() and " " not in line else list(map(trimmed, cells))

        def lines() -> Iterator[str]:
            yield line + "\n"
            yield from (text + "\n" for _, text in later)
            raise csv.Error("a quote is never closed")

        try:
            return list(map(trimmed, next(csv.reader(lines(), delimiter=self._delimiter, skipinitialspace=True))))
        except csv.Error as error:
            raise Misfit(f"line {number}: {error}") from None

    def _may_have_commas(self) -> bool:
        """Spreadsheets separate with semicolons where the comma marks decimals, and a point thousands."""
        return self._decimal == "," or (self._decimal is None and self._delimiter == ";")

    def _number(self, line: int, cell: str) -> float:
        text = _plain(cell)
        marks = [mark for mark in ",." if mark in text]
        if marks and self._decimal is None and ("," in marks or self._may_have_commas()):
            self._decimal = self._find_decimal()
            if self._decimal is None and is_number(text):
                raise Misfit(
                    f"line {line}: in '{cell}' the {_NAMES[marks[0]]} may mark decimals or thousands: "
                    "set `csv: {decimal: point}` or `csv: {decimal: comma}`"
                )
        decimal = self._decimal or "."
        other = ",."[decimal == ","]
        whole, mark, fraction = text.partition(decimal)
        if _THOUSANDS[other].fullmatch(whole):
            text = whole.replace(other, "") + mark + fraction
        if other in text or not is_number(text):
            what = f"'{cell}' is not a number" if cell else "a cell is empty"
            fix = f"the file's decimal mark is the {_NAMES[decimal]}, so write it with that"
            fix = fix if is_number(text) else "mend it, or leave its column out with `csv: {ignore: COLUMN}`"
            raise Misfit(f"line {line}: {what}; {fix}")
        return float(text.replace(",", "."))

    def _find_decimal(self) -> str | None:
        """Returns the decimal mark of the first number in which that mark cannot separate thousands."""
        for cell in (_plain(cell) for row in self.rows() for cell in row.cells):
            for mark, other in (",.", ".,"):
                whole, _, fraction = cell.partition(mark)
                if fraction.isdecimal() and _THOUSANDS[other].fullmatch(whole):
                    return mark
                if _DECIMALS[mark].fullmatch(cell) and not _THOUSANDS[mark].fullmatch(cell):
                    return mark
        return None


def _is_comment(line: str) -> bool:
    """Comments are those that numpy writes, with a space. `#DIV/0!` is a cell."""
    return line == "#" or line.startswith("# ")


def _find_delimiter(lines: Iterable[tuple[int, str]]) -> str:
    """Each line votes for the mark that splits it into the most numbers, and with more weight the more there are.

    A comma may be a decimal mark, so it loses a tie.
    """
    votes: Counter[str] = Counter()
    characters = 0
    for _, line in islice(((n, line) for n, line in lines if trimmed(line)), _SNIFFED_LINES):
        if declared := re.fullmatch("sep=(.)", line.strip("\r\ufeff ")):
            return declared[1]
        if not _is_comment(line):
            bare = _QUOTED.sub("x", line).strip()
            splits = {mark: bare.split(mark, _SNIFFED_CELLS)[:_SNIFFED_CELLS] for mark in _DELIMITERS if mark in bare}
            if numbers := {mark: sum(map(is_number, cells)) for mark, cells in splits.items()}:
                best = max(numbers, key=numbers.__getitem__)
                votes[best] += 1 + numbers[best]
        if (characters := characters + len(line)) > _SNIFFED_CHARACTERS:
            break
    # Titles have spaces or no delimiter at all, and may outnumber the rows of a short file.
    marked = [mark for mark in _DELIMITERS if votes[mark]]
    return max(marked, key=lambda mark: votes[mark]) if marked else " "

"""Text and tables as people and spreadsheets save them."""

from __future__ import annotations

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from io import TextIOWrapper
from itertools import islice
from typing import IO, NamedTuple

import numpy as np

from tflite_gate.core.units import trimmed
from tflite_gate.data.arrays import Array
from tflite_gate.data.case import Misfit
from tflite_gate.project.settings import CsvSettings

_MARKS = {codecs.BOM_UTF32_LE: "utf-32", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
_SNIFFED_LINES = 30
_SNIFFED_CHARACTERS = 1 << 20
_QUOTED = re.compile('"[^"]*"')
_THOUSANDS = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ",."}
_DECIMALS = {mark: re.compile(rf"[-+]?\d*\{mark}\d+([eE][-+]?\d+)?") for mark in ",."}
_MISSING = re.compile(r"#[A-Z/0]+[!?]|#?N/A|n/a|NA|null")
_PLAIN = str.maketrans({"\u2212": "-", "\xa0": None, "\u202f": None})
_ACCENTS_IN_A_WORD = re.compile(rb"[A-Za-z][\x80-\xff]|[\x80-\xff][A-Za-z]")
_CHINESE_WORD = re.compile(rb"[\xa1-\xfe]{4}")
_NAMES = {",": "comma", ".": "point"}


class Row(NamedTuple):
    line: int
    cells: list[str]


def text_lines(stream: IO[bytes]) -> Iterator[tuple[int, str]]:
    """Numbered lines without their ends, from UTF-8, UTF-16, Windows-1252 or GB2312."""
    head = stream.read(4096)
    stream.seek(0)
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise Misfit("it is a spreadsheet or an archive, not text: save it as CSV")
    encoding = next((name for mark, name in _MARKS.items() if head.startswith(mark)), "utf-8-sig")
    if encoding == "utf-8-sig" and head.count(0) > len(head) // 4:
        encoding = "utf-16-be" if head[::2].count(0) > head[1::2].count(0) else "utf-16-le"
    if encoding == "utf-8-sig" and _is_gb2312(head):
        encoding = "gbk"
    with TextIOWrapper(stream, encoding, errors="surrogateescape") as text:
        for number, line in enumerate(text, 1):
            if not line.isascii() and re.search("[\udc80-\udcff]", line):
                line = line.encode(errors="surrogateescape").decode("cp1252", errors="replace")
            yield number, line.rstrip("\n")


def _is_gb2312(text: bytes) -> bool:
    """Two accents in a row, as in Größe, would also read as a Chinese character."""
    if _ACCENTS_IN_A_WORD.search(text) and not _CHINESE_WORD.search(text):
        return False
    return _can_start(text, "gb2312") and not _can_start(text, "utf-8")


def _can_start(text: bytes, encoding: str) -> bool:
    try:
        codecs.getincrementaldecoder(encoding)().decode(text)
    except UnicodeDecodeError:
        return False
    return True


def is_number(cell: str) -> bool:
    try:
        float(_plain(cell).replace(",", "."))
    except ValueError:
        return False
    return "_" not in cell


def is_value(cell: str) -> bool:
    """A number, or a spreadsheet's mark for one that is missing. Such a row is never a title."""
    return is_number(cell) or bool(_MISSING.fullmatch(cell))


def _plain(cell: str) -> str:
    """With a plain minus, and no spaces between thousands."""
    return cell if cell.isascii() else cell.translate(_PLAIN)


class Table:
    """Rows of cells. Empty rows and comments are left out, and so are the empty cells that end a row."""

    def __init__(self, path: str, settings: CsvSettings) -> None:
        self._path = path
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
            yield from text_lines(stream)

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
        """The mark of the first number in which it cannot be one of thousands."""
        for cell in (_plain(cell) for row in self.rows() for cell in row.cells):
            for mark, other in (",.", ".,"):
                whole, _, fraction = cell.partition(mark)
                if fraction.isdecimal() and _THOUSANDS[other].fullmatch(whole):
                    return mark
                if _DECIMALS[mark].fullmatch(cell) and not _THOUSANDS[mark].fullmatch(cell):
                    return mark
        return None


def _is_comment(line: str) -> bool:
    """As numpy writes them. `#DIV/0!` is a cell."""
    return line == "#" or line.startswith("# ")


def _find_delimiter(lines: Iterable[tuple[int, str]]) -> str:
    """The one that most lines have. A comma may be a decimal mark and a space padding, so they come last."""
    votes: Counter[str] = Counter()
    characters = 0
    for _, line in islice(((n, line) for n, line in lines if trimmed(line)), _SNIFFED_LINES):
        if declared := re.fullmatch("sep=(.)", line.strip("\r\ufeff ")):
            return declared[1]
        if not _is_comment(line):
            bare = _QUOTED.sub("x", line).strip()
            votes[next((mark for mark in ";\t|, " if mark in bare), "\0")] += 1
        if (characters := characters + len(line)) > _SNIFFED_CHARACTERS:
            break
    # Titles have spaces or no delimiter at all, and may outnumber the rows of a short file.
    marked = [mark for mark in ";\t|," if votes[mark]]
    return max(marked, key=lambda mark: votes[mark]) if marked else " "

"""Samples in CSV and other text files. A sample is one row, or several."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from math import prod

import numpy as np

from tflite_gate.core.units import count, some, trimmed
from tflite_gate.data.arrays import Array
from tflite_gate.data.case import Label, Misfit, Reading, Sample, Shape, pin_of, recipe_of
from tflite_gate.data.files import File
from tflite_gate.data.formats import Decoded, Format
from tflite_gate.data.formats.binary import ambiguous_integers, real_values
from tflite_gate.data.tables import Row, Table, is_number, is_value, read_lines
from tflite_gate.model.ports import Port
from tflite_gate.project.settings import Settings

_MOST_TITLE_ROWS = 20
_LABEL_COLUMNS = ("label", "labels", "class", "target")
_INDEX_COLUMNS = ("", "unnamed: 0")


def _samples(file: File, reading: Reading) -> Iterator[Sample]:
    if file.suffix == ".txt" and [port.type for port in reading.ports] == ["string"]:
        yield from _sentences(file, reading)
        return
    columns, settings = Columns(file.path, reading.settings), reading.settings
    positions = _positions(columns, reading)
    meanings = [_meaning(columns, own, port, settings) for own, port in zip(positions, reading.ports, strict=True)]
    heights = {_height(columns, len(own), port, reading) for own, port in zip(positions, reading.ports, strict=True)}
    if len(heights) != 1:
        raise Misfit("its inputs would each take another number of rows: use .npz, or a file for each input")
    height, recipe = heights.pop(), recipe_of(values=settings.input_values)
    rows = columns.rows(is_ragged=height == 1 and -1 in reading.shape(reading.ports[0]))
    while block := list(islice(rows, height)):
        if height and len(block) < height:
            raise Misfit(
                f"{reading.takes(reading.ports[0])}, which is {count(height, 'row')} of {len(positions[0])}, "
                f"but the last sample, from line {block[0].line}, has {len(block):,}"
            )
        stored = [_stored(columns, block, own, port) for own, port in zip(positions, reading.ports, strict=True)]
        try:
            inputs = [
                real_values(array.reshape(reading.shape(port)), port, meaning)
                for array, port, meaning in zip(stored, reading.ports, meanings, strict=True)
            ]
        except Misfit as misfit:
            raise Misfit(f"line {block[0].line}: {misfit}") from None
        yield Sample(inputs, pin_of(*(array.tobytes() for array in stored), recipe=recipe), _label(columns, block))


def _decode(file: File, settings: Settings) -> Iterator[Decoded]:
    """Yields each row as numbers, or as its cells if some are text, with its pin and label."""
    columns = Columns(file.path, settings)
    for row in columns.rows():
        cells = columns.input_cells(row)
        if all(map(is_number, cells)):
            values = columns.table.numbers(row.line, cells)
            yield Decoded(values, pin_of(values.tobytes()), columns.label_of(row))
        else:
            yield Decoded(cells, pin_of(recipe="\0".join(cells)), columns.label_of(row))


def _sentences(file: File, reading: Reading) -> Iterator[Sample]:
    shape = tuple(map(abs, reading.shape(reading.port)))
    if prod(shape) != 1:
        raise Misfit(f"each of its lines is one string, but {reading.takes(reading.port)}")
    for line in read_lines(file.path, reading.settings.encoding):
        if text := trimmed(line).encode():
            yield Sample([np.array(text).reshape(shape)], pin_of(text))


def _positions(columns: Columns, reading: Reading) -> list[list[int]]:
    """Returns the columns of each input."""
    if len(reading.ports) == 1:
        size, is_by_position = prod(reading.shape(reading.port)), columns.label is not None and not columns.header
        if is_by_position and len(columns.inputs) + 1 == size != 2:
            columns.without_label()
        return [columns.inputs]
    positions = [columns.of_port(port) for port in reading.ports]
    if not positions or not all(positions):
        found = f"its columns are {some(columns.header)}" if columns.header else "it has no header"
        raise Misfit(
            f"{found}, but the inputs are {some(port.name for port in reading.ports)}: name each one's columns"
        )
    if spare := [columns.header[n] for n in sorted(set(columns.inputs).difference(*positions))]:
        raise Misfit(f"the model has no input for the column {some(spare)}: list it in `csv: {{ignore: [...]}}`")
    return positions


def _height(columns: Columns, width: int, port: Port, reading: Reading) -> int | None:
    """Returns the number of rows in one sample, or None if it takes all of them."""
    height = _rows_for(width, reading.shape(port))
    if height is not None:
        return height or None
    has_one_more = _rows_for(width - 1, reading.shape(port)) is not None and width > 2
    fix = "; if one is the label, set `labels: {column: first}`, or `last`" if has_one_more else ""
    if columns.header and width > prod(reading.shape(port)) > 0:
        fix = f"; name the label among {some(columns.header, 8)} in `labels: {{column: ...}}`"
        fix += ", and any other that is no input in `csv: {ignore: [...]}`"
    if width == 2 and not fix:
        fix = "; if the comma marks decimals, set `csv: {delimiter: semicolon}`"
    raise Misfit(f"its rows have {count(width, 'value')}, but {reading.takes(port)}{fix}")


def _rows_for(width: int, shape: Shape) -> int | None:
    """A row must be the input's last axes, or a single value. The result is 0 if the input's length is open."""
    sides = [side for side in shape if side != 1] or [1]
    if -1 in sides[1:] or not width:
        return None
    if sides[0] == -1:
        return 0 if width == prod(sides[1:]) else 1 if len(sides) == 1 else None
    return prod(sides) // width if width in (prod(sides[n:]) for n in range(len(sides) + 1)) else None


def _meaning(columns: Columns, positions: list[int], port: Port, settings: Settings) -> str | None:
    """Text has no type, so only a fraction somewhere shows that its values are real."""
    if port.scale is None or settings.input_values:
        return settings.input_values
    if any((_stored(columns, [row], positions, port) % 1).any() for row in columns.rows(is_ragged=True)):
        return "real"
    raise ambiguous_integers("whole numbers only", port)


def _stored(columns: Columns, block: list[Row], positions: list[int], port: Port) -> Array:
    def cells(row: Row) -> list[str]:
        return columns.input_cells(row) if positions is columns.inputs else [row.cells[n] for n in positions]

    if port.type == "string":
        return np.array([cell.encode() for row in block for cell in cells(row)])
    # Adding zero makes -0 and 0 the same input.
    return np.asarray(np.concatenate([columns.table.numbers(row.line, cells(row)) for row in block]) + 0.0)


def _label(columns: Columns, block: list[Row]) -> Label | None:
    if columns.label is not None:
        for row in block:
            if (cell := row.cells[columns.label]) != (first := block[0].cells[columns.label]):
                raise Misfit(f"line {row.line} has the label '{cell}', but its sample began with '{first}'")
    return columns.label_of(block[0])


class Columns:
    """`inputs` are the positions of the columns that are neither the label nor ignored."""

    def __init__(self, path: str, settings: Settings) -> None:
        self.table = Table(path, settings.csv, settings.encoding)
        self.header, self._first_line, self._width = _preamble(self.table, settings.csv.header)
        names = [name.casefold() for name in self.header]
        ignored = {self._position(column) for column in settings.csv.ignore}
        if names and names[0] in _INDEX_COLUMNS:
            ignored.add(0)
        if settings.labels.column is not None:
            self.label = self._position(settings.labels.column)
        else:
            self.label = next((names.index(name) for name in _LABEL_COLUMNS if name in names), None)
        self.inputs = [n for n in range(self._width) if n != self.label and n not in ignored]

    def rows(self, is_ragged: bool = False) -> Iterator[Row]:
        """Rows may differ in length only where they hold nothing but one input's values."""
        is_ragged = is_ragged and len(self.inputs) == self._width and not self.header
        for row in self.table.rows():
            if row.line < self._first_line or row.cells == self.header:
                continue
            if len(row.cells) != self._width and not is_ragged:
                found = count(len(row.cells), "value")
                raise Misfit(f"line {row.line} has {found}, but the table has {count(self._width, 'column')}")
            yield row

    def input_cells(self, row: Row) -> list[str]:
        return row.cells if len(self.inputs) == self._width else [row.cells[n] for n in self.inputs]

    def label_of(self, row: Row) -> Label | None:
        if self.label is None:
            return None
        cell = row.cells[self.label]
        return Label(f"line {row.line}", cell, self.table.numbers(row.line, [cell]) if is_number(cell) else None)

    def of_port(self, port: Port) -> list[int]:
        """Returns the columns called `name`, or `name_0`, `name[1]` and so on, in the file's order."""
        pattern = rf"({re.escape(port.name)}|{re.escape(port.tensor_name)})([_. ]\d+|(\[\d+\])+)?"
        return [n for n in self.inputs if self.header and re.fullmatch(pattern, self.header[n], re.IGNORECASE)]

    def without_label(self) -> None:
        """Makes the label's column an input, for samples that lack the label which the dataset has."""
        assert self.label is not None
        self.inputs, self.label = sorted([*self.inputs, self.label]), None

    def _position(self, column: str) -> int | None:
        """Finds a column by its name, `first`, `last`, or its number from 0. A name that this file lacks is None."""
        names = [name.casefold() for name in self.header]
        if column.casefold() in names and not column.isdecimal():
            return names.index(column.casefold())
        number = {"first": "0", "last": "-1"}.get(column, column)
        if not re.fullmatch("-?[0-9]+", number):
            return None
        if not -self._width <= int(number) < self._width:
            raise Misfit(f"it has {count(self._width, 'column')}, counted from 0, and the config names column {column}")
        return int(number) % self._width


def _preamble(table: Table, has_header: bool | None) -> tuple[list[str], int, int]:
    """Returns the header, the line on which the data begins, and its width. Titles may stand above both."""
    head = list(islice(table.rows(), _MOST_TITLE_ROWS))
    if not head:
        raise Misfit("it holds no row")
    numeric = [row for row in head if _is_data(row.cells)]
    is_lone_header = len(head) == 1 and not numeric and has_header is not False
    if is_lone_header and any(cell.casefold() in _LABEL_COLUMNS for cell in head[0].cells):
        raise Misfit("it holds a header, but no row of values")
    if not numeric:
        start = 1 if has_header and len(head) > 1 else 0
    else:
        # A title may hold a number, such as a date, but it is narrower than the table.
        widest = max(len(row.cells) for row in numeric)
        start = head.index(next(row for row in numeric if len(row.cells) == widest or is_number(row.cells[0])))
    first, above = head[start], head[start - 1].cells if start else []
    # A row of units may stand between the names and the data, and need not fill every column.
    if start > 1 and head[start - 2].line + 2 == first.line and len(head[start - 2].cells) == len(first.cells):
        above = head[start - 2].cells
    is_named = len(above) >= len(first.cells) and not _is_data(above) and (len(above) > 1 or len(first.cells) == 1)
    if not is_named and (has_header or (has_header is None and _counts_columns(first.cells))):
        if has_header is None:
            raise Misfit(
                f"line {first.line} ({some(first.cells, 4)}) may be data, or a header that numbers the columns: "
                "set `csv: {header: true}` or `csv: {header: false}`"
            )
        return first.cells, first.line + 1, len(first.cells)
    if has_header is False or not is_named:
        return [], first.line, len(first.cells)
    return above, first.line, len(above)


def _is_data(cells: Sequence[str]) -> bool:
    return any(map(is_value, cells))


def _counts_columns(cells: Sequence[str]) -> bool:
    """Tells whether the cells count from 0, as in the header that pandas writes for an array."""
    numbers = [cell for cell in cells if is_number(cell)]
    return len(numbers) > 2 and all(cell == str(n) for n, cell in enumerate(numbers))


TABLE = Format(_samples, _decode)

"""The files that hold the samples' labels."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice, zip_longest

import numpy as np

from tflite_gate.checks.accuracy.answers import Answer
from tflite_gate.core.errors import GateError
from tflite_gate.core.paths import display_path
from tflite_gate.core.units import count, some
from tflite_gate.data.case import Label, Misfit
from tflite_gate.data.files import find_files, portable
from tflite_gate.data.formats import opening
from tflite_gate.data.formats.binary import label_of, read_block
from tflite_gate.data.tables import Row, Table, is_number, is_value, read_lines
from tflite_gate.project.settings import Settings
from tflite_gate.project.settings.samples import CsvSettings

_PICTURES = (".png", ".bmp")

_LABEL_HEADINGS = ("label", "labels")
_HEADINGS = (*_LABEL_HEADINGS, "class", "target", "category", "y", "transcript", "text")
_SNIFFED_ROWS = 20
_MOST_FOLDERS = 64


class LabelFile:
    """One file with all labels. They go by the samples' names if it has those, and else by their order."""

    def __init__(self, path: str, names: Sequence[str], settings: Settings) -> None:
        self._path, self._name, self._names = path, display_path(path), names
        self._suffix = os.path.splitext(path)[1].lower()
        self._by_name: dict[str, Label] | None = None
        with reading_labels(path):
            if self._suffix == ".json":
                self._read_json(settings.encoding)
            elif self._suffix != ".npy":
                self._table = Table(path, CsvSettings(decimal=settings.csv.decimal), settings.encoding)
                self._read_names()
        if self._by_name is None and list(names) != sorted(names):
            raise GateError(
                f"{self._name} gives labels in order, but by number and by letter the samples' files sort "
                "differently: put each file's name before its label"
            )

    def attach(self, answers: Iterator[Answer]) -> Iterator[Answer]:
        if self._by_name is not None:
            for answer in answers:
                label = next((self._by_name[key] for key in keys_of(answer) if key in self._by_name), None)
                if label is None:
                    raise GateError(f"{self._name} has no label for '{answer.name}': add a row for it")
                yield replace(answer, label=label)
            return
        pairs = zip_longest(answers, self._in_order())
        for done, (sample, label) in enumerate(pairs):
            if sample is None or label is None:
                total = done + 1 + sum(1 for _ in pairs)
                labels, samples = (total, done) if label else (done, total)
                raise GateError(f"{self._name} holds {count(labels, 'label')} for {count(samples, 'sample')}")
            yield replace(sample, label=label)

    def _in_order(self) -> Iterator[Label]:
        with reading_labels(self._path):
            if self._suffix == ".json":
                yield from self._listed
            elif self._suffix == ".npy":
                with open(self._path, "rb") as stream:
                    rows = enumerate(read_block(stream).rows())
                    yield from (label_of(row, f"{self._name}[{number}]") for number, row in rows)
            else:
                yield from (table_label(self._table, [row], self._name) for row in skip_header_rows(self._table.rows()))

    def _read_json(self, encoding: str | None) -> None:
        document = load_json(self._path, encoding)
        if isinstance(document, dict):
            self._by_name = {name_key(key): json_label(it, f"{self._name}, '{key}'") for key, it in document.items()}
        elif isinstance(document, list):
            self._listed = [json_label(value, f"{self._name}[{number}]") for number, value in enumerate(document)]
        else:
            raise Misfit("it must hold a list of labels, or a mapping from the samples' names to theirs")

    def _read_names(self) -> None:
        """Rows that name no sample are titles, or belong to samples that were not chosen."""
        column = self._name_column()
        if column is None:
            return
        known, rows, wanted = self._known_keys(), defaultdict[str, list[Row]](list), None
        for line, cells in self._table.rows():
            if key := known_name(cells[column], known) if column < len(cells) else None:
                others = cells[:column] + cells[column + 1 :]
                rows[key].append(Row(line, others if wanted is None else cells[wanted : wanted + 1]))
            elif not rows:
                wanted = label_column(cells)
        if rows and not any(any(row.cells) for own in rows.values() for row in own):
            raise Misfit("it names the samples, but gives none of them a label")
        self._by_name = {key: table_label(self._table, own, self._name) for key, own in rows.items()}

    def _name_column(self) -> int | None:
        known, hits = self._known_keys(), defaultdict[int, set[str]](set)
        for row in self._table.rows():
            for position, cell in enumerate(row.cells[:4] if len(row.cells) > 1 or not is_number(row.cells[0]) else ()):
                if known_name(cell, known):
                    hits[position].add(cell)
        # A bare name such as `3` or `cat` may just as well be a label, so a column of them must name every sample.
        for position, cells in sorted(hits.items()):
            has_suffix = any(os.path.splitext(cell)[1][1:2].isalpha() for cell in cells)
            if has_suffix or (len(cells) >= len(self._names) and any(len(row.cells) > 1 for row in self._table.rows())):
                return position
        return None

    def _known_keys(self) -> set[str]:
        return {key for name in self._names for key in spellings(name)}


class Sidecars:
    """Each sample's label is the file of the same name: a mask, an array, a transcript or a list of boxes."""

    def __init__(self, source: str, settings: Settings) -> None:
        self._source, self._csv = source, CsvSettings(decimal=settings.csv.decimal)
        self._encoding = settings.encoding
        self._paths: defaultdict[str, list[str]] = defaultdict(list)
        for file in find_files(source):
            self._paths[name_key(os.path.splitext(file.name)[0])].append(file.path)

    def attach(self, answers: Iterator[Answer]) -> Iterator[Answer]:
        for answer in answers:
            paths = next((self._paths[key] for key in keys_of(answer) if key in self._paths), [])
            if len(paths) != 1:
                found = f"several files, {some(map(os.path.basename, paths))}," if paths else "no file"
                raise GateError(f"the labels {display_path(self._source)} have {found} for '{answer.name}'")
            yield replace(answer, label=self._read(paths[0]))

    def _read(self, path: str) -> Label:
        name, suffix = display_path(path), os.path.splitext(path)[1].lower()
        if not os.path.getsize(path):
            return Label(name, "", np.empty(0))
        with reading_labels(path), open(path, "rb") as stream:
            if suffix in _PICTURES:
                from tflite_gate.data.formats.images import upright

                return Label(name, values=np.asarray(upright(stream.read())), is_picture=True)
            if suffix == ".npy":
                return label_of(np.load(stream), name)
            if suffix == ".json":
                return json_label(load_json(path, self._encoding), name)
            if suffix not in (".txt", ".csv", ".tsv"):
                raise Misfit("a label must be a .png, .bmp, .npy, .json, .csv or .txt file")
            table = Table(path, self._csv, self._encoding)
            return table_label(table, list(skip_header_rows(table.rows())), name)


@contextmanager
def reading_labels(path: str) -> Iterator[None]:
    try:
        with opening(path):
            yield
    except Misfit as misfit:
        raise GateError(f"{display_path(path)}: {misfit}") from None


def skip_header_rows(rows: Iterator[Row]) -> Iterator[Row]:
    """Skips rows of words above numbers. If the labels are words too, it skips only a usual heading."""
    head = list(islice(rows, _SNIFFED_ROWS))
    words = [number for number, row in enumerate(head) if not all(map(is_value, row.cells))]
    for number in words:
        cells = head[number].cells
        if len(cells) == 1 and cells[0].casefold() in _HEADINGS:
            return chain(head[number + 1 :], rows)
        if (column := label_column(cells)) is not None:
            return (Row(row.line, row.cells[column : column + 1]) for row in chain(head[number + 1 :], rows))
    is_above_numbers = words == list(range(len(words))) and len(words) < len(head)
    return chain(head[len(words) if is_above_numbers else 0 :], rows)


def label_column(cells: list[str]) -> int | None:
    """Returns the position of the label's heading, if the cells hold one."""
    return next((position for position, cell in enumerate(cells) if cell.casefold() in _LABEL_HEADINGS), None)


def table_label(table: Table, rows: list[Row], file: str) -> Label:
    cells = [cell for row in rows for cell in row.cells]
    origin = f"{file}, line {rows[0].line}" if rows else file
    if not all(map(is_number, cells)):
        return Label(origin, " ".join(cells))
    numbers = [table.numbers(row.line, row.cells) for row in rows if row.cells]
    is_table = len(numbers) > 1 and len({len(row) for row in numbers}) == 1
    return Label(origin, " ".join(cells), np.stack(numbers) if is_table else np.concatenate([np.empty(0), *numbers]))


def load_json(path: str, encoding: str | None) -> object:
    try:
        return json.loads("\n".join(read_lines(path, encoding)))
    except json.JSONDecodeError as error:
        raise Misfit(f"line {error.lineno} is not valid JSON: {error.msg}") from None
    except RecursionError:
        raise Misfit("its JSON is nested too deeply") from None


def json_label(value: object, origin: str) -> Label:
    items = np.asarray(value, object).ravel().tolist()
    if not all(isinstance(it, (str, int, float)) for it in items):
        raise GateError(f"{origin}: a label must be text, a number or a list of numbers")
    if any(isinstance(it, str) for it in items):  # an array would pad each word to the longest
        return Label(origin, " ".join(map(str, items)))
    values = np.asarray(value)
    return Label(origin, values=values.astype(float) if values.dtype.hasobject else values)


def name_key(name: str) -> str:
    return portable(name).removeprefix("./")


def _tails(key: str) -> list[str]:
    parts = key.rsplit("/", _MOST_FOLDERS)
    return ["/".join(parts[start:]) for start in range(len(parts))]


def known_name(name: str, known: set[str]) -> str | None:
    """Returns the name as the dataset has it. A file of labels may give paths from a folder further up."""
    return next((tail for tail in _tails(name_key(name)) if tail in known or tail.rpartition("[")[0] in known), None)


def spellings(name: str) -> list[str]:
    """Returns a name with and without its folders and its suffix, fullest first."""
    return [spelling for tail in _tails(name) for spelling in (tail, os.path.splitext(tail)[0])]


def keys_of(answer: Answer) -> list[str]:
    return [answer.name, *spellings(answer.file)]

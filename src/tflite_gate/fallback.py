"""Reads the health score that `tflite-gate score --embed` wrote, and chooses between a model and its fallback.

This file needs only the standard library, so that an app can copy it:

    interpreter = Interpreter(model_path=choose_model("model.tflite", "fallback.tflite"))
"""

from __future__ import annotations

import json
import logging
import mmap
import os
import struct
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, TypeVar

__all__ = ["EmbeddedScore", "ScoreError", "choose_model", "read_score"]

METADATA_NAME = "tflite_gate_score"
FORMAT_VERSION = 1

_Path = TypeVar("_Path", bound="str | os.PathLike[str]")

# The fields' numbers in the TFLite schema.
_OPERATOR_CODES, _SUBGRAPHS, _BUFFERS, _METADATA = 1, 2, 4, 6  # Model
_TENSORS, _OPERATORS = 0, 3  # SubGraph
_SHAPE, _TYPE, _BUFFER, _QUANTIZATION = 0, 1, 2, 4  # Tensor
_SCALE, _ZERO_POINT = 2, 3  # QuantizationParameters
_CODE_INDEX, _INPUTS, _OUTPUTS = 0, 1, 2  # Operator
_OLD_BUILTIN, _CUSTOM_NAME, _BUILTIN = 0, 1, 3  # OperatorCode
_DATA, _OFFSET, _SIZE = 0, 1, 2  # Buffer
_NAME, _CONTENT = 0, 1  # Metadata


class ScoreError(ValueError):
    """The file is not a model, or its score is damaged, stale or of a newer format."""


@dataclass(frozen=True)
class EmbeddedScore:
    """A model's score and its parts, each from 0 to 100. A part that was not measured is None, and counted as 0."""

    value: float
    parts: dict[str, float | None]
    weights: dict[str, float]
    runs: int
    celsius: tuple[float, float] | None

    @property
    def is_complete(self) -> bool:
        return all(self.parts[name] is not None for name, weight in self.weights.items() if weight)


def read_score(model: str | os.PathLike[str] | bytes | memoryview) -> EmbeddedScore | None:
    """Returns the score in a model's file or bytes, or None if it has none. Raises ScoreError and OSError."""
    if isinstance(model, (str, os.PathLike)):
        with open(model, "rb") as file:
            is_empty = not os.fstat(file.fileno()).st_size
            model = b"" if is_empty else memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    root = _root(model)
    for entry in root.tables(_METADATA):
        if entry.vector(_NAME) == METADATA_NAME.encode():
            return _parse(bytes(_content(_item(root.tables(_BUFFERS), entry.number(_CONTENT)))), model)
    return None


def choose_model(model: _Path, fallback: _Path, minimum: float = 85) -> _Path:
    """Returns `model` if its score is complete, current and at least `minimum`, and otherwise `fallback`.

    The reason for a fallback is logged as a warning.
    """
    try:
        score = read_score(model)
    except (OSError, ScoreError) as error:
        reason = str(error)
    else:
        if score is None:
            reason = "it has no score"
        elif not score.is_complete:
            reason = "a part of its score was not measured"
        elif score.value >= minimum:
            return model
        else:
            reason = f"its score of {score.value:g} is under {minimum:g}"
    logging.getLogger(__name__).warning("using %s in place of %s: %s", fallback, model, reason)
    return fallback


def weights_digest(model: bytes | memoryview) -> str:
    """Returns a SHA-256 of the tensors and the graph's structure. It ignores names, metadata and the file's layout."""
    root, digest = _root(model), sha256()
    buffers, codes = root.tables(_BUFFERS), root.tables(_OPERATOR_CODES)

    def add(number: int, *vectors: bytes | memoryview) -> None:
        digest.update(struct.pack(f"<{1 + len(vectors)}q", number, *map(len, vectors)))
        for vector in vectors:
            digest.update(vector)

    for graph in root.tables(_SUBGRAPHS):
        add(len(graph.tables(_TENSORS)), graph.vector(_INPUTS, 4), graph.vector(_OUTPUTS, 4))
        for tensor in graph.tables(_TENSORS):
            index, steps = tensor.number(_BUFFER), tensor.table(_QUANTIZATION)
            values = _content(_item(buffers, index)) if index else b""
            scales, zeros = (steps.vector(_SCALE, 4), steps.vector(_ZERO_POINT, 8)) if steps else (b"", b"")
            add(tensor.number(_TYPE, "b"), tensor.vector(_SHAPE, 4), values, scales, zeros)
        for operator in graph.tables(_OPERATORS):
            code = _item(codes, operator.number(_CODE_INDEX))
            builtin = max(code.number(_OLD_BUILTIN, "b"), code.number(_BUILTIN, "i"))
            add(builtin, code.vector(_CUSTOM_NAME), operator.vector(_INPUTS, 4), operator.vector(_OUTPUTS, 4))
    return digest.hexdigest()


def _parse(content: bytes, model: bytes | memoryview) -> EmbeddedScore:
    try:
        fields = json.loads(content)
        if (version := fields["version"]) > FORMAT_VERSION:
            raise ScoreError(
                f"the score has format version {version}, and this reader knows up to {FORMAT_VERSION}: "
                "update tflite-gate, or your copy of fallback.py"
            )
        weights = {name: float(weight) for name, weight in fields["weights"].items()}
        parts = {name: None if fields["parts"][name] is None else _points(fields["parts"][name]) for name in weights}
        celsius = fields["celsius"] and (float(fields["celsius"][0]), float(fields["celsius"][1]))
        score = EmbeddedScore(_points(fields["score"]), parts, weights, int(fields["runs"]), celsius)
        digest = fields["sha256"]
    except ScoreError:
        raise
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise ScoreError(f"the score is damaged ({type(error).__name__}: {error})") from None
    if digest != weights_digest(model):
        raise ScoreError("the score is stale: it was measured on other weights")
    return score


def _points(value: Any) -> float:
    if not 0 <= value <= 100:
        raise ValueError(f"{value} is not 0 to 100")
    return float(value)


def _root(model: bytes | memoryview) -> _Table:
    data = memoryview(model)
    if bytes(data[4:8]) != b"TFL3":
        raise ScoreError("the file is not a .tflite model")
    return _Table(data, _number(data, 0))


def _content(buffer: _Table) -> memoryview:
    offset = buffer.number(_OFFSET, "Q")  # from 2 on, the bytes lie after the flatbuffer
    return _span(buffer.data, offset, buffer.number(_SIZE, "Q")) if offset > 1 else buffer.vector(_DATA)


def _item(tables: list[_Table], index: int) -> _Table:
    if index >= len(tables):
        raise ScoreError(f"the model is damaged: it refers to item {index} of {len(tables)}")
    return tables[index]


def _span(data: memoryview, start: int, size: int) -> memoryview:
    if start < 0 or start + size > len(data):
        raise ScoreError("the model is cut short or damaged")
    return data[start : start + size]


def _number(data: memoryview, position: int, code: str = "I") -> int:
    return int(struct.unpack("<" + code, _span(data, position, struct.calcsize("<" + code)))[0])


@dataclass(frozen=True)
class _Table:
    """A FlatBuffers table. An absent field reads as 0, None or empty."""

    data: memoryview
    position: int

    def number(self, field: int, code: str = "I") -> int:
        position = self._find(field)
        return position and _number(self.data, position, code)

    def table(self, field: int) -> _Table | None:
        position = self._follow(field)
        return _Table(self.data, position) if position else None

    def vector(self, field: int, width: int = 1) -> memoryview:
        position = self._follow(field)
        return _span(self.data, position + 4, _number(self.data, position) * width if position else 0)

    def tables(self, field: int) -> list[_Table]:
        start, offsets = self._follow(field) + 4, struct.iter_unpack("<I", self.vector(field, 4))
        return [_Table(self.data, start + 4 * n + offset) for n, (offset,) in enumerate(offsets)]

    def _follow(self, field: int) -> int:
        position = self._find(field)
        return position and position + _number(self.data, position)

    def _find(self, field: int) -> int:
        vtable, slot = self.position - _number(self.data, self.position, "i"), 4 + 2 * field
        offset = _number(self.data, vtable + slot, "H") if slot < _number(self.data, vtable, "H") else 0
        return offset and self.position + offset

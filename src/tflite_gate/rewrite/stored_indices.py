"""The metadata that refers to a ModelT's operators, tensors or subgraphs by their places, which an edit changes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tflite_gate.core.errors import GateError
from tflite_gate.model.flatbuffer import FlatBuffer, OutOfBounds, TableType, TooLarge
from tflite_gate.model.graph import Model
from tflite_gate.model.metadata import METADATA_NAME
from tflite_gate.targets.arena.micro import OFFLINE_PLAN_NAME, offline_plan
from tflite_gate.targets.arena.plan import UNPLACED

# Varints: the version, the number of subgraphs, and for each the number of its edges and their ends, zigzag-encoded.
_CONTROL_DEPENDENCIES, _VERSION = "model_control_dependencies", 1
_TASK_METADATA = TableType("subgraph_metadata:3:*")

# For each SubGraphT, the pairs of OperatorT of which the first must run before the second.
Edges = dict[Any, list[tuple[Any, Any]]]


def control_edges(model: Any) -> Edges:
    if (stored := model.source.metadata.get(_CONTROL_DEPENDENCIES)) is None:
        return {}
    numbers, edges = _read_varints(stored), {}
    try:
        if (next(numbers), next(numbers)) == (_VERSION, len(model.source_operators)):
            for graph, operators in model.source_operators.items():
                by_code = {2 * index: operator for index, operator in enumerate(operators)}
                edges[graph] = [(by_code[next(numbers)], by_code[next(numbers)]) for _ in range(next(numbers))]
            return edges
    except (StopIteration, KeyError):
        pass
    raise GateError(f"the model cannot be rewritten: its metadata '{_CONTROL_DEPENDENCIES}' is damaged, or too new")


def store_control_edges(model: Any, edges: Edges) -> None:
    if not edges:
        return
    numbers = [_VERSION, len(model.subgraphs)]
    for graph in model.subgraphs:
        places = {operator: index for index, operator in enumerate(graph.operators)}
        ends = [operator for edge in edges.get(graph, ()) for operator in edge]
        if not all(operator in places for operator in ends):
            raise GateError(f"an operator cannot be replaced, since the metadata '{_CONTROL_DEPENDENCIES}' names it")
        numbers += [len(ends) // 2, *(2 * places[operator] for operator in ends)]
    _store(model, _CONTROL_DEPENDENCIES, bytes(_write_varints(numbers)))


def store_offline_plan(model: Any) -> None:
    """Writes the plan that the edit has put in `arena_offsets`, if any."""
    if model.arena_offsets:
        offsets = [model.arena_offsets.get(tensor, UNPLACED) for graph in model.subgraphs for tensor in graph.tensors]
        _store(model, OFFLINE_PLAN_NAME, offline_plan(offsets))


def described_subgraphs(model: Model) -> int:
    """Returns how many subgraphs the Task Library's metadata describes, from the first on."""
    if not (stored := model.metadata.get(METADATA_NAME)):
        return 0
    metadata = FlatBuffer(stored)
    try:
        return len(metadata.vector(metadata.table(metadata.root(), _TASK_METADATA)[0], "I"))
    except (OutOfBounds, TooLarge):
        return 0  # nothing can read it, and `check` says so


def _store(model: Any, name: str, content: bytes) -> None:
    model.buffers.append(schema.BufferT(data=np.frombuffer(content, np.uint8)))
    others = [entry for entry in model.metadata or () if entry.name != name.encode()]
    model.metadata = [*others, schema.MetadataT(name=name.encode(), buffer=len(model.buffers) - 1)]


def _read_varints(data: Iterable[int]) -> Iterator[int]:
    number = shift = 0
    for byte in data:
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            yield number
            number = shift = 0


def _write_varints(numbers: Iterable[int]) -> Iterator[int]:
    for number in numbers:
        while number >= 0x80:
            yield number & 0x7F | 0x80
            number >>= 7
        yield number

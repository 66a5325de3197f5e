"""Copies of a model in which one subgraph, or each of its layers, runs on inputs of its own."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from typing import Any

from tflite_gate.model.graph import Model
from tflite_gate.rewrite.unused import drop_unused
from tflite_gate.rewrite.writer import indices, pack, unpack


def alone(model: Model, subgraph: int) -> Model:
    """Returns a subgraph as a model, with no more than it needs."""
    editable = _with_main_graph(model, subgraph)
    drop_unused(editable)
    return pack(editable)


def cut_at(model: Model, subgraph: int, cuts: Sequence[int], outputs: Sequence[int]) -> Model:
    """Returns a subgraph as a model with these outputs. What read a cut tensor reads a new input, after its own."""
    editable = _with_main_graph(model, subgraph)
    graph = editable.subgraphs[0]
    twins = {index: len(graph.tensors) + n for n, index in enumerate(cuts)}
    graph.tensors += [copy(graph.tensors[index]) for index in twins]
    for operator in graph.operators:
        operator.inputs = [twins.get(index, index) for index in indices(operator.inputs)]
    graph.inputs, graph.outputs = [*indices(graph.inputs), *twins.values()], list(outputs)
    return pack(editable)


def _with_main_graph(model: Model, subgraph: int) -> Any:
    editable = unpack(model)
    graphs = editable.subgraphs
    graphs[0], graphs[subgraph] = graphs[subgraph], graphs[0]
    editable.signatureDefs = editable.metadata = editable.metadataBuffer = None
    return editable

"""Drops the operators, tensors, buffers and operator codes of a ModelT that nothing uses, and renumbers the rest."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from tflite_gate.model.graph import CONTROL_FLOW, OMITTED
from tflite_gate.rewrite.writer import indices

_WITH_EFFECTS = {getattr(schema.BuiltinOperator, it) for it in (*CONTROL_FLOW, "CUSTOM", "STABLEHLO_COMPOSITE")}

# A table, and the name of its field that holds an index or a vector of them.
_Reference = tuple[Any, str]


def drop_unused(model: Any) -> None:
    for index, graph in enumerate(model.subgraphs):
        graph.operators = _live_operators(model, graph)
        graph.tensors = _referred_to(graph.tensors, _tensor_references(model, index))
    operators = [(operator, "opcodeIndex") for graph in model.subgraphs for operator in graph.operators]
    model.operatorCodes = _referred_to(model.operatorCodes or [], operators)
    holders = [*(tensor for graph in model.subgraphs for tensor in graph.tensors), *(model.metadata or ())]
    references = [*((it, "buffer") for it in holders), (model, "metadataBuffer")]
    model.buffers = _referred_to(model.buffers, references, always=[0])


def _live_operators(model: Any, graph: Any) -> list[Any]:
    needed, live = set(graph.outputs), []
    for operator in reversed(graph.operators):
        code = model.operatorCodes[operator.opcodeIndex]
        has_state = any(graph.tensors[index].isVariable for index in operator.inputs if index != OMITTED)
        has_effect = (
            has_state or not operator.outputs or max(code.builtinCode, code.deprecatedBuiltinCode) in _WITH_EFFECTS
        )
        if has_effect or not needed.isdisjoint(operator.outputs):
            needed.update(operator.inputs)
            live.append(operator)
    return live[::-1]


def _tensor_references(model: Any, subgraph: int) -> list[_Reference]:
    graph = model.subgraphs[subgraph]
    references = [(graph, "inputs"), (graph, "outputs")]
    references += [(it, field) for it in graph.operators for field in ("inputs", "outputs", "intermediates")]
    for signature in model.signatureDefs or ():
        if signature.subgraphIndex == subgraph:
            references += [(it, "tensorIndex") for it in (*(signature.inputs or ()), *(signature.outputs or ()))]
    for index in _targets(references):
        details = getattr(graph.tensors[index].quantization, "details", None)
        references += [(details, field) for field in ("scales", "zeroPoints") if hasattr(details, field)]
    return references


def _targets(references: Iterable[_Reference]) -> set[int]:
    values = (getattr(table, field) for table, field in references)
    return {index for it in values for index in ([it] if isinstance(it, int) else indices(it))} - {OMITTED}


def _referred_to(items: list[Any], references: Sequence[_Reference], always: Iterable[int] = ()) -> list[Any]:
    """Returns the items that the references name, and points the references at their new places."""
    kept = sorted(_targets(references).union(always))
    places = {OMITTED: OMITTED} | {old: new for new, old in enumerate(kept)}
    for table, field in references:
        if (value := getattr(table, field)) is not None:
            setattr(table, field, places[value] if isinstance(value, int) else [places[it] for it in indices(value)])
    return [items[index] for index in kept]

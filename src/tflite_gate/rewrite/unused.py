"""Ends an edit: drops the parts of a ModelT that nothing uses, and renumbers the rest.

Some indices need no care. Those of debug metadata point into lists that stay whole, an external buffer goes by an id,
and a sparse tensor holds its own. Those inside metadata are the job of `stored_indices`.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from tflite_gate.core.errors import GateError
from tflite_gate.model.graph import OMITTED, RANDOM_OPERATORS, Model
from tflite_gate.rewrite.obstacles import why_uneditable
from tflite_gate.rewrite.stored_indices import (
    control_edges,
    described_subgraphs,
    store_control_edges,
    store_offline_plan,
)
from tflite_gate.rewrite.writer import indices

_WITH_EFFECTS = ("CUSTOM", "DELEGATE", "STABLEHLO_CUSTOM_CALL", "STABLEHLO_RNG_BIT_GENERATOR", *RANDOM_OPERATORS)
_PURE = {code for name, code in vars(schema.BuiltinOperator).items() if name.isupper() and name not in _WITH_EFFECTS}
_CALL_FIELDS = ("SubgraphIndex", "SubgraphIndices", "subgraph", "calledComputations")
_VALIDATION = b"VALIDATION:"  # LiteRT's benchmark of accelerators finds such a subgraph by its name

# A table, and the name of its field that holds an index or a vector of them.
_Reference = tuple[Any, str]


def drop_unused(model: Any) -> None:
    """Raises GateError for a model that would lose something, or whose indices cannot all be kept right."""
    if obstacle := why_uneditable(model.source):
        raise GateError(f"the model cannot be rewritten: {obstacle}")
    edges = control_edges(model)
    for index, graph in enumerate(model.subgraphs):
        graph.operators = _live_operators(model, index)
        graph.tensors = _referred_to(graph.tensors, _tensor_references(model, index))
    _drop_subgraphs(model)
    operators = [(operator, "opcodeIndex") for graph in model.subgraphs for operator in graph.operators]
    model.operatorCodes = _referred_to(model.operatorCodes or [], operators)
    model.buffers = model.buffers or [schema.BufferT()]
    store_control_edges(model, edges)
    store_offline_plan(model)
    holders = [*(tensor for graph in model.subgraphs for tensor in graph.tensors), *(model.metadata or ())]
    references = [*((it, "buffer") for it in holders), (model, "metadataBuffer")]
    model.buffers = _referred_to(model.buffers, references, always=[0])


def operators_with_effects(model: Any, graph: Any) -> set[Any]:
    """Returns the operators that may do more than compute their outputs. They must stay, and stay in their order."""
    state = {n for n, it in enumerate(graph.tensors) if it.isVariable or it.type == schema.TensorType.RESOURCE}
    pure = {
        n for n, it in enumerate(model.operatorCodes or ()) if max(it.builtinCode, it.deprecatedBuiltinCode) in _PURE
    }
    ordered = {operator for edge in control_edges(model).get(graph, ()) for operator in edge}
    return {
        it
        for it in graph.operators
        if it.opcodeIndex not in pure
        or it in ordered
        or not indices(it.outputs)
        or not state.isdisjoint(indices(it.inputs) + indices(it.outputs))
        or any(indices(it.mutatingVariableInputs))
        or _calls(it)
    }


def _live_operators(model: Any, subgraph: int) -> list[Any]:
    graph = model.subgraphs[subgraph]
    effects, live = operators_with_effects(model, graph), []
    needed = _targets([(graph, "outputs"), *_signature_ports(model, subgraph), *_block_parameters(graph.tensors)])
    for operator in reversed(graph.operators):
        if operator in effects or not needed.isdisjoint(indices(operator.outputs)):
            needed.update(indices(operator.inputs))
            live.append(operator)
    return live[::-1]


def _tensor_references(model: Any, subgraph: int) -> list[_Reference]:
    graph = model.subgraphs[subgraph]
    references = [(graph, "inputs"), (graph, "outputs"), *_signature_ports(model, subgraph)]
    references += [(it, field) for it in graph.operators for field in ("inputs", "outputs", "intermediates")]
    seen: set[int] = set()
    added = references
    while fresh := _targets(added) - seen:
        seen |= fresh
        added = _block_parameters(graph.tensors[index] for index in fresh)
        references += added
    return references


def _signature_ports(model: Any, subgraph: int) -> list[_Reference]:
    own = [it for it in model.signatureDefs or () if it.subgraphIndex == subgraph]
    return [(port, "tensorIndex") for it in own for port in (*(it.inputs or ()), *(it.outputs or ()))]


def _block_parameters(tensors: Iterable[Any]) -> list[_Reference]:
    """Blockwise scales and zero points are tensors of their own."""
    details = (getattr(tensor.quantization, "details", None) for tensor in tensors)
    return [(it, field) for it in details if hasattr(it, "scales") for field in ("scales", "zeroPoints")]


def _calls(operator: Any) -> list[_Reference]:
    tables = filter(None, (operator.builtinOptions, operator.builtinOptions2))
    return [(options, field) for options in tables for field in vars(options) if field.endswith(_CALL_FIELDS)]


def _drop_subgraphs(model: Any) -> None:
    if _may_hide_calls(model.source):
        return
    references = [(it, "subgraphIndex") for it in model.signatureDefs or ()]
    roots = {n for n, graph in enumerate(model.subgraphs) if (graph.name or b"")[: len(_VALIDATION)] == _VALIDATION}
    roots.update(range(len(model.subgraphs))[: max(1, described_subgraphs(model.source))])
    seen: set[int] = set()
    fresh = roots | _targets(references)
    while fresh:
        seen |= fresh
        calls = [it for index in fresh for operator in model.subgraphs[index].operators for it in _calls(operator)]
        references += calls
        fresh = _targets(calls) - seen
    model.subgraphs = _referred_to(model.subgraphs, references, always=roots)


def _may_hide_calls(source: Model) -> bool:
    """A custom operator may call a subgraph from options that only it can read, as Flex does by name."""
    named = {*source.entry_graphs(), *(n for _, it in source.operators() for n in it.subgraphs)}
    return len(named) < len(source.subgraphs) and any(it.code.is_custom for _, it in source.operators())


def _targets(references: Iterable[_Reference]) -> set[int]:
    values = (getattr(table, field) for table, field in references)
    return {index for it in values for index in indices([it] if isinstance(it, Integral) else it)} - {OMITTED}


def _referred_to(items: list[Any], references: Sequence[_Reference], always: Iterable[int] = ()) -> list[Any]:
    """Returns the items that the references name, and points the references at their new places."""
    kept = sorted(_targets(references).union(always))
    if kept and not 0 <= kept[0] <= kept[-1] < len(items):
        raise GateError("the model cannot be rewritten: it refers to a buffer or a subgraph that it does not have")
    places = {OMITTED: OMITTED} | {old: new for new, old in enumerate(kept)}
    # Copies of a table may share a part, which must be renumbered only once.
    for table, field in dict.fromkeys(references):
        if isinstance(value := getattr(table, field), Integral):
            setattr(table, field, places[int(value)])
        elif value is not None:
            setattr(table, field, [places[it] for it in indices(value)])
    return [items[index] for index in kept]

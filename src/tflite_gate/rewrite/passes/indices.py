"""Narrows int64 indices, sizes and paddings to int32."""

from __future__ import annotations

from tflite_gate.model.constants import is_quantized
from tflite_gate.rewrite.magnitudes import held_by_int32
from tflite_gate.rewrite.passes import Pass
from tflite_gate.rewrite.passes.islands import runs_in_float
from tflite_gate.rewrite.runnable import retyped, runs, stand_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from tflite_gate.model.graph import Model, Subgraph, Tensor
    from tflite_gate.rewrite.edit import Cursor
    from tflite_gate.rewrite.passes import Site

    # A subgraph's index, and that of a tensor in it.
    _Place = tuple[int, int]

# These work on the width of their operands, or have a kernel for int64 alone.
_NEED_INT64 = ("BITCAST", "WHERE", "HASHTABLE", "RANDOM_", "STABLEHLO_RNG")
_VARIABLES = ("ASSIGN_VARIABLE", "READ_VARIABLE")
# The options that repeat an operand's type.
_TYPE_OPTIONS = ("outputType", "outType", "inDataType", "outDataType", "idxOutType")


def _is_index(tensor: Tensor) -> bool:
    """The bias of a 16x8 layer is int64 too, but has a scale."""
    return tensor.type == "int64" and not is_quantized(tensor)


def _places(graph: Subgraph, indices: Iterable[int]) -> set[_Place]:
    return {(graph.index, index) for index in indices if index >= 0 and _is_index(graph.tensors[index])}


def _bonds(model: Model) -> Iterator[tuple[set[_Place], bool]]:
    """Yields the sets of int64 tensors that must keep one type, each with whether that may be int32."""
    variables: set[_Place] = set()
    for graph, operator in model.operators():
        bond = _places(graph, operator.inputs + operator.outputs)
        for called in (model.subgraphs[n] for n in operator.subgraphs if 0 <= n < len(model.subgraphs)):
            bond |= _places(called, called.inputs + called.outputs)
        if operator.name in _VARIABLES:
            variables |= bond
        elif bond:
            yield bond, not (operator.code.is_custom or operator.name.startswith(_NEED_INT64))
    yield variables, True


def _narrowable(site: Site) -> set[_Place]:
    """Returns the site's int64 tensors and all that are bound to them, or none if one of them needs its width."""
    found = _places(site.graph, (tensor.index for tensor in site.inputs + site.outputs))
    bonds = list(_bonds(site.model)) if found else []
    while touching := [bond for bond in bonds if not found.isdisjoint(bond[0])]:
        if not all(may_narrow for _, may_narrow in touching):
            return set()
        bonds = [bond for bond in bonds if found.isdisjoint(bond[0])]
        found = found.union(*(places for places, _ in touching))
    held = {g: held_by_int32(site.model, site.model.subgraphs[g]) for g in {g for g, _ in found}}
    return (
        found
        if all(index in held[g] and _fits(site.model.subgraphs[g].tensors[index]) for g, index in found)
        else set()
    )


def _fits(tensor: Tensor) -> bool:
    """A constant may be too large even as an index, as the end of a slice often is."""
    if not tensor.is_constant:
        return True
    is_whole = 0 < tensor.nbytes <= len(tensor.data)
    return is_whole and all(-(2**31) <= value < 2**31 for value in tensor.data[: tensor.nbytes].cast("q"))


def _runs_with_int32(site: Site) -> bool:
    if not _narrowable(site):
        return False
    trial = retyped(site, lambda it: stand_in(it, "int32") if _is_index(it) else it)
    return runs(trial) or runs_in_float(trial)


def _to_int32(site: Site, cursor: Cursor) -> None:
    import numpy as np
    from ai_edge_litert.schema_py_generated import TensorType

    places = _narrowable(site)
    for g, index in places:
        graph = site.model.subgraphs[g]
        tensor, own = graph.tensors[index], cursor.edit.at(graph)
        own.graph.tensors[index].type = TensorType.INT32
        if tensor.is_constant:
            own.store(
                index, np.frombuffer(tensor.data, np.int64, tensor.elements).astype(np.int32).reshape(tensor.shape)
            )
    for graph, operator in site.model.operators():
        if not places.isdisjoint(_places(graph, operator.inputs + operator.outputs)):
            options = cursor.edit.at(graph, operator).operator.builtinOptions
            for name in _TYPE_OPTIONS:
                if getattr(options, name, None) == TensorType.INT64:
                    setattr(options, name, TensorType.INT32)


PASSES = (
    Pass(
        "int32-indices",
        "unsafe",
        "narrow int64 indices to int32, in inputs and outputs too",
        ("kernel-type", "kernel-wrong-values", "op-version"),
        _runs_with_int32,
        _to_int32,
    ),
)

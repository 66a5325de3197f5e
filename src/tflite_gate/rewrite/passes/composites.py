"""Puts the decomposition of a STABLEHLO_COMPOSITE in its place."""

from __future__ import annotations

from tflite_gate.model.constants import is_read_alike
from tflite_gate.model.graph import OMITTED
from tflite_gate.rewrite.passes import Pass

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from tflite_gate.model.graph import Model, Operator, Subgraph, Tensor
    from tflite_gate.rewrite.edit import Cursor
    from tflite_gate.rewrite.passes import Site

_COMPOSITE = "STABLEHLO_COMPOSITE"
# Nested composites multiply, and a damaged one may hold itself.
_MOST_OPERATORS = 20_000


def _decomposition(model: Model, composite: Operator) -> Subgraph:
    return model.subgraphs[(composite.subgraphs or [0])[0]]


def _has_an_end(model: Model, composite: Operator) -> bool:
    pending, count = [composite], 0
    while pending and count <= _MOST_OPERATORS:
        operators = _decomposition(model, pending.pop()).operators
        count += len(operators)
        pending += [it for it in operators if it.name == _COMPOSITE]
    return count <= _MOST_OPERATORS


def _are_alike(outer: Sequence[Tensor], body: Subgraph, inner: Sequence[int]) -> bool:
    """The runtime copies bytes between the two sides, and each side reads them by its own parameters."""
    return len(outer) == len(inner) and all(map(is_read_alike, outer, (body.tensors[index] for index in inner)))


def _can_inline(site: Site) -> bool:
    if not (site.operator and site.is_at(_COMPOSITE)) or OMITTED in site.operator.inputs + site.operator.outputs:
        return False
    body = _decomposition(site.model, site.operator)
    return (
        _are_alike(site.inputs, body, body.inputs)
        and _are_alike(site.outputs, body, body.outputs)
        and not any(it.is_variable for it in body.tensors)  # all callers share that state
        and _has_an_end(site.model, site.operator)
    )


def _inline(site: Site, cursor: Cursor) -> None:
    from copy import deepcopy

    assert site.operator
    body = _decomposition(site.model, site.operator)
    copied, tensors = deepcopy(cursor.edit.at(body).graph), cursor.graph.tensors
    places = {OMITTED: OMITTED} | {it.index: len(tensors) + it.index for it in body.tensors}
    tensors += copied.tensors
    places.update(zip(body.inputs, site.operator.inputs, strict=True))
    unclaimed = set(body.producers()) - set(body.inputs)
    for inner, outer in zip(body.outputs, site.outputs, strict=True):
        if inner in unclaimed:
            unclaimed.remove(inner)
            places[inner] = outer.index
        else:  # an input, a constant or another output, which no operator would write there
            shape = outer.shape_signature if outer.shape_signature.count(-1) == 1 else outer.shape
            cursor.add_after("RESHAPE", [places[inner], cursor.constant(shape, "int32")], outer.index)
    for tensor, raw in zip(body.tensors, copied.tensors, strict=True):
        if blocks := tensor.quantization and tensor.quantization.blocks:
            details = raw.quantization.details
            details.scales, details.zeroPoints = places[blocks.scales], places[blocks.zero_points]
    for operator, raw in zip(body.operators, copied.operators, strict=True):
        raw.inputs, raw.outputs = [places[it] for it in operator.inputs], [places[it] for it in operator.outputs]
        raw.intermediates = [places[it] for it in operator.intermediates] or None
        cursor.insert(raw)
    cursor.remove()


PASSES = (
    Pass(
        "composite",
        "safe",
        "replace a composite with its decomposition",
        ("op-unsupported", "op-version", "gpu-fallback"),
        _can_inline,
        _inline,
    ),
)

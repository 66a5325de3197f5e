"""Stores what the model would compute from constants alone."""

from __future__ import annotations

from tflite_gate.rewrite.known import known_in
from tflite_gate.rewrite.passes import REFUSALS, Pass

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container

    from tflite_gate.model.graph import Tensor
    from tflite_gate.rewrite.edit import Cursor
    from tflite_gate.rewrite.passes import Site

_DENSIFIED_TYPES = ("float32", "float16", "int8")
# A target that has DEQUANTIZE may still fail on it by these limits.
_DEQUANTIZING_LIMITS = ("gpu.dequantized_weights", "scales.per_channel")


def _operand(site: Site, limit: str) -> Tensor | None:
    """Returns the input that breaks this limit. A finding names that of its first operator, and the rest are alike."""
    if not (site.finding and site.operator and site.limit == limit):
        return None
    place = site.finding.location
    inputs = site.model.subgraphs[place.subgraph or 0].operators[place.operator or 0].inputs
    return site.graph.input(site.operator, inputs.index(place.tensor)) if place.tensor in inputs else None


def tensors_to_fold(site: Site, known: Container[int]) -> list[int]:
    """Returns the known tensors whose folding answers the finding: the outputs, or an operand that must be constant."""
    if site.outputs and all(it.index in known for it in site.outputs):
        return [it.index for it in site.outputs]
    operand = _operand(site, "operands.non_constant")
    return [operand.index] if operand and operand.index in known else []


def _constants(site: Site) -> list[int]:
    known = known_in(site.job).from_constants(site.graph)
    if site.operator or not site.tensor:
        return tensors_to_fold(site, known)
    # A loader that does not know a type objects to the tensor itself, which goes once nothing reads it.
    readers = [it for it in site.graph.operators if site.tensor.index in it.inputs]
    outputs = [index for it in readers for index in it.outputs]
    return outputs if site.tensor.type == "float16" and known.issuperset(outputs) else []


def _fold(site: Site, cursor: Cursor) -> None:
    cursor.fold(*_constants(site))


def _can_fold(site: Site) -> bool:
    assert site.finding
    is_met = site.finding.rule in REFUSALS or (site.is_at("DEQUANTIZE") and site.limit in _DEQUANTIZING_LIMITS)
    return is_met and bool(_constants(site))


def _is_float16(site: Site) -> bool:
    source = site.inputs[0] if site.is_at("DEQUANTIZE") and site.inputs else site.tensor
    return bool(source and source.type == "float16" and _constants(site))


def _is_sparse(site: Site) -> bool:
    if site.is_at("DENSIFY"):
        return bool(_constants(site))
    weights = _operand(site, "operands.sparse")
    if not (weights and weights.data):
        return False
    dense_bytes = sum(it.nbytes for it in site.graph.tensors if it.sparsity)
    return weights.type in _DENSIFIED_TYPES and dense_bytes <= known_in(site.job).room


def _densify(site: Site, cursor: Cursor) -> None:
    if not (weights := _operand(site, "operands.sparse")):
        _fold(site, cursor)
        return
    dense = cursor.add("DENSIFY", [weights.index], cursor.like(weights.index))
    cursor.graph.tensors[dense].name = weights.name
    cursor.operator.inputs = [dense if it == weights.index else it for it in cursor.operator.inputs]
    cursor.fold(dense)


PASSES = (
    Pass(
        "float16-weights", "safe", "store float16 weights as float32", (*REFUSALS, "tensor-storage"), _is_float16, _fold
    ),
    Pass(
        "sparse-weights",
        "safe",
        "store sparse weights in full",
        (*REFUSALS, "kernel-wrong-values"),
        _is_sparse,
        _densify,
    ),
    Pass(
        "constants",
        "safe",
        "store what is computed from constants alone, such as dequantized weights",
        (*REFUSALS, "kernel-wrong-values", "gpu-refusal"),
        _can_fold,
        _fold,
    ),
)

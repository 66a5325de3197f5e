"""Equals of the operators that pick values: SELECT, ONE_HOT and TOPK_V2."""

from __future__ import annotations

from math import inf

from tflite_gate.rewrite.passes.formulas import (
    Constant,
    Term,
    can_reshape,
    concatenated,
    elementwise,
    known_values,
    quantized_like,
    replacing,
    reshaped,
    scalar,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tflite_gate.model.graph import Tensor
    from tflite_gate.rewrite.passes import Site
    from tflite_gate.rewrite.passes.formulas import Value

_INT32 = 2  # in the schema's TensorType
_DEEPEST_ONE_HOT = 1 << 16
# Each rank costs four operators, and a pass over the scores.
_MOST_RANKS = 10


def _choices(condition: Value, x: Value, y: Value) -> Iterator[Term]:
    """Yields the ways to take x where the condition holds, and y elsewhere. All three broadcast."""
    if condition.type != "bool" or x.type != y.type:
        return
    yield elementwise("SELECT_V2", condition, x, y)
    opposite = elementwise("LOGICAL_NOT", condition)
    sides = ((condition, x), (opposite, y))
    if x.type == "bool":
        yield elementwise("LOGICAL_OR", *(elementwise("LOGICAL_AND", mask, value) for mask, value in sides))
    elif x.type == "int32":  # but no floats: an infinity or a NaN on the side not taken would survive its zero
        masked = (elementwise("MUL", elementwise("CAST", mask, type=x.type), value) for mask, value in sides)
        yield elementwise("ADD", *masked)


def _select(site: Site, condition: Tensor, x: Tensor, y: Tensor) -> Iterator[Term]:
    if condition.shape == x.shape or not condition.shape or condition.elements == x.elements == 1:
        yield from _choices(condition, x, y)
    elif condition.shape == x.shape[:1]:
        # SELECT lays a vector of conditions along the first axis, and broadcasting would lay it along the last.
        ones = (1,) * (len(x.shape) - 1)
        yield from _choices(reshaped(condition, condition.shape + ones, (-1, *ones)), x, y)


def _select_v2(site: Site, condition: Tensor, x: Tensor, y: Tensor) -> Iterator[Term]:
    sizes = {(it.shape, it.shape_signature or it.shape) for it in (condition, x, y) if it.shape or it is not condition}
    if len(sizes) == 1 and condition.type == "bool":
        yield elementwise("SELECT", condition, x, y)
    yield from _choices(condition, x, y)


def _one_hot(site: Site, indices: Tensor, depth: Tensor, on: Tensor, off: Tensor) -> Iterator[Term]:
    """Compares the indices with each position. Rows of an identity matrix would fail on an index out of range."""
    assert site.operator
    rank, depths = len(indices.shape), known_values(site, depth)
    axis = rank if (stated := site.operator.options.get("axis", 0)) == -1 else stated
    if len(depths) != 1 or not (0 < depths[0] <= _DEEPEST_ONE_HOT and 0 <= axis <= rank):
        return
    if indices.type not in ("int32", "int64") or not can_reshape(site, indices):
        return
    shape, signature = ((*it[:axis], 1, *it[axis:]) for it in (indices.shape, indices.shape_signature))
    is_hot = _is_at(reshaped(indices, shape, signature), int(depths[0]), rank - axis)
    if known_values(site, on) + known_values(site, off) == [1, 0] and not quantized_like(on):
        yield elementwise("CAST", is_hot, type=on.type)
    yield from _choices(is_hot, on, off)


def _is_at(indices: Value, size: int, later_axes: int = 0) -> Term:
    positions = Constant(range(size), (size, *(1,) * later_axes), indices.type)
    return elementwise("EQUAL", indices, positions, type="bool")


def _top_k(site: Site, scores: Tensor, k: Tensor) -> Iterator[list[Term]]:
    """Takes the best score k times, and strikes it out. Both operators give a tie to the lower index."""
    ranks, is_quantized = known_values(site, k), quantized_like(scores)
    if len(ranks) != 1 or not scores.shape or not 0 < ranks[0] <= min(_MOST_RANKS, scores.shape[-1]):
        return
    if not (is_quantized or scores.type == "float32") or not can_reshape(site, scores):
        return
    *rows, size = scores.shape
    axis = Constant([len(rows)], (), "int32")
    # Integers have no value to spare for a score that is struck out.
    left: Value = elementwise("DEQUANTIZE", scores, type="float32") if is_quantized else scores
    values, indices = [], []
    for _ in range(int(ranks[0])):
        best = Term("ARG_MAX", (left, axis), tuple(rows), "int32", options=("ArgMaxOptions", {"outputType": _INT32}))
        indices.append(index := reshaped(best, (*rows, 1), (*scores.shape_signature[:-1], 1)))
        kept = ("ReducerOptions", {"keepDims": True})
        values.append(Term("REDUCE_MAX", (left, axis), index.shape, "float32", options=kept))
        left = elementwise("SELECT_V2", _is_at(index, size), scalar(-inf, left), left)
    top, places = (concatenated(it, len(rows)) if it[1:] else it[0] for it in (values, indices))
    yield [elementwise("QUANTIZE", top, type=scores.type) if is_quantized else top, places]


PASSES = (
    replacing(
        "select",
        "replace SELECT and SELECT_V2 with each other, or with masks",
        {"SELECT": (3, _select), "SELECT_V2": (3, _select_v2)},
    ),
    replacing("one-hot", "replace ONE_HOT with a comparison", {"ONE_HOT": (4, _one_hot)}),
    replacing("top-k", f"replace a TOPK_V2 of up to {_MOST_RANKS} with repeated ARG_MAX", {"TOPK_V2": (2, _top_k)}),
)

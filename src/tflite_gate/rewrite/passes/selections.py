"""Equals of the operators that pick values: SELECT, ONE_HOT and TOPK_V2."""

from __future__ import annotations

from functools import partial
from math import inf

from tflite_gate.model.constants import is_quantized
from tflite_gate.model.schema import TENSOR_TYPES
from tflite_gate.rewrite.forms import require
from tflite_gate.rewrite.forms.detours import replacing
from tflite_gate.rewrite.forms.formulas import (
    as_type,
    concatenated,
    elementwise,
    known_integers,
    known_values,
    numbers,
    of_type,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from tflite_gate.model.graph import Tensor
    from tflite_gate.rewrite.forms import Form

    # A way to take x where a condition holds, and y elsewhere.
    Choice = Callable[[Form, Tensor, Tensor, Tensor], Tensor]

_INT32 = TENSOR_TYPES.index("int32")
_MOST_POSITIONS = 1 << 16
# Each rank costs five operators.
_MOST_RANKS = 10


def _by_select(form: Form, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    require(form.sizes(x) == form.sizes(y) and form.sizes(condition) in ([], form.sizes(x)))
    return elementwise(form, "SELECT", condition, x, y)


def _by_select_v2(form: Form, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return elementwise(form, "SELECT_V2", condition, x, y)


def _by_cast(form: Form, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    require(known_values(form, x) + known_values(form, y) == [1, 0] and not is_quantized(x))
    return elementwise(form, "CAST", condition, type=x.type)


def _by_masks(form: Form, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """This is no way for floats: an infinity or a NaN on the side not taken would survive its zero."""
    sides = ((condition, of_type(x, "bool", "int32")), (elementwise(form, "LOGICAL_NOT", condition), y))
    if x.type == "bool":
        return elementwise(form, "LOGICAL_OR", *(elementwise(form, "LOGICAL_AND", *it) for it in sides))
    masked = (elementwise(form, "MUL", elementwise(form, "CAST", mask, type=x.type), value) for mask, value in sides)
    return elementwise(form, "ADD", *masked)


def _select(choose: Choice, form: Form) -> Tensor:
    condition, x, y = form.inputs
    if form.name == "SELECT" and len(condition.shape) == 1 < len(x.shape):
        # SELECT lays a vector of conditions along the first axis, and broadcasting would lay it along the last.
        condition = form.reshape(condition, [*form.sizes(condition), *[1] * (len(x.shape) - 1)])
    return choose(form, condition, x, y)


def _one_hot(choose: Choice, form: Form) -> Tensor:
    """Compares the indices with each position. Rows of an identity matrix would fail on an index out of range."""
    indices, depth, on, off = form.inputs
    sizes, (positions,) = form.sizes(of_type(indices, "int32", "int64")), known_integers(form, depth)
    axis = len(sizes) if (stated := form.options.get("axis", 0)) == -1 else stated
    require(0 < positions <= _MOST_POSITIONS and 0 <= axis <= len(sizes))
    column = form.reshape(indices, [*sizes[:axis], 1, *sizes[axis:]])
    return choose(form, _is_at(form, column, positions, len(sizes) - axis), on, off)


def _is_at(form: Form, indices: Tensor, size: int, later_axes: int = 0) -> Tensor:
    positions = numbers(form, range(size), indices, [size, *[1] * later_axes])
    return elementwise(form, "EQUAL", indices, positions, type="bool")


def _top_k(form: Form) -> list[Tensor]:
    """Takes the best score k times, and strikes it out. Both operators give a tie to the lower index."""
    scores, k = form.inputs
    (ranks,), (*rows, size) = known_integers(form, k), form.sizes(scores)
    require(0 < ranks <= min(_MOST_RANKS, size) and size <= _MOST_POSITIONS and form.outputs[1].type == "int32")
    # Integers have no value to spare for a score that is struck out.
    left = elementwise(form, "DEQUANTIZE", scores, type="float32") if is_quantized(scores) else scores
    axis, struck_out = form.integers([len(rows)]), numbers(form, [-inf], of_type(left, "float32"))
    values: list[Tensor] = []
    indices: list[Tensor] = []
    for _ in range(ranks):
        if indices:
            left = _by_select_v2(form, _is_at(form, indices[-1], size), struck_out, left)
        best = form.add("ARG_MAX", [left, axis], as_type(form.like(left, rows), "int32"), output_type=_INT32)
        indices.append(form.reshape(best, [*rows, 1]))
        values.append(form.add("REDUCE_MAX", [left, axis], form.like(left, [*rows, 1]), keep_dims=True))
    top, places = (concatenated(form, it, len(rows), it[0]) for it in (values, indices))
    return [form.add("QUANTIZE", [top], form.like(form.output)) if is_quantized(scores) else top, places]


_SELECTS = [partial(_select, it) for it in (_by_select_v2, _by_select, _by_masks)]
_ONE_HOTS = [partial(_one_hot, it) for it in (_by_cast, _by_select_v2, _by_masks)]

PASSES = (
    replacing(
        "select",
        "replace SELECT and SELECT_V2 with each other, or with masks",
        {"SELECT": _SELECTS, "SELECT_V2": _SELECTS},
    ),
    replacing("one-hot", "replace ONE_HOT with a comparison", {"ONE_HOT": _ONE_HOTS}),
    replacing("top-k", f"replace a TOPK_V2 of up to {_MOST_RANKS} with repeated ARG_MAX", {"TOPK_V2": [_top_k]}),
)

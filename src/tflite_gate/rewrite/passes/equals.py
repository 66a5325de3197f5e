"""Equals of a wide CONCATENATION, and of simple operators that TFLite Micro or an old runtime lacks."""

from __future__ import annotations

from functools import partial, reduce
from math import inf

from tflite_gate.model.constants import is_quantized, parameters
from tflite_gate.rewrite.forms import require
from tflite_gate.rewrite.forms.detours import replacing
from tflite_gate.rewrite.forms.formulas import concatenated, elementwise, known_integers, known_values, numbers, of_type
from tflite_gate.targets.kernels.operands import MOST_CONCATENATED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.model.graph import Tensor
    from tflite_gate.rewrite.forms import Form

# The reciprocal of a float32 that is nearer to zero would overflow.
_LEAST_DIVISOR = 2.0**-126


def _in_stages(form: Form) -> Tensor:
    parts, axis = form.inputs, form.options.get("axis", 0)
    require(len(parts) > MOST_CONCATENATED)
    while len(parts) > MOST_CONCATENATED:
        groups = (parts[n : n + MOST_CONCATENATED] for n in range(0, len(parts), MOST_CONCATENATED))
        parts = [concatenated(form, group, axis, form.output) for group in groups]
    return form.again(parts)


def _slice(form: Form) -> Tensor:
    x, begin, size = form.inputs
    ranges = {}
    for axis, bounds in enumerate(zip(known_integers(form, begin), known_integers(form, size), x.shape, strict=True)):
        start, length, whole = bounds
        if (start, length) != (0, -1):
            ranges[axis] = range(start, whole if length == -1 else start + length)
            require(start >= 0 and ranges[axis].stop <= whole)
    return form.slice(x, ranges)


def _clamp(low: float, high: float, form: Form) -> Tensor:
    (x,) = form.inputs
    require(all(it.type == "float32" or is_quantized(it) for it in (x, form.output)))
    if is_quantized(x) and parameters(x) != parameters(form.output):
        x = form.add("QUANTIZE", [x], form.like(form.output))
    return elementwise(
        form, "MINIMUM", elementwise(form, "MAXIMUM", x, numbers(form, [low], x)), numbers(form, [high], x)
    )


def _leaky_relu(form: Form) -> Tensor:
    (x,), alpha = form.inputs, form.options.get("alpha", 0)
    leak = elementwise(form, "MUL", x, numbers(form, [alpha], of_type(x, "float32")))
    return elementwise(form, "MAXIMUM" if alpha <= 1 else "MINIMUM", x, leak)


def _hard_swish(form: Form) -> Tensor:
    (x,) = form.inputs
    gate = elementwise(form, "RELU6", elementwise(form, "ADD", x, numbers(form, [3], of_type(x, "float32"))))
    return elementwise(form, "MUL", x, elementwise(form, "MUL", gate, numbers(form, [1 / 6], x)))


def _sign(form: Form) -> Tensor:
    (x,) = form.inputs
    return elementwise(form, "SUB", *(_one_if(form, name, x) for name in ("GREATER", "LESS")))


def _one_if(form: Form, comparison: str, x: Tensor) -> Tensor:
    """Returns 1 where x compares so with zero, and 0 elsewhere."""
    zero = numbers(form, [0], of_type(x, "float32", "int32"))
    return elementwise(form, "CAST", elementwise(form, comparison, x, zero, type="bool"), type=x.type)


def _squared_difference(form: Form) -> Tensor:
    x, y = form.inputs
    difference = elementwise(form, "SUB", of_type(x, "float32"), y)
    return elementwise(form, "MUL", difference, difference)


def _add_n(form: Form) -> Tensor:
    first, *others = form.inputs
    return reduce(partial(elementwise, form, "ADD"), others, of_type(first, "float32", "int32"))


def _divide(form: Form) -> Tensor:
    x, y = form.inputs
    divisors = known_values(form, of_type(y, "float32"))
    require(all(_LEAST_DIVISOR <= abs(it) < inf for it in divisors))
    reciprocals = numbers(form, [1 / it for it in divisors], y, y.shape)
    activation = form.options.get("fused_activation_function", 0)
    return elementwise(form, "MUL", x, reciprocals, fused_activation_function=activation)


def _floor_divide(form: Form) -> Tensor:
    """DIV rounds towards zero, so it is one too high where it leaves a negative remainder."""
    x, y = form.inputs
    require(min(known_integers(form, y)) > 0)
    quotient = elementwise(form, "DIV", x, y)
    remainder = elementwise(form, "SUB", x, elementwise(form, "MUL", quotient, y))
    excess = _one_if(form, "LESS", remainder)
    if form.name == "FLOOR_DIV":
        return elementwise(form, "SUB", quotient, excess)
    return elementwise(form, "ADD", remainder, elementwise(form, "MUL", excess, y))


def _by_dual(dual: str, negate: str, form: Form) -> Tensor:
    x, axes = form.inputs
    opposite = elementwise(form, negate, of_type(x, "bool", "float32"))
    reduced = form.add(dual, [opposite, axes], form.like(form.output), keep_dims=form.options.get("keep_dims", False))
    return elementwise(form, negate, reduced)


PASSES = (
    replacing(
        "wide-concatenation",
        f"concatenate more than {MOST_CONCATENATED} tensors in stages",
        {"CONCATENATION": [_in_stages]},
        "kernel-operand",
    ),
    replacing("slice", "replace SLICE with STRIDED_SLICE", {"SLICE": [_slice]}),
    replacing(
        "activation",
        "write out RELU_0_TO_1, RELU_N1_TO_1, LEAKY_RELU or HARD_SWISH",
        {
            "RELU_0_TO_1": [partial(_clamp, 0, 1)],
            "RELU_N1_TO_1": [partial(_clamp, -1, 1)],
            "LEAKY_RELU": [_leaky_relu],
            "HARD_SWISH": [_hard_swish],
        },
    ),
    replacing(
        "arithmetic",
        "write out SIGN, SQUARED_DIFFERENCE, ADD_N, REDUCE_ANY, REDUCE_MIN or a division by a constant",
        {
            "SIGN": [_sign],
            "SQUARED_DIFFERENCE": [_squared_difference],
            "ADD_N": [_add_n],
            "DIV": [_divide],
            "FLOOR_DIV": [_floor_divide],
            "FLOOR_MOD": [_floor_divide],
            "REDUCE_ANY": [partial(_by_dual, "REDUCE_ALL", "LOGICAL_NOT")],
            "REDUCE_MIN": [partial(_by_dual, "REDUCE_MAX", "NEG")],
        },
    ),
)

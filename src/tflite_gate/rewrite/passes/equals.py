"""Equals of a wide CONCATENATION, and of simple operators that TFLite Micro or an old runtime lacks."""

from __future__ import annotations

from functools import reduce
from math import inf

from tflite_gate.model.constants import parameters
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
    vector,
)
from tflite_gate.targets.kernels.operands import MOST_CONCATENATED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tflite_gate.model.graph import Tensor
    from tflite_gate.rewrite.passes import Site
    from tflite_gate.rewrite.passes.formulas import Value

_BOUNDS = {"RELU_0_TO_1": (0, 1), "RELU_N1_TO_1": (-1, 1)}


def _options(site: Site) -> dict[str, int]:
    return site.operator.options if site.operator else {}


def _in_stages(site: Site, *inputs: Tensor) -> Iterator[Term]:
    output, options = site.outputs[0], _options(site)
    axis, rank = options.get("axis", 0), len(output.shape)
    if len(inputs) <= MOST_CONCATENATED or options.get("fused_activation_function"):
        return
    if not -rank <= axis < rank or any(len(it.shape) != rank for it in inputs):
        return
    parts: list[Value] = [*inputs]
    while len(parts) > MOST_CONCATENATED:
        groups = (parts[n : n + MOST_CONCATENATED] for n in range(0, len(parts), MOST_CONCATENATED))
        parts = [concatenated(it, axis % rank, quantized_like(output)) if it[1:] else it[0] for it in groups]
    yield concatenated(parts, axis % rank)


def _reshape(site: Site, x: Tensor, *axis: Tensor) -> Iterator[Term]:
    output = site.outputs[0]
    if x.elements == output.elements and can_reshape(site, output) and all(it.is_constant for it in axis):
        yield reshaped(x, output.shape, output.shape_signature)


def _slice(site: Site, x: Tensor, begin: Tensor, size: Tensor) -> Iterator[Term]:
    starts, sizes = ([*map(int, known_values(site, it))] if "int" in it.type else [] for it in (begin, size))
    if len(starts) == len(sizes) == len(x.shape) > 0:
        ends = [start + size for start, size in zip(starts, sizes, strict=True)]
        to_the_end = sum(1 << axis for axis, size in enumerate(sizes) if size == -1)
        operands = (x, vector(starts), vector(ends), vector([1] * len(ends)))
        options = ("StridedSliceOptions", {"endMask": to_the_end})
        yield Term("STRIDED_SLICE", operands, site.outputs[0].shape, x.type, options=options)


def _clamp(site: Site, x: Tensor) -> Iterator[Term]:
    assert site.operator
    output, (low, high) = site.outputs[0], _BOUNDS[site.operator.name]
    if x.type == "float32" or (quantized_like(x) and quantized_like(output)):
        is_rescaled = x.type != "float32" and parameters(x) != parameters(output)
        value = Term("QUANTIZE", (x,), x.shape, output.type, output) if is_rescaled else x
        yield elementwise("MINIMUM", elementwise("MAXIMUM", value, scalar(low, output)), scalar(high, output))


def _leaky_relu(site: Site, x: Tensor) -> Iterator[Term]:
    if x.type == "float32":
        alpha = _options(site).get("alpha", 0)
        yield elementwise("MAXIMUM" if alpha <= 1 else "MINIMUM", x, elementwise("MUL", x, scalar(alpha, x)))


def _hard_swish(site: Site, x: Tensor) -> Iterator[Term]:
    if x.type == "float32":
        gate = elementwise("RELU6", elementwise("ADD", x, scalar(3, x)))
        yield elementwise("MUL", x, elementwise("MUL", gate, scalar(1 / 6, x)))


def _sign(site: Site, x: Tensor) -> Iterator[Term]:
    if x.type in ("float32", "int32"):
        tests = (elementwise(name, x, scalar(0, x), type="bool") for name in ("GREATER", "LESS"))
        yield elementwise("SUB", *(elementwise("CAST", it, type=x.type) for it in tests))


def _squared_difference(site: Site, x: Tensor, y: Tensor) -> Iterator[Term]:
    if x.type == "float32":
        difference = elementwise("SUB", x, y)
        yield elementwise("MUL", difference, difference)


def _add_n(site: Site, first: Tensor, *others: Tensor) -> Iterator[Term]:
    if first.type in ("float32", "int32") and others:
        yield reduce(lambda total, it: elementwise("ADD", total, it), others[1:], elementwise("ADD", first, others[0]))


def _divide(site: Site, x: Tensor, y: Tensor) -> Iterator[Term]:
    divisors = known_values(site, y) if x.type == "float32" else []
    # The reciprocal of a number that is nearer to zero would overflow.
    if divisors and all(1e-37 < abs(it) < inf for it in divisors):
        options = ("MulOptions", {"fusedActivationFunction": _options(site).get("fused_activation_function", 0)})
        yield elementwise("MUL", x, Constant([1 / it for it in divisors], y.shape, x.type)).replace(options=options)


def _floor_divide(site: Site, x: Tensor, y: Tensor) -> Iterator[Term]:
    """DIV rounds towards zero, so it is one too high where it leaves a negative remainder."""
    if x.type == "int32" and min(known_values(site, y), default=0) > 0:
        quotient = elementwise("DIV", x, y)
        remainder = elementwise("SUB", x, elementwise("MUL", quotient, y))
        excess = elementwise("CAST", elementwise("LESS", remainder, scalar(0, x), type="bool"), type=x.type)
        if site.is_at("FLOOR_DIV"):
            yield elementwise("SUB", quotient, excess)
        else:
            yield elementwise("ADD", remainder, elementwise("MUL", excess, y))


def _dual_reduction(site: Site, x: Tensor, axes: Tensor) -> Iterator[Term]:
    dual, negate = ("REDUCE_ALL", "LOGICAL_NOT") if site.is_at("REDUCE_ANY") else ("REDUCE_MAX", "NEG")
    if x.type in ("bool", "float32"):
        options = ("ReducerOptions", {"keepDims": _options(site).get("keep_dims", False)})
        reduced = Term(dual, (elementwise(negate, x), axes), site.outputs[0].shape, x.type, options=options)
        yield elementwise(negate, reduced)


PASSES = (
    replacing(
        "wide-concatenation",
        f"concatenate more than {MOST_CONCATENATED} tensors in stages",
        {"CONCATENATION": (None, _in_stages)},
        "kernel-operand",
    ),
    replacing(
        "shape-operator",
        "replace EXPAND_DIMS and SQUEEZE with RESHAPE, and SLICE with STRIDED_SLICE",
        {"EXPAND_DIMS": (2, _reshape), "SQUEEZE": (1, _reshape), "SLICE": (3, _slice)},
    ),
    replacing(
        "activation",
        "write out RELU_0_TO_1, RELU_N1_TO_1, LEAKY_RELU or HARD_SWISH",
        {**dict.fromkeys(_BOUNDS, (1, _clamp)), "LEAKY_RELU": (1, _leaky_relu), "HARD_SWISH": (1, _hard_swish)},
    ),
    replacing(
        "arithmetic",
        "write out SIGN, SQUARED_DIFFERENCE, ADD_N, REDUCE_ANY, REDUCE_MIN or a division by a constant",
        {
            "SIGN": (1, _sign),
            "SQUARED_DIFFERENCE": (2, _squared_difference),
            "ADD_N": (None, _add_n),
            "DIV": (2, _divide),
            **dict.fromkeys(("FLOOR_DIV", "FLOOR_MOD"), (2, _floor_divide)),
            **dict.fromkeys(("REDUCE_ANY", "REDUCE_MIN"), (2, _dual_reduction)),
        },
    ),
)

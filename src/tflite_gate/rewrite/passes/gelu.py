"""Replaces GELU with its tanh approximation, written as x * logistic(x * (a + b * x * x))."""

from __future__ import annotations

from math import pi, sqrt

from tflite_gate.model.graph import INTEGER_RANGES
from tflite_gate.rewrite.passes import NO_KERNEL, Pass
from tflite_gate.rewrite.passes.islands import has_conversion, runs_in_float
from tflite_gate.rewrite.runnable import has_kernel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.rewrite.edit import Cursor
    from tflite_gate.rewrite.passes import Site

# From Hendrycks and Gimpel, "Gaussian Error Linear Units" (2016). The 2 turns their tanh into a logistic.
_A = 2 * sqrt(2 / pi)
_B = _A * 0.044715
_STEPS = 2**15
_LARGEST = 1024  # the square of a larger value overflows within the int16 kernel of MUL


def _arithmetic(site: Site) -> str | None:
    """Returns the type to compute in. Six roundings to int8 would leave little, so int8 is widened to int16."""
    if not site.is_at("GELU") or len(site.inputs) != 1 or len(site.outputs) != 1:
        return None
    (source,), (result,), target = site.inputs, site.outputs, site.target

    def has_steps(type: str) -> bool:
        return all(has_kernel(target, name, type) for name in ("MUL", "ADD", "LOGISTIC"))

    if source.type == result.type == "float32":
        return "float32" if has_steps("float32") else None
    if source.type != result.type or not (source.scale and result.scale) or runs_in_float(site):
        return None  # a float island keeps the target's own GELU, which is nearer
    widenings = (("int8", "int16"), ("int16", "int8")) if source.type == "int8" else ()
    fits = source.type in ("int8", "int16") and source.scale * INTEGER_RANGES[source.type][1] <= _LARGEST
    if fits and has_steps("int16") and all(has_kernel(target, "QUANTIZE", *it) for it in widenings):
        return "int16"
    return "float32" if has_steps("float32") and has_conversion(site, source) and has_conversion(site, result) else None


def _approximate(site: Site, cursor: Cursor) -> None:
    from ai_edge_litert.schema_py_generated import AddOptionsT, MulOptionsT

    (source,), (result,), type = site.inputs, site.outputs, _arithmetic(site)
    is_float, is_converted = type == "float32", type != source.type

    def tensor(limit: float) -> int:
        """In int16 its values saturate at `limit`."""
        new = cursor.like(source.index, type=type)
        return new if is_float else cursor.quantize(new, limit / _STEPS)

    def constant(value: float) -> int:
        if is_float:
            return cursor.constant(value, "float32")
        return cursor.quantize(cursor.constant(_STEPS // 2, "int16"), 2 * value / _STEPS)

    def multiply(left: int, right: int, product: int) -> int:
        return cursor.add("MUL", [left, right], product, MulOptionsT())

    x, y = source.index, result.index
    if is_converted:
        x = cursor.add("DEQUANTIZE" if is_float else "QUANTIZE", [x], tensor(256 * source.scale))
        y = tensor(256 * result.scale)
    # Where x * x saturates, the logistic has long been 0 or 1.
    square = multiply(x, x, tensor(32))
    terms = [multiply(square, constant(_B), tensor(4)), constant(_A)]
    slope = cursor.add("ADD", terms, tensor(4), AddOptionsT(potScaleInt16=is_float))
    multiply(x, cursor.add("LOGISTIC", [multiply(x, slope, tensor(16))], tensor(1)), y)
    if is_converted:
        cursor.add("QUANTIZE", [y], result.index)
    cursor.remove()


PASSES = (
    Pass(
        "gelu",
        "unsafe",
        "replace GELU with its tanh approximation",
        NO_KERNEL,
        _arithmetic,
        _approximate,
    ),
)

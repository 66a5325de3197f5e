"""Equals of a POW whose exponent or base is constant."""

from __future__ import annotations

from math import inf, isfinite, log

from tflite_gate.rewrite.passes.formulas import Constant, elementwise, known_values, replacing, scalar

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tflite_gate.model.graph import Tensor
    from tflite_gate.rewrite.passes import Site
    from tflite_gate.rewrite.passes.formulas import Term, Value

# Each squaring doubles the rounding error.
_LARGEST_EXPONENT = 16


def _power(site: Site, base: Tensor, exponent: Tensor) -> Iterator[Term]:
    exponents, is_float = known_values(site, exponent), base.type == "float32"
    if base.type != exponent.type or not (is_float or base.type == "int32"):
        return
    if len(set(exponents)) == 1 and base.shape == site.outputs[0].shape:
        power = exponents[0]
        if 0 < abs(power) <= _LARGEST_EXPONENT and power % 0.5 == 0 and (is_float or power > 0):
            yield _products(base, power)
    if not is_float:
        return
    # A logarithm has no value for a negative base, and nor has POW unless the exponent is whole.
    if exponents and all(isfinite(it) and it % 1 for it in exponents):
        yield elementwise("EXP", elementwise("MUL", elementwise("LOG", base), exponent))
    if (bases := known_values(site, base)) and all(0 < it < inf for it in bases):
        yield elementwise("EXP", elementwise("MUL", exponent, Constant([*map(log, bases)], base.shape, base.type)))


def _products(x: Value, power: float) -> Term:
    """Returns x to a power that is a multiple of one half, and not zero."""
    if abs(power) == 0.5:
        return elementwise("SQRT" if power > 0 else "RSQRT", x)
    if power == 1:
        return elementwise("MUL", x, scalar(1, x))
    if power < 0:
        return elementwise("DIV", scalar(1, x), _factor(x, -power))
    if rest := power % 1 or power % 2:
        return elementwise("MUL", _factor(x, power - rest), _factor(x, rest))
    root = _factor(x, power / 2)
    return elementwise("MUL", root, root)


def _factor(x: Value, power: float) -> Value:
    return x if power == 1 else _products(x, power)


PASSES = (replacing("power", "replace a constant POW with products, roots or EXP", {"POW": (2, _power)}),)

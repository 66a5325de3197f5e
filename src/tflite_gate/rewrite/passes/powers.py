"""Equals of a POW whose exponent or base is constant."""

from __future__ import annotations

from math import inf, isfinite, log

from tflite_gate.rewrite.forms import require
from tflite_gate.rewrite.forms.detours import replacing
from tflite_gate.rewrite.forms.formulas import elementwise, known_values, numbers, of_type

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.model.graph import Tensor
    from tflite_gate.rewrite.forms import Form

# Each squaring doubles the rounding error.
_LARGEST_EXPONENT = 16


def _by_products(form: Form) -> Tensor:
    base, exponent = form.inputs
    (power,) = set(known_values(form, exponent))
    require(0 < abs(power) <= _LARGEST_EXPONENT and power % 0.5 == 0)
    return _raised(form, of_type(base, "float32", "int32") if power > 0 else of_type(base, "float32"), power)


def _raised(form: Form, x: Tensor, power: float) -> Tensor:
    """Returns x to a power that is a multiple of one half, and not zero."""
    if power == 1:
        return x
    if abs(power) == 0.5:
        return elementwise(form, "SQRT" if power > 0 else "RSQRT", x)
    if power < 0:
        return elementwise(form, "DIV", numbers(form, [1], x), _raised(form, x, -power))
    if rest := power % 1 or power % 2:
        return elementwise(form, "MUL", _raised(form, x, power - rest), _raised(form, x, rest))
    root = _raised(form, x, power / 2)
    return elementwise(form, "MUL", root, root)


def _by_logarithm(form: Form) -> Tensor:
    """A negative base has no logarithm, and has no power either unless the exponent is whole."""
    base, exponent = form.inputs
    require(all(isfinite(it) and it % 1 for it in known_values(form, exponent)))
    logarithm = elementwise(form, "LOG", of_type(base, "float32"))
    return elementwise(form, "EXP", elementwise(form, "MUL", logarithm, exponent))


def _of_constant_base(form: Form) -> Tensor:
    base, exponent = form.inputs
    bases = known_values(form, of_type(base, "float32"))
    require(all(0 < it < inf for it in bases))
    logarithm = numbers(form, [log(it) for it in bases], base, base.shape)
    return elementwise(form, "EXP", elementwise(form, "MUL", exponent, logarithm))


PASSES = (
    replacing(
        "power",
        "replace a constant POW with products, roots or EXP",
        {"POW": [_by_products, _by_logarithm, _of_constant_base]},
    ),
)

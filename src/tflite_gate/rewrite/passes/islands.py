"""Runs in float32 an operator that the target lacks for its integer types. This is the last resort."""

from __future__ import annotations

from tflite_gate.model.constants import is_quantized
from tflite_gate.model.graph import DETECTION
from tflite_gate.rewrite.magnitudes import Magnitudes
from tflite_gate.rewrite.passes import NUMBERS, Pass
from tflite_gate.rewrite.passes.weights import has_shuffled_weights, is_readable
from tflite_gate.rewrite.runnable import has_kernel, retyped, runs, stand_in
from tflite_gate.targets.kernels.choice import tables_for
from tflite_gate.targets.target import LITERT_TARGET

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.model.graph import Tensor
    from tflite_gate.rewrite.edit import Cursor
    from tflite_gate.rewrite.passes import Site

_CONVERSIONS = ("QUANTIZE", "DEQUANTIZE", "CAST", "BITCAST")
_PLAIN_TYPES = ("bool", "int8", "int16", "int32")
_LARGEST_EXACT = 2**24  # beyond this, float32 skips whole numbers


def has_conversion(site: Site, tensor: Tensor) -> bool:
    """Tells whether an input of the site's operator can be turned into float32, or an output made from that."""
    if tensor.is_variable:
        return False
    if tensor.is_constant:
        return is_readable(tensor) if is_quantized(tensor) else tensor.nbytes <= len(tensor.data)
    if is_quantized(tensor) and not tensor.scale:
        return False
    if any(tensor.index == it.index for it in site.outputs):
        return has_kernel(site.target, "QUANTIZE" if tensor.scale else "CAST", "float32", tensor.type)
    return has_kernel(site.target, "DEQUANTIZE" if tensor.scale else "CAST", tensor.type, "float32")


def runs_in_float(site: Site) -> bool:
    if not site.operator or site.is_at(*_CONVERSIONS) or site.operator.subgraphs:
        return False
    if (site.operator.code.is_custom and site.operator.name != DETECTION) or has_shuffled_weights(site):
        return False
    integers = _integer_operands(site)
    if not (integers and all(has_conversion(site, it) for it in integers) and _are_exact_in_float(site, integers)):
        return False
    return runs(retyped(site, lambda it: stand_in(it, "float32") if it in integers else it))


def _are_exact_in_float(site: Site, integers: list[Tensor]) -> bool:
    wide = [it.index for it in integers if it.type == "int32" and not is_quantized(it)]
    return not wide or max(map(Magnitudes(site.model, site.graph).of, wide)) <= _LARGEST_EXACT


def _integer_operands(site: Site) -> list[Tensor]:
    """Returns the operands that hold values, as against indices and sizes."""
    operands = site.inputs + site.outputs
    if quantized := [it for it in operands if is_quantized(it)]:
        return quantized
    assert site.operator
    kernel = tables_for(site.target)[-1].kernel(site.operator.name)
    values: list[int] = []
    for slot in kernel.layout.major_slots if kernel else ():
        indices = site.operator.outputs if slot.is_output else site.operator.inputs
        values += indices[slot.position : None if slot.repeats else slot.position + 1]
    return [it for it in operands if it.index in values and it.type in _PLAIN_TYPES]


def _lacks_integer_kernel(site: Site) -> bool:
    assert site.finding
    if site.finding.rule in ("kernel-quantization", "kernel-wrong-values"):
        # Parameters that no runtime takes are a fault of the model, and float would only hide it.
        is_certain = site.finding.severity == "error" and site.operator
        return bool(is_certain) and runs(site.replace(target=LITERT_TARGET)) and not runs(site) and runs_in_float(site)
    return runs_in_float(site) and not runs(site)


def _surround(site: Site, cursor: Cursor) -> None:
    from tflite_gate.rewrite.requantize import real_values, replace_input

    operator, integers = cursor.operator, {it.index: it for it in _integer_operands(site)}
    converted: dict[int, int] = {}
    for position, index in enumerate(operator.inputs):
        if not (tensor := integers.get(index)):
            continue
        if tensor.is_constant:
            replace_input(cursor, position, real_values(site.graph, tensor))
            continue
        if index not in converted:
            name = "DEQUANTIZE" if tensor.scale else "CAST"
            converted[index] = cursor.add(name, [index], cursor.like(index, type="float32"))
        operator.inputs[position] = converted[index]
    for position, index in enumerate(operator.outputs):
        if tensor := integers.get(index):
            operator.outputs[position] = cursor.like(index, type="float32")
            cursor.add_after("QUANTIZE" if tensor.scale else "CAST", [operator.outputs[position]], index)
    if site.operator and site.operator.options.get("quantized_bias_type"):
        operator.builtinOptions.quantizedBiasType = 0


FLOAT_ISLAND = Pass(
    "float-island",
    "unsafe",
    "run an operator that has no integer kernel in float32, between conversions",
    NUMBERS,
    _lacks_integer_kernel,
    _surround,
)

PASSES = (FLOAT_ISLAND,)

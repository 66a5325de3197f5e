"""Conditions on quantization parameters."""

from __future__ import annotations

from math import log2

from tflite_gate.targets.kernels.node import Breach, keep_in_float

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.model.graph import Tensor
    from tflite_gate.targets.kernels.node import Node

_PROBABILITY = {"int8": (1 / 256, -128), "uint8": (1 / 256, 0), "int16": (1 / 32768, 0)}
_SIGNED_UNIT = {"int8": (1 / 128, 0), "uint8": (1 / 128, 128), "int16": (1 / 32768, 0)}
_FIXED_OUTPUTS = {
    "SOFTMAX": _PROBABILITY,
    "LOGISTIC": _PROBABILITY,
    "TANH": _SIGNED_UNIT,
    "L2_NORMALIZATION": _SIGNED_UNIT,
    "LOG_SOFTMAX": {"int8": (1 / 16, 127), "uint8": (1 / 16, 255)},
}
_ACTIVATION_BOUNDS = {2: 1.0, 3: 6.0}  # RELU_N1_TO_1 and RELU6
_CLAMPS = (1, *_ACTIVATION_BOUNDS)
_POOLING_TOLERANCE = 1e-6
_FIXED_SCALE_TOLERANCE = 0.001
_BIAS_TOLERANCE = 0.02
# Ignoring a parameter that moves values by less than this share of their range is only a warning.
_SLIGHT = 0.2

_CONVERT_AGAIN = "Quantize the model again with the TensorFlow converter, which keeps this rule."
_RECALIBRATE = "The layer saw almost no variation, or far too much: calibrate on representative data, or remove it."
_RESTORE_SCALE = "Give it a scale and a zero point; if a tool edits the model after conversion, mend that tool."
_SYMMETRIC = "Quantize the weights symmetrically, with zero point 0, as the TensorFlow converter does."


def fixed_output(operator: str, input_type: str, output_type: str) -> tuple[float, int] | None:
    """Returns the scale and zero point that the quantization specification prescribes for an operator's output."""
    if operator == "SOFTMAX" and output_type == "int16" != input_type:
        return 1 / 65536, -32768
    return _FIXED_OUTPUTS.get(operator, {}).get(output_type)


def unquantized(node: Node) -> Breach | None:
    majors = node.major_operands()
    for tensor in majors:
        if tensor.quantization and "int" in tensor.type:
            return None
    for tensor in majors:
        if "int" in tensor.type:
            fix = "Quantize the model with a representative dataset, or do this arithmetic in int32 or float32."
            return Breach(f"has no scale on its {tensor.type} {tensor}, but needs one", fix, tensor)
    return None


def _bare(name: str, tensor: Tensor) -> Breach:
    return Breach(f"has no scale on its {tensor.type} {name}, {tensor}, but needs one", _RESTORE_SCALE, tensor)


def no_scale(node: Node, *names: str) -> Breach | None:
    """Finds an operand without a scale, beside others that have one."""
    for name, tensor in node.named(names):
        if not tensor.quantization and any(other.quantization for other in node.major_operands()):
            return _bare(name, tensor)
    return None


def unscaled_activation(node: Node) -> Breach | None:
    if node.output.quantization or node.options.get("fused_activation_function") not in _CLAMPS:
        return None
    return _bare("output", node.output)


def quantized(node: Node) -> Breach | None:
    if node.input.quantization and all(tensor.quantization for tensor in node.major_operands()):
        return Breach(
            f"has a scale on its {node.input.type} {node.input}, but takes only plain integers", _CONVERT_AGAIN
        )
    return None


def zero_point(node: Node, *names: str) -> Breach | None:
    for name, tensor in node.named(names):
        if tensor.zero_point:
            return Breach(
                f"has zero point {tensor.zero_point} on its {tensor.type} {name}, but needs 0", _CONVERT_AGAIN, tensor
            )
    return None


def _equalize(node: Node) -> str:
    """Advises on unequal parameters. Converting again is no remedy: the converter leaves some, as in 16x8 SELECT."""
    return f"{keep_in_float(node.operator)}, or put a QUANTIZE to the output's parameters before the operator."


def _rescaled(node: Node, names: tuple[str, ...], low: float, high: float) -> Breach | None:
    scale = node.output.scale
    for name, tensor in node.named(names):
        if low < abs(tensor.scale - scale) <= high:
            problem = f"has scale {tensor.scale:.9g} on its {name} and {scale:.9g} on its output, but needs them equal"
            is_slight = not (scale and tensor.scale) or abs(tensor.scale / scale - 1) < _SLIGHT
            return Breach(problem, _equalize(node), tensor, is_slight)
    return None


def other_scale(node: Node, *names: str) -> Breach | None:
    return _rescaled(node, names, _POOLING_TOLERANCE, float("inf"))


def nearly_same_scale(node: Node, *names: str) -> Breach | None:
    return _rescaled(node, names, 0, _POOLING_TOLERANCE)


def other_zero_point(node: Node, *names: str) -> Breach | None:
    wanted = node.output.zero_point
    for name, tensor in node.named(names):
        if tensor.zero_point != wanted:
            problem = (
                f"has zero point {tensor.zero_point} on its {name} and {wanted} on its output, but needs them equal"
            )
            is_slight = not (tensor.scale and node.output.scale) or _is_near(tensor, wanted)
            return Breach(problem, _equalize(node), tensor, is_slight)
    return None


def _is_near(tensor: Tensor, wanted: int) -> bool:
    return abs(tensor.zero_point - wanted) < _SLIGHT * (65536 if tensor.type == "int16" else 256)


def unequal_inputs(node: Node) -> Breach | None:
    first = node.input
    for _, tensor in node.named(("inputs",)):
        if (tensor.scale, tensor.zero_point) != (first.scale, first.zero_point):
            problem = (
                f"has inputs with scales {first.scale:.9g} and {tensor.scale:.9g}, zero points {first.zero_point} and"
                f" {tensor.zero_point}, but needs them equal"
            )
            return Breach(problem, "Add the tensors in pairs, with ADD.", tensor)
    return None


def _output_scale(node: Node, low: float, high: float) -> Breach | None:
    output = node.output
    fixed = fixed_output(node.operator.name, node.input.type, output.type)
    if fixed and low < (error := abs(output.scale / fixed[0] - 1)) <= high:
        problem = f"has output scale {output.scale:.9g}, but needs 1/{1 / fixed[0]:.0f} ({fixed[0]:.9g})"
        return Breach(problem, _CONVERT_AGAIN, output, error < _SLIGHT)
    return None


def output_scale(node: Node) -> Breach | None:
    return _output_scale(node, _FIXED_SCALE_TOLERANCE, float("inf"))


def nearly_output_scale(node: Node) -> Breach | None:
    return _output_scale(node, 0, _FIXED_SCALE_TOLERANCE)


def output_zero_point(node: Node) -> Breach | None:
    output = node.output
    fixed = fixed_output(node.operator.name, node.input.type, output.type)
    if fixed and output.zero_point != fixed[1]:
        problem = f"has output zero point {output.zero_point}, but needs {fixed[1]}"
        return Breach(problem, _CONVERT_AGAIN, output, _is_near(output, fixed[1]))
    return None


def softmax_multiplier(node: Node) -> Breach | None:
    product = node.options.get("beta", 1.0) * node.input.scale
    if product * 2**26 > 1:
        return None
    return Breach(
        f"has beta times input scale {product:g}, but needs more than 2^-26 (1.5e-08)", _RECALIBRATE, node.input
    )


def sum_multiplier(node: Node) -> Breach | None:
    """Finds an output scale that is too small. Kernels shift the inputs left, and can only scale the sum down."""
    scale = node.output.scale
    doubled = 2 * max(tensor.scale for tensor in node.inputs_in_role("T"))
    is_wide = node.output.type == "int16"
    if node.operator.name == "SQUARED_DIFFERENCE":
        least = doubled**2 / (1 if is_wide else 2**14)
    else:
        least = doubled / (2**15 if is_wide else 2**20)
    if not 0 < scale <= least or _shifts_only(node):
        return None
    problem = f"has output scale {scale:g}, but for input scale {doubled / 2:g} needs more than {least:g}"
    return Breach(problem, _RECALIBRATE, node.output)


def _exponents(node: Node) -> list[int] | None:
    logs = [log2(tensor.scale) for tensor in node.major_operands() if 0 < tensor.scale < float("inf")]
    return [round(it) for it in logs] if len(logs) == 3 and all(abs(it - round(it)) < 1e-3 for it in logs) else None


def _shifts_only(node: Node) -> bool:
    return (
        node.is_litert
        and node.output.type == "int16"
        and bool(node.options.get("pot_scale_int16") and _exponents(node))
    )


def power_of_two(node: Node) -> Breach | None:
    if node.options.get("pot_scale_int16") and (exponents := _exponents(node)) and max(exponents[:2]) != exponents[2]:
        problem = "has scales 2^{}, 2^{} and 2^{}, but needs the output's to be the larger of the inputs'"
        return Breach(problem.format(*exponents), "Clear the operator's pot_scale_int16 option.", node.output)
    return None


def hard_swish_multiplier(node: Node) -> Breach | None:
    least = node.input.scale / 128
    if 0 < node.output.scale <= least:
        problem = f"has output scale {node.output.scale:g}, but needs more than 1/128 of the input's ({least:g})"
        return Breach(problem, _RECALIBRATE, node.output)
    return None


def _compared_scale(tensors: list[Tensor], needs: str) -> Breach | None:
    for tensor in tensors:
        fix = "Scale the values down before comparing them, or keep the comparison in float32."
        return Breach(f"has input scale {tensor.scale:g}, but needs {needs}", fix, tensor)
    return None


def large_scale(node: Node) -> Breach | None:
    return _compared_scale([tensor for tensor in node.major_operands() if tensor.scale > 1], "less than 1")


def unit_scale(node: Node) -> Breach | None:
    return _compared_scale([tensor for tensor in node.major_operands() if tensor.scale == 1], "one below it")


def activation_range(node: Node) -> Breach | None:
    bound = _ACTIVATION_BOUNDS.get(node.options.get("fused_activation_function", 0))
    if bound and 0 < (scale := node.output.scale) < bound / 2**31:
        problem = f"has output scale {scale:g}, but its activation's bound of {bound:g} needs {bound / 2**31:g} or more"
        return Breach(problem, _RECALIBRATE, node.output)
    return None


def per_channel(node: Node, *names: str) -> Breach | None:
    for name, tensor in node.named(names):
        if tensor.quantization and len(scales := tensor.quantization.scales) > 1:
            scope = "_quantization_for_dense_layers" if node.operator.name == "FULLY_CONNECTED" else ""
            fix = f"Quantize it per tensor: `converter._experimental_disable_per_channel{scope} = True`."
            return Breach(f"has {len(scales)} scales on its {name}, but takes one", fix, tensor)
    return None


def weight_zero_point(node: Node) -> Breach | None:
    weights = node["weights"]
    if weights.zero_point:
        return Breach(f"has zero point {weights.zero_point} on its weights, but needs 0", _SYMMETRIC, weights)
    return None


def channel_zero_point(node: Node) -> Breach | None:
    weights = node["weights"]
    zero_points = weights.quantization.zero_points if weights.quantization else ()
    if len(zero_points) < 2 or not bytes(zero_points).strip(b"\0"):
        return None
    channel = next(n for n, value in enumerate(zero_points) if value)
    problem = f"has zero point {zero_points[channel]} on channel {channel} of its weights, but needs 0"
    return Breach(problem, _SYMMETRIC, weights)


def bias_scale(node: Node) -> Breach | None:
    bias, scale = node.get("bias"), node.output.scale
    product = node.input.scale * node["weights"].scale
    if bias and bias.scale and node["weights"].scale and (breach := no_scale(node, "input", "output")):
        return breach if not scale or bias.scale / scale > _BIAS_TOLERANCE else None
    if bias and product and scale > 0 and abs(product - bias.scale) / scale > _BIAS_TOLERANCE:
        problem = (
            f"has bias scale {bias.scale:g}, but needs input scale times weight scale ({product:g}),"
            f" within 2% of the output scale ({scale:g})"
        )
        return Breach(problem, _CONVERT_AGAIN, bias)
    return None

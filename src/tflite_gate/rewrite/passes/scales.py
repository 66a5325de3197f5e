"""Gives an operator the same values in the scales, or in the width, that its kernel takes."""

from __future__ import annotations

from tflite_gate.model.layers import LAYERS, WEIGHTS
from tflite_gate.rewrite.forms import MOST_VALUES, require, with_scales
from tflite_gate.rewrite.forms.detours import detour
from tflite_gate.rewrite.forms.formulas import requantized
from tflite_gate.targets.kernels.scales import fixed_output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from tflite_gate.model.graph import Tensor
    from tflite_gate.rewrite.forms import Form

# With this multiplier or more, every sum but 0 ends at a limit of 8 bits. XNNPACK's BATCH_MATMUL refuses 255.
_SATURATING = 254.75
_LEAST_NORMAL = 2.0**-126
# These give the same result whether values are clamped to the output's range before them or after.
_PICKS_VALUES = (
    "BATCH_TO_SPACE_ND BROADCAST_TO CONCATENATION DEPTH_TO_SPACE DYNAMIC_UPDATE_SLICE EXPAND_DIMS FILL GATHER "
    "GATHER_ND MAXIMUM MAX_POOL_2D MINIMUM MIRROR_PAD PACK PAD PADV2 REDUCE_MAX REDUCE_MIN RELU6 RESHAPE "
    "RESIZE_NEAREST_NEIGHBOR REVERSE_V2 SELECT SELECT_V2 SLICE SPACE_TO_BATCH_ND SPACE_TO_DEPTH SQUEEZE STRIDED_SLICE "
    "TILE TRANSPOSE"
)


def _requantize(form: Form) -> Tensor:
    if form.name in _PICKS_VALUES.split():
        return form.again([requantized(form, it, form.output) for it in form.inputs])
    require(form.name in ("AVERAGE_POOL_2D", "RESIZE_BILINEAR"))
    result = form.again(form.inputs, form.like(form.inputs[0], form.sizes(form.output)))
    return requantized(form, result, form.output)


def _fixed_output(form: Form) -> Tensor:
    source, output = form.inputs[0], form.output
    fixed = fixed_output(form.name, source.type, output.type)
    # The detour loses no more than a step of the output.
    require(fixed and output.scale >= fixed[0] / 2)
    assert fixed
    return requantized(form, form.again([source], with_scales(form.like(output), fixed[:1], fixed[1:])), output)


def _wide_bias(form: Form) -> Tensor:
    *rest, bias = form.inputs
    wide = form.constant(bias, derive=lambda it: it)
    wide.type = "int64"
    return form.again([*rest, wide], quantized_bias_type=0)


def _with_weights(form: Form, weights: Tensor) -> Tensor:
    first, _, *rest = form.inputs
    return form.again([first, weights, *rest])


def _unpacked_weights(form: Form) -> Tensor:
    require(form.inputs[WEIGHTS].type == "int4")
    return _with_weights(form, form.constant(form.inputs[WEIGHTS], derive=lambda it: it))


def _scale_for_each_channel(form: Form) -> Tensor:
    weights = form.inputs[WEIGHTS]
    require(form.name != "BATCH_MATMUL" and weights.scale_count == 1)
    axis = LAYERS[form.name].channel_axis if form.name in LAYERS else 0
    require((channels := weights.shape[axis]) <= MOST_VALUES)
    repeated = [weights.scale] * channels, [weights.zero_point] * channels
    return _with_weights(form, with_scales(form.constant(weights), *repeated, axis))


def _rescaled(form: Form, constant: Tensor, scales: Sequence[float], axis: int) -> Tensor:
    own = constant.quantization
    zero_points = own.zero_points if own and len(own.zero_points) == len(scales) else [0] * len(scales)
    return with_scales(form.constant(constant), scales, zero_points, axis)


def _bounded_multiplier(form: Form) -> Tensor:
    """Lowers the scales of the weights and the bias alone. The sums stay, and saturate as they did."""
    operands = list(form.inputs)
    position = 2 if form.name == "TRANSPOSE_CONV" else 0
    source, weights, bias = operands[position], operands[1], operands[max(position, 1) + 1 :]
    require(weights.quantization and form.output.type in ("int8", "uint8"))
    assert weights.quantization
    scales = [min(it, _SATURATING * form.output.scale / source.scale) for it in weights.quantization.scales]
    operands[1] = _rescaled(form, weights, scales, weights.quantization.dimension)
    if bias:
        operands[-1] = _rescaled(form, bias[0], [it * source.scale for it in scales], 0)
    return form.again(operands)


def _normal_scales(form: Form) -> Tensor:
    weights = form.inputs[WEIGHTS]
    require(weights.quantization and form.output.type == "float32")
    assert weights.quantization
    scales = [max(it, _LEAST_NORMAL) for it in weights.quantization.scales]
    return _with_weights(form, _rescaled(form, weights, scales, weights.quantization.dimension))


PASSES = (
    detour(
        "requantize",
        "rescale with QUANTIZE where an operator needs the same scale on its inputs and its output",
        "scales.other_scale scales.nearly_same_scale scales.other_zero_point",
        _requantize,
    ),
    detour(
        "fixed-output",
        "give an operator the output scale that its kernel demands, and rescale with QUANTIZE after it",
        "scales.output_scale scales.nearly_output_scale scales.output_zero_point",
        _fixed_output,
    ),
    detour("wide-bias", "widen the int32 bias of a 16x8 layer to int64", "operands.narrow_bias", _wide_bias),
    detour(
        "repeat-scale",
        "repeat the one scale of a layer's weights for each channel",
        "weights.per_tensor weights.grouped_per_tensor weights.packed_per_tensor gpu.one_table_scale",
        _scale_for_each_channel,
    ),
    detour(
        "unpack-weights",
        "store int4 weights as int8",
        "weights.packed weights.packed_per_tensor weights.small_per_channel weights.one_unit weights.odd_rows",
        _unpacked_weights,
    ),
    detour(
        "own-weights",
        "give a layer its own tensor for the weights that it shares",
        "weights.shared",
        lambda form: _with_weights(form, form.constant(form.inputs[WEIGHTS])),
    ),
    detour(
        "bound-multiplier",
        "lower the weights' scales of a layer whose every sum saturates",
        "ratios.large_multiplier",
        _bounded_multiplier,
    ),
    detour("normal-scales", "raise a denormal scale of weights", "ratios.denormal_scale", _normal_scales),
)

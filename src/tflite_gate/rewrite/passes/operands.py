"""Gives an operator the same operands in another form: other scales, a wider type, or a broadcast written out."""

from __future__ import annotations

from tflite_gate.model.graph import INTEGER_RANGES
from tflite_gate.rewrite.form import merged, require, scale_count, with_scales
from tflite_gate.rewrite.passes import Pass
from tflite_gate.rewrite.passes.detours import detour
from tflite_gate.targets.kernels.node import integers
from tflite_gate.targets.kernels.scales import fixed_output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from numpy.typing import NDArray

    from tflite_gate.model.graph import Tensor
    from tflite_gate.rewrite.form import Form
    from tflite_gate.rewrite.passes import Site

# With this multiplier or more, every sum but 0 ends at a limit of 8 bits. XNNPACK's BATCH_MATMUL refuses 255.
_SATURATING = 254.75
_LEAST_NORMAL, _LOWEST_FLOAT = 2.0**-126, -(2 - 2**-23) * 2.0**127
# These give the same result whether values are clamped to the output's range before them or after.
_PICKS_VALUES = (
    "BATCH_TO_SPACE_ND BROADCAST_TO CONCATENATION DEPTH_TO_SPACE DYNAMIC_UPDATE_SLICE EXPAND_DIMS FILL GATHER "
    "GATHER_ND MAXIMUM MAX_POOL_2D MINIMUM MIRROR_PAD PACK PAD PADV2 REDUCE_MAX REDUCE_MIN RELU6 RESHAPE "
    "RESIZE_NEAREST_NEIGHBOR REVERSE_V2 SELECT SELECT_V2 SLICE SPACE_TO_BATCH_ND SPACE_TO_DEPTH SQUEEZE STRIDED_SLICE "
    "TILE TRANSPOSE"
)


def requantized(form: Form, tensor: Tensor, wanted: Tensor) -> Tensor:
    if tensor.type != wanted.type or (tensor.scale, tensor.zero_point) == (wanted.scale, wanted.zero_point):
        return tensor
    require(tensor.scale > 0 and wanted.scale > 0)

    def rescale(values: NDArray[Any]) -> NDArray[Any]:
        steps = (values.astype(float) - tensor.zero_point) * tensor.scale / wanted.scale
        clipped: NDArray[Any] = (steps.round() + wanted.zero_point).clip(*INTEGER_RANGES[wanted.type])
        return clipped

    if tensor.is_constant:
        result = form.constant(tensor, derive=rescale)
    else:
        result = form.add("QUANTIZE", [tensor], form.like(tensor))
    result.quantization = wanted.quantization
    return result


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
    require(form.inputs[1].type == "int4")
    return _with_weights(form, form.constant(form.inputs[1], derive=lambda it: it))


def _scale_for_each_channel(form: Form) -> Tensor:
    weights = form.inputs[1]
    require(form.name != "BATCH_MATMUL" and scale_count(weights) == 1)
    axis = 3 if form.name == "DEPTHWISE_CONV_2D" else 0
    channels = weights.shape[axis]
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
    weights = form.inputs[1]
    require(weights.quantization and form.output.type == "float32")
    assert weights.quantization
    scales = [max(it, _LEAST_NORMAL) for it in weights.quantization.scales]
    return _with_weights(form, _rescaled(form, weights, scales, weights.quantization.dimension))


def _broadcast_to(form: Form, tensor: Tensor, sizes: Sequence[int]) -> Tensor:
    require(min(sizes) > 0)
    if tensor.shape == tuple(sizes):
        return tensor
    if not tensor.is_constant:
        return form.add("BROADCAST_TO", [tensor, form.integers(sizes)], form.like(tensor, sizes))

    def repeat(values: NDArray[Any]) -> NDArray[Any]:
        import numpy as np

        return np.broadcast_to(values, sizes)

    return form.constant(tensor, sizes, repeat)


def _value_for_each_channel(form: Form) -> Tensor:
    channels = form.sizes(form.output)[-1]
    require(channels > 1)
    widened = (_broadcast_to(form, it, [*it.shape[:-1], channels]) if it.elements == 1 else it for it in form.inputs)
    return form.again(list(widened))


def _whole_rows(form: Form) -> Tensor:
    """Repeats a column along the width, which is enough to keep the kernel from skipping rows."""
    width = form.sizes(form.output)[-2]
    columns = [len(it.shape) > 2 and it.shape[-2:] == (1, 1) and it.shape[-3] > 1 for it in form.inputs]
    pairs = zip(form.inputs, columns, strict=True)
    return form.again(
        [_broadcast_to(form, it, [*form.sizes(it)[:-2], width, 1]) if is_column else it for it, is_column in pairs]
    )


def _own_transpose(form: Form) -> Tensor:
    source, weights = form.inputs
    *batch, rows, columns = range(len(source.shape))
    return form.again([form.transpose(source, [*batch, columns, rows]), weights], adj_x=False)


def _second_transpose(form: Form) -> Tensor:
    source, order = map(form.borrow, form.source.producers()[form.operator.inputs[0]].inputs)
    return form.again([form.add("TRANSPOSE", [source, order], form.like(form.inputs[0])), form.inputs[1]])


def _reverse_as_gather(form: Form) -> Tensor:
    source, axes = form.inputs
    require(len(integers(axes)) == 1 and form.sizes(source)[-1] > 0)
    indices = form.integers(range(source.shape[-1])[::-1])
    return form.add("GATHER", [source, indices], form.like(form.output), axis=len(source.shape) - 1)


def _padded_scores(form: Form) -> list[Tensor]:
    """Adds scores that are never picked."""
    scores, count = form.inputs
    *batch, classes = form.sizes(scores)
    require(scores.type == "float32" and classes > 0)
    rows, added = merged(batch), -classes % 4
    paddings = form.integers([0] * 7 + [added], 4, 2)
    image = [form.reshape(scores, [1, 1, rows, classes]), paddings, form.floats([_LOWEST_FLOAT])]
    padded = form.add("PADV2", image, form.like(scores, [1, 1, rows, classes + added]))
    results = [form.like(it, [rows, it.shape[-1]]) for it in form.outputs]
    form.again([form.reshape(padded, [rows, classes + added]), count], *results)
    return results


def _unpacks_weights(site: Site) -> bool:
    limit = site.finding.details.get("limit") if site.finding else None
    return (
        limit in ("gpu.dequantized_weights", "scales.per_channel")
        and site.is_at("DEQUANTIZE")
        and [it.is_constant for it in site.inputs] == [True]
        and len(site.outputs) == 1
        and site.outputs[0].index not in site.graph.outputs
    )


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
        lambda form: _with_weights(form, form.constant(form.inputs[1])),
    ),
    detour(
        "bound-multiplier",
        "lower the weights' scales of a layer whose every sum saturates",
        "ratios.large_multiplier",
        _bounded_multiplier,
    ),
    detour("normal-scales", "raise a denormal scale of weights", "ratios.denormal_scale", _normal_scales),
    detour(
        "repeat-value",
        "repeat a single slope or bound for each channel",
        "networks.shared_alpha networks.merged_clamp",
        _value_for_each_channel,
    ),
    detour("repeat-column", "write out the broadcast of a column", "libraries.column_broadcast", _whole_rows),
    detour(
        "unfuse-transpose",
        "transpose a BATCH_MATMUL's first operand with an operator of its own",
        "libraries.merged_adjoint weights.transposed_input",
        _own_transpose,
    ),
    detour(
        "second-transpose",
        "give each operand of a BATCH_MATMUL its own TRANSPOSE",
        "networks.shared_transpose",
        _second_transpose,
    ),
    detour("reverse-as-gather", "reverse the channels with GATHER", "gpu.reversed_channels", _reverse_as_gather),
    detour("pad-scores", "pad the scores of TOPK_V2 to a multiple of 4", "gpu.ragged_top_k", _padded_scores),
    Pass(
        "dequantized-weights",
        "safe",
        "store weights that the model only dequantizes as float32",
        ("gpu-refusal", "kernel-wrong-values"),
        _unpacks_weights,
        lambda site, cursor: cursor.fold(site.outputs[0].index),
    ),
)

"""Writes dense layers, convolutions and pooling in another way, where a kernel or the GPU fails on the usual one."""

from __future__ import annotations

from tflite_gate.model.graph import ACTIVATIONS
from tflite_gate.model.schema import TENSOR_TYPES
from tflite_gate.rewrite.forms import MOST_VALUES, merged, require, scaled_along
from tflite_gate.rewrite.forms.detours import detour
from tflite_gate.rewrite.forms.formulas import numbers
from tflite_gate.targets.kernels.node import VALID

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from numpy.typing import NDArray

    from tflite_gate.model.graph import Tensor
    from tflite_gate.rewrite.forms import Form

_POINTWISE = {"padding": VALID, "stride_h": 1, "stride_w": 1, "dilation_h_factor": 1, "dilation_w_factor": 1}


def _rows(form: Form, source: Tensor, depth: int) -> int:
    """Returns the number of vectors that a dense layer makes of its input."""
    rows, rest = divmod(merged(form.sizes(source)), depth)
    require(not rest)
    return rows


def _flat_dense(form: Form) -> Tensor:
    source, weights, *bias = form.inputs
    require(form.name == "FULLY_CONNECTED")
    units, depth = weights.shape
    rows = _rows(form, source, depth)
    result = form.like(form.output, [rows, units])
    return form.again([form.reshape(source, [rows, depth]), weights, *bias], result, keep_num_dims=False)


def _dense_as_convolution(form: Form) -> Tensor:
    """Convolutions have had a scale for each channel for years longer than dense layers."""
    source, weights, *bias = form.inputs
    require(
        form.name == "FULLY_CONNECTED" and source.type in ("int8", "int16") and not form.options.get("weights_format")
    )
    units, depth = weights.shape
    rows = _rows(form, source, depth)
    operands = [form.reshape(source, [1, rows, 1, depth]), form.constant(weights, [units, 1, 1, depth]), *bias]
    kept = {"fused_activation_function": form.options.get("fused_activation_function", 0)}
    if source.type == "int16" and bias and bias[0].type == "int32":  # int64 goes without saying, in any version
        kept["quantized_bias_type"] = form.options.get("quantized_bias_type", 0)
    return form.add("CONV_2D", operands, form.like(form.output, [1, rows, 1, units]), **_POINTWISE, **kept)


def _product_as_dense(form: Form) -> Tensor:
    source, weights = form.inputs
    require(form.name == "BATCH_MATMUL" and not form.options["adj_x"] and merged(weights.shape[:-2]) == 1)
    is_transposed, rank = form.options["adj_y"], len(weights.shape)
    units, depth = weights.shape[-2:] if is_transposed else weights.shape[:-3:-1]
    if weights.quantization and weights.scale_count > 1:
        require(weights.quantization.dimension == rank - (2 if is_transposed else 1))
    matrix = form.constant(weights, [units, depth], None if is_transposed else lambda it: it.swapaxes(-1, -2))
    rows = _rows(form, source, depth)
    return form.add(
        "FULLY_CONNECTED",
        [form.reshape(source, [rows, depth]), scaled_along(matrix, 0)],
        form.like(form.output, [rows, units]),
        asymmetric_quantize_inputs=form.options["asymmetric_quantize_inputs"],
    )


def _stride_as_slice(form: Form) -> Tensor:
    source, *rest = form.inputs
    strides = {1: form.options["stride_h"], 2: form.options["stride_w"]}
    taken = form.slice(source, {axis: range(0, source.shape[axis], it) for axis, it in strides.items() if it > 1})
    return form.again([taken, *rest], stride_h=1, stride_w=1)


def _upright(form: Form) -> Tensor:
    """A row and a column lie alike in memory, so only shapes and options change."""
    source, weights, *bias = form.inputs

    def turned(tensor: Tensor) -> list[int]:
        batch, height, width, channels = form.sizes(tensor)
        require(height == 1)
        return [batch, width, height, channels]

    operands = [form.reshape(source, turned(source)), form.constant(weights, turned(weights)), *bias]
    options = _POINTWISE | {"padding": form.options["padding"], "stride_h": form.options["stride_w"]}
    return form.again(operands, form.like(form.output, turned(form.output)), **options)


def _explicit_padding(form: Form) -> Tensor:
    source, weights, *bias = form.inputs
    sizes, widths = form.sizes(source), [0] * 8
    for axis, letter in ((1, "h"), (2, "w")):
        require(sizes[axis] > 0)
        stride, dilation = form.options[f"stride_{letter}"], form.options[f"dilation_{letter}_factor"]
        total = max((weights.shape[axis] - 1) * dilation - (sizes[axis] - 1) % stride, 0)
        widths[2 * axis : 2 * axis + 2] = total // 2, total - total // 2
        sizes[axis] += total
    if any(widths):
        source = form.add("PAD", [source, form.integers(widths, 4, 2)], form.like(source, sizes))
    return form.again([source, weights, *bias], padding=VALID)


def _cropped_transpose_conv(form: Form) -> Tensor:
    """Computes all that the windows reach, with a kernel at least as wide as its stride, and crops that."""
    _, weights, source, *bias = form.inputs
    sizes, crop = form.sizes(form.output), {}
    require(min(sizes) > 0 and not weights.zero_point)
    filters, height, width, depth = weights.shape
    widened = max(width, form.options["stride_w"])
    for axis, stride, window, room in (
        (1, form.options["stride_h"], height, height),
        (2, form.options["stride_w"], width, widened),
    ):
        size, start = sizes[axis], (source.shape[axis] - 1) * stride
        # The kernels take the padding from the output's size, which must therefore suit the input's.
        require(source.shape[axis] == (size - (window if form.options["padding"] == VALID else 1)) // stride + 1)
        before, sizes[axis] = max(start + window - size, 0) // 2, max(start + room, size)
        if sizes[axis] > size:
            crop[axis] = range(before, before + size)

    def widen(values: NDArray[Any]) -> NDArray[Any]:
        import numpy as np

        return np.pad(values, [(0, 0), (0, 0), (0, widened - width), (0, 0)])

    if widened > width:
        weights = form.constant(weights, [filters, height, widened, depth], widen)
    whole = form.again([form.integers(sizes), weights, source, *bias], form.like(form.output, sizes), padding=VALID)
    return form.slice(whole, crop) if crop else whole


def _group_by_group(form: Form) -> Tensor:
    source, weights, *bias = form.inputs
    depth = weights.shape[3]
    groups, rest = divmod(source.shape[3], depth)
    filters, spare = divmod(weights.shape[0], groups)
    require(form.name == "CONV_2D" and not rest and not spare and all(it.shape == weights.shape[:1] for it in bias))

    def share(constant: Tensor, own: slice) -> Tensor:
        return scaled_along(form.constant(constant, [filters, *constant.shape[1:]], lambda it: it[own]), 0, own)

    parts = []
    for n in range(groups):
        channels = form.slice(source, {3: range(n * depth, (n + 1) * depth)})
        constants = [share(it, slice(n * filters, (n + 1) * filters)) for it in (weights, *bias)]
        parts.append(
            form.again([channels, *constants], form.like(form.output, [*form.sizes(form.output)[:3], filters]))
        )
    return form.add("CONCATENATION", parts, form.like(form.output), axis=3)


def _image_by_image(form: Form) -> Tensor:
    source, *rest = form.inputs
    images = [form.slice(source, {0: range(n, n + 1)}) for n in range(source.shape[0])]
    parts = [form.again([it, *rest], form.like(form.output, [1, *form.sizes(form.output)[1:]])) for it in images]
    return form.add("CONCATENATION", parts, form.like(form.output), axis=0)


def _multiplier_as_gather(form: Form) -> Tensor:
    source, *rest = form.inputs
    channels, results = source.shape[3], form.output.shape[3]
    require(results <= MOST_VALUES)
    indices = form.integers([n * channels // results for n in range(results)])
    repeated = form.add("GATHER", [source, indices], form.like(source, [*form.sizes(source)[:3], results]), axis=3)
    return form.again([repeated, *rest], depth_multiplier=1)


def _own_activation(form: Form) -> Tensor:
    name = ACTIVATIONS[form.options["fused_activation_function"]]
    # A clamp loses nothing at the output's scale. Only layers with weights have one that some runtime applies.
    require(name.startswith("RELU") and form.name in ("DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"))
    options = {"fused_activation_function": 0}
    if form.options.get("quantized_bias_type") == TENSOR_TYPES.index("int64"):  # it only raises the version
        options["quantized_bias_type"] = 0
    return form.add(name, [form.again(form.inputs, **options)], form.like(form.output))


def _own_bias(form: Form) -> Tensor:
    source, weights, bias = form.inputs
    require(form.output.type == "float32" and bias.elements <= MOST_VALUES)
    zeros = numbers(form, [0] * bias.elements, form.output, [bias.elements])
    product = form.again([source, weights, zeros], fused_activation_function=0)
    bias = form.reshape(bias, [*[1] * (len(product.shape) - 1), bias.elements])
    activation = form.options["fused_activation_function"]
    return form.add("ADD", [product, bias], form.like(form.output), fused_activation_function=activation)


PASSES = (
    detour(
        "flat-dense",
        "reshape a dense layer's input and output to two dimensions",
        "shapes.rank shapes.output_rank shapes.scratch_index weights.kept_dimensions weights.per_channel_dimensions "
        "gpu.implied_flatten",
        _flat_dense,
    ),
    detour(
        "dense-as-convolution",
        "replace an integer dense layer that has per-channel scales with a 1x1 convolution",
        "scales.per_channel",
        _dense_as_convolution,
    ),
    detour(
        "product-as-dense",
        "replace a BATCH_MATMUL by one constant matrix with a dense layer",
        "weights.per_channel_product weights.nested_batches weights.unmerged_batches",
        _product_as_dense,
    ),
    detour("stride-as-slice", "take a 1x1 convolution's stride with a slice", "gpu.lost_stride", _stride_as_slice),
    detour(
        "upright-convolution",
        "lay a convolution over one row along the height",
        "helium.misread_row_end helium.row_of_groups",
        _upright,
    ),
    detour(
        "explicit-padding",
        "replace a convolution's SAME padding with PAD",
        "networks.negative_padding options.padded_dilation",
        _explicit_padding,
    ),
    detour(
        "explicit-crop",
        "give a transposed convolution VALID padding, and crop its result",
        "libraries.uneven_padding libraries.wide_stride",
        _cropped_transpose_conv,
    ),
    detour(
        "ungroup",
        "replace a grouped convolution with one convolution for each group",
        "shapes.grouped libraries.pointwise_groups",
        _group_by_group,
    ),
    detour("unbatch", "pool or convolve a batch one image at a time", "shapes.batch", _image_by_image),
    detour(
        "depth-multiplier",
        "repeat the channels before a depthwise convolution, in place of its depth multiplier",
        "gpu.pointwise_multiplier",
        _multiplier_as_gather,
    ),
    detour(
        "unfuse-activation",
        "apply a fused activation with an operator of its own",
        "options.fused_activation libraries.ignored_relu gpu.fused_activation",
        _own_activation,
        "op-version",
    ),
    detour("unfuse-bias", "add a computed bias with an operator of its own", "gpu.computed_bias", _own_bias),
)

"""Stores quantized weights in a form that the target's kernels take: with one scale, or as floats."""

from __future__ import annotations

from tflite_gate.model.arithmetic import RECURRENT
from tflite_gate.model.constants import is_quantized
from tflite_gate.model.layers import LAYERS, WEIGHTS
from tflite_gate.rewrite.passes import NUMBERS, Pass
from tflite_gate.rewrite.runnable import retyped, runs, stand_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.model.graph import Tensor
    from tflite_gate.rewrite.edit import Cursor
    from tflite_gate.rewrite.passes import Site

HYBRIDS = (*LAYERS, *RECURRENT, "BATCH_MATMUL", "EMBEDDING_LOOKUP")
# Under one scale, a channel this much smaller than the largest keeps 4 of its 8 bits. Float weights keep them all.
_WIDEST_SPREAD = 16


def is_readable(tensor: Tensor) -> bool:
    """Tells whether a tensor is a dense, quantized constant whose parameters suit its shape."""
    quantization = tensor.quantization
    if not (quantization and is_quantized(tensor)) or tensor.sparsity or not 0 < tensor.nbytes <= len(tensor.data):
        return False
    if quantization.blocks:
        return quantization.blocks.size > 0 and tensor.elements % quantization.blocks.size == 0
    scales, axis = quantization.scales, quantization.dimension if len(tensor.shape) > 1 else 0
    has_count = len(scales) == 1 or tensor.shape[axis : axis + 1] == (len(scales),)
    return has_count and len(quantization.zero_points) in (0, len(scales)) and 0 <= sum(scales) < float("inf")


def has_shuffled_weights(site: Site) -> bool:
    return bool(site.operator and site.operator.options.get("weights_format"))


def layer_operands(site: Site) -> tuple[Tensor, Tensor, Tensor | None] | None:
    """Returns a layer's input, weights and bias, if the last two can be given other scales."""
    if not (site.operator and site.is_at(*LAYERS)) or has_shuffled_weights(site):
        return None
    layout = LAYERS[site.operator.name]
    axis = layout.channel_axis
    source, weights, bias = (site.graph.input(site.operator, n) for n in (layout.input, WEIGHTS, layout.bias))
    if not (source and weights and weights.quantization and is_readable(weights)) or len(weights.shape) <= max(axis, 1):
        return None
    if weights.quantization.blocks or (not weights.scale and weights.quantization.dimension != axis):
        return None
    if bias and source.scale:
        is_stored = bias.type in ("int32", "int64") and bias.nbytes <= len(bias.data)
        return (source, weights, bias) if is_stored and bias.elements == weights.shape[axis] else None
    return source, weights, bias


def with_one_scale(site: Site, source: Tensor, weights: Tensor, bias: Tensor | None) -> Site:
    """Returns the layer as it would be with symmetric int8 weights of one scale."""
    assert weights.quantization
    scale = max(weights.quantization.scales)
    changed = {weights.index: stand_in(weights, "int8", [scale])}
    if bias and source.scale:
        changed[bias.index] = stand_in(bias, bias.type, [scale * source.scale])
    return retyped(site, lambda tensor: changed.get(tensor.index, tensor))


def _runs_per_tensor(site: Site) -> bool:
    if not (site.is_at("FULLY_CONNECTED") and (operands := layer_operands(site))):
        return False
    quantization = operands[1].quantization
    if not (quantization and len(quantization.scales) > 1):
        return False
    if max(quantization.scales) > _WIDEST_SPREAD * min(quantization.scales) and _runs_with_float_weights(site):
        return False
    return runs(with_one_scale(site, *operands))


def _to_per_tensor(site: Site, cursor: Cursor) -> None:
    from tflite_gate.rewrite.requantize import make_symmetric

    operands = layer_operands(site)
    assert operands
    make_symmetric(cursor, site.graph, *operands, axis=0, per_channel=False)


def _runs_with_float_weights(site: Site) -> bool:
    if not site.is_at(*HYBRIDS) or [it.type for it in site.outputs[:1]] != ["float32"]:
        return False
    weights = [it for it in site.inputs if is_quantized(it)]
    if not (weights and all(map(is_readable, weights))) or has_shuffled_weights(site):
        return False
    return runs(retyped(site, lambda it: stand_in(it, "float32") if it in weights else it))


def _to_float_weights(site: Site, cursor: Cursor) -> None:
    from tflite_gate.rewrite.requantize import real_values, replace_input

    assert site.operator
    for position in range(len(site.operator.inputs)):
        if (weights := site.graph.input(site.operator, position)) and is_quantized(weights):
            if weights.type == "uint8" and weights.scale:
                # The first converters called these weights uint8, and the kernels still read them as int8.
                weights = stand_in(weights, "int8", [weights.scale])
            replace_input(cursor, position, real_values(site.graph, weights))
    if site.operator.options.get("asymmetric_quantize_inputs"):
        cursor.operator.builtinOptions.asymmetricQuantizeInputs = False


PASSES = (
    Pass(
        "per-tensor-dense",
        "unsafe",
        "give a dense layer's weights one scale instead of one for each channel",
        (*NUMBERS, "per-channel-dense"),
        _runs_per_tensor,
        _to_per_tensor,
    ),
    Pass(
        "float-weights",
        "unsafe",
        "store dynamic-range weights as float32",
        (*NUMBERS, "per-channel-dense"),
        _runs_with_float_weights,
        _to_float_weights,
    ),
)

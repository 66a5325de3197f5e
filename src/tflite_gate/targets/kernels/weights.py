"""Conditions on quantized weights that only a comparison of values shows."""

from __future__ import annotations

from math import log2

from tflite_gate.core.units import format_shape
from tflite_gate.targets.kernels.node import Breach

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.model.graph import Tensor
    from tflite_gate.targets.kernels.node import Node

_CELL_EXPONENTS = range(-15, -8)  # the cell's tanh is written for 0 to 6 integer bits
_SLIGHT_ZERO_POINT = 7
_PER_CHANNEL = "Quantize the weights per channel: in ai-edge-quantizer, `QuantGranularity.CHANNELWISE`."
_PER_TENSOR = "Quantize the weights per tensor: in ai-edge-quantizer, `QuantGranularity.TENSORWISE`."
_EIGHT_BITS = "Quantize these weights to int8."
_FLOAT_LSTM = (
    "Keep the LSTM in float32, or convert without a `representative_dataset`, so that only its weights are int8."
)


def per_channel(node: Node) -> Breach | None:
    weights = node["weights"]
    if weights.scale_count < 2:
        return None
    fix = _EIGHT_BITS if weights.type == "int4" else _PER_TENSOR
    return Breach(f"has {weights.scale_count} scales on its {weights.type} weights, but reads one", fix, weights)


def small_per_channel(node: Node) -> Breach | None:
    """Finds per-channel int4 weights in a shape that the fast kernel leaves to the general one."""
    shape = node["weights"].shape
    is_fast = len(shape) == 2 and shape[0] >= 4 and shape[1] >= 32 and shape[1] % 2 == 0
    return None if is_fast or node["weights"].type != "int4" else per_channel(node)


def per_channel_product(node: Node, *forms: str) -> Breach | None:
    """Finds per-channel weights in a BATCH_MATMUL of one of these forms, which XNNPACK treats differently."""
    is_batched = max(node["weights"].shape[:-2], default=1) > 1
    form = "batched" if is_batched else "transposed" if node.options.get("adj_x") else "plain"
    return per_channel(node) if form in forms else None


def one_unit(node: Node) -> Breach | None:
    weights = node["weights"]
    if weights.type != "int4" or weights.shape[:1] != (1,) or weights.elements % 2:
        return None
    if weights.scale_count and (node.input.type == "float32" or not node.get("bias")):  # these run
        return None
    return Breach("has int4 weights for a single output, but needs two or more", _EIGHT_BITS, weights)


def packed_per_tensor(node: Node) -> Breach | None:
    weights = node["weights"]
    if weights.type != "int4" or weights.scale_count != 1 or not weights.shape or weights.shape[-1] % 2:
        return None
    fix = _PER_CHANNEL if weights.shape[0] > 1 else _EIGHT_BITS
    return Breach("has one scale on its int4 weights, but needs several", fix, weights)


def per_tensor(node: Node) -> Breach | None:
    weights = node["weights"]
    channels = weights.shape[-1 if node.operator.name == "DEPTHWISE_CONV_2D" else 0] if weights.shape else 1
    if weights.scale_count != 1 or channels == 1:
        return None
    return Breach(f"has one scale on its weights, but reads one for each of {channels} channels", _PER_CHANNEL, weights)


def packed(node: Node) -> Breach | None:
    weights = node["weights"]
    if weights.type != "int4":
        return None
    return Breach(f"has int4 weights, but does not unpack them for {node.input.type} input", _EIGHT_BITS, weights)


def sparse_blocks(node: Node) -> Breach | None:
    weights = node["weights"]
    if not (weights.sparsity and weights.sparsity.block_map):
        return None
    fix = "Convert without `Optimize.EXPERIMENTAL_SPARSITY`."
    return Breach("has weights that are sparse in blocks, but takes dense ones", fix, weights)


def odd_rows(node: Node) -> Breach | None:
    weights = node["weights"]
    if weights.type != "int4" or not weights.shape or weights.elements // (weights.shape[0] or 1) % 2 == 0:
        return None
    problem = f"has int4 weights of shape {format_shape(weights.shape)}, but needs rows of an even length"
    return Breach(problem, f"Make the rows one longer. Or: {_EIGHT_BITS}", weights)


def grouped_per_tensor(node: Node) -> Breach | None:
    weights = node["weights"]
    if weights.scale_count != 1 or node.input.shape[-1:] == weights.shape[-1:] or not node.has_known_shapes(node.input):
        return None
    return Breach("has groups and one scale on its weights, but needs one for each channel", _PER_CHANNEL, weights)


def _batches(node: Node, tensor: Tensor, sizes: tuple[int, ...]) -> Breach | None:
    if sum(size > 1 for size in sizes) < 2 or not node.has_known_shapes(tensor):
        return None
    problem = (
        f"has {node['weights'].type} weights and an operand of shape {format_shape(tensor.shape)}, but takes only one"
        " batch dimension above 1"
    )
    return Breach(problem, "Merge the batch dimensions with a reshape, or keep these weights in float.", tensor)


def nested_batches(node: Node) -> Breach | None:
    """Finds a second batch dimension. The hybrid BATCH_MATMUL steps through its rows' scales as if there were one."""
    source, weights = node.input, node["weights"]
    # The input's last batch dimension is merged into its rows if the weights have 1 there.
    breach = _batches(node, source, source.shape[: -3 if weights.shape[-3:-2] == (1,) else -2])
    if breach is None and node.options.get("asymmetric_quantize_inputs"):
        return _batches(node, weights, weights.shape[:-2])  # whose sums are stepped through in the same way
    return breach


def unmerged_batches(node: Node) -> Breach | None:
    """Finds the same in the releases that merge no dimensions."""
    return None if nested_batches(node) else _batches(node, node.input, node.input.shape[:-2])


def transposed_input(node: Node) -> Breach | None:
    if not node.options.get("adj_x"):
        return None
    return Breach("has int8 weights and `adj_x`, but takes only one of them", "Transpose the input beforehand.")


def kept_dimensions(node: Node) -> Breach | None:
    if len(node.output.shape) < 3 or not node.options.get("keep_num_dims"):
        return None
    problem = f"has a {node.output.type} output of shape {format_shape(node.output.shape)}, but takes 2 dimensions"
    return Breach(problem, "Reshape the input to 2 dimensions before the layer.", node.output)


def per_channel_dimensions(node: Node) -> Breach | None:
    """Finds the same in the kernel for per-channel weights and an int64 bias, which is the one that 16x8 needs."""
    bias = node.get("bias")
    return kept_dimensions(node) if node["weights"].scale_count > 1 and bias and bias.type == "int64" else None


def shared(node: Node) -> Breach | None:
    """Finds weights with one scale that an earlier operator of the same name reads too."""
    operator, weights = node.operator, node["weights"]
    if weights.scale_count != 1 or not weights.is_constant:
        return None
    earlier = node.graph.operators[: operator.index]
    twin = next((it for it in earlier if it.inputs[1:2] == operator.inputs[1:2] and it.name == operator.name), None)
    if twin is None:
        return None
    return Breach(f"shares weights that have one scale with {twin}, but needs its own", _PER_CHANNEL, weights)


def cell_scale(node: Node) -> Breach | None:
    cell = node.get("cell_state")
    if cell is None or not 0 < cell.scale < float("inf") or (exponent := round(log2(cell.scale))) in _CELL_EXPONENTS:
        return None
    cause = "stay under 0.5" if exponent < _CELL_EXPONENTS[0] else "pass 64"
    fix = f"Calibration saw the cell's values {cause}: calibrate on longer, representative sequences. Or: {_FLOAT_LSTM}"
    return Breach(f"has scale 2^{exponent} on its cell state, but takes 2^-15 to 2^-9", fix, cell)


def hidden_zero_point(node: Node) -> Breach | None:
    """Finds a zero point on an LSTM's hidden state, which old kernels apply with the wrong sign."""
    indices = node.operator.intermediates[4:5]
    hidden = node.graph.tensors[indices[0]] if indices else None
    if hidden is None or not hidden.zero_point:
        return None
    problem = f"has zero point {hidden.zero_point} on its hidden state, but needs 0"
    return Breach(problem, _FLOAT_LSTM, hidden, abs(hidden.zero_point) < _SLIGHT_ZERO_POINT)

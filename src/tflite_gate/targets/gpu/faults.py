"""What the accelerator of LiteRT 2 refuses outright, crashes on, or computes wrongly.

Each condition describes cases of scripts/probe_gpu that fail, and none of those that run.
"""

from __future__ import annotations

from tflite_gate.core.records import Record
from tflite_gate.targets.gpu.accelerator import BINARY, as_image, known_early
from tflite_gate.targets.gpu.constraints import GpuNode
from tflite_gate.targets.kernels.inference import SIZE_OPERANDS
from tflite_gate.targets.kernels.node import FIXED_SHAPES, integers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from tflite_gate.model.graph import Operator, Subgraph
    from tflite_gate.targets.gpu.placement import Placement


class Fault(Record):
    """`problem` continues a sentence that starts with the operator. If `is_silent`, the model runs and is wrong."""

    name: str
    problem: str
    fix: str
    is_silent: bool = False


def _wrong(name: str, problem: str, fix: str) -> Fault:
    return Fault(name, f"{problem}: LiteRT's GPU gave wrong values for that", fix, is_silent=True)


def _crash(name: str, problem: str, fix: str) -> Fault:
    return Fault(name, f"{problem}: LiteRT's GPU crashed on that", fix)


VARIABLES = Fault(
    "variables",
    "keeps state in variable tensors, and CompiledModel loads no model that has them",
    "Build the recurrent layer with `unroll=True` and pass its state as inputs and outputs, or run the model with the "
    "Interpreter on the CPU.",
)
_DYNAMIC = Fault(
    "dynamic_size",
    "gets its output's size at run time, and the GPU refuses a model with such a tensor",
    f"{FIXED_SHAPES} If the size depends on the input's values, make it a constant or move this step into the app.",
)
_PARTS = Fault(
    "mixed_parts",
    "gives several of its parts straight to one operator: LiteRT's GPU gave wrong values for that, or refused it",
    "Take the parts with `tf.slice` or `x[:, i:i + 1]`, in place of `tf.split` or `tf.unstack`.",
    is_silent=True,
)
_SIZE_OPERANDS = SIZE_OPERANDS | {
    "ARG_MAX": (1,),
    "ARG_MIN": (1,),
    "REDUCE_ALL": (1,),
    "REDUCE_ANY": (1,),
    "SPLIT": (0,),
}


def find_faults(placement: Placement) -> Iterator[tuple[Operator, Fault]]:
    graph = placement.graph
    early = known_early(graph)
    for operator in graph.operators:
        if _is_dynamic(graph, operator, early):
            yield operator, _DYNAMIC
        elif any(graph.tensors[index].is_variable for index in operator.inputs if index >= 0):
            yield operator, VARIABLES
    on_gpu = {operator.index for operator in placement.on_gpu}
    for operator in placement.on_gpu:
        node = GpuNode(graph, operator, placement.folded)
        yield from ((operator, fault) for applies, fault in _CONDITIONS.get(operator.name, ()) if applies(node))
        if operator.name in ("SPLIT", "SPLIT_V", "UNPACK"):
            readers = placement.readers(operator)
            if any(it.index in on_gpu and _mixes_up_parts(graph, operator, it, readers) for it in readers):
                yield operator, _PARTS


def _is_dynamic(graph: Subgraph, operator: Operator, early: set[int]) -> bool:
    if operator.name in ("EMBEDDING_LOOKUP_SPARSE", "MULTINOMIAL", "SEGMENT_SUM"):
        return True
    outputs = (graph.tensors[index] for index in operator.outputs if index >= 0)
    if operator.name == "SLICE" and all(-1 not in tensor.shape_signature for tensor in outputs):
        return False  # it keeps a shape that the file states in full
    sizes = (graph.input(operator, position) for position in _SIZE_OPERANDS.get(operator.name, ()))
    return any(size and size.index not in early for size in sizes)


def _mixes_up_parts(graph: Subgraph, splitter: Operator, reader: Operator, readers: list[Operator]) -> bool:
    """Tells whether the GPU would merge the splitter with a reader that has nothing but several of its outputs."""
    parts = set(reader.inputs)
    if len(parts) < 2 or not parts.issubset(splitter.outputs):
        return False
    is_alone = all(it is reader for it in readers) and set(graph.outputs).isdisjoint(splitter.outputs)
    is_only_join = is_alone and reader.name in ("ADD", "CONCATENATION", "PACK")
    # The GPU swaps the inputs of these two.
    leading = reader.inputs[reader.name in ("ADD", "MUL")]
    if not is_only_join and not (reader.name in BINARY.split() and leading == splitter.outputs[0]):
        return False
    if splitter.name != "UNPACK":
        return True
    # Where an output needs a reshape of the GPU's own, that stands between the two.
    whole, part = (graph.tensors[index].shape for index in (splitter.inputs[0], splitter.outputs[0]))
    axis = splitter.options.get("axis", 0) % max(len(whole), 1)
    return as_image((*whole[:axis], 1, *whole[axis + 1 :])) == as_image(part)


def _constants(node: GpuNode) -> list[tuple[int, ...]]:
    return [it.shape for it, is_computed in zip(node.inputs, node.computed, strict=True) if not is_computed]


def _has_int16_constant(node: GpuNode) -> bool:
    return any(tensor.is_constant and tensor.type == "int16" for tensor in node.inputs)


def _scales_int16(node: GpuNode) -> bool:
    """The GPU takes int16 for plain integers, which is right only where the scales cancel."""
    scales = {(it.scale, it.zero_point) for it in node.inputs + node.outputs if it.type == "int16" and it.scale}
    return node.name not in ("MAXIMUM", "MINIMUM") and len(scales) > (node.name not in ("MUL", "DIV", "REDUCE_PROD"))


def _misreads_constant(node: GpuNode) -> bool:
    rank = len(node.outputs[0].shape)
    return rank in (2, 3) and any(len(shape) == rank and shape[0] > 1 for shape in _constants(node))


def _loses_stride(node: GpuNode) -> bool:
    """The GPU turns a quantized 1x1 convolution into a dense layer, whatever its stride."""
    source, weights, result = node.inputs[0].shape, node.inputs[1], node.outputs[0].shape
    is_dense = weights.type in ("int8", "int4") and not node.computed[1] and weights.shape[1:3] == (1, 1)
    return is_dense and source[1:3] != result[1:3]


def _flattens(node: GpuNode) -> bool:
    source, weights = node.inputs[0].shape, node.inputs[1].shape
    return source[-1:] != weights[-1:] or len(source) == 1


def _pads_batch(node: GpuNode) -> bool:
    source, result = node.inputs[0].shape, node.outputs[0].shape
    return result[:1] != (1,) and (len(source) == 3 or source[:1] == (1,))


def _sums_batch(node: GpuNode) -> bool:
    shape = node.inputs[0].shape
    is_first = any(axis in (0, -len(shape)) for axis in integers(node.inputs[1]))
    return is_first and (shape[:1] == (1,)) == (len(shape) == 4)


def _reverses_channels(node: GpuNode) -> bool:
    shape = node.inputs[0].shape
    is_last = len(shape) > 1 and any(axis in (-1, len(shape) - 1) for axis in integers(node.inputs[1]))
    return is_last and shape[-1] > 4 and shape[-1] % 4 != 0


def _has_one_scale(node: GpuNode) -> bool:
    return node.inputs[1].is_constant and bool(node.inputs[1].scale)


_TO_INT8 = "Quantize to int8 or float16 instead of 16x8."
_IN_FLOAT = "Cast to float32 before this operator."
_ORDERED = "DIV FLOOR_DIV FLOOR_MOD GREATER GREATER_EQUAL LESS LESS_EQUAL RIGHT_SHIFT SUB"
_TABLE: tuple[tuple[str, Callable[[GpuNode], object], Fault], ...] = (
    (f"{BINARY} ABS REDUCE_PROD SUM", _scales_int16, _wrong("scaled_int16", "computes on quantized int16", _TO_INT8)),
    (
        f"{BINARY} CONCATENATION PACK SELECT SELECT_V2",
        _has_int16_constant,
        _crash("int16_constant", "has an int16 constant", _TO_INT8),
    ),
    (
        BINARY,
        lambda node: any(it.is_constant and it.type == "int8" and not it.quantization for it in node.inputs),
        _crash("unscaled_constant", "has an int8 constant with no scale", _IN_FLOAT),
    ),
    (
        _ORDERED,
        lambda node: node.inputs[0].type == "int32" and not node.computed[0] and node.inputs[0].elements > 1,
        _wrong("leading_constant", "has an int32 constant as its first input", _IN_FLOAT),
    ),
    (
        BINARY,
        _misreads_constant,
        _wrong(
            "batched_constant",
            "has a constant of rank 2 or 3 whose first size is not 1",
            "Give both inputs a leading axis of 1, with `tf.expand_dims`.",
        ),
    ),
    (
        "ARG_MAX",
        lambda node: node.inputs[0].type == "bool",
        _wrong("ordered_bools", "orders bool values", _IN_FLOAT),
    ),
    (
        "CAST",
        lambda node: any(it.scale and it.type in ("int8", "uint8") for it in node.inputs + node.outputs),
        _wrong("scaled_cast", "casts a tensor that has a scale", "Use DEQUANTIZE or QUANTIZE, or remove the scale."),
    ),
    (
        "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED",
        lambda node: node.computed[1:] == [False, True],
        _crash(
            "computed_bias", "has constant weights and a computed bias", "Add the bias with an operator of its own."
        ),
    ),
    (
        "CONV_2D",
        _loses_stride,
        _wrong(
            "lost_stride",
            "has quantized 1x1 weights and a stride",
            "Take the stride with `x[:, ::2, ::2]` before a convolution of stride 1, or quantize to float16.",
        ),
    ),
    (
        "CUMSUM",
        lambda node: node.options.get("exclusive") or node.options.get("reverse") or _sums_batch(node),
        _wrong(
            "unusual_cumsum",
            "is exclusive, is reversed, or runs along the first axis",
            "Use a plain `tf.cumsum` along a later axis, and subtract from it to get the other forms.",
        ),
    ),
    (
        "DEPTHWISE_CONV_2D",
        lambda node: node.inputs[1].shape[1:3] == (1, 1) and 1 < node.inputs[0].shape[-1] < node.outputs[0].shape[-1],
        _wrong("pointwise_multiplier", "has a 1x1 window and a depth multiplier", "Use a Conv2D with a 1x1 window."),
    ),
    (
        "DEQUANTIZE",
        lambda node: not node.computed[0] and len(node.inputs[0].shape) < 4 and node.inputs[0].shape[0] > 1,
        Fault(
            "dequantized_weights",
            "unpacks integer weights of rank 2 or 3, and the GPU refuses a model that does",
            "Quantize with dynamic range, to int8 throughout, or to float16, instead of the weights alone.",
        ),
    ),
    (
        "DYNAMIC_UPDATE_SLICE",
        lambda node: not all(node.computed),
        _crash("constant_update", "has a constant input", "Pass that tensor as an input of the model."),
    ),
    (
        "EMBEDDING_LOOKUP",
        _has_one_scale,
        _wrong(
            "one_table_scale",
            "has one scale for its whole table",
            "Quantize the table per channel, or leave it in float32.",
        ),
    ),
    (
        "FULLY_CONNECTED",
        _flattens,
        _wrong(
            "implied_flatten",
            "flattens its input itself",
            "Put a RESHAPE to [batch, features] before it, as `keras.layers.Flatten` does with a fixed batch size.",
        ),
    ),
    (
        "MIRROR_PAD PAD PADV2",
        _pads_batch,
        _wrong(
            "padded_batch",
            "pads the first axis, or a tensor of rank 3 whose first size is not 1",
            "Give the tensor a leading axis of 1, with `tf.expand_dims`.",
        ),
    ),
    (
        "ONE_HOT",
        lambda node: len(node.inputs[0].shape) not in (1, 2),
        _wrong("indices_rank", "has indices of another rank than 1 or 2", "Reshape the indices to [1, n] first."),
    ),
    (
        "ONE_HOT",
        lambda node: any(node.computed[2:]),
        _crash(
            "computed_values", "has a computed on or off value", "Make both constants, and scale the result afterwards."
        ),
    ),
    (
        "PAD PADV2",
        lambda node: node.inputs[0].type in ("int16", "int32", "bool"),
        _wrong("padded_integers", "pads int16, int32 or bool", f"{_IN_FLOAT} {_TO_INT8}"),
    ),
    (
        "REVERSE_V2",
        _reverses_channels,
        _wrong(
            "reversed_channels",
            "reverses a last axis whose size is no multiple of 4",
            "Use `tf.gather` with the indices reversed.",
        ),
    ),
    (
        "SOFTMAX",
        lambda node: len(node.inputs[0].shape) == 1 and node.inputs[0].elements > 1,
        _wrong("vector_softmax", "has an input of rank 1", "Reshape the input to [1, n] first."),
    ),
    (
        "TOPK_V2",
        lambda node: any(size % 4 for size in node.inputs[0].shape[-1:]),
        _wrong(
            "ragged_top_k",
            "picks from a last axis whose size is no multiple of 4",
            "Pad the scores to [batch, a multiple of 4] with a low value, or pick the best in the app.",
        ),
    ),
    (
        "TRANSPOSE_CONV",
        lambda node: node.options.get("fused_activation_function"),
        _wrong(
            "fused_activation",
            "has a fused activation",
            "Write the activation so that it is not fused, as `leaky_relu` with a tiny slope.",
        ),
    ),
)
_CONDITIONS: dict[str, list[tuple[Callable[[GpuNode], object], Fault]]] = {}
for _names, _applies, _fault in _TABLE:
    for _name in _names.split():
        _CONDITIONS.setdefault(_name, []).append((_applies, _fault))

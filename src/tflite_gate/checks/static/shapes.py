"""Shapes that are not known until the model runs."""

from __future__ import annotations

from tflite_gate.core.findings import Location, Rule
from tflite_gate.core.units import format_shape
from tflite_gate.model.graph import describe
from tflite_gate.targets.kernels.inference import infer_shapes
from tflite_gate.targets.kernels.judge import running_subgraphs
from tflite_gate.targets.kernels.node import FIXED_SHAPES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tflite_gate.checks.static import Subject
    from tflite_gate.core.findings import Finding
    from tflite_gate.model.graph import Model, Operator, Subgraph

DYNAMIC_SHAPE = Rule(
    "dynamic-shape",
    "warning",
    "A shape is not known until the model runs",
    """An input has an open dimension other than the batch, or an operator's output size depends on the input's
    values. The GPU and NNAPI delegates refuse a graph with such tensors, TFLite Micro runs it at the stored shape
    alone, and the memory figures hold only for that shape. A batch of -1 is no fault, and neither is the shape
    arithmetic that comes with it.""",
)
PLACEHOLDER_SHAPE = Rule(
    "placeholder-shape",
    "warning",
    "TFLite Micro takes the placeholder of an open dimension for its size",
    """The converter stores 1 for each dimension that it leaves open. LiteRT works out the real size, but TFLite
    Micro keeps the 1, and computes wrong values without a word wherever the real size is another. A dilated
    convolution with a batch of None does that, because it moves blocks of the image into the batch. So does a Keras
    recurrent layer with `return_sequences=True`, whose loop takes a longer slice at each step.""",
)

_UNROLL = "Build the recurrent layer with `unroll=True`, or give the tensors in the loop fixed sizes."
# The operands whose values decide the size of the output.
_SIZE_OPERANDS = {
    "BATCH_TO_SPACE_ND": (1, 2), "BROADCAST_TO": (1,), "CONV_3D_TRANSPOSE": (0,), "EXPAND_DIMS": (1,), "FILL": (0,),
    "MEAN": (1,), "MIRROR_PAD": (1,), "NON_MAX_SUPPRESSION_V4": (2,), "NON_MAX_SUPPRESSION_V5": (2,), "ONE_HOT": (1,),
    "PAD": (1,), "PADV2": (1,), "RANDOM_STANDARD_NORMAL": (0,), "RANDOM_UNIFORM": (0,), "RANGE": (0, 1, 2),
    "REDUCE_MAX": (1,), "REDUCE_MIN": (1,), "REDUCE_PROD": (1,), "RESHAPE": (1,), "RESIZE_BILINEAR": (1,),
    "RESIZE_NEAREST_NEIGHBOR": (1,), "SCATTER_ND": (2,), "SEGMENT_SUM": (1,), "SLICE": (2,),
    "SPACE_TO_BATCH_ND": (1, 2), "SPARSE_TO_DENSE": (1,), "SPLIT_V": (1, 2), "STRIDED_SLICE": (1, 2, 3), "SUM": (1,),
    "TILE": (1,), "TOPK_V2": (1,), "TRANSPOSE": (1,), "TRANSPOSE_CONV": (0,), "UNIQUE": (0,), "WHERE": (0,),
}  # fmt: skip


def check(subject: Subject) -> Iterator[Finding]:
    model = subject.model
    for graph in (model.subgraphs[n] for n in sorted({0, *(signature.subgraph for signature in model.signatures)})):
        for tensor in (graph.tensors[index] for index in graph.inputs):
            if -1 in tensor.shape_signature[1:]:
                yield DYNAMIC_SHAPE.finding(
                    f"input {describe(graph, tensor)} has the open shape {format_shape(tensor.shape_signature)}; "
                    f"memory is planned for {format_shape(tensor.shape)}",
                    "Convert with a fixed input shape, as in tf.TensorSpec or keras.Input.",
                    Location(graph.index, tensor=tensor.index),
                )
        if operators := _sized_by_values(model, graph):
            more = f", and so do those of {len(operators) - 1:,} more" if len(operators) > 1 else ""
            yield DYNAMIC_SHAPE.finding(
                f"the output size of {describe(graph, operators[0])} depends on the input's values{more}",
                "Make the size a constant (pad to the largest), or move this step out of the model.",
                Location(graph.index, operators[0].index),
                details={"operators": [operator.index for operator in operators]},
            )
    if not subject.target.runtime.has_dynamic_shapes:
        for graph in running_subgraphs(model):
            if any(-1 in tensor.shape_signature for tensor in graph.tensors):
                yield from _check_placeholders(model, graph)


def _check_placeholders(model: Model, graph: Subgraph) -> Iterator[Finding]:
    """Reports the first tensor whose stored shape is wrong. The tensors after it only inherit the fault."""
    real = infer_shapes(model, graph).graph.tensors
    # In the main graph, `dynamic-shape` reports these.
    varying = _sized_by_values(model, graph) if graph.index else []
    for operator in graph.operators:
        for tensor in (graph.tensors[index] for index in operator.outputs if index >= 0):
            if real[tensor.index] is not tensor and -1 in tensor.shape_signature:
                shape, fix = f"shape {format_shape(real[tensor.index].shape)}", FIXED_SHAPES
            elif operator in varying and -1 in tensor.shape_signature:
                shape, fix = "a shape that depends on values", _UNROLL
            else:
                continue
            yield PLACEHOLDER_SHAPE.finding(
                f"the output of {describe(graph, operator)} has {shape}, but the file holds the placeholder "
                f"{format_shape(tensor.shape)}: TFLite Micro keeps that, and cannot compute the right values",
                fix,
                Location(graph.index, operator.index, tensor.index),
            )
            return


def _sized_by_values(model: Model, graph: Subgraph) -> list[Operator]:
    varying = set(graph.inputs)
    found = []
    for operator in graph.operators:
        inputs = operator.inputs
        if operator.name in ("SHAPE", "RANK") or varying.isdisjoint(inputs):
            continue
        varying.update(operator.outputs)
        if operator.name in _SIZE_OPERANDS:
            if any(
                position < len(inputs) and inputs[position] in varying for position in _SIZE_OPERANDS[operator.name]
            ):
                found.append(operator)
        elif operator.name == "WHILE" and _loop_changes_shapes(model, operator):
            found.append(operator)
    return found


def _loop_changes_shapes(model: Model, loop: Operator) -> bool:
    body = model.subgraphs[loop.options.get("body_subgraph_index", 0)]
    return any(body.tensors[a].shape != body.tensors[b].shape for a, b in zip(body.inputs, body.outputs, strict=False))

"""The conditions that may explain a sample's failure, and the search for them in a sample."""

from functools import cache
from importlib import import_module

from probe_kernels.recipes import RECIPES
from tflite_gate.model.reader import parse
from tflite_gate.targets import kernels
from tflite_gate.targets.kernels.inference import infer_shapes
from tflite_gate.targets.kernels.node import Node

_CONVOLUTIONS = "CONV_2D DEPTHWISE_CONV_2D"
_LAYERS = f"{_CONVOLUTIONS} TRANSPOSE_CONV FULLY_CONNECTED BATCH_MATMUL"
_REDUCTIONS = "MEAN SUM REDUCE_MAX REDUCE_MIN"
RUNS = "runs"
# Each with the operators to try it on. Where two explain the same samples, the first is taken.
CONDITIONS = {
    "weights.packed": _LAYERS,
    "weights.per_channel": f"{_CONVOLUTIONS} TRANSPOSE_CONV FULLY_CONNECTED EMBEDDING_LOOKUP",
    "weights.small_per_channel": "FULLY_CONNECTED",
    **{f"weights.per_channel_product {form}": "BATCH_MATMUL" for form in ("plain", "batched", "transposed")},
    "weights.one_unit": "FULLY_CONNECTED",
    "weights.packed_per_tensor": "FULLY_CONNECTED",
    "weights.per_tensor": _LAYERS,
    "weights.sparse_blocks": "FULLY_CONNECTED",
    "operands.blockwise": "FULLY_CONNECTED",
    "weights.odd_rows": "EMBEDDING_LOOKUP FULLY_CONNECTED",
    "weights.grouped_per_tensor": "CONV_2D",
    "weights.nested_batches": "BATCH_MATMUL",
    "weights.unmerged_batches": "BATCH_MATMUL",
    "weights.transposed_input": "BATCH_MATMUL",
    "weights.kept_dimensions": "FULLY_CONNECTED",
    "weights.per_channel_dimensions": "FULLY_CONNECTED",
    "weights.shared": "BATCH_MATMUL FULLY_CONNECTED",
    "options.fused_activation": "TRANSPOSE_CONV",
    "weights.cell_scale": "UNIDIRECTIONAL_SEQUENCE_LSTM",
    "weights.hidden_zero_point": "UNIDIRECTIONAL_SEQUENCE_LSTM",
    "ratios.large_multiplier": _LAYERS,
    **{f"ratios.wrapped_result {form}": "ADD SUB MUL" for form in ("near", "far")},
    "ratios.broadcast_difference": "SUB",
    "ratios.pooled_ratio": "MEAN",
    "networks.unread_output": "SPLIT",
    "ratios.denormal_scale": _LAYERS,
    "ratios.offset_product": "BATCH_MATMUL",
    "networks.merged_clamp": "MAXIMUM MINIMUM",
    "networks.no_axes": _REDUCTIONS,
    "networks.repeated_axis": _REDUCTIONS,
    "networks.shared_transpose": "BATCH_MATMUL",
    "networks.shared_alpha": "PRELU",
    "networks.negative_padding": _CONVOLUTIONS,
    **{f"shapes.rank {rank}": "FULLY_CONNECTED" for rank in (7, 8, 9)},
}


@cache
def _conditions_of(operator):
    found = []
    for text, operators in CONDITIONS.items():
        if operator in operators.split():
            condition, *arguments = text.split()
            topic, name = condition.split(".")
            found.append((text, getattr(import_module(f"{kernels.__name__}.{topic}"), name), arguments))
    return found


def witnessed(sample):
    """Yields the operator, the kind and the condition of each breach in a sample, except slight ones.

    Each layer is also a witness that its kind RUNS.
    """
    model = parse(sample.model)
    shaped = infer_shapes(model, model.subgraphs[0])
    for operator in shaped.graph.operators:
        node = Node(model, shaped, operator, RECIPES[operator.name].layout, is_litert=True)
        if operator.name in _LAYERS.split():
            yield operator.name, node.kind(), RUNS
        for text, find, arguments in _conditions_of(operator.name):
            if (breach := find(node, *arguments)) and not breach.is_slight:
                yield operator.name, node.kind(), text

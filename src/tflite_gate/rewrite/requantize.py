"""Stores a layer's weights and bias in another form, as near to their real values as that form allows."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tflite_gate.model.graph import Subgraph, Tensor
from tflite_gate.model.weights import read_weights
from tflite_gate.rewrite.edit import Cursor

_LIMIT = 127  # kernels may assume that no weight is -128


def real_values(graph: Subgraph, tensor: Tensor) -> NDArray[Any]:
    weights = read_weights(graph, tensor)
    assert weights
    return weights.values


def replace_input(cursor: Cursor, position: int, values: NDArray[Any]) -> int:
    """Gives the operator a constant of its own under the old one's name, since others may still need that."""
    inputs, tensors = cursor.operator.inputs, cursor.graph.tensors
    new = cursor.constant(values)
    tensors[new].name, inputs[position] = tensors[inputs[position]].name, new
    return new


def make_symmetric(
    cursor: Cursor, graph: Subgraph, source: Tensor, weights: Tensor, bias: Tensor | None, axis: int, per_channel: bool
) -> None:
    """Stores the weights as int8 around zero, and rescales the bias to suit. Their filters lie along `axis`."""
    assert weights.quantization
    old_scales = np.array(weights.quantization.scales, np.float64)
    values = np.moveaxis(real_values(graph, weights), axis, 0)
    filters = values.reshape(len(values), -1)
    widest = np.abs(filters if per_channel else filters.reshape(1, -1)).max(axis=1) / _LIMIT
    # Weights that had one scale lose nothing where they fit around zero in it.
    scales = np.where(widest > 0, np.maximum(widest, weights.scale), old_scales.max() or 1).astype(np.float32)
    stored = np.moveaxis(_round_filters(filters / scales[:, np.newaxis]).reshape(values.shape), 0, axis)
    inputs = list(cursor.operator.inputs)
    cursor.quantize(replace_input(cursor, inputs.index(weights.index), stored), scales, 0, axis if per_channel else 0)
    if bias and source.scale:
        # Kernels take a bias to be in the product of the input's and the weights' scales, whatever its own says.
        limits, steps = np.iinfo(bias.type), np.frombuffer(bias.data, bias.type, bias.elements)
        steps = np.rint(steps * old_scales / scales).clip(limits.min, limits.max).astype(bias.type)
        cursor.quantize(replace_input(cursor, inputs.index(bias.index), steps), scales * source.scale)


def _round_filters(filters: NDArray[Any]) -> NDArray[np.int8]:
    """Rounds each row so that its sum is kept too. Activations mostly share a sign, so errors would add up in it."""
    rounded = np.rint(filters).clip(-_LIMIT, _LIMIT)
    missing = filters.clip(-_LIMIT, _LIMIT) - rounded
    owed = np.rint(missing.sum(axis=1, keepdims=True))
    # The weights that were nearest to being rounded the other way make up for it.
    rank = np.argsort(np.argsort(-missing * np.sign(owed), axis=1), axis=1)
    result: NDArray[np.int8] = (rounded + np.sign(owed) * (rank < np.abs(owed))).astype(np.int8)
    return result

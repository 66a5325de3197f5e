"""Reads whole weight tensors as real values, with numpy. `constants` samples them without it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tflite_gate.model.constants import is_quantized, is_weight
from tflite_gate.model.flow import Flow
from tflite_gate.model.graph import TYPE_BITS, Operator, Subgraph, Tensor

_FLOAT16 = np.finfo(np.float16)


@dataclass(frozen=True)
class Weights:
    """A tensor's real values. `step` is the resolution of its storage type, and `limit` the largest magnitude."""

    values: NDArray[Any]
    step: NDArray[Any] | float = 0.0
    limit: float = np.inf


def read_weights(graph: Subgraph, tensor: Tensor) -> Weights | None:
    """Returns None for a layout that cannot be read. A sparse tensor gives only the values that it stores."""
    try:
        stored = stored_values(tensor)
        if is_quantized(tensor):
            scale, zero_point = _parameters(graph, tensor, stored.shape)
            with np.errstate(all="ignore"):
                return Weights(np.asarray((stored - zero_point) * scale, np.float32).reshape(stored.shape), scale)
    except (TypeError, ValueError, IndexError):
        return None
    if tensor.type == "float16":
        return Weights(stored.astype(np.float32), float(_FLOAT16.smallest_subnormal), float(_FLOAT16.max))
    return Weights(stored.astype(np.float32, copy=False))


def layer_distance(left: Flow, ours: Operator, right: Flow, theirs: Operator) -> float | None:
    """Returns the weights' difference beyond rounding, relative to their norm, or None if there are none to compare.

    Only the constants of the highest rank count, so a layer's bias is ignored if it has a kernel.
    """
    own, other = left.constants(ours), right.constants(theirs)
    pairs = [(own[n], other[n]) for n in own if n in other and is_weight(own[n]) and is_weight(other[n])]
    rank = max((len(tensor.shape) for tensor, _ in pairs), default=0)
    distances = [_distance(left.graph, a, right.graph, b) for a, b in pairs if len(a.shape) == rank]
    return max((distance for distance in distances if distance is not None), default=None)


def _distance(left: Subgraph, ours: Tensor, right: Subgraph, theirs: Tensor) -> float | None:
    if ours.sparsity or theirs.sparsity:
        return None
    a, b = read_weights(left, ours), read_weights(right, theirs)
    if a is None or b is None:
        return None
    if a.values.size != b.values.size:
        return np.inf
    limit = min(a.limit, b.limit, float(np.finfo(np.float32).max))
    x, y = (np.nan_to_num(it.values.ravel().clip(-limit, limit)).astype(np.float64) for it in (a, b))
    steps = sum(np.broadcast_to(np.nan_to_num(it.step), it.values.shape).ravel() for it in (a, b))
    excess = np.maximum(np.abs(x - y) - steps / 2, 0)
    size = max(np.square(x).sum(), np.square(y).sum())
    return float(np.sqrt(np.square(excess).sum() / size)) if size else 0.0


def stored_values(tensor: Tensor) -> NDArray[Any]:
    """Returns the values as they are stored, but with packed ones a byte each."""
    bits = TYPE_BITS.get(tensor.type, 8)
    if bits >= 8:
        flat = np.frombuffer(tensor.data, tensor.type)
    else:
        # Each value goes to the top of a byte, so that shifting it back down extends its sign.
        raised = np.frombuffer(tensor.data, np.uint8)[:, np.newaxis] << np.arange(8 - bits, -1, -bits, dtype=np.uint8)
        flat = (raised.view(np.uint8 if tensor.type[0] == "u" else np.int8) >> (8 - bits)).ravel()
    return flat if tensor.sparsity else flat[: tensor.elements].reshape(tensor.shape)


def _parameters(graph: Subgraph, tensor: Tensor, shape: tuple[int, ...]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Returns the scales and zero points, shaped to broadcast over the tensor."""
    quantization = tensor.quantization
    assert quantization
    if blocks := quantization.blocks:

        def spread(index: int) -> NDArray[Any]:
            return np.repeat(stored_values(graph.tensors[index]).astype(np.float64), blocks.size).reshape(shape)

        return spread(blocks.scales), spread(blocks.zero_points) if blocks.zero_points >= 0 else np.zeros(())
    along = [1] * len(shape)
    if len(quantization.scales) > 1:
        along[quantization.dimension if len(shape) > 1 else 0] = -1
    zero_points = np.array(quantization.zero_points if len(quantization.zero_points) else [0], np.float64)
    return np.array(quantization.scales, np.float64).reshape(along), zero_points.reshape(along)

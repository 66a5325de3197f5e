"""Copies of a model with one fault planted in its weights, as a bad training run or conversion might leave."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from tflite_gate.data.arrays import Array
from tflite_gate.model.flow import Flow
from tflite_gate.model.graph import Model, Operator, Tensor
from tflite_gate.model.layers import LAYERS, WEIGHTS
from tflite_gate.model.reader import parse
from tflite_gate.rewrite.file_map import FileMap

_TYPES = ("float32", "float16", "int8", "uint8", "int32", "int64")


class _Layer:
    """An operator's weights and bias, as views into a copy of the file, with the output channels first."""

    def __init__(self, file: bytearray, file_map: FileMap, operator: Operator, constants: dict[int, Tensor]) -> None:
        def view(tensor: Tensor) -> Array:
            start = file_map.data_start(tensor.buffer)
            return np.frombuffer(file, tensor.type, tensor.elements, start).reshape(tensor.shape)

        self.weights = np.moveaxis(view(constants[WEIGHTS]), LAYERS[operator.name].channel_axis, 0)
        self.zero = constants[WEIGHTS].zero_point
        bias = constants.get(LAYERS[operator.name].bias)
        has_bias = bias and _is_plain(bias) and bias.shape == self.weights.shape[:1]
        self.bias = view(bias) if bias and has_bias else np.zeros(len(self.weights))


def planted_faults(model: Model) -> Iterator[tuple[str, Model]]:
    """Yields a description of each fault, and the model that has it."""
    flow, file_map = Flow(model.subgraphs[0]), FileMap(model.data)
    layers = [it for it in flow.layers if it.name in LAYERS and _is_plain(flow.constants(it).get(WEIGHTS))]
    for operator, description, plant in _choose(flow, layers):
        file = bytearray(model.data)
        plant(_Layer(file, file_map, operator, flow.constants(operator)))
        if file != model.data:
            yield f"{description} operator {operator.index} ({operator.name})", parse(bytes(file))


def _choose(flow: Flow, layers: list[Operator]) -> Iterator[tuple[Operator, str, Callable[[_Layer], None]]]:
    if not layers:
        return

    def channels(operator: Operator) -> int:
        return flow.constants(operator)[WEIGHTS].shape[LAYERS[operator.name].channel_axis]

    first, last = layers[0], layers[-1]
    if first.name == "CONV_2D" and flow.constants(first)[WEIGHTS].shape[-1] == 3:
        yield first, "red and blue are swapped in", _swap_colours
    for channel in sorted({0, channels(last) // 2, channels(last) - 1}):
        yield last, f"channel {channel} is dead in", partial(_silence, channel)
        if channel:
            yield last, f"channels {channel - 1} and {channel} are swapped in", partial(_swap, channel)
    yield last, "the bias is lost in", _drop_bias
    for operator in dict.fromkeys(layers[len(layers) * quarter // 4] for quarter in range(4)):
        yield operator, "the weights are a tenth smaller in", _shrink
        if operator is not last:
            channel = channels(operator) // 2
            yield operator, f"channel {channel} is dead in", partial(_silence, channel)


def _is_plain(tensor: Tensor | None) -> bool:
    return (
        tensor is not None and tensor.type in _TYPES and not tensor.sparsity and 0 < len(tensor.data) == tensor.nbytes
    )


def _swap_colours(layer: _Layer) -> None:
    layer.weights[...] = layer.weights[..., ::-1].copy()


def _silence(channel: int, layer: _Layer) -> None:
    layer.weights[channel], layer.bias[channel] = layer.zero, 0


def _swap(channel: int, layer: _Layer) -> None:
    for values in (layer.weights, layer.bias):
        values[[channel - 1, channel]] = values[[channel, channel - 1]]


def _drop_bias(layer: _Layer) -> None:
    layer.bias[...] = 0


def _shrink(layer: _Layer) -> None:
    shrunk = (layer.weights.astype(np.float32) - layer.zero) * 0.9 + layer.zero
    layer.weights[...] = shrunk if layer.weights.dtype.kind == "f" else np.rint(shrunk)

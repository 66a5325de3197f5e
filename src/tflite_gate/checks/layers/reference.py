"""The float model that layers are measured against: the user's own, checked for fit, or a dequantized twin."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import median
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tflite_gate.checks.layers import LAYERS_NOT_COMPARED, REFERENCE_MISMATCH
from tflite_gate.core.findings import Finding, Location
from tflite_gate.core.units import count
from tflite_gate.model.arithmetic import quantization_mode
from tflite_gate.model.constants import is_quantized
from tflite_gate.model.flow import Flow, is_conversion
from tflite_gate.model.graph import INTEGER_RANGES, Model, Operator, Subgraph, Tensor
from tflite_gate.model.matching import UNRELATED, Alignment
from tflite_gate.model.weights import read_weights
from tflite_gate.rewrite.writer import indices, pack, unpack

_SAME = 0.01
_FIX = "Name the float model that this one was quantized from, or leave the reference out to use a float twin."

GIVE_REFERENCE = "Name the float model that it was made from with --reference."

_GIVE_INDICES = ("ARG_MAX", "ARG_MIN", "SHAPE", "RANK", "WHERE")


class Incomparable(Exception):
    """The model cannot be measured against this float model. The finding says why."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.message)
        self.finding = finding


def check_precision(name: str, model: Model, reference: Model) -> list[Finding]:
    if model.data == reference.data:
        raise Incomparable(REFERENCE_MISMATCH.finding(f"the reference {name} is the model itself", _FIX))
    mode = quantization_mode(reference)
    if mode in ("float32", "float16", None):
        return []
    message = f"the reference {name} is {mode}, not float, so the errors include its own"
    return [REFERENCE_MISMATCH.finding(message, f"Are the two swapped? {_FIX}", severity="warning")]


def check_structure(name: str, alignments: Sequence[Alignment]) -> None:
    if not alignments:
        raise Incomparable(REFERENCE_MISMATCH.finding(f"the reference {name} has none of the model's signatures", _FIX))
    layers = sum(len(alignment.left.layers) for alignment in alignments)
    matched = layers - sum(len(alignment.unmatched) for alignment in alignments)
    if matched * 2 < layers:
        message = f"the reference {name} is another graph: {matched:,} of {count(layers, 'operator')} match, under half"
        raise Incomparable(REFERENCE_MISMATCH.finding(message, _FIX))
    for alignment in alignments:
        fed = {alignment.tensors.get(port.tensor) for port in alignment.left_entry.inputs}
        for port in alignment.right_entry.inputs:
            if port.tensor not in fed:
                message = f"the reference {name} has an input '{port.name}' that matches none of the model's"
                raise Incomparable(REFERENCE_MISMATCH.finding(message, _FIX))


def check_weights(name: str, alignments: Sequence[Alignment]) -> list[Finding]:
    """Refuses unrelated weights, and warns of those that have moved a little."""
    distances = [
        (distance, alignment.left.graph.index, match.left[0])
        for alignment in alignments
        for match in alignment.matches
        if (distance := alignment.weight_distance(match)) is not None
    ]
    moved = [entry for entry in distances if entry[0] > _SAME]
    if not moved:
        return []
    largest, subgraph, operator = max(moved, key=lambda entry: entry[0])
    where = Location(subgraph, operator.index)
    details = {"largest_distance": largest, "median_distance": median(entry[0] for entry in distances)}
    among = f"of {count(len(distances), 'layer')} with weights"
    how = "have another shape" if largest == float("inf") else f"differ by {largest:.0%} beyond rounding"
    if largest > UNRELATED:
        unrelated = sum(entry[0] > UNRELATED for entry in moved)
        message = (
            f"the reference {name} has different weights in {unrelated:,} {among}; "
            f"those of {operator} {how}, and the limit is {UNRELATED:.0%}"
        )
        raise Incomparable(REFERENCE_MISMATCH.finding(message, _FIX, where, details=details))
    message = (
        f"the reference {name} has close but not the same weights in {len(moved):,} {among}, "
        f"so their errors include that change; those of {operator} {how}"
    )
    fix = f"This is expected after quantization-aware fine-tuning. Otherwise: {_FIX}"
    return [REFERENCE_MISMATCH.finding(message, fix, where, severity="warning", details=details)]


def float_twin(model: Model) -> Model:
    if not any(map(_quantizes_activations, model.subgraphs)):
        message = "the model quantizes no activation, so it is its own float twin and there is nothing to compare"
        raise Incomparable(
            LAYERS_NOT_COMPARED.finding(message, f"{GIVE_REFERENCE} If it is the float model, drop --layers.")
        )
    return dequantized(model)


def dequantized(model: Model) -> Model:
    """Returns the model with float32 in the place of all that is quantized or float16. Raises Incomparable."""
    editable = unpack(model)
    replaced: set[int] = set()
    for graph in model.subgraphs:
        edited = editable.subgraphs[graph.index]
        for operator in graph.operators:
            _restore_activation(graph, operator, edited.operators[operator.index].builtinOptions)
        for tensor in _narrow_tensors(graph):
            edit = edited.tensors[tensor.index]
            edit.type, edit.quantization = schema.TensorType.FLOAT32, None
            if tensor.is_constant:
                replaced.add(tensor.buffer)
                edit.buffer = len(editable.buffers)
                editable.buffers.append(_float_buffer(graph, tensor))
        _drop_conversions(editable, graph)
    for index in replaced - {tensor.buffer for graph in editable.subgraphs for tensor in graph.tensors or ()}:
        editable.buffers[index].data = None
    return pack(editable)


def _quantizes_activations(graph: Subgraph) -> bool:
    """An operator that reads quantized weights directly quantizes its float input on the fly."""
    touched = (index for operator in Flow(graph).steps for index in operator.inputs + operator.outputs)
    return any(index >= 0 and is_quantized(graph.tensors[index]) for index in touched)


def _narrow_tensors(graph: Subgraph) -> list[Tensor]:
    whole = {index for operator in graph.operators if operator.name in _GIVE_INDICES for index in operator.outputs}
    return [it for it in graph.tensors if (is_quantized(it) or it.type == "float16") and it.index not in whole]


def _float_buffer(graph: Subgraph, tensor: Tensor) -> Any:
    weights = read_weights(graph, tensor)
    if weights is None:
        raise Incomparable(
            LAYERS_NOT_COMPARED.finding(f"the {tensor.type} {tensor} cannot be dequantized", GIVE_REFERENCE)
        )
    buffer = schema.BufferT()
    buffer.data = weights.values.ravel().view(np.uint8)
    return buffer


def _restore_activation(graph: Subgraph, operator: Operator, options: Any) -> None:
    """Converters drop a ReLU or ReLU6 whose work the output's range does anyway."""
    if getattr(options, "fusedActivationFunction", None) != 0 or len(operator.outputs) != 1 or operator.intermediates:
        return
    result = graph.tensors[operator.outputs[0]]
    if is_quantized(result) and result.zero_point == (limits := INTEGER_RANGES[result.type])[0]:
        ends_at_six = abs((limits[1] - limits[0]) * result.scale - 6) < result.scale / 2
        kinds = schema.ActivationFunctionType
        options.fusedActivationFunction = kinds.RELU6 if ends_at_six else kinds.RELU


def _drop_conversions(editable: Any, graph: Subgraph) -> None:
    edited = editable.subgraphs[graph.index]
    sources: dict[int, int] = {}
    kept = []
    for operator in graph.operators:
        edit = edited.operators[operator.index]
        edit.inputs = [sources.get(index, index) for index in operator.inputs]
        if is_conversion(operator) and operator.name in ("QUANTIZE", "DEQUANTIZE"):
            sources[operator.outputs[0]] = edit.inputs[0]
        else:
            kept.append(edit)
    edited.operators = kept
    edited.outputs = [sources.get(index, index) for index in indices(edited.outputs)]
    for signature in editable.signatureDefs or ():
        for port in signature.outputs or () if signature.subgraphIndex == graph.index else ():
            port.tensorIndex = sources.get(port.tensorIndex, port.tensorIndex)

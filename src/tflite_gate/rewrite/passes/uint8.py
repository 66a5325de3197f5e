"""Moves a model from TensorFlow 1's uint8 scheme to int8. Its inputs and outputs stay uint8, behind conversions."""

from __future__ import annotations

from tflite_gate.model.constants import is_quantized
from tflite_gate.model.graph import DETECTION
from tflite_gate.model.layers import LAYERS
from tflite_gate.rewrite.passes import NUMBERS, Pass
from tflite_gate.rewrite.passes.islands import runs_in_float
from tflite_gate.rewrite.passes.weights import HYBRIDS, layer_operands, with_one_scale
from tflite_gate.rewrite.runnable import has_kernel, retyped, runs, stand_in
from tflite_gate.targets.kernels.scales import fixed_output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.model.graph import Model, Operator, OperatorCode, Subgraph, Tensor
    from tflite_gate.rewrite.edit import Cursor, Edit
    from tflite_gate.rewrite.passes import Site

_SHIFT = 128
_FLIPPED = bytes(value ^ _SHIFT for value in range(256))  # each byte, less 128, as an int8


def _is_uint8(tensor: Tensor) -> bool:
    return tensor.type == "uint8" and bool(tensor.scale) and 0 <= tensor.zero_point < 2 * _SHIFT


def _shifted(tensor: Tensor) -> Tensor:
    return stand_in(tensor, "int8", [tensor.scale], tensor.zero_point - _SHIFT) if _is_uint8(tensor) else tensor


def _is_bridge(graph: Subgraph, operator: Operator) -> bool:
    """Tells whether the operator converts between uint8 and int8, as at the edges of an int8 model."""
    types = {graph.tensors[index].type for index in operator.inputs + operator.outputs if index >= 0}
    return operator.name == "QUANTIZE" and types == {"int8", "uint8"}


def _reads_bytes(code: OperatorCode) -> bool:
    """Tells whether an operator may give other results for the same real values in another type."""
    return code.name != DETECTION if code.is_custom else code.name in ("CAST", "BITCAST", "DENSIFY", "LSTM")


def _is_movable(model: Model) -> bool:
    return not any(map(_reads_bytes, model.operator_codes)) or not any(
        _is_uint8(graph.tensors[index])
        for graph, operator in model.operators()
        if _reads_bytes(operator.code)
        for index in operator.inputs + operator.outputs
        if index >= 0
    )


def _runs_in_int8(site: Site) -> bool:
    if not site.operator or _is_bridge(site.graph, site.operator):
        return False
    computed = (it for it in site.inputs + site.outputs if not it.is_constant)
    if not (any(map(_is_uint8, computed)) and _is_movable(site.model)):
        return False
    trial = retyped(site, _shifted)
    if site.is_at(*LAYERS):
        operands = layer_operands(trial)
        return operands is not None and runs(with_one_scale(trial, *operands))
    # The parameters of these are seen to here, and an int64 result by the pass for that.
    if site.is_at("CONCATENATION", "ARG_MAX", "ARG_MIN") or fixed_output(site.operator.name, "int8", "int8"):
        return has_kernel(site.target, site.operator.name, "int8")
    return runs(trial) or runs_in_float(trial)


def _to_int8(site: Site, cursor: Cursor) -> None:
    """Moves the whole model at once, since a conversion around each operator would cost time and precision."""
    for graph in site.model.subgraphs:
        if graph.operators:
            _move_graph(site.replace(graph=graph), cursor.edit, graph.index in site.model.entry_graphs())


def _move_graph(site: Site, edit: Edit, is_entry: bool) -> None:
    graph = site.graph
    first, last = edit.at(graph, graph.operators[0]), edit.at(graph, graph.operators[-1])
    ports, moved = graph.inputs + graph.outputs if is_entry else (), _tensors_to_move(graph)
    twins = {it.index: first.like(it.index) for it in moved if it.index in ports and not it.is_constant}
    for tensor in moved:
        _shift(first, tensor, twins.get(tensor.index, tensor.index))
    for operator in first.graph.operators:
        operator.inputs = [twins.get(index, index) for index in operator.inputs]
        operator.outputs = [twins.get(index, index) for index in operator.outputs]
    for port in twins.keys() & graph.inputs:
        first.add("QUANTIZE", [port], twins[port])
    for operator in graph.operators:
        _suit_kernel(site.replace(operator=operator), edit.at(graph, operator))
    for port in twins.keys() - graph.inputs:
        last.add_after("QUANTIZE", [twins[port]], port)


def _tensors_to_move(graph: Subgraph) -> list[Tensor]:
    """Leaves out the weights of hybrid layers, which are int8 in all but name, and ports that have their bridge."""
    ports = graph.inputs + graph.outputs
    used: set[int] = set()
    for operator in graph.operators:
        operands = operator.inputs + operator.outputs
        if _is_bridge(graph, operator):
            used.update(index for index in operands if index not in ports)
        elif operator.name not in HYBRIDS or any(graph.tensors[it].type != "float32" for it in operator.outputs):
            used.update(operands)
    return [tensor for tensor in graph.tensors if tensor.index in used and _is_uint8(tensor)]


def _shift(cursor: Cursor, tensor: Tensor, index: int) -> None:
    from ai_edge_litert.schema_py_generated import TensorType

    raw = cursor.graph.tensors[index]
    raw.type = TensorType.INT8
    if tensor.is_constant:
        raw.buffer = cursor.edit.buffer(bytes(tensor.data).translate(_FLIPPED))
    cursor.quantize(index, tensor.scale, tensor.zero_point - _SHIFT)


def _suit_kernel(site: Site, cursor: Cursor) -> None:
    """Meets the demands that an int8 kernel makes and its uint8 forerunner did not."""
    from tflite_gate.rewrite.requantize import make_symmetric

    assert site.operator
    if not (site.outputs and _is_uint8(result := site.outputs[0])):
        return
    name, operator, parameters = site.operator.name, cursor.operator, (result.scale, result.zero_point - _SHIFT)
    if operands := layer_operands(site):
        # Many kernels of dense layers take one scale only.
        make_symmetric(
            cursor, site.graph, *operands, axis=LAYERS[name].channel_axis, per_channel=name != "FULLY_CONNECTED"
        )
    elif site.is_at("CONCATENATION"):
        for position, source in enumerate(site.inputs):
            if (source.scale, source.zero_point) != (result.scale, result.zero_point):
                rescaled = cursor.quantize(cursor.like(source.index, type="int8"), *parameters)
                operator.inputs[position] = cursor.add("QUANTIZE", [operator.inputs[position]], rescaled)
    elif (prescribed := fixed_output(name, "int8", "int8")) and parameters != prescribed:
        fixed = cursor.quantize(cursor.like(result.index, type="int8"), *prescribed)
        cursor.add_after("QUANTIZE", [fixed], operator.outputs[0])
        operator.outputs[0] = fixed


def _can_dequantize(site: Site) -> bool:
    if not site.is_at("CAST") or len(site.inputs) != 1 or len(site.outputs) != 1:
        return False
    (source,), (result,) = site.inputs, site.outputs
    if source.type != "uint8" or (is_quantized(source) and (source.scale, source.zero_point) != (1, 0)):
        return False
    is_castable = result.type == "float32" or has_kernel(site.target, "CAST", "float32", result.type)
    return is_castable and has_kernel(site.target, "DEQUANTIZE", "uint8", "float32")


def _dequantize(site: Site, cursor: Cursor) -> None:
    source, result = cursor.quantize(site.inputs[0].index, 1.0), site.outputs[0]
    cursor.remove()
    if result.type != "float32":
        cursor.add("CAST", [cursor.add("DEQUANTIZE", [source], cursor.like(source, type="float32"))], result.index)
        return
    cursor.add("DEQUANTIZE", [source], result.index)
    # A QUANTIZE can read the bytes themselves, which spares the arena four times their size.
    for reader in site.graph.operators:
        is_quantizer = reader.name == "QUANTIZE" and reader.inputs == (result.index,) and reader.outputs
        if is_quantizer and has_kernel(site.target, "QUANTIZE", "uint8", site.graph.tensors[reader.outputs[0]].type):
            cursor.graph.operators[reader.index].inputs = [source]


PASSES = (
    Pass(
        "uint8-to-int8",
        "unsafe",
        "move the old uint8 scheme to int8, with symmetric weights",
        NUMBERS,
        _runs_in_int8,
        _to_int8,
        is_global=True,
    ),
    Pass(
        "uint8-cast",
        "unsafe",
        "give plain uint8 values a scale of 1, and dequantize them instead of a CAST",
        ("kernel-type",),
        _can_dequantize,
        _dequantize,
    ),
)

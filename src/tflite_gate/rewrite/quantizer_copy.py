"""The copy of a float model that Google's quantizer is given, and the way back from what it returns.

The quantizer finds tensors by name and graphs by signature, reads only the newer of an operator's two code fields,
renames outputs, drops appended files, and stores large weights where TFLite Micro does not look for them.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from copy import deepcopy
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from tflite_gate.model.graph import Model, Subgraph
from tflite_gate.model.ports import entries
from tflite_gate.rewrite.edit import Edit
from tflite_gate.rewrite.writer import add_ports, pack, unpack
from tflite_gate.targets.versions import least_version

# A tensor's subgraph and index, and then what the quantizer appends for the tensors that it derives from it.
_NAME = re.compile(rb"(\d+):(\d+)(.*)", re.DOTALL)


def scope_of(subgraph: int, tensors: Iterable[int] | None = None) -> str:
    """Returns the pattern with which a recipe names the operators that write these tensors, or all of a subgraph's."""
    indices = r"\d+" if tensors is None else "|".join(map(str, tensors))
    return f"(^|;){subgraph}:({indices});"


def for_quantizer(model: Model) -> Model:
    """Tensors and operators keep their indices. Each entry's graph gets one signature, whose key is its index."""
    raw = unpack(model)
    _fill_both_codes(raw)
    for g, graph in enumerate(raw.subgraphs):
        for index, tensor in enumerate(graph.tensors or ()):
            tensor.name = f"{g}:{index}"
    called = sorted({entry.subgraph for entry in entries(model)})
    for g in called:
        add_ports(raw, g, outputs=_unread_results(model.subgraphs[g]))
    raw.signatureDefs = [
        schema.SignatureDefT(
            inputs=[schema.TensorMapT(f"input{index}", index) for index in model.subgraphs[g].inputs],
            outputs=[schema.TensorMapT(f"output{index}", index) for index in model.subgraphs[g].outputs],
            signatureKey=str(g),
            subgraphIndex=g,
        )
        for g in called
    ]
    return pack(raw)


def from_quantizer(quantized: Model, model: Model) -> Model:
    """Gives the quantized copy the model's own names, signatures and appended files."""
    edit, original = Edit(quantized), unpack(model)
    raw = edit.raw
    raw.source, raw.signatureDefs = model, deepcopy(original.signatureDefs)
    _fill_both_codes(raw)
    if not model.outside_buffers:
        for buffer in raw.buffers:
            buffer.offset = buffer.size = 0
    for old, graph in zip(model.subgraphs, raw.subgraphs, strict=True):
        graph.outputs = graph.outputs[: len(old.outputs)]
        _skip_needless_dequantizing(quantized.subgraphs[old.index], graph)
        ports = dict(zip(old.inputs + old.outputs, graph.inputs + graph.outputs, strict=True))
        _restore_names(graph.tensors, original.subgraphs[old.index].tensors, ports)
        for signature in raw.signatureDefs or ():
            if signature.subgraphIndex == old.index:
                for port in (*(signature.inputs or ()), *(signature.outputs or ())):
                    port.tensorIndex = ports.get(port.tensorIndex, port.tensorIndex)
    return _with_versions(edit.finish())


def _unread_results(graph: Subgraph) -> list[int]:
    """Returns such as the spare parts of a SPLIT, which the quantizer would leave in float unless they are outputs."""
    read = {index for operator in graph.operators for index in operator.inputs}
    return [index for index in graph.producers() if index not in read and graph.tensors[index].type == "float32"]


def _skip_needless_dequantizing(graph: Subgraph, edited: Any) -> None:
    """The quantizer gives a float copy to SHAPE, and makes an output float if a float operator reads it too."""
    added = (it for it in graph.operators if it.name == "DEQUANTIZE")
    sources = {it.outputs[0]: it.inputs[0] for it in added if graph.tensors[it.outputs[0]].name.endswith("_dequant")}
    edited.outputs = [sources.get(index, index) for index in edited.outputs]
    for operator in graph.operators:
        if operator.name == "SHAPE":
            edited.operators[operator.index].inputs = [sources.get(index, index) for index in operator.inputs]


def _with_versions(model: Model) -> Model:
    """The quantizer leaves each operator the version that it had in float."""
    edit = Edit(model)
    for graph, operator in model.operators():
        if version := least_version(graph, operator):
            edit.at(graph, operator).operator.opcodeIndex = edit.code(operator.name, version)
    return edit.finish()


def _restore_names(tensors: list[Any], originals: list[Any], ports: dict[int, int]) -> None:
    """Restores their open dimensions too. `ports` takes each input and output to the tensor that has its place now."""
    for tensor in tensors:
        if match := _NAME.fullmatch(tensor.name or b""):
            original = originals[int(match[2])]
            tensor.name, tensor.shapeSignature = original.name and original.name + match[3], original.shapeSignature
    for old, new in ports.items():
        if old != new:
            tensors[old].name = tensors[old].name and tensors[old].name + b"_inner"
            tensors[new].name = originals[old].name


def _fill_both_codes(raw: Any) -> None:
    for code in raw.operatorCodes or ():
        code.builtinCode = max(code.builtinCode, code.deprecatedBuiltinCode)
        code.deprecatedBuiltinCode = min(code.builtinCode, schema.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES)

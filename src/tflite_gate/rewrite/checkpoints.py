"""Which tensors are checkpoints, and the copies of a model that show them. Operators and tensors keep their indices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tflite_gate.core.errors import GateError, suggestion
from tflite_gate.core.units import some
from tflite_gate.model.graph import Model, Operator, Subgraph, Tensor
from tflite_gate.project.settings import Checkpoint, Settings
from tflite_gate.rewrite.writer import pack, unpack, with_only_outputs

MARK = "CHECKPOINT"


class Watched(NamedTuple):
    """A checkpoint in the main graph. Its `name` is what the golden knows it by."""

    name: str
    tensor: Tensor
    operator: Operator
    settings: Checkpoint

    def __str__(self) -> str:
        return f"checkpoint '{self.name}' after {self.operator}"


def is_marker(operator: Operator) -> bool:
    """A custom operator that passes one tensor on, just to mark it."""
    return operator.code.is_custom and operator.name == MARK and len(operator.inputs) == len(operator.outputs) == 1


def find_checkpoints(model: Model, settings: Settings) -> list[Watched]:
    """Those of the config and those that the model marks, in the order in which they are computed."""
    graph = model.subgraphs[0]
    producers = {index: operator for index, operator in graph.producers().items() if index >= 0}
    chosen = {
        index: Checkpoint(graph.tensors[index].name or str(index))
        for index, operator in producers.items()
        if is_marker(operator) or (MARK in graph.tensors[index].name and _is_computed(graph, operator))
    }
    chosen |= {_tensor_called(it.tensor, graph, list(producers)): it for it in settings.checkpoints}
    watched: dict[str, Watched] = {}
    for index, checkpoint in sorted(chosen.items(), key=lambda item: producers[item[0]].index):
        name = checkpoint.tensor + (f"#{index}" if checkpoint.tensor in watched else "")
        watched[name] = Watched(name, graph.tensors[index], producers[index], checkpoint)
    return list(watched.values())


def _is_computed(graph: Subgraph, operator: Operator) -> bool:
    """Unpacked weights carry their layer's name too."""
    return any(index >= 0 and not graph.tensors[index].is_constant for index in operator.inputs)


def _tensor_called(name: str, graph: Subgraph, computed: list[int]) -> int:
    """By its whole name, its index, or a part of its name: the converter joins the names of the layers it fuses."""
    names = {index: graph.tensors[index].name for index in computed}
    for matches in (
        [index for index in computed if names[index] == name],
        [index for index in computed if str(index) == name],
        [index for index in computed if name in names[index] and not name.isdigit()],
    ):
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise GateError(f"checkpoint '{name}' could be {some(graph.tensors[index] for index in matches)}")
    raise GateError(
        f"no operator computes a tensor '{name}' for a checkpoint; {suggestion(name, list(names.values()))}"
    )


def without_markers(model: Model) -> Model:
    """No runtime has a CHECKPOINT operator, so each becomes a RESHAPE that changes nothing."""
    from ai_edge_litert import schema_py_generated as schema

    editable = unpack(model)
    for graph, operator in model.operators():
        if is_marker(operator):
            edited = editable.subgraphs[graph.index].operators[operator.index]
            code = editable.operatorCodes[edited.opcodeIndex]
            code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.RESHAPE
            code.customCode = edited.customOptions = None
            edited.builtinOptionsType = schema.BuiltinOptions.ReshapeOptions
            edited.builtinOptions = schema.ReshapeOptionsT()
            edited.builtinOptions.newShape = list(graph.tensors[operator.outputs[0]].shape)
    return pack(editable)


def with_checkpoints_as_outputs(model: Model, watched: Sequence[Watched]) -> Model:
    """The main graph alone, with the checkpoints, under their own names, in place of its outputs."""
    return with_only_outputs(model, {it.tensor.index: it.name for it in watched})

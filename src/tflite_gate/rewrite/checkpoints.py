"""Finds a model's checkpoints, and makes the copies that expose them. Operators and tensors keep their indices."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tflite_gate.core.errors import GateError, suggestion
from tflite_gate.core.units import some
from tflite_gate.model.graph import Model, Operator, Subgraph, Tensor
from tflite_gate.project.settings import Checkpoint, Settings
from tflite_gate.rewrite.file_map import with_only_outputs

MARK = "CHECKPOINT"


class Watched(NamedTuple):
    """A checkpoint in the main graph. `name` identifies it in the golden."""

    name: str
    tensor: Tensor
    operator: Operator
    settings: Checkpoint

    def __str__(self) -> str:
        return f"checkpoint '{self.name}' after {self.operator}"


def is_marker(operator: Operator) -> bool:
    """Returns whether this is a CHECKPOINT operator, which passes one tensor on just to mark it."""
    return operator.code.is_custom and operator.name == MARK and len(operator.inputs) == len(operator.outputs) == 1


def find_checkpoints(model: Model, settings: Settings) -> list[Watched]:
    """Returns the config's checkpoints and those that the model marks, in the order in which they are computed."""
    graph = model.subgraphs[0]
    producers = {index: operator for index, operator in graph.producers().items() if index >= 0}
    chosen = {
        index: Checkpoint(graph.tensors[index].name or str(index))
        for index, operator in producers.items()
        if is_marker(operator) or (MARK in graph.tensors[index].name and _is_computed(graph, operator))
    }
    chosen |= {_tensor_called(it.tensor, graph): it for it in settings.checkpoints}
    watched: dict[str, Watched] = {}
    for index, checkpoint in sorted(chosen.items(), key=lambda item: producers[item[0]].index):
        name = checkpoint.tensor + (f"#{index}" if checkpoint.tensor in watched else "")
        watched[name] = Watched(name, graph.tensors[index], producers[index], checkpoint)
    return list(watched.values())


def _is_computed(graph: Subgraph, operator: Operator) -> bool:
    """Tells activations from dequantized weights, which carry their layer's name too."""
    return any(index >= 0 and not graph.tensors[index].is_constant for index in operator.inputs)


def tensors_called(name: str, graph: Subgraph) -> list[int]:
    """Finds tensors by a name, an index, or a part of a name, since the converter joins fused layers' names."""
    names = _computed_names(graph)
    return (
        [index for index in names if names[index] == name]
        or [index for index in names if str(index) == name]
        or [index for index in names if name in names[index] and not name.isdigit()]
    )


def _computed_names(graph: Subgraph) -> dict[int, str]:
    return {index: graph.tensors[index].name for index in graph.producers() if index >= 0}


def _tensor_called(name: str, graph: Subgraph) -> int:
    matches = tensors_called(name, graph)
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise GateError(f"checkpoint '{name}' could be {some(graph.tensors[index] for index in matches)}")
    hint = suggestion(name, list(_computed_names(graph).values()))
    raise GateError(f"no operator computes a tensor '{name}' for a checkpoint; {hint}")


def moved_checkpoints(old: Model, new: Model, settings: Settings) -> dict[str, str | None]:
    """Returns what to write for each checkpoint of the config that an edit has given another meaning.

    That is None if the new model does not compute the tensor, or not in a way by which it can be known.
    """
    before, after = old.subgraphs[0], new.subgraphs[0]
    moved: dict[str, str | None] = {}
    for text in (it.tensor for it in settings.checkpoints):
        if len(meant := tensors_called(text, before)) != 1:
            continue  # `find_checkpoints` reports it
        index = _counterpart(meant[0], before, after)
        if index is None:
            moved[text] = None
        elif tensors_called(text, after) != [index]:
            choices = (after.tensors[index].name, str(index))
            moved[text] = next((it for it in choices if it and tensors_called(it, after) == [index]), None)
    return moved


def with_checkpoints_moved(settings: Settings, moved: Mapping[str, str | None]) -> Settings:
    """Returns the settings for the new model, given what `moved_checkpoints` returned."""
    texts = ((it, moved.get(it.tensor, it.tensor)) for it in settings.checkpoints)
    return settings.replace(checkpoints=tuple(it.replace(tensor=text) for it, text in texts if text))


def _counterpart(tensor: int, before: Subgraph, after: Subgraph) -> int | None:
    """Knows a tensor by its name, or else by how it is computed from the inputs."""
    name = before.tensors[tensor].name
    old, new = ([n for n, it in _computed_names(graph).items() if it == name] for graph in (before, after))
    if name and len(old) == len(new) == 1:
        return new[0]
    wanted, derivations = _derivations(before)[tensor], _derivations(after)
    return next((index for index in new if derivations[index] == wanted), None)


def _derivations(graph: Subgraph) -> dict[int, int]:
    """Hashes each tensor with all that it is computed from."""
    found = {it.index: hash((it.type, it.shape, it.scale, it.zero_point, bytes(it.data))) for it in graph.tensors}
    found |= {index: hash(("input", n)) for n, index in enumerate(graph.inputs)}
    for operator in graph.operators:
        call = operator.name, *operator.options.items(), *(found.get(index) for index in operator.inputs)
        found |= {index: hash((call, n, found[index])) for n, index in enumerate(operator.outputs) if index >= 0}
    return found


def without_checkpoint_operators(model: Model) -> Model:
    """Replaces each CHECKPOINT operator, which no runtime has, with a RESHAPE that changes nothing.

    A model without any comes back as it is, and needs no extra.
    """
    if not any(is_marker(operator) for _, operator in model.operators()):
        return model
    from ai_edge_litert import schema_py_generated as schema

    from tflite_gate.rewrite.writer import pack, unpack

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
    """Returns the model with the checkpoints, under their own names, as the only outputs of its main graph."""
    return with_only_outputs(model, {it.tensor.index: it.name for it in watched})

"""An estimate of LiteRT's arenas. Its kernels' temporaries and its delegates' own memory are left out."""

from __future__ import annotations

from tflite_gate.core.units import aligned
from tflite_gate.model.graph import OMITTED
from tflite_gate.targets.arena.plan import UNPLACED, ArenaPlan, Buffer, Lifetimes, place

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.model.graph import Model, Subgraph

ALIGNMENT = 64

_UNPACKERS = ("DENSIFY", "DEQUANTIZE")


def plan_litert(model: Model) -> ArenaPlan:
    """Plans an arena for each subgraph, as LiteRT does, and lays them end to end."""
    lives = Lifetimes(model)
    buffers: list[Buffer] = []
    tail = 0
    for graph in model.subgraphs:
        lives.run_alone(graph)
        persistent = _persistent(graph)
        tail += sum(aligned(graph.tensors[index].nbytes, ALIGNMENT) for index in persistent)
        buffers += _activations(graph, lives, persistent)
    place(buffers, len(lives.schedule))
    head = _stack_by_subgraph(buffers)
    return ArenaPlan(buffers, lives.schedule, head, tail, head + tail, estimated_bytes=head + tail)


def _persistent(graph: Subgraph) -> set[int]:
    """Returns the tensors that are never freed: variables, and float16 or sparse weights once they are unpacked."""
    found = {tensor.index for tensor in graph.tensors if tensor.is_variable}
    for operator in graph.operators:
        if operator.name in _UNPACKERS and (source := graph.input(operator, 0)) and source.is_constant:
            found.update(operator.outputs)
    return found - {OMITTED}


def _activations(graph: Subgraph, lives: Lifetimes, persistent: set[int]) -> list[Buffer]:
    first, last = lives.first[graph.index], lives.last[graph.index]
    # LiteRT never reuses the space of an input.
    for index in graph.inputs:
        last[index] = len(lives.schedule) - 1
    return [
        Buffer(graph.index, index, None, aligned(size, ALIGNMENT), first[index], last[index], UNPLACED)
        for index, tensor in enumerate(graph.tensors)
        if first[index] and index not in persistent and not tensor.is_constant and (size := tensor.nbytes)
    ]


def _stack_by_subgraph(buffers: list[Buffer]) -> int:
    subgraph = base = top = 0
    for buffer in buffers:
        if buffer.subgraph != subgraph:
            subgraph, base = buffer.subgraph, top
        buffer.offset += base
        top = max(top, buffer.offset + buffer.size)
    return top

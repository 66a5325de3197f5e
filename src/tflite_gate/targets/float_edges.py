"""The conversions at a quantized model's inputs and outputs, and the memory that float ones take."""

from __future__ import annotations

from copy import copy

from tflite_gate.core.records import Record
from tflite_gate.core.units import format_size, some
from tflite_gate.model.flow import is_conversion
from tflite_gate.targets.arena import plan_arena

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from tflite_gate.core.report import Memory
    from tflite_gate.model.graph import Model, Operator, Subgraph, Tensor
    from tflite_gate.targets.target import Target


class Edge(Record):
    """A `port` that is only converted, by `operator`, to or from the quantized tensor `inner`."""

    side: str
    port: Tensor
    inner: Tensor
    operator: Operator


def find_edges(graph: Subgraph) -> list[Edge]:
    """Returns the ports whose place the tensor next to them could take. No two of them have the same one."""
    edges: dict[int, Edge] = {}
    ports = graph.inputs + graph.outputs
    read = [index for it in graph.operators if it.name != "SHAPE" for index in it.inputs]
    for operator in graph.operators:
        if operator.name not in ("QUANTIZE", "DEQUANTIZE") or not is_conversion(operator):
            continue
        source, result = graph.tensors[operator.inputs[0]], graph.tensors[operator.outputs[0]]
        if source.index in graph.inputs and source.index not in graph.outputs and read.count(source.index) == 1:
            edge = Edge("input", source, result, operator)
        elif result.index in graph.outputs and result.index not in read:
            edge = Edge("output", result, source, operator)
        else:
            continue
        if edge.inner.scale and not edge.inner.is_constant and edge.inner.index not in ports:
            edges.setdefault(edge.inner.index, edge)
    return list(edges.values())


def edges_at_peak(model: Model, target: Target, peak_tensors: Sequence[int]) -> tuple[list[Edge], int]:
    """Returns the float edges that make the main graph's peak, and the bytes of arena that their removal saves."""
    edges = [it for it in find_edges(model.subgraphs[0]) if it.port.type == "float32"]
    if not (sides := {it.side for it in edges if it.port.index in peak_tensors}):
        return [], 0
    # The other side is named too only if it would make the next peak.
    choices = [it for it in edges if it.side in sides], edges
    arena, chosen = min(((_arena_without(model, target, it), it) for it in choices), key=lambda pair: pair[0])
    saved = plan_arena(model, target).arena_bytes - arena
    return (chosen, saved) if saved > 0 else ([], 0)


def explain_float_edges(model: Model, target: Target, memory: Memory) -> str | None:
    """Says how to convert the model without its float inputs and outputs, if one of them makes the peak."""
    if not (memory.peak and memory.peak.subgraph == 0):
        return None
    chosen, saved = edges_at_peak(model, target, memory.peak_tensors)
    if not chosen:
        return None
    culprits = some(f"the float {it.side} {it.port}" for it in chosen if it.port.index in memory.peak_tensors)
    # The Task Library and MediaPipe take no int8.
    types = {it.side: "uint8" if target.task_api else it.inner.type for it in chosen}
    settings = " and ".join(f"`converter.inference_{side}_type = tf.{kind}`" for side, kind in types.items())
    return (
        f"The peak comes from {culprits}. Convert with {settings}, and have your code use quantized values there: "
        f"that leaves about {format_size((memory.arena_bytes or 0) - saved)}."
    )


def _arena_without(model: Model, target: Target, edges: list[Edge]) -> int:
    graph = model.subgraphs[0]
    tensors = list(graph.tensors)
    for edge in edges:
        tensors[edge.port.index] = emptied = copy(edge.port)
        emptied.shape = (0,)
    return plan_arena(
        model.replace(subgraphs=[graph.replace(tensors=tensors), *model.subgraphs[1:]]), target
    ).arena_bytes

"""Fixes a model's open dimensions, stores every shape as it then is, and folds the arithmetic on shapes."""

from __future__ import annotations

from tflite_gate.rewrite.known import SHAPE_READERS, known_in, lacks_input_shapes, sized_inputs
from tflite_gate.rewrite.passes import REFUSALS, Pass
from tflite_gate.rewrite.passes.constants import tensors_to_fold
from tflite_gate.rewrite.passes.tiles import waits_for_shapes
from tflite_gate.targets.kernels.inference import SIZE_OPERANDS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.rewrite.edit import Cursor
    from tflite_gate.rewrite.passes import Site
    from tflite_gate.targets.kernels.node import ShapedGraph


def _has_known_sizes(site: Site, arithmetic: set[int]) -> bool:
    assert site.operator
    sizes = [site.graph.input(site.operator, position) for position in SIZE_OPERANDS.get(site.operator.name, ())]
    return bool(sizes) and all(it and (it.is_constant or it.index in arithmetic) for it in sizes)


def _is_open_shape_at_fault(site: Site) -> bool:
    assert site.finding
    rule, known, target = site.finding.rule, known_in(site.job), site.target
    if not (shaped := known.fixed_graphs.get(site.graph.index)) or lacks_input_shapes(site.job):
        return False
    if rule == "dynamic-shape":
        is_obstacle = not target.runtime.has_dynamic_shapes or target.accelerator is not None
        return is_obstacle and site.tensor in sized_inputs(site.job)
    if rule == "placeholder-shape":
        return site.tensor is not None and site.tensor.index not in shaped.unknown
    arithmetic = known.from_shapes(shaped)
    if tensors_to_fold(site, arithmetic):
        return True
    operands = site.inputs + site.outputs
    if any(it.index in shaped.unknown for it in operands):
        return False
    is_sized_by_shapes = any(it.index in arithmetic for it in site.inputs)
    if site.limit in ("gpu.dynamic_size", "gpu.fallback"):
        return is_sized_by_shapes and _has_known_sizes(site, arithmetic)
    if waits_for_shapes(site):
        is_open = is_sized_by_shapes or any(-1 in it.shape_signature for it in operands)
        return is_open and _has_known_sizes(site, arithmetic)
    is_misled = any(it.shape != shaped.graph.tensors[it.index].shape for it in operands)
    return rule == "kernel-shape" and is_misled and not target.runtime.has_dynamic_shapes


def _fix_shapes(site: Site, cursor: Cursor) -> None:
    known = known_in(site.job)
    for index, shaped in known.fixed_graphs.items():
        _fix_graph(cursor.edit.at(site.model.subgraphs[index]), shaped, known.from_shapes(shaped))


def _fix_graph(cursor: Cursor, shaped: ShapedGraph, arithmetic: set[int]) -> None:
    graph = shaped.graph
    for tensor, raw in zip(graph.tensors, cursor.graph.tensors, strict=True):
        if tensor.index not in shaped.unknown:
            raw.shape, raw.shapeSignature = list(tensor.shape), None
    for operator in graph.operators:
        if operator.name in SHAPE_READERS and operator.outputs[0] in arithmetic:
            shape, output = graph.tensors[operator.inputs[0]].shape, graph.tensors[operator.outputs[0]]
            cursor.store(output.index, shape if operator.name == "SHAPE" else len(shape), output.type)
            cursor.edit.at(graph, operator).remove()
        elif not arithmetic.isdisjoint(operator.outputs):
            cursor.fold(*operator.outputs)


PASSES = (
    Pass(
        "fixed-shapes",
        "safe",
        "fix open dimensions at `input_shapes`, or a batch at 1, and fold the arithmetic on shapes",
        (*REFUSALS, "placeholder-shape", "dynamic-shape", "gpu-fallback", "gpu-refusal"),
        _is_open_shape_at_fault,
        _fix_shapes,
        is_global=True,
    ),
)

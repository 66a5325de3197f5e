"""What `--shrink` does. Each pass takes the whole model, and `checks/repair/shrinking.py` keeps it only if it helps."""

from __future__ import annotations

from tflite_gate.rewrite.passes import Pass

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Hashable

    from tflite_gate.model.graph import Model, Subgraph, Tensor
    from tflite_gate.rewrite.edit import Cursor
    from tflite_gate.rewrite.passes import Site


def _keep_plan(site: Site, cursor: Cursor) -> None:
    """An offline plan holds as long as no tensor lives longer than it did."""
    from tflite_gate.targets.arena.micro import offline_offsets

    raw = cursor.edit.raw
    if offsets := offline_offsets(site.model):
        raw.arena_offsets = dict(zip((it for graph in raw.subgraphs for it in graph.tensors), offsets, strict=True))


def _foreign_operands(graph: Subgraph) -> set[int]:
    """Nothing says what a custom kernel does: it may read a tensor's name, or repack a constant in place."""
    return {index for it in graph.operators if it.code.is_custom for index in it.inputs + it.outputs}


def _share_buffers(site: Site, cursor: Cursor) -> None:
    raw, model = cursor.edit.raw, site.model
    written = {graph.tensors[index].buffer for graph in model.subgraphs for index in _may_be_written(graph)}
    first: dict[Hashable, int] = {}
    for graph, tensor in model.tensors():
        edited = raw.subgraphs[graph.index].tensors[tensor.index]
        if not tensor.data and not (model.buffers and model.buffers[0]):
            edited.buffer = 0
        elif tensor.data and tensor.buffer not in written:
            edited.buffer = first.setdefault(_contents(model, tensor), tensor.buffer)
    _keep_plan(site, cursor)


def _may_be_written(graph: Subgraph) -> set[int]:
    outputs = (index for it in graph.operators for index in it.outputs + it.intermediates)
    variables = (it.index for it in graph.tensors if it.is_variable)
    return {index for index in (*graph.inputs, *outputs, *variables, *_foreign_operands(graph)) if index >= 0}


def _contents(model: Model, tensor: Tensor) -> Hashable:
    """XNNPACK's cache finds packed weights by their buffer, so weights must also agree in all that it packs."""
    quantization, layout = tensor.quantization, None
    if len(tensor.shape) > 1:
        layout = tensor.shape, quantization and (*quantization.scales, *quantization.zero_points, quantization.blocks)
    return bytes(tensor.data), tensor.type, layout, tensor.buffer in model.outside_buffers


def _drop_names(site: Site, cursor: Cursor) -> None:
    from tflite_gate.rewrite.writer import indices

    for graph in site.model.subgraphs:
        kept = _known_by_name(site, graph)
        for index, tensor in enumerate(cursor.edit.raw.subgraphs[graph.index].tensors):
            if index in kept:
                continue
            tensor.name = None
            if quantization := tensor.quantization:
                quantization.min = quantization.max = None
                if not (graph.tensors[index].quantization or quantization.details or indices(quantization.zeroPoint)):
                    tensor.quantization = None
    _keep_plan(site, cursor)


def _known_by_name(site: Site, graph: Subgraph) -> set[int]:
    """Returns the tensors that an app, a runtime, the config or a golden may ask for by name."""
    from tflite_gate.model.heads import logit_tensors
    from tflite_gate.rewrite.checkpoints import MARK, tensors_called

    known = {*graph.inputs, *graph.outputs, *_foreign_operands(graph), *logit_tensors(graph)}
    known.update(it.index for it in graph.tensors if it.is_variable or it.external_buffer or MARK in it.name)
    for signature in site.model.signatures:
        if signature.subgraph == graph.index:
            known.update(signature.inputs.values(), signature.outputs.values())
    for checkpoint in () if graph.index else site.job.settings.checkpoints:
        known.update(tensors_called(checkpoint.tensor, graph))
    return known


def _has_better_order(site: Site) -> bool:
    from tflite_gate.targets.arena.schedule import better_order

    return any(better_order(graph, ()) for graph in site.model.subgraphs)


def _reorder(site: Site, cursor: Cursor) -> None:
    from tflite_gate.rewrite.unused import operators_with_effects
    from tflite_gate.targets.arena.schedule import better_order

    raw = cursor.edit.raw
    for graph, edited in zip(site.model.subgraphs, raw.subgraphs, strict=True):
        effects = operators_with_effects(raw, edited)
        if order := better_order(graph, [n for n, it in enumerate(edited.operators) if it in effects]):
            edited.operators = [edited.operators[index] for index in order]


def _has_better_plan(site: Site) -> bool:
    from tflite_gate.targets.arena.offline import find_offsets

    return bool(find_offsets(site.model, site.job.targets))


def _plan(site: Site, cursor: Cursor) -> None:
    from tflite_gate.targets.arena.offline import find_offsets

    raw, offsets = cursor.edit.raw, find_offsets(site.model, site.job.targets)
    raw.arena_offsets = {raw.subgraphs[graph].tensors[index]: offset for (graph, index), offset in offsets.items()}


def _shrinks(
    name: str, summary: str, rewrite: Callable[[Site, Cursor], None], applies: Callable[[Site], bool] = lambda _: True
) -> Pass:
    return Pass(name, "shrink", summary, (), applies, rewrite, is_global=True)


# Every edit ends by dropping what is unused, so this pass has only the plan to see to.
UNUSED = _shrinks("unused", "drop the tensors, operators and subgraphs that nothing uses", _keep_plan)
BUFFERS = _shrinks("duplicate-buffers", "store equal buffers once", _share_buffers)
NAMES = _shrinks("inner-names", "drop the names and the min/max of inner tensors", _drop_names)
ORDER = _shrinks("operator-order", "run the operators in an order that needs less memory", _reorder, _has_better_order)
PLAN = _shrinks("offline-plan", "store a tighter plan of the arena for TFLite Micro", _plan, _has_better_plan)

PASSES = (UNUSED, BUFFERS, NAMES, ORDER, PLAN)

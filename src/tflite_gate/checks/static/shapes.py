"""Shapes that are not known until the model runs."""

from __future__ import annotations

from tflite_gate.core.findings import Location, Rule
from tflite_gate.core.units import format_shape, some
from tflite_gate.model.graph import describe
from tflite_gate.targets.kernels.fixed_shapes import fixed_graphs
from tflite_gate.targets.kernels.inference import SIZE_OPERANDS, infer_shapes
from tflite_gate.targets.kernels.judge import running_subgraphs
from tflite_gate.targets.kernels.node import FIXED_SHAPES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from tflite_gate.checks.static import Subject
    from tflite_gate.core.findings import Finding
    from tflite_gate.model.graph import Model, Operator, Subgraph, Tensor

DYNAMIC_SHAPE = Rule(
    "dynamic-shape",
    "warning",
    "A shape is not known until the model runs",
    """An input has an open dimension other than the batch, or an operator's output size depends on the input's
    values. The GPU and NNAPI delegates refuse a graph with such tensors, TFLite Micro runs it at the stored shape
    alone, and the memory figures hold only for that shape. A batch of -1 is no fault, and neither is the shape
    arithmetic that comes with it.""",
)
PLACEHOLDER_SHAPE = Rule(
    "placeholder-shape",
    "error",
    "TFLite Micro takes the placeholder of an open dimension for its size",
    """The converter stores 1 for each dimension that it leaves open. LiteRT works out the real size, but TFLite
    Micro keeps the 1, and computes wrong values without a word wherever the real size is another. A dilated
    convolution with a batch of None does that, because it moves blocks of the image into the batch. So does a Keras
    recurrent layer with `return_sequences=True`, whose loop takes a longer slice at each step. It is only a warning
    where the real size may equal the placeholder, or where no output rests on the tensor.""",
)

_UNROLL = "Build the recurrent layer with `unroll=True`, or give the tensors in the loop fixed sizes."


def check(subject: Subject) -> Iterator[Finding]:
    model = subject.model
    for graph in (model.subgraphs[n] for n in sorted(model.entry_graphs())):
        for tensor in (graph.tensors[index] for index in graph.inputs):
            if -1 in tensor.shape_signature[1:]:
                yield DYNAMIC_SHAPE.finding(
                    f"input {describe(graph, tensor)} has the open shape {format_shape(tensor.shape_signature)}; "
                    f"memory is planned for {format_shape(tensor.shape)}",
                    "Convert with a fixed input shape, as in tf.TensorSpec or keras.Input." + _by_repair(subject),
                    Location(graph.index, tensor=tensor.index),
                )
        if operators := _sized_by_values(model, graph, graph.inputs):
            more = f", and so do those of {len(operators) - 1:,} more" if len(operators) > 1 else ""
            yield DYNAMIC_SHAPE.finding(
                f"the output size of {describe(graph, operators[0])} depends on the input's values{more}",
                "Make the size a constant (pad to the largest), or move this step out of the model.",
                Location(graph.index, operators[0].index),
                details={"operators": [operator.index for operator in operators]},
            )
    if not subject.target.runtime.has_dynamic_shapes:
        yield from _check_placeholders(model)


def _by_repair(subject: Subject) -> str:
    target = subject.target
    if subject.settings.input_shapes or (target.runtime.has_dynamic_shapes and not target.accelerator):
        return ""
    return " Or give the shape as `input_shapes` in the config, and `tflite-gate fix` stores it in the model."


def _check_placeholders(model: Model) -> Iterator[Finding]:
    """Reports each graph's first tensor whose stored shape is wrong. The tensors after it only inherit the fault."""
    graphs = [it for it in running_subgraphs(model) if any(-1 in tensor.shape_signature for tensor in it.tensors)]
    fixed = fixed_graphs(model, {}) if graphs else {}
    for graph in graphs:
        real = (fixed.get(graph.index) or infer_shapes(model, graph)).graph.tensors
        findings = list(_wrong_placeholders(model, graph, real))
        yield from [finding for finding in findings if finding.severity == "error"][:1] or findings[:1]


def _wrong_placeholders(model: Model, graph: Subgraph, real: list[Tensor]) -> Iterator[Finding]:
    # In the main graph, `dynamic-shape` reports these.
    varying = _sized_by_values(model, graph, graph.inputs) if graph.index else []
    changing = _sized_by_values(model, graph, _loop_variables(model, graph)) if varying else []
    needed = _needed_tensors(graph)
    for operator in graph.operators:
        for tensor in (graph.tensors[index] for index in operator.outputs if index >= 0):
            if -1 not in tensor.shape_signature:
                continue
            if real[tensor.index] is not tensor:
                shape, fix = f"shape {format_shape(real[tensor.index].shape)}", FIXED_SHAPES
                is_certain = real[tensor.index].elements != tensor.elements
            elif operator in varying:
                shape, fix, is_certain = "a shape that depends on values", _UNROLL, operator in changing
            else:
                continue
            is_certain = is_certain and tensor.index in needed
            yield PLACEHOLDER_SHAPE.finding(
                f"the output of {describe(graph, operator)} has {shape}, but the file holds the placeholder "
                f"{format_shape(tensor.shape)}: TFLite Micro keeps that, and {'cannot' if is_certain else 'may not'} "
                "compute the right values",
                fix,
                Location(graph.index, operator.index, tensor.index),
                severity=None if is_certain else "warning",
            )


def _loop_variables(model: Model, graph: Subgraph) -> list[int]:
    """Returns the inputs that the graph changes from step to step, if it is the body of a loop."""
    is_body = any(operator.options.get("body_subgraph_index") == graph.index for _, operator in model.operators())
    return [old for old, new in zip(graph.inputs, graph.outputs, strict=False) if old != new] if is_body else []


def _needed_tensors(graph: Subgraph) -> set[int]:
    needed = set(graph.outputs)
    for operator in reversed(graph.operators):
        if not operator.outputs or not needed.isdisjoint(operator.outputs):
            needed.update(operator.inputs)
    return needed


def _sized_by_values(model: Model, graph: Subgraph, sources: Iterable[int]) -> list[Operator]:
    """Returns the operators whose output size depends on the values of these tensors."""
    varying = set(sources)
    found = []
    for operator in graph.operators:
        inputs = operator.inputs
        if operator.name in ("SHAPE", "RANK") or varying.isdisjoint(inputs):
            continue
        varying.update(operator.outputs)
        if operator.name in SIZE_OPERANDS:
            if any(position < len(inputs) and inputs[position] in varying for position in SIZE_OPERANDS[operator.name]):
                found.append(operator)
        elif operator.name == "WHILE" and _loop_changes_shapes(model, operator):
            found.append(operator)
    return found


def _loop_changes_shapes(model: Model, loop: Operator) -> bool:
    body = model.subgraphs[loop.options.get("body_subgraph_index", 0)]
    return any(body.tensors[a].shape != body.tensors[b].shape for a, b in zip(body.inputs, body.outputs, strict=False))


def with_batch_advice(finding: Finding, model: Model) -> Finding:
    """Puts a fixed batch size first in the fix of a finding about an operator that only an open batch calls for.

    Keras's Flatten and Reshape compute their output's shape with SHAPE, STRIDED_SLICE and PACK. With a fixed batch
    size, the converter works that out itself.
    """
    place = finding.location
    if place.operator is None or finding.severity == "note" or "batch_size" in finding.fix:
        return finding
    graph = model.subgraphs[place.subgraph or 0]
    arithmetic = _batch_arithmetic(graph)
    if graph.operators[place.operator] not in arithmetic:
        return finding
    needed = {operator.name for _, operator in model.operators() if operator not in arithmetic}
    names = [name for name in dict.fromkeys(operator.name for operator in arithmetic) if name not in needed]
    if graph.operators[place.operator].name not in names:
        return finding
    advice = f"Convert with a fixed batch size (`keras.Input(..., batch_size=1)`), which removes {some(names)}."
    return finding.replace(fix=f"{advice} Otherwise: {finding.fix}")


def _batch_arithmetic(graph: Subgraph) -> list[Operator]:
    """Returns the operators that read only shapes and constants, if the batch is all that the inputs leave open."""
    signatures = [graph.tensors[index].shape_signature for index in graph.inputs]
    if not any(it[:1] == (-1,) for it in signatures) or any(-1 in it[1:] for it in signatures):
        return []
    shapes: set[int] = set()
    found = []
    for operator in graph.operators:
        computed = {index for index in operator.inputs if index >= 0 and not graph.tensors[index].is_constant}
        if operator.name == "SHAPE" or (computed and computed <= shapes):
            shapes.update(operator.outputs)
            found.append(operator)
    return found

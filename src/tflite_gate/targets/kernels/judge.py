"""Finds the limits of one release's kernels that a model breaks."""

from __future__ import annotations

from tflite_gate.core.records import Record
from tflite_gate.targets.kernels.inference import infer_shapes
from tflite_gate.targets.kernels.node import REWRITTEN, Breach, Node, ShapedGraph

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterator

    from tflite_gate.model.graph import Model, Operator, Subgraph
    from tflite_gate.targets.kernels.node import Layout
    from tflite_gate.targets.kernels.table import Kernel, KernelTable

# The other operators with subgraphs only inspect them, to learn which function to apply.
_CALLERS = ("IF", "WHILE", "CALL_ONCE", "STABLEHLO_COMPOSITE", "STABLEHLO_CASE")
_UNPROBED_TYPES = ("resource", "variant")


class Fault(Record):
    """A kernel limit that a model breaks.

    `outcome` is refuses, aborts or miscomputes. Faults with the same `cause` have the same remedy.
    """

    graph: Subgraph
    operator: Operator | None
    topic: str
    cause: object
    outcome: str
    breach: Breach


def find_faults(model: Model, measured: KernelTable, is_litert: bool, replaced: Container[str]) -> Iterator[Fault]:
    """Yields the model's faults, except in the `replaced` operators, for which the user brings a kernel."""
    running = running_subgraphs(model)
    for limit in measured.loader_limits():
        for graph in running:
            if breach := limit.find(model, graph, *limit.arguments):
                yield Fault(graph, None, limit.topic, limit.condition, limit.outcome, breach)
    for graph in running:
        shaped = infer_shapes(model, graph) if is_litert else ShapedGraph(graph)
        retyped: set[int] = set()
        for operator in graph.operators:
            if retyped and not retyped.isdisjoint(operator.inputs):
                retyped.update(operator.outputs)
                continue
            kernel = measured.kernel(operator.name)
            # The basic LSTM cell is another kernel under the same name, with other operands.
            if kernel is None or operator.name in replaced or operator.options.get("kernel_type"):
                continue
            if breach := _missing_operand(operator, kernel.layout):
                yield Fault(graph, operator, "operands", "missing", "refuses", breach)
                continue
            node = Node(model, shaped, operator, kernel.layout, is_litert)
            if fault := _first_fault(node, kernel, measured):
                yield fault
            elif is_litert and kernel.layout.keeps_type and node.output.type != node.input.type:
                # The kernel gives its output the input's type, so from here on the file's types say nothing.
                retyped.add(node.output.index)


def _first_fault(node: Node, kernel: Kernel, measured: KernelTable) -> Fault | None:
    layout = kernel.layout
    kind = tuple([node.at(layout.leaders[role]).type for role in layout.major_roles])
    limits = kernel.limits(kind)
    if limits is None:
        if kind[0] in _UNPROBED_TYPES:
            return None
        from tflite_gate.targets.kernels.types import unsupported_kind

        return Fault(
            node.graph, node.operator, "types", kind, "refuses", unsupported_kind(node, kind, kernel, measured)
        )
    silent = None
    for limit in limits:
        if breach := limit.find(node, *limit.arguments):
            fault = Fault(node.graph, node.operator, limit.topic, limit.condition, limit.outcome, breach)
            if limit.outcome != "miscomputes":  # a kernel that stops computes nothing
                return fault
            if silent is None or (silent.breach.is_slight and not breach.is_slight):
                silent = fault
    return silent


def _missing_operand(operator: Operator, layout: Layout) -> Breach | None:
    for slot in layout.required:
        indices = operator.outputs if slot.is_output else operator.inputs
        if slot.position >= len(indices) or (indices[slot.position] < 0 and slot.role != "_"):
            return Breach(
                f"lacks its {slot.name}, which is {'output' if slot.is_output else 'input'} {slot.position}", REWRITTEN
            )
    return None


def running_subgraphs(model: Model) -> list[Subgraph]:
    if len(model.subgraphs) == 1:
        return model.subgraphs
    reached = {0, *(signature.subgraph for signature in model.signatures)}
    pending = list(reached)
    while pending:
        for operator in model.subgraphs[pending.pop()].operators:
            if operator.name in _CALLERS:
                called = set(operator.subgraphs) - reached
                reached |= called
                pending += called
    return [model.subgraphs[index] for index in sorted(reached)]

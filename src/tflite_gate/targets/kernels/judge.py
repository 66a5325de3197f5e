"""Finds the limits of one release's kernels that a model breaks."""

from __future__ import annotations

from tflite_gate.core.records import Record
from tflite_gate.targets.kernels.inference import infer_shapes
from tflite_gate.targets.kernels.node import REWRITTEN, Breach, Node, ShapedGraph
from tflite_gate.targets.kernels.table import matches

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterator, Sequence

    from tflite_gate.model.graph import Model, Operator, Subgraph
    from tflite_gate.targets.kernels.node import Layout
    from tflite_gate.targets.kernels.table import Kernel, KernelTable, Kind, Limit

# The other operators with subgraphs only inspect them, to learn which function to apply.
_CALLERS = ("IF", "WHILE", "CALL_ONCE", "STABLEHLO_COMPOSITE", "STABLEHLO_CASE")
_UNPROBED_TYPES = ("resource", "variant")


class Fault(Record):
    """A kernel limit that a model breaks.

    `outcome` is refuses, aborts or miscomputes. Faults with the same `cause` have the same remedy. `table` is the
    one that holds the limit, and `spared_by` a supplement whose kernel does without it.
    """

    graph: Subgraph
    operator: Operator | None
    topic: str
    cause: object
    outcome: str
    breach: Breach
    table: KernelTable
    spared_by: KernelTable | None = None

    @property
    def limit(self) -> str:
        """The broken condition as the tables name it, such as `shapes.rank`, or else `types`."""
        return self.cause if isinstance(self.cause, str) else self.topic


class _Limits:
    """What a table and its supplements say of one kind of one operator."""

    __slots__ = ("failed", "runs", "runs_only_in", "spared")

    def __init__(self, name: str, kind: Kind, kernel: Kernel, supplements: Sequence[KernelTable]) -> None:
        added = [(table, other) for table in supplements if (other := table.kernel(name))]
        running = [table for table, other in added if matches(other.kinds, kind)]
        self.runs = matches(kernel.kinds, kind) or any(not table.library for table in running)
        self.runs_only_in = running[0] if running else None
        limits = [*kernel.limits(kind), *(it for _, other in added for it in other.limits(kind))] if self.runs else []
        self.failed = [it for it in limits if it.outcome != "spares"]
        self.spared = [it for it in limits if it.outcome == "spares"]

    def spared_by(self, limit: Limit, node: Node) -> KernelTable | None:
        lifts = (it for it in self.spared if it.condition == limit.condition and it.table is not limit.table)
        return next((it.table for it in lifts if it.find(node, *it.arguments)), None)


def find_faults(
    model: Model,
    measured: KernelTable,
    is_litert: bool,
    replaced: Container[str],
    supplements: Sequence[KernelTable] = (),
) -> Iterator[Fault]:
    """Yields the model's faults, except in the `replaced` operators, for which the user brings a kernel."""
    running = running_subgraphs(model)
    for limit in measured.loader_limits():
        for graph in running:
            if breach := limit.find(model, graph, *limit.arguments):
                yield Fault(graph, None, limit.topic, limit.condition, limit.outcome, breach, measured)
    known: dict[tuple[str, Kind], _Limits] = {}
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
                yield Fault(graph, operator, "operands", "operands.missing", "refuses", breach, measured)
                continue
            node = Node(model, shaped, operator, kernel.layout, is_litert)
            kind = node.kind()
            if (limits := known.get((operator.name, kind))) is None:
                limits = known[operator.name, kind] = _Limits(operator.name, kind, kernel, supplements)
            if fault := _worst_fault(node, limits) if limits.runs else _type_fault(node, kernel, measured, limits):
                yield fault
            elif is_litert and kernel.layout.keeps_type and node.output.type != node.input.type:
                # The kernel gives its output the input's type, so from here on the file's types say nothing.
                retyped.add(node.output.index)


def _type_fault(node: Node, kernel: Kernel, measured: KernelTable, limits: _Limits) -> Fault | None:
    kind = node.kind()
    if kind[0] in _UNPROBED_TYPES:
        return None
    from tflite_gate.targets.kernels.types import unsupported_kind

    breach = unsupported_kind(node, kind, kernel)
    return Fault(node.graph, node.operator, "types", kind, "refuses", breach, measured, limits.runs_only_in)


def _worst_fault(node: Node, limits: _Limits) -> Fault | None:
    faults: list[Fault] = []
    stopped_in = None
    for limit in limits.failed:
        # A table's later conditions rely on its earlier ones, such as the rank.
        if limit.table is not stopped_in and (breach := limit.find(node, *limit.arguments)):
            cause = limit.topic, limit.condition, limit.outcome
            faults.append(Fault(node.graph, node.operator, *cause, breach, limit.table, limits.spared_by(limit, node)))
            if limit.outcome != "miscomputes":
                if not faults[-1].spared_by:  # a kernel that stops computes nothing
                    return faults[-1]
                stopped_in = limit.table
    return min(faults, key=lambda it: (bool(it.spared_by), it.breach.is_slight)) if faults else None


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
    reached = model.entry_graphs()
    pending = list(reached)
    while pending:
        for operator in model.subgraphs[pending.pop()].operators:
            if operator.name in _CALLERS:
                called = set(operator.subgraphs) - reached
                reached |= called
                pending += called
    return [model.subgraphs[index] for index in sorted(reached)]

"""The two graphs that show one entry point's layers, and the run of a case through both.

The model gets its inner tensors as outputs. So does the float model, which also gets a second copy of each
layer, cut loose and fed with what the model's own layer read. One invocation of each gives every figure.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from typing import Any

from tflite_gate.data.arrays import Array, to_raw, to_real
from tflite_gate.data.case import Case
from tflite_gate.model.flow import Flow, is_conversion
from tflite_gate.model.graph import Model, Operator, Tensor
from tflite_gate.model.matching import Alignment, Match
from tflite_gate.model.ports import Entry, entries
from tflite_gate.rewrite.writer import add_ports, pack, unpack, with_outputs
from tflite_gate.runners.runner import Call, Reply, Runner

_HANDLES = ("resource", "variant", "string")


@dataclass(frozen=True)
class ProbedLayer:
    """`results` are the model's tensors. `accumulated` and `local` are their counterparts in the float graph.

    `local` is empty for a layer that cannot be cut loose, and for a conversion, whose input is its local truth.
    """

    subgraph: int
    operators: tuple[Operator, ...]
    operands: list[Tensor]
    results: list[Tensor]
    accumulated: list[int]
    local: list[int]
    reference_operator: int | None = None

    @property
    def operator(self) -> Operator:
        return self.operators[0]


@dataclass(frozen=True)
class Observation:
    """Real values by tensor index, unless a runtime rejected the case."""

    case: Case
    actual: dict[int, Array]
    expected: dict[int, Array]
    rejection: str | None = None


def is_real(tensor: Tensor) -> bool:
    return tensor.type in ("float16", "float32", "float64") or ("int" in tensor.type and bool(tensor.scale))


class Probe:
    def __init__(self, model: Model, reference: Model, alignment: Alignment) -> None:
        self._alignment = alignment
        self._editable = unpack(reference)
        self._shapes = _shape_tensors(alignment.right)
        # From each of the float graph's new inputs to the model's tensor that fills it.
        self._feeds: dict[int, int] = {}
        layers = [*map(self._layer, alignment.matches), *map(self._conversion, alignment.left.steps)]
        self.layers = sorted((layer for layer in layers if layer), key=lambda layer: layer.operator.index)

        left, right = alignment.left_entry, alignment.right_entry
        sources = [layer.operator.inputs[0] for layer in self.layers if is_conversion(layer.operator)]
        shown = [*(result.index for layer in self.layers for result in layer.results), *sources, *self._feeds.values()]
        self._model = with_outputs(model, (it for it in shown if it not in alignment.left.graph.inputs), left.subgraph)
        shown = [index for layer in self.layers for index in layer.accumulated + layer.local]
        shown = [index for index in shown if index not in alignment.right.graph.inputs]
        add_ports(self._editable, right.subgraph, self._feeds, shown)
        self._float_model = pack(self._editable)
        del self._editable

    def observe(self, cases: Iterable[Case], runner: Runner, floats: Runner) -> Iterator[Observation]:
        """The two runners and the caller all work at once, each on another case."""
        runner.load(self._model)
        floats.load(self._float_model)
        ours = _same_entry(self._model, self._alignment.left_entry)
        theirs = _same_entry(self._float_model, self._alignment.right_entry)
        started: deque[tuple[Case, Call]] = deque()
        halfway: deque[tuple[Case, Call, dict[int, Array]]] = deque()
        rejected: deque[Observation] = deque()

        def calls() -> Iterator[Call]:
            for case in cases:
                started.append(
                    (case, Call(case.name, ours, list(map(to_raw, case.inputs, ours.inputs)), case.continues))
                )
                yield started[-1][1]

        def float_calls() -> Iterator[Call]:
            for reply in runner.run(calls()):
                case, call = started.popleft()
                if reply.rejection is not None:
                    rejected.append(Observation(case, {}, {}, reply.rejection))
                    continue
                actual = _real_values(call, reply)
                halfway.append((case, self._float_call(case, actual, theirs), actual))
                yield halfway[-1][1]

        for reply in floats.run(float_calls()):
            case, call, actual = halfway.popleft()
            yield Observation(case, actual, _real_values(call, reply), reply.rejection)
        yield from rejected

    def _float_call(self, case: Case, actual: dict[int, Array], entry: Entry) -> Call:
        counterparts = (self._alignment.tensors.get(port.tensor) for port in case.entry.inputs)
        given = dict(zip(counterparts, case.inputs, strict=True))
        inputs = []
        for port in entry.inputs:
            values = actual[self._feeds[port.tensor]] if port.tensor in self._feeds else given[port.tensor]
            if values.ndim != len(port.shape) or -1 not in port.shape_signature:
                is_same_size = values.size == self._float_model.subgraphs[entry.subgraph].tensors[port.tensor].elements
                values = values.reshape(port.shape) if is_same_size else values
            inputs.append(to_raw(values, port))
        return Call(case.name, entry, inputs, case.continues)

    def _layer(self, match: Match) -> ProbedLayer | None:
        left, right = self._alignment.left, self._alignment.right
        positions = [
            n
            for n, (ours, theirs) in enumerate(zip(match.left[-1].outputs, match.right[-1].outputs, strict=True))
            if is_real(left.graph.tensors[ours]) and is_real(right.graph.tensors[theirs])
        ]
        if not positions:
            return None
        local = self._cut_loose(match) if self._is_separable(match) else []
        return ProbedLayer(
            left.graph.index,
            match.left,
            [left.graph.tensors[index] for index in left.operands(match.left[0])],
            [left.graph.tensors[match.left[-1].outputs[n]] for n in positions],
            [match.right[-1].outputs[n] for n in positions],
            [local[n] for n in positions if local],
            match.right[0].index,
        )

    def _conversion(self, operator: Operator) -> ProbedLayer | None:
        graph, counterparts = self._alignment.left.graph, self._alignment.tensors
        if not is_conversion(operator) or operator.outputs[0] not in counterparts:
            return None
        source, result = graph.tensors[operator.inputs[0]], graph.tensors[operator.outputs[0]]
        if not (is_real(source) and is_real(result)):
            return None
        return ProbedLayer(graph.index, (operator,), [source], [result], [counterparts[result.index]], [])

    def _is_separable(self, match: Match) -> bool:
        """A copy would share its subgraphs or its handles with the original, and with them their state."""
        right, operator = self._alignment.right, match.right[0]
        operands = right.operands(operator)
        has_handles = any(right.graph.tensors[index].type in _HANDLES for index in (*operands, *operator.outputs))
        return len(match.operands) == len(operands) > 0 and not operator.subgraphs and not has_handles

    def _cut_loose(self, match: Match) -> list[int]:
        """Adds the copy of a layer to the float graph, and returns its results."""
        graph = self._alignment.right.graph
        edited = self._editable.subgraphs[graph.index]
        renamed: dict[int, int] = {}
        for ours, theirs in match.operands:
            if theirs not in self._shapes and theirs not in renamed:
                renamed[theirs] = _clone_tensor(edited, theirs)
                self._feeds[renamed[theirs]] = ours
        for operator in match.right:
            state = [index for index in operator.inputs if index >= 0 and graph.tensors[index].is_variable]
            renamed |= {it: _clone_tensor(edited, it) for it in (*state, *operator.intermediates, *operator.outputs)}
            clone = copy(edited.operators[operator.index])
            for field in ("inputs", "intermediates", "outputs"):
                setattr(clone, field, [renamed.get(index, index) for index in getattr(operator, field)])
            if operator is not match.right[0]:
                clone.inputs = [renamed[match.right[0].outputs[0]]]
            edited.operators.append(clone)
        return [renamed[index] for index in match.right[-1].outputs]


def _clone_tensor(graph: Any, index: int) -> int:
    clone = copy(graph.tensors[index])
    clone.name = f"local {len(graph.tensors)}"
    graph.tensors.append(clone)
    return len(graph.tensors) - 1


def _shape_tensors(flow: Flow) -> set[int]:
    """Returns the integers that are computed from shapes. Both runs agree on them, so they need no inputs."""
    shapes: set[int] = set()
    for operator in flow.layers:
        if operator.name == "SHAPE" or shapes.issuperset(flow.operands(operator)):
            shapes.update(index for index in operator.outputs if flow.graph.tensors[index].type in ("int32", "int64"))
    return shapes


def _same_entry(model: Model, entry: Entry) -> Entry:
    return next(it for it in entries(model) if it.key == entry.key and it.subgraph == entry.subgraph)


def _real_values(call: Call, reply: Reply) -> dict[int, Array]:
    ports = zip([*call.entry.inputs, *call.entry.outputs], [*call.inputs, *reply.outputs], strict=False)
    return {port.tensor: to_real(raw, port) for port, raw in ports}

"""Finds the tensors whose values are known before a model runs."""

from __future__ import annotations

from functools import cached_property

from tflite_gate.model.flow import is_pure
from tflite_gate.model.graph import OMITTED
from tflite_gate.model.ports import entries, fits, setting_for
from tflite_gate.targets.kernels.choice import tables_for
from tflite_gate.targets.kernels.fixed_shapes import fixed_graphs
from tflite_gate.targets.kernels.inference import infer_shapes, with_input_shapes
from tflite_gate.targets.kernels.judge import find_faults
from tflite_gate.targets.operators import has_operator, lacks_version
from tflite_gate.targets.target import LITERT_TARGET

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.model.graph import Operator, Subgraph, Tensor
    from tflite_gate.project.job import Job
    from tflite_gate.targets.kernels.node import ShapedGraph

# Folding may add this much to any model, and a multiple of its size: enough for float16 weights that are 97% zeros.
_ALLOWANCE, _GROWTH, _MOST_BYTES = 16 << 20, 64, 1 << 30
_UNREADABLE_TYPES = (
    "int2", "int4", "uint4", "bfloat16", "float8_e4m3fn", "float8_e5m2", "string", "resource", "variant",
)  # fmt: skip
SHAPE_READERS = ("SHAPE", "RANK")


class Known:
    """Tells which of a model's computed tensors can be folded: LiteRT can compute them, and they are not too large."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.room = min(_ALLOWANCE + _GROWTH * len(job.model.data), _MOST_BYTES)
        self._constants: dict[int, set[int]] = {}
        self._arithmetic: dict[int, set[int]] = {}

    @cached_property
    def fixed_graphs(self) -> dict[int, ShapedGraph]:
        return fixed_graphs(self.job.model, self.job.settings.input_shapes)

    def from_constants(self, graph: Subgraph) -> set[int]:
        if graph.index not in self._constants:
            self._constants[graph.index] = self._given(infer_shapes(self.job.model, graph).graph, set())
        return self._constants[graph.index]

    def from_shapes(self, shaped: ShapedGraph) -> set[int]:
        """Returns the tensors of a fixed graph that rest on shapes, and on nothing else but constants."""
        graph = shaped.graph
        if graph.index not in self._arithmetic:
            shapes = {
                it.outputs[0]
                for it in graph.operators
                if it.name in SHAPE_READERS and len(it.inputs) == 1 and it.inputs[0] not in shaped.unknown
                if self._can_compute(graph, it)
            }
            self._arithmetic[graph.index] = self._given(graph, shapes) - self._given(graph, set())
        return self._arithmetic[graph.index]

    def _given(self, graph: Subgraph, tensors: set[int]) -> set[int]:
        """Returns these tensors, and all that are computed from them and from constants."""
        stored = {it.index for it in graph.tensors if (it.data and not it.is_variable) or 0 in it.shape}
        stored -= {*graph.inputs, *graph.producers()}
        known, room = {OMITTED, *stored, *tensors}, self.room
        for operator in graph.operators:
            if known.issuperset(operator.inputs) and self._can_compute(graph, operator):
                size = sum(graph.tensors[index].nbytes for index in operator.outputs)
                if size <= room:
                    room -= size
                    known.update(operator.outputs)
        return known - stored - {OMITTED}

    @cached_property
    def _faulty(self) -> set[Operator | None]:
        model = with_input_shapes(self.job.model, self.job.settings.input_shapes)
        return {fault.operator for fault in find_faults(model, tables_for(LITERT_TARGET)[-1], True, ())}

    def _can_compute(self, graph: Subgraph, operator: Operator) -> bool:
        return (
            is_pure(operator)
            and bool(operator.outputs)
            and has_operator(LITERT_TARGET, operator.code)
            and not lacks_version(LITERT_TARGET, operator.code)
            and operator not in self._faulty
            and all(it != OMITTED and graph.tensors[it].type not in _UNREADABLE_TYPES for it in operator.outputs)
        )


_latest: list[Known] = []


def known_in(job: Job) -> Known:
    """Passes ask at each site, so the answer for the latest job is kept."""
    known = next((it for it in _latest if it.job is job), None) or Known(job)
    _latest[:] = [known]
    return known


def sized_inputs(job: Job) -> set[Tensor]:
    """Returns the inputs that the config gives a shape."""
    return {
        job.model.subgraphs[entry.subgraph].tensors[port.tensor]
        for entry in entries(job.model)
        for port in entry.inputs
        if (shape := setting_for(port, job.settings.input_shapes)) and fits(shape, port.shape_signature)
    }


def lacks_input_shapes(job: Job) -> bool:
    """A batch may be 1, but only the config can say how large an open image or sequence is."""
    graphs = (job.model.subgraphs[index] for index in job.model.entry_graphs())
    inputs = (graph.tensors[index] for graph in graphs for index in graph.inputs)
    return not sized_inputs(job).issuperset(it for it in inputs if -1 in it.shape_signature[1:])


def awaits_input_shapes(job: Job, graph: Subgraph, tensors: list[Tensor]) -> bool:
    """Tells whether one of the tensors is computed from a size that nobody has given."""
    if not lacks_input_shapes(job):
        return False
    known = known_in(job)
    shaped = known.fixed_graphs.get(graph.index)
    return shaped is not None and any(it.index in known.from_shapes(shaped) for it in tensors)

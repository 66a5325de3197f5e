"""Finds the tensors whose values are known before a model runs."""

from __future__ import annotations

from tflite_gate.model.flow import is_pure
from tflite_gate.model.graph import OMITTED
from tflite_gate.targets.kernels.choice import tables_for
from tflite_gate.targets.kernels.inference import infer_shapes
from tflite_gate.targets.kernels.judge import find_faults
from tflite_gate.targets.operators import has_operator, lacks_version
from tflite_gate.targets.target import LITERT_TARGET

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from tflite_gate.model.graph import Model, Operator, Subgraph

# Folding may add this much to any model, and a multiple of its size: enough for float16 weights that are 97% zeros.
_ALLOWANCE, _GROWTH, _MOST_BYTES = 16 << 20, 64, 1 << 30
_UNREADABLE_TYPES = (
    "int2",
    "int4",
    "uint4",
    "bfloat16",
    "float8_e4m3fn",
    "float8_e5m2",
    "string",
    "resource",
    "variant",
)


class Known:
    """Tells which of a model's computed tensors can be folded: LiteRT can compute them, and they are not too large."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.room = min(_ALLOWANCE + _GROWTH * len(model.data), _MOST_BYTES)
        faults = find_faults(model, tables_for(LITERT_TARGET)[-1], True, ())
        self._faulty = {fault.operator for fault in faults}
        self._constants: dict[int, set[int]] = {}

    def from_constants(self, graph: Subgraph) -> set[int]:
        if graph.index not in self._constants:
            self._constants[graph.index] = self.given(infer_shapes(self.model, graph).graph, ())
        return self._constants[graph.index]

    def given(self, graph: Subgraph, tensors: Iterable[int]) -> set[int]:
        """Returns these tensors, and all that are computed from them and from constants. The shapes must be true."""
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

    def _can_compute(self, graph: Subgraph, operator: Operator) -> bool:
        return (
            is_pure(operator)
            and has_operator(LITERT_TARGET, operator.code)
            and not lacks_version(LITERT_TARGET, operator.code)
            and operator not in self._faulty
            and all(it != OMITTED and graph.tensors[it].type not in _UNREADABLE_TYPES for it in operator.outputs)
        )


_latest: list[Known] = []


def known_in(model: Model) -> Known:
    """Passes ask at each site, so the answer for the latest model is kept."""
    known = next((it for it in _latest if it.model is model), None) or Known(model)
    _latest[:] = [known]
    return known

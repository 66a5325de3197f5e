"""How large a graph's plain integers can become, so that no pass moves them to a type that is too narrow."""

from __future__ import annotations

from math import inf, prod

from tflite_gate.model.graph import INTEGER_RANGES
from tflite_gate.targets.kernels.inference import SIZE_OPERANDS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.model.graph import Model, Operator, Subgraph, Tensor

# No side of a tensor that an application leaves open is taken to be longer.
_LONGEST = 2**24

# These give positions or sizes in their first operand. So does the second output of TOPK_V2.
_MEASURES = ("ARG_MAX", "ARG_MIN", "SHAPE", "RANK", "WHERE")
# These give the values of their first operand, each of them or only some.
_REARRANGE = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "TILE", "BROADCAST_TO", "REVERSE_V2", "UNPACK", "PAD")
_PICK = ("GATHER", "GATHER_ND", "SLICE", "STRIDED_SLICE", "SPLIT_V", "MIRROR_PAD")
_NO_LARGER = (*_REARRANGE, *_PICK, "ABS", "NEG", "CAST", "DIV", "FLOOR_DIV", "REDUCE_MAX", "REDUCE_MIN", "TOPK_V2")
# These give values of any operand.
_JOIN = ("CONCATENATION", "PACK", "SELECT", "SELECT_V2")
_NO_LARGER_THAN_ALL = (*_JOIN, "MAXIMUM", "MINIMUM", "RELU", "SPLIT", "PADV2", "RANGE")
# The low bits of these results rest on the low bits of the operands alone.
_WRAPPING = (*_REARRANGE, *_PICK, *_JOIN, "ADD", "SUB", "MUL", "NEG", "SUM", "CUMSUM", "REDUCE_PROD", "CAST")
_INDEX_OPERANDS = {
    **{name: at for name, at in SIZE_OPERANDS.items() if name not in ("RANGE", "UNIQUE", "WHERE")},
    "ARG_MAX": (1,), "ARG_MIN": (1,), "DYNAMIC_UPDATE_SLICE": (2,), "EMBEDDING_LOOKUP": (0,), "GATHER": (1,),
    "GATHER_ND": (1,), "ONE_HOT": (0, 1), "SCATTER_ND": (0, 2), "SLICE": (1, 2), "SPARSE_TO_DENSE": (0, 1),
}  # fmt: skip


class Magnitudes:
    """The largest absolute value that each tensor of a subgraph can hold. It is infinite where nothing limits it."""

    def __init__(self, model: Model, graph: Subgraph, callers: tuple[int, ...] = ()) -> None:
        self._model, self._graph, self._callers = model, graph, (*callers, graph.index)
        self._known: dict[int, float] = {}
        for operator in graph.operators:
            for position, index in enumerate(operator.outputs):
                if index >= 0 and graph.tensors[index].type in ("int32", "int64"):
                    self._known[index] = self._of_result(operator, position)

    def of(self, index: int) -> float:
        if index not in self._known:
            self._known[index] = _stored_limit(self._graph.tensors[index])
        return self._known[index]

    def _of_result(self, operator: Operator, position: int) -> float:
        name, inputs = operator.name, [index for index in operator.inputs if index >= 0]
        if operator.code.is_custom or not inputs:
            return inf
        first = self._graph.tensors[inputs[0]]
        if name in _MEASURES or (name, position) == ("TOPK_V2", 1):
            return _LONGEST if -1 in first.shape_signature else max((len(first.shape), *first.shape))
        if name in _NO_LARGER:
            return self.of(first.index)
        if name == "FLOOR_MOD":
            return self.of(inputs[-1])
        if name in _NO_LARGER_THAN_ALL:
            return max(map(self.of, inputs))
        if name in ("ADD", "SUB", "ADD_N"):
            return sum(map(self.of, inputs))
        if name == "MUL":
            return prod(max(self.of(index), 1) for index in inputs)
        if name in ("SUM", "CUMSUM"):
            return max(self.of(first.index), 1) * (_LONGEST if -1 in first.shape_signature else max(first.elements, 1))
        if name == "IF":
            return max((self._of_branch(it, position) for it in operator.subgraphs), default=inf)
        return inf

    def _of_branch(self, subgraph: int, position: int) -> float:
        if subgraph in self._callers or not 0 <= subgraph < len(self._model.subgraphs):
            return inf
        branch = self._model.subgraphs[subgraph]
        outputs = branch.outputs[position : position + 1]
        return max(map(Magnitudes(self._model, branch, self._callers).of, outputs), default=inf)


def held_by_int32(model: Model, graph: Subgraph) -> set[int]:
    """Returns the int64 tensors that are small, or are indices or sizes, or only add up to such values."""
    magnitudes = Magnitudes(model, graph)
    held = {it.index for it in graph.tensors if it.type == "int64" and magnitudes.of(it.index) < 2**31}
    for operator in graph.operators:
        held.update(index for n, index in enumerate(operator.inputs) if n in _INDEX_OPERANDS.get(operator.name, ()))
    needed_whole = set(graph.outputs)
    for operator in reversed(graph.operators):
        results = [graph.tensors[index] for index in operator.outputs if index >= 0]
        is_narrow = all(
            it.type == "int32" or (it.type == "int64" and (it.index in held or it.index not in needed_whole))
            for it in results
        )
        if not (is_narrow and operator.name in _WRAPPING):
            needed_whole.update(operator.inputs)
    return held | {it.index for it in graph.tensors if it.index not in needed_whole and not it.is_constant}


def _stored_limit(tensor: Tensor) -> float:
    if tensor.type == "bool":
        return 1
    if tensor.type not in ("int32", "int64"):
        return max(map(abs, INTEGER_RANGES.get(tensor.type, (inf,))))
    if not tensor.is_constant or tensor.is_variable or tensor.sparsity or len(tensor.data) < tensor.nbytes:
        return inf
    whole = tensor.data[: len(tensor.data) - len(tensor.data) % (4 if tensor.type == "int32" else 8)]
    values = whole.cast("i") if tensor.type == "int32" else whole.cast("q")
    return max(map(abs, values), default=0)

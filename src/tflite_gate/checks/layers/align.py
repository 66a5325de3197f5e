"""Which operators and tensors of two models correspond.

Structure decides, and the names of inner tensors play no part. Weights only choose between layers that the
structure cannot tell apart, so a retrained model aligns too; `Alignment.weight_distance` is the separate check.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from tflite_gate.data.arrays import Array
from tflite_gate.model.flow import Flow, is_conversion
from tflite_gate.model.graph import INTEGER_RANGES, TYPE_BITS, Model, Operator, Subgraph, Tensor
from tflite_gate.model.ports import Entry, Port, entries, pair_entries

_SAME_AS = {"SQUEEZE": "RESHAPE", "EXPAND_DIMS": "RESHAPE", "PADV2": "PAD", "SPLIT_V": "SPLIT"}
_COMMUTATIVE = ("ADD", "MUL", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE")
_FUSABLE = ("RELU", "RELU6", "RELU_N1_TO_1")
_MOST_RIVALS = 16

# Separately trained weights lie 1 or more apart. Quantization-aware fine-tuning moved a MobileNet's by up to 0.28.
UNRELATED = 0.4

_FLOAT16 = np.finfo(np.float16)


@dataclass(frozen=True)
class Alignment:
    """One entry point of both models. `matches` and `unmatched` are in the left graph's order.

    `tensors` takes a left tensor to the right one that holds the same real values, if the models agree.
    The two may differ in type, and in axes of size 1.
    """

    left_entry: Entry
    right_entry: Entry
    left: Flow
    right: Flow
    matches: list[Match]
    unmatched: list[Operator]
    tensors: dict[int, int]

    def weight_distance(self, match: Match) -> float | None:
        """0 for weights that differ by rounding alone, over UNRELATED for others; None if there are none to compare."""
        return layer_distance(self.left, match.left[0], self.right, match.right[0])


def align(left: Model, right: Model) -> list[Alignment]:
    """One alignment for each entry point that both models have."""
    alignments = []
    for ours, theirs in pair_entries(entries(left), entries(right)):
        matcher = Matcher(Flow(left.subgraphs[ours.subgraph]), Flow(right.subgraphs[theirs.subgraph]))
        matcher.run(_pair_ports(ours.inputs, theirs.inputs), _pair_ports(ours.outputs, theirs.outputs))
        unmatched = list(matcher.unmatched.values())
        alignments.append(
            Alignment(ours, theirs, matcher.left, matcher.right, matcher.matches, unmatched, matcher.tensors)
        )
    return alignments


def _pair_ports(ours: Sequence[Port], theirs: Sequence[Port]) -> list[tuple[int, int]]:
    """Ports of one size: by name, which converters keep though they shuffle the order, and else by order."""
    pairs: dict[int, int] = {}
    free = list(theirs)
    for by_name in (True, False):
        for port in ours:
            alike = (it for it in free if prod(it.shape) == prod(port.shape) and (it.name == port.name or not by_name))
            if port.tensor not in pairs and (other := next(alike, None)):
                pairs[port.tensor] = other.tensor
                free.remove(other)
    return list(pairs.items())


@dataclass(frozen=True)
class Match:
    """One layer in both graphs. A side has two operators where the other has fused their activation.

    The results are the outputs of each side's last operator. `operands` pairs what the first ones read.
    """

    left: tuple[Operator, ...]
    right: tuple[Operator, ...]
    operands: list[tuple[int, int]]


class Matcher:
    def __init__(self, left: Flow, right: Flow) -> None:
        self.left, self.right = left, right
        self.matches: list[Match] = []
        self.tensors: dict[int, int] = {}
        self.unmatched = {operator.index: operator for operator in left.layers}
        self._free = {operator.index: operator for operator in right.layers}

    def run(self, inputs: Iterable[tuple[int, int]], outputs: Iterable[tuple[int, int]]) -> None:
        self.tensors.update(inputs)
        self._forwards()
        for ours, theirs in outputs:
            self.tensors.setdefault(self.left.source(ours), self.right.source(theirs))
        self._backwards()
        self._bridge_gaps()
        self._pair_conversions()
        self.matches.sort(key=lambda match: match.left[0].index)

    def _forwards(self) -> None:
        for ours in self.left.layers:
            if ours.index in self.unmatched:
                self._match_best(ours, self._readers(ours))

    def _backwards(self) -> None:
        for ours in reversed(self.left.layers):
            if ours.index in self.unmatched:
                results = (self.tensors.get(index, -1) for index in ours.outputs)
                self._match_best(ours, [self.right.producers[it] for it in results if it in self.right.producers])

    def _bridge_gaps(self) -> None:
        """What no edge leads to is matched by its weights, or by order where both sides have equally many alike."""
        left, right = _by_kind(self.left, self.unmatched.values()), _by_kind(self.right, self._free.values())
        for ours in self.left.layers:
            if ours.index not in self.unmatched or self._match_best(ours, self._readers(ours)):
                continue
            kind = _kind(self.left, ours)
            rivals = [theirs for theirs in right[kind] if theirs.index in self._free]
            if len(left[kind]) != len(right[kind]):
                rivals = [theirs for theirs in rivals[:_MOST_RIVALS] if self._distance(ours, theirs) < UNRELATED]
            self._match_best(ours, rivals[:_MOST_RIVALS])
        self._backwards()

    def _readers(self, ours: Operator) -> list[Operator]:
        """The operators on the right that read a counterpart of what this one reads."""
        sources = (self.tensors.get(self.left.source(index), -1) for index in self.left.operands(ours))
        return [theirs for source in sources for theirs in self.right.consumers.get(source, ())]

    def _match_best(self, ours: Operator, candidates: Sequence[Operator]) -> bool:
        kind = _kind(self.left, ours)
        alike = {it.index: it for it in candidates if it.index in self._free and _kind(self.right, it) == kind}
        if not alike:
            return False
        agreement = {n: self._agreement(self._operands(ours, theirs)) for n, theirs in alike.items()}
        most = max(agreement.values())
        best = [alike[n] for n in sorted(alike) if agreement[n] == most][:_MOST_RIVALS]
        if len(best) > 1:
            best.sort(key=lambda theirs: (self._distance(ours, theirs), not self._same_settings(ours, theirs)))
        self._match(ours, best[0])
        return True

    def _match(self, ours: Operator, theirs: Operator) -> None:
        own, other = _activation_after(self.left, ours), _activation_after(self.right, theirs)
        left = (ours, own) if own and not other and own.index in self.unmatched else (ours,)
        right = (theirs, other) if other and not own and other.index in self._free else (theirs,)
        match = Match(left, right, self._operands(ours, theirs))
        self.matches.append(match)
        for operator in left:
            del self.unmatched[operator.index]
        for operator in right:
            del self._free[operator.index]
        self.tensors.update(zip(left[-1].outputs, right[-1].outputs, strict=True))
        for a, b in match.operands:
            self.tensors.setdefault(self.left.source(a), self.right.source(b))

    def _operands(self, ours: Operator, theirs: Operator) -> list[tuple[int, int]]:
        own, other = self.left.operands(ours), self.right.operands(theirs)
        orders = (other, other[::-1]) if ours.name in _COMMUTATIVE else (other,)
        pairs = max((list(zip(own, order, strict=False)) for order in orders), key=self._agreement)
        left, right = self.left.graph.tensors, self.right.graph.tensors
        return [(a, b) for a, b in pairs if left[a].elements == right[b].elements]

    def _agreement(self, operands: list[tuple[int, int]]) -> int:
        return sum(self.tensors.get(self.left.source(a)) == self.right.source(b) for a, b in operands)

    def _distance(self, ours: Operator, theirs: Operator) -> float:
        distance = layer_distance(self.left, ours, self.right, theirs)
        return UNRELATED if distance is None else min(distance, UNRELATED)

    def _same_settings(self, ours: Operator, theirs: Operator) -> bool:
        """Tells apart siblings without weights, such as two slices of one tensor."""

        def settings(flow: Flow, operator: Operator) -> tuple[object, ...]:
            indices = (it for it in flow.constants(operator).values() if it.type == "int32" and not it.quantization)
            return operator.options, *(bytes(tensor.data) for tensor in indices)

        return settings(self.left, ours) == settings(self.right, theirs)

    def _pair_conversions(self) -> None:
        """A converted tensor stands for the same conversion's result if there is one, else for its source."""

        def effect(flow: Flow, operator: Operator, source: int) -> tuple[int, str]:
            return source, flow.graph.tensors[operator.outputs[0]].type

        theirs = {effect(self.right, it, it.inputs[0]): it.outputs[0] for it in self.right.steps if is_conversion(it)}
        for ours in filter(is_conversion, self.left.steps):
            if (source := self.tensors.get(ours.inputs[0])) is not None:
                self.tensors[ours.outputs[0]] = theirs.get(effect(self.left, ours, source), source)


def _kind(flow: Flow, operator: Operator) -> Hashable:
    """What two operators must share to match."""
    shapes = (flow.graph.tensors[index].shape for index in operator.outputs)
    sizes = tuple(tuple(size for size in shape if size != 1) for shape in shapes)
    return _SAME_AS.get(operator.name, operator.name), sizes, operator.options.get("shared_name")


def _by_kind(flow: Flow, operators: Iterable[Operator]) -> dict[Hashable, list[Operator]]:
    groups = defaultdict(list)
    for operator in operators:
        groups[_kind(flow, operator)].append(operator)
    return groups


def _activation_after(flow: Flow, operator: Operator) -> Operator | None:
    """The activation that alone reads this operator's result, and that a converter could have fused into it."""
    if len(operator.outputs) != 1 or operator.outputs[0] in flow.graph.outputs:
        return None
    readers = flow.consumers.get(operator.outputs[0], [])
    is_fusable = len(readers) == 1 and readers[0].name in _FUSABLE and len(readers[0].outputs) == 1
    return readers[0] if is_fusable and readers[0] is not operator else None


@dataclass(frozen=True)
class Weights:
    """Real values, and the distance between those that could have been stored in their place."""

    values: Array
    step: Array | float = 0.0
    limit: float = np.inf


def is_quantized(tensor: Tensor) -> bool:
    quantization = tensor.quantization
    return tensor.type in INTEGER_RANGES and bool(quantization and (len(quantization.scales) or quantization.blocks))


def read_weights(graph: Subgraph, tensor: Tensor) -> Weights | None:
    """None if the layout is not one that can be read. A sparse tensor gives only the values that it stores."""
    try:
        stored = _stored(tensor)
        if is_quantized(tensor):
            scale, zero_point = _parameters(graph, tensor, stored.shape)
            with np.errstate(all="ignore"):
                return Weights(np.asarray((stored - zero_point) * scale, np.float32).reshape(stored.shape), scale)
    except (TypeError, ValueError, IndexError):
        return None
    if tensor.type == "float16":
        return Weights(stored.astype(np.float32), float(_FLOAT16.smallest_subnormal), float(_FLOAT16.max))
    return Weights(stored.astype(np.float32, copy=False))


def layer_distance(left: Flow, ours: Operator, right: Flow, theirs: Operator) -> float | None:
    """What rounding does not explain of the difference, as a share of the weights' size. None if none compare.

    Only the constants of the highest rank count, so a kernel speaks for its layer and a bias does not.
    """
    own, other = left.constants(ours), right.constants(theirs)
    pairs = [(own[n], other[n]) for n in own if n in other and _is_weight(own[n]) and _is_weight(other[n])]
    rank = max((len(tensor.shape) for tensor, _ in pairs), default=0)
    distances = [_distance(left.graph, a, right.graph, b) for a, b in pairs if len(a.shape) == rank]
    return max((distance for distance in distances if distance is not None), default=None)


def _is_weight(tensor: Tensor) -> bool:
    return "float" in tensor.type or is_quantized(tensor)


def _distance(left: Subgraph, ours: Tensor, right: Subgraph, theirs: Tensor) -> float | None:
    if ours.sparsity or theirs.sparsity:
        return None
    a, b = read_weights(left, ours), read_weights(right, theirs)
    if a is None or b is None:
        return None
    if a.values.size != b.values.size:
        return np.inf
    limit = min(a.limit, b.limit, float(np.finfo(np.float32).max))
    x, y = (np.nan_to_num(it.values.ravel().clip(-limit, limit)).astype(np.float64) for it in (a, b))
    steps = sum(np.broadcast_to(np.nan_to_num(it.step), it.values.shape).ravel() for it in (a, b))
    excess = np.maximum(np.abs(x - y) - steps / 2, 0)
    size = max(np.square(x).sum(), np.square(y).sum())
    return float(np.sqrt(np.square(excess).sum() / size)) if size else 0.0


def _stored(tensor: Tensor) -> Array:
    bits = TYPE_BITS.get(tensor.type, 8)
    if bits >= 8:
        flat = np.frombuffer(tensor.data, tensor.type)
    else:
        # Each value goes to the top of a byte, so that shifting it back down extends its sign.
        raised = np.frombuffer(tensor.data, np.uint8)[:, np.newaxis] << np.arange(8 - bits, -1, -bits, dtype=np.uint8)
        flat = (raised.view(np.uint8 if tensor.type[0] == "u" else np.int8) >> (8 - bits)).ravel()
    return flat if tensor.sparsity else flat[: tensor.elements].reshape(tensor.shape)


def _parameters(graph: Subgraph, tensor: Tensor, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Scales and zero points, shaped to broadcast over the tensor."""
    quantization = tensor.quantization
    assert quantization
    if blocks := quantization.blocks:

        def spread(index: int) -> Array:
            return np.repeat(_stored(graph.tensors[index]).astype(np.float64), blocks.size).reshape(shape)

        return spread(blocks.scales), spread(blocks.zero_points) if blocks.zero_points >= 0 else np.zeros(())
    along = [1] * len(shape)
    if len(quantization.scales) > 1:
        along[quantization.dimension if len(shape) > 1 else 0] = -1
    zero_points = np.array(quantization.zero_points if len(quantization.zero_points) else [0], np.float64)
    return np.array(quantization.scales, np.float64).reshape(along), zero_points.reshape(along)

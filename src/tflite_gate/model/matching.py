"""Which layers of two graphs are the same layer, though one graph was retrained, resized or quantized.

Names and indices play no part. Matches spread along the edges, from both ends and from layers whose weights show
that they are the same: first between layers of one shape, and then between any of one operator.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from math import dist, hypot

from tflite_gate.model.constants import sample
from tflite_gate.model.flow import Flow
from tflite_gate.model.graph import Operator

_FINGERPRINT = 48
# Weights that were trained apart lie about 1.4 apart, once both are scaled to length 1.
_RELATED = 0.5
_MOST_RIVALS = 256


class Layer:
    """An operator with its neighbours. One without an operator stands for an input or an output of the graph."""

    def __init__(self, flow: Flow, operator: Operator | None) -> None:
        self.flow = flow
        self.operator = operator
        self.name = operator.name if operator else ""
        self.constants = flow.constants(operator) if operator else {}
        self.outputs = [flow.graph.tensors[index] for index in operator.outputs] if operator else []
        self.before: list[Layer] = []
        self.after: list[Layer] = []
        self.twin: Layer | None = None
        self.kernel = max(self.constants.values(), key=lambda tensor: tensor.elements, default=None)
        self.form = hash((self.name, *(it.shape for it in self.outputs), self.kernel and self.kernel.shape))
        self.future = self.form  # with all that follows it

    def __str__(self) -> str:
        return f"{self.operator}" + (f" of subgraph {self.flow.graph.index}" if self.flow.graph.index else "")


Key = Callable[[Layer], Hashable]


def match_layers(old: Flow, new: Flow, ends: Iterable[tuple[int, int]]) -> tuple[list[Layer], list[Layer]]:
    """Both graphs' layers, with `twin` set on those that match. `ends` pairs their inputs and outputs."""
    (ours, our_ends), (theirs, their_ends) = _connect(old), _connect(new)
    for a, b in ends:
        _join(our_ends[a], their_ends[b])
    for alike in _groups(ours, theirs, lambda layer: layer.form):
        _match_by_weights(*alike)
    everything = [*our_ends.values(), *ours]
    by_form: list[Key] = [lambda layer: layer.future, lambda layer: layer.form]
    _spread(everything, by_form)
    for key in by_form:  # across gaps, where there can be no doubt
        for a_side, b_side in _groups(ours, theirs, key):
            if len(a_side) == len(b_side):
                _join_in_order(a_side, b_side)
        _spread(everything, by_form)
    _spread(everything, [*by_form, lambda layer: layer.name])
    return ours, theirs


def _connect(flow: Flow) -> tuple[list[Layer], dict[int, Layer]]:
    graph = flow.graph
    layers = [Layer(flow, operator) for operator in flow.layers]
    ends = {index: Layer(flow, None) for index in (*graph.inputs, *graph.outputs)}
    makers = {index: ends[index] for index in graph.inputs}
    makers |= {tensor.index: layer for layer in layers for tensor in layer.outputs}
    edges = [(index, layer) for layer in layers if layer.operator for index in flow.operands(layer.operator)]
    for index, reader in (*edges, *((index, ends[index]) for index in graph.outputs)):
        if (maker := makers.get(flow.source(index))) and maker is not reader:
            maker.after.append(reader)
            reader.before.append(maker)
    for layer in reversed(layers):
        layer.future = hash((layer.form, *sorted(it.future for it in layer.after)))
    return layers, ends


def _groups(ours: Iterable[Layer], theirs: Iterable[Layer], key: Key) -> Iterator[tuple[list[Layer], list[Layer]]]:
    """The layers without a twin that share a key, on each side."""
    groups: dict[Hashable, tuple[list[Layer], list[Layer]]] = defaultdict(lambda: ([], []))
    for side, layers in enumerate((ours, theirs)):
        for layer in dict.fromkeys(layers):
            if layer.operator and not layer.twin:
                groups[key(layer)][side].append(layer)
    return (group for group in groups.values() if all(group))


def _match_by_weights(ours: list[Layer], theirs: list[Layer]) -> None:
    """Only where one layer is far closer than any other: layers may share their weights, or all hold zeros."""
    if max(len(ours), len(theirs)) > _MOST_RIVALS:
        return
    own, other = ({layer: values for layer in side if (values := _fingerprint(layer))} for side in (ours, theirs))
    near = {a: [b for b in other if dist(own[a], other[b]) < _RELATED] for a in own}
    claimed = [b for rivals in near.values() for b in rivals]
    for a, rivals in near.items():
        if len(rivals) == 1 and claimed.count(rivals[0]) == 1:
            _join(a, rivals[0])


def _fingerprint(layer: Layer) -> list[float]:
    is_telling = layer.kernel and len(layer.kernel.shape) > 1 and layer.kernel.elements >= _FINGERPRINT // 3
    values = [value for value, _ in sample(layer.kernel, _FINGERPRINT)] if layer.kernel and is_telling else []
    return [value / length for value in values] if (length := hypot(*values)) else []


def _spread(layers: Iterable[Layer], keys: list[Key]) -> None:
    pending = deque(layer for layer in layers if layer.twin)
    while pending:
        layer = pending.popleft()
        assert layer.twin
        for ours, theirs in ((layer.after, layer.twin.after), (layer.before, layer.twin.before)):
            for key in keys:
                for alike in _groups(ours, theirs, key):
                    pending += _join_in_order(*alike)


def _join_in_order(ours: list[Layer], theirs: list[Layer]) -> list[Layer]:
    """Siblings that the structure cannot tell apart, such as two slices of one tensor, go by their constants."""
    for key in (_settings, lambda layer: None):
        for alike in _groups(ours, theirs, key) if len(ours) + len(theirs) > 2 else [(ours, theirs)]:
            for a, b in zip(*alike, strict=False):
                _join(a, b)
    return [layer for layer in ours if layer.twin]


def _settings(layer: Layer) -> Hashable:
    return tuple(bytes(tensor.data[:64]) for tensor in layer.constants.values())


def _join(ours: Layer, theirs: Layer) -> None:
    ours.twin, theirs.twin = theirs, ours

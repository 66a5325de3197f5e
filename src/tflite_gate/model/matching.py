"""Finds the layers and tensors that two graphs share, though one was retrained, resized or quantized.

Inner names and indices play no part. Matches start at the inputs, at the outputs and at layers with similar weights,
and spread along the edges: first between layers of one shape, and then between any of one operator. `match_models`
gives the layers for a diff, and `align` gives the tensors to compare when both models run.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from math import dist, hypot, prod

from tflite_gate.core.records import Record
from tflite_gate.model import constants
from tflite_gate.model.flow import Flow, is_conversion
from tflite_gate.model.graph import Model, Operator
from tflite_gate.model.ports import Entry, Port, entries, pair_entries, pair_ports_by

# Separately trained weights lie 1 or more apart. Quantization-aware fine-tuning moved a MobileNet's by up to 0.28.
UNRELATED = 0.4

_SAME_AS = {"SQUEEZE": "RESHAPE", "EXPAND_DIMS": "RESHAPE", "PADV2": "PAD", "SPLIT_V": "SPLIT"}
_COMMUTATIVE = ("ADD", "MUL", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE")
_FUSABLE = ("RELU", "RELU6", "RELU_N1_TO_1")
_SAMPLED_WEIGHTS = 48
# Weights that were trained apart lie about 1.4 apart, once both are scaled to length 1.
_SIMILAR = 0.5
# Comparing weights takes quadratic time, so larger groups go without.
_MOST_CANDIDATES, _MOST_SIBLINGS = 256, 16


class Layer:
    """An operator with its neighbours, or with no operator an input or output. `match` is in the other graph.

    Layers of one `kind` compute tensors that can be compared. Those of one `form` also agree in the operator's name
    and in all shapes. `downstream` hashes the forms of a layer and of all that follow it.
    """

    def __init__(self, flow: Flow, operator: Operator | None) -> None:
        self.flow = flow
        self.operator = operator
        self.name = operator.name if operator else ""
        self.options = operator.options if operator else {}
        self.constants = flow.constants(operator) if operator else {}
        self.outputs = [flow.graph.tensors[index] for index in operator.outputs] if operator else []
        self.before: list[Layer] = []
        self.after: list[Layer] = []
        self.sources: list[tuple[Layer, int]] = []  # `before`, each with the position of the output that is read
        self.match: Layer | None = None
        self.kernel = max(self.constants.values(), key=lambda tensor: tensor.elements, default=None)
        sizes = (tuple(size for size in tensor.shape if size != 1) for tensor in self.outputs)
        self.kind = (_SAME_AS.get(self.name, self.name), self.options.get("shared_name"), *sizes)
        self.form = hash((self.kind, self.name, *(it.shape for it in self.outputs), self.kernel and self.kernel.shape))
        self.downstream = self.form

    def activation(self) -> Layer | None:
        """Returns the unmatched activation that alone reads this layer, and that a converter could have fused."""
        if len(self.outputs) != 1 or len(self.after) != 1:
            return None
        reader = self.after[0]
        return reader if reader.name in _FUSABLE and len(reader.outputs) == 1 and not reader.match else None

    def __str__(self) -> str:
        return f"{self.operator}" + (f" of subgraph {self.flow.graph.index}" if self.flow.graph.index else "")


_Key = Callable[[Layer], Hashable]
_Group = tuple[list[Layer], list[Layer]]
_SAME_SHAPE: list[_Key] = [lambda layer: layer.downstream, lambda layer: layer.form, lambda layer: layer.kind]


class Match(Record):
    """One layer in both graphs. A side has two operators where the other has fused their activation.

    The results are the outputs of each side's last operator. `operands` pairs what the first ones read.
    """

    left: tuple[Operator, ...]
    right: tuple[Operator, ...]
    operands: list[tuple[int, int]]


class Alignment(Record):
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
        """Returns 0 for weights that differ by rounding alone, and None if there are none. This needs numpy."""
        from tflite_gate.model.weights import layer_distance

        return layer_distance(self.left, match.left[0], self.right, match.right[0])


def match_models(old: Model, new: Model) -> _Group:
    """Returns each model's layers, matched. Subgraphs are paired by signature, and by the operators that call them."""
    ours: list[Layer] = []
    theirs: list[Layer] = []
    left, right = dict(enumerate(old.subgraphs)), dict(enumerate(new.subgraphs))
    pending = [(a.subgraph, b.subgraph, _pair_ends(a, b)) for a, b in pair_entries(entries(old), entries(new))]
    while left and right:
        a, b, ends = pending.pop(0) if pending else (min(left), min(right), [])
        if a not in left or b not in right:
            continue
        before, after = left.pop(a), right.pop(b)
        by_position = [*zip(before.inputs, after.inputs), *zip(before.outputs, after.outputs)]  # noqa: B905
        own, other = _match_layers(Flow(before), Flow(after), ends or by_position)
        ours += own
        theirs += other
        for x, y in ((it.operator, it.match.operator) for it in own if it.match):
            pending += [(*called, []) for called in zip(x.subgraphs, y.subgraphs, strict=False)] if x and y else []
    for layers, graphs in ((ours, left), (theirs, right)):
        layers += (Layer(flow, operator) for flow in map(Flow, graphs.values()) for operator in flow.layers)
    return ours, theirs


def align(left: Model, right: Model) -> list[Alignment]:
    """Returns an alignment for each entry point that both models have. A resized layer counts as unmatched."""
    return [
        _align(ours, theirs, Flow(left.subgraphs[ours.subgraph]), Flow(right.subgraphs[theirs.subgraph]))
        for ours, theirs in pair_entries(entries(left), entries(right))
    ]


def _pair_ends(ours: Entry, theirs: Entry) -> list[tuple[int, int]]:
    return _pair_ports(ours.inputs, theirs.inputs) + _pair_ports(ours.outputs, theirs.outputs)


def _pair_ports(ours: Sequence[Port], theirs: Sequence[Port]) -> list[tuple[int, int]]:
    """Names come before positions, since converters keep them though they shuffle the order."""
    pairs = pair_ports_by(
        ours, theirs, lambda it: (it.name, prod(it.shape)), lambda it: prod(it.shape), lambda it: it.name, lambda _: 0
    )
    return [(a.tensor, b.tensor) for a, b in pairs]


def _match_layers(left: Flow, right: Flow, ends: Iterable[tuple[int, int]]) -> _Group:
    """Returns both graphs' layers, with `match` set. `ends` pairs their input and output tensors."""
    (ours, our_ends), (theirs, their_ends) = _connect(left), _connect(right)
    for a, b in ends:
        _join(our_ends[a], their_ends[b])
    for group in _groups(ours, theirs, lambda layer: layer.form):
        _match_by_weights(*group)
    everything = [*our_ends.values(), *ours]
    _spread(everything, _SAME_SHAPE)
    for key in _SAME_SHAPE:  # what no edge leads to is matched where both sides have equally many alike
        for group in _groups(ours, theirs, key):
            if len(group[0]) == len(group[1]):
                _match_siblings(*group)
        _spread(everything, _SAME_SHAPE)
    _spread(everything, [*_SAME_SHAPE, lambda layer: layer.name])
    return ours, theirs


def _connect(flow: Flow) -> tuple[list[Layer], dict[int, Layer]]:
    """Returns the graph's layers with their edges, and the layers that stand for its input and output tensors."""
    graph = flow.graph
    layers = [Layer(flow, operator) for operator in flow.layers]
    ends = {index: Layer(flow, None) for index in (*graph.inputs, *graph.outputs)}
    sources = {index: (ends[index], 0) for index in graph.inputs}
    sources |= {tensor.index: (layer, n) for layer in layers for n, tensor in enumerate(layer.outputs)}
    edges = [(index, layer) for layer in layers if layer.operator for index in flow.operands(layer.operator)]
    for index, reader in (*edges, *((index, ends[index]) for index in graph.outputs)):
        if (source := sources.get(flow.source(index))) and (producer := source[0]) is not reader:
            reader.sources.append(source)
            producer.after.append(reader)
            reader.before.append(producer)
    for layer in reversed(layers):
        layer.downstream = hash((layer.form, *sorted(it.downstream for it in layer.after)))
    return layers, ends


def _groups(ours: Iterable[Layer], theirs: Iterable[Layer], key: _Key) -> Iterator[_Group]:
    """Groups the unmatched layers by a key, and returns the groups that have layers on both sides."""
    groups: dict[Hashable, _Group] = defaultdict(lambda: ([], []))
    for side, layers in enumerate((ours, theirs)):
        for layer in dict.fromkeys(layers):
            if layer.operator and not layer.match:
                groups[key(layer)][side].append(layer)
    return (group for group in groups.values() if all(group))


def _match_by_weights(ours: list[Layer], theirs: list[Layer]) -> None:
    """Matches two layers only if no other is similar, since layers may share their weights or all hold zeros."""
    if max(len(ours), len(theirs)) > _MOST_CANDIDATES:
        return
    own, other = ({layer: values for layer in side if (values := _fingerprint(layer))} for side in (ours, theirs))
    similar = {a: [b for b in other if dist(own[a], other[b]) < _SIMILAR] for a in own}
    claimed = [b for candidates in similar.values() for b in candidates]
    for a, candidates in similar.items():
        if len(candidates) == 1 and claimed.count(candidates[0]) == 1:
            _join(a, candidates[0])


def _fingerprint(layer: Layer) -> list[float]:
    """Returns a sample of the layer's kernel, scaled to length 1, or nothing if the kernel is too small to tell by."""
    kernel = layer.kernel
    if not kernel or len(kernel.shape) < 2 or kernel.elements < _SAMPLED_WEIGHTS // 3:
        return []
    values = [value for value, _ in constants.sample(kernel, _SAMPLED_WEIGHTS)]
    return [value / length for value in values] if (length := hypot(*values)) else []


def _spread(layers: Iterable[Layer], keys: list[_Key]) -> None:
    """Matches the neighbours of matched layers. A choice between siblings waits until nothing else is left to match."""
    pending = deque(layer for layer in layers if layer.match)
    postponed: deque[Layer] = deque()
    while pending or postponed:
        may_choose = not pending
        layer = (pending or postponed).popleft()
        for ours, theirs in _neighbour_groups(layer, keys):
            if len(ours) + len(theirs) > 2 and not may_choose:
                postponed.append(layer)
                break
            pending += _match_siblings(ours, theirs)


def _neighbour_groups(layer: Layer, keys: list[_Key]) -> Iterator[_Group]:
    """Yields the candidates around a matched pair: direct neighbours first, then those beyond an unfused activation."""
    assert layer.match
    for neighbours in (lambda it: it.after, lambda it: it.before, _after_activation, _before_activation):
        ours, theirs = neighbours(layer), neighbours(layer.match)
        if not all(it.match for it in ours):
            for key in keys:
                yield from _groups(ours, theirs, key)


def _after_activation(layer: Layer) -> list[Layer]:
    return (layer.activation() or layer).after


def _before_activation(layer: Layer) -> list[Layer]:
    return [it.before[0] if it.before and it.before[0].activation() is it else it for it in layer.before]


def _match_siblings(ours: list[Layer], theirs: list[Layer]) -> list[Layer]:
    """Matches layers of one shape by their neighbours, weights, settings and at last order. Returns our matched."""
    if len(ours) == len(theirs) == 1:
        _join(ours[0], theirs[0])
        return ours
    for group in (
        *_groups(ours, theirs, _matched_neighbours),
        *_groups(ours, theirs, _matched_sources),
        (ours, theirs),
    ):
        _match_nearest(*group)
        for key in (_settings, lambda layer: None):
            for alike in _groups(*group, key):
                for a, b in zip(*alike, strict=False):
                    _join(a, b)
    return [layer for layer in ours if layer.match]


def _matched_neighbours(layer: Layer) -> Hashable:
    return _matched_sources(layer), frozenset(frozenset((it, it.match)) for it in layer.after if it.match)


def _matched_sources(layer: Layer) -> Hashable:
    """Identifies the matched layers that this one reads, and which of their outputs it reads."""
    return frozenset((frozenset((it, it.match)), n) for it, n in layer.sources if it.match)


def _match_nearest(ours: list[Layer], theirs: list[Layer]) -> None:
    """Matches the layers whose weights are related, the nearest pair first."""
    own, other = (
        [(it, it.kernel) for it in side if not it.match and it.kernel and constants.is_weight(it.kernel)]
        for side in (ours, theirs)
    )
    if max(len(own), len(other)) > _MOST_SIBLINGS:
        return
    pairs = [(it.share, a, b) for a, x in own for b, y in other if (it := constants.distance(x, y, _SAMPLED_WEIGHTS))]
    for share, a, b in sorted(pairs, key=lambda pair: pair[0]):
        if share < UNRELATED and not (a.match or b.match):
            _join(a, b)


def _settings(layer: Layer) -> Hashable:
    """Tells apart siblings without weights, such as two slices of one tensor."""
    indices = (bytes(it.data[:64]) for it in layer.constants.values() if not constants.is_weight(it))
    return repr(layer.options), *indices


def _join(ours: Layer, theirs: Layer) -> None:
    ours.match, theirs.match = theirs, ours


def _align(left_entry: Entry, right_entry: Entry, left: Flow, right: Flow) -> Alignment:
    def comparable(pairs: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
        return [(a, b) for a, b in pairs if left.graph.tensors[a].elements == right.graph.tensors[b].elements]

    def agreement(pairs: Iterable[tuple[int, int]]) -> int:
        return sum(tensors.get(left.source(a)) == right.source(b) for a, b in pairs)

    layers, _ = _match_layers(left, right, _pair_ends(left_entry, right_entry))
    matches = [
        Match(_with_activation(it, it.match), _with_activation(it.match, it), [])
        for it in layers
        if it.match and it.match.kind == it.kind
    ]
    tensors = dict(comparable(_pair_ports(left_entry.inputs, right_entry.inputs)))
    for match in matches:
        tensors.update(zip(match.left[-1].outputs, match.right[-1].outputs, strict=True))
    for match in matches:
        own, other = left.operands(match.left[0]), right.operands(match.right[0])
        orders = (other, other[::-1]) if match.left[0].name in _COMMUTATIVE else (other,)
        match.operands = comparable(max((list(zip(own, order, strict=False)) for order in orders), key=agreement))
    # The output of an unmatched layer stands for whatever the other graph reads in its place.
    outputs = comparable(_pair_ports(left_entry.outputs, right_entry.outputs))
    for a, b in (*(pair for match in matches for pair in match.operands), *outputs):
        tensors.setdefault(left.source(a), right.source(b))
    _pair_conversions(left, right, tensors)
    matched = {operator.index for match in matches for operator in match.left}
    unmatched = [operator for operator in left.layers if operator.index not in matched]
    return Alignment(left_entry, right_entry, left, right, matches, unmatched, tensors)


def _with_activation(layer: Layer, match: Layer) -> tuple[Operator, ...]:
    """Returns the layer's operator, and the activation after it if its match has none of its own."""
    activation = None if match.activation() else layer.activation()
    return tuple(it.operator for it in (layer, activation) if it and it.operator)


def _pair_conversions(left: Flow, right: Flow, tensors: dict[int, int]) -> None:
    """Maps each converted tensor to the result of the same conversion if there is one, and else to its source."""

    def effect(flow: Flow, operator: Operator, source: int) -> tuple[int, str]:
        return source, flow.graph.tensors[operator.outputs[0]].type

    theirs = {effect(right, it, it.inputs[0]): it.outputs[0] for it in right.steps if is_conversion(it)}
    for ours in filter(is_conversion, left.steps):
        if (source := tensors.get(ours.inputs[0])) is not None:
            tensors[ours.outputs[0]] = theirs.get(effect(left, ours, source), source)

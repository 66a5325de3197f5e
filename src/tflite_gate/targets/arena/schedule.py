"""Looks for an order of a graph's operators in which fewer bytes are alive at once.

This is a beam search from the last operator to the first. Going backwards puts an operator that only unpacks weights
just before their first use, however many such operators there are.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from tflite_gate.model.graph import OMITTED, Subgraph

_MOST_STATES, _WIDEST_BEAM, _NARROWEST_BEAM = 10_000, 64, 2
_MOST_CHOICES = 8


class _Ending(NamedTuple):
    """The last operators of an order. `placed` and `alive` are sets of operators and of tensors, a bit for each."""

    peak: int
    alive_bytes: int
    placed: int
    alive: int
    ready: list[int]
    first: int
    rest: _Ending | None


def better_order(graph: Subgraph, in_order: Sequence[int]) -> list[int] | None:
    """Returns the operators' indices in an order with a lower peak, if one is found. Those `in_order` stay so."""
    if not _flows_forward(graph):
        return None
    search = _Search(graph, in_order)
    given = search.end
    for operator in reversed(graph.operators):
        given = search.before(given, operator.index)

    width = max(_NARROWEST_BEAM, min(_WIDEST_BEAM, _MOST_STATES // (len(graph.operators) + 1)))
    beam = [search.end]
    for _ in graph.operators:
        longer = [search.before(it, operator) for it in beam for operator in it.ready[-_MOST_CHOICES:][::-1]]
        best: dict[int, _Ending] = {}
        for ending in sorted(longer, key=lambda it: (it.peak, it.alive_bytes)):
            if ending.peak < given.peak:
                best.setdefault(ending.placed, ending)
        if not (beam := list(best.values())[:width]):
            return None
    order, ending = [], beam[0]
    while ending.rest:
        order.append(ending.first)
        ending = ending.rest
    return order or None


def _flows_forward(graph: Subgraph) -> bool:
    """Tells whether each tensor is written at most once, and before it is read. Otherwise the order has a meaning."""
    used = set(graph.inputs)
    for operator in graph.operators:
        used.update(operator.inputs)
        if not used.isdisjoint(set(operator.outputs) - {OMITTED}):
            return False
        used.update(operator.outputs)
    return True


class _Search:
    def __init__(self, graph: Subgraph, in_order: Sequence[int]) -> None:
        self._sizes = [0 if it.is_constant or it.is_variable else it.nbytes for it in graph.tensors]
        self._inputs = [set(it.inputs) - {OMITTED} for it in graph.operators]
        self._outputs = [set(it.outputs) - {OMITTED} for it in graph.operators]
        producers = graph.producers()
        self._earlier = [{producers[it].index for it in inputs if it in producers} for inputs in self._inputs]
        for first, second in pairwise(in_order):
            self._earlier[second].add(first)
        self._later = [0] * len(graph.operators)
        for operator, earlier in enumerate(self._earlier):
            for index in earlier:
                self._later[index] |= 1 << operator
        outputs = set(graph.outputs)
        size, last = sum(self._sizes[it] for it in outputs), [n for n, it in enumerate(self._later) if not it]
        self.end = _Ending(size, size, 0, sum(1 << it for it in outputs), last, OMITTED, None)

    def before(self, rest: _Ending, operator: int) -> _Ending:
        size, alive, placed = rest.alive_bytes, rest.alive, rest.placed | 1 << operator
        for tensor in self._inputs[operator] | self._outputs[operator]:
            if not alive >> tensor & 1:
                size, alive = size + self._sizes[tensor], alive | 1 << tensor
        peak = max(rest.peak, size)
        size -= sum(self._sizes[it] for it in self._outputs[operator])
        ready = [it for it in rest.ready if it != operator]
        ready += sorted(it for it in self._earlier[operator] if not self._later[it] & ~placed)
        return _Ending(peak, size, placed, alive, ready, operator, rest)

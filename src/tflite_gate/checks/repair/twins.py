"""Finds the tensors that hold the same real values before and after a repair."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from tflite_gate.checks.layers.probe import is_real
from tflite_gate.model.arithmetic import macs
from tflite_gate.model.flow import Flow, is_conversion
from tflite_gate.model.graph import RANDOM_OPERATORS, Model, Operator, Subgraph, Tensor
from tflite_gate.model.matching import Alignment, align
from tflite_gate.model.ports import Entry, fits


class Twin(NamedTuple):
    """`operator` computes the old tensor, and is None unless both versions can be given the same operands for it.

    `step` is the coarsest quantization on the way from that operator, or 0.
    """

    old: Tensor
    new: Tensor
    operator: Operator | None
    step: float


def find_twins(old: Model, new: Model, entry: Entry) -> list[Twin]:
    """Returns the outputs and the inner tensors of real values that both versions compute, in the order of the run."""
    alignment = next(it for it in align(old, new) if it.left.graph.index == entry.subgraph)
    flow, pairs = alignment.left, _pairs(alignment)
    tensors, same = flow.graph.tensors, _reproducible(flow, pairs)
    producers, twins = flow.graph.producers(), []
    for index in (index for operator in flow.steps for index in operator.outputs if index in pairs):
        # A conversion answers for the layer before it, if the new version has nothing in between.
        source = flow.source(index) if flow.source(index) not in pairs else index
        operator = flow.producers.get(source) or producers[index]
        is_comparable = _is_plain(operator) and same.issuperset(flow.operands(operator))
        step = max(tensors[index].scale, tensors[source].scale, pairs[index].scale)
        twins.append(Twin(tensors[index], pairs[index], operator if is_comparable else None, step))
    return twins


def _pairs(alignment: Alignment) -> dict[int, Tensor]:
    """A pass leaves a tensor its name. Those that have none of their own go by their place in the graph."""
    left, right = alignment.left.graph, alignment.right.graph
    ours, theirs = _by_name(left), _by_name(right)
    found = _placed(alignment) | {it.index: theirs[name] for name, it in ours.items() if name in theirs}
    inner = {index: it for index, it in found.items() if is_real(it) and _is_alike(left.tensors[index], it)}
    outputs = {index: right.tensors[own] for index, own in zip(left.outputs, right.outputs, strict=True)}
    computed = {index for operator in alignment.right.steps for index in operator.outputs}
    return {index: it for index, it in (inner | outputs).items() if it.index in computed}


def _by_name(graph: Subgraph) -> dict[str, Tensor]:
    uses = Counter(it.name for it in graph.tensors)
    return {it.name: it for it in graph.tensors if it.name and uses[it.name] == 1}


def _placed(alignment: Alignment) -> dict[int, Tensor]:
    """The operators that a pass adds may look like the original's, so one without weights must also read the same."""
    left, right = alignment.left, alignment.right
    known = dict(zip(left.graph.inputs, right.graph.inputs, strict=True))
    for match in alignment.matches:
        ours, theirs = match.left[-1], match.right[-1]
        operands = [known.get(left.source(it)) for it in left.operands(ours)]
        reads_same = operands == [right.source(it) for it in right.operands(theirs)]
        activations = {it.options.get("fused_activation_function") for it in (ours, theirs)}
        if ours.name == theirs.name and len(activations) == 1 and (reads_same or macs(left.graph, ours)):
            known.update(zip(ours.outputs, theirs.outputs, strict=True))
    tensors = {index: right.graph.tensors[own] for index, own in known.items()}
    return {index: it for index, it in tensors.items() if it.name == left.graph.tensors[index].name}


def _is_alike(old: Tensor, new: Tensor) -> bool:
    return is_real(old) and (old.shape == new.shape or fits(new.shape, old.shape_signature or old.shape))


def _reproducible(flow: Flow, pairs: dict[int, Tensor]) -> set[int]:
    """Returns the tensors that the new version can be given exactly, or works out exactly from those.

    A tensor that a pass did away with counts if it does not come from weights, whose sums may round otherwise.
    """
    graph, same = flow.graph, set(flow.graph.inputs)
    for operator in flow.steps:
        is_exact = _is_plain(operator) and not macs(graph, operator) and same.issuperset(flow.operands(operator))
        for tensor in (graph.tensors[index] for index in operator.outputs):
            if is_real(tensor) and tensor.index in pairs:
                is_same = tensor.scale == pairs[tensor.index].scale
            else:
                is_same = is_exact and bool(tensor.name or is_conversion(operator) or not is_real(tensor))
            if is_same:
                same.add(tensor.index)
    return same


def _is_plain(operator: Operator) -> bool:
    return not operator.subgraphs and operator.name not in RANDOM_OPERATORS

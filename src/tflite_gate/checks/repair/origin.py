"""Whether a difference begins as rounding.

A quantized model enlarges one step in an early layer as much as a lost bias in a late one, so its outputs cannot tell
the two apart. The layer at which the versions part can: it has the same operands in both.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tflite_gate.checks.layers.probe import is_real
from tflite_gate.checks.outputs.margin import is_float
from tflite_gate.checks.outputs.probes import Probe
from tflite_gate.checks.repair.sides import Side
from tflite_gate.data.arrays import Array
from tflite_gate.data.case import Case
from tflite_gate.goldens.tolerance import MAX_ERROR_SHARE, ONE_STEP, element_errors, is_identical
from tflite_gate.model.arithmetic import macs
from tflite_gate.model.flow import Flow
from tflite_gate.model.graph import describe
from tflite_gate.model.matching import align
from tflite_gate.model.ports import entries
from tflite_gate.project.settings import ATOL
from tflite_gate.rewrite.file_map import with_only_outputs

_MOST_CASES = 4
_FREE_STEPS = 2
# A layer with float operands and integer weights rounds those operands to 8 bits.
_HYBRID_SHARE = 0.02


def first_wrong_layer(old: Side, new: Side, key: str | None, cases: Sequence[Case]) -> Iterator[tuple[str, str]]:
    """Yields a case and the words for a layer that gives more than rounding on the same operands."""
    subgraph = old.entries[key].subgraph
    alignment = next(it for it in align(old.model, new.model) if it.left.graph.index == subgraph)
    flow, tensors = alignment.left, alignment.right.graph.tensors
    computed = [flow.graph.tensors[index] for operator in flow.steps for index in operator.outputs]
    pairs = {
        it.index: twin.index
        for it in computed
        if is_real(it) and it.index in alignment.tensors
        for twin in [tensors[alignment.tensors[it.index]]]
        if (it.name, it.type, it.scale, it.shape) == (twin.name, twin.type, twin.scale, twin.shape)
    }
    fresh = [case for case in cases if not case.continues][:_MOST_CASES]
    if not pairs or not fresh:
        return
    share = MAX_ERROR_SHARE if is_float(new.model) else _HYBRID_SHARE
    theirs, ours = _values(old, key, [*pairs], fresh), _values(new, key, [*pairs.values()], fresh)
    for case, expected, actual in zip(fresh, theirs, ours, strict=True):
        values = {n: (actual[pairs[n]], expected[n]) for n in pairs} if expected and actual else {}
        if words := _parting(flow, values, share):
            yield case.name, f"{words}, in case '{case.name}'"


def _values(side: Side, key: str | None, tensors: Sequence[int], cases: Sequence[Case]) -> list[dict[int, Array]]:
    entry, names = side.entries[key], {index: f"tensor {index}" for index in tensors}
    model = with_only_outputs(side.model, names, entry.subgraph)
    results = side.run(Probe(model, entries(model)[0].replace(inputs=entry.inputs), [], {}), cases)
    return [dict(zip(names, result.outputs, strict=False)) for result in results]


def _parting(flow: Flow, values: Mapping[int, tuple[Array, Array]], share: float) -> str | None:
    """A tensor that only the original has counts as the same if its operands are, unless it comes from weights."""
    graph = flow.graph
    same = {*graph.inputs, *(index for index, pair in values.items() if is_identical(*pair))}
    for operator in flow.steps:
        if operator.subgraphs or not same.issuperset(flow.operands(operator)):
            continue
        for index in set(operator.outputs) - same:
            if index not in values:
                same |= set() if macs(graph, operator) else {index}
            elif (excess := _beyond_rounding(*values[index], graph.tensors[index].scale, share)) is not None:
                return f"{describe(graph, operator)} of the original is off by {excess} on the same operands"
    return None


def _beyond_rounding(ours: Array, theirs: Array, step: float, share: float) -> str | None:
    if ours.size != theirs.size:
        return None
    errors, magnitudes = element_errors(ours.ravel(), theirs.ravel())
    error = errors[np.isfinite(theirs.ravel())].max(initial=0)
    if step:
        return f"{error / step:.0f} steps" if error > _FREE_STEPS * ONE_STEP * step else None
    return f"{error:.3g}" if error > max(share * magnitudes.max(initial=0), ATOL) else None

"""The ways to look at one output. An error counts against the output's size, so a large part can hide a small one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from math import prod

import numpy as np

from tflite_gate.checks.outputs.margin import Margin, Series
from tflite_gate.checks.outputs.probes import Probe
from tflite_gate.data.arrays import Array
from tflite_gate.model.flow import Flow
from tflite_gate.model.graph import short_name

# A part may hold only scores near zero, whose error in float16 is large beside them and matters to no threshold.
_PART_ATOL = 0.005
_MOST_PARTS = 8

View = Callable[[Series], Series]


def views(probe: Probe, output: int, is_ranked: bool) -> Iterator[tuple[Margin, View]]:
    """Yields the whole output, logits without their common offset, and each part of a concatenation."""
    margin, port = probe.margins[output], probe.entry.outputs[output]
    yield margin, lambda series: series
    if is_ranked and port.shape[-1:] > (1,):
        yield replace(margin, output=f"{margin.output}, less its mean,"), partial(_each, port.shape, _centred)
    flow = Flow(probe.model.subgraphs[probe.entry.subgraph])
    joint = flow.producers.get(flow.source(port.tensor))
    if joint and joint.name == "CONCATENATION" and len(joint.inputs) <= _MOST_PARTS:
        axis, parts = joint.options.get("axis", 0), [flow.graph.tensors[index] for index in joint.inputs]
        for part, span in zip(parts, pairwise(accumulate((it.shape[axis] for it in parts), initial=0)), strict=True):
            name = f"the part '{short_name(part.name)}' of {margin.output}"
            own = replace(margin, output=name, atol=max(margin.atol, _PART_ATOL))
            yield own, partial(_each, port.shape, partial(np.take, indices=range(*span), axis=axis))


def _each(shape: tuple[int, ...], change: Callable[[Array], Array], series: Series) -> Series:
    """Leaves out a case in which the output has another size than in the file."""
    return [change(it.reshape(shape)) if it is not None and it.size == prod(shape) else None for it in series]


def _centred(logits: Array) -> Array:
    with np.errstate(all="ignore"):
        centred: Array = logits - logits.mean(axis=-1, keepdims=True, dtype=np.float64)
    return centred

"""Looks for an offline plan: offsets for the tensors that beat those which TFLite Micro would choose.

The runtime places the largest buffer first. Any other order of placement gives a valid plan too, so this tries many.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from random import Random

from tflite_gate.model.graph import Model
from tflite_gate.targets.arena.micro import MicroPlanner, misreads_plan, reads_plans
from tflite_gate.targets.arena.plan import BEFORE, UNPLACED, ArenaPlan, Buffer, place, place_in_order
from tflite_gate.targets.target import Target

# A subgraph's index, and that of a tensor in it.
Offsets = dict[tuple[int, int], int]

# These kernels work out their output's shape themselves, and a custom one may, so the runtime must place it.
_RESIZING = (
    "BATCH_MATMUL",
    "DEPTH_TO_SPACE",
    "EMBEDDING_LOOKUP",
    "GATHER",
    "GATHER_ND",
    "L2_POOL_2D",
    "SPACE_TO_DEPTH",
)
_MOST_PLACEMENTS, _MOST_ORDERS, _FEWEST_ORDERS = 40_000, 400, 6


def find_offsets(model: Model, targets: Sequence[Target]) -> Offsets:
    """Returns a plan that makes some target's head smaller and none larger, or an empty one. It never varies."""
    if not any(map(reads_plans, targets)) or any(misreads_plan(model, it) for it in targets):
        return {}
    planner = MicroPlanner(model)
    plans = [planner.plan_for(it) for it in targets if reads_plans(it)]
    resized = {
        (graph.index, index)
        for graph, operator in model.operators()
        if operator.code.is_custom or operator.name in _RESIZING
        for index in operator.outputs
    }
    unplanned = resized | {(graph.index, it.index) for graph, it in model.tensors() if it.is_variable}
    best: Offsets = {}
    heads, floors = [it.head_bytes for it in plans], [max(it.bytes_by_step()) for it in plans]
    for buffers in _placements(plans):
        if heads == floors:
            break
        offsets = {
            (it.subgraph, it.tensor): it.offset
            for it in buffers
            if it.tensor is not None and it.first != BEFORE and (it.subgraph, it.tensor) not in unplanned
        }
        tried = [_head(it, offsets) for it in plans]
        if sum(tried) < sum(heads) and all(new <= it.head_bytes for new, it in zip(tried, plans, strict=True)):
            best, heads = offsets, tried
    return best


def _head(plan: ArenaPlan, offsets: Offsets) -> int:
    """A plan has no entries for scratch buffers, which the runtime fits into the gaps."""
    fixed = [UNPLACED if it.tensor is None else offsets.get((it.subgraph, it.tensor), UNPLACED) for it in plan.buffers]
    return place([it.at(offset) for it, offset in zip(plan.buffers, fixed, strict=True)], len(plan.schedule))


def _placements(plans: Sequence[ArenaPlan]) -> Iterator[list[Buffer]]:
    """Yields the buffers of each target, with its own scratch, whenever an order packs them no worse than before."""
    for plan in {tuple(it.size for it in plan.buffers): plan for plan in plans}.values():
        orders = max(_FEWEST_ORDERS, min(_MOST_ORDERS, _MOST_PLACEMENTS // (len(plan.buffers) + 1)))
        lowest, floor = plan.head_bytes + 1, max(plan.bytes_by_step())
        for head, buffers in islice(_packings(plan), orders):
            if head < lowest or head == floor:
                lowest = head
                yield buffers


def _packings(plan: ArenaPlan) -> Iterator[tuple[int, list[Buffer]]]:
    """Tries the orders that are known to do well, and then varies the best by moving forward what lies on top."""

    def packed(order: Sequence[Buffer]) -> tuple[int, list[Buffer]]:
        buffers = [it.at(UNPLACED) for it in order]
        return place_in_order(buffers, len(plan.schedule)), buffers

    load = plan.bytes_by_step()
    by_size = sorted(plan.buffers, key=lambda it: -it.size)
    starts = [
        packed(by_size),
        packed(sorted(by_size, key=lambda it: -max(load[it.first : it.last + 1], default=0))),
        packed(sorted(by_size, key=lambda it: -it.size * (it.last - it.first + 1))),
        packed(sorted(by_size, key=lambda it: it.first)),
        packed(sorted(by_size, key=lambda it: -it.last)),
    ]
    yield from starts
    head, buffers = min(starts, key=lambda it: it[0])
    # Only `random` itself is promised to give the same numbers on every Python.
    draw = Random(0).random
    while buffers:
        order = list(buffers)
        for n, buffer in enumerate(buffers):
            if buffer.offset + buffer.size == head or draw() * len(buffers) < 1:
                order.insert(int(draw() * n), order.pop(n))
        yield (tried := packed(order))
        if tried[0] <= head:
            head, buffers = tried

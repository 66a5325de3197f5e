"""Where a runtime puts a model's tensors, worked out from the file alone."""

from __future__ import annotations

from tflite_gate.core.report import Memory, Timeline

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.core.report import Basis
    from tflite_gate.model.graph import Model
    from tflite_gate.targets.arena.plan import ArenaPlan
    from tflite_gate.targets.target import Target


def plan_arena(model: Model, target: Target) -> ArenaPlan:
    """Plans the arena of any model that the reader accepts, even one that the runtime would refuse."""
    if target.runtime.has_fixed_arena:
        from tflite_gate.targets.arena.micro import MicroPlanner

        return MicroPlanner(model).plan_for(target)
    from tflite_gate.targets.arena.litert import plan_litert

    return plan_litert(model)


def plan_memory(model: Model, target: Target) -> Memory:
    tensors = [tensor for graph in model.subgraphs for tensor in graph.tensors]
    weights = sum({tensor.buffer: len(tensor.data) for tensor in tensors}.values())
    memory = Memory(
        flash_bytes=len(model.data),
        tensor_sum_bytes=sum([tensor.nbytes for tensor in tensors]),
        weights_bytes=weights,
        ram_limit_bytes=_available(target.ram, target.ram_reserve),
        flash_limit_bytes=_available(target.flash, target.flash_reserve),
        basis={"flash_bytes": "exact", "tensor_sum_bytes": "exact", "weights_bytes": "exact"},
    )
    if target.runtime.has_fixed_arena:
        _add_micro(memory, model, target)
    else:
        _add_litert(memory, model, weights)
    return memory


def _available(size: int | None, reserve: int) -> int | None:
    return None if size is None else max(0, size - reserve)


def _add_micro(memory: Memory, model: Model, target: Target) -> None:
    from tflite_gate.targets.arena.micro import MicroPlanner

    planner = MicroPlanner(model)
    wheel, plan = planner.plan_for_wheel(), planner.plan_for(target)
    memory.arena_head_bytes = wheel.head_bytes
    memory.arena_host_bytes = wheel.head_bytes + wheel.tail_bytes
    memory.arena_bytes = memory.ram_bytes = plan.arena_bytes
    _label(memory, "estimated" if wheel.omissions else "exact", "arena_head_bytes", "arena_host_bytes")
    is_exact = target.kernels == "reference" and not plan.omissions
    _label(memory, "exact" if is_exact else "estimated", "arena_bytes", "ram_bytes")
    if target.kernels == "cmsis-nn":
        memory.estimated_scratch_bytes = plan.estimated_bytes
        _label(memory, "estimated", "estimated_scratch_bytes")
    _add_peak(memory, model, plan)


def _add_litert(memory: Memory, model: Model, weights: int) -> None:
    from tflite_gate.targets.arena.litert import plan_litert

    plan = plan_litert(model)
    memory.arena_head_bytes = plan.head_bytes
    memory.arena_bytes = plan.arena_bytes
    memory.ram_bytes = plan.arena_bytes + weights
    _label(memory, "estimated", "arena_head_bytes", "arena_bytes", "ram_bytes")
    _add_peak(memory, model, plan)


def _label(memory: Memory, basis: Basis, *figures: str) -> None:
    memory.basis.update(dict.fromkeys(figures, basis))


def _add_peak(memory: Memory, model: Model, plan: ArenaPlan) -> None:
    memory.timeline = _timeline(model, plan)
    memory.peak = peak = plan.peak()
    if peak:
        alive = plan.alive(peak.subgraph, peak.operator)
        memory.peak_tensors = [it.tensor for it in alive if it.tensor is not None and it.subgraph == peak.subgraph]


def _timeline(model: Model, plan: ArenaPlan) -> Timeline:
    live = plan.live_bytes(model)
    steps = list(dict.fromkeys(filter(None, plan.schedule)))
    return Timeline(
        [subgraph for subgraph, _ in steps],
        [operator for _, operator in steps],
        [model.subgraphs[subgraph].operators[operator].name for subgraph, operator in steps],
        [live[subgraph][operator] or 0 for subgraph, operator in steps],
        plan.tail_bytes,
    )

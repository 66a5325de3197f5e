"""Checks that the model fits the target's flash, its RAM and the `arena` setting."""

from __future__ import annotations

from tflite_gate.core.findings import NOWHERE, Result, Rule, Skipped
from tflite_gate.core.units import format_size, some
from tflite_gate.model.graph import describe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tflite_gate.checks.static import Subject
    from tflite_gate.core.findings import Finding

CROWDED_PERCENT = 80

FLASH_OVERFLOW = Rule(
    "flash-overflow",
    "error",
    "The model is larger than the target's flash",
    """The file's size is held against the target's `flash`, less its `reserve`. The runtime and the rest of
    the firmware need flash too: set the reserve to what your linker map shows for them. If the model lives in
    external flash, give that chip's size as the target's `flash`.""",
)
RAM_OVERFLOW = Rule(
    "ram-overflow",
    "error",
    "The model needs more RAM than the target has",
    """The need is held against the target's `ram`, less its `reserve`. On TFLite Micro it is the tensor arena,
    planned as the runtime plans it; on LiteRT, the planned activations plus the weights. The finding names the
    operator at the peak and the tensors alive there, because only shrinking those shrinks the arena. An overrun that
    rests on the estimate of CMSIS-NN's scratch alone is a warning.""",
)
ARENA_BUDGET = Rule(
    "arena-budget",
    "error",
    "The model needs a larger arena than its `arena` setting",
    """Set `arena` to the size of the firmware's tensor arena. In a smaller one than the model needs,
    `AllocateTensors` fails. The setting applies to the model's TFLite Micro targets, or, if it has none, to LiteRT's
    planned activations. An overrun that rests on the estimate of CMSIS-NN's scratch alone is a warning.""",
)
MEMORY_HEADROOM = Rule(
    "memory-headroom",
    "warning",
    f"The model takes over {CROWDED_PERCENT}% of the target's RAM or flash",
    """It fits, but leaves little for the stack, the sensor buffers and the rest of the firmware, or for the next
    version of the model. The share is of what remains after the target's `reserve`. If the
    reserves already cover everything else, ignore this rule.""",
)
OFFLINE_PLAN = Rule(
    "offline-plan",
    "error",
    "The stored memory plan does not suit the model",
    """Compilers such as Vela store an offset for each tensor in the metadata `OfflineMemoryAllocation`. If tensors
    are added or removed afterwards, TFLite Micro stops with "Nbr of offline buffer offsets in metadata not equal nbr
    tensors". If the list is cut short, it takes the bytes that follow for offsets.""",
)


def check(subject: Subject) -> Iterator[Result]:
    memory = subject.memory
    budget = _arena_budget(subject)
    flash_is_tight = _exceeds(memory.flash_bytes, memory.flash_limit_bytes, CROWDED_PERCENT)
    ram_is_tight = _exceeds(memory.ram_bytes, memory.ram_limit_bytes, CROWDED_PERCENT)
    over_budget = _exceeds(memory.arena_bytes, budget, 100)
    if flash_is_tight:
        yield _flash_finding(subject)
    if ram_is_tight:
        yield _ram_finding(subject)
    if over_budget:
        yield _budget_finding(subject)
    if subject.target.runtime.has_fixed_arena:
        yield from _offline_plan(subject)
        if budget is not None or memory.ram_limit_bytes is not None:
            from tflite_gate.targets.arena.micro import omissions

            for omission in omissions(subject.model, subject.target.kernels):
                yield Skipped("arena", f"the figure for {subject.target.name} leaves out {omission}")


def _exceeds(size: int | None, limit: int | None, percent: int) -> bool:
    return size is not None and limit is not None and 100 * size > percent * limit


def _arena_budget(subject: Subject) -> int | None:
    """Returns the `arena` setting, unless this is a LiteRT target and the model also has a microcontroller."""
    has_firmware = any(target.runtime.has_fixed_arena for target in subject.job.targets)
    return subject.settings.arena if subject.target.runtime.has_fixed_arena or not has_firmware else None


def _offline_plan(subject: Subject) -> Iterator[Finding]:
    from tflite_gate.targets.arena.micro import offline_offsets

    try:
        offline_offsets(subject.model)
    except ValueError as fault:
        yield OFFLINE_PLAN.finding(
            f"the offline memory plan {fault}", "Compile the model again, after the last change to its graph."
        )


def _flash_finding(subject: Subject) -> Finding:
    size, limit = subject.memory.flash_bytes or 0, subject.memory.flash_limit_bytes or 0
    rule = FLASH_OVERFLOW if size > limit else MEMORY_HEADROOM
    return rule.finding(
        f"the model takes {_share(size, limit)} of flash{_after(subject.target.flash_reserve)}",
        _advice(subject, "split the model", "keep it in external flash"),
        details={"resource": "flash", "bytes": size, "limit_bytes": limit},
    )


def _ram_finding(subject: Subject) -> Finding:
    size, limit = subject.memory.ram_bytes or 0, subject.memory.ram_limit_bytes or 0
    is_arena = subject.target.runtime.has_fixed_arena
    what = _arena_takes(subject) if is_arena else "activations and weights take an estimated"
    message = f"{what} {_share(size, limit)} of RAM{_after(subject.target.ram_reserve)}"
    return _at_peak(subject, RAM_OVERFLOW if size > limit else MEMORY_HEADROOM, message, "ram", size, limit)


def _budget_finding(subject: Subject) -> Finding:
    size, limit = subject.memory.arena_bytes or 0, subject.settings.arena or 0
    is_arena = subject.target.runtime.has_fixed_arena
    what = _arena_takes(subject) if is_arena else "activations take an estimated"
    finding = _at_peak(subject, ARENA_BUDGET, f"{what} {_share(size, limit)} that `arena` allows", "arena", size, limit)
    too = ", and the firmware's own constant," if is_arena else ""
    finding.fix = f"Raise `arena`{too} to {size:,} bytes or more. Otherwise: {finding.fix}"
    return finding


def _arena_takes(subject: Subject) -> str:
    return "the arena takes" + (" an estimated" if subject.memory.basis["arena_bytes"] == "estimated" else "")


def _at_peak(subject: Subject, rule: Rule, message: str, resource: str, size: int, limit: int) -> Finding:
    memory = subject.memory
    estimate = memory.estimated_scratch_bytes or 0
    rests_on_estimate = size - estimate <= limit < size
    if estimate:
        message += f"; {format_size(estimate)} of it is CMSIS-NN's scratch"
        message += ", without which it fits" if rests_on_estimate else ""
    return rule.finding(
        message + _peak(subject),
        _advice(
            subject,
            "shrink the tensors at the peak (a smaller input, an earlier stride, fewer channels)",
            "split the model",
            "hand it to an accelerator through a delegate",
        ),
        memory.peak or NOWHERE,
        severity="warning" if rests_on_estimate else None,
        details={"resource": resource, "bytes": size, "limit_bytes": limit, "peak_tensors": memory.peak_tensors},
    )


def _share(size: int, limit: int) -> str:
    """Words a size against its limit, in bytes if rounding would hide the difference."""
    used, available = format_size(size), format_size(limit)
    if used == available:
        used, available = f"{size:,} B", f"{limit:,} B"
    if size > limit:
        return f"{used}, {format_size(size - limit)} more than the {available}"
    return f"{used}, {100 * size // limit}% of the {available}"


def _after(reserve: int) -> str:
    return f" left after a reserve of {format_size(reserve)}" if reserve else ""


def _peak(subject: Subject) -> str:
    peak = subject.memory.peak
    if peak is None or peak.subgraph is None or peak.operator is None:
        return ""
    graph = subject.model.subgraphs[peak.subgraph]
    tensors = (graph.tensors[index] for index in subject.memory.peak_tensors)
    alive = some((f"{tensor} ({format_size(tensor.nbytes)})" for tensor in tensors), most=3)
    return f"; the peak is at {describe(graph, graph.operators[peak.operator])}" + (f", with {alive}" if alive else "")


def _advice(subject: Subject, *remedies: str) -> str:
    if subject.mode not in ("int8", "uint8"):
        remedies = ("quantize to int8 (`converter.optimizations` with a `representative_dataset`)", *remedies)
    text = f"{', '.join(remedies[:-1])}, or {remedies[-1]}."
    return text[0].upper() + text[1:]

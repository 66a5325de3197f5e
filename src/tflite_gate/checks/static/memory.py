"""Checks that the model fits the target's flash, its RAM and the arena that the user gave it."""

from __future__ import annotations

from tflite_gate.core.findings import NOWHERE, Location, Result, Rule, Skipped
from tflite_gate.core.report import ArenaLimit
from tflite_gate.core.units import format_size, some
from tflite_gate.model.graph import describe
from tflite_gate.targets.operators import runtime_label

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tflite_gate.checks.static import Subject
    from tflite_gate.core.findings import Finding

CROWDED_PERCENT = 80
_QUANTIZE = "quantize to int8 (`converter.optimizations` with a `representative_dataset`)"
_QUANTIZE_EDGES_TOO = f"{_QUANTIZE}, the input too (`converter.inference_input_type = tf.int8`)"
_SETTING = "`arena`"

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
    rests on the estimate of a kernel library's scratch alone is a warning.""",
)
ARENA_BUDGET = Rule(
    "arena-budget",
    "error",
    "The model needs a larger arena than the firmware's constant or the `arena` setting",
    """In a smaller arena than the model needs, `AllocateTensors` fails. The model is held to the constant in the
    firmware's source, where that is found, and to `arena`. The setting applies to the model's TFLite Micro targets, or,
    if it has none, to LiteRT's planned activations. An overrun that rests on the estimate of a kernel library's
    scratch, or that an older TFLite Micro may not have, is a warning.""",
)
ARENA_OVER_RAM = Rule(
    "arena-over-ram",
    "error",
    "The firmware's arena, or the `arena` setting, is larger than the target's RAM",
    """The arena is one block, so it must fit the target's `ram`, less its `reserve`. If it lies in external RAM, give
    that chip's size as the target's `ram`. An arena on the heap or in a named section may lie in memory that the
    target's figure leaves out: that is a warning, and the model is then held to the arena alone.""",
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
UNCALLED_SCRATCH = Rule(
    "uncalled-scratch",
    "error",
    "A subgraph that nothing calls needs a scratch buffer",
    """TFLite Micro prepares every subgraph, but plans scratch buffers only for the main one and those that it calls.
    For any other, such as that of a second signature, `AllocateTensors` writes through a pointer that was never set.
    That was seen on the current release, so it is a warning on one that the target names.""",
)


def check(subject: Subject) -> Iterator[Result]:
    memory, target = subject.memory, subject.target
    limits = _arena_limits(subject)
    if limits:
        yield min(limits, key=lambda limit: limit.size)
    if _exceeds(memory.flash_bytes, memory.flash_limit_bytes, CROWDED_PERCENT):
        yield _flash_finding(subject)
    if _exceeds(memory.ram_bytes, memory.ram_limit_bytes, CROWDED_PERCENT) and not _may_be_external(subject):
        yield _ram_finding(subject)
    for limit in limits:
        if _exceeds(memory.arena_bytes, limit.size, 100):
            yield _budget_finding(subject, limit)
    for limit in _arena_limits(subject, is_smallest=True) if target.runtime.has_fixed_arena else ():
        if _exceeds(limit.size, memory.ram_limit_bytes, 100):
            yield _oversize_finding(subject, limit)
        if limit not in limits and limit.size < (memory.arena_bytes or 0) <= limits[0].size:
            yield _budget_finding(subject, limit).replace(severity="warning")
    if target.runtime.has_fixed_arena:
        yield from _offline_plan(subject)
        if len(subject.model.subgraphs) > 1:
            yield from _uncalled_scratch(subject)
        if limits or memory.ram_limit_bytes is not None:
            from tflite_gate.targets.arena.micro import omissions

            for omission in omissions(subject.model):
                yield Skipped("arena", f"the figure for {target.name} leaves out {omission}")


def _exceeds(size: int | None, limit: int | None, percent: int) -> bool:
    return size is not None and limit is not None and 100 * size > percent * limit


def _arena_limits(subject: Subject, is_smallest: bool = False) -> list[ArenaLimit]:
    """Returns the firmware's constant and the `arena` setting, which passes over LiteRT beside a microcontroller."""
    target, constant, setting = subject.target, subject.arena, subject.settings.arena
    if constant and constant.smallest and is_smallest:
        constant = constant.smallest.replace(words=f"the smallest setting of {constant.smallest.words}")
    limits = []
    if constant and target.runtime.has_fixed_arena:
        limits.append(ArenaLimit(target.name, constant.value, f"{constant.words} at {constant.origin}"))
    is_firmware = target.runtime.has_fixed_arena
    if setting is not None and (is_firmware or not any(it.runtime.has_fixed_arena for it in subject.job.targets)):
        limits.append(ArenaLimit(target.name, setting, _SETTING))
    return limits


def _may_be_external(subject: Subject) -> bool:
    """Returns whether the firmware's arena is larger than the target's RAM, and may lie elsewhere, as in PSRAM."""
    constant = subject.arena if subject.target.runtime.has_fixed_arena else None
    if constant is None or constant.is_static:
        return False
    return _exceeds(constant.value, subject.memory.ram_limit_bytes, 100)


def _offline_plan(subject: Subject) -> Iterator[Finding]:
    from tflite_gate.targets.arena.micro import offline_offsets

    try:
        offline_offsets(subject.model)
    except ValueError as fault:
        yield OFFLINE_PLAN.finding(
            f"the offline memory plan {fault}", "Compile the model again, after the last change to its graph."
        )


def _uncalled_scratch(subject: Subject) -> Iterator[Finding]:
    from tflite_gate.targets.arena import plan_arena
    from tflite_gate.targets.arena.plan import BEFORE

    # The runtime refuses a composite before it plans anything, so its decomposition does not count.
    named = {index for _, operator in subject.model.operators() for index in operator.subgraphs}
    for buffer in plan_arena(subject.model, subject.target).buffers:
        if buffer.operator is not None and buffer.first == BEFORE and buffer.subgraph not in named:
            graph = subject.model.subgraphs[buffer.subgraph]
            yield UNCALLED_SCRATCH.finding(
                f"{describe(graph, graph.operators[buffer.operator])} needs a scratch buffer, but the main graph never"
                " calls its subgraph: TFLite Micro crashes in AllocateTensors",
                "Convert one signature to each file; TFLite Micro runs only the first.",
                Location(buffer.subgraph, buffer.operator),
                severity="warning" if subject.target.release else None,
            )
            return


def _flash_finding(subject: Subject) -> Finding:
    size, limit = subject.memory.flash_bytes or 0, subject.memory.flash_limit_bytes or 0
    rule = FLASH_OVERFLOW if size > limit else MEMORY_HEADROOM
    return rule.finding(
        f"the model takes {share_of(size, limit)} of flash{_after(subject.target.flash_reserve)}",
        _advice(subject, _QUANTIZE, "split the model", "keep it in external flash"),
        details={"resource": "flash", "bytes": size, "limit_bytes": limit},
    )


def _ram_finding(subject: Subject) -> Finding:
    size, limit = subject.memory.ram_bytes or 0, subject.memory.ram_limit_bytes or 0
    is_arena = subject.target.runtime.has_fixed_arena
    what = _arena_takes(subject) if is_arena else "activations and weights take an estimated"
    message = f"{what} {share_of(size, limit)} of RAM{_after(subject.target.ram_reserve)}"
    return _at_peak(subject, RAM_OVERFLOW if size > limit else MEMORY_HEADROOM, message, "ram", size, limit)


def _budget_finding(subject: Subject, limit: ArenaLimit) -> Finding:
    size, ram = subject.memory.arena_bytes or 0, subject.memory.ram_limit_bytes
    is_arena = subject.target.runtime.has_fixed_arena
    what = _arena_takes(subject) if is_arena else "activations take an estimated"
    message = f"{what} {share_of(size, limit.size)} that {limit.name} allows"
    finding = _at_peak(subject, ARENA_BUDGET, message, "arena", size, limit.size)
    if not (is_arena and _exceeds(size, ram, 100)) or _may_be_external(subject):
        too = ", and the firmware's own constant," if is_arena and not subject.arena else ""
        finding.fix = f"Raise {limit.name}{too} to {size:,} bytes or more. Otherwise: {finding.fix}"
    return finding


def _oversize_finding(subject: Subject, limit: ArenaLimit) -> Finding:
    need, ram = subject.memory.arena_bytes or 0, subject.memory.ram_limit_bytes or 0
    message = f"{limit.name} is {share_of(limit.size, ram)} of RAM{_after(subject.target.ram_reserve)}"
    fix = "If the arena lies in external RAM, give that size as the `ram` of a target in the config."
    if need <= ram:
        fix = f"Lower {limit.name}: the model needs {need:,} bytes. {fix}"
    if may_be_external := _may_be_external(subject):
        message += "; the arena is no plain array, so it may lie in other memory, such as PSRAM"
    return ARENA_OVER_RAM.finding(
        message,
        fix,
        severity="warning" if may_be_external else None,
        details={"resource": "ram", "bytes": limit.size, "limit_bytes": ram},
    )


def _arena_takes(subject: Subject) -> str:
    return "the arena takes" + (" an estimated" if subject.memory.basis["arena_bytes"] == "estimated" else "")


def _at_peak(subject: Subject, rule: Rule, message: str, resource: str, size: int, limit: int) -> Finding:
    from tflite_gate.targets.float_edges import explain_float_edges

    memory = subject.memory
    estimate, margin = memory.estimated_scratch_bytes or 0, memory.release_margin_bytes or 0
    rests_on_estimate = size - estimate - margin <= limit < size
    if estimate:
        message += f"; {format_size(estimate)} of it is {memory.scratch_library}'s scratch"
        message += ", without which it fits" if size - estimate <= limit < size else ""
    if margin:
        older = runtime_label(subject.target)
        message += f"; the figure is the current TFLite Micro's, and {older} may need up to {format_size(margin)} less"
    fix = _advice(
        subject,
        _QUANTIZE_EDGES_TOO,
        "shrink the tensors at the peak (a smaller input, an earlier stride, fewer channels)",
        "split the model",
        *(["hand it to an accelerator through a delegate"] if subject.target.runtime.has_delegates else []),
    )
    if edges := explain_float_edges(subject.model, subject.target, memory):
        fix = f"{edges} Otherwise: {fix}"
    return rule.finding(
        message + _peak(subject),
        fix,
        memory.peak or NOWHERE,
        severity="warning" if rests_on_estimate else None,
        details={"resource": resource, "bytes": size, "limit_bytes": limit, "peak_tensors": memory.peak_tensors},
    )


def share_of(size: int, limit: int) -> str:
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


def _advice(subject: Subject, quantize: str, *remedies: str) -> str:
    if subject.mode not in ("int8", "uint8"):
        remedies = (quantize, *remedies)
    text = f"{', '.join(remedies[:-1])}, or {remedies[-1]}."
    return text[0].upper() + text[1:]

"""Words what was measured on a device, for the formats."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tflite_gate.core.measurements import DeviceReport, OperatorCost, Timing
from tflite_gate.core.units import count, format_clock, format_size, milliseconds, some
from tflite_gate.project.settings.device import is_microcontroller
from tflite_gate.reports.terminal import table

_MOST_OPERATORS = 5


class Share(NamedTuple):
    """What one operator took of a run."""

    operator: str
    amount: str
    share: float


def describe_device(device: DeviceReport) -> str:
    facts = device.fingerprint
    android, chip = facts.get("android_version"), None if facts.get("chip") == device.id else facts.get("chip")
    known = ", ".join(filter(None, (facts.get("model"), chip, android and f"Android {android}")))
    name = device.id if is_microcontroller(device.id) else f"{device.id} with {device.delegate}"
    return f"{name} ({known})" if known else name


def describe_figures(device: DeviceReport) -> Iterator[str]:
    if device.compiled_model:
        yield f"through LiteRT's CompiledModel, with {device.compiled_model}"
    if device.partitions:
        left = some(device.fallback_ops) or "nothing"
        yield f"delegated in {count(device.partitions, 'partition')}; on the CPU: {left}"
    yield from _microcontroller(device)
    start_up = (("load", device.load_ms), ("delegate prepare", device.prepare_ms), ("first run", device.first_run_ms))
    if times := ", ".join(f"{name} {milliseconds(ms)}" for name, ms in start_up if ms is not None):
        yield times
    if device.timing:
        yield from _timing(device, device.timing)
    if device.artifacts:
        yield f"saved {', '.join(device.artifacts)}"


def describe_operators(device: DeviceReport) -> Iterator[str]:
    heading, shares = costliest_operators(device)
    if shares:
        yield f"{heading}:"
        yield from (f"  {line}" for line in table([(*it[:2], f"{it.share:.0%}") for it in shares], right=(1, 2)))


def costliest_operators(device: DeviceReport) -> tuple[str, list[Share]]:
    """Returns a heading, and the operators that took the most."""
    if total_ms := sum(it.ms or 0 for it in device.operators):
        slowest = sorted(device.operators, key=lambda it: -(it.ms or 0))[:_MOST_OPERATORS]
        timed = [Share(_name(it), milliseconds(it.ms), it.ms / total_ms) for it in slowest if it.ms]
        return "costliest operators, in median time (measured)", timed
    total = device.instructions or device.cycles
    unit = "instructions (exact)" if device.instructions else "cycles (measured)"
    amounts = [(it.instructions or it.cycles or 0, it) for it in device.operators]
    costliest = sorted(amounts, key=lambda pair: -pair[0])[:_MOST_OPERATORS]
    shares = [Share(_name(it), f"{amount:,}", amount / total) for amount, it in costliest if total]
    return f"costliest operators, in {unit}", shares


def instruction_changes(device: DeviceReport) -> Iterator[str]:
    for what, before in (("base", device.base_instructions), ("golden", device.baseline_instructions)):
        if before and device.instructions and before != device.instructions:
            yield f"{device.instructions / before - 1:+.1%} on the {what}"


def _name(cost: OperatorCost) -> str:
    if cost.opaque:
        return f"{some(cost.opaque, 3)}: one opaque node of {cost.op}"
    return f"{cost.operator} {cost.op}"


def _microcontroller(device: DeviceReport) -> Iterator[str]:
    if device.host_cases:
        cases = count(device.host_cases, "case")
        among = (
            f"all {cases}" if device.identical_cases == device.host_cases else f"{device.identical_cases} of {cases}"
        )
        yield f"outputs equal the host's bit for bit in {among}"
    if device.instructions:
        yield ", ".join([f"{device.instructions:,} instructions a run (exact)", *instruction_changes(device)])
    if device.cycles:
        clock = f" at {format_clock(device.clock_hz)}" if device.clock_hz else ""
        yield f"{device.cycles:,} cycles a run{clock} (measured)"
    if device.arena_used_bytes is not None:
        sizes = (
            ("arena {} used (measured)", device.arena_used_bytes),
            ("{} predicted (estimated)", device.arena_predicted_bytes),
            ("{} given", device.run.arena_given_bytes if device.run else None),
        )
        arena = ", ".join(text.format(format_size(size)) for text, size in sizes if size is not None)
        yield arena + (f"; stack {format_size(device.stack_bytes)} (measured)" if device.stack_bytes else "")


def _timing(device: DeviceReport, timing: Timing) -> Iterator[str]:
    percentiles = ", ".join(f"{name.upper()} {milliseconds(ms)}" for name, ms in device.latency_ms.as_dict().items())
    cycles = f", {timing.cycles:,} cycles" if timing.cycles and not device.cycles else ""
    rounds = f" of {timing.rounds} rounds" if timing.rounds > 1 else ""
    yield f"{percentiles}{cycles}, measured on '{timing.case}' in {timing.runs:,} runs{rounds}"
    baseline = "the baseline's time" if device.cycles else "the baseline's P95"
    ratios = ((baseline, timing.baseline_ratio), ("the base model's time", timing.base_ratio))
    if compared := ", ".join(f"{ratio:.2f} times {what}" for what, ratio in ratios if ratio):
        yield compared
    if timing.conditions_text:
        yield timing.conditions_text
    if timing.trace_p50_ms is not None:
        yield f"the trace has {count(timing.trace_slices or 0, 'slice')}, P50 {milliseconds(timing.trace_p50_ms)}"

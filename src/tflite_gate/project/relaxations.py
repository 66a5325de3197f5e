"""How one model's settings became easier to meet."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from math import inf
from typing import Any

from tflite_gate.core.findings import Rule
from tflite_gate.core.measurements import Relaxation
from tflite_gate.core.paths import display_path
from tflite_gate.core.records import Record
from tflite_gate.core.units import some
from tflite_gate.project import settings as defaults
from tflite_gate.project.settings import (
    Budget,
    Limits,
    MetricSettings,
    NamedPath,
    OutputSettings,
    Settings,
    Tolerance,
    device_settings,
    score_settings,
)
from tflite_gate.targets.target import Target

_SEVERITIES = ("ignore", "note", "warning", "error")


def relaxed_settings(
    old: Settings, new: Settings, steps: Callable[[], Sequence[float]], rules: Iterable[Rule]
) -> list[Relaxation]:
    """`steps` gives those of the model's outputs, on which the default tolerance depends."""
    return [
        *(Relaxation("tolerance", None, it) for it in _tolerances(old, new, steps)),
        *(Relaxation("limit", None, it) for it in (*_limits(old, new), *_metrics(old, new), *_growth(old, new))),
        *(Relaxation("rule", None, it) for it in _rules(old, new, rules)),
        *(Relaxation("coverage", None, it) for it in _coverage(old, new)),
    ]


def relaxed_target(old: Target, new: Target) -> Iterator[Relaxation]:
    at = f"targets.{new.name}."
    messages = [
        *raised(at, old, new, "ram", "flash"),
        *lowered(at, old, new, "ram_reserve", "flash_reserve"),
        *gained(at, old, new, "extra_operators", "custom_operators"),
        *raised(at, old, new, "has_flex", "has_fpu"),
        *changed(at, old, new, "runtime", "accelerator"),
    ]
    if old.operators is not None:
        messages += [f"{at}operators is removed"] if new.operators is None else gained(at, old, new, "operators")
    if old.release and (not new.release or new.release.order > old.release.order):
        messages.append(f"{at}runtime_version rises from {old.release} to {new.release or 'the latest'}")
    return (Relaxation("limit", None, message) for message in messages)


def _tolerances(old: Settings, new: Settings, steps: Callable[[], Sequence[float]]) -> Iterator[str]:
    def loosened(at: str, before: Tolerance, after: Tolerance) -> Iterator[str]:
        for key, was in before.as_dict().items():
            if was != (now := getattr(after, key)):
                usual = [_default(key, step) for step in steps()]
                if (max(usual) if now is None else now) > (min(usual) if was is None else was):
                    was, now = ("the default" if it is None else shown(it) for it in (was, now))
                    yield f"{at}.{key} rises from {was} to {now}"

    def own(at: str, before: Tolerance, after: Tolerance) -> Iterator[str]:
        """A key that neither version sets follows the model's, which is news already."""
        unset = {key: None for key, it in before.as_dict().items() if it is None and getattr(after, key) is None}
        return loosened(at, before.over(old.tolerance).replace(**unset), after.over(new.tolerance).replace(**unset))

    yield from loosened("tolerance", old.tolerance, new.tolerance)
    for name in old.outputs | new.outputs:
        outputs = (it.outputs.get(name, OutputSettings()) for it in (old, new))
        yield from own(f"outputs.{name}.tolerance", *(output.tolerance for output in outputs))
    for before in old.checkpoints:
        for after in (it for it in new.checkpoints if it.tensor == before.tensor):
            yield from own(f"checkpoints.{before.tensor}.tolerance", before.tolerance, after.tolerance)
            yield from changed(f"checkpoints.{before.tensor}.", before, after, "expected")
    # Its default depends on the outputs' values, so any that is set may be wider.
    was, now = (device_settings(it).cpu_tolerance or Tolerance() for it in (old, new))
    yield from raised("device.cpu_tolerance.", was, now, *was.as_dict())
    for key, value in now.as_dict().items():
        if value and getattr(was, key) is None:
            yield f"device.cpu_tolerance.{key} is set to {shown(value)}"


def _default(key: str, step: float) -> float:
    usual = {"atol": max(defaults.ATOL, step), "max_abs_error": max(defaults.MAX_ABS_ERROR, step)}
    return {**usual, "rtol": defaults.RTOL, "mismatch_ratio": defaults.MISMATCH_RATIO}[key]


def _limits(old: Settings, new: Settings) -> Iterator[str]:
    yield from raised("", old, new, "arena", "timeout", "memory_limit")
    yield from lowered("", old, new, "memory_pressure")
    yield from changed("", old, new, "contract")
    if old.device is not None and new.device is not None:
        was, now = device_settings(old), device_settings(new)
        yield from raised("device.", was, now, "latency_budget", "latency_rise", "allowed_fallbacks", "timeout")
        yield from gained("device.", was, now, "cpu_operators")
    if old.score is not None:
        before, after = score_settings(old), score_settings(new)
        yield from lowered("score.", before, after, "minimum")
        if new.score is not None:
            yield from lowered("score.", before, after, "runs")
            yield from changed("score.", before, after, "weights")
            yield from lost("score.", before, after, "chamber")
    for name, operator in old.custom_operators.items():
        ranges = new.custom_operators[name].ranges if name in new.custom_operators else {}
        for option, (low, high) in operator.ranges.items():
            if option not in ranges or ranges[option][0] < low or ranges[option][1] > high:
                yield f"custom_operators.{name}.ranges.{option} is no longer held to [{low:g}, {high:g}]"


def _metrics(old: Settings, new: Settings) -> Iterator[str]:
    def limits_at(metric: MetricSettings, level: float | None) -> Limits:
        limits = Limits(metric.min, metric.max, defaults.MAX_DROP if metric.max_drop is None else metric.max_drop)
        own = metric.at_snr.get(level, Limits()) if level is not None else Limits()
        return limits.replace(**{key: it for key, it in own.as_dict().items() if it is not None})

    for name, after in new.metrics.items():
        before = old.metrics.get(name) or after.replace(min=None, max=None, max_drop=None, at_snr={})
        for level in (None, *(before.at_snr | after.at_snr)):
            at = f"metrics.{name}." + ("" if level is None else f"at_snr.{level:g}.")
            was, now = limits_at(before, level), limits_at(after, level)
            yield from (*lowered(at, was, now, "min"), *raised(at, was, now, "max", "max_drop"))
        yield from changed(f"metrics.{name}.", before, after, "better", "threshold", "output")


def _growth(old: Settings, new: Settings) -> Iterator[str]:
    for key, was in old.growth.items():
        now = new.growth.get(key)
        if key == "runtime":
            yield from ["growth.runtime now lets the minimum runtime rise"] if not was and now is not False else []
        elif now is None:
            yield f"growth.{key} is removed; it was {describe_budget(key, was)}"
        elif now.amount > was.amount or (now.amount and now.is_share != was.is_share):
            verb = "rises" if now.is_share == was.is_share else "changes"
            yield f"growth.{key} {verb} from {describe_budget(key, was)} to {describe_budget(key, now)}"


def _rules(old: Settings, new: Settings, rules: Iterable[Rule]) -> Iterator[str]:
    usual = {rule.id: rule.severity for rule in rules} if old.rules != new.rules else {}
    for rule in (rule for rule in old.rules | new.rules if old.rules.get(rule) != new.rules.get(rule)):
        was, now = (it.rules.get(rule, usual[rule]) for it in (old, new))
        # A rule may rank some findings above its usual severity, and setting that one caps them.
        if _SEVERITIES.index(now) < _SEVERITIES.index(was) or (rule not in old.rules and now == was != "error"):
            yield f"rule {rule} is now ignored" if now == "ignore" else f"rule {rule} is now at most a {now}"


def _coverage(old: Settings, new: Settings) -> Iterator[str]:
    yield from lost("", old, new, "targets", "inputs", "dataset", "metrics", "snr", "metadata")
    yield from lost("", old, new, "runtime") if new.runtime else ()
    yield from changed("", old, new, "reference", "resolver", "source")
    yield from changed("", old, new, "labels") if old.dataset and new.dataset else ()
    yield from lowered("", old, new, "random_cases", "noise", "noise_cases", "golden_sample", unset=inf)
    if gone := {it.tensor for it in old.checkpoints} - {it.tensor for it in new.checkpoints}:
        yield f"checkpoints no longer has {listed(gone)}"
    if old.layers and not new.layers:
        yield "layers is switched off"
    if old.device is not None and new.device is None:
        yield "device is removed, so `run` no longer takes it to one"
    elif old.device is not None:
        yield from lost("device.", device_settings(old), device_settings(new), "devices", "delegates")
        yield from lowered("device.", device_settings(old), device_settings(new), "runs")


def _differing(at: str, old: Record, new: Record, keys: Sequence[str]) -> Iterator[tuple[str, Any, Any]]:
    return ((at + key, was, now) for key in keys if (was := getattr(old, key)) != (now := getattr(new, key)))


def raised(at: str, old: Record, new: Record, *keys: str) -> Iterator[str]:
    """Ceilings, of which None is the highest."""
    for key, was, now in _differing(at, old, new, keys):
        if was is not None and (now is None or now > was):
            yield _moved(key, "rises", was, now)


def lowered(at: str, old: Record, new: Record, *keys: str, unset: float = -inf) -> Iterator[str]:
    for key, was, now in _differing(at, old, new, keys):
        if (unset if now is None else now) < (unset if was is None else was):
            yield _moved(key, "falls", was, now)


def _moved(key: str, verb: str, was: Any, now: Any) -> str:
    if isinstance(now, bool):
        return f"{key.replace('has_', '')} is switched {'on' if now else 'off'}"
    if was is None or now is None:
        return f"{key} is set to {shown(now)}" if was is None else f"{key} is removed; it was {shown(was)}"
    return f"{key} {verb} from {shown(was)} to {shown(now)}"


def changed(at: str, old: Record, new: Record, *keys: str) -> Iterator[str]:
    """What a model is held to, where neither way is plainly the stricter."""
    for key, was, now in _differing(at, old, new, keys):
        if was is not None:
            yield f"{key} is {'removed' if now is None else 'changed'}"


def lost(at: str, old: Record, new: Record, *keys: str) -> Iterator[str]:
    for key, was, now in _differing(at, old, new, keys):
        if gone := [it for it in was if it not in now]:
            yield f"{key} no longer has {listed(gone)}"


def gained(at: str, old: Record, new: Record, *keys: str) -> Iterator[str]:
    for key, was, now in _differing(at, old, new, keys):
        if added := [it for it in now if it not in was]:
            yield f"{key} now has {listed(added)}"


def listed(items: Collection[object]) -> str:
    return some(sorted(map(shown, items)))


def shown(value: object) -> str:
    if isinstance(value, NamedPath):
        return display_path(value)
    return f"{value:,.10g}" if isinstance(value, (int, float)) else str(value)


def describe_budget(key: str, budget: Budget) -> str:
    return f"{budget.amount * 100:g}%" if budget.is_share else format_amount(key, budget.amount)


def format_amount(key: str, amount: float) -> str:
    return f"{amount:,.0f}" + ("" if key == "macs" else " B")

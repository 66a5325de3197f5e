"""Compares two versions of a config, key by key, in the direction that each key declares as looser."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tflite_gate.core.findings import Rule
from tflite_gate.core.measurements import Relaxation
from tflite_gate.core.paths import display_path
from tflite_gate.core.units import some
from tflite_gate.project import settings
from tflite_gate.project.config import Project
from tflite_gate.project.keys import Either, Fields, Key, ListOf, Looser, MapOf
from tflite_gate.project.loader import ConfigFile, TargetSettings
from tflite_gate.project.settings import Budget, Settings
from tflite_gate.project.settings.metrics import ERROR_METRICS
from tflite_gate.project.values import Kind
from tflite_gate.targets import find_target
from tflite_gate.targets.releases import Release


@dataclass(frozen=True)
class KeyChange:
    """The old and the new value at a path of keys.

    `outer` holds both versions of each section around it, the nearest first, and `is_added` says that one of them is
    new. `steps` returns the quantization steps of the model's outputs, on which the default tolerance depends.
    """

    path: tuple[Any, ...]
    was: Any
    now: Any
    old: Settings
    rules: Callable[[], Iterable[Rule]]
    steps: Callable[[], Sequence[float]]
    outer: tuple[tuple[Any, Any], ...] = ()
    is_added: bool = False

    @property
    def name(self) -> str:
        return ".".join(map(_shown, self.path))

    def inner(self, name: Any, was: Any, now: Any) -> KeyChange:
        return replace(self, path=self.path if name == "" else (*self.path, name), was=was, now=now)


def relaxed_model(
    before: tuple[Project, Settings],
    after: tuple[Project, Settings],
    rules: Callable[[], Iterable[Rule]],
    steps: Callable[[], Sequence[float]],
) -> Iterator[Relaxation]:
    """Yields the ways in which one model's settings, its targets and its goldens' folder became looser."""
    old, new = before[1], after[1]
    old_targets, new_targets = (
        {name: find_target(name, project.targets) for name in own.targets} for project, own in (before, after)
    )
    if old.runtime != new.runtime:  # where it is not set, the targets decide
        old, new = (
            it.replace(runtime=it.runtime or tuple(target.package.name for target in targets.values()))
            for it, targets in ((old, old_targets), (new, new_targets))
        )
    model = KeyChange((), old, new, old, rules, steps, ((old.tolerance, new.tolerance),))
    yield from _of_section(model)
    for name in (name for name in old_targets if name in new_targets):
        was, now = TargetSettings.of(old_targets[name]), TargetSettings.of(new_targets[name])
        yield from _of_section(replace(model, path=("targets", name), was=was, now=now))
    folders = (project.absolute(project.goldens) for project, _ in (before, after))
    yield from _of_key(ConfigFile.declared["goldens"], model.inner("goldens", *folders))


def _of_section(change: KeyChange) -> Iterator[Relaxation]:
    inside = replace(change, outer=((change.was, change.now), *change.outer))
    for name, key in change.now.declared.items():
        if (was := getattr(change.was, name)) != (now := getattr(change.now, name)):
            yield from _of_key(key, inside.inner(name, was, now))


def _of_key(key: Key, change: KeyChange) -> Iterator[Relaxation]:
    looser = key.looser
    if change.was == change.now or (looser.when and not looser.when(change.old)):
        return
    # A new section checks more than its absence did. Only a limit that is looser than the usual one is news there.
    is_news = not change.is_added or (looser.listed_as != "coverage" and "any change" not in looser.direction)
    _, compare = DIRECTIONS[looser.direction]
    messages = [message for it in _compared(key.kind, change) if is_news for message in compare(it, looser)]
    for message in messages:
        yield Relaxation(looser.listed_as, None, f"{change.name} {looser.says}" if looser.says else message)
    old_sections, new_sections = key.kind.sections(change.was), key.kind.sections(change.now)
    for label, section in (old_sections | new_sections).items():
        if label in new_sections or not messages:  # a section that is listed as removed needs no more words
            empty = section.emptied()
            inner = change.inner(label, old_sections.get(label, empty), new_sections.get(label, empty))
            yield from _of_section(replace(inner, is_added=change.is_added or label not in old_sections))


def _compared(kind: Kind, change: KeyChange) -> list[KeyChange]:
    """A mapping of plain values is compared name by name, and a list of named sections by its names."""
    was, now = change.was, change.now
    if isinstance(kind, ListOf) and kind.named_by:
        return [replace(change, was=kind.sections(was), now=kind.sections(now))]
    kind = kind.several if isinstance(kind, Either) else kind
    is_plain_mapping = isinstance(kind, MapOf) and kind.merges and not isinstance(kind.item, Fields)
    if is_plain_mapping and isinstance(was, dict) and isinstance(now, dict):
        return [change.inner(it, was.get(it), now.get(it)) for it in was | now if was.get(it) != now.get(it)]
    return [change]


def _higher(change: KeyChange, looser: Looser) -> Iterator[str]:
    """Compares ceilings, of which None is the highest."""
    was, now = (it.order if isinstance(it, Release) else it for it in _inherited(change))
    if was is not None and (now is None or now > was):
        yield _moved(change.name, "rises", *_inherited(change))


def _lower(change: KeyChange, looser: Looser) -> Iterator[str]:
    """Compares floors, of which None is the lowest, unless the key says what it counts as."""
    was, now = (looser.unset if it is None else it for it in _inherited(change))
    if was is not None and (now is None or now < was):
        yield _moved(change.name, "falls", *_inherited(change))


def _inherited(change: KeyChange) -> tuple[Any, Any]:
    """A limit at one noise level falls back on the metric's, and the tolerance of one tensor on the model's."""
    was, now, name = change.was, change.now, change.path[-1]
    for outer_was, outer_now in change.outer[1:]:
        if isinstance(outer_now, type(change.outer[0][1])):
            was = getattr(outer_was, name) if was is None else was
            now = getattr(outer_now, name) if now is None else now
    return was, now


def _higher_drop(change: KeyChange, looser: Looser) -> Iterator[str]:
    default = None if change.path[1] in ERROR_METRICS else settings.MAX_DROP
    was, now = (default if it is None else it for it in _inherited(change))
    return _higher(replace(change, was=was, now=now, outer=()), looser)


def _higher_tolerance(change: KeyChange, looser: Looser) -> Iterator[str]:
    if change.path[0] == "device":  # its default depends on the outputs' values, so any that is set may be wider
        if change.now is None or change.now > (change.was or 0):
            yield _moved(change.name, "rises", change.was, change.now)
        return
    was, now = _inherited(change)
    defaults = [_default_tolerance(change.path[-1], step) for step in change.steps()]
    if (max(defaults) if now is None else now) > (min(defaults) if was is None else was):
        yield _moved(change.name, "rises", *("the default" if it is None else it for it in (was, now)))


def _default_tolerance(name: str, step: float) -> float:
    absolute = {"atol": max(settings.ATOL, step), "max_abs_error": max(settings.MAX_ABS_ERROR, step)}
    return {**absolute, "rtol": settings.RTOL, "mismatch_ratio": settings.MISMATCH_RATIO}[name]


def _higher_budget(change: KeyChange, looser: Looser) -> Iterator[str]:
    was, now = change.was, change.now
    if was and (not now or now.amount > was.amount or (now.amount and now.is_share != was.is_share)):
        verb = "rises" if now and now.is_share == was.is_share else "changes"
        yield _moved(change.name, verb, *(it and describe_budget(change.path[-1], it) for it in (was, now)))


def _lower_severity(change: KeyChange, looser: Looser) -> Iterator[str]:
    rule = next(rule for rule in change.rules() if rule.id == change.path[-1])
    was, now = change.was or rule.severity, change.now or rule.severity
    # A rule may rank some findings above its usual severity, and setting that one caps them.
    is_capped = change.was is None and now == was != "error"
    if is_capped or settings.SEVERITIES.index(now) < settings.SEVERITIES.index(was):
        yield f"rule {rule.id} is now ignored" if now == "ignore" else f"rule {rule.id} is now at most a {now}"


def _wider(change: KeyChange, looser: Looser) -> Iterator[str]:
    was, now = change.was, change.now
    if was and (not now or now[0] < was[0] or now[1] > was[1]):
        yield f"{change.name} is no longer held to {_shown(was)}"


def _fewer_items(change: KeyChange, looser: Looser) -> Iterator[str]:
    if lost := [it for it in change.was if it not in change.now]:
        yield f"{change.name} no longer has {_listed(lost)}"


def _fewer_than_all(change: KeyChange, looser: Looser) -> Iterable[str]:
    return _fewer_items(change, looser) if change.was else [f"{change.name} is limited to {_listed(change.now)}"]


def _fewer_metrics(change: KeyChange, looser: Looser) -> Iterator[str]:
    """A model that names no metric is held to its reference on the one that suits it, which is mostly top-1."""
    yield from _fewer_items(change, looser)
    was, now = (metrics.keys() - {"agreement"} for metrics in (change.was, change.now))
    if change.old.dataset and change.old.reference and now and not was and "top-1" not in now:
        yield f"{change.name} now has {_listed(now)} in place of the model's default metric"


def _more_items(change: KeyChange, looser: Looser) -> Iterator[str]:
    if change.was is None or change.now is None:
        yield f"{change.name} is {'removed' if change.now is None else 'set'}"
    elif added := [it for it in change.now if it not in change.was]:
        yield f"{change.name} now has {_listed(added)}"


def _other_length(change: KeyChange, looser: Looser) -> Iterator[str]:
    if change.was is not None and (change.now is None or len(change.was) != len(change.now)):
        yield f"{change.name} {'is removed' if not change.now else 'has another number of items'}"


def _any_change(change: KeyChange, looser: Looser) -> Iterator[str]:
    yield _moved(change.name, "changes", *(None if it in ((), {}) else it for it in (change.was, change.now)))


def _once_set(change: KeyChange, looser: Looser) -> Iterable[str]:
    return () if change.was is None else _any_change(change, looser)


def _removed(change: KeyChange, looser: Looser) -> Iterable[str]:
    return [f"{change.name} is removed"] if change.now is None else ()


def _set_or_removed(change: KeyChange, looser: Looser) -> Iterable[str]:
    return [f"{change.name} is set"] if change.was is None else _removed(change, looser)


def _removed_or_partial(change: KeyChange, looser: Looser) -> Iterator[str]:
    """A first contract replaces the ports that the golden recorded, so what it leaves open is no longer held."""
    yield from _removed(change, looser)
    if change.was is None:
        sides = (change.now.inputs, change.now.outputs)
        if any(ports is None or any(it.type is None or it.shape is None for it in ports) for ports in sides):
            yield f"{change.name} now stands in for the golden's inputs and outputs, and leaves some of them open"


# Each direction that a key may declare, with its words in docs/config.md and its comparison.
DIRECTIONS: dict[str, tuple[str, Callable[[KeyChange, Looser], Iterable[str]]]] = {
    "higher": ("higher", _higher),
    "higher tolerance": ("higher", _higher_tolerance),
    "higher drop": ("higher", _higher_drop),
    "higher budget": ("higher", _higher_budget),
    "lower": ("lower", _lower),
    "lower severity": ("lower", _lower_severity),
    "wider": ("wider", _wider),
    "more items": ("more items", _more_items),
    "fewer items": ("fewer items", _fewer_items),
    "fewer items than all": ("fewer items", _fewer_than_all),
    "fewer metrics": ("fewer items", _fewer_metrics),
    "more or fewer items": ("more or fewer items", _other_length),
    "any change": ("any change", _any_change),
    "any change, once set": ("any change, once set", _once_set),
    "removed": ("removed", _removed),
    "set or removed": ("set or removed", _set_or_removed),
    "removed or partial": ("removed, or partial when new", _removed_or_partial),
    "by its keys": ("by its keys", lambda change, looser: ()),
    "never": ("never", lambda change, looser: ()),
}


def _moved(name: str, verb: str, was: Any, now: Any) -> str:
    if isinstance(now, bool):
        return f"{name} is switched {'on' if now else 'off'}"
    if was is None or now is None:
        return f"{name} is set to {_shown(now)}" if was is None else f"{name} is removed; it was {_shown(was)}"
    return f"{name} {verb} from {_shown(was)} to {_shown(now)}"


def _listed(items: Iterable[object]) -> str:
    return some(sorted(set(map(_shown, items))))


def _shown(value: object) -> str:
    if isinstance(value, dict):
        return "{" + some(f"{name}: {_shown(it)}" for name, it in value.items()) + "}"
    if isinstance(value, tuple):
        return f"[{some(map(_shown, value))}]"
    if isinstance(value, str):
        return display_path(value) if os.path.isabs(value) else value if value.strip() else repr(value)
    if isinstance(value, Release):
        return value.name
    return f"{value:,.10g}" if isinstance(value, (int, float)) else str(value)


def describe_budget(key: str, budget: Budget) -> str:
    return f"{budget.amount * 100:g}%" if budget.is_share else format_amount(key, budget.amount)


def format_amount(key: str, amount: float) -> str:
    return f"{amount:,.0f}" + ("" if key == "macs" else " B")

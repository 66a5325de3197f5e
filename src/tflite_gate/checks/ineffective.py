"""Names the settings that have no effect on a model. They are skips, so they fail no run, even under --strict."""

from __future__ import annotations

from tflite_gate.core.findings import Skipped
from tflite_gate.core.units import some
from tflite_gate.project.keys import Fields
from tflite_gate.targets import find_target

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from tflite_gate.core.findings import Tier
    from tflite_gate.project.config import Project
    from tflite_gate.project.job import Job
    from tflite_gate.project.keys import Need
    from tflite_gate.project.settings import Settings

# The answer takes a pass over every item of `models:`, and every model may ask for it.
_serves_an_entry: dict[tuple[Project, int | None, tuple[Any, ...]], bool] = {}


def ineffective_settings(job: Job, tier: Tier) -> Iterator[Skipped]:
    for path, key, value in job.settings.changed_keys():
        need = key.needs
        if need and tier in ("static", need.tier) and not need.is_met(job.settings, job.targets, job.path):
            if _is_meant_for_another_run(job, path, need):
                continue
            name = ".".join(map(str, path))
            inner = value if isinstance(key.kind, Fields) and key.kind.as_dict else ()
            keys = some(f"`{name}.{it}`" for it in inner) or f"`{name}`"
            verb, them = ("have", "them") if len(inner) > 1 else ("has", "it")
            reason = f"{keys} {verb} no effect {need.reason}; remove {them}, or {need.fix}"
            yield Skipped(need.check or name, reason)


def _is_meant_for_another_run(job: Job, path: tuple[Any, ...], need: Need) -> bool:
    """Tells whether a flag set the config's targets aside, or the model shares the key with one that uses it."""
    project = job.project
    if _is_met(need, project, project.settings(job.path), job.path):
        return True
    source = _source(project, job.path, path)
    if (question := (project, source, path)) not in _serves_an_entry:
        _serves_an_entry[question] = any(
            _is_met(need, project, settings, entry.pattern)
            and _source(project, project.absolute(entry.pattern), path) == source
            for entry, settings in zip(project.entries, project.entry_settings(), strict=True)
        )
    return _serves_an_entry[question]


def _is_met(need: Need, project: Project, settings: Settings, model: str) -> bool:
    return bool(need.is_met(settings, [find_target(name, project.targets) for name in settings.targets], model))


def _source(project: Project, model: str, path: tuple[Any, ...]) -> int | None:
    """Returns the number of the last item of `models:` that gives a model the key, or None if none does."""
    name = project.relative(model)
    setters = (at for at, entry in enumerate(project.entries) if path[0] in entry.values and entry.matches(name))
    return max(setters, default=None)

"""Names the settings that have no effect on a model. They are skips, so they fail no run, even under --strict."""

from __future__ import annotations

from tflite_gate.core.findings import Skipped
from tflite_gate.core.units import some
from tflite_gate.project.keys import Fields

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tflite_gate.core.findings import Tier
    from tflite_gate.project.job import Job


def ineffective_settings(job: Job, tier: Tier) -> Iterator[Skipped]:
    for path, key, value in job.settings.changed_keys():
        need = key.needs
        if need and tier in ("static", need.tier) and not need.is_met(job.settings, job.targets, job.path):
            name = ".".join(map(str, path))
            inner = value if isinstance(key.kind, Fields) and key.kind.as_dict else ()
            keys = some(f"`{name}.{it}`" for it in inner) or f"`{name}`"
            verb, them = ("have", "them") if len(inner) > 1 else ("has", "it")
            reason = f"{keys} {verb} no effect {need.reason}; remove {them}, or {need.fix}"
            yield Skipped(need.check or name, reason)

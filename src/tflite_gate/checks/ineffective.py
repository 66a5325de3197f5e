"""Names the settings that have no effect on a model. They are skips, so they fail no run, even under --strict."""

from __future__ import annotations

from tflite_gate.core.findings import Skipped

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from tflite_gate.core.findings import Tier
    from tflite_gate.project.job import Job
    from tflite_gate.project.keys import Need


def ineffective_settings(job: Job, tier: Tier) -> Iterator[Skipped]:
    for path, key, _ in job.settings.changed_keys():
        need = key.needs
        if need and tier in ("static", need.tier) and not _is_met(need, job) and not _serves_repair(path, job):
            name = ".".join(map(str, path))
            yield Skipped(need.check or name, f"`{name}` has no effect {need.reason}; remove it, or {need.fix}")


def _is_met(need: Need, job: Job) -> bool:
    """A setting has an effect if it serves the config's devices, or those that --device names in their place."""
    settings, devices = job.settings, job.options.devices
    variants = [settings, settings.replace(device={"devices": devices})] if devices else [settings]
    return any(need.is_met(it, job.targets, job.path) for it in variants)


def _serves_repair(path: Sequence[object], job: Job) -> bool:
    """`fix` stores `input_shapes` in a model that has open dimensions, whatever the target."""
    if path[0] != "input_shapes":
        return False
    return bool(job.options.output) or any(-1 in tensor.shape_signature for _, tensor in job.model.tensors())

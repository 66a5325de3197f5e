"""How a pipeline divides the devices. The emulator needs no rack, so the simulation job runs it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

from tflite_gate import checks, gate
from tflite_gate.checks import Check
from tflite_gate.core.findings import Result, Skipped
from tflite_gate.project.job import Job
from tflite_gate.project.settings import score_settings
from tflite_gate.project.settings.device import CORTEX_M55, device_settings, is_microcontroller
from tflite_gate.targets.runtimes import MICRO

_LEFT_TO_DEVICE_JOB = "left to the device job"
_LEFT_TO_SIMULATION_JOB = "left to the simulation job"


def names_microcontroller(jobs: Iterable[Job]) -> bool:
    """Without one, the jobs have nothing to divide."""
    return any(is_microcontroller(device) for job in jobs for device in (*_configured(job), *job.options.devices))


def simulation_plan(score: bool) -> gate.Plan:
    plan = gate.SIMULATE.then(_on_emulator(checks.DEVICE))
    return plan.then(_SIMULATION_SCORE) if score else plan


def golden_plan(prune: bool) -> gate.Plan:
    return gate.update_plan(on_devices=False, prune=prune).then(_on_emulator(checks.DEVICE_GOLDENS))


def on_rack(plan: gate.Plan) -> gate.Plan:
    """Returns the device tier's plan without what the simulation job has done."""

    def narrowed(check: Check) -> Check:
        exemption = _why_scored_already if check.tier == "score" else _why_not_on_rack
        return _only_on(_rack_devices, check, _LEFT_TO_SIMULATION_JOB).replace(exemption=exemption)

    return plan.replace(steps=tuple(map(narrowed, plan.steps)))


def _on_emulator(check: Check) -> Check:
    narrowed = _only_on(lambda job: [CORTEX_M55], check, _LEFT_TO_DEVICE_JOB)
    return narrowed.replace(needs_key="device", exemption=_why_not_emulated)


def _only_on(choose: Callable[[Job], Sequence[str]], check: Check, reason: str) -> Check:
    """Runs the check on the chosen devices, and lists the others as skipped. Merging drops a skip that has run."""

    def run(job: Job) -> Iterator[Result]:
        chosen = choose(job)
        yield from (Skipped(device, reason) for device in job.named_devices if device not in chosen)
        yield from check.run(job.replace(options=job.options.replace(devices=tuple(chosen))))

    return check.replace(run=run)


def _configured(job: Job) -> Sequence[str]:
    return device_settings(job.settings).devices


def _rack_devices(job: Job) -> list[str]:
    """The simulation job reads only the config, so an emulator that only the job's input names runs on the rack."""
    return [device for device in job.named_devices if device != CORTEX_M55 or device not in _configured(job)]


def _why_not_emulated(job: Job) -> str | None:
    if CORTEX_M55 in _configured(job):
        return None
    return f"{_LEFT_TO_DEVICE_JOB}: {', '.join(_configured(job)) or 'all attached phones'}"


def _why_not_on_rack(job: Job) -> str | None:
    if _rack_devices(job):
        return None
    if job.named_devices:
        return f"{_LEFT_TO_SIMULATION_JOB}: {CORTEX_M55}"
    if not job.uses_devices and all(target.runtime is MICRO for target in job.targets):
        return "the model is for a microcontroller, and its config names no device"
    return None


def _is_scored_on_emulator(job: Job) -> bool:
    """The emulator gives no times, so speed must have no weight, or come from a chamber's results."""
    score = score_settings(job.settings)
    return set(_configured(job)) == {CORTEX_M55} and bool(score.chamber or not score.weights["speed"])


def _why_scored_already(job: Job) -> str | None:
    return _LEFT_TO_SIMULATION_JOB if _is_scored_on_emulator(job) and not _rack_devices(job) else None


_SIMULATION_SCORE = checks.HOST_SCORE.replace(
    exemption=lambda job: None if _is_scored_on_emulator(job) else checks.HOST_SCORE.exemption(job),
    runs_alone=checks.SCORE.runs_alone,
)

"""Every check, with its tier and its rules. A check's code is imported only when it runs, so this needs no numpy."""

from __future__ import annotations

from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Finding, Rule, Skipped
from tflite_gate.core.records import Record
from tflite_gate.model.files import is_c_source
from tflite_gate.model.ports import has_state
from tflite_gate.project.settings.device import CORTEX_M55, SERIAL
from tflite_gate.targets.runtimes import MICRO

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any

    from tflite_gate.core.findings import Result, Tier
    from tflite_gate.core.report import Report
    from tflite_gate.project.job import Job
    from tflite_gate.project.selection import Selection
    from tflite_gate.targets.target import Target


class Check(Record):
    """One step that judges one model. `run` returns findings, skips and measurements, and changes no report.

    It may raise GateError if it cannot run, and what it gave until then still counts. `rules` names the modules that
    define its rules. With `needs_key` it is only for models whose config sets that key, and `exemption` may give
    another reason to skip a model. Models take a check in parallel, and then in turn those for which it `runs_alone`.
    """

    tier: Tier
    run: Callable[[Job], Iterable[Result]]
    rules: tuple[str, ...] = ()
    needs_key: str | None = None
    exemption: Callable[[Job], str | None] = lambda job: None
    runs_alone: Callable[[Job], bool] = lambda job: False


class Survey(Record):
    """One step that looks at the whole selection, once its models have been judged."""

    run: Callable[[Selection, Report], Iterable[Result]]
    rules: tuple[str, ...] = ()


def _import(module: str) -> Any:
    return __import__(f"tflite_gate.{module}", fromlist=["__name__"])


def _lazy(module: str, function: str) -> Callable[..., Iterable[Result]]:
    return lambda *arguments: getattr(_import(f"checks.{module}"), function)(*arguments)


def _whole_tier(tier: Tier, module: str, function: str) -> Callable[[Job], Iterator[Result]]:
    """Returns a tier's main check, which also names the tier's settings that have no effect on the model."""

    def run(job: Job) -> Iterator[Result]:
        yield from _lazy("ineffective", "ineffective_settings")(job, tier)
        yield from _lazy(module, function)(job)

    return run


def _check_statically(job: Job) -> Iterator[Result]:
    """Any family may object to an operator that a fixed batch size removes, or that `fix` can repair."""
    for result in _whole_tier("static", "static", "check_model")(job):
        if isinstance(result, Finding) and result.location.operator is not None:
            result = _import("checks.static.shapes").with_batch_advice(result, job.model)
        if isinstance(result, Finding) and result.target and result.severity != "note":
            result = _import("checks.repair.marks").with_repair(result, job)
        yield result


def _compare(job: Job, has_budgets: bool = False) -> Iterable[Result]:
    if job.old is None:
        return [Skipped("growth-budget", "there is no --base to compare with")] if has_budgets else []
    return _lazy("change.check", "compare_with_base")(job, job.old, has_budgets)


def _list_relaxations(selection: Selection, report: Report) -> Iterable[Result]:
    return _lazy("change.relaxations", "find_relaxations")(selection, selection.base) if selection.base else []


def _cannot_share(job: Job) -> bool:
    """Memory pressure is meant for one model. The user's code may keep state, or need the main thread."""
    return bool(job.settings.memory_pressure) or any(job.settings.user_functions())


def why_it_has_no_device(job: Job) -> str | None:
    """Phones are the default devices, but not for firmware, whose `device:` may hold just a budget for `check`."""
    if job.named_devices or job.options.delegates:
        return None
    try:
        if not all(target.runtime is MICRO for target in job.targets):
            return None
    except GateError:  # the static tier has reported it
        return None
    return f"its targets are microcontrollers, and no device is named: give --device {CORTEX_M55} or {SERIAL}PORT"


def _name_device_goldens(job: Job) -> Iterator[Result]:
    """Else the user learns only from a red pipeline that the devices have goldens of their own."""
    if job.uses_devices and not why_it_has_no_device(job):
        flag = "--emulator" if set(job.named_devices) == {CORTEX_M55} else "--on-devices"
        yield Skipped("device goldens", f"the config's devices have their own; `golden update {flag}` records them")


def _always(job: Job) -> bool:
    return True


def _has_custom_operator(job: Job) -> bool:
    return any(code.is_custom for code in job.model.operator_codes)


def _has_firmware_sources(job: Job, target: Target) -> bool:
    return bool(job.settings.resolver or any(map(is_c_source, job.settings.loader))) and target.runtime.has_resolver


# Each family of static rules, with the jobs and targets that it is for. The commit hook imports only those.
STATIC_FAMILIES: dict[str, Callable[[Job, Target], object]] = {
    "operators": lambda job, target: True,
    "project": lambda job, target: job.shipment or (target.phone and not target.release),
    "resolver": _has_firmware_sources,
    "firmware": _has_firmware_sources,
    "quantization": lambda job, target: True,
    "kernels": lambda job, target: True,
    "weights": lambda job, target: True,
    "variables": lambda job, target: has_state(job.model),
    "shapes": lambda job, target: True,
    "precision": lambda job, target: True,
    "speed": lambda job, target: target.runtime is MICRO,
    "contract": lambda job, target: True,
    "class_names": lambda job, target: True,
    "metadata": lambda job, target: True,
    "custom_options": lambda job, target: job.settings.custom_operators or _has_custom_operator(job),
    "memory": lambda job, target: True,
    "gpu": lambda job, target: target.accelerator == "gpu",
    "accelerators": lambda job, target: target.accelerator or _has_custom_operator(job),
    "c_array": lambda job, target: job.stored.array,
    "image": lambda job, target: job.settings.firmware and target.runtime.has_fixed_arena,
    "compute": lambda job, target: (
        job.settings.macs or (target.runtime is MICRO and "latency_budget" in (job.settings.device or {}))
    ),
}
_STATIC_RULES = ("model.faults", *(f"checks.static.{family}" for family in STATIC_FAMILIES), "model.c.rules")
_RUN_RULES = ("runners.failures", "goldens.rules", "checks.outputs")

# The static tier is pure Python, which threads cannot speed up. A device must not be timed while other models run.
STATIC = Check("static", _check_statically, _STATIC_RULES, runs_alone=_always)
GROWTH = Check("static", lambda job: _compare(job, bool(job.settings.growth)), ("checks.change",))
DIFF = Check("static", _lazy("change.check", "diff"), runs_alone=_always)
SIMULATION = Check(
    "simulation",
    _whole_tier("simulation", "simulation", "simulate"),
    (*_RUN_RULES, "checks.gpu", "checks.layers", "checks.accuracy"),
    exemption=lambda job: _import("checks.unavailable").why_nothing_runs(job),
    runs_alone=_cannot_share,
)
HOST_GOLDENS = Check("simulation", _lazy("simulation", "update_goldens"), runs_alone=_cannot_share)
HOST_GOLDENS_ONLY = Check("simulation", _name_device_goldens)
DEVICE = Check(
    "device", _whole_tier("device", "device.check", "try_on_devices"), ("checks.device",), runs_alone=_always
)
DEVICE_GOLDENS = Check("device", _lazy("device.check", "update_goldens"), runs_alone=_always)
SCORE = Check(
    "score",
    _lazy("score.check", "score_model"),
    ("checks.score",),
    runs_alone=lambda job: job.uses_devices or _cannot_share(job),
)
# Only the static tier holds a model to its growth budgets. The others just say how it changed.
CHANGE = Check("simulation", _compare)
HOST_SCORE = SCORE.replace(
    needs_key="score",
    exemption=lambda job: _import("checks.score.check").why_it_needs_a_device(job),
    runs_alone=_cannot_share,
)
_REPAIR_RULES = ("checks.repair.rules", "checks.repair.quantizing_rules", "checks.repair")
FIX = Check("simulation", _lazy("repair.check", "fix"), _REPAIR_RULES, runs_alone=_always)

RELAXATIONS = Survey(_list_relaxations, ("project.selection",))
PRUNING = Survey(_lazy("strays", "prune_orphans"))
STRAYS = Survey(_lazy("strays", "find_strays"), ("checks.strays",))

CHECKS: tuple[Check | Survey, ...] = (STATIC, GROWTH, RELAXATIONS, SIMULATION, STRAYS, DEVICE, SCORE, FIX)


def all_rules() -> Iterator[Rule]:
    """Yields each rule once. A caller that stops early spares the import of the later checks."""
    seen = set()
    for module in (module for check in CHECKS for module in check.rules):
        for member in vars(_import(module)).values():
            if isinstance(member, Rule) and member.id not in seen:
                seen.add(member.id)
                yield member

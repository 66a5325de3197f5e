"""The simulation tier: the steps that a model takes on each of this machine's runtimes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

from tflite_gate.checks.accuracy.check import check_accuracy, check_dataset
from tflite_gate.checks.layers import FLOAT16_OVERFLOW
from tflite_gate.checks.layers.analysis import analyse_layers
from tflite_gate.checks.layers.float16 import check_float16
from tflite_gate.checks.outputs import NO_SEQUENCES
from tflite_gate.checks.outputs.blame import known_fault
from tflite_gate.checks.outputs.cross_check import cross_check
from tflite_gate.checks.outputs.golden import hold_to_golden, record_golden, size_findings
from tflite_gate.checks.outputs.reviews import InputFit, Repeats
from tflite_gate.checks.static import registered_targets
from tflite_gate.checks.static.class_names import CLASS_NAMES_CHANGED, check_recorded_names
from tflite_gate.checks.static.weights import WEIGHTS_NON_FINITE, float_weights, scan
from tflite_gate.checks.trial import (
    Trial,
    check_port_names,
    configured_arena,
    note_generated_inputs,
    runnable,
)
from tflite_gate.checks.unavailable import why_skipped
from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Completed, Finding, Result, Skipped
from tflite_gate.core.units import some
from tflite_gate.model.ports import entries, has_state
from tflite_gate.project.job import Job
from tflite_gate.runners.failures import UNRESOLVED
from tflite_gate.runners.host import Host, HostRunner, choose_hosts, targets_of
from tflite_gate.runners.releases import version_findings
from tflite_gate.targets import find_target
from tflite_gate.targets.arena import plan_memory
from tflite_gate.targets.operators import COMPILED_FOR, has_operator, is_flex
from tflite_gate.targets.runtimes import GPU
from tflite_gate.targets.target import Target

SIMULATION = "simulation"


def simulate(job: Job) -> Iterator[Result]:
    yield from _scan_all_weights(job)
    if not any(finding.rule == CLASS_NAMES_CHANGED.id for finding in job.so_far.findings):
        yield from check_recorded_names(job)
    if job.settings.kernels == GPU:
        yield from _simulate_gpu_alone(job)
    elif _ships_on_gpu(job):
        yield from _simulate_with_gpu(job)
    else:
        yield from on_each_host(job, _verify)
    yield from _note_single_samples(job)


def update_goldens(job: Job) -> Iterator[Result]:
    if job.settings.kernels == GPU:
        hosts = _hosts_without_gpu(job)
        why = "none was recorded for the GPU, which `simulate` holds to the CPU's outputs"
        yield Skipped("golden", f"{why}; for the CPU's golden, leave out `kernels: gpu` or --kernels gpu")
        yield from on_each_host(job, _update, hosts)
    else:
        yield from on_each_host(job, _update)
    yield from size_findings(job)
    yield from _note_single_samples(job)


def _ships_on_gpu(job: Job) -> bool:
    """--kernels, and a `runtime` of TFLite Micro alone, ask for something else."""
    settings = job.settings
    return (
        any(target.accelerator == "gpu" for target in job.targets)
        and settings.kernels == job.project.settings(job.path).kernels
        and any(host.package.runtime.has_delegates for host in choose_hosts(settings, job.targets))
    )


def _hosts_without_gpu(job: Job) -> list[Host]:
    return [host for host in choose_hosts(job.settings, job.targets) if not host.package.runtime.has_delegates]


def _simulate_gpu_alone(job: Job) -> Iterator[Result]:
    from tflite_gate.checks.gpu.check import check_gpu

    yield from on_each_host(job, _verify, _hosts_without_gpu(job))
    yield from check_gpu(job)
    yield Skipped(
        "golden", "the GPU needs none; goldens, checkpoints, --layers and --sensitivity need a run on the CPU"
    )


def _simulate_with_gpu(job: Job) -> Iterator[Result]:
    from tflite_gate.checks.gpu.check import check_gpu

    overflows = []
    for result in on_each_host(job, _verify):
        if isinstance(result, Finding) and result.rule == FLOAT16_OVERFLOW.id:
            overflows.append(result)
        else:
            yield result
    yield from check_gpu(job, overflows)


def _verify(trial: Trial, host: Host) -> Iterator[Result]:
    check_dataset(trial)
    golden = yield from hold_to_golden(trial, Repeats(), InputFit(trial.entries))
    yield from cross_check(trial, host)
    trial.load()
    check_accuracy(trial)
    yield from check_float16(trial, host)
    yield from analyse_layers(trial, host)
    if trial.job.options.sensitivity:
        from tflite_gate.checks.outputs.sensitivity import check_sensitivity

        yield from check_sensitivity(trial, golden)


def _update(trial: Trial, host: Host) -> Iterator[Result]:
    verdict, rules = list(cross_check(trial, host)), trial.settings.rules
    if not any(isinstance(it, Finding) for it in verdict) and (fault := known_fault(trial.job, host)):
        verdict.append(fault.replace(tier=SIMULATION))  # all the kernels share it, so no comparison shows it
    errors = [it for it in verdict if isinstance(it, Finding) and rules.get(it.rule, it.severity) == "error"]
    if errors and not trial.job.options.force:
        trial.run.golden_state = "refused"
        yield from verdict
        return
    yield from (it.replace(severity="warning") if it in errors else it for it in verdict)
    trial.load()
    if (yield from record_golden(trial, Repeats(), InputFit(trial.entries))):
        yield from analyse_layers(trial, host)


def _note_single_samples(job: Job) -> Iterator[Result]:
    if has_state(job.model) and not job.settings.sequences:
        yield NO_SEQUENCES.finding(
            "the model has state, and only a generated sequence tests it",
            "Give recordings as samples, and say with `sequences:` how their steps follow each other.",
        )


def _scan_all_weights(job: Job) -> Iterator[Result]:
    """The static tier reads only part of a large model's weights."""
    known = [finding.location for finding in job.so_far.findings if finding.rule == WEIGHTS_NON_FINITE.id]
    yield from (it.replace(tier="simulation") for it in scan(float_weights(job.model)) if it.location not in known)
    yield Completed(WEIGHTS_NON_FINITE.id)


def on_each_host(
    job: Job, checks: Callable[[Trial, Host], Iterable[Result]], hosts: Sequence[Host] | None = None
) -> Iterator[Result]:
    """Runs the checks on each runtime. One that fails the model, or is not installed, does not stop the others."""
    check_port_names(job.settings, entries(job.model))
    errors, runs = [], []
    registered = registered_targets(job)
    for host in choose_hosts(job.settings, job.targets) if hosts is None else hosts:
        if reason := why_skipped(job, host):
            yield Skipped(SIMULATION, reason)
            continue
        targets = targets_of(host, registered)
        trial, target = None, next((target for target in targets if target.package is host.package), None)
        try:
            with HostRunner(host, job.settings) as runner:
                trial = Trial(
                    job, runnable(job.model, job.settings), runner, _flags(job, host), target.name if target else None
                )
                trial.report(version_findings(host.package, runner.version, targets))
                trial.report(Skipped(setting, reason) for setting, reason in runner.unapplied_limits.items())
                if runner.runtime.has_fixed_arena:
                    _size_arena(trial, target or find_target(runner.runtime.name, {}))
                trial.collect_results(_after_loading(trial, host, checks))
            if reason := _lacks_declared_operators(trial, targets):
                yield Skipped(SIMULATION, reason)
                continue
            trial.report([trial.run])
            runs.append(trial.run)
        except GateError as error:
            errors.append(str(error))
        yield from trial.reported if trial else ()
    if errors:
        raise GateError("; ".join(dict.fromkeys(errors)))
    yield from note_generated_inputs(job, runs)


def _after_loading(trial: Trial, host: Host, checks: Callable[[Trial, Host], Iterable[Result]]) -> Iterator[Result]:
    trial.load()
    yield from checks(trial, host)


def _lacks_declared_operators(trial: Trial, targets: Sequence[Target]) -> str | None:
    """Returns why the model cannot be simulated, if the runtime only lacks kernels that the targets bring."""
    settings = trial.settings
    missing = next((it.details[UNRESOLVED] for it in trial.findings if UNRESOLVED in it.details), None)
    if not missing or not targets:
        return None
    codes = [operator.code for _, operator in trial.model.operators() if operator.code.is_custom]
    if not all(has_operator(it, code) for it in targets for code in codes):
        return None
    is_flex_alone = all(is_flex(code) for code in codes if code.name in missing)
    if not is_flex_alone and (settings.operator_libraries or settings.delegate_libraries):
        return None  # the library was meant to bring the kernel
    is_delegated = trial.runner.runtime.has_delegates and (is_flex_alone or COMPILED_FOR.keys() >= {*missing})
    what = "Flex delegate" if is_delegated and is_flex_alone else "kernel"
    return (
        f"{trial.runner} on this machine has no {what} for {some(missing)}, which target {targets[0].name} has, so "
        f"the outputs were not checked; to run it here, see `{'delegate' if is_delegated else 'operator'}_libraries:`"
    )


def _flags(job: Job, host: Host) -> Iterator[str]:
    """Yields the flags with which the run departs from the config."""
    settings, configured = job.settings, job.project.settings(job.path)
    if (settings.runtime, settings.targets) != (configured.runtime, configured.targets):
        yield from ("--runtime", host.package.name)
    if settings.kernels != configured.kernels:
        yield from ("--kernels", host.kernels)


def _size_arena(trial: Trial, target: Target) -> None:
    memory = plan_memory(trial.job.model, target)
    trial.run.arena_predicted_bytes = memory.arena_host_bytes
    if arena := configured_arena(trial.job):
        # The host's pointers are wider than the target's, and that alone must not fail a model.
        on_target = (memory.arena_bytes or 0) - (memory.estimated_scratch_bytes or 0)
        trial.run.arena_given_bytes = arena + max((memory.arena_host_bytes or 0) - on_target, 0)

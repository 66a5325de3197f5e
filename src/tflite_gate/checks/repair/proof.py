"""The proof of a repair: the new model is the old one on LiteRT, and each target's runtime agrees with LiteRT."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice, zip_longest
from pathlib import Path

from tflite_gate.checks.accuracy.check import check_accuracy
from tflite_gate.checks.device.cores import fault_of_the_stand_in, loses_state
from tflite_gate.checks.outputs.cases import Budget, choose_cases
from tflite_gate.checks.outputs.cross_check import cross_check
from tflite_gate.checks.outputs.margin import is_float, rounding_noise, with_noise_of
from tflite_gate.checks.repair.agreement import agreement
from tflite_gate.checks.repair.comparison import Comparison, Groups, Standard
from tflite_gate.checks.repair.interface import interface_changes
from tflite_gate.checks.repair.layers import Layers
from tflite_gate.checks.repair.meaning import as_meant
from tflite_gate.checks.repair.mending import Step
from tflite_gate.checks.repair.rules import REPAIR_DIFFERS, REPAIR_INTERFACE, REPAIR_UNPROVED
from tflite_gate.checks.repair.sides import NoRuntime, Runtimes, Side
from tflite_gate.checks.repair.stages import Promise, Stage, changed_branches, stages_of
from tflite_gate.checks.repair.stimuli import by_kind, other_ranges
from tflite_gate.checks.simulation import on_each_host
from tflite_gate.checks.trial import Trial, check_port_names
from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Finding, Location, Result, Skipped
from tflite_gate.core.measurements import RunReport
from tflite_gate.model.arithmetic import quantization_mode
from tflite_gate.model.ports import entries
from tflite_gate.project.job import Job
from tflite_gate.project.settings.device import CORTEX_M55
from tflite_gate.runners.cache import is_cached
from tflite_gate.runners.host import Host, choose_hosts
from tflite_gate.runners.runner import RuntimeFailure

PROOF = "proof"

_ON_LITERT, _ON_TARGET, _ON_EMULATOR = Budget(20_000_000_000), Budget(500_000_000), Budget(50_000_000, fresh_starts=8)

_FLOAT_ROUNDING = Standard(noise=1e-5, least=1e-4, is_strict=True)
_QUANTIZED_ROUNDING = Standard(noise=0.002, least=0, is_strict=True)
_APPROXIMATE = Standard(noise=0.01, least=0.1)
# A sound quantization of a face detector moved an output by 78% of its size.
_CALIBRATED = Standard(noise=0.01, least=0.9)

_OUR_FAULT = "This is a fault of tflite-gate: please report it with the model. Until then, convert the model again."
_TOO_COARSE = "The unsafe repairs move this model's outputs too far. Convert it again for the target."
_ILL_CALIBRATED = "This model does not bear int8. Calibrate on more samples, or on ones that are more like its inputs."
_UNJUDGED = "Give the model a `dataset` with labels, which shows what that costs in accuracy."
_OTHER_KERNELS = "Find the operator with `tflite-gate locate`, and convert the model again without it."


def prove(old: Job, new: Job, promise: Promise, steps: Sequence[Step] = ()) -> Iterator[Result]:
    """Yields an error unless the new model keeps the promise, and each of the steps that made it keeps its own.

    Raises GateError for bad settings or samples.
    """
    check_port_names(old.settings, entries(old.model))
    if changes := list(interface_changes(old.model, new.model, old.settings, may_retype=promise == "approximate")):
        yield from (REPAIR_INTERFACE.finding(f"after the repair, {it}", _OUR_FAULT) for it in changes)
        return
    with Runtimes(old) as runtimes:
        try:
            yield from _Proof(old, new, promise, runtimes).results(steps)
        except NoRuntime as reason:
            fix = "If it has a custom operator, name its library in `operator_libraries:`. Else convert it again."
            yield REPAIR_UNPROVED.finding(str(reason), fix)
        except RuntimeFailure as failure:
            yield failure.finding


class _Proof:
    def __init__(self, old: Job, new: Job, promise: Promise, runtimes: Runtimes) -> None:
        self._old_job, self._new_job, self._promise = old, new, promise
        meant = as_meant(old, new)
        self._is_reinterpreted = meant is not old
        self._old_host, self._old = runtimes.side("original", meant, runtimes.hosts)
        self._new_host, self._new = runtimes.side("repaired", new, [self._old_host, *runtimes.hosts])
        self._is_calibrated = _computes_in_float(old) and not _computes_in_float(new)
        for side in (self._old, self._new):
            if len(side.entries) < len(entries(side.model)):
                raise NoRuntime(f"only {side.runner} runs the {side.name} model, and it runs the main graph alone")

    def results(self, steps: Sequence[Step]) -> Iterator[Result]:
        whole = list(self._against_original())
        # A wrong layer comes first, since it is the cause of wrong outputs, and shows that the fault is ours.
        found = [*self._by_stage(steps), *whole]
        yield from (it for it in found if not _is_error(it))
        if error := next(filter(_is_error, found), None):
            yield error
            return
        job = self._new_job
        if self._promise == "approximate" and job.settings.dataset:
            yield from self._accuracy()
        for host in choose_hosts(job.settings, job.targets):
            yield from self._on_host(host)
        if any(target.kernels == "cmsis-nn" for target in job.targets):
            yield from self._on_emulator()
        if any(target.accelerator == "gpu" for target in job.targets):
            from tflite_gate.checks.gpu.check import check_gpu

            yield from check_gpu(job)

    def _against_original(self) -> Iterator[Result]:
        if self._is_reinterpreted:
            why = "LiteRT ignores or refuses some of its scales, so the operators that have them ran in float32"
            yield Skipped(f"{PROOF} against the original as it is", why)
        comparisons = self._comparisons()
        yield agreement(self._old, self._new, comparisons)
        for comparison in comparisons:
            yield from self._verdict(comparison)
            yield from comparison.evidence()

    def _comparisons(self) -> list[Comparison]:
        return [
            Comparison(self._old, self._new, key, self._groups(key, _ON_LITERT, is_thorough=True))
            for key in self._old.entries
        ]

    def _by_stage(self, steps: Sequence[Step]) -> Iterator[Result]:
        """The margin of the whole is that of its loosest part, and too wide to show a fault of one layer."""
        whole = Stage(self._old_job, self._new_job, self._promise)
        for stage in stages_of(steps) if steps or self._is_calibrated else [whole]:
            if (stage.old.model.data, stage.new.model.data) != (whole.old.model.data, whole.new.model.data):
                yield from _prove_stage(stage)
            elif stage.promise == "approximate":
                yield from self._wrong_layers()
            for branch in changed_branches(stage):
                yield from _prove_stage(branch)

    def faults(self) -> Iterator[Result]:
        """Yields what is wrong with a stage. Raises NoRuntime if no fault could have shown."""
        if self._promise == "approximate":
            yield from self._wrong_layers()
            return
        for comparison in self._comparisons():
            yield from self._verdict(comparison)
            if any(map(_is_error, comparison.evidence())):
                raise NoRuntime("its outputs are the same in every case")

    def _wrong_layers(self) -> Iterator[Result]:
        for key in self._old.entries:
            groups = self._groups(key, _ON_LITERT, is_thorough=True)
            # Only the first few run, so each group has its turn.
            cases = [case for turn in zip_longest(*groups) for case in turn if case]
            layers = Layers(self._old, self._new, key)
            for case, words in islice(layers.beyond_requantizing(cases), 1):
                message = f"{self._new} differs from {self._old}: {words}"
                yield REPAIR_DIFFERS.finding(message, _OUR_FAULT, Location(case=case))
            yield from layers.skips

    def _verdict(self, comparison: Comparison) -> Iterator[Finding]:
        if self._promise != "approximate":
            yield from comparison.findings(self._rounding() if self._promise == "rounding" else None, _OUR_FAULT)
        elif not self._is_calibrated:
            yield from comparison.findings(_APPROXIMATE, _TOO_COARSE)
        elif gross := comparison.findings(_CALIBRATED, _ILL_CALIBRATED):
            yield from gross
        elif not self._new_job.settings.dataset:
            yield from (it.replace(severity="warning") for it in comparison.findings(_APPROXIMATE, _UNJUDGED))

    def _rounding(self) -> Standard:
        if self._old_host != self._new_host:
            return self._between_kernels()
        return _FLOAT_ROUNDING if is_float(self._old_job.model) else _QUANTIZED_ROUNDING

    def _between_kernels(self) -> Standard:
        return Standard(rounding_noise(self._new.model))

    def _groups(self, key: str | None, budget: Budget, is_thorough: bool = False) -> Groups:
        trial, entry = self._old.trial, self._old.entries[key]
        real, varied, constant = by_kind(choose_cases(trial, entry, budget).cases)
        if self._is_calibrated and real:
            # Generated values lie outside the ranges that the samples gave the tensors.
            groups = [real, *islice(with_noise_of(_APPROXIMATE.noise, real, trial.settings), int(len(real) == 1))]
        elif not is_thorough or self._is_calibrated:
            groups = [real, varied]
        else:
            # Constant cases sit on ties and limits, where any other arithmetic may turn the result.
            groups = [real, varied, [] if self._promise == "approximate" else constant]
            groups += other_ranges(entry, trial.settings)
        return [group for group in groups if group]

    def _accuracy(self) -> Iterator[Result]:
        with tempfile.TemporaryDirectory() as folder:
            (reference := Path(folder, "original.tflite")).write_bytes(self._old.model.data)
            job = self._new_job.replace(settings=self._new_job.settings.replace(reference=str(reference)), old=None)
            trial = Trial(job, self._new.model, self._new.runner, ())
            check_accuracy(trial)
        yield from trial.reported

    def _on_host(self, host: Host) -> Iterator[Result]:
        started = []

        def checks(trial: Trial, host: Host) -> Iterator[Result]:
            started.append(host)
            verdict = list(cross_check(trial, host))
            yield from verdict
            if host != self._new_host:
                is_judged = any(isinstance(it, Finding) for it in verdict)
                yield from self._on_target(Side("repaired", trial), _ON_TARGET, is_judged)

        try:
            yield from (it for it in on_each_host(self._new_job, checks, [host]) if not isinstance(it, RunReport))
        except GateError as error:
            if started:
                raise
            yield Skipped(f"{PROOF} on {host.package}", str(error))

    def _on_target(self, target: Side, budget: Budget, is_judged: bool = False) -> Iterator[Result]:
        """Measures against the original, but judges against the new model on LiteRT, so that errors do not add up."""
        groups = {key: self._groups(key, budget) for key in target.entries if key in self._old.entries}
        old = self._old
        if self._promise == "identical":
            with suppress(RuntimeFailure):  # then only LiteRT can show that the bits are the same
                target.runner.load(old.model)
                old = Side.of("original", self._old_job, target.runner)
        comparisons = [Comparison(old, target, key, cases) for key, cases in groups.items()]
        yield agreement(old, target, comparisons)
        yield from (skip for comparison in comparisons for skip in comparison.skips)
        if old is not self._old:
            for comparison in comparisons:
                yield from comparison.findings(None, _OUR_FAULT)
        elif not is_judged:
            for key, cases in groups.items():
                yield from Comparison(self._new, target, key, cases).findings(self._between_kernels(), _OTHER_KERNELS)

    def _on_emulator(self) -> Iterator[Result]:
        from tflite_gate.runners.micro.emulator import Emulator, find_qemu
        from tflite_gate.runners.micro.image import cache_names

        job, check = self._new_job, f"{PROOF} on {CORTEX_M55}"
        try:
            find_qemu()
            if not is_cached(cache_names()[0]):
                raise GateError(
                    f"Arm's image is not in the cache; `tflite-gate device --device {CORTEX_M55}` fetches it"
                )
            with closing(Emulator(job)) as emulator:
                trial = Trial(job, self._new.model, emulator, ())
                if fault := fault_of_the_stand_in(trial):
                    raise GateError(f"it has a fault that the model's boards lack: {fault.message}")
                if loses_state(trial):
                    raise GateError("CMSIS-NN's LSTM keeps no state")
                trial.collect_results(self._on_target(Side("repaired", trial), _ON_EMULATOR))
            yield from trial.reported
        except GateError as reason:
            yield Skipped(check, str(reason))


def _prove_stage(stage: Stage) -> Iterator[Result]:
    """It has runtimes of its own, since a half-mended model or a branch on made-up inputs may end their process."""
    kind = "unsafe repairs" if stage.promise == "approximate" else "safe repairs"
    part = f"the {kind} alone" if stage.branch is None else f"subgraph {stage.branch} on its own inputs"
    try:
        with Runtimes(stage.old) as runtimes:
            for it in _Proof(stage.old, stage.new, stage.promise, runtimes).faults():
                yield it.replace(message=f"for {part}, {it.message}") if isinstance(it, Finding) else it
    except (GateError, NoRuntime, RuntimeFailure) as reason:
        rest = "the margin of the whole holds" if stage.branch is None else "it was rewritten, and not shown to run"
        yield Skipped(f"{PROOF} of {part}", f"{reason}; so {rest}")


def _is_error(result: Result) -> bool:
    return isinstance(result, Finding) and result.severity == "error"


def _computes_in_float(job: Job) -> bool:
    return is_float(job.model) or quantization_mode(job.model) == "dynamic range"

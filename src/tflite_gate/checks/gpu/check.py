"""`simulate --kernels gpu`, which also runs by default for a GPU target."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tflite_gate.checks.accuracy.check import check_accuracy_on_device
from tflite_gate.checks.device.coverage import check_cpu_operators, coverage_findings
from tflite_gate.checks.gpu import CHECK, FP16, GPU_DIFFERS, GPU_PRECISION, LOGITS
from tflite_gate.checks.gpu.cases import Expectation, NotForGpu, run_on_cpu
from tflite_gate.checks.gpu.culprit import find_culprit
from tflite_gate.checks.gpu.fallbacks import find_fallbacks
from tflite_gate.checks.gpu.findings import differs, failed, for_old_delegate, imprecise, reconciled, with_caveat
from tflite_gate.checks.gpu.values import Expected, Judge
from tflite_gate.checks.outputs.margin import Series, is_float
from tflite_gate.checks.outputs.probes import Probe
from tflite_gate.checks.trial import Trial, check_port_names, note_generated_inputs
from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Finding, Result, Skipped
from tflite_gate.core.measurements import ExplainedFallback, GpuRun
from tflite_gate.core.progress import tracked
from tflite_gate.data.case import Case
from tflite_gate.model.ports import Entry, entries
from tflite_gate.project.job import Job
from tflite_gate.project.settings.device import device_settings
from tflite_gate.rewrite.checkpoints import without_checkpoint_operators
from tflite_gate.runners.failures import GPU_FAILED
from tflite_gate.runners.gpu import GpuFailure, GpuRunner
from tflite_gate.runners.host import HostRunner, host_for
from tflite_gate.runners.runner import RuntimeFailure, evaluate
from tflite_gate.runners.vulkan import NoGpu
from tflite_gate.targets.gpu import has_accelerator
from tflite_gate.targets.runtimes import GPU, LITERT_PACKAGE

_RULES = (GPU_FAILED, GPU_DIFFERS, GPU_PRECISION)


def check_gpu(job: Job, overflows: Sequence[Finding] = ()) -> Iterator[Result]:
    """`overflows` are those that the CPU's run foresaw. They come back with what the GPU made of them."""
    check_cpu_operators(job)
    check_port_names(job.settings, entries(job.model))
    is_asked_for, trials = job.settings.kernels == GPU, list[Trial]()
    try:
        if not is_asked_for and all(job.settings.rules.get(rule.id) == "ignore" for rule in _RULES):
            raise NotForGpu("the config ignores its rules")
        yield from _try_precisions(job, trials)
    except NotForGpu as reason:
        yield Skipped(CHECK, f"the model did not run on the GPU: {reason}")
    except (GateError, RuntimeFailure) as error:
        unchecked = f"the model was not checked on the GPU: {error}"
        if not is_asked_for and isinstance(error, NoGpu | RuntimeFailure):  # the CPU's own run reports its failures
            yield Skipped(CHECK, unchecked)
        elif not is_asked_for:
            fix = "Mend that, or ask a phone with `tflite-gate device --delegate gpu`."
            yield GPU_FAILED.finding(unchecked, fix, severity="warning")
        elif isinstance(error, RuntimeFailure):
            yield error.finding
        else:
            yield from (result for trial in trials for result in trial.reported)
            raise
    yield from (result for trial in trials for result in trial.reported)
    yield from reconciled(overflows, trials)
    yield from note_generated_inputs(job, (trial.run for trial in trials))


def _try_precisions(job: Job, trials: list[Trial]) -> Iterator[Skipped]:
    """Adds a trial for each precision. Raises RuntimeFailure if the CPU cannot run the model."""
    settings = job.settings.replace(kernels="builtin", memory_limit=None, memory_pressure=None)
    host = host_for(LITERT_PACKAGE, settings, [*job.simulated_packages, LITERT_PACKAGE])
    # What the user's libraries bring, CompiledModel would lack.
    alone = settings.replace(operator_libraries=(), delegate_libraries=())
    with GpuRunner(host, alone) as gpu, HostRunner(host, alone) as cpu:
        expectations = yield from run_on_cpu(Trial(job, without_checkpoint_operators(job.model), cpu, ()))
        check = _GpuCheck(job, Judge(gpu, cpu, alone), expectations, trials)
        if not check.try_in("fp32"):
            yield Skipped(FP16, "the GPU already fails in fp32")
        elif device_settings(settings).gpu_precision == "fp32":
            yield Skipped(FP16, "the config says `gpu_precision: fp32`")
        elif not gpu.has_fp16():
            yield Skipped(FP16, f"{gpu.adapter} has no float16 arithmetic; Mesa's software driver has")
        else:
            check.try_in("fp16")
        if job.settings.kernels == GPU and settings.dataset:  # then nothing else holds the model to its metrics
            trials[-1].collect_results(_accuracy(trials[-1]))
        elif settings.dataset:
            yield Skipped(f"{CHECK} accuracy", "the dataset was scored on the CPU; --kernels gpu scores it on the GPU")


def _accuracy(trial: Trial) -> Iterator[Result]:
    if any(finding.rule == GPU_FAILED.id for finding in trial.findings):
        yield Skipped("accuracy", "the GPU cannot run the model")
    else:
        trial.load()
        check_accuracy_on_device(trial)


class _GpuCheck:
    def __init__(self, job: Job, judge: Judge, expectations: list[Expectation], trials: list[Trial]) -> None:
        self._job, self._judge, self._gpu = job, judge, judge.gpu
        self._expectations, self._trials = expectations, trials
        self._probes = [it.outputs.probe for it in expectations]
        self._model = self._probes[0].model
        self._fallbacks: list[ExplainedFallback] | None = None
        self._is_wrong = False

    def try_in(self, precision: str) -> bool:
        """Returns whether the GPU ran the model, rightly or not."""
        gpu, targets = self._gpu, [target for target in self._job.targets if target.accelerator == "gpu"]
        target = max(targets, key=has_accelerator, default=None)
        gpu.precision = precision
        trial = Trial(self._job, self._model, gpu, ("--kernels", GPU), target.name if target else None)
        trial.run.golden, trial.run.gpu = "no golden", GpuRun(gpu.backend, gpu.adapter, gpu.is_software, precision)
        self._trials.append(trial)
        try:
            trial.report(self._results(trial, trial.run.gpu))
        except GpuFailure as failure:
            trial.report([self._explained(failure)])
            return False
        finally:
            if target and not has_accelerator(target):
                trial.revise(lambda finding: for_old_delegate(finding, target))
            trial.revise(lambda finding: with_caveat(finding, gpu))
            trial.report([trial.run])
        return True

    def _results(self, trial: Trial, report: GpuRun) -> Iterator[Result]:
        trial.load()
        report.operators, report.on_gpu, report.partitions, _ = self._gpu.delegation
        outputs = [self._run(trial, probe) for probe in self._probes]
        if self._fallbacks is None:  # they are the same in both precisions
            self._fallbacks = find_fallbacks(self._gpu, self._model, self._probes)
            for finding in coverage_findings(trial, self._fallbacks, None, report.partitions):
                yield finding.replace(tier="simulation")
        report.fallbacks = self._fallbacks
        # Any rounding but that of a float model in fp32 can turn an arg-max.
        is_exact = is_float(self._model) and report.precision == "fp32"
        for (own, logits, selections), values in zip(self._expectations, outputs, strict=True):
            yield from self._compare(trial, own.probe.entry, own if is_exact else own.without(selections), values)
            if logits and not self._is_wrong:
                try:
                    self._gpu.load(logits.probe.model)
                    values = logits.probe.run(self._gpu, logits.probe.cases)
                except GpuFailure as failure:
                    yield Skipped(LOGITS, f"on the copy that shows them, {failure}")
                else:
                    yield from self._compare(trial, own.probe.entry, logits, values)

    def _run(self, trial: Trial, probe: Probe) -> dict[int, Series]:
        outputs = []
        for result in tracked(evaluate(self._gpu, probe.cases, [probe.entry]), f"{self._job.name} on the GPU"):
            trial.run.cases += 1
            trial.run.real_cases += result.case.is_real
            outputs.append(result.outputs)
        return {n: [it[n] for it in outputs] for n in probe.margins}

    def _compare(self, trial: Trial, entry: Entry, expected: Expected, values: dict[int, Series]) -> Iterator[Finding]:
        """Only the first difference is reported. One in fp32 would show in fp16 too, and is not that of precision."""
        trial.run.compared_outputs += len(expected.probe.margins) * len(expected.probe.cases)
        if not self._is_wrong and (found := self._judge.divergence(expected, values)):
            # A warning on generated cases must not hide an error on the samples of the logits or another signature.
            is_fp32 = self._gpu.precision == "fp32"
            self._is_wrong = is_fp32 or found.case.is_real
            if self._is_wrong or not any(finding.rule == GPU_PRECISION.id for finding in trial.findings):
                culprit = find_culprit(self._judge, self._model, entry, _leading_to(found.case, found.peers))
                yield (differs if is_fp32 else imprecise)(self._gpu, found, culprit)

    def _explained(self, failure: GpuFailure) -> Finding:
        for probe in [] if failure.kind == "unused" else self._probes:
            case = next((it for it in probe.cases if it.name == failure.case), probe.cases[0])
            cases = _leading_to(case, probe.cases)
            if culprit := find_culprit(self._judge, self._model, probe.entry, cases, failure.kind):
                return failed(failure, culprit)
        return failure.finding


def _leading_to(case: Case, cases: Sequence[Case]) -> list[Case]:
    """Returns the case, after any earlier steps of its sequence."""
    end = next(n for n, it in enumerate(cases) if it is case)
    return list(cases[max((n for n in range(end + 1) if not cases[n].continues), default=0) : end + 1])

"""Many runs in a row, in one process on each device."""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from functools import partial
from time import monotonic

import numpy as np

from tflite_gate.checks.device.coverage import load_on_device
from tflite_gate.checks.device.rack import DEVICE_SKIPPED, on_each_device
from tflite_gate.checks.latency import WARM_UP_RUNS
from tflite_gate.checks.trial import Trial, timing_priority
from tflite_gate.core.errors import GateError, suggestion
from tflite_gate.core.findings import Finding, Result, Skipped
from tflite_gate.core.measurements import DeviceReport, Series
from tflite_gate.core.units import count
from tflite_gate.data.case import Case
from tflite_gate.data.generated import generated_cases
from tflite_gate.data.samples import sample_cases
from tflite_gate.goldens.comparison import mismatched_interface
from tflite_gate.goldens.golden import Golden, count_non_finite
from tflite_gate.goldens.manifest import DamagedGolden
from tflite_gate.goldens.recorder import Recorder
from tflite_gate.goldens.store import load_golden
from tflite_gate.model.ports import Entry, pair_entries
from tflite_gate.project.job import Job
from tflite_gate.project.settings.device import device_settings
from tflite_gate.runners.micro import MicroRunner
from tflite_gate.runners.runner import CaseResult, Schedule, call_for, evaluate, result_of
from tflite_gate.runners.thermometer import temperatures

_THROTTLING = 4  # how many times slower a hot device may get before it counts as hung

_MOST_CASES = 100
_MOST_BYTES = 64 << 20


class _EnduranceResult(Result):
    """Carries a series from a device's thread to the score."""

    series: Series


def endure_on_devices(job: Job, runs: int) -> Generator[Result, None, list[Series] | None]:
    """Returns one series for each device and delegate, or None if a finding says that one failed the model."""
    series, turns = [], 0
    for result in on_each_device(job.replace(options=job.options.replace(strict=False)), partial(_endure, runs)):
        turns += isinstance(result, DeviceReport) and result.status != "skipped"
        if isinstance(result, _EnduranceResult):
            series.append(result.series)
        elif _is_news(result, job):
            yield result
    return series if len(series) == turns else None


def _is_news(result: Result, job: Job) -> bool:
    """The device tier may have made the same finding about the arena or the emulator."""
    if isinstance(result, Finding):
        return result not in job.so_far.findings
    return isinstance(result, Skipped) and result.check == DEVICE_SKIPPED


def _endure(runs: int, trial: Trial, report: DeviceReport) -> Iterator[Result]:
    load_on_device(trial, report)
    runner, settings, expectation = trial.runner, device_settings(trial.settings), Expectation(trial)
    ((_, entry),) = pair_entries([expectation.cases[0].entry], trial.entries)
    calls = [call_for(case, entry) for case in expectation.cases]
    schedule = Schedule(WARM_UP_RUNS, runs, _THROTTLING * (WARM_UP_RUNS + runs) * expectation.seconds_a_run)
    runner.wait_until_cool(settings.cool_seconds)
    with temperatures(runner.thermometer()) as celsius:
        laps = runner.endure(calls, schedule)

    latest: dict[int, str | None] = {}
    faults: Counter[str] = Counter()
    times = []
    for lap in laps:
        if lap.reply is not None:
            latest[lap.call] = expectation.fault(result_of(expectation.cases[lap.call], entry, lap.reply))
        ms = None if runner.has_software_gpu else lap.ms
        is_late = ms and settings.latency_budget and ms > settings.latency_budget
        if fault := latest[lap.call] or ("late" if is_late else None):
            faults[fault] += 1
        if ms:
            times.append(ms)
    if isinstance(runner, MicroRunner) and runner.restarts:
        faults["restarted"] = min(runner.restarts, runs - faults.total())
    source = f"{report.id} {runner.label}" if runner.runtime.has_delegates else report.id
    series = Series(
        source=f"{source} with a software driver" if runner.has_software_gpu else source,
        runs=runs,
        good=runs - faults.total(),
        faults=dict(faults),
        celsius=(min(celsius), max(celsius)) if celsius else None,
        p95_ms=float(np.quantile(times, 0.95)) if times else None,
        held_to=str(expectation),
    )
    yield _EnduranceResult(series)


class Expectation:
    """Runs each case once. Results are held to the device's golden if it has these cases, and else to that run."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        golden = _stored_golden(trial)
        self.made_for = golden.manifest.entries if golden else trial.entries
        cases, start = list(_few(_realistic_cases(trial, self.made_for))), monotonic()
        first = list(evaluate(trial.runner, cases, trial.entries, self.made_for))
        self.seconds_a_run = (monotonic() - start) / len(cases)
        # A model may well refuse generated values, such as an index that is out of range.
        first = [result for result in first if result.case.is_real or result.rejection is None] or first
        self.cases = [result.case for result in first]
        self._is_golden = golden is not None and _has_all(golden, self.cases)
        self._golden = golden if golden and self._is_golden else self._recorded(first)

    def __str__(self) -> str:
        cases = count(len(self.cases), "sample" if self.cases[0].is_real else "generated case")
        return f"the {'golden' if self._is_golden else 'first results'} of {cases}"

    def fault(self, result: CaseResult) -> str | None:
        """Returns why a result is not good, or None if it is good."""
        if result.rejection is not None:
            return "rejected"
        # A NaN that a golden holds was accepted with --force.
        if not self._is_golden and any(map(count_non_finite, result.outputs)):
            return "not finite"
        comparison = self._trial.comparison(self._golden)
        comparison.add(result)
        return None if comparison.compared_outputs and not any(comparison.output_findings(None, "")) else "different"

    def _recorded(self, results: list[CaseResult]) -> Golden:
        recorder = Recorder(self._trial.new_manifest().replace(entries=self.made_for, sample=None))
        for result in results:
            recorder.add(result)
        return recorder.finish()


def _stored_golden(trial: Trial) -> Golden | None:
    with suppress(DamagedGolden):
        golden = load_golden(trial.folder)
        if golden and not mismatched_interface(golden.manifest.entries, trial.entries):
            return golden
    return None


def _has_all(golden: Golden, cases: list[Case]) -> bool:
    stored = {(case.signature, case.name, case.pin) for case in golden.manifest.cases}
    return all((case.entry.key, case.name, case.pin) in stored for case in cases)


def _realistic_cases(trial: Trial, entries: list[Entry]) -> Iterator[Case]:
    """Yields the samples, or else the best generated cases, of the signature that the budget is for."""
    wanted = device_settings(trial.settings).latency_signature
    entry = next((entry for entry in entries if entry.key == wanted or not wanted), None)
    if entry is None:
        keys = [entry.key for entry in entries if entry.key]
        hint = suggestion(str(wanted), keys) if keys else "it has no signatures"
        raise GateError(f"`latency_signature` names '{wanted}', which the model does not have; {hint}")
    has_samples = False
    for sample in sample_cases(trial.settings.inputs, trial.job.model, entries, trial.settings):
        if sample.entry == entry:
            has_samples = True
            yield sample
    if not has_samples:
        generated = list(generated_cases(entry, trial.settings))
        best = max(map(timing_priority, generated))
        yield from (case for case in generated if timing_priority(case) == best)


def _few(cases: Iterable[Case]) -> Iterator[Case]:
    size = 0
    for number, case in enumerate(cases, 1):
        yield case
        size += sum(values.nbytes for values in case.inputs)
        if number == _MOST_CASES or size > _MOST_BYTES:
            return

"""Many runs in a row, in one process on each device."""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import NamedTuple

import numpy as np

from tflite_gate.checks.device.coverage import measure_coverage
from tflite_gate.checks.device.trial import DeviceTrial, on_each_device, realism
from tflite_gate.checks.latency.timer import WARM_UP_RUNS
from tflite_gate.core.errors import GateError, suggestion
from tflite_gate.core.findings import Finding, Result
from tflite_gate.core.measurements import DeviceReport, Series
from tflite_gate.core.units import count
from tflite_gate.data.case import Case
from tflite_gate.data.generated import generated_cases
from tflite_gate.data.samples import sample_cases
from tflite_gate.goldens.comparison import Comparison, mismatched_interface
from tflite_gate.goldens.golden import Golden, Recorder, count_non_finite
from tflite_gate.goldens.manifest import DamagedGolden
from tflite_gate.goldens.store import load_golden
from tflite_gate.model.ports import Entry, pair_entries
from tflite_gate.project.job import Job
from tflite_gate.runners.native import NativeRuntime, wire
from tflite_gate.runners.native.installed import Option
from tflite_gate.runners.runner import Call, CaseResult, Reply, call_for, evaluate
from tflite_gate.runners.thermometer import temperatures

_THROTTLING = 4  # how many times slower a hot device may get before it counts as hung

_MOST_CASES = 100
_MOST_BYTES = 64 << 20


class _Run(NamedTuple):
    """The runner replies only with an answer that `is_new` for its case. `ns` is negative for a rejection."""

    case: int
    is_new: int
    ns: int


@dataclass(frozen=True)
class _Replay:
    """A runtime whose calls have been answered already."""

    replies: Iterable[Reply]

    def run(self, calls: Iterable[Call]) -> Iterator[Reply]:
        return (reply for _, reply in zip(calls, self.replies, strict=True))


def endure_on_devices(job: Job, runs: int) -> Generator[Result, None, list[Series] | None]:
    """One series for each device and delegate. None if any of them failed the model, which a finding explains."""
    series: dict[tuple[str, str], Series] = {}

    def work(trial: DeviceTrial) -> None:
        series[trial.result.id, trial.result.delegate] = _endure(trial, runs)

    devices = []
    for result in on_each_device(job.replace(options=job.options.replace(strict=False)), work):
        if isinstance(result, DeviceReport):
            devices.append(result)
        elif isinstance(result, Finding):
            yield result
    return [series[it.id, it.delegate] for it in devices] if len(series) == len(devices) else None


def _endure(trial: DeviceTrial, length: int) -> Series:
    trial.load()
    measure_coverage(trial)  # a delegate that took nothing must not get the CPU's score
    device, expectation = trial.device, Expectation(trial)
    ((_, entry),) = pair_entries([expectation.cases[0].entry], trial.entries)
    calls = [call_for(case, entry) for case in expectation.cases]
    if device.phone:
        device.phone.wait_until_cool(device.settings.cool_seconds)
    with temperatures(device) as celsius:
        runs, replies = _go_round(trial.runtime, calls, length, expectation.seconds_a_run)

    answered = (expectation.cases[run.case] for run in runs if run.is_new)
    results = evaluate(_Replay(replies), answered, trial.entries, expectation.made_for)
    budget = None if device.is_emulated else device.settings.latency_budget
    faults = _count_faults(runs, map(expectation.fault, results), budget)
    times = [] if device.is_emulated else [max(run.ns, 1) / 1e6 for run in runs if run.ns >= 0]
    return Series(
        source=f"{trial.result.id} {trial.runtime.label}",
        runs=len(runs),
        good=len(runs) - faults.total(),
        faults=dict(faults),
        celsius=(min(celsius), max(celsius)) if celsius else None,
        p95_ms=float(np.quantile(times, 0.95)) if times else None,
        held_to=str(expectation),
    )


def _go_round(
    runtime: NativeRuntime, calls: list[Call], length: int, seconds_a_run: float
) -> tuple[list[_Run], Iterator[Reply]]:
    device, model, replies = runtime.device, runtime.loaded.model, f"{runtime.device.place.folder}/replies"
    options: list[Option] = [("model", runtime.loaded.path), *runtime.traits(model), ("replies", replies)]
    options += [("calls", device.send(b"".join(map(wire.pack_call, calls)))), ("warmup", WARM_UP_RUNS)]
    seconds = _THROTTLING * (WARM_UP_RUNS + length) * seconds_a_run
    events = runtime.start("endure", [*options, ("runs", length)], model, calls, seconds)
    runs = [_Run(*numbers) for numbers in events.numbers("ran", len(_Run._fields))]
    if [run.case for run in runs] != [n % len(calls) for n in range(length)]:
        raise wire.garbled(f"{len(runs):,} results of {length:,} runs")
    return runs, wire.unpack_replies(device.place.read(replies), [calls[run.case] for run in runs if run.is_new])


def _count_faults(runs: list[_Run], of_new_answers: Iterator[str | None], budget_ms: float | None) -> Counter[str]:
    latest: dict[int, str | None] = {}
    faults: Counter[str] = Counter()
    for run in runs:
        if run.is_new:
            latest[run.case] = next(of_new_answers)
        if fault := latest[run.case] or ("late" if budget_ms and run.ns > budget_ms * 1e6 else None):
            faults[fault] += 1
    return faults


class Expectation:
    """Runs each case once. Results are held to the device's golden if it has these cases, and else to that run."""

    def __init__(self, trial: DeviceTrial) -> None:
        self._trial = trial
        golden = _stored_golden(trial)
        self.made_for = golden.manifest.entries if golden else trial.entries
        cases, start = list(_few(_realistic_cases(trial, self.made_for))), monotonic()
        first = list(evaluate(trial.runtime, cases, trial.entries, self.made_for))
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
        """Why a result is not good, if it is not."""
        if result.rejection is not None:
            return "rejected"
        # A NaN that a golden holds was accepted with --force.
        if not self._is_golden and any(map(count_non_finite, result.outputs)):
            return "not finite"
        comparison = Comparison(self._golden, self._trial.entries, self._trial.settings)
        comparison.add(result)
        return None if comparison.compared_outputs and not any(comparison.output_findings(None, "")) else "different"

    def _recorded(self, results: list[CaseResult]) -> Golden:
        recorder = Recorder(self._trial.new_manifest().replace(entries=self.made_for, sample=None))
        for result in results:
            recorder.add(result)
        return recorder.finish()


def _stored_golden(trial: DeviceTrial) -> Golden | None:
    with suppress(DamagedGolden):
        golden = load_golden(trial.folder)
        if golden and not mismatched_interface(golden.manifest.entries, trial.entries):
            return golden
    return None


def _has_all(golden: Golden, cases: list[Case]) -> bool:
    stored = {(case.signature, case.name, case.pin) for case in golden.manifest.cases}
    return all((case.entry.key, case.name, case.pin) in stored for case in cases)


def _realistic_cases(trial: DeviceTrial, entries: list[Entry]) -> Iterator[Case]:
    """The samples, or else the best generated cases, of the signature that the budget is for."""
    wanted = trial.device.settings.latency_signature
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
        best = max(map(realism, generated))
        yield from (case for case in generated if realism(case) == best)


def _few(cases: Iterable[Case]) -> Iterator[Case]:
    size = 0
    for number, case in enumerate(cases, 1):
        yield case
        size += sum(values.nbytes for values in case.inputs)
        if number == _MOST_CASES or size > _MOST_BYTES:
            return

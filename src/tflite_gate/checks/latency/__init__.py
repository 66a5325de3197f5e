"""How fast a model is on a device, and whether it has clearly become slower."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from math import ceil
from statistics import median
from time import monotonic
from typing import Any

import numpy as np

from tflite_gate.checks.device import DEVICE_HOT, LATENCY_REGRESSION
from tflite_gate.checks.device.rack import artifacts_of
from tflite_gate.checks.latency.operators import Profiler
from tflite_gate.checks.latency.subjects import Subjects
from tflite_gate.checks.latency.verdict import (
    LEAST_BASELINE_ROUNDS,
    LEAST_ROUNDS,
    MOST_BASELINE_ROUNDS,
    LatencyBaseline,
    Verdict,
    against_base,
    against_baseline,
    against_budget,
    dump_baseline,
    parse_baseline,
    ratio_interval,
)
from tflite_gate.checks.trial import Trial
from tflite_gate.core.findings import Finding, Result, Skipped
from tflite_gate.core.measurements import DeviceReport, Percentiles, Timing
from tflite_gate.data.case import Case
from tflite_gate.goldens.manifest import DamagedGolden, Manifest
from tflite_gate.goldens.store import LATENCY, load_attachment, save_attachment
from tflite_gate.project.settings.device import DeviceSettings, device_settings
from tflite_gate.runners.runner import Round, Runner, Schedule, Timed
from tflite_gate.runners.thermometer import Conditions

WARM_UP_RUNS = 10

_MOST_ROUNDS = 200
_ROUND_MS, _MOST_EXTRA_RUNS = 100, 300
_SLOWER_FIX = "Shrink the operators that grew, and look for new fallbacks; `tflite-gate inspect` shows their MACs."
_BUDGET_FIX = "Quantize or shrink the model, try another delegate or more `threads`, or raise `latency_budget`."
SAME_SPEED = 1.05
_MOST_REPORTED_SAMPLES = 500


class Timer:
    """Times in rounds. Each starts the runner anew, because memory layout and core placement bias a process.

    `conditions` are the device's before the last round. `was_hot` says that it did not cool down before some round.
    """

    def __init__(self, runner: Runner, settings: DeviceSettings) -> None:
        self.conditions: Conditions | None = None
        self.was_hot = False
        self._runner = runner
        self._settings = settings
        self._cooling_left = settings.cool_seconds
        self._first_runs: dict[Timed, float] = {}

    def rounds(
        self, subjects: list[Timed], is_enough: Callable[[list[list[Round]]], bool], least: int = LEAST_ROUNDS
    ) -> list[list[Round]]:
        """Times at least `least` rounds of each subject, and more until they are enough or `latency_seconds` end."""
        rounds: list[list[Round]] = []
        seconds = 0.0
        while len(rounds) < least or (seconds < self._settings.latency_seconds and len(rounds) < _MOST_ROUNDS):
            self._wait_until_cool()
            start = monotonic()
            rounds.append(self._runner.time(subjects, self.schedule(subjects)))
            seconds += monotonic() - start
            if is_enough(rounds):
                break
        return rounds

    def schedule(self, subjects: list[Timed]) -> Schedule:
        run_ms = [self._first_run_ms(subject) for subject in subjects]
        # The P95 of 30 runs rests on the slowest two, so a fast model gets more.
        runs = max(self._settings.runs, min(int(_ROUND_MS / max(run_ms)), _MOST_EXTRA_RUNS))
        expected_seconds = (WARM_UP_RUNS + runs) * sum(run_ms) / 1000
        return Schedule(WARM_UP_RUNS, runs, extra_seconds=ceil(2 * expected_seconds))

    def _wait_until_cool(self) -> None:
        start = monotonic()
        self.conditions = self._runner.wait_until_cool(max(self._cooling_left, 0))
        self._cooling_left -= monotonic() - start
        self.was_hot |= bool(self.conditions and self.conditions.is_hot)

    def _first_run_ms(self, subject: Timed) -> float:
        """Each subject is tried by itself, since another signature, shape or version can be far slower."""
        if subject not in self._first_runs:
            (first,) = self._runner.time([subject], Schedule(warm_up_runs=0, runs=1))
            self._first_runs[subject] = min(first.ms[0], self._settings.timeout * 1000)
        return self._first_runs[subject]


class Latency:
    """Times the most realistic of a trial's cases, which must have run by now, and fills in the report."""

    def __init__(self, trial: Trial, report: DeviceReport) -> None:
        self._trial, self._report = trial, report
        self._settings = device_settings(trial.settings)
        self._timer = Timer(trial.runner, self._settings)
        self._subjects = Subjects(trial)
        self._subject = self._subjects.new
        self._profiler = Profiler(trial, self._subjects, self._timer.schedule)
        self._now = trial.new_manifest()
        self._setup: dict[str, Any] = {
            "threads": self._settings.threads,
            "cpus": sorted(set(self._settings.cpus)),
            "latency_signature": self._settings.latency_signature,
        }

    def stored_baseline(self) -> LatencyBaseline:
        """Raises DamagedGolden unless the golden has one that was timed as this run is."""
        trial = self._trial
        baseline = load_attachment(trial.folder, LATENCY, lambda document: parse_baseline(document, trial.run.golden))
        for key, now in self._setup.items():
            if (before := baseline.setup.get(key)) != now:
                raise DamagedGolden(f"was timed with `{key}: {before}`, not {now}")
        return baseline

    def check(self, baseline: LatencyBaseline | None, golden: Manifest | None) -> Iterator[Result]:
        trial, old, budget = self._trial, self._trial.job.old, self._settings.latency_budget

        def verdicts(rounds: list[Round]) -> Iterator[Verdict]:
            if baseline:
                yield against_baseline(rounds, baseline, self._settings)
            if budget:
                yield against_budget(rounds, budget)

        with trial.runner.steady():
            rounds = self._rounds(lambda so_far: len(so_far) >= LEAST_ROUNDS and _are_clear(verdicts(so_far)))
            timing = self._describe(rounds)
            doubt = "the device was hot" if self._timer.was_hot else None
            paired = None
            if old and (pairs := (yield from self._subjects.with_old(old, partial(self._pairs, old.label)))):
                paired = against_base(pairs, old.label, self._settings)
                timing.base_ratio, timing.base_pairs = paired.interval.estimate, sum(len(new.ms) for new, _ in pairs)
                fix = f"{_SLOWER_FIX} If the change is meant, raise `latency_rise` until it has merged."
                yield from self._explained(paired.findings(fix), self._subjects.old)
            if baseline and golden:
                verdict = against_baseline(rounds, baseline, self._settings)
                timing.baseline_ratio = verdict.interval.estimate
                fix = f"{_SLOWER_FIX} If the change is meant, run `{trial.update_command()}`."
                reason = doubt or self._explained_by_device_drift(paired, baseline, golden)
                yield from self._explained(verdict.findings(fix, self._changes(baseline, golden), reason))
            if budget:
                yield from (against_budget(rounds, budget).findings(_BUDGET_FIX, doubt=doubt))
            if trial.job.options.profile:
                yield from self._profiler.fill_in(self._report)
            if trial.job.options.perfetto:
                yield from self._trace(timing)
        yield from (self._heat_findings())

    def record(self) -> Generator[Result, None, list[str]]:
        """Stores a baseline, and returns what changed. One that still holds is kept, though timings never repeat."""
        trial = self._trial
        with trial.runner.steady():
            rounds = self._rounds(lambda so_far: len(so_far) >= MOST_BASELINE_ROUNDS, LEAST_BASELINE_ROUNDS)
        self._describe(rounds)
        if self._timer.was_hot:
            yield from (finding.replace(severity="error") for finding in self._heat_findings())
            return []
        p50, p95, p99 = map(_rounded, self._report.latency_ms.as_dict().values())
        new = LatencyBaseline(
            self._now.model_sha256, self._setup, p50, p95, p99, [_rounded(it.own_p95) for it in rounds]
        )
        changes = [f"recorded a P95 of {new.p95_ms:.3g} ms"]
        with suppress(DamagedGolden):
            old = self.stored_baseline()
            ratio = ratio_interval(new.round_p95_ms, old.round_p95_ms)
            if old.model_sha256 == new.model_sha256 and ratio.low <= SAME_SPEED and ratio.high >= 1 / SAME_SPEED:
                return self._record_operators(keep=True)
            changes = [f"P95 is {new.p95_ms:.3g} ms, {ratio.estimate:.2f} times the old baseline's"]
        save_attachment(trial.folder, LATENCY, dump_baseline(new))
        return changes + self._record_operators(keep=False)

    def _record_operators(self, *, keep: bool) -> list[str]:
        with self._trial.runner.steady():
            return self._profiler.record(keep=keep)

    def _explained(self, findings: Iterator[Finding], old: Timed | None = None) -> Iterator[Finding]:
        return (self._profiler.explain(it, old) if it.rule == LATENCY_REGRESSION.id else it for it in findings)

    def _changes(self, baseline: LatencyBaseline, golden: Manifest) -> str:
        changes = " and ".join(self._trial.changed_since(golden))
        if not changes and baseline.model_sha256 == self._now.model_sha256:
            return "the model and the environment are unchanged, so the device itself is slower or busier"
        return changes

    def _explained_by_device_drift(
        self, paired: Verdict | None, baseline: LatencyBaseline, golden: Manifest
    ) -> str | None:
        """If the model keeps up with the very model that the baseline timed, then the device has become slower."""
        is_same_model = self._subjects.old_sha256 == baseline.model_sha256
        is_like_for_like = is_same_model and golden.environment == self._now.environment
        if paired and paired.is_clear and not paired.fails and is_like_for_like:
            return "beside the baseline's own model it is within the limit, so the device is slower or busier today"
        return None

    def _rounds(self, is_enough: Callable[[list[Round]], bool], least: int = LEAST_ROUNDS) -> list[Round]:
        rounds = self._timer.rounds([self._subject], lambda so_far: is_enough([own for (own,) in so_far]), least)
        return [own for (own,) in rounds]

    def _describe(self, rounds: list[Round]) -> Timing:
        conditions = self._timer.conditions
        timing = report_timing(self._report, self._subjects.case, rounds, self._settings)
        if conditions:
            timing.conditions, timing.conditions_text = asdict(conditions), str(conditions)
        return timing

    def _pairs(self, revision: str, old: Timed) -> list[list[Round]]:
        return self._timer.rounds(
            [self._subject, old],
            lambda so_far: len(so_far) > 1 and against_base(so_far, revision, self._settings).is_clear,
        )

    def _trace(self, timing: Timing) -> Iterator[Result]:
        """Tracing costs time, so it gets a round of its own."""
        folder, schedule = artifacts_of(self._trial.job, self._report), self._timer.schedule([self._subject])
        profile = self._trial.runner.profile(self._subject, schedule, folder)
        if profile is None:
            yield Skipped("--perfetto", "there is no Perfetto")
            return
        self._report.artifacts.append(str(profile.path))
        slices = profile.invoke_ms
        timing.trace_slices, timing.trace_p50_ms = len(slices), median(slices) if slices else None
        if not slices:
            yield Skipped("--perfetto", profile.why_empty or "the trace holds no slice of the runner's")

    def _heat_findings(self) -> Iterator[Finding]:
        if self._timer.was_hot:
            yield DEVICE_HOT.finding(
                f"{self._report.id} did not cool down within {self._settings.cool_seconds:g} s "
                f"({self._timer.conditions}), so its timings do not count",
                "Give the phone air, turn its screen off, or raise `cool_seconds`.",
            )


def report_timing(report: DeviceReport, case: Case, rounds: list[Round], settings: DeviceSettings) -> Timing:
    samples, cycles = [ms for it in rounds for ms in it.ms], [number for it in rounds for number in it.cycles]
    report.latency_ms = Percentiles(*np.quantile(samples, (0.5, 0.95, 0.99)).tolist())
    report.timing = Timing(case.name, len(samples), len(rounds), int(median(cycles)) if cycles else None)
    ranks = np.linspace(0, 1, min(len(samples), _MOST_REPORTED_SAMPLES))
    report.timing.samples_ms = [_rounded(ms) for ms in np.quantile(samples, ranks)]
    report.timing.budget_ms = settings.latency_budget
    return report.timing


def _are_clear(verdicts: Iterator[Verdict]) -> bool:
    return all(verdict.is_clear for verdict in verdicts)


def _rounded(ms: float) -> float:
    return float(f"{ms:.4g}")

"""Latency on a microcontroller: instructions, which repeat exactly, and a board's cycles, which nearly do."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import suppress
from math import ceil
from pathlib import Path
from statistics import median_low

from tflite_gate.checks.device import (
    INSTRUCTION_BUDGET,
    INSTRUCTION_REGRESSION,
    LATENCY_BUDGET,
    LATENCY_INCONCLUSIVE,
    LATENCY_REGRESSION,
)
from tflite_gate.checks.latency import SAME_SPEED, report_timing
from tflite_gate.checks.latency.counts import Counts, count_operators, dump_counts, find_growth, parse_counts
from tflite_gate.checks.latency.subjects import Subjects
from tflite_gate.checks.trial import Trial
from tflite_gate.core.findings import NOWHERE, Finding, Location, Result, Rule, Skipped
from tflite_gate.core.measurements import DeviceReport, OperatorCost
from tflite_gate.core.units import format_clock, milliseconds, some
from tflite_gate.goldens.manifest import DamagedGolden, Manifest
from tflite_gate.goldens.store import COUNTS, load_attachment, save_attachment
from tflite_gate.project.job import OldVersion
from tflite_gate.project.settings.device import SERIAL, device_settings
from tflite_gate.runners.runner import Cost, Schedule, Timed

# Each run sends its inputs again, which takes seconds on a slow port.
_BOARD_RUNS = 5
_COSTLIEST = 3


def count_run(trial: Trial, report: DeviceReport) -> Generator[Result, None, Instructions | Cycles | None]:
    """Counts one case, and fills in the report. Returns what judges and records the counts, if there are any."""
    runner, subjects = trial.runner, Subjects(trial)
    cost = runner.cost(subjects.new)
    report.stack_bytes = cost.stack_bytes
    if runner.unit is None:
        yield Skipped("latency", str(runner.why_untimed))
        return None
    return (Instructions if runner.unit == "instructions" else Cycles)(trial, report, subjects, cost)


def unjudged_limits(trial: Trial) -> Iterator[Finding]:
    """A board that gives no cycles must not lift the budget or the baseline unseen."""
    why = trial.runner.why_untimed
    if Path(trial.folder, COUNTS).exists():
        fix = f"Mend the firmware's counter. To do without it, run `{trial.update_command()}`."
        yield LATENCY_INCONCLUSIVE.finding(f"the golden has cycles, but now {why}", fix, severity="error")
    elif device_settings(trial.settings).latency_budget:
        fix = "Define tflite_gate_cycles() on a timer that runs, and give tflite_gate_serve() its rate."
        yield LATENCY_INCONCLUSIVE.finding(f"`latency_budget` was not judged: {why}", fix)


class _Meter:
    def __init__(self, trial: Trial, report: DeviceReport, subjects: Subjects, cost: Cost) -> None:
        self._trial, self._runner, self._report, self._subjects = trial, trial.runner, report, subjects
        self._settings = device_settings(trial.settings)
        self._counts = self._as_counts(subjects.new, cost)

    def stored_baseline(self) -> Counts:
        """Raises DamagedGolden."""
        return load_attachment(self._trial.folder, COUNTS, lambda it: parse_counts(it, self._trial.run.golden))

    def _as_counts(self, subject: Timed, cost: Cost) -> Counts:
        operators = count_operators(subject.loaded.model.subgraphs[0], cost.operators)
        unit, clock_hz = str(self._runner.unit), self._report.clock_hz
        return Counts(self._trial.model_sha256, subject.call.name, unit, clock_hz, cost.total, operators)

    def record(self) -> list[str]:
        """Stores the counts, and returns what changed."""
        total, unit = self._counts.total, self._counts.unit
        changes = [f"recorded {total:,} {unit}"]
        with suppress(DamagedGolden):
            old = self.stored_baseline()
            if self._still_holds(old):
                return []
            changes = [f"{unit} went from {old.total:,} to {total:,}"] if old.total != total else []
            changes += [some(grown)] if total > old.total and (grown := find_growth(old, self._counts)) else []
            changes += self._still_to_accept(old)
        save_attachment(self._trial.folder, COUNTS, dump_counts(self._counts))
        return changes or [f"the {unit} are the same in all"]

    def _still_holds(self, old: Counts) -> bool:
        return old == self._counts

    def _still_to_accept(self, old: Counts) -> list[str]:
        return []

    def _rise(self, rule: Rule, claim: str, fix: str, old: Counts, details: dict[str, object]) -> Finding:
        grown = find_growth(old, self._counts)
        details = details | {"operators": [it._asdict() for it in grown]}
        where = Location(0, grown[0].operator) if grown else NOWHERE
        return rule.finding(f"{claim}; {some(grown)}" if grown else claim, fix, where, details=details)

    def _overrun(self, rule: Rule, claim: str, fix: str, details: dict[str, object]) -> Finding:
        costliest = sorted(enumerate(self._counts.operators), key=lambda it: -it[1].count)[:_COSTLIEST]
        if not costliest:
            return rule.finding(claim, fix, details=details)
        shares = some(f"operator {n} ({it.op}) {it.count / self._counts.total:.0%}" for n, it in costliest)
        return rule.finding(f"{claim}; the costliest are {shares}", fix, Location(0, costliest[0][0]), details=details)

    @property
    def _accept(self) -> str:
        return f"If the change is meant, run `{self._trial.update_command()}`."


class Instructions(_Meter):
    def __init__(self, trial: Trial, report: DeviceReport, subjects: Subjects, cost: Cost) -> None:
        super().__init__(trial, report, subjects, cost)
        report.instructions = self._counts.total
        report.operators = [
            OperatorCost(n, it.op, instructions=it.count) for n, it in enumerate(self._counts.operators)
        ]

    def check(self, baseline: Counts | None, golden: Manifest | None) -> Iterator[Result]:
        total, budget = self._counts.total, self._settings.instruction_budget
        if baseline:
            self._report.baseline_instructions = baseline.total
            yield from self._against(baseline, "baseline", "in the golden", self._accept)
        if self._trial.job.old:
            yield from self._against_base(self._trial.job.old)
        if budget and total > budget:
            claim = f"a run takes {total:,} instructions, and the budget is {budget:,}"
            fix = "Shrink those layers, quantize any that are float to int8, or raise `instruction_budget`."
            yield self._overrun(INSTRUCTION_BUDGET, claim, fix, {"instructions": total, "limit": budget})
        if self._settings.latency_budget:
            advice = f"set `instruction_budget`, or time it with --device {SERIAL}PORT"
            yield Skipped(LATENCY_BUDGET.id, f"{self._runner.why_untimed}; {advice}")

    def _against_base(self, version: OldVersion) -> Iterator[Result]:
        if old := (yield from self._subjects.with_old(version, lambda it: self._as_counts(it, self._runner.cost(it)))):
            self._report.base_instructions = old.total
            accept = f"If the change is meant, {self._allowance(old)}; a new golden does not move the base."
            yield from self._against(old, "base", f"at {version.label}", accept)

    def _still_to_accept(self, old: Counts) -> list[str]:
        if self._rise_over(old) <= self._settings.instruction_rise:
            return []
        return [f"a merge request also compares with its base branch: to pass there, {self._allowance(old)}"]

    def _allowance(self, old: Counts) -> str:
        """Leaves a point to spare, since the golden and the base may have counted different cases."""
        return f"set `instruction_rise: {ceil(100 * self._rise_over(old)) + 1}%` under `device:` until it has merged"

    def _rise_over(self, old: Counts) -> float:
        return (self._counts.total - old.total) / old.total

    def _against(self, old: Counts, against: str, where: str, accept: str) -> Iterator[Finding]:
        total, limit = self._counts.total, self._settings.instruction_rise
        if (rise := self._rise_over(old)) > limit:
            claim = (
                f"a run takes {total:,} instructions, {rise:.1%} more than the {old.total:,} {where}, "
                f"and the limit is {limit * 100:g}%"
            )
            details = {"against": against, "instructions": total, "before": old.total, "limit": limit}
            yield self._rise(INSTRUCTION_REGRESSION, claim, f"Shrink or remove those layers. {accept}", old, details)


class Cycles(_Meter):
    """A limit is missed if even the fastest run misses it."""

    def __init__(self, trial: Trial, report: DeviceReport, subjects: Subjects, cost: Cost) -> None:
        super().__init__(trial, report, subjects, cost)
        rounds = trial.runner.time([subjects.new], Schedule(warm_up_runs=1, runs=_BOARD_RUNS))
        self._timing = report_timing(report, subjects.case, rounds, self._settings)
        self._totals = rounds[0].cycles
        report.cycles = self._counts.total = median_low(self._totals)
        report.operators = [OperatorCost(n, it.op, cycles=it.count) for n, it in enumerate(self._counts.operators)]
        report.first_run_ms = trial.runner.first_run_ms

    def check(self, baseline: Counts | None, golden: Manifest | None) -> Iterator[Result]:
        budget, clock_hz = self._settings.latency_budget, self._counts.clock_hz
        if baseline:
            yield from self._against_baseline(baseline, golden)
        if self._trial.job.old:
            yield Skipped("--base", "the old version is not timed, since a board runs only the model in its flash")
        if budget and clock_hz:
            yield from self._against_budget(budget, clock_hz)

    def _still_holds(self, old: Counts) -> bool:
        """Cycles never quite repeat, so a baseline of the same model and clock is kept unless it is clearly off."""
        is_same = (old.model_sha256, old.clock_hz) == (self._counts.model_sha256, self._counts.clock_hz)
        return is_same and min(self._totals) / SAME_SPEED <= old.total <= max(self._totals) * SAME_SPEED

    def _against_baseline(self, old: Counts, golden: Manifest | None) -> Iterator[Finding]:
        new, limit = self._counts, 1 + self._settings.latency_rise
        # This is how many cycles of today's clock the baseline's time holds.
        before = old.total * (new.clock_hz / old.clock_hz if new.clock_hz and old.clock_hz else 1)
        self._timing.baseline_ratio = new.total / before
        if max(self._totals) <= limit * before:
            return
        changes = self._trial.changed_since(golden) if golden else []
        if old.model_sha256 == new.model_sha256 and not changes:
            changes = ["the model is unchanged, so the cause is in the firmware"]
        claim = (
            f"a run takes {_duration(new)}, {new.total / before:.2f} times the baseline's {_duration(old)}, "
            f"and the limit is {limit:g}"
        )
        fix = (
            f"Shrink the layers that grew, or look at the firmware's kernels, compiler flags and clock. {self._accept}"
        )
        details = self._details("baseline", before, limit)
        yield self._judged(
            self._rise(LATENCY_REGRESSION, "; ".join([claim, *changes]), fix, old, details), limit * before
        )

    def _against_budget(self, budget_ms: float, clock_hz: int) -> Iterator[Finding]:
        a_millisecond = clock_hz / 1000
        if max(self._totals) > budget_ms * a_millisecond:
            claim = f"a run takes {_duration(self._counts)}, and the budget is {budget_ms:g} ms"
            fix = (
                "Build the firmware with optimized kernels, such as CMSIS-NN or ESP-NN, and with -O2. Else shrink the "
                "costliest layers, quantize any that are float to int8, or raise the clock or `latency_budget`."
            )
            details = self._details("budget", a_millisecond, budget_ms)
            yield self._judged(self._overrun(LATENCY_BUDGET, claim, fix, details), budget_ms * a_millisecond)

    def _details(self, against: str, scale: float, limit: float) -> dict[str, object]:
        """The fields are those of a phone's findings."""
        low, estimate, high = (it / scale for it in (min(self._totals), self._counts.total, max(self._totals)))
        return {"against": against, "low": low, "estimate": estimate, "high": high, "limit": limit}

    def _judged(self, miss: Finding, most_cycles: float) -> Finding:
        if min(self._totals) > most_cycles:
            return miss
        spread = f"the runs took {min(self._totals):,} to {max(self._totals):,} cycles, on both sides of the limit"
        fix = "Keep interrupts and other tasks from running beside the harness, or give the model more room."
        return LATENCY_INCONCLUSIVE.finding(f"inconclusive: {spread}; {miss.message}", fix, details=miss.details)


def _duration(counts: Counts) -> str:
    cycles = f"{counts.total:,} cycles"
    if not counts.clock_hz:
        return cycles
    return f"{milliseconds(1000 * counts.total / counts.clock_hz)} ({cycles} at {format_clock(counts.clock_hz)})"

"""How fast a model is on a device, and whether it has clearly become slower."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from tflite_gate.checks.device import DEVICE_HOT
from tflite_gate.checks.device.trial import DeviceTrial, artifacts_of, realism
from tflite_gate.checks.latency.timer import LEAST_ROUNDS, Round, Timed, Timer
from tflite_gate.checks.latency.verdict import (
    LEAST_BASELINE_ROUNDS,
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
from tflite_gate.checks.trial import without_checkpoint_operators
from tflite_gate.core.errors import GateError, suggestion
from tflite_gate.core.findings import Finding
from tflite_gate.core.measurements import Percentiles, Timing
from tflite_gate.data.case import Case
from tflite_gate.data.generated import generated_cases
from tflite_gate.goldens.comparison import mismatched_interface
from tflite_gate.goldens.manifest import DamagedGolden, Manifest
from tflite_gate.goldens.store import LATENCY, load_attachment, save_attachment
from tflite_gate.model.faults import ModelError
from tflite_gate.model.ports import entries, pair_entries
from tflite_gate.project.job import CannotCompare, OldVersion
from tflite_gate.runners.android.evidence import read_slices
from tflite_gate.runners.native import NativeRuntime
from tflite_gate.runners.runner import RuntimeFailure, call_for

_SLOWER_FIX = "`tflite-gate inspect` shows each operator's MACs; look for new fallbacks too."
_BUDGET_FIX = "Quantize or shrink the model, try another delegate or more `threads`, or raise `latency_budget`."
_SAME_SPEED = 1.05
_MOST_REPORTED_SAMPLES = 500


class Latency:
    """Make it once the trial's cases have run."""

    def __init__(self, trial: DeviceTrial) -> None:
        self._trial = trial
        self._settings = trial.device.settings
        self._timer = Timer(trial.runtime)
        self._base_sha256: str | None = None
        self._case = _case_to_time(trial)
        trial.load()  # the checkpoints may have had their turn
        self._now = trial.new_manifest()
        ((_, self._entry),) = pair_entries([self._case.entry], trial.entries)
        self._subject = Timed(trial.runtime.loaded, call_for(self._case, self._entry))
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

    def check(
        self, baseline: LatencyBaseline | None, golden: Manifest | None, old: OldVersion | None, wants_trace: bool
    ) -> None:
        trial, budget = self._trial, self._settings.latency_budget

        def verdicts(rounds: list[Round]) -> Iterator[Verdict]:
            if baseline:
                yield against_baseline(rounds, baseline, self._settings)
            if budget:
                yield against_budget(rounds, budget)

        with self._steady():
            rounds = self._rounds(lambda so_far: len(so_far) >= LEAST_ROUNDS and _are_clear(verdicts(so_far)))
            timing = self._describe(rounds)
            doubt = "the device was hot" if self._timer.was_hot else None
            paired = None
            if old and (pairs := self._pairs(old)):
                paired = against_base(pairs, old.label, self._settings)
                timing.base_ratio, timing.base_pairs = paired.interval.estimate, sum(len(new.ms) for new, _ in pairs)
                trial.report(paired.findings(_SLOWER_FIX))
            if baseline and golden:
                verdict = against_baseline(rounds, baseline, self._settings)
                timing.baseline_ratio = verdict.interval.estimate
                fix = f"{_SLOWER_FIX} If the change is meant, run `{trial.update_command()}`."
                reason = doubt or self._acquittal(paired, baseline, golden)
                trial.report(verdict.findings(fix, self._changes(baseline, golden), reason))
            if budget:
                trial.report(against_budget(rounds, budget).findings(_BUDGET_FIX, doubt=doubt))
            if wants_trace:
                self._trace(timing)
        trial.report(self._heat_findings())

    def record(self) -> list[str]:
        """Returns what changed. A baseline that still holds is left alone, though no two timings are equal."""
        trial = self._trial
        with self._steady():
            rounds = self._rounds(lambda so_far: len(so_far) >= MOST_BASELINE_ROUNDS, LEAST_BASELINE_ROUNDS)
        self._describe(rounds)
        if self._timer.was_hot:
            trial.report(finding.replace(severity="error") for finding in self._heat_findings())
            return []
        p50, p95, p99 = map(_rounded, trial.result.latency_ms.as_dict().values())
        new = LatencyBaseline(
            self._now.model_sha256, self._setup, p50, p95, p99, [_rounded(it.own_p95) for it in rounds]
        )
        changes = [f"recorded a P95 of {new.p95_ms:.3g} ms"]
        with suppress(DamagedGolden):
            old = self.stored_baseline()
            ratio = ratio_interval(new.round_p95_ms, old.round_p95_ms)
            if old.model_sha256 == new.model_sha256 and ratio.low <= _SAME_SPEED and ratio.high >= 1 / _SAME_SPEED:
                return []
            changes = [f"P95 is {new.p95_ms:.3g} ms, {ratio.estimate:.2f} times the old baseline's"]
        save_attachment(trial.folder, LATENCY, dump_baseline(new))
        return changes

    def _changes(self, baseline: LatencyBaseline, golden: Manifest) -> str:
        changes = " and ".join(self._trial.changed_since(golden))
        if not changes and baseline.model_sha256 == self._now.model_sha256:
            return "the model and the environment are unchanged, so the device itself is slower or busier"
        return changes

    def _acquittal(self, paired: Verdict | None, baseline: LatencyBaseline, golden: Manifest) -> str | None:
        """A device's speed drifts. Beside the very model that the baseline timed, that is not taken for the model's."""
        is_like_for_like = self._base_sha256 == baseline.model_sha256 and golden.environment == self._now.environment
        if paired and paired.is_clear and not paired.fails and is_like_for_like:
            return "beside the baseline's own model it is within the limit, so the device is slower or busier today"
        return None

    def _steady(self) -> AbstractContextManager[None]:
        phone = self._trial.device.phone
        return phone.steady() if phone else nullcontext()

    def _rounds(self, is_enough: Callable[[list[Round]], bool], least: int = LEAST_ROUNDS) -> list[Round]:
        rounds = self._timer.rounds([self._subject], lambda so_far: is_enough([own for (own,) in so_far]), least)
        return [own for (own,) in rounds]

    def _describe(self, rounds: list[Round]) -> Timing:
        result, conditions = self._trial.result, self._timer.conditions
        samples, cycles = [ms for it in rounds for ms in it.ms], [number for it in rounds for number in it.cycles]
        result.latency_ms = Percentiles(*np.quantile(samples, (0.5, 0.95, 0.99)).tolist())
        result.timing = Timing(self._case.name, len(samples), len(rounds), int(median(cycles)) if cycles else None)
        ranks = np.linspace(0, 1, min(len(samples), _MOST_REPORTED_SAMPLES))
        result.timing.samples_ms = [_rounded(ms) for ms in np.quantile(samples, ranks)]
        result.timing.budget_ms = self._settings.latency_budget
        if conditions:
            result.timing.conditions, result.timing.conditions_text = asdict(conditions), str(conditions)
        return result.timing

    def _pairs(self, version: OldVersion) -> list[list[Round]] | None:
        revision = version.label
        try:
            old = self._subject_at(version)
            if old is None:
                self._trial.skip("--base", f"there is nothing to compare with: {revision} does not have this model")
                return None
            return self._timer.rounds(
                [self._subject, old],
                lambda so_far: len(so_far) > 1 and against_base(so_far, revision, self._settings).is_clear,
            )
        except CannotCompare as reason:
            self._trial.skip("--base", f"cannot compare with {revision}: {reason}")
            return None
        except (ModelError, RuntimeFailure) as failure:
            self._trial.skip("--base", f"the model of {revision} cannot be timed: {failure.finding.message}")
            return None

    def _subject_at(self, version: OldVersion) -> Timed | None:
        trial, case = self._trial, self._case
        stored = version.counterpart(trial.job.stored)
        model = stored.parse() if stored else None
        if model is None or not (pairs := pair_entries([self._entry], entries(model))):
            return None
        ((_, entry),) = pairs
        self._base_sha256 = sha256(model.data).hexdigest()
        if mismatched_interface([case.entry], [entry]):
            case = max(generated_cases(entry, trial.settings), key=realism)
        runtime = NativeRuntime(trial.device, trial.result.delegate, trial.settings)
        runtime.load(without_checkpoint_operators(model))
        return Timed(runtime.loaded, call_for(case, entry))

    def _trace(self, timing: Timing) -> None:
        """A round of its own, since tracing costs time."""
        trial = self._trial
        if not trial.device.phone:
            trial.skip("--perfetto", "there is no Perfetto")
            return
        path = Path(artifacts_of(trial.job, trial.result), "trace.pftrace")
        with trial.device.phone.trace(path):
            self._timer.round([self._subject])
        trial.result.artifacts.append(str(path))
        slices = read_slices(path, "invoke")
        timing.trace_slices, timing.trace_p50_ms = len(slices), median(slices) if slices else None
        if not slices:
            trial.skip("--perfetto", "the trace holds no slice of the runner's")

    def _heat_findings(self) -> Iterator[Finding]:
        if self._timer.was_hot:
            yield DEVICE_HOT.finding(
                f"{self._trial.result.id} did not cool down within {self._settings.cool_seconds:g} s "
                f"({self._timer.conditions}), so its timings do not count",
                "Give the phone air, turn its screen off, or raise `cool_seconds`.",
            )


def _case_to_time(trial: DeviceTrial) -> Case:
    cases, wanted = trial.typical_cases, trial.device.settings.latency_signature
    if wanted and wanted not in cases:
        hint = suggestion(wanted, [key for key in cases if key]) if any(cases) else "the model has no signatures"
        raise GateError(f"`latency_signature` names '{wanted}', of which no case ran; {hint}")
    return cases[wanted] if wanted else next(iter(cases.values()))


def _are_clear(verdicts: Iterator[Verdict]) -> bool:
    return all(verdict.is_clear for verdict in verdicts)


def _rounded(ms: float) -> float:
    return float(f"{ms:.4g}")

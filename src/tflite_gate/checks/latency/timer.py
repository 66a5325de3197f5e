"""Timing in rounds. Each starts the runner anew, since a process's luck with memory and cores lasts as long as it."""

from __future__ import annotations

import random
from collections.abc import Callable
from dataclasses import dataclass
from math import ceil
from time import monotonic

import numpy as np

from tflite_gate.core.units import count
from tflite_gate.runners.android.status import Conditions
from tflite_gate.runners.native import Loaded, NativeRuntime, wire
from tflite_gate.runners.native.installed import Option
from tflite_gate.runners.runner import Call

WARM_UP_RUNS = 10
LEAST_ROUNDS = 4  # fewer cannot bound a 99% interval

_MOST_ROUNDS = 200
_ROUND_MS, _MOST_EXTRA_RUNS = 100, 300


@dataclass(frozen=True, eq=False)
class Timed:
    """A model, and the call to time."""

    loaded: Loaded
    call: Call


@dataclass(frozen=True)
class Round:
    """One model's runs. `own_ms` leaves out the time for which other processes kept the runner off the CPU."""

    ms: list[float]
    own_ms: list[float]
    cycles: list[int]

    @property
    def own_p95(self) -> float:
        return float(np.quantile(self.own_ms, 0.95))


class Timer:
    """`conditions` are the phone's before the last round. `was_hot` says that some round could not wait for it."""

    def __init__(self, runtime: NativeRuntime) -> None:
        self.conditions: Conditions | None = None
        self.was_hot = False
        self._runtime = runtime
        self._settings = runtime.device.settings
        self._cooling_left = self._settings.cool_seconds
        self._first_runs: dict[Timed, float] = {}

    def rounds(
        self, subjects: list[Timed], is_enough: Callable[[list[list[Round]]], bool], least: int = LEAST_ROUNDS
    ) -> list[list[Round]]:
        """Rounds until they are enough, or `latency_seconds` are spent on at least `least`. Each has one a subject."""
        rounds: list[list[Round]] = []
        seconds = 0.0
        while len(rounds) < least or (seconds < self._settings.latency_seconds and len(rounds) < _MOST_ROUNDS):
            self.wait_until_cool()
            start = monotonic()
            rounds.append(self.round(subjects))
            seconds += monotonic() - start
            if is_enough(rounds):
                break
        return rounds

    def round(self, subjects: list[Timed]) -> list[Round]:
        run_ms = [self._first_run_ms(subject) for subject in subjects]
        # The P95 of 30 runs rests on the slowest two, so a fast model gets more.
        runs = max(self._settings.runs, min(int(_ROUND_MS / max(run_ms)), _MOST_EXTRA_RUNS))
        expected_seconds = (WARM_UP_RUNS + runs) * sum(run_ms) / 1000
        return self._time(subjects, WARM_UP_RUNS, runs, extra_seconds=ceil(2 * expected_seconds))

    def wait_until_cool(self) -> None:
        if phone := self._runtime.device.phone:
            start = monotonic()
            self.conditions = phone.wait_until_cool(max(self._cooling_left, 0))
            self._cooling_left -= monotonic() - start
            self.was_hot |= self.conditions.is_hot

    def _first_run_ms(self, subject: Timed) -> float:
        """Each is tried by itself: another signature, shape or version of the model can be far slower."""
        if subject not in self._first_runs:
            (trial,) = self._time([subject], warm_up_runs=0, runs=1)
            self._first_runs[subject] = min(trial.ms[0], self._settings.timeout * 1000)
        return self._first_runs[subject]

    def _time(self, subjects: list[Timed], warm_up_runs: int, runs: int, extra_seconds: float = 0) -> list[Round]:
        runtime = self._runtime
        options: list[Option] = [("warmup", warm_up_runs), ("runs", runs), ("seed", random.getrandbits(62))]
        for subject in subjects:
            options += [("model", subject.loaded.path), ("calls", runtime.device.send(wire.pack_call(subject.call)))]
        events = runtime.start("time", options, subjects[0].loaded.model, extra_seconds=extra_seconds)
        samples = events.numbers("sample", 4)
        rounds = [_round([sample[1:] for sample in samples if sample[0] == n]) for n in range(len(subjects))]
        if any(len(it.ms) != runs for it in rounds):
            raise wire.garbled(f"it does not time {count(runs, 'run')}")
        return rounds


def _round(samples: list[list[int]]) -> Round:
    # The wait is read around the clock's readings, so it may lie outside the run; then it exceeds the run.
    return Round(
        ms=[max(ns, 1) / 1e6 for ns, _, _ in samples],
        own_ms=[max(ns - waited if 0 < waited < ns else ns, 1) / 1e6 for ns, _, waited in samples],
        cycles=[cycles for _, cycles, _ in samples if cycles > 0],
    )

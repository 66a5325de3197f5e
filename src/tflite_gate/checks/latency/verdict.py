"""From rounds of timings to findings. A limit decides only once the whole interval lies on one side of it.

Each interval is of 99%. Against the baseline, the rounds' P95s are compared by the Mann-Whitney test. Against the old
version, the two run in pairs of random order, and the sign test bounds their median ratio. A budget is held to the
ranks around the P95 of all runs. Only the two ratios leave out the time that the runner waited for a CPU.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import comb, exp, inf, lgamma, log
from statistics import median
from typing import Any, Literal

import numpy as np

from tflite_gate.checks.device import LATENCY_BUDGET, LATENCY_INCONCLUSIVE, LATENCY_REGRESSION
from tflite_gate.core.decoding import Malformed, list_of, read_object, read_record, scalar, split_format
from tflite_gate.core.findings import Finding
from tflite_gate.core.records import Record, plain
from tflite_gate.project.settings.device import DeviceSettings
from tflite_gate.runners.runner import Round

_TAIL = 0.005
LEAST_ROUNDS = 4  # fewer cannot bound a 99% interval

FORMAT = 1
_FORMAT_KEY = "tflite_gate_latency"
LEAST_BASELINE_ROUNDS, MOST_BASELINE_ROUNDS = 12, 40
_SHORTEST_MS, _LONGEST_MS = 1e-6, 1e9


@dataclass(frozen=True)
class Verdict:
    """`claim` gives the estimate beside the limit. The interval is of milliseconds for a budget, else of a ratio."""

    against: Literal["baseline", "base", "budget"]
    interval: Interval
    limit: float
    claim: str

    @property
    def is_clear(self) -> bool:
        return self.interval.is_clear_of(self.limit)

    @property
    def fails(self) -> bool:
        return self.interval.low > self.limit

    def findings(self, fix: str, context: str = "", doubt: str | None = None) -> Iterator[Finding]:
        """With a `doubt` about the timings, a failure is only inconclusive."""
        it = self.interval
        rule, unit = (LATENCY_BUDGET, " ms") if self.against == "budget" else (LATENCY_REGRESSION, "")
        message = f"{self.claim} (99% interval {it.low:.3g} to {it.high:.3g}{unit})"
        details = {
            "against": self.against,
            "low": it.low,
            "estimate": it.estimate,
            "high": it.high,
            "limit": self.limit,
        }
        if self.fails and not doubt:
            yield rule.finding(message + (context and f"; {context}"), fix, details=details)
        elif self.fails or not self.is_clear:
            yield LATENCY_INCONCLUSIVE.finding(
                f"inconclusive: {message}" + (f"; {doubt}" if doubt else ""),
                "Raise `latency_seconds`, pin the runner with `cpus`, or keep other work off the device.",
                details=details,
            )


def against_baseline(rounds: Sequence[Round], baseline: LatencyBaseline, settings: DeviceSettings) -> Verdict:
    """Runs within a round are alike, so each round counts as one value."""
    now, limit = [round.own_p95 for round in rounds], 1 + settings.latency_rise
    interval = ratio_interval(now, baseline.round_p95_ms)
    claim = (
        f"P95 is {median(now):.3g} ms over {len(rounds)} rounds, {interval.estimate:.2f} times "
        f"the baseline's {median(baseline.round_p95_ms):.3g} ms; the limit is {limit:g}"
    )
    return Verdict("baseline", interval, limit, claim)


def against_budget(rounds: Sequence[Round], budget: float) -> Verdict:
    interval = quantile_interval([ms for round in rounds for ms in round.ms], 0.95)
    # One disturbed round is enough to fill the slowest twentieth of all runs.
    typical = median(quantile_interval(round.ms, 0.95).estimate for round in rounds)
    claim = f"P95 is {interval.estimate:.3g} ms; the budget is {budget:g} ms"
    return Verdict("budget", replace(interval, low=min(interval.low, typical)), budget, claim)


def against_base(pairs: Sequence[Sequence[Round]], revision: str, settings: DeviceSettings) -> Verdict:
    ratios = [after / before for new, old in pairs for after, before in zip(new.own_ms, old.own_ms, strict=True)]
    interval, limit = quantile_interval(ratios, 0.5), 1 + settings.latency_rise
    claim = (
        f"the model takes {interval.estimate:.2f} times as long as at {revision}, "
        f"in the median of {len(ratios):,} pairs; the limit is {limit:g}"
    )
    return Verdict("base", interval, limit, claim)


@dataclass(frozen=True)
class Interval:
    """An end is 0 or infinite where there are too few values to bound it."""

    low: float
    estimate: float
    high: float

    def is_clear_of(self, limit: float) -> bool:
        return self.low > limit or self.high <= limit


def quantile_interval(values: Sequence[float], share: float) -> Interval:
    """The number of values below a quantile is binomial, whatever their distribution."""
    size = len(values)
    chances = [
        exp(lgamma(size + 1) - lgamma(k + 1) - lgamma(size - k + 1) + k * log(share) + (size - k) * log(1 - share))
        for k in range(size + 1)
    ]
    ordered = [0.0, *sorted(values), inf]
    low, high = ordered[_unlikely(chances)], ordered[-1 - _unlikely(chances[::-1])]
    return Interval(low, float(np.quantile(values, share)), high)


def ratio_interval(new: Sequence[float], old: Sequence[float]) -> Interval:
    """Returns the Hodges-Lehmann estimate of the factor between two groups, bounded by the Mann-Whitney test."""
    ratios = sorted(after / before for after in new for before in old)
    ordered, outside = [0.0, *ratios, inf], _unlikely(_rank_sum_chances(len(new), len(old)))
    return Interval(ordered[outside], float(np.median(ratios)), ordered[-1 - outside])


def _unlikely(chances: Sequence[float]) -> int:
    """Returns how many of the first outcomes fit within one tail."""
    return int(np.searchsorted(np.cumsum(chances), _TAIL, side="right"))


def _rank_sum_chances(first: int, second: int) -> list[float]:
    """The ways to reach each rank sum are the coefficients of a Gaussian binomial."""
    fewer, more = sorted((first, second))
    ways = [1] + [0] * (fewer * more)
    for step in range(1, fewer + 1):
        for total in range(len(ways) - 1, more + step - 1, -1):
            ways[total] -= ways[total - more - step]
        for total in range(step, len(ways)):
            ways[total] += ways[total - step]
    orders = comb(fewer + more, fewer)
    return [number / orders for number in ways]


class LatencyBaseline(Record):
    """`setup` is what timings depend on beside the golden's environment. The percentiles are for reading diffs."""

    model_sha256: str
    setup: dict[str, Any]
    p50_ms: float
    p95_ms: float
    p99_ms: float
    round_p95_ms: list[float]


def dump_baseline(baseline: LatencyBaseline) -> dict[str, Any]:
    return {_FORMAT_KEY: FORMAT, **plain(baseline)}


def parse_baseline(document: Any, folder: str) -> LatencyBaseline:
    _, fields = split_format(document, _FORMAT_KEY, FORMAT, f"the latency baseline in {folder}")
    return read_record(LatencyBaseline, fields, setup=read_object, round_p95_ms=_rounds)


def _rounds(document: Any) -> list[float]:
    """Refuses a baseline with too few rounds, against which no model could fail."""
    times = list_of(_milliseconds)(document)
    if not LEAST_ROUNDS <= len(times) <= MOST_BASELINE_ROUNDS:
        raise Malformed(f"must hold {LEAST_ROUNDS} to {MOST_BASELINE_ROUNDS} times")
    return times


def _milliseconds(document: Any) -> float:
    if not _SHORTEST_MS <= scalar("float")(document) <= _LONGEST_MS:
        raise Malformed("is not a time")
    return float(document)

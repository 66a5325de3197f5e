"""From measurements to parts, and from parts to the score. docs/score.md has the formula."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Mapping, Sequence
from math import floor
from statistics import fmean
from typing import NamedTuple

from tflite_gate.checks.accuracy import ACCURACY_LIMIT
from tflite_gate.checks.accuracy.check import check_accuracy
from tflite_gate.checks.hosts import on_each_host
from tflite_gate.checks.trial import Trial
from tflite_gate.core.findings import Finding, Result
from tflite_gate.core.measurements import AccuracyReport, MetricReport, Score, ScorePart, Series
from tflite_gate.core.units import count
from tflite_gate.project.job import Job
from tflite_gate.project.settings import MetricSettings, ScoreSettings, Settings
from tflite_gate.runners.host import Host

DEFAULT_SNR_DB = 20.0

_AGREEMENT = "agreement"  # with the reference, which says nothing of being right


class Measure(NamedTuple):
    """A value from 0 to 100 and what it rests on, or None and the reason why there is none."""

    value: float | None
    detail: str


def speed(series: Sequence[Series], budget_ms: float | None) -> Measure:
    timed = [(it.p95_ms, it.source) for it in series if it.p95_ms]
    if budget_ms is None:
        return Measure(None, "the config has no `latency_budget` under `device:`")
    if not timed:
        return Measure(None, "no run was timed: give a --device that is not an emulator")
    p95, source = max(timed)
    return Measure(100 * min(1, budget_ms / p95), f"P95 {p95:.3g} ms on {source}; budget {budget_ms:g} ms")


def robustness(series: Sequence[Series], least_runs: int) -> Measure:
    """Returns the worst share of good runs. A short series counts only if a long enough one exists too."""
    if not series:
        return Measure(None, "there is no device: give --device, or import results with --chamber")
    if (longest := max(it.runs for it in series)) < least_runs:
        return Measure(None, f"the longest series has {longest:,} of the {least_runs:,} runs that it takes")
    worst = min(series, key=lambda it: it.good / it.runs)
    return Measure(100 * worst.good / worst.runs, f"{worst.good:,} of {worst.runs:,} good on {worst.source}")


def combine(measures: Mapping[str, Measure], settings: ScoreSettings) -> Score:
    total = sum(settings.weights.values())
    parts = [
        ScorePart(name, settings.weights[name] / total, None if value is None else _tenths(value), detail)
        for name, (value, detail) in measures.items()
    ]
    earned = [part.weight * part.value for part in parts if part.value is not None and part.weight]
    return Score(_tenths(sum(earned)) if earned else None, parts, settings.minimum)


def _tenths(value: float) -> float:
    """Rounds down, so that 84.96 does not pass for 85, nor 99.96 for 100."""
    return floor(value * 10 + 1e-9) / 10


def measure_accuracy(job: Job) -> Generator[Result, None, Measure]:
    """Returns the lowest accuracy among the runtimes. It reuses what the simulation tier has measured."""
    if not job.settings.dataset:
        return Measure(None, "the config names no `dataset`")
    passes = job.so_far.accuracy
    if not any(metric.snr_db is not None for accuracy in passes for metric in accuracy.metrics):
        passes = yield from _run_under_noise(job)
    measures = [_measure(accuracy, job.settings) for accuracy in passes]
    unlabelled = Measure(None, "the dataset has no labels, or the model did not run on it")
    return min(measures, key=lambda it: -1 if it.value is None else it.value, default=unlabelled)


def _run_under_noise(job: Job) -> Generator[Result, None, list[AccuracyReport]]:
    """Returns no report if a runtime fails. The metrics' limits are left to `simulate`."""
    settings = job.settings
    metrics = {name: options for name, options in settings.metrics.items() if name != _AGREEMENT}
    levels = settings.snr or (() if any(options.at_snr for options in metrics.values()) else (DEFAULT_SNR_DB,))
    settings = settings.replace(snr=levels, metrics=metrics, reference=None)
    results = list(on_each_host(job.replace(settings=settings), _accuracy_only))
    findings = (result for result in results if isinstance(result, Finding))
    yield from (failures := [it for it in findings if it.severity == "error" and it.rule != ACCURACY_LIMIT.id])
    return [] if failures else [result for result in results if isinstance(result, AccuracyReport)]


def _accuracy_only(trial: Trial, host: Host) -> Iterable[Result]:
    check_accuracy(trial)
    return ()


def _measure(accuracy: AccuracyReport, settings: Settings) -> Measure:
    """Scores the accuracy by the first metric that has a scale."""
    noisy = [metric for metric in accuracy.metrics if metric.snr_db is not None and metric.metric != _AGREEMENT]
    for name in dict.fromkeys(metric.metric for metric in noisy):
        levels = [metric for metric in noisy if metric.metric == name]
        shares = [_share(metric, settings.metrics.get(name, MetricSettings())) for metric in levels]
        if None not in shares:
            values = ", ".join(f"{metric.format(metric.value)} at {metric.snr_db:g} dB" for metric in levels)
            detail = f"{name} {values}; {count(accuracy.samples, 'sample')} on {accuracy.environment}"
            return Measure(100 * fmean(min(max(share or 0, 0), 1) for share in shares), detail)
    if not noisy:
        return Measure(None, "the dataset has no labels")
    return Measure(None, f"{noisy[0].metric} has no scale of its own: give it a `max`, or a `min` if higher is better")


def _share(metric: MetricReport, options: MetricSettings) -> float | None:
    """Returns 1 for full marks. A metric in the output's own units needs a limit, and else gives None."""
    value = metric.value
    if value is None:
        return 0  # the outputs were not finite
    if metric.is_share:
        return 1 - value if metric.metric == "wer" else value
    own = options.at_snr.get(metric.snr_db or 0, options)
    if options.function and options.better == "higher":
        least = options.min if own.min is None else own.min
        return value / least if least and least > 0 else None
    most = options.max if own.max is None else own.max
    return most / max(value, most) if most and most > 0 else None

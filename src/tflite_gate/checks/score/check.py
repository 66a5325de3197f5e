"""Scores the models that have passed the tiers, and holds them to their minimum. docs/score.md has the formulas."""

from __future__ import annotations

import gc
import json
import os
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from math import floor
from statistics import fmean
from typing import NamedTuple

from tflite_gate.checks import why_it_has_no_device
from tflite_gate.checks.accuracy import ACCURACY_LIMIT
from tflite_gate.checks.accuracy.check import check_accuracy
from tflite_gate.checks.score import SCORE_INCOMPLETE, SCORE_LOW, SCORE_STALE
from tflite_gate.checks.score.chamber import read_chamber
from tflite_gate.checks.score.endurance import endure_on_devices
from tflite_gate.checks.simulation import SIMULATION, on_each_host
from tflite_gate.checks.trial import Trial
from tflite_gate.core.errors import GateError
from tflite_gate.core.files import replace_files
from tflite_gate.core.findings import Finding, Result, Skipped
from tflite_gate.core.measurements import AccuracyReport, MetricReport, Score, ScorePart, Series
from tflite_gate.core.units import count
from tflite_gate.fallback import FORMAT_VERSION, METADATA_NAME, ScoreError, read_score, weights_digest
from tflite_gate.model.files import is_c_source, read_model
from tflite_gate.project.job import Job
from tflite_gate.project.settings import ScoreSettings, Settings, score_settings
from tflite_gate.project.settings.device import device_settings
from tflite_gate.project.settings.metrics import Metrics, MetricSettings
from tflite_gate.rewrite.writer import with_metadata
from tflite_gate.runners.host import Host


class Measure(NamedTuple):
    """A value from 0 to 100 and what it rests on, or None and the reason why there is none."""

    value: float | None
    detail: str


_LEFT_OUT = Measure(None, "its weight is 0")
_FAILED = Measure(None, "the model failed on a device")
_FIXES = {
    "accuracy": "Train with noise like the device's, or look for lost precision with `simulate --layers`.",
    "speed": "Quantize or shrink the model, or raise `latency_budget`.",
    "robustness": "See which results were not good: late ones call for a faster model, different ones for `locate`.",
}

_ENTRY_BYTES = 320  # room for any score, so that the next one fits in its place


def score_model(job: Job) -> Iterator[Result]:
    embed, settings = job.options.embed, _settings_of(job)
    if embed and is_c_source(job.path):
        raise GateError("a C array cannot take a score: embed it in the .tflite file, then run `tflite-gate export`")
    if embed and job.member:
        raise GateError("a bundle cannot take a score: embed it in the model's own file, then bundle that again")
    if not embed:
        yield from _stale_findings(job.stored.data)
    score = yield from _measure_parts(job, settings)
    yield score
    yield from _findings(score)
    yield from (Skipped(f"{part.name} score", part.detail) for part in score.unmeasured)
    if embed and score.value is not None:
        embed_score(job.path, score)
        score.is_embedded = True


def why_it_needs_a_device(job: Job) -> str | None:
    """Returns the reason why a run on this machine alone cannot give the model's score, if it cannot."""
    score = _settings_of(job)
    is_all_imported = score.chamber and job.settings.device is None
    if score.weights["speed"] or (score.weights["robustness"] and not is_all_imported):
        return "it needs a device, so its minimum is left to the device job"
    return None


def _settings_of(job: Job) -> ScoreSettings:
    settings, options = score_settings(job.settings), job.options
    minimum = settings.minimum if options.minimum_score is None else options.minimum_score or None
    return settings.replace(minimum=minimum, chamber=options.chamber or settings.chamber)


def _measure_parts(job: Job, settings: ScoreSettings) -> Generator[Result, None, Score]:
    weights = settings.weights
    # These come first, so that a mistake in a file costs no time on the devices.
    imported = [read_chamber(path, job.path, job.settings.csv) for path in settings.chamber]
    accuracy = (yield from measure_accuracy(job)) if weights["accuracy"] else _LEFT_OUT
    has_devices = job.uses_devices and (job.so_far.devices or not why_it_has_no_device(job))
    wants_devices = has_devices and (weights["speed"] or weights["robustness"])
    measured = (yield from endure_on_devices(job, settings.runs)) if wants_devices else []
    series, budget = [*(measured or ()), *imported], device_settings(job.settings).latency_budget
    parts = {"accuracy": accuracy, "speed": speed(series, budget), "robustness": robustness(series, settings.runs)}
    if measured is None:
        parts |= {"speed": _FAILED, "robustness": _FAILED}
    parts |= {name: _LEFT_OUT for name, weight in weights.items() if not weight}
    return combine(parts, settings).replace(series=series, weights_sha256=weights_digest(job.stored.data))


def _findings(score: Score) -> Iterator[Finding]:
    if score.value is None or (score.minimum and score.unmeasured):
        what = f"the minimum of {score.minimum:g} cannot be checked" if score.minimum else "there is no score"
        reasons = "; ".join(f"{part.name} was not measured ({part.detail})" for part in score.unmeasured)
        fix = "Give each part what it lacks, or leave it out with the weight 0 under `score:`."
        yield SCORE_INCOMPLETE.finding(f"{what}: {reasons}", fix)
    # Also when incomplete, so that ignoring that rule does not switch the minimum off.
    if score.minimum and (score.value or 0) < score.minimum:
        worst = max(score.parts, key=lambda part: part.weight * (100 - (part.value or 0)))
        yield SCORE_LOW.finding(
            f"the health score reaches {score.value or 0:.1f}, under the minimum of {score.minimum:g}; "
            f"{worst.name} costs the most ({worst.detail})",
            f"Measure {worst.name}." if worst.value is None else _FIXES[worst.name],
            details={"score": score.value, "minimum": score.minimum},
        )


def _stale_findings(model: memoryview) -> Iterator[Finding]:
    try:
        read_score(model)
    except ScoreError as error:
        yield SCORE_STALE.finding(f"in the model's metadata, {error}", "Run `tflite-gate score --embed`.")


def embed_score(path: str, score: Score) -> None:
    """Replaces the model's file in one step, and only with one whose score reads back."""
    try:
        if not os.access(path, os.W_OK):
            raise GateError("the file is read-only")
        scored = with_metadata(read_model(path, "the file has changed"), METADATA_NAME, _encode(score))
        read_score(scored.data)  # refuses it if the weights are no longer those that were scored
        if os.name == "nt":
            gc.collect()  # Windows cannot replace a file that is still mapped
        replace_files({path: scored.data})
    except (GateError, OSError, ScoreError) as error:
        raise GateError(f"cannot embed the score: {getattr(error, 'strerror', None) or error}") from None


def _encode(score: Score) -> bytes:
    ends = [end for series in score.series for end in series.celsius or ()]
    fields = {
        "version": FORMAT_VERSION,
        "score": score.value,
        "parts": {part.name: part.value for part in score.parts},
        "weights": {part.name: float(f"{part.weight:.4g}") for part in score.parts},
        "runs": sum(series.runs for series in score.series),
        "celsius": [min(ends), max(ends)] if ends else None,
        "sha256": score.weights_sha256,
    }
    return json.dumps(fields, separators=(",", ":")).encode().ljust(_ENTRY_BYTES)


DEFAULT_SNR_DB = 20.0

_AGREEMENT = "agreement"  # with the reference, which says nothing of being right


def speed(series: Sequence[Series], budget_ms: float | None) -> Measure:
    timed = [(it.p95_ms, it.source) for it in series if it.p95_ms]
    if budget_ms is None:
        return Measure(None, "the config has no `latency_budget` under `device:`")
    if not timed:
        return Measure(None, "no run was timed: give a --device that is not an emulator or a software GPU driver")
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
        try:
            passes = yield from _run_under_noise(job)
        except _NotSimulated as reason:
            return Measure(None, str(reason))
    measures = [_accuracy_measure(accuracy, job.settings) for accuracy in passes]
    unlabelled = Measure(None, "the dataset has no labels, or the model did not run on it")
    return min(measures, key=lambda it: -1 if it.value is None else it.value, default=unlabelled)


class _NotSimulated(Exception):
    """This machine lacks a kernel that the model's targets have."""


def _run_under_noise(job: Job) -> Generator[Result, None, list[AccuracyReport]]:
    """Returns no report if a runtime fails. The metrics' limits are left to `simulate`."""
    settings = job.settings
    metrics = {name: options for name, options in settings.metrics.items() if name != _AGREEMENT}
    levels = settings.snr or (() if any(options.at_snr for options in metrics.values()) else (DEFAULT_SNR_DB,))
    settings = settings.replace(snr=levels, metrics=metrics, reference=None)
    results = list(on_each_host(job.replace(settings=settings, old=None), _accuracy_only))
    if skip := next((it for it in results if isinstance(it, Skipped) and it.check == SIMULATION), None):
        raise _NotSimulated(skip.reason)
    findings = (result for result in results if isinstance(result, Finding))
    yield from (failures := [it for it in findings if it.severity == "error" and it.rule != ACCURACY_LIMIT.id])
    return [] if failures else [result for result in results if isinstance(result, AccuracyReport)]


def _accuracy_only(trial: Trial, host: Host) -> Iterable[Result]:
    check_accuracy(trial)
    return ()


def _accuracy_measure(accuracy: AccuracyReport, settings: Settings) -> Measure:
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
        return value if "min" in Metrics.fields_of(metric.metric).kinds else 1 - value  # a rate of errors has a `max`
    own = options.at_snr.get(metric.snr_db or 0, options)
    if options.function and options.better == "higher":
        least = options.min if own.min is None else own.min
        return value / least if least and least > 0 else None
    most = options.max if own.max is None else own.max
    return most / max(value, most) if most and most > 0 else None

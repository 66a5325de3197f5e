"""Scores the models that have passed the tiers, and holds them to their minimum."""

from __future__ import annotations

import gc
import json
import os
from collections.abc import Generator, Iterator

from tflite_gate.checks.score import SCORE_INCOMPLETE, SCORE_LOW, SCORE_STALE
from tflite_gate.checks.score.chamber import read_chamber
from tflite_gate.checks.score.endurance import endure_on_devices
from tflite_gate.checks.score.parts import Measure, combine, measure_accuracy, robustness, speed
from tflite_gate.core.errors import GateError
from tflite_gate.core.files import replace_files
from tflite_gate.core.findings import Finding, Result, Skipped
from tflite_gate.core.measurements import Score
from tflite_gate.fallback import FORMAT_VERSION, METADATA_NAME, ScoreError, read_score, weights_digest
from tflite_gate.model.files import is_c_source, read_model
from tflite_gate.project.job import Job
from tflite_gate.project.settings import ScoreSettings, device_settings, score_settings
from tflite_gate.rewrite.writer import with_metadata

_LEFT_OUT = Measure(None, "its weight is 0")
_FAILED = Measure(None, "the model failed on a device")
_FIXES = {
    "accuracy": "Train with noise like the device's, or look for lost precision with `simulate --layers`.",
    "speed": "Quantize or shrink the model, try another delegate, or raise `latency_budget`.",
    "robustness": "See which results were not good: late ones call for a faster model, different ones for `locate`.",
}

_ENTRY_BYTES = 320  # room for any score, so that the next one fits in its place


def score_model(job: Job) -> Iterator[Result]:
    embed, settings = job.options.embed, _settings_of(job)
    if embed and is_c_source(job.path):
        raise GateError("a C array cannot take a score: embed it in the .tflite file, then run `tflite-gate export`")
    if not embed:
        yield from _stale_findings(job.stored.data)
    score = yield from _measure(job, settings)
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


def _measure(job: Job, settings: ScoreSettings) -> Generator[Result, None, Score]:
    weights = settings.weights
    # These come first, so that a mistake in a file costs no time on the devices.
    imported = [read_chamber(path, job.path, job.settings.csv) for path in settings.chamber]
    accuracy = (yield from measure_accuracy(job)) if weights["accuracy"] else _LEFT_OUT
    wants_devices = job.uses_devices and (weights["speed"] or weights["robustness"])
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

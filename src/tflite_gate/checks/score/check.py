"""Scores the models that have passed the tiers, and holds them to their minimum."""

from __future__ import annotations

import gc
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from time import perf_counter

from tflite_gate.checks.score import SCORE_INCOMPLETE, SCORE_LOW, SCORE_STALE
from tflite_gate.checks.score.parts import Measure, combine, robustness, speed
from tflite_gate.core.errors import GateError, need_numpy
from tflite_gate.core.findings import Finding
from tflite_gate.core.measurements import Score
from tflite_gate.core.report import ModelReport, Report, TierReport
from tflite_gate.fallback import FORMAT_VERSION, METADATA_NAME, ScoreError, read_score, weights_digest
from tflite_gate.model.files import is_c_source, read_model, stored_models
from tflite_gate.project.job import Candidate
from tflite_gate.project.selection import Job
from tflite_gate.project.settings import DeviceChoice, device_settings, score_settings
from tflite_gate.rewrite.metadata import set_entry

_LEFT_OUT = Measure(None, "its weight is 0")
_FAILED = Measure(None, "the model failed on a device")
_FIXES = {
    "accuracy": "Train with noise like the device's, or look for lost precision with `simulate --layers`.",
    "speed": "Quantize or shrink the model, try another delegate, or raise `latency_budget`.",
    "robustness": "See which results were not good: late ones call for a faster model, different ones for `locate`.",
}

_ENTRY_BYTES = 320  # room for any score, so that the next one fits in its place


def add_scores(report: Report, jobs: Sequence[Job], choice: DeviceChoice, embed: bool = False) -> None:
    """`report` is that of the tiers, for these jobs and perhaps others."""
    need_numpy("scoring a model")
    by_path = {job.path: job for job in jobs}
    report.tiers.append(tier := TierReport("score", 0, 0.0))
    for model in report.models:
        if (job := by_path.get(model.path)) is None:
            continue
        if model.status != "pass":
            model.skip("score", "the model did not pass the tiers before it")
            continue
        start = perf_counter()
        try:
            _score_model(job, model, choice, embed)
        except GateError as error:
            model.error = str(error)
        tier.seconds += perf_counter() - start
        tier.models += 1
        model.tiers.append(tier.name)
        model.judge(job.settings.rules, report.strict)


def add_host_scores(report: Report, jobs: Sequence[Job]) -> None:
    """Scores the models that need no device, and lists the others' scores as skipped."""
    add_scores(report, [job for job in jobs if not _needs_a_device(job)], DeviceChoice())
    left = {job.path for job in jobs if _needs_a_device(job)}
    for model in (model for model in report.models if model.path in left):
        model.skip("score", "it needs a device, so its minimum is left to the device job")


def _needs_a_device(job: Job) -> bool:
    score = score_settings(job.settings)
    is_all_imported = score.chamber and job.settings.device is None
    return bool(score.weights["speed"] or (score.weights["robustness"] and not is_all_imported))


def _score_model(job: Job, report: ModelReport, choice: DeviceChoice, embed: bool) -> None:
    if embed and is_c_source(job.path):
        raise GateError("a C array cannot take a score: embed it in the .tflite file, then run `tflite-gate export`")
    report.score = score = _measure(job, report, choice, embed)
    report.findings += _findings(score)
    for part in score.unmeasured:
        report.skip(f"{part.name} score", part.detail)
    if embed and score.value is not None:
        embed_score(job.path, score)
        score.is_embedded = True


def _measure(job: Job, report: ModelReport, choice: DeviceChoice, embed: bool) -> Score:
    from tflite_gate.checks.score.chamber import read_chamber
    from tflite_gate.checks.score.endurance import endure_on_devices
    from tflite_gate.checks.score.parts import measure_accuracy

    stored = next(stored for stored in stored_models(job.path) if stored.member == report.member)
    candidate, settings = Candidate(job.project, job.settings, stored, report), score_settings(job.settings)
    weights, digest = settings.weights, weights_digest(stored.data)
    if not embed:
        report.findings += _stale_findings(stored.data)
    # First, so that a mistake in a file costs no time on the devices.
    imported = [read_chamber(path, job.path, job.settings.csv) for path in settings.chamber]
    accuracy = measure_accuracy(candidate) if weights["accuracy"] else _LEFT_OUT
    has_devices = choice.devices or choice.delegates or job.settings.device is not None
    wants_devices = has_devices and (weights["speed"] or weights["robustness"])
    measured = endure_on_devices(candidate, choice, settings.runs) if wants_devices else []
    series, budget = [*(measured or ()), *imported], device_settings(job.settings).latency_budget
    parts = {"accuracy": accuracy, "speed": speed(series, budget), "robustness": robustness(series, settings.runs)}
    if measured is None:
        parts |= {"speed": _FAILED, "robustness": _FAILED}
    parts |= {name: _LEFT_OUT for name, weight in weights.items() if not weight}
    return combine(parts, settings).replace(series=series, weights_sha256=digest)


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
    """The file is replaced in one step, and only by one that reads back."""
    real = os.path.realpath(path)
    draft = f"{real}.{os.getpid()}.tmp"
    try:
        if not os.access(real, os.W_OK):
            raise GateError("the file is read-only")
        _write_draft(real, draft, _encode(score))
        read_score(draft)  # refuses it if the weights are no longer those that were scored
        shutil.copymode(real, draft)
        if os.name == "nt":
            gc.collect()  # Windows cannot replace a file that is still mapped
        os.replace(draft, real)
    except (GateError, OSError, ScoreError) as error:
        raise GateError(f"cannot embed the score: {getattr(error, 'strerror', None) or error}") from None
    finally:
        with suppress(OSError):
            os.remove(draft)


def _write_draft(path: str, draft: str, content: bytes) -> None:
    model = read_model(path, "the file has changed")
    edit = set_entry(model, METADATA_NAME, content)
    with open(draft, "wb") as file:
        edit.write(model.data, file)
        file.flush()
        os.fsync(file.fileno())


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

"""Holding a run to its golden, and recording a new one. Only `golden update` does the second."""

from __future__ import annotations

import os
import shlex
from collections.abc import Generator, Iterator
from pathlib import Path

from tflite_gate.checks.outputs import OTHER_PROCESSOR, OUTPUTS_UNCHANGED
from tflite_gate.checks.outputs.checkpoints import record_checkpoints, save_checkpoints, verify_checkpoints
from tflite_gate.checks.outputs.logits import LogitDrift, record_logits
from tflite_gate.checks.outputs.reviews import Health
from tflite_gate.checks.static.class_names import changed_names
from tflite_gate.checks.trial import Review, Trial
from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Finding, Result
from tflite_gate.core.paths import display_path
from tflite_gate.core.progress import tracked
from tflite_gate.core.units import count, format_size, some
from tflite_gate.data import all_cases
from tflite_gate.goldens.comparison import Comparison, mismatched_interface
from tflite_gate.goldens.golden import Golden, settings_for
from tflite_gate.goldens.manifest import DamagedGolden, Manifest
from tflite_gate.goldens.orphans import find_orphans
from tflite_gate.goldens.recorder import OUTPUTS_BUDGET, SMALL_BUDGET, Recorder
from tflite_gate.goldens.rules import GOLDEN_MISSING, GOLDEN_OUTDATED, GOLDEN_SIZE, OUTPUT_NON_FINITE, OUTPUT_SHAPE
from tflite_gate.goldens.store import load_golden, save_golden, stored_bytes
from tflite_gate.goldens.tolerance import PROCESSOR_SHARE
from tflite_gate.model.heads import logit_tensors
from tflite_gate.model.ports import has_state
from tflite_gate.project.class_lists import listed_classes
from tflite_gate.project.job import Job
from tflite_gate.project.layout import MANIFEST, golden_folders, model_of
from tflite_gate.runners.runner import evaluate

LARGE_GOLDEN_BYTES = 10_000_000


def hold_to_golden(trial: Trial, *reviews: Review) -> Generator[Result, None, Golden | None]:
    """Runs the cases and judges their outputs. Returns the golden, if the model can be compared with one."""
    # With no golden the cases still run, since a crash or a dead output is worth knowing of.
    golden = yield from _usable_golden(trial)
    made_for = golden.manifest.entries if golden else trial.entries
    if golden:
        yield from _what_a_new_one_adds(trial, golden.manifest)
        trial.settings = settings_for(golden.manifest, trial.settings)
    comparison = golden and trial.comparison(golden)
    health = Health(trial.model, made_for, trial.entries)
    for result in trial.results(made_for):
        health.add(result)
        for review in reviews:
            review.add(result)
        if comparison:
            comparison.add(result)
    yield from health.stuck_findings()
    for review in reviews:
        yield from review.findings(trial, made_for)
    checkpoint_news = yield from verify_checkpoints(trial)

    if golden and comparison:
        yield from _differences(trial, golden, comparison, health, checkpoint_news)
    else:
        yield from health.nan_findings()
    return golden


def _differences(
    trial: Trial, golden: Golden, comparison: Comparison, health: Health, checkpoint_news: str | None
) -> Iterator[Result]:
    logits = LogitDrift(trial, golden)
    trial.run.compared_outputs = comparison.compared_outputs
    trial.run.outputs = comparison.outputs()
    changed = " and ".join(trial.changed_since(golden.manifest))
    context = "; ".join(filter(None, (changed or "model and environment are those of the golden", checkpoint_news)))
    differences = list(comparison.findings(context, f"run `{trial.update_command()}`", logits.passing_atol))
    yield from differences
    yield from logits.findings(context, outputs_pass=not any(output.failed for output in trial.run.outputs))
    has_moved = differences or logits.have_moved or any(output.moved for output in trial.run.outputs)
    if golden.manifest.model_sha256 != trial.model_sha256 and not has_moved:
        yield _unchanged(trial)
    if has_moved and trial.differs_by_processor(golden.manifest):
        yield OTHER_PROCESSOR.finding(
            f"only {changed}, so outputs may be off by {PROCESSOR_SHARE:.0%} of their peak",
            "To have the usual tolerance, record the golden where the gate runs, as the update job does.",
        )
    if not any(finding.rule == OUTPUT_NON_FINITE.id for finding in differences):
        # A NaN that the golden holds too was accepted with --force.
        yield from (it.replace(severity="warning") if it.severity == "error" else it for it in health.nan_findings())


def _unchanged(trial: Trial) -> Finding:
    run, accept = trial.run, f"run `{trial.update_command()}`"
    message = f"the model file changed, but its outputs are the same in all {count(run.cases, 'case')}"
    if run.real_cases:
        return OUTPUTS_UNCHANGED.finding(f"{message} ({run.real_cases:,} real)", f"If that is expected, {accept}.")
    fix = f"Give real samples with `inputs:`. If no change in behaviour is meant, {accept}."
    return OUTPUTS_UNCHANGED.finding(f"{message}, none of which is a real sample", fix, severity="warning")


def _what_a_new_one_adds(trial: Trial, manifest: Manifest) -> Iterator[Finding]:
    settings, model, is_first_format = trial.settings, trial.job.model, manifest.format == 1
    has_logits = is_first_format and any(logit_tensors(model.subgraphs[it.subgraph]) for it in trial.entries)
    gains = {
        "cases with patterns": is_first_format and settings.pattern_cases,
        "a generated sequence": is_first_format and settings.sequence_steps and has_state(model),
        "the logits": has_logits and settings.logits and not trial.is_on_device,
        "a comparison by class or by box": is_first_format and trial.output_roles(),
        "a summary of each channel": is_first_format and manifest.sample,
        "the class names": not manifest.class_names and listed_classes(model, settings),
    }
    if added := [gain for gain, applies in gains.items() if applies]:
        yield GOLDEN_OUTDATED.finding(
            f"recording the golden again would add {some(added, len(added))}",
            f"While the model passes, run `{trial.update_command()}` and commit it.",
        )


def _usable_golden(trial: Trial) -> Generator[Finding, None, Golden | None]:
    command = f"`{trial.update_command()}`"
    try:
        golden = load_golden(trial.folder)
    except DamagedGolden as damage:
        fix = f"Restore it from Git, or record it again with {command}."
        yield GOLDEN_MISSING.finding(f"the golden {trial.run.golden} {damage}", fix)
        return None
    if golden is None:
        message = f"there is no golden at {trial.run.golden}"
        yield _rename(trial, message) or GOLDEN_MISSING.finding(message, f"Run {command} and commit it.")
    elif mismatch := mismatched_interface(golden.manifest.entries, trial.entries):
        fix = f"If the change is meant, run {command}."
        yield OUTPUT_SHAPE.finding(f"the model cannot be compared with its golden: {mismatch}", fix)
        return None
    return golden


def _rename(trial: Trial, message: str) -> Finding | None:
    project, digest = trial.job.project, trial.model_sha256
    for folder, manifest in find_orphans(project, trial.job.tree).items():
        if manifest.model_sha256 == digest and os.path.basename(folder) == os.path.basename(trial.folder):
            before = display_path(model_of(project, folder))
            command = shlex.join([*shlex.split(trial.update_command()), "--prune"])
            return GOLDEN_MISSING.finding(
                f"{message}; the model was renamed from {before}",
                f"Move {display_path(folder)} there, or run `{command}`.",
                details={"renamed_from": before},
            )
    return None


def new_recorder(trial: Trial) -> Recorder:
    names = listed_classes(trial.job.model, trial.settings)
    manifest = trial.new_manifest().replace(
        roles=trial.output_roles(), class_names=names, has_file=os.path.isfile(trial.job.path)
    )
    return Recorder(manifest, SMALL_BUDGET if trial.is_on_device else OUTPUTS_BUDGET)


def record_golden(trial: Trial, *reviews: Review) -> Generator[Result, None, bool]:
    """Runs the cases and stores their outputs. Returns False if the outputs were refused."""
    run, force = trial.run, trial.job.options.force
    run.golden_state = "refused"
    recorder = new_recorder(trial)
    health = Health(trial.model, trial.entries, trial.entries)
    for result in trial.results(trial.entries):
        recorder.add(result)
        health.add(result)
        for review in reviews:
            review.add(result)
    golden = recorder.finish()
    if not golden.arrays:
        raise GateError("the model has no outputs, so a golden would hold nothing")

    all_nans = list(health.nan_findings())
    yield from (it for it in all_nans if it.severity == "note")
    nans = [it for it in all_nans if it.severity != "note"]
    doubts = [*health.stuck_findings(), *(it for review in reviews for it in review.findings(trial, trial.entries))]
    for doubt in (*doubts, *(nans if force else ())):
        yield doubt.replace(severity="warning") if isinstance(doubt, Finding) else doubt
    if nans and not force:
        yield from (nan.replace(severity="error", fix=f"{nan.fix} To store it anyway, add --force.") for nan in nans)
        return False
    checkpoints = record_checkpoints(trial)
    golden = yield from record_logits(trial, golden)
    existed = Path(trial.folder, MANIFEST).exists()
    try:
        old = load_golden(trial.folder)
        run.changes = _changes(trial, old, golden) if old else []
    except DamagedGolden as damage:
        run.changes = [f"the old golden {damage}"]
    was_written = save_golden(trial.folder, golden)
    run.changes += save_checkpoints(trial, checkpoints)
    run.golden_state = "created" if not existed else "updated" if was_written or run.changes else "unchanged"
    return True


def _changes(trial: Trial, old: Golden, new: Golden) -> list[str]:
    """Reruns the old golden's inputs, and returns what `simulate` would have found."""
    if old.manifest == new.manifest:
        return []
    changed, made_for = trial.changed_since(old.manifest), old.manifest.entries
    changed += changed_names(old.manifest.class_names, new.manifest.class_names)
    if old.manifest.format != new.manifest.format:
        changed.append(f"the golden's format changed from {old.manifest.format} to {new.manifest.format}")
    if mismatch := mismatched_interface(made_for, trial.entries):
        return [*changed, mismatch]
    comparison = trial.comparison(old)
    trial.load()
    cases = all_cases(trial.job.model, made_for, settings_for(old.manifest, trial.settings))
    try:
        for result in tracked(evaluate(trial.runner, cases, trial.entries, made_for), "comparing"):
            comparison.add(result)
    except GateError as error:
        return [*changed, f"the samples do not suit the old golden: {error}"]
    trial.run.outputs = comparison.outputs()
    return changed + (comparison.changes() or ["no output moved", *LogitDrift(trial, old).changes()])


def size_findings(job: Job) -> Iterator[Finding]:
    folders = golden_folders(job.project, job.path, job.member)
    size = sum(map(stored_bytes, folders))
    if size > LARGE_GOLDEN_BYTES:
        yield GOLDEN_SIZE.finding(
            f"the model's goldens take {format_size(size)}, over the 10 MB that suit Git",
            "Record them again with `golden_sample` unset or lower, or use fewer inputs.",
        )

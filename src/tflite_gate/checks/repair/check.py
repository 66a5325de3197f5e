"""The steps of `fix` for one model: quantize, mend, shrink, check the result, and prove it."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from pathlib import Path

from tflite_gate.checks import STATIC
from tflite_gate.checks.change.check import measure
from tflite_gate.checks.change.differences import contract_differences, operator_differences
from tflite_gate.checks.repair import CHECKPOINT_MOVED
from tflite_gate.checks.repair.mending import Step, mend, static_findings
from tflite_gate.checks.repair.proof import PROOF, prove
from tflite_gate.checks.repair.quantizing import quantize
from tflite_gate.checks.repair.shrinking import shrink
from tflite_gate.checks.static.contract import IO_CONTRACT
from tflite_gate.checks.static.resolver import RESOLVER_MISSING
from tflite_gate.core.findings import Finding, Result, Skipped
from tflite_gate.core.measurements import Difference, ModelChange
from tflite_gate.core.paths import display_path
from tflite_gate.core.report import Repair, rerank
from tflite_gate.core.units import some
from tflite_gate.model.c.rules import C_ARRAY_LENGTH, C_ARRAY_STALE
from tflite_gate.model.files import is_tflite, models_in_source
from tflite_gate.model.graph import describe
from tflite_gate.project.job import Job
from tflite_gate.rewrite.checkpoints import moved_checkpoints, with_checkpoints_moved
from tflite_gate.rewrite.containers import headers_with, source_with
from tflite_gate.rewrite.obstacles import why_uneditable
from tflite_gate.rewrite.passes import all_passes


def fix(job: Job) -> Iterator[Result]:
    """Writes nothing, and leaves the new bytes in the options' `repaired`."""
    options = job.options
    if obstacle := why_uneditable(job.model):
        yield Skipped("repair", obstacle)
        yield from _check_unchanged(job)
        return
    calibrated = (yield from quantize(job)) if options.quantize else job
    if _has_failed(job):
        return
    kinds = ("safe", "unsafe") if options.unsafe else ("safe",)
    repairs = list(mend(calibrated, [it for it in all_passes() if it.kind in kinds]))
    mended = repairs[-1].job if repairs else calibrated
    settings = with_checkpoints_moved(calibrated.settings, moved_checkpoints(job.model, mended.model, job.settings))
    savings = list(shrink(mended.replace(settings=settings))) if options.shrink else []
    new = savings[-1].job if savings else mended
    if new.model.data == job.model.data:
        yield from _check_unchanged(job)
        return
    yield from map(_listed, repairs + savings)
    yield _change(job, new)
    new = yield from _with_moved_checkpoints(job, new)
    yield from _check_as_stored(job, new)
    if _has_failed(job):
        yield Skipped(PROOF, "the repaired model does not pass `check`")
        return
    is_approximate = calibrated is not job or any(it.repair.kind == "unsafe" for it in repairs)
    yield from prove(job, new, "approximate" if is_approximate else "rounding" if repairs else "identical", repairs)
    if savings and mended is not job and not _has_failed(job):
        # That proof allowed for the repairs' errors, and shrinking may add none.
        yield from (it for it in prove(mended, new, "identical") if isinstance(it, Finding))
    options.repaired[job.member] = bytes(new.model.data)


def _check_as_stored(old: Job, new: Job) -> Iterator[Result]:
    if old.stored.array and not is_tflite(old.options.output):
        new = yield from _in_source(old, new)
    for result in STATIC.run(new):
        yield _as_next_step(result, old) if isinstance(result, Finding) else result


def _in_source(old: Job, new: Job) -> Generator[Result, None, Job]:
    """Returns the job for the new C source. Its headers are the old source's, so only `--in-place` corrects them."""
    content, models = Path(old.path).read_bytes(), {old.member: bytes(new.model.data)}
    source = source_with(content, old.path, models)
    stored = next(it for it in models_in_source(source, old.path) if it.member == old.member)
    headers = headers_with(content, old.path, models)
    if headers and all(it.rule != C_ARRAY_LENGTH.id for it in old.stored.findings):
        stored.findings = [it for it in stored.findings if it.rule != C_ARRAY_LENGTH.id]
    if headers and old.options.output != old.name:
        yield C_ARRAY_LENGTH.finding(
            f"{some(map(display_path, headers))} still states the old size of {old.stored.array}",
            f"Make it {len(stored.data)} when the new source takes the old one's place, or use --in-place.",
            severity="warning",
        )
    return new.replace(loaded=stored)


def _as_next_step(finding: Finding, old: Job) -> Finding:
    """A file that can be brought up to date only after the repair must not block it."""
    if finding.rule == RESOLVER_MISSING.id and finding.severity == "error":
        return finding.replace(fix=f"{finding.fix} Then run this command again.")
    if finding.rule == C_ARRAY_STALE.id:
        step = "Repair that file with the same flags, or `check` will take the new array for a stale one."
    elif finding.rule == IO_CONTRACT.id and not old.settings.contract and _has_ports_of_golden(old):
        step = "Change the app to match, and then run `tflite-gate golden update`."
    else:
        return finding
    return finding.replace(severity="warning", fix=step)


def _has_ports_of_golden(job: Job) -> bool:
    return all(it.rule != IO_CONTRACT.id for it in static_findings(job))


def _has_failed(job: Job) -> bool:
    return any(it.blocks(job.options.strict) for it in rerank(job.so_far.findings, job.settings.rules))


def _check_unchanged(job: Job) -> Iterator[Result]:
    yield from STATIC.run(job.replace(precedes_build=True))
    yield Skipped(PROOF, "the model is unchanged, so there is nothing to prove; `tflite-gate simulate` runs it")


def _listed(step: Step) -> Repair:
    repair, sites, _ = step
    parts = ((site.graph, site.operator or site.tensor) for site in sites)
    rules = dict.fromkeys(site.finding.rule for site in sites if site.finding)
    return Repair(repair.name, repair.kind, repair.summary, [*rules], [describe(g, it) for g, it in parts if it])


def _with_moved_checkpoints(old: Job, new: Job) -> Generator[Result, None, Job]:
    moved = moved_checkpoints(old.model, new.model, old.settings)
    for text, now in moved.items():
        yield CHECKPOINT_MOVED.finding(
            f"the config's checkpoint '{text}' " + ("names another tensor now" if now else "is gone"),
            f"Write '{now}' instead." if now else "Choose another tensor; `tflite-gate inspect` lists the operators.",
        )
    return new.replace(
        settings=new.settings.replace(checkpoints=with_checkpoints_moved(old.settings, moved).checkpoints)
    )


def _change(old: Job, new: Job) -> ModelChange:
    """The repairs say what became of the layers, so this lists only what the app and its resolver must know."""
    differences = [
        *(Difference("contract", it) for it in contract_differences(old.model, new.model)),
        *(Difference("operators", it) for it in operator_differences(old.model, new.model)),
    ]
    return ModelChange("changed", measure(old.model, *old.targets), measure(new.model, *old.targets), differences)

"""The steps of `fix` for one model: quantize, mend, shrink, check the result, and prove it."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator
from pathlib import Path

from tflite_gate.checks import STATIC
from tflite_gate.checks.change.check import measure
from tflite_gate.checks.change.differences import contract_differences, operator_differences
from tflite_gate.checks.repair.mending import Step, mend
from tflite_gate.core.findings import Finding, Result, Skipped
from tflite_gate.core.measurements import Difference, ModelChange
from tflite_gate.core.records import Record
from tflite_gate.core.report import Repair, rerank
from tflite_gate.model.c.rules import C_ARRAY_LENGTH, C_ARRAY_STALE
from tflite_gate.model.files import models_in_source
from tflite_gate.model.graph import describe
from tflite_gate.project.job import Job
from tflite_gate.rewrite.containers import source_with
from tflite_gate.rewrite.passes import all_passes

PROOF = "proof"


class Fix(Record):
    """What `fix` was asked for. Its `run` writes nothing, and leaves the new bytes in `repaired`, by member."""

    is_unsafe: bool = False
    shrinks: bool = False
    quantizes: bool = False
    keeps_array: bool = True
    repaired: dict[str | None, bytes] = {}

    def run(self, job: Job) -> Iterator[Result]:
        kinds = ("safe", "unsafe") if self.is_unsafe else ("safe",)
        steps = list(mend(job, [it for it in all_passes() if it.kind in kinds]))
        new = yield from _listed(steps, job)
        if new.model.data == job.model.data:
            yield from STATIC.run(job.replace(precedes_build=True))
            yield Skipped(PROOF, "the model is unchanged; `tflite-gate simulate` runs it")
            return
        yield _change(job, new)
        results = list(self._checked(job, new))
        yield from results
        findings = rerank([it for it in results if isinstance(it, Finding)], job.settings.rules)
        if any(it.blocks(job.options.strict) for it in findings):
            yield Skipped(PROOF, "the repaired model does not pass `check`")
            return
        self.repaired[job.member] = bytes(new.model.data)

    def _checked(self, old: Job, new: Job) -> Iterator[Result]:
        """Checks the model as it will be stored. What only follows from the repair, in another file, is a warning."""
        if not (old.stored.array and self.keeps_array):
            yield from STATIC.run(new)
            return
        source = source_with(Path(old.path).read_bytes(), old.path, {old.member: bytes(new.model.data)})
        stored = next(it for it in models_in_source(source, old.path) if it.member == old.member)
        for result in STATIC.run(new.replace(loaded=stored)):
            if isinstance(result, Finding) and result.rule == C_ARRAY_STALE.id:
                advice = "Repair that file with the same flags, or `check` will take the new array for a stale one."
                result = result.replace(severity="warning", fix=advice)
            elif isinstance(result, Finding) and result.rule == C_ARRAY_LENGTH.id:
                result = result.replace(severity="warning")
            yield result


def _listed(steps: Iterable[Step], job: Job) -> Generator[Result, None, Job]:
    """Yields each repair, and returns the job that holds the last one's result."""
    for step in steps:
        repair, sites, job = step
        parts = ((site.graph, site.operator or site.tensor) for site in sites)
        rules = dict.fromkeys(site.finding.rule for site in sites if site.finding)
        yield Repair(repair.name, repair.kind, repair.summary, [*rules], [describe(g, it) for g, it in parts if it])
    return job


def _change(old: Job, new: Job) -> ModelChange:
    """The repairs say what became of the layers, so this lists only what the app and its resolver must know."""
    differences = [
        *(Difference("contract", it) for it in contract_differences(old.model, new.model)),
        *(Difference("operators", it) for it in operator_differences(old.model, new.model)),
    ]
    return ModelChange("changed", measure(old.model, old.targets[0]), measure(new.model, old.targets[0]), differences)

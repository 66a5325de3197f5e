"""Applies the passes that a model's findings call for, until none is left."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tflite_gate.checks import STATIC
from tflite_gate.core.findings import Finding
from tflite_gate.core.report import rerank
from tflite_gate.project.job import Job
from tflite_gate.rewrite.passes import Pass, Site, sites_of

# No model of ours takes a tenth of these. The limit ends two passes that undo each other.
_MOST_STEPS = 200


class Step(NamedTuple):
    """One pass, the sites at which it was applied, and the job that holds the result."""

    repair: Pass
    sites: list[Site]
    job: Job


def static_findings(job: Job) -> list[Finding]:
    """Returns the errors and warnings that `check` gives."""
    findings = rerank([it for it in STATIC.run(job) if isinstance(it, Finding)], job.settings.rules)
    return [it for it in findings if it.severity != "note"]


def mend(job: Job, passes: Sequence[Pass]) -> Iterator[Step]:
    """Checks the model again after each pass, since one repair may do away with a finding or bring out another."""
    for _ in range(_MOST_STEPS):
        if not (step := _next_step(job, passes)):
            return
        yield step
        job = step.job


def _next_step(job: Job, passes: Sequence[Pass]) -> Step | None:
    targets = {target.name: target for target in job.targets}
    sites = [site for it in static_findings(job) if it.target for site in sites_of(it, job, targets[it.target])]
    for repair in passes:
        own = {(it.graph.index, it.operator or it.tensor): it for it in reversed(sites) if repair.mends(it)}
        if own:
            chosen = list(own.values())[::-1]
            return Step(repair, chosen, job.holding(repair.apply(chosen)))
    return None

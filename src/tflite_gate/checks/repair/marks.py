"""Marks the findings that `fix` can repair."""

from __future__ import annotations

from tflite_gate.rewrite.obstacles import obstacle_to_editing
from tflite_gate.rewrite.passes import all_passes, sites_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.core.findings import Finding
    from tflite_gate.project.job import Job


def with_repair(finding: Finding, job: Job) -> Finding:
    passes = [it for it in all_passes() if finding.rule in it.answers]
    target = next((it for it in job.targets if it.name == finding.target), None) if passes else None
    if target is None or obstacle_to_editing(job.model):
        return finding
    kinds = {next((it.kind for it in passes if it.mends(site)), None) for site in sites_of(finding, job, target)}
    return finding if None in kinds else finding.replace(repair="unsafe" if "unsafe" in kinds else "safe")

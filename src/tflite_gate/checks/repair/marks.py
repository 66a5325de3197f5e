"""Marks the findings that `fix` can repair."""

from __future__ import annotations

from tflite_gate.rewrite.obstacles import obstacle_to_editing
from tflite_gate.rewrite.passes import passes_for, sites_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.core.findings import Finding
    from tflite_gate.project.job import Job


def with_repair(finding: Finding, job: Job) -> Finding:
    target = next((it for it in job.targets if it.name == finding.target), None)
    if target is None or not any(passes_for(finding.rule)) or obstacle_to_editing(job.model):
        return finding
    kinds = set()
    for site in sites_of(finding, job, target):
        if not (repair := next((it for it in passes_for(finding.rule) if it.mends(site)), None)):
            return finding
        kinds.add(repair.kind)
    return finding.replace(repair="unsafe" if "unsafe" in kinds else "safe")

"""What a model should compute where LiteRT's own kernels ignore or refuse its quantization parameters."""

from __future__ import annotations

from tflite_gate.checks.static import Subject, kernels
from tflite_gate.core.report import Memory
from tflite_gate.project.job import Job
from tflite_gate.rewrite.passes import Site, sites_of
from tflite_gate.rewrite.passes.islands import FLOAT_ISLAND, runs_in_float
from tflite_gate.targets.target import LITERT_TARGET


def as_meant(old: Job, new: Job) -> Job:
    """Returns the original, with each operator in float32 that LiteRT fails on and that the repair has mended.

    The format defines a quantized operator by its real values, so this is what the repair must be held to.
    """
    faults = _faults(old)
    left = {kind for kind, _ in _faults(new)} if faults else set()
    sites = [site for kind, site in faults if kind not in left and runs_in_float(site)]
    return old.holding(FLOAT_ISLAND.apply(sites)) if sites else old


def _faults(job: Job) -> list[tuple[object, Site]]:
    """A fault goes by its output's parameters, which stay even where another operator takes this one's place."""
    return [
        ((topic, site.outputs[0].scale, site.outputs[0].zero_point), site)
        for finding in kernels.check(Subject(job, job.model, None, LITERT_TARGET, Memory()))
        if (topic := finding.details.get("limit", "").partition(".")[0]) in ("scales", "weights")
        for site in sites_of(finding, job, LITERT_TARGET)
        if site.outputs
    ]

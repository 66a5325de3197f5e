"""The simulation tier: the steps that a model takes on each of this machine's runtimes."""

from __future__ import annotations

from collections.abc import Iterator

from tflite_gate.checks.accuracy.check import check_accuracy
from tflite_gate.checks.hosts import on_each_host
from tflite_gate.checks.layers.analysis import analyse_layers
from tflite_gate.checks.layers.float16 import check_float16
from tflite_gate.checks.outputs.golden import hold_to_golden, record_golden, size_findings
from tflite_gate.checks.outputs.reviews import InputFit, Repeats
from tflite_gate.checks.static.weights import WEIGHTS_NON_FINITE, float_weights, scan
from tflite_gate.checks.trial import Trial
from tflite_gate.core.findings import Completed, Result
from tflite_gate.project.job import Job
from tflite_gate.runners.host import Host


def simulate(job: Job) -> Iterator[Result]:
    yield from _scan_all_weights(job)
    yield from on_each_host(job, _verify)


def update_goldens(job: Job) -> Iterator[Result]:
    yield from on_each_host(job, _update)
    yield from size_findings(job)


def _verify(trial: Trial, host: Host) -> Iterator[Result]:
    yield from hold_to_golden(trial, Repeats(), InputFit(trial.entries))
    check_accuracy(trial)
    yield from check_float16(trial, host)
    yield from analyse_layers(trial, host)


def _update(trial: Trial, host: Host) -> Iterator[Result]:
    if (yield from record_golden(trial, Repeats(), InputFit(trial.entries))):
        yield from analyse_layers(trial, host)


def _scan_all_weights(job: Job) -> Iterator[Result]:
    """The static tier reads only part of a large model's weights."""
    known = [finding.location for finding in job.so_far.findings if finding.rule == WEIGHTS_NON_FINITE.id]
    yield from (it.replace(tier="simulation") for it in scan(float_weights(job.model)) if it.location not in known)
    yield Completed(WEIGHTS_NON_FINITE.id)

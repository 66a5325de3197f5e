"""The simulation tier: `simulate`, and `golden update` on this machine."""

from __future__ import annotations

from tflite_gate.checks.accuracy.check import check_accuracy
from tflite_gate.checks.hosts import Session, on_each_host
from tflite_gate.checks.layers.analysis import analyse_layers
from tflite_gate.checks.layers.float16 import check_float16
from tflite_gate.checks.outputs.golden import hold_to_golden, record_golden, size_findings
from tflite_gate.checks.outputs.reviews import InputFit, Repeats
from tflite_gate.checks.static.weights import WEIGHTS_NON_FINITE, float_weights, scan
from tflite_gate.project.job import Candidate


def simulate_model(candidate: Candidate) -> None:
    _scan_all_weights(candidate)
    on_each_host(candidate, _verify)


def update_goldens(candidate: Candidate, force: bool) -> None:
    def update(session: Session) -> None:
        if record_golden(session, force, Repeats(), InputFit(session.entries)):
            analyse_layers(session)

    on_each_host(candidate, update)
    candidate.report.findings += size_findings(candidate)


def _verify(session: Session) -> None:
    hold_to_golden(session, Repeats(), InputFit(session.entries))
    check_accuracy(session)
    check_float16(session)
    analyse_layers(session)


def _scan_all_weights(candidate: Candidate) -> None:
    """The static tier reads only part of a large model's weights."""
    report = candidate.report
    known = [finding.location for finding in report.findings if finding.rule == WEIGHTS_NON_FINITE.id]
    found = scan(float_weights(candidate.model))
    report.findings += (finding.replace(tier="simulation") for finding in found if finding.location not in known)
    report.skipped = [skipped for skipped in report.skipped if skipped.check != WEIGHTS_NON_FINITE.id]

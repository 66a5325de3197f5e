"""GitLab's Code Quality report, which a merge request shows against its base."""

from __future__ import annotations

from tflite_gate.core.report import Report
from tflite_gate.reports.json import dumps
from tflite_gate.reports.places import annotate
from tflite_gate.reports.terminal import printable

_ADVISORY = {"warning": "minor", "note": "info"}


def render(report: Report, colour: bool) -> str:
    return dumps(
        [
            {
                "description": printable(f"{it.message}. {it.finding.advice}".strip()),
                "check_name": it.finding.rule,
                "fingerprint": it.fingerprint,
                "severity": "blocker" if it.is_blocking else _ADVISORY[it.finding.severity],
                "location": {"path": it.file, "lines": {"begin": it.line}},
            }
            for it in annotate(report)
        ]
    )

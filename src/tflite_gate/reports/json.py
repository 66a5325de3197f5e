"""The report as JSON."""

from __future__ import annotations

import json

from tflite_gate.core.records import plain
from tflite_gate.core.report import Report
from tflite_gate.core.version import __version__

SCHEMA = 1


def render(report: Report, colour: bool) -> str:
    document = {"schema": SCHEMA, "version": __version__, "status": report.status, **plain(report)}
    for entry, model in zip(document["models"], report.models, strict=True):
        entry["memory"] = plain(model.memory)
    return dumps(document)


def dumps(document: object) -> str:
    """Returns JSON that is safe to print in a job's log, where `##[` starts a workflow command."""
    return json.dumps(document, indent=2).replace("##[", "##\\u005b") + "\n"

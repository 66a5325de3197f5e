"""The report as JSON, and back. Fields that a later release adds are ignored when it is read."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Literal

from tflite_gate.core import measurements
from tflite_gate.core.decoding import Decoder, Malformed, parse_json
from tflite_gate.core.decoding import required_fields as required_fields
from tflite_gate.core.errors import GateError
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


_NAMES: dict[str, Any] = {
    **vars(measurements),
    "Any": Any,
    "Literal": Literal,
    "Severity": Literal["error", "warning", "note"],
    "Status": Literal["pass", "fail", "error"],
    "Tier": Literal["static", "simulation", "device", "score"],
    "Basis": Literal["exact", "estimated", "measured"],
}
# A model's shapes can give sizes and MAC counts far beyond 64 bits.
_DECODER = Decoder(_NAMES, ignores_unknown_fields=True, largest_integer=1 << 256)
field_types = _DECODER.field_types


def read_report(path: str) -> Report:
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise GateError(f"cannot read the report {path}: {error.strerror}") from None
    try:
        document = parse_json(content, parse_constant=_finite_or_none, parse_float=_finite_or_none)
    except Malformed as misfit:
        raise GateError(f"the report {path} {misfit.problem}; write it with --report json=PATH") from None
    if not isinstance(document, dict) or type(schema := document.get("schema")) is not int:
        raise GateError(f"{path} is not a report of tflite-gate; write one with --report json=PATH")
    if schema > SCHEMA:
        raise GateError(f"the report {path} has schema {schema}, and this release reads {SCHEMA}; upgrade tflite-gate")
    try:
        return _report(document)
    except Malformed as misfit:
        raise GateError(f"the report {path} is damaged: {misfit}") from None


def _finite_or_none(text: str) -> Any:
    return plain(float(text))


def _report(document: dict[str, Any]) -> Report:
    """Decodes the report, and checks that its statuses follow from its findings."""
    if missing := [name for name in ("status", "models") if name not in document]:
        raise Malformed("is missing", missing[0])
    report = _DECODER.record(Report, document)
    for n, model in enumerate(report.models):
        judged = model.replace()
        judged.judge({}, report.strict)
        if model.status != judged.status:
            raise Malformed(f"is '{model.status}', but its findings say '{judged.status}'", f"models[{n}].status")
    if document["status"] != report.status:
        raise Malformed(f"is {document['status']!r}, but its models and findings say '{report.status}'", "status")
    if report.shard and not 1 <= report.shard.index <= report.shard.count:
        raise Malformed(f"is wrong: there is no shard {report.shard.index} of {report.shard.count}", "shard")
    return report

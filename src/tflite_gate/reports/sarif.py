"""SARIF 2.1.0, for code scanning."""

from __future__ import annotations

from pathlib import Path
from typing import Any
from urllib.parse import quote

from tflite_gate.checks import all_rules
from tflite_gate.core.findings import Rule
from tflite_gate.core.report import Report
from tflite_gate.core.version import __version__
from tflite_gate.reports.json import dumps
from tflite_gate.reports.places import COULD_NOT_RUN, Annotation, annotate
from tflite_gate.reports.terminal import printable
from tflite_gate.reports.text import explanation


def render(report: Report, colour: bool) -> str:
    found = annotate(report)
    known = {rule.id: rule for rule in (*all_rules(), COULD_NOT_RUN)}
    names = sorted({it.finding.rule for it in found})
    # A report of a later release may hold a rule that this one lacks.
    rules = [_rule(known[name]) if name in known else {"id": name} for name in names]
    stops = [{"level": "error", "message": _message(it.message)} for it in found if it.finding.rule == COULD_NOT_RUN.id]
    invocation = {"executionSuccessful": not stops, "exitCode": report.exit_code, "toolExecutionNotifications": stops}
    run = {
        "tool": {"driver": {"name": "tflite-gate", "version": __version__, "rules": rules}},
        "invocations": [invocation],
        "results": [_result(it, names.index(it.finding.rule)) for it in found],
    }
    return dumps({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]})


def _rule(rule: Rule) -> dict[str, Any]:
    return {
        "id": rule.id,
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": rule.summary},
        "help": {"text": explanation(rule)},
        "defaultConfiguration": {"level": rule.severity},
        "properties": {"tags": [rule.tier]},
    }


def _result(it: Annotation, rule_index: int) -> dict[str, Any]:
    file = Path(it.file)
    uri = file.as_uri() if file.is_absolute() else quote(it.file, errors="surrogateescape")
    return {
        "ruleId": it.finding.rule,
        "ruleIndex": rule_index,
        "level": "error" if it.is_blocking else it.finding.severity,
        "message": _message(f"{it.message}. {it.finding.advice}".strip()),
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": it.line}}}],
        "partialFingerprints": {"tfliteGate/v1": it.fingerprint},
    }


def _message(text: str) -> dict[str, str]:
    """Makes a message in which `[text](target)` is no link, as it would be even in SARIF's plain text."""
    return {"text": printable(text).replace("](", "] (")}

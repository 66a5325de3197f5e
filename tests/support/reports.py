"""Reports to render and merge."""

from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from tflite_gate.core.findings import Finding
from tflite_gate.core.records import Record
from tflite_gate.core.report import ModelReport, Report, TierReport
from tflite_gate.reports import render
from tflite_gate.reports.json import field_types

SAMPLE = Path(__file__).parents[1] / "reports/schema-1.json"


def finding(message="too large", severity="error", rule="ram-overflow", tier="static", **place):
    return Finding(rule, severity, tier, message, "Shrink it.", **place)


def model(path="m.tflite", *findings, tier="static", **fields):
    return ModelReport(path, tiers=[tier], findings=list(findings), **fields)


def report(*models, tier="static", strict=False, **fields):
    for it in models:
        it.judge({}, strict)
    return Report(list(models), [TierReport(tier, len(models), 0.5)], strict=strict, **fields)


def saved(name, content):
    Path(name).write_text(render(content, "json"), encoding="utf-8")
    return name


def filled(words, number=1, error=None):
    """A report in which every field is set: each text to `words`, and each number to `number`."""

    def value(hint):
        origin, parts = get_origin(hint) or hint, get_args(hint)
        if origin is Literal:
            return "updated" if "updated" in parts else parts[0]
        if origin is list:
            return [value(parts[0])]
        if origin is tuple:
            return tuple(map(value, parts))
        if origin is dict:
            return {words: value(parts[1])}
        if parts:
            return value(parts[0])
        if hint is not Any and issubclass(hint, Record):
            return hint(**{name: value(it) for name, it in field_types(hint).items()})
        return {int: int(number), float: float(number), bool: True}.get(hint, words)

    made = value(Report).replace(shard=None, error=error)
    made.models[0].devices[0].status = "fail"
    made.models[0].judge({}, made.strict)
    return made

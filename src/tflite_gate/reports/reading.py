"""A JSON report, read back. Fields that a later release added are passed over."""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path
from sys import float_info
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from tflite_gate.core import findings, measurements
from tflite_gate.core import report as report_records
from tflite_gate.core.errors import GateError
from tflite_gate.core.records import Record
from tflite_gate.core.report import Report
from tflite_gate.reports.json import SCHEMA

_NOUNS = {str: "text", int: "a whole number", float: "a number", bool: "true or false", list: "a list"}
_LARGEST_INTEGER = 1 << 256

_NAMES: dict[str, Any] = {
    **vars(measurements),
    **vars(report_records),
    **vars(findings),
    "Any": Any,
    "Literal": Literal,
    "Severity": Literal["error", "warning", "note"],
    "Status": Literal["pass", "fail", "error"],
    "Tier": Literal["static", "simulation", "device", "score"],
    "Basis": Literal["exact", "estimated", "measured"],
}


class _Damage(Exception):
    pass


def read_report(path: str) -> Report:
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise GateError(f"cannot read the report {path}: {error.strerror}") from None
    try:
        document = json.loads(content, parse_constant=lambda _: None)
    except (ValueError, RecursionError) as error:
        problem = f"is not JSON, or is cut short ({error})" if content.strip() else "is empty"
        raise GateError(f"the report {path} {problem}; write it with --report json=PATH") from None
    if not isinstance(document, dict) or type(schema := document.get("schema")) is not int:
        raise GateError(f"{path} is not a report of tflite-gate; write one with --report json=PATH")
    if schema > SCHEMA:
        raise GateError(f"the report {path} has schema {schema}, and this release reads {SCHEMA}; upgrade tflite-gate")
    try:
        return _report(document)
    except _Damage as damage:
        raise GateError(f"the report {path} is damaged: {damage}") from None


def _report(document: dict[str, Any]) -> Report:
    if missing := [name for name in ("status", "models") if name not in document]:
        raise _Damage(f"'{missing[0]}' is missing")
    report: Report = _record(Report, document, "")
    for n, model in enumerate(report.models):
        judged = model.replace()
        judged.judge({}, report.strict)
        if model.status != judged.status:
            raise _Damage(f"models[{n}].status is '{model.status}', but its findings say '{judged.status}'")
    if document["status"] != report.status:
        raise _Damage(f"its status is {document['status']!r}, but its models and findings say '{report.status}'")
    if report.shard and not 1 <= report.shard.index <= report.shard.count:
        raise _Damage(f"there is no shard {report.shard.index} of {report.shard.count}")
    return report


def _record(kind: type, given: dict[str, Any], where: str) -> Any:
    prefix = f"{where}." if where else ""
    if missing := [name for name in required_fields(kind) if name not in given]:
        raise _Damage(f"'{prefix}{missing[0]}' is missing")
    types = field_types(kind)
    return kind(**{name: _value(types[name], given[name], prefix + name) for name in types if name in given})


def _value(hint: Any, given: Any, where: str) -> Any:
    origin, parts = get_origin(hint) or hint, get_args(hint)
    if hint is Any:
        return given
    if origin in (Union, UnionType):  # always `X | None`
        return None if given is None else _value(parts[0], given, where)
    if origin is Literal:
        if given not in parts:
            raise _Damage(f"'{where}' is not one of {', '.join(parts)}")
        return given
    is_record = issubclass(origin, Record)
    expected = dict if is_record else list if origin is tuple else origin
    if type(given) is not expected and (expected, type(given)) != (float, int):
        raise _Damage(f"'{where}' is not {_NOUNS.get(expected, 'an object')}")
    if expected in (int, float) and abs(given) > (_LARGEST_INTEGER if type(given) is int else float_info.max):
        raise _Damage(f"'{where}' is too large")
    if is_record:
        return _record(origin, given, where)
    if origin is tuple:
        if len(given) != len(parts):
            raise _Damage(f"'{where}' is not a list of {len(parts)}")
        return tuple(_value(part, item, where) for part, item in zip(parts, given, strict=True))
    if origin is list:
        return [_value(parts[0], item, f"{where}[{n}]") for n, item in enumerate(given)]
    if origin is dict:
        return {key: _value(parts[1], item, f"{where}.{key}") for key, item in given.items()}
    return given


@cache
def field_types(kind: type) -> dict[str, Any]:
    return get_type_hints(kind, _NAMES, _NAMES)


def required_fields(kind: type) -> list[str]:
    return [name for name in field_types(kind) if not hasattr(kind, name)]

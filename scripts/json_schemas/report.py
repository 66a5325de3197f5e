"""The report's schema, from the records' annotations and docstrings."""

import re
from inspect import cleandoc
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from tflite_gate.core.report import Report
from tflite_gate.reports.json import SCHEMA, field_types, required_fields

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}
_STATUS = {"enum": ["pass", "fail", "error"], "description": "The verdict; the exit codes are 0, 1 and 2."}


def report_schema():
    definitions = {}
    schema = _record(Report, definitions)
    schema["properties"] = {
        "schema": {"const": SCHEMA, "description": "Rises only if a field goes, or changes its meaning."},
        "version": {"type": "string", "description": "The release of tflite-gate that wrote the report."},
        "status": _STATUS,
        **schema["properties"],
    }
    memory = {"description": "The first target's.", "allOf": [{"$ref": "#/definitions/Memory"}]}
    definitions["ModelReport"]["properties"]["memory"] = memory
    required = ["schema", "status", "models"]
    return {"title": "tflite-gate report", **schema, "required": required, "definitions": definitions}


def _record(kind, definitions):
    """Other fields are allowed, since a later release may add some. A field gets the sentences that name it."""
    text = " ".join(cleandoc(kind.__doc__ or "").split())
    sentences = re.split(r"(?<=\.) ", text)
    properties = {}
    for name, hint in field_types(kind).items():
        schema = _type(hint, definitions)
        if own := " ".join(sentence for sentence in sentences if f"`{name}`" in sentence):
            schema = {"description": own, **({"allOf": [schema]} if "$ref" in schema else schema)}
        properties[name] = schema
    described = {"description": text} if text else {}
    return {**described, "type": "object", "required": required_fields(kind), "properties": properties}


def _type(hint, definitions):
    origin, parts = get_origin(hint), get_args(hint)
    if hint is Any:
        return {}
    if hint in _SCALARS:
        return {"type": _SCALARS[hint]}
    if origin is Literal:
        return {"enum": list(parts)}
    if origin in (Union, UnionType):
        if all(part in _SCALARS for part in parts):
            return {"type": [_SCALARS[part] for part in parts]}
        return {"anyOf": [_type(part, definitions) for part in parts]}
    if origin is list:
        return {"type": "array", "items": _type(parts[0], definitions)}
    if origin is tuple:
        items = [_type(part, definitions) for part in parts]
        return {"type": "array", "items": items, "minItems": len(items), "maxItems": len(items)}
    if origin is dict:
        return {"type": "object", "additionalProperties": _type(parts[1], definitions)}
    if hint.__name__ not in definitions:
        definitions[hint.__name__] = _record(hint, definitions)
    return {"$ref": f"#/definitions/{hint.__name__}"}

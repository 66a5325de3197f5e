"""Decodes JSON documents into records, by the records' annotations. People edit these files, so each field is checked.

The commit hook reads a golden's manifest through this module, so it does without `typing`.
"""

from __future__ import annotations

import json
import sys

from tflite_gate.core.errors import GateError
from tflite_gate.core.records import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any, TypeVar

    Reader = Callable[[Any], Any]
    T = TypeVar("T")
    R = TypeVar("R", bound=Record)

_NOUNS = {"str": "text", "int": "a whole number", "float": "a number", "bool": "true or false"}
_LARGEST_INTEGER = 1 << 63


class Malformed(Exception):
    """A part of a document is not what its record calls for. `path` leads to that part, as in `.cases[3].pin`."""

    def __init__(self, problem: str, path: str = "") -> None:
        super().__init__(f"'{path.removeprefix('.')}' {problem}" if path else f"it {problem}")
        self.problem = problem
        self.path = path


def parse_json(content: bytes, **hooks: Reader) -> Any:
    """Calls `json.loads` with these hooks. Raises Malformed."""
    try:
        return json.loads(content, **hooks)  # type: ignore[arg-type]
    except (RecursionError, ValueError) as error:
        raise Malformed(f"is not JSON, or is cut short: {error}" if content.strip() else "is empty") from None


def split_format(document: Any, key: str, newest: int, title: str) -> tuple[int, dict[str, Any]]:
    """Returns the format version that the document holds under `key`, and its other fields.

    A later version than `newest` is an error, and not damage that an update may overwrite.
    """
    fields = read_object(document)
    if key not in fields:
        raise Malformed("is missing", f".{key}")
    version = _within(f".{key}", scalar("int"), fields.pop(key))
    if version > newest:
        raise GateError(f"{title} has format {version}, and this is {newest}: upgrade tflite-gate")
    return version, fields


class Decoder:
    """Decodes one family of documents.

    `names` defines what annotations mention and their modules import only for type checking. `validators` may
    refuse a decoded record of their type by raising Malformed.
    """

    def __init__(
        self,
        names: Mapping[str, Any] | None = None,
        validators: Mapping[type, Reader] | None = None,
        ignores_unknown_fields: bool = False,
        largest_integer: int = _LARGEST_INTEGER,
    ) -> None:
        self._names = dict(names or {})
        self._validators = validators or {}
        self._ignores_unknown_fields = ignores_unknown_fields
        self._largest_integer = largest_integer
        self._readers: dict[type, dict[str, Reader]] = {}

    def record(self, kind: type[R], document: Any, **readers: Reader) -> R:
        """Returns the document as a record. `readers` replace the annotations of their fields. Raises Malformed."""
        if isinstance(document, kind):  # an object hook has decoded it already
            return document
        if kind not in self._readers:
            self._readers[kind] = {name: self._reader(hint) for name, hint in self.field_types(kind).items()}
        known, given, fields = self._readers[kind], read_object(document), {}
        for name in required_fields(kind):
            if name not in given:
                raise Malformed("is missing", f".{name}")
        for name, value in given.items():
            if name in known:
                fields[name] = _within(f".{name}", readers.get(name, known[name]), value)
            elif not self._ignores_unknown_fields:
                raise Malformed("does not belong there", f".{name}")
        record = kind(**fields)
        if validate := self._validators.get(kind):
            validate(record)
        return record

    def field_types(self, kind: type[Record]) -> dict[str, Any]:
        """Evaluates the record's annotations, as `typing.get_type_hints` would."""
        return {
            name: eval(hint, vars(sys.modules[owner.__module__]), self._names) if isinstance(hint, str) else hint
            for owner in reversed(kind.__mro__)
            for name, hint in getattr(owner, "__annotations__", {}).items()
        }

    def _reader(self, hint: Any) -> Reader:
        origin = getattr(hint, "__origin__", hint)
        parts: tuple[Any, ...] = getattr(hint, "__args__", ())
        if origin in (str, int, float, bool):
            return scalar(origin.__name__, self._largest_integer)
        if origin is list:
            return list_of(self._reader(parts[0]))
        if origin is tuple:
            return _tuple_of(self._reader(parts[0]), None if parts[-1] is ... else len(parts))
        if origin is dict:
            return _dict_of(self._reader(parts[1]))
        if isinstance(origin, type) and issubclass(origin, Record):
            return lambda document: self.record(origin, document)
        if type(None) in parts:
            return _optional(self._reader(parts[0]))
        return _one_of(parts) if parts else lambda document: document  # a Literal, or Any


read_record = Decoder().record


def required_fields(kind: type[Record]) -> list[str]:
    return [name for name in kind._fields if name not in kind._defaults]


def read_object(document: Any) -> dict[str, Any]:
    if type(document) is not dict:
        raise Malformed("is not an object")
    return dict(document)


def scalar(type_name: str, largest_integer: int = _LARGEST_INTEGER) -> Reader:
    """Returns a reader of `str`, `int`, `float` or `bool`. A whole number counts as a float."""
    accepted = ("int", "float") if type_name == "float" else (type_name,)

    def read_scalar(value: Any) -> Any:
        if type(value).__name__ not in accepted:
            raise Malformed(f"is not {_NOUNS[type_name]}")
        if type(value) is int and abs(value) > largest_integer:
            raise Malformed("is too large")
        return value

    return read_scalar


def list_of(read: Callable[[Any], T]) -> Callable[[Any], list[T]]:
    def read_list(document: Any) -> list[T]:
        if type(document) is not list:
            raise Malformed("is not a list")
        return [_within(f"[{n}]", read, item) for n, item in enumerate(document)]

    return read_list


def _optional(read: Reader) -> Reader:
    def read_optional(document: Any) -> Any:
        try:
            return None if document is None else read(document)
        except Malformed as misfit:
            if misfit.path or not misfit.problem.startswith("is not "):
                raise
            raise Malformed(f"{misfit.problem} or null") from None

    return read_optional


def _tuple_of(read: Reader, length: int | None) -> Reader:
    def read_tuple(document: Any) -> tuple[Any, ...]:
        items = list_of(read)(document)
        if length not in (None, len(items)):
            raise Malformed(f"is not a list of {length}")
        return tuple(items)

    return read_tuple


def _dict_of(read: Reader) -> Reader:
    return lambda document: {key: _within(f".{key}", read, item) for key, item in read_object(document).items()}


def _one_of(choices: tuple[str, ...]) -> Reader:
    def read_choice(value: Any) -> Any:
        if value not in choices:
            raise Malformed(f"is not one of {', '.join(choices)}")
        return value

    return read_choice


def _within(step: str, read: Callable[[Any], T], value: Any) -> T:
    """Reads a part of a document, and puts the step to that part into the path of any Malformed."""
    try:
        return read(value)
    except Malformed as misfit:
        raise Malformed(misfit.problem, step + misfit.path) from None

"""JSON documents, read into records. People edit and merge them, so each field is checked."""

from __future__ import annotations

from tflite_gate.core.records import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    ObjectHook = Callable[[dict[str, Any]], Any] | None
    T = TypeVar("T")
    R = TypeVar("R", bound=Record)

_NOUNS = {"str": "text", "int": "a whole number", "float": "a number", "bool": "true or false", "None": "null"}


class _Options:
    """What the scanner reads of a JSONDecoder."""

    strict = True
    object_pairs_hook = None
    parse_int = int
    parse_float = parse_constant = float

    def __init__(self, object_hook: ObjectHook) -> None:
        self.object_hook = object_hook


def loads(content: bytes, object_hook: ObjectHook = None) -> Any:
    """As `json.loads`, by its own scanner. The module gets whatever is not sound UTF-8 JSON, and words the errors."""
    try:
        from _json import make_scanner

        text = content.decode().strip(" \t\r\n")
        value, end = make_scanner(_Options(object_hook))(text, 0)  # type: ignore[arg-type]
        if end == len(text):
            return value
    except Exception:  # the scanner is private to CPython, and what it raises depends on the version
        pass
    import json

    return json.loads(content, object_hook=object_hook)


class Misfit(Exception):
    """What is wrong with a document. `path` leads to the place, as in `.cases[3].pin`."""

    def __init__(self, problem: str, path: str = "") -> None:
        super().__init__(f"'{path.removeprefix('.')}' {problem}" if path else f"it {problem}")
        self.problem = problem
        self.path = path


def parse_json(content: bytes, object_hook: ObjectHook = None) -> Any:
    try:
        return loads(content, object_hook)
    except (RecursionError, ValueError) as error:
        raise Misfit(f"is not JSON, or is cut short: {error}" if content.strip() else "is empty") from None


def split_format(document: Any, key: str) -> tuple[int, dict[str, Any]]:
    """The number of its format, and its other fields."""
    fields = read_object(document)
    if key not in fields:
        raise Misfit("is missing", f".{key}")
    return _within(f".{key}", scalar("int"), fields.pop(key)), fields


def read_record(kind: type[R], document: Any, **readers: Callable[[Any], Any]) -> R:
    """A field with no reader is a scalar, of a type that its annotation names."""
    if isinstance(document, kind):
        return document
    annotations, fields = kind.__annotations__, read_object(document)
    for name in annotations:
        if name not in fields and not hasattr(kind, name):
            raise Misfit("is missing", f".{name}")
    for name, value in fields.items():
        if name not in annotations:
            raise Misfit("does not belong there", f".{name}")
        fields[name] = _within(f".{name}", readers.get(name) or scalar(annotations[name]), value)
    return kind(**fields)


def read_object(document: Any) -> dict[str, Any]:
    if type(document) is not dict:
        raise Misfit("is not an object")
    return dict(document)


def scalar(annotation: str) -> Callable[[Any], Any]:
    """`annotation` is such as `int | None`."""
    allowed = annotation.split(" | ")

    def read_scalar(value: Any) -> Any:
        given = "None" if value is None else type(value).__name__
        if given not in allowed and not (given == "int" and "float" in allowed):
            raise Misfit(f"is not {' or '.join(_NOUNS[name] for name in allowed)}")
        if given == "int" and abs(value) > 1 << 63:
            raise Misfit("is too large")
        return value

    return read_scalar


def list_of(read: Callable[[Any], T]) -> Callable[[Any], list[T]]:
    def read_list(document: Any) -> list[T]:
        if type(document) is not list:
            raise Misfit("is not a list")
        return [_within(f"[{n}]", read, item) for n, item in enumerate(document)]

    return read_list


def _within(step: str, read: Callable[[Any], T], value: Any) -> T:
    try:
        return read(value)
    except Misfit as misfit:
        raise Misfit(misfit.problem, step + misfit.path) from None

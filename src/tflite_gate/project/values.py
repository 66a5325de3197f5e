"""The kinds of value that a config key can have, and how each is read from a YAML node.

Values are read from their text, not by YAML's own rules, under which `1e-4` is a string and `2.10` is 2.1.
Every run imports this module, with or without a config, so it must not import YAML's parser.
"""

from __future__ import annotations

import os

from tflite_gate.core.errors import GateError, suggestion
from tflite_gate.core.units import parse_number, parse_ratio, parse_size
from tflite_gate.targets import find_target

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection
    from typing import Any

    from tflite_gate.core.findings import Tier
    from tflite_gate.project.document import Node
    from tflite_gate.project.keys import Section
    from tflite_gate.project.loader import Scope

UNSET_WORD = "unset"
_NULLS = ("", "~", "null")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_MOST_DEEP_WILDCARDS = 3  # each multiplies the search by the tree's depth
_MILLISECONDS = {"us": 0.001, "µs": 0.001, "ms": 1, "s": 1000, "": 1}
# Python counts these as text encodings, but no file is saved in them.
_NOT_CHARSETS = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "charmap", "undefined")
SIZE_UNITS = "[KkMmGg]?[Ii]?[Bb]?|bytes?|[xX][0-9a-fA-F]+"


def problem(node: Node, message: str) -> GateError:
    from tflite_gate.project import document

    return document.problem(node, message)


def is_scalar(node: Any) -> bool:
    return isinstance(node.value, str)


def is_mapping(node: Any) -> bool:
    return bool(node.id == "mapping")


def is_null(node: Any) -> bool:
    return is_scalar(node) and not node.style and node.value in _NULLS


def _expected(node: Node, kind: str) -> GateError:
    if is_null(node):
        return problem(node, f"expected {kind}, found nothing; to remove a key's value, write '{UNSET_WORD}'")
    found = repr(node.value) if is_scalar(node) else "a mapping" if is_mapping(node) else "a list"
    return problem(node, f"expected {kind}, found {found}")


def text(node: Node) -> str:
    if not is_scalar(node) or is_null(node):
        raise _expected(node, "a single value")
    return str(node.value).strip()


def converted(node: Node, convert: Callable[[str], Any]) -> Any:
    """Applies a function to a node's text, and adds the file and line to its complaint."""
    value = text(node)
    try:
        return convert(value)
    except (ValueError, GateError) as error:
        raise problem(node, str(error)) from None


def chosen(node: Node, noun: str, names: Collection[str]) -> str:
    if (value := text(node)) not in names:
        raise problem(node, f"unknown {noun} '{value}'; {suggestion(value, list(names))}")
    return value


def items(node: Node) -> list[Node]:
    """Returns a list's items. A single item stands for a list of one."""
    return [] if is_null(node) else [node] if is_scalar(node) or is_mapping(node) else node.value


def pairs(node: Node) -> list[tuple[Node, Node]]:
    """Returns a mapping's keys and values, with those of `<<: *anchor` merged in."""
    if is_null(node):
        return []
    merged: dict[str, tuple[Node, Node]] = {}
    pending, seen = [node], set()
    while pending:
        current: Any = pending.pop(0)
        if not is_mapping(current):
            raise _expected(current, "a mapping of keys to values")
        if id(current) in seen:
            continue
        seen.add(id(current))
        own: dict[str, tuple[Node, Node]] = {}
        for key, value in current.value:
            name = text(key)
            if name == "<<":
                pending += [value] if is_scalar(value) else items(value)
            elif current.flow_style and own and name[:1].isdigit() and is_null(value):
                raise problem(key, f"a comma before '{name}' ends the value; write decimals with a point")
            elif name in own:
                raise problem(key, f"'{name}' is already set on line {own[name][0].start_mark.line + 1}")
            else:
                own[name] = (key, value)
        merged = own | merged
    return list(merged.values())


class Kind:
    """A kind of value. If the value names files, `read_by` is the first tier that reads them."""

    read_by: Tier | None = None

    def parse(self, node: Node, scope: Scope) -> Any:
        raise NotImplementedError

    def sections(self, value: Any) -> dict[Any, Section]:
        """Returns the records of nested keys that a value holds, by name or position. A lone one's name is ""."""
        return {}


class Value(Kind):
    """What a function reads from a node. `schema` is its JSON Schema, unless it can be any text."""

    def __init__(self, read: Callable[[Node, Scope], Any], read_by: Tier | None = None, **schema: Any) -> None:
        self._read, self.read_by, self.schema = read, read_by, schema

    def parse(self, node: Node, scope: Scope) -> Any:
        return self._read(node, scope)


class Choice(Kind):
    def __init__(self, noun: str, names: Collection[str]) -> None:
        self.noun, self.names = noun, names

    def parse(self, node: Node, scope: Scope) -> str:
        return chosen(node, self.noun, self.names)


class Number(Kind):
    """`unit` is a regular expression for what may follow the digits."""

    def __init__(
        self,
        low: float | None = None,
        high: float | None = None,
        convert: Callable[[str], Any] = parse_number,
        unit: str = "",
    ) -> None:
        self.low, self.high, self.convert, self.unit = low, high, convert, unit

    def parse(self, node: Node, scope: Scope) -> Any:
        return converted(node, self._within_bounds)

    def _within_bounds(self, written: str) -> Any:
        value, is_percentage = self.convert(written), written.endswith("%")
        if not isinstance(value, (int, float)):  # a converter that returns something else checks the bounds itself
            return value
        if self.low is not None and value < self.low:
            raise ValueError(f"'{written}' is too small; the least is {self.low:g}")
        if self.high is not None and value > self.high:
            most = f"{self.high:.0%}" if is_percentage else f"{self.high:.10g}"
            may_be_percentage = self.unit == "%" and not is_percentage and value / 100 <= self.high
            hint = f"; for a percentage write {written}%" if may_be_percentage else ""
            raise ValueError(f"'{written}' is too large; the most is {most}{hint}")
        return value


def parse_integer(written: str) -> int:
    if not (parsed := parse_number(written)).is_integer():
        raise ValueError(f"'{written}' is not a whole number")
    return int(parsed)


def integer(low: int | None = None, high: int | None = None) -> Number:
    return Number(low, high, parse_integer)


def ratio(low: float | None = None, high: float | None = None) -> Number:
    return Number(low, high, parse_ratio, "%")


def size(low: int = 0) -> Number:
    return Number(low, None, parse_size, SIZE_UNITS)


def _milliseconds(duration: str) -> float:
    digits = duration.rstrip("umµs")
    try:
        if (value := parse_number(digits) * _MILLISECONDS[duration[len(digits) :]]) > 0:
            return value
    except (KeyError, ValueError):
        pass
    raise ValueError(f"'{duration}' is not a time; write it like 200ms, 1.5s or 800us")


def _boolean(node: Node, scope: Scope) -> bool:
    if (value := _BOOLEANS.get(text(node).lower())) is None:
        raise _expected(node, "true or false")
    return value


def _interval(node: Node, scope: Scope) -> tuple[float, float]:
    ends = [converted(item, parse_number) for item in items(node)]
    if len(ends) != 2 or ends[0] > ends[1]:
        raise problem(node, "expected a range, lowest value first, such as [-1, 1]")
    return ends[0], ends[1]


def _frame_size(node: Node, scope: Scope) -> tuple[int, int]:
    sides = text(node).lower().split("x") if is_scalar(node) else [text(item) for item in items(node)]
    if len(sides) != 2 or not all(side.strip().isdecimal() and int(side) for side in sides):
        raise problem(node, "expected a width and a height, such as 640x480")
    return int(sides[0]), int(sides[1])


def _path(node: Node, scope: Scope) -> str:
    if text(node).count("**") > _MOST_DEEP_WILDCARDS:
        raise problem(node, f"a glob may have ** at most {_MOST_DEEP_WILDCARDS} times")
    return os.path.expanduser(text(node).replace("\\", "/"))


class FileOrRevision(str):
    """An absolute path. If there is no such file, the text that was `written` may name a revision."""

    written: str

    @classmethod
    def of(cls, path: str, written: str) -> FileOrRevision:
        made = cls(path)
        made.written = written
        return made


def _absolute(node: Node, scope: Scope) -> str:
    return scope.project.absolute(_path(node, scope))


def _target_name(node: Node, scope: Scope) -> Any:
    return converted(node, lambda name: find_target(name, scope.project.targets).name)


def _rule_id(node: Node, scope: Scope) -> str:
    """Stops at the first match, because importing every rule would slow the commit hook."""
    if any(rule.id == text(node) for rule in scope.rules()):
        return text(node)
    return chosen(node, "rule", [rule.id for rule in scope.rules()])


def _encoding(node: Node, scope: Scope) -> str:
    import codecs

    name = text(node)
    try:
        if codecs.lookup(name).name not in _NOT_CHARSETS and "a".encode(name):  # only a text codec takes a str
            return name
    except (LookupError, ValueError):
        pass
    raise problem(
        node, f"'{name}' is not a text encoding; give Python's name for it, such as shift_jis, big5 or cp1252"
    )


def _sha256(node: Node, scope: Scope) -> str:
    if len(digest := text(node)) != 64 or digest.lower().strip("0123456789abcdef"):
        raise problem(node, f"'{digest}' is not a SHA-256, which has 64 hexadecimal digits")
    return digest.lower()


_PAIR = {"items": {"type": ["number", "string"]}, "minItems": 2, "maxItems": 2}

TEXT = Value(lambda node, scope: text(node))
BOOLEAN = Value(_boolean, anyOf=[{"type": "boolean"}, {"enum": list(_BOOLEANS)}])
NUMBER = Number()
DURATION = Number(0, None, _milliseconds, "us|µs|ms|s")
DECIBELS = Number(-100, 200, lambda level: parse_number(level.removesuffix("dB").removesuffix("db")), "d[Bb]")
INTERVAL = Value(_interval, None, type="array", **_PAIR)
FRAME_SIZE = Value(_frame_size, None, type=["array", "string"], pattern="^[0-9]+ *[xX] *[0-9]+$", **_PAIR)
ENCODING = Value(_encoding)
SHA256 = Value(_sha256, type="string", pattern="^[0-9a-fA-F]{64}$")
TARGET_NAME = Value(_target_name)
RULE_ID = Value(_rule_id)

FILE = Value(_absolute, "simulation")
REFERENCE = Value(lambda node, scope: FileOrRevision.of(_absolute(node, scope), text(node)), "simulation")
STATIC_FILE = Value(_absolute, "static")
OUTPUT_FOLDER = Value(_absolute)
PROGRAM = Value(lambda node, scope: _absolute(node, scope) if "/" in _path(node, scope) else text(node))
PATH = Value(_path)
PATTERN = Value(lambda node, scope: scope.project.relative(_absolute(node, scope)))

"""Typed values from YAML nodes.

Values are read from their text, not by YAML's own rules, under which `1e-4` is a string and `2.10` is 2.1.
"""

from __future__ import annotations

from tflite_gate.core.errors import GateError, suggestion
from tflite_gate.core.units import parse_number, parse_ratio, parse_size
from tflite_gate.project.document import MappingNode, Node, ScalarNode, SequenceNode, problem

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Mapping
    from typing import Any, TypeVar

    T = TypeVar("T")
    Parser = Callable[[Node], T]

_NULLS = ("", "~", "null")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def _is_null(node: Node) -> bool:
    return isinstance(node, ScalarNode) and not node.style and node.value in _NULLS


def _expected(node: Node, kind: str) -> GateError:
    found = {"MappingNode": "a mapping", "SequenceNode": "a list"}.get(type(node).__name__)
    return problem(node, f"expected {kind}, found {found or ('nothing' if _is_null(node) else repr(node.value))}")


def text(node: Node) -> str:
    if not isinstance(node, ScalarNode) or _is_null(node):
        raise _expected(node, "a single value")
    return str(node.value).strip()


def scalar(convert: Callable[[str], T]) -> Parser[T]:
    """A parser from a function of the text, whose complaint gains the file and line."""

    def parse(node: Node) -> T:
        value = text(node)
        try:
            return convert(value)
        except (ValueError, GateError) as error:
            raise problem(node, str(error)) from None

    return parse


def _parse_integer(value: str) -> int:
    if not (parsed := parse_number(value)).is_integer():
        raise ValueError(f"'{value}' is not a whole number")
    return int(parsed)


number = scalar(parse_number)
integer = scalar(_parse_integer)
size = scalar(parse_size)
ratio = scalar(parse_ratio)


def within(parser: Parser[float], low: float, high: float | None = None) -> Parser[Any]:
    def parse(node: Node) -> float:
        value = parser(node)
        if value < low:
            raise problem(node, f"'{node.value}' is too small; the least is {low:g}")
        if high is not None and value > high:
            hint = f"; for a percentage write {node.value}%" if high == 1 and value <= 100 else ""
            raise problem(node, f"'{node.value}' is too large; the most is {high:g}{hint}")
        return value

    return parse


def choice(noun: str, choices: Collection[str]) -> Parser[str]:
    def parse(node: Node) -> str:
        if (value := text(node)) not in choices:
            raise problem(node, f"unknown {noun} '{value}'; {suggestion(value, list(choices))}")
        return value

    return parse


def boolean(node: Node) -> bool:
    if (value := _BOOLEANS.get(text(node).lower())) is None:
        raise _expected(node, "true or false")
    return value


def list_of(parser: Parser[T]) -> Parser[tuple[T, ...]]:
    """A list, or a single item standing for a list of one."""

    def parse(node: Node) -> tuple[T, ...]:
        items = node.value if isinstance(node, SequenceNode) else [] if _is_null(node) else [node]
        return tuple(map(parser, items))

    return parse


def interval(node: Node) -> tuple[float, float]:
    ends = list_of(number)(node)
    if len(ends) != 2 or ends[0] > ends[1]:
        raise problem(node, "expected a range, lowest value first, such as [-1, 1]")
    return ends[0], ends[1]


def pairs(node: Node) -> list[tuple[Node, Node]]:
    """A mapping's keys and values, with those of `<<: *anchor` merged in."""
    if _is_null(node):
        return []
    merged: dict[str, tuple[Node, Node]] = {}
    pending, seen = [node], set()
    while pending:
        current = pending.pop(0)
        if not isinstance(current, MappingNode):
            raise _expected(current, "a mapping of keys to values")
        if id(current) in seen:
            continue
        seen.add(id(current))
        own: dict[str, tuple[Node, Node]] = {}
        for key, value in current.value:
            name = text(key)
            if name == "<<":
                pending += value.value if isinstance(value, SequenceNode) else [value]
            elif current.flow_style and own and name[:1].isdigit() and _is_null(value):
                raise problem(key, f"a comma before '{name}' ends the value; write decimals with a point")
            elif name in own:
                raise problem(key, f"'{name}' is already set on line {own[name][0].start_mark.line + 1}")
            else:
                own[name] = (key, value)
        merged = own | merged
    return list(merged.values())


def dict_of(value_parser: Parser[T], key_parser: Parser[str] = text) -> Parser[dict[str, T]]:
    return lambda node: {key_parser(key): value_parser(value) for key, value in pairs(node)}


def fields(parsers: Mapping[str, Parser[Any]]) -> Parser[dict[str, Any]]:
    """A mapping with known keys, each with its own parser."""
    known_key = choice("key", parsers)
    return lambda node: {(name := known_key(key)): parsers[name](value) for key, value in pairs(node)}


def record(kind: Callable[..., T], *required: str, **parsers: Parser[Any]) -> Parser[T]:
    def parse(node: Node) -> T:
        values = fields(parsers)(node)
        for name in required:
            if name not in values:
                raise problem(node, f"'{name}' is missing")
        return kind(**values)

    return parse


def one_or_by_name(parser: Parser[T], key_parser: Parser[str] = text) -> Parser[T | dict[str, T]]:
    return lambda node: dict_of(parser, key_parser)(node) if isinstance(node, MappingNode) else parser(node)

"""The firmware's own MicroMutableOpResolver, read from its source."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import accumulate

from tflite_gate.core.errors import GateError
from tflite_gate.core.files import map_file
from tflite_gate.core.paths import display_path
from tflite_gate.core.records import Record
from tflite_gate.core.text import source_text
from tflite_gate.model.c.preprocessor import STRING, Source, blank, expand
from tflite_gate.model.graph import Model
from tflite_gate.project.resolver.calls import Key, key_of
from tflite_gate.project.resolver.objects import Resolver, find_empty_resolvers, find_resolvers

_CAPACITY = re.compile(r"Resolver\s*<([^<>;]*)")
_BULK_NUMBERS = re.compile(r"(?<=\{)[\s\da-fA-Fx,.-]{1024,}")
_ALL_OPERATORS = re.compile(r"\bAllOpsResolver\b")
_MOST_CONDITIONS = 16
_MOST_CHARACTERS, _MOST_CALLS, _DEEPEST_BRACKETS = 1 << 20, 1000, 256


class Build(Record):
    """`assumed` holds the `#if` conditions that the source leaves open. AllOpsResolver has `resolver` None."""

    assumed: dict[str, bool]
    resolver: Resolver | None


def builds_of(model: Model, path: str) -> list[Build]:
    """The first build is that with the fewest macros defined. Raises GateError if there is none."""
    needed = {key_of(operator.code) for _, operator in model.operators()}
    try:
        builds = list(_builds(source_text(map_file(path)), path, needed))
    except GateError as error:
        raise GateError(f"resolver {display_path(path)}: {error}") from None
    if not builds:
        raise GateError(
            f"resolver {display_path(path)}: found no Add call on a MicroMutableOpResolver;"
            " name the file that has those calls"
        )
    return builds


def custom_operators(model: Model, builds: list[Build]) -> set[str]:
    """Returns the custom operators that any build registers. A name that cannot be read may be any of the model's."""
    calls = [call for build in builds if build.resolver for call in build.resolver.calls]
    names = {call.operator[0] for call in calls if call.operator and call.operator[1]}
    if any(call.operator is None and call.method == "AddCustom" for call in calls):
        names |= {code.name for code in model.operator_codes if code.is_custom}
    return names


def _builds(text: str, path: str, needed: set[Key]) -> Iterator[Build]:
    text = _BULK_NUMBERS.sub(lambda match: blank(match[0]), text)  # a sketch may hold its model too
    for assumed in _assumptions(Source(text, path)):
        source = Source(text, path, assumed)
        code = expand(source.code, source.macros)
        _check_size(code)
        resolvers = (
            find_resolvers(code, source)
            or find_resolvers(_macros_as_code(source), source)
            or find_empty_resolvers(code, source)
        )
        best = min(resolvers, key=lambda resolver: _misfit(resolver, needed), default=None)
        if _ALL_OPERATORS.search(code) and (best is None or _misfit(best, needed)[0]):
            yield Build(assumed, None)
        elif best:
            yield Build(assumed, best)


def _check_size(code: str) -> None:
    """Refuses a source that would take too long: following scopes takes time in the product of these counts."""
    brackets = re.findall(r"[(){}\[\]]", re.sub(STRING, "", code))
    for noun, found, most in (
        ("characters of code", len(code), _MOST_CHARACTERS),
        ("Add calls", len(re.findall(r"\bAdd[A-Z]", code)), _MOST_CALLS),
        ("open brackets", max(accumulate(1 if it in "({[" else -1 for it in brackets), default=0), _DEEPEST_BRACKETS),
    ):
        if found > most:
            raise GateError(f"it has more than {most:,} {noun}; move the resolver to a file of its own")


def _assumptions(source: Source) -> list[dict[str, bool]]:
    """Sets all conditions false, all true, and each against the rest. For up to three, that is every combination."""
    conditions = _conditions_that_matter(source)
    choices = [
        tuple(rest != (name == odd) for name in conditions)
        for rest in (False, True)
        for odd in (None, *conditions[:_MOST_CONDITIONS])
    ]
    return [dict(zip(conditions, choice, strict=True)) for choice in dict.fromkeys(choices)]


def _conditions_that_matter(source: Source) -> list[str]:
    """Returns the conditions around an Add call or a resolver's type, then those around a name that they use."""
    adders = [name for name, macro in source.macros.items() if "Add" in macro.body]
    calls = re.compile("|".join([r"Add[A-Z#]|Resolver", *adders]))
    direct = [name for name, text in source.open_conditions.items() if calls.search(text)]
    names = set(re.findall(r"[A-Za-z_]\w*", " ".join(direct + _CAPACITY.findall(source.headers + source.code))))
    for constant in reversed(list(source.constants())):
        if constant.name in names:
            names.update(re.findall(r"[A-Za-z_]\w*", constant.expression))
    names.discard("defined")
    indirect = [name for name, text in source.open_conditions.items() if not names.isdisjoint(re.findall(r"\w+", text))]
    return list(dict.fromkeys(direct + indirect))


def _macros_as_code(source: Source) -> str:
    """Generated headers often hold the whole resolver in a macro that another file uses."""
    lines = {macro.line: macro.body for macro in source.macros.values() if macro.line}
    return "\n".join(f"{lines[line]};" if line in lines else "" for line in range(1, max(lines, default=0) + 1))


def _misfit(resolver: Resolver, needed: set[Key]) -> tuple[int, int]:
    listed = {call.operator for call in resolver.calls}
    return len(needed - listed), len(listed - needed)

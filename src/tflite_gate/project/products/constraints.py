"""Versions and ranges of them, as Gradle, pub, CocoaPods, npm and pip write them."""

from __future__ import annotations

from tflite_gate.core.records import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

Version = tuple[int, ...]
_LOWEST, _UNBOUNDED = (0, 0, 0), (1 << 32,)
_ANY = ("", "any", "latest", "latest.release", "latest.integration")
_OPERATOR_CHARACTERS = "<>=!~^"
_LONGEST = 256


class Range(Record):
    """The versions from `low` up to, but without, `high`."""

    low: Version = _LOWEST
    high: Version = _UNBOUNDED

    @property
    def is_exact(self) -> bool:
        return self.high == _raised(self.low, 3)

    def __contains__(self, version: Version) -> bool:
        return self.low <= version < self.high

    def __and__(self, other: Range) -> Range:
        return Range(max(self.low, other.low), min(self.high, other.high))

    def newest(self, known: Iterable[Version]) -> Version:
        """Returns the newest of these versions that is in the range, or else the range's start."""
        return max((version for version in known if version in self), default=self.low)


def parse_version(text: str) -> Version:
    """Returns three numbers, and drops a suffix such as `-rc1`. Raises ValueError."""
    return _padded(_numbers(text))


def parse_range(text: str) -> Range:
    """Parses `2.14.0`, `2.+`, `[2.9,2.15)`, `^0.10.1`, `~> 2.14` or `>=2.9, <2.15`. Raises ValueError."""
    if len(text) > _LONGEST:
        raise ValueError("no range is so long")
    if "||" in text:
        return max(map(parse_range, text.split("||")), key=lambda it: it.high)
    if (text := text.strip()) in _ANY:
        return Range()
    if text[0] in "[](":
        low, comma, high = (it.strip() for it in text[1:-1].partition(","))
        clauses = [(">=" if text[0] == "[" else ">", low), ("<=" if text[-1] == "]" else "<", high if comma else low)]
        text = " ".join(operator + version for operator, version in clauses if version)
    found, operator = Range(), ""
    for word in text.replace(" - ", " <=").replace(",", " ").split():
        version = word.lstrip(_OPERATOR_CHARACTERS)
        operator += word.removesuffix(version)
        if version:
            found, operator = found & _clause(operator or (">=" if " - " in text else ""), version), ""
    return found


def _clause(operator: str, text: str) -> Range:
    if text in ("+", "*", "x") or operator == "!=":
        return Range()
    numbers = _numbers(text)
    version = _padded(numbers)
    after = _raised(version, len(numbers) if text.endswith((".+", ".*", ".x")) else 3)
    if operator in ("", "=", "==", "==="):
        return Range(version, after)
    if operator in (">", ">="):
        return Range(after if operator == ">" else version)
    if operator in ("<", "<="):
        return Range(high=version if operator == "<" else after)
    fixed_places = {"^": 1 if version[0] else 2, "~": min(len(numbers), 2)}.get(operator, max(len(numbers) - 1, 1))
    return Range(version, _raised(version, fixed_places))


def _numbers(text: str) -> Version:
    text = text.removeprefix("v")
    digits = text.removesuffix(text.lstrip("0123456789.")).rstrip(".")
    return tuple(map(int, digits.split(".")[:3]))


def _padded(numbers: Version) -> Version:
    return (*numbers, 0, 0)[:3]


def _raised(version: Version, place: int) -> Version:
    return _padded((*version[: place - 1], version[place - 1] + 1))

"""Builds HTML elements, escapes every plain string in them, and bounds every list and text."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from html import escape
from typing import TypeAlias, TypeVar

from tflite_gate.core.units import count
from tflite_gate.reports.terminal import printable

Content: TypeAlias = "str | Iterable[Content] | None"

T = TypeVar("T")

# The bytes that one list or table may take, and a list of such lists.
LIST_ROOM = 60_000
SECTION_ROOM = 250_000
_MOST_CHARACTERS = 2000
_MOST_COLUMNS_ON_A_PHONE = 4

_VOID = ("img", "meta")
# Each format's first bytes, and then nothing but Base64.
_PICTURES = {"jpeg": re.compile(r"/9j/[A-Za-z0-9+/]*={0,2}"), "png": re.compile(r"iVBORw0KGg[A-Za-z0-9+/]*={0,2}")}


class Markup(str):
    """Text that is HTML already."""


def tag(element: str, *content: Content, **attributes: str | float | bool | None) -> Markup:
    """Builds an element. `class_` becomes `class` and `aria_label` `aria-label`; None and False are left out."""
    pairs = (
        f' {name.rstrip("_").replace("_", "-")}="{"" if value is True else _text(value)}"'
        for name, value in attributes.items()
        if value is not None and value is not False
    )
    start = f"<{element}{''.join(pairs)}>"
    return Markup(start if element in _VOID else f"{start}{_html(content)}</{element}>")


def prose(words: str) -> Content:
    """Marks up our own advice, whose commands stand between backticks."""
    parts = shortened(words, _MOST_CHARACTERS).split("`")
    return [tag("code", part) if n % 2 else part for n, part in enumerate(parts)] if len(parts) % 2 else words


def shortened(words: str, most: int) -> str:
    return words if len(words) <= most else f"{words[: most - 1]}…"


def picture(
    base64: str | None, kind: str, description: str, most_bytes: int, class_: str | None = None
) -> Markup | None:
    """Embeds a picture of a report, which may be anybody's. Returns None if it is too large or is not a `kind` file."""
    if base64 is None or len(base64) > most_bytes or not _PICTURES[kind].fullmatch(base64):
        return None
    return tag("img", src=Markup(f"data:image/{kind};base64,{base64}"), alt=description, class_=class_)


def fitting(items: Iterable[T], build: Callable[[T], Markup], room: int) -> list[Markup]:
    """Builds the first items, as many as fit in `room` bytes."""
    parts = []
    for part in map(build, items):
        room -= len(part.encode())
        if room < 0:
            break
        parts.append(part)
    return parts


def left_out(number: int, noun: str) -> Markup | None:
    words = f"Left out to keep the page small: {count(number, noun)}. The JSON report has everything."
    return tag("p", words, class_="left-out") if number > 0 else None


def bounded(items: Sequence[T], build: Callable[[T], Markup], noun: str, room: int = LIST_ROOM) -> list[Markup]:
    """Builds as many items as fit in `room` bytes, and counts the rest."""
    parts = fitting(items, build, room)
    return [*parts, *filter(None, [left_out(len(items) - len(parts), noun)])]


def badge(kind: str, label: str | None = None) -> Markup:
    return tag("span", label or kind, class_=f"badge {kind}")


def bar(share: float, is_bad: bool = False) -> Markup:
    fill = tag("i", class_="over" if is_bad else None, style=f"width:{min(share, 1):.1%}")
    return tag("span", fill, class_="track")


def section(heading: str, content: Iterable[Content]) -> Markup | None:
    """Returns None if there is nothing to show."""
    parts = [part for part in content if part]
    return tag("section", tag("h3", heading), parts) if parts else None


def bullets(items: Iterable[Content], noun: str = "line") -> Content:
    listed = list(items)
    shown = fitting(listed, lambda item: tag("li", item), LIST_ROOM)
    return [tag("ul", shown), left_out(len(listed) - len(shown), noun)] if listed else None


def grid(panels: Iterable[Content], noun: str) -> Markup | None:
    parts = bounded(list(panels), lambda panel: tag("div", panel, class_="panel"), noun, SECTION_ROOM)
    return tag("div", parts, class_="grid") if parts else None


def table(headings: Sequence[str], rows: Iterable[Sequence[Content]], left: int = 1, room: int = LIST_ROOM) -> Markup:
    """Builds a table. The first `left` columns hold text, which wraps, and the others figures, which do not.

    Where a table of many columns has no room, the style sheet stacks each row's cells under their `data-label`.
    """
    is_wide = len(headings) > _MOST_COLUMNS_ON_A_PHONE

    def row(cells: Sequence[Content], element: str = "td") -> Markup:
        return tag(
            "tr",
            (
                tag(element, cell, class_="figure", data_label=is_wide and heading) if n >= left else tag(element, cell)
                for n, (heading, cell) in enumerate(zip(headings, cells, strict=True))
            ),
        )

    listed = list(rows)
    shown = fitting(listed, row, room)
    whole = tag("table", tag("thead", row(headings, "th")), tag("tbody", shown))
    width = " widest" if len(headings) > 2 * _MOST_COLUMNS_ON_A_PHONE - 1 else " wide" if is_wide else ""
    return tag("div", whole, left_out(len(listed) - len(shown), "row"), class_=f"table{width}")


def _html(content: Content) -> str:
    return _text(content) if isinstance(content, str) else "".join(map(_html, content or ()))


def _text(value: str | float) -> str:
    if isinstance(value, Markup):
        return value
    return escape(shortened(printable(value), _MOST_CHARACTERS)) if isinstance(value, str) else f"{round(value, 1):g}"

"""Builds HTML elements, and escapes every plain string in them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape
from typing import TypeAlias

from tflite_gate.reports.terminal import printable

Content: TypeAlias = "str | Iterable[Content] | None"

_VOID = ("img", "meta")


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
    parts = words.split("`")
    return [tag("code", part) if n % 2 else part for n, part in enumerate(parts)] if len(parts) % 2 else words


def badge(kind: str, label: str | None = None) -> Markup:
    return tag("span", label or kind, class_=f"badge {kind}")


def section(heading: str, content: Iterable[Content]) -> Markup | None:
    """Returns None if there is nothing to show."""
    parts = [part for part in content if part]
    return tag("section", tag("h3", heading), parts) if parts else None


def bullets(items: Iterable[Content], class_: str | None = None) -> Markup | None:
    listed = [tag("li", item) for item in items]
    return tag("ul", listed, class_=class_) if listed else None


def grid(panels: Iterable[Content]) -> Markup | None:
    shown = [panel for panel in panels if panel]
    return tag("div", shown, class_="grid") if shown else None


def table(headings: Sequence[str], rows: Iterable[Sequence[Content]], left: int = 1) -> Markup:
    """Builds a table. The columns after the first `left` are aligned right."""

    def row(element: str, cells: Sequence[Content]) -> Markup:
        return tag("tr", (tag(element, it, class_="figure" if n >= left else None) for n, it in enumerate(cells)))

    body = tag("tbody", (row("td", cells) for cells in rows))
    return tag("div", tag("table", tag("thead", row("th", headings)), body), class_="scrolls")


def _html(content: Content) -> str:
    if isinstance(content, str):
        return content if isinstance(content, Markup) else _text(content)
    return "".join(map(_html, content or ()))


def _text(value: str | float) -> str:
    return escape(printable(value)) if isinstance(value, str) else f"{round(value, 1):g}"

"""Finds a C source's `#include` lines. The commit hook asks for them, so this imports no `re`."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator


def include_lines(text: str) -> Iterator[tuple[str, int]]:
    """Yields each header that a C source includes, in its quotes or brackets, with its position."""
    position = text.find("include")
    while position >= 0:
        before = text[text.rfind("\n", 0, position) + 1 : position]
        rest = text[position + len("include") : position + 512].lstrip(" \t")
        end = rest.find('"' if rest[:1] == '"' else ">", 1)
        if before.strip() == "#" and rest[:1] in ('"', "<") and end > 0:
            yield rest[: end + 1], position
        line_end = text.find("\n", position)
        position = text.find("include", line_end) if line_end >= 0 else -1


def is_in_comment(text: str, position: int) -> bool:
    is_in_block = text.rfind("/*", 0, position) > text.rfind("*/", 0, position)
    return is_in_block or "//" in text[text.rfind("\n", 0, position) + 1 : position]

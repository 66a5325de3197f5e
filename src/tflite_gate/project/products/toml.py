"""Reads as much TOML as lists of dependencies use. Importing `tomllib` would take the commit hook's whole budget."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tflite_gate.project.products.facts import Sources

Key = tuple[str, ...]


def strings(text: str, path: str, sources: Sources) -> Iterator[tuple[Key, str, int]]:
    """Yields each string with its whole key and its line. The items of an array share the array's key."""
    table: Key = ()
    key: Key = ()
    enclosing: list[tuple[str, Key]] = []  # the open brackets, each with its key
    is_key = True
    for token, line in _tokens(text, path, sources):
        sources.spend(sum(map(len, key)) + len(key) + len(table), path)
        if is_key and token == "=":
            is_key, key = False, (enclosing[-1][1] if enclosing else table) + key
        elif token == "\n" and not enclosing:
            is_key, key = True, ()
        elif is_key and not enclosing and token in ("[", "]"):
            table = key or table
        elif token in ("[", "{", ",", "]", "}"):
            if token in "[{":
                enclosing.append((token, key))
            elif token != "," and enclosing:
                enclosing.pop()
            bracket, key = enclosing[-1] if enclosing else ("", ())
            if is_key := bracket == "{":
                key = ()
        elif is_key and token != "\n":
            key += (token[1:],) if token[0] == '"' else tuple(filter(None, token.split(".")))
        elif token[0] == '"':
            yield key, token[1:], line


def _tokens(text: str, path: str, sources: Sources) -> Iterator[tuple[str, int]]:
    """A string's token is its content after one `"`."""
    closing = ""  # the quotes that end a string of several lines
    for number, rest in enumerate(text.split("\n"), 1):
        if closing:
            _, closed, rest = rest.partition(closing)
            closing = "" if closed else closing
        while rest:
            sources.spend(len(rest), path)
            start = min((at for mark in "\"'#" if (at := rest.find(mark)) >= 0), default=len(rest))
            code, mark = rest[:start], rest[start : start + 1]
            for punctuation in "[]{}=,":
                code = code.replace(punctuation, f" {punctuation} ")
            for token in code.split():
                yield token, number
            if mark in ("", "#"):
                break
            quotes = mark * 3 if rest.startswith(mark * 3, start) else mark
            content, closed, rest = rest[start + len(quotes) :].replace('\\"', "\0").partition(quotes)
            closing = quotes if len(quotes) == 3 and not closed else ""
            yield '"' + content.replace("\0", '"'), number
        yield "\n", number

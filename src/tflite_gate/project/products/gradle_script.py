"""Splits Groovy, Kotlin or Java into statements. It knows no grammar beyond brackets, strings and comments."""

from __future__ import annotations

from tflite_gate.core.records import Record
from tflite_gate.project.products.facts import PARSING

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tflite_gate.project.products.facts import Sources

UNRESOLVED = "\0"  # stands before a name whose value is not known
Name = tuple[str, ...]
_PUNCTUATION = "(){}[],:;=+"
_CONTINUING = (",", "=", "+", ":")


class Value(Record):
    """A text, with the place of the last variable that went into it. That of a coordinate is its version's."""

    text: str
    path: str
    line: int


class Statement:
    """`blocks` are the statements whose braces enclose this one, outermost first. `body` is what its own enclose.

    A string's token is its content after one `"`, and a dotted name is one token.
    """

    def __init__(self, tokens: list[str], line: int, blocks: tuple[Statement, ...]) -> None:
        self.tokens, self.line, self.blocks = tokens, line, blocks
        self.body: list[Statement] = []

    @property
    def context(self) -> list[str]:
        """The names in the heads of the enclosing blocks."""
        return [name for block in self.blocks for token in block.tokens for name in token.lstrip('"').split(".")]


def statements(path: str, sources: Sources) -> list[Statement]:
    """Returns all the statements, those in blocks too, in the order of the text."""
    found: list[Statement] = []
    blocks: tuple[Statement, ...] = ()
    tokens: list[str] = []
    line = start = 1
    depths = [0]  # of the brackets in each open block
    heads = [0]  # the characters in the heads of the open blocks, which each statement has for its context
    for token in _tokens(f"{sources.script(path)}\n"):
        if token == "\n":
            line += 1
            if depths[-1] or (tokens and tokens[-1] in _CONTINUING):
                continue
        elif token not in ("{", "}", ";"):
            start = start if tokens else line
            tokens.append(token)
            depths[-1] = max(depths[-1] + (token in ("(", "[")) - (token in (")", "]")), 0)
            continue
        # A brace on a line of its own belongs to the statement before it.
        if tokens or (token == "{" and not (found and found[-1].blocks == blocks)):
            sources.spend(heads[-1], path)
            found.append(Statement(tokens, start, blocks))
            if blocks:
                blocks[-1].body.append(found[-1])
            tokens = []
        if token == "{":
            blocks += (found[-1],)
            depths.append(0)
            heads.append(heads[-1] + PARSING + sum(map(len, found[-1].tokens)))
            sources.spend(heads[-1], path)
        elif token == "}" and blocks:
            blocks = blocks[:-1]
            depths.pop()
            heads.pop()
    return found


def is_string(token: str) -> bool:
    return token[0] == '"'


def split_list(tokens: list[str]) -> list[list[str]]:
    """Splits at the commas that are in no bracket."""
    items: list[list[str]] = [[]]
    depth = 0
    for token in tokens:
        depth += (token in ("(", "[")) - (token in (")", "]"))
        if token == "," and not depth:
            items.append([])
        else:
            items[-1].append(token)
    return [item for item in items if item]


def arguments(call: list[str]) -> list[list[str]]:
    """Returns the arguments of a call, with parentheses or without."""
    if call[1:2] not in (["("], ["["]):
        return split_list(call[1:])
    depth = 0
    for end, token in enumerate(call[1:], 1):
        depth += (token in ("(", "[")) - (token in (")", "]"))
        if not depth:
            return split_list(call[2:end])
    return split_list(call[2:])


def named(items: list[list[str]]) -> dict[str, list[str]]:
    """Returns the arguments, or the entries of a map, that have a name."""
    return {item[0].lstrip('"'): item[2:] for item in items if item[2:] and item[1] in (":", "=", "to")}


def tokenize(text: str) -> list[str]:
    return [token for token in _tokens(text) if token != "\n"]


def _tokens(text: str) -> Iterator[str]:
    position = 0
    upcoming = dict.fromkeys(('"', "'", "//", "/*"), -1)
    line_end, last_comment_end = -1, text.rfind("*/")
    while position < len(text):
        for mark, at in upcoming.items():
            if at < position:
                upcoming[mark] = _find(text, mark, position)
        mark = min(upcoming, key=upcoming.__getitem__)
        start = upcoming[mark]
        yield from _code_tokens(text[position:start])
        if mark[0] == "/" and (text[start - 1 : start] == "\\" or (mark == "/*" and start > last_comment_end)):
            position = start + 1  # this is inside one of Groovy's /slashy strings/
            continue
        if mark == "//":
            position = _find(text, "\n", start)
            continue
        if mark == "/*":
            position = _find(text, "*/", start + 2) + 2
        elif text.startswith(mark * 3, start):
            position = _find(text, mark * 3, start + 3) + 3
            yield '"' + text[start + 3 : position - 3]
        elif start < len(text):
            line_end = line_end if line_end > start else _find(text, "\n", start)
            end = _string_end(text, start, line_end)
            position = end + text.startswith(mark, end)
            yield '"' + text[start + 1 : end]
        else:
            return
        yield from "\n" * text.count("\n", start, position)


def _code_tokens(code: str) -> list[str]:
    for mark in _PUNCTUATION:
        code = code.replace(mark, f" {mark} ")
    return ["\n" if token == "\0" else token for token in code.replace("\n", " \0 ").split()]


def _string_end(text: str, start: int, limit: int) -> int:
    """Finds the closing quote. An open string ends with its line, so that an odd quote spoils no more than that."""
    quote = text[start]
    end = min(_find(text, quote, start + 1), limit)
    if "\\" not in text[start:end] and "${" not in text[start:end]:
        return end
    end = start + 1
    while end < limit and text[end] != quote:
        if text.startswith("${", end) and quote == '"':
            end = _find(text, "}", end)
        end += 2 if text.startswith("\\", end) else 1
    return min(end, limit)


def _find(text: str, mark: str, start: int) -> int:
    return position if (position := text.find(mark, start)) >= 0 else len(text)

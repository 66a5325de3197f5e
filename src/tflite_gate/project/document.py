"""From the config's bytes to its YAML nodes.

`import yaml` also loads the constructors, the emitter, `datetime` and a dozen regular expressions, which takes as long
as checking a model. The parts that make nodes need none of those, so they are imported under a package of our own.
"""

from __future__ import annotations

import sys

from tflite_gate.core.errors import GateError
from tflite_gate.core.paths import BACKSLASH_IN_QUOTES
from tflite_gate.core.units import format_size

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

    from yaml import MappingNode, Mark, MarkedYAMLError, Node, ScalarNode, SequenceNode
    from yaml.composer import Composer
    from yaml.parser import Parser
    from yaml.scanner import Scanner

_MOST_BYTES = 1 << 20
_MOST_VALUES = 500_000
_CHARACTERS_A_VALUE = 64
_KEY_CHARACTERS = "abcdefghijklmnopqrstuvwxyz_-0123456789"
_WIDE_SPACES = ("\xa0", "\u202f", "\u3000")


def origin(node: Node) -> str:
    return f"{node.start_mark.name}:{node.start_mark.line + 1}"


def problem(node: Node, message: str) -> GateError:
    return GateError(f"{origin(node)}: {message}")


def compose(content: bytes, name: str) -> Node | None:
    if len(content) > _MOST_BYTES:
        raise GateError(f"{name}:1: the file is larger than {format_size(_MOST_BYTES)}")
    try:
        # This is YAML's own rule. PyYAML's Reader has it too, but imports `re`.
        text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8")
    except UnicodeDecodeError as error:
        number = content.count(b"\n", 0, error.start) + 1
        raise GateError(f"{name}:{number}: the text cannot be read ({error.reason}); save it as UTF-8") from None
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    for number, line in enumerate(text.split("\n"), 1):
        if flaw := _hidden_flaw(line):
            raise GateError(f"{name}:{number}: {flaw}")
    loader = NodeLoader(text, name)
    try:
        document = loader.get_single_node()
        if document and "&" in text:
            _count_values(document, {})
        return document
    except MarkedYAMLError as error:
        number = error.problem_mark.line + 1 if error.problem_mark else 1
        raise GateError(f"{name}:{number}: not valid YAML: {_syntax_problem(error, text)}") from None
    except (ValueError, OverflowError):
        raise GateError(f"{name}:{loader.line + 1}: not valid YAML: an escape that is no character") from None
    except RecursionError:
        raise GateError(f"{name}:1: the YAML is nested too deeply") from None


def load_plain(content: bytes | str) -> Any:
    """Returns another tool's YAML as dicts, lists and text, so `no` and `010` stay as written. Raises ValueError."""
    import yaml

    try:
        loader = yaml.BaseLoader(content)
        if (document := loader.get_single_node()) is None:
            return None
        _count_values(document, {})
        return loader.construct_document(document)
    except (yaml.YAMLError, OverflowError) as error:
        raise ValueError(f"it is not valid YAML: {' '.join(str(error).split())}") from None
    except GateError as error:
        raise ValueError(f"at line {str(error).partition(':')[2]}") from None
    except RecursionError:
        raise ValueError("the YAML is nested too deeply") from None


def _hidden_flaw(line: str) -> str | None:
    """Names a look-alike character from a web page or a Chinese keyboard. YAML would blame another line."""
    rest = line.lstrip(" -")
    after_key = rest.lstrip(_KEY_CHARACTERS)
    if min(line.replace("\t", ""), default=" ") < " ":
        return "the text cannot be read (a control character); save it as UTF-8"
    if rest.startswith("```"):
        return "remove this Markdown fence"
    if after_key != rest and after_key.startswith("\uff1a"):
        return "a full-width colon; type ':' and a space"
    if rest.startswith(_WIDE_SPACES) or (after_key[:1] == ":" and after_key[1:].startswith(_WIDE_SPACES)):
        return "a no-break or full-width space; type plain ones"
    return None


def _count_values(node: Node, counted: dict[int, int | None]) -> int:
    """Counts values with every alias unfolded. `counted` holds None for a node whose count is under way."""
    if isinstance(node.value, str):
        return 1 + len(node.value) // _CHARACTERS_A_VALUE
    if id(node) not in counted:
        counted[id(node)] = None
        children = [it for item in node.value for it in (item if isinstance(item, tuple) else [item])]
        counted[id(node)] = 1 + sum(_count_values(child, counted) for child in children)
    if (total := counted[id(node)]) is None:
        raise problem(node, "this holds an alias of itself")
    if total > _MOST_VALUES:
        raise problem(node, f"the aliases here unfold to more than {_MOST_VALUES:,} values")
    return total


def _syntax_problem(error: MarkedYAMLError, text: str) -> str:
    if "'\\t'" in str(error.problem):
        return "a tab; YAML is indented with spaces"
    if "escape" in str(error.problem):
        return f"{error.problem}; {BACKSLASH_IN_QUOTES}"
    if "alias" in f"{error.context} {error.problem}" and "*" in text:
        return f"{error.problem}; put quotes around a glob that starts with *"
    return " ".join(filter(None, (error.context, error.problem)))


def _part(name: str) -> ModuleType:
    if (alias := f"{__package__}._yaml") not in sys.modules:
        found = next(filter(None, (finder.find_spec("yaml", None) for finder in sys.meta_path)), None)
        if found is None:
            raise ModuleNotFoundError("No module named 'yaml'", name="yaml")
        sys.modules[alias] = type(sys)(alias)
        sys.modules[alias].__path__ = found.submodule_search_locations or []
    return __import__(f"{alias}.{name}", fromlist=["*"])


if not TYPE_CHECKING:
    _nodes, _error = _part("nodes"), _part("error")
    Node, ScalarNode = _nodes.Node, _nodes.ScalarNode
    MappingNode, SequenceNode = _nodes.MappingNode, _nodes.SequenceNode
    Mark, MarkedYAMLError = _error.Mark, _error.MarkedYAMLError
    Scanner, Parser, Composer = _part("scanner").Scanner, _part("parser").Parser, _part("composer").Composer

__all__ = ["MappingNode", "MarkedYAMLError", "Node", "NodeLoader", "ScalarNode", "SequenceNode"]


class NodeLoader(Scanner, Parser, Composer):
    """It is its own reader, and resolves no tags. The text has no control characters, and its lines end in LF."""

    encoding = None

    def __init__(self, text: str, name: str) -> None:
        self._text, self._name = f"{text}\0", name
        self.index = self.line = self.column = 0
        for part in (Scanner, Parser, Composer):
            part.__init__(self)

    def peek(self, ahead: int = 0) -> str:
        return self._text[self.index + ahead : self.index + ahead + 1] or "\0"

    def prefix(self, length: int = 1) -> str:
        return self._text[self.index : self.index + length]

    def forward(self, length: int = 1) -> None:
        for character in self.prefix(length):
            is_break = character in "\n\x85\u2028\u2029"
            self.line, self.column = (self.line + 1, 0) if is_break else (self.line, self.column + 1)
        self.index += length

    def get_mark(self) -> Mark:
        return Mark(self._name, self.index, self.line, self.column, None, 0)

    def resolve(self, *_: object) -> None:
        pass

    descend_resolver = ascend_resolver = resolve

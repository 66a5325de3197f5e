"""What a project's own files say of the product that it ships, and where they say it."""

from __future__ import annotations

import os
from itertools import islice

from tflite_gate.core.errors import GateError
from tflite_gate.core.paths import display_path, escape_glob
from tflite_gate.core.records import Record
from tflite_gate.core.text import source_text
from tflite_gate.core.units import MIB, format_size

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any, TypeVar

    from tflite_gate.project.tree import Tree

    T = TypeVar("T")

# Work is counted in characters that are copied or scanned. Parsing one costs more, and searching past one far less.
PARSING, PARSING_YAML, STEP = 16, 128, 64
_MOST_WORK = 64 * MIB
_SEARCHED_PER_UNIT = 64
_LARGEST_SCRIPT = MIB
_OPENING = 4096
_MOST_ITEMS = 512
_INSTEAD = "name the model's `targets` in place of `build_files`"


class Fact(Record):
    """A value, with the place that gives it. `words` says it for the user, such as `tensorflow-lite 2.14.0`."""

    value: Any
    words: str
    path: str
    line: int = 0

    @property
    def origin(self) -> str:
        return f"{display_path(self.path)}:{self.line}" if self.line else display_path(self.path)

    def __str__(self) -> str:
        return f"{self.words} ({self.origin})"


class Product(Record):
    """One app or firmware image. `target` holds the name of a built-in target.

    `traits` change that target, by the names of its fields. `packages` are the (name, version) pairs of the libraries
    that a firmware's build asks for, and `macros` the (name, value) pairs of its -D flags. Each of `unknowns` holds the
    name of a field that could not be worked out, or `target`, and its words say why.
    """

    target: Fact
    traits: dict[str, Fact] = {}
    packages: list[Fact] = []
    unknowns: list[Fact] = []
    macros: list[Fact] = []


class Sources:
    """Reads a project's files as text. `consulted` gathers each path and glob that was asked for, even in vain.

    A few lines of variables or includes can unfold without end, so readers `spend` their work from an allowance.
    """

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._texts: dict[str, str | None] = {}
        self.consulted: set[str] = set()
        self._allowance = _MOST_WORK

    def text(self, path: str) -> str | None:
        """Returns a file with LF line ends and one character for each byte, or None if there is no such file."""
        if (path := os.path.normpath(path)) not in self._texts and _can_name_a_file(path):
            self.consulted.add(path)
            self._tree.fetch([path])
            self._texts[path] = _read(path)
        return self._texts.get(path)

    def script(self, path: str, cost: int = PARSING) -> str:
        """Returns a file that is to be parsed whole, at this cost for each character. One that is absent is empty."""
        if len(text := self.text(path) or "") > _LARGEST_SCRIPT:
            raise GateError(f"{display_path(path)} is larger than {format_size(_LARGEST_SCRIPT)}; {_INSTEAD}")
        self.spend(_OPENING + cost * len(text), path)
        return text

    def glob(self, folder: str, pattern: str) -> list[str]:
        if not _can_name_a_file(path := os.path.join(escape_glob(folder), pattern)):
            return []
        self.consulted.add(path)
        return self._tree.glob(folder, pattern)

    def spend(self, work: int, path: str) -> None:
        self._allowance -= work
        if self._allowance < 0:
            self.renew_allowance()
            raise GateError(f"{display_path(path)} unfolds to more text than the gate reads for one build; {_INSTEAD}")

    def spend_on_search(self, characters: int, path: str) -> None:
        self.spend(characters // _SEARCHED_PER_UNIT, path)

    def renew_allowance(self) -> None:
        self._allowance = _MOST_WORK


def at_most(items: Iterable[T], noun: str, path: str) -> list[T]:
    """Returns what a build file lists. Each is held against all the others, or becomes a target to judge."""
    if len(listed := list(islice(items, _MOST_ITEMS + 1))) > _MOST_ITEMS:
        raise GateError(f"{display_path(path)} names more than {_MOST_ITEMS} {noun}; {_INSTEAD}")
    return listed


def _can_name_a_file(path: str) -> bool:
    """An escape in a build file can put any character into a path."""
    try:
        return 0 not in os.fsencode(path)
    except UnicodeEncodeError:
        return False


def _read(path: str) -> str | None:
    if not os.path.isfile(path):  # a link may lead to a pipe or a device, which never ends
        return None
    try:
        with open(path, "rb", buffering=0) as file:
            return source_text(file.read())
    except (OSError, GateError) as error:
        raise GateError(f"cannot read {display_path(path)}: {getattr(error, 'strerror', error)}") from None

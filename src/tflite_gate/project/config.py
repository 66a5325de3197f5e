"""A folder of models, with or without a config."""

from __future__ import annotations

import os

from tflite_gate.core.paths import relative_path
from tflite_gate.core.records import Record
from tflite_gate.project.settings import Settings, Tolerance

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Any

    from tflite_gate.targets.target import Target

CONFIG_NAMES = (".tflite-gate.yaml", ".tflite-gate.yml")
GOLDENS_FOLDER = "tflite-goldens"
BACKSLASH_IN_QUOTES = "in double quotes a backslash starts an escape, so write paths with forward slashes"


class ModelEntry(Record):
    """One item of `models:`. `pattern` is relative to the root, and `origin` is its `file:line`."""

    pattern: str
    origin: str
    values: dict[str, Any] = {}

    @property
    def is_glob(self) -> bool:
        return any(character in self.pattern for character in "*?[")

    @property
    def glob(self) -> str:
        """The pattern, with its .tflite in either case."""
        stem, suffix = self.pattern[:-7], self.pattern[-7:]
        return f"{stem}.[tT][fF][lL][iI][tT][eE]" if self.is_glob and suffix.lower() == ".tflite" else self.pattern

    def matches(self, relative_path: str) -> bool:
        if relative_path == self.pattern:
            return True
        return self.is_glob and _glob_matches(self.glob.split("/"), relative_path.split("/"))


class Project(Record):
    root: str
    config: str | None = None
    goldens: str = GOLDENS_FOLDER
    targets: dict[str, Target] = {}
    defaults: dict[str, Any] = {}
    entries: list[ModelEntry] = []

    def relative(self, path: str) -> str:
        """A path as the config and the goldens spell it: from the root, with forward slashes."""
        return relative_path(path, self.root).replace(os.sep, "/")

    def absolute(self, relative_path: str) -> str:
        return os.path.normpath(os.path.join(self.root, relative_path))

    def settings(self, path: str) -> Settings:
        """The defaults, then each entry that matches the model, with later ones winning."""
        relative_path = self.relative(path)
        merged = dict(self.defaults)
        for entry in self.entries:
            if entry.matches(relative_path):
                merged |= {key: _merge(merged.get(key), value) for key, value in entry.values.items()}
        return Settings(**merged)


def _merge(old: Any, new: Any) -> Any:
    if isinstance(old, Tolerance):
        return new.over(old)
    return old | new if isinstance(old, dict) and isinstance(new, dict) else new


def _glob_matches(pattern: Sequence[str], path: Sequence[str]) -> bool:
    from fnmatch import fnmatch

    if not pattern or not path:
        return not pattern and not path
    if pattern[0] == "**":
        return len(pattern) == 1 or any(_glob_matches(pattern[1:], path[n:]) for n in range(len(path)))
    return fnmatch(path[0], pattern[0]) and _glob_matches(pattern[1:], path[1:])


def find_config(folder: str) -> str | None:
    """The nearest config in `folder` or above it, within the same Git repository."""
    for parent in _parents(folder):
        for name in CONFIG_NAMES:
            if os.path.isfile(path := os.path.join(parent, name)):
                return path
        if _is_repository(parent):
            break
    return None


def find_root(folder: str) -> str:
    """The root of a project with no config: its Git repository's, else the folder itself."""
    return next(filter(_is_repository, _parents(folder)), os.path.abspath(folder))


def _is_repository(folder: str) -> bool:
    return os.path.exists(os.path.join(folder, ".git"))


def _parents(folder: str) -> Iterator[str]:
    folder, last = os.path.abspath(folder), None
    while folder != last:
        yield folder
        folder, last = os.path.dirname(folder), folder

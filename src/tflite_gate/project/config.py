"""A folder of models, with or without a config, and which config judges which file."""

from __future__ import annotations

import os

from tflite_gate.core.errors import GateError
from tflite_gate.core.paths import covers, display_path, git_name, glob_matches, is_glob, is_hidden_from, is_within
from tflite_gate.core.records import Record
from tflite_gate.model.files import is_tflite
from tflite_gate.project.keys import build, merge
from tflite_gate.project.settings import Settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any

    from tflite_gate.core.findings import Rules
    from tflite_gate.targets.target import Target

CONFIG_NAMES = (".tflite-gate.yaml", ".tflite-gate.yml")
GOLDENS_FOLDER = "tflite-goldens"
BACKSLASH_IN_QUOTES = "in double quotes a backslash starts an escape, so write paths with forward slashes"


class ModelEntry(Record):
    """One item of `models:`. `pattern` is relative to the root, `origin` is its `file:line`, and `values` its keys."""

    pattern: str
    origin: str
    values: dict[str, Any] = {}

    @property
    def glob(self) -> str:
        """The pattern, with its .tflite in either case."""
        stem, suffix = self.pattern[:-7], self.pattern[-7:]
        return (
            f"{stem}.[tT][fF][lL][iI][tT][eE]"
            if is_glob(self.pattern) and suffix.lower() == ".tflite"
            else self.pattern
        )

    def matches(self, name: str) -> bool:
        return name == self.pattern or (is_glob(self.pattern) and glob_matches(self.glob, name))


class Project(Record):
    root: str
    config: str | None = None
    goldens: str = GOLDENS_FOLDER
    targets: dict[str, Target] = {}
    defaults: dict[str, Any] = {}
    entries: list[ModelEntry] = []
    exclude: tuple[str, ...] = ()

    def relative(self, path: str) -> str:
        """Returns a path as the config and the goldens spell it: from the root, with forward slashes."""
        return git_name(path, self.root)

    def absolute(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.root, name))

    def lists(self, path: str) -> bool:
        """Tells whether an item of `models:` brings a file into a run."""
        name = self.relative(path)
        return any(entry.matches(name) and not is_hidden_from(entry.pattern, name) for entry in self.entries)

    def excludes(self, path: str) -> bool:
        return any(covers(pattern, self.relative(path)) for pattern in self.exclude)

    def _layers(self, path: str) -> list[dict[str, Any]]:
        """Returns the keys of `defaults`, and then those of each item of `models:` that matches a file."""
        name = self.relative(path)
        return [self.defaults, *(entry.values for entry in self.entries if entry.matches(name))]

    def default_settings(self) -> Settings:
        return _merged([self.defaults], validate=False)

    def entry_settings(self) -> list[Settings]:
        """Returns the settings of each item of `models:`, whether or not it matches a file."""
        return [_merged(self._layers(self.absolute(entry.pattern)), validate=False) for entry in self.entries]

    def settings(self, path: str) -> Settings:
        """Returns a model's settings. Raises GateError if keys conflict, which only shows once all are merged."""
        try:
            return _merged(self._layers(path), validate=True)
        except GateError as error:
            raise GateError(f"{error} (in the settings of {self.relative(path)})") from None

    def __hash__(self) -> int:
        return hash((self.root, self.config))


def _merged(layers: list[dict[str, Any]], validate: bool) -> Settings:
    merged: dict[str, Any] = {}
    for layer in layers:
        merged = merge(merged, layer)
    return build(merged, validate) or Settings()


def find_config(folder: str) -> str | None:
    """Returns the nearest config in `folder` or above it, within the same Git repository."""
    return next(configs_above(folder), None)


def configs_above(folder: str, exists: Callable[[str], bool] = os.path.isfile) -> Iterator[str]:
    """Yields the configs in `folder` and above it, within the same Git repository, the nearest first."""
    for parent in _parents(folder):
        if config := next(filter(exists, (os.path.join(parent, name) for name in CONFIG_NAMES)), None):
            yield config
        if _is_repository(parent):
            break


def find_root(folder: str) -> str:
    """Returns the root of a project with no config: its Git repository's, else the folder itself."""
    return next(filter(_is_repository, _parents(folder)), os.path.abspath(folder))


def _is_repository(folder: str) -> bool:
    return os.path.exists(os.path.join(folder, ".git"))


def _parents(folder: str) -> Iterator[str]:
    folder, last = os.path.abspath(folder), None
    while folder != last:
        yield folder
        folder, last = os.path.dirname(folder), folder


class Projects:
    """The configs that a run from `folder` can see. If the command named one, that is the only one."""

    def __init__(self, rules: Rules, named: str | None = None, folder: str = os.curdir) -> None:
        self.rules = rules
        self.named = named
        self._folder = os.path.abspath(folder)
        self._loaded: dict[str, Project] = {}
        self._configs: dict[str, list[str]] = {}

    def current(self) -> Project:
        """Returns the project that the run starts in, which may have no config."""
        return self.load(config) if (config := self._current_config()) else Project(find_root(self._folder))

    def nearest(self, path: str) -> Project:
        return self.around(path)[0]

    def around(self, path: str) -> list[Project]:
        """Returns the projects that a file lies in, from the nearest out to the current one."""
        own = self._current_config()
        configs = [] if self.named else self._configs_above(os.path.dirname(os.path.abspath(path)))
        if configs and not is_within(os.path.abspath(path), os.path.dirname(own) if own else find_root(self._folder)):
            return [self.load(configs[0])]
        inner = configs[: configs.index(own)] if own in configs else configs
        return [*map(self.load, inner), self.current()]

    def judges(self, path: str) -> list[Project]:
        """Returns the projects that take a file when a command names no model.

        Every config that lists it does. A project that lists nothing takes all its .tflite files, and leaves those
        below another config to that config's defaults.
        """
        around = self.around(path)
        judges = [project for project in around if project.lists(path)]
        takers = [it for it in around if not it.entries and is_within(os.path.abspath(path), it.root)]
        if is_tflite(path) and takers and (not judges or takers[0] is around[0]):
            judges.insert(0, around[0])
        return [project for project in judges if not self.excludes(path, project)]

    def excludes(self, path: str, project: Project) -> bool:
        """Tells whether the project's `exclude`, or that of a project around it, covers a file."""
        return any(it.excludes(path) for it in (project, *(self.around(project.config) if project.config else ())))

    def nested(self, files: Iterable[str], outer: Project) -> list[Project]:
        """Returns the projects whose configs are among the files, below `outer` and not excluded."""
        folders = {os.path.dirname(path) for path in files if os.path.basename(path) in CONFIG_NAMES} - {outer.root}
        projects = [outer]
        for folder in () if self.named else sorted(folders):
            config = next(iter(self._configs_above(folder)), "")
            is_inside = is_within(folder, outer.root) and os.path.dirname(config) == folder
            if is_inside and not any(it.excludes(config) for it in projects):
                try:
                    projects.append(self.load(config))
                except GateError as error:
                    raise GateError(f"{error} (if this config is not in use, put it under `exclude:`)") from None
        return projects[1:]

    def is_config(self, path: str) -> bool:
        is_named = self.named is not None and os.path.abspath(path) == os.path.abspath(self.named)
        return is_named or os.path.basename(path) in CONFIG_NAMES

    def load(self, config: str) -> Project:
        """Raises GateError on a config that is not valid."""
        if (key := os.path.abspath(config)) not in self._loaded:
            from tflite_gate.project.loader import parse_project

            name, content = self._read(key)
            self._loaded[key] = parse_project(content, key, name, self.rules)
        return self._loaded[key]

    def _read(self, config: str) -> tuple[str, bytes]:
        """Returns what messages call the config, and its content."""
        try:
            with open(config, "rb") as file:
                return display_path(config), file.read()
        except OSError as error:
            raise GateError(f"cannot read the config {display_path(config)}: {error.strerror}") from None

    def _exists(self, path: str) -> bool:
        return os.path.isfile(path)

    def _current_config(self) -> str | None:
        return self.named or next(iter(self._configs_above(self._folder)), None)

    def _configs_above(self, folder: str) -> list[str]:
        if folder not in self._configs:
            self._configs[folder] = list(configs_above(folder, self._exists))
        return self._configs[folder]

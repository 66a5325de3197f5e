"""From a command's paths to the files to judge, each with its project and settings."""

from __future__ import annotations

import os

from tflite_gate.checks import all_rules
from tflite_gate.core.errors import GateError
from tflite_gate.core.paths import relative_path
from tflite_gate.core.records import Record
from tflite_gate.project.config import BACKSLASH_IN_QUOTES, CONFIG_NAMES, Project, find_config, find_root
from tflite_gate.targets import find_target

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Any, Protocol

    from tflite_gate.core.findings import Finding
    from tflite_gate.core.measurements import Shard
    from tflite_gate.core.report import Report
    from tflite_gate.project.config import ModelEntry
    from tflite_gate.project.job import Candidate
    from tflite_gate.project.settings import Settings

    class Comparison(Protocol):
        """What `--base` adds to a run."""

        def compare(self, candidate: Candidate, is_static: bool) -> None: ...

        def conclude(self, report: Report, scope: Scope) -> None: ...


class NoMatch(GateError):
    """An item of `models:` matches no file."""


class Job(Record):
    """`path` is as the user gave it."""

    path: str
    project: Project
    settings: Settings


class Scope(Record):
    """`jobs` are those of `all_jobs` that `--changed-since` and `--shard` leave. `notes` say what they did."""

    all_jobs: Sequence[Job]
    jobs: Sequence[Job]
    shard: Shard | None = None
    baseline: Comparison | None = None
    notes: list[Finding] = []

    @classmethod
    def of(cls, jobs: Sequence[Job]) -> Scope:
        return cls(jobs, jobs)

    @property
    def is_first(self) -> bool:
        """What belongs to no model is the first shard's, so that a merged report has it once."""
        return self.shard is None or self.shard.index == 1


def select(paths: Sequence[str], config: str | None = None, **overrides: Any) -> list[Job]:
    """Each path is a model, a folder of models, or a config, which stands for its models.

    `overrides` are the settings from the command line; empty ones are left to the config.
    """
    projects = Projects(config)
    chosen = {key: value for key, value in overrides.items() if value}
    jobs: dict[str, Job] = {}
    for path, project in _expand(paths, projects):
        job = Job(path, project, project.settings(path).replace(**chosen))
        for name in job.settings.targets:
            find_target(name, project.targets)
        jobs.setdefault(os.path.abspath(path), job)
    return list(jobs.values())


class Projects:
    """A file belongs to the config that was named, else to the nearest one, else to the current project."""

    def __init__(self, config: str | None) -> None:
        self._named = config
        self._loaded: dict[str, Project] = {}

    def current(self) -> Project:
        config = self._named or find_config(os.curdir)
        return self.load(config) if config else Project(find_root(os.curdir))

    def of(self, path: str) -> Project:
        config = self._named or find_config(os.path.dirname(os.path.abspath(path)))
        return self.load(config) if config else self.current()

    def load(self, config: str) -> Project:
        from tflite_gate.project.loader import load_project

        key = os.path.abspath(config)
        if key not in self._loaded:
            self._loaded[key] = load_project(config, all_rules)
        return self._loaded[key]

    def is_config(self, path: str) -> bool:
        is_named = self._named is not None and os.path.abspath(path) == os.path.abspath(self._named)
        return is_named or os.path.basename(path) in CONFIG_NAMES


def _expand(paths: Sequence[str], projects: Projects) -> Iterator[tuple[str, Project]]:
    if not paths:
        project = projects.current()
        yield from ((model, project) for model in _project_models(project))
    # Files first, so that a model that was named keeps the user's spelling of its path.
    for path in sorted(paths, key=projects.is_config):
        if projects.is_config(path):
            project = projects.load(path)
            yield from ((model, project) for model in _project_models(project))
        elif os.path.isdir(path):
            yield from ((model, projects.of(model)) for model in _models_below(path))
        else:
            project = projects.of(path)
            yield path, project
            yield from ((model, project) for model in _models_that_rest_on(path, project))


def _project_models(project: Project) -> list[str]:
    if not project.entries:
        return _models_below(relative_path(project.root))
    return [model for entry in project.entries for model in _entry_models(project, entry)]


def _entry_models(project: Project, entry: ModelEntry) -> list[str]:
    if os.path.isfile(literal := project.absolute(entry.pattern)):
        return [relative_path(literal)]
    from glob import glob

    matches = map(project.absolute, sorted(glob(entry.glob, root_dir=project.root, recursive=True)))
    goldens = project.absolute(project.goldens) + os.sep
    if models := [relative_path(path) for path in matches if os.path.isfile(path) and not path.startswith(goldens)]:
        return models
    raise NoMatch(f"{entry.origin}: '{entry.pattern}' matches no file{_why_no_match(project, entry.pattern)}")


def _why_no_match(project: Project, pattern: str) -> str:
    from tflite_gate.project.discovery import find_models

    if os.path.isdir(project.absolute(pattern)):
        return f"; for a folder's models write {pattern}/*.tflite"
    if pattern.startswith(("\u201c", "\u2018")):
        return "; it has curly quotes, so type plain ones"
    if min(pattern, default=" ") < " ":
        return f"; {BACKSLASH_IN_QUOTES}"
    names = map(project.relative, find_models(project.root))
    return next((f"; the case differs from '{name}'" for name in names if name.lower() == pattern.lower()), "")


def _models_below(folder: str) -> list[str]:
    from tflite_gate.project.discovery import find_models

    if models := find_models(folder):
        return models
    raise GateError(
        f"found no .tflite file in {os.path.abspath(folder)}; name a model, or list it in the config "
        "(`tflite-gate init` also finds C arrays)"
    )


def _models_that_rest_on(path: str, project: Project) -> Iterator[str]:
    """A changed resolver can break the models that it serves, and a changed model its C array."""
    path = os.path.abspath(path)
    for entry in project.entries:
        values = project.defaults | entry.values
        if path in (values.get("resolver"), values.get("source")):
            yield from _entry_models(project, entry)

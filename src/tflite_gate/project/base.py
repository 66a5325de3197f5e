"""The work tree beside the commit that its branch began at."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path

from tflite_gate.checks import all_rules
from tflite_gate.core.errors import GateError
from tflite_gate.core.paths import relative_path
from tflite_gate.project.config import CONFIG_NAMES, Project
from tflite_gate.project.discovery import is_tflite
from tflite_gate.project.git import find_commit, git, merge_base, repository_root, split_paths
from tflite_gate.project.loader import parse_project
from tflite_gate.project.trees import Commit


class Base:
    """`config` is the one that the command named, if any. `problem` is why `commit` is not the merge base."""

    def __init__(self, revision: str, config: str | None) -> None:
        root = repository_root()
        commit = find_commit(revision, root)
        self.problem: str | None = None
        try:
            commit = merge_base(commit, root)
        except GateError as error:
            self.problem = str(error)
        self.revision = revision
        self.commit = Commit(commit, root)
        self._config = config
        self._projects: dict[str, Project] = {}

    @cached_property
    def changes(self) -> dict[str, str]:
        """Git's letter for each name that differs, committed or not. A rename is a deletion and an addition."""
        fields = self._diff("--no-renames")
        return dict(zip(fields[1::2], fields[::2], strict=True))

    @cached_property
    def deleted(self) -> list[str]:
        return [name for name, letter in self.changes.items() if letter == "D"]

    def is_unchanged(self, name: str) -> bool:
        """False too for what Git does not track, since nothing says what that was before."""
        if name in self.commit.modes:
            return name not in self.changes
        folder = name.rpartition("/")[0]  # a submodule, or a link to a folder
        return bool(folder) and self.is_unchanged(folder)

    def is_same_file(self, path: str) -> bool:
        """Whether Git vouches for the content, which it does not through a link."""
        name = self.commit.name_of(path)
        return name in self.commit.modes and name not in self.changes and not os.path.islink(path)

    def former_path(self, path: str) -> str:
        """Where a file was before it was renamed, if it was."""
        name = self.commit.name_of(path)
        if name in self.commit.modes or not self.deleted or name not in self._renames:
            return path
        return relative_path(os.path.join(self.commit.root, self._renames[name]))

    def was_renamed(self, name: str) -> bool:
        return name in self._renames.values()

    def project_of(self, path: str) -> Project:
        """The project that a model was in, found as `selection` finds it now. Raises GateError on a bad config."""
        if self._config:
            places = [self.former_path(self._config)]
        else:
            starts = (Path(os.path.abspath(path)).parent, Path.cwd())
            folders = (folder for start in starts for folder in (start, *start.parents))
            places = [str(folder / name) for folder in folders for name in CONFIG_NAMES]
        config = next(filter(self.commit.has, places), None)
        if config is None and self._config and self.commit.name_of(self._config) not in self.changes:
            raise GateError(f"Git does not track the config {self._config}")
        return self.load(config) if config else Project(self.commit.root)

    def load(self, config: str) -> Project:
        if (key := os.path.abspath(config)) not in self._projects:
            content = self.commit.read(config) or b""
            self._projects[key] = parse_project(content, config, f"{self.revision}:{relative_path(config)}", all_rules)
        return self._projects[key]

    @cached_property
    def _renames(self) -> dict[str, str]:
        fields = self._diff("--find-renames", "--diff-filter=R")
        return dict(zip(fields[2::3], fields[1::3], strict=True))

    def _diff(self, *options: str) -> list[str]:
        fixed = ("--name-status", "-z", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none")
        return split_paths(git("diff", *fixed, *options, self.commit.id, "--", cwd=self.commit.root))


def is_listed(project: Project, path: str) -> bool:
    """Whether a command that names no model takes this one."""
    name = project.relative(path)
    if project.entries:
        return any(entry.matches(name) for entry in project.entries)
    return is_tflite(name) and not name.startswith("../")

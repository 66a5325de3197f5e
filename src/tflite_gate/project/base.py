"""The work tree beside the commit that its branch began at."""

from __future__ import annotations

import os
from functools import cached_property

from tflite_gate.core.errors import GateError
from tflite_gate.core.paths import display_path
from tflite_gate.core.units import format_revision
from tflite_gate.model.files import StoredModel, is_c_source, stored_models
from tflite_gate.project import dvc
from tflite_gate.project.commit import Commit
from tflite_gate.project.config import Project
from tflite_gate.project.git import find_commit, git, merge_base, split_paths
from tflite_gate.project.job import CannotCompare, Job, OldVersion
from tflite_gate.project.projects import Projects


class Base:
    """`problem` is why `commit` is the revision itself, and not the merge base. `projects` are those at `commit`."""

    def __init__(self, revision: str, root: str, now: Projects, is_merged: bool = True) -> None:
        commit = find_commit(revision, root)
        self.problem: str | None = None
        try:
            commit = merge_base(commit, root) if is_merged else commit
        except GateError as error:
            self.problem = str(error)
        self.revision = revision
        self.commit = Commit(commit, root)
        self.projects = _OldProjects(self, now)
        self._records = dvc.Records()

    @cached_property
    def changes(self) -> dict[str, str]:
        """Git's letter for each name that differs, committed or not. A rename is a deletion and an addition."""
        fields = self._diff("--no-renames")
        return dict(zip(fields[1::2], fields[::2], strict=True))

    @cached_property
    def deleted(self) -> list[str]:
        return [name for name, letter in self.changes.items() if letter == "D"]

    def is_unchanged(self, name: str) -> bool:
        """False too for what neither Git nor DVC tracks, since nothing says what that was before."""
        if self._is_unchanged_in_git(name):
            return True
        path = os.path.join(self.commit.root, name)
        output = None if name in self.commit.entries else self._records.holding(path)
        return bool(
            output and self._is_unchanged_in_git(self.commit.name_of(output.record)) and self._records.matches(path)
        )

    def _is_unchanged_in_git(self, name: str) -> bool:
        if name in self.commit.entries:
            return name not in self.changes
        folder = name.rpartition("/")[0]  # a submodule, or a link to a folder
        return bool(folder) and self._is_unchanged_in_git(folder)

    def is_same_file(self, path: str) -> bool:
        """Whether Git vouches for the content, which it does not through a link."""
        name = self.commit.name_of(path)
        return name in self.commit.entries and name not in self.changes and not os.path.islink(path)

    def former_path(self, path: str) -> str:
        """Where a file was before it was renamed, if it was."""
        name = self.commit.name_of(path)
        if name in self.commit.entries or not self.deleted:
            return path
        former = self._renames.get(name) or dvc.namesake(self._renames.get(dvc.record_named_for(name), ""))
        return display_path(os.path.join(self.commit.root, former)) if former else path

    def present_path(self, path: str) -> str:
        """Returns where a file is now, if it was renamed."""
        name = self.commit.name_of(path)
        renamed = (now for now, before in self._renames.items() if before == name) if name in self.deleted else ()
        return next((os.path.join(self.commit.root, now) for now in renamed), path)

    def was_renamed(self, name: str) -> bool:
        return name in self._renames.values()

    def project_of(self, job: Job) -> Project:
        """Returns the project that judged a model: its present one, if that did. Raises GateError on a bad config."""
        path = self.former_path(job.path)
        judges = self.projects.judges(path) or [self.projects.nearest(path)]
        return next((project for project in judges if project.root == job.project.root), judges[0])

    def old_version(self, job: Job) -> OldVersion:
        path = job.path

        def read() -> list[StoredModel]:
            # A C source may include a header that has changed.
            if not is_c_source(path) and self.is_same_file(path):
                return stored_models(path)
            return models_at(self.commit, self.former_path(path))

        return OldVersion(
            format_revision(self.revision),
            read,
            self.commit,
            lambda: self.project_of(job).settings(self.former_path(path)),
        )

    @cached_property
    def _renames(self) -> dict[str, str]:
        fields = self._diff("--find-renames", "--diff-filter=R")
        return dict(zip(fields[2::3], fields[1::3], strict=True))

    def _diff(self, *options: str) -> list[str]:
        fixed = ("--name-status", "-z", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none")
        return split_paths(git("diff", *fixed, *options, self.commit.id, "--", cwd=self.commit.root))


def models_at(commit: Commit, path: str) -> list[StoredModel]:
    """Returns a file's models at a commit, and none if the file is new. Raises CannotCompare if that is unknown."""
    if (models := commit.models(path)) or commit.has(path):
        return models
    name = commit.name_of(path)
    if name.startswith("../"):
        raise CannotCompare("the file lies outside the repository")
    if name in commit.entries:
        raise CannotCompare("the file was a link to one that Git does not track")
    if output := commit.records.holding(path):
        try:
            content = commit.records.content(output, path, commit.id)
        except GateError as error:
            raise CannotCompare(str(error)) from None
        return [] if content is None else commit.models(path, content)
    if dvc.Records().holding(path):  # DVC did not track it then
        return []
    try:
        commit.git("check-ignore", "--quiet", "--", name)
    except GateError:  # which is Git's answer for a file that it does not ignore
        return []
    raise CannotCompare("Git ignores the file")


class _OldProjects(Projects):
    """The configs of the base commit, read as if they lay in the work tree."""

    def __init__(self, base: Base, now: Projects) -> None:
        named = now.named and base.former_path(now.named)
        is_new = named and not base.commit.has(named) and base.commit.name_of(named) in base.changes
        super().__init__(now.rules, None if is_new else named)
        self._base = base
        self._has_configs = not is_new

    def _read(self, config: str) -> tuple[str, bytes]:
        if (content := self._base.commit.read(config)) is None:
            raise GateError(f"Git does not track the config {display_path(config)}")
        return f"{self._base.revision}:{display_path(config)}", content

    def _exists(self, path: str) -> bool:
        return self._has_configs and self._base.commit.has(path)

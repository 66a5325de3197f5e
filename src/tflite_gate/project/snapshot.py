"""Judging what Git holds, not what lies in the work tree: the staged files, or a commit's."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tflite_gate.core.errors import GateError
from tflite_gate.core.paths import relative_path
from tflite_gate.model.files import is_c_source
from tflite_gate.project.config import CONFIG_NAMES, ModelEntry, Project
from tflite_gate.project.discovery import is_tflite, may_be_model
from tflite_gate.project.git import git, split_paths
from tflite_gate.project.layout import MANIFEST
from tflite_gate.project.selection import NoMatch, Projects
from tflite_gate.project.trees import Export

_BUILT_ON = {"resolver", "source"}


@contextmanager
def staged(config: str | None) -> Iterator[tuple[list[str], str | None]]:
    """Enters a copy of what the staged changes need, and gives the changed paths and the config within it."""
    root = _repository_root()
    config = config and _within(root, config)
    changed = [path for path in _staged_paths(root, "ACMT") if may_be_model(path) or _is_config(path, config)]
    removed = [path for path in _staged_paths(root, "D") if may_be_model(path)]
    if not changed and not removed:
        yield [], None
        return
    with _entered(root, None) as export:
        export.write(path for path in export.paths if _is_config(path, config) or os.path.basename(path) == MANIFEST)
        export.write(changed)
        # A repository may hold gigabytes of models, so each is written only if a check can reach it.
        folders = {os.path.dirname(path) for path in changed if is_c_source(path)}
        export.write(path for path in export.paths if is_tflite(path) and os.path.dirname(path) in folders)
        projects = Projects(config)
        for path in changed:
            project = projects.load(path) if _is_config(path, config) else projects.of(path)
            export.write(_static_needs(project, export.paths, everything=_is_config(path, config)))
        for path in removed:
            _refuse_if_listed(path, projects.of(path), export.paths)
        try:
            yield changed, config
        except NoMatch as error:
            raise GateError(f"{error}. Only staged files count here: `git add` the model") from None


@contextmanager
def at_revision(revision: str) -> Iterator[None]:
    """Enters the same folder within a copy of a commit."""
    root = _repository_root()
    folder = _within(root, os.curdir)
    with _entered(root, revision) as export:
        export.write(export.paths)
        os.makedirs(folder, exist_ok=True)
        os.chdir(folder)
        yield


@contextmanager
def _entered(root: str, revision: str | None) -> Iterator[Export]:
    start = os.getcwd()
    with tempfile.TemporaryDirectory(prefix="tflite-gate-") as temporary:
        environment = {}
        if revision:
            environment["GIT_INDEX_FILE"] = os.path.join(temporary, "index")
            git("read-tree", "--end-of-options", revision, cwd=root, env=environment)
        folder = os.path.join(os.path.realpath(temporary), "tree")
        export = Export(root, folder, environment)
        os.chdir(folder)
        try:
            yield export
        finally:
            os.chdir(start)


def _static_needs(project: Project, paths: Sequence[str], everything: bool) -> Iterator[str]:
    """The files that a config names, and of its models all, or those that are built on another file."""
    groups = [project.defaults, *(entry.values for entry in project.entries)]
    files = (values.get(key) for values in groups for key in (*_BUILT_ON, "class_names"))
    named = {relative_path(file).replace(os.sep, "/") for file in files if isinstance(file, str)}
    entries = [
        entry for entry in project.entries if everything or _BUILT_ON & (project.defaults | entry.values).keys()
    ] or ([ModelEntry("**/*.tflite", "")] if everything else [])
    for path in paths:
        name = project.relative(path)
        # A pattern that goes on below a file passes through a link to a folder.
        if path in named or any(it.matches(name) or it.pattern.startswith(f"{name}/") for it in entries):
            yield path


def _refuse_if_listed(removed: str, project: Project, remaining: Sequence[str]) -> None:
    for entry in project.entries:
        names = map(project.relative, remaining)
        if entry.matches(project.relative(removed)) and not any(map(entry.matches, names)):
            raise GateError(f"{entry.origin}: this commit removes {removed}, which the config still lists")


def _staged_paths(root: str, kinds: str) -> list[str]:
    return split_paths(git("diff", "--cached", "--name-only", "--no-renames", "-z", f"--diff-filter={kinds}", cwd=root))


def _repository_root() -> str:
    return os.fsdecode(git("rev-parse", "--show-toplevel")).strip()


def _within(root: str, path: str) -> str:
    relative = relative_path(os.path.realpath(path), root).replace(os.sep, "/")
    if relative.startswith("../"):
        raise GateError(f"{path} is outside the repository")
    return relative


def _is_config(path: str, named: str | None) -> bool:
    return path == named if named else os.path.basename(path) in CONFIG_NAMES

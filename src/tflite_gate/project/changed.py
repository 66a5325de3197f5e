"""Which models a change can have affected. In doubt, a model counts."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import cache
from glob import escape, glob

from tflite_gate.core.errors import GateError
from tflite_gate.project.base import Base, is_listed
from tflite_gate.project.config import ModelEntry, Project
from tflite_gate.project.dependencies import named_paths, needs
from tflite_gate.project.selection import Job
from tflite_gate.targets import find_target


def changed_jobs(jobs: Sequence[Job], base: Base) -> list[Job]:
    files = cache(_files)  # models share their datasets

    @cache
    def has_changed(source: str) -> bool:
        return any(deleted_from(source, base)) or _holds_a_change(files(source), base)

    def is_affected(job: Job) -> bool:
        # A path that leads nowhere is for the run to report.
        lacks_files = not all(map(files, named_paths(job)))
        return lacks_files or any(map(has_changed, needs(job))) or _is_configured_anew(job, base)

    return list(filter(is_affected, jobs))


def deleted_from(source: str, base: Base) -> Iterator[str]:
    """The names that a file, folder or glob has lost."""
    names = {base.commit.name_of(source), base.commit.name_of(os.path.realpath(source))}
    folders = tuple(f"{name}/" for name in names)
    globs = [ModelEntry(name + below, "") for name in names if ModelEntry(name, "").is_glob for below in ("", "/**")]
    return (gone for gone in base.deleted if f"{gone}/".startswith(folders) or any(it.matches(gone) for it in globs))


def _holds_a_change(paths: list[str], base: Base) -> bool:
    """Both a link and what it leads to can change."""

    @cache
    def folder_names(folder: str) -> set[str]:
        return {base.commit.name_of(folder), base.commit.name_of(os.path.realpath(folder))}

    paths = [*paths, *(os.path.realpath(path) for path in paths if os.path.islink(path))]
    names = (f"{it}/{name}" for folder, name in map(os.path.split, paths) for it in folder_names(folder))
    return not all(base.is_unchanged(name.removeprefix("./")) for name in names)


def _files(source: str) -> list[str]:
    """Less the hidden ones, which are no samples."""
    matches = [source] if os.path.lexists(source) else glob(source, recursive=True)
    below = (path for it in matches if os.path.isdir(it) for path in glob(f"{escape(it)}/**", recursive=True))
    return [path for path in (*matches, *below) if not os.path.isdir(path) and "__pycache__" not in path]


def _is_configured_anew(job: Job, base: Base) -> bool:
    try:
        return _effective(base.project_of(job.path), job.path) != _effective(job.project, job.path)
    except GateError:
        return True


def _effective(project: Project, path: str) -> tuple[object, ...]:
    """All that a config says about one model."""
    settings = project.settings(path)
    targets = [find_target(name, project.targets).replace(source="", description="") for name in settings.targets]
    return is_listed(project, path), os.path.realpath(project.absolute(project.goldens)), settings, targets

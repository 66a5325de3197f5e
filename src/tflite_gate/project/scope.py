"""Narrowing a selection to the models that changed and to one shard, and giving each model its old version."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import cache
from glob import escape, glob
from hashlib import sha256

from tflite_gate.core.errors import GateError
from tflite_gate.core.measurements import Shard
from tflite_gate.core.paths import covers, git_name
from tflite_gate.core.units import MIB, count
from tflite_gate.project.base import Base
from tflite_gate.project.config import Project
from tflite_gate.project.git import POINTER_BYTES, WHOLE_HISTORY, read_pointer, repository_root
from tflite_gate.project.job import Job
from tflite_gate.project.projects import Projects
from tflite_gate.project.selection import MODELS_LEFT_OUT, NO_MERGE_BASE, Selection
from tflite_gate.targets import find_target

# Starting a runtime and comparing with a golden take time however small the model is.
_FIXED_COST = MIB


def narrow(selection: Selection) -> None:
    """Applies the request's `base`, `changed_since` and `shard`."""
    request = selection.request
    find_base = cache(lambda revision: Base(revision, _repository_of(selection), selection.projects))

    def base_for(flag: str, revision: str, instead: str) -> Base:
        try:
            if not revision:
                raise GateError("the revision is empty; is a variable not set?")
            found = find_base(revision)
        except GateError as error:
            raise GateError(f"{flag}: {error}") from None
        if found.problem:
            message = f"found no commit that HEAD shares with {revision} ({found.problem}), so {instead}"
            selection.notes.append(NO_MERGE_BASE.finding(message, WHOLE_HISTORY))
        return found

    if request.base is not None:
        selection.base = base_for("--base", request.base, f"models are compared with {request.base} as it is now")
        selection.base_label = request.base
        for job in selection.all_jobs:
            job.old = selection.base.old_version(job)
    if request.changed_since is not None:
        since = base_for("--changed-since", request.changed_since, "every model counts as changed")
        if not since.problem:
            _keep_changed(selection, since)
    if request.shard is not None:
        _keep_shard(selection, *request.shard)


def parse_shard(text: str) -> tuple[int, int]:
    index, _, shards = text.partition("/")
    if not (index.isdecimal() and shards.isdecimal() and 1 <= int(index) <= int(shards)):
        raise GateError(f"'{text}' is not I/N with I from 1 to N, such as 1/4")
    return int(index), int(shards)


def _repository_of(selection: Selection) -> str:
    """Returns the repository that the command runs in, or else the one that its first model lies in."""
    try:
        return repository_root()
    except GateError:
        if not selection.all_jobs:
            raise
        return repository_root(os.path.dirname(os.path.abspath(selection.all_jobs[0].path)))


def _keep_changed(selection: Selection, base: Base) -> None:
    selection.jobs = _changed_jobs(selection, base)
    if left_out := len(selection.all_jobs) - len(selection.jobs):
        commit = base.commit.id[:8]
        since = f"since {commit}" if base.revision.startswith(commit) else f"since {base.revision} ({commit})"
        total = count(len(selection.all_jobs), "model")
        message = f"{left_out:,} of {total} left out as unchanged {since}"
        if not selection.jobs:
            message = f"no model has changed {since}, so none was checked"
        fix = "To check every model, leave out --changed-since, or set `changed-only: false` in the pipeline."
        selection.notes.append(MODELS_LEFT_OUT.finding(message, fix))


def _keep_shard(selection: Selection, index: int, shards: int) -> None:
    total = len(selection.jobs)
    selection.jobs, selection.shard = _take_shard(selection.jobs, index, shards)
    if total and not selection.jobs:
        message = f"shard {index}/{shards} is empty, with only {count(total, 'model')} to share"
        selection.notes.append(MODELS_LEFT_OUT.finding(message, "Fewer shards would do."))


def _changed_jobs(selection: Selection, base: Base) -> list[Job]:
    """Returns the models that a change can have affected. In doubt, a model counts."""
    files = cache(_files)  # models share their datasets

    @cache
    def has_changed(source: str) -> bool:
        return any(deleted_from(source, base)) or _holds_a_change(files(source), base)

    def is_affected(job: Job) -> bool:
        # A path that leads nowhere is for the run to report.
        lacks_files = job.absence or not all(map(files, (os.path.abspath(job.path), *job.settings.named_files())))
        return (
            bool(lacks_files)
            or any(map(has_changed, job.files()))
            or _is_configured_anew(job, selection.projects, base)
        )

    return list(filter(is_affected, selection.all_jobs))


def deleted_from(source: str, base: Base) -> Iterator[str]:
    """Yields the names that a file, folder or glob has lost."""
    sources = {os.path.join(base.commit.root, base.commit.name_of(it)) for it in (source, os.path.realpath(source))}
    paths = ((name, os.path.normpath(os.path.join(base.commit.root, name))) for name in base.deleted)
    return (name for name, path in paths if any(covers(os.path.normpath(it), path) for it in sources))


def _holds_a_change(paths: list[str], base: Base) -> bool:
    """Both a link and what it leads to can change."""

    @cache
    def folder_names(folder: str) -> set[str]:
        return {base.commit.name_of(folder), base.commit.name_of(os.path.realpath(folder))}

    paths = [*paths, *(os.path.realpath(path) for path in paths if os.path.islink(path))]
    names = (f"{it}/{name}" for folder, name in map(os.path.split, paths) for it in folder_names(folder))
    return not all(base.is_unchanged(name.removeprefix("./")) for name in names)


def _files(source: str) -> list[str]:
    """Lists the files of a file, folder or glob, except hidden ones, which are not samples."""
    matches = [source] if os.path.lexists(source) else glob(source, recursive=True)
    below = (path for it in matches if os.path.isdir(it) for path in glob(f"{escape(it)}/**", recursive=True))
    return [path for path in (*matches, *below) if not os.path.isdir(path) and "__pycache__" not in path]


def _is_configured_anew(job: Job, now: Projects, base: Base) -> bool:
    try:
        return _effective(base.projects, base.project_of(job), job.path) != _effective(now, job.project, job.path)
    except GateError:
        return True


def _effective(projects: Projects, project: Project, path: str) -> tuple[object, ...]:
    """Returns all that a config says about one model."""
    settings = project.settings(path)
    targets = [find_target(name, project.targets).replace(source="", description="") for name in settings.targets]
    is_judged = project in projects.judges(path)
    return is_judged, os.path.realpath(project.absolute(project.goldens)), settings, targets


def _take_shard(jobs: Sequence[Job], index: int, count: int) -> tuple[list[Job], Shard]:
    """The largest model first, each to the shard that has least so far."""
    names = [git_name(job.name, os.curdir) for job in jobs]
    costs = {name: _FIXED_COST + _size(job.path) for name, job in zip(names, jobs, strict=True)}
    loads = [0] * min(count, len(costs))
    places = {}
    for name in sorted(costs, key=lambda name: (-costs[name], name)):
        places[name] = loads.index(min(loads))
        loads[places[name]] += costs[name]
    # With the places, so that two machines that deal differently cannot pass for one pipeline.
    digest = sha256(ascii(sorted(places.items())).encode()).hexdigest()[:16]
    own = [job for job, name in zip(jobs, names, strict=True) if places[name] == index - 1]
    return own, Shard(index, count, digest)


def _size(path: str) -> int:
    """The same whether or not LFS has fetched the file."""
    try:
        with open(path, "rb") as file:
            pointer = read_pointer(file.read(POINTER_BYTES))
        return pointer[1] if pointer else os.path.getsize(path)
    except OSError:
        return 0

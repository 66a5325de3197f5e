"""Narrowing a command's models to those that changed, and to one shard."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from hashlib import sha256

from tflite_gate.checks.change import MODELS_LEFT_OUT, NO_MERGE_BASE
from tflite_gate.checks.change.check import Baseline
from tflite_gate.core.errors import GateError
from tflite_gate.core.measurements import Shard
from tflite_gate.core.paths import relative_path
from tflite_gate.core.units import MIB, count
from tflite_gate.project.base import Base
from tflite_gate.project.changed import changed_jobs
from tflite_gate.project.git import POINTER_BYTES, WHOLE_HISTORY, read_pointer
from tflite_gate.project.selection import Job, Scope

# Starting a runtime and comparing with a golden take time however small the model is.
_FIXED_COST = MIB


def narrow(
    jobs: Sequence[Job],
    config: str | None = None,
    changed_since: str | None = None,
    shard: tuple[int, int] | None = None,
    base: str | None = None,
) -> Scope:
    """`config` is the one that the command named, if any."""
    scope = Scope.of(jobs)

    @cache
    def find_base(revision: str) -> Base:
        return Base(revision, config)

    def base_for(flag: str, revision: str, instead: str) -> Base:
        try:
            if not revision:
                raise GateError("the revision is empty; is a variable not set?")
            found = find_base(revision)
        except GateError as error:
            raise GateError(f"{flag}: {error}") from None
        if found.problem:
            message = f"found no commit that HEAD shares with {revision} ({found.problem}), so {instead}"
            scope.notes.append(NO_MERGE_BASE.finding(message, WHOLE_HISTORY))
        return found

    if base is not None:
        scope.baseline = Baseline(base_for("--base", base, f"models are compared with {base} as it is now"))
    if changed_since is not None:
        since = base_for("--changed-since", changed_since, "every model counts as changed")
        if not since.problem:
            _keep_changed(scope, since)
    if shard is not None:
        _keep_shard(scope, *shard)
    return scope


def fetch_base(scope: Scope) -> None:
    """Fetches the old models from LFS. With what `narrow` fetched, the same command then needs no network."""
    if isinstance(scope.baseline, Baseline):
        for job in scope.jobs:
            with suppress(GateError):  # the run reports it with the model
                scope.baseline.old_models(job.path)


def _keep_changed(scope: Scope, base: Base) -> None:
    scope.jobs = changed_jobs(scope.all_jobs, base)
    if left_out := len(scope.all_jobs) - len(scope.jobs):
        commit = base.commit.id[:8]
        since = f"since {commit}" if base.revision.startswith(commit) else f"since {base.revision} ({commit})"
        total = count(len(scope.all_jobs), "model")
        message = f"{left_out:,} of {total} left out as unchanged {since}"
        if not scope.jobs:
            message = f"no model has changed {since}, so none was checked"
        scope.notes.append(MODELS_LEFT_OUT.finding(message, "To check every model, leave out --changed-since."))


def _keep_shard(scope: Scope, index: int, shards: int) -> None:
    if not 1 <= index <= shards:
        raise GateError(f"there is no shard {index}/{shards}: they count from 1/N to N/N")
    total = len(scope.jobs)
    scope.jobs, scope.shard = take_shard(scope.jobs, index, shards)
    if total and not scope.jobs:
        message = f"shard {index}/{shards} is empty, with only {count(total, 'model')} to share"
        scope.notes.append(MODELS_LEFT_OUT.finding(message, "Fewer shards would do."))


def take_shard(jobs: Sequence[Job], index: int, count: int) -> tuple[list[Job], Shard]:
    """The largest model first, each to the shard that has least so far."""
    names = [relative_path(job.path).replace(os.sep, "/") for job in jobs]
    costs = {name: _FIXED_COST + _size(name) for name in names}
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

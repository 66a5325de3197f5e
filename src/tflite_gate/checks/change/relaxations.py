"""The ways in which a change makes the gate easier to pass, which a reviewer should see beside a green verdict."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from tflite_gate.core.errors import GateError
from tflite_gate.core.measurements import Relaxation
from tflite_gate.core.paths import relative_path
from tflite_gate.core.units import count
from tflite_gate.goldens.manifest import DamagedGolden, parse_manifest
from tflite_gate.model.faults import ModelError
from tflite_gate.model.files import is_c_source, stored_models
from tflite_gate.model.ports import entries
from tflite_gate.project.base import Base, is_listed
from tflite_gate.project.changed import deleted_from
from tflite_gate.project.config import CONFIG_NAMES, Project
from tflite_gate.project.layout import MANIFEST, model_folder
from tflite_gate.project.relaxations import relaxed_settings, relaxed_target
from tflite_gate.project.selection import Job, Scope
from tflite_gate.targets import find_target

_GOLDEN_FILES = {MANIFEST: "golden", "latency.json": "latency baseline", "fallbacks.json": "list of CPU fallbacks"}


def find_relaxations(scope: Scope, base: Base) -> list[Relaxation]:
    """What holds for every model is said once."""
    by_model = {job.path: list(dict.fromkeys(_of_model(job, base))) for job in scope.all_jobs}
    tally = Counter(it for found in by_model.values() for it in found)
    shared = [it for it, models in tally.items() if models == len(by_model) > 1 and it.kind != "golden"]
    own = [it.replace(model=job.path) for job in scope.jobs for it in by_model[job.path] if it not in shared]
    return [*shared, *own, *_dropped_models(scope, base)] if scope.is_first else own


def _of_model(job: Job, base: Base) -> Iterator[Relaxation]:
    path = base.former_path(job.path)
    try:
        project = base.project_of(path)
    except GateError as error:
        yield Relaxation("coverage", None, f"the old config cannot be read, so any setting may be looser: {error}")
        return
    old, new = project.settings(path), job.project.settings(job.path)
    # A model that Git does not track may be built anew each time.
    is_new = not base.commit.has(path) and (base.commit.name_of(path) in base.changes or not is_listed(project, path))
    relaxed = relaxed_settings(old, new, cache(lambda: _steps(job)))
    # A new one has nothing to lose, but may come with exceptions.
    yield from (it for it in relaxed if not is_new or it.kind in ("tolerance", "rule"))
    if not is_new:
        for name in (name for name in old.targets if name in new.targets):
            yield from relaxed_target(find_target(name, project.targets), find_target(name, job.project.targets))
    for source in (*old.inputs, *old.dataset):
        if gone := [name for name in deleted_from(source, base) if not base.was_renamed(name)]:
            yield Relaxation("coverage", None, f"{relative_path(source)} loses {count(len(gone), 'file')}")
    yield from _goldens(model_folder(project, path), model_folder(job.project, job.path), base)


def _steps(job: Job) -> list[float]:
    with suppress(GateError, ModelError):
        models = (stored.parse() for stored in stored_models(job.path))
        return [port.step or 0 for model in models for entry in entries(model) for port in entry.outputs] or [0]
    return [0]


def _goldens(old_folder: str, new_folder: str, base: Base) -> Iterator[Relaxation]:
    """A manifest names its arrays by their hash, so it differs whenever they do. One that only moved is no news."""
    prefix = base.commit.name_of(old_folder) + "/"
    for name in (name for name, letter in base.changes.items() if name.startswith(prefix) and letter != "A"):
        environment, _, file = name.removeprefix(prefix).partition("/")
        if noun := _GOLDEN_FILES.get(file):
            before, now = Path(old_folder, environment, file), Path(new_folder, environment, file)
            if not now.is_file():
                yield Relaxation("golden", None, f"the {noun} for {environment} is removed")
            elif old_folder == new_folder or not _is_same_text(before, now, base):
                moved = _moved_cases(before, now, base) if file == MANIFEST else ""
                yield Relaxation("golden", None, f"the {noun} for {environment} is rewritten{moved}")


def _moved_cases(before: Path, now: Path, base: Base) -> str:
    """By the manifests' hashes, so it needs neither numpy nor the arrays."""
    try:
        old = parse_manifest(base.commit.read(str(before)) or b"", str(before.parent))
        new = parse_manifest(now.read_bytes(), str(now.parent))
    except (GateError, DamagedGolden):
        return ""
    outputs = {(case.signature, case.name): case.outputs for case in new.cases}
    moved = [case for case in old.cases if outputs.get((case.signature, case.name)) != case.outputs]
    real = sum(case.real for case in moved)
    return f": of its {count(len(old.cases), 'case')}, {len(moved):,} moved or went ({real:,} real)"


def _is_same_text(before: Path, now: Path, base: Base) -> bool:
    with suppress(GateError):
        return (base.commit.read(str(before)) or b"").splitlines() == now.read_bytes().splitlines()
    return False


def _dropped_models(scope: Scope, base: Base) -> Iterator[Relaxation]:
    now = list({job.project.root: job.project for job in scope.all_jobs}.values())
    known = {base.commit.name_of(base.former_path(job.path)) for job in scope.all_jobs}
    for project in _old_projects(now, base):
        for name in base.commit.modes:
            path = os.path.join(base.commit.root, name)
            if name in known or not is_listed(project, path) or (is_c_source(name) and not _held_models(path, base)):
                continue
            if name in base.deleted and not base.was_renamed(name):
                yield Relaxation("coverage", relative_path(path), "the model is removed")
            elif name not in base.deleted and not any(is_listed(it, path) for it in now):
                yield Relaxation("coverage", relative_path(path), "the config no longer lists the model")


def _old_projects(now: list[Project], base: Base) -> list[Project]:
    """Those that the command's models were in, and those whose config is gone."""
    gone = (os.path.join(base.commit.root, name) for name in base.deleted if os.path.basename(name) in CONFIG_NAMES)
    projects = {}
    for inside in (*(os.path.join(it.root, CONFIG_NAMES[0]) for it in now), *gone):
        with suppress(GateError):  # each model has said so
            project = base.project_of(inside)
            projects[project.root] = project
    return list(projects.values())


def _held_models(path: str, base: Base) -> bool:
    with suppress(GateError):
        return bool(base.commit.models(path))
    return True

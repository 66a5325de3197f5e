"""The ways in which a change makes the gate easier to pass, which a reviewer should see beside a green verdict."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from tflite_gate.checks.static.class_names import changed_names
from tflite_gate.core.errors import GateError
from tflite_gate.core.measurements import Relaxation
from tflite_gate.core.paths import covers, display_path, is_within
from tflite_gate.core.units import count, some
from tflite_gate.goldens.manifest import DamagedGolden, parse_manifest
from tflite_gate.model.faults import ModelError
from tflite_gate.model.files import has_shared_suffix, is_bundle, is_c_source, is_foreign, stored_models
from tflite_gate.model.ports import entries, pair_entries
from tflite_gate.project import dvc
from tflite_gate.project.base import Base
from tflite_gate.project.config import Project
from tflite_gate.project.job import Job
from tflite_gate.project.layout import MANIFEST, model_folder
from tflite_gate.project.relaxations import relaxed_model
from tflite_gate.project.scope import deleted_from
from tflite_gate.project.selection import Selection

_GOLDEN_FILES = {
    MANIFEST: "golden",
    "latency.json": "latency baseline",
    "fallbacks.json": "list of CPU fallbacks",
    "counts.json": "baseline of instructions or cycles",
}


def find_relaxations(selection: Selection, base: Base) -> list[Relaxation]:
    """Lists each model's relaxations. One that holds for every model is listed once."""
    by_job = {id(job): list(dict.fromkeys(_of_model(job, base))) for job in selection.all_jobs}
    tally = Counter(it for found in by_job.values() for it in found)
    shared = [it for it, models in tally.items() if models == len(by_job) > 1 and it.kind != "golden"]
    own = [it.replace(model=job.name) for job in selection.jobs for it in by_job[id(job)] if it not in shared]
    if not selection.is_first:
        return own
    dropped = list(_dropped_models(selection, base))
    return [*shared, *own, *dropped, *_new_exclusions(selection, base, dropped)]


def _of_model(job: Job, base: Base) -> Iterator[Relaxation]:
    path = base.former_path(job.path)
    try:
        project = base.project_of(job)
        old = project.settings(path)
    except GateError as error:
        yield Relaxation("coverage", None, f"the old config cannot be read, so any setting may be looser: {error}")
        return
    new = job.project.settings(job.path)
    if job.settings.inputs != new.inputs:  # the keys for reading samples apply to those of --inputs too
        old, new = (it.replace(inputs=(*it.inputs, *job.settings.inputs)) for it in (old, new))
    # A model that Git does not track may be built anew each time.
    is_new = not base.commit.has(path) and (base.commit.name_of(path) in base.changes or not base.projects.judges(path))
    relaxed = relaxed_model((project, old), (job.project, new), base.projects.rules, cache(lambda: _steps(job)))
    # A new model has nothing to lose, but may come with exceptions.
    yield from (it for it in relaxed if not is_new or it.kind in ("tolerance", "rule"))
    for source in (*old.inputs, *old.dataset):
        if gone := [name for name in deleted_from(source, base) if not base.was_renamed(name)]:
            yield Relaxation("coverage", None, f"{display_path(source)} loses {count(len(gone), 'file')}")
    if is_bundle(job.path) and (lost := _lost_members(job)):
        yield Relaxation("coverage", None, f"the bundle loses {some(lost)}")
    yield from _goldens(model_folder(project, path), model_folder(job.project, job.path), base)


def _lost_members(job: Job) -> list[str]:
    with suppress(GateError):  # the model's own report says so
        kept = {stored.member for stored in stored_models(job.path)}
        return [it.member for it in (job.old.read() if job.old else ()) if it.member and it.member not in kept]
    return []


def _steps(job: Job) -> list[float]:
    with suppress(GateError, ModelError):
        models = (stored.parse() for stored in stored_models(job.path))
        return [port.step or 0 for model in models for entry in entries(model) for port in entry.outputs] or [0]
    return [0]


def _goldens(old_folder: str, new_folder: str, base: Base) -> Iterator[Relaxation]:
    """Yields the goldens that were removed or rewritten. A manifest holds its arrays' hash, so it alone is read."""
    prefix = base.commit.name_of(old_folder) + "/"
    for name in (name for name, letter in base.changes.items() if name.startswith(prefix) and letter != "A"):
        environment, _, file = name.removeprefix(prefix).partition("/")
        if noun := _GOLDEN_FILES.get(file):
            before, now = Path(old_folder, environment, file), Path(new_folder, environment, file)
            if not now.is_file():
                yield Relaxation("golden", None, f"the {noun} for {environment} is removed")
            elif old_folder == new_folder or not _is_same_text(before, now, base):
                moved = _count_changed_cases(before, now, base) if file == MANIFEST else ""
                yield Relaxation("golden", None, f"the {noun} for {environment} is rewritten{moved}")


def _count_changed_cases(before: Path, now: Path, base: Base) -> str:
    """Counts the changed cases by the manifests' hashes, which needs neither numpy nor the arrays."""
    try:
        old = parse_manifest(base.commit.read(str(before)) or b"", str(before.parent))
        new = parse_manifest(now.read_bytes(), str(now.parent))
    except (GateError, DamagedGolden):
        return ""
    outputs = {(case.signature, case.name): case.outputs for case in new.cases}
    new_keys = {was.key: entry.key for was, entry in pair_entries(old.entries, new.entries)}
    moved = [it for it in old.cases if outputs.get((new_keys.get(it.signature, it.signature), it.name)) != it.outputs]
    real = sum(case.real for case in moved)
    cases = f": of its {count(len(old.cases), 'case')}, {len(moved):,} changed or were removed ({real:,} real)"
    return "; ".join([cases, *changed_names(old.class_names, new.class_names)])


def _is_same_text(before: Path, now: Path, base: Base) -> bool:
    with suppress(GateError):
        return (base.commit.read(str(before)) or b"").splitlines() == now.read_bytes().splitlines()
    return False


def _dropped_models(selection: Selection, base: Base) -> Iterator[Relaxation]:
    """Yields each model that a config judged at the base and judges no longer, under whatever name it now has."""
    known = {(os.path.abspath(job.path), job.project.root) for job in selection.all_jobs}
    roots = [project.root for project in selection.distinct_projects()]
    roots += [selection.projects.current().root] if not selection.request.paths else []
    tracked = (os.path.join(base.commit.root, *dvc.namesake(name).split("/")) for name in base.commit.names())
    for path in dict.fromkeys((*tracked, *_listed_at_base(selection, base))):
        with suppress(GateError):  # each model has said that a config cannot be read
            judges = [it for it in base.projects.judges(path) if any(is_within(it.root, root) for root in roots)]
            if any((path, it.root) not in known for it in judges) and (
                message := _why_dropped(path, judges, selection, base)
            ):
                yield Relaxation("coverage", display_path(path), message)


def _listed_at_base(selection: Selection, base: Base) -> Iterator[str]:
    """Yields the files of the work tree that the old configs would list. Git may ignore some of them."""
    for project in {it.root: it for it in (selection.projects.current(), *selection.distinct_projects())}.values():
        with suppress(GateError):
            old = base.projects.nearest(project.config or project.root)
            found = (path for entry in old.entries for path in selection.tree.glob(old.root, entry.glob))
            yield from (path for path in found if not is_within(path, old.absolute(old.goldens)))


def _new_exclusions(selection: Selection, base: Base, dropped: list[Relaxation]) -> Iterator[Relaxation]:
    """Yields the new patterns of `exclude` that no dropped model accounts for. They may hide a new or a built one."""
    for project in {it.root: it for it in (selection.projects.current(), *selection.distinct_projects())}.values():
        with suppress(GateError):  # each model has said that a config cannot be read
            old = base.projects.nearest(project.config or project.root)
            known = {project.relative(old.absolute(pattern)) for pattern in old.exclude}
            names = [project.relative(it.model) for it in dropped if it.model]
            added = (it for it in project.exclude if it not in known and not any(covers(it, name) for name in names))
            if patterns := some(display_path(project.absolute(it)) for it in added):
                yield Relaxation("coverage", None, f"exclude now has {patterns}")


def _why_dropped(path: str, judges: list[Project], selection: Selection, base: Base) -> str | None:
    name = base.commit.name_of(path)
    if (record := dvc.record_named_for(name)) in base.deleted and not os.path.lexists(path):
        return None if base.was_renamed(record) else "the model is removed"
    if (is_c_source(name) or has_shared_suffix(name)) and not _held_models(path, base):
        return None
    if name in base.deleted and not base.was_renamed(name):
        return "the model is removed"
    now = base.present_path(path)
    if not os.path.lexists(now) and name not in base.commit.entries:
        return "the model is no longer at this path in its submodule"
    if len(selection.projects.judges(now)) >= len(judges):
        return None
    if name in base.deleted:
        return f"the model moved to {display_path(now)}, where the config does not list it"
    is_excluded = any(selection.projects.excludes(now, project) for project in selection.projects.around(now))
    return "`exclude` now leaves the model out" if is_excluded else "the config no longer lists the model"


def _held_models(path: str, base: Base) -> bool:
    with suppress(GateError):
        return bool(base.commit.models(path)) and not is_foreign(path, base.commit.read(path) or b"")
    return True

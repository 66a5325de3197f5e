"""Applies the passes of `--shrink`, and keeps those that help. Neither the file nor any target's arena ever grows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tflite_gate.checks.repair.mending import Step
from tflite_gate.project.job import Job
from tflite_gate.rewrite.checkpoints import moved_checkpoints, with_checkpoints_moved
from tflite_gate.rewrite.obstacles import why_uneditable
from tflite_gate.rewrite.passes import Pass, Site
from tflite_gate.rewrite.passes.shrink import BUFFERS, NAMES, ORDER, PLAN, UNUSED
from tflite_gate.targets.arena import plan_arena
from tflite_gate.targets.arena.micro import OFFLINE_PLAN_NAME, offline_offsets


class _Version(NamedTuple):
    """A version of the model, the steps that made it, and the arena that it needs on each target."""

    job: Job
    steps: tuple[Step, ...]
    arenas: list[int]

    @classmethod
    def of(cls, job: Job, steps: tuple[Step, ...] = ()) -> _Version:
        return cls(job, steps, [plan_arena(job.model, target).arena_bytes for target in job.targets])

    @property
    def size(self) -> int:
        return len(self.job.model.data)

    def cost(self) -> tuple[int, int]:
        return sum(self.arenas), self.size

    def improves_on(self, other: _Version, largest_file: int) -> bool:
        """It may spend flash on the arena, up to `largest_file`."""
        has_grown = any(new > old for new, old in zip(self.arenas, other.arenas, strict=True))
        return self.cost() < other.cost() and self.size <= largest_file and not has_grown


def shrink(job: Job) -> Iterator[Step]:
    """Goes on until no pass helps, so a second run changes nothing.

    An offline plan takes four bytes for each tensor. It is stored only if the other passes have saved as much.
    """
    if why_uneditable(job.model) or _has_unfit_plan(job):
        return
    given = best = _Version.of(job)
    while (shrunk := _shrink_arena(_shrink_file(best), given.size)).improves_on(best, given.size):
        best = shrunk
    yield from best.steps


def _has_unfit_plan(job: Job) -> bool:
    """`check` reports such a plan. Its compiler may have had reasons that a new plan would not know."""
    try:
        offline_offsets(job.model)
    except ValueError:
        return True
    return False


def _shrink_file(version: _Version) -> _Version:
    if not version.steps:
        if not (plain := _after(version, UNUSED)):
            return version
        # Our writer pads more than some converters, so the other passes are held against a copy that it has written.
        version = plain if _parts(plain.job) < _parts(version.job) else plain._replace(steps=())
    done = [step.repair for step in version.steps]
    for repair in (BUFFERS, NAMES):
        if repair not in done and (tried := _after(version, repair)) and tried.improves_on(version, version.size):
            version = tried
    return version


def _parts(job: Job) -> int:
    model = job.model
    graphs = sum(1 + len(it.tensors) + len(it.operators) for it in model.subgraphs)
    return graphs + len(model.operator_codes) + len(model.buffers)


def _shrink_arena(version: _Version, largest_file: int) -> _Version:
    """A new order may pay only with a plan, and it ends the plan that was there, so the two are tried together."""
    ordered = _after(version, ORDER)
    if ordered and _order(ordered.job) == _order(version.job):
        ordered = None
    tried = [ordered, _after(version, PLAN), ordered and _after(ordered, PLAN)]
    had_plan = _has_plan(version.job)
    better = [
        it
        for it in tried
        if it and sum(it.arenas) < sum(version.arenas) and it.improves_on(version, largest_file)
        # A plan may be for a target that this run does not name.
        if _has_plan(it.job) or not had_plan
    ]
    return min(better, key=_Version.cost, default=version)


def _order(job: Job) -> list[tuple[int, ...]]:
    return [operator.outputs for _, operator in job.model.operators()]


def _has_plan(job: Job) -> bool:
    return OFFLINE_PLAN_NAME in job.model.metadata


def _after(version: _Version, repair: Pass) -> _Version | None:
    """Returns what the pass makes of this version, unless it does not apply, or loses a checkpoint."""
    old = version.job
    site = Site(old, old.targets[0], old.model.subgraphs[0])
    if not repair.applies(site):
        return None
    new = old.holding(repair.apply([site]))
    moved = moved_checkpoints(old.model, new.model, old.settings)
    if None in moved.values():
        return None
    new = new.replace(settings=with_checkpoints_moved(old.settings, moved))
    return _Version.of(new, (*version.steps, Step(repair, [site], new)))

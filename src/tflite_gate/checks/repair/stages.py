"""The parts of a repair that are proved alone: each run of passes of one kind, and each branch that it changed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Literal, NamedTuple

from tflite_gate.checks.repair.mending import Step
from tflite_gate.model.graph import Model
from tflite_gate.model.ports import entries
from tflite_gate.project.job import Job
from tflite_gate.project.settings import Settings
from tflite_gate.rewrite.cuts import alone

Promise = Literal["identical", "rounding", "approximate"]

# The other operators that call a subgraph do so in every case.
_CONDITIONAL = ("IF", "WHILE", "STABLEHLO_CASE", "STABLEHLO_WHILE")


class Stage(NamedTuple):
    """Two versions, and what the new one keeps. With a `branch`, they hold only that subgraph of the model."""

    old: Job
    new: Job
    promise: Promise
    branch: int | None = None


def stages_of(steps: Sequence[Step]) -> Iterator[Stage]:
    for kind, run in groupby(steps, lambda step: step.repair.kind):
        own = list(run)
        yield Stage(own[0].sites[0].job, own[-1].job, "approximate" if kind == "unsafe" else "rounding")


def changed_branches(stage: Stage) -> Iterator[Stage]:
    """Yields the branches and loop bodies that differ, since no case of the whole model need reach them."""
    old, new = stage.old.model, stage.new.model
    for before, now in dict.fromkeys(zip(_branches(old), _branches(new), strict=False)):
        ours, theirs = alone(old, before), alone(new, now)
        if ours.data != theirs.data:
            settings = _settings_for(ours, theirs, stage.old.settings)
            jobs = stage.old.holding(ours), stage.new.holding(theirs)
            yield Stage(jobs[0].replace(settings=settings), jobs[1].replace(settings=settings), stage.promise, before)


def _branches(model: Model) -> list[int]:
    """Lists them in the order of their calls, which stays where a pass renumbers subgraphs or inlines a composite."""

    def called(graph: int, callers: tuple[int, ...]) -> Iterator[int]:
        for operator in model.subgraphs[graph].operators:
            for index in (it for it in operator.subgraphs if it not in callers):
                if operator.name in _CONDITIONAL:
                    yield index
                yield from called(index, (*callers, index))

    return [index for entry in entries(model) for index in called(entry.subgraph, (entry.subgraph,))]


def _settings_for(old: Model, new: Model, whole: Settings) -> Settings:
    """The samples, and every setting that names a port, are those of the whole model. A pass may have fixed a shape."""
    kept = {name: getattr(whole, name) for name in ("runtime_python", "operator_libraries", "timeout", "seed")}
    ports = zip(entries(old)[0].inputs, entries(new)[0].inputs, strict=False)
    return Settings(input_shapes={was.name: now.shape for was, now in ports if was.shape != now.shape}, **kept)

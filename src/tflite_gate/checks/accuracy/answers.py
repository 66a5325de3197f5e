"""The answers that a model gives for a dataset: one for each sample, or for each sequence."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from tflite_gate.core.errors import GateError
from tflite_gate.data.arrays import Array
from tflite_gate.data.case import Label
from tflite_gate.project.settings import Settings
from tflite_gate.runners.runner import CaseResult


@dataclass(frozen=True)
class Answer:
    """`outputs` are real values, in the order of the entry under test."""

    name: str
    file: str
    outputs: list[Array]
    label: Label | None
    continues: bool


def answers(results: Iterator[CaseResult], rejected: Callable[[str, str], Exception]) -> Iterator[Answer]:
    """Yields an answer for each result. A rejected sample raises, since a score without it would be too high."""
    for result in results:
        case = result.case
        if result.rejection is not None:
            for _ in results:  # the runtime is of no use until its replies are read
                pass
            raise rejected(case.name, result.rejection)
        label = case.label and case.label._replace(origin=f"{case.file}, {case.label.origin}")
        yield Answer(case.name, case.file, result.outputs, label, case.continues)


def pooled(steps: Iterator[Answer], settings: Settings) -> Iterator[Answer]:
    """Yields one answer for each sequence, unless each step is to be scored. It has the last step's label."""
    if settings.sequence_output == "each":
        yield from steps
        return
    if not settings.sequences:
        raise GateError("`sequence_output` needs `sequences: file` or `sequences: folder`")
    pool, length = None, 0
    for step in steps:
        if pool and step.continues:
            length += 1
            pairs = zip(pool.outputs, step.outputs, strict=True)
            outputs = [_combine(settings.sequence_output, *pair, length) for pair in pairs]
            pool = replace(pool, outputs=outputs, label=step.label)
            continue
        if pool:
            yield pool
        name = step.file.rpartition("/")[0] if settings.sequences == "folder" else step.name.removesuffix("[0]")
        pool, length = replace(step, name=name or step.name), 1
    if pool:
        yield pool


def _combine(way: str, pool: Array, step: Array, length: int) -> Array:
    if way == "last" or step.dtype.kind == "S" or pool.shape != step.shape:
        return step
    return np.asarray(np.maximum(pool, step) if way == "max" else pool + (step.astype(float) - pool) / length)

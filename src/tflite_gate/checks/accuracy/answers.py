"""The answers that a model gives for a dataset: one for each sample, or for each sequence."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tflite_gate.core.errors import GateError
from tflite_gate.data.arrays import Array
from tflite_gate.data.case import Label
from tflite_gate.project.settings import Settings
from tflite_gate.project.settings.metrics import WAKE_METRICS
from tflite_gate.runners.runner import CaseResult


@dataclass(frozen=True)
class Answer:
    """`outputs` are real values, in the order of the entry under test. `path` opens the sample's first file."""

    name: str
    file: str
    outputs: list[Array]
    label: Label | None
    continues: bool
    inputs: Sequence[Array] = ()
    path: str = ""


def answers(results: Iterator[CaseResult], rejected: Callable[[str, str], Exception]) -> Iterator[Answer]:
    """Yields an answer for each result. A rejected sample raises, since a score without it would be too high."""
    for result in results:
        case = result.case
        if result.rejection is not None:
            for _ in results:  # the runtime is of no use until its replies are read
                pass
            raise rejected(case.name, result.rejection)
        label = case.label and case.label._replace(origin=f"{case.file}, {case.label.origin}")
        yield Answer(case.name, case.file, result.outputs, label, case.continues, case.inputs)


def pooled(steps: Iterator[Answer], settings: Settings) -> Iterator[Answer]:
    """Yields one answer for each sequence, unless each step is to be scored. It has the last step's label."""
    way = sequence_output(settings)
    if way == "each":
        yield from steps
        return
    if not settings.sequences:
        needy = "a wake word's metric" if settings.sequence_output == "each" else "`sequence_output`"
        raise GateError(f"{needy} needs `sequences: file` or `sequences: folder`")
    sequence = None
    for step in steps:
        if sequence and step.continues:
            sequence.add(step)
            continue
        if sequence:
            yield sequence.answer()
        name = step.file.rpartition("/")[0] if settings.sequences == "folder" else step.name.removesuffix("[0]")
        sequence = _Sequence(replace(step, name=name or step.name), way)
    if sequence:
        yield sequence.answer()


def sequence_output(settings: Settings) -> str:
    """A wake word's metrics see all steps of a recording."""
    if settings.metrics.keys().isdisjoint(WAKE_METRICS):
        return settings.sequence_output
    if settings.sequence_output not in ("each", "all"):
        raise GateError(
            f"a wake word's metric sees every step, so remove `sequence_output: {settings.sequence_output}`"
        )
    return "all"


class _Sequence:
    def __init__(self, first: Answer, way: str) -> None:
        self._first, self._way, self._label = first, way, first.label
        self._steps, self._length = [first.outputs], 1

    def add(self, step: Answer) -> None:
        self._label, self._length = step.label, self._length + 1
        if self._way == "all":
            self._steps.append(step.outputs)
        else:
            self._steps = [[self._combine(*pair) for pair in zip(self._steps[0], step.outputs, strict=True)]]

    def answer(self) -> Answer:
        if self._way != "all":
            return replace(self._first, outputs=self._steps[0], label=self._label)
        try:
            outputs = [np.stack(steps) for steps in zip(*self._steps, strict=True)]
        except ValueError:
            raise GateError(f"the steps of '{self._first.name}' give outputs of different shapes") from None
        return replace(self._first, outputs=outputs, label=self._label)

    def _combine(self, pool: Array, step: Array) -> Array:
        if self._way == "last" or step.dtype.kind == "S" or pool.shape != step.shape:
            return step
        if self._way == "max":
            return np.asarray(np.maximum(pool, step))
        return np.asarray(pool + (step.astype(float) - pool) / self._length)

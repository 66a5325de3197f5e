"""What all metrics have in common, and those that are a plain mean: MSE, MAE and the user's own."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import isfinite

import numpy as np

from tflite_gate.checks.accuracy.dataset import Answer
from tflite_gate.checks.accuracy.labels import ClassNames
from tflite_gate.core.errors import GateError
from tflite_gate.core.measurements import Prediction
from tflite_gate.core.units import format_shape
from tflite_gate.data.arrays import Array, to_real
from tflite_gate.data.case import Label
from tflite_gate.data.user_code import load_function, running
from tflite_gate.model.ports import Entry, Port
from tflite_gate.project.settings import MetricSettings, Settings


@dataclass(frozen=True)
class Task:
    """One metric of one output. `names(n)` gives the names of its n classes; `folders` may stand in for them."""

    name: str
    options: MetricSettings
    entry: Entry
    position: int
    settings: Settings
    names: Callable[[int | None], ClassNames]
    folders: Sequence[str]

    @property
    def port(self) -> Port:
        return self.entry.outputs[self.position]

    @property
    def output_name(self) -> str | None:
        return None if self.options.function and not self.options.output else self.port.name

    def numbers(self, answer: Answer) -> Array:
        output = answer.outputs[self.position]
        if output.dtype.kind not in "biuf":
            raise GateError(f"{self.name} needs real numbers, but output '{self.port.name}' is {self.port.type}")
        return output


class Scorer(ABC):
    """Keeps running totals only. The value is `total / weight`."""

    is_share = True
    is_better_lower = False
    correct: int | None = None

    def __init__(self, task: Task) -> None:
        self.task = task
        self.total = self.weight = 0.0

    @abstractmethod
    def add(self, answer: Answer) -> Prediction: ...

    def value(self) -> float | None:
        return self.total / self.weight if self.weight and isfinite(self.total) else None

    def tally(self, total: float, weight: float = 1) -> float | None:
        """Adds one sample's share, and gives its own value."""
        self.total += total
        self.weight += weight
        return total / weight if weight else None


def label_of(answer: Answer) -> Label:
    assert answer.label
    return answer.label


def label_values(answer: Answer, task: Task) -> Array:
    label = label_of(answer)
    if label.values is None:
        raise GateError(f"{label.origin}: {task.name} needs numbers, but the label is '{label.text}'")
    return label.values


class UserMetric(Scorer):
    is_share = False

    def __init__(self, task: Task, first: Answer) -> None:
        super().__init__(task)
        assert task.options.function
        self._named = task.options.function
        self.is_better_lower = task.options.better == "lower"

    def add(self, answer: Answer) -> Prediction:
        task, label, function = self.task, answer.label, load_function(self._named)
        outputs = {port.name: values.copy() for port, values in zip(task.entry.outputs, answer.outputs, strict=True)}
        output = outputs[task.port.name] if task.options.output or len(outputs) == 1 else outputs
        truth = label and (label.text if label.values is None else label.values.squeeze()[()])
        with running(self._named, f"on '{answer.name}'"):
            result = function(output, truth)
            value = float(result.item() if hasattr(result, "item") else result)
        return Prediction(answer.name, score=self.tally(value))


class MeanError(Scorer):
    is_share = False
    is_better_lower = True

    def __init__(self, task: Task, first: Answer) -> None:
        super().__init__(task)
        if task.settings.labels.values == "quantized" and task.port.scale is None:
            raise GateError(f"the labels are given as quantized, but output '{task.port.name}' is {task.port.type}")

    def add(self, answer: Answer) -> Prediction:
        output, target = self.task.numbers(answer), self._target(answer)
        is_flat = target.size == output.size and label_of(answer).text is not None
        if not is_flat and target.squeeze().shape != output.squeeze().shape:
            raise GateError(
                f"{label_of(answer).origin}: the label is {format_shape(target.shape)}, "
                f"but output '{self.task.port.name}' is {format_shape(output.shape)}"
            )
        with np.errstate(all="ignore"):
            errors = np.abs(output.ravel().astype(float) - target.ravel())
            error = self.tally(float((errors**2 if self.task.name == "mse" else errors).sum()), errors.size)
        if output.size == 1:
            return Prediction(answer.name, f"{output.flat[0]:.4g}", f"{target.flat[0]:.4g}", error, None)
        return Prediction(answer.name, score=error)

    def _target(self, answer: Answer) -> Array:
        values, port = label_values(answer, self.task), self.task.port
        if self.task.settings.labels.values == "real":
            return values
        with np.errstate(all="ignore"):
            raw = values.astype(port.type)
        if not np.array_equal(raw, values):
            raise GateError(f"{label_of(answer).origin}: the label is given as quantized, but is not {port.type}")
        return to_real(raw, port)

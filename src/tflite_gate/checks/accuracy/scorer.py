"""What all metrics have in common, and those that average an error: squared, absolute, per word, or the user's."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import compress, groupby
from math import isfinite
from typing import Any
from unicodedata import normalize

import numpy as np

from tflite_gate.checks.accuracy.answers import Answer
from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Result
from tflite_gate.core.measurements import ClassScore, Confusion, MetricChange, MetricReport, Prediction
from tflite_gate.core.units import format_shape
from tflite_gate.data.arrays import Array, to_real
from tflite_gate.data.case import Label
from tflite_gate.data.class_names import ClassNames
from tflite_gate.data.user_code import load_function, running
from tflite_gate.model.ports import Entry, Port
from tflite_gate.project.settings import MAX_DROP, Settings
from tflite_gate.project.settings.metrics import Limits, MetricSettings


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
    """Keeps two numbers of each sample. The value is the sum of the totals over the sum of the weights."""

    is_share = True
    is_better_lower = False
    gives_words = False  # whether a prediction is a class or a text, rather than a quantity
    correct: int | None = None
    class_metric: str | None = None

    def __init__(self, task: Task) -> None:
        self.task = task
        self._totals, self._weights = array("d"), array("d")

    @abstractmethod
    def add(self, answer: Answer) -> Prediction: ...

    def value(self, among: Array | None = None) -> float | None:
        """`among` has a flag for each sample, and chooses those that count."""
        chosen = slice(None) if among is None else among
        total, weight = (sum(np.array(it)[chosen].tolist()) for it in (self._totals, self._weights))
        return total / weight if weight and isfinite(total) else None

    def counted(self) -> Array | slice:
        """Chooses the samples that the metric is about."""
        return slice(None)

    def report(self, samples: int, snr_db: float | None) -> MetricReport:
        """Returns the metric after that many samples, with no reference."""
        metric = MetricReport(self.task.name, self.task.output_name, samples, self.value(), snr_db=snr_db)
        return metric.replace(correct=self.correct, is_share=self.is_share)

    def successes(self) -> Array | None:
        """Returns whether each sample that counts was a success, if the metric is the share of such samples."""
        totals, weights = np.array(self._totals), np.array(self._weights)
        if not self.is_share or not weights.any() or not np.isin([totals, weights], (0, 1)).all():
            return None
        return np.asarray(totals[weights == 1] != self.is_better_lower)

    def limits(self, snr_db: float | None) -> Limits:
        options = self.task.options
        own = {} if snr_db is None else options.at_snr.get(snr_db, Limits()).as_dict()
        changes = {key: limit for key, limit in own.items() if limit is not None}
        return Limits(options.min, options.max, options.max_drop).replace(**changes)

    def most_drop(self, snr_db: float | None) -> float | None:
        """A metric with units of its own has no default."""
        most = self.limits(snr_db).max_drop
        return MAX_DROP if most is None and (self.is_share or self.task.options.function) else most

    def classes(self) -> list[ClassScore]:
        """Returns the `class_metric` of each class that the labels hold."""
        return []

    def confusion(self) -> list[Confusion]:
        return []

    def findings(self, metric: MetricReport) -> Iterable[Result]:
        """Judges the limits that only this metric has."""
        return ()

    def amend(self, change: MetricChange, before: Scorer) -> MetricChange:
        """Adds what only this metric knows of how it differs from `before`, the old version's."""
        return change

    def tally(self, total: float, weight: float = 1) -> float | None:
        """Adds one sample's share, and gives its own value."""
        self._totals.append(total)
        self._weights.append(weight)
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
        return Prediction(answer.name, score=self.tally(self._call(*self._arguments(answer), f"on '{answer.name}'")))

    def _arguments(self, answer: Answer) -> tuple[Any, Any]:
        task, label = self.task, answer.label
        outputs = {port.name: values.copy() for port, values in zip(task.entry.outputs, answer.outputs, strict=True)}
        output = outputs[task.port.name] if task.options.output or len(outputs) == 1 else outputs
        return output, label and (label.text if label.values is None else label.values.squeeze()[()])

    def _call(self, output: Any, truth: Any, when: str) -> float:
        function = load_function(self._named)
        with running(self._named, when):
            result = function(output, truth)
            return float(result.item() if hasattr(result, "item") else result)


class UserDatasetMetric(UserMetric):
    """Calls the function with a list of all outputs and a list of all labels, so it keeps them in memory."""

    def __init__(self, task: Task, first: Answer) -> None:
        super().__init__(task, first)
        self._samples: list[tuple[Any, Any]] = []

    def add(self, answer: Answer) -> Prediction:
        self._samples.append(self._arguments(answer))
        return Prediction(answer.name)

    def value(self, among: Array | None = None) -> float | None:
        chosen = deepcopy(self._samples if among is None else list(compress(self._samples, among)))
        try:
            value = self._call([output for output, _ in chosen], [truth for _, truth in chosen], "on the dataset")
        except GateError:
            if among is None:
                raise
            return None  # a part of the dataset may lack a class that the function needs
        return value if isfinite(value) else None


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


_BLANKS = ("<blank>", "<blk>", "<pad>", "[pad]", "_")
_SPACES = ("<space>", "|", " ")
_WORD_START = "\u2581"
_SPECIAL = re.compile(r"<.*>|\[.*\]")


class WordErrorRate(Scorer):
    """The output is text, token numbers, or a score for each token at each step, which is decoded as CTC."""

    is_better_lower = gives_words = True

    def __init__(self, task: Task, first: Answer) -> None:
        super().__init__(task)
        output = first.outputs[task.position]
        if output.dtype.kind == "S":
            return
        tokens, self._blank = task.names(None).names, task.options.blank
        if not tokens:
            raise GateError("wer needs the model's tokens, one a line, in `class_names`")
        if self._blank is None:
            self._blank = next((n for n, token in enumerate(tokens) if token.casefold() in _BLANKS), None)
        if output.dtype.kind == "f":
            tokens = self._with_blank(tokens, output.shape[-1] if output.ndim else 1)
        # Letters and pieces mark their own spaces; whole words have none.
        has_spaces = any(token in _SPACES or token.startswith(_WORD_START) for token in tokens)
        are_letters = all(len(token) <= 1 or _SPECIAL.fullmatch(token) for token in tokens)
        self._joint = "" if has_spaces or are_letters else " "
        self._pieces = [" " if it in _SPACES else _SPECIAL.sub("", it).replace(_WORD_START, " ") for it in tokens]

    def add(self, answer: Answer) -> Prediction:
        label = label_of(answer)
        if label.text is None:
            raise GateError(f"{label.origin}: wer needs a transcript, but the label is numbers")
        said, truth = _words(self._text(answer.outputs[self.task.position])), _words(label.text)
        edits = edit_distance(said, truth)
        rate = self.tally(edits, len(truth))
        return Prediction(answer.name, " ".join(said), " ".join(truth), rate, edits == 0)

    def _with_blank(self, tokens: list[str], width: int) -> list[str]:
        """A list that is one short leaves out the blank, which is the last token unless `blank` says otherwise."""
        if width == len(tokens) + 1:
            self._blank = len(tokens) if self.task.options.blank is None else self.task.options.blank
            return [*tokens[: self._blank], "", *tokens[self._blank :]]
        if width != len(tokens):
            raise GateError(f"output '{self.task.port.name}' scores {width:,} tokens, and {len(tokens):,} are named")
        if self._blank is None:
            raise GateError("wer cannot tell which token is the CTC blank: give its number as the metric's `blank`")
        return tokens

    def _text(self, output: Array) -> str:
        if output.dtype.kind == "S":
            return b" ".join(output.ravel().tolist()).decode(errors="replace")
        if output.dtype.kind == "f":
            numbers = [number for number, _ in groupby(output.argmax(axis=-1).ravel().tolist())]
        else:
            numbers = output.ravel().tolist()
        kept = [number for number in numbers if number != self._blank and number >= 0]
        if kept and max(kept) >= len(self._pieces):
            raise GateError(f"the model gave token {max(kept):,}, and {len(self._pieces):,} are named")
        return self._joint.join(self._pieces[number] for number in kept)


def _words(text: str) -> list[str]:
    """Case and the punctuation around words do not count."""
    words = (
        word.strip(".,;:!?\"'()\u201c\u201d")
        for word in normalize("NFKC", text).casefold().replace("\u2019", "'").split()
    )
    return [word for word in words if word]


def edit_distance(said: Sequence[str], truth: Sequence[str]) -> int:
    costs = list(range(len(truth) + 1))
    for row, word in enumerate(said, 1):
        before, costs = costs, [row]
        for column, right in enumerate(truth):
            costs.append(min(before[column] + (word != right), before[column + 1] + 1, costs[column] + 1))
    return costs[-1]

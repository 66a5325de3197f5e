"""The metrics of classifiers: top-1, top-k, and agreement with the reference."""

from __future__ import annotations

import tempfile
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from tflite_gate.checks.accuracy import ACCURACY_LIMIT
from tflite_gate.checks.accuracy.answers import Answer
from tflite_gate.checks.accuracy.overlap import class_map
from tflite_gate.checks.accuracy.scorer import Scorer, Task, label_of
from tflite_gate.core.errors import GateError, suggestion
from tflite_gate.core.findings import Finding, Location
from tflite_gate.core.measurements import ClassScore, Confusion, MetricReport, Prediction
from tflite_gate.core.records import plain
from tflite_gate.core.units import count, format_shape, some
from tflite_gate.data.arrays import Array
from tflite_gate.data.case import Label
from tflite_gate.data.class_names import ClassNames

_NO_CLASS = -1
_MOST_CELLS = 2500


def is_one_vector(output: Array) -> bool:
    return output.size > 0 and output.size == max(output.shape, default=1)


def is_one_hot(values: Array) -> bool:
    return values.size > 1 and np.count_nonzero(values) == 1 and values.max() == 1


class Classifier:
    """Reads an output as a score for each class, as one score for yes against no, or as the class itself."""

    def __init__(self, task: Task, output: Array) -> None:
        self._task = task
        if not is_one_vector(output):
            raise GateError(
                f"{task.name} needs one score for each class, but output '{task.port.name}' is "
                f"{format_shape(output.shape)}: choose another `output`, or another metric"
            )
        self._is_index = output.size == 1 and output.dtype.kind != "f"
        self.classes = None if self._is_index else max(output.size, 2)

    @cached_property
    def names(self) -> ClassNames:
        names, folders = self._task.names(self.classes), self._task.folders
        if names.names or not folders or all(folder.isdecimal() for folder in folders):
            return names
        # Keras and torchvision number the classes in the order of their folders.
        if self.classes not in (None, len(folders)):
            raise GateError(
                f"the dataset has {count(len(folders), 'folder')} ({some(folders, 3)}) for {self.classes:,} classes, "
                "so their order does not give their numbers: set `class_names`, or `labels: none`"
            )
        return ClassNames(folders, "the dataset's folders")

    def ranked(self, answer: Answer, most: int) -> list[int]:
        """Of equal scores the first wins, as in argmax. An output with NaN names no class."""
        scores = self._task.numbers(answer).ravel()
        if self._is_index:
            return [int(scores[0])]
        if np.isnan(scores).any():
            return []
        if scores.size == 1:
            return [int(scores[0] >= self._task.options.threshold)]
        if most == 1:
            return [int(scores.argmax())]
        return list(np.argsort(-scores.astype(float), kind="stable")[:most].tolist())

    def prediction(self, answer: Answer, ranked: list[int]) -> Prediction:
        if not ranked:
            return Prediction(answer.name, "NaN")
        scores = answer.outputs[self._task.position].ravel()
        score = None if self._is_index else float(scores[ranked[0] if scores.size > 1 else 0])
        return Prediction(answer.name, self.names.name(ranked[0]), None, score)

    def right_classes(self, label: Label) -> list[int]:
        text, values = label.text, label.values
        if text is not None and (named := self.names.indices(text)):
            return named
        if values is None and text is not None and text.isdecimal():
            values = np.array(int(text))
        if values is None:
            known = self.names.names
            hint = f"in {self.names.origin}; {suggestion(text or '', known[:5000])[:200]}" if known else ""
            raise GateError(f"{label.origin}: there is no class '{text}' {hint or 'by name: set `class_names`'}")
        offset = self._task.settings.labels.offset
        is_row = values.shape[-1:] == (values.size,) and values.size > 1
        if is_row and self.classes in (None, values.size + offset) and values.min() >= 0 and values.any():
            return [int(values.argmax()) + offset]
        if values.size != 1 or not float(values.flat[0]).is_integer():
            shown = text or some(values.ravel().tolist())
            raise GateError(f"{label.origin}: '{shown}' is no class: give its number, its name, or a one-hot row")
        index = int(values.flat[0]) + offset
        if self.classes and not 0 <= index < self.classes:
            hint = "; labels that count from 1 need `labels: {offset: -1}`" if index == self.classes else ""
            raise GateError(
                f"{label.origin}: there is no class {index}, as output '{self._task.port.name}' has those from 0 to "
                f"{self.classes - 1}{hint}"
            )
        return [index]


class TopK(Scorer):
    class_metric, gives_words = "recall", True

    def __init__(self, task: Task, first: Answer) -> None:
        super().__init__(task)
        self._samples: Counter[int] = Counter()
        self._right: Counter[int] = Counter()
        self._confusion: Counter[tuple[int, int]] = Counter()
        self._most = int(task.name.removeprefix("top-"))
        self._classifier = Classifier(task, task.numbers(first))
        if self._most > 1 and self._most >= (self._classifier.classes or 1):
            raise GateError(f"{task.name} needs the scores of more classes than output '{task.port.name}' has")

    def add(self, answer: Answer) -> Prediction:
        classifier = self._classifier
        ranked, right = classifier.ranked(answer, self._most), classifier.right_classes(label_of(answer))
        prediction = classifier.prediction(answer, ranked)
        prediction.expected, prediction.is_right = classifier.names.name(right[0]), not set(right).isdisjoint(ranked)
        self.tally(prediction.is_right)
        self.correct = (self.correct or 0) + prediction.is_right
        self._samples[right[0]] += 1
        self._right[right[0]] += prediction.is_right
        best = next(iter(ranked), _NO_CLASS)
        self._confusion[right[0], right[0] if best in right else best] += 1
        return prediction

    def classes(self) -> list[ClassScore]:
        name = self._classifier.names.name
        return [ClassScore(name(n), size, self._right[n] / size) for n, size in sorted(self._samples.items())]

    def confusion(self) -> list[Confusion]:
        name, cells = self._classifier.names.name, sorted(self._confusion.most_common(_MOST_CELLS))
        return [
            Confusion(name(right), "NaN" if chosen == _NO_CLASS else name(chosen), samples)
            for (right, chosen), samples in (cells if self._most == 1 else ())
        ]

    def findings(self, metric: MetricReport) -> Iterator[Finding]:
        least = self.task.options.min_recall
        if least is None or metric.snr_db is not None:
            return
        weak = sorted((it for it in metric.classes if (it.value or 0) < least), key=lambda it: it.value or 0)
        if weak:
            listed = some(f"'{it.name}' has {metric.format(it.value)} of {count(it.samples, 'sample')}" for it in weak)
            yield ACCURACY_LIMIT.finding(
                f"{metric.metric} recall is under the minimum of {metric.format(least)}: {listed}",
                "See in the confusion matrix what these are taken for. Improve the model, or change `min_recall`.",
                Location(output=metric.output),
                details={"metric": metric.metric, "min_recall": least, "classes": plain(weak)},
            )


def _chosen(task: Task, answer: Answer) -> Array:
    """Returns the class that the model chose, or one for each pixel or step."""
    output = task.numbers(answer)
    if is_one_vector(output):
        return np.array(Classifier(task, output).ranked(answer, 1) or [_NO_CLASS], np.int32)
    return class_map(output, task.options.threshold).astype(np.int32).ravel()


class Choices:
    """The classes that the reference chose. They are kept on disk, because masks are as large as the dataset."""

    def __enter__(self) -> Choices:
        self._file = tempfile.TemporaryFile()
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def write(self, task: Task, answer: Answer) -> None:
        chosen = _chosen(task, answer)
        self._file.write(chosen.size.to_bytes(8, "little") + chosen.tobytes())

    def rewind(self) -> None:
        self._file.seek(0)

    def read(self) -> Array:
        return np.frombuffer(self._file.read(4 * int.from_bytes(self._file.read(8), "little")), np.int32)


class Agreement(Scorer):
    def __init__(self, task: Task, choices: Choices) -> None:
        super().__init__(task)
        self._choices = choices
        self._classifier: Classifier | None = None
        choices.rewind()

    def add(self, answer: Answer) -> Prediction:
        task, ours, theirs = self.task, _chosen(self.task, answer), self._choices.read()
        if ours.size != theirs.size:
            raise GateError(f"on '{answer.name}', output '{task.port.name}' has another shape than the reference's")
        share = self.tally(float(np.count_nonzero((ours == theirs) & (ours != _NO_CLASS))), ours.size)
        if not is_one_vector(output := task.numbers(answer)):
            return Prediction(answer.name, score=share)
        classifier = self._classifier = self._classifier or Classifier(task, output)
        prediction = classifier.prediction(answer, classifier.ranked(answer, 1))
        prediction.expected, prediction.is_right = classifier.names.name(int(theirs[0])), share == 1
        self.correct = (self.correct or 0) + prediction.is_right
        return prediction

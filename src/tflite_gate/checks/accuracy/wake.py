"""The metrics of a wake word: false accepts an hour, and the share of clips that are missed."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tflite_gate.checks.accuracy import TOO_LITTLE_SOUND
from tflite_gate.checks.accuracy.answers import Answer
from tflite_gate.checks.accuracy.classes import Classifier
from tflite_gate.checks.accuracy.paired import UNSEEN_EVENTS, hours_to_settle
from tflite_gate.checks.accuracy.scorer import Scorer, Task, label_of
from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Result
from tflite_gate.core.measurements import MetricChange, MetricReport, Prediction
from tflite_gate.core.units import count, format_length, some
from tflite_gate.data.arrays import Array
from tflite_gate.data.case import Label

_USUAL_LABELS = {"positive": True, "1": True, "true": True, "negative": False, "0": False, "false": False}
_AN_HOUR = 3600
_USUAL_RATE = 1


class _WakeScorer(Scorer):
    """An answer holds all steps of one recording. The word is heard where the window's mean reaches the threshold."""

    is_better_lower = gives_words = True

    def __init__(self, task: Task, first: Answer) -> None:
        super().__init__(task)
        self._labels: dict[str, bool] = {}
        self._column, step = 0, task.numbers(first)[0]
        if step.size > 1:
            word = Label(f"{task.name}'s `word`", task.options.word or "positive")
            self._column = Classifier(task, step).right_classes(word)[0]

    def counted(self) -> Array:
        return np.array(self._weights) > 0

    def report(self, samples: int, snr_db: float | None) -> MetricReport:
        return super().report(int(self.counted().sum()), snr_db)

    def _scores(self, answer: Answer) -> Array:
        steps = self.task.numbers(answer)
        scores = steps.reshape(len(steps), -1)[:, self._column].astype(float)
        return np.asarray(sliding_window_view(scores, min(self.task.options.window, len(scores))).mean(axis=1))

    def _has_word(self, answer: Answer) -> bool:
        label, word = label_of(answer), self.task.options.word
        text = label.text if label.values is None or label.values.size != 1 else f"{label.values.flat[0]:g}"
        text = (text or "").casefold()
        if word is None and text not in _USUAL_LABELS:
            raise GateError(
                f"{label.origin}: '{text}' is neither positive nor negative: give {self.task.name} the `word`'s label"
            )
        return self._labels.setdefault(text, _USUAL_LABELS[text] if word is None else text == word.casefold())

    def _require(self, has_word: bool) -> None:
        if has_word not in self._labels.values():
            kind = "with" if has_word else "without"
            raise GateError(
                f"{self.task.name} needs recordings {kind} the wake word, but the labels are {some(self._labels)}"
            )

    def _prediction(self, answer: Answer, scores: Array, heard: str) -> Prediction:
        has_word, is_heard = self._has_word(answer), bool((scores >= self.task.options.threshold).any())
        expected, predicted = "wake word" if has_word else "nothing", heard if is_heard else "nothing"
        return Prediction(answer.name, predicted, expected, float(scores.max()), has_word == is_heard)


class FalseRejects(_WakeScorer):
    def add(self, answer: Answer) -> Prediction:
        prediction, has_word = self._prediction(answer, self._scores(answer), "wake word"), self._has_word(answer)
        self.tally(has_word and not prediction.is_right, has_word)
        return prediction

    def value(self, among: Array | None = None) -> float | None:
        self._require(True)
        return super().value(among)


class FalseAccepts(_WakeScorer):
    is_share = False

    def add(self, answer: Answer) -> Prediction:
        scores = self._scores(answer)
        if self._has_word(answer):
            self.tally(0, 0)
            return self._prediction(answer, scores, "wake word")
        options, seconds = self.task.options, self._seconds(answer)
        cooldown = options.cooldown * len(self.task.numbers(answer)) / seconds
        detections, last = 0, -np.inf
        for step in np.flatnonzero(scores >= options.threshold).tolist():
            if step - last >= cooldown:
                detections, last = detections + 1, step
        # A model that gives NaN hears nothing, which must not count in its favour.
        self.tally(np.nan if np.isnan(scores).any() else detections, seconds / _AN_HOUR)
        return self._prediction(answer, scores, count(detections, "detection"))

    def value(self, among: Array | None = None) -> float | None:
        self._require(False)
        return super().value(among)

    def report(self, samples: int, snr_db: float | None) -> MetricReport:
        return super().report(samples, snr_db).replace(seconds=self._all_seconds())

    def findings(self, metric: MetricReport) -> Iterator[Result]:
        """With no detection, it takes three times the limit's interval to show the rate with 95% confidence."""
        most, seconds = self.task.options.max, self._all_seconds()
        if not most or metric.snr_db is not None or metric.value is None or metric.value > most:
            return
        if seconds < (needed := UNSEEN_EVENTS * _AN_HOUR / most):
            yield TOO_LITTLE_SOUND.finding(
                f"{format_length(seconds)} of sound cannot show that false-accepts is under {most:g} an hour",
                f"Give the `dataset` at least {format_length(needed)} of speech, music and noise without the word.",
            )

    def amend(self, change: MetricChange, before: Scorer) -> MetricChange:
        """Many recordings settle nothing if they are short. With no `max_drop`, the rise to rule out is `max`."""
        change = change.replace(seconds=(seconds := self._all_seconds()))
        is_worse = change.verdict == "worse" or (change.verdict == "unsure" and change.max_drop is None)
        if change.old is None or change.new is None or is_worse:
            return change
        margin = change.max_drop or self.limits(change.snr_db).max or _USUAL_RATE
        moved = float(np.abs(np.subtract(self._totals, before._totals)).sum())
        room = max(margin - (change.new - change.old), margin / 100)
        needed = hours_to_settle(moved * _AN_HOUR / seconds, room) * _AN_HOUR
        return change.replace(verdict="unsure", seconds_needed=needed) if round(needed) > round(seconds) else change

    def _all_seconds(self) -> float:
        return sum(self._weights) * _AN_HOUR

    def _seconds(self, answer: Answer) -> float:
        if step := self.task.options.step:
            return step * len(self.task.numbers(answer))
        if self.task.settings.sequences != "file" or not answer.path.lower().endswith(".wav"):
            raise GateError(
                f"false-accepts cannot tell how long '{answer.name}' lasts: give it the seconds of a `step`"
            )
        from tflite_gate.data.formats.audio import duration

        return duration(answer.path)

"""Runs the version at the base on the same samples, and says whether the change is for the worse."""

from __future__ import annotations

from bisect import insort
from collections.abc import Iterator, Sequence
from dataclasses import replace
from hashlib import sha256
from typing import Literal, NamedTuple

import numpy as np

from tflite_gate.checks.accuracy import ACCURACY_UNSURE, ACCURACY_WORSE, ANSWERS_CHANGED, BASE_NOT_SCORED
from tflite_gate.checks.accuracy.answers import Answer
from tflite_gate.checks.accuracy.detection import AveragePrecision, Hits
from tflite_gate.checks.accuracy.paired import Verdict, judge_drop, judge_successes
from tflite_gate.checks.accuracy.pictures import sample_picture
from tflite_gate.checks.accuracy.scorer import Scorer
from tflite_gate.checks.accuracy.scoring import Scoring
from tflite_gate.checks.accuracy.views import View, Viewer, choose_viewer
from tflite_gate.checks.trial import Trial, runnable
from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Finding, Result
from tflite_gate.core.measurements import (
    AccuracyChange,
    ChangedSample,
    ClassChange,
    MetricChange,
    Prediction,
    SampleAnswer,
    at_noise,
    format_drop,
)
from tflite_gate.core.records import plain
from tflite_gate.core.units import count, format_length
from tflite_gate.data.case import Label, Misfit, Reading
from tflite_gate.model.faults import ModelError
from tflite_gate.project.class_lists import listed_classes
from tflite_gate.project.former import former_settings
from tflite_gate.runners.runner import RuntimeFailure

_MOST_NAMED, _MOST_SHOWN = 100, 12
_LEAST_SHOWN_MOVE = 0.02
_WORST_FIRST: tuple[Literal["worse", "unsure", "no worse"], ...] = ("worse", "unsure", "no worse")


class _Pass:
    """What one version did at one noise level."""

    def __init__(self, scorers: Sequence[Scorer]) -> None:
        self.scorers = {scorer.task.name: scorer for scorer in scorers}
        self.rights: dict[str, list[bool | None]] = {name: [] for name in self.scorers}
        self.names: list[str] = []
        self.digest = sha256()

    def add(self, answer: Answer, predictions: Sequence[Prediction]) -> None:
        self.names.append(answer.name)
        for rights, prediction in zip(self.rights.values(), predictions, strict=False):
            rights.append(prediction.is_right)
        for output in answer.outputs:
            self.digest.update(output.tobytes())


class _Seen(NamedTuple):
    """What one version made of a clean sample. Only a detector with labels has `hits`."""

    view: View
    prediction: Prediction
    hits: Hits | None

    def beats(self, other: _Seen) -> bool:
        """Whether it gets something right that the other gets wrong."""
        if self.hits and other.hits:
            return self.hits.has_more_than(other.hits)
        return (self.prediction.is_right, other.prediction.is_right) == (True, False)

    def shown(self) -> SampleAnswer:
        found = len(self.hits.found) if self.hits else None
        return self.view.shown().replace(is_right=self.prediction.is_right, found=found)


class _Version:
    """One version's passes over the dataset."""

    def __init__(self, scoring: Scoring) -> None:
        self._scoring, self._reading = scoring, Reading(scoring.entry.inputs, scoring.settings, scoring.model)
        self._viewer: Viewer | None = None
        self.passes: dict[float | None, _Pass] = {}

    def add(
        self, level: float | None, answer: Answer, scorers: list[Scorer], predictions: Sequence[Prediction]
    ) -> _Seen | None:
        """Returns what the version made of a clean sample."""
        if level not in self.passes:
            self.passes[level] = _Pass(scorers)
        self.passes[level].add(answer, predictions)
        if level is not None:
            return None
        self._viewer = self._viewer or choose_viewer(self._scoring, answer, scorers, self._reading)
        prediction = predictions[0] if scorers else Prediction(answer.name)
        hits = scorers[0].hits[-1] if scorers and isinstance(scorers[0], AveragePrecision) else None
        return _Seen(self._viewer(answer, prediction), prediction, hits)


class _Moved(NamedTuple):
    """Sorted, the samples that broke come first, and then those that moved most."""

    rank: tuple[bool, float, int]
    answer: Answer
    old: _Seen
    new: _Seen


class BaseComparison:
    """Holds the old version's results, and takes the new one's as the accuracy check makes them."""

    def __init__(self, trial: Trial, label: str, old: Scoring, new: Scoring, levels: Sequence[float | None]) -> None:
        self._trial, self._label = trial, label
        self._old, self._new = _Version(old), _Version(new)
        self._signature = new.entry.key if len(trial.entries) > 1 else None
        has_moved_classes = _has_moved_classes(old, new)
        self._old_views: list[_Seen] = []
        self._moved: list[_Moved] = []
        self._broke: list[str] = []
        self._fixed: list[str] = []
        self._changed = 0
        self._problem: str | None = None
        trial.runner.load(runnable(old.model, trial.settings))
        for level in levels:
            scorers = None
            for answer in old.answers(level, label):
                if has_moved_classes and answer.label and _is_a_number(answer.label):
                    raise GateError("the classes have other numbers now, and the labels give numbers, not names")
                scorers = old.choice.scorers(answer) if scorers is None else scorers
                if view := self._old.add(level, answer, scorers, [scorer.add(answer) for scorer in scorers]):
                    self._old_views.append(view)

    @classmethod
    def start(cls, trial: Trial, new: Scoring, levels: Sequence[float | None]) -> BaseComparison | None:
        """Runs the old version. Returns None if there is none, if nothing changed, or if it cannot be run."""
        job = trial.job
        try:
            stored = job.old and job.old.counterpart(job.stored)
            if not job.old or not stored:
                return None
            with former_settings(job, job.old) as settings:
                if stored.data == job.stored.data and settings == job.settings:
                    return None
                return cls(trial, job.old.label, Scoring(trial, stored.parse(), settings), new, levels)
        except (GateError, Misfit, ModelError, RuntimeFailure) as error:
            trial.report([_not_scored(trial, str(error))])
            return None

    def add(self, level: float | None, answer: Answer, scorers: list[Scorer], predictions: list[Prediction]) -> None:
        try:
            new = None if self._problem else self._new.add(level, answer, scorers, predictions)
        except (GateError, Misfit) as error:
            new, self._problem = None, str(error)
        if new is None or (number := len(self._new.passes[None].names) - 1) >= len(self._old_views):
            return
        old = self._old_views[number]
        distance, has_broken, is_fixed = new.view.distance(old.view), old.beats(new), new.beats(old)
        self._changed += distance >= 1 or has_broken or is_fixed
        if has_broken:
            self._broke.append(answer.name)
        if is_fixed:
            self._fixed.append(answer.name)
        if distance > _LEAST_SHOWN_MOVE or has_broken or is_fixed or old.prediction.is_right != new.prediction.is_right:
            moved = _Moved((not has_broken, -distance, number), replace(answer, outputs=[], label=None), old, new)
            insort(self._moved, moved, key=lambda it: it.rank)
            del self._moved[_MOST_SHOWN:]

    def results(self) -> Iterator[Result]:
        trial, old, new = self._trial, self._old.passes, self._new.passes
        if self._problem or old[None].names != new[None].names:
            yield _not_scored(trial, self._problem or "the two versions cut the files into different samples")
            return
        metrics = [
            _metric_change(name, old[level], now, level)
            for level, now in new.items()
            for name in now.scorers
            if name in old[level].scorers
        ]
        verdicts = {metric.verdict for metric in metrics}
        change = AccuracyChange(
            trial.runner.environment,
            self._label,
            "dataset" if trial.settings.dataset else "inputs",
            len(new[None].names),
            next((it for it in _WORST_FIRST if it in verdicts), "unknown"),
            self._changed,
            metrics,
        )
        change.signature = self._signature
        if trial.settings.show_samples:
            change.broke, change.fixed = self._broke[:_MOST_NAMED], self._fixed[:_MOST_NAMED]
            change.most_changed = list(map(self._shown, self._moved))
        yield change
        yield from _findings(change)

    def _shown(self, moved: _Moved) -> ChangedSample:
        try:
            picture = sample_picture(moved.answer)
        except (Misfit, OSError):  # a file that only the user's `preprocess` can read
            picture = None
        old, new = moved.old, moved.new
        sample = ChangedSample(moved.answer.name, old.shown(), new.shown(), new.prediction.expected, *(picture or ()))
        return sample.replace(labelled_boxes=new.hits.labelled) if new.hits else sample


def _has_moved_classes(old: Scoring, new: Scoring) -> bool:
    before, now = (next(iter(listed_classes(it.model, it.settings).values()), []) for it in (old, new))
    known = set(now)
    return any(name in known and now[n : n + 1] != [name] for n, name in enumerate(before))


def _is_a_number(label: Label) -> bool:
    if label.boxes is not None:
        return any(isinstance(box.category, int) for box in label.boxes)
    return label.values is not None or (label.text or "").isdecimal()


def _not_scored(trial: Trial, reason: str) -> Finding:
    assert trial.job.old
    return BASE_NOT_SCORED.finding(
        f"nothing says whether the model is better or worse than at {trial.job.old.label}: {reason}",
        "Compare the two versions yourself, or hold this one to a `min` in `metrics`.",
        severity=None if trial.settings.dataset else "note",
    )


def _metric_change(name: str, old: _Pass, new: _Pass, level: float | None) -> MetricChange:
    before, now, samples = old.scorers[name], new.scorers[name], len(new.names)
    change = MetricChange(
        name, samples, before.value(), now.value(), level, now.is_share, now.is_better_lower, now.most_drop(level)
    )
    change.class_metric, change.worst_class = now.class_metric, _worst_class(before, now)
    was, successes = before.successes(), now.successes()
    counted = (was, successes) if was is not None and successes is not None and len(was) == len(successes) else None
    if isinstance(now, AveragePrecision) and isinstance(before, AveragePrecision):
        change = now.with_boxes(change, before)
    elif counted or None not in (*old.rights[name], *new.rights[name]):
        was, successes = counted or (np.array(it.rights[name])[now.counted()] for it in (old, new))
        change.broke, change.fixed = int((was & ~successes).sum()), int((~was & successes).sum())

    def drop_between(old_value: float | None, new_value: float | None) -> float | None:
        if old_value is None or new_value is None:
            return None
        return (old_value - new_value) * (-1 if now.is_better_lower else 1)

    if old.digest.digest() == new.digest.digest() and change.old == change.new:
        return change.replace(verdict="no worse")
    if (drop := drop_between(change.old, change.new)) is None:
        verdict = Verdict("worse" if change.old is not None else "no worse")
    elif change.max_drop is None:  # nothing says how much worse is too much
        verdict = Verdict("unsure" if drop > 0 else "no worse")
    elif counted:
        verdict = judge_successes(change.broke or 0, change.fixed or 0, len(counted[0]), change.max_drop)
        change.samples = len(counted[0])
    else:
        verdict = judge_drop(
            drop, lambda among: drop_between(before.value(among), now.value(among)), samples, change.max_drop
        )
    return now.amend(change.replace(verdict=verdict.word, samples_needed=verdict.samples_needed), before)


def _worst_class(before: Scorer, now: Scorer) -> ClassChange | None:
    """Weighs each loss by the class's samples, since one sample can take a rare class from all to nothing."""
    old = {it.name: it.value for it in before.classes()}
    pairs = [ClassChange(it.name, it.samples, old.get(it.name) or 0, it.value or 0) for it in now.classes()]
    losers = (it for it in pairs if it.new < it.old)
    return max(losers, key=lambda it: ((it.old - it.new) * it.samples, it.samples), default=None)


def _findings(change: AccuracyChange) -> Iterator[Result]:
    if not change.metrics and change.changed_answers:
        yield ANSWERS_CHANGED.finding(
            f"{change.changed_answers:,} of {count(change.samples, 'answer')} changed since {change.base}; "
            "with no labels, it is unknown whether for the better or the worse",
            "Look at them in the HTML report, or give the model a `dataset` with labels.",
        )
    for metric in change.metrics:
        loss = "a rise" if metric.is_better_lower else "a drop"
        if metric.verdict == "worse":
            fix = "Look at the samples that broke in the HTML report. Improve the model, or raise `max_drop`."
            relation = "which fails" if metric.max_drop is None else f"{loss} of more than"
            yield ACCURACY_WORSE.finding(_describe(metric, change.base, relation), fix, details=plain(metric))
        elif metric.seconds and metric.seconds_needed:
            yield ACCURACY_UNSURE.finding(
                f"{_movement(metric, change.base)} in {format_length(metric.seconds)} of sound, too little to show "
                f"that it is no worse; about {format_length(metric.seconds_needed)} would settle it",
                "Add speech, music and noise without the word to the `dataset`, or raise `max_drop`.",
                details=plain(metric),
            )
        elif metric.verdict == "unsure" and metric.max_drop is None:
            fix = f"Give {metric.metric} a `max_drop`; it has no default in its own units."
            yield ACCURACY_UNSURE.finding(_describe(metric, change.base, "which is worse"), fix, details=plain(metric))
        elif metric.verdict == "unsure":
            needed = (
                f"about {metric.samples_needed:,} samples would" if metric.samples_needed else "no dataset is likely to"
            )
            yield ACCURACY_UNSURE.finding(
                f"{_describe(metric, change.base, f'too few to rule out {loss} of')}; {needed} settle it",
                "Add samples to the `dataset`, or raise `max_drop`.",
                details=plain(metric),
            )


def _movement(metric: MetricChange, base: str) -> str:
    old, new = metric.format(metric.old), metric.format(metric.new)
    return f"{metric.metric}{at_noise(metric.snr_db)} went from {old} at {base} to {new}"


def _describe(metric: MetricChange, base: str, relation: str) -> str:
    text = f"{_movement(metric, base)} on {count(metric.samples, 'sample')}, {relation}"
    text += "" if metric.max_drop is None else f" {format_drop(metric.max_drop, metric.is_share)}"
    if metric.boxes:
        text += f"; {count(metric.broke or 0, 'photo')} lost a labelled box and {metric.fixed:,} gained one"
    elif metric.broke is not None:
        text += f"; {metric.broke:,} broke and {metric.fixed:,} were fixed"
    if worst := metric.worst_class:
        text += f"; '{worst.name}' lost most, from {metric.format(worst.old)} to {metric.format(worst.new)}"
    return text

"""Holds any number of versions of a model to `max_drop`, with the model itself as their reference."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tflite_gate.checks.accuracy import ACCURACY_DROP
from tflite_gate.checks.accuracy.check import judge, noise_levels
from tflite_gate.checks.accuracy.scorer import Scorer
from tflite_gate.checks.accuracy.scoring import Scoring
from tflite_gate.checks.trial import Trial
from tflite_gate.core.findings import Finding, Skipped
from tflite_gate.core.measurements import MetricReport
from tflite_gate.model.graph import Model


class Drop(NamedTuple):
    """A version's metrics, those of them that dropped too far, and those that have no `max_drop` to be held to."""

    metrics: list[MetricReport]
    too_far: list[MetricReport]
    unjudged: list[Skipped]


class DropMeter:
    """The versions get the samples as the trial's model reads them, so they need the same inputs and outputs."""

    def __init__(self, trial: Trial, scoring: Scoring) -> None:
        self._trial, self._scoring = trial, scoring
        self._reference = [metric.value for metric, _ in self._score(trial.model, "reference")]

    def measure(self, version: Model, title: str) -> Drop:
        drop = Drop([], [], [])
        for (metric, scorer), reference in zip(self._score(version, title), self._reference, strict=True):
            metric.reference = reference
            verdict = list(judge(metric, scorer, has_base=False))
            drop.metrics.append(metric)
            drop.unjudged.extend(it for it in verdict if isinstance(it, Skipped))
            is_lost = metric.value is None and reference is not None
            if is_lost or any(isinstance(it, Finding) and it.rule == ACCURACY_DROP.id for it in verdict):
                drop.too_far.append(metric)
        return drop

    def _score(self, model: Model, title: str) -> Iterator[tuple[MetricReport, Scorer]]:
        self._trial.runner.load(model)
        for level in noise_levels(self._scoring.settings):
            scorers, samples = list[Scorer](), 0
            for answer in self._scoring.answers(level, title, model):
                scorers = scorers or self._scoring.choice.scorers(answer)
                samples += 1
                for scorer in scorers:
                    scorer.add(answer)
            for scorer in scorers:
                yield scorer.report(samples, level), scorer

"""One version of a model on the dataset."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from tflite_gate.checks.accuracy.answers import Answer, answers, pooled
from tflite_gate.checks.accuracy.choice import MetricChoice, choose_entry
from tflite_gate.checks.accuracy.dataset import Dataset
from tflite_gate.checks.trial import Trial
from tflite_gate.core.measurements import at_noise
from tflite_gate.core.progress import tracked
from tflite_gate.model.graph import Model
from tflite_gate.project.settings import Settings
from tflite_gate.runners.failures import refusal
from tflite_gate.runners.runner import CaseResult, RuntimeFailure, evaluate


class Scoring:
    """The samples are read, and the outputs decoded, as this version's own ports, metadata and settings ask."""

    def __init__(self, trial: Trial, model: Model, settings: Settings) -> None:
        self._trial, self.model, self.settings = trial, model, settings
        self._entries = trial.runner.entries(model)
        self.entry = choose_entry(self._entries, settings)
        self.dataset = Dataset(model, self.entry, settings)
        self.choice = MetricChoice(model, self.entry, settings, self.dataset)

    def answers(
        self,
        level: float | None,
        title: str,
        stand_in: Model | None = None,
        watch: Callable[[Iterator[CaseResult]], Iterator[CaseResult]] = iter,
    ) -> Iterator[Answer]:
        """Runs the loaded model, which is this version or a `stand_in` with the same inputs and outputs."""
        runner, settings, model = self._trial.runner, self.settings, stand_in or self.model

        def rejected(case: str, words: str) -> RuntimeFailure:
            return RuntimeFailure(refusal(f"{runner} rejects the sample '{case}'", words, model, settings, case))

        results = watch(evaluate(runner, self.dataset.cases(level), runner.entries(model), self._entries))
        results = tracked(results, title + at_noise(level), "step" if settings.sequences else "sample")
        return self.dataset.labelled(pooled(answers(results, rejected), settings))

"""Runs the reference and the model over the dataset, holds each metric to its limits, and lists the predictions."""

from __future__ import annotations

import csv
import os
from bisect import insort
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from math import inf, isnan

from tflite_gate.checks.accuracy import ACCURACY_DROP, ACCURACY_LIMIT, REFERENCE_REFUSED
from tflite_gate.checks.accuracy.answers import Answer, answers, pooled
from tflite_gate.checks.accuracy.choice import MetricChoice, choose_entry
from tflite_gate.checks.accuracy.classes import Agreement, Choices
from tflite_gate.checks.accuracy.dataset import Dataset
from tflite_gate.checks.accuracy.scorer import Scorer
from tflite_gate.checks.outputs.reviews import Health, InputFit
from tflite_gate.checks.trial import Trial, load_reference, runnable
from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Finding, Location, Result, Skipped
from tflite_gate.core.measurements import AccuracyReport, MetricReport, Prediction
from tflite_gate.core.paths import display_path
from tflite_gate.core.progress import tracked
from tflite_gate.core.records import plain
from tflite_gate.core.units import count
from tflite_gate.data.tables import spreadsheet_text
from tflite_gate.goldens.comparison import mismatched_interface
from tflite_gate.model.graph import Model
from tflite_gate.model.ports import Entry
from tflite_gate.project.layout import artifact_path
from tflite_gate.project.settings import MAX_DROP, Limits, MetricSettings
from tflite_gate.runners.failures import RUNTIME_REFUSED, refusal
from tflite_gate.runners.runner import CaseResult, RuntimeFailure, evaluate

_AGAINST_REFERENCE = "accuracy against the reference"

# 0.98 - 0.96 is a little over 0.02 in floating point.
_ROUNDING = 1e-12
KEPT = 100


def check_accuracy(trial: Trial) -> None:
    settings = trial.settings
    if not settings.dataset:
        trial.skip("accuracy", "the config names no `dataset`")
    if settings.reference and not (settings.dataset or settings.inputs or settings.layers):
        load_reference(settings.reference)  # a mistyped path must not pass
        trial.skip("agreement", "the `reference` is of no use without `inputs`, a `dataset` or --layers")
    if settings.dataset or settings.metrics or settings.snr or (settings.reference and settings.inputs):
        AccuracyCheck(trial).run()


@dataclass(frozen=True)
class _ReferencePass:
    """What the reference did at one noise level."""

    values: dict[str, float | None]
    choices: Choices


class AccuracyCheck:
    def __init__(self, trial: Trial) -> None:
        self._trial, self._settings = trial, trial.settings
        self._entry = choose_entry(trial.entries, self._settings)
        self._dataset = Dataset(trial.job.model, self._entry, self._settings)
        self._choice = MetricChoice(trial.job.model, self._entry, self._settings, self._dataset)
        own_levels = (level for metric in self._settings.metrics.values() for level in metric.at_snr)
        self._levels = [None, *sorted({*self._settings.snr, *own_levels}, reverse=True)]

    def run(self) -> None:
        with ExitStack() as cleanup:
            references = self._reference_passes(cleanup)
            self._trial.load()
            if not (references or self._settings.dataset):
                return
            source = "dataset" if self._settings.dataset else "inputs"
            accuracy = AccuracyReport(self._trial.runner.environment, source, 0)
            has_metrics = references or self._dataset.has_labels or self._settings.metrics
            for level in self._levels if has_metrics else [None]:
                self._score(accuracy, level, references.get(level))
        if not accuracy.metrics:
            why = "no output looks like classes; set `metrics: agreement`" if references else "there is no `reference`"
            self._trial.skip("agreement", why)
            if self._settings.dataset:
                self._trial.skip("accuracy", "the dataset has no labels; `labels` says where they are")
        if accuracy.metrics or (accuracy.predictions and self._settings.dataset):
            self._trial.report([accuracy])

    def _score(self, accuracy: AccuracyReport, level: float | None, reference: _ReferencePass | None) -> None:
        trial, scorers = self._trial, list[Scorer]()
        with PredictionList(predictions_path(trial) if level is None else None) as listing:
            for answer in self._answers(trial.job.model, trial.entries, level, trial.job.name):
                if not listing.samples:
                    scorers = self._choice.scorers(answer)
                    if reference and (compared := self._choice.compared(answer)):
                        scorers.append(Agreement(compared, reference.choices))
                predictions = [scorer.add(answer) for scorer in scorers]
                listing.add(predictions[0] if scorers else self._choice.prediction(answer), scorers)
        if level is None:
            listing.fill(accuracy, scorers)
        for scorer in scorers:
            metric = MetricReport(
                scorer.task.name,
                scorer.task.output_name,
                listing.samples,
                scorer.value(),
                reference.values.get(scorer.task.name) if reference else None,
                level,
                scorer.correct,
                scorer.is_share,
                scorer.class_metric,
                scorer.classes(),
                scorer.confusion(),
            )
            accuracy.metrics.append(metric)
            trial.report(judge(metric, scorer))
            trial.report(scorer.findings(metric))

    def _reference_passes(self, cleanup: ExitStack) -> dict[float | None, _ReferencePass]:
        """Runs the reference at each noise level. The result is empty if there is none, or it cannot be run."""
        trial, path = self._trial, self._settings.reference
        if path is None:
            return {}
        model = runnable(load_reference(path), self._trial.settings)
        entries = trial.runner.entries(model)
        if mismatch := mismatched_interface(entries, trial.entries):
            reason = f"the model cannot be compared with {display_path(path)}, where {mismatch}"
            if self._settings.dataset or self._settings.metrics:
                raise GateError(reason)
            self._trial.skip(_AGAINST_REFERENCE, reason)
            return {}
        try:
            trial.runner.load(model)
            return {level: self._reference_pass(model, entries, level, cleanup) for level in self._levels}
        except RuntimeFailure as failure:
            if failure.finding.rule != RUNTIME_REFUSED.id:
                raise GateError(f"the reference {display_path(path)} cannot be run: {failure}") from None
            fix = "Use a float32 reference that this runtime runs, or add a LiteRT target."
            trial.report([REFERENCE_REFUSED.finding(f"the reference {display_path(path)} did not run: {failure}", fix)])
            self._trial.skip(_AGAINST_REFERENCE, f"{trial.runner.environment} does not run it")
            return {}

    def _reference_pass(
        self, model: Model, entries: list[Entry], level: float | None, cleanup: ExitStack
    ) -> _ReferencePass:
        choices, scorers, compared = cleanup.enter_context(Choices()), list[Scorer](), None
        for number, answer in enumerate(self._answers(model, entries, level, "reference")):
            if not number:
                scorers, compared = self._choice.scorers(answer), self._choice.compared(answer)
            for scorer in scorers:
                scorer.add(answer)
            if compared:
                choices.write(compared, answer)
        return _ReferencePass({scorer.task.name: scorer.value() for scorer in scorers}, choices)

    def _answers(self, model: Model, entries: list[Entry], level: float | None, title: str) -> Iterator[Answer]:
        trial = self._trial

        def rejected(case: str, words: str) -> RuntimeFailure:
            what = f"{trial.runner} rejects the sample '{case}'"
            return RuntimeFailure(refusal(what, words, model, self._settings, case))

        results = evaluate(trial.runner, self._dataset.cases(level), entries, trial.entries)
        if level is None and self._settings.dataset and model is trial.job.model:
            results = _with_health_checks(results, trial)
        title += "" if level is None else f" at {level:g} dB"
        steps = answers(tracked(results, title, "sample"), rejected)
        return self._dataset.labelled(pooled(steps, self._settings))


def judge(metric: MetricReport, scorer: Scorer) -> Iterator[Result]:
    limits, value = _limits_at(scorer.task.options, metric.snr_db), metric.value
    noise = "" if metric.snr_db is None else f" at {metric.snr_db:g} dB"
    measured = f"{metric.metric}{noise} is {metric.format(value)} on {count(metric.samples, 'sample')}"
    where, details = Location(output=metric.output), plain(metric)
    if value is None:
        fix = "Look for NaN or infinity in the outputs, the samples and the labels."
        yield ACCURACY_LIMIT.finding(measured, fix, where, details=details)
        return
    for key, limit, side, sign in (("min", limits.min, "under", -1), ("max", limits.max, "over", 1)):
        if limit is not None and sign * (value - limit) > _ROUNDING * abs(limit):
            at_fault = "`at_snr` sets limits for one noise level" if noise else "check the normalization and the labels"
            fix = f"Look at the samples that it got wrong; {at_fault}. Else improve the model, or change `{key}`."
            message = f"{measured}, {side} the {key}imum of {metric.format(limit)}"
            yield ACCURACY_LIMIT.finding(message, fix, where, details=details | {key: limit})

    most = limits.max_drop
    if metric.reference is None:
        if metric.metric != "agreement" and (most is not None or scorer.task.settings.reference):
            reason = "the reference gave no value" if scorer.task.settings.reference else "there is no `reference`"
            yield Skipped(f"{metric.metric} drop", reason)
        return
    if most is None and not (metric.is_share or scorer.task.options.function):
        yield Skipped(f"{metric.metric} drop", "it has no default in the output's units: set `max_drop`")
        return
    most = MAX_DROP if most is None else most
    drop = value - metric.reference if scorer.is_better_lower else metric.reference - value
    if drop - most > _ROUNDING * abs(value):
        amounts = [f"{it * 100:.2f} points" if metric.is_share else f"{it:.4g}" for it in (drop, most)]
        yield ACCURACY_DROP.finding(
            f"{measured}, {amounts[0]} worse than the reference's {metric.format(metric.reference)}; "
            f"the limit is {amounts[1]}",
            "Run `simulate --layers` for the layer that loses precision, and calibrate on data like this; "
            "or raise `max_drop`.",
            where,
            details=details | {"drop": drop, "max_drop": most},
        )


def _limits_at(options: MetricSettings, snr_db: float | None) -> Limits:
    own = {} if snr_db is None else options.at_snr.get(snr_db, Limits()).as_dict()
    changes = {key: limit for key, limit in own.items() if limit is not None}
    return Limits(options.min, options.max, options.max_drop).replace(**changes)


def _with_health_checks(results: Iterator[CaseResult], trial: Trial) -> Iterator[CaseResult]:
    """Passes the results on, and then reports NaN, stuck outputs and inputs out of range."""
    health, fit = Health(trial.model, trial.entries, trial.entries), InputFit(trial.entries)
    for result in results:
        health.add(result)
        fit.add(result)
        yield result
    earlier = [it for it in trial.reported if isinstance(it, Finding)]
    known = {(it.rule, it.location): it for it in earlier}
    trial.report(health.nan_findings())
    trial.report(it for it in fit.findings(trial, trial.entries) if (it.rule, it.location) not in known)
    # A dataset may hold one class only, so it can confirm that an output is stuck but not show it alone.
    for stuck in health.stuck_findings():
        if (suspicion := known.get((stuck.rule, stuck.location))) and suspicion.severity != stuck.severity == "error":
            suspicion.severity = "error"
            suspicion.message += ", and on the whole dataset"


def predictions_path(trial: Trial) -> str | None:
    ending = f"{trial.runner.environment}.predictions.csv"
    return artifact_path(trial.job, ending) if trial.settings.artifacts else None


class PredictionList:
    """The predictions that a report keeps, and the CSV file that holds them all."""

    def __init__(self, path: str | None) -> None:
        self.samples = 0
        self._path = path
        self._first: list[Prediction] = []
        self._worst: list[tuple[float, int, Prediction]] = []
        self._wrong: int | None = None
        self._files = ExitStack()

    def __enter__(self) -> PredictionList:
        if self._path:
            try:
                os.makedirs(os.path.dirname(self._path), exist_ok=True)
                file = self._files.enter_context(open(self._path, "w", newline="", encoding="utf-8", errors="replace"))
            except OSError as error:
                raise GateError(f"cannot write {display_path(self._path)}: {error.strerror}") from None
            self._writer = csv.writer(file)
            self._writer.writerow(Prediction("").as_dict())
        return self

    def __exit__(self, *exception: object) -> None:
        self._files.close()

    def add(self, prediction: Prediction | None, scorers: Sequence[Scorer]) -> None:
        """The prediction is the first scorer's, if there is one."""
        self.samples += 1
        if prediction is None:
            return
        if self._path:
            cells = prediction.as_dict().values()
            self._writer.writerow(spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in cells)
        if len(self._first) < KEPT:
            self._first.append(prediction)
        if prediction.is_right is not None:
            self._wrong = (self._wrong or 0) + (not prediction.is_right)
        if scorers and not prediction.is_right:
            merit = 0 if prediction.is_right is False else _merit(prediction.score, scorers[0])
            insort(self._worst, (merit, self.samples, prediction))
            del self._worst[KEPT:]

    def fill(self, accuracy: AccuracyReport, scorers: Sequence[Scorer]) -> None:
        accuracy.samples, accuracy.wrong = self.samples, self._wrong
        accuracy.judged_by = scorers[0].task.name if scorers else None
        accuracy.predictions, accuracy.mistakes = self._first, [prediction for _, _, prediction in self._worst]
        accuracy.predictions_file = self._path and display_path(self._path)


def _merit(score: float | None, scorer: Scorer) -> float:
    return -inf if score is None or isnan(score) else -score if scorer.is_better_lower else score

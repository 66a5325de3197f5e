"""Runs the reference and the model over the dataset, holds each metric to its limits, and lists the predictions."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from tflite_gate.checks import all_rules
from tflite_gate.checks.accuracy import ACCURACY_DROP, ACCURACY_LIMIT, REFERENCE_REFUSED
from tflite_gate.checks.accuracy.classes import Agreement, Choices
from tflite_gate.checks.accuracy.paired import ROUNDING
from tflite_gate.checks.accuracy.predictions import PredictionList, predictions_path
from tflite_gate.checks.accuracy.scorer import Scorer
from tflite_gate.checks.accuracy.scoring import Scoring
from tflite_gate.checks.outputs.reviews import Health, InputFit
from tflite_gate.checks.trial import Trial, runnable
from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Finding, Location, Result, Skipped
from tflite_gate.core.measurements import AccuracyReport, MetricReport, at_noise, format_drop
from tflite_gate.core.records import plain
from tflite_gate.core.units import count
from tflite_gate.goldens.comparison import mismatched_interface
from tflite_gate.model.graph import Model
from tflite_gate.project.reference import load_reference, reference_name, reference_version
from tflite_gate.project.settings import Settings
from tflite_gate.project.settings.metrics import MetricSettings
from tflite_gate.runners.failures import RUNTIME_REFUSED
from tflite_gate.runners.runner import CaseResult, RuntimeFailure

if TYPE_CHECKING:
    from tflite_gate.checks.accuracy.base import BaseComparison

_AGAINST_REFERENCE = "accuracy against the reference"


def check_dataset(trial: Trial) -> None:
    """Finds the mistakes that show without running the model, so that nobody waits for the other checks first."""
    if trial.settings.dataset:
        Scoring(trial, trial.job.model, trial.settings).choice.check_box_classes()


def check_accuracy(trial: Trial) -> None:
    settings = trial.settings
    if not settings.dataset:
        trial.skip("accuracy", "the config names no `dataset`")
    if settings.reference and not (settings.dataset or settings.inputs or settings.layers):
        load_reference(trial.job)  # a mistyped path must not pass
        trial.skip("agreement", "the `reference` is of no use without `inputs`, a `dataset` or --layers")
    if (
        settings.dataset
        or settings.metrics
        or settings.snr
        or (settings.inputs and (settings.reference or trial.job.old))
    ):
        AccuracyCheck(trial).run()


def check_accuracy_on_device(trial: Trial) -> None:
    """Holds the device to the metrics' own limits. The reference and the old version are the host's to run."""
    settings = trial.settings
    if not settings.dataset:
        return
    metrics = {name: _without_drop(it) for name, it in settings.metrics.items() if name != "agreement"}
    if settings.reference or trial.job.old or metrics != settings.metrics:
        trial.skip("accuracy drop", "it is not judged; `simulate` compares with the reference and the old version")
    alone = copy(trial)  # which reports to the same list
    alone.job, alone.settings = trial.job.replace(old=None), settings.replace(reference=None, metrics=metrics)
    AccuracyCheck(alone).run()


def _without_drop(metric: MetricSettings) -> MetricSettings:
    return metric.replace(max_drop=None, at_snr={db: it.replace(max_drop=None) for db, it in metric.at_snr.items()})


def noise_levels(settings: Settings) -> list[float | None]:
    """Returns the levels at which the dataset is scored. The first, None, stands for clean samples."""
    own_levels = (level for metric in settings.metrics.values() for level in metric.at_snr)
    return [None, *sorted({*settings.snr, *own_levels}, reverse=True)]


@dataclass(frozen=True)
class _ReferencePass:
    """What the reference did at one noise level."""

    values: dict[str, float | None]
    choices: Choices


class AccuracyCheck:
    def __init__(self, trial: Trial) -> None:
        self._trial, self._settings = trial, trial.settings
        self._scoring = Scoring(trial, trial.job.model, trial.settings)
        self._dataset, self._choice = self._scoring.dataset, self._scoring.choice
        self._base: BaseComparison | None = None
        self._levels = noise_levels(self._settings)

    def run(self) -> None:
        with ExitStack() as cleanup:
            references = self._reference_passes(cleanup)
            has_metrics = references or self._dataset.has_labels or self._settings.metrics
            levels = self._levels if has_metrics else [None]
            if self._trial.job.old:
                from tflite_gate.checks.accuracy.base import BaseComparison

                self._base = BaseComparison.start(self._trial, self._scoring, levels)
            self._trial.load()
            if not (references or self._settings.dataset or self._base):
                return
            source = "dataset" if self._settings.dataset else "inputs"
            accuracy = AccuracyReport(self._trial.runner.environment, source, 0)
            for level in levels:
                self._score(accuracy, level, references.get(level))
        self._trial.report(self._base.results() if self._base else ())
        if not accuracy.metrics and (references or self._settings.dataset):
            why = "no output looks like classes; set `metrics: agreement`" if references else "there is no `reference`"
            if not self._trial.is_on_device:
                self._trial.skip("agreement", why)
            if self._settings.dataset:
                self._trial.skip("accuracy", "the dataset has no labels; `labels` says where they are")
        if accuracy.metrics or (accuracy.predictions and self._settings.dataset):
            self._trial.report([accuracy if self._settings.show_samples else accuracy.without_samples()])

    def _score(self, accuracy: AccuracyReport, level: float | None, reference: _ReferencePass | None) -> None:
        trial, scorers = self._trial, list[Scorer]()
        watch = partial(_with_health_checks, trial) if level is None and self._settings.dataset else iter
        with PredictionList(predictions_path(trial) if level is None else None) as listing:
            for answer in self._scoring.answers(level, trial.job.name, watch=watch):
                if not listing.samples:
                    scorers = self._choice.scorers(answer)
                    if reference and (compared := self._choice.compared(answer)):
                        scorers.append(Agreement(compared, reference.choices))
                predictions = [scorer.add(answer) for scorer in scorers]
                listing.add(predictions[0] if scorers else self._choice.prediction(answer), scorers)
                if self._base:
                    self._base.add(level, answer, [it for it in scorers if not isinstance(it, Agreement)], predictions)
        if level is None:
            listing.fill(accuracy, scorers)
        for scorer in scorers:
            metric = scorer.report(listing.samples, level).replace(
                reference=reference.values.get(scorer.task.name) if reference else None,
                class_metric=scorer.class_metric,
                classes=scorer.classes(),
                confusion=scorer.confusion(),
            )
            accuracy.metrics.append(metric)
            trial.report(judge(metric, scorer, has_base=self._base is not None))
            trial.report(scorer.findings(metric))

    def _reference_passes(self, cleanup: ExitStack) -> dict[float | None, _ReferencePass]:
        """Runs the reference at each noise level. The result is empty if there is none, or it cannot be run."""
        trial, path = self._trial, self._settings.reference
        if path is None:
            return {}
        model = runnable(load_reference(trial.job), self._trial.settings)
        entries = trial.runner.entries(model)
        if mismatch := mismatched_interface(entries, trial.entries):
            reason = f"the model cannot be compared with {reference_name(path)}, where {mismatch}"
            if self._settings.dataset or self._settings.metrics:
                raise GateError(reason)
            self._trial.skip(_AGAINST_REFERENCE, reason)
            return {}
        try:
            scoring = self._scoring
            if version := reference_version(trial.job, all_rules):
                from tflite_gate.project.former import former_settings

                scoring = Scoring(trial, model, cleanup.enter_context(former_settings(trial.job, version)))
            trial.runner.load(model)
            return {level: _reference_pass(scoring, model, level, cleanup) for level in self._levels}
        except RuntimeFailure as failure:
            if failure.finding.rule != RUNTIME_REFUSED.id:
                raise GateError(f"the reference {reference_name(path)} cannot be run: {failure}") from None
            fix = "Use a float32 reference that this runtime runs, or add a LiteRT target."
            trial.report(
                [REFERENCE_REFUSED.finding(f"the reference {reference_name(path)} did not run: {failure}", fix)]
            )
            self._trial.skip(_AGAINST_REFERENCE, f"{trial.runner.environment} does not run it")
            return {}


def _reference_pass(scoring: Scoring, model: Model, level: float | None, cleanup: ExitStack) -> _ReferencePass:
    choices, scorers, compared = cleanup.enter_context(Choices()), list[Scorer](), None
    for number, answer in enumerate(scoring.answers(level, "reference", model)):
        if not number:
            scorers, compared = scoring.choice.scorers(answer), scoring.choice.compared(answer)
        for scorer in scorers:
            scorer.add(answer)
        if compared:
            choices.write(compared, answer)
    return _ReferencePass({scorer.task.name: scorer.value() for scorer in scorers}, choices)


def judge(metric: MetricReport, scorer: Scorer, has_base: bool) -> Iterator[Result]:
    limits, value = scorer.limits(metric.snr_db), metric.value
    noise = at_noise(metric.snr_db)
    measured = f"{metric.metric}{noise} is {metric.format(value)} on {count(metric.samples, 'sample')}"
    where, details = Location(output=metric.output), plain(metric)
    if value is None:
        fix = "Look for NaN or infinity in the outputs, the samples and the labels."
        yield ACCURACY_LIMIT.finding(measured, fix, where, details=details)
        return
    for key, limit, side, sign in (("min", limits.min, "under", -1), ("max", limits.max, "over", 1)):
        if limit is not None and sign * (value - limit) > ROUNDING * abs(limit):
            at_fault = "`at_snr` sets limits for one noise level" if noise else "check the normalization and the labels"
            fix = f"Look at the samples that it got wrong; {at_fault}. Else improve the model, or change `{key}`."
            message = f"{measured}, {side} the {key}imum of {metric.format(limit)}"
            yield ACCURACY_LIMIT.finding(message, fix, where, details=details | {key: limit})

    most = scorer.most_drop(metric.snr_db)
    if metric.reference is None:
        is_unused = limits.max_drop is not None and not has_base
        if metric.metric != "agreement" and (is_unused or scorer.task.settings.reference):
            reason = "the reference gave no value" if scorer.task.settings.reference else "there is no `reference`"
            yield Skipped(f"{metric.metric} drop", reason)
        return
    if most is None:
        yield Skipped(f"{metric.metric} drop", "it has no default in the output's units: set `max_drop`")
        return
    drop = value - metric.reference if scorer.is_better_lower else metric.reference - value
    if drop - most > ROUNDING * abs(value):
        amounts = [format_drop(it, metric.is_share) for it in (drop, most)]
        yield ACCURACY_DROP.finding(
            f"{measured}, {amounts[0]} worse than the reference's {metric.format(metric.reference)}; "
            f"the limit is {amounts[1]}",
            "Run `simulate --layers` for the layer that loses precision, and calibrate on data like this; "
            "or raise `max_drop`.",
            where,
            details=details | {"drop": drop, "max_drop": most},
        )


def _with_health_checks(trial: Trial, results: Iterator[CaseResult]) -> Iterator[CaseResult]:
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

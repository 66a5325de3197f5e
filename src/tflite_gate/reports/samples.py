"""Takes the user's samples out of a report, for one that more people may read than may see the data."""

from __future__ import annotations

from tflite_gate.core.report import ModelReport, Report


def without_samples(report: Report) -> Report:
    """Returns a copy with no sample's picture, answer or label, and no list of samples. The figures stay."""
    return report.replace(models=list(map(_model_without_samples, report.models)))


def _model_without_samples(model: ModelReport) -> ModelReport:
    return model.replace(
        accuracy=[it.without_samples() for it in model.accuracy],
        accuracy_changes=[it.replace(broke=[], fixed=[], most_changed=[]) for it in model.accuracy_changes],
    )

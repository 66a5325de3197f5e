"""Compares the verdicts of `tflite-gate check` with what a runtime did.

An inconclusive case failed while another witness of its condition ran, so `check` passes it. A case that is wrong by
another witness ran, but holds a fault that a different case showed to give wrong values.
"""

import tempfile
from pathlib import Path

import tflite_gate
from probe_kernels.case import Case

CLASSES = ("false errors", "missed", "inconclusive", "wrong by another witness")


def disagreements(bench, target, trials):
    """Finds each trial on which the gate and the runtime disagree, with the gate's errors."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{n}.tflite") for n in range(len(trials))]
        for path, trial in zip(paths, trials, strict=True):
            path.write_bytes(bench.model(trial.case))
        reports = tflite_gate.check(paths, targets=target).models
    for trial, report in zip(trials, reports, strict=True):
        errors = [finding for finding in report.findings if finding.severity == "error"]
        if trial.verdict == "miscomputes" and any(it.rule == "per-channel-dense" for it in report.findings):
            continue
        if bool(errors) == (trial.verdict == "runs"):
            yield trial, errors


def classify(trial, errors):
    if not errors:
        return "missed" if trial.is_conclusive else "inconclusive"
    # Most trials judge no values, so a model can run there and hold a fault that another trial showed.
    may_be_wrong = isinstance(trial.case, Case) or not trial.case.can_be_wrong
    is_silent = all(it.rule == "kernel-wrong-values" for it in errors)
    return "wrong by another witness" if may_be_wrong and is_silent else "false errors"


def describe(trial, errors):
    gate = f"fails it: {errors[0].message}" if errors else "passes it"
    return f"{_subject(trial)} {trial.verdict}, but the gate {gate} [{classify(trial, errors)}]"


def _subject(trial):
    if not isinstance(trial.case, Case):
        return trial.topic
    types = " ".join(operand.type if operand else "-" for operand in trial.case.operands[:6])
    return f"{trial.case.name} [{types}] ({trial.topic})"

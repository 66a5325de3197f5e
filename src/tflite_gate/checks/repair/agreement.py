"""The figures that `fix` prints of a comparison."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import inf

import numpy as np

from tflite_gate.checks.repair.comparison import Comparison, Output
from tflite_gate.checks.repair.sides import Side
from tflite_gate.core.measurements import Agreement
from tflite_gate.data.arrays import Array
from tflite_gate.data.case import Case
from tflite_gate.goldens.tolerance import element_errors

_SAME_CHOICE = 0.02


def agreement(old: Side, new: Side, comparisons: Sequence[Comparison]) -> Agreement:
    """The error is that of the outputs that hold values, or else of the logits, or else of the choices."""
    cases = [case for it in comparisons for case in it.ran]
    real = sum(case.is_real for case in cases)
    found = Agreement(old.runner.environment, new.runner.environment, real, len(cases) - real)
    outputs = [output for it in comparisons for output in it.outputs]
    logits = [output for it in comparisons for output in it.logits]
    measured = [it for it in outputs if not it.is_choice] or logits or outputs
    found.is_identical = not any(error.any() for it in (*outputs, *measured) for _, error in _errors(it))
    if changes := [change for it in outputs if it.is_choice for change in _changes(it)]:
        found.changed_choices = int(sum(it.sum() for it in changes)) / max(sum(it.size for it in changes), 1)
    errors = ((float(error.max(initial=0)), it, case) for it in measured for case, error in _errors(it))
    largest, output, case = max(errors, key=lambda it: it[0], default=(inf, None, None))
    if output and case and largest < inf:
        found.largest_error, found.output, found.case = largest, output.label, case.name
        found.error_steps = largest / output.step if output.step else None
        found.relative_error = largest / span if (span := _span(output)) else None
    return found


def _errors(output: Output) -> Iterator[tuple[Case, Array]]:
    """Yields the error of each element that has a right value."""
    for case, ours, theirs in output.pairs():
        if ours.size != theirs.size:
            yield case, np.full(1, inf)
        else:
            errors = element_errors(ours.ravel(), theirs.ravel())[0]
            yield case, errors[np.isfinite(theirs.ravel())] if theirs.dtype.kind == "f" else errors


def _changes(output: Output) -> Iterator[Array]:
    """Marks each element that holds another choice. A score or a box that has moved a little is the same choice."""
    limit = min(_SAME_CHOICE * _span(output), 0.5)
    return (errors > limit for _, errors in _errors(output))


def _span(output: Output) -> float:
    values = [it[np.isfinite(it)].astype(float) for _, _, it in output.pairs() if it.dtype.kind in "biuf"]
    return float(np.ptp(np.concatenate(values))) if any(it.size for it in values) else 0

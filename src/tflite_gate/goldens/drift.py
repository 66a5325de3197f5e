"""Compares one output with its expected values within a tolerance, and sums up its drift over all cases."""

from __future__ import annotations

from collections.abc import Iterator
from math import ceil, floor, inf, log10
from typing import Any, NamedTuple

import numpy as np

from tflite_gate.core.findings import Finding, Location
from tflite_gate.core.measurements import Excerpt, OutputReport
from tflite_gate.core.records import plain
from tflite_gate.core.units import count, format_shape
from tflite_gate.data.arrays import Array
from tflite_gate.goldens.golden import count_non_finite, sample_indices, stored_values
from tflite_gate.goldens.manifest import StoredOutput
from tflite_gate.goldens.rules import OUTPUT_DRIFT, OUTPUT_NON_FINITE, OUTPUT_SHAPE
from tflite_gate.model.ports import Port, setting_for
from tflite_gate.project.settings import ATOL, MAX_ABS_ERROR, MISMATCH_RATIO, RTOL, Settings, Tolerance

MAX_ERROR_SHARE = 0.001
# Dequantized neighbours are one step apart only to within rounding.
_ONE_STEP = 1.01


class Deviation(NamedTuple):
    """How far values are from the expected ones. `worst` is the flat index of the largest mismatch, or else error."""

    elements: int
    mismatches: int
    worst: int
    error: float
    needed_atol: float
    mismatch_limit: float
    error_limit: float

    @property
    def too_many(self) -> bool:
        return self.mismatches > self.mismatch_limit * self.elements + 1e-9

    @property
    def too_large(self) -> bool:
        return self.mismatches > 0 and self.error > self.error_limit

    @property
    def fails(self) -> bool:
        return self.too_many or self.too_large


def tolerance_for(port: Port, settings: Settings) -> Tolerance:
    own = setting_for(port, settings.outputs)
    return own.tolerance.over(settings.tolerance) if own else settings.tolerance


def compare(actual: Array, expected: Array, tolerance: Tolerance, step: float | None) -> Deviation | None:
    """Compares flat arrays of one size, and returns None if they are equal.

    `step` is the expected output's scale, if it is quantized.
    """
    if actual.dtype == expected.dtype and actual.tobytes() == expected.tobytes():
        return None
    errors, magnitudes = _errors(actual, expected)
    if not errors.any():
        return None
    one_step = (step or 0) * _ONE_STEP
    atol = _given(tolerance.atol, max(ATOL, one_step))
    beyond_rtol = errors - _given(tolerance.rtol, RTOL) * magnitudes
    mismatching = beyond_rtol > atol
    worst = int(np.argmax(np.where(mismatching, errors, -1) if mismatching.any() else errors))
    default_limit = max(MAX_ABS_ERROR, MAX_ERROR_SHARE * float(magnitudes.max()), one_step)
    return Deviation(
        elements=errors.size,
        mismatches=int(np.count_nonzero(mismatching)),
        worst=worst,
        error=float(errors[worst]),
        needed_atol=round_up(float(beyond_rtol.max())),
        mismatch_limit=_given(tolerance.mismatch_ratio, MISMATCH_RATIO),
        error_limit=_given(tolerance.max_abs_error, default_limit),
    )


def round_up(value: float) -> float:
    """Rounds up to two significant digits, so that a tolerance that we suggest really passes."""
    if not 0 < value < inf:
        return max(value, 0)
    unit = 10.0 ** (floor(log10(value)) - 1)
    return float(f"{ceil(value / unit * (1 + 1e-12)) * unit:.2g}")


def _given(value: float | None, default: float) -> float:
    return default if value is None else value


def _errors(actual: Array, expected: Array) -> tuple[Array, Array]:
    """Returns each element's error and expected magnitude. Unequal strings or non-finite values give infinity."""
    if "S" in (actual.dtype.kind, expected.dtype.kind):
        return np.where(actual.astype("S") == expected.astype("S"), 0, inf), np.zeros(expected.size)
    wide = np.result_type(actual, expected, np.float64)
    actual, expected = actual.astype(wide), expected.astype(wide)
    with np.errstate(invalid="ignore", over="ignore"):
        errors = np.nan_to_num(np.abs(actual - expected), nan=inf, posinf=inf)
    errors[(actual == expected) | (np.isnan(actual) & np.isnan(expected))] = 0
    return errors, np.where(np.isfinite(expected), np.abs(expected), 0)


_MOST_LISTED_CASES = 100
_EXCERPT_ELEMENTS = 48


class Failure(NamedTuple):
    """A case in which the output is beyond the tolerance.

    `top_class` is the old and the new class in the first row where it changed, or None if the output has no classes.
    """

    case: str
    is_real: bool
    deviation: Deviation
    element: tuple[int, ...]
    value: Any
    golden: Any
    top_class: tuple[int, int] | None

    @property
    def top_class_changed(self) -> bool | None:
        return self.top_class and self.top_class[0] != self.top_class[1]

    def details(self) -> dict[str, Any]:
        return {
            "case": self.case,
            "element": self.element,
            "value": _plain_value(self.value),
            "golden": _plain_value(self.golden),
            "error": self.deviation.error,
            "mismatch_ratio": self.deviation.mismatches / self.deviation.elements,
            "top_class_changed": self.top_class_changed,
            "passing_atol": self.deviation.needed_atol,
        }

    def describe(self, against: str) -> str:
        deviation = self.deviation
        limit = f" (limit {deviation.error_limit:.3g})" if deviation.too_large else ""
        error = f", off by {deviation.error:.3g}{limit}" if deviation.error < inf else ""
        share = f" (limit {deviation.mismatch_limit * 100:g}%)" if deviation.too_many else ""
        verb = "mismatches" if deviation.mismatches == 1 else "mismatch"
        return (
            f"element {format_shape(self.element)} is {_format(self.value)}, {against} {_format(self.golden)}{error}; "
            f"{deviation.mismatches:,} of {count(deviation.elements, 'element')} {verb}{share}"
        )


class OutputDrift:
    def __init__(
        self, port: Port, label: str, tolerance: Tolerance, sample: int | None, against: str = "golden"
    ) -> None:
        self._against = against
        self._port = port
        self._label = label
        self._tolerance = tolerance
        self._sample = sample
        self.compared = 0
        self._moved = 0
        self._largest_error = 0.0
        self._worst: Excerpt | None = None
        self._failures: list[Failure] = []
        self._reshaped: dict[str, str] = {}
        self._non_finite: dict[str, str] = {}

    def add(self, case: str, is_real: bool, values: Array, stored: StoredOutput, golden: Array) -> None:
        self.compared += 1
        if values.shape != stored.shape:
            self._reshaped[case] = (
                f"has shape {format_shape(values.shape)}, {self._against} {format_shape(stored.shape)}"
            )
            return
        actual = stored_values(values, self._sample)
        if (non_finite := count_non_finite(values)) and (new := _new_non_finite(values, actual, golden, stored)):
            self._non_finite[case] = f"{new}; {non_finite:,} of {count(values.size, 'element')} are not finite"
            return
        deviation = compare(actual, golden, self._tolerance, self._port.step)
        if deviation is None:
            return
        self._moved += 1
        if deviation.error > self._largest_error:
            self._largest_error = deviation.error
            self._worst = _excerpt(case, values.size, actual, golden, deviation.worst)
        if deviation.fails:
            worst, is_whole = deviation.worst, actual.size == values.size
            flat = worst if is_whole else sample_indices(values.size, actual.size)[worst]
            top_class = _top_class(values, golden) if is_whole else None
            element = _element(flat, values)
            self._failures.append(Failure(case, is_real, deviation, element, actual[worst], golden[worst], top_class))

    def summary(self) -> OutputReport:
        broken = len(self._reshaped) + len(self._non_finite)
        moved, failed = self._moved + broken, len(self._failures) + broken
        return OutputReport(
            self._label, self.compared, moved, failed, None if broken else plain(self._largest_error), self._worst
        )

    def findings(self, context: str | None, accept: str) -> Iterator[Finding]:
        """`context` says what has changed since the golden, and `accept` how to accept the change."""
        context = f"; {context}" if context else ""
        for rule, cases, fix in (
            (OUTPUT_SHAPE, self._reshaped, f"If the change is meant, {accept}."),
            (OUTPUT_NON_FINITE, self._non_finite, "Look for non-finite weights, a division by zero or an overflow."),
        ):
            for case, problem in list(cases.items())[:1]:
                yield rule.finding(
                    f"{self._label} in case '{case}' {problem} ({self._share(len(cases))}){context}",
                    fix,
                    Location(case=case, output=self._port.name),
                    details={"cases": list(cases)[:_MOST_LISTED_CASES]},
                )
        if self._failures:
            yield self._drift(context, accept)

    def changes(self) -> Iterator[str]:
        """Describes the differences for `golden update`, where they are not faults."""
        for cases in (self._reshaped, self._non_finite):
            for case, problem in list(cases.items())[:1]:
                yield f"{self._label} in case '{case}' {problem} ({self._share(len(cases))})"
        if self._moved:
            size = f"by up to {self._largest_error:.3g}, {len(self._failures):,} beyond the tolerance"
            flips = f"; top class changed in {self._top_class_changes():,}" if self._top_class_changes() else ""
            yield f"{self._label} moved in {self._share(self._moved)} {size}{flips}"

    def _drift(self, context: str, accept: str) -> Finding:
        failures = sorted(self._failures, key=lambda failure: -failure.deviation.error)
        worst = failures[0]
        atol = max(failure.deviation.needed_atol for failure in failures)
        passing = f"`tolerance: {{atol: {atol:g}}}` would have passed" if atol < inf else "No tolerance would pass"
        return OUTPUT_DRIFT.finding(
            f"{self._label} differs in {self._share(len(failures))}, most in '{worst.case}': "
            f"{worst.describe(self._against)}{self._describe_top_class(worst)}{context}",
            f"If the change is meant, {accept}. {passing}.",
            Location(case=worst.case, output=self._port.name),
            details={
                **worst.details(),
                "passing_atol": atol,
                "failed_cases": len(failures),
                "cases": [failure.details() for failure in failures[:_MOST_LISTED_CASES]],
            },
        )

    def _describe_top_class(self, worst: Failure) -> str:
        if worst.top_class is None:
            return ""
        if not self._top_class_changes():
            return "; the top class did not change"
        real = sum(bool(failure.top_class_changed) and failure.is_real for failure in self._failures)
        here = "from {} to {} in this one".format(*worst.top_class) if worst.top_class_changed else "not in this one"
        return f"; the top class changed in {count(self._top_class_changes(), 'case')} ({real:,} real), {here}"

    def _top_class_changes(self) -> int:
        return sum(bool(failure.top_class_changed) for failure in self._failures)

    def _share(self, cases: int) -> str:
        return f"{cases:,} of {count(self.compared, 'case')}"


def _new_non_finite(values: Array, actual: Array, golden: Array, stored: StoredOutput) -> str | None:
    """Describes the first NaN or infinity that the golden lacks. A sampled golden can compare only their count."""
    if actual.size == values.size and golden.dtype.kind != "S":
        is_new = ~np.isfinite(actual) & (actual != golden) & ~(np.isnan(actual) & np.isnan(golden))
    else:
        is_new = ~np.isfinite(values.ravel()) & (count_non_finite(values) > stored.non_finite)
    if not is_new.any():
        return None
    first = int(is_new.argmax())
    return f"has a new {_format(values.flat[first])} at element {format_shape(_element(first, values))}"


def _excerpt(case: str, size: int, actual: Array, golden: Array, worst: int) -> Excerpt | None:
    if actual.dtype.kind not in "fiub" or golden.dtype.kind not in "fiub":
        return None
    first = max(0, min(worst - _EXCERPT_ELEMENTS // 2, actual.size - _EXCERPT_ELEMENTS))
    window = slice(first, first + _EXCERPT_ELEMENTS)
    indices = range(size) if actual.size == size else sample_indices(size, actual.size)
    now, before = (plain(array[window].astype(float).tolist()) for array in (actual, golden))
    return Excerpt(case, list(map(int, indices[window])), now, before)


def _top_class(values: Array, golden: Array) -> tuple[int, int] | None:
    if values.dtype.kind not in "fiu" or golden.dtype.kind not in "fiu" or not values.ndim or values.shape[-1] < 2:
        return None
    before, after = (array.reshape(-1, values.shape[-1]).argmax(axis=1) for array in (golden, values))
    row = (before != after).argmax()
    return int(before[row]), int(after[row])


def _element(flat: int, values: Array) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(flat, values.shape)))


def _format(value: Any) -> str:
    return f"{value:.6g}".replace("nan", "NaN") if isinstance(value, np.inexact) else repr(_plain_value(value))


def _plain_value(value: Any) -> Any:
    item = value.item()
    return (
        item.decode(errors="replace") if isinstance(item, bytes) else str(item) if isinstance(item, complex) else item
    )

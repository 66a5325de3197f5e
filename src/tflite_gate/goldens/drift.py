"""Compares one output with its expected values, case by case, and sums up its drift."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np

from tflite_gate.core.findings import Finding, Location
from tflite_gate.core.measurements import Excerpt, OutputReport
from tflite_gate.core.records import plain
from tflite_gate.core.units import count, format_shape
from tflite_gate.data.arrays import Array
from tflite_gate.goldens.classes import TIE_SHARE, ClassPeaks, VanishedClass
from tflite_gate.goldens.golden import Expected, count_non_finite
from tflite_gate.goldens.manifest import StoredOutput
from tflite_gate.goldens.rules import OUTPUT_DRIFT, OUTPUT_NON_FINITE, OUTPUT_SHAPE
from tflite_gate.goldens.sampling import STATISTICS, Channels, Sampling
from tflite_gate.goldens.tolerance import Deviation, across_processors, compare, is_identical
from tflite_gate.model.heads import CLASSES, SCORES
from tflite_gate.model.ports import Port
from tflite_gate.project.settings.common import Tolerance

MOST_LISTED_CASES = 100
_EXCERPT_ELEMENTS = 48
# A tolerance above this share of an output's range would let real faults through.
_MOST_SENSIBLE_SHARE = 0.05
_ANY_ERROR = Tolerance(atol=inf)
_FOR_CLASSES = Tolerance(mismatch_ratio=TIE_SHARE, max_abs_error=inf)


class Failure(NamedTuple):
    """A case in which the output is beyond the tolerance.

    `top_class` is the old and the new class in the first row where it changed, or None if the output has no classes.
    `statistic` names the part of a summary that failed, where the sampled elements did not.
    """

    case: str
    is_real: bool
    deviation: Deviation
    element: tuple[int, ...]
    value: Any
    golden: Any
    top_class: tuple[int, int] | None = None
    statistic: str | None = None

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
        if self.statistic:
            return f"{self.statistic} is {_format(self.value)}, {against} {_format(self.golden)}{error}"
        share = f" (limit {deviation.mismatch_limit * 100:g}%)" if deviation.too_many else ""
        verb = "mismatches" if deviation.mismatches == 1 else "mismatch"
        return (
            f"element {format_shape(self.element)} is {_format(self.value)}, {against} {_format(self.golden)}{error}; "
            f"{deviation.mismatches:,} of {count(deviation.elements, 'element')} {verb}{share}"
        )


class OutputDrift:
    """If the output `is_matched`, its values are compared as boxes elsewhere, and only its shape and NaN count here.

    If the comparison `is_portable`, only the processor differs from the golden's, and its rounding is allowed for.
    """

    def __init__(
        self,
        port: Port,
        label: str,
        tolerance: Tolerance,
        sampling: Sampling,
        against: str = "golden",
        is_matched: bool = False,
        is_portable: bool = False,
    ) -> None:
        self._against = against
        self._port = port
        self._label = label
        self._sampling, role = sampling, sampling.role
        self._tolerance = tolerance.over(_FOR_CLASSES) if role == CLASSES else tolerance
        self._is_matched, self._is_portable = is_matched, is_portable
        self._classes = (
            ClassPeaks(role, _ANY_ERROR if is_portable else tolerance, port.step) if role in (SCORES, CLASSES) else None
        )
        self._scale = 0.0
        self.needed_atol = 0.0
        self.compared = 0
        self._moved = 0
        self._largest_error = 0.0
        self._worst: Excerpt | None = None
        self._failures: list[Failure] = []
        self._reshaped: dict[str, str] = {}
        self._non_finite: dict[str, str] = {}

    def add(self, case: str, is_real: bool, values: Array, expected: Expected) -> bool:
        """Returns False if the output has another shape or new NaN, so that its values could not be compared."""
        self.compared += 1
        stored, golden = expected.stored, expected.values
        if values.shape != stored.shape:
            self._reshaped[case] = (
                f"has shape {format_shape(values.shape)}, {self._against} {format_shape(stored.shape)}"
            )
            return False
        actual = self._sampling.sample(values, case)
        if (non_finite := count_non_finite(values)) and (new := _new_non_finite(values, actual, golden, stored)):
            self._non_finite[case] = f"{new}; {non_finite:,} of {count(values.size, 'element')} are not finite"
            return False
        summary = None if expected.summary is None else self._sampling.summary(values)
        if self._classes and (summary is not None or actual.size == values.size):
            self._classes.add(case, values, summary, expected)
        is_same = is_identical(actual, golden)
        if not is_same or (summary is not None and not np.array_equal(summary, np.asarray(expected.summary))):
            self._add_difference(case, is_real, values, actual, summary, expected)
        return True

    def _add_difference(
        self, case: str, is_real: bool, values: Array, actual: Array, summary: Array | None, expected: Expected
    ) -> None:
        golden, indices = expected.values, self._sampling.indices(values.size, case)
        channels, peaks = Channels(values.shape), self._channel_peaks(expected)
        own_peaks = None if peaks is None else peaks[channels.of(indices)]
        tolerance = self._tolerance
        if self._is_portable:
            tolerance = across_processors(
                tolerance, self._sampling.role, peaks if golden.dtype.kind == "f" else None, self._port.step
            )
        deviation = compare(actual, golden, tolerance, self._port.step, own_peaks)
        failure = None
        if summary is not None and expected.summary is not None:
            failure = self._summary_failure(case, is_real, channels, summary, expected.summary, peaks, tolerance)
        if deviation is None and failure is None:
            return
        self._moved += 1
        if deviation and deviation.error > self._largest_error:
            self._worst = _excerpt(case, indices, actual, golden, deviation.worst)
            self._largest_error = deviation.error
        if failure:
            self._largest_error = max(self._largest_error, failure.deviation.error)
            self.needed_atol = max(self.needed_atol, failure.deviation.needed_atol)
        if deviation and deviation.fails and not self._is_matched:
            worst, top_class = deviation.worst, _top_class(values, golden) if actual.size == values.size else None
            element = _element(indices[worst], values)
            failure = Failure(case, is_real, deviation, element, actual[worst], golden[worst], top_class)
            self.needed_atol = max(self.needed_atol, deviation.needed_atol)
        if failure:
            self._failures.append(failure)
            if golden.dtype.kind == "f":
                self._scale = max(self._scale, float(np.abs(golden[np.isfinite(golden)]).max(initial=0)))

    def _channel_peaks(self, expected: Expected) -> Array | None:
        """Returns the largest magnitude in each channel of the golden, where that is known."""
        shape, summary = expected.stored.shape, expected.summary
        if self._sampling.role == CLASSES or expected.values.dtype.kind not in "fiu" or not expected.values.size:
            return None
        if summary is None and expected.values.size == prod(shape):
            summary = Channels(shape).summarise(expected.values)
        return None if summary is None else np.abs(summary.reshape(len(STATISTICS), -1)).max(axis=0)

    def _summary_failure(
        self,
        case: str,
        is_real: bool,
        channels: Channels,
        summary: Array,
        golden: Array,
        peaks: Array | None,
        tolerance: Tolerance,
    ) -> Failure | None:
        """A summary moves no more than its elements do, so it fails only where the whole output would."""
        if self._sampling.role == CLASSES:
            shares = Tolerance(atol=tolerance.mismatch_ratio, rtol=0, mismatch_ratio=1, max_abs_error=0)
            deviation = compare(summary, golden, shares, None)
        else:
            all_peaks = None if peaks is None else np.tile(peaks, len(STATISTICS))
            deviation = compare(summary, golden, tolerance.replace(mismatch_ratio=1), self._port.step, all_peaks)
        if deviation is None or not deviation.fails:
            return None
        worst = deviation.worst
        if self._sampling.role == CLASSES:
            statistic = f"the share of class {worst}"
        else:
            row, channel = divmod(worst, channels.count)
            statistic = f"the {STATISTICS[row]} of {'band' if channels.are_bands else 'channel'} {channel}"
        return Failure(case, is_real, deviation, (), summary[worst], golden[worst], statistic=statistic)

    def summary(self) -> OutputReport:
        broken = len(self._reshaped) + len(self._non_finite)
        moved, failed = self._moved + broken, (len(self._failures) or len(self._vanished()[:1])) + broken
        return OutputReport(
            self._label, self.compared, moved, failed, None if broken else plain(self._largest_error), self._worst
        )

    def findings(self, context: str | None, accept: str, least_atol: float = 0) -> Iterator[Finding]:
        """`context` says what has changed since the golden, and `accept` how to accept the change.

        A tolerance is offered only if it is sensible even at `least_atol`, which the logits need.
        """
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
                    details={"cases": list(cases)[:MOST_LISTED_CASES]},
                )
        if self._failures:
            yield self._drift(context, accept, least_atol)
        elif vanished := self._vanished():
            yield OUTPUT_DRIFT.finding(
                f"{self._label} has lost a class, which no tolerance allows{self._describe_vanished()}{context}",
                f"If the change is meant, {accept}.",
                Location(case=vanished[0].case, output=self._port.name),
                details={"case": vanished[0].case, "vanished": [it.name for it in vanished[:MOST_LISTED_CASES]]},
            )

    def changes(self) -> Iterator[str]:
        """Describes the differences for `golden update`, where they are not faults."""
        for cases in (self._reshaped, self._non_finite):
            for case, problem in list(cases.items())[:1]:
                yield f"{self._label} in case '{case}' {problem} ({self._share(len(cases))})"
        if self._moved:
            size = f"by up to {self._largest_error:.3g}, {len(self._failures):,} beyond the tolerance"
            flips = f"; top class changed in {self._top_class_changes():,}" if self._top_class_changes() else ""
            yield f"{self._label} moved in {self._share(self._moved)} {size}{flips}{self._describe_vanished()}"

    def _drift(self, context: str, accept: str, least_atol: float) -> Finding:
        failures = sorted(self._failures, key=lambda failure: -failure.deviation.error)
        worst = failures[0]
        atol = max(self.needed_atol, least_atol)
        offer = f" `tolerance: {{atol: {atol:g}}}` would have passed." if self._is_sensible(atol) else ""
        return OUTPUT_DRIFT.finding(
            f"{self._label} differs in {self._share(len(failures))}, most in '{worst.case}': "
            f"{worst.describe(self._against)}{self._describe_top_class(worst)}{self._describe_vanished()}{context}",
            f"If the change is meant, {accept}.{offer}",
            Location(case=worst.case, output=self._port.name),
            details={
                **worst.details(),
                "passing_atol": atol,
                "failed_cases": len(failures),
                "cases": [failure.details() for failure in failures[:MOST_LISTED_CASES]],
            },
        )

    def _is_sensible(self, atol: float) -> bool:
        scale = min(self._scale, 1) if self._sampling.role == SCORES else self._scale
        changes_answers = any(failure.top_class_changed and failure.is_real for failure in self._failures)
        return atol <= _MOST_SENSIBLE_SHARE * scale and not changes_answers and not self._vanished()

    def _vanished(self) -> list[VanishedClass]:
        return self._classes.vanished() if self._classes and self._moved else []

    def _describe_vanished(self) -> str:
        if not (vanished := self._vanished()):
            return ""
        first, others = vanished[0], f", and {len(vanished) - 1:,} more have vanished" if vanished[1:] else ""
        return f"; {first.name} reached {first.golden:.3g} and now never passes {first.now:.3g}{others}"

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


def _excerpt(case: str, indices: Array, actual: Array, golden: Array, worst: int) -> Excerpt | None:
    if actual.dtype.kind not in "fiub" or golden.dtype.kind not in "fiub":
        return None
    order = np.argsort(indices)
    first = max(0, min(int(np.argmax(order == worst)) - _EXCERPT_ELEMENTS // 2, actual.size - _EXCERPT_ELEMENTS))
    window = order[first : first + _EXCERPT_ELEMENTS]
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

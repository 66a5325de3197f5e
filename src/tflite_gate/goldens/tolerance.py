"""Whether values are within a tolerance of the expected ones."""

from __future__ import annotations

from math import ceil, floor, inf, log10
from typing import NamedTuple

import numpy as np

from tflite_gate.data.arrays import Array
from tflite_gate.model.heads import CLASSES, SCORES
from tflite_gate.model.ports import Port, setting_for
from tflite_gate.project.settings import ATOL, MAX_ABS_ERROR, MISMATCH_RATIO, RTOL, Settings
from tflite_gate.project.settings.common import Tolerance

MAX_ERROR_SHARE = 0.001
# Between processors, an output may be off by this share of its peak, and a score or a box by this much.
PROCESSOR_SHARE, PROCESSOR_SCORE = 0.1, 0.05
# Dequantized neighbours are one step apart only to within rounding.
ONE_STEP = 1.01


class Deviation(NamedTuple):
    """How far values are from the expected ones. `worst` is the flat index of the error that counts most."""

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


def across_processors(tolerance: Tolerance, role: str | None, peaks: Array | None, step: float | None) -> Tolerance:
    """Widens a tolerance for one file on two processors. `peaks` are those of a real-valued output's channels.

    Where a model rounds in mid-graph, the last bit of a float decides a whole step, and later layers enlarge that.
    """
    if role == CLASSES:
        return tolerance.replace(mismatch_ratio=max(tolerance.mismatch_ratio or 0, MISMATCH_RATIO))
    if peaks is None:
        return tolerance
    atol = max(PROCESSOR_SHARE * float(peaks.max()), PROCESSOR_SCORE if role == SCORES else 0)
    return tolerance.replace(atol=max(atol, tolerance.atol or ATOL, (step or 0) * ONE_STEP))


def is_identical(actual: Array, expected: Array) -> bool:
    return actual.dtype == expected.dtype and actual.tobytes() == expected.tobytes()


def compare(
    actual: Array, expected: Array, tolerance: Tolerance, step: float | None, peaks: Array | None = None
) -> Deviation | None:
    """Compares flat arrays of one size, and returns None if they are equal.

    `step` is the expected output's scale, if it is quantized. The default limit on an error grows with the largest
    magnitude: that of each element's channel if `peaks` gives it, and else that of all elements.
    """
    if is_identical(actual, expected):
        return None
    errors, magnitudes = element_errors(actual, expected)
    if not errors.any():
        return None
    one_step = (step or 0) * ONE_STEP
    atol = _given(tolerance.atol, max(ATOL, one_step))
    beyond_rtol = errors - _given(tolerance.rtol, RTOL) * magnitudes
    mismatching = beyond_rtol > atol
    limits = np.maximum(MAX_ERROR_SHARE * (magnitudes.max() if peaks is None else peaks), max(MAX_ABS_ERROR, one_step))
    limits = np.broadcast_to(limits if tolerance.max_abs_error is None else tolerance.max_abs_error, errors.shape)
    suspects = next(it for it in (mismatching & (errors > limits), mismatching, errors > 0) if it.any())
    worst = int(np.argmax(np.where(suspects, errors, -1)))
    return Deviation(
        elements=errors.size,
        mismatches=int(np.count_nonzero(mismatching)),
        worst=worst,
        error=float(errors[worst]),
        needed_atol=round_up(float(beyond_rtol.max())),
        mismatch_limit=_given(tolerance.mismatch_ratio, MISMATCH_RATIO),
        error_limit=float(limits[worst]),
    )


def round_up(value: float) -> float:
    """Rounds up to two significant digits, so that a tolerance that we suggest really passes."""
    if not 0 < value < inf:
        return max(value, 0)
    unit = 10.0 ** (floor(log10(value)) - 1)
    return float(f"{ceil(value / unit * (1 + 1e-12)) * unit:.2g}")


def _given(value: float | None, default: float) -> float:
    return default if value is None else value


def element_errors(actual: Array, expected: Array) -> tuple[Array, Array]:
    """Returns each element's error and expected magnitude. Unequal strings or non-finite values give infinity."""
    if "S" in (actual.dtype.kind, expected.dtype.kind):
        return np.where(actual.astype("S") == expected.astype("S"), 0, inf), np.zeros(expected.size)
    wide = np.result_type(actual, expected, np.float64)
    # Even the cast can be invalid: a buffer that a GPU left unwritten may hold signalling NaNs.
    with np.errstate(invalid="ignore", over="ignore"):
        actual, expected = actual.astype(wide), expected.astype(wide)
        errors = np.nan_to_num(np.abs(actual - expected), nan=inf, posinf=inf)
    errors[(actual == expected) | (np.isnan(actual) & np.isnan(expected))] = 0
    return errors, np.where(np.isfinite(expected), np.abs(expected), 0)

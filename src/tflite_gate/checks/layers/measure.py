"""Each layer's errors, gathered case by case, and the layers ranked by the bits that they lose."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import isfinite, log2, log10, nan, sqrt
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

from tflite_gate.checks.layers import LAYER_OUTLIER
from tflite_gate.checks.layers.probe import Observation, ProbedLayer
from tflite_gate.core.findings import Finding, Location
from tflite_gate.core.measurements import LayerReport
from tflite_gate.core.records import plain
from tflite_gate.data.arrays import Array
from tflite_gate.model.flow import is_conversion
from tflite_gate.model.graph import INTEGER_RANGES, Tensor

# JSON has no infinity. An error this far below the signal is beyond float32's own precision.
EXACT_DB = 150.0
WORST_DB = -60.0

_LOSSLESS_DB = 110.0
_DB_PER_BIT = 6.02
_HARMLESS_DB = 30.0
# Noise strays outside the calibrated ranges of sound models too, so it has to show more.
_OUTLIER_BITS = 3.5
_OUTLIER_BITS_ON_NOISE = 5.5
_FIXED_SCALE = ("SOFTMAX", "LOG_SOFTMAX", "LOGISTIC", "TANH", "L2_NORMALIZATION")
_INHERITED_SCALE = ("AVERAGE_POOL_2D", "L2_POOL_2D", "MEAN", "RESIZE_BILINEAR")
_ROUNDING_STEPS = 2
_FEWEST_LAYERS = 3
_LAST_RESORTS = "keep the layer in float, use 16x8 quantization, or use quantization-aware training"


class Error(NamedTuple):
    """A layer's error in one case. A figure is NaN if the case cannot measure it."""

    sqnr_db: float = nan
    cosine: float = nan
    steps: float = nan


class ErrorMeter:
    """`channel_signal` and `channel_noise` are the local energies along the first result's last axis."""

    def __init__(self, layer: ProbedLayer) -> None:
        self.layer = layer
        self.accumulated: list[Error] = []
        self.local: list[Error] = []
        self.channel_signal = self.channel_noise = np.zeros(0)
        self._clipped: list[float] = []
        self._range_shares: list[float] = []
        self._limits = [real_range(result) for result in layer.results]

    def add(self, seen: Observation) -> None:
        layer = self.layer
        actual = [seen.actual[result.index] for result in layer.results]
        accumulated = [seen.expected[index] for index in layer.accumulated]
        local = [seen.expected[index] for index in layer.local]
        if is_conversion(layer.operator):
            local = [seen.actual[layer.operator.inputs[0]]]
        with np.errstate(all="ignore"):
            self.accumulated.append(self._error(actual, accumulated, by_channel=False))
            self.local.append(self._error(actual, local, by_channel=True))
            self._add_range(accumulated, local or accumulated)

    def report(self) -> LayerReport:
        """Medians over the cases, so that neither a loud case nor a silent one decides."""
        layer = self.layer
        share = _over(max, self._range_shares)
        return LayerReport(
            layer.operator.index,
            layer.operator.name,
            layer.subgraph,
            layer.results[0].index,
            layer.reference_operator,
            sqnr_db=_over(median, [error.sqnr_db for error in self.accumulated]),
            local_sqnr_db=_over(median, [error.sqnr_db for error in self.local]),
            max_error_steps=_over(max, [error.steps for error in self.accumulated]),
            local_max_error_steps=_over(max, [error.steps for error in self.local]),
            cosine=_over(median, [error.cosine for error in self.accumulated]),
            local_cosine=_over(median, [error.cosine for error in self.local]),
            saturated_share=_over(fmean, self._clipped),
            range_use=log2(share) if share else None,
        )

    def _error(self, actual: Sequence[Array], expected: Sequence[Array], by_channel: bool) -> Error:
        if [values.size for values in actual] != [values.size for values in expected]:
            return Error()
        signal = noise = own = 0.0
        steps = []
        for position, (result, ours, theirs) in enumerate(zip(self.layer.results, actual, expected, strict=True)):
            if not ours.size:
                continue
            ours, theirs = _by_channel(ours, theirs)
            difference = ours - theirs
            signals, noises = _energy(theirs), _energy(difference)
            signal, noise, own = signal + signals.sum(), noise + noises.sum(), own + _energy(ours).sum()
            if result.scale and result.type in INTEGER_RANGES:
                steps.append(float(max(difference.max(), -difference.min())) / result.scale)
            if by_channel and position == 0:
                self._add_channels(signals, noises)
        if not isfinite(signal):
            return Error()
        if not isfinite(noise):
            return Error(WORST_DB)
        cosine = (signal + own - noise) / (2 * sqrt(signal * own)) if signal and own else 0.0 if noise else nan
        sqnr = decibels(signal, noise) if signal or noise else nan
        return Error(sqnr, float(np.clip(cosine, -1, 1)), max(steps, default=nan))

    def _add_channels(self, signals: Array, noises: Array) -> None:
        if not self.channel_signal.size:
            self.channel_signal, self.channel_noise = np.zeros(signals.size), np.zeros(signals.size)
        if signals.size == self.channel_signal.size and np.isfinite(noises).all():
            self.channel_signal += signals
            self.channel_noise += noises

    def _add_range(self, accumulated: Sequence[Array], local: Sequence[Array]) -> None:
        clipped = elements = 0
        for result, limits, whole_run, own in zip(self.layer.results, self._limits, accumulated, local, strict=True):
            if limits and whole_run.size:
                low, high = limits
                self._range_shares.append(float(max(whole_run.max(), -whole_run.min())) / max(high, -low))
                # Lying at a limit is not being clipped: a ReLU's zeros do, and a probability of 1 is a step over.
                clipped += int(np.count_nonzero((own < low - result.scale) | (own > high + result.scale)))
                elements += own.size
        if elements:
            self._clipped.append(clipped / elements)


def real_range(tensor: Tensor) -> tuple[float, float] | None:
    if not tensor.scale > 0 or tensor.type not in INTEGER_RANGES:
        return None
    low, high = ((end - tensor.zero_point) * tensor.scale for end in INTEGER_RANGES[tensor.type])
    return low, high


def decibels(signal: float, noise: float) -> float:
    if not signal or not noise:
        return WORST_DB if noise else EXACT_DB
    return min(max(10 * log10(signal / noise), WORST_DB), EXACT_DB)


def _by_channel(ours: Array, theirs: Array) -> tuple[Array, Array]:
    channels = ours.shape[-1] if ours.ndim else 1
    kind = np.promote_types(ours.dtype, np.float32)
    return ours.astype(kind, copy=False).reshape(-1, channels), theirs.astype(kind, copy=False).reshape(-1, channels)


def _energy(values: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->j", values, values), np.float64)


def _over(summary: Callable[[list[float]], float], values: Sequence[float]) -> float | None:
    known = [value for value in values if isfinite(value)]
    return float(summary(known)) if known else None


@dataclass(frozen=True)
class _TypicalError:
    """The median of the layers' errors. A graph with too few layers gets a sound int8 layer's, the defaults."""

    sqnr_db: float = 40.0
    range_use: float = 0.0
    is_measured: bool = False

    @classmethod
    def of(cls, rows: Sequence[LayerReport]) -> _TypicalError:
        def middle(values: Sequence[float | None], sound: float) -> float:
            known = [value for value in values if value is not None]
            return median(known + [sound] * (_FEWEST_LAYERS - len(known)))

        return cls(
            middle([row.local_sqnr_db for row in rows], cls.sqnr_db),
            middle([row.range_use for row in rows], cls.range_use),
            len(rows) >= _FEWEST_LAYERS,
        )

    def range_offset(self, row: LayerReport) -> float:
        return 0.0 if row.range_use is None else row.range_use - self.range_use

    def lost_bits(self, row: LayerReport) -> float:
        assert row.local_sqnr_db is not None
        return (self.sqnr_db - row.local_sqnr_db) / _DB_PER_BIT + abs(self.range_offset(row))


def blame(layers: Sequence[ProbedLayer], rows: Sequence[LayerReport], on_noise: bool) -> list[Finding]:
    """Sets each row's `rank` and `is_outlier`. A layer that loses nothing has no rank."""
    lossy = [
        (layer, row)
        for layer, row in zip(layers, rows, strict=True)
        if row.local_sqnr_db is not None and row.local_sqnr_db < _LOSSLESS_DB
    ]
    norm = _TypicalError.of([row for layer, row in lossy if not _has_fixed_output_scale(layer, row)])
    lossy.sort(key=lambda pair: (_has_fixed_output_scale(*pair), -norm.lost_bits(pair[1])))
    findings = []
    for rank, (layer, row) in enumerate(lossy, 1):
        assert row.local_sqnr_db is not None
        stands_out = norm.lost_bits(row) >= (_OUTLIER_BITS_ON_NOISE if on_noise else _OUTLIER_BITS)
        row.rank = rank
        row.is_outlier = stands_out and row.local_sqnr_db < _HARMLESS_DB and not _has_fixed_output_scale(layer, row)
        if row.is_outlier:
            findings.append(_outlier(layer, row, norm, on_noise))
    return findings


def _has_fixed_output_scale(layer: ProbedLayer, row: LayerReport) -> bool:
    """Says whether the layer only rounds, to a scale that its kernel or the layer before it has fixed."""
    result = layer.results[0]
    inherits = row.op in _INHERITED_SCALE and any(operand.scale == result.scale for operand in layer.operands)
    only_rounds = row.local_max_error_steps is not None and row.local_max_error_steps <= _ROUNDING_STEPS
    return only_rounds and (inherits or row.op in _FIXED_SCALE)


def _outlier(layer: ProbedLayer, row: LayerReport, norm: _TypicalError, on_noise: bool) -> Finding:
    where = f"{layer.operator} of subgraph {layer.subgraph}" if layer.subgraph else str(layer.operator)
    usual = (
        f"the median layer has {norm.sqnr_db:.1f}"
        if norm.is_measured
        else f"sound layers have about {_TypicalError.sqnr_db:g}"
    )
    message = f"{where} has a local SQNR of {row.local_sqnr_db:.1f} dB; {usual} dB"
    limits, use = real_range(layer.results[0]), row.range_use or 0.0
    span = f"its range, {limits[0]:.3g} to {limits[1]:.3g}" if limits else ""
    if limits and use > 0 and row.saturated_share:
        message += f". Its values reach {2**use:.3g} times {span}, and {row.saturated_share:.1%} are clipped"
        fix = f"Calibrate with wider data, which covers these inputs; else {_LAST_RESORTS}."
    elif limits and norm.range_offset(row) < -2:
        message += f". Its values use 1/{2**-use:.0f} of {span}"
        fix = (
            "Look for outliers or wrong scaling in the calibration data, and for a scale shared with larger values; "
            f"else {_LAST_RESORTS}."
        )
    else:
        fix = f"Quantize its weights per channel and calibrate with wider data; else {_LAST_RESORTS}."
    if on_noise:
        fix += " This was measured on noise: confirm it with real samples (--inputs)."
    details = {"lost_bits": norm.lost_bits(row), "median_local_sqnr_db": norm.sqnr_db, **plain(row)}
    return LAYER_OUTLIER.finding(message, fix, Location(layer.subgraph, row.operator, row.tensor), details=details)

"""The picture: layers by cases, local beside accumulated error, and the worst layers channel by channel."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from io import BytesIO
from math import ceil
from statistics import median
from threading import Lock

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from tflite_gate.checks.layers.measure import Error, ErrorMeter, decibels
from tflite_gate.core.errors import GateError
from tflite_gate.core.files import write_output
from tflite_gate.core.measurements import LayerReport
from tflite_gate.core.paths import display_path
from tflite_gate.core.report import ModelReport
from tflite_gate.core.units import count
from tflite_gate.data.arrays import Array

# Names come from the model, so a dollar sign must not start a formula. The user's own style does not apply.
_STYLE = {"text.parse_math": False, "font.size": 8, "axes.linewidth": 0.5}
# matplotlib's style and font cache are global, and models are analysed in threads.
_DRAWING = Lock()
_OUTLIER_COLOUR, _UNKNOWN_COLOUR = "#b00020", "#b8bcc2"
_WORST_LAYERS = 3
_MOST_CASE_LABELS = 20
# Inches. Placing the panels by hand takes half the time of an automatic layout.
_WIDTH, _LEFT, _PANEL, _GAP = 11.0, 2.4, 3.65, 0.2
_HEADER, _CASE_LABELS, _STRIP, _STRIP_PITCH, _FOOTER = 0.95, 1.55, 0.26, 0.52, 0.3
_ROW, _LABEL, _LEAST_MAP, _MOST_MAP = 0.19, 0.135, 1.8, 21.0


def save_heat_map(
    path: str, report: ModelReport, meters: Sequence[ErrorMeter], cases: Mapping[int, Sequence[str]]
) -> bytes:
    """Returns the PNG. `meters` are in the order of the report's layers; `cases` has each subgraph's case names."""
    picture = BytesIO()
    # Unlike `catch_warnings`, a filter for this module alone cannot undo the filters of other threads.
    warnings.filterwarnings("ignore", "Glyph .* missing", module=re.escape(__name__))
    with _DRAWING, matplotlib.style.context(["default", _STYLE]):
        figure = _HeatMap(report, meters, cases).figure
        figure.savefig(picture, format="png", dpi=100, metadata={"Software": None}, pil_kwargs={"compress_level": 3})
    try:
        write_output(path, picture.getvalue())
    except OSError as error:
        raise GateError(f"cannot write the heat map {display_path(path)}: {error.strerror}") from None
    return picture.getvalue()


class _HeatMap:
    def __init__(self, report: ModelReport, meters: Sequence[ErrorMeter], cases: Mapping[int, Sequence[str]]) -> None:
        self._rows, self._cases = report.layers, cases
        ranked = [(row, meter) for row, meter in zip(self._rows, meters, strict=True) if row.rank]
        worst = sorted(ranked, key=lambda pair: pair[0].rank or 0)[:_WORST_LAYERS]
        self._map_height = min(max(len(meters) * _ROW, _LEAST_MAP), _MOST_MAP)
        self._height = _HEADER + self._map_height + _CASE_LABELS + len(worst) * _STRIP_PITCH + _FOOTER
        self.figure = Figure(figsize=(_WIDTH, self._height))
        # Models of one mode share a scale, so that their pictures can be compared.
        typical = median([row.local_sqnr_db or 0 for row, _ in ranked] or [0])
        colours = matplotlib.colormaps["YlOrRd_r"].with_extremes(over="white", bad=_UNKNOWN_COLOUR)
        self._scale = ScalarMappable(Normalize(0, 50 if typical < 55 else 100), colours)

        self._header(report)
        self._label_layers(self._map(0, "Local error: what the layer itself adds", [it.local for it in meters]))
        self._map(1, "Accumulated error: from the input up to the layer", [it.accumulated for it in meters])
        for position, (row, meter) in enumerate(worst):
            self._channels(position, row, meter)
        self._legend()

    def _axes(self, left: float, top: float, width: float, height: float) -> Axes:
        bottom = self._height - top - height
        return self.figure.add_axes((left / _WIDTH, bottom / self._height, width / _WIDTH, height / self._height))

    def _paint(self, axes: Axes, values: Array) -> None:
        axes.imshow(self._scale.to_rgba(np.ma.masked_invalid(values), bytes=True), aspect="auto", interpolation="none")
        axes.tick_params(length=2, width=0.5)
        axes.set_yticks([])

    def _header(self, report: ModelReport) -> None:
        analysis = report.layer_analysis
        assert analysis
        against = _plain(os.path.basename(analysis.reference or ""), 50) or "a float twin (activation error only)"
        cases = f"{count(analysis.cases, 'case')} ({analysis.real_cases:,} real)"
        facts = (
            f"On {analysis.environment}, against {against}. {analysis.matched_layers:,} of "
            f"{count(analysis.compute_layers, 'layer')}, {cases}."
        )
        self.figure.text(0.015, 1 - 0.3 / self._height, _plain(report.path, 90), size=12, weight="bold")
        self.figure.text(0.015, 1 - 0.53 / self._height, facts, size=9, color="#444444")

    def _map(self, position: int, title: str, errors: Sequence[Sequence[Error]]) -> Axes:
        columns = max(map(len, errors))
        values = np.full((len(errors), columns), np.nan)
        for row, layer in zip(values, errors, strict=True):
            row[: len(layer)] = [error.sqnr_db for error in layer]
        axes = self._axes(_LEFT + position * (_PANEL + _GAP), _HEADER, _PANEL, self._map_height)
        self._paint(axes, _worst_of_neighbours(values, int(self._map_height * 95), int(_PANEL * 95)))
        axes.images[0].set_extent((-0.5, columns - 0.5, len(errors) - 0.5, -0.5))
        axes.set_title(title, size=9, loc="left", y=1)
        names, *others = (names for names in self._cases.values() if names)
        shown = range(0, columns, ceil(columns / _MOST_CASE_LABELS))
        is_shared = all(other == names for other in others)
        axes.set_xticks(shown, [_plain(names[n], 20) if is_shared else f"case {n}" for n in shown], rotation=90, size=7)
        return axes

    def _label_layers(self, axes: Axes) -> None:
        """Labels as many layers as fit, starting with the outliers."""
        rows = self._rows
        room = ceil(_LABEL * len(rows) / self._map_height)
        shown: list[int] = []
        for n in sorted(range(len(rows)), key=lambda n: (not rows[n].is_outlier, rows[n].is_outlier and rows[n].rank)):
            if all(abs(n - other) >= room for other in shown):
                shown.append(n)
        axes.set_yticks(shown, [self._name(rows[n]) for n in shown])
        for n, label in zip(shown, axes.get_yticklabels(), strict=True):
            if rows[n].is_outlier:
                label.set(color=_OUTLIER_COLOUR, weight="bold")

    def _channels(self, position: int, row: LayerReport, meter: ErrorMeter) -> None:
        top = _HEADER + self._map_height + _CASE_LABELS + position * _STRIP_PITCH
        axes = self._axes(_LEFT, top, 2 * _PANEL + _GAP, _STRIP)
        energies = zip(meter.channel_signal, meter.channel_noise, strict=True)
        values = np.array([[decibels(*pair) if any(pair) else np.nan for pair in energies] or [np.nan]])
        self._paint(axes, _worst_of_neighbours(values, 1, int(2 * _PANEL * 95)))
        axes.images[0].set_extent((-0.5, values.size - 0.5, 0.5, -0.5))
        axes.set_xticks(range(0, values.size, 1 << max((values.size - 1).bit_length() - 4, 0)))
        axes.set_yticks([0], [f"{self._name(row)}\nrank {row.rank}, {row.local_sqnr_db:.1f} dB"])
        if row.is_outlier:
            axes.get_yticklabels()[0].set(color=_OUTLIER_COLOUR, weight="bold")
        if position == 0:
            axes.set_title("The worst layers' local error by channel, over all cases", size=9, loc="left", y=1)

    def _legend(self) -> None:
        axes = self._axes(_LEFT + 2 * _PANEL + _GAP + 0.25, _HEADER, 0.16, min(self._map_height, 3.5))
        bar = self.figure.colorbar(self._scale, cax=axes, extend="both")
        bar.set_label("SQNR in dB; darker is worse")
        keys = [
            Patch(facecolor="white", edgecolor="#888888", label="above the scale, or exact"),
            Patch(facecolor=_UNKNOWN_COLOUR, label="only zeros, or not measured"),
            Patch(visible=False, label="► outlier against the median layer"),
        ]
        legend = self.figure.legend(handles=keys, loc="lower center", ncols=3, frameon=False, borderaxespad=0.2)
        legend.get_texts()[-1].set(color=_OUTLIER_COLOUR, weight="bold")

    def _name(self, row: LayerReport) -> str:
        index = f"{row.subgraph}:{row.operator}" if len(self._cases) > 1 else row.operator
        return f"{'► ' if row.is_outlier else ''}{_plain(row.op, 22)} {index}"


def _worst_of_neighbours(values: Array, most_rows: int, most_columns: int) -> Array:
    """Where cells outnumber pixels, plain scaling would drop some, perhaps the one bad layer."""
    for axis, most in enumerate((most_rows, most_columns)):
        if values.shape[axis] > most:
            values = np.fmin.reduceat(values, np.arange(most) * values.shape[axis] // most, axis)
    return values


def _plain(text: str, most: int) -> str:
    text = "".join(character if character.isprintable() else "?" for character in text)
    return text if len(text) <= most else f"…{text[1 - most :]}"

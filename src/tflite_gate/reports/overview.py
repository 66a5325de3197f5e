"""The table that Markdown and HTML lead with: a row of figures for each model, against the base where there is one."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tflite_gate.core.records import Record
from tflite_gate.core.report import ModelReport
from tflite_gate.core.units import format_size
from tflite_gate.reports.sections import headline


class Cell(Record):
    """`remark` is the change from the base, or what kind of figure this is."""

    value: str = ""
    remark: str = ""


def overview(models: Sequence[ModelReport]) -> tuple[list[str], list[list[Cell]]]:
    """Headings and rows, without the columns that no model has a figure for."""
    columns = {heading: [cell(model) for model in models] for heading, cell in _COLUMNS.items()}
    filled = {heading: cells for heading, cells in columns.items() if any(cell.value for cell in cells)}
    return list(filled), [[cells[n] for cells in filled.values()] for n in range(len(models))]


def _amount(model: ModelReport, field: str, show: Callable[[int], str]) -> Cell:
    change = model.change
    new = getattr(change.new if change else model.memory, field, None)
    old = getattr(change and change.old, field, None)
    if new is None:
        return Cell()
    value = ("≈ " if model.memory.basis.get(field) == "estimated" else "") + show(new)
    if old is None or old == new:
        return Cell(value)
    sign = "+" if new > old else "-"
    share = f", {sign}{abs(new - old) / old:.1%}" if old else ""
    return Cell(value, f"{sign}{show(abs(new - old))}{share}")


def _label(model: ModelReport, field: str) -> Cell:
    change = model.change
    new = getattr(change.new if change else model, field, None)
    old = getattr(change and change.old, field, None)
    return Cell(new or "", f"was {old}" if old and old != new else "")


def _rounded(number: int) -> str:
    for name, unit in (("G", 10**9), ("M", 10**6), ("k", 10**3)):
        if number >= unit:
            return f"{number / unit:.1f}".removesuffix(".0") + f" {name}"
    return str(number)


def _accuracy(model: ModelReport) -> Cell:
    metric = next((it for accuracy in model.accuracy for it in accuracy.metrics if it.snr_db is None), None)
    return Cell(metric.format(metric.value), metric.metric) if metric else Cell()


def _latency(model: ModelReport) -> Cell:
    """The slowest device's."""
    device = max(model.devices, key=lambda it: it.latency_ms.p95 or 0, default=None)
    if device is None or device.latency_ms.p95 is None:
        return Cell()
    timing = device.timing
    ratios = (("base", timing.base_ratio), ("baseline", timing.baseline_ratio)) if timing else ()
    remarks = (f"{ratio - 1:+.0%} on the {what}" for what, ratio in ratios if ratio)
    return Cell(milliseconds(device.latency_ms.p95), next(remarks, ""))


def milliseconds(ms: float) -> str:
    return f"{ms:.3g} ms" if ms < 100 else f"{ms:,.0f} ms"


_COLUMNS: dict[str, Callable[[ModelReport], Cell]] = {
    "Type": lambda model: _label(model, "mode"),
    "Flash": lambda model: _amount(model, "flash_bytes", format_size),
    "Arena": lambda model: _amount(model, "arena_bytes", format_size),
    "MACs": lambda model: _amount(model, "macs", _rounded),
    "Operators": lambda model: _amount(model, "operators", "{:,}".format),
    "Needs": lambda model: _label(model, "minimum_runtime"),
    "Accuracy": _accuracy,
    "P95": _latency,
    "Score": lambda model: Cell(headline(model.score)) if model.score else Cell(),
}

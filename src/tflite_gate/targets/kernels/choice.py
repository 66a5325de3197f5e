"""Chooses the measured tables that a target's kernels are judged by."""

from __future__ import annotations

from tflite_gate.targets.kernels.supplements import nearest_tables, supplements_for
from tflite_gate.targets.kernels.table import KernelTable, kernel_table, releases
from tflite_gate.targets.operators import micro_release_of
from tflite_gate.targets.runtimes import LITERT, MICRO

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.targets.micro_releases import MicroRelease
    from tflite_gate.targets.target import Target


def tables_for(target: Target) -> list[KernelTable]:
    """Returns the table of the target's release if that was measured, or else the nearest on each side."""
    if target.runtime is MICRO:
        names = (MICRO.name,) if target.kernels == "reference" else (MICRO.name, target.kernels)
        return [table for name in names for table in _micro_tables(name, micro_release_of(target))]
    return nearest_tables(target.runtime.name, target.release)


def libraries_of(target: Target) -> list[list[tuple[KernelTable, ...]]]:
    """Lists the nearest measured releases of each of the target's kernel libraries: a table, and its supplements."""
    tables = tables_for(target)
    if target.runtime is LITERT:
        older, newer = supplements_for(target)
        return [list(dict.fromkeys([(tables[0], *older), (tables[-1], *newer)]))]
    return [[(it,) for it in tables if it.library == name] for name in dict.fromkeys(it.library for it in tables)]


def _micro_tables(table: str, release: MicroRelease | None) -> list[KernelTable]:
    """Returns the tables from the last one that is no later than the release to the first that is no earlier."""
    measured = releases(table)
    if release is None:
        return [kernel_table(table, measured[-1])]
    from tflite_gate.targets.micro_history import CURRENT

    dates = [CURRENT if name == "current" else name for name in measured]
    start = max((n for n, date in enumerate(dates) if date <= release.first), default=0)
    end = min((n for n, date in enumerate(dates) if date >= release.last), default=len(dates) - 1)
    return [kernel_table(table, name) for name in measured[start : end + 1]]

"""What differs between two versions of a model, and of a project. Without an old version, little of it is imported."""

from __future__ import annotations

from tflite_gate.core.findings import Rule, Skipped

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from tflite_gate.core.findings import Result
    from tflite_gate.core.report import Report
    from tflite_gate.project.job import Job
    from tflite_gate.project.selection import Selection

GROWTH_BUDGET = Rule(
    "growth-budget",
    "error",
    "The model grew by more than its `growth` setting allows",
    """`diff`, and the static tier under `--base`, hold the rise in flash, arena and MACs against the budgets under
    `growth`. Each is an amount or a percentage of the old figure. The arena is compared on every target.""",
)
RUNTIME_RAISED = Rule(
    "runtime-raised",
    "error",
    "The model needs a newer runtime than its old version did",
    """Apps and firmware that ship the older runtime can no longer load it. This is a finding only where the config
    has `growth: {runtime: false}`. To hold a model to one release, give it a target such as `litert@2.14`.""",
)
CANNOT_COMPARE = Rule(
    "cannot-compare",
    "note",
    "The model's old version cannot be had",
    """Git ignores the file or never held it, so nothing says whether the model is new, changed or the same. This is a
    warning for a model that has `growth` budgets, because they were not applied.""",
)


def compare(job: Job, has_budgets: bool = False) -> Iterable[Result]:
    if job.old is None:
        return [Skipped(GROWTH_BUDGET.id, "there is no --base to compare with")] if has_budgets else []
    from tflite_gate.checks.change.check import compare_with_base

    return compare_with_base(job, job.old, has_budgets)


def compare_within_budgets(job: Job) -> Iterable[Result]:
    return compare(job, has_budgets=bool(job.settings.growth))


def list_relaxations(selection: Selection, report: Report) -> Iterable[Result]:
    if selection.base is None:
        return []
    from tflite_gate.checks.change.relaxations import find_relaxations

    return find_relaxations(selection, selection.base)

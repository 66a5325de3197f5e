"""Compares a model with its old version: their figures, their differences, and the growth budgets."""

from __future__ import annotations

from collections.abc import Iterator

from tflite_gate.checks.change import GROWTH_BUDGET, RUNTIME_RAISED
from tflite_gate.checks.change.differences import (
    contract_differences,
    layer_differences,
    operator_differences,
    other_constants,
    quantization_differences,
    weight_differences,
)
from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Finding, Result, Skipped
from tflite_gate.core.measurements import Difference, Figures, ModelChange
from tflite_gate.core.report import Mode
from tflite_gate.model.arithmetic import macs, quantization_mode
from tflite_gate.model.faults import ModelError
from tflite_gate.model.graph import Model
from tflite_gate.model.matching import match_models
from tflite_gate.model.metadata import attachments
from tflite_gate.project.job import CannotCompare, Job, OldVersion
from tflite_gate.project.relaxations import describe_budget, format_amount
from tflite_gate.project.selection import CANNOT_COMPARE, GET_THE_OLD_FILE
from tflite_gate.project.settings import Budget
from tflite_gate.targets.arena import plan_memory
from tflite_gate.targets.operators import minimum_release
from tflite_gate.targets.target import Target

_FIXES = {
    "flash": "Shrink or quantize the layers that grew (`tflite-gate diff` lists them)",
    "arena": "Shrink the tensors at the peak (`tflite-gate inspect` shows it)",
    "macs": "Shrink the layers that grew (`tflite-gate diff` lists them)",
}


def compare_with_base(job: Job, version: OldVersion, has_budgets: bool) -> Iterator[Result]:
    new = job.model
    try:
        old = _old_model(job, version)
    except CannotCompare as reason:
        yield from _cannot_compare(job, version, reason, has_budgets)
    except (GateError, ModelError) as error:
        yield ModelChange("changed", None, measure(new, *job.targets))
        # A change that mends a broken file must be able to pass.
        if has_budgets and isinstance(error, GateError):
            raise GateError(f"cannot hold the model to its `growth` budgets: at {version.label}, {error}") from None
        yield Skipped("base", f"the version at {version.label} cannot be read: {error}")
    else:
        yield compare_models(old, job)
        yield from check_growth(old, job) if has_budgets else ()


def diff(job: Job) -> Iterator[Result]:
    """Compares for the `diff` command, for which an old version that cannot be read is an error."""
    assert job.old
    try:
        old = _old_model(job, job.old)
    except CannotCompare as reason:
        yield from _cannot_compare(job, job.old, reason, bool(job.settings.growth))
        return
    except ModelError as error:
        raise GateError(f"{job.old.label}: {error}") from None
    yield (change := compare_models(old, job))
    yield Mode(change.new.mode)
    yield from check_growth(old, job)


def _old_model(job: Job, version: OldVersion) -> Model | None:
    stored = version.counterpart(job.stored)
    return stored.parse() if stored else None


def _cannot_compare(job: Job, version: OldVersion, reason: CannotCompare, has_budgets: bool) -> Iterator[Result]:
    yield ModelChange("unknown", None, measure(job.model, *job.targets))
    yield CANNOT_COMPARE.finding(
        f"cannot compare the model with {version.label}: {reason}"
        + (", so it was not held to its `growth` budgets" if has_budgets else ""),
        GET_THE_OLD_FILE,
        severity="warning" if has_budgets else None,
    )


def compare_models(old: Model | None, job: Job) -> ModelChange:
    """Lists the differences, and measures both versions on the job's first target."""
    new = job.model
    figures = measure(new, *job.targets)
    if old is None:
        return ModelChange("added", None, figures)
    if old.data == new.data:
        return ModelChange("unchanged", figures, figures)
    return ModelChange("changed", measure(old, *job.targets), figures, _differences(old, new))


def _differences(old: Model, new: Model) -> list[Difference]:
    ours, theirs = match_models(old, new)
    pairs = [(layer.match, layer) for layer in theirs if layer.match]
    return [
        *(Difference("contract", it) for it in contract_differences(old, new)),
        *(Difference("operators", it) for it in (*operator_differences(old, new), *layer_differences(ours, theirs))),
        *(Difference("quantization", it) for it in quantization_differences(pairs)),
        *(Difference("weights", it) for it in (*weight_differences(pairs), *other_constants(old, ours, new, theirs))),
        *(Difference("metadata", it) for it in _metadata_differences(old, new)),
    ] or [Difference("metadata", "the bytes differ, but not the contract, the layers or their weights")]


def _metadata_differences(old: Model, new: Model) -> Iterator[str]:
    was, now = _extras(old), _extras(new)
    for name in was | now:
        if was.get(name) != now.get(name):
            yield f"{'added' if name not in was else 'changed' if name in now else 'removed'} {name}"


def _extras(model: Model) -> dict[str, object]:
    archive = attachments(model)
    return {
        "the description": model.description,
        **{f"'{name}'": bytes(content) for name, content in model.metadata.items()},
        **{f"the appended file '{it.filename}'": it.CRC for it in (archive.infolist() if archive else ())},
    }


def measure(model: Model, target: Target, *others: Target) -> Figures:
    release = minimum_release(model)
    return Figures(
        mode=quantization_mode(model),
        flash_bytes=len(model.data),
        arena_bytes=plan_memory(model, target).arena_bytes,
        macs=_macs(model),
        operators=sum(len(graph.operators) for graph in model.subgraphs),
        minimum_runtime=release.label if release else None,
        has_fixed_arena=target.runtime.has_fixed_arena,
        is_micro_only=all(it.runtime.has_fixed_arena for it in (target, *others)),
    )


def check_growth(old: Model | None, job: Job) -> Iterator[Result]:
    new, budgets = job.model, job.settings.growth
    if old is None:
        if budgets:
            yield Skipped(GROWTH_BUDGET.id, "Git has no older version of this model")
        return
    if "flash" in budgets:
        what = "flash" if any(target.runtime.has_fixed_arena for target in job.targets) else "the file"
        yield from _over_budget("flash", what, len(old.data), len(new.data), budgets["flash"])
    for target in job.targets if "arena" in budgets else ():
        before, after = (plan_memory(model, target).arena_bytes for model in (old, new))
        what = "arena" if target.runtime.has_fixed_arena else "activations"
        if before is None or after is None:
            yield Skipped(GROWTH_BUDGET.id, f"the {what} on {target.name} cannot be planned for both versions")
        else:
            findings = _over_budget("arena", what, before, after, budgets["arena"])
            yield from (it.replace(target=target.name) for it in findings)
    if "macs" in budgets:
        yield from _over_budget("macs", "MACs", _macs(old), _macs(new), budgets["macs"])
        if any(macs(graph, it) is None for model in (old, new) for graph, it in model.operators()):
            yield Skipped(GROWTH_BUDGET.id, "the MACs leave out custom operators and the repeats of loops")
    if not budgets.get("runtime", True):
        yield from _runtime(old, job)


def _macs(model: Model) -> int:
    return sum(macs(graph, operator) or 0 for graph, operator in model.operators())


def _over_budget(key: str, what: str, old: int, new: int, budget: Budget) -> Iterator[Finding]:
    # Rounded, as 29% of 100 is a little under 29 in floating point.
    allowed = int(round(budget.amount * old, 6) if budget.is_share else budget.amount)
    if new - old > allowed:
        share = f" ({(new - old) / old:.1%})" if old else ""
        yield GROWTH_BUDGET.finding(
            f"{what} grew by {format_amount(key, new - old)}{share}, "
            f"from {format_amount(key, old)} to {format_amount(key, new)}; "
            f"the budget is {describe_budget(key, budget)}",
            f"{_FIXES[key]}, or raise `growth.{key}` in the config.",
            details={"figure": key, "old": old, "new": new, "allowed": allowed},
        )


def _runtime(old: Model, job: Job) -> Iterator[Result]:
    before, after = minimum_release(old), minimum_release(job.model)
    if before is None:
        yield Skipped(RUNTIME_RAISED.id, "no known release has all the old version's operators")
    elif after is None or after.order > before.order:
        needed = after.label if after else "a release later than any known"
        yield RUNTIME_RAISED.finding(
            f"the model needs {needed}, and its old version ran on {before.label}",
            "Convert it as before (`tflite-gate diff` lists the operator versions that rose), "
            "or set `growth.runtime: true` once the newer runtime has shipped.",
            details={"old": before.label, "new": after and after.label},
        )

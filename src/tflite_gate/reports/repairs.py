"""What `fix` did to a model, and what its proof showed."""

from __future__ import annotations

from tflite_gate.core.measurements import Agreement
from tflite_gate.core.report import Repair
from tflite_gate.core.units import count, some

_MOST_PLACES = 2


def describe_repair(repair: Repair) -> str:
    kind = {"safe": "repair", "unsafe": "unsafe repair", "shrink": "shrink"}[repair.kind]
    places = f", at {some(repair.places, _MOST_PLACES)}" if repair.places else ""
    return f"{kind} {repair.name}: {repair.summary}{places}"


def describe_agreement(agreement: Agreement) -> str:
    old, new = agreement.old_environment, agreement.new_environment
    cases = f"{count(agreement.real_cases + agreement.generated_cases, 'case')} ({agreement.real_cases:,} real)"
    against = "" if old == new else f", against the original on {old}"
    return f"proof on {new}{against}: {cases}, {_error(agreement)}"


def _error(agreement: Agreement) -> str:
    if agreement.is_identical:
        return "identical outputs"
    parts = []
    if agreement.largest_error is not None:
        sizes = (("{:.3g} steps", agreement.error_steps), ("{:.2%} of its range", agreement.relative_error))
        measures = ", ".join(text.format(size) for text, size in sizes if size is not None)
        parts.append(
            f"largest error {agreement.largest_error:.3g} in {agreement.output}" + (measures and f" ({measures})")
        )
    if agreement.changed_choices:
        share = f"{agreement.changed_choices:.2%}"
        parts.append(f"{share} of the entries in lists and arg-maxes changed (a near tie may turn or reorder them)")
    return ", ".join(parts) or "no finite error"

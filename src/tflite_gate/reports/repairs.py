"""What `fix` did to a model, and what its proof showed."""

from __future__ import annotations

from tflite_gate.core.report import Repair
from tflite_gate.core.units import some

_MOST_PLACES = 2


def describe_repair(repair: Repair) -> str:
    kind = {"safe": "repair", "unsafe": "unsafe repair", "shrink": "shrink"}[repair.kind]
    places = f", at {some(repair.places, _MOST_PLACES)}" if repair.places else ""
    return f"{kind} {repair.name}: {repair.summary}{places}"

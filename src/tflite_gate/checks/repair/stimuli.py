"""The cases of a proof, beyond those of a golden."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from tflite_gate.data.case import Case
from tflite_gate.data.generated import pattern_cases
from tflite_gate.model.ports import Entry
from tflite_gate.project.settings import Settings

# Values from -1 to 1 never reach the limit of a RELU6, and turn a root or a logarithm into NaN.
_RANGES = {"wide": (-16.0, 16.0), "positive": (0.0625, 1.0)}
_CASES_OF_A_RANGE = 4


def other_ranges(entry: Entry, settings: Settings) -> Iterator[list[Case]]:
    """Yields a group of cases for each further range of float inputs, unless the config says what the range is."""
    is_configured = settings.input_range != Settings().input_range
    if is_configured or not any(port.type.startswith("float") for port in entry.inputs):
        return
    for name, limits in _RANGES.items():
        cases = islice(pattern_cases(entry, settings.replace(input_range=limits)), _CASES_OF_A_RANGE)
        if group := [case._replace(name=f"{name}-{case.name}") for case in cases]:
            yield group

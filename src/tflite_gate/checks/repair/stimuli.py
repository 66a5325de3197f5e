"""The cases of a proof, in groups. Errors count against a group's largest output, so unlike cases stay apart."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tflite_gate.checks.outputs.margin import CONSTANT_CASES
from tflite_gate.data.case import Case
from tflite_gate.data.generated import generated_cases, pattern_cases
from tflite_gate.model.ports import Entry
from tflite_gate.project.settings import Settings

# The usual floats, from -1 to 1, never reach the limit of a RELU6, and turn a root or a logarithm into NaN.
# The usual indices are only 0 and 1.
_RANGES = (
    ("wide", ("float16", "float32", "float64"), (-16.0, 16.0)),
    ("positive", ("float16", "float32", "float64"), (0.0625, 1.0)),
    ("indices", ("int32", "int64"), (0.0, 7.0)),
)
_CASES_OF_A_KIND = 2


def by_kind(cases: Sequence[Case]) -> tuple[list[Case], list[Case], list[Case]]:
    """Returns the samples, the generated cases that vary, and those that hold one value."""
    generated = [case for case in cases if not case.is_real]
    return (
        [case for case in cases if case.is_real],
        [case for case in generated if case.name not in CONSTANT_CASES],
        [case for case in generated if case.name in CONSTANT_CASES],
    )


def other_ranges(entry: Entry, settings: Settings) -> Iterator[list[Case]]:
    """Yields a group for each further range that suits an input, unless the config says what the range is."""
    if settings.input_range != Settings().input_range:
        return
    few = settings.replace(random_cases=_CASES_OF_A_KIND, pattern_cases=_CASES_OF_A_KIND)
    for name, types, limits in _RANGES:
        if ranges := {port.name: limits for port in entry.inputs if port.type in types and not port.scale}:
            own = few.replace(input_range=ranges)
            _, varied, _ = by_kind([*generated_cases(entry, own), *pattern_cases(entry, own)])
            yield [case._replace(name=f"{name}-{case.name}") for case in varied]

"""The options of custom operators."""

from __future__ import annotations

from struct import calcsize, unpack

from tflite_gate.core.errors import suggestion
from tflite_gate.core.findings import Location, Result, Rule, Skipped
from tflite_gate.core.units import count
from tflite_gate.model.flexbuffer import NotAFlexBuffer, decode_map
from tflite_gate.model.graph import describe
from tflite_gate.targets.operators import COMPILED_FOR, is_flex

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from tflite_gate.checks.static import Subject
    from tflite_gate.project.settings import CustomOperator

CUSTOM_OPTIONS = Rule(
    "custom-options",
    "error",
    "A custom operator's options are malformed or out of range",
    """A kernel reads `custom_options` without checking them. Under `custom_operators:` the config can declare
    their `layout` and `byte_order` (without a layout they are a FlexBuffer map) and the `ranges` of their values.
    The options of TFLite_Detection_PostProcess are known without that. A declared operator that the model does
    not have is a warning, since nothing was checked.""",
)

_POSITIVE = (1e-38, 1e38)
# What the kernel reads with no default. A key that is missing reads as zero.
_DETECTION_RANGES = {
    "max_detections": (1.0, 2.0**31),
    "max_classes_per_detection": (1.0, 2.0**31),
    "num_classes": (1.0, 2.0**31),
    "nms_iou_threshold": (1e-38, 1.0),
    **dict.fromkeys(("x_scale", "y_scale", "w_scale", "h_scale"), _POSITIVE),
}
# A float32 option cannot hit a decimal bound exactly.
_ROUNDING = 2.0**-23
_EXPORT_FIX = "Mend the code that writes the options, or the declaration under `custom_operators:`."

_STRUCT_CODES = {
    "bool": "?", "int8": "b", "uint8": "B", "int16": "h", "uint16": "H", "int32": "i", "uint32": "I",
    "int64": "q", "uint64": "Q", "float16": "e", "float32": "f", "float64": "d",
}  # fmt: skip


def check(subject: Subject) -> Iterator[Result]:
    declarations = subject.settings.custom_operators
    names = [code.name for code in subject.model.operator_codes if code.is_custom]
    for name in declarations:
        if name not in names:
            hint = suggestion(name, names) if names else "it has no custom operator"
            message = f"the config declares the options of {name}, which the model does not use; {hint}"
            yield CUSTOM_OPTIONS.finding(message, "Correct or remove the declaration.", severity="warning")
    if names:
        yield from _check_operators(subject)


def _check_operators(subject: Subject) -> Iterator[Result]:

    for graph, operator in subject.model.operators():
        if not operator.code.is_custom or is_flex(operator.code) or operator.name in COMPILED_FOR:
            continue
        declared = subject.settings.custom_operators.get(operator.name)
        known = _DETECTION_RANGES if operator.name == "TFLite_Detection_PostProcess" else {}
        try:
            values = decode_options(operator.custom_options, declared)
            problems = list(_range_problems(values, known | (declared.ranges if declared else {}), declared))
        except UnreadableOptions as error:
            if not (declared or known):
                yield Skipped(CUSTOM_OPTIONS.id, f"those of {operator.name} are no FlexBuffer; declare their `layout`")
                continue
            problems = [f"the options {error}"]
        for problem in problems:
            location = Location(graph.index, operator.index)
            yield CUSTOM_OPTIONS.finding(f"{describe(graph, operator)}: {problem}", _EXPORT_FIX, location)


def _range_problems(
    values: dict[str, Any], ranges: dict[str, tuple[float, float]], declared: CustomOperator | None
) -> Iterator[str]:
    for name, (low, high) in ranges.items():
        if name not in values:
            yield f"the options have no '{name}'" + (f", only {', '.join(values)}" if values else "")
            continue
        for value in values[name] if isinstance(values[name], list) else [values[name]]:
            slack = abs(value) * _ROUNDING if isinstance(value, float) and value - value == 0 else 0
            if not (isinstance(value, (int, float)) and low - slack <= value <= high + slack):
                shown = f"{value:.7g}" if isinstance(value, float) else repr(value)
                order = f" when read {declared.byte_order}-endian" if declared and declared.layout else ""
                yield f"option '{name}' is {shown}{order}, outside {low:g} to {high:g}"
                break


class UnreadableOptions(Exception):
    """Options cannot be decoded. The message completes the sentence "the options ..."."""


def decode_options(data: memoryview, declared: CustomOperator | None) -> dict[str, Any]:
    """Decodes the options by their declared layout, which has no padding, or else as a FlexBuffer map."""
    if declared and declared.layout is not None:
        form = "<>"[declared.byte_order == "big"] + "".join(_STRUCT_CODES[kind] for kind in declared.layout.values())
        if len(data) != calcsize(form):
            fields = ", ".join(f"{name}: {kind}" for name, kind in declared.layout.items())
            raise UnreadableOptions(f"have {count(len(data), 'byte')}, but the layout ({fields}) has {calcsize(form)}")
        return dict(zip(declared.layout, unpack(form, data), strict=True))
    try:
        return decode_map(data) if data else {}
    except NotAFlexBuffer as error:
        raise UnreadableOptions(f"({count(len(data), 'byte')}) are not a FlexBuffer map: {error}") from None

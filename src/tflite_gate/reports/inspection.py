"""Formats an Inspection for the terminal."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tflite_gate.checks.inspection import Inspection, OperatorSummary
from tflite_gate.core.units import count, format_shape, format_size, milliseconds, some
from tflite_gate.model.ports import Entry, Port
from tflite_gate.reports.terminal import printable, table
from tflite_gate.reports.terms import memory_terms
from tflite_gate.reports.text import describe_memory


def describe_inspection(it: Inspection) -> Iterator[str]:
    needs = f", needs {it.minimum_release} or later" if it.minimum_release else ""
    name = f"{it.path}:{it.member}" if it.member else it.path
    macs = f"{it.macs:,} MACs" + ("" if it.run_macs in (None, it.macs) else f" ({it.run_macs:,} in one run)")
    yield printable(f"{name}: {it.mode or 'no arithmetic'}, {count(len(it.operators), 'operator')}, {macs}{needs}")
    yield printable(f"{it.target}: {describe_memory(it.memory)}")
    if latency := it.latency:
        yield f"estimated time: {latency.span} on {latency.processor}, and at best {milliseconds(latency.best_case_ms)}"
    for noun, names in (("metadata", it.metadata), ("appended files", it.attachments)):
        if names:
            yield printable(f"{noun}: {', '.join(names)}")
    yield ""
    _, arena = memory_terms(it.memory)
    heading = ["#", "operator", "v", "type", "input", "output", "MACs", "weights", f"{arena} in use", ""]
    yield from table([heading, *(_operator_row(operator, it) for operator in it.operators)], right=(0, 6, 7, 8))
    for operator in it.operators:
        if operator.attributes:
            values = ", ".join(f"{name}={_value(value)}" for name, value in operator.attributes.items())
            yield printable(f"options of {_number(operator)} ({operator.op}): {values}")
    for entry in it.entries:  # last, so that a long table does not push them off the screen
        yield ""
        yield from _entry(entry)


def _entry(entry: Entry) -> Iterator[str]:
    if entry.key:
        yield printable(f"signature '{entry.key}' (subgraph {entry.subgraph})")
    sides = (("input", entry.inputs), ("output", entry.outputs))
    yield from table([_port_row(noun, port) for noun, ports in sides for port in ports])


def _port_row(noun: str, port: Port) -> list[str]:
    quantization = f"scale {port.scale:.7g}, zero point {port.zero_point}" if port.scale else ""
    return [noun, port.name, port.type, format_shape(port.shape_signature), quantization]


def _operator_row(operator: OperatorSummary, inspection: Inspection) -> list[str]:
    peak = inspection.memory.peak
    is_peak = peak and (peak.subgraph, peak.operator) == (operator.subgraph, operator.operator)
    return [
        _number(operator),
        operator.op,
        str(operator.version),
        operator.type or "",
        *(some(map(_dimensions, shapes), 2) for shapes in (operator.input_shapes, operator.output_shapes)),
        "?" if operator.macs is None else f"{operator.macs:,}" if operator.macs else "",
        format_size(operator.weights_bytes) if operator.weights_bytes else "",
        "" if operator.live_bytes is None else format_size(operator.live_bytes),
        "peak" if is_peak else "",
    ]


def _number(operator: OperatorSummary) -> str:
    return f"{operator.subgraph}/{operator.operator}" if operator.subgraph else str(operator.operator)


def _dimensions(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape)) or "scalar"


def _value(value: Any) -> str:
    return f"{value:.7g}" if isinstance(value, float) else str(value)

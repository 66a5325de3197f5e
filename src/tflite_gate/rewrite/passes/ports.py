"""Removes the conversions at a quantized model's inputs and outputs. The ports keep their names and their order."""

from __future__ import annotations

from tflite_gate.rewrite.passes import NO_KERNEL, Pass
from tflite_gate.rewrite.runnable import has_kernel
from tflite_gate.targets.float_edges import edges_at_peak, find_edges

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.rewrite.edit import Cursor
    from tflite_gate.rewrite.passes import Site
    from tflite_gate.targets.float_edges import Edge

_TYPE_RULES = ("io-contract", "tensor-member")
_MEMORY_RULES = ("arena-budget", "ram-overflow")


def _culprits(site: Site) -> list[Edge]:
    """Returns the edges without whose conversions the site's finding is gone."""
    assert site.finding
    rule, details, model = site.finding.rule, site.finding.details, site.model
    if rule in _MEMORY_RULES:
        edges, saved = edges_at_peak(model, site.target, details["peak_tensors"]) if not site.graph.index else ([], 0)
        return edges if details["bytes"] - saved <= details["limit_bytes"] else []
    if site.graph.index not in model.entry_graphs():
        return []
    edges = find_edges(site.graph)
    if rule in _TYPE_RULES:
        return [it for it in edges if it.port is site.tensor and _can_become(site, it, details.get("expected"))]
    if rule in NO_KERNEL:
        return [it for it in edges if it.operator is site.operator]
    # Of the operators that an accelerator leaves to the CPU, the finding has only the names.
    left = details["cpu_ops"] if site.finding.severity != "note" else []
    floats = [it for it in edges if it.port.type == "float32"]
    return floats if sorted(left) == sorted(it.operator.name for it in floats) else []


def _can_become(site: Site, edge: Edge, type: str | None) -> bool:
    if (edge.inner.type, type) == ("int8", "uint8"):
        return has_kernel(site.target, "QUANTIZE", *(("uint8", "int8") if edge.side == "input" else ("int8", "uint8")))
    return type == edge.inner.type


def _applies(site: Site) -> bool:
    assert site.finding
    # The Task Library and MediaPipe take no int8.
    is_allowed = not site.target.task_api or site.finding.details.get("expected") == "uint8"
    return is_allowed and bool(_culprits(site))


def _remove_conversions(site: Site, cursor: Cursor) -> None:
    from ai_edge_litert.schema_py_generated import TensorType

    assert site.finding
    for edge in _culprits(site):
        port, inner, conversion = edge.port.index, edge.inner, cursor.edit.at(site.graph, edge.operator)
        type = site.finding.details.get("expected", inner.type)
        cursor.graph.tensors[port].type = getattr(TensorType, type.upper())
        cursor.quantize(port, inner.scale, inner.zero_point + (0 if type == inner.type else 128))
        conversion.remove()
        if type != inner.type:
            conversion.add("QUANTIZE", edge.operator.inputs, edge.operator.outputs[0])
            continue
        for operator in cursor.graph.operators:
            operator.inputs = [port if index == inner.index else index for index in operator.inputs]
            operator.outputs = [port if index == inner.index else index for index in operator.outputs]


PASSES = (
    Pass(
        "quantized-ports",
        "unsafe",
        "remove the conversion at an input or output, which then has the model's quantized type",
        (*_TYPE_RULES, *_MEMORY_RULES, *NO_KERNEL, "accelerator-fallback"),
        _applies,
        _remove_conversions,
    ),
)

"""Finds weights that are NaN or infinite."""

from __future__ import annotations

from tflite_gate.core.findings import Location, Result, Rule, Skipped
from tflite_gate.core.units import MIB, format_size
from tflite_gate.model.graph import describe, first_non_finite

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tflite_gate.checks.static import Subject
    from tflite_gate.core.findings import Finding
    from tflite_gate.model.graph import Model, Operator, Subgraph, Tensor

WEIGHTS_NON_FINITE = Rule(
    "weights-non-finite",
    "error",
    "A convolution or dense layer has a weight that is NaN or infinite",
    """One such weight spoils every value that depends on it, and no runtime complains. It comes from training
    that diverged, or from a weight above 65504 stored as float16. To stay quick, `check` reads at most 4 MiB of
    weights, shared among the layers, and lists the rest as skipped; `simulate` reads them all. A bias of minus
    infinity is only a warning, since it can be a way to mask a class.""",
)

HOOK_BUDGET_BYTES = 4 * MIB
_LAYERS = frozenset(
    (
        "CONV_2D",
        "DEPTHWISE_CONV_2D",
        "TRANSPOSE_CONV",
        "CONV_3D",
        "CONV_3D_TRANSPOSE",
        "FULLY_CONNECTED",
        "BATCH_MATMUL",
    )
)
_UNPACKERS = ("DEQUANTIZE", "DENSIFY")


def check(subject: Subject) -> Iterator[Result]:
    weights = float_weights(subject.model)
    total = sum(len(tensor.data) for _, _, tensor in weights)
    if total > HOOK_BUDGET_BYTES:
        share = f"{format_size(HOOK_BUDGET_BYTES)} of {format_size(total)}"
        yield Skipped(WEIGHTS_NON_FINITE.id, f"`check` read {share} of weights; `simulate` reads them all")
    yield from scan(weights, HOOK_BUDGET_BYTES)


def float_weights(model: Model) -> list[tuple[Subgraph, Operator, Tensor]]:
    """Returns each stored float tensor that a layer multiplies by or adds, with the first layer that does."""
    found = {}
    for graph in model.subgraphs:
        stored_as: dict[int, int] = {}
        for operator in graph.operators:
            if operator.name in _UNPACKERS and operator.inputs and operator.outputs:
                stored_as[operator.outputs[0]] = stored_as.get(operator.inputs[0], operator.inputs[0])
            elif operator.name in _LAYERS:
                for index in operator.inputs:
                    tensor = graph.tensors[stored_as.get(index, index)] if index >= 0 else None
                    if tensor and tensor.type in ("float32", "float16") and tensor.data and tensor.buffer not in found:
                        found[tensor.buffer] = (graph, operator, tensor)
    return list(found.values())


def scan(weights: list[tuple[Subgraph, Operator, Tensor]], budget: int | None = None) -> Iterator[Finding]:
    """Reads up to `budget` bytes. Small tensors are read whole, and the large ones share the rest."""
    for done, (graph, operator, tensor) in enumerate(sorted(weights, key=lambda weight: len(weight[2].data))):
        data = tensor.data
        if budget is not None:
            data = data[: budget // (len(weights) - done)]
            budget -= len(data)
        if found := first_non_finite(data, tensor.type):
            element, value = found
            is_mask = len(tensor.shape) == 1 and value < 0
            yield WEIGHTS_NON_FINITE.finding(
                f"{describe(graph, operator)}: element {element:,} of {tensor} is {value}",
                "Export from a checkpoint from before training diverged; for float16, keep weights under 65504.",
                Location(graph.index, operator.index, tensor.index),
                severity="warning" if is_mask else None,
            )

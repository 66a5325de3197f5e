"""Quantization that loads and runs, but is not what was meant."""

from __future__ import annotations

from tflite_gate.core.findings import Location, Rule
from tflite_gate.core.units import some
from tflite_gate.model.arithmetic import arithmetic
from tflite_gate.model.graph import describe
from tflite_gate.targets.runtimes import MICRO

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tflite_gate.checks.static import Subject
    from tflite_gate.core.findings import Finding
    from tflite_gate.model.graph import Operator, Subgraph

FLOAT_ISLAND = Rule(
    "float-island",
    "warning",
    "A quantized model falls back to float",
    """The converter leaves an operator in float when it has no quantized kernel, unless told to refuse. Each island
    costs two conversions and four times the memory, and an integer-only accelerator stops there. Float operators
    that only precede the quantized ones, such as an audio front end, are a note.""",
)
SHARED_SCALE = Rule(
    "shared-scale",
    "warning",
    "Scores share a quantization scale with far larger values",
    """A CONCATENATION has one scale for all its inputs. When a detector joins scores from 0 to 1 with boxes in
    pixels, a step can be larger than any score, and all of them come out as 0 or 1. The rule fires when the result
    of a LOGISTIC or SOFTMAX is left with 16 levels or fewer.""",
)
COARSE_ACTIVATION = Rule(
    "coarse-activation",
    "warning",
    "An int8 LOGISTIC or TANH has steps too large for TFLite Micro's kernel",
    """From an input scale of 8, every value but zero saturates, and TFLite Micro's fixed-point kernel saturates zero
    too: it gives the lowest output, where LiteRT gives 0.5 or 0. Such a scale mostly comes from an outlier in the
    calibration data, or from a recurrent state that was calibrated on arbitrary values.""",
)

_COARSEST_ACTIVATION_SCALE = 8
_FEWEST_LEVELS = 16
_SCORES = ("LOGISTIC", "SOFTMAX")
# These pass their first input's values on, moved or requantized.
_CARRIERS = (
    "QUANTIZE",
    "RESHAPE",
    "TRANSPOSE",
    "STRIDED_SLICE",
    "SLICE",
    "SQUEEZE",
    "EXPAND_DIMS",
    "SPLIT_V",
    "GATHER",
)


def check(subject: Subject) -> Iterator[Finding]:
    for graph in subject.model.subgraphs:
        if subject.mode == "mixed":
            yield from _float_islands(graph)
        yield from _shared_scales(graph)
        if subject.target.runtime is MICRO:
            yield from _coarse_activations(graph)


def _coarse_activations(graph: Subgraph) -> Iterator[Finding]:
    for operator in graph.operators:
        source = graph.input(operator, 0) if operator.name in ("LOGISTIC", "TANH") else None
        if source and source.type == "int8" and source.scale >= _COARSEST_ACTIVATION_SCALE:
            yield COARSE_ACTIVATION.finding(
                f"{describe(graph, operator)} has input scale {source.scale:g}, so zero gives its lowest output",
                "Calibrate on realistic data, states included, or quantize to 16x8.",
                Location(graph.index, operator.index),
            )


def _float_islands(graph: Subgraph) -> Iterator[Finding]:
    downstream: set[int] = set()  # the tensors that come from a quantized operator
    islands: list[Operator] = []
    front_end: list[Operator] = []
    for operator in graph.operators:
        mode, is_downstream = arithmetic(graph, operator), not downstream.isdisjoint(operator.inputs)
        if mode == "float32":
            (islands if is_downstream else front_end).append(operator)
        if is_downstream or mode in ("int8", "uint8", "16x8"):
            downstream.update(operator.outputs)
    for operators, place in ((islands, "after quantized operators"), (front_end, "before the quantized operators")):
        if operators and downstream:
            yield FLOAT_ISLAND.finding(
                f"float32 {place}: {some(describe(graph, operator) for operator in operators)}",
                "Set `target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]`, and replace what it refuses.",
                Location(graph.index, operators[0].index),
                severity=None if operators is islands else "note",
                details={"operators": [operator.index for operator in operators]},
            )


def _shared_scales(graph: Subgraph) -> Iterator[Finding]:
    scores: dict[int, Operator] = {}
    for operator in graph.operators:
        inputs = operator.inputs
        if operator.name in _SCORES:
            scores.update(dict.fromkeys(operator.outputs, operator))
        elif not (scores and inputs and operator.outputs):
            continue
        elif operator.name in _CARRIERS and inputs[0] in scores:
            scores.update(dict.fromkeys(operator.outputs, scores[inputs[0]]))
        elif operator.name == "CONCATENATION" and (source := next((scores[n] for n in inputs if n in scores), None)):
            output = graph.tensors[operator.outputs[0]]
            if output.scale < 1 / _FEWEST_LEVELS:
                scores[output.index] = source
                continue
            yield SHARED_SCALE.finding(
                f"{describe(graph, operator)} gives the scores of {source}, which lie in 0 to 1, a step of "
                f"{output.scale:.3g}; {_FEWEST_LEVELS} levels need {1 / _FEWEST_LEVELS} or less",
                "Export scores and boxes as separate outputs, or normalize the boxes to 0 to 1 before joining them.",
                Location(graph.index, operator.index, output.index),
            )

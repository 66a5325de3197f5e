"""The four outputs of TensorFlow's detection post-processing: boxes, classes, scores and their count."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from tflite_gate.core.units import format_shape, some
from tflite_gate.data.arrays import Array
from tflite_gate.data.detections.boxes import Detections, Undecodable, whole_numbers
from tflite_gate.model.flexbuffer import decode_map
from tflite_gate.model.flow import Flow
from tflite_gate.model.graph import DETECTION, Model
from tflite_gate.model.ports import Entry


class Ssd(NamedTuple):
    """With `boxes_per_count` above 1, the kernel lists each box that it counts once for each of its best classes."""

    positions: Sequence[int]
    least_score: float
    most_boxes: int
    class_count: int | None = None
    boxes_per_count: int = 1
    is_suppressed: bool = True

    def decode(self, outputs: Sequence[Array]) -> Detections:
        boxes, classes, scores, counted = (outputs[position].ravel() for position in self.positions)
        found = Detections(boxes.reshape(-1, 4)[:, [1, 0, 3, 2]], whole_numbers(classes), scores)
        return found.take(slice(max(int(whole_numbers(counted)[0]), 0) * self.boxes_per_count))


def ssd_of_operator(model: Model, entry: Entry) -> Ssd | None:
    """Follows the operator's outputs through the graph, because TensorFlow 1 and 2 order and name them differently."""
    graph = model.subgraphs[entry.subgraph]
    for operator in graph.operators:
        if operator.name != DETECTION or len(operator.outputs) != 4:
            continue
        flow = Flow(graph)
        sources = [flow.source(port.tensor) for port in entry.outputs]
        if not set(operator.outputs) <= set(sources):
            continue
        try:
            options = decode_map(operator.custom_options)
            classes_each = 1 if options.get("use_regular_nms") else int(options["max_classes_per_detection"])
            return Ssd(
                [sources.index(tensor) for tensor in operator.outputs],
                float(options["nms_score_threshold"]),
                int(options["max_detections"]) * classes_each,
                int(options["num_classes"]),
                classes_each,
            )
        except (LookupError, OverflowError, TypeError, ValueError):
            raise Undecodable(f"the options of {operator} are damaged: convert the model again") from None
    return None


def ssd_of_outputs(entry: Entry, positions: Sequence[int]) -> Ssd:
    """Reads a model that has other operators for the same work, from the outputs that the config names."""
    sizes = [prod(entry.outputs[position].shape) for position in positions]
    if len(sizes) != 4 or sizes != [4 * sizes[1], sizes[1], sizes[1], 1]:
        outputs = some(f"{port.name} {format_shape(port.shape)}" for port in entry.outputs)
        raise Undecodable(
            f"the layout ssd needs the operator {DETECTION}, or `detection: {{outputs: [...]}}` with the names of "
            f"the boxes, the classes, the scores and the count, in this order; the outputs are {outputs}"
        )
    return Ssd(positions, 0.0, sizes[1])

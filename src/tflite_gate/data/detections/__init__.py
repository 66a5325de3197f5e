"""A detector's outputs, read as boxes with classes and scores."""

from __future__ import annotations

from tflite_gate.core.errors import GateError, suggestion
from tflite_gate.core.units import format_shape, some
from tflite_gate.data.class_names import ClassNames, box_class_names
from tflite_gate.data.detections.boxes import Detections, Detector, Undecodable, intersection_over_union
from tflite_gate.data.detections.ssd import ssd_of_operator, ssd_of_outputs
from tflite_gate.data.detections.yolo import YoloOutput, is_matrix
from tflite_gate.model.graph import Model
from tflite_gate.model.ports import Entry
from tflite_gate.model.ultralytics import read_export
from tflite_gate.project.settings import Settings

__all__ = ["Detections", "Detector", "detector_names", "find_detector", "intersection_over_union", "required_detector"]


def find_detector(model: Model, entry: Entry, settings: Settings) -> Detector | None:
    """Returns None if the entry is no detector that can be decoded."""
    try:
        return _detector(model, entry, settings)
    except (GateError, Undecodable):
        return None


def required_detector(model: Model, entry: Entry, settings: Settings, purpose: str) -> Detector:
    try:
        return _detector(model, entry, settings)
    except Undecodable as reason:
        raise GateError(f"{purpose} needs the model's boxes: {reason}") from None


def detector_names(model: Model, entry: Entry, settings: Settings, detector: Detector) -> ClassNames:
    """Returns the names of the numbers in `Detections.classes`."""
    return box_class_names(model, entry, settings, detector.class_count)


def _detector(model: Model, entry: Entry, settings: Settings) -> Detector:
    layout, named = settings.detection.layout, [_position(entry, name) for name in settings.detection.outputs]
    if layout == "none":
        raise Undecodable("the config has `detection: none`")
    if layout in (None, "ssd") and not named and (ssd := ssd_of_operator(model, entry)):
        return ssd
    if layout == "ssd":
        return ssd_of_outputs(entry, named)

    outputs = some(f"{port.name} {format_shape(port.shape)}" for port in entry.outputs)
    heads = [position for position in named or range(len(entry.outputs)) if is_matrix(entry.outputs[position])]
    if len(heads) == 1:
        named_classes = len(box_class_names(model, entry, settings, None).names)
        output = YoloOutput(entry, heads[0], settings, read_export(model), named_classes)
        if layout := layout or output.recognised_layout():
            return output.detector(layout)
    if layout:
        raise Undecodable(
            f"the layout {layout} is one output with two axes after the batch, but the outputs are {outputs}: "
            "name it in `detection: {outputs: NAME}`"
        )
    raise Undecodable(
        f"its outputs ({outputs}) do not show how they hold them: set `detection` to yolov5 for [1, N, 5 + classes], "
        "yolov8 for [1, 4 + classes, N], yolo-nms for [1, K, 6], or ssd"
    )


def _position(entry: Entry, name: str) -> int:
    for position, port in enumerate(entry.outputs):
        if port.is_called(name):
            return position
    hint = suggestion(name, [port.name for port in entry.outputs])
    raise Undecodable(f"`detection` names the output '{name}', which the model does not have; {hint}")

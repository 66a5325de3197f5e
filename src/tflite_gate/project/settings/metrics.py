"""The keys that say how outputs are scored."""

from __future__ import annotations

from tflite_gate.project.keys import (
    ANY_CHANGE,
    FEWER_ITEMS,
    HIGHER,
    LOWER,
    NEVER,
    UNSET,
    Fields,
    Given,
    Looser,
    MapOf,
    Section,
    key,
    parse_or_unset,
)
from tflite_gate.project.settings.common import FUNCTION, OTHER_LIMIT, SHARE, TEXTS, UserFunction, parse_function
from tflite_gate.project.values import (
    BOOLEAN,
    DECIBELS,
    NUMBER,
    TEXT,
    Choice,
    Number,
    chosen,
    integer,
    is_mapping,
    items,
    pairs,
    ratio,
    text,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.project.document import Node
    from tflite_gate.project.loader import Scope
    from tflite_gate.project.values import Kind

ERROR_METRICS = ("mse", "mae", "false-accepts")  # they have units; the other built-in metrics are shares
WAKE_METRICS = ("false-accepts", "false-rejects")
BOX_METRICS = ("map", "map50")  # their labels are a COCO file or YOLO files
DETECTION_LAYOUTS = ("ssd", "yolov5", "yolov8", "yolo-nms", "none")


class DetectionSettings(Section):
    """A value that is None comes from the model. The defaults for NMS are those of Ultralytics' validation."""

    layout: str | None = key(
        None, Choice("layout", DETECTION_LAYOUTS), ANY_CHANGE, "How the outputs hold boxes. Default: from the model."
    )
    outputs: tuple[str, ...] = key((), TEXTS, ANY_CHANGE, "YOLO's output, or SSD's boxes, classes, scores and count.")
    units: str | None = key(None, Choice("units", ("normalized", "pixels")), ANY_CHANGE, "The units of YOLO's boxes.")
    min_score: float = key(0.001, SHARE, ANY_CHANGE, "YOLO's boxes with a lower score are dropped.")
    iou: float = key(0.7, SHARE, ANY_CHANGE, "NMS drops a box that overlaps a better one of its class by more.")
    max_boxes: int = key(300, integer(1), ANY_CHANGE, "The most boxes that NMS keeps.")
    multi_label: bool = key(True, BOOLEAN, ANY_CHANGE, "Whether a box counts for each class, or only for its best.")


class Limits(Section):
    min: float | None = key(None, ratio(), LOWER, "The metric may not be lower.")
    max: float | None = key(None, ratio(), HIGHER, "The metric may not be higher.")
    max_drop: float | None = key(
        None,
        ratio(),
        Looser("higher drop", "limit"),
        "How much worse than the reference or the base it may be. Default: 2 points, but none for `mse`, `mae` and "
        "`false-accepts`.",
    )


class MetricSettings(Limits):
    at_snr: dict[float, Limits] = key(
        {}, MapOf(Fields(Limits), DECIBELS), FEWER_ITEMS, "Other limits at a noise level, by its dB."
    )
    output: str | None = key(None, TEXT, OTHER_LIMIT, "The output to score.")
    function: UserFunction | None = key(None, FUNCTION, NEVER, None)  # it follows from the metric's name
    better: str = key("higher", Choice("direction", ("higher", "lower")), OTHER_LIMIT, "Your function's direction.")
    threshold: float = key(0.5, NUMBER, OTHER_LIMIT, "The least score that means yes.")
    box_format: str = key(
        "corners", Choice("box format", ("corners", "corner-size", "centre-size")), OTHER_LIMIT, "How a box is given."
    )
    scores: str | None = key(None, TEXT, OTHER_LIMIT, "The output that holds the boxes' confidences.")
    ignore: int = key(255, integer(), OTHER_LIMIT, "The label of pixels that do not count.")
    blank: int | None = key(None, integer(0), OTHER_LIMIT, "The number of the CTC blank.")
    only: tuple[str, ...] = key((), TEXTS, OTHER_LIMIT, "The labels' classes that mAP scores. Default: all.")
    min_recall: float | None = key(None, SHARE, LOWER, "No class's recall on clean samples may be lower.")
    over: str = key(
        "sample", Choice("scope", ("sample", "dataset")), OTHER_LIMIT, "What your function sees in one call."
    )
    word: str | None = key(
        None,
        TEXT,
        OTHER_LIMIT,
        "The label of the wake word, and its class in an output of several. Default: positive, or 1.",
    )
    window: int = key(1, integer(1), OTHER_LIMIT, "How many steps' scores are averaged.")
    cooldown: float = key(1.0, Number(0), OTHER_LIMIT, "The seconds after a detection in which no other counts.")
    step: float | None = key(None, Number(1e-9), OTHER_LIMIT, "The seconds of one step. Default: from the WAV file.")


# Each metric's own keys, and what it measures.
METRICS = {
    "top-1": ("min max_drop min_recall threshold", "The share of samples whose class has the highest score."),
    "top-5": ("min max_drop min_recall", "The share of samples whose class is among the five highest scores."),
    "agreement": ("min threshold", "The share of samples on which model and reference choose one class."),
    "mse": ("max max_drop", "The mean squared error."),
    "mae": ("max max_drop", "The mean absolute error."),
    "box-iou": ("min max_drop box_format scores threshold", "The mean IoU of boxes."),
    "map": ("min max_drop threshold only", "COCO's mean average precision, over IoU from 0.5 to 0.95."),
    "map50": ("min max_drop threshold only", "The mean average precision at an IoU of 0.5."),
    "mask-iou": ("min max_drop threshold ignore", "The mean of each class's IoU."),
    "wer": ("max max_drop blank", "The word error rate."),
    "false-accepts": ("max max_drop threshold word window cooldown step", "Detections an hour without the wake word."),
    "false-rejects": ("max max_drop threshold word window", "The share of the wake word's clips with no detection."),
}


class Metrics(MapOf):
    """A mapping from metrics to their keys, which differ by metric. Names alone stand for empty mappings."""

    @staticmethod
    def fields_of(name: str) -> Fields:
        own = ("min max max_drop better over" if ":" in name else METRICS.get(name, METRICS["top-5"])[0]).split()
        amount = None if ":" in name or name in ERROR_METRICS else SHARE
        limits = {it: amount for it in own if it in Limits.declared}
        at_snr = MapOf(Fields(Limits, only=limits), DECIBELS)
        only: dict[str, Kind | None] = {**dict.fromkeys(own), **limits, "at_snr": at_snr, "output": None}
        return Fields(MetricSettings, only=only)

    def parse(self, node: Node, scope: Scope) -> Given:
        metrics = Given(self, node, {})
        for named, options in pairs(node) if is_mapping(node) else [(item, None) for item in items(node)]:
            name = text(named)
            function = parse_function(named, scope) if ":" in name else None
            if not function and not (name.startswith("top-") and name[4:].isdecimal() and int(name[4:]) > 1):
                chosen(named, "metric", METRICS)
            fields = self.fields_of(name)
            metrics[name] = parse_or_unset(fields, options, scope) if options else Given(fields, named, {})
            if function and metrics[name] is not UNSET:
                metrics[name]["function"] = function
        return metrics

"""The heads that Ultralytics exports. N is the number of candidates, and C that of the classes.

yolov5    [1, N, 5 + C]  centre, size, objectness, and a score for each class
yolov8    [1, 4 + C, N]  centre, size, and a score for each class
yolo-nms  [1, K, 6]      corners, score and class, padded with zeros

Segmenters and pose models append further channels, which are left out.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from tflite_gate.core.units import format_shape
from tflite_gate.data.arrays import Array
from tflite_gate.data.detections.boxes import Detections, Undecodable, suppressed, whole_numbers
from tflite_gate.model.ports import Entry, Port, setting_for
from tflite_gate.model.ultralytics import Export
from tflite_gate.project.settings import Settings
from tflite_gate.project.settings.metrics import DetectionSettings

Size = tuple[int, int]

_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
_V5_ANCHORS = 3
_LIST_COLUMNS = 6
_MOST_CANDIDATES = 30_000
# A normalized box may reach somewhat past the picture.
_LARGEST_NORMALIZED = 4


@dataclass(frozen=True)
class YoloHead:
    """A raw head, with a box for each candidate. `size` is the input's width and height."""

    positions: Sequence[int]
    class_count: int
    has_objectness: bool
    has_channels_first: bool
    size: Size | None
    options: DetectionSettings
    is_suppressed: bool = False

    @property
    def least_score(self) -> float:
        return self.options.min_score

    @property
    def most_boxes(self) -> int:
        return self.options.max_boxes

    def decode(self, outputs: Sequence[Array]) -> Detections:
        rows = _matrix(outputs[self.positions[0]])
        rows, first = rows.T if self.has_channels_first else rows, 5 if self.has_objectness else 4
        scores = rows[:, first : first + self.class_count]
        with np.errstate(all="ignore"):
            scores = scores * rows[:, 4:5] if self.has_objectness else scores
            candidates, classes = self._best_first(scores)
            centres, sizes = rows[candidates, :2].astype(float), rows[candidates, 2:4].astype(float)
            boxes = np.hstack([centres - sizes / 2, centres + sizes / 2])
        is_in_pixels = self.options.units == "pixels" if self.options.units else look_like_pixels(boxes)
        found = Detections(_shares(boxes, self.size, is_in_pixels), classes, scores[candidates, classes])
        return suppressed(found, self.options.iou, self.most_boxes)

    def _best_first(self, scores: Array) -> tuple[Array, Array]:
        """Returns the candidate and the class of each score that is high enough."""
        candidates = np.flatnonzero(scores.max(axis=1) > self.least_score)
        if self.options.multi_label:
            rows, classes = np.nonzero(scores[candidates] > self.least_score)
            candidates = candidates[rows]
        else:
            classes = scores[candidates].argmax(axis=1)
        order = np.argsort(-scores[candidates, classes], kind="stable")[:_MOST_CANDIDATES]
        return candidates[order], classes[order]


@dataclass(frozen=True)
class YoloList:
    """The units are fixed, never read from the values. Else a golden would not notice that they changed."""

    positions: Sequence[int]
    class_count: int | None
    least_score: float
    most_boxes: int
    size: Size | None
    is_in_pixels: bool | None
    is_suppressed: bool = True

    def decode(self, outputs: Sequence[Array]) -> Detections:
        rows = _matrix(outputs[self.positions[0]])
        rows = rows[rows[:, 4] > self.least_score]
        is_in_pixels = look_like_pixels(rows[:, :4]) if self.is_in_pixels is None else self.is_in_pixels
        boxes = _shares(rows[:, :4].astype(float), self.size, is_in_pixels)
        found = Detections(boxes, whole_numbers(rows[:, 5]), rows[:, 4])
        return found.take(np.argsort(-found.scores, kind="stable"))


def look_like_pixels(boxes: Array) -> bool:
    return bool(len(boxes) and np.median(boxes[:, 2:].max(axis=1)) > _LARGEST_NORMALIZED)


def _matrix(output: Array) -> Array:
    return output.reshape(output.shape[-2:]).astype(np.float32, copy=False)


def _shares(boxes: Array, size: Size | None, is_in_pixels: bool) -> Array:
    """With no picture for an input, boxes keep their units."""
    return boxes / np.tile(size, 2) if is_in_pixels and size else boxes


class YoloOutput:
    """An output that may be a YOLO head. `named_classes` is how many classes have names, or 0."""

    def __init__(self, entry: Entry, position: int, settings: Settings, export: Export | None, named_classes: int):
        self._position, self._port, self._options = position, entry.outputs[position], settings.detection
        self._export, self._named = export, len(export.names) if export else named_classes
        self._size, self._is_planar = _picture_of(entry, settings)
        self._rows, self._columns = self._port.shape[-2:]
        width, height = self._size or (0, 0)
        self._cells = {sum(ceil(width / it) * ceil(height / it) for it in strides) for strides in _STRIDES}

    def recognised_layout(self) -> str | None:
        """A shape alone proves nothing. The exporter, the grid of the input or the number of classes must agree."""
        rows, columns, named, export = self._rows, self._columns, self._named, self._export
        if export:
            if not export.may_have_boxes:
                return None
            if export.task is None:
                return "yolov5" if columns >= 5 + named else None
            # Early exports of YOLOv10 do not say that they are end to end.
            is_list = export.has_nms or export.is_end_to_end or columns == _LIST_COLUMNS
            return "yolo-nms" if is_list else "yolov8"
        if self._size is None:
            return None
        if rows == 4 + named and named and columns > max(rows, _LIST_COLUMNS):
            return "yolov8"
        if columns in self._cells and rows > 4 and named in (0, rows - 4):
            return "yolov8"
        # With one class, a list of 300 boxes has the shape of a YOLOv5 head on a grid of 100 cells.
        is_v5_grid = rows / _V5_ANCHORS in self._cells and (rows, columns) != (300, _LIST_COLUMNS)
        return "yolov5" if is_v5_grid and columns > 5 and named in (0, columns - 5) else None

    def detector(self, layout: str) -> YoloHead | YoloList:
        return self._list() if layout == "yolo-nms" else self._head(layout)

    def _list(self) -> YoloList:
        export, options = self._export, self._options
        if self._columns < _LIST_COLUMNS or (self._columns > _LIST_COLUMNS and not export):
            raise Undecodable(f"the layout yolo-nms is [1, K, 6], but {self._described()}")
        # Of Ultralytics' exports, only the end-to-end ones with channels first keep pixels.
        is_in_pixels = True if export and export.is_end_to_end and self._is_planar else None
        is_in_pixels = options.units == "pixels" if options.units else is_in_pixels
        classes = self._named if export else None
        return YoloList([self._position], classes, options.min_score, self._rows, self._size, is_in_pixels)

    def _head(self, layout: str) -> YoloHead:
        has_objectness = layout == "yolov5"
        leading = 5 if has_objectness else 4
        has_channels_first = self._has_channels_first(leading, has_objectness)
        most = (self._rows if has_channels_first else self._columns) - leading
        classes = self._named if self._export else most
        if not 0 < classes <= most:
            raise Undecodable(f"the layout {layout} has {leading} channels and one a class, but {self._described()}")
        return YoloHead([self._position], classes, has_objectness, has_channels_first, self._size, self._options)

    def _has_channels_first(self, leading: int, has_objectness: bool) -> bool:
        """Other converters transpose the head. There are more candidates than channels, unless the input is tiny."""
        counts = {cells * (_V5_ANCHORS if has_objectness else 1) for cells in self._cells}
        if (self._rows in counts) != (self._columns in counts):
            return self._columns in counts
        if self._named and (self._rows == leading + self._named) != (self._columns == leading + self._named):
            return self._rows == leading + self._named
        return self._rows < self._columns

    def _described(self) -> str:
        return f"output '{self._port.name}' is {format_shape(self._port.shape)}: correct `detection`"


def is_matrix(port: Port) -> bool:
    return len(port.shape) == 2 or (len(port.shape) == 3 and port.shape[0] == 1)


def _picture_of(entry: Entry, settings: Settings) -> tuple[Size | None, bool]:
    """Returns the size of the picture that the entry takes, and whether its channels come first."""
    for port in entry.inputs:
        shape = setting_for(port, settings.input_shapes) or port.shape
        if len(shape) == 4 and shape[3] in (1, 3, 4) and settings.image.layout != "nchw":
            return (shape[2], shape[1]), False
        if len(shape) == 4 and shape[1] in (1, 3, 4):
            return (shape[3], shape[2]), True
    return settings.image.size, False

"""Intersection over union, of boxes and of masks."""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from itertools import compress

import numpy as np

from tflite_gate.checks.accuracy.answers import Answer
from tflite_gate.checks.accuracy.scorer import Scorer, Task, label_of, label_values
from tflite_gate.core.errors import GateError
from tflite_gate.core.measurements import ClassScore, Prediction
from tflite_gate.core.units import count, format_shape
from tflite_gate.data.arrays import Array
from tflite_gate.data.class_names import ClassNames
from tflite_gate.data.detections import intersection_over_union


class BoxIou(Scorer):
    """Boxes are paired, best first. One that is left over, on either side, counts as 0."""

    def __init__(self, task: Task, first: Answer, scores: int | None) -> None:
        super().__init__(task)
        self._scores = scores

    def add(self, answer: Answer) -> Prediction:
        predicted, truth = self._predicted(answer), label_values(answer, self.task)
        if truth.size and truth.shape[-1:] != (4,) and (truth.ndim != 1 or truth.size % 4):
            raise GateError(
                f"{label_of(answer).origin}: a box is 4 numbers, but the label is {format_shape(truth.shape)}"
            )
        # Arrays of labels pad their rows with empty boxes.
        truth = self._corners(truth)
        truth = truth[(truth[:, 2:] != truth[:, :2]).any(axis=1)]
        overlaps, total = intersection_over_union(self._corners(predicted), truth), 0.0
        for _ in range(min(overlaps.shape)):
            row, column = np.unravel_index(overlaps.argmax(), overlaps.shape)
            total += overlaps[row, column]
            overlaps[row, :] = overlaps[:, column] = 0
        score = self.tally(float(total), max(overlaps.shape))
        return Prediction(answer.name, _boxes(len(predicted)), _boxes(len(truth)), 1.0 if score is None else score)

    def _predicted(self, answer: Answer) -> Array:
        output = self.task.numbers(answer)
        if output.shape[-1:] != (4,):
            shape = format_shape(output.shape)
            raise GateError(f"box-iou needs 4 numbers for each box, but output '{self.task.port.name}' is {shape}")
        boxes = output.reshape(-1, 4)
        if self._scores is None:
            return boxes
        scores = answer.outputs[self._scores].ravel()
        if scores.size != len(boxes):
            raise GateError(f"box-iou's `scores` has {count(scores.size, 'value')} for {_boxes(len(boxes))}")
        return np.asarray(boxes[scores >= self.task.options.threshold])

    def _corners(self, boxes: Array) -> Array:
        first, second = np.split(boxes.reshape(-1, 4).astype(float), 2, axis=1)
        if self.task.options.box_format == "centre-size":
            first = first - second / 2
        return np.hstack([first, second if self.task.options.box_format == "corners" else first + second])


def _boxes(number: int) -> str:
    return f"{number:,} box{'' if number == 1 else 'es'}"


def class_map(output: Array, threshold: float, is_planar: bool = False) -> Array:
    """Returns the class of each pixel: the output itself if it is integers, else its best channel, or yes and no."""
    if output.dtype.kind != "f" or not output.size:
        return output
    scores = np.moveaxis(output, -3, -1) if is_planar else output
    if scores.shape[-1] == 1:
        return np.asarray(scores[..., 0] >= threshold)
    return np.asarray(scores.argmax(axis=-1))


class Segmenter:
    """Reads an output as a class for each pixel."""

    def __init__(self, task: Task, first: Answer) -> None:
        self._task = task
        output = task.numbers(first)
        shape = output.shape[1:] if output.ndim > 2 and output.shape[0] == 1 else output.shape
        if len(shape) not in (2, 3):
            raise GateError(f"mask-iou needs a map, but output '{task.port.name}' is {format_shape(output.shape)}")
        self._has_channels = len(shape) == 3
        layout = task.settings.image.layout
        is_square_and_planar = self._has_channels and (shape[0] != shape[1] == shape[2] or shape[0] == 1)
        self._is_planar = self._has_channels and (layout == "nchw" if layout else is_square_and_planar)
        self.class_count = (shape[0] if self._is_planar else shape[-1]) if self._has_channels else 1
        self.is_binary = self.class_count == 1 and output.dtype.kind in "fb"

    def mask(self, answer: Answer) -> Array:
        output = self._task.numbers(answer)
        scores = output if self._has_channels else output[..., np.newaxis]
        return class_map(scores, self._task.options.threshold, self._is_planar).squeeze().astype(np.int64)

    @cached_property
    def names(self) -> ClassNames:
        return self._task.names(None)


class MaskIou(Scorer):
    class_metric = "IoU"

    def __init__(self, task: Task, first: Answer) -> None:
        super().__init__(task)
        self._segmenter = Segmenter(task, first)
        self._areas: list[tuple[Counter[int], Counter[int]]] = []
        self._masks: Counter[int] = Counter()

    def add(self, answer: Answer) -> Prediction:
        predicted = self._segmenter.mask(answer)
        truth, is_judged = self._truth(answer, predicted.shape)
        predicted, truth = predicted[is_judged], truth[is_judged]
        shared = _areas(truth[truth == predicted])
        labelled = _areas(truth)
        union = labelled + _areas(predicted) - shared
        if self._segmenter.is_binary:
            del shared[0], union[0], labelled[0]
        self._areas.append((shared, union))
        self._masks.update(labelled.keys())
        return Prediction(answer.name, score=_mean_iou(shared, union))

    def value(self, among: Array | None = None) -> float | None:
        return _mean_iou(*self._summed(among))

    def classes(self) -> list[ClassScore]:
        (shared, union), name = self._summed(None), self._segmenter.names.name
        return [ClassScore(name(n), masks, shared[n] / union[n]) for n, masks in sorted(self._masks.items())]

    def _summed(self, among: Array | None) -> tuple[Counter[int], Counter[int]]:
        shared, union = Counter[int](), Counter[int]()
        for own_shared, own_union in self._areas if among is None else compress(self._areas, among):
            shared.update(own_shared)
            union.update(own_union)
        return shared, union

    def _truth(self, answer: Answer, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """Returns the label's classes, and the pixels that count."""
        label, mask = label_of(answer), label_values(answer, self.task).squeeze()
        if label.is_picture and mask.ndim == 3:
            if (mask[..., :3] != mask[..., :1]).any():
                raise GateError(f"{label.origin}: the mask is in colour: save its classes as grey or palette values")
            mask = mask[..., 0]
        is_judged = np.ones(mask.shape, bool)
        if label.is_picture and mask.shape != shape and len(shape) == 2:
            mask, is_judged = self._resized(mask, shape), self._resized(is_judged, shape) > 0
        if mask.shape != shape:
            raise GateError(
                f"{label.origin}: the mask is {format_shape(mask.shape)}, but the model's is {format_shape(shape)}"
            )
        if self._segmenter.is_binary:
            return (mask > 0).astype(np.int64), is_judged
        is_judged &= mask != self.task.options.ignore
        classes = self._segmenter.class_count
        if classes > 1 and (most := mask[is_judged].max(initial=0)) >= classes:
            raise GateError(
                f"{label.origin}: the mask holds {most}, but the model has {classes} classes: "
                "if that value marks pixels to leave out, give it as the metric's `ignore`"
            )
        return mask.astype(np.int64), is_judged

    def _resized(self, mask: Array, shape: tuple[int, ...]) -> Array:
        """Resizes a mask as its image was resized, but with no blending between classes."""
        from PIL import Image

        from tflite_gate.data.formats.images import resized

        way = self.task.settings.image.resize
        picture = Image.fromarray(mask.astype(np.int32))
        return np.asarray(
            resized(picture, (shape[1], shape[0]), way if way in ("crop", "pad", "letterbox") else "stretch", "nearest")
        )


def _areas(classes: Array) -> Counter[int]:
    return Counter(dict(zip(*(part.tolist() for part in np.unique(classes, return_counts=True)), strict=True)))


def _mean_iou(shared: Counter[int], union: Counter[int]) -> float:
    """Where neither mask marks anything, they agree."""
    return sum(shared[index] / area for index, area in union.items()) / len(union) if union else 1.0

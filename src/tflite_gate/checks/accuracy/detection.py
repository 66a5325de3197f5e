"""A detector's boxes on the photo, and their mean average precision as pycocotools computes it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tflite_gate.checks.accuracy.answers import Answer
from tflite_gate.checks.accuracy.scorer import Scorer, Task, label_of
from tflite_gate.core.errors import GateError, near_name, needs_extra
from tflite_gate.core.findings import Result, Skipped
from tflite_gate.core.measurements import Box, BoxChange, ClassScore, MetricChange, MetricReport, Prediction
from tflite_gate.core.units import some
from tflite_gate.data.arrays import Array
from tflite_gate.data.case import Label, LabelledBox, Reading
from tflite_gate.data.class_names import ClassNames
from tflite_gate.data.detections import Detections, Detector, detector_names, intersection_over_union
from tflite_gate.data.files import File
from tflite_gate.data.formats import is_photo
from tflite_gate.data.user_code import muted
from tflite_gate.model.graph import Model
from tflite_gate.model.ports import Entry
from tflite_gate.project.settings import Settings

SAME_OBJECT = 0.5  # the IoU from which two boxes show one object

_MOST_BOXES = 100
_NO_CLASS = -1


def photo_placement(reading: Reading, answer: Answer) -> tuple[float, float, float, float]:
    """Returns the left, top, width and height of the photo in the input. What is no photo fills the input."""
    if len(reading.ports) != 1 or not is_photo(File(answer.file, answer.path)):
        return 0, 0, 1, 1
    from tflite_gate.data.formats.images import placement, size_and_orientation

    return placement(reading, size_and_orientation(answer.path)[0])


class BoxReader:
    """Decodes each answer once, for all who ask. The boxes' sides are shares of the photo's, and stay within it."""

    def __init__(self, detector: Detector, model: Model, entry: Entry, settings: Settings) -> None:
        self.detector, self._entry = detector, entry
        self._reading = Reading(entry.inputs, settings, model)
        self._last: tuple[Answer, Detections] | None = None

    @cached_property
    def names(self) -> ClassNames:
        return detector_names(self._reading.model, self._entry, self._reading.settings, self.detector)

    def read(self, answer: Answer) -> Detections:
        if self._last is None or self._last[0] is not answer:
            found, (left, top, width, height) = (
                self.detector.decode(answer.outputs),
                photo_placement(self._reading, answer),
            )
            boxes = (found.boxes.astype(float) - [left, top] * 2) / ([width, height] * 2)
            is_sound = np.isfinite(boxes).all(axis=1) & np.isfinite(found.scores)
            self._last = answer, found._replace(boxes=boxes.clip(0, 1)).take(is_sound)
        return self._last[1]


def matched(ours: Detections, theirs: Detections) -> list[int]:
    """Returns the places of their boxes that one of ours shows as the same object and class."""
    overlaps = intersection_over_union(ours.boxes, theirs.boxes) * (ours.classes[:, np.newaxis] == theirs.classes)
    places = []
    for row in overlaps if overlaps.size else ():
        if row.max() >= SAME_OBJECT:
            places.append(int(row.argmax()))
            overlaps[:, places[-1]] = 0
    return places


def describe_objects(names: Sequence[str]) -> str:
    return some((f"{n} {name}" for name, n in Counter(names).most_common()), 4) or "nothing"


def require_classes(wanted: Sequence[str], origin: str, names: ClassNames) -> None:
    if not (lacking := [name for name in wanted if not names.indices(name)]):
        return
    if not names.names:
        raise GateError(f"{origin}: classes are matched by name, but the model has none: set `class_names`")
    guesses = (f"'{it}' (is it '{near}'?)" if (near := near_name(it, names.names)) else f"'{it}'" for it in lacking)
    raise GateError(
        f"{origin}: there is no class {some(guesses, 10)} in {names.origin}. Spell each name alike in both, "
        "or list the classes to score in the metric's `only`"
    )


class Hits(NamedTuple):
    """One photo's labelled boxes, those that the model finds at the threshold, and how many others it gives."""

    labelled: list[Box]
    found: list[Box]
    false: int

    def has_more_than(self, other: Hits) -> bool:
        """Whether it finds a box that the other misses."""
        return any(box in other.labelled and box not in other.found for box in self.found)


class AveragePrecision(Scorer):
    """A sample's own score is the F1 of its boxes that reach the threshold."""

    def __init__(self, task: Task, reader: BoxReader) -> None:
        super().__init__(task)
        self.class_metric = "AP50" if task.name == "map50" else "AP"
        self._reader = reader
        self._only = {self._named(name, f"{task.name}'s `only`") for name in task.options.only}
        self._has_numbers = False
        self.hits: list[Hits] = []
        self._found: list[Detections] = []
        self._truth: list[tuple[Detections, Array]] = []

    def add(self, answer: Answer) -> Prediction:
        found, (truth, is_crowd) = self._reader.read(answer), self._labelled(label_of(answer))
        found = found._replace(classes=np.array([self._first_of_its_name(it) for it in found.classes.tolist()], int))
        found = found.take(np.isin(found.classes, list(self._only))) if self._only else found
        self._found.append(found)
        self._truth.append((truth, is_crowd))

        sure, objects = found.take(found.scores >= self.task.options.threshold), truth.take(~is_crowd)
        rows = zip(objects.classes.tolist(), objects.boxes.round(4).tolist(), strict=True)
        labelled, places = [Box(self._reader.names.name(n), None, *sides) for n, sides in rows], matched(sure, objects)
        self.hits.append(Hits(labelled, [labelled[n] for n in places], len(sure.scores) - len(places)))
        boxes = len(sure.scores) + len(labelled)
        score = 2 * len(places) / boxes if boxes else 1.0
        texts = (describe_objects(list(map(self._reader.names.name, it.classes.tolist()))) for it in (sure, objects))
        return Prediction(answer.name, next(texts), next(texts), score, score == 1)

    def value(self, among: Array | None = None) -> float | None:
        precisions = list((self._precisions if among is None else self._accumulate(among)).values())
        return float(np.mean(precisions)) if precisions else None

    def classes(self) -> list[ClassScore]:
        boxes = Counter(number for truth, is_crowd in self._truth for number in truth.classes[~is_crowd].tolist())
        return [ClassScore(self._reader.names.name(n), boxes[n], value) for n, value in self._precisions.items()]

    def with_boxes(self, change: MetricChange, before: AveragePrecision) -> MetricChange:
        """Few photos are ever wholly right, so what broke is counted in labelled boxes."""
        versions, pairs = (before.hits, self.hits), list(zip(before.hits, self.hits, strict=True))
        found = (sum(len(it.found) for it in hits) for hits in versions)
        false = (sum(it.false for it in hits) for hits in versions)
        return change.replace(
            broke=sum(old.has_more_than(new) for old, new in pairs),
            fixed=sum(new.has_more_than(old) for old, new in pairs),
            boxes=BoxChange(sum(len(it.labelled) for it in self.hits), *found, *false),
        )

    def findings(self, metric: MetricReport) -> Iterator[Result]:
        if self._has_numbers and metric.snr_db is None:
            reason = "the labels' classes have none, so their numbers are taken for the model's; set `labels.names`"
            yield Skipped("class names", reason)

    @cached_property
    def _precisions(self) -> dict[int, float]:
        return self._accumulate(np.ones(len(self._truth), bool))

    def _accumulate(self, among: Array) -> dict[int, float]:
        """Returns the AP of each class that the chosen samples show. pycocotools passes over an image that is None."""
        evaluation, matches = self._evaluation
        evaluation.evalImgs = [it if it and among[it["image_id"]] else None for it in matches]
        with muted():
            evaluation.accumulate()
        by_class = zip(evaluation.params.catIds, np.moveaxis(evaluation.eval["precision"], 2, 0), strict=True)
        return {int(number): float(precision.mean()) for number, precision in by_class if precision.min() >= 0}

    @cached_property
    def _evaluation(self) -> tuple[Any, list[Any]]:
        try:
            from pycocotools.cocoeval import COCOeval
        except ImportError:
            raise needs_extra(self.task.name, "sim") from None
        classes = sorted({number for truth, _ in self._truth for number in truth.classes.tolist()})
        if not classes:
            raise GateError(f"{self.task.name} needs labelled boxes, but the dataset's labels hold none")
        with muted():
            found = [(it, np.zeros(len(it.scores), bool)) for it in self._found]
            evaluation = COCOeval(_as_coco(self._truth, classes), _as_coco(found, classes), "bbox")
            settings = evaluation.params
            settings.areaRng, settings.areaRngLbl, settings.maxDets = settings.areaRng[:1], ["all"], [_MOST_BOXES]
            settings.iouThrs = settings.iouThrs[:1] if self.task.name == "map50" else settings.iouThrs
            evaluation.evaluate()
        return evaluation, evaluation.evalImgs

    def _labelled(self, label: Label) -> tuple[Detections, Array]:
        numbered = [(self._class_of(box, label.origin), box) for box in label.boxes or ()]
        kept = [(number, box) for number, box in numbered if not self._only or number in self._only]
        sides = np.array([box[1:5] for _, box in kept], float).reshape(-1, 4)
        truth = Detections(sides, np.array([number for number, _ in kept], int), np.ones(len(kept)))
        return truth, np.array([box.is_crowd for _, box in kept], bool)

    def _class_of(self, box: LabelledBox, origin: str) -> int:
        if isinstance(box.category, str):
            is_left_out = self._only and not self._reader.names.indices(box.category)
            return _NO_CLASS if is_left_out else self._named(box.category, origin)
        self._has_numbers = True
        if (classes := self._reader.detector.class_count) and not 0 <= box.category < classes:
            raise GateError(
                f"{origin}: there is no class {box.category}, as the model has those from 0 to {classes - 1}; "
                "name the labels' classes in `labels: {names: FILE}`"
            )
        return self._first_of_its_name(box.category)

    def _named(self, name: str, origin: str) -> int:
        names = self._reader.names
        require_classes([name], origin, names)
        return names.indices(name)[0]

    def _first_of_its_name(self, number: int) -> int:
        names = self._reader.names
        return next(iter(names.indices(names.name(number))), number) if 0 <= number < len(names.names) else number


def _as_coco(images: Sequence[tuple[Detections, Array]], classes: Sequence[int]) -> Any:
    """IoU does not change with the scale of an axis, so the boxes can stay shares of the photo."""
    from pycocotools.coco import COCO

    annotations, known = list[dict[str, Any]](), set(classes)
    for image, (found, is_crowd) in enumerate(images):
        for (left, top, right, bottom), number, score, crowd in zip(
            *(it.tolist() for it in (*found, is_crowd)), strict=True
        ):
            if number in known:
                box = [left, top, right - left, bottom - top]
                own = {"bbox": box, "area": abs(box[2] * box[3]), "score": score, "iscrowd": int(crowd)}
                annotations.append({"id": len(annotations) + 1, "image_id": image, "category_id": number, **own})
    coco: Any = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in range(len(images))],
        "categories": [{"id": number} for number in classes],
        "annotations": annotations,
    }
    coco.createIndex()
    return coco

"""What a model made of a sample, in a form that is small to keep and that two versions can be compared in."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import NamedTuple, Protocol

import numpy as np

from tflite_gate.checks.accuracy import pictures
from tflite_gate.checks.accuracy.answers import Answer
from tflite_gate.checks.accuracy.classes import Classifier, is_one_vector
from tflite_gate.checks.accuracy.detection import BoxReader, describe_objects, matched, photo_placement
from tflite_gate.checks.accuracy.overlap import MaskIou, Segmenter
from tflite_gate.checks.accuracy.scorer import Scorer
from tflite_gate.checks.accuracy.scoring import Scoring
from tflite_gate.core.measurements import Box, Prediction, SampleAnswer
from tflite_gate.data.arrays import Array
from tflite_gate.data.case import Reading
from tflite_gate.data.detections import Detections
from tflite_gate.goldens.sampling import Sampling
from tflite_gate.project.settings.metrics import MetricSettings

# A mask or a row of values has changed if it differs by more than this share.
_NOTICEABLE = 0.01
# A box that one version is sure of counts as kept if the other gives it most of that score.
_SURE_SCORE, _KEPT_SCORE, _MOST_BOXES = 0.5, 0.4, 30
_MASK_SIDE, _LEAST_MASK_SIDE = 192, 8
_VALUES_KEPT = Sampling(1024)


class View(Protocol):
    def distance(self, old: View) -> float:
        """Returns 1 or more if the answer has changed, and less for a smaller move."""

    def shown(self) -> SampleAnswer: ...


class _Class(NamedTuple):
    text: str
    score: float | None

    def distance(self, old: View) -> float:
        if not isinstance(old, _Class):
            return 1
        scores = np.nan_to_num([old.score or 0, self.score or 0]).clip(0, 1)
        return float(1 + scores.min() if old.text != self.text else 0.99 * np.ptp(scores))

    def shown(self) -> SampleAnswer:
        return SampleAnswer(self.text, self.score)


class _Boxes(NamedTuple):
    """The classes are names here, since two versions may number them differently."""

    found: Detections

    def distance(self, old: View) -> float:
        if not isinstance(old, _Boxes):
            return 1
        sides = ((self._sure(), old.found), (old._sure(), self.found))
        unmatched = sum(len(sure.scores) - len(matched(sure, other)) for sure, other in sides)
        return 1 + unmatched / (unmatched + 2) if unmatched else 0

    def shown(self) -> SampleAnswer:
        sure = self._sure()
        rows = zip(sure.classes.tolist(), sure.scores.tolist(), sure.boxes.round(4).tolist(), strict=True)
        boxes = [Box(name, round(score, 4), *sides) for name, score, sides in rows]
        return SampleAnswer(describe_objects(sure.classes.tolist()), boxes=boxes)

    def _sure(self) -> Detections:
        return self.found.take(self.found.scores >= _SURE_SCORE)


class _Mask(NamedTuple):
    text: str
    packed: bytes

    def distance(self, old: View) -> float:
        share = float(np.mean(self._classes() != old._classes())) if isinstance(old, _Mask) else 1
        return share + (share > _NOTICEABLE)

    def shown(self) -> SampleAnswer:
        return SampleAnswer(self.text, mask_png=pictures.mask_png(self._classes()))

    def _classes(self) -> Array:
        return np.frombuffer(zlib.decompress(self.packed), np.uint8).reshape(_MASK_SIDE, _MASK_SIDE)


class _Values(NamedTuple):
    """Keeps a sample and a summary of each output, or a hash of one that holds no numbers."""

    text: str
    outputs: list[Array]

    def distance(self, old: View) -> float:
        if not isinstance(old, _Values) or [it.shape for it in old.outputs] != [it.shape for it in self.outputs]:
            return 1
        share = max(map(_moved_share, self.outputs, old.outputs), default=0)
        return share + (share > _NOTICEABLE)

    def shown(self) -> SampleAnswer:
        return SampleAnswer(self.text)


class _WithOthers(NamedTuple):
    """An answer, and the model's other outputs."""

    main: View
    others: _Values

    def distance(self, old: View) -> float:
        if not isinstance(old, _WithOthers):
            return self.main.distance(old)
        return max(self.main.distance(old.main), min(self.others.distance(old.others), 1))

    def shown(self) -> SampleAnswer:
        return self.main.shown()


def _moved_share(ours: Array, theirs: Array) -> float:
    both = np.nan_to_num(np.array([ours, theirs], float), nan=-1e30, posinf=1e30, neginf=-1e30)
    return float(np.ptp(both, axis=0).max(initial=0) / (np.abs(both).max(initial=0) or 1))


Viewer = Callable[[Answer, Prediction], View]


def choose_viewer(scoring: Scoring, first: Answer, scorers: list[Scorer], reading: Reading) -> Viewer:
    """The first metric says what kind of answer the model gives. With no metric, its outputs do."""
    viewer, positions = _main_viewer(scoring, first, scorers, reading)
    others = [n for n in range(len(first.outputs)) if n not in positions]
    if viewer is None:
        return lambda answer, _: _values(answer.outputs)
    if not others:
        return viewer
    return lambda answer, it: _WithOthers(viewer(answer, it), _values([answer.outputs[n] for n in others]))


def _main_viewer(
    scoring: Scoring, first: Answer, scorers: list[Scorer], reading: Reading
) -> tuple[Viewer | None, Sequence[int]]:
    """Also returns the outputs that the viewer reads."""
    if reader := scoring.choice.box_reader:
        return lambda answer, _: _boxes(reader, answer), reader.detector.positions
    if scorers:
        scorer, positions = scorers[0], [scorers[0].task.position]
        if isinstance(scorer, MaskIou):
            return _mask_viewer(Segmenter(scorer.task, first), reading), positions
        return (lambda _, prediction: _class(prediction)) if scorer.gives_words else None, positions
    if (task := scoring.choice.class_output(first)) and is_one_vector(output := task.numbers(first)):
        classifier = Classifier(task, output)
        return lambda answer, _: _class(classifier.prediction(answer, classifier.ranked(answer, 1))), [task.position]
    if _is_class_map(first):
        return _mask_viewer(Segmenter(scoring.choice.task("mask-iou", MetricSettings(), 0), first), reading), [0]
    return None, []


def _class(prediction: Prediction) -> _Class:
    return _Class(prediction.predicted or "", prediction.score)


def _boxes(reader: BoxReader, answer: Answer) -> _Boxes:
    found = reader.read(answer)
    found = found.take(found.scores >= _KEPT_SCORE).take(slice(_MOST_BOXES))
    return _Boxes(found._replace(classes=np.array(list(map(reader.names.name, found.classes.tolist())), str)))


def _is_class_map(answer: Answer) -> bool:
    """A map in the shape of the input is a picture, such as an upscaler or a denoiser makes."""
    output = answer.outputs[0]
    sides = [side for side in output.shape if side != 1]
    is_map = len(answer.outputs) == 1 and output.ndim in (3, 4) and output.shape[0] == 1 and output.dtype.kind in "fiub"
    is_picture = len(sides) == 3 and 3 in (sides[0], sides[-1])
    has_layout = output.ndim == 4 or output.dtype.kind != "f"
    return is_map and has_layout and sum(side >= _LEAST_MASK_SIDE for side in sides) >= 2 and not is_picture


def _mask_viewer(segmenter: Segmenter, reading: Reading) -> Viewer:
    def view(answer: Answer, _: Prediction) -> _Mask:
        mask = np.atleast_2d(segmenter.mask(answer))
        classes = pictures.mask_on_photo(mask, photo_placement(reading, answer), _MASK_SIDE)
        shares = np.bincount(classes.ravel()) / classes.size
        largest = [int(n) for n in np.argsort(-shares)[:4] if shares[n] >= _NOTICEABLE / 2]
        return _Mask(
            ", ".join(f"{segmenter.names.name(n)} {shares[n]:.0%}" for n in largest),
            zlib.compress(classes.tobytes(), 1),
        )

    return view


def _values(outputs: Sequence[Array]) -> _Values:
    first = outputs[0].ravel()
    texts = (it.decode(errors="replace")[:80] if isinstance(it, bytes) else f"{it:.4g}" for it in first[:4].tolist())
    return _Values(", ".join(texts) + (", ..." if first.size > 4 else ""), list(map(_kept, outputs)))


def _kept(output: Array) -> Array:
    if output.dtype.kind not in "fiub":
        return np.frombuffer(sha256(output.tobytes()).digest(), np.uint8)
    summary = _VALUES_KEPT.summary(output)
    return np.concatenate([_VALUES_KEPT.sample(output, ""), [] if summary is None else summary]).astype(np.float32)

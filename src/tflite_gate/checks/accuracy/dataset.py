"""The samples to score, and where their labels are."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace

from tflite_gate.checks.accuracy.answers import Answer, sequence_output
from tflite_gate.checks.accuracy.box_labels import CocoLabels, YoloLabels, find_box_labels
from tflite_gate.checks.accuracy.labels import LabelFile, Sidecars
from tflite_gate.core.errors import GateError
from tflite_gate.core.paths import display_path
from tflite_gate.core.units import some
from tflite_gate.data.case import Case, Label, Reading
from tflite_gate.data.class_names import ClassNames
from tflite_gate.data.detections import find_detector
from tflite_gate.data.files import group_files, sample_files
from tflite_gate.data.formats import is_photo
from tflite_gate.data.samples import Sequences, group_cases
from tflite_gate.model.graph import Model
from tflite_gate.model.ports import Entry
from tflite_gate.project.settings import Settings
from tflite_gate.project.settings.metrics import BOX_METRICS

_LABEL_FILES = ("labels.csv", "labels.tsv", "labels.npy", "labels.json")


class Dataset:
    """With no `dataset`, the `inputs` stand in, without labels. `folders` are the classes, if folders name them."""

    def __init__(self, model: Model, entry: Entry, settings: Settings) -> None:
        self._model, self._entry, self._settings = model, entry, settings
        if not (settings.dataset or settings.inputs):
            raise GateError("`metrics` and `snr` need samples to be measured on: name a `dataset`")
        files = sample_files(settings.dataset or settings.inputs, settings)
        self.has_boxes = bool(settings.dataset) and self._wants_boxes()
        if self.has_boxes:  # a detector's labels often lie among its photos
            files = list(filter(is_photo, files)) or files
        self._files, self._paths = files, {file.name: file.path for file in files}
        self._groups = list(group_files(files, entry.inputs))
        self._is_unlabelled = not settings.dataset or settings.labels.keyword == "none"
        self.folders: list[str] = []
        self._label_files: LabelFile | Sidecars | CocoLabels | YoloLabels | None = None
        self.has_labels = False
        if not self._is_unlabelled:
            self._find_labels()

    def cases(self, snr_db: float | None) -> Iterator[Case]:
        settings = self._settings
        reading = Reading(self._entry.inputs, settings, self._model, snr_db)
        sequences = Sequences(self._entry, settings)
        for group in self._groups:
            yield from group_cases(group, sequences, reading)

    def labelled(self, answers: Iterator[Answer]) -> Iterator[Answer]:
        answers = (replace(answer, path=self._paths.get(answer.file, "")) for answer in answers)
        if self._is_unlabelled:
            yield from (replace(answer, label=None) for answer in answers)
            return
        for answer in self._label_files.attach(answers) if self._label_files else answers:
            if self.folders:
                folder = self._folder(answer.file)
                answer = replace(answer, label=Label(f"the folder of {answer.file}", folder))
            if (answer.label is not None) != self.has_labels:
                has = "no" if self.has_labels else "a"
                raise GateError(f"'{answer.name}' has {has} label, unlike the dataset's first sample")
            yield answer

    def box_classes(self) -> ClassNames:
        """Returns the names that the labelled boxes have, which takes no run of the model."""
        labels = self._label_files
        if not isinstance(labels, CocoLabels | YoloLabels):
            return ClassNames([], "the labels")
        names = {box.category for box in labels.boxes() if isinstance(box.category, str)}
        return ClassNames(sorted(names), labels.origin)

    def _wants_boxes(self) -> bool:
        if metrics := self._settings.metrics:
            return not metrics.keys().isdisjoint(BOX_METRICS)
        return find_detector(self._model, self._entry, self._settings) is not None

    def _find_labels(self) -> None:
        """Looks where the config says, or else in the samples' files, in a file beside them, or at their folders."""
        labels, names = self._settings.labels, [group.name for group in self._groups]
        if self.has_boxes:
            self._label_files = find_box_labels(self._files, self._settings)
            self.has_labels = self._label_files is not None
            return
        first = next(self.cases(None))
        self.has_labels = True
        if labels.column is not None or labels.array is not None:
            if first.label is None:
                place = f"column '{labels.column}'" if labels.array is None else f"array '{labels.array}'"
                raise GateError(f"the dataset's {first.file} has no {place} of labels beside the model's inputs")
        elif labels.path:
            self._read_labels(labels.path, names)
        elif labels.keyword == "folders":
            if loose := [name for name in names if not self._folder(name)]:
                raise GateError(f"`labels: folders` needs each sample in a folder, unlike {some(loose, 3)}")
            self.folders = sorted(set(map(self._folder, names)))
        elif first.label is None:
            self._guess_labels(names)

    def _guess_labels(self, names: list[str]) -> None:
        folders = sorted(set(map(self._folder, names)))
        has_folders = len(self._settings.dataset) == 1 and len(folders) > 1
        # Beside a folder for each class, labels.txt is the list of their names.
        candidates = _LABEL_FILES if has_folders else (*_LABEL_FILES, "labels.txt")
        paths = [os.path.join(source, name) for source in self._settings.dataset[:1] for name in candidates]
        if path := next((it for it in paths if os.path.isfile(it) and it != self._settings.class_names), None):
            self._read_labels(path, names)
        elif has_folders and "" in folders:
            loose = some((name for name in names if not self._folder(name)), 3)
            raise GateError(f"the dataset has folders, which may be classes, but {loose} is in none: set `labels`")
        elif has_folders:
            self.folders = folders
        else:
            self.has_labels = False

    def _read_labels(self, path: str, names: list[str]) -> None:
        if self._settings.sequences == "folder" and sequence_output(self._settings) != "each":
            names = list(dict.fromkeys(name.rpartition("/")[0] or name for name in names))
        if os.path.isfile(path):
            self._label_files = LabelFile(path, names, self._settings)
        elif os.path.isdir(path) or any(character in path for character in "*?["):
            self._label_files = Sidecars(path, self._settings)
        else:
            raise GateError(f"the labels {display_path(path)} do not exist")

    def _folder(self, name: str) -> str:
        """Returns the folder that holds the sample, or the sequence if that is a folder itself."""
        parts = name.split("/")[: -2 if self._settings.sequences == "folder" else -1]
        return parts[-1] if parts else ""

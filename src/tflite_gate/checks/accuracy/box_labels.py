"""The labelled boxes of a detector's dataset, from COCO's JSON or from YOLO's text files."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import isclose, isfinite
from pathlib import Path
from typing import Any

from tflite_gate.checks.accuracy.answers import Answer
from tflite_gate.checks.accuracy.labels import keys_of, known_name, load_json, name_key, reading_labels, spellings
from tflite_gate.core.errors import GateError
from tflite_gate.core.paths import display_path
from tflite_gate.core.units import count
from tflite_gate.data.case import Label, LabelledBox, Misfit
from tflite_gate.data.class_names import read_names
from tflite_gate.data.files import File, find_files
from tflite_gate.data.formats import is_photo
from tflite_gate.data.tables import read_lines
from tflite_gate.project.settings import Settings

_COCO_FILES = ("_annotations.coco.json", "annotations.json", "instances.json", "labels.json")
_NAME_FILES = ("classes.txt", "data.yaml", "dataset.yaml", "obj.names")
_NAMES_KEY = re.compile(rb"^names *:", re.MULTILINE)
# A box may reach a little past the photo's edge, but a label in pixels goes far beyond.
_LARGEST_SHARE = 1.5


def find_box_labels(files: Sequence[File], settings: Settings) -> CocoLabels | YoloLabels | None:
    """Looks where the config says, or else where COCO and YOLO exports keep their labels."""
    path = settings.labels.path or _usual_place(files, settings.dataset[0])
    if path is None:
        return None
    if path.lower().endswith(".json"):
        return CocoLabels(path, files, settings)
    if not os.path.isdir(path):
        raise GateError(f"the labels {display_path(path)} must be a COCO .json file, or a folder of YOLO's .txt files")
    return YoloLabels(path, files, settings)


def _usual_place(files: Sequence[File], source: str) -> str | None:
    folder = Path(source) if os.path.isdir(source) else Path(files[0].path).parent
    if coco := next((folder / name for name in _COCO_FILES if (folder / name).is_file()), None):
        return str(coco)
    # Ultralytics finds a photo's label by putting `labels` for the last `images` in its path.
    before, found, after = f"{Path(files[0].path).parent}{os.sep}".rpartition(f"{os.sep}images{os.sep}")
    if found and os.path.isdir(beside := os.path.join(before, "labels")):
        own = os.path.join(beside, after).rstrip(os.sep)
        return own if os.path.isdir(own) and folder == Path(files[0].path).parent else beside
    return str(folder) if any(Path(it.path).with_suffix(".txt").is_file() for it in files if is_photo(it)) else None


class CocoLabels:
    def __init__(self, path: str, files: Sequence[File], settings: Settings) -> None:
        self.origin, self._boxes = display_path(path), defaultdict[Any, list[LabelledBox]](list)
        with reading_labels(path):
            document: Any = load_json(path, settings.encoding)
            try:
                self._read(document, {key for file in files for key in spellings(file.name)})
            except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
                problem = f"it lacks {error}" if isinstance(error, KeyError) else error
                raise Misfit(
                    f"it is not COCO's JSON, with `images`, `categories` and `annotations`: {problem}"
                ) from None

    def _read(self, document: Any, known: set[str]) -> None:
        names = {category["id"]: str(category["name"]) for category in document["categories"]}
        images = {image["id"]: image for image in document["images"]}
        self._images: dict[str, tuple[Any, float]] = {}
        for image in images.values():
            written = name_key(image["file_name"].replace("\\", "/"))
            if (key := known_name(written, known)) and (key == written or key not in self._images):
                self._images[key] = image["id"], float(image["width"]) / float(image["height"])
        for number, annotation in enumerate(document["annotations"]):
            if annotation["image_id"] not in images or annotation["category_id"] not in names:
                raise Misfit(f"annotation {number} names an image or a category that the file does not list")
            image, (left, top, width, height) = images[annotation["image_id"]], map(float, annotation["bbox"])
            across, down = float(image["width"]), float(image["height"])
            if not isfinite(left + top + width + height):
                raise Misfit(f"annotation {number} has a box that is not four numbers")
            sides = left / across, top / down, (left + width) / across, (top + height) / down
            is_crowd = bool(float(annotation.get("iscrowd") or 0))
            self._boxes[image["id"]].append(LabelledBox(names[annotation["category_id"]], *sides, is_crowd))

    def boxes(self) -> Iterator[LabelledBox]:
        return (box for image, _ in self._images.values() for box in self._boxes[image])

    def attach(self, answers: Iterator[Answer]) -> Iterator[Answer]:
        owners: dict[Any, str] = {}
        for answer in answers:
            found = next((self._images[key] for key in keys_of(answer) if key in self._images), None)
            if found is None:
                raise GateError(f"{self.origin} does not list the image '{answer.name}'")
            if (owner := owners.setdefault(found[0], answer.file)) != answer.file:
                raise GateError(f"'{owner}' and '{answer.file}' both fit one image of {self.origin}")
            self._check_proportions(answer, found[1])
            yield replace(answer, label=Label(f"{self.origin}, '{answer.name}'", boxes=self._boxes[found[0]]))

    def _check_proportions(self, answer: Answer, listed: float) -> None:
        """A photo may have been scaled since it was labelled, but not turned or cropped."""
        if not is_photo(File(answer.file, answer.path)):
            return
        from tflite_gate.data.formats.images import size_and_orientation

        (width, height), orientation = size_and_orientation(answer.path)
        if not isclose(width / height, listed, rel_tol=0.05):
            why = "its EXIF orientation turns it" if orientation > 4 else "was it cropped or turned?"
            raise GateError(f"'{answer.name}' is {width}x{height}, but {self.origin} gives it other proportions: {why}")


class YoloLabels:
    """A photo with no file of its own shows none of the classes, as in Ultralytics."""

    def __init__(self, folder: str, files: Sequence[File], settings: Settings) -> None:
        self._encoding = settings.encoding
        self._paths = _pair_with_samples(folder, files)
        if not self._paths:
            raise GateError(f"the labels {display_path(folder)} hold no .txt file with the name of a sample")
        names = settings.labels.names or _find_names(Path(folder))
        self._names = read_names(names, settings.encoding) if names else None
        self._offset = settings.labels.offset
        self.origin = self._names.origin if self._names else display_path(folder)

    def boxes(self) -> Iterator[LabelledBox]:
        return (box for path in self._paths.values() for box in self._read(path))

    def attach(self, answers: Iterator[Answer]) -> Iterator[Answer]:
        for answer in answers:
            path = self._paths.get(answer.file)
            yield replace(answer, label=Label(display_path(path) if path else answer.name, boxes=self._read(path)))

    def _read(self, path: str | None) -> list[LabelledBox]:
        if path is None or not os.path.getsize(path):
            return []
        with reading_labels(path):
            lines = enumerate(read_lines(path, self._encoding), 1)
            return [self._box(line.split(), number) for number, line in lines if line.strip()]

    def _box(self, cells: list[str], line: int) -> LabelledBox:
        """A line holds a class, and then a centre and a size, or the corners of a polygon."""
        try:
            number, *values = map(float, cells)
        except ValueError:
            number, values = -1.0, []
        if not number.is_integer() or number < 0 or len(values) < 4 or len(values) % 2:
            raise Misfit(f"line {line} is not `CLASS X Y WIDTH HEIGHT`")
        if not all(abs(value) <= _LARGEST_SHARE for value in values):
            raise Misfit(f"line {line} has values over 1, but YOLO's are shares of the photo's sides")
        if self._names and number >= len(self._names.names):
            known = count(len(self._names.names), "name")
            raise Misfit(f"line {line} has class {number:g}, but {self._names.origin} has only {known}")
        category = self._names.name(int(number)) if self._names else int(number) + self._offset
        if len(values) > 4:
            return LabelledBox(category, min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]))
        x, y, width, height = values
        return LabelledBox(category, x - width / 2, y - height / 2, x + width / 2, y + height / 2)


def _pair_with_samples(folder: str, files: Sequence[File]) -> dict[str, str]:
    """Returns each sample's label file: at the same place in the folder or its split, or else by its name."""
    labels = {os.path.splitext(name_key(it.name))[0]: it.path for it in find_files(folder) if it.suffix == ".txt"}
    samples = {file.name: os.path.splitext(name_key(file.name))[0] for file in files}
    above = Path(files[0].path).parts[: -len(files[0].name.split("/"))]
    for split in ("/".join((*above[start:], "")) for start in range(len(above), 0, -1)):
        if paired := {name: labels[split + key] for name, key in samples.items() if split + key in labels}:
            return paired
    label_stems, sample_stems = (Counter(map(os.path.basename, keys)) for keys in (labels, samples.values()))
    if shared := [stem for stem in sample_stems if label_stems[stem] * sample_stems[stem] > 1]:
        raise GateError(
            f"several samples or labels are called '{shared[0]}': lay out {display_path(folder)} as the photos are"
        )
    by_stem = {os.path.basename(key): path for key, path in labels.items()}
    return {name: by_stem[stem] for name, key in samples.items() if (stem := os.path.basename(key)) in by_stem}


def _find_names(folder: Path) -> str | None:
    """Ultralytics' YAML file may have any name, so one counts if it is the only one that lists names."""
    for place in (folder, *folder.parents[:2]):
        found = [place / name for name in _NAME_FILES if (place / name).is_file()][:1]
        if len(found := found or [it for it in place.glob("[!.]*.y*ml") if _NAMES_KEY.search(it.read_bytes())]) == 1:
            return str(found[0])
    return None

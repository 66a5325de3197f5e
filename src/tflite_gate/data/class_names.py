"""The names of an output's classes, from the config or from the model's metadata."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from io import BytesIO
from unicodedata import normalize

from tflite_gate.core.errors import GateError
from tflite_gate.core.paths import display_path
from tflite_gate.core.text import UnreadableText, text_lines
from tflite_gate.data.case import Misfit, output_metadata
from tflite_gate.data.formats import opening
from tflite_gate.data.tables import read_lines
from tflite_gate.model.graph import Model
from tflite_gate.model.metadata import attachments, class_list, read_attachment
from tflite_gate.model.ports import Entry, Port
from tflite_gate.model.ultralytics import listed_names, read_export
from tflite_gate.project.settings import Settings

_METADATA = "the model's metadata"
_BACKGROUNDS = ("", "???", "background", "bg", "n/a", "none", "unlabeled")
_FIELD = re.compile(r"""(\w+)\s*:\s*(?:"([^"]*)"|'([^']*)'|(\d+))""")


class ClassNames:
    def __init__(self, names: Sequence[str], origin: str) -> None:
        self.names, self.origin = list(names), origin
        self._indices: defaultdict[str, list[int]] = defaultdict(list)
        for index, name in enumerate(self.names):
            self._indices[_plain(name)].append(index)
        # ImageNet's names are lists of synonyms, such as "tench, Tinca tinca".
        for index, name in enumerate(self.names):
            for synonym in name.split(",") if "," in name else ():
                self._indices.setdefault(_plain(synonym), [index])

    def name(self, index: int) -> str:
        return self.names[index] if 0 <= index < len(self.names) and self.names[index] else str(index)

    def indices(self, name: str) -> list[int]:
        """Several classes may have one name."""
        found = self._indices.get(_plain(name), [])
        return [index for index in found if self.names[index] == name] or found


def class_names(model: Model, port: Port, settings: Settings, classes: int | None) -> ClassNames:
    """Reads the names from the config, or else from the metadata. `classes` is how many there must be, if known."""
    if not settings.class_names:
        names = _from_metadata(model, [port])
        return ClassNames(names if classes in (None, len(names)) else [], _METADATA)
    return _counted(_from_config(settings, classes), classes, f"output '{port.name}'")


def box_class_names(model: Model, entry: Entry, settings: Settings, classes: int | None) -> ClassNames:
    """Reads a detector's names. A label map may start with a background, which the outputs do not count."""
    if settings.class_names:
        found = _from_config(settings, classes)
    else:
        found = ClassNames(_from_metadata(model, entry.outputs), _METADATA)
    names = found.names
    if classes and len(names) == classes + 1 and _plain(names[0]) in _BACKGROUNDS:
        found = ClassNames(names[1:], found.origin)
    # Model Maker's detectors keep the 90 classes of COCO, whatever they were trained on.
    is_short = not settings.class_names and len(names) < (classes or 0)
    return found if is_short else _counted(found, classes, "the detector")


def read_names(path: str, encoding: str | None, classes: int | None = None) -> ClassNames:
    """Reads a list with a name on each line, Ultralytics' YAML, or a label map of TensorFlow's Object Detection API."""
    origin = display_path(path)
    try:
        with opening(path):
            lines = list(read_lines(path, encoding))
            if path.lower().endswith((".yaml", ".yml")):
                return ClassNames(_from_yaml("\n".join(lines)), origin)
            is_label_map = path.lower().endswith(".pbtxt")
            return ClassNames(_from_label_map(lines, classes) if is_label_map else class_list(lines, classes), origin)
    except Misfit as misfit:
        raise GateError(f"the class names {origin}: {misfit}") from None


def _from_config(settings: Settings, classes: int | None) -> ClassNames:
    if isinstance(settings.class_names, str):
        return read_names(settings.class_names, settings.encoding, classes)
    return ClassNames(settings.class_names, "`class_names`")


def _counted(found: ClassNames, classes: int | None, owner: str) -> ClassNames:
    names = found.names
    if classes not in (None, len(names)):
        raise GateError(
            f"{found.origin} names {len(names):,} classes, from '{''.join(names[:1])}' to '{''.join(names[-1:])}', but "
            f"{owner} has {classes:,}: give one name for each, in order, and no title"
        )
    return found


def _from_metadata(model: Model, ports: Sequence[Port]) -> list[str]:
    if export := read_export(model):
        return export.names
    files, archive = [file for port in ports for file in output_metadata(model, port).label_files], attachments(model)
    if not files or archive is None:
        return []
    try:
        return class_list(text_lines(BytesIO(read_attachment(archive, files[0]) or b""), None), None)
    except UnreadableText:
        return []


def _from_yaml(text: str) -> list[str]:
    import yaml

    try:
        document = yaml.load(text, yaml.BaseLoader)  # which keeps names such as `no` and `010` as they are written
    except yaml.YAMLError as error:
        raise Misfit(f"it is not valid YAML: {' '.join(str(error).split())}") from None
    return listed_names(document.get("names") if isinstance(document, dict) else None)


def _from_label_map(lines: list[str], classes: int | None) -> list[str]:
    """The ids count from 1, may have gaps, and may end before the model's classes do."""
    names = {}
    for item in re.split(r"\bitem\s*:?\s*\{", "\n".join(it for it in lines if not it.lstrip().startswith("#")))[1:]:
        # The fields of an item's keypoints follow its own, so the first of each is the one.
        fields = {key: "".join(value) for key, *value in reversed(_FIELD.findall(item))}
        if fields.get("id", "").isdecimal() and int(fields["id"]):
            names[int(fields["id"]) - 1] = fields.get("display_name") or fields.get("name", "")
    if not names:
        raise Misfit("it holds no `item` with an `id` from 1")
    listed = listed_names(names)
    return listed + [""] * ((classes or 0) - len(listed))


def _plain(name: str) -> str:
    return " ".join(re.split(r"[\s_,]+", normalize("NFKC", name).casefold())).strip()

"""Lists of class names, in a file or in a model. This module needs no numpy, because the static tier reads them too."""

from __future__ import annotations

import re
from collections.abc import Sequence
from io import BytesIO

from tflite_gate.core.errors import GateError
from tflite_gate.core.files import map_file
from tflite_gate.core.paths import display_path
from tflite_gate.core.text import UnreadableText, text_lines
from tflite_gate.model.graph import Model
from tflite_gate.model.metadata import DamagedMetadata, attachments, class_list, read_attachment, read_metadata
from tflite_gate.model.ultralytics import listed_names, read_export
from tflite_gate.project.document import load_plain
from tflite_gate.project.settings import Settings

_FIELD = re.compile(r"""\b(\w+)\s*:\s*(?:"([^"]*)"|'([^']*)'|(\d+))""")


def listed_classes(model: Model, settings: Settings) -> dict[str, list[str]]:
    """Returns every list of names that an app may use, under the place that it comes from."""
    try:
        metadata = read_metadata(model)
    except DamagedMetadata:
        metadata = None
    label_files = [output.label_files for output in metadata.outputs if output.label_files] if metadata else []
    lists = {"the config": _configured_names(settings)}
    for n, files in enumerate(label_files or [[]], 1):
        lists["the metadata" if n == 1 else f"list {n} of the metadata"] = attached_names(model, files)
    return {origin: names for origin, names in lists.items() if names}


def attached_names(model: Model, label_files: Sequence[str]) -> list[str]:
    """Returns the names that Ultralytics put in the model, or else those in the first of its label files."""
    if export := read_export(model):
        return export.names
    if not label_files or (archive := attachments(model)) is None:
        return []
    try:
        return class_list(text_lines(BytesIO(read_attachment(archive, label_files[0]) or b""), None), None)
    except UnreadableText:
        return []


def parse_names(path: str, lines: list[str], classes: int | None) -> list[str]:
    """Parses a name on each line, Ultralytics' YAML, or an Object Detection API label map. Raises ValueError."""
    if path.lower().endswith((".yaml", ".yml")):
        return _from_yaml("\n".join(lines))
    return _from_label_map(lines, classes) if path.lower().endswith(".pbtxt") else class_list(lines, classes)


def _configured_names(settings: Settings) -> list[str]:
    if not isinstance(path := settings.class_names, str):
        return list(path or ())
    try:
        return parse_names(path, list(text_lines(BytesIO(map_file(path)), settings.encoding)), None)
    except (GateError, ValueError) as error:
        raise GateError(f"the class names {display_path(path)}: {error}") from None


def _from_yaml(text: str) -> list[str]:
    document = load_plain(text)
    return listed_names(document.get("names") if isinstance(document, dict) else None)


def _from_label_map(lines: list[str], classes: int | None) -> list[str]:
    """The ids count from 1, may have gaps, and may end before the model's classes do."""
    names = {}
    for item in re.split(r"\bitem\s*(?::\s*)?\{", "\n".join(it for it in lines if not it.lstrip().startswith("#")))[1:]:
        # The fields of an item's keypoints follow its own, so the first of each is the one.
        fields = {key: "".join(value) for key, *value in reversed(_FIELD.findall(item))}
        if fields.get("id", "").isdecimal() and int(fields["id"]):
            names[int(fields["id"]) - 1] = fields.get("display_name") or fields.get("name", "")
    if not names:
        raise ValueError("it holds no `item` with an `id` from 1")
    listed = listed_names(names)
    return listed + [""] * ((classes or 0) - len(listed))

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
from tflite_gate.model.ports import Port
from tflite_gate.project.settings import Settings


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
        names = _from_metadata(model, port)
        return ClassNames(names if classes in (None, len(names)) else [], "the model's metadata")
    if isinstance(settings.class_names, str):
        origin = display_path(settings.class_names)
        try:
            with opening(settings.class_names):
                names = class_list(read_lines(settings.class_names, settings.encoding), classes)
        except Misfit as misfit:
            raise GateError(f"the class names {origin}: {misfit}") from None
    else:
        origin, names = "`class_names`", list(settings.class_names)
    if classes not in (None, len(names)):
        raise GateError(
            f"{origin} names {len(names):,} classes, from '{''.join(names[:1])}' to '{''.join(names[-1:])}', but "
            f"output '{port.name}' has {classes:,}: give one name for each, in order, and no title"
        )
    return ClassNames(names, origin)


def _from_metadata(model: Model, port: Port) -> list[str]:
    files, archive = output_metadata(model, port).label_files, attachments(model)
    if not files or archive is None:
        return []
    try:
        return class_list(text_lines(BytesIO(read_attachment(archive, files[0]) or b""), None), None)
    except UnreadableText:
        return []


def _plain(name: str) -> str:
    return " ".join(re.split(r"[\s_,]+", normalize("NFKC", name).casefold())).strip()

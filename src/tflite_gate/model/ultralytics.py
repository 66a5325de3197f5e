"""What Ultralytics' exporters say about a model, in a file that they append to it."""

from __future__ import annotations

from tflite_gate.core.records import Record
from tflite_gate.model.metadata import attachments, read_attachment

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.model.graph import Model

# Today's is JSON. Those of earlier releases, and of YOLOv5, are a printed dict.
_FILES = ("metadata.json", "temp_meta.txt", "meta.txt")
_TASKS_WITH_BOXES = ("detect", "segment", "pose")
_MOST_CLASSES = 1_000_000


class Export(Record):
    """YOLOv5 names no `task`. A model that `has_nms` has it appended, and one that `is_end_to_end` needs none."""

    names: list[str]
    task: str | None
    has_nms: bool
    is_end_to_end: bool
    is_yolo: bool

    @property
    def may_have_boxes(self) -> bool:
        return self.is_yolo and self.task in (None, *_TASKS_WITH_BOXES)


def read_export(model: Model) -> Export | None:
    """Returns None if Ultralytics did not export the model, or its description cannot be read."""
    archive = attachments(model)
    name = next((name for name in _FILES if archive and name in archive.NameToInfo), None)
    if archive is None or name is None:
        return None
    import ast
    import json

    try:
        text = (read_attachment(archive, name) or b"").decode(errors="replace")
        fields = json.loads(text) if name.endswith(".json") else ast.literal_eval(text)
        if "stride" not in fields:
            return None
        is_detr = "detr" in f"{fields.get('head')} {fields.get('description')}".casefold()
        has_nms = bool(fields.get("args", {}).get("nms"))
        names = listed_names(fields["names"])
        return Export(names, fields.get("task"), has_nms, bool(fields.get("end2end")), not is_detr)
    except (AttributeError, LookupError, RecursionError, SyntaxError, TypeError, ValueError):
        return None


def listed_names(names: object) -> list[str]:
    """Reads Ultralytics' `names`, which is a list or a mapping from the classes' numbers. Raises ValueError."""
    if isinstance(names, list):
        return list(map(str, names))
    if not isinstance(names, dict) or not all(str(it).isdecimal() and int(it) < _MOST_CLASSES for it in names):
        raise ValueError("its `names` must be a list, or a mapping from the classes' numbers to their names")
    numbered = {int(number): str(name) for number, name in names.items()}
    return [numbered.get(number, "") for number in range(max(numbered, default=-1) + 1)]

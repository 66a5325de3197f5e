"""Models as they lie on disk."""

from __future__ import annotations

from tflite_gate.core.errors import GateError
from tflite_gate.core.files import map_file
from tflite_gate.core.findings import Finding, Skipped
from tflite_gate.core.records import Record
from tflite_gate.model.faults import ModelError, is_lfs_pointer
from tflite_gate.model.reader import parse

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.model.c.arrays import CArray
    from tflite_gate.model.graph import Model

C_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".ino", ".inc")


class StoredModel(Record):
    """One model's bytes. `member` tells apart several in one file.

    `findings` and `skipped` are about the way it is stored. `path` is set if a runtime can open that file as it
    is, and `array` if the model is in a C source.
    """

    data: memoryview
    path: str | None = None
    member: str | None = None
    findings: list[Finding] = []
    skipped: list[Skipped] = []
    array: CArray | None = None

    def parse(self) -> Model:
        """Parses the bytes on the first call. Raises ModelError."""
        if not hasattr(self, "_model"):
            self._model = self.array.parse() if self.array else parse(self.data)
        return self._model


def is_tflite(path: str) -> bool:
    return path.lower().endswith(".tflite")


def may_be_model(path: str) -> bool:
    return is_tflite(path) or is_c_source(path)


def is_c_source(path: str) -> bool:
    return path.lower().endswith(C_SUFFIXES)


def may_hold_models(path: str) -> bool:
    """Tells cheaply whether a C source can hold a model. One that cannot be read may."""
    from tflite_gate.core.text import source_text
    from tflite_gate.model.c.sniff import may_hold_model

    try:
        # Most sources are small, and reading those is quicker than mapping them.
        with open(path, "rb", buffering=0) as file:
            data = file.read()
        return is_lfs_pointer(data[:64]) or may_hold_model(source_text(data))
    except (OSError, GateError):
        return True


def stored_models(path: str) -> list[StoredModel]:
    """Returns a file's models. A C source holds any number, and every other file is taken for one."""
    data = map_file(path)
    if not is_c_source(path) or is_lfs_pointer(bytes(data[:64])):
        return [StoredModel(data, path)]
    from tflite_gate.core.text import source_text
    from tflite_gate.model.c.sniff import may_hold_model

    text = source_text(data)
    if not may_hold_model(text):
        return []
    from tflite_gate.model.c.storage import review_arrays

    return [
        StoredModel(memoryview(array.data), None, member, findings, skipped, array)
        for array, member, findings, skipped in review_arrays(text, path)
    ]


def required_models(path: str) -> list[StoredModel]:
    """Returns the models of a file that must hold at least one. An error names the file."""
    try:
        models = stored_models(path)
    except GateError as error:
        raise GateError(f"{path}: {error}") from None
    if not models:
        raise GateError(f"{path} holds no model")
    return models


def read_model(path: str, name: str) -> Model:
    """Reads a model that is not judged, such as a reference. Any fault is a GateError that starts with `name`."""
    try:
        stored = stored_models(path)
        if len(stored) != 1:
            raise GateError(f"it holds {len(stored)} models, not one")
        return stored[0].parse()
    except (GateError, ModelError) as error:
        raise GateError(f"{name}: {error}") from None

"""Models as they lie on disk."""

from __future__ import annotations

from tflite_gate.core.errors import GateError
from tflite_gate.core.files import map_file
from tflite_gate.core.findings import Finding, Skipped
from tflite_gate.core.records import Record
from tflite_gate.model.faults import ModelError, has_identifier, is_html, is_lfs_pointer
from tflite_gate.model.reader import parse

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.model.c.arrays import CArray
    from tflite_gate.model.graph import Model

# Other tools use the last three as well.
MODEL_SUFFIXES = (".tflite", ".lite", ".tfl", ".task")
C_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".ino", ".inc")

_CONTROL_BYTES = bytes(range(32)).translate(None, b"\t\n\f\r\x1b")
_OTHER_SIGNATURES = (b"\xff\xfe", b"\xfe\xff", b"SQLite format 3")  # the first two start UTF-16 text


class StoredModel(Record):
    """One model's bytes. `member` tells apart several in one file.

    `findings` and `skipped` are about the way it is stored. `path` is set if a runtime can open that file as it
    is, and `array` if the model is in a C source. `fault` says why it could not be taken out of its bundle.
    """

    data: memoryview
    path: str | None = None
    member: str | None = None
    findings: list[Finding] = []
    skipped: list[Skipped] = []
    array: CArray | None = None
    fault: ModelError | None = None

    @property
    def name(self) -> str | None:
        """The name of its array, or its path in a bundle. A model that is a whole file has none."""
        return self.array.name if self.array else self.member

    def parse(self) -> Model:
        """Parses the bytes on the first call. Raises ModelError."""
        if self.fault:
            raise self.fault
        if not hasattr(self, "_model"):
            self._model = self.array.parse() if self.array else parse(self.data)
        return self._model


def is_tflite(path: str) -> bool:
    """Tells whether a name is that of a model or of a bundle of models, and not of a C source."""
    return path.lower().endswith(MODEL_SUFFIXES)


def is_bundle(path: str) -> bool:
    return path.lower().endswith(".task")


def has_shared_suffix(path: str) -> bool:
    """Tells whether the name alone leaves open that the file is another tool's."""
    return path.lower().endswith(MODEL_SUFFIXES[1:])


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


def is_foreign(path: str, content: bytes | memoryview | None = None) -> bool:
    """Tells whether a .lite, .tfl or .task file is plainly another tool's: text, a database, or a zip with no model.

    What a failed download leaves is not: an empty or truncated file, a web page, or a Git LFS pointer.
    """
    if not has_shared_suffix(path):
        return False
    try:
        data = map_file(path) if content is None else memoryview(content)
    except GateError:
        return False
    head = bytes(data[:4096])
    if not head.strip() or has_identifier(head) or is_lfs_pointer(head) or is_html(head):
        return False
    from tflite_gate.model.bundles import bundled_models

    try:
        return not bundled_models(data)
    except ModelError:
        return head.translate(None, _CONTROL_BYTES) == head or head.startswith(_OTHER_SIGNATURES)


def models_in(content: bytes | memoryview, name: str) -> list[StoredModel]:
    """Returns the models in the content of a file that is no C source. There is always one, even if it is faulty."""
    data = memoryview(content)
    # MediaPipe's language models for the web are plain models with the suffix of a bundle.
    if not is_bundle(name) or has_identifier(data):
        return [StoredModel(data)]
    from tflite_gate.model.bundles import bundled_models

    try:
        members = bundled_models(data)
    except ModelError as fault:
        return [StoredModel(data, fault=fault)]
    return [
        StoredModel(data, member=member, fault=it) if isinstance(it, ModelError) else StoredModel(it, member=member)
        for member, it in members
    ] or [StoredModel(data, fault=ModelError("zip", "the bundle holds no model", "Bundle it again with its models."))]


def stored_models(path: str) -> list[StoredModel]:
    """Returns a file's models. A C source or a bundle holds any number, and every other file is taken for one."""
    data = map_file(path)
    if not is_c_source(path) or is_lfs_pointer(bytes(data[:64])):
        return [it if it.member else it.replace(path=path) for it in models_in(data, path)]
    return models_in_source(data, path)


def models_in_source(content: bytes | memoryview, path: str) -> list[StoredModel]:
    """Returns the models in the content of a C source, whose headers lie beside `path`."""
    from tflite_gate.core.text import source_text
    from tflite_gate.model.c.sniff import may_hold_model

    text = source_text(content)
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


def read_model(path: str, name: str, member: str | None = None) -> Model:
    """Reads a model that is not judged, such as a reference. Of several it takes `member`.

    Any fault is a GateError that starts with `name`.
    """
    try:
        stored = stored_models(path)
        stored = [it for it in stored if it.member == member] or stored
        if len(stored) != 1:
            raise GateError(f"it holds {len(stored)} models, not one")
        return stored[0].parse()
    except (GateError, ModelError) as error:
        raise GateError(f"{name}: {error}") from None

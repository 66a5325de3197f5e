"""What a model says about itself: TFLITE_METADATA, the files in its appended zip, and its class names."""

from __future__ import annotations

import re
from collections.abc import Iterable

from tflite_gate.core.records import Record
from tflite_gate.core.units import trimmed
from tflite_gate.model.flatbuffer import FlatBuffer, OutOfBounds, TableType, TooLarge

TYPE_CHECKING = False
if TYPE_CHECKING:
    from zipfile import ZipFile

    from tflite_gate.model.graph import Model

METADATA_NAME = "TFLITE_METADATA"

# The fields that we read, from metadata_schema.fbs of TFLite Support.
_MODEL = TableType("subgraphs:3:* files:6:*")
_SUBGRAPH = TableType("inputs:2:* outputs:3:* files:4:*")
_TENSOR = TableType("name:0:s content:3:* process_units:4:* files:6:*")
_UNION = TableType("type:0:B value:1:*")
_FILE = TableType("name:0:s type:2:b")
_AUDIO = TableType("sample_rate:0:I")
_NORMALIZATION = TableType("mean:0:[f std:1:[f")
_IMAGE_CONTENT, _AUDIO_CONTENT, _NORMALIZATION_UNIT = 2, 4, 1
_AXIS_LABELS, _VALUE_LABELS = 2, 3

ZIP_END = b"PK\x05\x06"
LONGEST_ZIP_END = 22 + 0xFFFF  # with its comment
_MOST_BYTES = 1 << 24

_NUMBERED = re.compile(r"(\d{1,6})[\s,;:]+(\S.*)")
_HEADINGS = ("label", "labels", "class", "classes", "name", "names", "class_name")


class DamagedMetadata(Exception):
    pass


class PortMetadata(Record):
    """The metadata of an input or output. The model takes (value - mean) / std.

    `files` name members of the appended zip, and include `label_files`. `axis_label_files` are the label files with one
    line for each index of an axis, not for each value.
    """

    name: str
    is_image: bool = False
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    sample_rate: int | None = None
    files: list[str] = []
    label_files: list[str] = []
    axis_label_files: list[str] = []


class Metadata(Record):
    """The ports are in the main graph's order. `files` lists every file that is named, also by a port."""

    inputs: list[PortMetadata]
    outputs: list[PortMetadata]
    files: list[str]


def read_metadata(model: Model) -> Metadata | None:
    """Returns None if the model has no TFLITE_METADATA. Raises DamagedMetadata."""
    data = model.metadata.get(METADATA_NAME)
    if data is None:
        return None
    if bytes(data[4:8]) != b"M001":
        raise DamagedMetadata(f"{METADATA_NAME} does not have the identifier M001")
    try:
        return _Reader(data).metadata()
    except OutOfBounds as error:
        raise DamagedMetadata(f"{METADATA_NAME} refers to byte {error.position:,} of its {len(data):,}") from None
    except TooLarge as excess:
        raise DamagedMetadata(f"{METADATA_NAME} {excess}") from None


class _Reader(FlatBuffer):
    def metadata(self) -> Metadata:
        subgraphs, model_files = self.table(self.root(), _MODEL)
        inputs, outputs, graph_files = next(iter(self.tables(subgraphs, _SUBGRAPH)), (0, 0, 0))
        ports = [[self._port(*fields) for fields in self.tables(side, _TENSOR)] for side in (inputs, outputs)]
        files = [self.string(name) for owner in (model_files, graph_files) for name, _ in self.tables(owner, _FILE)]
        return Metadata(ports[0], ports[1], files + [name for side in ports for port in side for name in port.files])

    def _port(self, name: int, content: int, process_units: int, files: int) -> PortMetadata:
        port = PortMetadata(self.string(name))
        kind, properties = self.table(content, _UNION) if content else (0, 0)
        if kind == _IMAGE_CONTENT and properties:
            port.is_image = True
        elif kind == _AUDIO_CONTENT and properties:
            port.sample_rate = self.table(properties, _AUDIO)[0] or None
        for kind, options in self.tables(process_units, _UNION):
            if kind == _NORMALIZATION_UNIT and options:
                port.mean, port.std = (self.numbers(it, "f") for it in self.table(options, _NORMALIZATION))
        for file_name, file_type in self.tables(files, _FILE):
            port.files.append(self.string(file_name))
            if file_type in (_AXIS_LABELS, _VALUE_LABELS):
                port.label_files.append(port.files[-1])
            if file_type == _AXIS_LABELS:
                port.axis_label_files.append(port.files[-1])
        return port


def attachments(model: Model) -> ZipFile | None:
    """Opens the appended zip, or returns None if there is none that can be read."""
    if ZIP_END not in bytes(model.data[-LONGEST_ZIP_END:]):
        return None
    from zipfile import BadZipFile, ZipFile

    try:
        return ZipFile(_ViewFile(model.data))
    except (BadZipFile, NotImplementedError, OSError, ValueError):
        return None


def read_attachment(archive: ZipFile, name: str) -> bytes | None:
    """Returns a member's content, or None if it is missing, damaged, or larger than any list of labels."""
    import zlib
    from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile

    try:
        # zipfile unpacks the other methods whole, however little is asked for.
        if archive.getinfo(name).compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            return None
        with archive.open(name) as file:
            content = file.read(_MOST_BYTES + 1)
    except (BadZipFile, EOFError, KeyError, OSError, RuntimeError, ValueError, zlib.error):
        return None
    return content if len(content) <= _MOST_BYTES else None


class _ViewFile:
    """A read-only file over a memoryview for zipfile. BytesIO would copy the whole model."""

    def __init__(self, data: memoryview) -> None:
        self._data = data
        self._position = 0

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = 0) -> int:
        position = offset + (0, self._position, len(self._data))[whence]
        if position < 0:
            raise OSError("seek before the start")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        chunk = bytes(self._data[self._position : None if size < 0 else self._position + size])
        self._position += len(chunk)
        return chunk


def class_list(text: Iterable[str], classes: int | None) -> list[str]:
    """Parses a list of class names: one on each line, with or without its number before it."""
    lines = list(map(_unquoted, text))
    # Some lists leave a line empty for a class that has no name.
    while lines and not lines[-1]:
        lines.pop()
    if len(lines) != classes:
        lines = [line for line in lines if line and not re.fullmatch("sep=.", line)]
    if lines and lines[0].casefold() in _HEADINGS and len(lines) != classes:
        del lines[0]
    numbered = {int(match[1]): _unquoted(match[2]) for line in lines if (match := _NUMBERED.fullmatch(line))}
    if not numbered or len(numbered) < len(lines):
        return lines
    first = 1 if min(numbered) == 1 and max(numbered) == classes else 0
    return [numbered.get(index, "") for index in range(first, max(numbered) + 1)]


def _unquoted(line: str) -> str:
    """Strips quotes and separators, unless the line is a lone space or separator, which a vocabulary may hold."""
    name = line if line in (" ", ",", ";") else trimmed(trimmed(line).rstrip(",;"))
    return trimmed(name[1:-1].replace('""', '"')) if len(name) > 1 and name[0] == name[-1] == '"' else name

"""Sets one entry of a model's metadata, and leaves every other byte's meaning as it is.

Unpacking and packing would drop the fields of a newer schema, and move the weights. But FlatBuffers point forward
only, so a new root can stand before the old file and refer to all that is in it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from struct import error as StructError
from struct import pack, unpack_from
from typing import IO, Any

from tflite_gate.core.errors import GateError, needs_extra
from tflite_gate.model.flatbuffer import FlatBuffer, TableType
from tflite_gate.model.graph import Model
from tflite_gate.model.metadata import attachments
from tflite_gate.model.schema import TABLES

try:
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema
except ImportError:
    raise needs_extra("writing into a model", "sim") from None

ALIGNMENT = 64  # the schema asks for 16, and XNNPACK likes 64

_ROOT = TableType(TABLES["Model"])
_OPERATORS = TableType(TABLES["SubGraph"], "operators")
_METADATA = TableType(TABLES["Metadata"])
_DATA = TableType(TABLES["Buffer"], "data")
(_BUFFER_OFFSET,) = TableType(TABLES["Buffer"], "offset").slots
(_OPTIONS_OFFSET,) = TableType(TABLES["Operator"], "large_custom_options_offset").slots

_END, _END_64, _LOCATOR, _ENTRY = b"PK\x05\x06", b"PK\x06\x06", b"PK\x06\x07", b"PK\x01\x02"
_LONGEST_END, _LOCATOR_SIZE, _END_64_SIZE, _ENTRY_SIZE = 22 + 0xFFFF, 20, 56, 46
_IS_IN_ZIP64 = 0xFFFFFFFF
_ZIP64_FIELD = 1


@dataclass(frozen=True)
class Edit:
    """`prefix` goes before the old file, and `patches` over it, by their old positions."""

    prefix: bytes
    patches: dict[int, bytes]

    def write(self, data: memoryview, file: IO[bytes]) -> None:
        file.write(self.prefix)
        file.write(data)
        for position, content in self.patches.items():
            file.seek(len(self.prefix) + position)
            file.write(content)


def set_entry(model: Model, name: str, content: bytes) -> Edit:
    """An entry of that name is replaced: in place if it has the same size, so that the file does not grow."""
    old = _OldFile(model.data)
    used = [tensor.buffer for _, tensor in model.tensors()] + [index for _, _, index in old.entries]
    own = [index for _, entry, index in old.entries if entry == name]
    if len(own) == 1 == used.count(own[0]) and len(model.buffers[own[0]]) == len(content):
        (vector,) = old.table(old.buffers[own[0]], _DATA)
        start = old.number(old.buffers[own[0]], _BUFFER_OFFSET) if own[0] in model.outside_buffers else vector + 4
        return Edit(b"", {start: content})
    prefix = _new_root(old, name, content)
    try:
        offsets = [*old.file_offsets(), *zip_offsets(model)]
        return Edit(prefix, {at: pack(form, unpack_from(form, old.data, at)[0] + len(prefix)) for at, form in offsets})
    except StructError:
        raise GateError("the appended zip cannot be moved: its offsets would pass 4 GiB") from None


class _OldFile(FlatBuffer):
    def __init__(self, data: memoryview) -> None:
        super().__init__(data)
        self.fields = dict(zip(_ROOT.names, self.table(self.root(), _ROOT), strict=True))
        if any(self._slots(self.root())[max(_ROOT.slots) + 1 :]):
            raise GateError("it has parts that this version's schema does not know; update tflite-gate")
        self.buffers = self.positions(self.fields["buffers"])
        tables = [(at, *self.table(at, _METADATA)) for at in self.positions(self.fields["metadata"])]
        self.entries = [(at, self.string(name), index) for at, name, index in tables]

    def positions(self, vector: int) -> list[int]:
        return [vector + 4 * n + offset for n, offset in enumerate(self.vector(vector, "I"), 1)]

    def number(self, table: int, slot: int) -> int:
        offset = sum(self._slots(table)[slot : slot + 1])
        return offset and int(unpack_from("<Q", self.data, table + offset)[0])

    def file_offsets(self) -> Iterator[tuple[int, str]]:
        """Of what is stored after the flatbuffer. These alone count from the start of the file."""
        graphs = self.tables(self.fields["subgraphs"], _OPERATORS)
        operators = [operator for (vector,) in graphs for operator in self.positions(vector)]
        for tables, slot in ((self.buffers, _BUFFER_OFFSET), (operators, _OPTIONS_OFFSET)):
            yield from ((at + self._slots(at)[slot], "<Q") for at in tables if self.number(at, slot) > 1)

    def _slots(self, table: int) -> Sequence[int]:
        vtable = table - unpack_from("<i", self.data, table)[0]
        return unpack_from(f"<{max(unpack_from('<H', self.data, vtable)[0] - 4, 0) // 2}H", self.data, vtable + 4)


def _new_root(old: _OldFile, name: str, content: bytes) -> bytes:
    """The builder counts back from its end, where the old file begins, so an old position is a negative offset."""
    builder = flatbuffers.Builder(1024)
    # Buffer 0 must be the empty one.
    buffers = [-position for position in old.buffers] or [schema.BufferT().Pack(builder)]
    builder.Prep(ALIGNMENT, len(content))  # which also pads the whole to a multiple of that
    data = builder.CreateByteVector(content)
    schema.BufferStart(builder)
    schema.BufferAddData(builder, data)
    buffers.append(schema.BufferEnd(builder))
    entry = schema.MetadataT()
    entry.name, entry.buffer = name, len(buffers) - 1
    entries = [*(-position for position, other, _ in old.entries if other != name), entry.Pack(builder)]

    offsets = {field: -position for field, position in old.fields.items() if field != "version"}
    offsets |= {"buffers": _tables(builder, buffers), "metadata": _tables(builder, entries)}
    builder.StartObject(max(_ROOT.slots) + 1)
    schema.ModelAddVersion(builder, old.fields["version"])
    for field, offset in offsets.items():
        builder.PrependUOffsetTRelativeSlot(_ROOT.slots[_ROOT.names.index(field)], offset, 0)
    builder.Finish(builder.EndObject(), b"TFL3")
    return bytes(builder.Output())


def _tables(builder: Any, offsets: list[int]) -> int:
    builder.StartVector(4, len(offsets), 4)
    for offset in reversed(offsets):
        builder.PrependUOffsetTRelative(offset)
    return int(builder.EndVector())


def zip_offsets(model: Model) -> Iterator[tuple[int, str]]:
    """The position and struct format of each offset that counts from the start of the file.

    The metadata tools write such offsets. A zip that was simply concatenated counts from its own start, and has none.
    """
    data = model.data
    if attachments(model) is None:
        return
    tail = max(len(data) - _LONGEST_END, 0)
    directory_end = end = tail + bytes(data[tail:]).rindex(_END)
    size, start = unpack_from("<II", data, end + 12)
    offsets = [] if start == _IS_IN_ZIP64 else [(end + 16, "<I")]
    if _has(data, locator := end - _LOCATOR_SIZE, _LOCATOR) and _has(data, locator - _END_64_SIZE, _END_64):
        directory_end = locator - _END_64_SIZE
        size, start = unpack_from("<QQ", data, directory_end + 40)
        offsets += [(locator + 8, "<Q"), (directory_end + 48, "<Q")]
    if start + size != directory_end:
        return
    yield from offsets
    while start < directory_end and _has(data, start, _ENTRY):
        yield _entry_offset(data, start)
        start += _ENTRY_SIZE + sum(unpack_from("<HHH", data, start + 28))


def _entry_offset(data: memoryview, entry: int) -> tuple[int, str]:
    *sizes, name_length = unpack_from("<IIH", data, entry + 20)
    if unpack_from("<I", data, entry + 42)[0] != _IS_IN_ZIP64:
        return entry + 42, "<I"
    field = entry + _ENTRY_SIZE + name_length
    while (header := unpack_from("<HH", data, field))[0] != _ZIP64_FIELD:
        field += 4 + header[1]
    return field + 4 + 8 * sizes.count(_IS_IN_ZIP64), "<Q"


def _has(data: memoryview, position: int, signature: bytes) -> bool:
    return bytes(data[position : position + 4]) == signature

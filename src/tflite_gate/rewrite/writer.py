"""Writes a model's bytes. Each edit takes a Model and returns a new one.

A file is a flatbuffer, then any weights and custom options that are stored outside it, then any appended zip. An edit
builds a new flatbuffer, puts what it keeps of the old file after that, and corrects the offsets that moved.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from struct import error as StructError
from struct import pack_into, unpack_from
from typing import Any

from tflite_gate.core.errors import GateError, needs_extra
from tflite_gate.core.units import aligned
from tflite_gate.model.graph import Model
from tflite_gate.model.metadata import LONGEST_ZIP_END, ZIP_END, attachments
from tflite_gate.model.reader import parse
from tflite_gate.rewrite.file_map import DAMAGED, ROOT, FileMap, check_editable
from tflite_gate.targets.arena.micro import OFFLINE_PLAN_NAME

try:
    import flatbuffers
    import numpy as np
    from ai_edge_litert import schema_py_generated as schema
except ImportError:
    raise needs_extra("editing a model", "sim") from None

_ALIGNMENT = 64  # the schema asks for 16, and XNNPACK likes 64

# The attributes for the data, the offset and the size of what a BufferT or an OperatorT may store outside.
_BUFFER_FIELDS = ("data", "offset", "size")
_OPTIONS_FIELDS = ("customOptions", "largeCustomOptionsOffset", "largeCustomOptionsSize")

_END_64, _LOCATOR, _ENTRY = b"PK\x06\x06", b"PK\x06\x07", b"PK\x01\x02"
_LOCATOR_SIZE, _END_64_SIZE, _ENTRY_SIZE = 20, 56, 46
_IS_IN_ZIP64 = 0xFFFFFFFF
_ZIP64_FIELD = 1


def unpack(model: Model) -> Any:
    """Returns a ModelT to edit and give to `pack`. It loses any field that the installed schema does not know.

    What is stored outside the flatbuffer is in its `data` or `customOptions` like the rest, and keeps its offset as
    a mark. `source` is the model that it came from, and `source_operators` lists each subgraph's operators as they
    were. `arena_offsets` takes a new offline plan, by TensorT. An edit of the user's own model ends with
    `drop_unused`, which stores that plan, and refuses a model that would lose a field.
    """
    check_editable(model)
    try:
        editable = schema.ModelT.InitFromPackedBuf(model.data, 0)
    except (StructError, TypeError, ValueError):  # the bindings check no offset, and our reader skips some fields
        raise GateError(DAMAGED) from None
    editable.source, editable.arena_offsets = model, {}
    editable.source_operators = {graph: tuple(graph.operators or ()) for graph in editable.subgraphs}
    for index in model.outside_buffers:
        editable.buffers[index].data = np.frombuffer(model.buffers[index], np.uint8)
    for graph, operator in model.operators():
        edited = editable.subgraphs[graph.index].operators[operator.index]
        if edited.largeCustomOptionsOffset > 1:
            edited.customOptions = np.frombuffer(operator.custom_options, np.uint8)
    return editable


def pack(editable: Any) -> Model:
    """Serializes what `unpack` returned, with its outside data and the source's appended files."""
    operators = [operator for graph in editable.subgraphs for operator in graph.operators or ()]
    outside = [
        (table, fields, getattr(table, fields[0]))
        for tables, fields in ((editable.buffers or (), _BUFFER_FIELDS), (operators, _OPTIONS_FIELDS))
        for table in tables
        if getattr(table, fields[1]) > 1
    ]
    tail = bytearray()
    try:
        for table, fields, data in outside:
            content = b"" if data is None else bytes(data)
            # These offsets count from the flatbuffer's end for now, plus enough that none reads as absent.
            for name, value in zip(fields, (None, _ALIGNMENT + len(tail), len(content)), strict=True):
                setattr(table, name, value)
            tail += content.ljust(aligned(len(content), _ALIGNMENT), b"\0")
        builder = _AligningBuilder(1 << 16)
        builder.Finish(editable.Pack(builder), b"TFL3")
    except flatbuffers.builder.BuilderSizeError:
        raise GateError("the edited model would pass the 2 GiB that a flatbuffer can hold") from None
    finally:
        for table, fields, data in outside:
            setattr(table, fields[0], data)
    file = builder.Output()
    if outside:
        offsets = list(FileMap(memoryview(bytes(file))).outside_offsets())
        file += bytes(-len(file) % _ALIGNMENT)
        _shift(file, offsets, 0, len(file) - _ALIGNMENT)
        file += tail
    if archive := attachments(editable.source):
        start = min((member.header_offset for member in archive.infolist()), default=_zip_end(editable.source.data))
        _append(file, editable.source, max(start, 0))
    return parse(bytes(file))


def with_metadata(model: Model, name: str, content: bytes) -> Model:
    """Returns the model with this metadata entry added or replaced. An entry of the same size is overwritten.

    This edit is made to the user's own file, so it must keep even the fields of a newer schema, which `unpack` would
    lose. Offsets in a flatbuffer point forward only, so a new root can stand before the whole old file and refer to it.
    """
    old = FileMap(model.data)
    if old.has_fields_from(old.root(), max(ROOT.slots) + 1):
        raise GateError("it has parts that this version's schema does not know; update tflite-gate")
    used = [tensor.buffer for _, tensor in model.tensors()] + [index for _, _, index in old.entries]
    own = [index for _, entry, index in old.entries if entry == name]
    if len(own) == 1 == used.count(own[0]) and len(model.buffers[own[0]]) == len(content):
        file, start = bytearray(model.data), old.data_start(own[0])
        file[start : start + len(content)] = content
    else:
        file = _new_root(old, name, content)
        _append(file, model, 0, old.outside_offsets())
    return parse(memoryview(file).toreadonly())


def with_outputs(model: Model, tensors: Iterable[int], subgraph: int = 0) -> Model:
    """Returns the model with these tensors after its own outputs, which keeps them alive on any runtime.

    The new ports have their tensors' names. A tensor that is an output already is not repeated.
    """
    editable = unpack(model)
    add_ports(editable, subgraph, outputs=tensors)
    return pack(editable)


def add_ports(editable: Any, subgraph: int, inputs: Iterable[int] = (), outputs: Iterable[int] = ()) -> None:
    """Adds tensors to the inputs and outputs of a ModelT's subgraph."""
    graph = editable.subgraphs[subgraph]
    for side, tensors in (("inputs", inputs), ("outputs", outputs)):
        own = indices(getattr(graph, side))
        added = [index for index in dict.fromkeys(tensors) if index not in own]
        setattr(graph, side, own + added)
        for signature in editable.signatureDefs or ():
            if signature.subgraphIndex == subgraph and subgraph:
                # Other subgraphs are reached only through their signatures, by name.
                named = [_tensor_map(f"tensor {index}", index) for index in added]
                setattr(signature, side, [*(getattr(signature, side) or ()), *named])
    drop_offline_plan(editable)  # it lets tensors share memory that must now outlive them


def drop_offline_plan(editable: Any) -> None:
    others = [entry for entry in editable.metadata or () if entry.name != OFFLINE_PLAN_NAME.encode()]
    editable.metadata = others or None


def indices(vector: Any) -> list[int]:
    """Returns a ModelT's vector of indices, which may be an array, a list or None, as a list."""
    return [] if vector is None else [int(index) for index in vector]


def _tensor_map(name: str, index: int) -> Any:
    entry = schema.TensorMapT()
    entry.name, entry.tensorIndex = name, index
    return entry


class _AligningBuilder(flatbuffers.Builder):  # type: ignore[misc]
    """The Python classes ignore the schema's 16-byte alignment of buffers, which kernels rely on."""

    def CreateNumpyVector(self, values: Any) -> Any:
        if values.itemsize == 1:
            self.Prep(16, values.size)
        return super().CreateNumpyVector(values)


def _new_root(old: FileMap, name: str, content: bytes) -> bytearray:
    """Builds a root that shares the old file's tables and adds the entry.

    The builder counts back from its end, where the old file will begin, so an old position is a negative offset.
    """
    builder = flatbuffers.Builder(1024)
    # Buffer 0 must be the empty one.
    buffers = [-position for position in old.buffers] or [schema.BufferT().Pack(builder)]
    builder.Prep(_ALIGNMENT, len(content))  # which also pads the whole to a multiple of that
    data = builder.CreateByteVector(content)
    schema.BufferStart(builder)
    schema.BufferAddData(builder, data)
    buffers.append(schema.BufferEnd(builder))
    entry = schema.MetadataT()
    entry.name, entry.buffer = name, len(buffers) - 1
    entries = [*(-position for position, other, _ in old.entries if other != name), entry.Pack(builder)]

    offsets = {field: -position for field, position in old.fields.items() if field != "version"}
    offsets |= {"buffers": _tables(builder, buffers), "metadata": _tables(builder, entries)}
    builder.StartObject(max(ROOT.slots) + 1)
    schema.ModelAddVersion(builder, old.fields["version"])
    for field, offset in offsets.items():
        builder.PrependUOffsetTRelativeSlot(ROOT.slots[ROOT.names.index(field)], offset, 0)
    builder.Finish(builder.EndObject(), b"TFL3")
    return bytearray(builder.Output())


def _tables(builder: Any, offsets: list[int]) -> int:
    builder.StartVector(4, len(offsets), 4)
    for offset in reversed(offsets):
        builder.PrependUOffsetTRelative(offset)
    return int(builder.EndVector())


def _append(file: bytearray, source: Model, start: int, offsets: Iterable[tuple[int, str]] = ()) -> None:
    """Appends the source from `start` on, and corrects these offsets in it and those of its zip."""
    distance = len(file) - start
    file += source.data[start:]
    try:
        _shift(file, [*offsets, *_zip_offsets(source)], distance, distance)
    except StructError:
        raise GateError("the appended zip cannot be moved: it is damaged, or its offsets would pass 4 GiB") from None


def _shift(file: bytearray, offsets: Iterable[tuple[int, str]], moved_by: int, amount: int) -> None:
    """Adds `amount` to the offsets, whose own positions have `moved_by`. Tables may share one, so each counts once."""
    for position, form in set(offsets):
        pack_into(form, file, position + moved_by, unpack_from(form, file, position + moved_by)[0] + amount)


def _zip_offsets(model: Model) -> Iterator[tuple[int, str]]:
    """Yields the position and struct format of each offset in the appended zip that counts from the start of the file.

    The metadata tools write such offsets. A zip that was simply concatenated counts from its own start, and has none.
    """
    data = model.data
    if attachments(model) is None:
        return
    directory_end = end = _zip_end(data)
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


def _zip_end(data: memoryview) -> int:
    tail = max(len(data) - LONGEST_ZIP_END, 0)
    return tail + bytes(data[tail:]).rindex(ZIP_END)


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

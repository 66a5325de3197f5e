"""Where the parts of a model lie in its file, and the one edit that needs no new flatbuffer."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from struct import pack, pack_into, unpack_from

from tflite_gate.core.errors import GateError
from tflite_gate.model.flatbuffer import FlatBuffer, TableType
from tflite_gate.model.graph import Model
from tflite_gate.model.reader import parse
from tflite_gate.model.schema import TABLES
from tflite_gate.targets.arena.micro import OFFLINE_PLAN_NAME

_LARGEST_FLATBUFFER = (1 << 31) - (1 << 24)

ROOT = TableType(TABLES["Model"])
_OPERATORS = TableType(TABLES["SubGraph"], "operators")
_METADATA = TableType(TABLES["Metadata"])
_DATA = TableType(TABLES["Buffer"], "data")
(_BUFFER_OFFSET,) = TableType(TABLES["Buffer"], "offset").slots
(_OPTIONS_OFFSET,) = TableType(TABLES["Operator"], "large_custom_options_offset").slots
(_GRAPH_OUTPUTS,) = TableType(TABLES["SubGraph"], "outputs").slots
_SIGNATURE_OUTPUTS, _SIGNATURE_GRAPH = TableType(TABLES["SignatureDef"], "outputs subgraph_index").slots

DAMAGED = "the model cannot be edited, because a field that `check` does not read is damaged; convert it again"


class FileMap(FlatBuffer):
    """Finds where a file keeps its buffers, its metadata entries and its offsets to outside data."""

    def __init__(self, data: memoryview) -> None:
        super().__init__(data)
        self.fields = dict(zip(ROOT.names, self.table(self.root(), ROOT), strict=True))
        self.buffers = self.positions(self.fields["buffers"])
        tables = [(at, *self.table(at, _METADATA)) for at in self.positions(self.fields["metadata"])]
        self.entries = [(at, self.string(name), index) for at, name, index in tables]

    def has_fields_from(self, table: int, slot: int) -> bool:
        return any(self._slots(table)[slot:])

    def data_start(self, buffer: int) -> int:
        offset = self._uint64(self.buffers[buffer], _BUFFER_OFFSET)
        return offset if offset > 1 else int(self.table(self.buffers[buffer], _DATA)[0]) + 4

    def outside_offsets(self) -> Iterator[tuple[int, str]]:
        """Yields the position and struct format of each offset to outside data. These count from the file's start."""
        graphs = self.tables(self.fields["subgraphs"], _OPERATORS)
        operators = [operator for (vector,) in graphs for operator in self.positions(vector)]
        for tables, slot in ((self.buffers, _BUFFER_OFFSET), (operators, _OPTIONS_OFFSET)):
            yield from ((self.field(at, slot), "<Q") for at in tables if self._uint64(at, slot) > 1)

    def positions(self, vector: int) -> list[int]:
        return [vector + 4 * n + offset for n, offset in enumerate(self.vector(vector, "I"), 1)]

    def field(self, table: int, slot: int) -> int:
        """Returns the position of a table's field, or 0 if it is absent."""
        offset = sum(self._slots(table)[slot : slot + 1])
        return offset and table + offset

    def child(self, table: int, slot: int) -> int:
        """Returns the position that a table's field points at, or 0 if it is absent."""
        at = self.field(table, slot)
        return at and at + int(unpack_from("<I", self.data, at)[0])

    def _uint64(self, table: int, slot: int) -> int:
        at = self.field(table, slot)
        return at and int(unpack_from("<Q", self.data, at)[0])

    def _slots(self, table: int) -> Sequence[int]:
        vtable = table - unpack_from("<i", self.data, table)[0]
        return unpack_from(f"<{max(unpack_from('<H', self.data, vtable)[0] - 4, 0) // 2}H", self.data, vtable + 4)


def check_editable(model: Model) -> None:
    if len(model.data) > _LARGEST_FLATBUFFER:
        raise GateError("a model of 2 GiB or more cannot be rewritten, nor edited to show its intermediate tensors")


def with_only_outputs(model: Model, names: Mapping[int, str], subgraph: int = 0) -> Model:
    """Returns a copy to run, with this subgraph as its main graph and these tensors as its only outputs.

    Nearly every simulation needs such a copy, so this patches a few offsets and does not write the model anew.
    The new names are in the Model alone.
    """
    check_editable(model)
    old, file = FileMap(model.data), bytearray(model.data)

    def point(position: int, target: int) -> None:
        pack_into("<I", file, position, target - position)

    def append(indices: Sequence[int]) -> int:
        file.extend(bytes(-len(file) % 4) + pack(f"<I{len(indices)}i", len(indices), *indices))
        return len(file) - 4 * (len(indices) + 1)

    graphs_at, signatures_at = old.fields["subgraphs"], old.fields["signature_defs"]
    graphs = old.positions(graphs_at)
    if not (outputs_at := old.field(graphs[subgraph], _GRAPH_OUTPUTS)):
        raise GateError("a graph with no outputs cannot show its intermediate tensors")
    point(outputs_at, append(list(names)))
    point(graphs_at + 4, graphs[subgraph])
    point(graphs_at + 4 + 4 * subgraph, graphs[0])

    if signatures := old.positions(signatures_at):
        own = [at for at, it in zip(signatures, model.signatures, strict=True) if it.subgraph == subgraph][:1]
        pack_into("<I", file, signatures_at, len(own))
        for signature in own:
            point(signatures_at + 4, signature)
            if at := old.field(signature, _SIGNATURE_OUTPUTS):
                point(at, append([]))
            if at := old.field(signature, _SIGNATURE_GRAPH):
                pack_into("<I", file, at, 0)

    # An offline plan lets tensors share memory that must now outlive them, so it loses its name.
    for entry, name, _ in old.entries:
        if name == OFFLINE_PLAN_NAME:
            point(old.field(entry, _METADATA.slots[0]), append([0]))

    exposed = parse(bytes(file))
    for index, name in names.items():
        exposed.subgraphs[0].tensors[index].name = name
    return exposed if subgraph else exposed.replace(original=model)

"""Editing a model in memory, with the official generated classes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tflite_gate.core.errors import GateError, needs_extra
from tflite_gate.model.graph import Model
from tflite_gate.model.reader import parse

try:
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema
except ImportError:
    raise needs_extra("looking inside a model", "sim") from None

_LARGEST_FLATBUFFER = (1 << 31) - (1 << 24)


def unpack(model: Model) -> Any:
    """A ModelT to edit, with what was stored after the flatbuffer moved into it."""
    if len(model.data) > _LARGEST_FLATBUFFER:
        raise GateError("a model of 2 GiB or more cannot be edited to show its intermediate tensors")
    editable = schema.ModelT.InitFromPackedBuf(model.data, 0)
    for index in model.outside_buffers:
        buffer = editable.buffers[index]
        buffer.data, buffer.offset, buffer.size = np.frombuffer(model.buffers[index], np.uint8), 0, 0
    for graph, operator in model.operators():
        edited = editable.subgraphs[graph.index].operators[operator.index]
        if edited.largeCustomOptionsOffset > 1:
            edited.customOptions = np.frombuffer(operator.custom_options, np.uint8)
            edited.largeCustomOptionsOffset = edited.largeCustomOptionsSize = 0
    return editable


def pack(editable: Any) -> Model:
    builder = _AligningBuilder(1 << 16)
    builder.Finish(editable.Pack(builder), b"TFL3")
    return parse(bytes(builder.Output()))


def with_outputs(model: Model, tensors: Iterable[int], subgraph: int = 0) -> Model:
    """The model with these tensors after its own outputs, which keeps them alive on any runtime.

    The new ports have their tensors' names. A tensor that is an output already is not repeated.
    """
    editable = unpack(model)
    add_ports(editable, subgraph, outputs=tensors)
    return pack(editable)


def add_ports(editable: Any, subgraph: int, inputs: Iterable[int] = (), outputs: Iterable[int] = ()) -> None:
    """Make tensors inputs and outputs of a ModelT's subgraph, after its own."""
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
    # An offline plan lets tensors share memory that must now outlive them.
    editable.metadata = [entry for entry in editable.metadata or () if entry.name != b"OfflineMemoryAllocation"]


def indices(vector: Any) -> list[int]:
    """A ModelT holds a vector of indices as an array, a list or None."""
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


def with_only_outputs(model: Model, names: Mapping[int, str], subgraph: int = 0) -> Model:
    """One subgraph alone, as the main graph, with these tensors under these names in place of its outputs."""
    editable = unpack(model)
    graphs = editable.subgraphs
    graphs[0], graphs[subgraph] = graphs[subgraph], graphs[0]
    graphs[0].outputs = []
    add_ports(editable, 0, outputs=names)
    for index, name in names.items():
        graphs[0].tensors[index].name = name
    editable.signatureDefs = [it for it in editable.signatureDefs or () if it.subgraphIndex == subgraph][:1]
    for signature in editable.signatureDefs:
        signature.subgraphIndex, signature.outputs = 0, []
    return pack(editable)

"""Finds what a file holds that the installed schema does not know, and that `unpack` would therefore lose."""

from __future__ import annotations

from functools import cache

import flatbuffers
from ai_edge_litert import schema_py_generated as schema

from tflite_gate.model.flatbuffer import OutOfBounds, TableType
from tflite_gate.model.graph import Model
from tflite_gate.model.schema import TABLES
from tflite_gate.rewrite.file_map import DAMAGED, FileMap

# The fields that lead to other tables. One that holds a vector of them is in brackets, as in the schema.
_CHILDREN = {
    "Model": {
        "operator_codes": "[OperatorCode]", "subgraphs": "[SubGraph]", "buffers": "[Buffer]", "metadata": "[Metadata]",
        "signature_defs": "[SignatureDef]", "external_buffer_groups": "[ExternalBufferGroup]",
        "external_buffers": "[ExternalBuffer]",
    },
    "SubGraph": {"tensors": "[Tensor]", "operators": "[Operator]"},
    "Tensor": {
        "quantization": "QuantizationParameters", "sparsity": "SparsityParameters",
        "variant_tensors": "[VariantSubType]",
    },
    "SparsityParameters": {"dim_metadata": "[DimensionMetadata]"},
    "SignatureDef": {"inputs": "[TensorMap]", "outputs": "[TensorMap]"},
}  # fmt: skip
_UNIONS = {
    "Operator": {"builtin_options": "BuiltinOptions", "builtin_options2": "BuiltinOptions2"},
    "QuantizationParameters": {"details": "QuantizationDetails"},
    "DimensionMetadata": {"array_segments": "SparseIndexVector", "array_indices": "SparseIndexVector"},
}
_ADVICE = "that the installed schema does not know, which would be lost; update ai-edge-litert and tflite-gate"


def unknown_part(model: Model) -> str | None:
    """Names the first such part, and says what to do."""
    try:
        return _unknown_part(FileMap(model.data))
    except OutOfBounds:
        return DAMAGED


def _unknown_part(file: FileMap) -> str | None:
    pending = [("Model", file.root())]
    while pending:
        name, table = pending.pop()
        if file.has_fields_from(table, _known_slots(name)):
            return f"its {name} table has a field {_ADVICE}"
        for field, child in _CHILDREN.get(name, {}).items():
            if at := file.child(table, _slot(name, field)):
                pending += [(child[1:-1], it) for it in file.positions(at)] if child[0] == "[" else [(child, at)]
        for field, union in _UNIONS.get(name, {}).items():
            kind = file.field(table, _slot(name, f"{field}_type"))
            if kind and file.data[kind] and (at := file.child(table, _slot(name, field))):
                if not (member := _members(union).get(file.data[kind])):
                    return f"it has a kind of {union} {_ADVICE}"
                pending.append((member, at))
    return None


@cache
def _slot(table: str, field: str) -> int:
    return TableType(TABLES[table], field).slots[0]


@cache
def _known_slots(table: str) -> int:
    builder = flatbuffers.Builder(0)
    getattr(schema, f"{table}Start")(builder)
    return len(builder.current_vtable)


@cache
def _members(union: str) -> dict[int, str]:
    return {number: name for name, number in vars(getattr(schema, union)).items() if not name.startswith("_")}

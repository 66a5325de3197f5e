"""Puts a Form in its operator's place."""

from __future__ import annotations

from copy import deepcopy

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tflite_gate.model.graph import OMITTED, Tensor
from tflite_gate.model.weights import stored_values
from tflite_gate.rewrite.edit import Cursor
from tflite_gate.rewrite.forms import Form

_OPTIONS = {
    "ADD": schema.AddOptionsT,
    "ARG_MAX": schema.ArgMaxOptionsT,
    "CONCATENATION": schema.ConcatenationOptionsT,
    "CONV_2D": schema.Conv2DOptionsT,
    "FULLY_CONNECTED": schema.FullyConnectedOptionsT,
    "GATHER": schema.GatherOptionsT,
    "MUL": schema.MulOptionsT,
    "REDUCE_ALL": schema.ReducerOptionsT,
    "REDUCE_MAX": schema.ReducerOptionsT,
    "STRIDED_SLICE": schema.StridedSliceOptionsT,
}


def write(form: Form, cursor: Cursor) -> None:
    places = {it.index: _write_tensor(form, it, cursor) for it in form.tensors} | {OMITTED: OMITTED}
    for operator in form.operators:
        inputs, outputs = ([places[it] for it in side] for side in (operator.inputs, operator.outputs))
        if operator.code is form.operator.code:
            cursor.insert(raw := deepcopy(cursor.operator))
            raw.inputs, raw.outputs, options = inputs, outputs, raw.builtinOptions
        else:
            options = _OPTIONS[operator.name]() if operator.options else None
            cursor.add(operator.name, inputs, outputs[0], options)
        for name, value in operator.options.items() if options else ():
            first, *rest = name.split("_")
            setattr(options, first + "".join(map(str.capitalize, rest)), value)
    cursor.remove()


def _write_tensor(form: Form, tensor: Tensor, cursor: Cursor) -> int:
    if tensor.index in form.origins:
        return form.origins[tensor.index]
    index = cursor.like(form.output.index, tensor.shape, tensor.type)
    raw = cursor.graph.tensors[index]
    if tensor.index in form.derived:
        source, derive = form.derived[tensor.index]
        cursor.store(index, derive(stored_values(source)).astype(tensor.type).reshape(tensor.shape))
    elif tensor.buffer:
        raw.buffer = tensor.buffer
    elif tensor.data:
        cursor.store(index, np.array(stored_values(tensor)))
    if -1 in tensor.shape_signature:
        raw.shapeSignature = list(tensor.shape_signature)
    if (own := tensor.quantization) and len(own.scales):
        cursor.quantize(index, list(own.scales), list(own.zero_points) or 0, own.dimension)
    return index

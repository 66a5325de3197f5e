"""The plain float32 form of a model, which is what the quantizer can work on."""

from __future__ import annotations

from tflite_gate.checks.layers.reference import Incomparable, dequantized
from tflite_gate.core.errors import GateError
from tflite_gate.model.arithmetic import quantization_mode
from tflite_gate.model.graph import Model, Operator, Subgraph
from tflite_gate.project.job import Job
from tflite_gate.rewrite.edit import Cursor, Edit


def plain_float(job: Job) -> Model:
    """Returns the model with dense float32 weights, and with nothing unused, on which the calibration would fail."""
    mode = quantization_mode(job.model)
    if mode not in ("float32", "float16", "dynamic range"):
        what = f"is quantized already ({mode})" if mode else "computes with whole numbers alone"
        raise GateError(f"--quantize needs a float model, and this one {what}: give the float one, or drop --quantize")
    edit = Edit(job.model)
    for graph, operator in job.model.operators():
        if operator.name == "DENSIFY":
            edit.at(graph).fold(*operator.outputs)
        elif operator.name in ("EXPAND_DIMS", "SQUEEZE") and not job.settings.input_shapes:
            _as_reshape(graph, operator, edit.at(graph, operator))
    model = edit.finish()
    if any(tensor.sparsity for _, tensor in model.tensors()):
        raise GateError("the quantizer cannot read sparse weights: convert the model without EXPERIMENTAL_SPARSITY")
    try:
        return model if mode == "float32" else Edit(dequantized(model)).finish()
    except Incomparable as error:
        raise GateError(f"--quantize needs the weights in float, but {error}: give the float32 model") from None


def _as_reshape(graph: Subgraph, operator: Operator, cursor: Cursor) -> None:
    """Of the operators that only change a shape, the quantizer knows RESHAPE alone."""
    result = graph.tensors[operator.outputs[0]]
    shape = result.shape_signature or result.shape
    if result.type == "float32" and shape and shape.count(-1) <= 1:
        cursor.add("RESHAPE", [operator.inputs[0], cursor.constant(shape, "int32")], result.index)
        cursor.remove()

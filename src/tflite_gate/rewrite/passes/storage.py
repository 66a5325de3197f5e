"""Supplies or corrects what a file says of its tensors, where the right thing to say is certain."""

from __future__ import annotations

from tflite_gate.model.graph import DETECTION
from tflite_gate.model.layers import LAYERS, WEIGHTS
from tflite_gate.model.ports import detection_shape
from tflite_gate.rewrite.forms import MOST_VALUES
from tflite_gate.rewrite.passes import Pass
from tflite_gate.targets.versions import version_on

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.rewrite.edit import Cursor
    from tflite_gate.rewrite.passes import Site

_BIAS_TYPES = {"float32": "float32", "int8": "int32", "uint8": "int32", "int16": "int64"}


def _true_dimension(site: Site) -> int | None:
    """Returns the axis that the scales run along: the one that the layers read, or else the only one of that size."""
    tensor = site.tensor
    if not (tensor and tensor.quantization):
        return None
    scales = len(tensor.quantization.scales)
    if scales != len(tensor.quantization.zero_points) or not scales:
        return None
    fitting = {axis for axis, size in enumerate(tensor.shape) if size == scales} if scales > 1 else {0}
    layers = (it for it in site.graph.operators if it.name in LAYERS and it.inputs[1:2] == (tensor.index,))
    read = {LAYERS[it.name].channel_axis for it in layers} if scales > 1 else set()
    axes = read or fitting
    return min(axes) if len(axes) == 1 and axes <= fitting else None


def _mend_dimension(site: Site, cursor: Cursor) -> None:
    assert site.tensor
    cursor.graph.tensors[site.tensor.index].quantization.quantizedDimension = _true_dimension(site)


def _lacks_shapes(site: Site) -> bool:
    operator = site.operator
    if not (operator and operator.name == DETECTION and site.limit == "bounds.detection_room"):
        return False
    shapes = [(it.shape, detection_shape(operator, it.index)) for it in site.outputs]
    return all(min(true, default=0) > 0 for _, true in shapes) and any(stored != true for stored, true in shapes)


def _give_shapes(site: Site, cursor: Cursor) -> None:
    assert site.operator
    for output in site.outputs:
        raw = cursor.graph.tensors[output.index]
        raw.shape, raw.shapeSignature = list(detection_shape(site.operator, output.index)), None


def _needs_bias(site: Site) -> bool:
    if not (site.operator and site.is_at(*LAYERS)):
        return False
    layout = LAYERS[site.operator.name]
    x, bias, weights = (site.graph.input(site.operator, it) for it in (layout.input, layout.bias, WEIGHTS))
    axis = layout.channel_axis
    if bias or not (x and x.type in _BIAS_TYPES and weights and len(weights.shape) > axis and weights.shape[axis] > 0):
        return False
    if weights.shape[axis] > MOST_VALUES or (x.type != "float32" and not weights.scale_count):
        return False
    if site.finding and site.finding.rule == "op-version":  # a dense layer may do without a bias since version 6
        return len(site.operator.inputs) == 2 and bool(version_on(site.target, site.graph, site.operator, "two_inputs"))
    return site.limit in ("operands.left_off", "operands.omitted")


def _add_bias(site: Site, cursor: Cursor) -> None:
    assert site.operator
    layout = LAYERS[site.operator.name]
    x, weights = (site.graph.tensors[site.operator.inputs[it]] for it in (layout.input, WEIGHTS))
    bias = cursor.constant([0] * weights.shape[layout.channel_axis], _BIAS_TYPES[x.type])
    if x.type != "float32" and weights.quantization:
        cursor.quantize(bias, [x.scale * scale for scale in weights.quantization.scales])
    cursor.operator.inputs[layout.bias :] = [bias]
    if getattr(cursor.operator.builtinOptions, "quantizedBiasType", 0):
        cursor.operator.builtinOptions.quantizedBiasType = cursor.graph.tensors[bias].type


def _move_buffers_inside(site: Site, cursor: Cursor) -> None:
    for index in site.model.outside_buffers:
        buffer = cursor.edit.raw.buffers[index]
        buffer.offset = buffer.size = 0


def _trim_buffers(site: Site, cursor: Cursor) -> None:
    for tensor in site.graph.tensors:
        if 0 < tensor.nbytes < len(tensor.data) and not tensor.sparsity:
            cursor.graph.tensors[tensor.index].buffer = cursor.edit.buffer(bytes(tensor.data[: tensor.nbytes]))


PASSES = (
    Pass(
        "inner-buffers",
        "safe",
        "move the weights that are stored after the flatbuffer into it",
        ("tensor-storage",),
        lambda site: site.limit == "storage.outside_buffer",
        _move_buffers_inside,
        is_global=True,
    ),
    Pass(
        "trim-buffers",
        "safe",
        "cut each buffer to the size of its tensor",
        ("tensor-storage",),
        lambda site: site.limit == "storage.long_buffer",
        _trim_buffers,
    ),
    Pass(
        "quantized-dimension",
        "safe",
        "point quantized_dimension at the axis that the scales are for",
        ("quant-channels",),
        lambda site: _true_dimension(site) is not None,
        _mend_dimension,
    ),
    Pass(
        "detector-shapes",
        "safe",
        f"give the outputs of {DETECTION} their shapes",
        ("kernel-wrong-values",),
        _lacks_shapes,
        _give_shapes,
    ),
    Pass("zero-bias", "safe", "give a layer a bias of zeros", ("kernel-operand", "op-version"), _needs_bias, _add_bias),
)

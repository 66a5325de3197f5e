from types import SimpleNamespace

import numpy as np
import pytest
from flatbuffers import flexbuffers

from support.builder import ModelBuilder, dense, options
from support.repairs import MICRO, REFERENCE, Repaired, legacy
from tflite_gate.model.reader import parse
from tflite_gate.rewrite.writer import pack, unpack

SCALES = [0.01, 0.02, 0.03]


def convolution(name="CONV_2D", type="int8", bias=None, dimension=0):
    """The weights have 3 along three axes. `bias` is the operands after them, or None for a real one."""
    model, is_float = ModelBuilder(), type == "float32"
    graph = model.main
    step = {} if is_float else {"scale": 0.05 if type == "int8" else 0.0002}
    shape = [1 if name == "DEPTHWISE_CONV_2D" else 3, 3, 3, 3]
    values = np.random.RandomState(0).randint(-9, 9, shape)
    x = graph.input([1, 4, 4, 3], type, **step)
    weights = graph.tensor(
        shape, type if is_float else "int8", data=values, scale=None if is_float else SCALES, dimension=dimension
    )
    if bias is None:
        bias = [graph.tensor([3], "int32", data=[5, -9, 70], scale=np.multiply(SCALES, 0.05), dimension=3)]
    settings = {"strideH": 1, "strideW": 1}
    table = (
        options("Conv2D", **settings)
        if name == "CONV_2D"
        else options("DepthwiseConv2D", depthMultiplier=1, **settings)
    )
    graph.operator(name, [x, weights, *bias], [graph.output([1, 4, 4, 3], type, **step)], table)
    return model


def test_a_bias_has_its_scales_along_its_only_axis():
    repaired = Repaired(convolution(), "litert")

    assert (repaired.steps, repaired.left) == (["quantized-dimension"], [])
    assert repaired.error(on=REFERENCE, reference=MICRO) <= 1


def test_weights_have_their_scales_along_the_axis_that_their_layer_reads():
    repaired = Repaired(convolution("DEPTHWISE_CONV_2D", dimension=0), "litert")

    assert [it.quantization.dimension for _, it in repaired.model.tensors() if it.is_constant] == [3, 0]
    assert repaired.left == []


def test_scales_that_fit_no_axis_are_left():
    model = convolution(bias=[-1])
    model.main.raw.tensors[1].quantization.scale = np.float32([1, 2])

    assert "quantized-dimension" not in Repaired(model, "litert").steps


@pytest.mark.parametrize(("type", "bias"), [("float32", []), ("int8", [-1]), ("int16", [-1])])
def test_a_convolution_gets_the_bias_that_litert_demands(type, bias):
    repaired = Repaired(convolution(type=type, bias=bias), "litert")

    assert (repaired.steps, repaired.left) == (["zero-bias"], [])
    assert repaired.error(on=REFERENCE, reference=MICRO) <= (1e-4 if type == "float32" else 1)


def test_a_detector_gets_the_shapes_of_its_outputs():
    model = ModelBuilder()
    graph = model.main
    anchors = graph.tensor([12, 4], data=[[n / 12, n / 12, 0.05, 0.05] for n in range(12)])
    settings = {"max_detections": 10, "max_classes_per_detection": 1, "num_classes": 2, "nms_iou_threshold": 0.5}
    settings |= {"nms_score_threshold": -9.0} | {f"{it}_scale": 10.0 for it in "xyhw"}
    inputs, outputs = [graph.input([1, 12, 4]), graph.input([1, 12, 3]), anchors], [graph.output([]) for _ in range(4)]
    graph.operator("TFLite_Detection_PostProcess", inputs, outputs, custom_options=flexbuffers.Dumps(settings))

    repaired = Repaired(model)

    main = repaired.model.subgraphs[0]
    assert [main.tensors[it].shape for it in main.outputs] == [(1, 10, 4), (1, 10), (1, 10), (1,)]
    assert (repaired.steps, repaired.left) == (["detector-shapes"], [])
    assert repaired.error() < 1e-5


def test_weights_after_the_flatbuffer_are_moved_into_it():
    raw = unpack(parse(dense().build()))
    raw.buffers[1].offset = 2  # any offset above 1 has the writer store it outside
    model = SimpleNamespace(build=lambda: bytes(pack(raw).data))

    repaired = Repaired(model)

    assert (repaired.old.outside_buffers, repaired.model.outside_buffers) == ({1}, set())
    assert (repaired.steps, repaired.left) == (["inner-buffers"], [])
    assert repaired.error() < 1e-5


def test_a_buffer_is_cut_to_the_size_that_an_old_runtime_demands():
    model = dense()
    model.raw.buffers[1].data = np.pad(model.raw.buffers[1].data, (0, 16))

    repaired = Repaired(model, "litert@2.14")

    assert (repaired.steps, repaired.left) == (["trim-buffers"], [])
    assert repaired.error(on=legacy()) < 1e-5

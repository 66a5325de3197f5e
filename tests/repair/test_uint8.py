import numpy as np

from support.builder import ModelBuilder, options
from support.repairs import Repaired
from tflite_gate.model.ports import entries
from tflite_gate.model.weights import read_weights

BYTES = {"type": "uint8", "scale": 1 / 128, "zero_point": 128}


def layer(graph, name, source, data, zero_point, shape, kind):
    weights = graph.tensor(data.shape, "uint8", name=name, data=data, scale=1 / 256, zero_point=zero_point)
    bias = graph.tensor(shape[-1:], "int32", data=np.arange(shape[-1]) * 4000, scale=1 / 256 / 128)
    graph.operator(name, [source, weights, bias], [result := graph.tensor(shape, **BYTES)], kind)
    return result


def classifier(softmax_scale=1 / 256):
    model, random = ModelBuilder(), np.random.RandomState(0)
    graph, window = model.main, {"strideW": 1, "strideH": 1}
    x = graph.input([1, 4, 4, 2], name="image", **BYTES)
    filters = random.randint(0, 160, [2, 3, 3, 2])
    filters[1, 0, 0, 0] = 255
    x = layer(graph, "CONV_2D", x, filters, 80, [1, 4, 4, 2], options("Conv2D", **window))
    depthwise = options("DepthwiseConv2D", depthMultiplier=1, **window)
    x = layer(graph, "DEPTHWISE_CONV_2D", x, random.randint(0, 256, [1, 3, 3, 2]), 150, [1, 4, 4, 2], depthwise)
    x = layer(graph, "FULLY_CONNECTED", x, random.randint(0, 256, [3, 32]), 120, [1, 3], options("FullyConnected"))
    scores = graph.output([1, 3], "uint8", name="scores", scale=softmax_scale)
    graph.operator("SOFTMAX", [x], [scores], options("Softmax", beta=1.0))
    model.signature("classify", graph, {"pixels": graph.raw.inputs[0]}, {"classes": scores})
    return model


def ports(model):
    (entry,) = entries(model)
    return [it.replace(tensor=0) for it in (*entry.inputs, *entry.outputs)]


def test_a_uint8_model_runs_in_int8_behind_its_old_ports():
    repaired = Repaired(classifier(), unsafe=True)

    assert (repaired.steps, repaired.left) == (["uint8-to-int8"], [])
    assert repaired.operators == ["QUANTIZE", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "SOFTMAX", "QUANTIZE"]
    assert ports(repaired.model) == ports(repaired.old)
    assert repaired.error() < 0.02


def test_a_filter_that_fits_around_zero_loses_nothing_and_another_keeps_its_sum():
    repaired = Repaired(classifier(), unsafe=True)

    old, new = (
        next(read_weights(graph, it).values for graph, it in model.tensors() if it.name == "CONV_2D")
        for model in (repaired.old, repaired.model)
    )
    assert np.array_equal(old[0], new[0])
    assert 0 < np.abs(old[1] - new[1]).max() < 2 / 256
    assert abs((old[1] - new[1]).sum()) < 1 / 256


def test_softmax_gets_the_parameters_of_its_int8_kernel():
    repaired = Repaired(classifier(softmax_scale=1 / 200), unsafe=True)

    assert (repaired.steps, repaired.left) == (["uint8-to-int8"], [])
    assert repaired.operators[-3:] == ["SOFTMAX", "QUANTIZE", "QUANTIZE"]


def test_a_concatenation_has_its_inputs_rescaled():
    model = ModelBuilder()
    graph = model.main
    parts = [graph.input([1, 8], **BYTES), graph.input([1, 8], "uint8", scale=1 / 400, zero_point=10)]
    graph.operator("CONCATENATION", parts, [graph.output([1, 16], **BYTES)], options("Concatenation", axis=1))

    repaired = Repaired(model, unsafe=True)

    assert (repaired.steps, repaired.left) == (["uint8-to-int8"], [])
    assert repaired.error() < 1.01 / 128


def test_a_branch_moves_with_the_graph_that_calls_it():
    model = ModelBuilder()
    graph, branch = model.main, model.graph("branch")
    x = branch.input([8], **BYTES)
    branch.operator("ADD", [x, branch.tensor([8], data=150, **BYTES)], [branch.output([8], **BYTES)], options("Add"))
    operands = [graph.tensor([1], "bool", data=True), graph.input([8], **BYTES)]
    graph.operator(
        "IF", operands, [graph.output([8], **BYTES)], options("If", thenSubgraphIndex=1, elseSubgraphIndex=1)
    )

    repaired = Repaired(model, unsafe=True)

    assert (repaired.steps, repaired.left) == (["uint8-to-int8"], [])
    assert repaired.error() == 0


def test_a_model_that_casts_its_quantized_bytes_is_left_alone():
    model = classifier()
    model.main.operator("CAST", model.main.raw.outputs[:1], [model.main.output([1, 3])])

    assert Repaired(model, unsafe=True).steps == []


def test_a_cast_of_plain_pixels_becomes_a_conversion():
    model = ModelBuilder()
    graph = model.main
    pixels, floats = graph.input([1, 16], "uint8"), graph.tensor([1, 16])
    graph.operator("CAST", [pixels], [floats])
    graph.operator("QUANTIZE", [floats], [graph.output([1, 16], "int8", scale=1, zero_point=-128)])
    graph.operator("CAST", [pixels], [graph.output([1, 16], "int32")])

    repaired = Repaired(model, unsafe=True)

    assert (repaired.steps, repaired.left) == (["uint8-cast"], [])
    assert repaired.operators == ["QUANTIZE", "DEQUANTIZE", "CAST"]
    assert repaired.error() == 0

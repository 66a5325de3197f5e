import numpy as np
import pytest

from support.builder import ModelBuilder, options
from support.repairs import Repaired, legacy
from tflite_gate.rewrite.passes.weights import PASSES

RANDOM = np.random.RandomState(0)
ARDUINO = "tflm@2022-05-30"


def weights(graph, shape, axis=None, type="int8"):
    scale = 1 / 400 if axis is None else RANDOM.uniform(1 / 800, 1 / 200, shape[axis])
    data = RANDOM.randint(-127, 128, shape).astype("int8").tobytes()
    return graph.tensor(shape, type, data=data, scale=scale, dimension=axis or 0), scale


def per_channel_dense(type, version=4):
    model = ModelBuilder()
    graph, step = model.main, {"int8": 1 / 64, "int16": 1 / 16384}.get(type)
    x, (w, scales) = graph.input([2, 16], type, scale=step), weights(graph, [6, 16], 0)
    if step:
        bias_type = "int32" if type == "int8" else "int64"
        bias = graph.tensor([6], bias_type, data=np.linspace(-1, 1, 6) / scales / step, scale=scales * step)
    else:
        bias = graph.tensor([6], data=np.linspace(-1, 1, 6))
    y = graph.output([2, 6], type, scale=step and step * 2)
    graph.operator("FULLY_CONNECTED", [x, w, bias], [y], options("FullyConnected"), version=version)
    return model


@pytest.mark.parametrize(("type", "target"), [("int8", ARDUINO), ("int16", ARDUINO), ("int8", "esp32")])
def test_a_dense_layer_gets_one_scale_and_a_bias_to_suit(type, target, monkeypatch):
    # A target with CONV_2D would get the exact repair instead.
    monkeypatch.setattr("support.repairs.all_passes", lambda: PASSES)

    repaired = Repaired(per_channel_dense(type), target, unsafe=True)

    assert (repaired.steps, repaired.left) == (["per-tensor-dense"], [])
    assert repaired.error() < 0.04


def test_dense_version_12_is_lowered_for_tflite_2_14():
    repaired = Repaired(per_channel_dense("float32", version=12), "litert@2.14", unsafe=True)

    assert (repaired.steps, repaired.left) == (["per-tensor-dense"], [])
    assert repaired.model.operator_codes[0].version == 3
    assert repaired.error(on=legacy()) < 0.03


def test_these_repairs_need_unsafe_and_a_finding():
    assert Repaired(per_channel_dense("float32", version=12)).steps == []
    assert Repaired(per_channel_dense("int8"), unsafe=True).steps == []


def convolution(graph, name, shape, axis):
    kind = options("Conv2D" if name == "CONV_2D" else "DepthwiseConv2D", strideW=1, strideH=1)
    operands = [graph.input([1, 4, 4, 3]), weights(graph, shape, axis)[0], graph.tensor([3], data=0.5)]
    kind.depthMultiplier = 1
    graph.operator(name, operands, [graph.output([1, 4, 4, 3])], kind)


def dense(graph, type="int8"):
    operands = [graph.input([1, 16]), weights(graph, [4, 16], type=type)[0], -1]
    graph.operator("FULLY_CONNECTED", operands, [graph.output([1, 4])], options("FullyConnected"))


def four_bits(graph):
    packed = graph.tensor([4, 32], "int4", data=RANDOM.bytes(64), scale=[0.01, 0.02, 0.03, 0.04])
    operands = [graph.input([1, 32]), packed, -1]
    graph.operator("FULLY_CONNECTED", operands, [graph.output([1, 4])], options("FullyConnected"))


def product(graph):
    operands = [graph.input([1, 2, 8]), weights(graph, [8, 4])[0]]
    graph.operator("BATCH_MATMUL", operands, [graph.output([1, 2, 4])], options("BatchMatMul"))


def embedding(graph):
    operands = [graph.tensor([2], "int32", data=[3, 1]), weights(graph, [5, 4], 0)[0]]
    graph.operator("EMBEDDING_LOOKUP", operands, [rows := graph.tensor([2, 4])])
    graph.operator("ADD", [graph.input([2, 4]), rows], [graph.output([2, 4])], options("Add"))


def lstm(graph):
    gates = [weights(graph, [4, size])[0] for size in (3, 4) for _ in range(4)]
    biases = [graph.tensor([4], data=0.1) for _ in range(4)]
    states = [graph.tensor([1, 4], isVariable=True) for _ in range(2)]
    operands = [graph.input([1, 2, 3]), *gates, *[-1] * 3, *biases, -1, -1, *states, *[-1] * 4]
    kind = options("UnidirectionalSequenceLSTM", fusedActivationFunction=4, asymmetricQuantizeInputs=True)
    graph.operator("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, [graph.output([1, 2, 4])], kind, version=3)


def svdf(graph):
    filters = [weights(graph, shape)[0] for shape in ([4, 3], [4, 5])]
    operands = [graph.input([1, 3]), *filters, graph.tensor([4], data=0.1), graph.tensor([1, 20], isVariable=True)]
    graph.operator("SVDF", operands, [graph.output([1, 4])], options("SVDF", rank=1), version=2)


def test_dynamic_range_weights_become_floats():
    model = ModelBuilder()
    convolution(model.main, "CONV_2D", [3, 3, 3, 3], 0)
    convolution(model.main, "DEPTHWISE_CONV_2D", [1, 3, 3, 3], 3)
    dense(model.main, "uint8")
    for layer in (dense, four_bits, product, embedding, lstm, svdf):
        layer(model.main)

    repaired = Repaired(model, unsafe=True)

    assert (set(repaired.steps), repaired.left) == ({"float-weights"}, ["recurrent-state"])
    assert repaired.error() < 0.03


def test_shared_weights_are_stored_once_and_stay_for_an_operator_that_takes_them():
    model = ModelBuilder()
    graph = model.main
    x, (w, _) = graph.input([1, 16]), weights(graph, [4, 16])
    for _ in range(2):
        graph.operator("FULLY_CONNECTED", [x, w, -1], [graph.output([1, 4])], options("FullyConnected"))
    graph.operator("EMBEDDING_LOOKUP", [graph.tensor([1], "int32", data=2), w], [graph.output([1, 16])])

    repaired = Repaired(model, unsafe=True)

    assert sorted(len(it) for it in repaired.model.buffers if len(it) > 4) == [64, 256]
    assert repaired.error() < 0.02

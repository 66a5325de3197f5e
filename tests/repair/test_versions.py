import numpy as np
import pytest

from support.builder import ModelBuilder, dense, options
from support.repairs import REFERENCE, Repaired, legacy
from tflite_gate.model.reader import parse
from tflite_gate.rewrite.edit import Edit
from tflite_gate.targets.versions import least_version

INT64 = 4


def stating(version, model):
    model.raw.operatorCodes[0].version = version
    model.metadata("min_runtime_version", b"2.17.0".ljust(16, b"\0"))
    return model


def codes(model):
    return [(it.name, it.version) for it in model.operator_codes]


def minimum_runtime(model):
    return bytes(model.metadata["min_runtime_version"]).rstrip(b"\0").decode()


def layer(type, weights, bias, scales=0.01, **settings):
    model, step = ModelBuilder(), {} if type == "float32" else {"scale": 0.01}
    graph = model.main
    operands = [graph.input([1, 8], type, **step), graph.tensor([4, 8], weights, data=bytes(range(32)), scale=scales)]
    operands += [graph.tensor([4], bias, data=3, scale=(step and 0.0001) or None)] if bias else []
    graph.operator(
        "FULLY_CONNECTED", operands, [graph.output([1, 4], type, **step)], options("FullyConnected", **settings)
    )
    return model


@pytest.mark.parametrize(
    ("model", "version"),
    [
        (dense(), 1),
        (dense("int8"), 4),
        (layer("float32", "int8", "float32"), 3),
        (layer("float32", "int8", "float32", keepNumDims=True, asymmetricQuantizeInputs=True), 9),
        (layer("float32", "int8", "float32", [0.01] * 4), 12),
        (layer("int8", "int8", None), 6),
        (layer("int16", "int8", "int64", quantizedBiasType=INT64), 11),
        (layer("int8", "int4", "int32"), 10),
        (layer("float32", "int4", "float32"), None),
    ],
)
def test_an_operator_needs_the_highest_version_whose_cause_it_has(model, version):
    assert least_version(*next(parse(model.build()).operators())) == version


def test_a_version_is_lowered_and_the_old_runtime_then_runs_the_model():
    repaired = Repaired(stating(12, dense("int8")), "litert@2.14")

    assert (repaired.steps, codes(repaired.model)) == (["lower-version"], [("FULLY_CONNECTED", 4)])
    assert minimum_runtime(repaired.model) == "1.14.0"
    assert repaired.error(on=legacy()) <= 1


def test_a_version_that_is_needed_stays():
    repaired = Repaired(stating(12, layer("float32", "int8", "float32", [0.01] * 4)), "litert@2.14")

    assert "lower-version" not in repaired.steps


def test_the_version_of_an_operator_without_known_causes_stays():
    model = ModelBuilder()
    model.main.operator("CEIL", [model.main.input([4])], [model.main.output([4])], version=2)

    assert Repaired(model, "litert").left == ["op-version"]


def test_options_without_effect_are_cleared():
    model = stating(11, layer("int16", "int8", "int64", quantizedBiasType=INT64, keepNumDims=True))

    repaired = Repaired(model, "litert@2.14")

    assert (codes(repaired.model), repaired.left) == ([("FULLY_CONNECTED", 7)], [])
    assert repaired.error(on=legacy()) <= 1


def test_a_bias_spares_a_dense_layer_version_6():
    repaired = Repaired(stating(6, layer("int8", "int8", None)), "tflite@1.14")

    assert (repaired.steps, codes(repaired.model)) == (["zero-bias"], [("FULLY_CONNECTED", 4)])
    assert repaired.error(on=REFERENCE) == 0


def test_a_transposed_convolution_gives_up_its_activation():
    model = ModelBuilder()
    graph = model.main
    weights = graph.tensor([2, 2, 2, 3], data=np.random.RandomState(0).uniform(-9, 9, (2, 2, 2, 3)))
    operands = [graph.tensor([4], "int32", data=[1, 4, 4, 2]), weights, graph.input([1, 2, 2, 3])]
    settings = options("TransposeConv", strideH=2, strideW=2, fusedActivationFunction=3)
    graph.operator("TRANSPOSE_CONV", operands, [graph.output([1, 4, 4, 2])], settings, version=4)

    repaired = Repaired(model, "litert@2.9")

    assert (codes(repaired.model), repaired.left) == ([("TRANSPOSE_CONV", 1), ("RELU6", 1)], [])
    assert repaired.error(on=REFERENCE) == 0


def test_codes_that_nothing_uses_are_dropped():
    model = dense()
    model.operator_code("CONV_2D", 8)
    model.operator_code("STABLEHLO_COMPOSITE", 1)

    repaired = Repaired(model, "litert@2.14")

    assert (repaired.steps, codes(repaired.model)) == (["unused-code"], [("FULLY_CONNECTED", 1)])
    assert repaired.error(on=legacy()) < 1e-5


def test_an_edit_states_the_version_of_what_it_adds_and_leaves_the_rest():
    """The converter gives a 16x8 layer version 4, and TFLite 2.14 would refuse the 11 that it needs."""
    model = parse(stating(4, layer("int16", "int8", "int64", quantizedBiasType=INT64)).build())
    edit = Edit(model)
    cursor = edit.at(*next(model.operators()))
    (output,) = cursor.operator.outputs
    cursor.operator.outputs = [cursor.like(output)]
    cursor.add_after("RELU", cursor.operator.outputs, output)

    edited = edit.finish()

    assert (codes(edited), minimum_runtime(edited)) == ([("FULLY_CONNECTED", 4), ("RELU", 3)], "2.5.0")

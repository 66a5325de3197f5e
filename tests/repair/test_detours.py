"""Each way around a fault, on the runtime that has the fault: the old model fails there, and the new one is right."""

from contextlib import ExitStack, suppress
from functools import cache

import numpy as np
import pytest

from support.builder import ModelBuilder, options
from support.gpu import need_gpu
from support.jobs import job_holding
from support.micro import needs_m55
from support.needs import legacy_python
from support.repairs import MICRO, REFERENCE, XNNPACK, Repaired
from tflite_gate.checks.repair.meaning import as_meant
from tflite_gate.model.ports import entries
from tflite_gate.project.settings import Settings
from tflite_gate.runners.devices import CORTEX_M55, open_device
from tflite_gate.runners.gpu import GpuRunner
from tflite_gate.runners.host import Host, HostRunner
from tflite_gate.runners.runner import Call, RuntimeFailure
from tflite_gate.targets.runtimes import LEGACY_PACKAGE

SAME, VALID, RELU = 0, 1, 1
GPU, M55, PHONE = "android-gpu@2.4.1", "apollo510", "android@2.4.1"
SCALES = {"int8": 0.05, "int16": 0.0002}


def live(*shape, type="float32", **fields):
    return {"shape": shape, "type": type, "scale": SCALES.get(type)} | fields


def int8(*shape, **fields):
    return live(*shape, type="int8", **{"zero_point": -9} | fields)


def int16(*shape, **fields):
    return live(*shape, type="int16", **fields)


def floats(*shape):
    return live(*shape, data=np.random.default_rng(1).uniform(-1, 1, shape))


def ints(values):
    return live(*np.shape(values), type="int32", data=values)


def weights(*shape, axis=0):
    """They have a scale for each index of `axis`, or one if that is None."""
    scale = 0.002 if axis is None else np.linspace(0.001, 0.003, shape[axis])
    data = np.random.default_rng(2).integers(-127, 128, shape)
    return live(*shape, type="int8", data=data, scale=scale, dimension=axis or 0)


def biased(source, kernel, type="int32"):
    channels = kernel["shape"][kernel["dimension"]]
    return [
        source,
        kernel,
        live(channels, type=type, data=np.arange(channels) * 900, scale=kernel["scale"] * source["scale"]),
    ]


def one(name, inputs, outputs, table=None, **fields):
    model = ModelBuilder()
    graph = model.main
    operands = [(graph.tensor if "data" in it else graph.input)(**it) for it in inputs]
    results = [graph.output(**it) for it in (outputs if isinstance(outputs, list) else [outputs])]
    graph.operator(name, operands, results, table and options(table, **fields))
    return model


def dense(inputs, output, **fields):
    return one("FULLY_CONNECTED", inputs, output, "FullyConnected", **fields)


def convolution(inputs, output, strides=(1, 1), name="CONV_2D", **fields):
    table = {"CONV_2D": "Conv2D", "DEPTHWISE_CONV_2D": "DepthwiseConv2D", "TRANSPOSE_CONV": "TransposeConv"}[name]
    return one(name, inputs, output, table, strideH=strides[0], strideW=strides[1], **fields)


def upsampling(source, kernel, output, strides, **fields):
    return convolution([ints(output["shape"]), kernel, source], output, strides, "TRANSPOSE_CONV", **fields)


def pooling(name, source, output):
    return one(name, [source], output, "Pool2D", strideH=2, strideW=2, filterHeight=2, filterWidth=2)


def product(inputs, output, **fields):
    return one("BATCH_MATMUL", inputs, output, "BatchMatMul", **fields)


def squared_transpose():
    model = ModelBuilder()
    graph = model.main
    moved = graph.tensor([2, 4, 4])
    graph.operator("TRANSPOSE", [graph.input([4, 2, 4]), graph.tensor(**ints([1, 0, 2]))], [moved])
    graph.operator("BATCH_MATMUL", [moved, moved], [graph.output([2, 4, 4])], options("BatchMatMul"))
    return model


def swapped_halves():
    model = ModelBuilder()
    graph = model.main
    halves = [graph.tensor([1, 3, 4]), graph.tensor([1, 3, 4])]
    graph.operator("SPLIT", [graph.tensor(**ints(1)), graph.input([1, 6, 4])], halves, options("Split", numSplits=2))
    graph.operator("CONCATENATION", halves[::-1], [graph.output([1, 3, 8])], options("Concatenation", axis=2))
    return model


def dequantized_dense():
    model = ModelBuilder()
    graph = model.main
    graph.operator("DEQUANTIZE", [graph.tensor(**weights(5, 8))], [matrix := graph.tensor([5, 8])])
    graph.operator("FULLY_CONNECTED", [graph.input([1, 8]), matrix], [graph.output([1, 5])], options("FullyConnected"))
    return model


def shared_matrix():
    model = product([live(1, 3, 8), weights(8, 4, axis=None)], live(1, 3, 4))
    graph = model.main
    graph.operator("BATCH_MATMUL", [graph.input([1, 5, 8]), 1], [graph.output([1, 5, 4])], options("BatchMatMul"))
    return model


@pytest.fixture(scope="module")
def run():
    """Returns a function that gives a model's outputs on a runtime, or None if that refuses it or crashes."""
    with ExitStack() as stack:

        @cache
        def runner_of(runtime):
            if runtime == M55:
                needs_m55()
                job = job_holding(dense([live(1, 2), floats(2, 2)], live(1, 2)).build())
                return stack.enter_context(open_device(CORTEX_M55, job, job.model))
            if runtime == GPU:
                need_gpu()
                gpu = stack.enter_context(GpuRunner(Host(kernels="builtin"), Settings(kernels="builtin")))
                gpu.precision = "fp32"
                return gpu
            return stack.enter_context(HostRunner(runtime, Settings(kernels=runtime.kernels)))

        def outputs(model, runtime):
            runner, (entry,) = runner_of(runtime), entries(model)
            with suppress(RuntimeFailure):
                runner.load(model)
                (reply,) = runner.run([Call("random", entry, inputs_of(model))])
                return np.concatenate([it.ravel().astype(float) for it in reply.outputs])
            return None

        yield outputs


def inputs_of(model):
    graph, random = model.subgraphs[0], np.random.default_rng(0)
    tensors = [graph.tensors[index] for index in graph.inputs]
    largest = {"int8": 127, "int16": 30000, "int32": 3, "float32": 1}
    return [(random.uniform(-(it.type != "int32"), 1, it.shape) * largest[it.type]).astype(it.type) for it in tensors]


def agree(found, expected, model):
    """Integers may be a step off. The GPU and XNNPACK round the inputs of hybrid layers in their own ways."""
    graph = model.subgraphs[0]
    is_hybrid = any(it.quantization for it in graph.tensors)
    margin = 1 if graph.tensors[graph.outputs[0]].scale else 0.01 if is_hybrid else 1e-5
    return found is not None and np.ptp(expected) > 10 * margin and np.abs(found - expected).max() <= margin


def faults(target, runtime, *cases):
    return [pytest.param(target, runtime, step, model, id=f"{target}-{step}") for step, model in cases]


RANK_7, IMAGE = (2, 1, 3, 2, 2, 3, 4), (1, 4, 6, 8)
ON_HAND = [
    *faults(
        PHONE,
        XNNPACK,
        ("merge-axes", one("SOFTMAX", [live(*RANK_7)], live(*RANK_7), "Softmax", beta=1.0)),
        ("merge-axes", one("SUM", [live(*RANK_7), ints([2, -1])], live(2, 1, 2, 2, 3), "Reducer")),
        ("merge-axes", one("CONCATENATION", [live(*RANK_7)] * 2, live(2, 1, 3, 4, 2, 3, 4), "Concatenation", axis=3)),
        ("flat-dense", dense([live(*RANK_7), floats(5, 4)], live(*RANK_7[:-1], 5), keepNumDims=True)),
        (
            "split-as-slices",
            one("SPLIT", [ints(4), live(*RANK_7)], [live(2, 1, 3, 2, 1, 3, 4)] * 2, "Split", numSplits=2),
        ),
        ("second-transpose", squared_transpose()),
        ("bound-multiplier", dense(biased(int8(4, 8), weights(6, 8)), int8(4, 6, scale=3e-7))),
        ("bound-multiplier", product([int8(4, 8), weights(8, 6, axis=None)], int8(4, 6, scale=3e-7))),
        ("normal-scales", dense([live(4, 8), weights(2, 8) | {"scale": [0.002, 1e-40]}], live(4, 2))),
    ),
    *faults(
        M55,
        M55,
        (
            "dense-as-convolution",
            dense(biased(int16(3, 8), weights(5, 8), "int64"), int16(3, 5), fusedActivationFunction=RELU),
        ),
        ("wide-bias", dense(biased(int16(3, 8), weights(5, 8, axis=None)), int16(3, 5))),
        ("upright-convolution", convolution(biased(int8(1, 1, 19, 4), weights(3, 1, 5, 4)), int8(1, 1, 10, 3), (1, 2))),
        ("explicit-crop", upsampling(int8(1, 4, 5, 4), weights(3, 4, 4, 4), int8(1, 8, 10, 3), (2, 2))),
        ("explicit-crop", upsampling(int8(1, 4, 5, 4), weights(3, 2, 2, 4), int8(1, 4, 20, 3), (1, 4))),
        ("ungroup", convolution(biased(int16(*IMAGE), weights(6, 3, 3, 4), "int64"), int16(1, 4, 6, 6, scale=0.0005))),
        (
            "fixed-output",
            one("SOFTMAX", [int8(2, 4)], int8(2, 4, scale=0.003908, zero_point=-128), "Softmax", beta=1.0),
        ),
        ("repeat-column", one("MAXIMUM", [int8(*IMAGE), int8(1, 4, 1, 1)], int8(*IMAGE))),
        ("idle-operator", one("TRANSPOSE", [int8(3, 4), ints([0, 1])], int8(3, 4))),
        ("merge-axes", one("TRANSPOSE", [int8(1, 3, 5, 2, 4), ints([0, 1, 2, 4, 3])], int8(1, 3, 5, 4, 2))),
        ("merge-axes", one("PAD", [int8(2, 3, 2, 2, 4), ints([[0, 0]] * 4 + [[1, 2]])], int8(2, 3, 2, 2, 7))),
    ),
    *faults(
        "tflm",
        MICRO,
        (
            "merge-axes",
            one(
                "STRIDED_SLICE",
                [live(1, 3, 4, 4, 9), ints([0, -1, 0, 0, 2]), ints([0, 0, 0, 0, -1]), ints([1, 1, 1, 1, 2])],
                live(1, 4, 4, 3),
                "StridedSlice",
                endMask=15,
                shrinkAxisMask=2,
            ),
        ),
    ),
    *faults(
        GPU,
        GPU,
        ("stride-as-slice", convolution(biased(int8(1, 5, 6, 8), weights(4, 1, 1, 8)), int8(1, 3, 3, 4), (2, 2))),
        ("flat-dense", dense([live(1, 2, 3, 6), floats(5, 36)], live(1, 5))),
        ("split-as-slices", swapped_halves()),
        ("merge-axes", one("SUB", [live(5, 6), floats(5, 1)], live(5, 6), "Sub")),
        ("merge-axes", one("CUMSUM", [live(5, 6), ints(0)], live(5, 6), "Cumsum")),
        ("pad-scores", one("TOPK_V2", [live(2, 7), ints(6)], [live(2, 6), live(2, 6, type="int32")])),
        ("constants", dequantized_dense()),
        (
            "unfuse-activation",
            upsampling(live(1, 2, 3, 4), floats(8, 2, 2, 4), live(*IMAGE), (2, 2), fusedActivationFunction=RELU),
        ),
        ("unfuse-bias", dense([live(1, 8), floats(6, 8), live(6)], live(1, 6), fusedActivationFunction=RELU)),
        (
            "depth-multiplier",
            convolution(
                [live(1, 4, 6, 4), floats(1, 1, 1, 8), floats(8)],
                live(*IMAGE),
                name="DEPTHWISE_CONV_2D",
                depthMultiplier=2,
            ),
        ),
        ("repeat-scale", one("EMBEDDING_LOOKUP", [live(5, type="int32"), weights(4, 8, axis=None)], live(5, 8))),
        ("reverse-as-gather", one("REVERSE_V2", [live(1, 3, 6), ints([-1])], live(1, 3, 6))),
        ("squeeze", one("SQUEEZE", [live(1, 1, 1, 6)], live(1, 6), "Squeeze", squeezeDims=[1, 2])),
    ),
]
# The gate has measured these faults on releases that the tests do not install.
OF_OTHER_RELEASES = [
    *faults(
        "android@2.1.0",
        XNNPACK,
        ("explicit-padding", convolution([live(1, 8, 6, 2), floats(3, 2, 3, 2), floats(3)], live(1, 2, 6, 3), (4, 1))),
        ("own-weights", shared_matrix()),
    ),
    *faults("android@2.16", XNNPACK, ("repeat-value", one("PRELU", [live(*IMAGE), floats(1, 1, 1)], live(*IMAGE)))),
    *faults(
        f"{M55}@2025",
        M55,
        ("unbatch", pooling("MAX_POOL_2D", int8(3, 4, 6, 8), int8(3, 2, 3, 8))),
        ("unfuse-transpose", product([live(3, 4, 5), live(1, 4, 2)], live(3, 5, 2), adjX=True)),
    ),
    *faults("esp32-s3", MICRO, ("dense-as-convolution", dense(biased(int8(3, 8), weights(5, 8)), int8(3, 5)))),
]


@pytest.mark.parametrize(("target", "runtime", "step", "model"), ON_HAND)
def test_the_old_model_fails_on_the_real_runtime_and_the_new_one_is_right(run, target, runtime, step, model):
    repaired = Repaired(model, target)
    expected = run(repaired.old, REFERENCE)

    assert (repaired.steps, repaired.left) == ([step], [])
    assert agree(run(repaired.model, runtime), expected, repaired.old)
    assert not agree(run(repaired.old, runtime), expected, repaired.old)


@pytest.mark.parametrize(("target", "runtime", "step", "model"), OF_OTHER_RELEASES)
def test_the_form_for_another_release_is_equal(run, target, runtime, step, model):
    repaired = Repaired(model, target)

    assert (repaired.steps, repaired.left) == ([step], [])
    assert agree(run(repaired.model, runtime), run(repaired.old, REFERENCE), repaired.old)


@pytest.mark.parametrize(("name", "pool"), [("MAX_POOL_2D", np.max), ("AVERAGE_POOL_2D", np.mean)])
def test_pooling_between_two_scales_gives_the_real_values(run, name, pool):
    """No kernel of LiteRT rescales here, so the values that it should give are worked out."""
    repaired = Repaired(pooling(name, int8(*IMAGE), int8(1, 2, 3, 8, scale=0.1, zero_point=20)), PHONE)
    (image,) = inputs_of(repaired.old)
    expected = (pool(image.reshape(2, 2, 3, 2, 8), axis=(1, 3)).ravel() + 9.0) / 2 + 20

    assert (repaired.steps, repaired.left) == (["requantize"], [])
    assert agree(run(repaired.model, XNNPACK), expected, repaired.old)
    assert not agree(run(repaired.old, XNNPACK), expected, repaired.old)
    meant = as_meant(job_holding(repaired.old.data), job_holding(repaired.model.data))
    assert agree(run(meant.model, REFERENCE), expected, repaired.old)


def test_tflite_2_14_needs_a_per_channel_16x8_dense_layer_flat(run):
    layer = dense(biased(int16(2, 3, 8), weights(8, 8), "int64"), int16(2, 3, 8), keepNumDims=True)
    repaired, legacy = Repaired(layer, "litert@2.14"), Host(LEGACY_PACKAGE, "builtin", legacy_python())
    expected = run(repaired.old, REFERENCE)

    assert (repaired.steps, repaired.left) == (["flat-dense"], [])
    assert agree(run(repaired.model, legacy), expected, repaired.old)
    assert not agree(run(repaired.old, legacy), expected, repaired.old)


def test_a_scale_that_is_only_a_little_off_is_left_as_every_runtime_computes_it():
    repaired = Repaired(one("SELECT", [live(8, type="bool"), int8(8), int8(8, scale=0.052)], int8(8)))
    job = job_holding(repaired.old.data)

    assert (repaired.steps, repaired.left) == (["select"], ["kernel-wrong-values"])
    assert as_meant(job, job_holding(repaired.model.data)) is job


def test_a_product_with_a_scale_for_each_column_gives_the_real_values(run):
    matrix = weights(8, 4, axis=1)
    repaired = Repaired(product([int8(1, 3, 8), matrix], int8(1, 3, 4)), PHONE)
    expected = ((inputs_of(repaired.old)[0] + 9.0) @ (matrix["data"] * matrix["scale"]) - 9).clip(-128, 127).ravel()

    assert (repaired.steps, repaired.left) == (["product-as-dense"], [])
    assert agree(run(repaired.model, XNNPACK), expected, repaired.old)
    assert not agree(run(repaired.old, XNNPACK), expected, repaired.old)


def test_a_constant_is_requantized_in_the_file(run):
    repaired = Repaired(one("MAXIMUM", [int8(40), int8(data=10, scale=0.2, zero_point=0)], int8(40)))

    assert (repaired.operators, repaired.left) == (["MAXIMUM"], [])
    assert run(repaired.model, MICRO).min() == 10 * 0.2 / 0.05 - 9


def test_int4_weights_are_unpacked(run):
    def layer(**stored):
        inputs = biased(int16(1, 1, 2, 4), weights(1, 1, 1, 4, axis=3) | stored, "int64")
        return convolution(inputs, int16(1, 1, 2, 4, scale=1e-5), name="DEPTHWISE_CONV_2D", depthMultiplier=1)

    repaired = Repaired(layer(type="int4", data=bytes([0x7F, 0x39])), PHONE)
    expected = run(job_holding(layer(data=[-1, 7, -7, 3]).build()).model, REFERENCE)

    assert (repaired.steps, repaired.left) == (["unpack-weights"], [])
    assert agree(run(repaired.model, XNNPACK), expected, repaired.old)
    assert not agree(run(repaired.old, XNNPACK), expected, repaired.old)


def test_an_open_batch_stays_open():
    from ai_edge_litert.interpreter import Interpreter

    tensor = live(1, *RANK_7[1:], shapeSignature=[-1, *RANK_7[1:]])
    repaired = Repaired(one("SOFTMAX", [tensor], tensor, "Softmax", beta=1.0), PHONE)
    interpreter = Interpreter(model_content=bytes(repaired.model.data))
    interpreter.resize_tensor_input(interpreter.get_input_details()[0]["index"], RANK_7, strict=True)
    interpreter.allocate_tensors()

    assert repaired.steps == ["merge-axes"]
    assert tuple(interpreter.get_output_details()[0]["shape"]) == RANK_7


def test_a_called_subgraph_is_repaired_too(run):
    model = ModelBuilder()
    main, branch = model.main, model.graph("branch")
    branch.operator("SOFTMAX", [branch.input(RANK_7)], [branch.output(RANK_7)], options("Softmax", beta=1.0))
    inputs = [main.tensor([], "bool", data=True), main.input(RANK_7)]
    main.operator("IF", inputs, [main.output(RANK_7)], options("If", thenSubgraphIndex=1, elseSubgraphIndex=1))

    repaired = Repaired(model, PHONE)

    assert (repaired.steps, repaired.left) == (["merge-axes"], [])
    assert agree(run(repaired.model, XNNPACK), run(repaired.old, REFERENCE), repaired.old)


@pytest.mark.parametrize(
    ("target", "model"),
    [
        # No two of its axes can be merged.
        (M55, one("TRANSPOSE", [int8(2, 3, 4, 5, 6), ints([4, 3, 2, 1, 0])], int8(6, 5, 4, 3, 2))),
        (GPU, one("CUMSUM", [live(5, 6), ints(1)], live(5, 6), "Cumsum", exclusive=True)),
        (GPU, one("SQUEEZE", [live(1, 1, 2, 3, 6)], live(2, 3, 6), "Squeeze", squeezeDims=[0, 1])),
    ],
)
def test_no_pass_applies_where_the_target_would_fail_on_the_other_form_too(target, model):
    repaired = Repaired(model, target)

    assert repaired.steps == []
    assert repaired.left

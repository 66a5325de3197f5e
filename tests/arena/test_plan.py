import pytest

from arena.models import MODELS, conditional, layers, nested, single, spec, uncalled_subgraph
from support.builder import ModelBuilder
from tflite_gate.core.findings import Location
from tflite_gate.model.reader import parse
from tflite_gate.targets.arena import cmsis_nn, plan_arena, reference
from tflite_gate.targets.runtimes import MICRO
from tflite_gate.targets.target import LITERT_TARGET, Target

BUILDS = {
    "reference": Target("reference", MICRO, pointer_bytes=4),
    "plain": Target("plain", MICRO, pointer_bytes=4, kernels="cmsis-nn"),
    "dsp": Target("dsp", MICRO, pointer_bytes=4, kernels="cmsis-nn", simd="dsp"),
    "mve": Target("mve", MICRO, pointer_bytes=4, kernels="cmsis-nn", simd="mve"),
}
MICRO = BUILDS["reference"]

# `arena_used_bytes()` of TFLite Micro built for 32-bit Arm, in the order of BUILDS. See docs/memory.md.
USED_ON_ARM = {
    "conv-float32": (3080, 3016, 3016, 3016),
    "conv-int8": (1180, 1292, 1292, 1308),
    "conv-int16": (1820, 1932, 1932, 2076),
    "depthwise-float32": (4376, 4312, 4312, 4312),
    "depthwise-int8": (1500, 1500, 1500, 5964),
    "depthwise-int16": (2460, 2460, 2460, 2460),
    "transpose_conv-float32": (1960, 1960, 1960, 1960),
    "transpose_conv-int8": (2172, 1436, 1436, 1436),
    "transpose_conv-int16": (3820, 3820, 3820, 3820),
    "average_pool-int8": (2332, 2332, 2428, 2332),
    "average_pool-int16": (4252, 4252, 4348, 4252),
    "batch_matmul-int8": (828, 844, 844, 876),
    "batch_matmul-int16": (1084, 1100, 1100, 1100),
    "lstm-float32": (1880, 2104, 2104, 2104),
    "lstm-int8": (1484, 1932, 1932, 1932),
    "lstm-int16": (1580, 2284, 2284, 2284),
    "conv-int4": (1324, 1292, 1292, 1308),
    "depthwise-int4": (1564, 1612, 1612, 5964),
    "MEAN-int8": (940, 940, 940, 940),
    "SignalRfft-float32": (2552, 2552, 2552, 2552),
    "SignalIrfft-float32": (2296, 2296, 2296, 2296),
    "svdf-float32": (984, 984, 984, 984),
    "svdf-int8": (812, 812, 812, 860),
    "add_n-int8": (812, 812, 812, 812),
    "decode-0": (488, 488, 488, 488),
    "decode-2": (520, 520, 520, 520),
    "conv-1x1": (1180, 1180, 1180, 1180),
    "conv-1xn": (844, 1004, 1004, 908),
    "depthwise-5x5": (1500, 1500, 1804, 13900),
    "depthwise-one-channel": (1260, 1260, 1260, 1404),
    "transpose_conv-deep": (2444, 2796, 2796, 2844),
    "transpose_conv-int16-bias": (3868, 3868, 3868, 3868),
    "batch_matmul-adjoint": (828, 844, 844, 876),
    "softmax-int16": (2540, 2540, 2540, 2540),
    "log_softmax-int8": (396, 396, 396, 396),
    "mirror_pad": (13880, 13880, 13880, 13880),
    "gather": (504, 504, 504, 504),
    "embedding_lookup": (392, 392, 392, 392),
    "depth_to_space": (456, 456, 456, 456),
    "detection": (7424, 7424, 7424, 7424),
    "circular_buffer": (412, 412, 412, 412),
    "delay": (3448, 3448, 3448, 3448),
    "framer": (1556, 1556, 1556, 1556),
    "stacker": (756, 756, 756, 756),
    "overlap_add": (1192, 1192, 1192, 1192),
    "resource-variables": (1328, 1328, 1328, 1328),
}


def planned(builder, target=MICRO):
    model = parse(builder.build())
    return model, plan_arena(model, target)


@pytest.mark.parametrize("name", USED_ON_ARM)
def test_head_and_tail_are_those_of_a_32_bit_build(name):
    plans = [planned(MODELS[name](), target)[1] for target in BUILDS.values()]
    assert tuple(plan.head_bytes + plan.tail_bytes for plan in plans) == USED_ON_ARM[name]


def test_live_bytes_peak_and_buffers():
    model, plan = planned(layers(8, 100, 200, 4))
    assert plan.live_bytes(model) == [[32 + 400, 400 + 800, 800 + 16]]
    assert plan.peak() == Location(0, 1)
    assert [(it.tensor, it.offset, it.size) for it in plan.alive(0, 1)] == [(4, 0, 800), (2, 800, 400)]


def test_a_callee_runs_beside_its_callers_tensors():
    _, plan = planned(conditional())
    assert plan.peak() == Location(1, 0)
    assert [(it.subgraph, it.size) for it in plan.alive(1, 0)] == [(1, 400), (0, 32), (0, 32), (1, 32), (0, 16)]


def test_scratch_belongs_to_its_operator():
    _, plan = planned(MODELS["transpose_conv-int8"]())
    largest = plan.alive(0, 0)[0]
    assert (largest.tensor, largest.operator, largest.size) == (None, 0, 4 * 8 * 8 * 5)


def test_an_operator_that_never_runs_has_no_figure():
    model, plan = planned(uncalled_subgraph())
    assert plan.live_bytes(model)[1] == [None, None]
    assert plan.alive(1, 0) == []


def test_ethos_u_asks_for_an_address_and_a_size_of_each_operand():
    _, plan = planned(single("ethos-u", [spec([16], "uint8")] * 5, [spec([16], "uint8")] * 3))
    assert [it.size for it in plan.buffers if it.tensor is None] == [8 * 8, 8 * 4]
    assert plan.omissions == []


def test_litert_keeps_its_inputs_and_has_an_arena_for_each_subgraph():
    assert planned(layers(64, 16, 32, 16), LITERT_TARGET)[1].head_bytes == 256 + 64 + 128
    assert planned(uncalled_subgraph(), LITERT_TARGET)[1].head_bytes == (64 + 128 + 64) + (64 + 448 + 64)


def test_litert_keeps_unpacked_weights_for_good():
    _, plan = planned(single("DEQUANTIZE", [spec([100], "float16", data=1)], [spec([100])]), LITERT_TARGET)
    assert (plan.head_bytes, plan.tail_bytes) == (0, 448)


def test_calls_that_double_at_each_level_take_few_steps():
    model, plan = planned(nested(60))
    assert len(plan.schedule) < 3 * len(list(model.operators()))


@pytest.mark.parametrize("name", sorted({*reference.KERNELS, *reference.CUSTOM_KERNELS, *cmsis_nn.KERNELS}))
def test_malformed_operators_have_a_plan(name):
    builder = ModelBuilder()
    graph = builder.main
    tensors = [graph.input(**spec(shape, "int8")) for shape in ([], [0], [3], [2, 0, 0, 0], [1, 2, 2, 2])]
    for tensor in (-1, *tensors):
        for count, custom_options in ((0, None), (1, b"\x24\x01"), (3, b"\xff\x27\x08"), (24, b"\0\1\0\x24\0")):
            graph.operator(name, [tensor] * count, [tensor] * min(count, 2), custom_options=custom_options)
    for target in (*BUILDS.values(), LITERT_TARGET):
        _, plan = planned(builder, target)
        assert all(0 <= it.offset <= it.offset + it.size <= plan.head_bytes for it in plan.buffers)
        assert plan.arena_bytes >= plan.head_bytes + plan.tail_bytes


def test_what_a_malformed_operator_needs_is_an_omission():
    assert planned(single("CONV_2D", [spec([4])], [spec([4])]))[1].omissions == ["what a malformed CONV_2D needs"]

"""Our quantization against each runtime's own QUANTIZE kernel."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from support.builder import ModelBuilder
from support.needs import need_module
from tflite_gate.data.arrays import to_raw
from tflite_gate.model.ports import Port, entries
from tflite_gate.model.reader import parse

QUANTIZATIONS = [
    ("int8", 0.25, -3),
    ("int8", 1 / 255, -128),
    ("int8", 0.5847029, 83),
    ("uint8", 1 / 128, 128),
    ("uint8", 0.1, 7),
    ("int16", 1 / 1024, 0),
    ("int16", 0.00088, 0),
]


def probes(type, scale, zero_point):
    """Each tie from below the range to above it, the floats on either side, and random values."""
    limits = np.iinfo(type)
    steps = np.arange(limits.min - 20, limits.max + 20) - zero_point
    ties = ((steps + 0.5) * float(np.float32(scale))).astype(np.float32)
    spread = np.random.RandomState(0).uniform(ties[0], ties[-1], 20_000).astype(np.float32)
    return np.concatenate([ties, np.nextafter(ties, np.float32(1e9)), np.nextafter(ties, np.float32(-1e9)), spread])


def ours_and_theirs(kernels, type, scale, zero_point):
    values, builder = probes(type, scale, zero_point), ModelBuilder()
    source = builder.main.input(values.shape)
    builder.main.operator(
        "QUANTIZE", [source], [builder.main.output(values.shape, type, scale=scale, zero_point=zero_point)]
    )
    content = builder.build()
    ours = to_raw(values, entries(parse(memoryview(content)))[0].outputs[0])
    if kernels == "tflm":
        need_module("tflite_micro")
        from tflite_micro.python.tflite_micro.runtime import Interpreter as Micro

        micro = Micro.from_bytes(content, arena_size=4 << 20)
        micro.set_input(values, 0)
        micro.invoke()
        return values, ours, micro.get_output(0).copy()
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=getattr(OpResolverType, kernels))
    interpreter.allocate_tensors()
    interpreter.set_tensor(source, values)
    interpreter.invoke()
    return values, ours, interpreter.get_tensor(1)


@pytest.mark.parametrize(("type", "scale", "zero_point"), QUANTIZATIONS)
def test_the_reference_kernel_is_matched_exactly(type, scale, zero_point):
    _, ours, theirs = ours_and_theirs("BUILTIN_REF", type, scale, zero_point)
    assert np.array_equal(ours, theirs)


@pytest.mark.parametrize(("type", "scale", "zero_point"), [row for row in QUANTIZATIONS if row[0] != "uint8"])
def test_tflite_micro_is_matched_exactly_on_the_types_that_it_has(type, scale, zero_point):
    _, ours, theirs = ours_and_theirs("tflm", type, scale, zero_point)
    assert np.array_equal(ours, theirs)


@pytest.mark.parametrize("type", ["int8", "int32"])
def test_a_scalar_and_infinity(type):
    port, most = Port("x", "x", 0, type, (), (), 2.0, 1), np.iinfo(type).max
    assert [to_raw(np.array(value, np.float32), port).tolist() for value in (-5, 5, np.inf)] == [-2, 4, most]


@pytest.mark.parametrize("kernels", ["AUTO", "BUILTIN_WITHOUT_DEFAULT_DELEGATES"])
@pytest.mark.parametrize(("type", "scale", "zero_point"), QUANTIZATIONS)
def test_optimized_kernels_differ_only_at_ties_and_by_one_step(kernels, type, scale, zero_point):
    values, ours, theirs = ours_and_theirs(kernels, type, scale, zero_point)
    steps = values[ours != theirs].astype(float) / float(np.float32(scale))
    assert np.abs(ours.astype(int) - theirs).max() <= 1
    assert (np.abs(steps % 1 - 0.5) <= 3e-7 * np.maximum(np.abs(steps), 256)).all()

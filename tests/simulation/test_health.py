"""What a run shows with no golden."""

import numpy as np
import pytest

from support.builder import ModelBuilder, dense, options
from support.outcomes import error_of


def dead(bias):
    model = dense()
    model.raw.buffers[1].data = np.zeros(32, np.float32).view(np.uint8)
    model.raw.buffers[2].data = np.full(4, bias, np.float32).view(np.uint8)
    return model


def saturated():
    model = dense("int8")
    model.main.raw.tensors[3].quantization.scale[0] = 1 / 4000
    return model


@pytest.fixture
def simulate(project, gate):
    np.save("samples.npy", np.random.RandomState(0).uniform(-1, 1, (3, 8)).astype(np.float32))
    return lambda model, *flags: gate("simulate", model.save(project / "m.tflite"), *flags)


@pytest.mark.parametrize(
    ("model", "symptom"), [(dead(0), "all zero"), (dead(1), "the same"), (saturated(), "stuck at saturation")]
)
def test_a_dead_output_warns_on_generated_cases_and_fails_on_real_ones(model, symptom, simulate):
    finding = simulate(model).finding("output-stuck")
    assert (finding["message"], finding["severity"]) == (
        f"output 'y' is {symptom} in all 31 generated cases",
        "warning",
    )
    assert simulate(model, "--inputs", "samples.npy").finding("output-stuck")["severity"] == "error"


def test_a_live_model_is_not_flagged(simulate):
    outcome = simulate(dense("int8"), "--inputs", "samples.npy")
    assert (outcome.rules(), outcome.rules("warning")) == ({"golden-missing"}, set())


def test_one_constant_output_among_live_ones_only_warns(simulate):
    model = dense()
    model.main.operator("ZEROS_LIKE", [3], [model.main.output([1, 4])])
    assert simulate(model, "--inputs", "samples.npy").finding("output-stuck")["severity"] == "warning"


def test_nan_warns_on_generated_cases_and_fails_on_real_ones(simulate):
    model = ModelBuilder()
    model.main.operator("LOG", [model.main.input([1, 8])], [model.main.output([1, 8])])
    flags = ["--kernels", "builtin"]
    assert simulate(model, *flags).finding("output-non-finite")["severity"] == "warning"
    assert simulate(model, *flags, "--inputs", "samples.npy").finding("output-non-finite")["severity"] == "error"


def test_a_random_operator_is_not_repeatable(simulate):
    model = ModelBuilder()
    graph = model.main
    noise = graph.tensor([1, 8])
    graph.operator("RANDOM_UNIFORM", [graph.tensor([2], "int32", data=[1, 8])], [noise], options("Random"))
    graph.operator("ADD", [graph.input([1, 8]), noise], [graph.output([1, 8])], options("Add"))
    assert "another result on a second run" in simulate(model).finding("not-repeatable")["message"]


@pytest.mark.parametrize("key", ["inputs", "dataset"])
def test_samples_that_the_input_cannot_hold_are_reported_once(key, simulate, configure):
    configure(f"defaults: {{{key}: samples.npy}}")
    assert not simulate(dense("int8")).findings("input-range")
    np.save("samples.npy", np.load("samples.npy") * 255)
    assert "it holds -2 to 1.98" in simulate(dense("int8")).finding("input-range")["message"]


def test_nan_on_the_dataset_alone_fails(simulate, configure):
    configure("defaults: {dataset: samples.npy}")
    np.save("samples.npy", np.float32([[0.5] * 8, [np.inf] * 8]))
    assert "output-non-finite" in simulate(dense()).rules()


def test_a_reference_that_is_not_there_is_an_error_even_when_unused(simulate):
    assert "the reference gone.tflite" in error_of(simulate(dense("int8"), "--reference", "gone.tflite"))


def test_an_open_dimension_needs_a_shape_for_raw_files_and_the_shape_must_fit(simulate, configure):
    model = dense()
    model.main.raw.tensors[0].shapeSignature = [1, -1]
    np.load("samples.npy").tofile("samples.bin")
    assert "set `input_shapes`" in error_of(simulate(model, "--inputs", "samples.bin"))
    configure("defaults: {input_shapes: {x: [3, 8]}}")
    assert "only -1 is open" in error_of(simulate(model, "--inputs", "samples.bin"))
    configure("defaults: {input_shapes: {x: [1, 8]}}")
    assert simulate(model, "--inputs", "samples.bin").rules() == {"golden-missing"}


def by_own_spread():
    """Divides each value's distance from the least by the largest one, which is 0/0 for a constant input."""
    model = ModelBuilder()
    graph = model.main
    source, axis = graph.input([1, 8]), graph.tensor([1], "int32", data=[1])
    least, shifted, spread = graph.tensor([1, 1]), graph.tensor([1, 8]), graph.tensor([1, 1])
    graph.operator("REDUCE_MIN", [source, axis], [least], options("Reducer", keepDims=True))
    graph.operator("SUB", [source, least], [shifted], options("Sub"))
    graph.operator("REDUCE_MAX", [shifted, axis], [spread], options("Reducer", keepDims=True))
    graph.operator("DIV", [shifted, spread], [graph.output([1, 8])], options("Div"))
    return model


def test_nan_on_constant_cases_alone_does_not_block_a_golden_of_good_samples(simulate, project, gate, configure):
    by_own_spread().save(project / "m.tflite")
    configure("defaults: {kernels: reference}")
    assert gate("golden", "update").rules() == {"output-non-finite"}
    for command in (["golden", "update"], ["simulate"]):
        outcome = gate(*command, "--inputs", "samples.npy", "--strict")
        assert (outcome.code, outcome.finding("output-non-finite")["severity"]) == (0, "note")
    np.save("samples.npy", np.ones((3, 8), np.float32))
    assert gate("golden", "update", "--inputs", "samples.npy").rules() == {"output-non-finite"}


def test_the_constant_count_of_a_detector_is_not_stuck(corpus, gate):
    model = corpus / "public/tflite-support/coco_ssd_mobilenet_v1_1.0_quant_2018_06_29.tflite"
    outcome = gate("simulate", model)
    assert (outcome.model["runs"][0]["cases"], outcome.findings("output-stuck")) == (31, [])

"""`simulate --kernels gpu`, on the real accelerator and a software driver."""

from pathlib import Path

import numpy as np
import pytest

import tflite_gate
from support.builder import ModelBuilder, dense, options
from support.gpu import hide_gpu, need_gpu
from support.needs import need_linux
from support.sweeps import exhaustive
from tflite_gate.core.errors import GateError

ROW, ONE = [1, 1, 1, 1024], [1, 1, 1, 1]
MODEL = Path("m.tflite")
FEW_CASES = "random_cases: 2, pattern_cases: 0"


@pytest.fixture
def on_gpu(gate):
    need_gpu()
    return lambda model, *arguments: gate("simulate", model, "--kernels", "gpu", *arguments)


def skips(outcome):
    return {skip["check"]: skip["reason"] for skip in outcome.model["skipped"]}


def step(graph, name, inputs, shape, is_last=False):
    kind = {"SUM": "Reducer", "MEAN": "Reducer", "MUL": "Mul", "SUB": "Sub", "ADD": "Add"}.get(name)
    result = (graph.output if is_last else graph.tensor)(shape)
    graph.operator(name, inputs, [result], kind and options(kind, **({"keepDims": True} if kind == "Reducer" else {})))
    return result


def row_sum():
    model = ModelBuilder()
    graph = model.main
    step(graph, "SUM", [graph.input(ROW), graph.tensor([1], "int32", data=3)], ONE, is_last=True)
    return model.save(MODEL)


def layer_norm(by_sum=True):
    """With a MEAN for the variance, the accelerator knows the pattern and computes it safely."""
    model = ModelBuilder()
    graph = model.main
    source, axis = graph.input(ROW), graph.tensor([1], "int32", data=3)
    centred = step(graph, "SUB", [source, step(graph, "MEAN", [source, axis], ONE)], ROW)
    variance = step(graph, "SUM" if by_sum else "MEAN", [step(graph, "MUL", [centred, centred], ROW), axis], ONE)
    if by_sum:
        variance = step(graph, "MUL", [variance, graph.tensor([1], data=1 / 1024)], ONE)
    scale = step(graph, "RSQRT", [step(graph, "ADD", [variance, graph.tensor([1], data=1e-3)], ONE)], ONE)
    step(graph, "MUL", [centred, scale], ROW, is_last=True)
    return model.save(MODEL)


def chain(*names):
    model = ModelBuilder()
    graph = model.main
    tensor = graph.input([1, 8])
    for position, name in enumerate(names, 1):
        tensor = step(graph, name, [tensor], [1, 8], is_last=position == len(names))
    return model.save(MODEL)


def samples(values):
    np.save("x.npy", np.float32(values).reshape(ROW))
    return "x.npy"


def test_a_sound_model_passes_in_both_precisions_with_no_golden(on_gpu):
    outcome = on_gpu(dense().save(MODEL))
    assert outcome.code == 0
    runs = outcome.model["runs"]
    assert [run["environment"] for run in runs] == ["litert-gpu-fp32", "litert-gpu-fp16"]
    assert all(run["compared_outputs"] == run["cases"] > 0 for run in runs)
    gpu = runs[0]["gpu"]
    assert (gpu["backend"], gpu["operators"], gpu["on_gpu"], gpu["partitions"]) == ("WebGPU", 1, 1, 1)
    assert gpu["is_software"]
    assert "llvmpipe" in gpu["adapter"]


@pytest.mark.parametrize(
    ("build", "values", "operator", "name"),
    [(row_sum, np.full(1024, 100), 0, "SUM"), (layer_norm, np.linspace(-400, 400, 1024), 2, "MUL")],
)
def test_an_overflow_in_fp16_is_blamed_on_precision(on_gpu, build, values, operator, name):
    outcome = on_gpu(build(), "--inputs", samples(values))
    finding = outcome.finding("gpu-precision")
    assert outcome.rules() == {"gpu-precision"}
    assert (finding["details"]["cause"], finding["location"]["operator"]) == ("float16", operator)
    assert f"({name}), which reaches" in finding["message"]


def test_a_gpu_target_runs_it_beside_the_cpu_and_tells_one_story(cli, configure):
    need_gpu()
    configure(f"defaults: {{targets: [android-gpu], input_range: [0, 100], {FEW_CASES}}}")
    model = row_sum()
    assert cli("golden", "update", model).code == 0
    outcome = cli("simulate", model)
    assert outcome.code == 0
    for words in ("litert-xnnpack", "warning gpu-precision", "note float16-overflow", "WebGPU", "OpenCL may differ"):
        assert words in outcome.out


def test_an_overflow_that_the_gpu_survives_stays_a_warning_and_says_so(gate):
    need_gpu()
    inputs = samples(np.linspace(-400, 400, 1024))
    outcome = gate("simulate", layer_norm(by_sum=False), "--target", "android-gpu", "--inputs", inputs)
    finding = outcome.finding("float16-overflow")
    assert (finding["severity"], outcome.findings("gpu-precision")) == ("warning", [])
    assert "still gave the CPU's outputs" in finding["message"]


def test_an_app_in_fp32_is_not_held_to_fp16(on_gpu, configure):
    configure("defaults: {device: {gpu_precision: fp32}}")
    outcome = on_gpu(row_sum(), "--inputs", samples(np.full(1024, 100)))
    assert outcome.code == 0
    assert "gpu_precision" in skips(outcome)["gpu fp16"]


def test_cpu_tolerance_replaces_the_margins(on_gpu, configure):
    configure("defaults: {device: {cpu_tolerance: {atol: 0.00001, rtol: 0}}}")
    assert on_gpu(dense().save(MODEL)).rules("warning") == {"gpu-precision"}


def test_operators_on_the_cpu_are_named_with_the_reason_and_counted(on_gpu, configure):
    model = chain("TANH", "ABS", "LOG_SOFTMAX", "LOG_SOFTMAX")
    finding = on_gpu(model).finding("delegate-fallback")
    assert (finding["severity"], finding["tier"]) == ("error", "simulation")
    assert "1 partition): LOG_SOFTMAX (operator 2, 3: Operation is not supported)" in finding["message"]
    configure("defaults: {device: {cpu_operators: [LOG_SOFTMAX], gpu_precision: fp32}}")
    outcome = on_gpu(model)
    assert (outcome.code, outcome.finding("delegate-fallback")["severity"]) == (0, "note")
    assert not [reason for reason in skips(outcome).values() if "no effect" in reason]


def test_a_gpu_that_takes_nothing_is_no_pass_but_no_proof_against_the_old_delegate(on_gpu):
    model = chain("LOG_SOFTMAX")
    assert on_gpu(model).finding("gpu-failed")["severity"] == "error"
    finding = on_gpu(model, "--target", "android-gpu@2.16").finding("gpu-failed")
    assert (finding["severity"], finding["details"]["failure"]) == ("warning", "unused")
    assert "older GPU delegate" in finding["message"]


def test_a_backend_fault_in_fp32_is_an_error_on_generated_cases(on_gpu):
    """The accelerator ignores the stride of a quantized 1x1 convolution, as in the shortcuts of a ResNet."""
    model = ModelBuilder()
    graph, step = model.main, 1 / 64
    operands = [
        graph.input([1, 32, 32, 16], "int8", scale=step),
        graph.tensor([16, 1, 1, 16], "int8", data=64 * np.eye(16).reshape(16, 1, 1, 16), scale=[step] * 16),
        graph.tensor([16], "int32", data=0, scale=[step * step] * 16),
    ]
    result = graph.output([1, 16, 16, 16], "int8", scale=step)
    graph.operator("CONV_2D", operands, [result], options("Conv2D", strideW=2, strideH=2), version=3)
    outcome = on_gpu(model.save(MODEL))
    assert (outcome.rules(), outcome.findings("gpu-precision")) == ({"gpu-differs"}, [])
    assert "the first to diverge is operator 0 (CONV_2D)" in outcome.finding("gpu-differs")["message"]


def test_each_signature_gets_its_own_inputs_by_name(on_gpu):
    model = ModelBuilder()
    for key, graph in (("first", model.main), ("second", model.graph("second"))):
        left, right = graph.input([1, 4]), graph.input([1, 4])
        difference = step(graph, "SUB", [left, right], [1, 4], is_last=True)
        bent = step(graph, "TANH" if key == "first" else "ABS", [left], [1, 4], is_last=True)
        model.signature(key, graph, {"b": right, "a": left}, {"z": bent, "y": difference})
    outcome = on_gpu(model.save(MODEL))
    assert outcome.code == 0
    assert outcome.model["runs"][0]["gpu"]["partitions"] == 2


def test_the_python_api_needs_no_golden():
    need_gpu()
    report = tflite_gate.simulate(dense().build(), kernels="gpu")
    assert report.status == "pass"


def test_locate_names_the_operator_that_overflows(gate):
    need_gpu()
    outcome = gate("locate", layer_norm(), "--kernels", "gpu", "--inputs", samples(np.linspace(-400, 400, 1024)))
    assert outcome.finding("diverges")["location"]["operator"] == 2


def test_with_no_driver_it_is_an_error_if_asked_for_and_else_a_skip(gate, monkeypatch):
    need_linux("hiding the GPU")
    hide_gpu(monkeypatch)
    model = dense().save(MODEL)
    asked = gate("simulate", model, "--kernels", "gpu")
    assert asked.code == 2
    assert "mesa-lavapipe" in asked.out
    assert "no Vulkan driver" in skips(gate("simulate", model, "--target", "android-gpu"))["gpu"]


def test_golden_update_records_nothing_for_the_gpu_and_says_so(gate, project):
    outcome = gate("golden", "update", dense().save(MODEL), "--kernels", "gpu")
    assert outcome.code == 0
    assert "none was recorded" in skips(outcome)["golden"]
    assert [path.name for path in project.iterdir()] == [MODEL.name]


def test_a_runtime_with_no_gpu_is_refused(cli):
    outcome = cli("simulate", dense().save(MODEL), "--kernels", "gpu", "--runtime", "tflm")
    assert (outcome.code, "tflm has no gpu kernels" in outcome.out + outcome.err) == (2, True)


@pytest.mark.parametrize(
    ("name", "rule", "failure", "operator"),
    [
        ("stack_unstack.f32", "gpu-differs", None, "operator 1 (UNPACK), when it feeds operator 2 (PACK)"),
        ("stack_unstack.int8", "gpu-failed", "crash", "(PACK)"),
        ("pad.16x8", "gpu-failed", "shader", "(PAD)"),
        ("keras_cnn_flatten.f32", "gpu-failed", "refusal", "(RESHAPE)"),
    ],
)
def test_the_backends_faults_on_the_corpus(on_gpu, corpus, name, rule, failure, operator):
    outcome = on_gpu(corpus / "converted" / f"{name}.tflite")
    finding = outcome.finding(rule)
    assert (outcome.code, finding["severity"], finding["details"].get("failure")) == (1, "error", failure)
    assert finding["details"]["cause"] == "backend"
    assert operator in finding["message"]


@pytest.mark.parametrize("name", ["ad01_int8", "kws_ref_model", *exhaustive("pretrainedResnet", "vww_96_int8")])
def test_the_mlperf_tiny_models_pass(on_gpu, corpus, configure, name):
    configure(f"defaults: {{{FEW_CASES}}}")
    outcome = on_gpu(corpus / "public" / "tiny" / f"{name}.tflite", "--config", ".tflite-gate.yaml")
    assert (outcome.code, outcome.rules("warning")) == (0, set())
    assert len(outcome.model["runs"]) == 2


def test_a_saturated_softmax_does_not_hide_the_quantized_resnets_fault(on_gpu, corpus):
    outcome = on_gpu(corpus / "public" / "tiny" / "pretrainedResnet_quant.tflite")
    assert "operator 6 (CONV_2D)" in outcome.finding("gpu-differs")["message"]


def test_a_gpu_target_takes_its_samples_from_the_dataset(cli, gate, configure):
    need_gpu()
    np.savez("set.npz", x=np.full([3, *ROW[1:]], 100, "float32"), y=np.zeros(3, int))
    configure(f"models: [{{path: {row_sum()}, targets: android-gpu, dataset: set.npz, metrics: mse, {FEW_CASES}}}]")
    cli("golden", "update")
    outcome = gate("simulate")
    assert (outcome.rules(), "gpu accuracy" in skips(outcome)) == ({"gpu-precision"}, True)
    assert "WebGPU on the host, and a phone's OpenCL may differ" in outcome.finding("gpu-precision")["fix"]


@pytest.mark.parametrize(("offset", "is_wrong"), [(5000, True), (1, False)])
def test_an_offset_does_not_hide_a_wrong_arg_max(on_gpu, offset, is_wrong):
    model = ModelBuilder()
    graph = model.main
    logits = step(graph, "ADD", [graph.input([1, 8]), graph.tensor([1, 8], data=offset)], [1, 8])
    axis, choice = graph.tensor([], "int32", data=1), graph.output([1], "int32")
    graph.operator("ARG_MAX", [logits, axis], [choice], options("ArgMax", outputType=2))
    assert bool(on_gpu(model.save(MODEL)).findings("gpu-precision")) == is_wrong


@pytest.mark.parametrize(("scale", "is_wrong"), [(1e-4, True), (1, False)])
def test_a_detectors_boxes_do_not_hide_its_scores(on_gpu, scale, is_wrong):
    model = ModelBuilder()
    graph, row = model.main, [1, 8]
    source = graph.input(row)
    small = step(graph, "MUL", [source, graph.tensor(row, data=scale)], row)
    root = step(graph, "SQRT", [step(graph, "MUL", [small, small], row)], row)
    scores = step(graph, "MUL", [root, graph.tensor(row, data=1 / scale)], row)
    boxes = step(graph, "MUL", [source, graph.tensor(row, data=640)], row)
    graph.operator("CONCATENATION", [boxes, scores], [graph.output([1, 16])], options("Concatenation", axis=1))
    graph.raw.tensors[scores].name = "model/fused/BiasAdd;" * 9
    messages = [it["message"] for it in on_gpu(model.save(MODEL)).findings("gpu-precision")]
    assert ["the part 'model/fused/BiasAdd;model/fu..." in it for it in messages] == [True] * is_wrong


def test_a_model_that_outlasts_the_timeout_on_a_gpu_target_is_a_warning(gate, monkeypatch):
    def too_slow(*arguments):
        raise GateError("a software driver is slow")

    need_gpu()
    monkeypatch.setattr("tflite_gate.checks.gpu.check._GpuCheck.try_in", too_slow)
    assert (
        gate("simulate", dense().save(MODEL), "--target", "android-gpu").finding("gpu-failed")["severity"] == "warning"
    )


@pytest.mark.parametrize(
    ("name", "rules"),
    [("public/tiny/ad01_int8", set()), ("converted/stack_unstack.int8", {"gpu-failed"})],
)
def test_locate_passes_rounding_and_not_a_crash(gate, corpus, name, rules):
    need_gpu()
    assert gate("locate", corpus / f"{name}.tflite", "--kernels", "gpu").rules() == rules

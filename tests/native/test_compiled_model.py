"""LiteRT's CompiledModel in the runner, with the real GPU accelerator on a software driver."""

from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from support.builder import ModelBuilder, options
from support.gpu import hide_gpu, need_gpu
from support.native import app_libraries, chain, model_of, two_signatures
from support.outcomes import error_of
from tflite_gate.model.ports import entries
from tflite_gate.project.settings import Settings
from tflite_gate.project.settings.device import Binary
from tflite_gate.runners import accelerator_log
from tflite_gate.runners.devices import open_device
from tflite_gate.runners.runner import Call, RuntimeFailure, Schedule, Timed

MODEL = Path("model.tflite")
ONES = np.ones((1, 4), np.float32)


@pytest.fixture(autouse=True)
def _driver():
    need_gpu()


@contextmanager
def opened(delegate="gpu", libraries=(), **device):
    settings = Settings(device={"library": tuple(Binary(str(path)) for path in libraries), **device})
    with open_device("local", SimpleNamespace(settings=settings), None) as runner:
        yield runner.with_delegate(delegate)


def first_output(runner, builder, values=ONES):
    model = model_of(builder)
    runner.load(model)
    (reply,) = runner.run([Call("", entries(model)[0], [values])])
    return reply.outputs[0]


def running_sum():
    """Adds half of each input to a variable, which the GPU leaves to the CPU."""
    model = ModelBuilder()
    graph, start = model.main, model.graph("start")
    handles = [it.tensor([], "resource") for it in (graph, start)]
    graph.operator("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=1))
    for it, handle in zip((graph, start), handles, strict=True):
        it.operator("VAR_HANDLE", [], [handle], options("VarHandle", container="", sharedName="sum"))
    start.operator("ASSIGN_VARIABLE", [handles[1], start.tensor([1, 4], data=0)], [])
    half, old, new = graph.tensor([1, 4]), graph.tensor([1, 4]), graph.output([1, 4])
    graph.operator("MUL", [graph.input([1, 4]), graph.tensor([1, 4], data=0.5)], [half], options("Mul"))
    graph.operator("READ_VARIABLE", [handles[0]], [old])
    graph.operator("ADD", [old, half], [new], options("Add"))
    graph.operator("ASSIGN_VARIABLE", [handles[0], new], [])
    return model


def test_the_default_library_reaches_the_gpu_and_names_what_it_leaves(gate, set_device):
    set_device(delegates="gpu")
    chain("ZEROS_LIKE").save(MODEL)
    outcome = gate("device", "--profile")
    (device,) = outcome.model["devices"]
    assert not outcome.findings("delegate-differs")
    assert device["run"]["golden"].endswith("-gpu-fp16")
    assert device["compiled_model"].endswith("a software driver")
    assert (device["partitions"], device["fallback_ops"]) == (1, ["ZEROS_LIKE"])
    assert device["latency_ms"]["p50"] > 0
    assert any("while it profiles" in it["reason"] for it in outcome.model["skipped"] if it["check"] == "--profile")


@pytest.mark.parametrize("is_own", [False, True])
def test_each_precision_is_the_one_that_runs(is_own):
    fine = np.full((1, 4), 1 + 2**-12, np.float32)
    with opened(libraries=app_libraries() * is_own) as gpu:
        assert first_output(gpu, chain(), fine)[0, 0] == 0.5
        assert first_output(gpu.with_delegate("gpu", fp32=True), chain(), fine)[0, 0] == fine[0, 0] / 2


def test_what_xnnpack_runs_for_the_gpu_is_a_fallback(gate, set_device):
    model = ModelBuilder()
    graph = model.main
    left, right = (graph.input([1, 1, 2, 2, 2, 2]) for _ in range(2))
    graph.operator("ADD", [left, right], [graph.output([1, 1, 2, 2, 2, 2])], options("Add"))
    model.save(MODEL)
    with opened("xnnpack") as xnnpack:
        assert xnnpack.load(model_of(model)).replaced
    set_device(delegates="gpu")
    assert "took none of the model's 1 operator" in gate("device").finding("delegate-failed")["message"]


def test_a_gpu_that_takes_nothing_in_a_later_process_is_not_timed():
    with opened() as gpu:
        model = model_of(chain())
        on_gpu = gpu.load(model)
        refused = ModelBuilder()
        refused.main.operator("ZEROS_LIKE", [refused.main.input([1, 4])], [refused.main.output([1, 4])])
        swapped = replace(on_gpu, handle=gpu.load(model_of(refused)).handle)
        with pytest.raises(RuntimeFailure, match="took none of the operators this time"):
            gpu.time([Timed(swapped, Call("", entries(model)[0], [ONES]))], Schedule(0, 1))


def test_signatures_are_called_by_their_keys():
    model = model_of(two_signatures(is_open=False))
    add, sub = entries(model)
    a, b = np.float32([[1, 2, 3]]), np.ones((1, 3), np.float32)
    with opened() as gpu:
        assert {subgraph for subgraph, _ in gpu.load(model).replaced} == {0, 1}
        replies = list(gpu.run([Call("", sub, [a, b]), Call("", add, [a, b]), Call("", sub, [b, a])]))
    assert [[values.tolist() for values in reply.outputs] for reply in replies] == [
        [[[0, 1, 2]], [[-1, -2, -3]]],
        [[[2, 3, 4]], [[-1, -2, -3]]],
        [[[0, -1, -2]], [[-1, -1, -1]]],
    ]


def test_a_resized_input_stays_on_the_gpu():
    model = ModelBuilder()
    graph = model.main
    rows, halves = (add([1, 4], shapeSignature=[-1, 4]) for add in (graph.input, graph.output))
    graph.operator("MUL", [rows, graph.tensor([1, 4], data=0.5)], [halves], options("Mul"))
    with opened() as gpu:
        (entry,) = entries(gpu.load(model_of(model)).model)
        replies = gpu.run(Call("", entry, [np.full((n, 4), 1 + 2**-12, np.float32)]) for n in (1, 200))
        assert [reply.outputs[0].tolist() for reply in replies] == [[[0.5] * 4] * n for n in (1, 200)]


def test_locate_names_the_operator_that_the_gpu_gets_wrong(gate, set_device, corpus):
    set_device(gpu_precision="fp32")
    model = str(corpus / "converted/stack_unstack.f32.tflite")
    outcome = gate("locate", model, "--device", "local", "--delegate", "cpu", "--delegate", "gpu")
    assert "operator 1 (UNPACK)" in outcome.finding("diverges")["message"]


def test_state_lasts_through_a_sequence_and_an_endurance_run_repeats():
    model = model_of(running_sum())
    calls = [Call("", entries(model)[0], [ONES], continues=n > 0) for n in range(3)]
    with opened() as gpu:
        assert gpu.load(model).replaced
        assert [reply.outputs[0][0, 0] for reply in gpu.run(calls * 2)] == [0.5, 1, 1.5] * 2
        laps = list(gpu.endure(calls, Schedule(1, 9)))
    assert [lap.reply and lap.reply.outputs[0][0, 0] for lap in laps] == [0.5, 1, 1.5] + [None] * 6
    assert all(lap.ms > 0 for lap in laps)


def test_a_shader_that_does_not_compile_fails_though_litert_reports_success(gate, set_device):
    model = ModelBuilder()
    graph = model.main
    operands = [
        graph.input([1, 2, 2, 4], "int16", scale=0.01),
        graph.tensor([4, 2], "int32", data=[[0], [1], [1], [0]]),
    ]
    graph.operator("PAD", operands, [graph.output([1, 4, 4, 4], "int16", scale=0.01)], options("Pad"))
    model.save(MODEL)
    set_device(delegates="gpu")
    outcome = gate("golden", "update", "--device", "local")
    assert "a shader does not compile" in outcome.finding("delegate-failed")["message"]
    assert not Path("tflite-goldens").exists()


def test_no_driver_is_an_error_that_says_how_to_get_one(gate, set_device, monkeypatch):
    hide_gpu(monkeypatch)
    set_device(delegates="gpu")
    chain().save(MODEL)
    assert "no Vulkan driver" in error_of(gate("device"))


def test_a_runtime_without_its_accelerator_is_an_error_and_no_cpu_run(gate, set_device):
    Path("libLiteRt.so").write_bytes(app_libraries()[0].read_bytes())
    set_device(delegates="gpu", library="libLiteRt.so")
    chain().save(MODEL)
    assert "finds no GPU accelerator" in error_of(gate("device"))


@pytest.mark.parametrize(("delegate", "partitions"), [("cpu", 0), ("xnnpack", 2)])
def test_a_library_with_no_interpreter_serves_the_cpu_and_resizes(delegate, partitions):
    model = model_of(two_signatures())
    sub = entries(model)[1]
    widths = (3, 500, 2)
    with opened(delegate, app_libraries()[:1], threads=2) as runner:
        assert len(runner.load(model).replaced) == partitions
        replies = runner.run(Call("", sub, [np.full((1, n), it, np.float32) for it in (5, 1)]) for n in widths)
        assert [reply.outputs[0].tolist() for reply in replies] == [[[4] * n] for n in widths]


@pytest.mark.parametrize(
    ("name", "precision"),
    [("converted/stack_unstack.f32", "fp16"), ("faulty/pool_scale_mismatch", "fp32")],
    ids=["outputs", "logits"],
)
def test_grossly_wrong_values_on_generated_cases_are_not_recorded(gate, set_device, corpus, name, precision):
    set_device(delegates="gpu", gpu_precision=precision)
    MODEL.write_bytes((corpus / f"{name}.tflite").read_bytes())
    finding = gate("golden", "update", "--device", "local").finding("delegate-differs")
    assert finding["severity"] == "error"
    assert "rounding explains at most" in finding["message"]
    assert not Path("tflite-goldens").exists()


def test_rounding_beyond_a_tight_tolerance_stays_a_warning(gate, set_device):
    exact = {"atol": 0, "rtol": 0, "mismatch_ratio": 0}
    set_device(delegates="gpu", gpu_precision="fp32", cpu_tolerance=exact)
    chain("EXP", "SIN").save(MODEL)
    assert gate("device").finding("delegate-differs")["severity"] == "warning"


def test_a_software_driver_gives_the_score_no_speed(gate, set_device):
    score = {"runs": 100, "weights": {"accuracy": 0, "speed": 1, "robustness": 1}}
    set_device(delegates="gpu", latency_budget="0.000001ms", beside={"score": score})
    chain().save(MODEL)
    parts = {it["name"]: it for it in gate("score").model["score"]["parts"]}
    assert (parts["speed"]["value"], parts["robustness"]["value"]) == (None, 100)
    assert "software" in parts["speed"]["detail"]


def test_match_driver_names_the_golden_after_this_machines_driver(monkeypatch):
    def environment(delegate="gpu", **device):
        job = SimpleNamespace(settings=Settings(device=device))
        with open_device("local", job, model_of(chain())) as runner:
            return runner.with_delegate(delegate).environment

    own = environment(match_driver=True)
    assert own.startswith(f"{environment()}-driver-")
    assert environment("cpu", match_driver=True) == environment("cpu")
    monkeypatch.setattr(accelerator_log, "adapter", lambda log: accelerator_log.Adapter("another GPU", False))
    assert environment(match_driver=True) != own


@pytest.mark.parametrize("is_indirect", [False, True])
def test_an_output_whose_size_depends_on_the_values_is_a_named_skip(gate, set_device, is_indirect):
    model = ModelBuilder()
    graph = model.main
    halves, mask = graph.tensor([1, 8]), graph.tensor([1, 8], "bool")
    found = (graph.tensor if is_indirect else graph.output)([1, 2], "int64", shapeSignature=[-1, 2])
    graph.operator("MUL", [graph.input([1, 8]), graph.tensor([1, 8], data=0.5)], [halves], options("Mul"))
    graph.operator("GREATER", [halves, graph.tensor([1, 8], data=0.0)], [mask])
    graph.operator("WHERE", [mask], [found])
    if is_indirect:
        graph.operator("CAST", [found], [graph.output([1, 2], shapeSignature=[-1, 2])])
    model.save(MODEL)
    set_device(library=str(app_libraries()[0]))
    outcome = gate("golden", "update", "--device", "local")
    assert (outcome.model["devices"][0]["status"], outcome.model["findings"]) == ("skipped", [])
    assert any("known only in the run" in it["reason"] for it in outcome.model["skipped"])


def test_a_flex_model_gets_the_flex_advice(gate, set_device, corpus):
    set_device(delegates="gpu")
    outcome = gate("device", str(corpus / "converted/keras_lstm.f32.tflite"))
    assert "without SELECT_TF_OPS" in outcome.finding("runtime-refused")["fix"]


@pytest.mark.parametrize(
    ("delegate", "costs"),
    [
        ("cpu", [("MUL", []), ("ZEROS_LIKE", []), ("TANH", [])]),
        ("xnnpack", [("MUL", []), ("ZEROS_LIKE", []), ("TANH", [])]),
        ("gpu", [("gpu", [0]), ("ZEROS_LIKE", []), ("TANH", [])]),
    ],
)
def test_an_apps_own_library_times_the_operators(delegate, costs):
    model = model_of(chain("ZEROS_LIKE", "TANH"))
    with opened(delegate, app_libraries()) as runner:
        subject = Timed(runner.load(model), Call("", entries(model)[0], [ONES]))
        (found,) = runner.time_operators([subject], Schedule(1, 3))
    assert [(it.op, it.opaque) for it in found] == costs

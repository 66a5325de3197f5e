import io
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from support.builder import ModelBuilder, dense, options
from support.jobs import job_holding
from tflite_gate.checks.repair.mending import mend
from tflite_gate.checks.repair.proof import prove
from tflite_gate.core.findings import Finding, Skipped
from tflite_gate.core.measurements import AccuracyReport, Agreement
from tflite_gate.model.reader import parse
from tflite_gate.rewrite.passes import all_passes

PROMISES = ("identical", "rounding", "approximate")


class Proof:
    def __init__(self, old, new, promise="rounding", target="litert", **settings):
        old, new = (it.build() if isinstance(it, ModelBuilder) else it for it in (old, new))
        job = job_holding(old, targets=(target,), **settings)
        self.results = list(prove(job, job.holding(parse(new)), promise))
        errors = [it for it in self.of(Finding) if it.severity == "error"]
        self.rules, self.message = sorted({it.rule for it in errors}), " ".join(it.message for it in errors)

    def of(self, kind):
        return [it for it in self.results if isinstance(it, kind)]


def unary(*names, shape=(1, 8), model=None, graph=None):
    model = model or ModelBuilder()
    graph = graph or model.main
    tensor = graph.input(shape, name="x")
    for number, name in enumerate(names, 1):
        result = graph.output(shape, name="y") if number == len(names) else graph.tensor(shape)
        graph.operator(name, [tensor], [result])
        tensor = result
    return model


def minimum_by_select():
    model = ModelBuilder()
    graph = model.main
    x, y, is_less = graph.input([2, 3]), graph.input([2, 3]), graph.tensor([2, 3], "bool")
    graph.operator("LESS", [x, y], [is_less])
    graph.operator("SELECT", [is_less, x, y], [graph.output([2, 3])])
    return model.build()


def mended(content, repair):
    return list(mend(job_holding(content, targets=("tflm",)), [repair]))[-1].job.model.data


def test_a_sound_repair_is_proved_on_litert_and_on_the_target():
    old = minimum_by_select()
    select = next(it for it in all_passes() if it.name == "select")

    proof = Proof(old, mended(old, select), target="tflm")

    assert proof.rules == []
    on_litert, on_target = proof.of(Agreement)
    assert on_litert.new_environment.startswith("litert-builtin")
    assert on_target.new_environment.startswith("tflm-reference")
    assert (on_target.is_identical, on_target.largest_error, on_target.generated_cases) == (True, 0, 28)


@pytest.mark.parametrize("promise", PROMISES)
def test_a_deliberately_wrong_pass_is_stopped_by_the_proof(promise):
    def swapped(site, cursor):
        condition, x, y = site.operator.inputs
        cursor.add("SELECT_V2", [condition, y, x], site.operator.outputs[0])
        cursor.remove()

    old = minimum_by_select()
    wrong = next(it for it in all_passes() if it.name == "select").replace(rewrite=swapped)

    assert Proof(old, mended(old, wrong), promise, "tflm").rules == ["repair-differs"]


@pytest.mark.parametrize(("change", "stopped"), [(2e-7, PROMISES[:1]), (0.01, PROMISES[:2]), (-2, PROMISES)])
def test_each_promise_has_its_own_margin(change, stopped):
    def scaled(factor):
        model = ModelBuilder()
        graph = model.main
        graph.operator("MUL", [graph.input([1, 8]), graph.tensor([1], data=factor)], [graph.output([1, 8])])
        return model

    for promise in PROMISES[len(stopped) - 1 : len(stopped) + 1]:
        proof = Proof(scaled(1), scaled(1 + change), promise)
        assert bool(proof.rules) == (promise in stopped)
        assert proof.of(Agreement)[0].relative_error == pytest.approx(abs(change) / 2, rel=0.3)


def test_a_limit_that_the_usual_cases_never_reach_is_tested():
    assert "in case 'wide-" in Proof(unary("RELU6"), unary("RELU")).message


def test_a_fault_that_noise_would_hide_is_found_at_its_layer():
    def sensitive(bias):
        model = ModelBuilder()
        graph = model.main
        tensor = graph.input([1, 64], "int8", scale=1 / 128)
        # The first layer turns one step of its input into many, and the second adds the bias.
        for number, (gain, offset) in enumerate(((50, 0), (1, bias))):
            weights = graph.tensor([64, 64], "int8", data=np.eye(64) * gain, scale=1)
            offsets = graph.tensor([64], "int32", data=offset, scale=1 / 128)
            result = (graph.output if number else graph.tensor)([1, 64], "int8", scale=1 / 128)
            graph.operator("FULLY_CONNECTED", [tensor, weights, offsets], [result], options("FullyConnected"))
            tensor = result
        return model

    assert "operator 1 (FULLY_CONNECTED) of the original is off by 4 steps" in Proof(sensitive(0), sensitive(4)).message
    one_step = Proof(sensitive(0), sensitive(1))
    assert (one_step.rules, one_step.of(Agreement)[0].error_steps) == ([], pytest.approx(1))


def test_one_dead_channel_among_many_is_another_function():
    def masked(last):
        model = ModelBuilder()
        graph = model.main
        mask = graph.tensor([2048], data=[1] * 2047 + [last])
        graph.operator("MUL", [graph.input([1, 4, 2048]), mask], [graph.output([1, 4, 2048])])
        return model

    assert "channel 2047 of output" in Proof(masked(1), masked(0), "approximate").message


def test_a_choice_is_compared_even_where_the_logits_agree():
    def choosing(name, type):
        model = dense()
        graph, kind = model.main, getattr(schema.TensorType, type.upper())
        graph.raw.outputs = []
        operands = [3, graph.tensor([], "int32", data=1)]
        graph.operator(
            name.upper().replace("G", "G_"), operands, [graph.output([1], type)], options(name, outputType=kind)
        )
        return model

    old = choosing("ArgMax", "int64")
    narrowed = Proof(old, choosing("ArgMax", "int32"), "approximate")
    assert (narrowed.rules, narrowed.of(Agreement)[0].changed_choices) == ([], 0)
    assert Proof(old, choosing("ArgMin", "int32"), "approximate").rules == ["repair-differs"]
    assert "was int64 and is int32" in Proof(old, choosing("ArgMax", "int32")).message


def test_every_signature_is_compared():
    def signed(name):
        model = unary("ABS")
        unary(name, model=model, graph=(second := model.graph("second")))
        for key, graph in (("first", model.main), ("second", second)):
            model.signature(key, graph, {"x": 0}, {"y": 1})
        return model

    assert "(NEG) of subgraph 1" in Proof(signed("NEG"), signed("ABS"), target="tflm").message


def test_lost_signatures_metadata_and_files_are_named():
    old, new, archive = dense(), dense(), io.BytesIO()
    old.signature("serve", old.main, {"x": 0}, {"y": 3})
    for name in ("author", "min_runtime_version"):
        old.metadata(name, b"1.5")
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr("labels.txt", "cat")

    proof = Proof(old.build() + archive.getvalue(), new, "approximate")

    assert [it.message.removeprefix("after the repair, ") for it in proof.results] == [
        "the signatures were serve and are none",
        "the metadata entry 'author' is gone",
        "the appended file 'labels.txt' is gone",
    ]


def test_an_open_batch_may_become_one_but_no_size_may_change():
    old = unary("ABS")
    for tensor in old.main.raw.tensors:
        tensor.shapeSignature = [-1, 8]

    assert Proof(old, unary("ABS")).rules == []
    assert Proof(old, unary("ABS", shape=(8, 1))).rules == ["repair-interface"]


@pytest.mark.parametrize("names", [("ZEROS_LIKE",), ("ABS", "NEG", "SQRT"), ("Unknown",)])
def test_nothing_is_proved_where_no_fault_could_show(names):
    assert Proof(unary(*names), unary(*names)).rules == ["repair-unproved"]


def test_an_original_that_litert_refuses_runs_on_another_runtime():
    old = dense()
    old.raw.operatorCodes[0].version = 99

    proof = Proof(old, dense())

    assert proof.rules == []
    assert proof.of(Agreement)[0].old_environment.startswith("tflm")


def test_a_model_that_the_target_refuses_is_not_proved():
    assert Proof(minimum_by_select(), minimum_by_select(), target="tflm").rules == ["runtime-refused"]


def test_a_runtime_that_is_not_installed_is_skipped():
    proof = Proof(dense(), dense(), target="litert@2.14", runtime_python={"tflite-runtime": "/no/python"})

    assert proof.rules == []
    assert [it.check for it in proof.of(Skipped)] == ["proof on tflite-runtime"]


def test_a_wrong_offline_plan_shows_on_the_target_alone():
    def planned(*offsets):
        model = ModelBuilder()
        graph = model.main
        x, negative = graph.input([1, 8]), graph.tensor([1, 8])
        graph.operator("NEG", [x], [negative])
        graph.operator("MAXIMUM", [x, negative], [graph.output([1, 8])])
        model.metadata("OfflineMemoryAllocation", np.int32([1, 0, 3, *offsets]).tobytes())
        return model

    assert Proof(planned(-1, -1, -1), planned(0, 32, 64), "identical", "tflm").rules == []
    assert "repair-differs" in Proof(planned(-1, -1, -1), planned(0, 0, 64), "identical", "tflm").rules


def test_a_dataset_gives_the_accuracy_verdict(tmp_path):
    def leaning(bias):
        model = ModelBuilder()
        graph = model.main
        graph.operator("ADD", [graph.input([1, 2]), graph.tensor([2], data=[0, bias])], [graph.output([1, 2])])
        return model

    for label, lead in (("0", 0.001), ("1", -0.001)):
        (tmp_path / label).mkdir()
        np.save(tmp_path / label / "samples.npy", np.float32([[it + lead, it] for it in range(1, 11)]))

    proof = Proof(leaning(0), leaning(0.002), "approximate", dataset=(str(tmp_path),))

    assert proof.rules == ["accuracy-drop"]
    metric = proof.of(AccuracyReport)[0].metrics[0]
    assert (metric.value, metric.reference, proof.of(Agreement)[0].real_cases) == (0.5, 1, 20)


@pytest.mark.parametrize(("gain", "severities"), [(1, []), (0.6, ["warning"]), (-1, ["error"])])
def test_a_quantized_model_is_judged_on_the_samples(tmp_path, gain, severities):
    old, new = ModelBuilder(), ModelBuilder()
    old.main.operator("ABS", [old.main.input([1, 8], name="x")], [old.main.output([1, 8], name="y")])
    # The samples are positive, so this need not be ABS on the generated cases.
    graph = new.main
    operands = [graph.input([1, 8], "int8", name="x", scale=1), graph.tensor([1], "int8", data=gain * 100, scale=0.01)]
    graph.operator("MUL", operands, [graph.output([1, 8], "int8", name="y", scale=1)])
    np.save(tmp_path / "samples.npy", np.arange(80, dtype=np.float32).reshape(10, 8))

    proof = Proof(old, new, "approximate", inputs=(str(tmp_path / "samples.npy"),))

    assert [it.severity for it in proof.of(Finding)] == severities


def test_state_that_is_lost_between_steps_shows_in_a_sequence():
    def accumulating(remembers):
        model = ModelBuilder()
        graph, start = model.main, model.graph("start")
        handle, first = (it.tensor([], "resource") for it in (graph, start))
        start.operator("VAR_HANDLE", [], [first], options("VarHandle", sharedName="sum"))
        start.operator("ASSIGN_VARIABLE", [first, start.tensor([1, 4], data=0)], [])
        x, so_far, total = graph.input([1, 4]), graph.tensor([1, 4]), graph.output([1, 4])
        graph.operator("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=1))
        graph.operator("VAR_HANDLE", [], [handle], options("VarHandle", sharedName="sum"))
        graph.operator("READ_VARIABLE", [handle], [so_far])
        graph.operator("ADD", [x, so_far], [total])
        graph.operator("ASSIGN_VARIABLE", [handle, total if remembers else so_far], [])
        return model

    assert "in case 'sequence-" in Proof(accumulating(True), accumulating(False)).message


def test_a_wrong_branch_is_stopped():
    def branching(otherwise):
        model = ModelBuilder()
        graph = model.main
        for name in ("ABS", "NEG"):
            unary(name, model=model, graph=model.graph(name))
        choice = options("If", thenSubgraphIndex=1, elseSubgraphIndex=otherwise)
        graph.operator("IF", [graph.input([1], "bool"), graph.input([1, 8])], [graph.output([1, 8])], choice)
        return model

    assert Proof(branching(2), branching(1), "approximate").rules == ["repair-differs"]


def test_a_random_output_is_left_out():
    model = unary("ABS")
    graph = model.main
    graph.operator("RANDOM_UNIFORM", [graph.tensor([1], "int32", data=4)], [graph.output([4])], options("Random"))

    proof = Proof(model, model, "identical")

    assert proof.rules == []
    assert "is random, so it was not compared" in proof.of(Skipped)[0].reason


def test_only_a_calibrated_model_is_told_to_calibrate():
    (finding,) = Proof(unary("ABS", "NEG"), unary("ABS", "ABS"), "approximate").of(Finding)

    assert "calibrate" not in finding.fix.lower()
    assert "is allowed" in finding.message

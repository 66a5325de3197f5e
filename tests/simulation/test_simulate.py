import shutil

import numpy as np
import pytest

from support.builder import ModelBuilder, dense, options, pack, unpack
from support.needs import corpus_rows, need_module
from support.sweeps import exhaustive
from tflite_gate.data import all_cases
from tflite_gate.model.reader import parse
from tflite_gate.project.settings import Settings
from tflite_gate.runners.host import Host, HostRunner
from tflite_gate.runners.runner import evaluate
from tflite_gate.targets.runtimes import PACKAGES


@pytest.fixture
def swap(project, gate):
    """Record one model, and simulate another in its place."""

    def run(before, after, *flags):
        before.save(project / "m.tflite")
        assert gate("golden", "update", *flags).code == 0
        after.save(project / "m.tflite")
        return gate("simulate", *flags)

    return run


def adding(constant, operator="ADD"):
    model = ModelBuilder()
    graph = model.main
    operands = [graph.input([1, 3], name="x"), graph.tensor([1, 3], data=constant)]
    graph.operator(operator, operands, [graph.output([1, 3], name="y")], options(operator.title()))
    return model


def gathering(rows):
    model = ModelBuilder()
    graph = model.main
    operands = [
        graph.tensor([rows, 2], data=np.arange(rows * 2).reshape(rows, 2)),
        graph.input([1], "int32", name="row"),
    ]
    graph.operator("GATHER", operands, [graph.output([1, 2])], options("Gather"))
    return model


def two_signatures(bias, outputs=("sum", "difference")):
    model = ModelBuilder()
    model.main.operator("NEG", [model.main.input([2])], [model.main.output([2])])
    model.signature("negate", model.main, {"x": 0}, {"y": 1})
    graph = model.graph("pair")
    a, b, shifted = graph.input([2]), graph.input([2]), graph.tensor([2])
    results = {name: graph.output([2]) for name in outputs}
    graph.operator("ADD", [a, graph.tensor([2], data=bias)], [shifted], options("Add"))
    graph.operator("ADD", [a, b], [results["sum"]], options("Add"))
    graph.operator("SUB", [shifted, b], [results["difference"]], options("Sub"))
    model.signature("combine", graph, {"a": a, "b": b}, results)
    return model


def test_a_failure_names_case_output_element_and_top_class(swap, configure, gate):
    configure("defaults: {random_cases: 0, pattern_cases: 0}")
    outcome = swap(adding([0.5, 0, 0]), adding([0.5, 0, 0.75]))
    finding = outcome.finding("output-drift")
    assert outcome.code == 1
    assert finding["message"] == (
        "output 'y' differs in 3 of 3 cases, most in 'zeros': element [0, 2] is 0.75, golden 0, off by 0.75 "
        "(limit 0.01); 1 of 3 elements mismatches (limit 2%); the top class changed in 3 cases (0 real), "
        "from 0 to 2 in this one; the model file changed"
    )
    assert ("tolerance" in finding["fix"], finding["details"]["passing_atol"]) == (False, 0.76)
    assert (finding["location"]["case"], finding["location"]["output"]) == ("zeros", "y")

    configure("defaults: {random_cases: 0, pattern_cases: 0, tolerance: {atol: 0.76}}")
    assert gate("simulate").code == 0


def test_a_tolerance_for_one_output_beats_the_models(swap, configure, gate):
    configure("defaults: {tolerance: {atol: 1}, outputs: {difference: {tolerance: {atol: 0.1}}}}")
    outcome = swap(two_signatures(0), two_signatures(0.5))
    assert outcome.finding("output-drift")["message"].startswith("output 'difference' of signature 'combine' differs")
    assert outcome.model["runs"][0]["compared_outputs"] == 31 * 3
    configure("defaults: {outputs: {difference: {tolerance: {atol: 0.6}}}}")
    assert gate("simulate").code == 0


def test_a_setting_for_an_output_that_does_not_exist_is_an_error(project, configure, gate):
    two_signatures(0).save(project / "m.tflite")
    configure("defaults: {outputs: {diference: {}}}")
    outcome = gate("simulate")
    assert (outcome.code, "did you mean 'difference'" in outcome.model["error"]) == (2, True)


def test_outputs_are_matched_by_name(swap):
    assert swap(two_signatures(0), two_signatures(0, outputs=("difference", "sum"))).code == 0


def test_several_inputs_come_by_name_from_an_npz(swap, project):
    np.savez("pair.npz", b=np.float32([1, 2]), a=np.float32([10, 20]))
    swap(two_signatures(0), two_signatures(0), "--inputs", "pair.npz")
    (arrays,) = project.glob("tflite-goldens/**/*.npz")
    with np.load(arrays) as golden:
        assert golden["entry1_output1"].reshape(-1, 2)[31].tolist() == [9, 18]


@pytest.mark.parametrize("constant", [np.nan, np.inf])
def test_a_new_nan_or_infinity_fails_under_any_tolerance(constant, swap, configure):
    configure("defaults: {tolerance: {atol: 1e30, mismatch_ratio: 100%}}")
    outcome = swap(adding(0), adding([0, constant, 0]))
    assert outcome.code == 1
    assert "at element [0, 1]" in outcome.finding("output-non-finite")["message"]


@pytest.mark.parametrize(
    ("after", "message"),
    [
        (dense(outputs=5), "has shape [1, 5], golden [1, 4]"),
        (dense(inputs=9), "input 'x' was float32 [1, 8] and is float32 [1, 9]"),
        (two_signatures(0), "the signatures were"),
    ],
)
def test_a_changed_shape_fails(after, message, swap):
    assert message in swap(dense(), after).finding("output-shape")["message"]


def test_a_model_that_was_quantized_again_meets_the_same_stimulus(swap, project):
    """The saturation values of the new input are twice the old ones, and so would be its raw samples."""
    np.save("raw.npy", np.int8([[-100, 50, 20, 0, 126, -8, 64, 2]]))
    outcome = swap(dense("int8"), dense("int8", input_scale=1 / 32), "--inputs", "raw.npy")
    assert (outcome.code, outcome.model["runs"][0]["compared_outputs"]) == (0, 33)


def test_changed_samples_fail_and_the_rest_is_still_compared(swap, project, gate, configure):
    configure("defaults: {inputs: data, noise_cases: 0}")
    (project / "data").mkdir()
    for name in "abc":
        np.save(f"data/{name}.npy", np.full(8, ord(name), np.float32))
    assert not swap(dense(), dense()).findings("no-real-inputs")
    np.save("data/a.npy", np.zeros(8, np.float32))
    (project / "data/c.npy").rename("data/d.npy")
    outcome = gate("simulate")
    assert [finding["message"] for finding in outcome.findings("golden-cases")] == [
        "1 case not in the golden: d.npy",
        "1 case with other inputs than the golden's: a.npy",
        "1 case of the golden not in this run: c.npy",
    ]
    assert outcome.model["runs"][0]["compared_outputs"] == 32


def test_says_so_when_there_are_no_real_inputs(swap):
    outcome = swap(dense(), dense())
    assert (outcome.code, outcome.finding("no-real-inputs")["severity"]) == (0, "note")


def test_rejected_cases_are_recorded_and_a_changed_outcome_fails(swap):
    outcome = swap(gathering(1), gathering(1))
    assert outcome.code == 0
    assert 0 < outcome.model["runs"][0]["rejected_cases"] < 7
    assert "now running: maximum" in swap(gathering(1), gathering(2)).finding("case-outcome")["message"]
    assert "now rejected: maximum" in swap(gathering(2), gathering(1)).finding("case-outcome")["message"]


def test_a_run_in_which_no_case_gave_outputs_fails(project, configure, gate):
    gathering(2).save(project / "m.tflite")
    configure("defaults: {input_range: {row: [5, 9]}}")
    for command in (["golden", "update"], ["simulate"]):
        assert "rejects all 7 cases" in gate(*command).finding("runtime-refused")["message"]
    assert not (project / "tflite-goldens").exists()


def test_a_real_sample_may_not_be_rejected(project, gate):
    gathering(2).save(project / "m.tflite")
    np.save("far.npy", np.int32([7]))
    finding = gate("golden", "update", "--inputs", "far.npy").finding("runtime-refused")
    assert "rejects 1 real sample, first 'far.npy'" in finding["message"]
    assert finding["location"]["operator"] == 0


def test_string_inputs_and_outputs(swap):
    def picking(row):
        model = ModelBuilder()
        graph = model.main
        operands = [graph.input([4], "string"), graph.tensor([1], "int32", data=row)]
        graph.operator("GATHER", operands, [graph.output([1], "string")], options("Gather"))
        return model

    assert swap(picking(2), picking(2)).code == 0
    assert "tolerance" not in swap(picking(2), picking(0)).finding("output-drift")["fix"]


@pytest.mark.parametrize("runtime", ["litert", "tflm"])
@pytest.mark.parametrize("name", ["micro-wake-word-models/okay_nabu", "tflite-micro/trained_lstm_int8"])
def test_the_order_of_cases_changes_no_output(name, runtime, corpus):
    need_module(PACKAGES[runtime].module)
    model, host = parse((corpus / f"public/{name}.tflite").read_bytes()), Host(PACKAGES[runtime], "reference")
    with HostRunner(host, Settings()) as running:
        entries = running.entries(model)
        cases = list(all_cases(model, entries, Settings(random_cases=8, sequence_steps=0)))
        running.load(model)

        def outputs(order):
            return {result.case.name: result.outputs[0].tolist() for result in evaluate(running, order, entries)}

        assert outputs(cases) == outputs(cases[::-1])
        assert outputs(cases) != outputs([case._replace(continues=True) for case in cases]), "the model has no state"


def test_run_stops_at_the_first_tier_that_fails_and_times_each(project, gate):
    dense().save(project / "good.tflite")
    gate("golden", "update")
    (project / "bad.tflite").touch()
    outcome = gate("run")
    assert [(model["tiers"], model["status"]) for model in outcome.json["models"]] == [
        (["static"], "fail"),
        (["static", "simulation"], "pass"),
    ]
    assert [(tier["name"], tier["models"]) for tier in outcome.json["tiers"]] == [("static", 2), ("simulation", 1)]
    assert all(tier["seconds"] > 0 for tier in outcome.json["tiers"])


@pytest.mark.parametrize("are_small", [True, *exhaustive(False)])
def test_every_public_model_that_litert_runs_meets_its_golden(are_small, corpus, configure, gate):
    configure("defaults: {golden_sample: 20000}")
    rows = [
        row for row in corpus_rows() if row["file"].startswith("public/") and row.get("litert") == {"verdict": "runs"}
    ]
    # LiteRT gives only zeros for this one, so its golden is refused.
    paths = [corpus / row["file"] for row in rows if "static_w8_a16_quantized_k_einsum" not in row["file"]]
    paths = [path for path in paths if (path.stat().st_size < 10_000) == are_small]
    assert len(paths) >= 10
    for command in (["golden", "update"], ["simulate"]):
        outcome = gate(*command, *paths)
        assert [model["path"] for model in outcome.json["models"] if model["status"] != "pass"] == []


def test_changed_weights_fail(corpus, project, gate):
    shutil.copyfile(corpus / "public/tiny/kws_ref_model.tflite", "m.tflite")
    assert gate("golden", "update").code == 0
    model = unpack(project / "m.tflite")
    graph = model.subgraphs[0]
    model.buffers[graph.tensors[graph.operators[4].inputs[1]].buffer].data[:256] = 100
    (project / "m.tflite").write_bytes(pack(model))
    assert (gate("check").code, gate("simulate").rules()) == (0, {"output-drift"})

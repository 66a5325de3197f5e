"""Choosing, starting, constraining and losing the runtimes."""

import os
import sys
import venv

import numpy as np
import pytest

from support.builder import ModelBuilder, dense, options
from support.needs import lacking, legacy_python, need_module
from support.outcomes import error_of
from tflite_gate.model.ports import entries
from tflite_gate.model.reader import parse
from tflite_gate.project.settings import Settings
from tflite_gate.runners.host import Host, HostRunner
from tflite_gate.runners.runner import Call


def environments(outcome):
    return [run["environment"].removesuffix("-x86_64") for run in outcome.model["runs"]]


def test_an_abort_is_a_finding_and_the_other_models_still_run(corpus, project, gate):
    dense().save(project / "m.tflite")
    outcome = gate(
        "golden", "update", corpus / "faulty/add_multiplier_overflow.tflite", "m.tflite", "--kernels", "builtin"
    )
    assert "crashed (SIGABRT) while loading" in outcome.finding("runtime-crash")["message"]
    assert [model["status"] for model in outcome.json["models"]] == ["fail", "pass"]
    assert gate("simulate", corpus / "faulty/add_multiplier_overflow.tflite").rules() & {
        "runtime-crash",
        "runtime-refused",
    }


def test_an_endless_loop_ends_at_the_deadline(project, configure, gate):
    model = ModelBuilder()
    condition, body = model.graph("condition"), model.graph("body")
    value = condition.input([1])
    condition.operator("EQUAL", [value, value], [condition.output([1], "bool")])
    body.operator("NEG", [body.input([1])], [body.output([1])])
    loop = options("While", condSubgraphIndex=1, bodySubgraphIndex=2)
    model.main.operator("WHILE", [model.main.input([1])], [model.main.output([1])], loop)
    model.save(project / "m.tflite")
    configure("defaults: {timeout: 1}")
    assert "gave no answer within 1 s" in gate("simulate").finding("runtime-crash")["message"]


def test_one_run_for_each_distinct_runtime_among_the_targets(project, configure, gate):
    need_module("tflite_micro")
    dense("int8").save(project / "m.tflite")
    configure(f"defaults: {{targets: [gd32f407, tflm, litert@2.14, litert], runtime_python: '{legacy_python()}'}}")
    assert gate("golden", "update").code == 0
    outcome = gate("simulate", "--strict")
    assert (outcome.code, environments(outcome)) == (0, ["tflm-reference", "tflite-runtime-xnnpack", "litert-xnnpack"])
    assert outcome.model["runs"][1]["runtime_version"] == "2.14.0"

    dense("int8", seed=1).save(project / "m.tflite")
    assert [finding["target"] for finding in gate("simulate").findings("output-drift")] == [
        "gd32f407",
        "litert@2.14",
        "litert",
    ]


def test_kernels_have_goldens_of_their_own(project, gate):
    dense().save(project / "m.tflite")
    gate("golden", "update")
    for kernels in ("builtin", "reference"):
        outcome = gate("simulate", "--kernels", kernels)
        assert (outcome.rules(), environments(outcome)[0].split("-")[1]) == ({"golden-missing"}, kernels)
    assert "tflm has no xnnpack kernels" in error_of(gate("simulate", "--runtime", "tflm", "--kernels", "xnnpack"))


def test_says_when_the_installed_version_is_not_the_targets(project, configure, gate):
    dense().save(project / "m.tflite")
    configure(
        f"defaults: {{targets: [litert@2.10, litert@2.17], runtime_python: {{tflite-runtime: '{legacy_python()}'}}}}"
    )
    messages = [finding["message"] for finding in gate("golden", "update").findings("runtime-version")]
    assert messages[0] == "target litert@2.10 is TFLite 2.10, but tflite-runtime 2.14.0 ran"
    assert messages[1].startswith("target litert@2.17 is TFLite 2.17, but litert ")


@pytest.mark.parametrize(
    ("release", "fix"),
    [("2024-06-01", "<=0.dev20240601235959"), ("TensorFlowLite_ESP32", "No wheel is that old"), ("2026-11-01", None)],
)
def test_says_when_the_wheel_is_not_the_targets_tflite_micro(release, fix, project, gate):
    need_module("tflite_micro")
    dense().save(project / "m.tflite")
    outcome = gate("golden", "update", "--target", f"tflm@{release}")
    assert environments(outcome)[0].startswith("tflm-")
    assert [fix in it["fix"] for it in outcome.findings("runtime-version")] == ([True] if fix else [])
    assert all((it["severity"] == "note") == ("ESP32" in release) for it in outcome.findings("runtime-version"))


@pytest.mark.parametrize(("runtime", "extra"), [("tflite-runtime", "legacy"), ("tflm", "micro"), ("litert", "sim")])
def test_a_runtime_that_is_not_installed_is_never_replaced(runtime, extra, project, tmp_path, configure, gate):
    dense().save(project / "m.tflite")
    venv.create(tmp_path / "bare")
    configure(
        f"defaults: {{runtime_python: '{tmp_path / 'bare' / ('Scripts' if os.name == 'nt' else 'bin') / 'python'}'}}"
    )
    outcome = gate("golden", "update", "--runtime", runtime)
    assert (outcome.code, outcome.model["runs"]) == (2, [])
    assert f"pip install 'tflite-gate[{extra}]'" in outcome.model["error"]


def test_micro_reports_its_arena_and_runs_inside_the_configured_one(corpus, configure, gate):
    need_module("tflite_micro")
    path = corpus / "public/tiny/kws_ref_model.tflite"
    needed = gate("check", path, "--target", "tflm").model["memory"]["arena_bytes"]
    configure(f"defaults: {{targets: tflm, arena: {needed + 64}}}")
    (run,) = gate("golden", "update", path).model["runs"]
    assert (run["golden_state"], run["arena_measured_bytes"], run["arena_predicted_bytes"]) == ("created", 24272, 24272)

    configure(f"defaults: {{targets: tflm, arena: {needed - 256}}}")
    assert "does not fit `arena: " in gate("simulate", path).finding("runtime-refused")["fix"]


def hungry():
    """It needs 64 MB of activations."""
    model = ModelBuilder()
    graph = model.main
    wide = graph.tensor([4000, 4000])
    graph.operator("ADD", [graph.input([4000, 1]), graph.input([1, 4000])], [wide], options("Add"))
    graph.operator(
        "REDUCE_MAX", [wide, graph.tensor([2], "int32", data=[0, 1])], [graph.output([])], options("Reducer")
    )
    return model


def test_peak_memory_is_reported_and_a_limit_is_enforced(project, configure, gate):
    if sys.platform != "linux":
        lacking("only Linux measures and limits memory")
    hungry().save(project / "m.tflite")
    settings = "kernels: builtin, random_cases: 0"
    configure(f"defaults: {{{settings}, memory_limit: 100MiB}}")
    outcome = gate("golden", "update")
    assert outcome.code == 0
    assert 64e6 <= outcome.model["runs"][0]["peak_memory_bytes"] < 80e6

    configure(f"defaults: {{{settings}, memory_limit: 32MiB}}")
    outcome = gate("simulate")
    (finding,) = outcome.findings("runtime-crash") + outcome.findings("runtime-refused")
    assert "memory_limit" in finding["fix"]


def test_locked_memory_counts_against_the_limit_or_is_listed_as_skipped(project, configure, gate):
    if sys.platform != "linux":
        lacking("only Linux measures and limits memory")
    hungry().save(project / "m.tflite")
    configure("defaults: {kernels: builtin, random_cases: 0, memory_limit: 100MiB, memory_pressure: 60MiB}")
    outcome = gate("golden", "update")
    could_not_lock = "memory_pressure" in [skipped["check"] for skipped in outcome.model["skipped"]]
    assert outcome.code == (0 if could_not_lock else 1)


@pytest.mark.parametrize("elements", [4, 60_000, 600_000])
def test_replies_keep_to_their_calls_whatever_the_size_and_after_a_run_is_given_up(elements):
    builder = ModelBuilder()
    builder.main.operator("NEG", [builder.main.input([elements])], [builder.main.output([elements])])
    model = parse(builder.build())
    (entry,) = entries(model)
    calls = [Call(str(n), entry, [np.full(elements, n, np.float32)]) for n in range(20)]
    with HostRunner(Host(), Settings()) as runtime:
        runtime.load(model)
        next(runtime.run(calls[::-1]))
        assert [-reply.outputs[0][-1] for reply in runtime.run(calls)] == list(range(20))


@pytest.mark.parametrize(("size", "errors"), [(8192, set()), (256, {"runtime-refused"})])
def test_tflite_micro_runs_inside_the_firmwares_own_arena(size, errors, project, configure, gate):
    need_module("tflite_micro")
    dense(outputs=256).save(project / "m.tflite")
    (project / "main.cc").write_text(
        f"uint8_t arena[{size}];\ntflite::MicroInterpreter it(tflite::GetModel(m_tflite), ops, arena, sizeof arena);"
    )
    configure("models: [{path: m.tflite, targets: [tflm], loader: main.cc}]")
    assert gate("golden", "update").rules() == errors

"""The kernels that ran, held to the reference kernels. The faults are real ones of the pinned runtimes."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from support.builder import ModelBuilder, dense, options
from support.needs import legacy_python
from tflite_gate.checks.outputs import cross_check
from tflite_gate.checks.outputs.blame import blame
from tflite_gate.checks.outputs.margin import Difference
from tflite_gate.project.config import Project
from tflite_gate.project.job import Job
from tflite_gate.runners.host import Host, HostRunner
from tflite_gate.targets.runtimes import MICRO_PACKAGE

RULE = "kernels-disagree"


def squared_transpose():
    """XNNPACK fuses the TRANSPOSE into one operand only."""
    model = ModelBuilder()
    graph = model.main
    order, moved = graph.tensor([4], "int32", data=[0, 3, 1, 2]), graph.tensor([1, 4, 4, 4])
    graph.operator("TRANSPOSE", [graph.input([1, 4, 4, 4]), order], [moved], options("Transpose"))
    graph.operator("BATCH_MATMUL", [moved, moved], [graph.output([1, 4, 4, 4])], options("BatchMatMul"))
    return model


def hybrid_matmul():
    """tflite-runtime 2.14 ignores the scales of each channel, in all its kernels."""
    model = ModelBuilder()
    graph = model.main
    values = np.random.RandomState(0).randint(-127, 128, (2, 32, 32))
    weights = graph.tensor(values.shape, "int8", data=values, scale=[0.01] * 32, dimension=2)
    graph.operator(
        "BATCH_MATMUL", [graph.input([2, 5, 32]), weights], [graph.output([2, 5, 32])], options("BatchMatMul")
    )
    return model


def skips(outcome):
    return {it["check"]: it["reason"] for it in outcome.model["skipped"]}


def test_a_wrong_result_is_never_recorded(gate):
    squared_transpose().save(Path("m.tflite"))
    outcome = gate("golden", "update", "--target", "android")
    finding = outcome.finding(RULE)
    assert (outcome.code, outcome.model["runs"][0]["golden_state"]) == (1, "refused")
    assert finding["details"]["distance"] > 1 > 0.02 > finding["details"]["margin"]
    assert "`xnnpack: false`" in finding["fix"]
    assert not Path("tflite-goldens").exists()


def test_a_wrong_golden_does_not_let_the_model_pass_until_the_config_accepts_it(gate, configure):
    squared_transpose().save(Path("m.tflite"))
    assert gate("golden", "update", "--force").finding(RULE)["severity"] == "warning"
    assert gate("simulate").rules() == {RULE}
    configure(f"defaults: {{rules: {{{RULE}: warning}}}}")
    assert gate("golden", "update").code == 0
    configure(f"defaults: {{rules: {{{RULE}: ignore}}}}")
    assert "ignores" in skips(gate("simulate"))["cross-check"]


def test_simulation_follows_the_switch_for_xnnpack(gate, configure):
    squared_transpose().save(Path("m.tflite"))
    configure("targets: {app: {extends: android, xnnpack: false}}\ndefaults: {targets: [app, android]}")
    outcome = gate("golden", "update")
    assert [(run["environment"].split("-")[1], run["golden_state"]) for run in outcome.model["runs"]] == [
        ("builtin", "created"),
        ("xnnpack", "refused"),
    ]
    assert outcome.finding(RULE)["target"] == "android"


def test_a_fault_in_all_kernels_of_an_old_release_shows_against_the_current_ones(gate, configure):
    hybrid_matmul().save(Path("m.tflite"))
    configure(f"defaults: {{targets: [android@2.14, android], runtime_python: '{legacy_python()}'}}")
    finding = gate("golden", "update").finding(RULE)
    assert (finding["severity"], finding["target"]) == ("error", "android@2.14")


def test_a_known_fault_of_the_reference_blames_the_kernels_that_share_it_and_not_xnnpack(gate):
    """With two batch dimensions, LiteRT's own hybrid BATCH_MATMUL takes the wrong scales for its input."""
    model = ModelBuilder()
    graph = model.main
    weights = graph.tensor(
        [4, 16, 32], "int8", data=np.random.RandomState(0).randint(-127, 128, (4, 16, 32)), scale=0.01
    )
    operands = [graph.input([2, 4, 6, 16]), weights]
    asymmetric = options("BatchMatMul", asymmetricQuantizeInputs=True)
    graph.operator("BATCH_MATMUL", operands, [graph.output([2, 4, 6, 32])], asymmetric, version=4)
    model.save(Path("m.tflite"))
    assert gate("golden", "update").finding(RULE)["severity"] == "note"
    finding = gate("golden", "update", "--kernels", "builtin").finding(RULE)
    assert (finding["severity"], finding["details"]["against"]) == ("error", "litert-xnnpack")


def test_the_reference_is_outvoted_only_by_another_runtime():
    dense().save(Path("m.tflite"))
    job, differs = Job.of("m.tflite", Project(".")), Difference("y", "random-0", 0.5, 0.05)
    reference, builtin, micro = Host(kernels="reference"), Host(kernels="builtin"), Host(MICRO_PACKAGE, "reference")
    assert blame(job, Host(), {reference: differs, builtin: None}).severity == "error"
    assert blame(job, Host(), {reference: differs, builtin: None, micro: None}).severity == "note"
    assert blame(job, Host(), {reference: None, micro: differs}).severity == "warning"
    assert blame(job, Host(), {reference: Difference("y", "random-0", 0.5, None)}).severity == "warning"


@pytest.mark.parametrize("name", ["lyra/lyragan", "tiny/pretrainedResnet_quant"])
def test_a_sound_model_that_enlarges_rounding_passes(corpus, gate, configure, name):
    Path("m.tflite").write_bytes((corpus / f"public/{name}.tflite").read_bytes())
    configure("defaults: {pattern_cases: 0, sequence_steps: 0, threads: 1}")
    outcome = gate("golden", "update")
    assert (outcome.code, outcome.findings(RULE), skips(outcome).get("cross-check")) == (0, [], None)


def test_the_built_in_kernels_stand_in_for_a_large_model(gate, monkeypatch):
    squared_transpose().save(Path("m.tflite"))
    monkeypatch.setattr(cross_check, "_MOST_MACS", 100)
    outcome = gate("golden", "update")
    assert "built-in kernels of litert stood in" in skips(outcome)["cross-check"]
    assert outcome.finding(RULE)["details"]["against"].startswith("litert-builtin")


def test_the_run_goes_on_if_the_reference_kernels_crash(gate, monkeypatch):
    def load(runner, *arguments, **named):
        if "reference" in runner.environment:
            runner._child._process.kill()
        return real_load(runner, *arguments, **named)

    real_load = HostRunner.load
    monkeypatch.setattr(HostRunner, "load", load)
    dense().save(Path("m.tflite"))
    outcome = gate("golden", "update")
    assert (outcome.code, "crashed (SIGKILL)" in skips(outcome)["cross-check"]) == (0, True)


def test_a_fault_that_all_kernels_share_is_not_recorded_either(gate, corpus):
    shutil.copy(corpus / "public/litert/static_w8_a16_quantized_k_einsum.tflite", "m.tflite")
    assert gate("golden", "update").finding("kernel-wrong-values")["severity"] == "error"
    assert not Path("tflite-goldens").exists()


@pytest.mark.parametrize(("distance", "shown", "margin"), [(0.0532, "5.32%", "5.00%"), (0.2, "20%", "5%")])
def test_a_difference_does_not_read_as_equal_to_its_margin(distance, shown, margin):
    words = f"y is off by {shown} of its size in case 'a', and rounding explains at most {margin}"
    assert str(Difference("y", "a", distance, 0.05)) == words

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import probe_operators
from support import needs
from support.builder import ModelBuilder, dense, options
from tflite_gate.model.graph import OperatorCode
from tflite_gate.model.reader import parse
from tflite_gate.targets import registrations
from tflite_gate.targets.operators import MICRO_BUILTINS, MICRO_CUSTOMS, minimum_release, registered_versions
from tflite_gate.targets.releases import all_releases, current_release, parse_release

MODEL = Path("model.tflite")


def chain(*names, version=1):
    model = ModelBuilder()
    last = model.main.input([1, 4])
    for name in names:
        model.main.operator(name, [last], [last := model.main.tensor([1, 4])], version=version)
    model.main.raw.outputs = [last]
    return model


def dense_of_version(version):
    model = dense()
    model.raw.operatorCodes[0].version = version
    return model


def test_a_missing_operator_is_reported_once_with_its_first_place_and_count(gate):
    outcome = gate("check", chain("RELU", "GELU", "GELU", "GELU").save(MODEL), "--target", "tflm", "--target", "litert")
    finding = outcome.finding("op-unsupported")
    assert finding["message"] == "operator 1 (GELU) and 2 more: TFLite Micro has no kernel for GELU"
    assert (outcome.code, finding["target"], finding["location"]["operator"]) == (1, "tflm", 1)


def test_an_operator_newer_than_the_release_names_its_first_release(gate):
    outcome = gate("check", chain("GELU").save(MODEL), "--target", "litert@2.7")
    assert "GELU needs 2.8; your target is 2.7" in outcome.finding("op-unsupported")["message"]
    assert not outcome.findings("op-version")


@pytest.mark.parametrize("target", ["litert", "tflm"])
def test_an_unknown_builtin_code(gate, target):
    model = chain("RELU")
    model.raw.operatorCodes[0].builtinCode = 900
    assert "code 900" in gate("check", model.save(MODEL), "--target", target).finding("op-unsupported")["message"]


def test_only_litert_refuses_a_code_that_no_operator_uses(gate):
    model = dense()
    model.operator_code("STABLEHLO_SORT", 1)
    model.operator_code("NeverUsed", 1)
    outcome = gate("check", model.save(MODEL), "--target", "tflm", "--target", "litert")
    assert outcome.rules() == {"op-unsupported"}
    assert outcome.finding("op-unsupported")["target"] == "litert"


def test_litert_refuses_a_custom_code_without_a_name_even_if_unused(gate):
    model = dense()
    model.raw.operatorCodes[model.operator_code("Nameless", 1)].customCode = None
    assert "without a name" in gate("check", model.save(MODEL)).finding("op-custom")["message"]


@pytest.mark.parametrize(("is_called", "targets"), [(True, ["litert", "tflm"]), (False, ["tflm"])])
def test_litert_misses_a_custom_operator_only_in_a_subgraph_that_can_run(gate, is_called, targets):
    model = dense()
    graph = model.graph("setup")
    graph.operator("Mine", [], [graph.tensor([1])])
    if is_called:
        model.main.operator("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=1))
    findings = gate("check", model.save(MODEL), "--target", "litert", "--target", "tflm").findings("op-custom")
    assert [finding["target"] for finding in findings] == targets
    assert "of subgraph 1" in findings[0]["message"]


def test_each_runtime_has_its_own_custom_operators(gate):
    outcome = gate("check", chain("Mfcc", "SignalWindow").save(MODEL), "--target", "tflm", "--target", "litert")
    found = {(finding["target"], finding["details"]["op"]) for finding in outcome.findings("op-custom")}
    assert found == {("tflm", "Mfcc"), ("litert", "SignalWindow")}


def test_a_custom_operator_does_not_pass_for_the_builtin_of_its_name(gate):
    model = chain("Mine")
    model.raw.operatorCodes[0].customCode = "RELU"
    assert gate("check", model.save(MODEL)).findings("op-custom")


def test_only_a_target_registers_a_custom_operator(gate, configure):
    chain("Mine").save(MODEL)
    configure("""
        targets:
          app: {extends: litert, custom_operators: [Mine]}
        models:
          - {path: model.tflite, targets: [litert, app], custom_operators: {Mine: {}}}
    """)
    assert gate("check").finding("op-custom")["target"] == "litert"


def test_flex_needs_a_target_that_links_it(gate, configure):
    configure("targets: {app: {extends: litert, flex: true}}")
    outcome = gate("check", chain("FlexErf").save(MODEL), *(f"--target={it}" for it in ("litert", "tflm", "app")))
    assert [finding["target"] for finding in outcome.findings("op-flex")] == ["litert", "tflm"]
    assert not outcome.findings("op-custom")


def test_operators_replaces_the_list_and_extra_operators_adds_to_it(gate, configure):
    configure("targets: {lean: {extends: tflm, operators: [RELU], extra_operators: [GELU]}}")
    outcome = gate("check", chain("RELU", "GELU", "TANH").save(MODEL), "--target", "lean")
    assert "TANH is not among the operators that the config lists" in outcome.finding("op-unsupported")["message"]


def test_a_version_names_the_release_and_the_converter_setting(gate):
    targets = ("litert@2.14", "litert@2.17", "litert@1.0.1", "litert", "tflm")
    finding = gate("check", dense_of_version(12).save(MODEL), *(f"--target={it}" for it in targets)).finding(
        "op-version"
    )
    assert finding["message"].endswith("FULLY_CONNECTED v12 needs 2.17; your target is 2.14")
    assert "_experimental_disable_per_channel_quantization_for_dense_layers = True" in finding["fix"]
    assert finding["details"]["minimum_release"] == "TFLite 2.17"


def test_a_version_that_only_litert_has(gate):
    finding = gate("check", dense_of_version(17).save(MODEL), "--target", "litert@2.22").finding("op-version")
    assert "needs LiteRT 2.4.1; your target is 2.22" in finding["message"]


@pytest.mark.parametrize(
    ("name", "version"), [("RELU", 40), ("RELU", 0), ("RELU", -1), ("BROADCAST_TO", 1), ("Mfcc", 2)]
)
def test_a_version_that_no_release_has(gate, name, version):
    finding = gate("check", chain(name, version=version).save(MODEL)).finding("op-version")
    assert f"no release has {name} v{version}" in finding["message"]


@pytest.mark.parametrize(
    ("name", "version", "type", "remedy"),
    [("SQRT", 2, "int16", "keep it in float"), ("EQUAL", 5, "int16", "BUILTINS_INT8"), ("SLICE", 7, "int4", "8 bits")],
)
def test_the_remedy_follows_the_operands(gate, name, version, type, remedy):
    model = ModelBuilder()
    graph = model.main
    graph.operator(name, [graph.input([4], type, scale=1)], [graph.output([4], type, scale=1)], version=version)
    assert remedy in gate("check", model.save(MODEL), "--target", "litert@2.14").finding("op-version")["fix"]


@pytest.mark.parametrize(
    ("version", "label"), [(1, "TFLite 1.13"), (9, "TFLite 2.4"), (12, "TFLite 2.17"), (17, "LiteRT 2.4.1"), (30, None)]
)
def test_minimum_release(version, label):
    model = dense_of_version(version)
    model.main.operator("Mine", [3], [model.main.tensor([1])])
    release = minimum_release(parse(memoryview(model.build())))
    assert (release and release.label) == label


def test_every_release_was_probed():
    assert tuple(release.label for release in all_releases()) == registrations.RELEASES


def test_each_litert_release_follows_the_last_tflite_release_that_it_covers():
    def covers(release, older):
        codes = (OperatorCode(name, 0, 1, False) for name in registrations.BUILTINS)
        return all(registered_versions(release, it).stop >= registered_versions(older, it).stop for it in codes)

    tflite = [release for release in all_releases() if release.product == "TFLite"]
    for release in set(all_releases()) - set(tflite):
        assert release.order[:2] == next(it.order for it in reversed(tflite) if covers(release, it))


@pytest.mark.parametrize("package", ["ai_edge_litert", "tflite_runtime"])
def test_the_table_is_what_the_wheel_registers(package, tmp_path):
    needs.need_linux("the probe")
    python, release = sys.executable, current_release()
    if package == "tflite_runtime":
        python = os.environ.get("TFLITE_GATE_LEGACY_PYTHON") or needs.lacking("TFLITE_GATE_LEGACY_PYTHON is not set")
        release = parse_release("2.14")
    wheel = subprocess.check_output([python, "-c", f"import {package} as it; print(it.__path__[0])"], text=True)
    probe_operators.write_models(tmp_path / "models", highest=18)
    column = registrations.RELEASES.index(release.label)
    rows = registrations.BUILTINS | registrations.CUSTOMS
    real = probe_operators.as_column(probe_operators.registered_versions(python, wheel.strip(), tmp_path / "models"))
    assert real == {name: row[column] for name, row in rows.items() if row[column] != "."}


def test_the_micro_lists_are_what_the_wheel_registers(tmp_path):
    needs.need_module("tflite_micro")
    names = {*probe_operators.BUILTINS, *probe_operators.CUSTOM_NAMES, *MICRO_CUSTOMS, "ethos-u"}
    for name in names:
        chain(name).save(tmp_path / "models" / name)
    script = Path(__file__).with_name("micro_lookup.py")
    found = json.loads(subprocess.check_output([sys.executable, script, tmp_path / "models"]))
    assert set(found) == MICRO_BUILTINS | MICRO_CUSTOMS


@pytest.mark.parametrize("target", ["tflm", "litert", "litert@2.14", "litert@2.7"])
def test_the_corpus_is_refused_for_its_operators_exactly_where_the_runtimes_do(gate, corpus, target, stride):
    rules = {"op-unsupported", "op-version", "op-flex", "op-custom", "accelerator-missing"}
    signs = (
        "Didn't find op",
        "builtin_code out of range",
        "unresolved custom op",
        "Select TensorFlow",
        "op code CUSTOM",
    )
    rows = [row for row in needs.corpus_rows() if target in row][::stride]
    reports = gate("check", *(corpus / row["file"] for row in rows), "--target", target).json["models"]
    failed = {it["path"] for it in reports if rules & {finding["rule"] for finding in it["findings"]}}
    for row in rows:
        if row[target]["verdict"] == "runs":
            assert str(corpus / row["file"]) not in failed
        elif any(sign in row[target]["message"] for sign in signs):
            assert str(corpus / row["file"]) in failed

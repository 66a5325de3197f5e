import json

import pytest

from support.builder import dense, options


def two_headed(order=(0, 1), names=("boxes", "scores")):
    model = dense()
    graph = model.main
    graph.raw.tensors[3].name = names[0]
    graph.operator("SOFTMAX", [3], [graph.output([1, 4], name=names[1])], options("Softmax", beta=1))
    graph.raw.outputs = [graph.raw.outputs[n] for n in order]
    return model


def aspects(outcome):
    findings = outcome.findings("io-contract") + outcome.findings("io-requantized")
    return [(finding["details"]["aspect"], finding["severity"]) for finding in findings]


@pytest.mark.parametrize(
    ("contract", "aspect"),
    [
        ("inputs: [{name: x, type: int8, shape: [1, 8], scale: 0.015625, zero_point: 0}]", None),
        ("outputs: [{}, {}]", "count"),
        ("inputs: [{name: audio}]", "name"),
        ("inputs: [{type: uint8}]", "type"),
        ("outputs: [{shape: [1, 5]}]", "shape"),
        ("outputs: [{scale: 0.06}]", "scale"),
        ("outputs: [{zero_point: -128}]", "zero_point"),
        ("signature: serve", "signature"),
    ],
)
def test_against_the_config(contract, aspect, project, configure, gate):
    dense("int8").save(project / "m.tflite")
    configure(f"models: [{{path: m.tflite, contract: {{{contract}}}}}]")
    assert aspects(gate("check")) == ([(aspect, "error")] if aspect else [])


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (two_headed(), two_headed(), []),
        (two_headed(), two_headed(order=(1, 0)), [("order", "error")]),
        (two_headed(), two_headed(order=(0,)), [("count", "error")]),
        (two_headed(), two_headed(names=("boxes", "Identity")), [("name", "warning")]),
        (dense(), dense(outputs=5), [("shape", "error")]),
        (dense(), dense("int8"), [("type", "error")] * 2),
        (dense("int8"), dense("int8", input_scale=1 / 32), [("scale", "warning")]),
    ],
)
def test_against_the_golden(before, after, expected, project, gate):
    before.save(project / "m.tflite")
    assert gate("golden", "update").code == 0
    after.save(project / "m.tflite")
    assert aspects(gate("check")) == expected


def test_a_new_name_matters_only_where_the_runtime_has_names(project, gate):
    two_headed().save(project / "m.tflite")
    assert gate("golden", "update").code == 0
    two_headed(names=("boxes", "Identity")).save(project / "m.tflite")
    assert aspects(gate("check", "--target", "tflm")) == []
    assert aspects(gate("check", "--target", "tflm", "--target", "litert")) == [("name", "warning")]
    two_headed(order=(1, 0)).save(project / "m.tflite")
    assert aspects(gate("check", "--target", "tflm")) == [("order", "error")]


def test_with_neither_it_is_listed_as_skipped(project, gate):
    dense().save(project / "m.tflite")
    assert "io-contract" in [skipped["check"] for skipped in gate("check").model["skipped"]]


@pytest.mark.parametrize(
    "rewrite",
    [
        pytest.param(lambda text: text.replace('"pin"', '"pen"'), id="the hook has no time to read the cases"),
        pytest.param(lambda text: json.dumps(json.loads(text), indent=2, sort_keys=True), id="sorted keys"),
        pytest.param(lambda text: json.dumps(json.loads(text)), id="one line"),
    ],
)
def test_against_a_rewritten_golden(rewrite, project, gate):
    dense().save(project / "m.tflite")
    assert gate("golden", "update").code == 0
    (manifest,) = project.glob("tflite-goldens/*/*/manifest.json")
    manifest.write_text(rewrite(manifest.read_text()))
    dense(outputs=5).save(project / "m.tflite")
    assert aspects(gate("check")) == [("shape", "error")]


def test_the_hook_does_not_repeat_that_a_model_has_no_contract(project, cli):
    dense().save(project / "m.tflite")
    assert "skipped io-contract" in cli("check").out
    hook = ("check", "--affected", "m.tflite", "--report", "junit=out.xml")
    assert "PASS m.tflite" in cli(*hook).out
    assert "io-contract" not in cli(*hook).out + cli(*hook[:3]).out
    assert "io-contract" in (project / "out.xml").read_text()

    assert cli("golden", "update").code == 0
    next(project.rglob("manifest.json")).write_text("{")
    assert "skipped io-contract: the model has no golden that can be read" in cli(*hook).out

"""Models and samples that a training script holds in memory, and the pytest plug-in."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tflite_gate
from support.builder import dense, with_zero_scale
from support.heads import classifier

X = np.random.RandomState(1).uniform(-1, 1, (40, 8)).astype(np.float32)
Y = (X @ np.random.RandomState(0).uniform(-1, 1, (3, 8)).T).argmax(axis=1)
GOOD, BIASED = (bytes(classifier(bias).build()) for bias in ([0, 0, 0], [2, 0, 0]))
PERFECT = {"top-1": {"min": 1}}


def rules(report):
    return {finding.rule for finding in report.models[0].findings if finding.severity == "error"}


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_check_takes_bytes(project, kind):
    assert tflite_gate.check(kind(dense("int8").build()), targets="tflm").status == "pass"
    assert tflite_gate.check(kind(with_zero_scale().build())).status == "fail"
    assert tflite_gate.check(kind(b"")).status == "fail"


def test_named_bytes_have_the_settings_and_the_golden_of_that_file(project, configure, gate):
    Path("m.tflite").write_bytes(GOOD)
    configure("models: [{path: m.tflite, random_cases: 1}]")
    gate("golden", "update")
    assert tflite_gate.simulate(GOOD, name="m.tflite").status == "pass"
    assert rules(tflite_gate.simulate(BIASED, name="m.tflite")) == {"output-drift"}
    assert rules(tflite_gate.check(dense().build(), name="m.tflite")) == {"io-contract"}


@pytest.mark.parametrize(
    "dataset",
    [
        lambda: (X, Y),
        lambda: ({"x": X}, list(Y)),
        lambda: zip(X, Y, strict=True),
        lambda: ((X[n : n + 16], np.eye(3)[Y[n : n + 16]]) for n in range(0, 40, 16)),
    ],
)
def test_a_dataset_of_arrays_judges_bytes(project, dataset):
    report = tflite_gate.simulate(GOOD, dataset=dataset(), metrics=PERFECT)
    assert (report.status, report.models[0].accuracy[0].samples) == ("pass", 40)
    assert tflite_gate.simulate(GOOD, dataset=dataset(), metrics={"top-1": {"min_recall": 1}}).status == "pass"
    assert rules(tflite_gate.simulate(BIASED, dataset=dataset(), metrics=PERFECT)) == {"accuracy-limit"}
    assert rules(tflite_gate.simulate(BIASED, dataset=dataset(), reference=GOOD)) == {"accuracy-drop"}


def test_settings_replace_keys_of_the_config(project, configure):
    configure("defaults: {arena: 1MiB, random_cases: 4}")
    small = tflite_gate.check(dense("int8").build(), settings={"targets": "tflm", "arena": "100"})
    assert "error arena-budget" in tflite_gate.as_text(small)
    Path("float.tflite").write_bytes(GOOD)
    runs = [
        tflite_gate.simulate(BIASED, dataset=(X, Y), settings={"reference": Path("float.tflite"), **more})
        for more in ({}, {"random_cases": 0})
    ]
    assert rules(runs[0]) == {"accuracy-drop"}
    assert runs[0].models[0].runs[0].cases > runs[1].models[0].runs[0].cases
    with pytest.raises(tflite_gate.GateError, match=r"`settings`.*'sequences'"):
        tflite_gate.check(GOOD, settings={"sequence": "file"})


def test_a_recording_in_memory_has_one_label(project):
    dataset = [(X[n == Y], n) for n in range(3)]
    settings = {"sequences": "file", "sequence_output": "mean"}
    report = tflite_gate.simulate(GOOD, dataset=dataset, metrics=PERFECT, settings=settings)
    assert (report.status, report.models[0].accuracy[0].samples) == ("pass", 3)
    assert "but has one label" in tflite_gate.simulate(GOOD, dataset=dataset).models[0].error


def test_bytes_that_nothing_judges_do_not_pass(project):
    assert rules(tflite_gate.simulate(GOOD, inputs=X)) == {"golden-missing"}


@pytest.mark.parametrize("inputs", [X, list(X), {"x": X}])
def test_arrays_are_real_cases(project, inputs):
    assert tflite_gate.simulate(GOOD, inputs=inputs).models[0].runs[0].real_cases == 40


def test_what_does_not_fit_is_named(project):
    assert tflite_gate.simulate(GOOD, inputs=X[:, :5]).models[0].error.startswith("inputs/0.npz: ")
    for arguments, words in (
        ({"dataset": X}, "a tuple of inputs and labels"),
        ({"inputs": [[1, [2]]]}, "item 0 of `inputs` is not an array"),
        ({"inputs": ["a.npy", X]}, "not both"),
        ({"metrics": "top1"}, "top-1"),
        ({"dataset": iter(())}, "gave no sample"),
        ({"inputs": 5}, "not int"),
        ({"name": ["a", "b"]}, "not list"),
    ):
        with pytest.raises(tflite_gate.GateError, match=words):
            tflite_gate.simulate(GOOD, **arguments)


def test_the_plug_in_records_only_when_asked_and_prints_the_findings(project, gate):
    def run_pytest(model, *flags):
        Path("model.bin").write_bytes(model)
        # With the usual base, it would spend its time clearing out the folders of earlier test runs.
        command = [sys.executable, "-m", "pytest", f"--basetemp={project.parent / 'inner'}", *flags]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        return done.returncode, done.stdout

    Path("test_model.py").write_text(
        "import numpy, pathlib\n"
        "def test_it(tflite_golden):\n"
        "    tflite_golden(pathlib.Path('model.bin').read_bytes(), inputs=numpy.eye(8, dtype='f4'))\n"
        "def test_a_temporary_file(tflite_golden, tmp_path):\n"
        "    (tmp_path / 'm.tflite').write_bytes(pathlib.Path('model.bin').read_bytes())\n"
        "    tflite_golden(tmp_path / 'm.tflite')\n"
    )
    code, said = run_pytest(GOOD)
    assert (code, "`pytest --update-tflite-goldens`" in said, Path("tflite-goldens").exists()) == (1, True, False)
    assert run_pytest(GOOD, "--update-tflite-goldens")[0] == 0

    dense().save(Path("m.tflite"))
    assert "golden-orphan" not in gate("golden", "update", "--prune").out
    assert run_pytest(GOOD)[0] == 0
    code, said = run_pytest(BIASED)
    assert (code, "output 'y' differs in" in said) == (1, True), said

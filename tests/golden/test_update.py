import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from support.builder import ModelBuilder, dense

GOLDEN = Path("tflite-goldens/m.tflite/litert-xnnpack")


def files(folder=Path("tflite-goldens")):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def unary(name, shape=(1, 4)):
    model = ModelBuilder()
    model.main.operator(name, [model.main.input(shape, name="x")], [model.main.output(shape, name="y")])
    return model


@pytest.fixture
def recorded(project, gate):
    dense().save(project / "m.tflite")
    assert gate("golden", "update").model["runs"][0]["golden_state"] == "created"


def test_a_missing_golden_fails_with_the_command_that_makes_it(project, gate, cli):
    dense().save(project / "my model.tflite")
    np.save("sample.npy", np.ones(8, np.float32))
    flags = ["--kernels", "reference", "--inputs", "sample.npy"]
    outcome = gate("simulate", "my model.tflite", *flags)
    assert outcome.code == 1
    assert (
        f"`tflite-gate golden update 'my model.tflite' {' '.join(flags)}`" in outcome.finding("golden-missing")["fix"]
    )
    assert not Path("tflite-goldens").exists()
    assert cli("golden", "update", "my model.tflite", *flags).code == 0
    assert cli("simulate", "my model.tflite", *flags).code == 0


def test_an_update_that_changes_nothing_touches_nothing(recorded, gate):
    before = files()
    assert gate("golden", "update").model["runs"][0]["golden_state"] == "unchanged"
    assert files() == before


def test_the_same_run_writes_the_same_bytes(recorded, cli):
    before = files()
    shutil.rmtree("tflite-goldens")
    cli("golden", "update")
    assert {path: content for path, (content, _) in files().items()} == {p: c for p, (c, _) in before.items()}


def test_a_new_file_with_the_same_outputs_leaves_the_arrays_alone(recorded, project, gate):
    before = files()
    model = dense()
    model.raw.description = "converted again"
    model.save(project / "m.tflite")
    assert gate("golden", "update").model["runs"][0]["changes"] == ["the model file changed", "no output moved"]
    assert [path.name for path, state in files().items() if state != before[path]] == ["manifest.json"]


def test_shows_what_changed(recorded, project, cli):
    dense(seed=1).save(project / "m.tflite")
    assert "output 'y' moved in 30 of 31 cases by up to" in cli("golden", "update").out
    assert len(files()) == 2
    assert cli("simulate").code == 0


@pytest.mark.parametrize("failing_call", [1, 2])
def test_a_failed_write_leaves_the_old_golden_whole(failing_call, recorded, project, cli, monkeypatch):
    calls = []

    def full_disk(descriptor):
        calls.append(descriptor)
        if len(calls) == failing_call:
            raise OSError(28, "No space left on device")

    dense(seed=1).save(project / "m.tflite")
    monkeypatch.setattr(os, "fsync", full_disk)
    outcome = cli("golden", "update")
    assert (outcome.code, "No space left" in outcome.out) == (2, True)
    dense().save(project / "m.tflite")
    assert cli("simulate").code == 0


def test_nan_needs_force(project, gate):
    unary("LOG").save(project / "m.tflite")
    outcome = gate("golden", "update", "--kernels", "builtin")
    assert (outcome.code, files()) == (1, {})
    assert "--force" in outcome.finding("output-non-finite")["fix"]
    assert gate("golden", "update", "--kernels", "builtin", "--force").code == 0
    outcome = gate("simulate", "--kernels", "builtin")
    assert (outcome.code, outcome.finding("output-non-finite")["severity"]) == (0, "warning")


def test_the_hashes_show_what_moved_but_decide_nothing(recorded, project, cli):
    def hashes():
        return [case["outputs"][0]["hash"] for case in json.loads((GOLDEN / "manifest.json").read_text())["cases"]]

    before = hashes()
    manifest = GOLDEN / "manifest.json"
    manifest.write_text(manifest.read_text().replace(before[1], "0" * len(before[1])))
    assert cli("simulate").code == 0
    dense(seed=1).save(project / "m.tflite")
    cli("golden", "update")
    assert [old == new for old, new in zip(before, hashes(), strict=True)] == [True] + [False] * 30


def test_cases_are_found_in_any_order(project, configure, gate):
    unary("ABS").save(project / "m.tflite")
    for number, name in enumerate("abc"):
        np.save(f"{name}.npy", np.full((1, 4), number / 4, np.float32))
    configure("defaults: {noise_cases: 0}")

    def run(*command, names):
        return gate(*command, *(word for name in names for word in ("--inputs", f"{name}.npy")))

    assert run("golden", "update", names="abc").code == 0
    assert run("simulate", names="cab").code == 0
    for names, lacking in (("bc", "a"), ("ab", "c")):
        message = run("simulate", names=names).finding("golden-cases")["message"]
        assert message == f"1 case of the golden not in this run: {lacking}.npy"


def test_orphans_are_reported_and_pruned(recorded, project, gate):
    dense(seed=1).save(project / "other.tflite")
    (project / "m.tflite").unlink()
    notes = GOLDEN.parent / "NOTES.md"
    notes.write_text("mine")
    assert "m.tflite" in gate("golden", "update").finding("golden-orphan")["message"]
    assert (gate("simulate").code, gate("simulate", "--strict").code) == (0, 1)

    outcome = gate("golden", "update", "--prune")
    assert (outcome.json["pruned"], outcome.findings("golden-orphan")) == ([str(GOLDEN)], [])
    assert list(GOLDEN.parent.iterdir()) == [notes]


def test_a_renamed_model_is_recognised(recorded, project, gate):
    (project / "m.tflite").rename("new.tflite")
    assert "renamed from m.tflite" in gate("simulate").finding("golden-missing")["message"]
    GOLDEN.parent.rename("tflite-goldens/new.tflite")
    assert gate("simulate", "--strict").code == 0


def test_a_model_outside_the_project_has_its_golden_inside(project, tmp_path, gate):
    path = dense().save(tmp_path / "elsewhere/m.tflite")
    assert gate("golden", "update", path, "--prune").json["pruned"] == []
    assert (len(files()), list(path.parent.iterdir())) == (2, [path])
    assert gate("simulate", path, "--strict").code == 0


POINTER = b"version https://git-lfs.github.com/spec/v1\n"


@pytest.mark.parametrize(
    ("pattern", "damage", "cause"),
    [
        ("*.npz", lambda content: POINTER, "Git LFS pointer"),
        ("*.npz", lambda content: content[:-30], "damaged outputs-"),
        ("*.npz", None, "lacks its file"),
        ("*.json", lambda content: POINTER, "Git LFS pointer"),
        ("*.json", lambda content: content[:-30], "damaged manifest.json"),
        ("*.json", lambda content: content.replace(b'"pin"', b'"pen"', 1), "('cases[0].pin' is missing)"),
        ("*.json", lambda content: content.replace(b'"sample": null', b'"sample": ""'), "not a whole number or null"),
        ("*.json", lambda content: content.replace(b"\n", b"\n<<<<<<< HEAD\n", 1), "merge conflict"),
        ("*.json", lambda content: content.replace(b'"outputs-', b'"../outputs-'), "own folder"),
        ("*.json", lambda content: content.replace(b'"shape": [1, 4]', b'"shape": [1, 5]', 1), "other cases"),
    ],
)
def test_a_damaged_golden_is_named_and_can_be_recorded_again(pattern, damage, cause, recorded, gate):
    (path,) = GOLDEN.glob(pattern)
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    assert cause in gate("run").finding("golden-missing")["message"]
    assert (gate("golden", "update").code, gate("run").code) == (0, 0)


def test_a_golden_of_a_later_format_is_refused_and_kept(recorded, cli):
    manifest = GOLDEN / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"tflite_gate_golden": 2', '"tflite_gate_golden": 3'))
    before = files()
    for command in (["simulate"], ["golden", "update"]):
        outcome = cli(*command)
        assert (outcome.code, "upgrade tflite-gate" in outcome.out) == (2, True)
    assert files() == before


def test_a_large_golden_warns_and_a_sample_of_it_still_catches_drift(project, configure, gate):
    shape = (1, 900_000)
    configure("defaults: {golden_sample: 900000, pattern_cases: 0}")
    unary("NEG", shape).save(project / "m.tflite")
    assert "golden_sample" in gate("golden", "update").finding("golden-size")["fix"]

    configure("defaults: {golden_sample: 100, pattern_cases: 0}")
    assert not gate("golden", "update").findings("golden-size")
    assert sum(len(content) for content, _ in files().values()) < 10_000
    assert gate("simulate").code == 0
    unary("ABS", shape).save(project / "m.tflite")
    assert "of 100 elements mismatch" in gate("simulate").finding("output-drift")["message"]

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from support.builder import dense
from support.needs import REPOSITORY
from support.repository import git

OTHER_HOOK = "# ours\nrepos:\n-   repo: meta\n    hooks:\n    -   id: identity  # keep\n"


@pytest.fixture(autouse=True)
def models(project):
    git("init")
    (project / ".gitignore").write_text("build/\n")
    for name in ("models/a.tflite", "my 模型: #1.TFLITE", "build/copy.tflite"):
        dense().save(project / name)


def hook_ids(project):
    subprocess.run([sys.executable, "-m", "pre_commit", "validate-config", ".pre-commit-config.yaml"], check=True)
    config = yaml.safe_load((project / ".pre-commit-config.yaml").read_text())
    return [hook["id"] for repo in config["repos"] for hook in repo["hooks"]]


def test_writes_a_config_that_works_and_the_hooks(project, cli, gate):
    assert cli("init", "--target", "tflm").code == 0
    models = gate("check").json["models"]
    assert [(model["path"], model["targets"][0]["name"]) for model in models] == [
        ("models/a.tflite", "tflm"),
        ("my 模型: #1.TFLITE", "tflm"),
    ]
    assert hook_ids(project) == ["tflite-gate", "tflite-gate-simulate"]


def test_the_commented_settings_are_valid_and_said_once(project, cli):
    dense().save(project / "model.tflite")
    shutil.copy(REPOSITORY / "examples/models/digits_int8.tflite", "models/digits.tflite")
    cli("export", "c-array", "model.tflite", "-o", "src/model.cc")
    cli("export", "resolver", "models/digits.tflite", "-o", "src/main.cc")
    cli("init", "src/model.cc", "models", "--target", "tflm")
    config = project / ".tflite-gate.yaml"
    text = config.read_text()
    for key in ("tolerance", "rules", "inputs", "dataset", "arena", "resolver", "source"):
        assert text.count(f"# {key}:") == 1
        text = text.replace(f"# {key}:", f"{key}:")
    config.write_text(text)
    assert cli("check").code == 0


def test_a_list_of_labels_beside_the_model_is_offered(project, cli):
    for name in ("LICENSE.txt", "coco_label.txt"):
        (project / "models" / name).write_text("cat\ndog\n")
    cli("init")
    assert "# class_names: models/coco_label.txt " in (project / ".tflite-gate.yaml").read_text()


def test_an_app_is_not_told_of_arenas(project, cli):
    cli("init", "--target", "android")
    assert "arena" not in (project / ".tflite-gate.yaml").read_text()


@pytest.mark.parametrize(("target", "has_files", "is_found"), [("tflm", 1, 1), ("litert", 0, 1), ("litert", 1, 0)])
def test_finds_c_arrays_for_firmware_or_where_there_is_nothing_else(target, has_files, is_found, project, cli, gate):
    cli("export", "c-array", "models/a.tflite", "-o", "src/a.cc")
    (project / "src/main.cc").write_text("int main() {}")
    (project / ".gitignore").write_text("build/\n" if has_files else "*.tflite\n*.TFLITE\n")
    assert cli("init", "--target", target).code == 0
    paths = [Path(model["path"]).name for model in gate("check").json["models"]]
    assert [name for name in paths if not name.lower().endswith(".tflite")] == ["a.cc"] * is_found


def test_a_pinned_release_that_is_not_installed_is_simulated_on_litert(cli, gate, monkeypatch):
    monkeypatch.setitem(sys.modules, "tflite_runtime", None)
    assert "simulates on LiteRT" in cli("init", "--target", "android@2.14").out
    outcome = gate("golden", "update")
    assert (outcome.code, outcome.json["models"][0]["runs"][0]["environment"]) == (0, "litert-xnnpack")


def test_overwrites_nothing(project, cli, configure):
    configure("# mine\n")
    (project / ".pre-commit-config.yaml").write_text(OTHER_HOOK)
    for _ in range(2):
        assert cli("init").code == 0
    assert (project / ".tflite-gate.yaml").read_text() == "# mine\n"
    assert (project / ".pre-commit-config.yaml").read_text().startswith(OTHER_HOOK)
    assert hook_ids(project) == ["identity", "tflite-gate", "tflite-gate-simulate"]


@pytest.mark.parametrize("text", [OTHER_HOOK + "fail_fast: true\n", "repos: []\n", "repos: [\n"])
def test_prints_the_entry_where_appending_would_be_wrong(text, project, cli):
    (project / ".pre-commit-config.yaml").write_text(text)
    assert "id: tflite-gate\n" in cli("init").out
    assert (project / ".pre-commit-config.yaml").read_text() == text


@pytest.mark.parametrize("arguments", [["gone.tflite"], ["--target", "nothing"]])
def test_a_mistake_writes_nothing(arguments, project, cli):
    assert cli("init", *arguments).code == 2
    assert not list(project.glob(".*.yaml"))


def test_fills_an_empty_pre_commit_config_and_says_what_it_did_not_use(project, cli, configure):
    configure("# mine\n")
    (project / ".pre-commit-config.yaml").write_text("\n")
    assert "add tflm to it yourself" in cli("init", "--target", "tflm").out
    assert hook_ids(project) == ["tflite-gate", "tflite-gate-simulate"]

"""Models that DVC tracks, with the real DVC and a remote in a folder."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support.builder import dense, with_zero_scale
from support.needs import need_dvc
from support.repository import commit_all, git

FILE, IN_FOLDER, BUILT = "models/a.tflite", "zoo/sub/b.lite", "train/c.tflite"
PIPELINE = "stages:\n  train:\n    wdir: train\n    cmd: cp ../../built c.tflite\n    outs: [c.tflite]\n"


def dvc(*arguments):
    subprocess.run(["dvc", "--quiet", *arguments], check=True)


def paths(outcome):
    return sorted(model["path"] for model in outcome.json["models"])


def states(outcome):
    return {model["path"]: model["change"]["state"] for model in outcome.json["models"]}


def isolate(patch, folder):
    """DVC keeps its state in the folder, and asks no server for anything."""
    (folder / "config").write_text("[core]\nanalytics = false\ncheck_update = false\n")
    for name in ("DVC_GLOBAL_CONFIG_DIR", "DVC_SYSTEM_CONFIG_DIR", "DVC_SITE_CACHE_DIR"):
        patch.setenv(name, str(folder))
    patch.setenv("DVC_NO_ANALYTICS", "1")
    patch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{os.path.dirname(need_dvc())}")


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """Main has a model, a folder of models and a pipeline's model. The branch enlarges each, and adds one."""
    top = tmp_path_factory.mktemp("dvc")
    with pytest.MonkeyPatch.context() as patch:
        isolate(patch, top)
        (top / "project/train").mkdir(parents=True)
        patch.chdir(top / "project")
        git("init")
        dvc("init")
        Path(".dvc/config").write_text(f"[core]\nremote = store\n['remote \"store\"']\nurl = {top / 'store'}\n")
        Path("dvc.yaml").write_text(PIPELINE)
        for outputs, names in ((4, [FILE, IN_FOLDER]), (64, [FILE, IN_FOLDER, "zoo/new.tflite"])):
            for seed, name in enumerate([*names, "../built"]):
                dense(seed=seed, outputs=outputs).save(Path(name))
            dvc("add", FILE, "zoo")
            dvc("repro", "--force")
            commit_all()
            git("checkout", "-B", "work")
        dvc("push", "--all-branches")
    return top / "project"


@pytest.fixture(autouse=True)
def repository(template, project, tmp_path, monkeypatch):
    isolate(monkeypatch, tmp_path)
    shutil.copytree(template, project, dirs_exist_ok=True)


def test_a_run_takes_the_models_that_git_ignores(gate):
    assert paths(gate("check")) == [FILE, BUILT, "zoo/new.tflite", IN_FOLDER]
    assert paths(gate("check", "models")) == [FILE]


@pytest.mark.parametrize(
    ("record", "models"), [(f"{FILE}.dvc", [FILE]), ("zoo.dvc", ["zoo/new.tflite", IN_FOLDER]), ("dvc.lock", [BUILT])]
)
def test_a_changed_record_is_a_changed_model(gate, record, models):
    git("checkout", "main", "--", record)
    git("commit", "--message", "Back")
    git("checkout", "HEAD~", "--", record)
    for selection in (["--affected", record], ["--staged"], ["--changed-since", "HEAD"]):
        assert paths(gate("check", *selection)) == models


def test_the_index_and_a_commit_get_the_version_that_they_record(gate, configure):
    with_zero_scale().save(Path(FILE))
    assert FILE in gate("check").finding("dvc-out-of-date")["message"]
    assert paths(gate("check", "--changed-since", "HEAD")) == [FILE]
    git("checkout", "main", "--", f"{FILE}.dvc")
    assert gate("check", "--staged").model["status"] == "pass"
    assert gate("simulate", "--revision", "main").rules() == {"golden-missing"}
    shutil.rmtree(".dvc/cache/files")
    outcome = gate("check", "--staged")
    assert (outcome.code, "dvc pull" in outcome.model["error"]) == (2, True)


@pytest.mark.exhaustive
def test_the_old_version_comes_from_the_remote(gate, configure):
    configure("models: [{path: 'zoo/**/*lite', growth: {flash: 5%}}]")
    shutil.rmtree(".dvc/cache")
    outcome = gate("check", "--base", "main")
    assert states(outcome) == {IN_FOLDER: "changed", "zoo/new.tflite": "added"}
    assert outcome.rules() == {"growth-budget"}


def test_diff_compares_two_commits(gate, configure):
    configure(f"models: [{BUILT}]")
    assert states(gate("diff", "main")) == {BUILT: "changed"}


def test_without_dvc_the_old_version_is_named_as_not_comparable(gate, configure, tmp_path, monkeypatch):
    configure(f"models: [{{path: {FILE}, growth: {{flash: 5%}}}}]")
    (tmp_path / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tmp_path))
    finding = gate("check", "--base", "main").finding("cannot-compare")
    assert (finding["severity"], "`dvc` is not installed" in finding["message"]) == ("warning", True)
    assert states(gate("check", "--base", "HEAD")) == {FILE: "unchanged"}


def test_a_folder_that_is_not_pulled_is_an_error_if_the_config_points_into_it(gate, configure):
    configure("models: ['zoo/*.tflite']")
    assert gate("golden", "update").code == 0
    shutil.rmtree("zoo")
    shutil.rmtree(".dvc/cache/files")
    for command in (["check"], ["check", "--affected", "zoo.dvc"]):
        outcome = gate(*command)
        assert (outcome.code, "dvc pull" in outcome.model["error"]) == (2, True)
    assert gate("golden", "update", "--prune", FILE).json["pruned"] == []
    configure("models: ['**/*.tflite']")
    outcome = gate("check")
    assert (outcome.code, "not pulled zoo" in outcome.finding("models-left-out")["message"]) == (0, True)


def test_a_removed_record_is_a_removed_model(cli, configure):
    configure("models: ['models/*.tflite']")
    commit_all()
    git("rm", f"{FILE}.dvc")
    Path(FILE).unlink()
    assert f"removes {FILE}, which the config still lists" in cli("check", "--staged").err
    configure(f"models: [{BUILT}]")
    assert "the model is removed" in cli("check", "--base", "HEAD").out

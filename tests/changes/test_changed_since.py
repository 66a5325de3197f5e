import shutil
import subprocess
from pathlib import Path

import pytest

from support.builder import dense
from support.needs import need_tool
from support.repository import commit_all, git

A, B = Path("models/a.tflite"), Path("models/b.tflite")

pytestmark = pytest.mark.usefixtures("repository")


@pytest.fixture
def changed(gate):
    def changed(*arguments, since="main"):
        outcome = gate("check", "--changed-since", since, *arguments)
        # A model that cannot be checked has still been selected.
        assert (outcome.code == 2) is any(model["error"] for model in outcome.json["models"])
        return [Path(model["path"]).stem for model in outcome.json["models"]]

    return changed


def write(path, text="1"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def test_nothing_changed_is_a_pass_that_says_so(cli):
    write("README.md")
    outcome = cli("check", "--changed-since", "main", "--strict")
    assert outcome.code == 0
    assert "no model has changed since main" in outcome.out


def test_a_model_counts_whether_or_not_its_change_is_committed(changed, gate):
    dense(seed=5).save(A)
    assert changed() == ["a"]
    commit_all()
    assert changed() == ["a"]
    assert "1 of 2 models" in gate("check", "--changed-since", "main").finding("models-left-out")["message"]


def test_what_happened_on_main_meanwhile_does_not_count(changed):
    git("checkout", "main")
    dense(seed=5).save(B)
    commit_all()
    git("checkout", "work")
    assert changed() == []


@pytest.mark.parametrize(
    ("setting", "file"),
    [
        ("inputs: data", "data/deep/1.npy"),
        ("inputs: 'data/*.npy'", "data/1.npy"),
        ("dataset: 'data/*'", "data/cat/1.png"),
        ("labels: labels.csv", "labels.csv"),
        ("reference: float.bin", "float.bin"),
        ("resolver: fw/ops.cc", "fw/ops.h"),
        ("preprocess: 'features:mfcc'", "dsp/window.py"),
        ("metrics: ['features.py:score']", "dsp/fft.py"),
        ("operator_libraries: {path: ops.so, registerers: add}", "ops.so"),
        ("device: {library: lib/runtime.so}", "lib/runtime.so"),
        ("seed: 0", "tflite-goldens/models/a.tflite/litert-xnnpack/manifest.json"),
    ],
)
def test_what_a_model_rests_on_counts_when_edited_or_deleted(changed, configure, settle, setting, file):
    configure(f"models: [{{path: {A}, {setting}}}, {B}]")
    write(file)
    write("fw/ops.cc", '#include "ops.h"')
    write("features.py", "from dsp import fft")
    write("dsp/fft.py", "from .window import hann")
    settle()
    assert changed() == []
    write(file, "2")
    assert changed() == ["a"]
    Path(file).unlink()
    assert changed() == ["a"]


def test_inputs_on_the_command_line_count(gate, settle):
    write("data/1.csv", "1,2,3,4,5,6,7,8")
    settle()
    write("data/2.csv", "8,7,6,5,4,3,2,1")
    assert len(gate("simulate", "--changed-since", "main", "--inputs", "data").json["models"]) == 2


def test_what_git_does_not_track_may_have_changed(changed, configure, settle):
    configure(f"models: [{{path: {A}, dataset: data}}, {B}]")
    write("data/.gitignore", "*.npy")
    settle()
    write("data/downloaded.npy")
    assert changed() == ["a"]


def test_a_path_that_leads_nowhere_is_not_passed_as_unchanged(changed, configure, settle):
    assert changed("typo.tflite") == ["typo"]
    configure(f"models: [{{path: {A}, dataset: never-downloaded}}, {B}]")
    settle()
    assert changed() == ["a"]


def test_a_link_counts_with_what_it_leads_to(changed, configure, settle):
    configure(f"models: [{{path: {A}, inputs: data}}, {B}]")
    write("one/1.npy")
    write("two/1.npy")
    Path("data").symlink_to("one")
    settle()
    assert changed() == []
    write("one/1.npy", "2")
    assert changed() == ["a"]
    Path("data").unlink()
    Path("data").symlink_to("two")
    assert changed() == ["a"]


def test_a_submodule_counts_when_it_moves(changed, configure, settle):
    configure(f"models: [{{path: {A}, inputs: data}}, {B}]")
    write("data/1.npy")
    git("init", cwd="data")
    commit_all("data")
    settle()
    assert changed() == []
    write("data/1.npy", "2")
    commit_all("data")
    assert changed() == ["a"]


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("# A comment\nmodels: [models/b.tflite, models/a.tflite]", []),
        ("models: ['models/*.tflite']", []),
        ("models: [models/a.tflite, {path: models/b.tflite, tolerance: {atol: 1}}]", ["b"]),
        ("defaults: {seed: 1}\nmodels: [models/a.tflite, models/b.tflite]", ["a", "b"]),
        ("goldens: elsewhere\nmodels: [models/a.tflite, models/b.tflite]", ["a", "b"]),
    ],
)
def test_only_the_effective_config_counts(changed, configure, config, expected):
    configure(config)
    assert changed() == expected


def test_a_model_counts_when_it_is_listed_anew_or_its_target_is_redefined(changed, configure, settle):
    board = "targets: {{board: {{extends: tflm, ram: {}}}}}\nmodels: [{{path: {}, targets: board}}, {}]"
    configure(board.format("1MiB", A, ""))
    settle()
    configure(board.format("1MiB", A, B))
    assert changed() == ["b"]
    configure(board.format("2MiB", A, ""))
    assert changed() == ["a"]


def test_a_config_that_was_broken_counts_for_all(changed, configure, settle):
    configure("modles: []")
    settle()
    configure("")
    assert changed() == ["a", "b"]


def test_subfolders_and_several_configs(changed, settle, monkeypatch):
    dense().save(Path("team/c.tflite"))
    write("team/.tflite-gate.yaml", "models: [c.tflite]")
    settle()
    write("team/.tflite-gate.yaml", "models: [{path: c.tflite, seed: 1}]")
    assert changed(".") == ["c"]
    assert changed("--config", "team/.tflite-gate.yaml") == ["c"]
    dense(seed=5).save(B)
    monkeypatch.chdir("models")
    assert changed() == ["b", "c"]


def test_a_renamed_model_counts(changed, configure, settle):
    configure("")
    settle()
    git("mv", A, "models/c.tflite")
    assert changed() == ["c"]


def test_a_commit_is_named_once(cli, repository):
    commit = git("rev-parse", "HEAD").stdout.strip()
    assert f"since {commit[:8]}, so" in cli("check", "--changed-since", commit).out


@pytest.mark.parametrize("since", ["main", "origin/main", "HEAD~2", "v1", "commit"])
def test_a_shallow_clone_is_deepened(changed, clone, since):
    git("tag", "v1")
    commit = git("rev-parse", "HEAD").stdout.strip()
    dense(seed=5).save(A)
    commit_all()
    write("README.md")
    commit_all()
    clone("--depth=1", "--no-tags")
    assert changed(since=commit if since == "commit" else since) == ["a"]


def test_long_histories_on_both_sides_and_a_commit_that_the_remote_lacks(changed, clone):
    for branch, model in (("main", B), ("work", A)):
        git("checkout", branch)
        dense(seed=5).save(model)
        commit_all()
        empty = f"commit refs/heads/{branch}\ncommitter Test <test@example.invalid> now\ndata 0\n"
        stream = f"{empty}from refs/heads/{branch}^0\n" + empty * 120
        subprocess.run(["git", "fast-import", "--quiet", "--date-format=now"], input=stream.encode(), check=True)
    clone("--depth=1")
    git("checkout", "--detach")
    git("commit", "--allow-empty", "--message", "Merge")
    assert changed(since="origin/main") == ["a"]


def test_a_clone_that_cannot_be_deepened_takes_every_model_and_says_so(gate, clone, project):
    write("README.md")
    commit_all()
    clone("--depth=1", "--no-single-branch")
    shutil.rmtree(project / ".git")
    outcome = gate("check", "--changed-since", "main")
    assert len(outcome.json["models"]) == 2
    assert "every model counts" in outcome.finding("no-merge-base")["message"]


@pytest.mark.parametrize("since", ["mian", "", "0" * 40, "HEAD~9", "main:stolen", "--upload-pack=x"])
def test_an_unknown_revision_is_an_error(cli, clone, since):
    clone("--depth=1")
    outcome = cli("check", f"--changed-since={since}")
    assert outcome.code == 2
    assert "--changed-since: " in outcome.err
    assert git("branch", "--format=%(refname:short)").stdout == "work\n"


def test_lfs_with_and_without_the_content(changed, settle, clone):
    need_tool("git-lfs")
    git("lfs", "install", "--local")
    git("lfs", "track", "*.tflite")
    git("add", "--renormalize", ".")
    settle()
    dense(seed=5).save(A)
    commit_all()
    assert changed() == ["a"]
    clone("--depth=1")
    assert A.read_bytes().startswith(b"version https://git-lfs")
    assert changed() == ["a"]

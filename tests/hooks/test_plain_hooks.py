"""The scripts in hooks/, under real `git commit` and `git push`."""

import os
import shutil
import sys

import pytest

from support.builder import dense, with_zero_scale
from support.needs import REPOSITORY, need_tool
from support.repository import commit_all, git


@pytest.fixture(params=["plain", "lfs"])
def repository(request, project, monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    git("init")
    if request.param == "lfs":
        need_tool("git-lfs")
        git("lfs", "install", "--local")
        git("lfs", "track", "*.tflite")
    for hook in (REPOSITORY / "hooks").iterdir():
        shutil.copy(hook, project / ".git/hooks")
    return request.param


def test_judges_what_is_staged_not_the_work_tree(repository, project, monkeypatch):
    monkeypatch.setenv("GIT_LFS_SKIP_SMUDGE", "1")
    path = with_zero_scale().save(project / "my models/m.tflite")
    git("add", "--all")
    dense().save(path)
    assert (git("cat-file", "-s", ":my models/m.tflite").stdout.strip() == "128") is (repository == "lfs")
    blocked = git("commit", "--message", "Broken", check=False)
    assert blocked.returncode
    assert "FAIL my models/m.tflite" in blocked.stdout
    assert "quant-scale" in blocked.stdout

    git("add", "--all")
    with_zero_scale().save(path)
    assert "PASS my models/m.tflite" in git("commit", "--message", "Sound").stdout
    assert git("commit", "--all", "--message", "Broken", check=False).returncode


def test_a_commit_of_only_the_config_rechecks_its_models(repository, project, configure):
    dense().save(project / "m.tflite")
    commit_all()
    configure("models: [{path: '*.tflite', targets: tflm, arena: 16}]")
    git("add", "--all")
    configure("models: [m.tflite]")
    blocked = git("commit", "--message", "Shrink", check=False)
    assert blocked.returncode
    assert "FAIL m.tflite" in blocked.stdout


def test_a_commit_of_only_the_resolver_rechecks_its_models(repository, project, configure):
    source = "void setup() {{ static tflite::MicroMutableOpResolver<1> ops; ops.{}(); }}"
    dense().save(project / "m.tflite")
    (project / "main.cc").write_text(source.format("AddFullyConnected"))
    configure("models: [{path: m.tflite, targets: tflm, resolver: main.cc}]")
    commit_all()
    (project / "main.cc").write_text(source.format("AddSoftmax"))
    assert "resolver-missing-op" in commit_all(check=False).stdout


def test_other_commits_pass_in_silence(repository, project):
    with_zero_scale().save(project / "old.tflite")
    git("add", "--all")
    git("commit", "--no-verify", "--message", "Before the gate")
    (project / "main.c").write_text("int main(void) { return 0; }\n")
    assert commit_all().stdout.startswith("[main ")
    git("rm", "old.tflite")
    assert commit_all().stdout.startswith("[main ")


def test_a_push_is_judged_by_its_commit_and_takes_lfs_objects_along(repository, project, tmp_path, cli):
    remote = tmp_path / "remote.git"
    git("init", "--bare", remote)
    git("remote", "add", "origin", remote.as_uri())
    dense().save(project / "m.tflite")
    commit_all()
    assert cli("golden", "update").code == 0

    blocked = git("push", "origin", "main", check=False)
    assert blocked.returncode
    assert "golden-missing" in blocked.stdout

    commit_all()
    assert "PASS m.tflite" in git("push", "origin", "main").stdout
    assert any(path.is_file() for path in remote.glob("lfs/objects/*/*/*")) is (repository == "lfs")


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")
def test_a_linked_model_is_judged_by_what_it_leads_to(repository, project, configure, tmp_path):
    with_zero_scale().save(project / "store/v1/m.bin")
    (project / "store/latest").symlink_to("v1")
    git("add", "--all")
    git("commit", "--no-verify", "--message", "Store")
    (project / "m.tflite").symlink_to("store/latest/m.bin")
    assert "quant-scale" in commit_all(check=False).stdout

    dense().save(tmp_path / "outside.tflite")
    (project / "m.tflite").unlink()
    (project / "m.tflite").symlink_to("../outside.tflite")
    assert "PASS m.tflite" in commit_all().stdout

    configure("models: [store/latest/m.bin]")
    assert "quant-scale" in commit_all(check=False).stdout


def test_an_array_is_read_with_the_staged_file_that_it_includes(repository, project):
    data = with_zero_scale().save(project / "m.bin").read_bytes()
    (project / "values.txt").write_text(", ".join(map(str, data)))
    commit_all()
    (project / "model.cc").write_text('alignas(16) const unsigned char g_model[] = {\n#include "values.txt"\n};\n')
    assert "quant-scale" in commit_all(check=False).stdout


def test_the_class_names_are_the_staged_ones(repository, project, configure):
    dense().save(project / "m.tflite")
    (project / "labels.txt").write_text("".join(f"class {n}\n" for n in range(99)))
    configure("models: [{path: m.tflite, class_names: labels.txt}]")
    assert "has 99 names" in commit_all(check=False).stdout


def test_the_config_and_the_staged_models_must_agree(repository, project, configure):
    dense().save(project / "m.tflite")
    configure("models: [m.tflite]")
    git("add", ".tflite-gate.yaml")
    assert "`git add` the model" in git("commit", "--message", "Config", check=False).stdout
    commit_all()

    git("mv", "m.tflite", "n.tflite")
    assert "removes m.tflite, which the config still lists" in commit_all(check=False).stdout
    configure("models: [n.tflite]")
    assert "PASS n.tflite" in commit_all().stdout


def test_a_merge_is_judged_by_its_result(repository, project, configure):
    dense().save(project / "a.tflite")
    commit_all()
    git("checkout", "-b", "limit")
    configure("models: [{path: '*.tflite', targets: tflm, arena: 4KiB}]")
    commit_all()
    git("checkout", "main")
    dense(inputs=2048).save(project / "b.tflite")
    commit_all()
    blocked = git("merge", "--no-edit", "limit", check=False)
    assert blocked.returncode
    assert "FAIL b.tflite" in blocked.stdout


@pytest.mark.parametrize("config", ["models: [zoo/m.tflite]", "models: ['zoo/*.tflite']", "models: ['**/*.tflite']"])
def test_a_submodule_bump_is_judged_by_the_commit_that_it_records(config, repository, project, configure, tmp_path):
    dense().save(tmp_path / "zoo/m.tflite")
    git("init", cwd=tmp_path / "zoo")
    commit_all(tmp_path / "zoo")
    git("-c", "protocol.file.allow=always", "submodule", "add", tmp_path / "zoo")
    configure(config)
    assert "PASS zoo/m.tflite" in commit_all().stdout

    with_zero_scale().save(project / "zoo/m.tflite")
    commit_all(project / "zoo")
    dense().save(project / "zoo/m.tflite")
    assert "quant-scale" in commit_all(check=False).stdout


def test_a_commit_of_only_a_header_rechecks_the_models_of_a_nested_config(repository, project):
    dense().save(project / "fw/m.tflite")
    (project / "fw/.tflite-gate.yaml").write_text("models: [{path: m.tflite, targets: tflm, resolver: main.cc}]")
    source = "void setup() { tflite::MicroMutableOpResolver<kOps> ops; ops.AddAdd(); ops.AddFullyConnected(); }"
    (project / "fw/main.cc").write_text(f'#include "../sizes.h"\n{source}')
    (project / "sizes.h").write_text("constexpr int kOps = 2;")
    commit_all()
    (project / "sizes.h").write_text("constexpr int kOps = 1;")
    assert "resolver-capacity" in commit_all(check=False).stdout

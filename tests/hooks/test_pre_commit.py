"""The published hook ids, installed by the real pre-commit from a Git repository of this package."""

import subprocess
import sys

import pytest

from support.builder import dense, with_zero_scale
from support.repository import commit_all, copy_of_this_package, git


@pytest.mark.exhaustive
def test_blocks_commits_and_pushes(project, tmp_path, configure, monkeypatch, cli, quick_pip):
    monkeypatch.setenv("PRE_COMMIT_HOME", str(tmp_path / "pre-commit"))
    package = copy_of_this_package(tmp_path / "package")
    revision = git("rev-parse", "HEAD", cwd=package).stdout.strip()
    git("init")
    (project / ".pre-commit-config.yaml").write_text(
        f"repos: [{{repo: '{package}', rev: '{revision}', hooks: [id: tflite-gate, id: tflite-gate-simulate]}}]"
    )
    subprocess.run([sys.executable, "-m", "pre_commit", "install", "-t", "pre-commit", "-t", "pre-push"], check=True)

    with_zero_scale().save(project / "kws.tflite")
    blocked = commit_all(check=False)
    assert blocked.returncode
    assert "quant-scale" in blocked.stdout

    dense("int8").save(project / "kws.tflite")
    assert "PASS kws.tflite" in commit_all().stdout

    configure("models: [{path: kws.tflite, targets: tflm, arena: 16}]")
    blocked = commit_all(check=False)
    assert blocked.returncode
    assert "FAIL kws.tflite" in blocked.stdout

    source = "void setup() { tflite::MicroMutableOpResolver<kOps> ops; ops.AddAdd(); ops.AddFullyConnected(); }"
    (project / "main.cc").write_text(f'#include "sizes.def"\n{source}')
    (project / "sizes.def").write_text("constexpr int kOps = 2;")
    configure("models: [{path: kws.tflite, targets: tflm, resolver: main.cc}]")
    commit_all()
    (project / "notes.md").write_text("No model rests on this.")
    assert "kws.tflite" not in commit_all().stdout
    (project / "sizes.def").write_text("constexpr int kOps = 1;")
    assert "resolver-capacity" in commit_all(check=False).stdout

    configure("models: [kws.tflite, dense.tflite]")
    dense().save(project / "dense.tflite")
    assert cli("golden", "update").code == 0
    commit_all()
    git("init", "--bare", tmp_path / "remote.git")
    assert "Passed" in git("push", tmp_path / "remote.git", "main").stdout

    dense(seed=1).save(project / "dense.tflite")
    commit_all()
    blocked = git("push", tmp_path / "remote.git", "main", check=False)
    assert blocked.returncode
    assert "output-drift" in blocked.stdout

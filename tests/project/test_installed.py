"""The package away from its checkout."""

import os
import subprocess
import sys
import venv

import pytest
import yaml

from support.builder import dense
from support.repository import copy_of_this_package, git

PIP = [sys.executable, "-m", "pip", "--quiet"]


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.exhaustive)])
def test_works_when_installed(source, project, tmp_path, quick_pip):
    package = copy_of_this_package(tmp_path / "package")
    requirement = f"git+{package.as_uri()}"
    if source == "wheel":
        subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", tmp_path, package], check=True)
        (requirement,) = tmp_path.glob("*.whl")
    venv.create(tmp_path / "env")
    scripts = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin")
    subprocess.run([*PIP, "--python", tmp_path / "env", "install", requirement], check=True)

    def run(*arguments):
        return subprocess.run([scripts / "tflite-gate", *arguments], capture_output=True, text=True)

    dense().save(project / "m.tflite")
    assert [run(*words).returncode for words in (["init"], ["check"], ["inspect"], ["rules"], ["targets"])] == [0] * 5
    (hooks,) = yaml.safe_load((project / ".pre-commit-config.yaml").read_text())["repos"]
    if source == "git":
        assert (hooks["repo"], hooks["rev"]) == (package.as_uri(), git("rev-parse", "HEAD", cwd=package).stdout.strip())
    else:
        assert hooks["repo"] == "local"

    base_only = run("simulate")
    assert base_only.returncode == 2
    assert base_only.stderr.splitlines() == [
        "tflite-gate: error: running a model needs the [sim] extra: pip install 'tflite-gate[sim]'"
    ]

    # Lend it this environment's runtime, after its own packages, instead of downloading that again.
    (installed,) = (tmp_path / "env").glob("**/site-packages")
    (installed / "runtime.pth").write_text(os.path.dirname(os.path.dirname(yaml.__file__)))
    assert [run(*words).returncode for words in (["run"], ["golden", "update"], ["run"])] == [1, 0, 0]

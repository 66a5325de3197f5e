import compileall
import gc
import json
import os
import sys
from pathlib import Path
from textwrap import dedent

import pytest

from support.forks import ForkServer
from support.needs import REPOSITORY, need_corpus
from tflite_gate.cli import main
from tflite_gate.core.parallel import cores
from tflite_gate.runners import process


def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        # As pip does. Under PYTHONDONTWRITEBYTECODE, each process that a test starts would compile the sources again.
        compileall.compile_dir(REPOSITORY / "src", quiet=2)
    if sys.platform == "linux":
        process._launch = ForkServer(process._LAUNCHER, process._launch).launch


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """The extra one uses the time in which another waits for a deadline, a download or the disk."""
    return cores() + 1


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What collection makes lives to the end, so searching it for garbage again and again is wasted time."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Each test runs in an empty folder, out of reach of the user's Git settings, repository and phones."""
    for name in list(os.environ):
        if name.startswith("GIT_") and not name.startswith("GIT_SSL"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("ADB_SERVER_SOCKET", "none")  # an error, rather than the user's ADB server
    monkeypatch.setenv("TFLITE_GATE_HISTORY", str(tmp_path / "history.sqlite"))
    monkeypatch.setenv("TFLITE_GATE_LOCKS", str(tmp_path / "locks"))
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def corpus():
    return need_corpus()


@pytest.fixture(params=[pytest.param(8, id="sample"), pytest.param(1, id="all", marks=pytest.mark.exhaustive)])
def stride(request):
    """A long sweep takes `items[::stride]`: a sample in `make test`, and all in `make test-exhaustive`."""
    return request.param


@pytest.fixture
def quick_pip(monkeypatch):
    """What pip installs cannot see the checkout, and is compiled only as far as it is imported."""
    monkeypatch.setenv("PIP_COMPILE", "false")
    for name in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def configure(project):
    """Write the project's config."""
    return lambda text: Path(project, ".tflite-gate.yaml").write_text(dedent(text).lstrip("\n"), encoding="utf-8")


class Outcome:
    """A run of the command line. If it exited 2, the test must show that it knows, by reading `code` or `err`."""

    def __init__(self, code, out, err):
        self._code, self.out, self._err = code, out, err
        self.is_unexpected_error = code == 2

    def __repr__(self):
        return f"exit {self._code}\n{self._err}{self.out}"

    @property
    def code(self):
        self.is_unexpected_error = False
        return self._code

    @property
    def err(self):
        self.is_unexpected_error = False
        return self._err

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def model(self):
        (model,) = self.json["models"]
        return model

    def findings(self, rule):
        groups = [self.json, *self.json["models"]]
        return [finding for group in groups for finding in group["findings"] if finding["rule"] == rule]

    def finding(self, rule):
        (finding,) = self.findings(rule)
        return finding

    def rules(self, severity="error"):
        findings = [finding for model in self.json["models"] for finding in model["findings"]]
        return {finding["rule"] for finding in findings if finding["severity"] == severity}


@pytest.fixture
def cli(capsys):
    """Run the command line in this process. A gate that could not run finds nothing, which is no proof of anything."""
    outcomes = []

    def run(*arguments):
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as exit:
            code = exit.code
        out, err = capsys.readouterr()
        assert "Traceback" not in err, err
        outcomes.append(Outcome(code, out, err))
        return outcomes[-1]

    yield run
    if unexpected := [outcome for outcome in outcomes if outcome.is_unexpected_error]:
        pytest.fail(f"the gate could not run, and the test did not notice: {unexpected[0]}", pytrace=False)


@pytest.fixture
def gate(cli):
    """Run the command line for its JSON report."""
    return lambda *arguments: cli(*arguments, "--format", "json")

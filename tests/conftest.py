import json
import os
from pathlib import Path
from textwrap import dedent

import pytest

from support.needs import need_corpus
from tflite_gate.cli import main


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

"""act runs the action, and the workflows that `init` writes. GitHub's own actions have stand-ins."""

import json
import re
import shutil
import subprocess
import sys
from itertools import accumulate

import pytest

from support.builder import dense
from support.hosting import JOB_TOKEN, PUSH_TOKEN
from support.needs import REPOSITORY, need_tool
from support.repository import copy_of_this_package, git

ACTION = f"YOUR_ORG/tflite-gate@{'0' * 40}"
FEW_LINES = f"""\
on: pull_request
jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: {ACTION}
"""


def one_job_at_a_time(workflow, copy):
    """Options for act 0.2.87, whose parallel jobs share an unlocked map of local actions and crash it now and then."""
    # --concurrent-jobs does not hold for the jobs of one matrix.
    copy.write_text(re.sub(r"(?m)^( +)matrix:", r"\1max-parallel: 1\n\g<0>", workflow.read_text()))
    return [f"--workflows={copy}", "--concurrent-jobs=1"]


def most_jobs_at_once(log):
    starts_and_ends = re.findall(r"Run Set up job|Job succeeded|Job failed", log)
    return max(accumulate(1 if event.startswith("Run") else -1 for event in starts_and_ends), default=0)


@pytest.fixture
def act(runner, host, project, tmp_path):
    """Runs one workflow, with no server of act's and no engine. Returns the exit code, the log and the artifacts."""
    action, artifacts = copy_of_this_package(tmp_path / "action"), tmp_path / "artifacts"
    shutil.copy(REPOSITORY / "action.yml", action)

    def run(workflow, event_name, ref, event, *options):
        shutil.rmtree(artifacts, ignore_errors=True)
        artifacts.mkdir()
        (tmp_path / "event.json").write_text(json.dumps(event))
        texts = workflow.read_text() + (action / "action.yml").read_text()
        sources = {ACTION: action}
        for name, version in re.findall(r"uses: actions/([\w-]+)@(\w+)", texts):
            sources[f"actions/{name}@{version}"] = REPOSITORY / "tests/support/stand_in_actions" / name
        variables = {
            **host.github_variables(ref),
            "STAND_IN_REPOSITORY": host.repository.as_uri(),
            "STAND_IN_ARTIFACTS": artifacts,
            "STAND_IN_PYTHON": sys.executable,
        }
        command = [need_tool("act"), event_name, f"--eventpath={tmp_path / 'event.json'}"]
        command += one_job_at_a_time(workflow, tmp_path / "serial.yml")
        command += [f"--platform={label}=-self-hosted" for label in ("ubuntu-latest", "self-hosted")]
        command += ["--action-offline-mode", "--no-cache-server", "--container-daemon-socket=-", "--no-skip-checkout"]
        command += ["--artifact-server-addr=127.0.0.1", "--cache-server-addr=127.0.0.1"]
        command += [f"--local-repository={name}={folder}" for name, folder in sources.items()]
        command += [f"--env={name}={value}" for name, value in variables.items()]
        command += [f"--secret=GITHUB_TOKEN={JOB_TOKEN}", "--insecure-secrets", *options]  # unmasked, to see a leak
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=900)
        print(done.stdout)
        assert not re.findall(r"(?m)^(?:fatal error|panic): .*", done.stdout), "act itself crashed"
        assert most_jobs_at_once(done.stdout) == 1
        assert JOB_TOKEN not in done.stdout
        assert PUSH_TOKEN not in done.stdout
        return done.returncode, done.stdout, artifacts

    return run


@pytest.fixture
def pull_request(act, host):
    def run(workflow, branch, *options, **event):
        host.open_request(branch)
        return act(workflow, "pull_request", "refs/pull/1/merge", host.github_event(branch, **event), *options)

    return run


@pytest.fixture(autouse=True)
def sample(start_sample, host, project, monkeypatch):
    monkeypatch.setenv("ACT_DISABLE_VERSION_CHECK", "1")
    start_sample("github")
    use_the_installed_gate(project)
    host.publish(project, "main")


def use_the_installed_gate(project):
    """Installing takes most of a job's time, so only one test does it."""
    for workflow in project.glob(".github/workflows/*"):
        installed = f"{ACTION}\n        with:\n          package: installed"
        workflow.write_text(re.sub(r"\S+/tflite-gate@\w+\n +with:", installed, workflow.read_text()))


def verdict(artifacts):
    document = json.loads((artifacts / "tflite-gate-report/report.json").read_text())
    return document["status"], {model["path"]: model["tiers"] for model in document["models"]}


def test_two_lines_install_the_gate_and_pass_a_good_change(pull_request, host, project, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    model = dense("int8", seed=0)
    model.metadata("note", b"the same weights")
    model.save(project / "models/a.tflite")
    host.publish(project, "good")
    # As in a `container:` job: the checkout is another user's, and Python is not where it was built to be.
    (python := tmp_path / "tool-cache/bin/python").parent.mkdir(parents=True)
    python.write_text(
        f'#!/bin/sh\n[ "${{LD_LIBRARY_PATH%%:*}}" = {tmp_path}/tool-cache/lib ] && exec {sys.executable} "$@"\n'
    )
    python.chmod(0o755)
    (tmp_path / "few.yml").write_text(FEW_LINES.replace("@v7\n", "@v7\n      - run: chown -R 4321 .\n"))
    code, log, artifacts = pull_request(tmp_path / "few.yml", "good", f"--env=STAND_IN_PYTHON={python}")
    assert (code, verdict(artifacts)) == (0, ("pass", {"models/a.tflite": ["static", "simulation"]}))
    assert "cache key localhost/tflite-gate:" in log
    assert (artifacts / "tflite-gate-report/report.html").is_file()
    assert "a.tflite" in host.comments[0]


def test_a_bad_change_is_red_until_the_golden_jobs_have_run(act, pull_request, host, project, real_engine):
    gate, golden = (project / f".github/workflows/{name}.yml" for name in ("tflite-gate", "tflite-gate-golden"))
    rack, main = "--var=TFLITE_GATE_RACK=rack-1", host.tip("main")
    dense("int8", seed=9).save(project / "models/b.tflite")
    host.publish(project, "retrain")

    code, log, artifacts = pull_request(gate, "retrain", rack)
    assert (code, verdict(artifacts)) == (1, ("fail", {"models/b.tflite": ["static", "simulation"]}))
    assert len(real_engine.calls("run")) == 2
    assert "::error " in log
    (red,) = host.comments

    def dispatch(where, *options):
        event = {**host.github_event(), "inputs": {"where": where}}
        return act(golden, "workflow_dispatch", "refs/heads/retrain", event, rack, *options)

    code, _, artifacts = dispatch("host")
    assert (code, host.tip("retrain")) == (0, git("rev-parse", "HEAD").stdout.strip())
    git("apply", artifacts / "tflite-gate-golden/goldens.patch")
    host.publish(project, "retrain")
    assert dispatch("device", f"--secret=TFLITE_GATE_PUSH_TOKEN={PUSH_TOKEN}")[0] == 0

    code, _, artifacts = pull_request(gate, "retrain", rack)
    assert (code, verdict(artifacts)) == (0, ("pass", {"models/b.tflite": ["static", "simulation", "device"]}))
    (green,) = host.comments
    assert (green != red, host.tip("main")) == (True, main)


def test_the_golden_job_leaves_the_default_branch_a_patch(act, host, project):
    dense("int8", seed=9).save(project / "models/b.tflite")
    host.publish(project, "main")
    main, workflow = host.tip("main"), project / ".github/workflows/tflite-gate-golden.yml"
    event, token = {**host.github_event(), "inputs": {"where": "host"}}, f"--secret=TFLITE_GATE_PUSH_TOKEN={PUSH_TOKEN}"
    code, log, artifacts = act(workflow, "workflow_dispatch", "refs/heads/main", event, token)
    assert (code, host.tip("main"), "this is the default branch" in log) == (0, main, True)
    git("apply", "--check", artifacts / "tflite-gate-golden/goldens.patch")


def test_two_gates_in_one_job_keep_their_verdicts_apart(pull_request, host, project, tmp_path):
    dense("int8", seed=9).save(project / "models/b.tflite")
    host.publish(project, "retrain")
    (tmp_path / "two.yml").write_text(
        f"{FEW_LINES}        with: {{package: installed, container: false, name: other, job: simulate}}\n"
        "        continue-on-error: true\n"
        f'      - uses: {ACTION}\n        with: {{package: installed, job: "check\\nreport\\n"}}\n'
    )
    _, _, artifacts = pull_request(tmp_path / "two.yml", "retrain")
    assert (artifacts / "other-part-simulate-/parts/simulate-1.json").is_file()
    assert verdict(artifacts) == ("pass", {"models/b.tflite": ["static"]})


def test_an_enterprise_server_joins_the_reports_without_the_new_artifact_actions(pull_request, host, project, cli):
    shutil.rmtree(project / ".github")
    git("remote", "set-url", "origin", "https://git.example.invalid/team/app.git")
    assert cli("init", "--ci", "github").code == 0
    use_the_installed_gate(project)
    dense("int8", seed=9).save(project / "models/b.tflite")
    host.publish(project, "retrain")
    workflow = project / ".github/workflows/tflite-gate.yml"
    code, _, artifacts = pull_request(workflow, "retrain", f"--env=GITHUB_API_URL={host.url}/api/v3")
    assert (code, verdict(artifacts)) == (1, ("fail", {"models/b.tflite": ["static", "simulation"]}))
    assert {it.name for it in artifacts.iterdir()} == {"tflite-gate-parts", "tflite-gate-report"}


def test_a_fork_does_not_reach_the_rack(pull_request, host, project):
    (project / "notes.txt").write_text("no model changes")
    host.publish(project, "outside")
    workflow = project / ".github/workflows/tflite-gate.yml"
    code, _, artifacts = pull_request(workflow, "outside", "--var=TFLITE_GATE_RACK=rack-1", source="other/app")
    assert (code, verdict(artifacts)) == (0, ("pass", {}))
    assert not list(artifacts.glob("*device*"))


def test_the_container_runs_the_emulator_and_the_rack_a_board(
    pull_request, host, project, board, name_the_emulator, cli, real_engine, tmp_path
):
    name_the_emulator()
    assert [cli("golden", "update", flag).code for flag in ("--emulator", f"--device={board}")] == [0, 0]
    host.publish(project, "firmware")
    inputs = {"package": "installed", "job": "simulate device report", "devices": board}
    (tmp_path / "board.yml").write_text(f"{FEW_LINES}        with: {json.dumps(inputs)}\n")
    code, _, artifacts = pull_request(tmp_path / "board.yml", "firmware")
    (model,) = json.loads((artifacts / "tflite-gate-report/report.json").read_text())["models"]
    assert (code, [device["id"] for device in model["devices"]]) == (0, ["qemu-cortex-m55", board])
    assert ["--emulator" in call for call in real_engine.calls("run")] == [True]
    assert "qemu-cortex-m55" in host.comments[0]

"""gitlab-ci-local runs the component, through the pipeline that `init` writes."""

import json
import os
import re
import shutil
import subprocess

import pytest
import yaml

from support.builder import dense
from support.hosting import JOB_TOKEN, PUSH_TOKEN
from support.needs import REPOSITORY, need_tool
from support.repository import copy_of_this_package, git


@pytest.fixture
def pipeline(runner, host, tmp_path):
    """Runs a branch's pipeline in a new shallow clone. Returns the exit code, the log and the artifacts."""
    clone = tmp_path / "clone"

    def check_out(branch):
        shutil.rmtree(clone, ignore_errors=True)
        host.check_out(branch, clone)
        # GitLab's runner leaves the job's token in the clone's remote.
        remote = f"{host.url}/team/app.git".replace("//", f"//gitlab-ci-token:{JOB_TOKEN}@")
        git("remote", "set-url", "origin", remote, cwd=clone)

    def run(branch, *options, source_project="7", is_resumed=False, **more):
        if not is_resumed:
            check_out(branch)
        variables = {**host.gitlab_variables(branch, source_project), "CI_JOB_TOKEN": JOB_TOKEN, **more}
        command = [need_tool("gitlab-ci-local"), *options, "--force-shell-executor", "--shell-isolation", "--no-color"]
        command.append("--concurrency=1")  # a job that ends writes artifacts into the clone that one starting copies
        command += [f"--variable={name}={value}" for name, value in variables.items()]
        command += [f"--variable=TFLITE_GATE_TOKEN={JOB_TOKEN}", f"--ignore-predefined-vars={','.join(variables)}"]
        done = subprocess.run(
            command, cwd=clone, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=900
        )
        print(done.stdout)
        assert JOB_TOKEN not in done.stdout
        assert PUSH_TOKEN not in done.stdout
        return done.returncode, done.stdout, clone / "tflite-gate-artifacts"

    return run


@pytest.fixture
def include(start_sample, host, project):
    """Starts the sample with these inputs. gitlab-ci-local finds a component offline only in the project itself."""

    def start(**inputs):
        start_sample("gitlab")
        shutil.copytree(REPOSITORY / "templates", project / "templates")
        path = project / ".gitlab-ci.yml"
        component = "- component: $CI_SERVER_FQDN/$CI_PROJECT_PATH/tflite-gate@$CI_COMMIT_SHA"
        text = re.sub("- (component|remote): .*", component, path.read_text())
        for name, value in inputs.items():
            text = re.sub(f"      {name}: .*\n", "", text) + (f"      {name}: {value}\n" if value else "")
        # GitLab's shell executor ignores Docker in Docker, and gitlab-ci-local's would try to start it.
        path.write_text(text + ".tflite-gate:container-true: {services: []}\n")
        host.publish(project, "main")

    return start


def verdict(artifacts):
    document = json.loads((artifacts / "report.json").read_text())
    return document["status"], {model["path"]: model["tiers"] for model in document["models"]}


def test_a_bad_change_is_red_until_the_golden_jobs_have_run(include, pipeline, host, project, real_engine):
    include(package="installed", device="true")
    main = host.tip("main")
    dense("int8", seed=9).save(project / "models/b.tflite")
    host.publish(project, "retrain")

    code, log, _ = pipeline("retrain")
    assert (code, "tflite-gate:device" in log) == (1, False)
    # GitLab starts a `when: always` job after one that it skipped. gitlab-ci-local has to be told to.
    code, _, artifacts = pipeline("retrain", "tflite-gate:report", is_resumed=True)
    assert (code, verdict(artifacts)) == (1, ("fail", {"models/b.tflite": ["static", "simulation"]}))
    assert len(real_engine.calls("run")) == 2
    assert json.loads((artifacts / "codequality.json").read_text())[0]["location"]["path"] == "models/b.tflite"
    (red,) = host.comments

    retrained = host.tip("retrain")
    code, _, artifacts = pipeline("retrain", "tflite-gate:golden")
    assert (code, host.tip("retrain")) == (0, retrained)
    git("apply", "--check", artifacts / "goldens.patch")

    for job in ("golden", "device-golden"):
        assert pipeline("retrain", f"tflite-gate:{job}", TFLITE_GATE_PUSH_TOKEN=PUSH_TOKEN)[0] == 0
    assert host.tip("retrain~2") == retrained

    code, _, artifacts = pipeline("retrain")
    assert (code, verdict(artifacts)) == (0, ("pass", {"models/b.tflite": ["static", "simulation", "device"]}))
    assert (host.comments[0] != red, host.tip("main")) == (True, main)


def test_the_golden_job_leaves_the_default_branch_a_patch(include, pipeline, host, project):
    include(package="installed")
    dense("int8", seed=9).save(project / "models/b.tflite")
    host.publish(project, "main")
    main = host.tip("main")
    code, log, artifacts = pipeline("main", "tflite-gate:golden", TFLITE_GATE_PUSH_TOKEN=PUSH_TOKEN)
    assert (code, host.tip("main"), "this is the default branch" in log) == (0, main, True)
    git("apply", "--check", artifacts / "goldens.patch")


def test_a_job_image_of_debian_12_gets_a_docker_client(image_store):
    _, jobs = yaml.safe_load_all((REPOSITORY / "gitlab-ci-template.yml").read_text())
    script = jobs[".$[[ inputs.name ]]:container-true"]["before_script"][-1] + "docker --version"
    variables = os.environ | image_store
    new = ["buildah", "from", "--pull-never", image_store["TFLITE_GATE_BASE_IMAGE"]]
    container = subprocess.check_output(new, env=variables, text=True).strip()
    run = ["buildah", "run", "--isolation=chroot", container, "bash", "-e", "-o", "pipefail", "-c", script]
    assert "Docker version" in subprocess.check_output(run, env=variables, text=True)


def test_a_fork_gets_no_job_on_the_rack(include, pipeline, host, project):
    include(device="true")
    (project / "notes.txt").write_text("no model changes")
    host.publish(project, "change")

    def jobs(source_project):
        listed = pipeline("change", "--list-csv", source_project=source_project)[1]
        return set(re.findall(r"(?m)^tflite-gate:([a-z-]+)", listed))

    own, fork = jobs("7"), jobs("8")
    assert (fork, own - fork) == ({"check", "simulate", "report", "golden"}, {"device", "device-golden"})


def test_with_the_container_off_a_good_change_is_green_and_a_bad_one_red(include, pipeline, host, project, real_engine):
    include(package="installed", container="false", shards=None, device=None)
    model = dense("int8", seed=0)
    model.metadata("note", b"the same weights")
    model.save(project / "models/a.tflite")
    host.publish(project, "good")
    code, _, artifacts = pipeline("good")
    assert (code, verdict(artifacts)) == (0, ("pass", {"models/a.tflite": ["static", "simulation"]}))

    dense("int8", seed=9).save(project / "models/a.tflite")
    host.publish(project, "bad")
    code, _, artifacts = pipeline("bad")
    assert (code, verdict(artifacts)) == (1, ("fail", {"models/a.tflite": ["static", "simulation"]}))
    assert not real_engine.calls("run")


def test_installs_the_private_package_of_the_projects_group(include, pipeline, host, tmp_path, monkeypatch):
    include(package=None)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    git("clone", "--bare", copy_of_this_package(tmp_path / "package"), host.root / "team/tflite-gate.git")
    code, _, artifacts = pipeline("main", "tflite-gate:check", CI_PROJECT_ROOT_NAMESPACE="team")
    assert (code, len(json.loads((artifacts / "parts/check-1.json").read_text())["models"])) == (0, 2)
    assert list(tmp_path.glob("clone/.gitlab-ci-local/builds/*/.tflite-gate-ci/venv/bin/tflite-gate"))


def test_the_golden_jobs_record_the_emulator_and_a_board(include, pipeline, host, project, board, name_the_emulator):
    include(package="installed", device="true", devices=json.dumps(board))
    name_the_emulator()
    host.publish(project, "firmware")
    for job, device in (("golden", "qemu-cortex-m55"), ("device-golden", board)):
        code, _, artifacts = pipeline("firmware", f"tflite-gate:{job}")
        (model,) = json.loads((artifacts / "goldens.json").read_text())["models"]
        assert (code, [(it["id"], it["run"]["golden_state"]) for it in model["devices"]]) == (0, [(device, "created")])
        assert model["devices"][0]["run"]["golden"] in (artifacts / "goldens.patch").read_text()

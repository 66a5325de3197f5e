"""`--docker` against a stand-in engine. end_to_end/ runs the real image."""

import json
import os
import sys
from pathlib import Path

import pytest

from support.builder import dense
from support.engine import mounts_of, parse
from support.jobs import job_of
from support.repository import commit_all, git
from tflite_gate.ci.container import container_path, mount_options


@pytest.fixture(autouse=True)
def model(project):
    dense().save(project / "m.tflite")


@pytest.fixture
def started(engine, cli):
    """The options of the container that a command starts."""

    def start(*arguments):
        for program in ("docker", "podman"):
            engine.answer(program, "run", 0)
        outcome = cli("simulate", "--docker", *arguments)
        assert outcome.code == 0, outcome.err
        return parse(engine.calls("run")[-1][2:])

    return start


def mounts(options):
    assert all(it["source"] == it["target"] for it in mounts_of(options))
    return {Path(it["source"]): "readonly" not in it for it in mounts_of(options)}


def test_the_verdict_and_the_files_come_out_and_the_image_is_built_once(engine, cli, project):
    assert cli("simulate", "--docker").code == 1
    assert cli("golden", "update", "--docker").code == 0
    assert cli("simulate", "--docker", "--report", "json=out/r.json").code == 0
    assert json.loads((project / "out/r.json").read_text())["models"][0]["path"] == "m.tflite"
    assert (len(engine.calls("build")), len(engine.calls("run"))) == (1, 3)


def test_runs_the_same_command_on_amd64_with_no_token(started, project, monkeypatch):
    monkeypatch.setenv("TFLITE_GATE_TOKEN", "secret")
    options = started("m.tflite", "--runtime", "tflm")
    assert options.words[1:] == ["simulate", "m.tflite", "--runtime", "tflm"]
    assert (options.platform, options.workdir, options.rm) == ("linux/amd64", str(project), True)
    assert "TFLITE_GATE_TOKEN" not in options.env


@pytest.mark.parametrize("is_foreign", [False, True])
def test_git_in_the_container_trusts_only_what_git_outside_does(is_foreign, started, project, monkeypatch):
    git("init")
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", str(int(is_foreign)))
    trusted = [it.partition("=")[2] for it in started().env if it.startswith("GIT_CONFIG_VALUE")]
    assert trusted == ([] if is_foreign else [str(project)])


@pytest.mark.parametrize(
    ("program", "info", "user"),
    [
        ("docker", {"SecurityOptions": None}, "1234:99"),
        ("docker", {"SecurityOptions": ["name=seccomp,profile=builtin", "name=rootless"]}, "0:0"),
        ("podman", {"host": {"security": {"rootless": True}}}, "0:0"),
        ("podman", {"host": {"security": {"rootless": False}}}, "1234:99"),
    ],
)
def test_runs_as_the_user_whose_files_are_the_callers(program, info, user, engine, started, monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: 1234)
    monkeypatch.setattr(os, "getgid", lambda: 99)
    monkeypatch.setenv("TFLITE_GATE_ENGINE", program)
    engine.answer(program, "info", 0, json.dumps(info))
    assert started().user == user


@pytest.mark.parametrize("answer", [(1, "no daemon"), (0, '{"ServerErrors": ["no daemon"]}')])
def test_takes_podman_if_docker_is_not_running(answer, engine, started):
    engine.answer("docker", "info", *answer)
    started()
    assert engine.calls("run")[0][0] == "podman"


@pytest.mark.parametrize(
    ("verb", "code", "message"),
    [
        ("info", 1, "not running: why"),
        ("build", 1, "build` failed"),
        ("run", 125, "125"),
        ("run", 137, "memory"),
    ],
)
def test_an_engine_that_fails_gives_no_verdict_and_leaves_no_stale_report(verb, code, message, engine, cli, project):
    for program in ("docker", "podman"):
        engine.answer(program, verb, code, "why")
    (project / "r.json").write_text('{"status": "pass"}')
    outcome = cli("simulate", "--docker", "--report", "json=r.json")
    assert (outcome.code, json.loads((project / "r.json").read_text())["status"]) == (2, "error")
    assert message in outcome.err


def test_says_that_no_engine_is_installed(cli, monkeypatch, project):
    monkeypatch.setenv("PATH", str(project))
    outcome = cli("simulate", "--docker")
    assert (outcome.code, "needs Docker or Podman" in outcome.err) == (2, True)


@pytest.mark.parametrize("command", [["device"], ["golden", "update", "--on-devices"]])
@pytest.mark.parametrize(
    ("configured", "flags", "refused"),
    [
        ([], [], "the attached phones"),
        (["qemu-cortex-m55"], ["--device", "local"], "local"),
        (["qemu-cortex-m55", "serial:absent"], [], "serial:absent"),
    ],
)
def test_refuses_every_device_but_the_emulator(command, configured, flags, refused, engine, cli, configure):
    configure(json.dumps({"defaults": {"device": {"devices": configured}}}))
    outcome = cli(*command, "--docker", *flags)
    assert (outcome.code, engine.calls("run")) == (2, [])
    assert f"cannot run m.tflite on {refused}; leave out --docker" in outcome.err


def test_mounts_what_lies_outside_the_project(started, configure, project, tmp_path):
    data, linked, out = (tmp_path / name for name in ('data, "new"', "linked", "out"))
    for folder in (data, linked, out):
        folder.mkdir()
    (project / "samples").symlink_to(linked)
    configure(f"defaults: {{dataset: '../{data.name}/*.npz', inputs: samples, runtime_python: /usr/bin/python3}}")
    options = started("--report", f"json={out}/new/r.json")
    assert mounts(options) == {project: True, out: True, data: False, linked: False}


def test_mounts_the_history_of_a_linked_work_tree(started, project, tmp_path, monkeypatch):
    git("init")
    commit_all()
    git("worktree", "add", tmp_path / "tree")
    (tmp_path / "tree/below").mkdir()
    monkeypatch.chdir(tmp_path / "tree/below")
    assert set(mounts(started())) == {tmp_path / "tree", project / ".git"}


def test_will_not_mount_over_the_image(engine, cli):
    outcome = cli("simulate", "--docker", "--inputs", "/")
    assert (outcome.code, "would hide the image's own files" in outcome.err) == (2, True)


@pytest.mark.parametrize(
    ("word", "spelling"),
    [
        (r"C:\Users\me\m.tflite", "/c/Users/me/m.tflite"),
        (r"models\m.tflite", "models/m.tflite"),
        (r"--report=json=D:\out\r.json", "--report=json=/d/out/r.json"),
        ("html=d:/r.html", "html=/d/r.html"),
        ("origin/main", "origin/main"),
    ],
)
def test_spells_windows_paths_for_linux(word, spelling):
    assert container_path(word, "\\") == spelling


def test_the_name_follows_the_base_image(engine, cli, monkeypatch):
    plain = cli("image", "--name-only").out
    assert not engine.calls("build")
    monkeypatch.setenv("TFLITE_GATE_BASE_IMAGE", "mirror.invalid/python")
    name = cli("image").out
    build = parse(engine.calls("build")[0][2:])
    assert name != plain
    assert (build.tag, build.build_arg) == (name.strip(), ["BASE_IMAGE=mirror.invalid/python"])


def test_a_named_image_is_pulled_and_not_built(engine, started, monkeypatch):
    monkeypatch.setenv("TFLITE_GATE_IMAGE", "registry.invalid/gate:1")
    assert started().words[0] == "registry.invalid/gate:1"
    assert (len(engine.calls("pull")), len(engine.calls("build"))) == (1, 0)


def test_a_cache_spares_the_build_and_a_damaged_one_fails_nothing(engine, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("TFLITE_GATE_IMAGE_CACHE", str(tmp_path))
    (tmp_path / "tflite-gate-old.tar").touch()
    for builds in (1, 1, 2):
        if builds == 2:
            engine.answer("docker", "load", 1, "unexpected EOF")
        engine.forget_images()
        assert cli("image").code == 0
        assert (len(engine.calls("build")), len(list(tmp_path.glob("*.tar")))) == (builds, 1)


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")
def test_mounts_the_folder_that_a_linked_sample_leads_to(configure, project, tmp_path):
    dense().save(project / "m.tflite")
    for folder in (project / "samples", tmp_path / "store"):
        folder.mkdir()
    (tmp_path / "store/a.npy").touch()
    (project / "samples/a.npy").symlink_to(tmp_path / "store/a.npy")
    configure("models: [{path: m.tflite, inputs: samples}]")
    assert any(str(tmp_path / "store") in option for option in mount_options([job_of("m.tflite")], []))


def test_the_container_can_import_a_module_from_outside_the_project(started, engine, configure, tmp_path, monkeypatch):
    (library := tmp_path / "library").mkdir()
    (library / "shop_prepare.py").write_text("def scale(values): return values")
    monkeypatch.syspath_prepend(library)
    configure("defaults: {preprocess: 'shop_prepare:scale'}")
    assert mounts(started())[library] is False
    assert f"--env=PYTHONPATH={library}" in engine.calls("run")[-1]

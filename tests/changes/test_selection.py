"""No model is passed over in silence: nested configs, `exclude`, absent files, and files that Git ignores."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support.builder import dense, with_zero_scale
from support.data import write
from support.repository import commit_all, git


def statuses(outcome):
    return {Path(model["path"]).as_posix(): model["status"] for model in outcome.json["models"]}


def add_submodule(source, name):
    git("init", cwd=source)
    commit_all(source)
    git("-c", "protocol.file.allow=always", "submodule", "add", source, name)


@pytest.fixture
def nested(repository):
    with_zero_scale().save(Path("team/deep/c.tflite"))
    write("team/deep/.tflite-gate.yaml", "models: [c.tflite]")


@pytest.mark.parametrize("flags", [[], ["--changed-since", "main"], ["--staged"]])
def test_a_run_at_the_root_covers_nested_configs(flags, nested, gate):
    git("add", "--all")
    assert statuses(gate("check", *flags))["team/deep/c.tflite"] == "fail"


def test_a_nested_config_gives_its_own_settings_and_goldens(repository, gate):
    dense().save(Path("team/c.tflite"))
    write("team/.tflite-gate.yaml", "models: [{path: c.tflite, random_cases: 1}]")
    cases = [model["runs"][0]["cases"] for model in gate("golden", "update").json["models"]]
    assert cases == [31, 31, 28]
    assert Path("team/tflite-goldens/c.tflite").is_dir()
    commit_all()
    assert statuses(gate("simulate", "--revision", "HEAD"))["team/c.tflite"] == "pass"


def test_a_named_config_is_the_only_one(nested, gate):
    assert list(statuses(gate("check", "--config", ".tflite-gate.yaml"))) == ["models/a.tflite", "models/b.tflite"]


def test_a_model_that_two_configs_list_must_pass_both(repository, gate):
    write("models/.tflite-gate.yaml", "models: [{path: a.tflite, targets: tflm, arena: 16}]")
    verdicts = {(Path(it["config"]).as_posix(), it["status"]) for it in gate("check", "models/a.tflite").json["models"]}
    assert verdicts == {(".tflite-gate.yaml", "pass"), ("models/.tflite-gate.yaml", "fail")}


@pytest.mark.parametrize("pattern", ["team", "team/", "team/**", "**/c.tflite"])
def test_exclude_leaves_out_a_nested_model(pattern, nested, configure, gate):
    configure(f"models: ['models/*.tflite']\nexclude: ['{pattern}']")
    assert statuses(gate("check")) == {"models/a.tflite": "pass", "models/b.tflite": "pass"}
    git("add", "--all")
    assert gate("check", "--staged").code == 0
    assert gate("check", "--affected", "team/deep/c.tflite").code == 0
    assert gate("check", "team/deep/c.tflite").rules() == {"quant-scale"}


def test_an_excluded_config_is_never_read(repository, configure, gate):
    write("vendor/.tflite-gate.yaml", "not: valid")
    assert gate("check").code == 2
    configure("models: [models/a.tflite]\nexclude: [vendor]")
    git("add", "--all")
    assert (gate("check").code, gate("check", "--staged").code) == (0, 0)


def test_what_exclude_leaves_out_is_named_and_cannot_be_everything(repository, configure, gate):
    configure("models: ['models/*.tflite']\nexclude: [models/b.tflite]")
    assert "b.tflite" in gate("check").finding("models-left-out")["message"]
    configure("models: ['models/*.tflite']\nexclude: [models]")
    assert "leaves out every model" in gate("check").err


@pytest.mark.parametrize("config", ["", "models: ['**/*.tflite']", "models: [models/a.tflite, far/c.tflite]"])
def test_a_model_that_a_sparse_checkout_lacks_is_an_error_and_keeps_its_golden(config, repository, configure, gate):
    dense(seed=2).save(Path("far/c.tflite"))
    configure(config)
    assert gate("golden", "update").code == 0
    commit_all()
    git("sparse-checkout", "set", "models", "tflite-goldens")
    for arguments in (["check"], ["run", "--changed-since", "HEAD"], ["golden", "update", "--prune"]):
        outcome = gate(*arguments)
        assert (outcome.code, statuses(outcome)["far/c.tflite"]) == (2, "error")
        assert "git sparse-checkout add" in outcome.out
    assert gate("golden", "update", "--prune", "models/a.tflite").json["pruned"] == []
    assert Path("tflite-goldens/far/c.tflite").is_dir()


def test_a_submodule_that_is_not_checked_out_is_an_error(repository, configure, gate, clone, tmp_path):
    dense(seed=2).save(tmp_path / "zoo/c.tflite")
    add_submodule(tmp_path / "zoo", "zoo")
    configure("models: ['**/*.tflite']")
    assert gate("golden", "update").code == 0
    commit_all()
    assert statuses(gate("simulate", "--revision", "HEAD"))["zoo/c.tflite"] == "pass"
    clone()
    for arguments in (["check"], ["simulate", "--revision", "HEAD"], ["golden", "update", "--prune"]):
        outcome = gate(*arguments)
        assert (outcome.code, "git submodule update --init" in outcome.out) == (2, True)
    assert gate("golden", "update", "--prune", "models/a.tflite").json["pruned"] == []


def test_the_old_version_of_a_model_in_a_submodule_is_the_recorded_one(repository, configure, gate, settle, tmp_path):
    dense().save(tmp_path / "zoo/c.tflite")
    add_submodule(tmp_path / "zoo", "zoo")
    configure("models: [{path: zoo/c.tflite, growth: {flash: 5%}}]")
    settle()
    dense(inputs=800).save(Path("zoo/c.tflite"))
    commit_all("zoo")
    assert "growth-budget" in gate("check", "--changed-since", "main", "--base", "main").rules()


@pytest.fixture
def ignored(repository, configure, settle):
    dense().save(Path("m.tflite"))
    write(".gitignore", "/m.tflite")
    configure("models: [{path: m.tflite, growth: {flash: 5%}}]")
    settle()


@pytest.mark.parametrize(
    "arguments",
    [
        ["check", "--base", "main"],
        ["check", "--base", "main", "--changed-since", "main"],
        ["diff", "main"],
        ["diff", "main", "m.tflite"],
    ],
)
def test_an_ignored_model_cannot_be_compared(arguments, ignored, cli):
    outcome = cli(*arguments, "--strict")
    assert (outcome.code, "cannot compare" in outcome.out) == (1, True)
    assert "no model differs" not in outcome.out
    assert "new model" not in outcome.out


def test_a_source_is_no_unlisted_model(configure, gate, cli):
    cli("export", "c-array", dense().save(Path("net.tflite")), "-o", "net.cc")
    configure("models: [{path: net.cc, source: net.tflite}]")
    assert not gate("golden", "update").findings("model-unlisted")
    dense().save(Path("other.tflite"))
    assert "other.tflite" in gate("golden", "update").finding("model-unlisted")["message"]


@pytest.fixture
def from_src(repository, configure, settle, monkeypatch, project):
    """Runs the gate in a process of its own, on a model whose preprocessing is a package in src/."""
    write("src/shop/__init__.py", "")
    write("src/shop/prepare.py", "from .gains import GAIN\ndef scale(values): return values * GAIN")
    write("src/shop/gains.py", "GAIN = 1.0")
    np.save("sample.npy", np.ones((1, 8), np.float32))
    configure("models: [{path: models/a.tflite, inputs: sample.npy, preprocess: 'shop.prepare:scale'}]")
    monkeypatch.setenv("PYTHONPATH", str(project / "src"), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    def run(*arguments):
        done = subprocess.run([sys.executable, "-m", "tflite_gate", *arguments, "--format=json"], capture_output=True)
        return [model["status"] for model in json.loads(done.stdout)["models"]]

    assert run("golden", "update") == ["pass"]
    settle()
    return run


def test_a_module_counts_wherever_it_is_imported_from(from_src):
    assert from_src("simulate", "--changed-since", "main") == []
    write("src/shop/gains.py", "GAIN = 0.25")
    assert from_src("simulate", "--changed-since", "main") == ["fail"]
    assert from_src("simulate", "--revision", "HEAD") == ["pass"]
    commit_all()
    write("src/shop/gains.py", "GAIN = 1.0")
    assert from_src("simulate", "--revision", "HEAD") == ["fail"]


@pytest.mark.parametrize("flags", [["--staged"], ["--changed-since", "main"], ["--affected", "fw/deep/sizes.def"]])
def test_every_way_of_selecting_follows_includes(flags, repository, configure, settle, gate):
    source = "void setup() { tflite::MicroMutableOpResolver<kOps> ops; ops.AddAdd(); ops.AddFullyConnected(); }"
    write("fw/main.cc", f'#include "ops.h"\n{source}')
    write("fw/ops.h", '#include "deep/sizes.def"')
    write("fw/deep/sizes.def", "constexpr int kOps = 2;")
    configure("models: [{path: models/a.tflite, targets: tflm, resolver: fw/main.cc}, models/b.tflite]")
    settle()
    write("fw/deep/sizes.def", "constexpr int kOps = 1;")
    git("add", "--all")
    assert statuses(gate("check", *flags)) == {"models/a.tflite": "fail"}


def test_staged_files_cost_no_call_of_git_each(repository, gate, monkeypatch):
    calls, run = [], subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda *words, **options: calls.append(words) or run(*words, **options))

    def calls_for(count):
        for number in range(count):
            write(f"src/{number}.c", f'#include "{number}.h"\nint f{number}(void);')
            dense().save(Path(f"more/{number}.tflite"))
        git("add", "--all")
        calls.clear()
        assert len(gate("check", "--staged").json["models"]) == count
        return len(calls)

    assert calls_for(2) == calls_for(40)


@pytest.mark.parametrize("flags", [[], ["--artifacts", "out"]])
def test_artifacts_outlive_the_copy_of_a_revision(flags, repository, gate, configure):
    dense("int8", seed=1).save(Path("models/a.tflite"))
    configure("models: [{path: models/a.tflite, reference: models/b.tflite}]")
    commit_all()
    gate("simulate", "--revision", "HEAD", "--layers", *flags)
    assert list(Path(flags[-1] if flags else "tflite-gate-artifacts").rglob("*.png"))


@pytest.mark.parametrize(
    "body",
    [
        "from importlib import import_module\nGAIN = import_module('.gains', __package__).GAIN",
        "from importlib import import_module\nGAIN = import_module('shop.' + 'gains').GAIN",
        "from shop import *\nGAIN = gains.GAIN",
        "import sys\nsys.path.insert(0, 'src/shop')\nfrom gains import GAIN",
    ],
)
def test_each_form_of_import_is_followed(body, from_src, settle):
    write("src/shop/__init__.py", "__all__ = ['gains']")
    write("src/shop/prepare.py", f"{body}\ndef scale(values): return values * GAIN")
    settle()
    assert from_src("simulate", "--changed-since", "main") == []
    write("src/shop/gains.py", "GAIN = 0.25")
    assert from_src("simulate", "--changed-since", "main") == ["fail"]
    assert from_src("simulate", "--revision", "HEAD") == ["pass"]


def test_a_package_that_was_renamed_is_a_change(from_src):
    git("mv", "src/shop", "src/store")
    assert from_src("simulate", "--changed-since", "main") == ["error"]


def test_a_revision_gets_neither_modules_nor_data_from_the_work_tree(from_src):
    write("src/shop/gains.py", "GAIN = float(open('gain.txt').read())")
    write("gain.txt", "0.25")
    commit_all()
    write("gain.txt", "1.0")
    assert (from_src("simulate"), from_src("simulate", "--revision", "HEAD")) == (["pass"], ["fail"])
    write("src/shop/gains.py", "from uncommitted import GAIN")
    commit_all()
    write("src/uncommitted.py", "GAIN = 1.0")
    assert (from_src("simulate"), from_src("simulate", "--revision", "HEAD")) == (["pass"], ["error"])


def test_nested_projects_keep_their_own_search_paths(gate):
    source = "import os, sys\nsys.path.append(os.path.dirname(__file__) + '/lib')\nfrom gain import GAIN\n"
    for name, gain in (("a", "1.0"), ("b", "None")):
        dense().save(Path(name, "m.tflite"))
        np.save(f"{name}/sample.npy", np.ones((1, 8), np.float32))
        write(f"{name}/lib/gain.py", f"GAIN = {gain}")
        write(f"{name}/prepare.py", f"{source}def scale(values): return values * GAIN")
        write(
            f"{name}/.tflite-gate.yaml", "models: [{path: m.tflite, inputs: sample.npy, preprocess: 'prepare:scale'}]"
        )
    outcome = gate("golden", "update")
    assert (outcome.code, statuses(outcome)) == (2, {"a/m.tflite": "pass", "b/m.tflite": "error"})


def test_the_hook_covers_a_config_that_lists_no_models(repository, configure, gate):
    write("main.cc", "void setup() { tflite::MicroMutableOpResolver<1> ops; ops.AddSoftmax(); }")
    configure("defaults: {targets: tflm, resolver: main.cc}")
    assert gate("check", "--affected", "main.cc").rules() == {"resolver-missing-op"}


def test_a_commit_of_one_model_rechecks_an_array_of_another_config(repository, cli, gate):
    cli("export", "c-array", "models/a.tflite", "-o", "fw/a.cc")
    write("fw/.tflite-gate.yaml", "models: [{path: a.cc, source: ../models/a.tflite}]")
    commit_all()
    dense(seed=7).save(Path("models/a.tflite"))
    assert gate("check", "--affected", "models/a.tflite").rules() == {"c-array-stale"}


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")
def test_a_commit_of_one_model_rechecks_a_link_to_it(repository, configure, gate):
    Path("latest.tflite").symlink_to("models/a.tflite")
    configure("models: [{path: latest.tflite, targets: tflm, arena: 16}]")
    commit_all()
    assert statuses(gate("check", "--affected", "models/a.tflite"))["latest.tflite"] == "fail"


def test_the_hook_rechecks_models_that_come_under_another_config(repository, configure, gate):
    write("models/.tflite-gate.yaml", "defaults: {}")
    configure("defaults: {targets: tflm, arena: 16}")
    commit_all()
    git("rm", "models/.tflite-gate.yaml")
    assert gate("check", "--staged").rules() == {"arena-budget"}


def test_the_hook_rechecks_what_exclude_no_longer_covers(nested, configure, gate):
    configure("models: [models/a.tflite]\nexclude: [team]")
    commit_all()
    configure("models: [models/a.tflite]")
    assert gate("check", "--affected", ".tflite-gate.yaml").rules() == {"quant-scale"}


def test_a_bump_that_takes_a_listed_model_away_is_noticed(repository, configure, cli, settle, tmp_path):
    dense().save(tmp_path / "zoo/c.tflite")
    add_submodule(tmp_path / "zoo", "zoo")
    configure("models: [models/a.tflite, zoo/c.tflite]")
    settle()
    git("mv", "c.tflite", "d.tflite", cwd="zoo")
    commit_all("zoo")
    git("add", "--all")
    assert "matches no file after this change to the submodule zoo" in cli("check", "--staged").err
    configure("models: [models/a.tflite]")
    assert "c.tflite: the model is no longer at this path" in cli("check", "--base", "main").out
    assert "c.tflite: the model was removed" in cli("diff", "main").out


def test_two_commits_cannot_be_compared_on_an_ignored_model(ignored, cli):
    outcome = cli("diff", "main", "HEAD", "--strict")
    assert (outcome.code, "cannot compare m.tflite: Git ignores the file" in outcome.out) == (1, True)


def test_an_ignored_model_that_leaves_the_config_is_a_relaxation(ignored, configure, cli):
    configure("models: [models/a.tflite]")
    assert "m.tflite: the config no longer lists the model" in cli("check", "--base", "main").out


def test_a_model_that_moves_to_a_hidden_folder_leaves_its_glob(repository, configure, settle, cli):
    configure("models: ['models/**/*.tflite']")
    settle()
    Path("models/.old").mkdir()
    git("mv", "models/b.tflite", "models/.old")
    assert "where the config does not list it" in cli("check", "--base", "main").out


def test_a_model_that_dvc_has_not_pulled_is_an_error_and_keeps_its_golden(repository, configure, gate):
    configure("models: ['models/*.tflite']")
    assert gate("golden", "update").code == 0
    Path("models/b.tflite").rename("models/b.tflite.dvc")
    outcome = gate("check")
    assert (outcome.code, "run `dvc pull`" in outcome.out) == (2, True)
    assert gate("golden", "update", "--prune", "models/a.tflite").json["pruned"] == []

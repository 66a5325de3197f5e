"""The manual's commands and configs, run as a reader would, and its links."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import yaml
from PIL import Image

import tflite_gate
from support.builder import ModelBuilder, options
from support.micro import EmulatedBoard
from support.native import runtime_library
from support.needs import REPOSITORY, corpus_rows, need_module
from support.repository import commit_all, git
from tflite_gate.checks import all_rules

EXAMPLES = REPOSITORY / "examples"
PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]


def read(page):
    return (REPOSITORY / page).read_text(encoding="utf-8")


def blocks(page, *languages):
    return [
        (kind, text) for kind, text in re.findall(r"^```(\w*)\n(.*?)^```", read(page), re.M | re.S) if kind in languages
    ]


@pytest.fixture
def follow(cli, configure):
    """Runs a page's commands in order, and writes each config that it shows. Gives the last output."""

    def run(page, serial=None, board=""):
        git("init")
        outcome = None
        for kind, text in blocks(page, "sh", "yaml"):
            if kind == "yaml" and text.startswith(("models:", "targets:")):
                configure(text + "defaults: {rules: {latency-regression: note}}")  # the machine may be busy
            for line in text.splitlines() if kind == "sh" else ():
                typed = line.replace("SERIAL", serial or "").replace("serial:/dev/ttyACM0", board)
                program, *arguments = shlex.split(typed, comments=True)
                if serial or "SERIAL" not in line:
                    outcome = cli(*arguments)
                    assert (program, outcome.code) == ("tflite-gate", 0), f"{line}\n{outcome.out}{outcome.err}"
        return outcome.out

    return run


def place(model, path):
    Path(path).parent.mkdir(exist_ok=True)
    shutil.copy(EXAMPLES / "models" / model, path)


def test_the_readme_shows_a_real_failure(cli, monkeypatch):
    ((_, text),) = blocks("README.md", "console")
    command, *shown = text.splitlines()
    monkeypatch.chdir(REPOSITORY)
    outcome = cli(*shlex.split(command)[2:])
    assert outcome.code == 1
    for line in shown:
        assert line.removesuffix("...") in outcome.out.replace("\\", "/")


def test_the_readme_commands(follow, project):
    place("digits_int8.tflite", "models/digits.tflite")
    follow("README.md")
    assert list(project.glob("tflite-goldens/models/digits.tflite/*/manifest.json"))
    assert list(project.glob(".github/workflows/*.yml"))


def test_the_readme_names_a_published_hook():
    ((_, text),) = blocks("README.md", "yaml")
    (hook,) = yaml.safe_load(text)["repos"][0]["hooks"]
    assert hook["id"] in [it["id"] for it in yaml.safe_load(read(".pre-commit-hooks.yaml"))]


def test_getting_started_on_a_microcontroller(follow, cli):
    need_module("tflite_micro")
    place("digits_int8.tflite", "models/kws.tflite")
    shutil.copytree(EXAMPLES / "samples", "samples")
    cli("export", "c-array", "models/kws.tflite", "-o", "firmware/kws.cc")
    Path("platformio.ini").write_text("[env:a]\nboard = genericGD32F407VG\n")
    Path("firmware/main.cc").write_text("""#include "kws_ops.h"
        KwsOpResolver ops;
        void setup() { RegisterKwsOps(ops); tflite::MicroInterpreter net(GetModel(kws_tflite), ops, arena, 40000); }""")
    with EmulatedBoard("models/kws.tflite") as board:
        assert " cycles" in follow("docs/start-microcontroller.md", board=board.device)
    recorded = {path.parent.name for path in Path("tflite-goldens").rglob("manifest.json")}
    assert recorded == {"tflm-reference-x86_64", "qemu-cortex-m55", "board-gd32f407vg-armv7e-m"}


@pytest.mark.parametrize("serial", [None, "local"])
def test_getting_started_on_android(serial, follow, project):
    if serial:
        runtime_library()
    place("digits_int8.tflite", "models/classifier.tflite")
    (project / "app").mkdir()
    Path("app/build.gradle").write_text("dependencies { implementation 'org.tensorflow:tensorflow-lite:2.14.0' }")
    (project / "photos").mkdir()
    for n, digit in enumerate(np.load(EXAMPLES / "samples/digits.npy")[:4]):
        Image.fromarray(np.uint8(digit.reshape(8, 8) * 255)).resize((64, 48)).save(f"photos/{n}.jpg")
    assert "(4 real)" in follow("docs/start-android.md", serial)


def whistle_detector(bias):
    """Hears the word where the upper half of the front end's channels is louder than the lower."""
    model = ModelBuilder()
    graph = model.main
    features = graph.input([1, 3, 40], "int8", scale=0.1, zero_point=-128)
    weights = graph.tensor([1, 120], "int8", data=np.tile(np.repeat([-127, 127], 20), 3), scale=0.001)
    offset, logit = graph.tensor([1], "int32", data=bias * 10_000, scale=1e-4), graph.tensor([1, 1], "int8", scale=0.1)
    graph.operator("FULLY_CONNECTED", [features, weights, offset], [logit], options("FullyConnected"))
    graph.operator("LOGISTIC", [logit], [graph.output([1, 1], "int8", scale=1 / 256, zero_point=-128)])
    return model


def test_getting_started_in_a_training_script(project, configure, cli, monkeypatch):
    need_module("tflite_micro")
    need_module("pymicro_features")
    page, path = "docs/start-training.md", Path("models/wake.tflite")
    (_, script), (_, test) = blocks(page, "py")
    exec(script, {"converter": SimpleNamespace(convert=whistle_detector(-3).build)})
    with pytest.raises(AssertionError, match="not-a-model"):
        exec(script, {"converter": SimpleNamespace(convert=bytes)})

    time = np.arange(12_000) / 16_000
    for kind, hertz in ("positive", 4000), ("negative", 400):
        sweep = 0.3 * np.sin(2 * np.pi * hertz * time * (1 + time / 4)) * (time > 0.3)
        for file in Path(f"recordings/{kind}/a.wav"), Path(f"samples/{kind}.wav"):
            file.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(file, sweep, 16_000)
    whistle_detector(-3).save(path)
    configure(blocks(page, "yaml")[0][1])
    Path("test_wake.py").write_text(test)

    def run(line):
        program, *words = shlex.split(line, comments=True)
        if program != "pytest":
            outcome = cli(*words)
            return outcome.code, outcome.out
        done = subprocess.run([sys.executable, "-m", program, *words], capture_output=True, text=True)
        return done.returncode, done.stdout

    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_PLUGINS", "tflite_gate.pytest_plugin")
    first, again = (text.splitlines() for _, text in blocks(page, "sh"))
    git("init", "--initial-branch", "main")
    assert [run(line)[0] for line in first] == [0, 0]
    commit_all()
    whistle_detector(-50).save(path)
    codes, (_, verdict, _) = zip(*map(run, again), strict=True)
    assert (codes, "false-rejects rose from 0.00% to 100.00%" in verdict) == ((0, 1, 0), True)
    assert list(project.glob(".github/workflows/*.yml"))


def test_reviewing_a_change(cli):
    place("digits_int8.tflite", "models/digits.tflite")
    git("init", "--initial-branch", "main")
    cli("golden", "update")
    commit_all()
    shutil.copy(EXAMPLES / "broken/digits_miscalibrated.tflite", "models/digits.tflite")
    diff, run = (shlex.split(line, comments=True)[1:] for line in blocks("docs/changes.md", "sh")[0][1].splitlines())
    assert "input 'image': scale" in cli(*diff).out
    assert "error output-drift" in cli(*run).out
    cli("golden", "update", "--changed-since", "main")
    outcome = cli(*run)
    assert (outcome.code, "of its 31 cases, 31 changed" in outcome.out) == (0, True)


def test_troubleshooting_names_the_rule_that_fires_where_the_runtime_says_so(corpus):
    tables = read("docs/troubleshooting.md").partition("## It runs")[0]
    rows = re.findall(r"^\| (.+?) \| (`[a-z`, -]+`) \|", tables, re.M)
    assert {rule for _, rules in rows for rule in re.findall("`(.+?)`", rules)} <= {it.id for it in all_rules()}
    refusals = [
        (row["file"], target, verdict.get("message", ""))
        for row in corpus_rows()
        for target, verdict in row.items()
        if isinstance(verdict, dict)
    ]
    # The last table's messages come from an app or a firmware, which the corpus does not have.
    for said, rules in rows[: next(n for n, (said, _) in enumerate(rows) if "Failed to resize" in said)]:
        reports = (
            tflite_gate.check(corpus / file, targets=target).models[0]
            for file, target, message in refusals
            if said.strip("`") in message
        )
        assert any(f"`{finding.rule}`" in rules for report in reports for finding in report.findings), said


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in read("README.md")] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", read(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            headings = re.findall("^#+ (.*)", read(target), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings], link

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import tflite_gate
from support.builder import dense
from support.needs import REPOSITORY, lacking

COMMAND = [sys.executable, "-m", "tflite_gate"]


@pytest.fixture
def broken(project):
    model = dense("int8")
    model.main.tensor([1], "int8", scale=0, name="evil\x1b[2J\nPASS")
    return model.save(project / "broken.tflite").name


def test_json_has_the_fixed_fields(broken, gate):
    document = gate("check", broken, "--target", "tflm").json
    (model,) = document["models"]
    assert (document["schema"], document["status"], model["path"], model["status"]) == (1, "fail", broken, "fail")
    assert model.keys() >= {"findings", "skipped", "memory", "targets", "layers", "devices"}
    assert model["memory"] == model["targets"][0]["memory"]
    assert model["memory"].keys() >= {
        "flash_bytes",
        "tensor_sum_bytes",
        "arena_head_bytes",
        "arena_host_bytes",
        "arena_bytes",
    }
    (finding,) = model["findings"]
    assert [finding[key] for key in ("rule", "severity", "tier", "target")] == [
        "quant-scale",
        "error",
        "static",
        "tflm",
    ]
    assert finding["fix"]


def test_several_reports_from_one_run_and_none_left_stale(broken, project, cli):
    flags = ["--report", "json=out/a.json", "--report", "text=out/a.txt"]
    assert cli("check", broken, *flags).out == (project / "out/a.txt").read_text()
    assert json.loads((project / "out/a.json").read_text())["status"] == "fail"
    assert cli("check", broken, "--target", "nothing", *flags).code == 2
    assert json.loads((project / "out/a.json").read_text())["status"] == "error"


def test_names_from_a_model_cannot_drive_the_terminal(broken, cli):
    assert "'evil\\x1b[2J\\nPASS'" in cli("check", broken).out


@pytest.mark.parametrize(
    "arguments", [[], ["chek"], ["check", "--format", "xml"], ["check", "--report", "json"], ["golden"]]
)
def test_usage_errors_exit_2(arguments, cli):
    assert cli(*arguments).code == 2


@pytest.mark.parametrize(("no_colour", "is_coloured"), [("", True), ("1", False)])
def test_colour_on_a_terminal(no_colour, is_coloured, broken):
    if not hasattr(os, "openpty"):
        lacking("this system has no pseudo-terminals")
    reader, terminal = os.openpty()
    subprocess.run(
        [*COMMAND, "check", broken], stdout=terminal, env={**os.environ, "NO_COLOR": no_colour, "TERM": "xterm"}
    )
    assert (b"\x1b[1;31mFAIL" in os.read(reader, 4096)) is is_coloured
    for descriptor in (reader, terminal):
        os.close(descriptor)


def test_the_api_returns_the_report_of_the_command_line(broken, project, gate):
    report = tflite_gate.check(project / broken, targets="tflm")
    assert isinstance(report, tflite_gate.Report)
    assert (report.status, report.exit_code) == ("fail", 1)
    assert [finding.message for finding in report.models[0].findings] == [
        finding["message"] for finding in gate("check", broken, "--target", "tflm").model["findings"]
    ]
    assert tflite_gate.simulate(config=REPOSITORY / "examples/.tflite-gate.yaml").status == "pass"
    with pytest.raises(tflite_gate.GateError, match="did you mean 'xnnpack'"):
        tflite_gate.simulate(broken, kernels="xnpack")


@pytest.mark.parametrize("target", ["litert", "tflm"])
@pytest.mark.parametrize("has", [(), ("config",), ("config", "golden")], ids=str)
def test_the_hook_loads_nothing_heavy(target, has, project, configure, cli):
    dense("int8").save(project / "m.tflite")
    if "config" in has:
        configure("models: [{path: m.tflite, arena: 8KiB, tolerance: {atol: 1e-3}}]")
    if "golden" in has:
        assert cli("golden", "update").code == 0
    call = "main(['check', 'm.tflite'])" if target == "litert" else "check('m.tflite', targets='tflm')"
    script = f"from tflite_gate import check; from tflite_gate.cli import main; import sys; {call}; print(*sys.modules)"
    # -S keeps the environment's own start-up imports out of the list.
    folders = (os.path.dirname(package.__path__[0]) for package in (tflite_gate, yaml))
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(folders)}
    loaded = subprocess.check_output([sys.executable, "-S", "-c", script], env=environment, text=True).splitlines()[-1]
    assert "tflite_gate.checks.static.kernels" in loaded.split()
    assert "golden" not in has or "tflite_gate.goldens.manifest" in loaded.split()
    heavy = {"argparse", "dataclasses", "enum", "json", "numpy", "re", "typing", "yaml"} & set(loaded.split())
    assert heavy <= ({"enum", "json", "re"} if "golden" in has else set())  # a golden's manifest is JSON


def test_a_long_run_shows_progress_on_standard_error_but_not_through_the_api(project, monkeypatch, gate, capsys):
    monkeypatch.setattr("tflite_gate.core.progress.QUIET_SECONDS", 0)
    dense().save(project / "m.tflite")
    outcome = gate("golden", "update")
    assert (outcome.json["status"], outcome.err.splitlines()[0]) == ("pass", "m.tflite: 1 case")
    tflite_gate.simulate()
    assert capsys.readouterr() == ("", "")


def test_a_report_never_overwrites_a_model(broken, project, cli):
    before = (project / broken).read_bytes()
    assert "would overwrite" in cli("check", "--report", f"json={broken}").err
    assert (project / broken).read_bytes() == before


def test_a_name_that_starts_with_a_dash_is_a_model_not_a_flag(project, cli):
    dense().save(project / "-z.tflite")
    assert "-z.tflite (float32)" in cli("check", "-z.tflite").out


def test_a_run_names_the_models_that_the_config_leaves_out(project, configure, gate):
    for name in ("listed", "float", "forgotten", "other/own"):
        dense().save(project / f"{name}.tflite")
    (project / "other/.tflite-gate.yaml").write_text("models: [own.tflite]")
    configure("models: [{path: listed.tflite, reference: float.tflite}]")
    assert gate("golden", "update").finding("model-unlisted")["message"].endswith("not run: forgotten.tflite")
    configure("{defaults: {rules: {model-unlisted: error}}, models: [listed.tflite]}")
    assert gate("simulate").code == 1


def test_no_command_shows_the_commands(cli):
    outcome = cli()
    assert outcome.code == 2
    assert "list the targets" in outcome.err


def test_inspect_gives_no_verdict_on_a_sound_model(cli):
    dense().save(Path("a.tflite"))
    outcome = cli("inspect")
    assert (outcome.code, outcome.out.splitlines()[-1].split()[0]) == (0, "output")


def test_what_many_models_share_is_said_once(cli):
    for name in "abcde":
        dense().save(Path(f"{name}.tflite"))
    assert cli("check", "a.tflite", "b.tflite").out.count("skipped io-contract") == 2
    text = cli("run").out
    assert text.count("For a.tflite, b.tflite, c.tflite and 2 more:\n") == 1
    assert [text.count(it) for it in ("skipped io-contract", "note no-real-inputs", "error golden-missing")] == [
        1,
        1,
        5,
    ]

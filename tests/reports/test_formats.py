import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.builder import dense
from support.reports import filled, finding, model, report
from tflite_gate.core.findings import Location, Skipped
from tflite_gate.core.measurements import DeviceReport, RunReport
from tflite_gate.core.report import Memory, Report, TargetReport
from tflite_gate.reports import FORMATS, render

UNRULY = "::error::x\n::stop-commands::y\r##[error]z \x1b[2J\x00\udc80 ]]><&\"'%0A,"


def places(format_name, text):
    """The rule, file and line of each annotation."""
    if format_name == "github":
        return {(r, f, int(n)) for f, n, r in re.findall(r"file=(.*?),line=(\d+),title=tflite-gate%3A (.*?)::", text)}
    if format_name == "codequality":
        return {(it["check_name"], it["location"]["path"], it["location"]["lines"]["begin"]) for it in json.loads(text)}
    results = ((it["ruleId"], it["locations"][0]["physicalLocation"]) for it in json.loads(text)["runs"][0]["results"])
    return {(rule, it["artifactLocation"]["uri"], it["region"]["startLine"]) for rule, it in results}


def junit(content):
    root = ElementTree.fromstring(render(content, "junit"))
    outcomes = {case.get("name"): next((it.tag for it in case), "pass") for case in root.iter("testcase")}
    assert len(outcomes) == int(root.get("tests"))
    return outcomes


@pytest.mark.parametrize("format_name", ["github", "codequality", "sarif"])
@pytest.mark.parametrize("root_is_known_by", ["git", "variable"])
def test_files_and_lines_are_the_repositorys(format_name, root_is_known_by, project, cli, monkeypatch):
    if root_is_known_by == "git":
        (project / ".git").mkdir()
    else:
        monkeypatch.setenv("CI_PROJECT_DIR", str(project))
    dense().save(project / "app/m.tflite")
    monkeypatch.chdir("app")
    Path("main.cc").write_text("// One\n\ntflite::MicroMutableOpResolver<1> r;\nvoid f() { r.AddRelu(); }\n")
    Path("a.cc").write_text("\nconst unsigned char data[] = {" + ",".join(map(str, dense().build())) + "};\n")
    Path(".tflite-gate.yaml").write_text(
        "defaults: {targets: tflm}\nmodels: [{path: m.tflite, resolver: main.cc}, a.cc]"
    )
    live = cli("check", "--format", format_name, "--report", "json=../r.json").out
    assert places(format_name, live) >= {
        ("resolver-missing-op", "app/main.cc", 3),
        ("c-array-alignment", "app/a.cc", 2),
    }
    monkeypatch.chdir(project)
    assert cli("report", "merge", "r.json", "--format", format_name).out == live


def test_a_run_that_could_not_start_is_an_error_in_every_format(cli):
    outcome = cli("check", "--config", "gone.yaml", *(f"--report={name}=out/{name}" for name in FORMATS))
    text = {name: Path("out", name).read_text("utf-8") for name in FORMATS}
    assert (outcome.code, outcome.out) == (2, "")
    assert all("cannot read the config gone.yaml" in it for it in text.values())
    assert all("could not run" in text[name] for name in ("text", "markdown", "html"))
    assert json.loads(text["json"])["status"] == "error"
    assert ElementTree.fromstring(text["junit"]).get("errors") == "1"
    assert json.loads(text["codequality"])[0]["severity"] == "blocker"
    assert text["github"].startswith("::error ")
    (run,) = json.loads(text["sarif"])["runs"]
    assert (run["invocations"][0]["executionSuccessful"], run["results"][0]["level"]) == (False, "error")


def test_an_interrupted_run_leaves_no_passing_report(cli, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    dense().save(Path("m.tflite"))
    assert cli("check", "--report", "json=r.json").code == 0
    monkeypatch.setattr("tflite_gate.checks.static.plan_memory", interrupt)
    assert cli("check", "--report", "json=r.json").code == 130
    assert json.loads(Path("r.json").read_text())["error"] == "interrupted"


def test_a_report_that_cannot_be_written_does_not_cost_the_others(cli):
    dense().save(Path("m.tflite"))
    outcome = cli("check", "--report", "junit=m.tflite/r.xml", "--report", "json=r.json")
    assert (outcome.code, "cannot write the report" in outcome.err, Path("r.json").exists()) == (2, True, True)


@pytest.mark.parametrize("format_name", FORMATS)
def test_no_text_of_a_report_can_drive_a_terminal_or_a_runner(format_name):
    text = render(filled(UNRULY, error=UNRULY), format_name)
    assert text.replace("\n", "").replace("\N{NO-BREAK SPACE}", "").isprintable()
    assert "##[" not in text
    commands = [line for line in text.splitlines() if line.lstrip().startswith("::")]
    assert len(commands) == (4 if format_name == "github" else 0)
    assert all(re.match(r"::error file=[^:,]+,line=1,title=[^:,]+::", line) for line in commands)


@pytest.mark.parametrize("number", [0, -1, 1e-300, 1e30])
@pytest.mark.parametrize("words", ["", "x"])
def test_odd_figures_break_no_format(number, words):
    assert all(render(filled(words, number), name) for name in FORMATS)


def test_names_stay_text_in_xml():
    root = ElementTree.fromstring(render(report(model("<a>]]>&模\x00", finding("</failure>"))), "junit"))
    assert (root[0].get("name"), root.find(".//failure").get("message")) == ("<a>]]>&模\\x00", "</failure>")


def test_junit_has_a_test_for_each_target_environment_and_device():
    run = RunReport("x86", "2", "g", cases=1, compared_outputs=1)
    judged = model(
        "m",
        finding(target="small"),
        finding(severity="warning", tier="simulation", environment="x86"),
        finding(tier="device", device="a", environment="gpu"),
        targets=[TargetReport(name, Memory()) for name in ("small", "large")],
        runs=[run],
        devices=[DeviceReport("a", name, run=run.replace(environment=name)) for name in ("gpu", "cpu")],
        skipped=[Skipped("accuracy", "no dataset"), Skipped("accuracy", "no labels")],
    ).replace(tiers=["static", "simulation", "device"])
    assert junit(report(judged)) == {
        "static small": "failure",
        "static large": "pass",
        "simulation x86": "system-out",
        "device a gpu": "failure",
        "device a cpu": "pass",
        "accuracy": "skipped",
        "accuracy (2)": "skipped",
    }
    assert junit(report(judged, strict=True))["simulation x86"] == "failure"


def test_junit_drops_no_failure_that_has_no_place():
    assert junit(report(model("m", finding(tier="device")))) == {"static": "pass", "device": "failure"}
    assert junit(report(model(error="unreadable"))) == {"run": "error"}
    assert junit(report()) == {"project": "skipped"}
    assert junit(report(findings=[finding()])) == {"project": "failure"}


def test_annotations_keep_within_githubs_limits_and_reach_every_file():
    many = model("a", *(finding(f"{n} " + "%" * 9000) for n in range(30)))
    lines = render(report(many, model("b", finding(), finding("hint", "note"))), "github").splitlines()
    assert [line.split()[0] for line in lines] == ["::error"] * 10 + ["::notice"]
    assert lines[1].startswith("::error file=b,")
    assert "and 22 more" in lines[9]
    assert all(len(line.split("::")[2].replace("%25", "%")) <= 4096 for line in lines)


def test_fingerprints_are_unique_and_outlast_a_change_of_figures():
    def fingerprints(size):
        found = [finding(f"{size} on {n}", location=Location(0, 3)) for n in range(2)]
        content = report(model("a.cc", *found, member="x"), model("a.cc", *found, member="y"))
        return [it["fingerprint"] for it in json.loads(render(content, "codequality"))]

    assert len(set(fingerprints(1))) == 4
    assert fingerprints(1) == fingerprints(2)


def test_sarif_has_uris_rules_and_no_links():
    content = report(model("my models/é#1.tflite", finding("[a](b)", "warning")), strict=True)
    (run,) = json.loads(render(content, "sarif"))["runs"]
    (result,) = run["results"]
    assert places("sarif", render(content, "sarif")) == {("ram-overflow", "my%20models/%C3%A9%231.tflite", 1)}
    assert (result["level"], "](" in result["message"]["text"]) == ("error", False)
    assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["help"]["text"]


def test_a_note_about_the_run_marks_no_file():
    content = report(findings=[finding("2 models left out", "note", "models-left-out")])
    assert (render(content, "github"), render(content, "codequality")) == ("", "[]\n")


def test_the_text_does_not_count_what_never_ran():
    refused = render(report(model(runs=[RunReport("tflm-reference", "1.0", "goldens/m")])), "text")
    assert "  tflm-reference 1.0: no case ran\n" in refused
    assert render(Report(), "text") == "PASS: no model was selected, so nothing was checked\n"
    assert render(report(findings=[finding("no model has changed", "note")]), "text") == "PASS: no model has changed\n"

import json
import shutil
from pathlib import Path

import pytest

from support.builder import dense
from support.reports import SAMPLE, filled, finding, model, report, saved
from tflite_gate.core.findings import Skipped
from tflite_gate.core.measurements import Shard
from tflite_gate.core.report import Report
from tflite_gate.reports import FORMATS, render
from tflite_gate.reports.json import read_report


def shard(index, count=3, selection="same", tier="static"):
    part = report(model(f"m{index}.tflite", tier=tier), tier=tier, shard=Shard(index, count, selection))
    return saved(f"{tier}-{index}-{count}-{selection}.json", part)


def test_real_shards_of_two_tiers_make_one_entry_a_model(gate, cli):
    for name in "abc":
        dense().save(Path(f"{name}.tflite"))
    assert cli("golden", "update").code == 0
    dense(seed=1).save(Path("b.tflite"))
    files = []
    for command, parts in (("simulate", 2), ("check", 4)):
        for index in range(1, parts + 1):
            files.append(f"{command}{index}.json")
            cli(command, "--shard", f"{index}/{parts}", "--report", f"json={files[-1]}")
    merged = gate("report", "merge", *files)
    models = {it["path"]: it for it in merged.json["models"]}
    assert (merged.code, merged.json["shard"], len(merged.json["models"])) == (1, None, 3)
    assert [models[f"{name}.tflite"]["status"] for name in "abc"] == ["pass", "fail", "pass"]
    assert all(it["tiers"] == ["static", "simulation"] and it["targets"] and it["runs"] for it in models.values())
    assert [(it["name"], it["models"]) for it in merged.json["tiers"]] == [("static", 3), ("simulation", 3)]
    partial = gate("report", "merge", *files[:-1])
    assert (partial.code, partial.json["error"]) == (2, "shard 4 of 4 of the static job is missing")


@pytest.mark.parametrize(
    ("shards", "words"),
    [
        ([(1,), (3,)], "shard 2 of 3 of the static job is missing"),
        ([(2,)], "shards 1, 3 of 3 of the static job are missing"),
        ([(1, 10**12)], "shards 2, 3, 4, 5, 6 and more"),
        ([(1,), (2,), (2,), (3,)], "shard 2 of 3 of the static job is doubled"),
        ([(1,), (2,), (3, 3, "other")], "is a shard of other models than"),
        ([(1, 2), (2, 3)], "is one of 3 shards, but"),
        ([(1, 2), (2, 2, "same", "device")], "shard 1 of 2 of the device job is missing"),
    ],
)
def test_shards_that_do_not_add_up(shards, words, cli):
    outcome = cli("report", "merge", *(shard(*it) for it in shards), "--report", "markdown=out.md")
    assert outcome.code == 2
    assert words in outcome.out
    assert ("could not run" in Path("out.md").read_text("utf-8"), "PASS m" in outcome.out) == (True, True)


def test_a_job_that_could_not_start_is_an_error_beside_the_others(gate):
    merged = gate("report", "merge", saved("a.json", report(model())), saved("b.json", Report(error="no config")))
    assert (merged.code, merged.json["error"], merged.model["status"]) == (2, "b.json: no config", "pass")


def test_each_job_keeps_its_own_strictness(gate):
    warned = saved("a.json", report(model("a", finding(severity="warning"))))
    clean_and_strict = saved("b.json", report(model("b"), strict=True))
    warned_and_strict = saved("c.json", report(model("c", finding(severity="warning")), strict=True))
    assert gate("report", "merge", warned, clean_and_strict).code == 0
    assert gate("report", "merge", warned, "--strict").code == 1
    statuses = [it["status"] for it in gate("report", "merge", warned, warned_and_strict).json["models"]]
    assert statuses == ["pass", "fail"]


def test_a_tier_that_another_job_ran_is_no_longer_skipped(gate):
    first = report(model(skipped=[Skipped("device", "not here"), Skipped("accuracy", "no dataset")]))
    later = report(model(tier="device", error="the phone is gone"), tier="device")
    merged = gate("report", "merge", saved("b.json", later), saved("a.json", first))
    assert (merged.code, [it["check"] for it in merged.model["skipped"]]) == (2, ["accuracy"])


def test_a_model_is_the_same_from_any_folder(project, gate, cli, monkeypatch):
    (project / ".git").mkdir()
    dense().save(project / "app/m.tflite")
    cli("check", project / "app/m.tflite", "--report", "json=a.json")
    monkeypatch.chdir("app")
    cli("check", "m.tflite", "--target", "tflm", "--report", "json=../b.json")
    merged = gate("report", "merge", "../a.json", "../b.json").model
    assert (merged["file"], [it["name"] for it in merged["targets"]]) == ("app/m.tflite", ["litert", "tflm"])


@pytest.mark.parametrize("format_name", FORMATS)
def test_converting_loses_no_field(format_name, cli):
    full = filled("word")
    assert read_report(saved("r.json", full)) == full
    converted = cli("report", "merge", "r.json", "--format", format_name)
    assert (converted.code, converted.out) == (full.exit_code, render(full, format_name))


def test_the_sample_of_schema_1_is_still_read(gate):
    merged = gate("report", "merge", SAMPLE)
    assert (merged.code, merged.rules()) == (1, {"output-drift"})
    assert merged.model["devices"][0]["latency_ms"]["p95"] > 0
    assert (
        merged.model["memory"]["flash_bytes"] == json.loads(SAMPLE.read_bytes())["models"][0]["memory"]["flash_bytes"]
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda it: it.update(schema=2), "has schema 2, and this release reads 1; upgrade"),
        (lambda it: it.pop("schema"), "is not a report of tflite-gate"),
        (lambda it: it.pop("models"), "'models' is missing"),
        (lambda it: it.update(models={}), "'models' is not a list"),
        (lambda it: it.update(status="pass"), "'status' is 'pass', but"),
        (lambda it: it.update(shard={"index": 3, "count": 2, "selection": ""}), "there is no shard 3 of 2"),
        (lambda it: it["models"][0].update(findings=[]), "'models[0].status' is 'fail', but"),
        (lambda it: it["models"][0].pop("path"), "'models[0].path' is missing"),
        (lambda it: it["models"][0]["findings"][0].update(severity=[]), "findings[0].severity' is not one of"),
        (lambda it: it["tiers"][0].update(seconds="1"), "'tiers[0].seconds' is not a number"),
        (lambda it: it["tiers"][0].update(seconds=float("inf")), "'tiers[0].seconds' is not a number"),
        (lambda it: it["models"][0].update(mode=1), "'models[0].mode' is not text or null"),
        (lambda it: it["tiers"][0].update(seconds=10**400), "'tiers[0].seconds' is too large"),
    ],
)
def test_a_damaged_report_is_named(change, words, cli):
    document = json.loads(SAMPLE.read_bytes())
    change(document)
    Path("r.json").write_text(json.dumps(document))
    outcome = cli("report", "merge", "r.json")
    assert (outcome.code, "r.json" in outcome.out) == (2, True)
    assert words in outcome.out


@pytest.mark.parametrize(
    ("content", "words"),
    [(b"", "is empty"), (b'{"schema": 1, "mod', "cut short"), (b"\xff\x00\xfe", "not JSON"), (None, "cannot read")],
)
def test_a_file_that_is_no_report(content, words, cli):
    if content is not None:
        Path("r.json").write_bytes(content)
    merged, posted = (cli("report", action, "r.json") for action in ("merge", "comment"))
    assert (merged.code, words in merged.out, posted.code, words in posted.err) == (2, True, 2, True)


def test_a_later_release_may_add_fields_and_rules(cli):
    document = json.loads(render(report(model("m", finding(rule="of-the-future"))), "json"))
    document["new"] = document["models"][0]["new"] = {"field": 1}
    Path("r.json").write_text(json.dumps(document), encoding="utf-16")  # as PowerShell redirects
    outcome = cli("report", "merge", "r.json", "--format", "sarif")
    assert (outcome.code, outcome.json["runs"][0]["results"][0]["ruleId"]) == (1, "of-the-future")


def test_a_report_may_replace_its_own_input(gate):
    shutil.copy(SAMPLE, "r.json")
    assert gate("report", "merge", "r.json", "--report", "json=r.json").json == gate("report", "merge", "r.json").json

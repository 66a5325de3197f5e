"""The device tier on the emulated Cortex-M55, and on a board that has the same firmware behind a pty."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from support.builder import ModelBuilder, options
from support.dense_stack import dense_stack
from support.micro import EmulatedBoard, needs_m55
from support.outcomes import error_of
from support.repository import commit_all, git
from tflite_gate.model.reader import parse
from tflite_gate.runners.devices import Unsupported
from tflite_gate.runners.micro import MicroRunner
from tflite_gate.runners.micro.protocol import Command
from tflite_gate.targets import find_target
from tflite_gate.targets.arena import plan_memory

M55 = ("--device", "qemu-cortex-m55")
MODEL = Path("m.tflite")
COUNTS = Path("tflite-goldens/m.tflite/qemu-cortex-m55/counts.json")


@pytest.fixture(autouse=True)
def settle(configure):
    """Writes the config, with few cases."""

    def settle(**keys):
        configure(json.dumps({"models": [{"path": "m.tflite", "random_cases": 1, "pattern_cases": 0, **keys}]}))

    needs_m55()
    dense_stack(1, 2, 3).save(MODEL)
    settle()
    return settle


def device_of(outcome):
    (device,) = outcome.model["devices"]
    return device


def skips(outcome):
    return {it["check"]: it["reason"] for it in outcome.model["skipped"]}


def transposed_convolution():
    """In int16, CMSIS-NN refuses it for lack of a bias, and the reference kernel does not."""
    model = ModelBuilder()
    graph = model.main
    inputs = [
        graph.tensor([4], "int32", data=[1, 4, 4, 2]),
        graph.tensor([2, 3, 3, 8], "int8", data=1, scale=[1 / 512] * 2),
        graph.input([1, 4, 4, 8], "int16", scale=1 / 64),
    ]
    output = graph.output([1, 4, 4, 2], "int16", scale=1 / 64)
    graph.operator("TRANSPOSE_CONV", inputs, [output], options("TransposeConv", strideW=1, strideH=1))
    return model


def test_one_more_layer_fails_against_the_golden_and_the_base_and_is_named(gate, settle):
    recorded = device_of(gate("golden", "update", *M55))
    assert 0.8 < sum(it["instructions"] for it in recorded["operators"]) / recorded["instructions"] < 1
    assert 0 < recorded["arena_used_bytes"] <= recorded["arena_predicted_bytes"]
    assert (recorded["cycles"], recorded["stack_bytes"] > 0) == (None, True)
    assert recorded["identical_cases"] == recorded["host_cases"] == recorded["run"]["cases"]
    written = COUNTS.stat().st_mtime_ns
    assert device_of(gate("golden", "update", *M55))["run"]["golden_state"] == "unchanged"
    assert COUNTS.stat().st_mtime_ns == written
    git("init", "-q")
    commit_all()

    dense_stack(1, 9, 2, 3).save(MODEL)
    rises = gate("device", *M55, "--base", "HEAD").findings("instruction-regression")
    assert [(it["details"]["against"], it["location"]["operator"]) for it in rises] == [("baseline", 1), ("base", 1)]
    assert {it["details"]["before"] for it in rises} == {recorded["instructions"]}
    assert all("operator 1 (FULLY_CONNECTED) is new" in it["message"] for it in rises)

    *_, grown, advice = device_of(gate("golden", "update", *M55))["run"]["changes"]
    assert "operator 1 (FULLY_CONNECTED) is new" in grown
    (allowance,) = {re.search("`instruction_rise: (.+?)`", it)[1] for it in (advice, rises[1]["fix"])}
    settle(device={"instruction_rise": allowance})
    allowed = gate("device", *M55, "--base", "HEAD")
    assert allowed.code == 0
    relaxed = [it["message"] for it in allowed.json["relaxations"]]
    assert "the baseline of instructions or cycles for qemu-cortex-m55 is rewritten" in relaxed

    MODEL.rename("other.tflite")
    git("rm", "-qf", ".tflite-gate.yaml", "m.tflite")
    assert gate("golden", "update", "other.tflite", "--prune").code == 0
    assert not COUNTS.parent.exists()


def test_the_advice_for_the_hosts_drift_records_the_emulator_too(gate, cli, settle):
    settle(targets="tflm", device={"devices": ["qemu-cortex-m55"]})
    assert "device goldens" not in skips(gate("golden", "update", "--emulator"))
    dense_stack(4, 5, 6).save(MODEL)
    command = re.search("`tflite-gate (.+?)`", gate("run").finding("output-drift")["fix"])[1]
    assert (cli(*command.split()).code, gate("run").code) == (0, 0)


@pytest.mark.parametrize(
    ("device", "flag"),
    [
        ({"devices": ["qemu-cortex-m55"]}, "--emulator"),
        ({"devices": ["qemu-cortex-m55", "serial:unopened"]}, "--on-devices"),
        ({"latency_budget": "1s"}, None),
    ],
)
def test_recording_on_the_host_says_how_to_record_the_devices(device, flag, gate, settle):
    settle(targets="gd32f407", device=device)
    reason = skips(gate("golden", "update")).get("device goldens")
    assert f"`golden update {flag}`" in reason if flag else reason is None


def test_budgets_and_every_format(gate, cli, settle):
    settle(targets="gd32f407", device={"instruction_budget": "1k", "latency_budget": "1us"})
    outcome = gate("device", *M55, "--report", "json=report.json")
    assert outcome.rules() == {"golden-missing", "instruction-budget"}
    assert "the costliest are operator" in outcome.finding("instruction-budget")["message"]
    assert "no board's time" in skips(outcome)["latency-budget"]
    assert "stand-in for gd32f407" in outcome.finding("stand-in")["message"]
    phrases = (
        f"{device_of(outcome)['instructions']:,} instructions a run (exact)",
        "used (measured), ",
        "predicted (estimated); stack ",
        "ostliest operators, in instructions (exact)",
        "2 FULLY_CONNECTED",
        "bit for bit in all 4 cases",
    )
    for format in ("text", "markdown", "html", "junit"):
        shown = cli("report", "merge", "report.json", "--format", format).out
        assert [phrase for phrase in phrases if phrase not in shown] == [], format


def test_missing_counts_are_no_pass(gate):
    gate("golden", "update", *M55)
    COUNTS.unlink()
    assert gate("device", *M55).finding("golden-missing")["message"].endswith("lacks its file counts.json")


def test_an_arena_that_only_the_m55_misses_is_a_note(gate, settle):
    model = parse(dense_stack(1, 2, width=256).save(MODEL).read_bytes())
    on_m4, on_m55 = (plan_memory(model, find_target(it, {})).arena_bytes for it in ("gd32f407", "apollo510"))
    assert on_m4 < on_m55
    settle(targets="gd32f407", arena=on_m4)
    outcome = gate("golden", "update", *M55)
    assert (outcome.code, outcome.finding("arena-budget")["severity"]) == (0, "note")
    assert device_of(outcome)["instructions"]
    for target, arena in (("apollo510", on_m4), ("gd32f407", on_m4 // 2)):
        settle(targets=target, arena=arena)
        missed = gate("device", *M55)
        assert missed.rules() == {"arena-budget"}
        assert missed.finding("arena-budget")["message"].endswith(f"over the {arena:,} of `arena`")
    settle(targets="apollo510", arena=on_m55)
    fitting = gate("device", *M55)
    assert (fitting.code, device_of(fitting)["run"]["arena_given_bytes"]) == (0, on_m55)


def test_a_refusal_of_cmsis_nn_fails_only_a_model_that_may_meet_it(gate, cli, settle):
    transposed_convolution().save(MODEL)
    for targets in ("tflm", ["esp32", "gd32f407"]):
        settle(targets=targets)
        assert gate("device", *M55).rules() == {"runtime-refused"}
    settle(targets="esp32")
    outcome = gate("device", *M55, "--report", "junit=tests.xml")
    assert (outcome.code, outcome.rules("warning"), device_of(outcome)["status"]) == (0, {"stand-in"}, "skipped")
    assert all(case.find("skipped") is not None for case in ElementTree.parse("tests.xml").iter("testcase"))


def test_what_the_image_lacks_is_a_skip(gate, settle):
    model = ModelBuilder()
    model.main.operator("ethos-u", [model.main.input([4], "int8")], [model.main.output([4], "int8")])
    model.save(MODEL)
    for command in (["device"], ["golden", "update"]):
        outcome = gate(*command, *M55)
        assert (outcome.code, outcome.model["findings"], device_of(outcome)["status"]) == (0, [], "skipped")
        assert "QEMU has no Ethos-U" in skips(outcome)["device run"]
    assert not COUNTS.parent.exists()


def test_an_apps_model_goes_to_a_microcontroller_only_if_its_config_says_so(gate, settle):
    settle(targets="android")
    outcome = gate("device", *M55, "--device", "serial:no-such-port")
    assert (outcome.code, [it["status"] for it in outcome.model["devices"]]) == (0, ["skipped"] * 2)
    assert "none of its targets is a microcontroller" in skips(outcome)["device run"]
    settle(targets="android", device={"devices": "qemu-cortex-m55"})
    assert device_of(gate("device"))["instructions"]


def test_the_score_names_a_device_that_cannot_run_the_model(gate, monkeypatch):
    def lacking(*arguments, **named):
        raise Unsupported("it lacks a kernel")

    monkeypatch.setattr(MicroRunner, "load", lacking)
    outcome = gate("score", *M55)
    assert "it lacks a kernel" in skips(outcome)["device run"]
    assert "failed" not in outcome.finding("score-incomplete")["message"]


def test_outputs_that_are_not_the_hosts_fail_and_are_not_recorded(gate, settle, monkeypatch):
    sound = MicroRunner.run
    monkeypatch.setattr(MicroRunner, "run", lambda *it: (r._replace(outputs=[r.outputs[0] ^ 16]) for r in sound(*it)))
    refused = gate("golden", "update", *M55)
    assert refused.finding("host-differs")["fix"].endswith("add --force.")
    assert (refused.code, device_of(refused)["identical_cases"], COUNTS.parent.exists()) == (1, 0, False)
    assert gate("golden", "update", *M55, "--force").code == 0
    assert gate("device", *M55).rules() == {"host-differs"}
    settle(device={"cpu_tolerance": {"atol": 0.3}})
    assert gate("device", *M55).code == 0


def test_with_no_wheel_on_the_host_its_comparisons_are_skipped(gate, settle):
    settle(checkpoints=["step0"], targets="tflm", runtime_python=str(Path("python").absolute()))
    Path("python").write_text("#!/bin/sh\necho no tflite_micro >&2")
    Path("python").chmod(0o755)
    outcome = gate("device", *M55)
    assert device_of(outcome)["host_cases"] is None
    assert all("is not installed" in skips(outcome)[check] for check in ("host-differs", "checkpoint-differs"))


def test_the_dataset_is_held_to_its_metrics(gate, settle):
    samples = np.random.RandomState(0).uniform(-1, 1, (6, 32)).astype(np.float32)
    np.savez("set.npz", x=samples, labels=np.zeros(6, int))
    limits = {"top-1": {"min": "90%", "max_drop": "1%"}, "agreement": {}}
    settle(targets="tflm", dataset="set.npz", labels={"array": "labels"}, metrics=limits, reference="m.tflite")
    outcome, on_host = gate("device", *M55), gate("simulate")
    ((metric,),) = (it["metrics"] for it in outcome.model["accuracy"])
    assert metric["value"] == on_host.model["accuracy"][0]["metrics"][0]["value"]
    assert outcome.finding("accuracy-limit")["device"] == "qemu-cortex-m55"
    assert "`simulate` compares with the reference" in skips(outcome)["accuracy drop"]


def test_a_board_is_held_to_its_baseline_and_its_budget(gate, settle):
    with EmulatedBoard(MODEL, clock_hz=1_000_000) as board:
        named = ("--device", board.device)
        settle(targets="gd32f407", checkpoints=["step0"])
        recorded = device_of(gate("golden", "update", *named))
        assert (recorded["instructions"], recorded["latency_ms"]["p50"]) == (None, recorded["cycles"] / 1000)
        git("init", "-q")
        commit_all()
        board.when(Command.RUN, board.restart)
        sound = gate("device", *named, "--base", "HEAD")
        assert (sound.code, sound.rules("warning"), sound.findings("stand-in")) == (0, {"board-restarted"}, [])
        assert "only the model in its flash" in skips(sound)["--base"]

        board.clock_hz //= 2
        settle(checkpoints=["step0"], device={"latency_budget": f"{recorded['cycles'] * 1.5}us"})
        slow = gate("device", *named)
        assert slow.rules() == {"latency-regression", "latency-budget"}
        assert "at 0.5 MHz), 2.00 times the baseline's" in slow.finding("latency-regression")["message"]
        assert "the costliest are operator" in slow.finding("latency-budget")["message"]

    with EmulatedBoard(dense_stack(1, 2, 9, 3).save(MODEL), clock_hz=1_000_000) as board:
        grown = gate("device", "--device", board.device)
    assert "operator 2 (FULLY_CONNECTED) is new" in grown.finding("latency-regression")["message"]


def test_runs_on_both_sides_of_the_budget_are_inconclusive(gate, settle, monkeypatch):
    pace = iter(range(1000, 100_000, 1000))
    sound = MicroRunner._cost
    monkeypatch.setattr(MicroRunner, "_cost", lambda *it: sound(*it)._replace(total=next(pace)))
    settle(device={"latency_budget": "5.5ms"})
    with EmulatedBoard(MODEL, clock_hz=1_000_000) as board:
        outcome = gate("device", "--device", board.device)
    assert (outcome.rules(), outcome.rules("warning")) == ({"golden-missing"}, {"latency-inconclusive"})


def test_a_board_with_no_clock_rate_and_no_profiler_skips_what_needs_them(gate, settle, monkeypatch):
    sound = MicroRunner._start
    monkeypatch.setattr(MicroRunner, "_start", lambda runner, call, *pause: sound(runner, call))
    settle(checkpoints=["step0"], device={"latency_budget": "1us"})
    with EmulatedBoard(MODEL, clock_hz=0) as board:
        assert gate("golden", "update", "--device", board.device).code == 0
        outcome = gate("device", "--device", board.device)
    assert (outcome.code, device_of(outcome)["timing"]) == (0, None)
    assert outcome.rules("warning") == {"latency-inconclusive"}
    assert "no clock rate" in skips(outcome)["latency"]
    assert all("no profiler" in skips(outcome)[check] for check in ("checkpoints", "checkpoint-differs"))


def test_a_board_gets_a_score_in_which_a_restart_counts(gate, settle):
    settle(score={"runs": 100, "minimum": 0}, device={"latency_budget": "1s"})
    with EmulatedBoard(MODEL) as board:
        board.when(Command.RUN, board.restart, times=[50])
        score = gate("score", "--device", board.device).model["score"]
    assert [part["value"] for part in score["parts"]] == [None, 100, 99]
    assert score["series"][0]["faults"] == {"restarted": 1}


def test_locate_compares_the_main_graph_with_the_host(gate):
    model = dense_stack(1, 2, 3)
    other = model.graph("other")
    other.operator("ABS", [other.input([4])], [other.output([4])])
    model.signature("main", model.main, {"x": 0}, {"y": model.main.raw.outputs[0]})
    model.signature("other", other, {"x": 0}, {"y": 1})
    model.save(MODEL)
    outcome = gate("locate", MODEL, *M55)
    assert "qemu-cortex-m55 agree on 3 tensors" in outcome.finding("diverges")["message"]
    assert skips(outcome)["diverges"].endswith("not the signature 'other'")


def test_the_costliest_sample_is_counted(gate, settle):
    model = ModelBuilder()
    costly, cheap, main = model.graph("speech"), model.graph("silence"), model.main
    costly.operator("EXP", [costly.input([1, 500])], [costly.output([1, 500])])
    cheap.operator("NEG", [cheap.input([1, 500])], [cheap.output([1, 500])])
    branches = options("If", thenSubgraphIndex=1, elseSubgraphIndex=2)
    inputs = [main.input([1], "bool", name="is_speech"), main.input([1, 500], name="x")]
    main.operator("IF", inputs, [main.output([1, 500])], branches)
    model.save(MODEL)
    counts = {}
    for names in ("a", "b", "abc"):
        for name in names:
            np.savez(name, is_speech=[name == "b"], x=np.full((1, 500), 0.5, "float32"))
        settle(inputs=[f"{name}.npz" for name in names])
        counts[names] = device_of(gate("golden", "update", *M55))["instructions"]
    assert counts["abc"] == counts["b"] > 2 * counts["a"]


def test_the_arena_is_held_to_the_ram_of_a_board_with_that_core(gate, configure):
    used = device_of(gate("golden", "update", *M55))["arena_used_bytes"]
    for board, ram, rules in (
        ("apollo510", used - 1, {"ram-overflow"}),
        ("apollo510", used, set()),
        ("gd32f407", used - 1, set()),
    ):
        entry = {"path": "m.tflite", "random_cases": 1, "pattern_cases": 0, "targets": "own"}
        configure(json.dumps({"targets": {"own": {"extends": board, "ram": ram}}, "models": [entry]}))
        assert gate("device", *M55).rules() == rules


@pytest.mark.parametrize(("name", "hint"), [("qemu-cortex-M55", "did you mean"), ("qemu-cortex-m4", "choose from")])
def test_a_mistyped_emulator_is_no_phone(gate, name, hint):
    assert hint in error_of(gate("device", "--device", name))


def test_a_counter_that_has_died_does_not_lift_the_baseline(gate):
    with EmulatedBoard(MODEL) as board:
        named = ("--device", board.device)
        gate("golden", "update", *named)
        board.clock_hz = 0
        assert gate("device", *named).rules() == {"latency-inconclusive"}
        assert device_of(gate("golden", "update", *named))["run"]["changes"] == ["its cycles were removed"]
        assert gate("device", *named, "--strict").code == 0


@pytest.mark.parametrize(
    ("target", "clock_hz", "words"),
    [("gd32f407", 168e6, None), ("esp32s3", 168e6, "exported for gd32f407vg"), ("gd32f407", 200e6, "runs at 200 MHz")],
)
def test_a_firmware_that_is_not_like_the_product_is_named(gate, settle, target, clock_hz, words):
    settle(targets=target)
    with EmulatedBoard(MODEL, clock_hz=int(clock_hz)) as board:
        found = gate("golden", "update", "--device", board.device).findings("board-mismatch")
    assert [words in it["message"] for it in found] == [True] * bool(words)

"""No real timing decides here. How the rules fare with real ones is measured in benchmarks/latency.py."""

import itertools
import json
from math import inf
from pathlib import Path

import numpy as np
import pytest

from support.builder import ModelBuilder, options
from support.gpu import need_gpu
from support.native import ABI, model_of, stack
from support.repository import commit_all, git
from tflite_gate.checks.latency.verdict import (
    LatencyBaseline,
    against_baseline,
    against_budget,
    quantile_interval,
    ratio_interval,
)
from tflite_gate.project.settings.device import DeviceSettings
from tflite_gate.runners.linux import Local
from tflite_gate.runners.native.binaries import build_runner
from tflite_gate.runners.native.nodes import Span, operator_times
from tflite_gate.runners.runner import Round

MODEL = Path("model.tflite")
_PACED_RUNNER = """#!/bin/sh
sizes=$(for word; do case $word in model=*) wc -c <"${word#model=}";; esac; done | xargs)
"$RUNNER" "$@" | awk -v sizes="$sizes" -v pace="$NS_A_BYTE" '
    BEGIN { split(sizes, size) }
    /^@sample/ { $3 = size[$2 + 1] * pace; $5 = 0 }
    { print }'
"""


@pytest.fixture
def set_pace(monkeypatch):
    """Makes `runner` the real one, but that a run is said to take this long for each byte of its model."""
    Path("runner").write_text(_PACED_RUNNER)
    monkeypatch.setenv("RUNNER", str(build_runner("linux", ABI)))
    return lambda nanoseconds: monkeypatch.setenv("NS_A_BYTE", str(nanoseconds))


def test_a_slower_run_fails_the_baseline_and_the_budget(gate, set_device, set_pace, record):
    size = stack(1, width=4).save(MODEL).stat().st_size
    set_device(timed=True, runner="runner", latency_budget=f"{size * 1.2} us")
    set_pace(1000)
    record()
    for pace, rules in ((1140, []), (1160, ["latency-regression"]), (1210, ["latency-regression", "latency-budget"])):
        set_pace(pace)
        outcome = gate("device")
        assert outcome.rules() == set(rules)
        assert outcome.model["devices"][0]["timing"]["baseline_ratio"] == pytest.approx(pace / 1000, abs=1e-3)
    assert "so the device itself is slower" in outcome.finding("latency-regression")["message"]


def test_update_keeps_a_baseline_that_holds_and_replaces_one_that_does_not(gate, set_device, record):
    set_device()
    stack(1).save(MODEL)
    path = record() / "latency.json"
    stored = json.loads(path.read_text())
    wide = json.dumps(stored | {"round_p95_ms": [1e-6, 1e3] * 6})
    path.write_text(wide)
    assert gate("golden", "update", "--device", "local").model["devices"][0]["run"]["golden_state"] == "unchanged"
    assert path.read_text() == wide
    assert "inconclusive" in gate("device").finding("latency-inconclusive")["message"]

    path.write_text(json.dumps(stored | {"round_p95_ms": [1e3] * 12}))
    assert not gate("device").findings("latency-inconclusive")
    assert gate("golden", "update", "--device", "local").model["devices"][0]["run"]["golden_state"] == "updated"

    set_device(threads=2)
    assert "was timed with `threads: 1`, not 2" in gate("device").finding("golden-missing")["message"]


def test_base_times_the_committed_model_beside_the_new_one(gate, set_device, set_pace):
    set_device(timed=True, runner="runner")
    set_pace(1)
    git("init")
    small = stack(2, width=4).save(MODEL).stat().st_size
    commit_all()
    large = stack(20, width=4).save(MODEL).stat().st_size
    slower = gate("device", "--base", "HEAD")
    assert "as long as at HEAD" in slower.finding("latency-regression")["message"]
    assert slower.model["devices"][0]["timing"]["base_ratio"] == pytest.approx(large / small)

    commit_all()
    stack(2, width=4, rows=8).save(MODEL)  # with another input, the old model gets a case of its own
    faster = gate("device", "--base", "HEAD", "--perfetto")
    assert not faster.findings("latency-regression")
    assert faster.model["devices"][0]["timing"]["base_ratio"] == pytest.approx(small / large)
    assert "--perfetto" in [skipped["check"] for skipped in faster.model["skipped"]]


def funnel(width):
    """Of three dense layers, only the last has `width` outputs."""
    model = ModelBuilder()
    graph = model.main
    last = graph.input([64, 64], name="x")
    for n, size in enumerate((64, 64, width)):
        made = graph.tensor([64, size])
        graph.operator(
            "FULLY_CONNECTED", [last, graph.tensor([size, 64], data=n + 1), -1], [made], options("FullyConnected")
        )
        last = made
    graph.operator(
        "MEAN", [last, graph.tensor([1], "int32", data=1)], [graph.output([64], name="z")], options("Reducer")
    )
    return model


@pytest.mark.parametrize("delegate", ["cpu", "xnnpack"])
def test_a_slower_model_is_put_down_to_the_operator_that_grew(gate, set_device, set_pace, record, delegate):
    set_device(timed=True, runner="runner", delegates=delegate)
    set_pace(10)
    git("init")
    funnel(2).save(MODEL)
    record()
    commit_all()
    funnel(1024).save(MODEL)
    findings = gate("device", "--base", "HEAD").findings("latency-regression")
    assert [it["details"]["against"] for it in findings] == ["base", "baseline"]
    for finding in findings:
        assert "operator 2 (FULLY_CONNECTED) grew from" in finding["message"]
        assert 2 in [it["operator"] for it in finding["details"]["operators"]]


def test_operators_that_cannot_be_timed_are_named_by_their_macs(gate, set_device, set_pace, record):
    need_gpu()
    set_device(timed=True, runner="runner", delegates="gpu", beside={"noise_cases": 0})
    set_pace(100_000)
    git("init")
    stack(1, width=4).save(MODEL)
    record()
    commit_all()
    stack(4, width=4).save(MODEL)
    findings = gate("device", "--base", "HEAD").findings("latency-regression")
    assert [it["details"]["against"] for it in findings] == ["base", "baseline"]
    for finding in findings:
        assert "counted and not timed, operator 0 (FULLY_CONNECTED) is new and takes 256 MACs" in finding["message"]
        assert len(finding["details"]["counted_operators"]) == 3
        assert "--profile" not in finding["fix"]


def test_operators_are_timed_on_request_and_in_runs_of_their_own(gate, set_device, monkeypatch):
    commands, run = [], Local.run
    monkeypatch.setattr(Local, "run", lambda *call: commands.append(call[1]) or run(*call))
    set_device()
    funnel(8).save(MODEL)
    (plain,) = gate("device").model["devices"]
    assert plain["operators"] == []
    assert not any("profile=1" in command for command in commands)

    judged = sum("time" in command for command in commands)
    commands.clear()
    (device,) = gate("device", "--profile").model["devices"]
    assert [(it["operator"], it["op"]) for it in device["operators"]][:3] == [(n, "FULLY_CONNECTED") for n in range(3)]
    assert ["profile=1" in command for command in commands if "time" in command] == [False] * judged + [True]
    assert device["timing"]["rounds"] == plain["timing"]["rounds"]


def test_a_delegate_s_kernels_go_to_operators_only_where_their_numbers_agree():
    graph = model_of(funnel(8)).subgraphs[0]

    def times(*kernels):
        spans = [*(Span(4, ms, f"{name} (NC, F32)") for name, ms in kernels), Span(4, 10, "")] * 2
        return [(it.operator, it.ms, it.opaque) for it in operator_times(graph, {(0, 4): range(4)}, "xnnpack", spans)]

    dense = [("Fully Connected", ms) for ms in (1, 2, 3)]
    assert times(("Convert", 1), *dense) == [(0, 1, []), (1, 2, []), (2, 3, []), (3, 4, [3])]
    assert times(*dense[:2], ("Mean", 2)) == [(0, 8, [0, 1, 2]), (3, 2, [])]


def test_the_base_tells_a_slower_device_from_a_slower_model(gate, set_device, set_pace, record):
    set_device(timed=True, runner="runner")
    set_pace(1000)
    git("init")
    stack(2, width=4).save(MODEL)
    manifest = record() / "manifest.json"
    commit_all()
    set_pace(1500)
    busy = gate("device", "--base", "HEAD")
    assert busy.code == 0
    assert "the device is slower or busier today" in busy.finding("latency-inconclusive")["message"]

    # A new driver or library can make every model slower, and that is what a baseline is for.
    stored = json.loads(recorded := manifest.read_text())
    manifest.write_text(json.dumps(stored | {"environment": stored["environment"] | {"runtime_version": "1"}}))
    assert gate("device", "--base", "HEAD").finding("latency-regression")["details"]["against"] == "baseline"

    # Nor can a model creep past its baseline, commit by commit.
    manifest.write_text(recorded)
    stack(3, width=4).save(MODEL)
    commit_all()
    assert gate("device", "--base", "HEAD").finding("latency-regression")["details"]["against"] == "baseline"


def test_a_far_slower_base_sets_the_runs_and_the_deadline(gate, set_device, set_pace, monkeypatch):
    set_device(runner="runner", timeout=100)
    git("init")
    large = stack(1, width=128).save(MODEL).stat().st_size
    commit_all()
    stack(1, width=4).save(MODEL)
    set_pace(10**9 // large)  # a second a run
    steps, run = [], Local.run
    monkeypatch.setattr(Local, "run", lambda *arguments: steps.append(arguments[1:]) or run(*arguments))
    assert gate("device", "--base", "HEAD").model["devices"][0]["timing"]["base_ratio"] < 0.1
    command, seconds = steps[-1]
    assert "runs=30" in command
    assert seconds == pytest.approx(100 + 2 * 40, abs=2)


def test_a_base_with_nothing_to_time_is_skipped_and_an_unknown_one_is_an_error(gate, set_device):
    set_device()
    git("init")
    commit_all()
    MODEL.write_text("not a model")
    commit_all()
    stack(1).save(MODEL)
    for revision, reason in (("HEAD~1", "does not have this model"), ("HEAD", "cannot be timed")):
        (skipped,) = [it for it in gate("device", "--base", revision).model["skipped"] if it["check"] == "--base"]
        assert reason in skipped["reason"]
    unknown = gate("device", "--base", "nowhere")
    assert unknown.code == 2
    assert "names no commit" in unknown.err + unknown.out


def test_the_median_interval_has_the_ranks_of_the_sign_test():
    interval = quantile_interval(range(1, 31), 0.5)
    assert (interval.low, interval.estimate, interval.high) == (8, 15.5, 23)
    assert (quantile_interval(range(1, 8), 0.5).low, quantile_interval(range(1, 101), 0.95).high) == (0, inf)


def test_the_ratio_interval_is_wrong_in_at_most_one_of_200_orders_on_each_side():
    values = range(1, 14)
    splits = list(itertools.combinations(values, 5))
    too_high = sum(ratio_interval(new, [it for it in values if it not in new]).low > 1 for new in splits)
    assert too_high == 4  # of 1,287; one more rank would make it 7, which is over 0.5%


@pytest.mark.parametrize(
    ("factors", "rules"),
    [([1.0] * 6, []), ([1.3] * 6, ["latency-regression"]), ([1, 1, 1, 9, 9, 9], ["latency-inconclusive"])],
)
def test_disturbed_rounds_make_a_verdict_inconclusive_not_wrong(factors, rules):
    rounds = [Round(ms := [factor] * 30, ms, []) for factor in factors]
    baseline = LatencyBaseline("", {}, 1, 1, 1, np.linspace(0.97, 1.03, 12).tolist())
    verdict = against_baseline(rounds, baseline, DeviceSettings())
    assert [finding.rule for finding in verdict.findings("")] == rules
    assert "latency-regression" not in [finding.rule for finding in verdict.findings("", doubt="the device was hot")]


def test_one_disturbed_round_does_not_break_the_budget():
    verdict = against_budget([Round(ms := [time] * 30, ms, []) for time in (1, 1, 1, 9)], 2)
    assert (verdict.fails, verdict.is_clear) == (False, False)

"""The series of runs, with the real runner and library."""

from pathlib import Path

import numpy as np
import pytest

from support.adb import ADB_VARIABLES, NO_SCANNING, open_rack, wait_for
from support.builder import dense
from support.data import running_sum
from support.native import chain, compiled, library_by_reference, mul_delegate, runtime_library
from tflite_gate.checks.latency import WARM_UP_RUNS
from tflite_gate.runners import linux, thermometer


@pytest.fixture
def on_local(set_up):
    runtime_library()
    chain("ABS").save(Path("m.tflite"))

    def write(beside=None, **device):
        set_up(device={"devices": ["local"], "latency_budget": "10s", **device}, **(beside or {}))

    write()
    return write


@pytest.fixture
def tire(on_local, monkeypatch):
    """Make the GPU misbehave in these runs of the series."""
    # The other delegate's name has the hash of the source that this one includes.
    flags = ("-shared", "-fPIC", f'-DBASE="{mul_delegate().parent.name}"')
    delegate = compiled("libtiring.so", [Path(__file__).with_name("tiring_delegate.c")], *flags)

    def plan(fault, start, stop, **device):
        on_local(library=[str(runtime_library()), str(delegate)], delegates=["gpu"], **device)
        for name, value in (("FAULT", fault), ("FROM", WARM_UP_RUNS + start), ("UNTIL", WARM_UP_RUNS + stop)):
            monkeypatch.setenv(f"TIRING_{name}", str(value))

    return plan


def series(outcome):
    (only,) = outcome.model["score"]["series"]
    return only


def parts(outcome):
    return [part["value"] for part in outcome.model["score"]["parts"]]


def test_a_sound_model_gets_every_part(gate, on_local, tmp_path, monkeypatch):
    for zone, reading in enumerate(["41500", "52250\n", "-273000", "busy"]):
        (tmp_path / f"thermal_zone{zone}").mkdir()
        (tmp_path / f"thermal_zone{zone}/temp").write_text(reading)
    monkeypatch.setattr(linux, "THERMAL_ZONES", tmp_path)
    np.savez("test.npz", x=np.eye(4, dtype="float32"), labels=range(4))
    on_local({"dataset": "test.npz", "score": True, "snr": [40]})
    chain("RELU").save(Path("m.tflite"))

    outcome = gate("score")

    assert (outcome.code, outcome.model["score"]["value"], parts(outcome)) == (0, 100, [100, 100, 100])
    assert (series(outcome)["runs"], series(outcome)["celsius"]) == (1000, [52.2, 52.2])


def test_counts_the_results_that_go_wrong_late_in_one_process(gate, tire):
    tire("wrong", 900, 937)
    outcome = gate("score")
    assert (series(outcome)["faults"], parts(outcome)[2]) == ({"different": 37}, 96.3)


def test_a_late_result_is_not_a_good_one(gate, tire):
    tire("slow", 0, 100, latency_budget="1ms")  # each takes 3 ms
    outcome = gate("score")
    assert series(outcome)["faults"]["late"] >= 100
    assert parts(outcome)[1] == pytest.approx(100 / series(outcome)["p95_ms"], abs=0.1)
    assert parts(outcome)[1] <= 33.3


def test_a_crash_fails_the_model_whatever_the_chamber_says(gate, tire, chamber):
    tire("crash", 500, 1000)
    outcome = gate("score", "--chamber", chamber())
    assert (outcome.code, parts(outcome)) == (1, [None, None, None])
    assert "crashed (SIGABRT)" in outcome.finding("runtime-crash")["message"]


def test_a_delegate_that_takes_nothing_does_not_get_the_score_of_the_cpu(gate, tire):
    tire("none", 0, 0)
    dense().save(Path("m.tflite"))
    assert "delegate-failed" in gate("score").rules()


def test_results_that_are_steady_but_unlike_the_golden_are_not_good(gate, on_local):
    on_local(latency_seconds=0)
    assert gate("golden", "update", "--device", "local").code == 0
    sound = series(gate("score"))
    assert (sound["held_to"], sound["good"]) == ("the golden of 4 generated cases", 1000)
    chain("ABS", factor=0.7).save(Path("m.tflite"))
    assert series(gate("score"))["faults"] == {"different": 1000}


def test_a_steady_nan_is_not_good(gate, on_local):
    chain("LOG").save(Path("m.tflite"))
    np.save("samples.npy", np.array([[1, 2, 3, 4], [1, 2, 3, 5], [1, 2, 3, 6], [-1, 2, 3, 4]], "float32"))
    assert series(gate("score", "--inputs", "samples.npy"))["faults"] == {"not finite": 250}


def test_a_sequence_starts_afresh_each_time_round(gate, on_local):
    running_sum("m.tflite")
    np.save("steps.npy", np.array([[1], [2], [3]], "float32"))
    on_local({"inputs": "steps.npy", "sequences": "file", "score": {"runs": 100}})
    assert series(gate("score"))["good"] == 100


def test_the_temperature_is_read_while_the_device_works(monkeypatch):
    readings = iter([30, 70])
    monkeypatch.setattr(thermometer, "POLL_SECONDS", 0.001)
    with thermometer.temperatures(lambda: [next(readings, 40), 20]) as celsius:
        wait_for(lambda: len(celsius) > 2, "readings")
    assert (celsius[:3], celsius[-1]) == ([30, 70, 40], 40)


def test_a_phone_reports_its_temperature_range(gate, set_up, tmp_path, monkeypatch):
    for name in ADB_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(thermometer, "POLL_SECONDS", 0.01)
    chain("ABS").save(Path("m.tflite"))
    set_up(device={"library": str(library_by_reference())})
    with open_rack(tmp_path / "rack") as rack:
        for name, value in {**NO_SCANNING, "ANDROID_ADB_SERVER_PORT": str(rack.port)}.items():
            monkeypatch.setenv(name, value)
        phone = rack.add()
        phone.set_heat(0, 0, 2)  # when it is found cool, at the start, and from then on
        outcome = gate("score", "--device", phone.serial)
        assert not phone.leftovers()
    assert (series(outcome)["good"], series(outcome)["celsius"]) == (1000, [35.5, 65.5])

"""`tflite-gate device` through adbutils, the real adb server, a stand-in phone, the real runner and library."""

import json
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

from support.adb import HOST_ABI, MALI, wait_for
from support.builder import dense
from support.native import library_by_reference
from support.needs import need_tool
from tflite_gate.checks import latency
from tflite_gate.runners import android, devices, history, linux
from tflite_gate.runners.android.evidence import read_slices
from tflite_gate.runners.native.binaries import build_runner

UNTOUCHED = {"fixed-performance": "false", "security.perf_harden": "1"}
COMMAND = [sys.executable, "-c", "import sys; from tflite_gate.cli import main; sys.exit(main())", "device"]


@pytest.fixture(autouse=True)
def model(project, set_up, monkeypatch):
    monkeypatch.setattr(latency, "LEAST_BASELINE_ROUNDS", 4)
    set_up()
    return dense().save(project / "m.tflite")


@pytest.fixture
def set_up(configure):
    """Timings on a busy machine decide nothing here."""
    rules = {"latency-regression": "ignore", "latency-inconclusive": "ignore"}

    def write(**device):
        device = {"latency_seconds": 0, "library": str(library_by_reference()), **device}
        configure(json.dumps({"defaults": {"rules": rules, "device": device}}))

    return write


def on(*stand_ins):
    return [word for stand_in in stand_ins for word in ("--device", stand_in.serial)]


def record(gate, *stand_ins):
    outcome = gate("golden", "update", *on(*stand_ins))
    assert outcome.code == 0, outcome.out
    return outcome


def by_id(outcome):
    return {device["id"]: device for device in outcome.model["devices"]}


def goldens():
    return sorted(path.parent.name for path in Path("tflite-goldens").rglob("manifest.json"))


def assert_clean(stand_in):
    assert UNTOUCHED.items() <= stand_in.settings().items()
    assert stand_in.leftovers() == []
    wait_for(lambda: not stand_in.running(), "its processes to end")


def test_two_phones_have_their_own_goldens_and_a_third_borrows_neither(rack, gate):
    first, second = rack.add(), rack.add(chip="Tensor G3", android="15", gles=MALI)
    record(gate, first, second)
    assert [name.split("-linux")[0] for name in goldens()] == ["sm8450", "tensor-g3"]

    first.received.clear()
    twin, unknown = rack.add(), rack.add(android="13")
    outcome = gate("device")
    assert outcome.code == 1
    found = by_id(outcome)
    assert [found[it.serial]["status"] for it in (first, second, twin, unknown)] == ["pass", "pass", "pass", "fail"]
    assert f"golden update m.tflite --device {unknown.serial}" in outcome.finding("golden-missing")["fix"]
    assert found[second.serial]["fingerprint"]["gpu"] == "Mali-G715"
    assert 0 < found[first.serial]["latency_ms"]["p50"] <= found[first.serial]["latency_ms"]["p95"]
    assert [path for path in first.received if "cache" in path.parts] == []
    assert [run.status for run in history.History().runs(unknown.serial)] == ["fail"]
    for stand_in in rack.phones:
        assert_clean(stand_in)


def test_of_phones_that_share_a_golden_the_first_records_it(rack, gate):
    first, twin, lost = rack.add(), rack.add(gles=MALI), rack.add(fault="unplugged")
    outcome = gate("golden", "update", *on(lost, first, twin))
    assert outcome.code == 2
    assert {serial: it["status"] for serial, it in by_id(outcome).items()} == {
        lost.serial: "error",
        first.serial: "pass",
    }
    assert f"{twin.serial} shares its golden with {first.serial}" in str(outcome.model["skipped"])
    (manifest,) = Path("tflite-goldens").rglob("manifest.json")
    assert "Adreno" in manifest.read_text()


def test_phones_run_at_the_same_time(rack, gate, tmp_path):
    pair = rack.add(), rack.add(chip="MT6985")
    for own, other in ((0, 1), (1, 0)):
        meet = f"touch {tmp_path}/{own}; until [ -e {tmp_path}/{other} ]; do sleep 0.01; done"
        pair[own].replace_command("dumpsys", f'[ "$1" = thermalservice ] || exit 0; {meet}')
    assert set(by_id(record(gate, *pair))) == {stand_in.serial for stand_in in pair}


@pytest.mark.exhaustive
def test_an_arm_phone_under_qemu(rack, gate, set_up, project, tmp_path):
    need_tool("qemu-aarch64")
    set_up(library=[], timeout=300)
    arm = rack.add(chip="SM8550", emulator=linux.prepare(tmp_path / "root"))
    dense("int8").save(project / "m.tflite")
    record(gate, arm)
    (runner,) = arm.home.glob("cache/*/tflite-gate-runner")
    assert runner.read_bytes()[18] == 0xB7  # the ELF machine
    assert gate("device", *on(arm)).code == 0
    assert_clean(arm)


def test_a_failure_names_the_changed_driver_and_keeps_evidence(stand_in, gate, project):
    stand_in.add_android_libraries()
    stand_in.set_gles(MALI)
    record(gate, stand_in)
    stand_in.set_gles(MALI.replace("r47", "r49"))
    dense(seed=1).save(project / "m.tflite")
    outcome = gate("device", *on(stand_in))
    assert outcome.code == 1
    assert "driver changed since the golden, from v1.r47p0-01eac0 to v1.r49p0-01eac0, between 20" in outcome.out
    log, screenshot = map(Path, by_id(outcome)[stand_in.serial]["artifacts"])
    assert "TFLITE_TEST" in log.read_text()
    assert Image.open(screenshot).format == "PNG"
    assert_clean(stand_in)


def test_an_android_phone_can_be_held_to_its_driver(stand_in, gate, set_up):
    (stand_in.root / "system/bin/linker64").touch()
    set_up(match_driver=True, runner=str(build_runner("linux", HOST_ABI)))
    record(gate, stand_in)
    assert goldens()[0].startswith("sm8450-android14-")
    stand_in.set_gles(MALI)
    assert gate("device", *on(stand_in)).rules() == {"golden-missing"}


def test_a_hot_phone_is_waited_for(stand_in, gate, set_up, monkeypatch):
    monkeypatch.setattr(android, "_COOLING_POLL_SECONDS", 0.01)
    set_up(cool_seconds=0.1)
    stand_in.set_heat(3)
    assert gate("golden", "update", *on(stand_in)).rules() == {"device-hot"}

    set_up()
    stand_in.set_heat(3, 2, 0)
    cooled = record(gate, stand_in)
    assert cooled.findings("device-hot") == []
    assert cooled.err.count(f"waiting up to 120 s for {stand_in.serial} to cool down") == 1

    set_up(cool_seconds=0.1)
    stand_in.set_heat(3)
    outcome = gate("device", *on(stand_in))
    assert (outcome.code, outcome.finding("device-hot")["severity"]) == (0, "warning")
    conditions = by_id(outcome)[stand_in.serial]["timing"]["conditions"]
    assert (conditions["thermal_status"], conditions["battery_percent"]) == (3, 85)
    assert_clean(stand_in)


def test_perfetto_holds_the_runner_s_slices(stand_in, gate):
    stand_in.add_android_libraries()
    record(gate, stand_in)
    outcome = gate("device", *on(stand_in), "--perfetto")
    assert outcome.code == 0
    device = by_id(outcome)[stand_in.serial]
    (trace,) = device["artifacts"]
    assert device["timing"]["trace_slices"] == len(read_slices(trace, "invoke")) >= 30
    assert_clean(stand_in)


def test_each_fault_is_named_and_the_sound_phone_keeps_its_result(rack, gate, set_up):
    sound = rack.add()
    record(gate, sound)
    set_up(timeout=15)
    expected = {rack.add(fault=fault): f"is {fault}" for fault in ("unplugged", "unauthorized", "offline", "full")}
    midway = {"unplugged": "is unplugged", "hung": "is hung", "full": "is full", "stuck": "did not finish"}
    for fault, words in midway.items():
        stand_in = rack.add()
        stand_in.fail(fault, when="set-fixed-performance-mode-enabled true" if fault == "full" else "-runner time ")
        expected[stand_in] = words

    outcome = gate("device", *on(*expected, sound))
    assert (outcome.code, outcome.json["status"]) == (2, "error")
    found = by_id(outcome)
    assert found[sound.serial]["status"] == "pass"
    assert found[sound.serial]["latency_ms"]["p95"] > 0
    for stand_in, words in expected.items():
        assert found[stand_in.serial]["status"] == "error"
        assert found[stand_in.serial]["error"].startswith(f"{stand_in.serial} {words}")
    assert outcome.rules() == set()
    *_, full, stuck = expected
    assert_clean(full)
    assert_clean(stuck)
    assert found[stuck.serial]["artifacts"]


def test_a_file_s_name_is_only_data(stand_in, gate, model):
    model.rename("a b'; touch ran; $(touch ran) `touch ran` \"=,*.tflite")
    record(gate, stand_in)
    assert gate("device", "--device", f"{stand_in.serial}@{stand_in.server}").code == 0
    assert not [*stand_in.root.rglob("ran"), *Path().rglob("ran")]


def test_two_processes_take_turns_on_one_phone(stand_in, gate):
    record(gate, stand_in)
    stand_in.requests.clear()
    runs = [subprocess.Popen([*COMMAND, *on(stand_in)], stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [run.wait() for run in runs] == [0, 0]
    folders = [request.partition("/runs/")[2][:12] for request in stand_in.requests if "&& exec" in request]
    assert len(set(folders)) == 2
    assert folders == sorted(folders, key=folders.index)
    assert_clean(stand_in)


@contextmanager
def ended_by(number, *arguments):
    """Runs `device` during the block, then sends the signal to that process alone."""
    allow_ctrl_c = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen([*COMMAND, *arguments], preexec_fn=allow_ctrl_c) as run:
        try:
            yield
            run.send_signal(number)
            wait_for(lambda: run.poll() is not None, "the run to end")
        finally:
            run.kill()
    assert run.returncode == 130


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_restores_every_phone(rack, set_up, number):
    pair = rack.add(), rack.add()
    set_up(cool_seconds=3600)
    for stand_in in pair:
        stand_in.set_heat(3)
    with ended_by(number, *on(*pair)):
        wait_for(lambda: all(it.settings()["fixed-performance"] == "true" for it in pair), "the timing")
    for stand_in in pair:
        assert_clean(stand_in)


def test_sigterm_stops_runners_that_would_go_on_for_an_hour(rack, set_up, project, tmp_path):
    pair, started = (rack.add(), rack.add()), tmp_path / "started"
    (project / "runner").write_text(f"#!/bin/sh\ntrap '' HUP\necho $$ >>{started}\nexec sleep 3600\n")
    set_up(runner="runner", timeout=3600)
    with ended_by(signal.SIGTERM, *on(*pair)):
        wait_for(lambda: started.exists() and len(started.read_text().split()) == 2, "both runners")
    for stand_in in pair:
        assert_clean(stand_in)
    wait_for(lambda: not any(Path("/proc", pid, "cwd").exists() for pid in started.read_text().split()), "their end")


def test_nothing_else_runs_while_this_machine_is_in_use_as_a_device(stand_in, gate, set_up, monkeypatch):
    need_tool("qemu-aarch64")
    set_up(library=[], timeout=300)
    events = []

    def recorded(kind):
        @contextmanager
        def open_device(device, *job):
            events.append(("start", device))  # which comes before its build, its lock and its runs on the host
            with kind.open(device, *job) as runner:
                yield runner
            events.append(("end", device))

        return replace(kind, open=open_device)

    monkeypatch.setattr(devices, "DEVICE_KINDS", list(map(recorded, devices.DEVICE_KINDS)))
    outcome = gate("device", "--device", "local", "--device", "qemu-arm64", *on(stand_in))
    assert list(by_id(outcome)) == ["local", "qemu-arm64", stand_in.serial]
    assert by_id(outcome)["local"]["latency_ms"]["p95"] > 0
    assert (len(events), events[-2:]) == (6, [("start", "local"), ("end", "local")])

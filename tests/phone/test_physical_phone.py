"""What only a physical phone can show. TFLITE_GATE_PHONE names it, as SERIAL or SERIAL@HOST:PORT."""

import os
import shutil
from pathlib import Path

import pytest
from PIL import Image

from support.needs import REPOSITORY
from tflite_gate.runners.android import open_phone
from tflite_gate.runners.devices import DeadlinePassed, DeviceLost

DEVICE = os.environ.get("TFLITE_GATE_PHONE", "")
GPU_LIBRARIES = os.environ.get("TFLITE_GATE_PHONE_LIBRARIES", "")

pytestmark = pytest.mark.skipif(not DEVICE, reason="TFLITE_GATE_PHONE names no phone")


def connect():
    serial, _, server = DEVICE.partition("@")
    return open_phone(serial, server=server or None)


@pytest.fixture
def phone():
    with connect() as phone:
        yield phone


@pytest.fixture
def use_model(project):
    return lambda name: shutil.copy(REPOSITORY / "examples" / name, project / "m.tflite")


def errors(outcome):
    """Whether the phone's speed is steady is its own matter."""
    assert outcome.code != 2, outcome.out
    return outcome.rules() - {"latency-regression"}


def test_doctor_finds_it_fit(gate):
    outcome = gate("doctor", "--device", DEVICE)
    assert outcome.code == 0, outcome.out


def test_it_describes_itself(phone):
    assert None not in vars(phone.fingerprint).values()
    conditions = phone.conditions()
    assert 0 < conditions.temperatures["battery"] < 70
    assert 0 <= conditions.battery_percent <= 100


def test_awkward_names_are_data_and_pushed_once():
    path = Path("a b'; $(exit 1) \"*,1")
    path.write_bytes(os.urandom(1 << 20))
    stamps = []
    for _ in range(2):
        with connect() as phone:
            remote = phone.install(path)
            assert phone.read(remote) == path.read_bytes()
            stamps.append(phone.run(["stat", "-c", "%i %y", remote], 30).stdout)
    assert stamps[0] == stamps[1] != ""


def test_a_run_s_folder_goes_with_it():
    with connect() as first:
        first.write(f"{first.folder}/file", b"data")
    with connect() as second:
        assert second.run(["ls", first.folder], 30).exit_code != 0


def test_a_second_machine_has_to_wait(phone, monkeypatch, tmp_path):
    monkeypatch.setenv("TFLITE_GATE_LOCKS", str(tmp_path))
    monkeypatch.setenv("TFLITE_GATE_LOCK_SECONDS", "1")
    with pytest.raises(DeviceLost, match="in use by a run from another machine"), connect():
        pass


def test_a_hung_process_is_stopped(phone):
    with pytest.raises(DeadlinePassed):
        phone.run(["sh", "-c", "trap '' HUP; echo $$ >pid; exec sleep 600"], 2)
    process = int(phone.read(f"{phone.folder}/pid"))
    assert phone.run(["sh", "-c", f"sleep 1; [ -d /proc/{process} ]"], 30).exit_code == 1


def test_settings_are_restored(phone):
    def guard():
        return phone.run(["getprop", "security.perf_harden"], 30).stdout.strip()

    before = guard()
    with phone.steady():
        assert guard() in ("0", "")
    assert guard() == before


def test_a_golden_holds_with_a_trace_and_a_broken_model_fails_with_evidence(gate, use_model):
    use_model("models/digits_int8.tflite")
    delegates = ("--device", DEVICE, "--delegate", "xnnpack")
    assert errors(gate("golden", "update", *delegates)) == set()
    outcome = gate("device", *delegates, "--perfetto")
    assert errors(outcome) == set()
    (device,) = outcome.model["devices"]
    assert device["latency_ms"]["p50"] > 0
    assert device["timing"]["trace_slices"] >= 30

    use_model("broken/digits_miscalibrated.tflite")
    outcome = gate("device", *delegates)
    assert errors(outcome)
    log, screenshot = outcome.model["devices"][0]["artifacts"]
    assert "TFLITE_TEST" in Path(log).read_text(errors="replace")
    Image.open(screenshot).verify()


@pytest.mark.skipif(not GPU_LIBRARIES, reason="TFLITE_GATE_PHONE_LIBRARIES names no library with the GPU delegate")
def test_the_gpu_takes_the_float_model(gate, configure, use_model):
    use_model("models/digits_float.tflite")
    configure(f"defaults: {{device: {{library: {GPU_LIBRARIES.split(os.pathsep)}}}}}")
    assert errors(gate("golden", "update", "--device", DEVICE, "--delegate", "gpu")) == set()
    outcome = gate("device", "--device", DEVICE, "--delegate", "gpu")
    assert errors(outcome) == set()
    assert outcome.model["devices"][0]["partitions"] >= 1

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from support.needs import need_tool
from tflite_gate.core import progress
from tflite_gate.core.errors import GateError
from tflite_gate.core.locks import DeviceBusy, device_lock
from tflite_gate.runners.android import open_phone

HOLD = """if True:
    from tflite_gate.core.locks import device_lock
    with device_lock("pixel/7"):
        print("held", flush=True)
        input()
"""


def test_a_lock_holds_across_processes_and_ends_with_its_holder():
    with subprocess.Popen([sys.executable, "-c", HOLD], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"held\n"
        message = f"pixel/7 is still in use by process {holder.pid} after 0.1 s"
        with pytest.raises(DeviceBusy, match=message), device_lock("pixel/7", 0.1):
            pass
        with device_lock("pixel/8", 0):
            pass
        threading.Timer(0.1, holder.kill).start()
        with device_lock("pixel/7", 20):
            assert holder.wait(5)


def test_a_wait_says_once_whom_it_is_for(capsys):
    holder = f"process {os.getpid()}"
    with progress.shown(), device_lock("pixel"), pytest.raises(DeviceBusy, match=holder), device_lock("pixel", 1):
        pass
    assert capsys.readouterr().err == f"waiting up to 1 s for pixel, which {holder} is using\n"


def test_other_users_can_open_the_lock():
    mask = os.umask(0o077)
    try:
        with device_lock("pixel"):
            (path,) = Path(os.environ["TFLITE_GATE_LOCKS"]).iterdir()
    finally:
        os.umask(mask)
    assert path.stat().st_mode & 0o777 == 0o666


def test_a_phone_is_locked_against_another_machine_too(stand_in, monkeypatch, tmp_path):
    need_tool("flock")
    monkeypatch.setenv("TFLITE_GATE_LOCK_SECONDS", "0.1")
    with open_phone(stand_in.serial) as phone:
        with pytest.raises(DeviceBusy, match=f"by process {os.getpid()}"), open_phone(stand_in.serial):
            pass
        monkeypatch.setenv("TFLITE_GATE_LOCKS", str(tmp_path / "other-machine"))
        with pytest.raises(DeviceBusy, match="by a run from another machine"), open_phone(stand_in.serial):
            pass
        assert phone.run(["true"], 10).exit_code == 0
    monkeypatch.setenv("TFLITE_GATE_LOCK_SECONDS", "10")
    with open_phone(stand_in.serial) as phone:
        assert phone.run(["true"], 10).exit_code == 0


@pytest.mark.parametrize(
    ("variable", "value"),
    [("TFLITE_GATE_LOCK_SECONDS", "soon"), ("TFLITE_GATE_LOCK_SECONDS", "nan"), ("TFLITE_GATE_LOCKS", os.devnull)],
)
def test_a_bad_setting_is_named(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(GateError, match=variable), device_lock("pixel"):
        pass


def test_ctrl_c_ends_the_waits_of_another_thread(stand_in):
    interrupted = threading.Event()
    stand_in.set_heat(3)
    with open_phone(stand_in.serial, interrupted=interrupted) as phone:
        interrupted.set()
        with pytest.raises(KeyboardInterrupt):
            phone.wait_until_cool(600)
        with pytest.raises(KeyboardInterrupt), open_phone(stand_in.serial, interrupted=interrupted):
            pass

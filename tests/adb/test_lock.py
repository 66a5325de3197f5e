import fcntl
import os
import subprocess
import sys
import tempfile
import threading
from hashlib import sha256
from pathlib import Path

import pytest

from support.needs import need_tool
from tflite_gate.core import progress
from tflite_gate.core.errors import GateError
from tflite_gate.core.locks import DeviceBusy, device_lock
from tflite_gate.core.parallel import in_parallel, interruption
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


# The imports come first, since the other user may not be able to read this Python's files.
AS_USER = """if True:
    import os, sys
    from filelock import lock_descriptor, unlock_descriptor
    from tflite_gate.core.locks import DeviceBusy, device_lock
    os.setuid(int(sys.argv[1]))
    os.umask(0o077)
    try:
        with device_lock("pixel", 0):
            print("held", flush=True)
            sys.stdin.read()
    except DeviceBusy as busy:
        print(busy)
"""


def test_two_users_take_turns_in_a_folder_like_tmp(monkeypatch):
    if os.geteuid():
        pytest.skip("only root can act as two other users")

    def as_user(uid):
        command = [sys.executable, "-c", AS_USER, str(uid)]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o1777)
        monkeypatch.setenv("TFLITE_GATE_LOCKS", folder)
        for first, second in ((60001, 60002), (60002, 60001)):
            with as_user(first) as holder:
                assert holder.stdout.readline() == "held\n"
                assert f"in use by process {holder.pid}" in as_user(second).communicate()[0]
        assert [path.stat().st_uid for path in Path(folder).iterdir()] == [60001]


def test_the_lock_is_the_flock_that_the_first_release_takes():
    path = Path(os.environ["TFLITE_GATE_LOCKS"], f"tflite-gate-{sha256(b'pixel').hexdigest()[:24]}.lock")
    with device_lock("pixel"):
        assert path.stat().st_mode & 0o777 == 0o666
        with path.open() as file, pytest.raises(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    with path.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        with pytest.raises(DeviceBusy), device_lock("pixel", 0):
            pass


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


def test_an_interrupt_ends_the_waits_of_another_thread(stand_in):
    stand_in.set_heat(3)

    def wait(_):
        with open_phone(stand_in.serial) as phone:
            interruption().set()
            with pytest.raises(KeyboardInterrupt):
                phone.wait_until_cool(600)
            with pytest.raises(KeyboardInterrupt), open_phone(stand_in.serial):
                pass

    in_parallel(lambda work: work(None), [wait, bool], 2)
    assert stand_in.leftovers() == []

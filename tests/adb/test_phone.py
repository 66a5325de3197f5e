"""Files, commands, settings and recordings, through adbutils and the real adb server."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from support.adb import HOST_ABI, wait_for
from tflite_gate.core.errors import GateError
from tflite_gate.runners.android import open_phone, storage
from tflite_gate.runners.android.evidence import read_slices
from tflite_gate.runners.devices import DeviceLost, Fingerprint
from tflite_gate.runners.thermometer import Conditions

UNTOUCHED = {"fixed-performance": "false", "security.perf_harden": "1"}
STEADY = {"fixed-performance": "true", "security.perf_harden": "0"}
AWKWARD_NAMES = ["a b", "it's", '"', "$(touch ran)", "`touch ran`", "; touch ran", "*", "-rf", "a,1", "a\nb", "模型\\"]


def file_of(name, content):
    Path(name).write_bytes(content)
    return Path(name)


def test_fingerprint(stand_in):
    with open_phone(stand_in.serial) as phone:
        assert phone.id == stand_in.serial
        assert phone.fingerprint == Fingerprint(
            chip="SM8450",
            system="linux",
            abi=HOST_ABI,
            android_version="14",
            model="Stand-in",
            build="test/stand_in/stand_in:14/UP1A.231005.007/1:user/release-keys",
            gpu="Adreno (TM) 730",
            driver="V@0615.73 (GIT@8f5499ec14, Ie6ef1a0a80, 1689341690) (Date:07/14/23)",
        )
    (stand_in.root / "system/bin/linker64").touch()
    with open_phone(stand_in.serial) as phone:
        assert phone.fingerprint.system == "android"


def test_commands_give_their_output_and_exit_code(stand_in):
    with open_phone(stand_in.serial) as phone:
        done = phone.run(["sh", "-c", "pwd; echo wrong >&2; exit 3"], 10)
        assert (done.exit_code, done.stdout, done.stderr) == (3, f"{phone.folder}\n", "wrong\n")
        assert phone.run(["sh", "-c", "kill -ABRT $$"], 10).exit_code == 128 + signal.SIGABRT
        words = [f"word {number}" for number in range(9000)]
        assert phone.run(["printf", "%s\\n", *words], 10).stdout.splitlines() == words


def test_files_go_there_and_back(stand_in):
    with open_phone(stand_in.serial) as phone:
        for content in (b"", os.urandom(3 << 20)):
            phone.write(f"{phone.folder}/new/file", content)
            assert phone.read(f"{phone.folder}/new/file") == content
        with pytest.raises(DeviceLost, match=r"could not send .*absent: open failed: No such file"):
            phone.read(f"{phone.folder}/absent")
        with pytest.raises(GateError, match="cannot read absent: No such file"):
            phone.install(Path("absent"))
        assert phone.run([phone.install(file_of("hello", b"#!/bin/sh\necho hi"), executable=True)], 10).stdout == "hi\n"
    assert stand_in.leftovers() == []


def test_names_reach_the_shell_as_data(stand_in):
    with open_phone(stand_in.serial) as phone:
        for number, name in enumerate(AWKWARD_NAMES):
            remote = phone.install(file_of(name, b"%d" % number))
            assert Path(remote).name == name
            assert phone.run(["cat", remote], 10).stdout == str(number)
        assert phone.read(phone.install(file_of(os.fsdecode(b"caf\xe9"), b"latin"))) == b"latin"
        assert not list(stand_in.root.rglob("ran"))
    assert stand_in.leftovers() == []


def test_only_changed_or_damaged_files_are_pushed_again(stand_in):
    def pushes(content):
        stand_in.received.clear()
        with open_phone(stand_in.serial) as phone:
            assert phone.read(phone.install(file_of("model", content))) == content
        return len(stand_in.received)

    assert [pushes(b"old"), pushes(b"old"), pushes(b"new"), pushes(b"old")] == [1, 0, 1, 0]
    for path in stand_in.home.glob("cache/*/model"):
        path.write_bytes(b"\0\0\0")
    assert pushes(b"old") == 1


def cached(stand_in):
    return sorted(path.name for path in stand_in.home.glob("cache/*/*"))


def install(stand_in, names):
    for entry in stand_in.home.glob("cache/*"):
        os.utime(entry, (entry.stat().st_mtime - 60,) * 2)
    with open_phone(stand_in.serial) as phone:
        for name in names:
            phone.install(file_of(name, name.encode() * 100_000))
    return cached(stand_in)


def test_the_cache_drops_what_was_used_longest_ago(stand_in, monkeypatch):
    monkeypatch.setattr(storage, "CACHE_BYTES", 250_000)
    assert [install(stand_in, name) for name in "abac"][-1] == ["a", "c"]
    assert install(stand_in, "def") == ["d", "e", "f"]


def test_a_full_phone_gives_up_the_cache_first(stand_in):
    stand_in.capacity = 250_000
    install(stand_in, "ab")
    assert install(stand_in, "bc") == ["b", "c"]


def test_conditions_and_cooling(stand_in):
    with open_phone(stand_in.serial) as phone:
        assert phone.conditions() == Conditions(0, {"cpu": 35.5, "skin": 30.0, "battery": 27.4}, 85)
        stand_in.set_heat(3, 1, 0, 4)
        assert not phone.wait_until_cool(2).is_hot
        still_hot = phone.wait_until_cool(0.1)
        assert still_hot.is_hot
        assert str(still_hot) == "throttling critical, cpu 95.5 C, skin 46 C, battery 27.4 C, 85% charged"


def test_settings_are_restored(stand_in):
    with open_phone(stand_in.serial) as phone:
        with phone.steady():
            with phone.steady():
                pass
            assert stand_in.settings() == STEADY
        assert stand_in.settings() == UNTOUCHED
        with pytest.raises(ZeroDivisionError), phone.steady():
            raise ZeroDivisionError
        assert stand_in.settings() == UNTOUCHED
        stand_in.set_properties({"security.perf_harden": "0"})
        with phone.steady():
            pass
        assert stand_in.settings()["security.perf_harden"] == "0"


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "killed"])
def test_a_run_that_is_ended_leaves_nothing_behind(stand_in, ending):
    program = """if True:
        import signal, sys
        from tflite_gate.runners.android import open_phone
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with open_phone(sys.argv[1]) as phone, phone.steady():
            phone.run(["sh", "-c", "trap '' HUP; touch started; exec sleep 600"], 600)
    """
    with subprocess.Popen([sys.executable, "-c", program, stand_in.serial], stderr=subprocess.DEVNULL) as run:
        wait_for(lambda: list(stand_in.home.glob("runs/*/started")), "the command")
        run.send_signal(ending)
    if ending == signal.SIGKILL:
        assert stand_in.settings() == STEADY
        with open_phone(stand_in.serial):
            pass
    assert stand_in.settings() == UNTOUCHED
    assert stand_in.leftovers() == []
    wait_for(lambda: not stand_in.running(), "its processes to end")


def test_a_trace_is_kept_even_after_a_failure(stand_in):
    def fail_while_tracing():
        with open_phone(stand_in.serial) as phone, phone.trace(Path("out/trace.pftrace")):
            (stand_in.state / "trace_marker").write_text("1000000 7 B|7|invoke\n3500000 7 E|7\n")
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        fail_while_tracing()
    assert read_slices("out/trace.pftrace", "invoke") == [2.5]
    assert stand_in.settings()["persist.traced.enable"] == "0"
    assert stand_in.leftovers() == []


def test_the_next_run_restores_a_phone_that_was_unplugged(stand_in):
    def lose():
        with open_phone(stand_in.serial) as phone, phone.steady(), phone.trace("trace"):
            stand_in.fail("unplugged")
            phone.run(["true"], 10)

    with pytest.raises(DeviceLost, match="is unplugged"):
        lose()
    assert stand_in.settings() == STEADY | {"persist.traced.enable": "1"}
    stand_in.repair()
    with open_phone(stand_in.serial):
        assert stand_in.settings() == UNTOUCHED | {"persist.traced.enable": "0"}
    assert not (stand_in.state / "trace_marker").exists()
    assert stand_in.leftovers() == []


def test_a_phone_without_perfetto_says_so(stand_in):
    stand_in.replace_command("perfetto", "echo not found >&2; exit 127")
    with open_phone(stand_in.serial) as phone, pytest.raises(GateError, match="needs Android 10"), phone.trace("t"):
        pass


def test_evidence(stand_in):
    (stand_in.state / "log").write_text("F libc: Fatal signal 11\n")
    with open_phone(stand_in.serial) as phone:
        log, screenshot = phone.save_evidence("evidence")
        assert "Fatal signal 11" in log.read_text()
        assert Image.open(screenshot).size == (2, 4)
        stand_in.replace_command("screencap", "echo no display; exit 1")
        assert [path.name for path in phone.save_evidence("headless")] == ["logcat.txt"]
        stand_in.fail("unplugged")
        assert phone.save_evidence("lost") == []

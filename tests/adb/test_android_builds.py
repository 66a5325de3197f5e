"""The runner's build for each Android ABI."""

import re
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest

from support.bionic import ABIS, add_android, libraries
from support.native import chain
from support.needs import need_tool
from tflite_gate.model.ports import entries
from tflite_gate.model.reader import parse
from tflite_gate.project.settings import Settings
from tflite_gate.project.settings.device import Binary
from tflite_gate.runners.devices import open_device
from tflite_gate.runners.native.binaries import FLAGS, SOURCES, build_runner
from tflite_gate.runners.process import zig
from tflite_gate.runners.runner import Call, Schedule, Timed

pytestmark = [pytest.mark.exhaustive, pytest.mark.parametrize("abi", ABIS)]


def test_it_is_what_bionic_loads(abi):
    layout = subprocess.check_output([need_tool("readelf"), "-Whld", build_runner("android", abi)], text=True)
    assert "Position-Independent Executable" in layout
    assert f"/system/bin/{ABIS[abi].linker}]" in layout
    assert re.findall(r"NEEDED.*\[(.*)\]", layout) == ["libc.so", "libdl.so"]
    assert set(re.findall(r"LOAD .* (0x\w+)$", layout, re.MULTILINE)) == {"0x4000"}
    assert "TEXTREL" not in layout
    assert "hard-float" not in layout


def test_it_compiles_without_a_warning(abi, tmp_path):
    flags = ("-nostdlib", "-ffreestanding", *FLAGS, "-Werror", "-DWITHOUT_NDK")
    zig("cc", "-target", ABIS[abi].target, *flags, "-c", *sorted(SOURCES.glob("*.c")), "-o", tmp_path / "all.o")


def test_it_answers_calls_and_times_them(rack, abi):
    settings = Settings(device={"library": (Binary(str(libraries(abi) / "libecho.so")),)})
    model = parse(memoryview(chain().build()))
    values = np.array([[1, -2, 3.5, 4]], np.float32)
    call = Call("case", entries(model)[0], [values])
    with open_device(add_android(rack, abi).serial, SimpleNamespace(settings=settings), None) as runner:
        assert (runner.fingerprint.system, runner.version) == ("android", "echo")
        loaded = runner.load(model)
        (reply,) = runner.run([call])
        (timed,) = runner.time([Timed(loaded, call)], Schedule(1, 5, 60))
    assert np.array_equal(reply.outputs[0], values)
    assert len(timed.ms) == 5
    assert all(0 < ms < 60_000 for ms in timed.ms)


def test_it_makes_the_right_system_calls(rack, abi):
    command = [*add_android(rack, abi).emulator, "-strace", build_runner("android", abi), "version", "cpu_mask=1"]
    calls = subprocess.run(command, capture_output=True, text=True).stderr
    assert "perf_event_open(" in calls
    assert "sched_setaffinity(" in calls

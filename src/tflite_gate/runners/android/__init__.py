"""Phones over ADB. Importing this needs no extra; reaching a phone needs adbutils."""

from __future__ import annotations

import posixpath
import re
import shlex
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from shlex import quote

from tflite_gate.core.errors import GateError, suggestion
from tflite_gate.core.locks import device_lock, wait_for_turn
from tflite_gate.core.parallel import pause
from tflite_gate.core.progress import say
from tflite_gate.project.settings import Settings
from tflite_gate.project.settings.device import CORTEX_M55, device_settings
from tflite_gate.runners.android.evidence import recording, save_evidence, why_no_slices
from tflite_gate.runners.android.link import Link
from tflite_gate.runners.android.server import find_address
from tflite_gate.runners.android.storage import Storage, UndoNotes, find_home
from tflite_gate.runners.devices import LOCAL, QEMU, DeviceLost, Fingerprint, abi_of
from tflite_gate.runners.place import CommandOutput
from tflite_gate.runners.thermometer import Conditions

_COOLING_POLL_SECONDS = 5.0
_LONGEST_COMMAND = 4000  # what every adbd takes in one request
_FIXED_CLOCKS = "cmd power set-fixed-performance-mode-enabled"

# `cat` holds the lock until its connection closes, however that happens. The lock is on standard error because
# Android's shell passes no higher descriptor on. With no flock, or no lock file, the host's lock has to do.
_HOLD = """
mkdir -p {home} 2>/dev/null
{{ flock -n 2; [ $? = 1 ] && echo busy && exit; echo ours; exec cat; }} 2>>{home}/lock
"""


@contextmanager
def open_phone(serial: str, *, server: str | None = None, seconds: float = 30.0) -> Iterator[Phone]:
    """Waits for the phone's lock, and clears away what a lost run left. `seconds` is the deadline of each step."""
    address = find_address(server)
    link = Link(serial, address, seconds)
    with device_lock(serial if address.is_local else f"{serial} at {address}"):
        home = find_home(link)
        with claim(link, home):
            storage = Storage(link, home)
            notes = UndoNotes(link, storage, home)
            notes.undo_leftovers()
            try:
                storage.prepare()
                yield Phone(link, storage, notes)
            finally:
                # A phone that goes now takes no result with it, and the next run cleans up.
                with suppress(DeviceLost):
                    storage.clean_up()


def identify_phone(device: str, settings: Settings) -> Fingerprint:
    """Reading a fingerprint changes nothing, so this does not wait for the phone's lock."""
    own = device_settings(settings)
    serial, server = split_device(device, own.adb_server)
    return read_fingerprint(Link(serial, find_address(server), own.timeout))


def split_device(device: str, default_server: str | None) -> tuple[str, str | None]:
    """Splits SERIAL or SERIAL@HOST:PORT into the phone's serial and its ADB server."""
    serial, _, server = device.partition("@")
    if not serial.strip():
        raise GateError(f"the device '{device}' has no serial; give one that `adb devices` lists, {LOCAL} or {QEMU}")
    if serial.lower().startswith("qemu-"):
        raise GateError(f"there is no emulator '{device}'; {suggestion(serial, [QEMU, CORTEX_M55])}")
    return serial, server or default_server


class Phone:
    """A phone as a Place. One thread at a time may use it."""

    def __init__(self, link: Link, storage: Storage, notes: UndoNotes) -> None:
        self._link = link
        self._storage = storage
        self._notes = notes
        self.id = link.serial
        self.folder = storage.folder
        self.fingerprint = read_fingerprint(link)
        self.is_emulated = is_emulator(link)

    def install(self, path: Path, executable: bool = False) -> str:
        return self._storage.install(path, executable)

    def write(self, path: str, content: bytes) -> None:
        self._storage.write(posixpath.join(self.folder, path), content)

    def read(self, path: str) -> bytes:
        return self._link.pull(posixpath.join(self.folder, path))

    def run(self, command: Sequence[str], seconds: float) -> CommandOutput:
        """Runs the command in this run's folder."""
        script = f"cd {shlex.quote(self.folder)} && exec {shlex.join(command)}"
        if len(script.encode()) > _LONGEST_COMMAND:
            self.write(".command", script.encode())
            script = f". {shlex.quote(self.folder)}/.command"
        try:
            done = self._link.shell(script, f"finish {posixpath.basename(command[0])}", seconds, interruptible=True)
        except BaseException:
            # Hanging up sends SIGHUP, which a stuck process may never act on.
            with suppress(DeviceLost):
                self._storage.stop_processes()
            raise
        if done.exit_code:
            self._storage.raise_if_full(done.stderr)
        return done

    def conditions(self) -> Conditions:
        return read_conditions(self._link)

    def watcher(self) -> Callable[[], Conditions]:
        """Returns a function with which another thread can read the conditions while a command runs."""
        link = self._link.twin()
        return lambda: read_conditions(link)

    def wait_until_cool(self, seconds: float) -> Conditions:
        """Returns the last reading, which is still hot if the time ran out."""
        end, conditions = time.monotonic() + seconds, self.conditions()
        if conditions.is_hot and seconds > 0:
            say(f"waiting up to {seconds:.0f} s for {self.id} to cool down ({conditions})")
        while conditions.is_hot and (left := end - time.monotonic()) > 0:
            pause(min(left, seconds / 10, _COOLING_POLL_SECONDS))
            conditions = self.conditions()
        return conditions

    @contextmanager
    def steady(self) -> Iterator[None]:
        """Fixes the clocks and opens the cycle counters, as far as the phone allows it."""
        with (
            # Where this is unset, Android does not guard the counters.
            self._notes.setting_property("security.perf_harden", "0", default="0"),
            # Android has no way to read this mode, which is off after each start.
            self._notes.undoing("fixed-performance", f"{_FIXED_CLOCKS} false"),
        ):
            self._link.shell(f"{_FIXED_CLOCKS} true", "fix its clocks")
            yield

    def trace(self, path: str | Path) -> AbstractContextManager[None]:
        """Records the block with Perfetto, into a file on this machine."""
        return recording(self._link, self._notes, Path(path))

    def why_no_slices(self) -> str | None:
        return why_no_slices(self._link, self.fingerprint)

    def save_evidence(self, folder: str | Path) -> list[Path]:
        """Saves logcat and a screenshot, if the phone still gives them. Returns the files written."""
        return save_evidence(self._link, Path(folder))


@contextmanager
def claim(link: Link, home: str, seconds: float | None = None) -> Iterator[None]:
    """Holds the lock on the phone itself, which keeps out runs from other machines."""
    with ExitStack() as held:

        def take() -> bool:
            held.close()
            answer, connection = link.start(_HOLD.format(home=quote(home)), "take its lock")
            held.callback(connection.close)
            return answer != "busy"

        wait_for_turn(take, link.serial, lambda: "a run from another machine or connection", seconds)
        yield


# Android 12 added the first. The last is often just the vendor, such as qcom.
_CHIP_PROPERTIES = ("ro.soc.model", "ro.board.platform", "ro.hardware.chipname", "ro.hardware")
# Facts of our own follow getprop's, in its format. Linux boards run adbd too, and need a runner built for glibc.
_QUESTIONS = r"""
getprop
echo "[machine]: [$(uname -m)]"
echo "[board]: [$(tr '\0' '\n' </proc/device-tree/compatible | tail -n 1)]"
echo "[linker]: [$(ls "${ANDROID_ROOT:-/system}"/bin/linker* | head -n 1)]"
echo "[adreno]: [$(cat /sys/class/kgsl/kgsl-3d0/gpu_model)]"
dumpsys SurfaceFlinger | grep '^GLES: ' || cmd gpu vkjson | grep -E '"(deviceName|driverVersion)"'
"""

# Android Studio's emulator has had two boards, and then come Cuttlefish and Genymotion.
_VIRTUAL_BOARDS = ("goldfish", "ranchu", "cutf_cvm", "vbox86")

# The types of android.os.Temperature that bear on inference. Some others are volts or amperes.
_SENSOR_TYPES = {"0": "cpu", "1": "gpu", "2": "battery", "3": "skin", "9": "npu", "10": "tpu", "13": "soc"}


def read_fingerprint(link: Link) -> Fingerprint:
    return parse_fingerprint(link.shell(_QUESTIONS, "describe itself").stdout)


def parse_fingerprint(report: str) -> Fingerprint:
    facts = _properties(report)
    machine = facts.get("machine", "unknown")
    gpu, driver = _graphics(report)
    return Fingerprint(
        chip=next((facts[name] for name in (*_CHIP_PROPERTIES, "board") if name in facts), machine),
        system="android" if "linker" in facts else "linux",
        abi=facts.get("ro.product.cpu.abi") or abi_of(machine),
        android_version=facts.get("ro.build.version.release"),
        model=facts.get("ro.product.model"),
        build=facts.get("ro.build.fingerprint"),
        gpu=gpu or facts.get("adreno"),
        driver=driver,
    )


def is_emulator(link: Link) -> bool:
    """The serial is not enough, since an emulator that `adb connect` reaches has an address, like a phone."""
    facts = _properties(link.shell("getprop", "describe itself").stdout)
    return (
        re.fullmatch(r"emulator-\d+", link.serial) is not None
        or "1" in (facts.get("ro.boot.qemu"), facts.get("ro.kernel.qemu"))
        or facts.get("ro.hardware") in _VIRTUAL_BOARDS
    )


def _properties(report: str) -> dict[str, str]:
    pairs = re.findall(r"^\[([^\]\n]+)\]: \[(.*)\]\r?$", report, re.MULTILINE)
    return {name: value.strip() for name, value in pairs if value.strip().lower() not in ("", "unknown")}


def _graphics(report: str) -> tuple[str | None, str | None]:
    """SurfaceFlinger prints `GLES: vendor, renderer, version`, unless it draws with Vulkan."""
    if gles := re.search(r"^GLES: [^,\n]*, (.+?), (OpenGL ES(?:-CM)? [\d.]+) *(.*?)\s*$", report, re.MULTILINE):
        return gles[1], gles[3] or gles[2]
    name = re.search(r'"deviceName"\s*:\s*"(.+)"', report)
    version = re.search(r'"driverVersion"\s*:\s*(\d+)', report)
    return name[1] if name else None, f"Vulkan {int(version[1]):#x}" if version else None


def read_conditions(link: Link) -> Conditions:
    return parse_conditions(link.shell("dumpsys thermalservice; dumpsys battery", "report its heat").stdout)


def parse_conditions(dump: str) -> Conditions:
    thermal, _, battery_dump = dump.partition("Current Battery Service state:")
    # Vendors append sections that repeat these names, so the first of each counts.
    battery = dict(reversed(re.findall(r"^ +([\w ]+): (\S+)\s*$", battery_dump, re.MULTILINE)))
    numbers = {name: int(text) for name, text in battery.items() if re.fullmatch(r"-?[0-9]+", text)}
    has_battery = battery.get("present") != "false"
    temperatures = _temperatures(thermal)
    if has_battery and "temperature" in numbers:
        temperatures["battery"] = numbers["temperature"] / 10
    has_level = has_battery and "level" in numbers
    # With no thermal HAL, the status stays 0 however hot the phone gets.
    status = None if "HAL Ready: false" in thermal else re.search(r"^Thermal Status: ([0-6])\b", thermal, re.MULTILINE)
    return Conditions(
        thermal_status=int(status[1]) if status else None,
        temperatures=temperatures,
        battery_percent=round(100 * numbers["level"] / (numbers.get("scale") or 100)) if has_level else None,
    )


def _temperatures(thermal: str) -> dict[str, float]:
    """The cached readings, which come first in the dump, can be hours old."""
    block = re.search(r"^Current temperatures from HAL:\s*?\n((?:[ \t].*\n?)*)", thermal, re.MULTILINE)
    hottest: dict[str, float] = {}
    for value, sensor_type in re.findall(r"mValue=(-?\d+\.\d+), mType=(\d+),", block[1] if block else ""):
        if kind := _SENSOR_TYPES.get(sensor_type):
            celsius = round(float(value), 1)
            hottest[kind] = max(celsius, hottest.get(kind, celsius))
    return hottest

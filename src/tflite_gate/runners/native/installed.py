"""The runner and its library, installed in a place, and the events that one start of it gives."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from hashlib import sha256
from pathlib import Path
from threading import Event

from tflite_gate.core.errors import GateError
from tflite_gate.core.units import count
from tflite_gate.project.settings import DeviceSettings
from tflite_gate.runners import android
from tflite_gate.runners.linux import open_local
from tflite_gate.runners.native.binaries import find_library, find_runner
from tflite_gate.runners.native.wire import garbled
from tflite_gate.runners.place import LOCAL, QEMU, Completed, Place

Option = tuple[str, str | int]
_NUMBER = re.compile("-1|[0-9]{1,19}")


class Events:
    """The lines of standard output that start with "@". runner/main.c writes them."""

    def __init__(self, done: Completed) -> None:
        self.exit_code = done.exit_code
        self.log = done.stderr
        self._lines = [line[1:].partition(" ")[::2] for line in done.stdout.splitlines() if line.startswith("@")]

    def texts(self, name: str) -> list[str]:
        return [text for event, text in self._lines if event == name]

    def numbers(self, name: str, width: int) -> list[list[int]]:
        """Each such event must hold `width` numbers. -1 stands for one that is unknown."""
        rows = [text.split() for text in self.texts(name)]
        for row in rows:
            if len(row) != width or not all(map(_NUMBER.fullmatch, row)):
                raise garbled(f"'{name}' does not hold {count(width, 'number')}")
        return [list(map(int, row)) for row in rows]


class Installed:
    """Once `interrupted` is set, the next step ends the thread as Ctrl-C would."""

    def __init__(self, place: Place, settings: DeviceSettings, interrupted: Event | None = None) -> None:
        self.place = place
        self.settings = settings
        self.is_emulated = place.id == QEMU
        self.phone = place if isinstance(place, android.Phone) else None
        self.library = find_library(place.fingerprint, settings)
        self._interrupted = interrupted or Event()
        self._runner = place.install(find_runner(place.fingerprint, settings), executable=True)
        self._libraries = [("library", place.install(file)) for file in self.library.files]
        self._sent: set[str] = set()

    def send(self, content: bytes | memoryview, path: str | None = None) -> str:
        """The place's path to these bytes. `path` is a file that holds them, which may be there from the last run."""
        if path:
            return self.place.install(Path(path))
        remote = f"{self.place.folder}/{sha256(content).hexdigest()[:16]}"
        if remote not in self._sent:
            self.place.write(remote, bytes(content))
            self._sent.add(remote)
        return remote

    def start(self, mode: str, options: Sequence[Option], extra_seconds: float = 0) -> Events:
        if self._interrupted.is_set():
            raise KeyboardInterrupt
        words = [f"{name}={value}" for name, value in (*self._libraries, *options)]
        return Events(self.place.run([self._runner, mode, *words], self.settings.timeout + extra_seconds))


@contextmanager
def open_device(device: str, settings: DeviceSettings, interrupted: Event | None = None) -> Iterator[Installed]:
    """`device` is local, qemu-arm64, a serial, or SERIAL@HOST:PORT for a phone on another ADB server."""
    with _open_place(device, settings, interrupted) as place:
        yield Installed(place, settings, interrupted)


def split_device(device: str, settings: DeviceSettings) -> tuple[str, str | None]:
    """A phone's serial and its ADB server."""
    serial, _, server = device.partition("@")
    if not serial.strip():
        raise GateError(f"the device '{device}' has no serial; give one that `adb devices` lists, {LOCAL} or {QEMU}")
    return serial, server or settings.adb_server


def _open_place(device: str, settings: DeviceSettings, interrupted: Event | None) -> AbstractContextManager[Place]:
    if device in (LOCAL, QEMU):
        return open_local(device, interrupted)
    serial, server = split_device(device, settings)
    return android.open_phone(serial, server=server, seconds=settings.timeout, interrupted=interrupted)

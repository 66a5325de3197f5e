"""A device's temperature while it works."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread

from tflite_gate.core.errors import GateError
from tflite_gate.runners.native.installed import Installed

THERMAL_ZONES = Path("/sys/class/thermal")
POLL_SECONDS = 2.0


def is_plausible(celsius: float) -> bool:
    """A sensor that is switched off reads -273 or the like."""
    return -100 < celsius < 200


@contextmanager
def temperatures(device: Installed) -> Iterator[list[float]]:
    """The hottest sensor before, during and after the block. The list stays empty if there is no sensor."""
    read, done = _sensors(device), Event()
    readings: list[float] = []

    def take() -> None:
        if sound := list(filter(is_plausible, read())):
            readings.append(max(sound))

    def watch() -> None:
        with suppress(GateError):  # the block itself finds out that the phone is lost
            while not done.wait(POLL_SECONDS):
                take()

    take()
    watcher = Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield readings
    finally:
        done.set()
    watcher.join()
    take()


def _sensors(device: Installed) -> Callable[[], Iterable[float]]:
    if device.phone:
        conditions = device.phone.watcher()
        return lambda: conditions().temperatures.values()
    return list if device.is_emulated else _thermal_zones


def _thermal_zones() -> Iterator[float]:
    for zone in THERMAL_ZONES.glob("thermal_zone*/temp"):
        with suppress(OSError, ValueError):
            yield round(int(zone.read_text()) / 1000, 1)

"""A device's heat: one reading of it, and a watch over it while the device works."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from threading import Event, Thread

from tflite_gate.core.errors import GateError

POLL_SECONDS = 2.0
_STATUS_NAMES = ("none", "light", "moderate", "severe", "critical", "emergency", "shutdown")
_HOT_BATTERY_CELSIUS = 40.0


@dataclass(frozen=True)
class Conditions:
    """`thermal_status` runs from 0 to 6. `temperatures` has the hottest sensor of each kind, in Celsius."""

    thermal_status: int | None = None
    temperatures: dict[str, float] = field(default_factory=dict)
    battery_percent: int | None = None

    @property
    def is_hot(self) -> bool:
        """A device is hot if it throttles. Where it does not say (before Android 10), the battery's warmth decides."""
        if self.thermal_status is not None:
            return self.thermal_status > 0
        return self.temperatures.get("battery", 0) >= _HOT_BATTERY_CELSIUS

    def __str__(self) -> str:
        parts = [f"{kind} {celsius:g} C" for kind, celsius in self.temperatures.items()]
        if self.thermal_status is not None:
            parts.insert(0, f"throttling {_STATUS_NAMES[self.thermal_status]}")
        if self.battery_percent is not None:
            parts.append(f"{self.battery_percent}% charged")
        return ", ".join(parts) or "no thermal or battery readings"


def is_plausible(celsius: float) -> bool:
    """A sensor that is switched off reads -273 or the like."""
    return -100 < celsius < 200


@contextmanager
def temperatures(read: Callable[[], Iterable[float]]) -> Iterator[list[float]]:
    """Lists the hottest sensor's reading before, during and after the block. With no sensor, the list is empty."""
    done = Event()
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

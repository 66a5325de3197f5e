"""Progress of long runs. Checks do not print, so nothing is shown unless the command line asks."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from threading import Lock
from time import monotonic
from typing import Any, TypeVar

from tflite_gate.core.parallel import pause
from tflite_gate.core.units import count

T = TypeVar("T")

QUIET_SECONDS = 2.0
_LOG_SECONDS = 10.0
_is_shown = ContextVar("is_shown", default=False)
_shared_meter: ContextVar[Meter | None] = ContextVar("shared_meter", default=None)


class Meter:
    """A count on standard error, shown once it has run for a while: a bar on a terminal, or lines for a log."""

    def __init__(self, label: str, unit: str) -> None:
        self.label = label
        self._unit = unit
        self._done = 0
        self._due = monotonic() + QUIET_SECONDS
        self._bar: Any = None
        self._lock = Lock()

    def __enter__(self) -> Meter:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self) -> None:
        with self._lock:
            self._done += 1
            if self._bar is not None:
                self._bar.set_description_str(self.label, refresh=False)
                self._bar.update()
            elif _is_shown.get() and monotonic() >= self._due:
                self._show()

    def _show(self) -> None:
        if sys.stderr.isatty():
            from tqdm import tqdm

            self._bar = tqdm(desc=self.label, initial=self._done, unit=f" {self._unit}s", leave=False)
        else:
            say(f"{self.label}: {count(self._done, self._unit)}")
            self._due = monotonic() + _LOG_SECONDS


@contextmanager
def shown() -> Iterator[None]:
    token = _is_shown.set(True)
    try:
        yield
    finally:
        _is_shown.reset(token)


@contextmanager
def one_meter(label: str) -> Iterator[Meter]:
    """Counts the cases of all threads on one meter, since several would overwrite each other."""
    with Meter(label, "case") as meter:
        token = _shared_meter.set(meter)
        try:
            yield meter
        finally:
            _shared_meter.reset(token)


def say(line: str) -> None:
    """Tells the user why the run is taking longer than usual."""
    if _is_shown.get():
        sys.stderr.write(f"{line}\n")  # in one piece, since other threads write too


def tracked(items: Iterable[T], label: str, unit: str = "case") -> Iterator[T]:
    """Yields the same items and counts them. An interrupted thread stops here."""
    shared = _shared_meter.get()
    with nullcontext(shared) if shared else Meter(label, unit) as meter:
        for item in items:
            yield item
            pause()
            meter.advance()

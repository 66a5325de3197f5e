"""Progress of long runs. Tiers do not print, so nothing is shown unless the command line asks."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic
from typing import TypeVar

from tflite_gate.core.units import count

T = TypeVar("T")

QUIET_SECONDS = 2.0
_LOG_SECONDS = 10.0
_is_shown = ContextVar("progress", default=False)


@contextmanager
def shown() -> Iterator[None]:
    token = _is_shown.set(True)
    try:
        yield
    finally:
        _is_shown.reset(token)


def say(line: str) -> None:
    """Why the run is taking longer than usual."""
    if _is_shown.get():
        sys.stderr.write(f"{line}\n")  # in one piece, since devices run in threads


def tracked(items: Iterable[T], label: str, unit: str = "case") -> Iterator[T]:
    """The same items, counted on standard error once they have taken a while: a meter, or lines for a log."""
    remaining, due = iter(items), monotonic() + QUIET_SECONDS
    for done, item in enumerate(remaining, 1):
        yield item
        if not _is_shown.get() or monotonic() < due:
            continue
        if sys.stderr.isatty():
            from tqdm import tqdm

            yield from tqdm(remaining, label, initial=done, unit=f" {unit}s", leave=False)
        else:
            print(f"{label}: {count(done, unit)}", file=sys.stderr, flush=True)
            due = monotonic() + _LOG_SECONDS

"""Work in threads, which all stop when the main thread is interrupted."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar, copy_context
from threading import Event
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# A thread that waits for a command or a device looks for an interrupt this often.
POLL_SECONDS = 0.5

# Ctrl-C reaches only the main thread, which passes it on to the others through this event.
_interrupted: ContextVar[Event | None] = ContextVar("interrupted", default=None)


def cores() -> int:
    """Returns the number of cores that this process may use."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def in_parallel(work: Callable[[T], R], items: Sequence[T], workers: int, grace: float | None = None) -> list[R]:
    """Returns the result for each item, in the items' order.

    After an interrupt or an error, the threads get `grace` seconds to clean up, or with None all that they need.
    """
    if workers < 2 or len(items) < 2:
        return [work(item) for item in items]
    from concurrent.futures import Future, ThreadPoolExecutor, wait

    interrupted = _interrupted.get() or Event()

    def run(item: T) -> R:
        _interrupted.set(interrupted)
        return work(item)

    pool = ThreadPoolExecutor(workers)
    futures: list[Future[R]] = []
    try:
        futures += (pool.submit(copy_context().run, run, item) for item in items)
        return [future.result() for future in futures]
    except BaseException:
        interrupted.set()
        wait([future for future in futures if not future.cancel()], grace)
        raise
    finally:
        pool.shutdown(wait=False)


def interruption() -> Event:
    """Returns the event that tells this thread to stop. In the main thread it is never set."""
    return _interrupted.get() or Event()


def pause(seconds: float = 0) -> None:
    """Sleeps, and raises KeyboardInterrupt if the main thread has been interrupted."""
    if (interrupted := _interrupted.get()) is not None:
        if interrupted.wait(seconds):
            raise KeyboardInterrupt
    elif seconds:
        time.sleep(seconds)

"""Work in threads, which all stop when the main thread is interrupted."""

from __future__ import annotations

import os
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar, copy_context
from threading import Event, Thread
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
    from concurrent.futures import Future, wait

    interrupted = _interrupted.get() or Event()
    futures: list[Future[R]] = [Future() for _ in items]
    waiting = deque(zip(futures, items, strict=True))

    def serve() -> None:
        _interrupted.set(interrupted)
        with suppress(IndexError):
            while True:
                future, item = waiting.popleft()
                if future.set_running_or_notify_cancel():
                    try:
                        future.set_result(work(item))
                    except BaseException as error:
                        future.set_exception(error)

    try:
        # Python would wait at exit for a ThreadPoolExecutor's threads, even for one that outlasts the grace.
        for _ in range(min(workers, len(items))):
            Thread(target=copy_context().run, args=[serve], daemon=True).start()
        return [future.result() for future in futures]
    except BaseException:
        interrupted.set()
        wait([future for future in futures if not future.cancel()], grace)
        raise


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

"""Keeps what a run has decoded, so that its many passes over the samples read each file once."""

from __future__ import annotations

import pickle
import shutil
import tempfile
from array import array
from collections.abc import Callable, Generator, Hashable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import count, islice
from threading import Lock
from typing import Any, TypeVar

from tflite_gate.core.parallel import pause

T = TypeVar("T")

_MEMORY_BYTES, _DISK_BYTES = 8 << 20, 2 << 30
# The index takes memory too.
_MOST_KEYS, _MOST_ITEMS = 50_000, 1_000_000
_END = object()


@contextmanager
def sample_cache() -> Iterator[None]:
    """Decodes each sample once within the block, also in the threads of `in_parallel`. Outside it nothing is kept."""
    cache = _Cache()
    token = _current.set(cache)
    try:
        yield
    finally:
        _current.reset(token)
        cache.close()


def cached(key: Hashable, produce: Callable[[], Iterator[T]]) -> Iterator[T]:
    """Yields the items of `produce()`, which runs once for each key while the cache has room.

    Each caller gets copies of its own. One that stops early leaves the rest for the next one to produce.
    """
    cache = _current.get()
    entry = cache.entry(key, produce) if cache else None
    if cache is None or entry is None:
        yield from produce()
        return
    for number in count():
        rest: Iterator[T] | None = None
        with holding(entry.lock):
            is_stored = number < len(entry.places)
            if is_stored and (item := cache.load(entry.places[number])) is not _END:
                pass
            elif entry.is_complete and not is_stored:
                return
            elif is_stored or entry.source is None:  # the producer failed, or the cache or the disk is full
                item, rest = _END, islice(produce(), number, None)
            else:
                source, entry.source = entry.source, None
                if (item := next(source, _END)) is _END:
                    entry.is_complete = True
                    return
                if (place := cache.store(item)) is None:
                    rest = source
                else:
                    entry.places.append(place)
                    entry.source = source
        if item is not _END:
            yield item
        if rest is not None:
            yield from rest
            return


@contextmanager
def holding(lock: Any) -> Iterator[None]:
    """Takes a lock in a way that Ctrl-C can interrupt in any thread."""
    while not lock.acquire(timeout=0.1):
        pause()
    try:
        yield
    finally:
        lock.release()


class _Entry:
    """`places` are where the items so far are stored, and `source` produces the others."""

    __slots__ = ("is_complete", "lock", "places", "source")

    def __init__(self, source: Iterator[Any]) -> None:
        self.source: Iterator[Any] | None = source
        self.places, self.lock, self.is_complete = array("q"), Lock(), False


class _Cache:
    """Holds pickles in memory, and beyond `_MEMORY_BYTES` in a temporary file that has no name."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MEMORY_BYTES)  # noqa: SIM115
        self._entries: dict[Hashable, _Entry] = {}
        self._lock = Lock()
        self._size = self._items = 0
        self._room = _MEMORY_BYTES
        with suppress(OSError):
            self._room = max(self._room, min(_DISK_BYTES, shutil.disk_usage(tempfile.gettempdir()).free // 4))

    def entry(self, key: Hashable, produce: Callable[[], Iterator[Any]]) -> _Entry | None:
        with self._lock:
            if key not in self._entries and len(self._entries) < _MOST_KEYS and self._room:
                self._entries[key] = _Entry(produce())
            return self._entries.get(key)

    def store(self, item: object) -> int | None:
        """Returns the item's place, or None if it cannot be kept."""
        try:
            content = pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
        except (pickle.PicklingError, TypeError, AttributeError):  # a label that is an object of the user's
            return None
        with self._lock:
            place = self._size
            if place + len(content) > self._room or self._items >= _MOST_ITEMS:
                self._room = 0
                return None
            try:
                self._file.seek(place)
                self._file.write(content)
                self._file.flush()
            except OSError:
                self._room = 0
                return None
            self._size, self._items = place + len(content), self._items + 1
            return place

    def load(self, place: int) -> Any:
        """Returns `_END` if a failed write has lost the item."""
        with self._lock, suppress(OSError, EOFError, pickle.UnpicklingError):
            self._file.seek(place)
            return pickle.load(self._file)
        return _END

    def close(self) -> None:
        with self._lock:
            entries, self._entries, self._room = self._entries, {}, 0
            with suppress(OSError):
                self._file.close()
        for entry in entries.values():
            if isinstance(source := entry.source, Generator):
                with suppress(ValueError):  # an interrupted thread may have just resumed it
                    source.close()


_current: ContextVar[_Cache | None] = ContextVar("sample_cache", default=None)

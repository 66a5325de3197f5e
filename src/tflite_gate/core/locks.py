"""One lock per device, for all processes and users of this machine. The system frees it when its holder ends."""

from __future__ import annotations

import hashlib
import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tflite_gate.core.errors import GateError, needs_extra
from tflite_gate.core.parallel import pause
from tflite_gate.core.progress import say

_WAIT_SECONDS = 900.0
_POLL_SECONDS = 0.2


class DeviceBusy(GateError):
    """Another run kept the device for longer than we wait."""


@contextmanager
def device_lock(key: str, seconds: float | None = None, folder: Path | None = None) -> Iterator[None]:
    """Holds the lock of that name for the block. It also keeps out this process's other threads.

    Its file is in the machine's folder of locks, unless another `folder` is given.
    """
    try:
        # FileLock itself refuses a file in /tmp that another user owns, so we open the file and filelock locks it.
        from filelock import lock_descriptor, unlock_descriptor
    except ImportError:
        raise needs_extra("locking a device", "sim") from None
    path = (folder or _folder()) / f"tflite-gate-{hashlib.sha256(os.fsencode(key)).hexdigest()[:24]}.lock"
    with ExitStack() as held:
        try:
            descriptor = _open_for_everyone(path)
            # The file stays: a waiter may have it open, and would lock a file that newcomers cannot see.
            held.callback(os.close, descriptor)
            wait_for_turn(
                lambda: lock_descriptor(descriptor, blocking=False), key, lambda: _holder(descriptor), seconds
            )
        except OSError as error:
            raise GateError(
                f"cannot open {path}, the lock of {key}: {error.strerror}; "
                "set TFLITE_GATE_LOCKS to a folder that all users of the device can write"
            ) from None
        held.callback(unlock_descriptor, descriptor)
        with suppress(OSError):
            os.write(descriptor, f"{os.getpid():<12}".encode())
        yield


def wait_for_turn(take: Callable[[], bool], name: str, holder: Callable[[], str], seconds: float | None) -> None:
    """Calls `take` until it succeeds. Raises DeviceBusy once the seconds, or else the user's limit, have passed."""
    seconds = _patience() if seconds is None else seconds
    end, is_announced = time.monotonic() + seconds, False
    while not take():
        if time.monotonic() >= end:
            raise DeviceBusy(
                f"{name} is still in use by {holder()} after {seconds:g} s; "
                "let that run finish or stop it, or wait longer with TFLITE_GATE_LOCK_SECONDS"
            )
        if not is_announced:
            say(f"waiting up to {seconds:g} s for {name}, which {holder()} is using")
            is_announced = True
        pause(_POLL_SECONDS)


def _patience() -> float:
    text = os.environ.get("TFLITE_GATE_LOCK_SECONDS") or str(_WAIT_SECONDS)
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise GateError(f"TFLITE_GATE_LOCK_SECONDS is '{text}', which is not a number of seconds")


def _folder() -> Path:
    # Not TMPDIR, which differs between users and often between jobs.
    shared = os.environ.get("PROGRAMDATA", "C:/ProgramData") if sys.platform == "win32" else "/tmp"
    return Path(os.environ.get("TFLITE_GATE_LOCKS") or shared)


def _open_for_everyone(path: Path) -> int:
    path.parent.mkdir(parents=True, exist_ok=True)
    no_links = getattr(os, "O_NOFOLLOW", 0)
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL)
    except FileExistsError:
        # Linux refuses O_CREAT on another user's file in /tmp, and reading is enough to lock.
        try:
            return os.open(path, os.O_RDWR | no_links)
        except PermissionError:
            return os.open(path, os.O_RDONLY | no_links)
    with suppress(OSError):
        path.chmod(0o666)
    return descriptor


def _holder(descriptor: int) -> str:
    with suppress(OSError, ValueError):
        owner = os.read(descriptor, 12)
        os.lseek(descriptor, 0, os.SEEK_SET)
        return f"process {int(owner)}"
    return "another process"

"""Runners and libraries, kept between runs in the user's cache folder."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from pathlib import Path

from tflite_gate.core.errors import GateError
from tflite_gate.core.files import map_file
from tflite_gate.core.locks import device_lock
from tflite_gate.core.progress import say


def cache_folder() -> Path:
    if chosen := os.environ.get("TFLITE_GATE_CACHE"):
        return Path(chosen).absolute()
    variable, fallback = {
        "win32": ("LOCALAPPDATA", "~/AppData/Local"),
        "darwin": ("XDG_CACHE_HOME", "~/Library/Caches"),
    }.get(sys.platform, ("XDG_CACHE_HOME", "~/.cache"))
    return Path(os.environ.get(variable) or os.path.expanduser(fallback), "tflite-gate")


def cached(name: str, make: Callable[[Path], None]) -> Path:
    """The folder of that name. If it is new or damaged, `make` fills it, and it appears only once it is whole."""
    folder = cache_folder() / name
    if _is_whole(folder):
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with device_lock(str(folder)), tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as scratch:
            if not _is_whole(folder):
                if is_damaged := os.path.lexists(folder):
                    say(f"{folder} is damaged, so it is made again")
                (made := Path(scratch, name)).mkdir()
                make(made)
                _seal(folder).write_bytes(_digests(made))
                if is_damaged:
                    folder.rename(Path(scratch, "damaged"))
                made.rename(folder)
    except OSError as error:
        raise GateError(f"cannot write {folder}: {error.strerror}; name another folder in TFLITE_GATE_CACHE") from None
    return folder


def file_digest(path: Path) -> str:
    status = path.stat()
    return _digest(str(path.absolute()), (status.st_ino, status.st_size, status.st_ctime_ns, status.st_mtime_ns))


@lru_cache(maxsize=64)
def _digest(path: str, _version: tuple[int, ...]) -> str:
    """The library is over 100 MB, and is asked for once for each model and device."""
    return sha256(map_file(path)).hexdigest()


def _is_whole(folder: Path) -> bool:
    """A full disk, a cleaner of old files or a CI cache can leave part of an entry."""
    with suppress(OSError, GateError):
        return _seal(folder).read_bytes() == _digests(folder)
    return False


def _seal(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.sha256")


def _digests(folder: Path) -> bytes:
    return b"".join(os.fsencode(f"{file_digest(path)}  {path.name}\n") for path in sorted(folder.iterdir()))

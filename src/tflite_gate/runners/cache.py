"""Runners and libraries, kept between runs in the user's cache folder."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from tflite_gate.core.errors import GateError, needs_extra
from tflite_gate.core.files import map_file
from tflite_gate.core.locks import device_lock
from tflite_gate.core.progress import say

if TYPE_CHECKING:
    from platformdirs import PlatformDirsABC


def cache_folder() -> Path:
    if chosen := os.environ.get("TFLITE_GATE_CACHE"):
        return Path(chosen).absolute()
    return user_folders().user_cache_path


def user_folders() -> PlatformDirsABC:
    try:
        import platformdirs
    except ImportError:
        raise needs_extra("finding the user's folders", "sim") from None
    # On Windows, the defaults would add a folder for the author and one named Cache.
    return platformdirs.PlatformDirs("tflite-gate", appauthor=False, opinion=False)


def cached_folder(name: str, make: Callable[[Path], None]) -> Path:
    """Returns the cache's folder of that name. `make` fills a new or damaged one, which appears only once whole."""
    folder = cache_folder() / name
    if _is_whole(folder):
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as scratch,
            # Containers that share a cache need not share the machine's locks, nor mount it at the same path.
            device_lock(f"the cache's {name}", folder=folder.parent),
        ):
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


def is_cached(name: str) -> bool:
    return _is_whole(cache_folder() / name)


def file_digest(path: Path) -> str:
    status = path.stat()
    return _digest(str(path.absolute()), (status.st_ino, status.st_size, status.st_ctime_ns, status.st_mtime_ns))


def check_digest(path: Path, expected: str, name: str) -> None:
    if (digest := file_digest(path)) != expected:
        raise GateError(f"{name} has the SHA-256 {digest}, not {expected}, so it was not used")


@lru_cache(maxsize=64)
def _digest(path: str, _version: tuple[int, ...]) -> str:
    """Digests are cached, because the library is over 100 MB and each model and device needs its digest."""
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

"""Maps files for reading, and replaces them atomically."""

from __future__ import annotations

import mmap
import os
import stat

from tflite_gate.core.errors import GateError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

# Only a process that is killed while it writes leaves a file with this ending.
DRAFT_SUFFIX = ".partial"


def map_file(path: str) -> memoryview:
    """Returns the file's bytes, which stay memory-mapped for as long as any view of them lives."""
    try:
        with open(path, "rb", buffering=0) as file:
            try:
                return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            except (OSError, ValueError):  # an empty file, a pipe, or a file system that cannot map
                return memoryview(file.read())
    except OSError as error:
        raise GateError(f"cannot read the file: {error.strerror}") from None


def replace_files(contents: Mapping[str, bytes | memoryview], *, follow_links: bool = True) -> None:
    """Creates or replaces each file in one step, and none of them until all the new contents are on disk.

    A file keeps its mode, and its owner where the user may set that. Without `follow_links` a link is itself
    replaced, as it must be where the repository chooses the path and the user does not. Raises OSError, whose
    `filename` is the path that failed.
    """
    from contextlib import suppress  # the commit hook imports this module, and writes nothing

    targets = {path: os.path.realpath(path) if follow_links else os.path.abspath(path) for path in contents}
    drafts: dict[str, str] = {}
    try:
        for path, target in targets.items():
            os.makedirs(folder := os.path.dirname(target), exist_ok=True)
            drafts[path] = os.path.join(folder, f"tflite-gate-{os.urandom(8).hex()}{DRAFT_SUFFIX}")
            with open(drafts[path], "xb") as file:
                with suppress(OSError):  # there is no old file, or the file system has no modes
                    _copy_permissions(target, drafts[path])
                file.write(contents[path])
                file.flush()
                os.fsync(file.fileno())
        for path, target in targets.items():
            os.replace(drafts[path], target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                os.unlink(draft)


def write_output(path: str, content: bytes) -> None:
    """Writes a report or an artifact: atomically if it can be replaced, and otherwise in place. Raises OSError.

    What cannot be replaced is a stream such as /dev/stdout, a file that is mounted by itself into a container, and a
    file in a folder that the user cannot write to. A read-only file is refused.
    """
    from errno import EACCES, EBUSY, EPERM, EROFS

    # /dev/stdout and /dev/fd/N may lead to a plain file, which the shell holds open.
    is_stream = os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/"))
    if not is_stream and (not os.path.exists(path) or (os.path.isfile(path) and os.access(path, os.W_OK))):
        try:
            return replace_files({path: content})
        except OSError as error:
            if error.errno not in (EACCES, EBUSY, EPERM, EROFS) or not os.path.exists(path):
                raise
    with open(path, "wb") as file:
        file.write(content)
    return None


def _copy_permissions(source: str, draft: str) -> None:
    old = os.lstat(source)
    if stat.S_ISREG(old.st_mode):
        os.chmod(draft, stat.S_IMODE(old.st_mode))
        if hasattr(os, "chown"):
            os.chown(draft, old.st_uid, old.st_gid)

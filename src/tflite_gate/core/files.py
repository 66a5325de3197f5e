"""Reading and writing whole files."""

from __future__ import annotations

import mmap

from tflite_gate.core.errors import GateError


def map_file(path: str) -> memoryview:
    """The file, memory-mapped for as long as any view of it lives."""
    try:
        with open(path, "rb", buffering=0) as file:
            try:
                return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            except (OSError, ValueError):  # an empty file, a pipe, or a file system that cannot map
                return memoryview(file.read())
    except OSError as error:
        raise GateError(f"cannot read the file: {error.strerror}") from None

"""One reader a format, each imported when a file needs it.

A reader has `samples(file, reading)`, and `decode(file, settings)` for the user's `preprocess` function.
"""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from types import ModuleType

from tflite_gate.core.errors import needs_extra
from tflite_gate.data.case import Misfit, Reading, Sample
from tflite_gate.data.files import File
from tflite_gate.model.faults import is_lfs_pointer
from tflite_gate.project.settings import Settings

_SUFFIXES = {
    "npy": (".npy",),
    "npz": (".npz",),
    "raw": (".bin", ".raw", ".dat", ""),
    "table": (".csv", ".tsv", ".txt"),
    "image": (".png", ".jpg", ".jpeg", ".bmp"),
    "wav": (".wav",),
    "yuv": (".yuv", ".nv21", ".nv12", ".i420", ".yv12", ".yuyv", ".uyvy"),
}
_FORMATS = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes}
_LARGEST_LFS_POINTER = 1024


def format_of(file: File, settings: Settings) -> str | None:
    name = _FORMATS.get(file.suffix)
    return "yuv" if name == "raw" and settings.yuv else name


@cache
def reader(name: str) -> ModuleType:
    try:
        return import_module(f"{__name__}.{name}")
    except ModuleNotFoundError as error:
        raise (needs_extra("reading images", "sim") if error.name == "PIL" else error) from None


def read_file(file: File, reading: Reading) -> Iterator[Sample]:
    name = "preprocessed" if reading.settings.preprocess else format_of(file, reading.settings)
    if name is None:
        raise Misfit(
            f"{file.suffix} is not a format that is read ({' '.join(filter(None, _FORMATS))}): "
            "read it with `preprocess`, or choose the samples with a glob"
        )
    with opening(file.path):
        yield from reader(name).samples(file, reading)


@contextmanager
def opening(path: str) -> Iterator[None]:
    """Whatever keeps a file from being read is a Misfit."""
    try:
        size = os.path.getsize(path)
        if not size:
            raise Misfit("it is empty")
        if size <= _LARGEST_LFS_POINTER:
            with open(path, "rb") as stream:
                if is_lfs_pointer(stream.read(64)):
                    raise Misfit("it is a Git LFS pointer; run `git lfs pull`")
        yield
    except (OSError, ValueError, EOFError, MemoryError, OverflowError, zlib.error) as error:
        raise Misfit(f"cannot read it: {getattr(error, 'strerror', None) or str(error) or 'it is too large'}") from None

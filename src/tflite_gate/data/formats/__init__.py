"""The formats of sample files. A format's module is imported when a file needs it."""

from __future__ import annotations

import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from hashlib import sha256
from importlib import import_module
from typing import Any, NamedTuple

from tflite_gate.core.errors import needs_extra
from tflite_gate.core.text import UnreadableText
from tflite_gate.data.cache import cached
from tflite_gate.data.case import Label, Misfit, Reading, Sample
from tflite_gate.data.files import File
from tflite_gate.model.faults import is_lfs_pointer
from tflite_gate.project.settings import Settings

# Each Format, as `module.NAME`, with the suffixes of its files.
_SUFFIXES = {
    "binary.NPY": (".npy",),
    "binary.NPZ": (".npz",),
    "binary.RAW": (".bin", ".raw", ".dat", ""),
    "table.TABLE": (".csv", ".tsv", ".txt"),
    "images.IMAGE": (".png", ".jpg", ".jpeg", ".bmp"),
    "images.WEBP": (".webp",),
    "audio.WAV": (".wav",),
    "images.YUV": (".yuv", ".nv21", ".nv12", ".i420", ".yv12", ".yuyv", ".uyvy"),
}
_FORMATS = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes}
_LARGEST_LFS_POINTER = 1024


class Decoded(NamedTuple):
    """What the user's `preprocess` function is called with, and the pin and label that go with it."""

    data: Any
    pin: str
    label: Label | None = None


class Format(NamedTuple):
    """`samples` reads a file for a model's inputs, and `decode` reads it for the user's `preprocess` function.

    A run keeps each file's samples for its later passes, unless the format `caches_itself`. If it `is_plain`, it needs
    no decoding, and reading it again is quicker than keeping a copy.
    """

    samples: Callable[[File, Reading], Iterator[Sample]]
    decode: Callable[[File, Settings], Iterator[Decoded]]
    caches_itself: bool = False
    is_plain: bool = False


def format_of(file: File, settings: Settings) -> Format:
    name = _FORMATS.get(file.suffix)
    if name == "binary.RAW" and settings.yuv:
        name = "images.YUV"
    if name == "audio.WAV" and settings.audio.features:
        name = "front_end.MICRO_FEATURES"
    if name is None and not settings.preprocess:
        raise Misfit(
            f"{file.suffix} is not a format that is read ({' '.join(filter(None, _FORMATS))}): "
            "read it with `preprocess`, or choose the samples with a glob"
        )
    found: Format = _load(name or "binary.RAW")
    return found


def is_photo(file: File) -> bool:
    return _FORMATS.get(file.suffix) in ("images.IMAGE", "images.WEBP")


def read_file(file: File, reading: Reading) -> Iterator[Sample]:
    """Yields a file's samples. Raises Misfit."""
    found = None if reading.settings.preprocess else format_of(file, reading.settings)
    samples = found.samples if found else _load("preprocessed.samples")

    def read() -> Iterator[Sample]:
        with opening(file.path):
            yield from samples(file, reading)

    # Noise is added after the reader, except to sound.
    snr_db = reading.snr_db if file.suffix == ".wav" else None
    with _as_misfit():
        if found and found.caches_itself:
            yield from samples(file, reading)
        elif found and found.is_plain:
            yield from read()
        else:
            yield from cached((file, reading.fingerprint, snr_db), read)


def whole_file(decode: Callable[[File, Settings], Any]) -> Callable[[File, Settings], Iterator[Decoded]]:
    """Makes the `decode` of a format whose files go to `preprocess` in one piece."""
    return lambda file, settings: iter([Decoded(decode(file, settings), file_hash(file.path))])


def file_hash(path: str) -> str:
    digest = sha256()
    with open(path, "rb") as stream:
        for chunk in iter(lambda: stream.read(1 << 20), b""):
            digest.update(chunk)
    return digest.hexdigest()


@contextmanager
def opening(path: str) -> Iterator[None]:
    """Turns whatever keeps a file from being read into a Misfit."""
    with _as_misfit():
        size = os.path.getsize(path)
        if not size:
            raise Misfit("it is empty")
        if size <= _LARGEST_LFS_POINTER:
            with open(path, "rb") as stream:
                if is_lfs_pointer(stream.read(64)):
                    raise Misfit("it is a Git LFS pointer; run `git lfs pull`")
        yield


@contextmanager
def _as_misfit() -> Iterator[None]:
    try:
        yield
    except UnreadableText as error:
        raise Misfit(str(error)) from None
    except (OSError, ValueError, EOFError, MemoryError, OverflowError, zlib.error) as error:
        raise Misfit(f"cannot read it: {getattr(error, 'strerror', None) or str(error) or 'it is too large'}") from None


@cache
def _load(name: str) -> Any:
    module, member = name.split(".")
    try:
        return getattr(import_module(f"{__name__}.{module}"), member)
    except ModuleNotFoundError as error:
        raise (needs_extra(f"reading {module}", "sim") if error.name in ("PIL", "soundfile") else error) from None

"""MediaPipe's .task bundles: zip archives of models, of other assets, and of further bundles."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from itertools import islice
from zipfile import ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from tflite_gate.core.archives import ViewFile
from tflite_gate.core.units import some
from tflite_gate.model.faults import ModelError, foreign_format, has_identifier

_ENTRY_START = b"PK\x03\x04"
_ENTRY_HEADER = struct.Struct("<4s22xHH")  # the signature, and the lengths of the name and of the extra field
_MOST_PADDING = 16
_MOST_LEVELS = 4
_MOST_MODELS = 256
_BUNDLE_AGAIN = "Download or bundle it again, and compare its size with the original's."

Member = tuple[str, "memoryview | ModelError"]


def bundled_models(data: memoryview) -> list[Member]:
    """Returns each model's path in the bundle, with its bytes or with the reason why MediaPipe cannot read it.

    Raises ModelError if it cannot read the bundle at all.
    """
    members = list(islice(_members(data, 1), _MOST_MODELS + 1))
    if len(members) > _MOST_MODELS:
        raise ModelError("too-large", f"the bundle holds over {_MOST_MODELS} models", _BUNDLE_AGAIN)
    return members


def _members(data: memoryview, level: int) -> Iterator[Member]:
    if level > _MOST_LEVELS:
        raise ModelError("too-large", f"bundles nest over {_MOST_LEVELS} deep", _BUNDLE_AGAIN)
    for name, entry in _entries(data).items():
        content = _content(data, entry)
        if name.endswith(".task") and not has_identifier(content):
            try:
                yield from ((f"{name}/{inner}", it) for inner, it in _members(content, level + 1))
            except ModelError as fault:
                yield name, fault
        elif _is_model_name(name) or has_identifier(content):
            yield name, content


def _entries(data: memoryview) -> dict[str, ZipInfo]:
    """As in MediaPipe, anything may come before the archive, and the last entry of a name counts."""
    try:
        entries = ZipFile(ViewFile(data)).infolist()
    except (BadZipFile, NotImplementedError, OSError, ValueError):
        if _ENTRY_START in bytes(data[:_MOST_PADDING]):
            raise _damaged(data, "its list of files cannot be read") from None
        raise foreign_format(data) from None
    # A model that was cut short in a bundle may end in the zip of its own metadata, which is not the bundle's.
    if _ENTRY_START in bytes(data[:_MOST_PADDING]) and all(it.header_offset >= _MOST_PADDING for it in entries):
        raise _damaged(data, "its list of files is missing")
    compressed = [entry.filename for entry in entries if entry.compress_type != ZIP_STORED]
    if compressed and any(_is_model_name(entry.filename) for entry in entries):
        raise ModelError(
            "compressed",
            f"the bundle holds {some(compressed)} compressed, which MediaPipe refuses",
            "Bundle the files again without compression, as `zip -0` does.",
        )
    # Files that share their bytes would multiply at each level of bundles.
    if sum(entry.compress_size for entry in entries) > len(data):
        raise _damaged(data, "its files claim more")
    # macOS adds a file of attributes for each file that it zips.
    return {entry.filename: entry for entry in entries if not entry.filename.startswith("__MACOSX/")}


def _is_model_name(name: str) -> bool:
    """A language model's bundle has names such as TF_LITE_PREFILL_DECODE."""
    return name.endswith((".tflite", ".task")) or name.startswith("TF_LITE_")


def _content(data: memoryview, entry: ZipInfo) -> memoryview:
    header = bytes(data[max(entry.header_offset, 0) :][: _ENTRY_HEADER.size]).ljust(_ENTRY_HEADER.size)
    signature, *lengths = _ENTRY_HEADER.unpack(header)
    content = data[entry.header_offset + _ENTRY_HEADER.size + sum(lengths) :][: entry.compress_size]
    if signature != _ENTRY_START or len(content) < entry.compress_size:
        raise _damaged(data, f"{entry.filename} is not whole")
    return content


def _damaged(data: memoryview, problem: str) -> ModelError:
    message = f"the bundle is truncated or damaged: it has {len(data):,} bytes, but {problem}"
    return ModelError("truncated", message, _BUNDLE_AGAIN)

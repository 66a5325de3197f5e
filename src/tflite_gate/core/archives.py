"""Zip archives, such as .npz and .aar, whose few bytes may unpack to any number."""

from __future__ import annotations

from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from tflite_gate.core.units import format_size


def check_unpacking(archive: ZipFile, most_bytes: int) -> None:
    """Raises BadZipFile before anything is unpacked. zipfile holds each member to the size that it claims."""
    members = archive.infolist()
    # zipfile unpacks the other methods whole, however little is asked for.
    if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in members):
        raise BadZipFile("it is compressed with another method than deflate")
    if (size := sum(member.file_size for member in members)) > most_bytes:
        raise BadZipFile(f"it unpacks to {format_size(size)}, and the limit is {format_size(most_bytes)}")

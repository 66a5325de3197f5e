"""Guards against zip archives, such as .npz and .aar, that would unpack to far more than their size."""

from __future__ import annotations

from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from tflite_gate.core.units import format_size


def check_unpacking(archive: ZipFile, most_bytes: int) -> None:
    """Raises BadZipFile if the members claim more than `most_bytes`. zipfile enforces each claim as it unpacks."""
    members = archive.infolist()
    # zipfile unpacks the other methods whole, however little is asked for.
    if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in members):
        raise BadZipFile("it is compressed with another method than deflate")
    if (size := sum(member.file_size for member in members)) > most_bytes:
        raise BadZipFile(f"it unpacks to {format_size(size)}, and the limit is {format_size(most_bytes)}")

"""NumPy's .npz: an array for each input, by name, and perhaps one of labels."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from zipfile import BadZipFile, ZipFile

import numpy as np

from tflite_gate.core.archives import check_unpacking
from tflite_gate.core.units import some
from tflite_gate.data.arrays import Array
from tflite_gate.data.blocks import block_samples
from tflite_gate.data.case import Misfit, Reading, Sample
from tflite_gate.data.files import File
from tflite_gate.data.formats.npy import read_block
from tflite_gate.model.ports import setting_for
from tflite_gate.project.settings import Settings

_LABEL_ARRAYS = ("labels", "label", "targets", "target", "y", "y_test")
# A dataset may be of any size, but no large one packs this well.
_MOST_RATIO, _ALWAYS_UNPACKED_BYTES = 100, 1 << 30


def samples(file: File, reading: Reading) -> Iterator[Sample]:
    with _archive(file.path) as archive, ExitStack() as streams:
        members = {member.removesuffix(".npy"): member for member in archive.namelist()}
        labels = label_array(members, reading) if len(members) > 1 else None
        arrays = [member for name, member in members.items() if name != labels]
        if not len(arrays) == len(reading.ports) == 1:
            arrays = [member for port in reading.ports if (member := setting_for(port, members))]
        if len(arrays) < len(reading.ports):
            wanted = some(port.name for port in reading.ports)
            raise Misfit(f"it holds {some(members) or 'no array'}, but the inputs are {wanted}")
        blocks = [read_block(streams.enter_context(archive.open(member))) for member in arrays]
        label_block = read_block(streams.enter_context(archive.open(members[labels]))) if labels else None
        yield from block_samples(blocks, reading, label_block)


def decode(file: File, settings: Settings) -> dict[str, Array]:
    with _archive(file.path), np.load(file.path) as arrays:
        return dict(arrays)


def label_array(names: Collection[str], reading: Reading) -> str | None:
    configured = reading.settings.labels.array
    others = [name for name in names if not any(port.is_called(name) for port in reading.ports)]
    return next((name for name in ([configured] if configured else _LABEL_ARRAYS) if name in others), None)


@contextmanager
def _archive(path: str) -> Iterator[ZipFile]:
    try:
        with ZipFile(path) as archive:
            check_unpacking(archive, max(_MOST_RATIO * os.path.getsize(path), _ALWAYS_UNPACKED_BYTES))
            yield archive
    except (BadZipFile, RuntimeError) as error:
        raise Misfit(f"cannot read it: {error}") from None

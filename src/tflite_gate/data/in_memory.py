"""Arrays that a Python caller gives. They become files, so that they are read as any sample is."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from tflite_gate.core.errors import GateError
from tflite_gate.project.settings.samples import LabelSettings

_PATHS = (str, os.PathLike)
_LABELS = "labels"


def _is_block(given: Any) -> bool:
    """Tells whether this is an array of any framework, or a mapping from the inputs' names to theirs."""
    return isinstance(given, Mapping) or (hasattr(given, "__array__") and not isinstance(given, str))


def input_sources(given: Any, folder: Path) -> tuple[str, ...]:
    """Returns the paths that were given, or the folder if there were arrays to save in it."""
    return _as_files([given] if isinstance(given, _PATHS) or _is_block(given) else given, folder, has_labels=False)


def dataset_keys(given: Any, folder: Path) -> dict[str, Any]:
    """Returns the settings that name the dataset and its labels."""
    is_one_pair = isinstance(given, tuple) and len(given) == 2 and _is_block(given[0])
    sources = _as_files([given] if isinstance(given, _PATHS) or is_one_pair else given, folder, has_labels=True)
    return {"dataset": sources, "labels": LabelSettings(array=_LABELS) if str(folder) in sources else None}


def _as_files(items: Any, folder: Path, has_labels: bool) -> tuple[str, ...]:
    """Saves one item at a time, so that a dataset need not fit in memory."""
    if items is None or (isinstance(items, (tuple, list)) and not items):
        return ()
    if not isinstance(items, Iterable):
        raise GateError(f"`{folder.name}` takes paths or arrays, not {type(items).__name__}")
    paths = []
    for number, item in enumerate(items):
        if isinstance(item, _PATHS):
            paths.append(str(os.fspath(item)))
            continue
        if has_labels and not (isinstance(item, (tuple, list)) and len(item) == 2):
            raise GateError("`dataset` takes paths, a tuple of inputs and labels, or such tuples one after another")
        values, labels = item if has_labels else (item, None)
        arrays = dict(values) if isinstance(values, Mapping) else {"x": values}
        _save(arrays | ({_LABELS: labels} if has_labels else {}), folder / f"{number}.npz")
    if paths and folder.exists():
        raise GateError(f"`{folder.name}` takes paths or arrays, but not both")
    if not paths and not folder.exists():
        raise GateError(f"`{folder.name}` gave no sample: is it an iterator that was read before?")
    return (str(folder),) if folder.exists() else tuple(paths)


def _save(arrays: dict[str, Any], path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    try:
        converted: dict[str, Any] = {name: np.asarray(values) for name, values in arrays.items()}
        if any(values.dtype.hasobject for values in converted.values()):
            raise ValueError("it holds Python objects")
    except (RuntimeError, TypeError, ValueError) as error:
        raise GateError(f"item {path.stem} of `{path.parent.name}` is not an array of numbers: {error}") from None
    with ZipFile(path, "w") as archive:  # numpy's savez takes an input called `file` for its own argument
        for name, values in converted.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, values)

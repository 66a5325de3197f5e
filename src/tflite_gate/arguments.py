"""Turns the arguments of the Python API into a request. Arrays become files, so they are read as any sample is."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tflite_gate import checks, gate
from tflite_gate.checks import unnamed
from tflite_gate.core.errors import GateError, need_numpy, suggestion
from tflite_gate.core.paths import display_path
from tflite_gate.core.report import Report
from tflite_gate.project.job import Options
from tflite_gate.project.selection import Request
from tflite_gate.project.settings import LabelSettings
from tflite_gate.targets.runtimes import KERNELS, RUNTIMES

_BYTES = (bytes, bytearray, memoryview)
_PATHS = (str, os.PathLike)
_LABELS = "labels"


def model_request(model: Any, name: Any, config: Any, options: Options) -> Request:
    """`model` is paths, or a model's bytes, which stand in for the file at `name`."""
    if isinstance(model, _BYTES):
        return Request(strings(name or ()), optional_path(config), {}, options, content=bytes(model))
    if name:
        raise GateError("`name` is for a model that is given as bytes")
    return Request(strings(model), optional_path(config), {}, options)


def check(request: Request, targets: Any) -> Report:
    plan = gate.Plan((checks.STATIC.replace(run=unnamed.check),), ()) if _is_unnamed(request) else gate.CHECK
    return gate.run(request.replace(overrides={"targets": strings(targets)}), plan)


def simulate(
    request: Request,
    plan: gate.Plan = gate.SIMULATE,
    *,
    runtime: Any = (),
    kernels: str | None = None,
    inputs: Any = (),
    dataset: Any = (),
    metrics: Any = None,
    reference: Any = None,
    layers: bool = False,
) -> Report:
    if _is_unnamed(request):
        plan = gate.Plan((checks.SIMULATION.replace(run=unnamed.simulate),), ())
    with TemporaryDirectory() as folder:
        overrides = {
            "runtime": tuple(one_of("runtime", name, RUNTIMES) for name in strings(runtime)),
            "kernels": kernels and one_of("kernels", kernels, KERNELS),
            "inputs": _inputs(inputs, Path(folder, "inputs")),
            **_dataset(dataset, Path(folder, "dataset")),
            "metrics": metrics and _metrics(metrics),
            "reference": _reference(reference, Path(folder, "reference.tflite")),
            "layers": layers,
        }
        report = gate.run(request.replace(overrides=overrides), plan)
    for model in report.models:
        model.error = model.error and model.error.replace(display_path(folder) + "/", "")
    return report


def strings(given: Any) -> tuple[str, ...]:
    return tuple(os.fspath(item) for item in ([given] if isinstance(given, _PATHS) else given))


def optional_path(path: Any) -> str | None:
    return None if path is None else str(os.fspath(path))


def one_of(noun: str, name: str, choices: tuple[str, ...]) -> str:
    if name not in choices:
        raise GateError(f"unknown {noun} '{name}'; {suggestion(name, list(choices))}")
    return name


def _is_unnamed(request: Request) -> bool:
    return request.content is not None and not request.paths


def _is_block(given: Any) -> bool:
    """Tells whether this is an array of any framework, or a mapping from the inputs' names to theirs."""
    return isinstance(given, Mapping) or (hasattr(given, "__array__") and not isinstance(given, str))


def _inputs(given: Any, folder: Path) -> tuple[str, ...]:
    return _as_files([given] if isinstance(given, _PATHS) or _is_block(given) else given, folder, has_labels=False)


def _dataset(given: Any, folder: Path) -> dict[str, Any]:
    is_one_pair = isinstance(given, tuple) and len(given) == 2 and _is_block(given[0])
    sources = _as_files([given] if isinstance(given, _PATHS) or is_one_pair else given, folder, has_labels=True)
    return {"dataset": sources, "labels": LabelSettings(array=_LABELS) if str(folder) in sources else None}


def _as_files(items: Iterable[Any], folder: Path, has_labels: bool) -> tuple[str, ...]:
    """Saves one item at a time, so that a dataset need not fit in memory."""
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
    return (str(folder),) if folder.exists() else tuple(paths)


def _save(arrays: dict[str, Any], path: Path) -> None:
    need_numpy("running a model")
    import numpy as np

    path.parent.mkdir(exist_ok=True)
    try:
        converted: dict[str, Any] = {name: np.asarray(values) for name, values in arrays.items()}
        if any(values.dtype.hasobject for values in converted.values()):
            raise ValueError("it holds Python objects")
    except (RuntimeError, TypeError, ValueError) as error:
        raise GateError(f"item {path.stem} of `{path.parent.name}` is not an array of numbers: {error}") from None
    np.savez(path, **converted)


def _reference(given: Any, path: Path) -> str | None:
    if not isinstance(given, _BYTES):
        return optional_path(given)
    path.write_bytes(given)
    return str(path)


def _metrics(given: Any) -> object:
    """Reads the value as the config's `metrics` is read."""
    from tflite_gate.project.loader import parse_project

    try:
        text = json.dumps({"defaults": {"metrics": given}})
    except TypeError as error:
        raise GateError(
            f"`metrics` takes what the config's key does, and a function as 'module:name': {error}"
        ) from None
    return parse_project(text.encode(), "metrics", "`metrics`", checks.all_rules).settings("metrics").metrics

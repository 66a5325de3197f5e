"""Turns the arguments of the Python API into a request. `check` loads as little here as the commit hook does."""

from __future__ import annotations

import os

from tflite_gate import checks, gate
from tflite_gate.checks import unnamed
from tflite_gate.core.errors import GateError, need_numpy, suggestion
from tflite_gate.core.paths import display_path
from tflite_gate.core.report import Report
from tflite_gate.project.job import Options
from tflite_gate.project.selection import Request
from tflite_gate.targets.runtimes import KERNELS, RUNTIMES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path
    from typing import Any

BYTES = (bytes, bytearray, memoryview)


def model_request(model: Any, name: Any, config: Any, options: Options) -> Request:
    """`model` is paths, or a model's bytes, which stand in for the file at `name`."""
    if isinstance(model, BYTES):
        return Request((_path(name),) if name else (), optional_path(config), {}, options, content=bytes(model))
    if name:
        raise GateError("`name` is for a model that is given as bytes")
    return Request(strings(model), optional_path(config), {}, options)


def check(request: Request, targets: Any, settings: Any) -> Report:
    plan = gate.Plan((checks.STATIC.replace(run=unnamed.check),), ()) if _is_unnamed(request) else gate.CHECK
    return gate.run(request.replace(overrides={"targets": strings(targets)}, settings=_settings(settings)), plan)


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
    settings: Any = None,
) -> Report:
    need_numpy("running a model")
    from pathlib import Path
    from tempfile import TemporaryDirectory

    from tflite_gate.data.in_memory import dataset_keys, input_sources

    if _is_unnamed(request):
        plan = gate.Plan((checks.SIMULATION.replace(run=unnamed.simulate),), ())
    with TemporaryDirectory() as folder:
        overrides = {
            "runtime": tuple(one_of("runtime", name, RUNTIMES) for name in strings(runtime)),
            "kernels": kernels and one_of("kernels", kernels, KERNELS),
            "inputs": input_sources(inputs, Path(folder, "inputs")),
            **dataset_keys(dataset, Path(folder, "dataset")),
            "metrics": metrics and _settings({"metrics": metrics}, "metrics")["metrics"],
            "reference": _reference(reference, Path(folder, "reference.tflite")),
            "layers": layers,
        }
        report = gate.run(request.replace(overrides=overrides, settings=_settings(settings)), plan)
    for model in report.models:
        model.error = model.error and model.error.replace(display_path(folder) + "/", "")
    return report


def strings(given: Any) -> tuple[str, ...]:
    is_many = hasattr(given, "__iter__") and not isinstance(given, (str, *BYTES))
    return tuple(map(_path, given if is_many else [given]))


def _path(given: Any) -> str:
    if not isinstance(given, (str, os.PathLike)):
        raise GateError(
            f"a path or a name must be text, not {type(given).__name__}; a model may also be one bytes object"
        )
    return str(os.fspath(given))


def optional_path(path: Any) -> str | None:
    return None if path is None else _path(path)


def one_of(noun: str, name: str, choices: tuple[str, ...]) -> str:
    if name not in choices:
        raise GateError(f"unknown {noun} '{name}'; {suggestion(name, list(choices))}")
    return name


def _is_unnamed(request: Request) -> bool:
    return request.content is not None and not request.paths


def _reference(given: Any, path: Path) -> str | None:
    if not isinstance(given, BYTES):
        return optional_path(given)
    path.write_bytes(given)
    return str(path)


def _settings(given: Any, argument: str = "settings") -> dict[str, Any]:
    """Reads the keys as a config in the working directory would have its `defaults` read."""
    if not given:
        return {}
    import json

    from tflite_gate.project.loader import parse_project

    try:
        text = json.dumps({"defaults": given}, default=os.fspath, ensure_ascii=False)
    except TypeError as error:
        raise GateError(f"`{argument}` takes what the config does, and a function as 'module:name': {error}") from None
    read = parse_project(text.encode(), argument, f"`{argument}`", checks.all_rules).settings(argument)
    return {key: getattr(read, key) for key in given}

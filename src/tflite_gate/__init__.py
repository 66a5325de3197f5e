"""A quality gate for TensorFlow Lite and LiteRT models.

Each function imports the gate when it is called, so that an app that only wants `fallback` does not load it.
"""

from __future__ import annotations

import os

from tflite_gate.core.errors import GateError, suggestion
from tflite_gate.core.findings import Finding
from tflite_gate.core.report import ModelReport, Report
from tflite_gate.core.version import __version__

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    Path = str | os.PathLike[str]
    Paths = Path | Iterable[Path]

__all__ = ["Finding", "GateError", "ModelReport", "Report", "__version__", "check", "simulate", "try_on_device"]


def check(
    paths: Paths = (), *, targets: str | Iterable[str] = (), config: Path | None = None, strict: bool = False
) -> Report:
    """Run the static tier, as `tflite-gate check` does.

    With no paths it takes the config's models. Raises GateError on a bad config or argument.
    """
    from tflite_gate import gate
    from tflite_gate.project.job import Options
    from tflite_gate.project.selection import Request

    request = Request(_strings(paths), _string(config), {"targets": _strings(targets)}, Options(strict))
    return gate.run(request, gate.CHECK)


def simulate(
    paths: Paths = (),
    *,
    runtime: str | Iterable[str] = (),
    kernels: str | None = None,
    inputs: Paths = (),
    reference: Path | None = None,
    layers: bool = False,
    config: Path | None = None,
    strict: bool = False,
    jobs: int | None = None,
) -> Report:
    """Run the simulation tier, as `tflite-gate simulate` does. It never writes a golden.

    With no paths it takes the config's models, `jobs` of them at a time, or as many as there are cores.
    Raises GateError on a bad config or argument.
    """
    from tflite_gate import gate
    from tflite_gate.project.job import Options
    from tflite_gate.project.selection import Request
    from tflite_gate.targets.runtimes import KERNELS, RUNTIMES

    overrides = {
        "runtime": tuple(_one_of("runtime", name, RUNTIMES) for name in _strings(runtime)),
        "kernels": kernels and _one_of("kernels", kernels, KERNELS),
        "inputs": _strings(inputs),
        "reference": _string(reference),
        "layers": layers,
    }
    return gate.run(Request(_strings(paths), _string(config), overrides, Options(strict), workers=jobs), gate.SIMULATE)


def try_on_device(
    paths: Paths = (),
    *,
    devices: str | Iterable[str] = (),
    delegates: str | Iterable[str] = (),
    inputs: Paths = (),
    base: str | None = None,
    perfetto: bool = False,
    artifacts: Path | None = None,
    config: Path | None = None,
    strict: bool = False,
) -> Report:
    """Run the device tier, as `tflite-gate device` does. It never writes a golden.

    With no paths it takes the config's models. Raises GateError on a bad config or argument.
    """
    from tflite_gate import gate
    from tflite_gate.project.job import Options
    from tflite_gate.project.selection import Request
    from tflite_gate.project.settings import DELEGATES

    chosen = tuple(_one_of("delegate", name, DELEGATES) for name in _strings(delegates))
    overrides = {"inputs": _strings(inputs), "artifacts": artifacts and os.path.abspath(artifacts)}
    options = Options(strict, _strings(devices), chosen, perfetto)
    return gate.run(Request(_strings(paths), _string(config), overrides, options, base=base or None), gate.DEVICE)


def _string(path: Path | None) -> str | None:
    return None if path is None else os.fspath(path)


def _strings(given: Paths) -> tuple[str, ...]:
    return tuple(os.fspath(item) for item in ([given] if isinstance(given, (str, os.PathLike)) else given))


def _one_of(noun: str, name: str, choices: tuple[str, ...]) -> str:
    if name not in choices:
        raise GateError(f"unknown {noun} '{name}'; {suggestion(name, list(choices))}")
    return name

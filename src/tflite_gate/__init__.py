"""A quality gate for TensorFlow Lite and LiteRT models.

Each function imports the gate when it is called, so that an app that only wants `fallback` does not load it.
"""

from __future__ import annotations

import os

from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Finding
from tflite_gate.core.report import ModelReport, Report
from tflite_gate.core.version import __version__

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from numpy.typing import ArrayLike

    Path = str | os.PathLike[str]
    Paths = Path | Iterable[Path]
    Bytes = bytes | bytearray | memoryview
    Arrays = ArrayLike | Mapping[str, ArrayLike]

__all__ = [
    "Finding",
    "GateError",
    "ModelReport",
    "Report",
    "__version__",
    "as_text",
    "check",
    "simulate",
    "try_on_device",
]


def check(
    paths: Paths | Bytes = (),
    *,
    name: Path | None = None,
    targets: str | Iterable[str] = (),
    settings: Mapping[str, object] | None = None,
    config: Path | None = None,
    strict: bool = False,
) -> Report:
    """Run the static tier, as `tflite-gate check` does.

    With no paths it takes the config's models. A model's bytes get the settings and the golden of the file at `name`.
    `settings` replace keys of the config. Raises GateError on a bad config or argument.
    """
    from tflite_gate import arguments
    from tflite_gate.project.job import Options

    return arguments.check(arguments.model_request(paths, name, config, Options(strict)), targets, settings)


def simulate(
    paths: Paths | Bytes = (),
    *,
    name: Path | None = None,
    runtime: str | Iterable[str] = (),
    kernels: str | None = None,
    inputs: Paths | Arrays | Iterable[Arrays] = (),
    dataset: Paths | tuple[Arrays, ArrayLike] | Iterable[tuple[Arrays, ArrayLike]] = (),
    metrics: str | Iterable[str] | Mapping[str, Mapping[str, object]] | None = None,
    reference: Path | Bytes | None = None,
    layers: bool = False,
    settings: Mapping[str, object] | None = None,
    config: Path | None = None,
    strict: bool = False,
    jobs: int | None = None,
) -> Report:
    """Run the simulation tier, as `tflite-gate simulate` does. It never writes a golden.

    With no paths it takes the config's models, `jobs` of them at a time, or as many as there are cores. A model's
    bytes get the settings and the golden of the file at `name`. With no name, a limit in `metrics` must judge them.
    `settings` replace keys of the config. Raises GateError on a bad config or argument.
    """
    from tflite_gate import arguments
    from tflite_gate.project.job import Options

    request = arguments.model_request(paths, name, config, Options(strict)).replace(workers=jobs)
    return arguments.simulate(
        request,
        runtime=runtime,
        kernels=kernels,
        inputs=inputs,
        dataset=dataset,
        metrics=metrics,
        reference=reference,
        layers=layers,
        settings=settings,
    )


def try_on_device(
    paths: Paths = (),
    *,
    devices: str | Iterable[str] = (),
    delegates: str | Iterable[str] = (),
    inputs: Paths = (),
    base: str | None = None,
    perfetto: bool = False,
    profile: bool = False,
    artifacts: Path | None = None,
    config: Path | None = None,
    strict: bool = False,
) -> Report:
    """Run the device tier, as `tflite-gate device` does. It never writes a golden.

    With no paths it takes the config's models. Raises GateError on a bad config or argument.
    """
    from tflite_gate import gate
    from tflite_gate.arguments import one_of, optional_path, strings
    from tflite_gate.project.job import Options
    from tflite_gate.project.selection import Request
    from tflite_gate.project.settings.device import DELEGATES

    chosen = tuple(one_of("delegate", name, DELEGATES) for name in strings(delegates))
    overrides = {"inputs": strings(inputs), "artifacts": artifacts and os.path.abspath(artifacts)}
    options = Options(strict, strings(devices), chosen, perfetto, profile=profile)
    return gate.run(Request(strings(paths), optional_path(config), overrides, options, base=base or None), gate.DEVICE)


def as_text(report: Report) -> str:
    """Return what the command line prints for the report."""
    from tflite_gate.reports.text import render

    return render(report, colour=False)

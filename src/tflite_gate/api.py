"""The gate as functions. The command line calls these too."""

from __future__ import annotations

import os

from tflite_gate.checks.static import check_model
from tflite_gate.core.errors import GateError, suggestion
from tflite_gate.funnel import run_scope
from tflite_gate.project.selection import Scope, select
from tflite_gate.project.settings import NamedPath
from tflite_gate.targets.runtimes import KERNELS, RUNTIMES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from tflite_gate.core.report import Report
    from tflite_gate.project.selection import Job

    Path = str | os.PathLike[str]
    Paths = Path | Iterable[Path]


def check(
    paths: Paths = (), *, targets: str | Iterable[str] = (), config: Path | None = None, strict: bool = False
) -> Report:
    """Run the static tier, as `tflite-gate check` does.

    With no paths it takes the config's models. Raises GateError on a bad config or argument.
    """
    return run_scope(Scope.of(select_jobs(paths, config, targets=targets)), {"static": check_model}, strict)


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
) -> Report:
    """Run the simulation tier, as `tflite-gate simulate` does. It never writes a golden.

    With no paths it takes the config's models. Raises GateError on a bad config or argument.
    """
    from tflite_gate.flows import simulate_jobs

    jobs = select_jobs(
        paths, config, runtime=runtime, kernels=kernels, inputs=inputs, reference=reference, layers=layers
    )
    return simulate_jobs(Scope.of(jobs), strict)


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
    from tflite_gate.flows import device_jobs
    from tflite_gate.project.settings import DELEGATES, DeviceChoice

    chosen = tuple(_one_of("delegate", name, DELEGATES) for name in _strings(delegates))
    jobs = select_jobs(paths, config, inputs=inputs, artifacts=artifacts)
    return device_jobs(Scope.of(jobs), strict, DeviceChoice(_strings(devices), chosen, base, perfetto))


def select_jobs(
    paths: Paths,
    config: Path | None,
    *,
    targets: str | Iterable[str] = (),
    runtime: str | Iterable[str] = (),
    kernels: str | None = None,
    inputs: Paths = (),
    reference: Path | None = None,
    layers: bool = False,
    artifacts: Path | None = None,
) -> list[Job]:
    """The models to judge, with the arguments laid over their settings."""
    return select(
        _strings(paths),
        None if config is None else os.fspath(config),
        targets=_strings(targets),
        runtime=tuple(_one_of("runtime", name, RUNTIMES) for name in _strings(runtime)),
        kernels=kernels and _one_of("kernels", kernels, KERNELS),
        inputs=tuple(NamedPath(os.path.abspath(path)) for path in _strings(inputs)),
        reference=reference and NamedPath(os.path.abspath(reference)),
        layers=layers,
        artifacts=artifacts and os.path.abspath(artifacts),
    )


def _strings(given: Paths) -> tuple[str, ...]:
    return tuple(os.fspath(item) for item in ([given] if isinstance(given, (str, os.PathLike)) else given))


def _one_of(noun: str, name: str, choices: tuple[str, ...]) -> str:
    if name not in choices:
        raise GateError(f"unknown {noun} '{name}'; {suggestion(name, list(choices))}")
    return name

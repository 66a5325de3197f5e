"""The two sides that `locate` compares, on the host or on a device."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from tflite_gate.checks.device.coverage import require_delegation
from tflite_gate.checks.hosts import runnable
from tflite_gate.checks.layers.divergence import Side, compare_sides
from tflite_gate.checks.trial import without_checkpoint_operators
from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Result
from tflite_gate.model.files import read_model
from tflite_gate.model.graph import Model
from tflite_gate.project.job import Job
from tflite_gate.project.settings import Settings, device_settings
from tflite_gate.runners.host import Host, HostRuntime, choose_hosts, host_for
from tflite_gate.runners.native import NativeRuntime
from tflite_gate.runners.native.installed import open_device
from tflite_gate.runners.runner import RuntimeFailure
from tflite_gate.targets.runtimes import PACKAGES


@dataclass(frozen=True)
class Sides:
    """As the user gave them: `other` is a second model, and each option was given up to twice."""

    other: str | None
    runtimes: Sequence[str]
    kernels: Sequence[str]

    def hosts(self, settings: Settings) -> list[Host]:
        kernels = self.kernels if self.other or self.runtimes or self.kernels else ["reference"]
        runtimes = [runtime or "litert" for runtime in self._both("--runtime", self.runtimes)]
        hosts = []
        for runtime, wanted in zip(runtimes, self._both("--kernels", kernels), strict=True):
            if wanted and wanted not in PACKAGES[runtime].kernels:
                raise GateError(f"{runtime} has no {wanted} kernels")
            hosts.append(host_for(runtime, settings.replace(kernels=wanted), runtimes))
        return hosts

    def _both(self, option: str, given: Sequence[str]) -> Sequence[str | None]:
        if len(given) > 2:
            raise GateError(f"{option} is given {len(given)} times, and there are two sides")
        if len(given) == 1:
            return [given[0] if self.other else None, given[0]]
        return given or [None, None]


def locate(job: Job, sides: Sides) -> Iterator[Result]:
    settings = job.settings
    first = runnable(job.model, settings)
    second = runnable(read_model(sides.other, sides.other), settings) if sides.other else first
    hosts = sides.hosts(settings)
    if not sides.other and hosts[0] == hosts[1]:
        raise GateError(f"both sides are {hosts[0].environment}; give another --runtime, --kernels or model")
    paths = [f"{path} on " if sides.other else "" for path in (job.name, sides.other)]
    with ExitStack() as stack:
        opened = [
            Side(f"{path}{host.environment}", model, stack.enter_context(HostRuntime(host, settings)))
            for path, model, host in zip(paths, (first, second), hosts, strict=True)
        ]
        try:
            yield from compare_sides(job, *opened)
        except RuntimeFailure as failure:
            yield failure.finding


class _Delegated(NativeRuntime):
    """A delegate that took nothing would agree with the CPU, and that would say nothing of it."""

    def load(self, model: Model, path: str | None = None) -> None:
        super().load(model, path)
        require_delegation(self)


def locate_on_device(job: Job, sides: Sides, device: str, delegates: Sequence[str]) -> Iterator[Result]:
    """The first side is the host, unless there are two models or two delegates."""
    settings, own = job.settings, device_settings(job.settings)
    delegates = delegates or own.delegates[:1]
    is_against_host = not sides.other and len(delegates) == 1
    _check_options(sides, delegates, is_against_host)
    first = without_checkpoint_operators(job.model)
    second = without_checkpoint_operators(read_model(sides.other, sides.other)) if sides.other else first
    labels = [f"{path} with " if sides.other else "" for path in (job.name, sides.other)]
    with ExitStack() as stack:
        installed = stack.enter_context(open_device(device, own))

        def on_device(label: str, model: Model, delegate: str) -> Side:
            runtime = _Delegated(installed, delegate, settings)
            return Side(f"{label}{runtime}", model, runtime)

        if is_against_host:
            host = _host(sides, settings)
            left = Side(host.environment, first, stack.enter_context(HostRuntime(host, settings)))
        else:
            left = on_device(labels[0], first, delegates[0])
        try:
            yield from compare_sides(job, left, on_device(labels[1], second, delegates[-1]))
        except RuntimeFailure as failure:
            yield failure.finding


def _check_options(sides: Sides, delegates: Sequence[str], is_against_host: bool) -> None:
    if len(delegates) > 2:
        raise GateError(f"--delegate is given {len(delegates)} times, and there are two sides")
    if not sides.other and len(set(delegates)) < len(delegates):
        raise GateError(f"both sides are {delegates[0]}; give another --delegate or model")
    for option, given in (("--runtime", sides.runtimes), ("--kernels", sides.kernels)):
        if len(given) > is_against_host:
            on_device = "one side is" if is_against_host else "both sides are"
            raise GateError(f"{option} names a side on the host, and {on_device} on the device")


def _host(sides: Sides, settings: Settings) -> Host:
    chosen = settings.replace(runtime=tuple(sides.runtimes) or ("litert",), kernels=next(iter(sides.kernels), None))
    return choose_hosts(chosen, ())[0]

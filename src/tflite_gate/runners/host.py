"""The runtimes that run on this machine."""

from __future__ import annotations

import os
import platform
import re
import sys
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Location
from tflite_gate.core.paths import work_tree_path
from tflite_gate.core.records import plain
from tflite_gate.data.arrays import Array
from tflite_gate.model.graph import Model
from tflite_gate.model.ports import is_stateful
from tflite_gate.project.settings import Settings
from tflite_gate.runners.devices import Fingerprint, abi_of, machine
from tflite_gate.runners.failures import RUNTIME_CRASH, refusal, runtime_words
from tflite_gate.runners.process import Child, ChildLost, start_child
from tflite_gate.runners.runner import Call, Loaded, Reply, Runner, RuntimeFailure, has_fixed_shapes
from tflite_gate.targets.runtimes import GPU, LEGACY_PACKAGE, LITERT_PACKAGE, PACKAGES, Package
from tflite_gate.targets.target import Target

_START_SECONDS = 120
_MOST_QUEUED = 16
_HEADER_BYTES = 4096
# Room for any model's plan. Pages that are never touched cost nothing.
_LEAST_FREE_ARENA = 16 << 20
_Self = TypeVar("_Self", bound="HostRunner")


@dataclass(frozen=True)
class Host:
    """A runtime's package, its kernels, and the Python that has the package."""

    package: Package = LITERT_PACKAGE
    kernels: str = "xnnpack"
    python: str = sys.executable

    @property
    def environment(self) -> str:
        """The name of the goldens that hold for it. Only XNNPACK computes the same on x86 and on ARM."""
        return f"{self.package}-{self.kernels}" + ("" if self.kernels == "xnnpack" else f"-{machine()}")


class HostRunner(Runner):
    """Runs models in one child process, which lives as long as the `with` block."""

    # The module under runners/child/, if it is not the package's own.
    engine: str | None = None

    def __init__(self, host: Host, settings: Settings) -> None:
        self.id, self.runtime = host.package.name, host.package.runtime
        self.fingerprint = Fingerprint(machine(), platform.system().lower(), abi_of(machine()))
        self.unapplied_limits: dict[str, str] = {}
        self._host = host
        self._settings = settings
        self._waiting: deque[Call] = deque()
        self._log_span: tuple[int, int | None] = (0, 0)

    def __enter__(self: _Self) -> _Self:
        self._open()
        return self

    def __exit__(self, *exception: object) -> None:
        self._child.close()

    @contextmanager
    def switched_to(self, host: Host, settings: Settings) -> Iterator[HostRunner]:
        """Lends the process to other kernels of its package. If they crash or hang it, a new one takes its place."""
        own = self._host, self._settings
        self._host, self._settings = host, settings
        try:
            yield self
        except RuntimeFailure as failure:
            if failure.finding.rule == RUNTIME_CRASH.id:
                self._host, self._settings = own
                self._restart()
            raise
        finally:
            self._host, self._settings = own

    def load(
        self, model: Model, path: str | None = None, *, threads: int | None = None, arena: int | None = None
    ) -> Loaded:
        self._drop_unread()
        request = self._load_request(model, path, threads, arena)
        self._send(request, [] if path else [np.frombuffer(model.data, np.uint8)])
        fields, _ = self._receive(None)
        if fields.get("kind") == "LibraryError":
            raise GateError(fields["error"])
        if "error" in fields:
            words = runtime_words(fields["error"], self._printed())
            raise RuntimeFailure(
                refusal(f"{self} refuses the model", words, model, self._settings, runtime=self.runtime)
            )
        total = re.search(r"Arena allocation total (\d+)", self._printed())
        return Loaded(model, arena_bytes=int(total[1]) if total else None)

    def run(self, calls: Iterable[Call]) -> Iterator[Reply]:
        # Calls queue up in the pipe, so that the child never waits while the caller makes the next.
        self._drop_unread()
        waiting = self._waiting
        largest = 0
        for call in calls:
            replies = []
            largest = max(largest, _HEADER_BYTES + sum(values.nbytes for values in call.inputs))
            room = min(self._child.backlog_bytes // largest, _MOST_QUEUED)
            # A request that blocked while the child was blocked on its reply would hang them both.
            if len(waiting) >= room:
                while len(waiting) > room // 2:  # by half, so that the next calls go out together
                    replies.append(self._reply(waiting.popleft()))
            self._send(run_request(call), call.inputs)
            waiting.append(call)
            yield from replies
        while waiting:
            yield self._reply(waiting.popleft())

    def peak_memory(self) -> int | None:
        self._send({"do": "peak_memory"}, [])
        peak: int | None = self._receive(None)[0].get("bytes")
        return peak

    def __str__(self) -> str:
        return f"{self.id} {self.version}"

    @property
    def title(self) -> str:
        return f"the {self.id} runtime"

    @property
    def host(self) -> Host:
        return self._host

    @property
    def environment(self) -> str:
        return self._host.environment

    def facts(self) -> dict[str, str]:
        return {"runtime": self.id, "kernels": self._host.kernels, **self.software(), "processor": self._processor}

    def _load_request(self, model: Model, path: str | None, threads: int | None, arena: int | None) -> dict[str, Any]:
        return {
            "do": "load",
            "path": path,
            "kernels": self._host.kernels,
            "threads": threads or 1,
            "arena": arena or _LEAST_FREE_ARENA + 4 * sum(tensor.nbytes for _, tensor in model.tensors()),
            "stateful": is_stateful(model),
            "fixed_shapes": has_fixed_shapes(model, self._settings),
            "libraries": plain(self._settings.operator_libraries),
            "delegates": plain(self._settings.delegate_libraries) if self.runtime.has_delegates else [],
        }

    def _start_child(self) -> Child:
        return start_child(self._host.python)

    def _open(self) -> None:
        self._child = self._start_child()
        try:
            self._start()
        except BaseException:
            self._child.close()
            raise

    def _restart(self) -> None:
        self._waiting.clear()
        self._child.close()
        self._open()

    def _start(self) -> None:
        request = {
            "do": "start",
            "engine": self.engine or self._host.package.engine,
            "package": self._host.package.module,
            "memory_limit": self._settings.memory_limit,
            "pressure": self._settings.memory_pressure,
        }
        try:
            self._child.send(request, [], _START_SECONDS)
            fields, _ = self._child.receive(_START_SECONDS)
        except ChildLost as lost:
            fields = {"error": self._child.log().strip().rpartition("\n")[2] or str(lost)}
        if "error" in fields:
            raise GateError(
                f"{self.title} is not installed or does not work in {self._host.python} "
                f"({fields['error']}); to get it: {self._host.package.how_to_get}"
            )
        self._log_span = (0, fields["log_end"])
        self.version, self.unapplied_limits = fields["version"], fields["unapplied"]
        self._processor = machine(fields["processor"])

    def _drop_unread(self) -> None:
        """Discards the replies of a run that its caller gave up."""
        while self._waiting:
            self._receive(self._waiting.popleft())

    def _reply(self, call: Call) -> Reply:
        fields, outputs = self._receive(call)
        return Reply(outputs, runtime_words(fields["error"], self._printed()) if "error" in fields else None)

    def _send(self, request: dict[str, Any], arrays: list[Array]) -> None:
        self._child.send(request, arrays, self._settings.timeout)

    def _receive(self, call: Call | None) -> tuple[dict[str, Any], list[Array]]:
        try:
            fields, arrays = self._child.receive(self._settings.timeout)
        except ChildLost as lost:
            self._log_span = (self._log_span[1] or 0, None)
            raise self._crash(lost, call) from None
        self._log_span = (self._log_span[1] or 0, fields["log_end"])
        return fields, arrays

    def _printed(self) -> str:
        """Returns what the child printed before its last reply, or before it ended."""
        return self._child.log(*self._log_span)

    def _crash(self, lost: ChildLost, call: Call | None) -> Exception:
        when = f"on case '{call.name}'" if call else "while loading the model"
        if lost.timed_out:
            message = f"{self} gave no answer within {self._settings.timeout:g} s {when}"
            fix = "Look for a loop that never ends; if the model is just slow, raise `timeout`."
        else:
            words = runtime_words("", self._printed())
            message = f"{self} crashed ({lost}) {when}" + (f": {words}" if words else "")
            fix = "Run `tflite-gate check` to find the operator; such aborts mostly come from quantization parameters."
            if self._settings.memory_limit:
                fix = f"The model may need more than `memory_limit`: raise it or shrink the model. Else: {fix}"
        return RuntimeFailure(RUNTIME_CRASH.finding(message, fix, Location(case=call.name if call else None)))


def run_request(call: Call) -> dict[str, Any]:
    entry = call.entry
    return {
        "do": "run",
        "continues": call.continues,
        "signature": entry.key,
        "subgraph": entry.subgraph,
        "inputs": [port.tensor for port in entry.inputs],
        "outputs": [port.tensor for port in entry.outputs],
        "input_names": [port.name for port in entry.inputs],
        "output_names": [port.name for port in entry.outputs],
    }


def choose_hosts(settings: Settings, targets: Sequence[Target]) -> list[Host]:
    """Returns the runtimes that the settings name, or else the targets', each with the kernels that a target runs.

    These are CPUs. `kernels: gpu` only asks that one of them have a GPU.
    """
    named = [PACKAGES[name] for name in settings.runtime or ()]
    packages = list(dict.fromkeys(named or (target.package for target in targets)))
    # A target that pins a release gets the GPU of the installed one, but a package that the user names must have it.
    has_gpu = LITERT_PACKAGE in named if named else any(package.runtime.has_delegates for package in packages)
    if settings.kernels == GPU and has_gpu:
        settings = settings.replace(kernels=None)
    if settings.kernels and not any(settings.kernels in package.kernels for package in packages):
        raise GateError(f"{packages[0]} has no {settings.kernels} kernels, only {', '.join(packages[0].kernels)}")
    hosts = (
        host_for(package, settings.replace(kernels=settings.kernels or kernels), packages)
        for package in packages
        for kernels in [_kernels_of(target) for target in _simulated_by(package, targets)] or package.kernels[:1]
    )
    return list(dict.fromkeys(hosts))


def targets_of(host: Host, targets: Sequence[Target]) -> list[Target]:
    """Returns the targets that a host stands for."""
    own = _simulated_by(host.package, targets)
    return [target for target in own if _kernels_of(target) == host.kernels] or own


def _simulated_by(package: Package, targets: Sequence[Target]) -> list[Target]:
    """A package that no target asks for was named by the user, in the place of its runtime's other package."""
    own = [target for target in targets if target.package is package]
    return own or [target for target in targets if target.runtime is package.runtime]


def _kernels_of(target: Target) -> str:
    return "builtin" if target.has_xnnpack is False and target.runtime.has_delegates else target.package.kernels[0]


def host_for(package: Package, settings: Settings, among: Collection[Package]) -> Host:
    """`among` are all the packages of the run, which decide whom a single `runtime_python` is for."""
    pythons = settings.runtime_python
    if legacy := os.environ.get("TFLITE_GATE_IMAGE_LEGACY_PYTHON"):
        # The gate's image brings its own runtimes, and a config's Pythons are those of the machine outside.
        pythons = {LEGACY_PACKAGE.name: legacy}
    if isinstance(pythons, str):
        # Among several runtimes, tflite-runtime is the one that needs an environment of its own.
        pythons = {it.name: pythons for it in ([LEGACY_PACKAGE] if LEGACY_PACKAGE in among else among)}
    kernels = settings.kernels if settings.kernels and settings.kernels in package.kernels else package.kernels[0]
    return Host(package, kernels, work_tree_path(pythons.get(package.name, sys.executable)))

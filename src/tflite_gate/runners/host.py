"""The runtimes that run on this machine."""

from __future__ import annotations

import os
import platform
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Finding, Location
from tflite_gate.core.paths import work_tree_path
from tflite_gate.core.records import plain
from tflite_gate.data.arrays import Array
from tflite_gate.model.graph import Model
from tflite_gate.model.ports import Entry, entries, is_stateful
from tflite_gate.project.settings import Settings
from tflite_gate.runners.failures import RUNTIME_CRASH, RUNTIME_VERSION, refusal, runtime_words
from tflite_gate.runners.process import ChildLost, start_child
from tflite_gate.runners.runner import Call, Reply, RuntimeFailure
from tflite_gate.targets.runtimes import PACKAGES
from tflite_gate.targets.target import Target

_START_SECONDS = 120
_MOST_QUEUED = 16
_HEADER_BYTES = 4096
_MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}
# Room for any model's plan. Pages that are never touched cost nothing.
_LEAST_FREE_ARENA = 16 << 20


@dataclass(frozen=True)
class Host:
    """A choice of runtime and kernels, and the Python that has them."""

    runtime: str = "litert"
    kernels: str = "xnnpack"
    python: str = sys.executable

    @property
    def environment(self) -> str:
        """What a golden is valid for. Only XNNPACK computes the same on x86 and on ARM."""
        return f"{self.runtime}-{self.kernels}" + ("" if self.kernels == "xnnpack" else f"-{machine()}")

    def entries(self, model: Model) -> list[Entry]:
        """TFLite Micro has no signatures, and runs the main graph alone."""
        if self.runtime != "tflm":
            return entries(model)
        main = [entry for entry in entries(model) if entry.subgraph == 0]
        return main[:1] or entries(model.replace(signatures=[]))


def machine() -> str:
    name = platform.machine().lower()
    return _MACHINES.get(name, name)


class HostRuntime:
    """A context manager around one child process, which holds one model at a time."""

    def __init__(self, host: Host, settings: Settings) -> None:
        self.host = host
        self._settings = settings
        self._package = PACKAGES[host.runtime]
        self.version = ""
        self.unapplied_limits: dict[str, str] = {}
        self.measured_arena: int | None = None
        self._waiting: deque[Call] = deque()
        self._log_span: tuple[int, int | None] = (0, 0)

    def __enter__(self) -> HostRuntime:
        self._child = start_child(self.host.python)
        try:
            self._start()
        except BaseException:
            self._child.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._child.close()

    def load(self, model: Model, path: str | None = None, *, threads: int = 1, arena: int | None = None) -> None:
        """`path` is a file with the same bytes, which saves sending them."""
        self._drop_unread()
        ports = [port for entry in entries(model) for port in entry.inputs]
        has_open_shapes = self._settings.input_shapes or any(-1 in port.shape_signature[1:] for port in ports)
        request = {
            "do": "load",
            "path": path,
            "kernels": self.host.kernels,
            "threads": threads,
            "arena": arena or _LEAST_FREE_ARENA + 4 * sum(tensor.nbytes for _, tensor in model.tensors()),
            "stateful": is_stateful(model),
            "fixed_shapes": not has_open_shapes,
            "libraries": plain(self._settings.operator_libraries),
            "delegates": plain(self._settings.delegate_libraries) if self.host.runtime != "tflm" else [],
        }
        self._send(request, [] if path else [np.frombuffer(model.data, np.uint8)])
        fields, _ = self._receive(None)
        if fields.get("kind") == "LibraryError":
            raise GateError(fields["error"])
        if "error" in fields:
            words = runtime_words(fields["error"], self._printed())
            raise RuntimeFailure(refusal(f"{self} refuses the model", words, model, self._settings))
        if total := re.search(r"Arena allocation total (\d+)", self._printed()):
            self.measured_arena = int(total[1])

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
            self._send(_request(call), call.inputs)
            waiting.append(call)
            yield from replies
        while waiting:
            yield self._reply(waiting.popleft())

    def peak_memory(self) -> int | None:
        """The most that the child's resident memory has grown by; None where the system does not say."""
        self._send({"do": "peak_memory"}, [])
        peak: int | None = self._receive(None)[0].get("bytes")
        return peak

    def __str__(self) -> str:
        return f"{self.host.runtime} {self.version}"

    def _start(self) -> None:
        request = {
            "do": "start",
            "engine": self._package.engine,
            "package": self._package.module,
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
                f"the {self.host.runtime} runtime is not installed or does not work in {self.host.python} "
                f"({fields['error']}); to get it: {self._package.how_to_get}"
            )
        self._log_span = (0, fields["log_end"])
        self.version, self.unapplied_limits = fields["version"], fields["unapplied"]

    def _drop_unread(self) -> None:
        """A run that its caller gave up leaves replies behind."""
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
        """What the child printed on the way to its last reply, or to its end."""
        return self._child.log(*self._log_span)

    def _crash(self, lost: ChildLost, call: Call | None) -> RuntimeFailure:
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


def _request(call: Call) -> dict[str, Any]:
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
    """The runtimes that were asked for, else each distinct one among the targets."""
    runtimes = list(dict.fromkeys(settings.runtime or (target.package.name for target in targets)))
    if settings.kernels and not any(settings.kernels in PACKAGES[runtime].kernels for runtime in runtimes):
        raise GateError(
            f"{runtimes[0]} has no {settings.kernels} kernels, only {', '.join(PACKAGES[runtimes[0]].kernels)}"
        )
    return [host_for(runtime, settings, runtimes) for runtime in runtimes]


def host_for(runtime: str, settings: Settings, among: Sequence[str]) -> Host:
    offered = PACKAGES[runtime].kernels
    pythons = settings.runtime_python
    if legacy := os.environ.get("TFLITE_GATE_IMAGE_LEGACY_PYTHON"):
        # The gate's image brings its own runtimes, and a config's Pythons are those of the machine outside.
        pythons = {"tflite-runtime": legacy}
    if isinstance(pythons, str):
        # Among several runtimes, tflite-runtime is the one that needs an environment of its own.
        pythons = dict.fromkeys(["tflite-runtime"] if "tflite-runtime" in among else among, pythons)
    kernels = settings.kernels if settings.kernels and settings.kernels in offered else offered[0]
    return Host(runtime, kernels, work_tree_path(pythons.get(runtime, sys.executable)))


def version_findings(host: Host, version: str, targets: Sequence[Target]) -> Iterator[Finding]:
    for target in targets:
        if target.release is None or target.package.name != host.runtime:
            continue
        wanted = target.release.name.rpartition("@")[2]
        is_same_product = (target.release.product == "LiteRT") == (host.runtime == "litert")
        if not (is_same_product and f"{version}.".startswith(f"{wanted}.")):
            yield RUNTIME_VERSION.finding(
                f"target {target.name} is {target.release.label}, but {host.runtime} {version} ran",
                "Install the release that you ship in its own environment, and name its Python in `runtime_python:`.",
            ).replace(target=target.name)

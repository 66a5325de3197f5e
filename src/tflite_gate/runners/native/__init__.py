"""The native runner as one more runtime."""

from __future__ import annotations

import signal
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Location
from tflite_gate.core.units import count
from tflite_gate.model.graph import Model
from tflite_gate.model.ports import is_stateful
from tflite_gate.project.settings import Settings
from tflite_gate.runners.failures import DELEGATE_FAILED, RUNTIME_CRASH, refusal, runtime_words
from tflite_gate.runners.native import wire
from tflite_gate.runners.native.installed import Events, Installed, Option
from tflite_gate.runners.place import DeviceLost
from tflite_gate.runners.runner import Call, Reply, RuntimeFailure, has_fixed_shapes

# The runner's exit codes, and those of a runner that SIGHUP, SIGINT or SIGTERM ended.
_CANNOT_RUN, _MODEL_REFUSED, _DELEGATE_FAILED = 2, 3, 4
_STOPPED = (129, 130, 143)
_BATCH_BYTES = 16 << 20
_BATCH_CALLS = 256
_OWN_LIBRARY = "name the .aar or .so files that your app ships under `device:` as `library:`"


@dataclass(frozen=True)
class Loaded:
    """`plan` is the subgraph and index of each node left to run. A delegate's are numbered after the model's own."""

    model: Model
    path: str
    plan: list[tuple[int, int]]
    load_ns: int
    prepare_ns: int


class NativeRuntime:
    """One delegate on one device. Each batch of calls starts the runner anew."""

    loaded: Loaded

    def __init__(self, device: Installed, delegate: str, settings: Settings, *, fp32: bool = False) -> None:
        own = device.settings
        self.device = device
        self.delegate = delegate
        self.is_fp16 = delegate == "gpu" and own.gpu_precision == "fp16" and not fp32
        self.accelerator = own.nnapi_accelerator if delegate == "nnapi" else None
        self.first_run_ns: int | None = None
        self._settings = settings
        self._peak_memory: int | None = None
        self._options: list[Option] = [
            ("delegate", delegate),
            ("fp16", int(self.is_fp16)),
            ("threads", own.threads),
            ("cpu_mask", sum(1 << cpu for cpu in set(own.cpus))),
            *([("accelerator", self.accelerator)] if self.accelerator else []),
        ]
        self.version = self.start("version").texts("version")[0]

    def __str__(self) -> str:
        return f"{self.label} on {self.device.place.id}"

    @property
    def label(self) -> str:
        precision = ("fp16" if self.is_fp16 else "fp32") if self.delegate == "gpu" else None
        return " ".join(filter(None, (self.delegate, precision, self.accelerator)))

    def load(self, model: Model, path: str | None = None) -> None:
        remote = self.device.send(model.data, path)
        events = self.start("load", [("model", remote), *self.traits(model)], model)
        times = events.numbers("loaded", 2)
        # The runtime shows no delegate the subgraphs that hold a model's self-test.
        shown = [graph.index for graph in model.subgraphs if not graph.name.startswith("VALIDATION:")]
        nodes = events.numbers("node", 2)
        if len(times) != 1 or not all(0 <= position < len(shown) and node >= 0 for position, node in nodes):
            raise wire.garbled("it does not describe the model")
        self.loaded = Loaded(model, remote, [(shown[position], node) for position, node in nodes], *times[0])

    def run(self, calls: Iterable[Call]) -> Iterator[Reply]:
        batch: list[Call] = []
        size = 0
        for call in calls:
            # State lasts no longer than the runner, so a batch holds whole sequences.
            if not call.continues and (size > _BATCH_BYTES or len(batch) >= _BATCH_CALLS):
                yield from self._run_batch(batch)
                batch, size = [], 0
            batch.append(call)
            size += sum(values.nbytes for values in call.inputs)
        yield from self._run_batch(batch)

    def peak_memory(self) -> int | None:
        return None if self.device.is_emulated else self._peak_memory

    def start(
        self,
        mode: str,
        options: Sequence[Option] = (),
        model: Model | None = None,
        calls: Sequence[Call] = (),
        extra_seconds: float = 0,
    ) -> Events:
        """Start the runner with this delegate. A failure is put down to `model`, and to one of the `calls`."""
        events = self.device.start(mode, [*self._options, *options], extra_seconds)
        if events.exit_code or not (events.texts("version") and events.texts("done")):
            raise self._failure(events, model, calls)
        return events

    def traits(self, model: Model) -> list[Option]:
        return [("stateful", int(is_stateful(model))), ("fixed_shapes", int(has_fixed_shapes(model, self._settings)))]

    def _run_batch(self, calls: Sequence[Call]) -> Iterator[Reply]:
        place, model = self.device.place, self.loaded.model
        sent, replies = f"{place.folder}/calls", f"{place.folder}/replies"
        options: list[Option] = [("model", self.loaded.path), ("calls", sent), ("replies", replies)]
        # On a slow device the runner stops well before the deadline, and the rest is sent again.
        options += [*self.traits(model), ("stop_after_ms", 1 + int(self.device.settings.timeout * 1000 / 3))]
        while calls:
            place.write(sent, b"".join(map(wire.pack_call, calls)))
            events = self.start("run", options, model, calls)
            self._measure(events)
            answered = len(events.texts("call"))
            if not 0 < answered <= len(calls):
                raise wire.garbled(f"it answers {answered:,} of {count(len(calls), 'call')}")
            for reply in wire.unpack_replies(place.read(replies), calls[:answered]):
                rejection = None if reply.rejection is None else runtime_words(reply.rejection, "") or "no reason given"
                yield reply._replace(rejection=rejection)
            calls = calls[answered:]

    def _measure(self, events: Events) -> None:
        for (grown,) in events.numbers("memory", 1):
            self._peak_memory = max(grown, self._peak_memory or 0)
        for (nanoseconds,) in events.numbers("answered", 1)[:1]:
            self.first_run_ns = self.first_run_ns or max(nanoseconds, 1)

    def _failure(self, events: Events, model: Model | None, calls: Sequence[Call]) -> Exception:
        code, name = events.exit_code, self.device.place.id
        words = runtime_words(" ".join(events.texts("error")), events.log)
        if code in _STOPPED:
            return DeviceLost(f"something on {name} stopped the runner ({_ending(code)})")
        if code == _CANNOT_RUN and words:
            return GateError(f"on {name}, {words}" + (f"; {_OWN_LIBRARY}" if "runtime library" in words else ""))
        if model is None or not events.texts("version"):
            return GateError(f"the runner does not work on {name} ({_ending(code)}){words and ': '}{words}")
        if code == _MODEL_REFUSED:
            finding = refusal(f"{self} refuses the model", words, model, self._settings)
            if "_libraries:" in finding.fix:
                finding = finding.replace(fix=f"The library has no kernel for an operator: {_OWN_LIBRARY}.")
            return RuntimeFailure(finding)
        if code == _DELEGATE_FAILED:
            fix = "Run `tflite-gate check` with this delegate's target, and see logcat; or choose another --delegate."
            return RuntimeFailure(DELEGATE_FAILED.finding(f"{self} failed to load: {words or 'no reason given'}", fix))
        case = next((calls[n].name for (n,) in events.numbers("call", 1)[-1:] if 0 <= n < len(calls)), None)
        when = f"on case '{case}'" if case else "while loading or timing the model"
        fix = "Run `tflite-gate simulate`. If that passes, the fault lies in this delegate, library or driver."
        message = f"{self} crashed ({_ending(code)}) {when}{words and ': '}{words}"
        return RuntimeFailure(RUNTIME_CRASH.finding(message, fix, Location(case=case)))


def _ending(code: int) -> str:
    with suppress(ValueError):
        return signal.Signals(code - 128).name
    return f"exit code {code}"

"""Runs models on a microcontroller, through the harness. `emulator` and `board` are the two places that have one."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from math import prod
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tflite_gate.core.errors import GateError
from tflite_gate.core.files import replace_files
from tflite_gate.core.findings import Location
from tflite_gate.core.units import format_shape
from tflite_gate.data.arrays import Array, dtype_of
from tflite_gate.model.graph import Model, describe
from tflite_gate.model.ports import Port, is_stateful
from tflite_gate.project.job import Job
from tflite_gate.project.settings.device import device_settings
from tflite_gate.runners.devices import DeviceLost, Unsupported
from tflite_gate.runners.failures import RUNTIME_CRASH, refusal, runtime_words
from tflite_gate.runners.micro.protocol import (
    NEVER,
    Command,
    Faulted,
    Harness,
    Mismatch,
    Outcome,
    Restarted,
    Silent,
    Status,
)
from tflite_gate.runners.runner import Call, Cost, Loaded, Reply, Runner, RuntimeFailure, Timed
from tflite_gate.targets.runtimes import MICRO

_MOST_TRIES = 3
_FAULTY_OPERATOR = re.compile(r"(tflite-gate fault: .*) in operator (\d{1,9})")
_BUILD_FOLDER = re.compile(r"(?<!\S)\S*tensorflow/lite/micro/")
T = TypeVar("T")


class MicroRunner(Runner):
    """`arena_size` is the arena that the firmware has.

    `restarts` counts those that the run survived, and `restart_words` are what the firmware printed at the last.
    """

    runtime = MICRO
    clock_hz: int | None = None
    arena_size: int
    _harness: Harness
    _model: Model

    def __init__(self, job: Job) -> None:
        self.restarts, self.restart_words = 0, ""
        self._job = job
        self._seconds = device_settings(job.settings).timeout
        self._is_stateful = False
        # The calls that made the model's state, or None if it must be loaded again.
        self._steps: list[Call] | None = None
        self._last_log = ""

    @abstractmethod
    def _provide(self, model: Model, arena: int | None) -> None:
        """Sets `_harness` to one whose firmware holds the model."""

    def load(
        self, model: Model, path: str | None = None, *, threads: int | None = None, arena: int | None = None
    ) -> Loaded:
        # A copy that shows intermediate tensors would need an arena for all of them, so runs of the original pause.
        self._model = model.original or model
        self._is_stateful = is_stateful(model)
        with self._blaming(None):
            self._provide(self._model, arena)
            return Loaded(model, arena_bytes=self._reload().arena_used)

    def run(self, calls: Iterable[Call]) -> Iterator[Reply]:
        for call in calls:
            yield self._in_state_for(call, self._reply)

    def cost(self, subject: Timed) -> Cost:
        self._warm_up(subject)
        return self._in_state_for(subject.call._replace(continues=True), self._cost)

    def save_evidence(self, folder: Path) -> list[Path]:
        if not self._last_log:
            return []
        replace_files({str(path := folder / "firmware.log"): f"{self._last_log}\n".encode()})
        return [path]

    def __str__(self) -> str:
        return self.id

    def _warm_up(self, subject: Timed) -> None:
        if subject.loaded.model is not self._model:
            self.load(subject.loaded.model)
        self._in_state_for(subject.call._replace(continues=False), self._cost)

    def _in_state_for(self, call: Call, action: Callable[[Call], T]) -> T:
        """Acts on the state that the call expects. After a restart, the sequence so far is run again."""
        earlier = self._steps if call.continues and self._steps else []
        is_ready = self._steps is not None and (call.continues or not self._steps)
        with self._blaming(call):
            for restarts in range(_MOST_TRIES):
                with suppress(Restarted):
                    if restarts:
                        self.restart_words = self._words()
                        self._confirm_firmware()
                    if restarts or not is_ready:
                        self._reload()
                        for step in earlier:
                            self._start(step)
                    self._steps = earlier
                    result = action(call)
                    earlier += [call] * self._is_stateful
                    self.restarts += restarts
                    return result
            raise Restarted

    def _confirm_firmware(self) -> None:
        """Raises GateError if a restart has brought up another firmware."""

    def _reload(self) -> Outcome:
        self._steps = None
        self._harness.take_log()
        outcome = self._harness.load()
        if outcome.status != Status.OK:
            raise self._refusal(self._words() or "it prints no reason")
        self._steps = []
        return outcome

    def _refusal(self, words: str) -> Exception:
        what = f"{self} refuses the model"
        return RuntimeFailure(refusal(what, words, self._model, self._job.settings, runtime=MICRO))

    def _start(self, call: Call, pause_after: int = NEVER) -> Outcome:
        self._harness.take_log()  # so that a failure quotes only this run
        for position, values in enumerate(call.inputs):
            self._harness.write_input(position, values.tobytes())
        return self._harness.run(pause_after)

    def _reply(self, call: Call) -> Reply:
        for port, values in zip(call.entry.inputs, call.inputs, strict=True):
            if values.size != prod(port.shape):
                shapes = f"{format_shape(port.shape)}, not {format_shape(values.shape)}"
                return Reply([], f"TFLite Micro cannot resize '{port.name}', which is {shapes}")
        graph, harness = self._model.subgraphs[0], self._harness
        stops = self._stops(call.entry.outputs)
        pauses = iter([*sorted(stops), NEVER])
        found: dict[int, bytes] = {}
        outcome = self._start(call, next(pauses))
        while outcome.status == Status.PAUSED:
            if not stops:
                raise Mismatch("its harness pauses unasked")
            found |= {it: harness.read(Command.READ_TENSOR, it) for it in stops.pop(min(stops))}
            outcome = harness.resume(next(pauses))
        if outcome.status != Status.OK:
            return Reply([], self._rejection())
        if stops:
            raise Unsupported(f"the TFLite Micro on {self} calls no profiler, so intermediate tensors cannot be read")
        self.last_run_count = outcome.cycles
        self._note_time(outcome)
        for tensor in {port.tensor for port in call.entry.outputs} - found.keys():
            found[tensor] = harness.read(Command.READ_OUTPUT, graph.outputs.index(tensor))
        return Reply([_values(found[port.tensor], port) for port in call.entry.outputs])

    def _stops(self, ports: Iterable[Port]) -> dict[int, list[int]]:
        """Returns the intermediate tensors among the ports, by the operator that computes them."""
        graph, stops = self._model.subgraphs[0], defaultdict(list)
        if inner := [port.tensor for port in ports if port.tensor not in graph.outputs]:
            producers = graph.producers()
            for tensor in inner:
                stops[producers[tensor].index].append(tensor)
        return stops

    def _cost(self, call: Call) -> Cost:
        outcome = self._start(call)
        if outcome.status != Status.OK:
            what, settings = f"{self} rejects '{call.name}'", self._job.settings
            raise RuntimeFailure(refusal(what, self._rejection(), self._model, settings, call.name, MICRO))
        counts = self._harness.read(Command.READ_CYCLES) if outcome.operators_done else b""
        return Cost(outcome.cycles, _array(counts, np.dtype("<u4")).tolist(), outcome.stack_bytes or None)

    def _note_time(self, outcome: Outcome) -> None:
        """Sees each run that succeeds, for a runner that has a clock."""

    def _rejection(self) -> str:
        self._steps = None  # after a failure the interpreter's state is anyone's guess
        return self._words() or "no reason given"

    def _words(self) -> str:
        self._last_log = self._harness.take_log()
        return runtime_words("", _BUILD_FOLDER.sub("", self._last_log))

    @contextmanager
    def _blaming(self, call: Call | None) -> Iterator[None]:
        """Turns what went wrong on the line into a verdict on the model, or into the loss of the device."""
        try:
            yield
        except Mismatch as mismatch:
            raise GateError(f"{self} cannot be used: {mismatch}; export the harness again") from None
        except DeviceLost as lost:
            if call is None:
                raise
            raise DeviceLost(f"on case '{call.name}', {lost}") from None
        except Faulted:
            fix = "Run `tflite-gate check` for this board; else look for a stack that is too small."
            raise self._crash("crashed", call, fix) from None
        except Restarted:
            fix = "Look for a watchdog that is shorter than a run, a stack that is too small, or a weak supply."
            raise self._crash(f"restarted {_MOST_TRIES} times", call, fix) from None
        except Silent as silence:
            hung = f"gave no answer within {self._seconds:g} s"
            if not silence.was_computing:
                raise DeviceLost(f"{self} {hung} while tensors were sent; check its cable, and reset it") from None
            fix = (
                "Look for a fault, an endless loop or a loose cable, which look alike from here. "
                "If the model is just slow, raise `timeout` under `device:`."
            )
            raise self._crash(hung, call, fix) from None

    def _crash(self, what: str, call: Call | None, fix: str) -> RuntimeFailure:
        self._steps = None
        graph, words, case = self._model.subgraphs[0], self._words(), call.name if call else None
        message, where = (
            f"{self} {what} " + (f"on case '{case}'" if call else "while loading the model"),
            Location(case=case),
        )
        if (fault := _FAULTY_OPERATOR.search(self._last_log)) and int(fault[2]) < len(graph.operators):
            operator = graph.operators[int(fault[2])]
            message, where = f"{message}, in {describe(graph, operator)}", Location(0, operator.index, case=case)
        return RuntimeFailure(RUNTIME_CRASH.finding(f"{message}{words and ': '}{words}", fix, where))


def _array(content: bytes, dtype: np.dtype[Any]) -> Array:
    if not dtype.itemsize or len(content) % dtype.itemsize:
        raise Mismatch(f"its harness gives {len(content):,} bytes for values of {dtype}")
    return np.frombuffer(content, dtype)


def _values(content: bytes, port: Port) -> Array:
    """Firmware is little-endian, as the host is. An output whose size the file does not give stays flat."""
    values = _array(content, np.dtype(dtype_of(port)))
    return values.reshape(port.shape) if values.size == prod(port.shape) else values

"""What the checks ask of a runner, wherever it runs, and how cases are run on one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from itertools import cycle, islice
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Finding
from tflite_gate.core.measurements import OperatorCost
from tflite_gate.data.arrays import Array, to_raw, to_real
from tflite_gate.data.case import Case
from tflite_gate.model.graph import Model
from tflite_gate.model.ports import Entry, entries, pair_entries, pair_ports
from tflite_gate.project.settings import Settings
from tflite_gate.runners.devices import Fingerprint, Unsupported, environment_name
from tflite_gate.runners.thermometer import Conditions
from tflite_gate.targets.runtimes import Runtime

NO_DELEGATE = "cpu"


class Call(NamedTuple):
    """One invocation, with raw inputs in the entry's order. It starts from fresh state unless it `continues`."""

    name: str
    entry: Entry
    inputs: list[Array]
    continues: bool = False


class Reply(NamedTuple):
    """The raw outputs in the entry's order, or the runtime's reason for rejecting the call."""

    outputs: list[Array]
    rejection: str | None = None


class RuntimeFailure(Exception):
    """The runtime refused the model, crashed on it or hung. This is a verdict on the model."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.message)
        self.finding = finding


@dataclass(frozen=True)
class Loaded:
    """What a runner learned when it loaded a model. A figure is None if the runner does not measure it.

    `handle` is the runner's own name for the model. `plan` has the subgraph and index of each node that is left to
    run, where a delegate's nodes are numbered after the model's own. `replaced` has the operators in each of those.
    """

    model: Model
    handle: str = ""
    plan: Sequence[tuple[int, int]] = ()
    load_ms: float | None = None
    prepare_ms: float | None = None
    arena_bytes: int | None = None
    replaced: Mapping[tuple[int, int], Sequence[int]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Timed:
    """A model that the runner has loaded, now or earlier, and the call to time on it."""

    loaded: Loaded
    call: Call


class Schedule(NamedTuple):
    """How many runs to make. They may take `extra_seconds` longer than the runner's usual deadline."""

    warm_up_runs: int
    runs: int
    extra_seconds: float = 0


@dataclass(frozen=True)
class Round:
    """The times of one model's runs. `own_ms` leaves out the time that other processes took from the runner."""

    ms: list[float]
    own_ms: list[float]
    cycles: list[int]

    @property
    def own_p95(self) -> float:
        return float(np.quantile(self.own_ms, 0.95))


class Cost(NamedTuple):
    """What one run took on a microcontroller, in the runner's `unit`.

    `operators` has a count for each operator of the main graph, or none if the runtime was built without a profiler.
    """

    total: int
    operators: list[int]
    stack_bytes: int | None


class Profile(NamedTuple):
    """A trace on this machine, and the time of each invocation in it. `why_empty` is the likely cause of none."""

    path: Path
    invoke_ms: list[float]
    why_empty: str | None = None


class Lap(NamedTuple):
    """One run of an endurance series. `reply` is None if it repeats the last reply to the same call."""

    call: int
    reply: Reply | None
    ms: float | None = None


class Runner(ABC):
    """One way to run a model: a runtime on this machine, or a device with one delegate.

    A new runner sets the first four attributes, and defines `load` and `run`. All the rest is optional, and a check
    that needs what a runner lacks is listed as skipped. A method raises RuntimeFailure if the model is at fault, and
    GateError if anything else is.

    That much gives goldens, checkpoints, `locate` and the score's robustness. `time` adds the latency rules, `endure`
    the score's speed, `time_operators` `--profile`, `profile` `--perfetto`, and `with_delegate` `--delegate`.
    tests/simulation/test_new_runner.py has a whole example.
    """

    id: str
    runtime: Runtime
    version: str
    fingerprint: Fingerprint
    has_history = False  # whether its fingerprints are dated, as those of phones and boards are

    delegate = NO_DELEGATE
    is_fp16 = False
    # What LiteRT's CompiledModel runs on, once a runner has loaded a model through it.
    compiled_model: str | None = None
    has_software_gpu = False
    first_run_ms: float | None = None
    # A runner that reads no call ahead may say what the run of its last reply took.
    last_run_ms: float | None = None
    last_run_count: int | None = None
    # A runner that defines `time` sets this to None.
    why_untimed: str | None = "the runner has no clock"
    # A runner that defines `cost` says what it counts.
    unit: Literal["instructions", "cycles"] | None = None

    @abstractmethod
    def load(
        self, model: Model, path: str | None = None, *, threads: int | None = None, arena: int | None = None
    ) -> Loaded:
        """Makes this the model that `run` calls. `path` is a file with the same bytes, which saves sending them.

        Only runners on the host take `threads`, and they and emulators take `arena`. A device has its own.
        """

    @abstractmethod
    def run(self, calls: Iterable[Call]) -> Iterator[Reply]:
        """Yields one reply for each call, in order. It may read calls ahead."""

    def time(self, subjects: Sequence[Timed], schedule: Schedule) -> list[Round]:
        """Times the subjects in turns, and returns one round for each."""
        raise GateError(f"{self} cannot be timed: {self.why_untimed}")

    def time_operators(self, subjects: Sequence[Timed], schedule: Schedule) -> list[list[OperatorCost]]:
        """Times each subject's operators, in runs of their own. Raises Unsupported if the runner cannot."""
        raise Unsupported("the runner does not time operators")

    def cost(self, subject: Timed) -> Cost:
        """Counts one run, after another from fresh state, since a first run may initialize variables."""
        raise GateError(f"{self} counts neither instructions nor cycles")

    def profile(self, subject: Timed, schedule: Schedule, folder: Path) -> Profile | None:
        """Records a trace of the runs in the folder. Returns None if the runner cannot."""
        return None

    def endure(self, calls: Sequence[Call], schedule: Schedule) -> Iterable[Lap]:
        """Goes round the calls until the scheduled runs are made. All of them are over when this returns."""
        laps, latest = [], dict[int, object]()
        for number, reply in enumerate(self.run(islice(cycle(calls), schedule.runs))):
            call, content = number % len(calls), (reply.rejection, [(it.shape, it.tobytes()) for it in reply.outputs])
            laps.append(Lap(call, None if latest.get(call) == content else reply, self.last_run_ms))
            latest[call] = content
        return laps

    def with_delegate(self, delegate: str, *, fp32: bool = False) -> Runner:
        """Returns a runner on the same device with this delegate. `fp32` overrides the GPU's precision."""
        if delegate != NO_DELEGATE:
            raise GateError(f"{self.id} has no delegates; leave out --delegate {delegate}")
        return self

    def __str__(self) -> str:
        return f"{self.label} on {self.id}"

    @property
    def label(self) -> str:
        """The delegate, with the options that change its outputs."""
        return self.delegate

    @property
    def environment(self) -> str:
        """The name of the goldens that hold for this runner."""
        return environment_name(self.fingerprint, self.label)

    def facts(self) -> dict[str, str]:
        """Returns what a golden records about the runner."""
        return {name: value for name, value in vars(self.fingerprint).items() if value} | self.software()

    def software(self) -> dict[str, str]:
        """Returns the facts that are not part of the fingerprint."""
        return {"runtime_version": self.version}

    def fingerprint_changes(self, device: str, recorded: Mapping[str, str]) -> list[str] | None:
        """Says how and when the device of that name changed since a golden recorded these facts, if that is known."""
        if self.has_history:
            from tflite_gate.runners.history import History, HistoryError

            with suppress(HistoryError):
                return History().changed_since(device, recorded, self.fingerprint)
        return None

    def entries(self, model: Model) -> list[Entry]:
        """Returns the entries that the runner can call. A runtime without signatures runs only the main graph."""
        if self.runtime.has_signatures:
            return entries(model)
        main = [entry for entry in entries(model) if entry.subgraph == 0]
        return main[:1] or entries(model.replace(signatures=[]))

    def peak_memory(self) -> int | None:
        """Returns the most that resident memory has grown by, if the system reports it."""
        return None

    def steady(self) -> AbstractContextManager[None]:
        """Holds the device's clocks steady for the block, as far as the device allows."""
        return nullcontext()

    def wait_until_cool(self, seconds: float) -> Conditions | None:
        """Returns the last reading, which is still hot if the time ran out, or None if the device gives none."""
        return None

    def thermometer(self) -> Callable[[], Iterable[float]]:
        """Returns a function that reads the device's sensors in Celsius. Another thread calls it during a run."""
        return list

    def save_evidence(self, folder: Path) -> list[Path]:
        """Saves what the device can show after a failure, such as its log, and returns the files."""
        return []


def has_fixed_shapes(model: Model, settings: Settings) -> bool:
    """Says whether the model's tensors can be allocated before any input is known."""
    ports = (port for entry in entries(model) for port in entry.inputs)
    return not settings.input_shapes and not any(-1 in port.shape_signature[1:] for port in ports)


class CaseResult(NamedTuple):
    """`outputs` are real values in the order of the case's own entry. There are none if the runtime rejected it."""

    case: Case
    outputs: list[Array]
    rejection: str | None = None


class _Route(NamedTuple):
    """Maps the entry that a case was made for to the model's, whose ports may be in another order."""

    entry: Entry
    input_order: list[int]
    output_order: list[int]

    @classmethod
    def between(cls, made_for: Entry, entry: Entry) -> _Route:
        inputs = [made_for.inputs.index(old) for _, old in pair_ports(entry.inputs, made_for.inputs)]
        return cls(entry, inputs, [entry.outputs.index(new) for _, new in pair_ports(made_for.outputs, entry.outputs)])

    def call(self, case: Case) -> Call:
        inputs = [to_raw(case.inputs[n], port) for n, port in zip(self.input_order, self.entry.inputs, strict=True)]
        return Call(case.name, self.entry, inputs, case.continues)

    def result(self, case: Case, reply: Reply) -> CaseResult:
        order = self.output_order if reply.rejection is None else []
        return CaseResult(case, [to_real(reply.outputs[n], self.entry.outputs[n]) for n in order], reply.rejection)


def call_for(case: Case, entry: Entry) -> Call:
    return _Route.between(case.entry, entry).call(case)


def result_of(case: Case, entry: Entry, reply: Reply) -> CaseResult:
    return _Route.between(case.entry, entry).result(case, reply)


def evaluate(
    runner: Runner, cases: Iterable[Case], entries: Sequence[Entry], made_for: Sequence[Entry] | None = None
) -> Iterator[CaseResult]:
    """Runs cases on the loaded model, whose entries are `entries`. Read all results before the runner's next use.

    Cases may be `made_for` the entries of another version of the model, with as many inputs and outputs.
    """
    routes = {old.key: _Route.between(old, new) for old, new in pair_entries(made_for or entries, entries)}
    waiting: deque[Case] = deque()

    def calls() -> Iterator[Call]:
        for case in cases:
            waiting.append(case)
            yield routes[case.entry.key].call(case)

    for reply in runner.run(calls()):
        case = waiting.popleft()
        yield routes[case.entry.key].result(case, reply)

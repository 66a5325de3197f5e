"""What the checks ask of a runtime, wherever it runs, and how cases are run on one."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from tflite_gate.core.findings import Finding
from tflite_gate.data.arrays import Array, to_raw, to_real
from tflite_gate.data.case import Case
from tflite_gate.model.graph import Model
from tflite_gate.model.ports import Entry, entries, pair_entries, pair_ports
from tflite_gate.project.settings import Settings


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


class Runtime(Protocol):
    def run(self, calls: Iterable[Call]) -> Iterator[Reply]:
        """One reply a call, in order. May read calls ahead, and may raise RuntimeFailure."""


class LoadingRuntime(Runtime, Protocol):
    """Holds one model at a time. Its `str()` names it in messages."""

    version: str

    def load(self, model: Model, path: str | None = None) -> None:
        """`path` is a file with the same bytes, which saves sending them. May raise RuntimeFailure."""

    def peak_memory(self) -> int | None:
        """The most that resident memory has grown by; None where the system does not say."""


def has_fixed_shapes(model: Model, settings: Settings) -> bool:
    """Whether its tensors can be allocated before any input is known."""
    ports = (port for entry in entries(model) for port in entry.inputs)
    return not settings.input_shapes and not any(-1 in port.shape_signature[1:] for port in ports)


class CaseResult(NamedTuple):
    """`outputs` are real values in the order of the case's own entry; none if the runtime rejected it."""

    case: Case
    outputs: list[Array]
    rejection: str | None = None


class _Route(NamedTuple):
    """From the entry that a case was made for to the model's, whose ports may be in another order."""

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


def call_for(case: Case, entry: Entry) -> Call:
    return _Route.between(case.entry, entry).call(case)


def evaluate(
    runtime: Runtime, cases: Iterable[Case], entries: Sequence[Entry], made_for: Sequence[Entry] | None = None
) -> Iterator[CaseResult]:
    """Run cases on the loaded model, whose entries are `entries`. Consume all of it before the runtime's next use.

    Cases may be `made_for` the entries of another version of the model, with as many inputs and outputs.
    """
    routes = {old.key: _Route.between(old, new) for old, new in pair_entries(made_for or entries, entries)}
    waiting: deque[Case] = deque()

    def calls() -> Iterator[Call]:
        for case in cases:
            waiting.append(case)
            yield routes[case.entry.key].call(case)

    for reply in runtime.run(calls()):
        case = waiting.popleft()
        route = routes[case.entry.key]
        order = route.output_order if reply.rejection is None else []
        yield CaseResult(case, [to_real(reply.outputs[n], route.entry.outputs[n]) for n in order], reply.rejection)

"""The inputs and outputs that the app was written for."""

from __future__ import annotations

from tflite_gate.core.findings import NOWHERE, Location, Result, Rule, Skipped
from tflite_gate.core.records import Record
from tflite_gate.core.units import count, format_shape, some
from tflite_gate.model.graph import DETECTION
from tflite_gate.model.ports import entries, pair_entries
from tflite_gate.project.layout import golden_folders
from tflite_gate.project.settings import Contract, PortContract
from tflite_gate.targets.runtimes import MICRO

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Any

    from tflite_gate.checks.static import Subject
    from tflite_gate.model.graph import Model
    from tflite_gate.model.ports import Entry, Port

IO_CONTRACT = Rule(
    "io-contract",
    "error",
    "The inputs or outputs are not those that the app expects",
    """Their count, order, names, types, shapes and quantization are held to the config's `contract`, or without one
    to the model's golden. The file is sound in itself; the app would feed or read it wrongly. Against a golden, a
    new name is only a warning, since converters rename tensors and most apps go by position. TFLite Micro has no
    names, so there it is no finding.""",
)
IO_REQUANTIZED = Rule(
    "io-requantized",
    "warning",
    "An input or output has another scale or zero point than in the golden",
    """That is normal after training again, and harmless if the app reads both from the tensor. If it has them
    written in, as firmware often does, put them in `contract`, or raise this rule to an error.""",
)

NO_CONTRACT = Skipped(IO_CONTRACT.id, "the model has no `contract` in the config, and no golden")

# A scale in a config is copied from a print-out, with a few digits.
_SCALE_PRECISION = 1e-4


def check(subject: Subject) -> Iterator[Result]:
    job, declared = subject.job, subject.settings.contract
    folders = [] if declared else golden_folders(job.project, job.path, job.member)
    mismatches: list[Mismatch] | None = None
    if declared or folders:
        mismatches = against_config(subject.model, declared) if declared else against_goldens(subject.model, folders)
    if mismatches is None:
        yield Skipped(IO_CONTRACT.id, "the model has no golden that can be read") if folders else NO_CONTRACT
    accept = "change `contract` in the config" if declared else "run `tflite-gate golden update`"
    for mismatch in mismatches or ():
        if mismatch.aspect == "shape" and _has_no_stored_shape(subject, mismatch):
            yield Skipped(IO_CONTRACT.id, "a custom operator sets an output's shape, which the file does not store")
            continue
        if mismatch.aspect == "name" and not declared and subject.target.runtime is MICRO:
            continue
        rule = IO_REQUANTIZED if not declared and mismatch.aspect in ("scale", "zero_point") else IO_CONTRACT
        yield rule.finding(
            f"{mismatch.found}; the {'config' if declared else 'golden'} has {mismatch.expected}",
            f"Convert the model as before; or make sure that the app copes, and {accept}.",
            mismatch.location,
            severity="warning" if not declared and mismatch.aspect == "name" else None,
            details={"aspect": mismatch.aspect, "expected": mismatch.expected},
        )


def _has_no_stored_shape(subject: Subject, mismatch: Mismatch) -> bool:
    graph, index = subject.model.subgraphs[mismatch.location.subgraph or 0], mismatch.location.tensor or 0
    producer = graph.producers().get(index)
    is_unknown = producer is not None and producer.code.is_custom and producer.name != DETECTION
    return is_unknown and not graph.tensors[index].shape


class Mismatch(Record):
    aspect: str
    found: str
    expected: str
    location: Location = NOWHERE


def against_config(model: Model, contract: Contract) -> list[Mismatch]:
    found = entries(model)
    chosen = [entry for entry in found if contract.signature in (None, entry.key)]
    if not chosen:
        return [_missing_signature(found, contract.signature)]
    return list(_entry_mismatches(chosen[0], contract, is_alone=len(found) == 1))


def against_goldens(model: Model, folders: Sequence[str]) -> list[Mismatch] | None:
    """Returns the mismatches with the closest golden, or None if no golden can be read.

    The closest one counts because an update may not have reached every environment.
    """
    from tflite_gate.goldens.manifest import readable_manifests

    verdicts = [list(_golden_mismatches(entries(model), it.entries)) for it in readable_manifests(folders)]
    return min(verdicts, key=len, default=None)


def _golden_mismatches(found: Sequence[Entry], recorded: Sequence[Entry]) -> Iterator[Mismatch]:
    pairs = pair_entries(recorded, found)
    paired = [old.key for old, _ in pairs]
    yield from (_missing_signature(found, old.key) for old in recorded if old.key not in paired)
    for old, entry in pairs:
        if old.key and old.key != entry.key:
            yield _missing_signature(found, old.key).replace(aspect="name")
        inputs, outputs = (tuple(map(_as_contract, ports)) for ports in (old.inputs, old.outputs))
        yield from _entry_mismatches(entry, Contract(old.key, inputs, outputs), is_alone=len(found) == 1)


def _as_contract(port: Port) -> PortContract:
    return PortContract(port.name, port.type, port.shape, port.scale, port.zero_point)


def _missing_signature(found: Sequence[Entry], key: str | None) -> Mismatch:
    keys = some(f"'{entry.key}'" for entry in found if entry.key)
    return Mismatch("signature", f"the model lacks signature '{key}' (it has {keys or 'none'})", "it")


def _entry_mismatches(entry: Entry, contract: Contract, is_alone: bool) -> Iterator[Mismatch]:
    owner = "the model" if is_alone else f"signature '{entry.key}'"
    for noun, ports, wanted in (("input", entry.inputs, contract.inputs), ("output", entry.outputs, contract.outputs)):
        if wanted is None:
            continue
        if len(ports) != len(wanted):
            yield Mismatch(
                "count", f"{owner} has {count(len(ports), noun)}", str(len(wanted)), Location(entry.subgraph)
            )
            continue
        by_name = [next((port for port in ports if port.is_called(want.name or "")), None) for want in wanted]
        reordered = [port for port in by_name if port]
        if len({port.name for port in reordered}) == len(ports) and reordered != ports:
            found, expected = (some((port.name for port in order), 8) for order in (ports, reordered))
            yield Mismatch("order", f"{owner} has its {noun}s in the order {found}", expected, Location(entry.subgraph))
            ports = reordered
        for position, (port, want) in enumerate(zip(ports, wanted, strict=True)):
            for aspect in _differing(port, want):
                label = f"{noun} {position if aspect == 'name' else repr(port.name)}"
                label += "" if is_alone else f" of {owner}"
                found = f"{label} has {aspect.replace('_', ' ')} {_shown(getattr(port, aspect))}"
                yield Mismatch(
                    aspect, found, _shown(getattr(want, aspect)), Location(entry.subgraph, tensor=port.tensor)
                )


def _differing(port: Port, want: PortContract) -> Iterator[str]:
    if want.name is not None and not port.is_called(want.name):
        yield "name"
    if want.shape is not None and want.shape not in (port.shape, port.shape_signature):
        yield "shape"
    if want.type not in (None, port.type):
        yield "type"
        return  # another type has another quantization, which is no news
    if want.scale is not None and not abs((port.scale or 0) - want.scale) <= _SCALE_PRECISION * want.scale:
        yield "scale"
    if want.zero_point not in (None, port.zero_point):
        yield "zero_point"


def _shown(value: Any) -> str:
    if isinstance(value, tuple):
        return format_shape(value)
    return "none" if value is None else f"{value:.7g}" if isinstance(value, float) else str(value)

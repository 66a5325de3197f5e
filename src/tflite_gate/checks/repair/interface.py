"""What a repair must keep beside the values: signatures, ports, metadata entries and appended files."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from tflite_gate.core.units import format_shape, some
from tflite_gate.model.graph import Model
from tflite_gate.model.metadata import attachments, read_attachment
from tflite_gate.model.ports import Entry, Port, entries, fits, setting_for
from tflite_gate.project.settings import Settings
from tflite_gate.targets.arena.micro import OFFLINE_PLAN_NAME

# These describe the graph, so they change with it.
_DERIVED_METADATA = (OFFLINE_PLAN_NAME, "min_runtime_version")


def interface_changes(old: Model, new: Model, settings: Settings, may_retype: bool) -> Iterator[str]:
    keys = [[it.key for it in model.signatures] for model in (old, new)]
    if keys[0] != keys[1]:
        yield f"the signatures were {some(keys[0]) or 'none'} and are {some(keys[1]) or 'none'}"
    else:
        for before, now in zip(entries(old), entries(new), strict=True):
            yield from _entry_changes(before, now, settings, may_retype)
    kept = {name: content for name, content in old.metadata.items() if name not in _DERIVED_METADATA}
    yield from _losses("metadata entry", kept, new.metadata)
    yield from _losses("appended file", _appended_files(old), _appended_files(new))


def _entry_changes(old: Entry, new: Entry, settings: Settings, may_retype: bool) -> Iterator[str]:
    where = f" of signature '{old.key}'" if old.key else ""
    if bool(old.subgraph) != bool(new.subgraph):
        yield f"the graph{where} is {'no longer' if new.subgraph else 'now'} the main one"
    for noun, were, are in (("input", old.inputs, new.inputs), ("output", old.outputs, new.outputs)):
        if [it.name for it in were] != [it.name for it in are]:
            yield f"the {noun}s{where} were {some(it.name for it in were)} and are {some(it.name for it in are)}"
            continue
        for was, port in zip(were, are, strict=True):
            label = f"{noun} '{port.name}'{where}"
            if not _keeps_shape(was, port, settings):
                yield f"{label} was {format_shape(was.shape_signature)} and is {format_shape(port.shape_signature)}"
            if _storage(was) != _storage(port) and not (may_retype and _is_retyped(was, port)):
                yield f"{label} was {_storage(was)} and is {_storage(port)}"
            if not may_retype and was.tensor_name != port.tensor_name:
                yield f"the tensor of {label} was named '{was.tensor_name}' and is named '{port.tensor_name}'"


def _keeps_shape(was: Port, port: Port, settings: Settings) -> bool:
    """An empty shape may be a scalar's or a missing one. The run shows which, since it compares the real shapes."""
    is_configured = port.shape == setting_for(was, settings.input_shapes)
    return not was.shape or is_configured or fits(port.shape_signature, was.shape_signature)


def _is_retyped(was: Port, port: Port) -> bool:
    """Where the type stays, the app's bytes must keep their meaning, as plain ones do under a scale of 1."""
    return was.type != port.type or (not was.scale and (port.scale, port.zero_point) == (1, 0))


def _storage(port: Port) -> str:
    return port.type + (f" with scale {port.scale:.9g} and zero point {port.zero_point}" if port.scale else "")


def _appended_files(model: Model) -> dict[str, object]:
    """A file that is too large to be read still has its checksum."""
    archive = attachments(model)
    return (
        {it.filename: (it.CRC, read_attachment(archive, it.filename)) for it in archive.infolist()} if archive else {}
    )


def _losses(noun: str, old: Mapping[str, object], new: Mapping[str, object]) -> Iterator[str]:
    for name, content in old.items():
        if new.get(name) != content:
            yield f"the {noun} '{name}' {'changed' if name in new else 'is gone'}"

"""A model as its caller sees it: entry points, each with named inputs and outputs."""

from __future__ import annotations

from tflite_gate.core.records import Record
from tflite_gate.model.graph import DETECTION, RANDOM_OPERATORS, Model

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import TypeVar

    from tflite_gate.model.graph import Operator, Signature, Subgraph

    T = TypeVar("T")


class Port(Record):
    """An input or output. `name` is the signature's if there is one, else the tensor's.

    `step` is the distance between neighbouring values: the scale, or for a float output that of the
    DEQUANTIZE operator which makes it.
    """

    name: str
    tensor_name: str
    tensor: int
    type: str
    shape: tuple[int, ...]
    shape_signature: tuple[int, ...]
    scale: float | None = None
    zero_point: int | None = None
    step: float | None = None

    def is_called(self, name: str) -> bool:
        return name in (self.name, self.tensor_name)


class Entry(Record):
    """A signature, or the main graph of a model that has none. Ports are in the graph's order."""

    key: str | None
    subgraph: int
    inputs: list[Port]
    outputs: list[Port]


def entries(model: Model) -> list[Entry]:
    # Converters used to write signatures with no key, which no runtime can call.
    signatures = [signature for signature in model.signatures if signature.key]
    if not signatures:
        return [_entry(model.subgraphs[0], None)]
    return [_entry(model.subgraphs[signature.subgraph], signature) for signature in signatures]


def _entry(graph: Subgraph, signature: Signature | None) -> Entry:
    inputs = _ports(graph, graph.inputs, signature.inputs if signature else {})
    outputs = _ports(graph, graph.outputs, signature.outputs if signature else {})
    producers = graph.producers()
    for port in outputs:
        producer = producers.get(port.tensor)
        if producer and producer.name == "DEQUANTIZE" and (source := graph.input(producer, 0)):
            port.step = source.scale or None
        elif producer and producer.name == DETECTION and not port.shape:
            port.shape = port.shape_signature = detection_shape(producer, port.tensor)
    return Entry(signature.key if signature else None, graph.index, inputs, outputs)


def detection_shape(operator: Operator, tensor: int) -> tuple[int, ...]:
    """Returns the shape that the detection kernel gives an output. Stock detectors store none in the file."""
    from tflite_gate.model.flexbuffer import decode_map

    try:
        options = decode_map(operator.custom_options)
        boxes = int(options["max_detections"]) * int(options["max_classes_per_detection"])
        return ((1, boxes, 4), (1, boxes), (1, boxes), (1,))[operator.outputs.index(tensor)]
    except (LookupError, OverflowError, TypeError, ValueError):
        return ()


def _ports(graph: Subgraph, indices: Sequence[int], aliases: dict[str, int]) -> list[Port]:
    names = {index: name for name, index in aliases.items()}
    ports: dict[str, Port] = {}
    for position, index in enumerate(indices):
        tensor = graph.tensors[index]
        name = names.get(index) or tensor.name
        while not name or name in ports:
            name += f"#{position}"
        port = Port(name, tensor.name, index, tensor.type, tensor.shape, tensor.shape_signature or tensor.shape)
        if tensor.scale and "int" in tensor.type:
            port.scale, port.zero_point, port.step = tensor.scale, tensor.zero_point, tensor.scale
        ports[name] = port
    return list(ports.values())


def pair_ports(old: Sequence[Port], new: Sequence[Port]) -> list[tuple[Port, Port]]:
    """Pairs equally many ports: by name if they have the same names, and otherwise by position."""
    by_name = {port.name: port for port in new}
    if by_name.keys() == {port.name for port in old}:
        return [(port, by_name[port.name]) for port in old]
    return list(zip(old, new, strict=True))


def pair_ports_by(old: Sequence[Port], new: Sequence[Port], *keys: Callable[[Port], object]) -> list[tuple[Port, Port]]:
    """Pairs the ports on which the first key agrees, in order, and then those that are left by each later key."""
    pairs = []
    for key in keys:
        free: dict[object, list[Port]] = {}
        for port in reversed(new):
            free.setdefault(key(port), []).append(port)
        pairs += [(port, alike.pop()) for port in old if (alike := free.get(key(port)))]
        old, new = _without(old, [a for a, _ in pairs]), _without(new, [b for _, b in pairs])
    return pairs


def _without(ports: Sequence[Port], taken: Sequence[Port]) -> list[Port]:
    names = {port.name for port in taken}
    return [port for port in ports if port.name not in names]


def pair_entries(old: Sequence[Entry], new: Sequence[Entry]) -> list[tuple[Entry, Entry]]:
    """Pairs the entries by key. If each side has only one, those are paired whatever their keys."""
    if len(old) == len(new) == 1:
        return [(old[0], new[0])]
    by_key = {entry.key: entry for entry in new}
    return [(entry, by_key[entry.key]) for entry in old if entry.key in by_key]


def fits(shape: Sequence[int], signature: Sequence[int]) -> bool:
    return len(shape) == len(signature) and all(want in (size, -1) for size, want in zip(shape, signature, strict=True))


def setting_for(port: Port, by_name: Mapping[str, T]) -> T | None:
    """Looks up a port's setting, under its name in the signature or under its tensor's name."""
    return by_name.get(port.name if port.name in by_name else port.tensor_name)


def label_output(entry: Entry, port: Port, among: Sequence[Entry]) -> str:
    return f"output '{port.name}'" + (f" of signature '{entry.key}'" if len(among) > 1 else "")


def has_state(model: Model) -> bool:
    """Returns whether the model is known to remember earlier inputs."""
    has_variables = any(tensor.is_variable or tensor.type == "resource" for _, tensor in model.tensors())
    return has_variables or any(code.name.startswith(("CIRCULAR_BUFFER", "Signal")) for code in model.operator_codes)


def may_keep_state(model: Model) -> bool:
    """Returns whether the model has state, or a custom operator, which may keep any."""
    return has_state(model) or any(operator.code.is_custom for _, operator in model.operators())


def resource_names(model: Model) -> set[tuple[str, str]]:
    """Returns the container and the name of each resource variable, for which TFLite Micro needs a slot."""
    handles = (operator.options for _, operator in model.operators() if operator.name == "VAR_HANDLE")
    return {(options.get("container", ""), options.get("shared_name", "")) for options in handles}


def is_stateful(model: Model) -> bool:
    """Returns whether the outputs repeat only on a fresh interpreter, because of state or random operators."""
    return may_keep_state(model) or any(operator.name in RANDOM_OPERATORS for _, operator in model.operators())

"""How two models differ: to the app that calls them, in their layers, and in their weights."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from math import inf, isfinite, log

from tflite_gate.core.units import count, format_shape, some
from tflite_gate.model import constants
from tflite_gate.model.flow import CONVERSIONS
from tflite_gate.model.graph import ACTIVATIONS, Model, Tensor
from tflite_gate.model.matching import Layer
from tflite_gate.model.ports import Port, entries, pair_entries, pair_ports_by

# These follow from the way a model is quantized, or from the numbering of its subgraphs.
_IGNORED_OPTIONS = ("asymmetric_quantize_inputs", "quantized_bias_type", "pot_scale_int16", "subgraph")

Pairs = Sequence[tuple[Layer, Layer]]

_BIAS_AT = {"CONV_2D": 2, "CONV_3D": 2, "DEPTHWISE_CONV_2D": 2, "FULLY_CONNECTED": 2, "TRANSPOSE_CONV": 3}
_SHOWN_VALUES = 8
_ENUMS = {"fused_activation_function": ACTIVATIONS, "padding": ("SAME", "VALID")}


def contract_differences(old: Model, new: Model) -> Iterator[str]:
    ours, theirs = entries(old), entries(new)
    pairs = pair_entries(ours, theirs)
    yield from (f"removed {_signature(it.key)}" for it in ours if all(it is not a for a, _ in pairs))
    yield from (f"added {_signature(it.key)}" for it in theirs if all(it is not b for _, b in pairs))
    for a, b in pairs:
        if a.key != b.key:
            yield f"{_signature(a.key)} -> {_signature(b.key)}"
        owner = f" of {_signature(b.key)}" if len(theirs) > 1 else ""
        yield from _ports("input", owner, a.inputs, b.inputs)
        yield from _ports("output", owner, a.outputs, b.outputs)


def _signature(key: str | None) -> str:
    return f"signature '{key}'" if key else "no signature"


def _ports(noun: str, owner: str, old: list[Port], new: list[Port]) -> Iterator[str]:
    pairs = pair_ports_by(old, new, lambda port: port.name, lambda port: None)
    for verb, ports, side in (("removed", old, 0), ("added", new, 1)):
        lone = (port for port in ports if all(port is not pair[side] for pair in pairs))
        yield from (f"{verb} {noun} '{it.name}'{owner}: {it.type} {format_shape(it.shape_signature)}" for it in lone)
    for a, b in pairs:
        was, now = _aspects(a, old), _aspects(b, new)
        if changes := [f"{key} {was[key]} -> {now[key]}" for key in was if was[key] != now[key]]:
            yield f"{noun} '{b.name}'{owner}: {', '.join(changes)}"


def _aspects(port: Port, among: list[Port]) -> dict[str, object]:
    return {
        "name": f"'{port.name}'",
        "position": among.index(port),
        "type": port.type,
        "shape": format_shape(port.shape_signature),
        "scale": "none" if port.scale is None else f"{port.scale:.7g}",
        "zero point": "none" if port.zero_point is None else port.zero_point,
    }


def operator_differences(old: Model, new: Model) -> Iterator[str]:
    """Describes the changes in which operators and versions a runtime must have."""
    before, after = _versions(old), _versions(new)
    for name in sorted(before.keys() | after.keys()):
        if name not in before:
            yield f"now uses {name} {after[name]}"
        elif name not in after:
            yield f"no longer uses {name}"
        elif before[name] != after[name]:
            yield f"{name} {before[name]} -> {after[name]}"
    was, now = (Counter(operator.name for _, operator in model.operators()) for model in (old, new))
    yield from (f"{it}: {was[it]:,} -> {now[it]:,} operators" for it in CONVERSIONS if 0 != was[it] != now[it] != 0)


def layer_differences(ours: Sequence[Layer], theirs: Sequence[Layer]) -> Iterator[str]:
    yield from (f"added {layer}, giving {_shapes(layer)}" for layer in theirs if not layer.match)
    yield from (f"removed the old {layer}, which gave {_shapes(layer)}" for layer in ours if not layer.match)
    for layer in theirs:
        if layer.match and (changes := list(_changes(layer.match, layer))):
            yield f"{layer}: {'; '.join(changes)}"


def _versions(model: Model) -> dict[str, str]:
    versions = defaultdict(set)
    for _, operator in model.operators():
        versions[operator.name].add(operator.code.version)
    return {name: ", ".join(f"v{number}" for number in sorted(numbers)) for name, numbers in versions.items()}


def _changes(old: Layer, new: Layer) -> Iterator[str]:
    assert old.operator
    assert new.operator
    if old.name != new.name:
        yield f"was {old.name}"
    if _shapes(old) != _shapes(new):
        yield f"output {_shapes(old)} -> {_shapes(new)}"
    was, now = old.operator.options, new.operator.options
    for option in (it for it in was | now if not any(word in it for word in _IGNORED_OPTIONS)):
        if (was.get(option) or None) != (now.get(option) or None):
            yield f"{option} {_option(option, was.get(option))} -> {_option(option, now.get(option))}"
    if old.operator.custom_options != new.operator.custom_options:
        yield "its custom options changed"
    if _reads_other_layers(old, new):
        yield f"now reads {_sources(new.before)}"


def _reads_other_layers(old: Layer, new: Layer) -> bool:
    """Returns whether the layer's inputs were rewired. Added and removed neighbours are reported elsewhere."""
    if not all(layer.match for layer in (*old.before, *new.before)):
        return False
    expected = [layer.match for layer in old.before]
    return new.before != expected and not (new.name in ("ADD", "MUL") and new.before == expected[::-1])


def _sources(layers: Iterable[Layer]) -> str:
    return " and ".join(str(layer) if layer.operator else "an input" for layer in layers) or "constants only"


def _option(name: str, value: object) -> str:
    names = _ENUMS.get(name, ())
    return names[value] if isinstance(value, int) and 0 <= value < len(names) else str(value)


def _shapes(layer: Layer) -> str:
    return ", ".join(format_shape(tensor.shape) for tensor in layer.outputs) or "nothing"


def weight_differences(pairs: Pairs) -> Iterator[str]:
    """Describes the changed constants, starting with the layers that changed most."""
    changed, rounded, same = [], [], 0
    for old, new in pairs:
        positions = sorted(old.constants.keys() | new.constants.keys())
        moves = [_describe_change(_role(new, n), old.constants.get(n), new.constants.get(n)) for n in positions]
        if real := [move for move in moves if move and move[1]]:
            was = f", was {old.operator.index}" if old.operator and str(old) != str(new) else ""
            changed.append((max(size for size, _ in real), f"{new}{was}: {'; '.join(text for _, text in real)}"))
        elif any(moves):
            rounded.append(new)
        else:
            same += any(map(constants.is_weight, new.constants.values()))
    if changed or rounded:
        parts = [(len(changed), "changed"), (len(rounded), "equal within rounding"), (same, "identical")]
        tally = ", ".join(f"{number:,} {what}" for number, what in parts if number)
        yield f"{count(len(changed) + len(rounded) + same, 'layer')} with constants: {tally}"
    yield from (text for _, text in sorted(changed, key=lambda it: -it[0]))


def other_constants(old: Model, ours: Sequence[Layer], new: Model, theirs: Sequence[Layer]) -> Iterator[str]:
    """Reports on the constants that no layer reads directly, such as block scales and transposed weights."""
    was, now = _unread(old, ours), _unread(new, theirs)
    if number := max((was - now).total(), (now - was).total()):
        yield f"{count(number, 'constant')} that no layer reads directly changed"
    if any(tensor.external_buffer for _, tensor in new.tensors()):
        yield "weights that are stored outside the file were not compared"


def quantization_differences(pairs: Pairs) -> Iterator[str]:
    groups: dict[str, list[Layer]] = defaultdict(list)
    rescaled = []
    for old, new in pairs:
        if old.kernel and new.kernel and (was := _storage(old.kernel)) != (now := _storage(new.kernel)):
            groups[f"weights {was} -> {now}"].append(new)
        for a, b in zip(old.outputs[:1], new.outputs, strict=False):
            if a.type != b.type:
                groups[f"activations {a.type} -> {b.type}"].append(new)
            elif constants.parameters(a) != constants.parameters(b):
                rescaled.append((abs(log(b.scale / a.scale)) if a.scale > 0 < b.scale else inf, new, a, b))
    for what, layers in groups.items():
        yield f"{what} in {count(len(layers), 'layer')}: {some(layers, 3)}"
    if rescaled:
        _, layer, a, b = max(rescaled, key=lambda it: it[0])
        yield (
            f"another output range in {count(len(rescaled), 'layer')}; most in {layer}: "
            f"scale {a.scale:.4g} -> {b.scale:.4g}, zero point {a.zero_point} -> {b.zero_point}"
        )


def _describe_change(role: str, old: Tensor | None, new: Tensor | None) -> tuple[float, str] | None:
    """Returns the size of a constant's change and its description, which is empty if rounding explains it."""
    if old is None or new is None:
        # Some converters write a bias of zeros where others leave it out.
        is_zero = role == "bias" and not any(any(it.data) for it in (old, new) if it)
        return None if is_zero else (inf, f"{role} {'added' if new else 'removed'}")
    if old.elements != new.elements or (old.shape != new.shape and len(old.shape) == len(new.shape)):
        return inf, f"{role} {format_shape(old.shape)} -> {format_shape(new.shape)}"
    differing = constants.count_differences(old, new) if constants.is_stored_alike(old, new) else None
    if differing == 0:
        return None
    if not (distance := constants.distance(old, new)):
        return inf, f"{role} changed"
    if differing is None and distance.is_rounding:
        return 0, ""
    if not constants.is_weight(new) and new.elements <= _SHOWN_VALUES:
        return inf, f"{role} " + " -> ".join(str([value for value, _ in constants.sample(it)]) for it in (old, new))
    text = f"{role} changed"
    if distance.share and isfinite(distance.share):
        percent = float(f"{distance.share * 100:.2g}")
        text += f" by {'about ' if new.elements > constants.SAMPLE else ''}{percent:g}%"
    if differing and differing < new.elements <= new.nbytes:
        text += f" ({differing:,} of {new.elements:,} values)"
    return distance.share, text


def _role(layer: Layer, position: int) -> str:
    if layer.name in _BIAS_AT and position in (1, _BIAS_AT[layer.name]):
        return "weights" if position == 1 else "bias"
    return f"input {position}"


def _storage(tensor: Tensor) -> str:
    grain = ("", " per tensor", " per channel")[min(len(constants.parameters(tensor)[0]), 2)]
    if tensor.quantization and tensor.quantization.blocks:
        grain = f" in blocks of {tensor.quantization.blocks.size}"
    return f"{'sparse ' if tensor.sparsity else ''}{tensor.type}{grain}"


def _unread(model: Model, layers: Sequence[Layer]) -> Counter[bytes]:
    read = {tensor for layer in layers for tensor in layer.constants.values()}
    return Counter(sha256(it.data).digest() for _, it in model.tensors() if it.data and it not in read)

"""Compares constants without numpy: byte by byte if they are stored alike, and otherwise on a sample of values."""

from __future__ import annotations

from math import hypot, inf, isfinite, prod
from struct import unpack_from

from tflite_gate.core.records import Record
from tflite_gate.model.graph import INTEGER_RANGES, TYPE_BITS, Tensor

SAMPLE = 2048

_FLOATS = {"float16": "<e", "float32": "<f", "float64": "<d"}
# The distance between neighbouring values, as a share of the value and at the least.
_PRECISION = {"float16": (2**-10, 2**-24), "float32": (2**-23, 0.0), "float64": (2**-52, 0.0)}
_STRIDE = 2_654_435_761  # a prime, so that a sample falls in step with no axis
_CHUNK_BYTES = 1 << 20


class Distance(Record):
    """`share` is the norm of the difference over that of the old values. `is_rounding` if rounding explains it."""

    share: float
    is_rounding: bool


def is_quantized(tensor: Tensor) -> bool:
    quantization = tensor.quantization
    return tensor.type in INTEGER_RANGES and bool(quantization and (len(quantization.scales) or quantization.blocks))


def is_weight(tensor: Tensor) -> bool:
    """Tells a constant of real values from one of indices or sizes."""
    return "float" in tensor.type or is_quantized(tensor)


def is_read_alike(first: Tensor, second: Tensor) -> bool:
    """Tells whether the two tensors have one type, and the same scales and zero points."""
    return (first.type, parameters(first)) == (second.type, parameters(second))


def is_stored_alike(old: Tensor, new: Tensor) -> bool:
    """Returns whether equal bytes in the two tensors mean equal values."""
    return _storage(old) == _storage(new)


def count_differences(old: Tensor, new: Tensor) -> int:
    """Counts the elements that differ between tensors that are stored alike, or the bytes if elements are packed."""
    width, total = max(1, TYPE_BITS.get(old.type, 8) // 8), 0
    for start in range(0, len(old.data), _CHUNK_BYTES):
        ours, theirs = (bytes(it.data[start : start + _CHUNK_BYTES]) for it in (old, new))
        if ours != theirs:
            # Python's integers do this at the speed of C: a byte of the mask is 0 where an element is equal.
            mask, length = 0, -(-len(ours) // width)
            for n in range(width):
                mask |= int.from_bytes(ours[n::width], "little") ^ int.from_bytes(theirs[n::width], "little")
            total += length - mask.to_bytes(length, "little").count(0)
    return total


def distance(old: Tensor, new: Tensor, most: int = SAMPLE) -> Distance | None:
    """Compares a sample of the values. Returns None if the tensors cannot be compared value by value."""
    ours, theirs = sample(old, most), sample(new, most)
    if not ours or not theirs or old.elements != new.elements:
        return None
    pairs = [(a, b, (step + other) / 2) for (a, step), (b, other) in zip(ours, theirs, strict=True) if a != b]
    error, size = hypot(*(a - b for a, b, _ in pairs)), hypot(*(a for a, _ in ours if isfinite(a)))
    is_rounding = isfinite(error) and all(abs(a - b) <= slack * 1.01 + abs(a) * 1e-6 for a, b, slack in pairs)
    return Distance(error / size if size and isfinite(error) else inf if error else 0.0, is_rounding)


def sample(tensor: Tensor, most: int = SAMPLE) -> list[tuple[float, float]]:
    """Returns real values, each with its type's resolution, from the same places in every tensor of this size."""
    size, quantization = tensor.elements, tensor.quantization
    is_plain = not tensor.sparsity and not (quantization and quantization.blocks)
    if not is_plain or not 0 < tensor.nbytes <= len(tensor.data):
        return []
    places = range(size) if size <= most else [n * _STRIDE % size for n in range(most)]
    if code := _FLOATS.get(tensor.type):
        width, (share, least) = TYPE_BITS[tensor.type] // 8, _PRECISION[tensor.type]
        values = (unpack_from(code, tensor.data, place * width)[0] for place in places)
        return [(value, max(abs(value) * share, least)) for value in values]
    if tensor.type not in INTEGER_RANGES:
        return []
    if not quantization or not len(quantization.scales):
        return [(_integer(tensor, place), 0.0) for place in places]
    scales, zeros = quantization.scales, quantization.zero_points or (0,)
    run = prod(tensor.shape[quantization.dimension + 1 :])
    channels = ((place, place // run % len(scales)) for place in places)
    return [((_integer(tensor, place) - zeros[n % len(zeros)]) * scales[n], scales[n]) for place, n in channels]


def _integer(tensor: Tensor, place: int) -> int:
    bits = TYPE_BITS[tensor.type]
    start, shift = divmod(place * bits, 8)
    value = int.from_bytes(tensor.data[start : start + max(1, bits // 8)], "little") >> shift & (1 << bits) - 1
    return value - (1 << bits) if value > INTEGER_RANGES[tensor.type][1] else value


def _storage(tensor: Tensor) -> tuple[object, ...]:
    # As text, under which a scale of NaN equals itself.
    return tensor.type, len(tensor.data), tensor.sparsity, repr(parameters(tensor))


def parameters(tensor: Tensor) -> tuple[tuple[float, ...], tuple[int, ...]]:
    """Returns the tensor's scales and zero points."""
    quantization = tensor.quantization
    return (tuple(quantization.scales), tuple(quantization.zero_points)) if quantization else ((), ())

"""Converts between the real values of cases and goldens, and the raw values of a model's tensors."""

from __future__ import annotations

from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from tflite_gate.core.errors import GateError
from tflite_gate.model.graph import INTEGER_RANGES
from tflite_gate.model.ports import Port

Array = NDArray[Any]

_NUMPY_TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128"
_DTYPES = {"string": np.dtype("S"), **{name: np.dtype(name) for name in _NUMPY_TYPES.split()}}
# As bits, for float32 and float64. A whole half would round the float just below it up to 1.
_SIGN_AND_HALF: dict[int, tuple[Any, Any]] = {
    4: (np.uint32(1 << 31), np.uint32(0x3EFF_FFFF)),
    8: (np.uint64(1 << 63), np.uint64(0x3FDF_FFFF_FFFF_FFFF)),
}


def dtype_of(port: Port) -> np.dtype[Any]:
    if port.type not in _DTYPES:
        raise GateError(f"'{port.name}' is a {port.type} tensor, which cannot be passed in or out of the runtime")
    return _DTYPES[port.type]


def to_real(raw: Array, port: Port) -> Array:
    if port.scale is None:
        return raw
    real: Any = np.float32 if raw.itemsize <= 2 else np.float64
    values: Array = np.array(raw, real)
    if port.zero_point:
        values -= real(port.zero_point)
    values *= real(port.scale)
    return values


class _Dequantized(np.ndarray[Any, Any]):
    """Real values that remember the integers they came from. An array derived from one does not."""

    source: tuple[Array, Port] | None = None

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return (as_input, self.source) if self.source else np.asarray(self).__reduce_ex__(protocol)


def as_input(raw: Array, port: Port) -> Array:
    """Dequantizes an input and keeps its integers, so `to_raw` has nothing to compute for a port quantized alike."""
    real = to_real(raw, port).view(_Dequantized)
    real.source, real.flags.writeable = (raw, port), False
    return real


def known_raw(real: Array, port: Port) -> Array | None:
    """Returns the integers that an input came from, if the port is quantized as they were."""
    if isinstance(real, _Dequantized) and real.source:
        raw, origin = real.source
        if (origin.type, origin.scale, origin.zero_point) == (port.type, port.scale, port.zero_point):
            return raw
    return None


def to_raw(real: Array, port: Port) -> Array:
    """Quantizes as the reference QUANTIZE kernel does: a float32 division, with ties away from zero.

    Optimized kernels round ties otherwise. One rule for all gives every runtime the same integers.
    """
    dtype = dtype_of(port)
    if port.scale is None:
        return np.asarray(real, dtype)
    if (raw := known_raw(real, port)) is not None:
        return raw
    exact: Any = np.float32 if dtype.itemsize <= 2 else np.float64
    (low, high), zero_point = INTEGER_RANGES[port.type], port.zero_point or 0
    with np.errstate(all="ignore"):
        steps = np.divide(real, exact(port.scale), out=np.empty(real.shape, exact), dtype=exact)
        steps.clip(exact(low - zero_point), exact(high - zero_point), out=steps)
        steps += _half_away_from_zero(steps)
        np.trunc(steps, out=steps)
        steps += exact(zero_point)
        return np.asarray(steps, dtype)


def _half_away_from_zero(steps: Array) -> Array:
    """Returns just under a half, with each value's sign. np.copysign is 5 times slower."""
    sign, size = _SIGN_AND_HALF[steps.itemsize]
    return np.asarray((steps.view(sign.dtype) & sign) | size).view(steps.dtype)


def real_limits(port: Port) -> tuple[float, float]:
    """Returns the lowest and highest value that an integer port can hold."""
    low, high = to_real(np.array(INTEGER_RANGES[port.type], dtype_of(port)), port)
    return float(low), float(high)

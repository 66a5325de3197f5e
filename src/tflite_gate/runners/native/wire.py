"""The files of calls and replies. c/wire.h describes them."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np

from tflite_gate.core.errors import GateError
from tflite_gate.data.arrays import Array, dtype_of
from tflite_gate.model.ports import Port
from tflite_gate.runners.runner import Call, Reply

_HIGHEST_RANK = 32  # numpy's
_MOST_STRING_BYTES = 1 << 28


def pack_call(call: Call) -> bytes:
    entry = call.entry
    parts = [_numbers(call.continues), _text(entry.key if entry.subgraph else None), _numbers(len(entry.inputs))]
    for port, values in zip(entry.inputs, call.inputs, strict=True):
        content = _pack_strings(values) if port.type == "string" else values.tobytes()
        parts += [_text(port.name), _numbers(values.ndim, *values.shape, len(content)), content]
    return b"".join([*parts, _numbers(len(entry.outputs)), *(_text(port.name) for port in entry.outputs)])


def unpack_replies(content: bytes, calls: Sequence[Call]) -> Iterator[Reply]:
    reader = _Reader(content)
    try:
        for call in calls:
            if reader.number():
                yield Reply([], reader.blob().decode(errors="replace"))
            else:
                yield Reply([reader.value(port) for port in call.entry.outputs])
    except (struct.error, ValueError) as error:
        raise garbled(str(error)) from None


def garbled(why: str) -> GateError:
    return GateError(
        f"the runner's output arrived damaged ({why}); "
        "if `runner:` names your own, build it again from this version of tflite-gate"
    )


class _Reader:
    def __init__(self, content: bytes) -> None:
        self._content = content
        self._position = 0

    def number(self) -> int:
        return int(struct.unpack("<i", self._take(4))[0])

    def blob(self) -> bytes:
        return self._take(self.number())

    def value(self, port: Port) -> Array:
        rank = self.number()
        if not 0 <= rank <= _HIGHEST_RANK:
            raise ValueError(f"an output has rank {rank}")
        shape = [self.number() for _ in range(rank)]
        if min(shape, default=0) < 0:
            raise ValueError("an output has a negative size")
        content = self.blob()
        flat = _unpack_strings(content) if port.type == "string" else np.frombuffer(content, dtype_of(port))
        return flat.reshape(shape)

    def _take(self, size: int) -> bytes:
        if not 0 <= size <= len(self._content) - self._position:
            raise ValueError("it is cut short")
        self._position += size
        return self._content[self._position - size : self._position]


def _numbers(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}i", *numbers)


def _text(text: str | None) -> bytes:
    content = (text or "").encode(errors="replace") + b"\0"
    return _numbers(len(content)) + content


def _pack_strings(values: Array) -> bytes:
    """Packs strings as TFLite holds them: their count, the offset of each and of the end, then their bytes."""
    strings = values.ravel().tolist()
    return _numbers(len(strings), *accumulate(map(len, strings), initial=4 * (len(strings) + 2))) + b"".join(strings)


def _unpack_strings(content: bytes) -> Array:
    reader = _Reader(content)
    spans = list(pairwise(reader.number() for _ in range(reader.number() + 1))) if content else []
    if not all(0 <= start <= end <= len(content) for start, end in spans):
        raise ValueError("a string lies outside its tensor")
    # numpy pads each to the longest.
    if len(spans) * max((end - start for start, end in spans), default=0) > _MOST_STRING_BYTES:
        raise ValueError("an output's strings are too large to compare")
    return np.array([content[start:end] for start, end in spans], "S")

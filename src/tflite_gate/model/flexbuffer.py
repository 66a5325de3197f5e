"""A bounds-checked decoder for FlexBuffers, the usual form of a custom operator's options."""

from __future__ import annotations

from struct import unpack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_NULL, _INT, _UINT, _FLOAT, _KEY, _STRING, _INDIRECT_INT = range(7)
_MAP, _VECTOR, _VECTOR_INT = range(9, 12)
_VECTOR_OLD_STRING, _VECTOR_INT2 = 15, 16
_BLOB, _BOOL, _VECTOR_BOOL = 25, 26, 36
_FLOAT_CODES = {4: "<f", 8: "<d"}
_MOST_DEPTH = 32
_MOST_READS = 500_000
_LONGEST_KEY = 1024


class NotAFlexBuffer(LookupError):
    """Custom options cannot be decoded. The message calls them "they"."""


def decode_map(data: memoryview) -> dict[str, Any]:
    """Returns the map at the root, in its stored order. Raises NotAFlexBuffer."""
    if len(data) < 3 or data[-2] >> 2 != _MAP or data[-1] not in (1, 2, 4, 8):
        raise NotAFlexBuffer("they do not end as a FlexBuffer map does")
    root: dict[str, Any] = _Decoder(data).value(len(data) - 2 - data[-1], data[-1], data[-2], 0)
    return root


class _Decoder:
    def __init__(self, data: memoryview) -> None:
        self._data = data
        # Values may be shared, so that a few bytes could unfold without end.
        self._reads_left = min(8 * len(data), _MOST_READS)

    def value(self, position: int, width: int, packed_type: int, depth: int) -> Any:
        kind, child_width = packed_type >> 2, 1 << (packed_type & 3)
        if depth > _MOST_DEPTH:
            raise NotAFlexBuffer(f"they nest deeper than {_MOST_DEPTH}")
        if kind <= _FLOAT or kind == _BOOL:
            return self._scalar(position, width, kind)
        start = position - self._unsigned(position, width)
        if kind == _KEY:
            return self._key(start)
        if kind in (_STRING, _BLOB):
            content = self._bytes(start, self._unsigned(start - child_width, child_width))
            return content if kind == _BLOB else content.decode(errors="replace")
        if kind < _MAP:
            return self._scalar(start, child_width, kind - _INDIRECT_INT + _INT)
        values = [
            self.value(start + n * child_width, child_width, element_type, depth + 1)
            for n, element_type in enumerate(self._element_types(start, child_width, kind))
        ]
        return dict(zip(self._keys(start, child_width, len(values)), values, strict=True)) if kind == _MAP else values

    def _element_types(self, start: int, width: int, kind: int) -> bytes:
        if _VECTOR_INT2 <= kind < _BLOB:
            extra_length, element = divmod(kind - _VECTOR_INT2, 3)
            return bytes([(_INT + element) << 2]) * (2 + extra_length)
        size = self._unsigned(start - width, width)
        self._bytes(start, size * width)
        if kind in (_MAP, _VECTOR):
            return self._bytes(start + size * width, size)
        if kind > _VECTOR_OLD_STRING and kind != _VECTOR_BOOL:
            raise NotAFlexBuffer(f"they hold a value of the unknown type {kind}")
        return bytes([(_BOOL if kind == _VECTOR_BOOL else min(kind - _VECTOR_INT + _INT, _KEY)) << 2]) * size

    def _keys(self, start: int, width: int, size: int) -> list[str]:
        keys = start - 3 * width - self._unsigned(start - 3 * width, width)
        key_width = self._unsigned(start - 2 * width, width)
        if key_width not in (1, 2, 4, 8):
            raise NotAFlexBuffer("their keys are damaged")
        return [self.value(keys + n * key_width, key_width, _KEY << 2, 0) for n in range(size)]

    def _key(self, start: int) -> str:
        length = bytes(self._data[max(start, 0) :][:_LONGEST_KEY]).find(b"\0")
        return self._bytes(start, length).decode(errors="replace")

    def _scalar(self, position: int, width: int, kind: int) -> Any:
        content = self._bytes(position, width)
        if kind == _FLOAT:
            if width not in _FLOAT_CODES:
                raise NotAFlexBuffer(f"they hold a float of {width} bytes")
            return unpack(_FLOAT_CODES[width], content)[0]
        number = int.from_bytes(content, "little", signed=kind == _INT)
        return None if kind == _NULL else bool(number) if kind == _BOOL else number

    def _unsigned(self, position: int, width: int) -> int:
        return int.from_bytes(self._bytes(position, width), "little")

    def _bytes(self, start: int, length: int) -> bytes:
        if not 0 <= start <= start + length <= len(self._data):
            raise NotAFlexBuffer("an offset in them leads outside")
        self._reads_left -= 1 + length // 64
        if self._reads_left < 0:
            raise NotAFlexBuffer("they unfold to far more than their size, or to more values than the gate reads")
        return bytes(self._data[start : start + length])

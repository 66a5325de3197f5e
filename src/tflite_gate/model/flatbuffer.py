"""Bounds-checked access to a FlatBuffer."""

from __future__ import annotations

from operator import add, itemgetter
from struct import Struct, calcsize, unpack_from
from struct import error as StructError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any

    # How to unpack a table's stored fields, where its pointers are, and how to order the result.
    Unpacker = tuple[Callable[..., Any], list[tuple[int, int]], list[Any], Callable[[list[Any]], tuple[Any, ...]]]

_UINT32 = Struct("<I").unpack_from
_INT32 = Struct("<i").unpack_from
_SHORT_INTS: list[Callable[..., tuple[int, ...]]] = [Struct(f"<4x{length}i").unpack_from for length in range(5)]
_SHORT_BYTES = 4 * len(_SHORT_INTS)
_WIDTHS = {code: calcsize("<" + code) for code in "?bBhHiIqQfd"}
_POINTER_KINDS = "s*["

MOST_TABLES = 1_000_000
# Offsets may be shared, so a small file can unfold without end. Each read is charged about the memory it takes.
_UNFOLDING, _LEAST_ALLOWANCE, _MOST_ALLOWANCE = 64, 1 << 20, 1 << 30
_TABLE_COST, _NUMBER_COST = 256, 32


class OutOfBounds(Exception):
    """An offset or a length leads outside the data."""

    def __init__(self, position: int) -> None:
        self.position = position


class TooLarge(Exception):
    """The data exceeds a limit. The message completes the sentence "it ..."."""


def _unfolds_too_far() -> TooLarge:
    return TooLarge(f"unfolds to more than {_UNFOLDING} times its size, or to more than 1 GiB")


class TableType:
    """The fields to read from a kind of table. `description` is the table's entry in `schema.TABLES`."""

    def __init__(self, description: str, wanted: str | None = None) -> None:
        described = {field.partition(":")[0]: field.split(":")[1:] for field in description.split()}
        self.names = wanted.split() if wanted else list(described)
        self.slots = [int(described[name][0]) for name in self.names]
        self.kinds = [described[name][1] for name in self.names]
        self.defaults = [_default(*described[name][1:]) for name in self.names]
        self.pointed = [(name, described[name][1]) for name in self.names if described[name][1][0] in _POINTER_KINDS]


def _default(kind: str, text: str = "0") -> float:
    return float(text) if kind in "fd" else bool(int(text)) if kind == "?" else int(text)


class FlatBuffer:
    """Reads by absolute position. An absent string, vector or table has position 0 and reads as empty."""

    def __init__(self, data: memoryview) -> None:
        self.data = data
        self._size = len(data)
        self.nothing = data[:0]
        self._unpackers: dict[TableType, dict[int, Unpacker]] = {}
        self._allowance = min(_LEAST_ALLOWANCE + _UNFOLDING * self._size, _MOST_ALLOWANCE)
        self._tables_left = MOST_TABLES

    def root(self) -> int:
        self.bytes(0, 4)
        position: int = _UINT32(self.data)[0]
        return position

    def table(self, position: int, kind: TableType) -> tuple[Any, ...]:
        """Returns a table's fields in the order of `kind.names`: scalars by value, and the rest by position."""
        return self.tables_at((position,), kind)[0]

    def tables(self, position: int, kind: TableType) -> list[tuple[Any, ...]]:
        offsets = self.vector(position, "I")
        self.expect_tables(len(offsets))
        self._tables_left -= len(offsets)
        self.charge(_TABLE_COST * len(offsets))
        return self.tables_at(map(add, offsets, range(position + 4, self._size, 4)), kind)

    def tables_at(self, positions: Iterable[int], kind: TableType) -> list[tuple[Any, ...]]:
        data, unpackers, tables = self.data, self._unpackers.setdefault(kind, {}), []
        try:
            for position in positions:
                vtable = position - _INT32(data, position)[0]
                unpack, pointers, defaults, arrange = unpackers.get(vtable) or self._compile(vtable, kind)
                values = [*unpack(data, position), *defaults]
                for index, offset in pointers:
                    values[index] += position + offset
                tables.append(arrange(values))
        except StructError:
            raise OutOfBounds(position) from None
        return tables

    def expect_tables(self, count: int) -> None:
        if count > self._tables_left:
            raise TooLarge(f"has more than {MOST_TABLES:,} tensors, operators, buffers and other entries")

    def charge(self, cost: int) -> None:
        self._allowance -= cost
        if self._allowance < 0:
            raise _unfolds_too_far()

    def vector(self, position: int, code: str) -> Sequence[Any]:
        """Returns a view of a vector of scalars, without copying it."""
        view: Sequence[Any] = self.vector_bytes(position, _WIDTHS[code], 1).cast(code)  # type: ignore[call-overload]
        return view

    def vector_bytes(self, position: int, width: int = 1, byte_cost: int = 0) -> memoryview:
        if not position:
            return self.nothing
        start = position + 4
        if start > self._size:
            raise OutOfBounds(start)
        size = _UINT32(self.data, position)[0] * width
        if start + size > self._size:
            raise OutOfBounds(start + size)
        self._allowance -= size * byte_cost  # as `charge`, whose call would cost a tenth of all reading
        if self._allowance < 0:
            raise _unfolds_too_far()
        return self.data[start : start + size]

    def ints(self, position: int) -> tuple[int, ...]:
        if 0 < position < self._size - _SHORT_BYTES:
            # The usual case, and a third of all reads: a vector so short that its table has paid for it.
            length: int = _UINT32(self.data, position)[0]
            if length < len(_SHORT_INTS):
                return _SHORT_INTS[length](self.data, position)
        return self.numbers(position, "i")

    def numbers(self, position: int, code: str) -> tuple[Any, ...]:
        """Returns a copy of a vector of scalars."""
        view = self.vector(position, code)
        self.charge(_NUMBER_COST * len(view))
        return tuple(view)

    def string(self, position: int) -> str:
        text = self.vector_bytes(position, 1, 1)
        if position + 4 + len(text) == self._size:
            raise OutOfBounds(self._size + 1)  # the closing NUL is missing
        return str(text, "utf-8", "replace")

    def bytes(self, start: int, length: int) -> memoryview:
        if start < 0 or start + length > self._size:
            raise OutOfBounds(start if start < 0 else start + length)
        return self.data[start : start + length]

    def _compile(self, vtable: int, kind: TableType) -> Unpacker:
        """Compiles a vtable into one struct that reads a whole table at once. Most tables share a few vtables."""
        (length,) = self.bytes(vtable, 2).cast("H")
        self.bytes(vtable, length)
        offsets = unpack_from(
            f"<{min(max(length - 4, 0) // 2, max(kind.slots, default=0) + 1)}H", self.data, vtable + 4
        )
        stored = sorted(
            (offsets[slot], field) for field, slot in enumerate(kind.slots) if slot < len(offsets) and offsets[slot]
        )
        order = list(range(len(stored), len(stored) + len(kind.slots)))
        pointers, form, end = [], "<", 0
        for index, (offset, field) in enumerate(stored):
            code = kind.kinds[field]
            if code[0] in _POINTER_KINDS:
                code = "I"
                pointers.append((index, offset))
            # Fields that overlap give a negative padding, which struct refuses.
            form += f"{offset - end}x{code}"
            end = offset + _WIDTHS[code]
            order[field] = index
        arrange = itemgetter(*order) if len(order) > 1 else lambda values: tuple(values[i] for i in order)
        unpacker = self._unpackers[kind][vtable] = (Struct(form).unpack_from, pointers, kind.defaults, arrange)
        return unpacker

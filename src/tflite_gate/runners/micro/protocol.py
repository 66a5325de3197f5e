"""The host's end of the protocol, version 1. harness/tflite_gate.cpp is the other.

The host sends a request, and repeats it until the reply comes. A frame is SLIP (RFC 1055), with an end mark on both
sides, around a message and its CRC-32. Numbers are little-endian, and text between frames is the firmware's log.

    request   version (1 byte), sequence number (1), command (1), index (2), offset (4), data
    reply     version (1), the request's sequence number (1), status (1), data

    HELLO         also answers any request of another version. It gives the largest request, the clock's rate, the
                  arena's size, the model's size and its CRC-32 (4 each); then the target, the architecture and the
                  compiler, a line each.
    LOAD          makes a new interpreter, which resets the state. It gives the arena used, the stack used and the
                  operators done (4 each), and the cycles (8).
    WRITE_INPUT   copies the data into input `index`, at `offset`.
    RUN, RESUME   run to the end, or pause after operator `index`. They give the same as LOAD.
    READ_*        read from `offset` in output `index`, in tensor `index`, or in the operators' cycles (4 each). They
                  give the whole size (4), and a piece.

NOT_LOADED is how the host learns of a restart. A load or a run that comes again with the same sequence number is
answered, but not made again. Pausing lets checkpoints and `locate` read intermediate tensors with no more arena.
"""

from __future__ import annotations

import re
import struct
import zlib
from contextlib import suppress
from enum import IntEnum
from math import inf
from pathlib import Path
from time import monotonic
from typing import NamedTuple, Protocol

from tflite_gate.core.errors import GateError
from tflite_gate.core.parallel import pause
from tflite_gate.core.units import MIB, format_size
from tflite_gate.runners.devices import DeviceLost

HARNESS = Path(__file__).with_name("harness")
VERSION = 1
NEVER = 0xFFFF  # as the operator to pause after
POLL_SECONDS = 0.02

_END, _ESCAPE = b"\xc0", b"\xdb"
_REQUEST = struct.Struct("<BBBHI")
_REPLY = struct.Struct("<BBB")
_CRC = struct.Struct("<I")
_HELLO = struct.Struct("<5I")
_OUTCOME = struct.Struct("<3IQ")
_SIZE = struct.Struct("<I")
_LEAST_FRAME_BYTES = 32
_LARGEST_TENSOR = 256 * MIB

_LEAST_PATIENCE, _MOST_PATIENCE = 0.1, 2.0
_LAST_WORDS_SECONDS = 0.3
_MOST_LOG_BYTES = 1 << 16
# What the harness, ESP-IDF, Zephyr, Mbed OS and the Pico SDK print when they crash.
_FAULT = re.compile(
    rb"tflite-gate fault: |Guru Meditation|abort\(\) was called|ZEPHYR FATAL ERROR|\+\+ MbedOS |\*\*\* PANIC"
    rb"|\*\*\*ERROR\*\*\* A stack overflow|assert failed: |Stack smashing protect|CORRUPT HEAP"
)


class Command(IntEnum):
    HELLO = 1
    LOAD = 2
    WRITE_INPUT = 3
    RUN = 4
    RESUME = 5
    READ_OUTPUT = 6
    READ_TENSOR = 7
    READ_CYCLES = 8


class Status(IntEnum):
    """The high bit tells a reply from a request that a console has echoed."""

    OK = 0x80
    FAILED = 0x81
    PAUSED = 0x82
    NOT_LOADED = 0x83
    BAD_REQUEST = 0x84


class Line(Protocol):
    """A stream of bytes to the firmware. Both methods raise DeviceLost if it is gone."""

    def read(self) -> bytes:
        """Returns what has come, or nothing after POLL_SECONDS."""

    def write(self, data: bytes) -> None: ...


class Hello(NamedTuple):
    """What a firmware says of itself. `clock_hz` is 0 if it has no cycle counter."""

    frame_bytes: int
    clock_hz: int
    arena_size: int
    model_size: int
    model_crc: int
    target: str
    architecture: str
    compiler: str


class Outcome(NamedTuple):
    """How a load or a run ended. `stack_bytes` is 0 if unknown, and `operators_done` if there is no profiler."""

    status: int
    arena_used: int
    stack_bytes: int
    operators_done: int
    cycles: int


class Silent(Exception):
    """No reply came within the deadline."""

    def __init__(self, command: Command) -> None:
        self.was_computing = command in (Command.LOAD, Command.RUN, Command.RESUME)


class Faulted(Exception):
    """The firmware's log reports a crash."""


class Restarted(Exception):
    """The firmware no longer has the model loaded."""


class Mismatch(GateError):
    """The firmware answers, but not as this version's harness does."""


def pack_frame(message: bytes) -> bytes:
    content = message + _CRC.pack(zlib.crc32(message))
    return _END + content.replace(_ESCAPE, _ESCAPE + b"\xdd").replace(_END, _ESCAPE + b"\xdc") + _END


def unpack_frame(frame: bytes) -> bytes | None:
    """Returns the message in what lay between two end marks, or None if that is no whole frame."""
    content = frame.replace(_ESCAPE + b"\xdc", _END).replace(_ESCAPE + b"\xdd", _ESCAPE)
    message, crc = content[: -_CRC.size], content[-_CRC.size :]
    return message if len(message) >= _REPLY.size and crc == _CRC.pack(zlib.crc32(message)) else None


class Harness:
    """One firmware. Each request is repeated until it is answered, or raises Silent, Faulted or Restarted."""

    def __init__(self, line: Line, seconds: float) -> None:
        self._line, self._seconds = line, seconds
        self._sequence = 0
        self._frame_bytes = _LEAST_FRAME_BYTES
        self._unread = b""
        self._log = b""
        self._quickest: dict[Command, float] = {}

    def hello(self, seconds: float | None = None) -> Hello:
        self._ask(Command.HELLO, seconds=seconds)  # a late reply to an earlier host could pass for this one's
        _, content = self._ask(Command.HELLO, seconds=seconds)
        self._log = b""  # a crash before this run is no news of this model
        description = content[_HELLO.size :].decode(errors="replace").split("\n")
        hello = Hello._make((*_numbers(_HELLO, content), *[*description, "", ""][:3]))
        self._frame_bytes = max(hello.frame_bytes, _LEAST_FRAME_BYTES)
        return hello

    def load(self) -> Outcome:
        return self._work(Command.LOAD)

    def run(self, pause_after: int = NEVER) -> Outcome:
        return self._work(Command.RUN, pause_after)

    def resume(self, pause_after: int) -> Outcome:
        return self._work(Command.RESUME, pause_after)

    def write_input(self, position: int, data: bytes) -> None:
        offset = 0
        while offset < len(data):
            piece = data[offset : offset + self._frame_bytes]
            # The frame must fit the firmware's buffer, and an escape doubles a byte.
            while (excess := len(self._frame(Command.WRITE_INPUT, position, offset, piece)) - self._frame_bytes) > 0:
                piece = piece[: -((excess + 1) // 2)]
            self._ask(Command.WRITE_INPUT, position, offset, piece)
            offset += len(piece)

    def read(self, command: Command, index: int = 0) -> bytes:
        data = bytearray()
        while True:
            _, content = self._ask(command, index, len(data))
            (size,), piece = _numbers(_SIZE, content), content[_SIZE.size :]
            if size > _LARGEST_TENSOR:
                raise Mismatch(f"its harness announces {size:,} bytes, and the limit is {format_size(_LARGEST_TENSOR)}")
            data += piece
            if len(data) >= size or not piece:
                return bytes(data)

    def take_log(self) -> str:
        """Returns the lines that the firmware has printed since the last call."""
        log, self._log, self._unread = self._log + _as_log(self._unread), b"", b""
        plain = re.sub(rb"\x1b\[[0-9;]*m", b"", log)
        return "\n".join(line.decode() for line in re.findall(rb"[ -~]{4,}", plain))

    def _frame(self, command: Command, index: int, offset: int, data: bytes) -> bytes:
        return pack_frame(_REQUEST.pack(VERSION, self._sequence, command, index, offset) + data)

    def _work(self, command: Command, index: int = 0) -> Outcome:
        status, content = self._ask(command, index)
        return Outcome(status, *_numbers(_OUTCOME, content))

    def _ask(
        self, command: Command, index: int = 0, offset: int = 0, data: bytes = b"", seconds: float | None = None
    ) -> tuple[int, bytes]:
        frame, sequence, start = self._frame(command, index, offset, data), self._sequence, monotonic()
        self._sequence = (sequence + 1) % 256
        # A request that comes again during a run could interrupt it, and so add to its cycles.
        patience = _LEAST_PATIENCE + 2 * self._quickest.get(command, 0)
        end, reply = start + (seconds or self._seconds), None
        while reply is None:
            if monotonic() > end:
                raise Silent(command)
            self._line.write(frame)
            reply = self._await_reply(sequence, min(monotonic() + patience, end), command is not Command.HELLO)
            patience = max(patience, min(2 * patience, _MOST_PATIENCE))
        self._quickest[command] = min(monotonic() - start, self._quickest.get(command, inf))
        version, _, status = _REPLY.unpack_from(reply)
        if version != VERSION:
            raise Mismatch(f"its harness speaks version {version} of the protocol, and this is version {VERSION}")
        if status == Status.NOT_LOADED:
            raise Restarted
        if status not in (Status.OK, Status.FAILED, Status.PAUSED):
            raise Mismatch(f"its harness refuses the request {command.name}")
        return status, reply[_REPLY.size :]

    def _await_reply(self, sequence: int, end: float, minds_faults: bool) -> bytes | None:
        while monotonic() < end:
            replies = [it for it in self._receive() if it[1] == sequence and it[2] >= Status.OK]
            if minds_faults and _FAULT.search(self._log + _as_log(self._unread)):
                self._hear_last_words()
                raise Faulted
            if replies:
                return replies[0]
        return None

    def _receive(self) -> list[bytes]:
        """Returns the messages that have come. All else is the firmware's log."""
        pause()
        *frames, rest = (self._unread + self._line.read()).split(_END)
        self._unread = rest[-_MOST_LOG_BYTES * 2 :]
        messages = list(map(unpack_frame, frames))
        printed = (_as_log(frame) for frame, message in zip(frames, messages, strict=True) if not message)
        self._log = (self._log + b"".join(printed))[-_MOST_LOG_BYTES:]
        return list(filter(None, messages))

    def _hear_last_words(self) -> None:
        end = monotonic() + _LAST_WORDS_SECONDS
        with suppress(DeviceLost):
            while monotonic() < end:
                self._receive()


def _as_log(text: bytes) -> bytes:
    """Leaves out a frame that is damaged or not yet whole, which starts with the version."""
    return b"" if text[:1] == bytes([VERSION]) else text


def _numbers(layout: struct.Struct, content: bytes) -> tuple[int, ...]:
    if len(content) < layout.size:
        raise Mismatch("its harness gives a reply that is too short")
    return layout.unpack_from(content)

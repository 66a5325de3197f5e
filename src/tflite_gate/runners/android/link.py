"""The way to one phone through an ADB server. Each step has a deadline, and each failure a diagnosis."""

from __future__ import annotations

import os
import re
import struct
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import IO, TYPE_CHECKING, Any

from tflite_gate.core.errors import GateError, needs_extra
from tflite_gate.core.units import format_size
from tflite_gate.runners.devices import DeadlinePassed, DeviceLost
from tflite_gate.runners.place import CommandOutput

if TYPE_CHECKING:
    from tflite_gate.runners.android.client import Client

PORT_VARIABLE = "ANDROID_ADB_SERVER_PORT"
_LOOPBACK = "127.0.0.1"
_DEFAULT_PORT = "5037"
_PROBE_SECONDS = 5.0
_SETTLE_SECONDS = 0.3  # for the server to notice a pulled cable
_CHUNK = 64 << 10  # the most that the sync protocol allows
_CHUNKS_A_STEP = 256
_REGULAR_FILE = 0o100644


@dataclass(frozen=True)
class Address:
    """`may_start` says that a server is started there if none runs, as adb itself would."""

    host: str
    port: int
    may_start: bool = False

    @property
    def is_local(self) -> bool:
        return self.host in (_LOOPBACK, "localhost", "::1")

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def find_address(server: str | None) -> Address:
    """Returns the given `host:port`, or else the one that adb's environment variables name."""
    if server:
        return _parse(server, f"the ADB server '{server}' is not HOST:PORT")
    address = local_address()
    if socket := os.environ.get("ADB_SERVER_SOCKET"):
        complaint = f"ADB_SERVER_SOCKET is '{socket}', which is neither tcp:HOST:PORT nor tcp:PORT"
        kind, _, rest = socket.partition(":")
        if kind != "tcp":
            raise GateError(complaint)
        address = _parse(rest if ":" in rest else f"{_LOOPBACK}:{rest}", complaint)
    elif host := os.environ.get("ANDROID_ADB_SERVER_ADDRESS") or os.environ.get("ANDROID_ADB_SERVER_HOST"):
        address = Address(host.strip("[]"), address.port)
    return Address(address.host, address.port, may_start=address.is_local)


def local_address() -> Address:
    port = os.environ.get(PORT_VARIABLE) or _DEFAULT_PORT
    return _parse(f"{_LOOPBACK}:{port}", f"{PORT_VARIABLE} is '{port}', which is not a port")


def _parse(text: str, complaint: str) -> Address:
    match = re.fullmatch(r"(?:\[([\w:.%]+)\]|([\w.-]+)):([0-9]{1,5})", text)
    if not match or not 0 < int(match[3]) < 1 << 16:
        raise GateError(complaint)
    return Address(match[1] or match[2], int(match[3]))


class DeviceFull(DeviceLost):
    def __init__(self, serial: str, free: int | None) -> None:
        left = "" if free is None else f" ({format_size(free)} free)"
        super().__init__(f"{serial} is full{left}; delete apps, media or files under /data/local/tmp")


class CommandRefused(DeviceLost):
    """The phone is there, but would not do what we asked. `reason` is in its own words."""

    def __init__(self, serial: str, action: str, reason: str) -> None:
        self.reason = reason.strip()
        super().__init__(f"{serial} could not {action}: {self.reason or 'it gave no reason'}")


def unplugged(serial: str, server: Address, others: Sequence[str]) -> DeviceLost:
    seen = f"sees only {', '.join(others)}" if others else "sees no phone"
    fix = f"run `adb connect {serial}`" if ":" in serial else "check the cable, and that USB debugging is on"
    return DeviceLost(f"{serial} is unplugged: the ADB server at {server} {seen}; {fix}")


def not_ready(serial: str, state: str) -> DeviceLost:
    """`state` is as `adb devices` prints it."""
    if state in ("unauthorized", "authorizing"):
        what = "is unauthorized; unlock it, and accept 'Allow USB debugging?' with 'Always allow' ticked"
    elif state in ("offline", "connecting"):
        what = "is offline; run `adb reconnect offline`, or plug it in again or restart it"
    elif state == "no permissions":
        what = "may not be used by the ADB server's user; add a udev rule for it, and join the group plugdev"
    else:
        what = f"is in {state} mode; restart it into Android"
    return DeviceLost(f"{serial} {what}")


def hung(serial: str, action: str, seconds: float) -> DeviceLost:
    return DeviceLost(f"{serial} is hung: it did not {action} within {seconds:g} s, and no longer answers; restart it")


def connection_broke(serial: str, action: str) -> DeviceLost:
    return DeviceLost(f"the connection to {serial} broke when it was to {action}; check the cable and the hub's power")


def no_server(server: Address, error: Exception) -> DeviceLost:
    reason = getattr(error, "strerror", None) or str(error) or "timed out"
    start = f"adb -P {server.port} start-server" if server.is_local else f"adb -a -P {server.port} start-server"
    return DeviceLost(f"no ADB server answers at {server} ({reason}); check the address, or run `{start}` there")


@dataclass(frozen=True)
class Attached:
    """A phone that an ADB server knows. `state` is as `adb devices` prints it."""

    serial: str
    state: str

    @property
    def is_ready(self) -> bool:
        return self.state == "device"


def list_phones(server: str | None = None, seconds: float = 30.0) -> list[Attached]:
    """Returns all phones, also those that are not ready."""
    return _attached(_client(find_address(server)), seconds, may_start=True)


def import_adbutils() -> ModuleType:
    """adbutils reads the port when it is imported, and fails on an empty one, which adb takes as unset."""
    if os.environ.get(PORT_VARIABLE) == "":
        del os.environ[PORT_VARIABLE]
    local_address()
    try:
        return import_module("adbutils")
    except ImportError:
        raise needs_extra("reaching a phone", "device") from None


def _client(address: Address) -> Client:
    import_adbutils()
    from tflite_gate.runners.android.client import Client

    return Client(address)


def _attached(client: Client, seconds: float, may_start: bool = False) -> list[Attached]:
    from tflite_gate.runners.android.client import FAILURES

    client.allow(seconds)
    try:
        rows = client.list()
    except FAILURES as error:
        if not (may_start and client.address.may_start and isinstance(error, ConnectionRefusedError)):
            raise no_server(client.address, error) from None
        client.start_server()
        return _attached(client, seconds)
    # adbutils keeps only a state's first word.
    phones = [Attached(row.serial, "no permissions" if row.state == "no" else row.state) for row in rows]
    return sorted(phones, key=lambda phone: phone.serial)


class Link:
    """One thread at a time may use a link. Once the phone is lost, every step fails at once, even a clean-up."""

    def __init__(self, serial: str, address: Address, seconds: float) -> None:
        self.serial = serial
        self.seconds = seconds
        self._client = _client(address)
        self._lost = self._absence(_attached(self._client, seconds, may_start=True))
        with self._step("list its features"):
            self._device = self._client.device(serial)
            if "shell_v2" not in self._device.get_features().split(","):
                raise DeviceLost(f"{serial} is too old: its adbd reports no exit codes; use Android 8 or newer")

    def twin(self) -> Link:
        """Returns another link to the same phone, for another thread."""
        return Link(self.serial, self._client.address, self.seconds)

    def shell(
        self, script: str, action: str, seconds: float | None = None, interruptible: bool = False
    ) -> CommandOutput:
        """`action` completes "the phone could not ...". A step that cleans up must not be `interruptible`."""
        with self._step(action, seconds, interruptible):
            done = self._device.shell2(script, v2=True)
        return CommandOutput(done.returncode, done.stdout, done.stderr)

    def check(self, script: str, action: str) -> str:
        done = self.shell(script, action)
        if done.exit_code:
            raise CommandRefused(self.serial, action, done.stderr or done.stdout)
        return done.stdout

    def capture(self, script: str, action: str) -> bytes:
        with self._step(action):
            return bytes(self._device.shell2(script, v2=True, encoding=None).stdout)

    def start(self, script: str, action: str) -> tuple[str, Any]:
        """Returns the first line that a script prints, and its connection. Closing that ends the script."""
        with self._step(action):
            connection = self._device.open_transport()
            try:
                connection.send_command(f"shell,v2:{script}")
                connection.check_okay()
                _, size = struct.unpack("<BI", connection.read_exact(5))
                return connection.read_exact(size).decode(errors="replace").strip(), connection
            except BaseException:
                connection.close()
                raise

    def push(self, source: IO[bytes], path: str) -> None:
        """Speaks the protocol itself, because adbutils drops the reason for a failure. Each 16 MiB is a step."""
        action = f"receive {path}"
        with self._step(action), self._device.open_transport() as connection:
            connection.send_command("sync:")
            connection.check_okay()
            connection.send(_packet(b"SEND", f"{path},{_REGULAR_FILE}".encode()))
            for count, chunk in enumerate(iter(lambda: source.read(_CHUNK), b""), 1):
                connection.send(_packet(b"DATA", chunk))
                if count % _CHUNKS_A_STEP == 0:
                    self._client.allow(self.seconds)
            connection.send(struct.pack("<4sI", b"DONE", int(time.time())))
            status, size = struct.unpack("<4sI", connection.read_exact(8))
            if status != b"OKAY":
                raise CommandRefused(self.serial, action, connection.read_string(size))

    def pull(self, path: str) -> bytes:
        action, chunks = f"send {path}", []
        with self._step(action):
            try:
                for count, chunk in enumerate(self._device.sync.iter_content(path), 1):
                    chunks.append(chunk)
                    if count % _CHUNKS_A_STEP == 0:
                        self._client.allow(self.seconds)
            except Exception as error:
                if error.args[1:] == (path,):  # how adbutils passes on the phone's own refusal
                    raise CommandRefused(self.serial, action, error.args[0]) from None
                raise
        return b"".join(chunks)

    @contextmanager
    def _step(self, action: str, seconds: float | None = None, interruptible: bool = False) -> Iterator[None]:
        from tflite_gate.runners.android.client import FAILURES, TIMEOUTS

        if self._lost:
            raise self._lost
        seconds = self.seconds if seconds is None else seconds
        self._client.allow(seconds, interruptible)
        try:
            yield
        except TIMEOUTS:
            if self._answers():
                message = f"{self.serial} did not {action} within {seconds:g} s, and was stopped"
                raise DeadlinePassed(f"{message}; if it is only slow, raise `timeout` under `device:`") from None
            raise self._lose(hung(self.serial, action, seconds)) from None
        except FAILURES:
            time.sleep(_SETTLE_SECONDS)
            # Even if the phone is back, its lock went with the connection.
            raise self._lose(connection_broke(self.serial, action)) from None

    def _answers(self) -> bool:
        from tflite_gate.runners.android.client import FAILURES

        self._client.allow(min(self.seconds, _PROBE_SECONDS))
        with suppress(*FAILURES):
            self._client.device(self.serial).shell2("true", v2=True)
            return True
        return False

    def _lose(self, if_still_listed: DeviceLost) -> DeviceLost:
        try:
            self._lost = self._absence(_attached(self._client, min(self.seconds, _PROBE_SECONDS))) or if_still_listed
        except DeviceLost as no_server:
            self._lost = no_server
        return self._lost

    def _absence(self, phones: list[Attached]) -> DeviceLost | None:
        for phone in phones:
            if phone.serial == self.serial:
                return None if phone.is_ready else not_ready(self.serial, phone.state)
        return unplugged(self.serial, self._client.address, [phone.serial for phone in phones])


def _packet(kind: bytes, content: bytes) -> bytes:
    return struct.pack("<4sI", kind, len(content)) + content

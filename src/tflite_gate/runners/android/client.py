"""An adbutils client with one deadline for a whole exchange.

The library's own timeouts apply to each read, so they never end a command that keeps printing. And when a connection
is refused, it starts a server on adb's default port, whichever was asked for.
"""

from __future__ import annotations

import socket
import subprocess
import time
from functools import cached_property

from adbutils import AdbClient, AdbConnection, AdbError, AdbTimeout, adb_path

from tflite_gate.runners.android.server import Address
from tflite_gate.runners.place import DeviceLost

_START_SECONDS = 30

TIMEOUTS = (TimeoutError, AdbTimeout)
# A connection that ends early shows as EOFError, and a peer that is not adb as ValueError.
FAILURES = (AdbError, EOFError, OSError, ValueError)


class Client(AdbClient):  # type: ignore[misc]
    """All reads and writes share one deadline, which `allow` sets."""

    def __init__(self, address: Address) -> None:
        super().__init__(address.host, address.port)
        self.address = address
        self._deadline = 0.0

    def allow(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds

    def seconds_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return left

    def make_connection(self, timeout: float | None = None) -> AdbConnection:
        plain = socket.create_connection((self.host, self.port), self.seconds_left())
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return _Connection(plain, self)

    def server_version(self) -> int:
        """adbutils asks before every command."""
        return self._version

    @cached_property
    def _version(self) -> int:
        return int(super().server_version())

    def start_server(self) -> None:
        try:
            command = [adb_path(), "-L", f"tcp:{self.port}", "start-server"]
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_START_SECONDS)
            failure = done.stderr.decode(errors="replace").strip() if done.returncode else None
        except (AdbError, OSError, subprocess.TimeoutExpired) as error:
            failure = str(error)
        if failure is not None:
            raise DeviceLost(
                f"cannot start an ADB server on port {self.port} ({failure}); "
                "install Android's platform tools and put adb on PATH"
            )


class _Connection(AdbConnection):  # type: ignore[misc]
    """It also stands in for its socket, which adbutils uses directly."""

    def __init__(self, plain: socket.socket, client: Client) -> None:
        self._socket = plain
        self._client = client

    @property
    def conn(self) -> _Connection:
        return self

    def send(self, data: bytes) -> int:
        self._socket.settimeout(self._client.seconds_left())
        self._socket.sendall(data)
        return len(data)

    def recv(self, size: int) -> bytes:
        self._socket.settimeout(self._client.seconds_left())
        return self._socket.recv(size)

    def close(self) -> None:
        self._socket.close()

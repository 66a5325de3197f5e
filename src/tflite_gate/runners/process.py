"""Child processes, which end at their deadline or when the run is interrupted."""

from __future__ import annotations

import math
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib.util import find_spec
from typing import IO, TYPE_CHECKING, Any

from tflite_gate.core.errors import GateError, needs_extra
from tflite_gate.core.parallel import POLL_SECONDS, interruption, pause
from tflite_gate.runners.child import wire

if TYPE_CHECKING:
    from tflite_gate.data.arrays import Array

_LAUNCHER = os.path.join(os.path.dirname(__file__), "child", "launch.py")
_WATCH_SECONDS = 0.05
_LOG_TAIL_BYTES = 4096
_PIPE_BYTES = 1 << 20
_spares: ContextVar[list[Child]] = ContextVar("spares")


class ChildLost(Exception):
    """The child died, or was killed at its deadline."""

    def __init__(self, how: str, timed_out: bool) -> None:
        super().__init__(how)
        self.timed_out = timed_out


class Child:
    """A process that hosts a runtime. `backlog_bytes` of requests can wait for it without blocking the sender."""

    def __init__(self, python: str, variables: Mapping[str, str] | None = None) -> None:
        self.python = python
        # The runtimes print their real reasons, so both of the child's streams go to a log.
        self._log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        # numpy's thread pool takes time to start, and the child has no use for it.
        environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1", **(variables or {})}
        try:
            self._process = _launch(python, self._log, environment)
        except OSError as error:
            self._log.close()
            raise GateError(f"cannot start {python}: {error.strerror}") from None
        assert self._process.stdin
        assert self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout
        self.backlog_bytes = _widen(self._requests) // 2
        self._deadline: float | None = None
        self._timed_out = False
        self._closed = threading.Event()
        self.interrupted = interruption()
        threading.Thread(target=self._watch, daemon=True).start()

    def send(self, fields: dict[str, Any], arrays: Sequence[Array], seconds: float) -> None:
        """Requests gather until the next `receive`, since a write that wakes the child costs as much as a small model.

        If the child has gone, `receive` says so once the replies that it did give are read.
        """
        self._deadline = time.monotonic() + seconds
        with suppress(OSError):
            wire.send(self._requests, fields, arrays)
        self._deadline = None

    def receive(self, seconds: float) -> tuple[dict[str, Any], list[Array]]:
        self._deadline = time.monotonic() + seconds
        try:
            with suppress(OSError):
                self._requests.flush()
            return wire.receive(self._replies)
        except (EOFError, OSError):
            pause()
            raise ChildLost(_describe_exit(self._process.wait()), self._timed_out) from None
        finally:
            self._deadline = None

    def log(self, start: int = 0, end: int | None = None, most: int | None = _LOG_TAIL_BYTES) -> str:
        """Returns the end of what the child printed between two positions, which each of its replies gives."""
        end = os.fstat(self._log.fileno()).st_size if end is None else end
        start = max(start, end - most) if most else start
        if sys.platform != "win32":
            # The child shares the file's position.
            return os.pread(self._log.fileno(), end - start, start).decode(errors="replace")
        self._log.seek(start)
        return self._log.read()[: end - start].decode(errors="replace")

    def close(self) -> None:
        self._closed.set()
        self._process.kill()
        self._process.wait()
        for stream in (self._requests, self._replies, self._log):
            with suppress(OSError):
                stream.close()

    def _watch(self) -> None:
        while not self._closed.wait(_WATCH_SECONDS):
            deadline = self._deadline
            if self.interrupted.is_set():
                self._process.kill()
            elif deadline is not None and time.monotonic() > deadline:
                self._timed_out = True
                self._process.kill()


def start_child(python: str) -> Child:
    with suppress(LookupError):  # there is no spare, or another thread has taken it
        if python == sys.executable:
            spare = _spares.get().pop()
            spare.interrupted = interruption()  # it was started in the main thread, and now serves this one
            return spare
    return Child(python)


@contextmanager
def head_start() -> Iterator[None]:
    """Starts the first child now, so that it imports numpy while this process does."""
    spares = [Child(sys.executable)]
    # Once it has freed a block this large, glibc stops returning each sample's memory and faulting it in again.
    bytes(4 << 20)
    token = _spares.set(spares)
    try:
        yield
    finally:
        _spares.reset(token)
        with suppress(IndexError):
            spares.pop().close()


def run_command(
    command: Sequence[str | os.PathLike[str]],
    seconds: float | None = None,
    cwd: str | None = None,
    variables: Mapping[str, str] | None = None,
) -> subprocess.CompletedProcess[str]:
    """Works like `subprocess.run`, but an interrupt also stops a command that another thread has started."""
    end, pipe = time.monotonic() + (math.inf if seconds is None else seconds), subprocess.PIPE
    with subprocess.Popen(
        command,
        cwd=cwd,
        env={**os.environ, **(variables or {})},
        stdin=subprocess.DEVNULL,
        stdout=pipe,
        stderr=pipe,
        encoding="utf-8",
        errors="replace",
    ) as process:
        try:
            while (left := end - time.monotonic()) > 0:
                pause()
                with suppress(subprocess.TimeoutExpired):
                    stdout, stderr = process.communicate(timeout=min(left, POLL_SECONDS))
                    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)
            raise subprocess.TimeoutExpired(command, seconds or 0)
        finally:
            process.kill()
            process.wait()


def zig(*words: str | os.PathLike[str]) -> None:
    """Runs the C compiler or the linker of the ziglang package."""
    if find_spec("ziglang") is None:
        raise needs_extra("building the runner", "device")
    done = run_command([sys.executable, "-m", "ziglang", *words])
    if done.returncode:
        raise GateError(f"ziglang could not build the runner: {' '.join(done.stderr.split())[:600]}")


def _launch(python: str, log: IO[bytes], environment: dict[str, str]) -> subprocess.Popen[bytes]:
    pipe = subprocess.PIPE
    return subprocess.Popen([python, _LAUNCHER], _PIPE_BYTES // 2, stdin=pipe, stdout=pipe, stderr=log, env=environment)


def _widen(pipe: IO[bytes]) -> int:
    """Returns the pipe's capacity, or 0 where that is not known."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            return fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    return 0


def _describe_exit(code: int) -> str:
    names = {member.value: member.name for member in signal.Signals}
    return names.get(-code, f"signal {-code}") if code < 0 else f"exit code {code}"

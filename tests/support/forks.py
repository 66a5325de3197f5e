"""Forks the runtimes' children from a process that has imported numpy, which is most of what starting one costs.

Each child is still a new process, which runs the gate's own launcher and imports its runtime. A gate that a test runs
as a command, and a child of another Python or with other search paths, start as they do for users.
"""

import atexit
import importlib
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import threading

_IMPORTED_ONCE = ("numpy", "mmap", "platform", "resource", "pkgutil")


class ForkServer:
    """`launch` stands in for `usual_launch`, which runs the script `launcher` in a new Python."""

    def __init__(self, launcher, usual_launch):
        self._launcher, self._usual_launch = launcher, usual_launch
        self._python, self._read_at_start = sys.executable, _read_at_start(os.environ)
        self._socket, self._lock = None, threading.Lock()

    def launch(self, python, log, environment):
        if (python, _read_at_start(environment)) != (self._python, self._read_at_start):
            return self._usual_launch(python, log, environment)
        with self._lock:
            self._socket = self._socket or self._start(environment)
        return _Fork(self._ask, log, environment)

    def _start(self, environment):
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            server = subprocess.Popen([self._python, __file__, self._launcher], stdin=theirs, env=environment, cwd="/")
        atexit.register(lambda: (ours.close(), server.wait()))
        return ours

    def _ask(self, request, descriptors=()):
        with self._lock:
            socket.send_fds(self._socket, [json.dumps(request).encode()], descriptors)
            return int(self._socket.recv(32))


class _Fork:
    """As much of a `Popen` as the gate uses. Its id stays its own until `wait`, since only that reaps it."""

    def __init__(self, ask, log, environment):
        (stdin, requests), (replies, stdout) = os.pipe(), os.pipe()
        self._ask, self.returncode = ask, None
        self.pid = ask({"environment": environment, "folder": os.getcwd()}, [stdin, stdout, log.fileno()])
        os.close(stdin)
        os.close(stdout)
        self.stdin, self.stdout = os.fdopen(requests, "wb", 1 << 19), os.fdopen(replies, "rb", 1 << 19)

    def kill(self):
        if self.returncode is None:
            os.kill(self.pid, signal.SIGKILL)

    def wait(self):
        if self.returncode is None:
            self.returncode = self._ask({"wait": self.pid})
        return self.returncode


def _read_at_start(environment):
    return {name: value for name, value in environment.items() if name.startswith(("PYTHON", "LD_"))}


def _serve():
    """Returns True in each child, and False here once the tests have ended."""
    with socket.socket(fileno=os.dup(0)) as tests:
        while True:
            message, streams, _, _ = socket.recv_fds(tests, 1 << 20, 3)
            if not message:
                return False
            request = json.loads(message)
            if "wait" in request:
                answer = os.waitstatus_to_exitcode(os.waitpid(request["wait"], 0)[1])
            elif not (answer := os.fork()):
                _become(streams, **request)
                return True
            for stream in streams:
                os.close(stream)
            tests.send(b"%d" % answer)


def _become(streams, environment, folder):
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)


if __name__ == "__main__":
    sys.path.remove(os.path.dirname(os.path.realpath(__file__)))
    for name in _IMPORTED_ONCE:
        importlib.import_module(name)
    if _serve():
        runpy.run_path(sys.argv[1], run_name="__main__")

"""A Cortex-M55 under QEMU, with the real TFLite Micro and CMSIS-NN of Arm's image."""

from __future__ import annotations

import os
import re
import shutil
import socket
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from tflite_gate.core.errors import GateError
from tflite_gate.core.units import MIB, format_size, some
from tflite_gate.model.graph import Model
from tflite_gate.model.ports import resource_names
from tflite_gate.project.job import Job
from tflite_gate.project.settings.device import CORTEX_M55
from tflite_gate.runners.devices import DeviceLost, Fingerprint, Unsupported
from tflite_gate.runners.micro import MicroRunner
from tflite_gate.runners.micro.image import WHEEL, build_firmware
from tflite_gate.runners.micro.protocol import POLL_SECONDS, Harness, Silent
from tflite_gate.runners.runner import Runner
from tflite_gate.targets import find_target
from tflite_gate.targets.operators import has_operator
from tflite_gate.targets.runtimes import MICRO

PROGRAM, MACHINE = "qemu-system-arm", "mps3-an547"
# m55/machine.cpp turns time back into instructions, and so depends on the shift.
_OPTIONS = (
    *("-machine", MACHINE, "-icount", "shift=7,sleep=off", "-semihosting-config", "enable=on,target=native"),
    *("-display", "none", "-serial", "none", "-monitor", "none", "-nic", "none"),
)
_START_SECONDS = 60
_MOST_MODEL_BYTES, _MOST_ARENA_BYTES = 128 * MIB, 256 * MIB
_NO_KERNEL = re.compile(r"Failed to get registration from op code (\w+)")
_NPU_OPERATOR = "ethos-u"


@contextmanager
def on_emulator(device: str, job: Job, model: Model) -> Iterator[Runner]:
    """Counts do not depend on this machine's load, so there is no lock."""
    with closing(Emulator(job)) as emulator:
        yield emulator


def find_qemu() -> str:
    program = shutil.which(PROGRAM)
    if not program or os.name != "posix":
        raise GateError(
            f"--device {CORTEX_M55} needs {PROGRAM} on Linux or macOS; "
            f"on Debian and Ubuntu: apt-get install {PROGRAM}; or use --docker"
        )
    return program


def qemu_command() -> list[str]:
    program = find_qemu()
    image, harness = (str(path).replace(",", ",,") for path in build_firmware())
    return [program, *_OPTIONS, "-device", f"loader,file={image}", "-device", f"loader,file={harness},cpu-num=0"]


def boot_order(model: Model, arena_size: int) -> bytes:
    """Returns what m55/engine.cpp reads before it answers requests."""
    sizes = (len(model.data), arena_size, len(model.subgraphs[0].operators), len(resource_names(model)))
    return struct.pack("<4I", *sizes) + model.data


class Emulator(MicroRunner):
    """Each model gets a new machine, and so does the next load after a failure."""

    id, version, unit = CORTEX_M55, str(WHEEL), "instructions"
    fingerprint = Fingerprint(CORTEX_M55, "firmware", "armv8.1-m.main", build=str(WHEEL))
    why_untimed = "the emulator counts instructions, which are no board's time"

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._command = qemu_command()
        self._machine = ExitStack()
        self._booted_with: tuple[memoryview, int | None] | None = None

    @property
    def environment(self) -> str:
        return CORTEX_M55

    def close(self) -> None:
        self._machine.close()

    def _provide(self, model: Model, arena: int | None) -> None:
        if len(model.data) > _MOST_MODEL_BYTES:
            raise Unsupported(f"the emulated board holds a model of at most {format_size(_MOST_MODEL_BYTES)}")
        if any(operator.name == _NPU_OPERATOR for _, operator in model.operators()):
            raise Unsupported("QEMU has no Ethos-U; run the model as it was before Vela, or on the board")
        if self._steps is not None and self._booted_with == (model.data, arena):
            return
        self.close()
        self._booted_with = model.data, arena
        qemu = self._machine.enter_context(closing(_Qemu(self._command)))
        self.arena_size = min(arena or _MOST_ARENA_BYTES, _MOST_ARENA_BYTES)
        qemu.write(boot_order(model, self.arena_size))
        self._harness = Harness(qemu, self._seconds)
        try:
            self._harness.hello(_START_SECONDS)
        except Silent:
            raise DeviceLost(f"{PROGRAM} did not start the firmware within {_START_SECONDS} s") from None

    def _refusal(self, words: str) -> Exception:
        """An operator that the image lacks is no fault of a model whose targets have it."""
        if missing := _NO_KERNEL.search(words):
            codes = {operator.code.name: operator.code for _, operator in self._model.operators()}
            lacking = [
                it for it in codes.values() if (it.is_custom if missing[1] == "CUSTOM" else it.name == missing[1])
            ]
            targets = [it for it in self._job.targets if it.runtime is MICRO] or [find_target(MICRO.name, {})]
            if lacking and all(has_operator(target, code) for target in targets for code in lacking):
                return Unsupported(f"Arm's image has no kernel for {some(code.name for code in lacking)}")
        return super()._refusal(words)


class _Qemu:
    """A running QEMU, as a Line. The firmware reads its standard input and writes its standard output."""

    def __init__(self, command: list[str]) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                command, stdin=theirs.fileno(), stdout=theirs.fileno(), stderr=self._errors
            )

    def read(self) -> bytes:
        self._socket.settimeout(POLL_SECONDS)
        with suppress(TimeoutError), self._as_loss():
            if data := self._socket.recv(1 << 16):
                return data
            raise ConnectionError
        return b""

    def write(self, data: bytes) -> None:
        self._socket.settimeout(_START_SECONDS)
        with suppress(TimeoutError), self._as_loss():
            self._socket.sendall(data)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._socket.close()
        self._errors.close()

    @contextmanager
    def _as_loss(self) -> Iterator[None]:
        try:
            yield
        except ConnectionError:
            code = self._process.wait()
            self._errors.seek(0)
            lines = self._errors.read().decode(errors="replace").splitlines()
            reason = next((line for line in lines if "warning:" not in line), f"exit code {code}")
            raise DeviceLost(f"{PROGRAM} ended ({reason}); {CORTEX_M55} needs QEMU 7.2 or later") from None

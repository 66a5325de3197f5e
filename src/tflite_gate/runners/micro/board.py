"""The user's board, or the user's own emulator, behind a serial port or a pyserial URL."""

from __future__ import annotations

import errno
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from time import monotonic

from tflite_gate.core.errors import GateError, needs_extra
from tflite_gate.core.locks import device_lock
from tflite_gate.core.parallel import pause
from tflite_gate.model.graph import Model
from tflite_gate.project.job import Job
from tflite_gate.project.settings import Settings
from tflite_gate.project.settings.device import SERIAL, DeviceSettings, device_settings
from tflite_gate.runners.devices import DeviceLost, Fingerprint, Unsupported, file_name
from tflite_gate.runners.failures import runtime_words
from tflite_gate.runners.micro import MicroRunner
from tflite_gate.runners.micro.flashing import renew_firmware
from tflite_gate.runners.micro.protocol import POLL_SECONDS, VERSION, Harness, Hello, Mismatch, Outcome, Silent
from tflite_gate.runners.runner import Round, Runner, Schedule, Timed

try:
    import serial
except ImportError:
    raise needs_extra("reaching a board", "device") from None

# Opening a port resets many boards, and this is time enough to boot.
_BOOT_SECONDS = 10.0
_REOPEN_SECONDS, _USB_SECONDS = 0.2, 4.0
RENEW = "run `tflite-gate export harness`, build and flash it, or name the commands `build` and `flash`"
_PORT_ADVICE = {
    errno.ENOENT: "plug the board in, or check the port's name",
    errno.EACCES: "give this user the port, on Linux through the group `dialout`",
    errno.EAGAIN: "close the program that has it open",
    errno.EBUSY: "close the program that has it open",
}


@contextmanager
def on_board(device: str, job: Job, model: Model) -> Iterator[Runner]:
    """Builds and flashes first, if the config says how and the board does not answer with this model."""
    settings = device_settings(job.settings)
    with device_lock(lock_name(device)), ExitStack() as opened:
        try:
            board = _connect(device, job, model, opened)
        except (DeviceLost, Stale):
            if not settings.renews_firmware:
                raise
            opened.close()  # many flashers need the port
            renew_firmware(port_of(device), job)
            board = _reconnect(device, job, model, opened)
        yield board


def port_of(device: str) -> str:
    if not (port := device.removeprefix(SERIAL).strip()):
        raise GateError(f"the device '{device}' names no port; write it like {SERIAL}/dev/ttyACM0 or {SERIAL}COM3")
    return port


def lock_name(device: str) -> str:
    """A port may have several names, as under /dev/serial/by-id."""
    port = port_of(device)
    return SERIAL + (os.path.realpath(port) if os.path.isabs(port) or os.path.exists(port) else port.lower())


def greet(device: str, settings: DeviceSettings) -> Hello:
    """Returns what the board's firmware says of itself. Raises GateError. The caller holds the board's lock."""
    with closing(_Port(device, settings)) as port:
        return _hello(device, Harness(port, settings.timeout), settings)


def why_stale(hello: Hello, model: Model, settings: Settings) -> str | None:
    size, crc = len(model.data), zlib.crc32(model.data)
    if (hello.model_size, hello.model_crc) != (size, crc):
        theirs = f"{hello.model_size:,} bytes and the CRC-32 {hello.model_crc:08x}"
        return f"its model has {theirs}, and this one {size:,} and {crc:08x}"
    if settings.arena and settings.arena != hello.arena_size:
        return f"its arena has {hello.arena_size:,} bytes, and `arena` is {settings.arena:,}"
    return None


class Stale(GateError):
    """The firmware holds another model, another arena or another version of the harness."""


class Unanswered(DeviceLost):
    """The port opens, but no harness answers."""


class Board(MicroRunner):
    version = f"harness {VERSION}"
    has_history = True

    def __init__(self, device: str, job: Job, model: Model, harness: Harness, hello: Hello) -> None:
        super().__init__(job)
        self.id, self._harness, self._flashed, self._hello = device, harness, model, hello
        self.fingerprint = Fingerprint(hello.target, "firmware", hello.architecture, build=hello.compiler or None)
        self.arena_size, self.clock_hz = hello.arena_size, hello.clock_hz or None
        self.unit = "cycles" if hello.clock_hz else None
        self.why_untimed = None if hello.clock_hz else "the firmware gives tflite_gate_serve() no clock rate"

    @property
    def environment(self) -> str:
        return file_name(f"board {self.fingerprint.chip} {self.fingerprint.abi}").lower()

    def time(self, subjects: Sequence[Timed], schedule: Schedule) -> list[Round]:
        """TFLite Micro overwrites its inputs, so each run sends them again. One run warms a board up."""
        if not self.clock_hz:
            return super().time(subjects, schedule)
        rounds = []
        for subject in subjects:
            self._warm_up(subject)
            call = subject.call._replace(continues=True)
            cycles = [self._in_state_for(call, self._cost).total for _ in range(schedule.runs)]
            ms = [1000 * it / self.clock_hz for it in cycles]
            rounds.append(Round(ms, ms, cycles))
        return rounds

    def _provide(self, model: Model, arena: int | None) -> None:
        if model is not self._flashed and model.data != self._flashed.data:
            raise Unsupported("a board runs only the model in its flash")

    def _confirm_firmware(self) -> None:
        if self._harness.hello() != self._hello:
            raise GateError(f"{self} restarted into another firmware, as after a rollback; flash it again")

    def _refusal(self, words: str) -> Exception:
        return super()._refusal(f"{words} (the firmware's arena has {self.arena_size:,} bytes)")

    def _note_time(self, outcome: Outcome) -> None:
        if not outcome.cycles:
            self.unit = self.clock_hz = None
            self.why_untimed = "tflite_gate_cycles() stands still, as the DWT's counter does under QEMU"
        elif self.clock_hz:
            self.last_run_ms = 1000 * outcome.cycles / self.clock_hz
            self.first_run_ms = self.first_run_ms or self.last_run_ms


def _connect(device: str, job: Job, model: Model, opened: ExitStack) -> Board:
    settings = device_settings(job.settings)
    harness = Harness(opened.enter_context(closing(_Port(device, settings))), settings.timeout)
    hello = _hello(device, harness, settings)
    if reason := why_stale(hello, model, job.settings):
        raise Stale(f"the firmware on {device} is stale: {reason}; {RENEW}")
    return Board(device, job, model, harness, hello)


def _reconnect(device: str, job: Job, model: Model, opened: ExitStack) -> Board:
    """A board's USB port is gone for a moment after flashing."""
    end = monotonic() + device_settings(job.settings).timeout
    while True:
        try:
            return _connect(device, job, model, opened)
        except Stale as stale:
            what = str(stale).removesuffix(f"; {RENEW}")
            raise GateError(f"after `flash`, {what}; `build` must run `tflite-gate export harness` first") from None
        except DeviceLost as lost:
            if monotonic() > end:
                raise DeviceLost(f"after `flash`, {lost}") from None
        opened.close()
        pause(_REOPEN_SECONDS)


def _hello(device: str, harness: Harness, settings: DeviceSettings) -> Hello:
    seconds = min(settings.timeout, _BOOT_SECONDS) if settings.renews_firmware else settings.timeout
    try:
        return harness.hello(seconds)
    except Mismatch as mismatch:
        raise Stale(f"the firmware on {device} is stale: {mismatch}; {RENEW}") from None
    except Silent:
        printed = runtime_words("", harness.take_log())
        raise Unanswered(
            f"no harness answers on {device} within {seconds:g} s{printed and ', where the board prints: '}{printed}; "
            f"reset the board, and check that its firmware calls tflite_gate_serve() at {settings.baud} baud"
        ) from None


class _Port:
    """A serial port, as a Line."""

    def __init__(self, device: str, settings: DeviceSettings) -> None:
        self._device, self._settings = device, settings
        self._open()

    def read(self) -> bytes:
        with self._reopening():
            return self._port.read(self._port.in_waiting or 1)
        return b""

    def write(self, data: bytes) -> None:
        with self._reopening():
            self._port.write(data)

    def close(self) -> None:
        with suppress(OSError):
            self._port.close()

    def _open(self) -> None:
        device, settings = self._device, self._settings
        try:
            self._port = serial.serial_for_url(
                port_of(device), settings.baud, timeout=POLL_SECONDS, write_timeout=settings.timeout, exclusive=True
            )
        except ValueError as error:
            raise GateError(f"cannot open {device}: {error}") from None
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else str(error)
            advice = _PORT_ADVICE.get(error.errno or 0, "check that the board or the emulator is there")
            raise DeviceLost(f"cannot open {device} ({reason}); {advice}") from None

    @contextmanager
    def _reopening(self) -> Iterator[None]:
        """A board's own USB port is gone for a moment when it restarts. The request that was lost is sent again."""
        try:
            yield
        except OSError as error:
            self.close()
            if "://" in self._device:
                raise DeviceLost(f"{self._device} closed ({error}); an emulator ends if its core locks up") from None
            end = monotonic() + min(self._settings.timeout, _USB_SECONDS)
            while monotonic() < end:
                pause(_REOPEN_SECONDS)
                with suppress(DeviceLost):
                    self._open()
                    return
            raise DeviceLost(
                f"{self._device} was unplugged ({error}); check its cable. A board's own USB port also goes in a crash"
            ) from None

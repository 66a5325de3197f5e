"""The keys under `device`."""

from __future__ import annotations

from tflite_gate.project.keys import (
    ANY_CHANGE,
    BY_ITS_KEYS,
    FEWER_ITEMS,
    HIGHER,
    MORE_ITEMS,
    NEVER,
    OTHER_LENGTH,
    SMALLER_TEST,
    Fields,
    ListOf,
    Looser,
    Need,
    Section,
    key,
)
from tflite_gate.project.settings.common import COUNT, SHARE, TEXTS, TOLERANCE, Tolerance
from tflite_gate.project.values import (
    BOOLEAN,
    DURATION,
    FILE,
    SHA256,
    TEXT,
    Choice,
    Number,
    Value,
    integer,
    problem,
    text,
)
from tflite_gate.targets.runtimes import GPU

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from tflite_gate.project.document import Node
    from tflite_gate.project.loader import Scope
    from tflite_gate.project.settings import Settings
    from tflite_gate.targets.target import Target


CORTEX_M55, SERIAL = "qemu-cortex-m55", "serial:"
DELEGATES = ("cpu", "xnnpack", "gpu", "nnapi")
ABIS = ("arm64-v8a", "armeabi-v7a", "x86_64", "x86", "riscv64")
LEAST_RUNS = 30
_A_DAY = 86_400
_HIGHEST_CPU = 62  # the runner takes them as the bits of a signed number


def is_microcontroller(device: str) -> bool:
    return device == CORTEX_M55 or device.startswith(SERIAL)


def _needs_device(suits: Callable[[str], bool], is_micro: bool | None, reason: str, fix: str) -> Need:
    """If the config names no device, `--device` may, so the targets tell which kinds the model is meant for."""

    def is_met(settings: Settings, targets: Sequence[Target], path: str) -> bool:
        if devices := device_settings(settings).devices:
            return any(map(suits, devices))
        return is_micro is None or any(target.runtime.has_fixed_arena == is_micro for target in targets)

    return Need(is_met, reason, fix, "device")


_NEEDS_PHONE = _needs_device(
    lambda device: not is_microcontroller(device),
    False,
    "on a microcontroller",
    "name a phone in `device.devices`",
)
_NEEDS_GPU = _NEEDS_PHONE.replace(
    is_met=lambda settings, targets, path: (
        _NEEDS_PHONE.is_met(settings, targets, path)
        or settings.kernels == GPU
        or any(target.accelerator == "gpu" for target in targets)
    )
)
_NEEDS_EMULATOR = _needs_device(
    lambda device: device == CORTEX_M55,
    True,
    f"here, because only {CORTEX_M55} counts instructions",
    "name that in `device.devices`",
)
_NEEDS_BOARD = _needs_device(
    lambda device: device.startswith(SERIAL),
    True,
    "without a board on a serial port",
    f"name one in `device.devices`, as {SERIAL}PORT",
)
_NEEDS_CLOCK = _needs_device(
    lambda device: device != CORTEX_M55,
    None,
    f"on {CORTEX_M55}, which counts instructions instead of time",
    "name a board or a phone in `device.devices`",
)


class Binary(Section):
    """A runtime library or a runner of the user's."""

    path: str | None = key(None, FILE, ANY_CHANGE, "A file of yours.")
    url: str | None = key(None, TEXT, NEVER, "A download, which needs its sha256.")  # the hash fixes the content
    sha256: str | None = key(None, SHA256, ANY_CHANGE, "The file's hash.")
    only: str | None = key(
        None, Choice("system or ABI", ("android", "linux", *ABIS)), ANY_CHANGE, "The one system or ABI that it is for."
    )

    def conflict(self) -> str | None:
        is_unclear = bool(self.path) == bool(self.url) or (self.url and not self.sha256)
        return "give either 'path', or 'url' and 'sha256'" if is_unclear else None


def _short_binary(node: Node, scope: Scope) -> dict[str, str]:
    if "://" in text(node):
        raise problem(node, "a download needs its hash: write {url: ..., sha256: ...}")
    return {"path": FILE.parse(node, scope)}


_BINARIES = ListOf(Fields(Binary, Value(_short_binary)))


class DeviceSettings(Section):
    devices: tuple[str, ...] = key(
        (),
        TEXTS,
        Looser("fewer items than all"),
        "Serials, SERIAL@HOST:PORT, local, qemu-arm64, qemu-cortex-m55 or serial:PORT. Default: all attached phones.",
    )
    adb_server: str | None = key(None, TEXT, ANY_CHANGE, "The HOST:PORT for serials that name none.", _NEEDS_PHONE)
    timeout: float = key(30.0, Number(0.001, _A_DAY), HIGHER, "The seconds that one step may take.")
    library: tuple[Binary, ...] = key((), _BINARIES, OTHER_LENGTH, "Your own runtime libraries.", _NEEDS_PHONE)
    runner: tuple[Binary, ...] = key((), _BINARIES, OTHER_LENGTH, "Your own builds of the runner.", _NEEDS_PHONE)

    delegates: tuple[str, ...] = key(
        ("xnnpack",),
        ListOf(Choice("delegate", DELEGATES), "'delegates' is empty, so nothing would be checked"),
        FEWER_ITEMS,
        "The delegates to run the model on.",
        _NEEDS_PHONE,
    )
    gpu_precision: str = key(
        "fp16", Choice("precision", ("fp16", "fp32")), ANY_CHANGE, "The GPU's precision in the app.", _NEEDS_GPU
    )
    nnapi_accelerator: str | None = key(
        None, TEXT, ANY_CHANGE, "An accelerator's name. Default: Android's choice.", _NEEDS_PHONE
    )
    threads: int = key(1, integer(1, 256), ANY_CHANGE, "The threads of the interpreter and of XNNPACK.", _NEEDS_PHONE)
    cpus: tuple[int, ...] = key(
        (), ListOf(integer(0, _HIGHEST_CPU)), ANY_CHANGE, "The cores to pin the runner to.", _NEEDS_PHONE
    )
    match_driver: bool = key(False, BOOLEAN, HIGHER, "Whether to keep a golden for each GPU driver.", _NEEDS_PHONE)

    allowed_fallbacks: int = key(
        1, integer(0), HIGHER, "How many operators gpu and nnapi may leave on the CPU.", _NEEDS_GPU
    )
    cpu_operators: tuple[str, ...] = key(
        (), TEXTS, MORE_ITEMS, "Operators that may stay on the CPU, uncounted.", _NEEDS_GPU
    )
    cpu_tolerance: Tolerance | None = key(
        None, TOLERANCE, BY_ITS_KEYS, "How far a delegate may be from the CPU, or a microcontroller from the host."
    )

    latency_budget: float | None = key(None, DURATION, HIGHER, "The most for P95, such as 200ms.")
    latency_rise: float = key(0.15, SHARE, HIGHER, "How much slower the model may become.", _NEEDS_CLOCK)
    latency_seconds: float = key(15.0, Number(0), SMALLER_TEST, "How long to sample for a clear answer.", _NEEDS_PHONE)
    latency_signature: str | None = key(None, TEXT, ANY_CHANGE, "The signature to time. Default: the first.")
    runs: int = key(
        LEAST_RUNS, integer(LEAST_RUNS, 100_000), SMALLER_TEST, "The least number of runs in a round.", _NEEDS_PHONE
    )
    cool_seconds: float = key(120.0, Number(0), ANY_CHANGE, "How long to wait for a hot phone.", _NEEDS_PHONE)

    instruction_budget: int | None = key(
        None, COUNT, HIGHER, "The most instructions on qemu-cortex-m55, such as 2M.", _NEEDS_EMULATOR
    )
    instruction_rise: float = key(
        0.05, SHARE, HIGHER, "How many more instructions the model may take there.", _NEEDS_EMULATOR
    )

    baud: int = key(115_200, integer(300, 100_000_000), NEVER, "The rate of a board's serial port.", _NEEDS_BOARD)
    build: str | None = key(
        None, TEXT, NEVER, "The command that builds a board's firmware when the model has changed.", _NEEDS_BOARD
    )
    flash: str | None = key(None, TEXT, NEVER, "The command that then puts it on the board.", _NEEDS_BOARD)
    flash_seconds: float = key(
        900.0, Number(0.001, _A_DAY), NEVER, "How long each of those two may take.", _NEEDS_BOARD
    )

    @property
    def renews_firmware(self) -> bool:
        return bool(self.build or self.flash)


def device_settings(settings: Settings) -> DeviceSettings:
    return DeviceSettings(**(settings.device or {}))

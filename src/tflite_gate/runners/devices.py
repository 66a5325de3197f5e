"""The kinds of device that `--device` can name, and what identifies one. This needs no extra."""

from __future__ import annotations

import platform
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from hashlib import sha256
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tflite_gate.core.errors import GateError
from tflite_gate.project.settings import Settings
from tflite_gate.project.settings.device import CORTEX_M55, SERIAL

if TYPE_CHECKING:
    from tflite_gate.model.graph import Model
    from tflite_gate.project.job import Job
    from tflite_gate.runners.runner import Runner

LOCAL, QEMU = "local", "qemu-arm64"
_MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}
_ABIS = {"aarch64": "arm64-v8a", "armv7l": "armeabi-v7a", "armv8l": "armeabi-v7a", "i686": "x86"}


class DeviceLost(GateError):
    """The device is unplugged, unauthorized, offline, full or hung. This says nothing about the model."""


class DeadlinePassed(DeviceLost):
    """A command outlived its deadline, and was stopped."""


class CannotServe(DeviceLost):
    """The device is sound, but there is no runner or runtime library for its kind."""


class Unsupported(GateError):
    """The runner lacks something that this model needs. This says nothing about the model."""


@dataclass(frozen=True)
class Fingerprint:
    """What a runner runs on. `system` is a name such as android or linux, and `abi` is as Android names it.

    A field is None if the device does not report it.
    """

    chip: str
    system: str
    abi: str
    android_version: str | None = None
    model: str | None = None
    build: str | None = None
    gpu: str | None = None
    driver: str | None = None

    def is_before_android(self, release: int) -> bool:
        """A preview has a name in place of a number, and counts as new."""
        major = (self.android_version or "").partition(".")[0]
        return major.isdecimal() and int(major) < release


@dataclass(frozen=True)
class DeviceKind:
    """The devices whose names match the glob `pattern`.

    `open` takes a device's name, the job, and its model as it will run. It locks the device, gives its runner, and
    cleans up afterwards. A kind that `runs_alone` is timed on this machine's own processor, so no other device is
    served meanwhile. `identify` reads a fingerprint more cheaply than `open`.
    """

    pattern: str
    open: Callable[[str, Job, Model], AbstractContextManager[Runner]]
    has_delegates: bool = False
    runs_alone: bool = False
    identify: Callable[[str, Settings], Fingerprint] | None = None


def _lazy(module: str, function: str) -> Callable[..., Any]:
    return lambda *arguments: getattr(import_module(f"tflite_gate.runners.{module}"), function)(*arguments)


PHONE = DeviceKind("*", _lazy("native", "on_phone"), has_delegates=True, identify=_lazy("android", "identify_phone"))
BOARD = DeviceKind(f"{SERIAL}*", _lazy("micro.board", "on_board"))

# The first match counts, and any other name is a phone's serial.
DEVICE_KINDS = [
    DeviceKind(LOCAL, _lazy("native", "on_this_machine"), has_delegates=True, runs_alone=True),
    DeviceKind(QEMU, _lazy("native", "on_this_machine"), has_delegates=True),
    DeviceKind(CORTEX_M55, _lazy("micro.emulator", "on_emulator")),
    BOARD,
    PHONE,
]


def kind_of(device: str) -> DeviceKind:
    return next(kind for kind in DEVICE_KINDS if fnmatchcase(device, kind.pattern))


def open_device(device: str, job: Job, model: Model) -> AbstractContextManager[Runner]:
    """Locks the device for the block, and gives a runner that uses no delegate."""
    return kind_of(device).open(device, job, model)


def identify_device(device: str, job: Job, model: Model) -> Fingerprint:
    if identify := kind_of(device).identify:
        return identify(device, job.settings)
    with open_device(device, job, model) as runner:
        return runner.fingerprint


def machine(reported: str | None = None) -> str:
    """Returns this machine's architecture, or the one that another Python reported, as Linux names it."""
    name = (reported or platform.machine()).lower()
    return _MACHINES.get(name, name)


def abi_of(machine: str) -> str:
    """Returns Android's name for what `uname -m` prints."""
    return _ABIS.get(machine, machine)


def environment_name(device: Fingerprint, delegate: str, match_driver: bool = False) -> str:
    """Returns a name such as sm8550-android14-gpu-fp16. Devices share a golden if they share this name."""
    parts = [device.chip, f"{device.system}{device.android_version or ''}"]
    if device.system == "android" and device.abi != "arm64-v8a":
        parts.append(device.abi)
    parts.append(delegate)
    if match_driver and (device.driver or device.system == "android"):
        if not device.driver:
            raise GateError("`match_driver` is set, but the phone does not report its driver")
        parts.append(f"driver {sha256(device.driver.encode()).hexdigest()[:8]}")
    return file_name(" ".join(parts)).lower()


def file_name(text: str) -> str:
    """Keeps only letters, digits and hyphens, because a dot would read as the end of a C array's name."""
    return re.sub(r"[^A-Za-z0-9_]+", "-", text.replace("+", " plus ")).strip("-")

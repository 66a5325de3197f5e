"""Where the native runner runs: a phone over ADB, this machine, or an emulated ARM one."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Protocol

from tflite_gate.core.errors import GateError

LOCAL, QEMU = "local", "qemu-arm64"
_ABIS = {"aarch64": "arm64-v8a", "armv7l": "armeabi-v7a", "armv8l": "armeabi-v7a", "i686": "x86"}


def abi_of(machine: str) -> str:
    """Android's name for what `uname -m` prints."""
    return _ABIS.get(machine, machine)


class DeviceLost(GateError):
    """The device is unplugged, unauthorized, offline, full or hung. This says nothing about the model."""


class DeadlinePassed(DeviceLost):
    """A command outlived its deadline, and was stopped."""


@dataclass(frozen=True)
class Fingerprint:
    """`system` is android, linux, darwin or windows, and `abi` is as Android names it. None is unknown."""

    chip: str
    system: str
    abi: str
    android_version: str | None = None
    model: str | None = None
    build: str | None = None
    gpu: str | None = None
    driver: str | None = None


@dataclass(frozen=True)
class Completed:
    """A command that a signal ended has exit code 128 plus the signal's number, as in a shell."""

    exit_code: int
    stdout: str
    stderr: str


class Place(Protocol):
    """Ready for use inside the `with` block that opened it, which also holds its lock and cleans up.

    Paths that it gives and takes are the place's own. Every method may raise DeviceLost.
    """

    id: str
    fingerprint: Fingerprint
    folder: str  # this run's own, removed afterwards

    def install(self, path: Path, executable: bool = False) -> str:
        """Make a file available under its own name, and return its path. An unchanged file is not sent again."""

    def write(self, path: str, content: bytes) -> None: ...

    def read(self, path: str) -> bytes: ...

    def run(self, command: Sequence[str], seconds: float) -> Completed:
        """The words reach the program as they are. Raises DeadlinePassed."""


def environment_name(device: Fingerprint, delegate: str, match_driver: bool) -> str:
    """Such as sm8550-android14-gpu-fp16. Phones that share the name share a golden, and no others do."""
    parts = [device.chip, f"{device.system}{device.android_version or ''}"]
    if device.system == "android" and device.abi != "arm64-v8a":
        parts.append(device.abi)
    parts.append(delegate)
    if match_driver and device.system == "android":
        if not device.driver:
            raise GateError("`match_driver` is set, but the phone does not report its driver")
        parts.append(f"driver {sha256(device.driver.encode()).hexdigest()[:8]}")
    return file_name(" ".join(parts)).lower()


def file_name(text: str) -> str:
    """Letters, digits and hyphens. A dot would read as the end of a C array's name."""
    return re.sub(r"[^A-Za-z0-9_]+", "-", text.replace("+", " plus ")).strip("-")

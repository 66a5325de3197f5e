"""What is missing on this machine and on its devices. All of it runs on the base install."""

from __future__ import annotations

import platform
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from tflite_gate.core.version import __version__
from tflite_gate.project.config import Project
from tflite_gate.project.settings import Settings
from tflite_gate.project.settings.device import CORTEX_M55, device_settings, is_microcontroller
from tflite_gate.runners.devices import BOARD, PHONE, QEMU, kind_of
from tflite_gate.runners.doctor.boards import ReadModels, check_board, check_commands, check_firmware_files
from tflite_gate.runners.doctor.diagnosis import Diagnosis, ok
from tflite_gate.runners.doctor.emulator import check_emulator, is_linked
from tflite_gate.runners.doctor.machine import (
    EXTRAS,
    check_binaries,
    check_cache,
    check_extra,
    check_git,
    check_history,
    check_package,
    check_qemu,
    check_runtimes,
    check_zig,
    has_goldens,
)
from tflite_gate.runners.doctor.phones import check_adb, examine_phones, locate

__all__ = ["EXTRAS", "Examination", "examine"]


@dataclass(frozen=True)
class Examination:
    host: list[Diagnosis]
    phones: dict[str, list[Diagnosis]]
    boards: dict[str, list[Diagnosis]]

    @property
    def sections(self) -> dict[str, list[Diagnosis]]:
        return {"This machine": self.host, **self.phones, **self.boards}

    def count(self, status: str) -> int:
        return sum(check.status == status for checks in self.sections.values() for check in checks)


class _Needs:
    """What the config, or the devices that are named in its place, ask of this machine."""

    def __init__(self, project: Project, models: Iterable[Settings], named: Sequence[str]) -> None:
        own = [device_settings(settings) for settings in models if settings.device is not None]
        self.settings = own or [device_settings(project.default_settings())]
        self.devices = [(device, it) for it in self.settings for device in named or it.devices]
        self.any_device = bool(named or own)
        self.attached_phones = not named and not all(it.devices for it in own)
        self.phones = [locate(device, it.adb_server) for device, it in self.devices if kind_of(device) is PHONE]
        self.boards = {device: it for device, it in self.devices if kind_of(device) is BOARD}
        self.emulator = self.names(CORTEX_M55)
        has_others = not all(is_microcontroller(device) for device, _ in self.devices)
        self.only_microcontrollers = bool(self.devices) and not has_others and not self.attached_phones
        self.native_runner = self.any_device and not self.only_microcontrollers

    def names(self, device: str) -> bool:
        return any(device == name for name, _ in self.devices)


def examine(
    project: Project, models: Mapping[str, Settings], config: Diagnosis, named: Sequence[str], read: ReadModels
) -> Examination:
    """Examines the `named` devices, or else those of the config and all attached phones."""
    needs = _Needs(project, models.values(), named)
    host = [
        ok("tflite-gate", f"{__version__}, on Python {platform.python_version()}"),
        config,
        *check_git(project.root, list(models)),
        *_check_tools(project, list(models.values()), needs),
        check_cache(),
        check_history(),
    ]
    boards = {device: list(check_board(device, it, models, read)) for device, it in needs.boards.items()}
    if needs.only_microcontrollers:
        return Examination(host, {}, boards)
    host += [check_qemu(needs.names(QEMU)), check_adb(bool(needs.phones) or needs.attached_phones)]
    servers = [] if named else list(dict.fromkeys(it.adb_server for it in needs.settings))
    attached, phones = examine_phones(needs.phones, servers, needs.attached_phones, needs.settings)
    return Examination(host + attached, phones, boards)


def _check_tools(project: Project, models: Sequence[Settings], needs: _Needs) -> Iterator[Diagnosis]:
    must_link = needs.emulator and not is_linked()
    yield check_extra("sim", needs.any_device or has_goldens(project))
    if not needs.only_microcontrollers:
        yield check_extra("device", needs.native_runner)
    yield check_extra("ci", is_needed=False)
    yield from check_runtimes(project, models)
    if must_link or not needs.only_microcontrollers:
        yield check_zig(must_link or (needs.native_runner and not all(it.runner for it in needs.settings)))
    yield from check_binaries([binary for it in needs.settings for binary in (*it.library, *it.runner)])
    if needs.emulator or not needs.only_microcontrollers:
        yield from check_emulator(needs.emulator)
    yield check_package("pyelftools", must_link or any(it.firmware for it in models))
    yield from check_firmware_files(models)
    if needs.boards:
        yield check_package("pyserial", is_needed=True)
        yield from check_commands(project.root, (it for device, it in needs.devices if device in needs.boards))

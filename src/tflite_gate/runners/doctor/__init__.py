"""What is missing on this machine and on its phones. All of it runs on the base install."""

from __future__ import annotations

import platform
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from tflite_gate.core.errors import GateError
from tflite_gate.core.version import __version__
from tflite_gate.project.config import Project
from tflite_gate.project.settings import Settings, device_settings
from tflite_gate.runners.android.link import list_phones
from tflite_gate.runners.doctor import host
from tflite_gate.runners.doctor.host import Diagnosis, check_git, failure, lack, ok
from tflite_gate.runners.doctor.phones import SECONDS, check_phone
from tflite_gate.runners.place import LOCAL, QEMU

_Phone = tuple[str, str | None]  # its serial and its server


@dataclass(frozen=True)
class Examination:
    host: list[Diagnosis]
    phones: dict[str, list[Diagnosis]]

    def count(self, status: str) -> int:
        return sum(check.status == status for checks in (self.host, *self.phones.values()) for check in checks)


def examine(project: Project, models: Mapping[str, Settings], config: Diagnosis, named: Sequence[str]) -> Examination:
    """With `named` devices, only those are examined; else the config's, and all that are attached."""
    own = [device_settings(settings) for settings in models.values() if settings.device is not None]
    own = own or [device_settings(project.default_settings())]
    devices = [(device, it.adb_server) for it in own for device in named or it.devices]
    uses_devices = bool(named) or any(settings.device is not None for settings in models.values())
    phones: dict[_Phone, bool] = dict.fromkeys(
        (_locate(*pair) for pair in devices if pair[0] not in (LOCAL, QEMU)), True
    )
    uses_phones = bool(phones) or (uses_devices and not devices)

    found = [
        ok("tflite-gate", f"{__version__}, on Python {platform.python_version()}"),
        config,
        *check_git(project.root, list(models)),
        host.check_extra("sim", uses_devices or host.has_goldens(project)),
        host.check_extra("device", uses_devices),
        host.check_extra("ci", is_needed=False),
        *host.check_runtimes(project, list(models.values())),
        host.check_zig(uses_devices and not all(it.runner for it in own)),
        host.check_qemu(any(device == QEMU for device, _ in devices)),
        *host.check_binaries([binary for it in own for binary in (*it.library, *it.runner)]),
        host.check_cache(),
        host.check_history(),
        host.check_adb(uses_phones),
    ]
    if host.version_of("adbutils") is None:
        return Examination(found, {})
    if not named:
        servers = dict.fromkeys(it.adb_server for it in own)
        found += _find_attached(list(servers), phones, are_needed=uses_devices and not devices)
    with ThreadPoolExecutor() as pool:
        checks = pool.map(lambda phone: list(check_phone(phone[0], phone[1], phones[phone])), phones)
        names = ["@".join(filter(None, phone)) for phone in phones]
        return Examination(found, dict(zip(names, checks, strict=True)))


def _locate(device: str, default_server: str | None) -> _Phone:
    serial, _, server = device.partition("@")
    return serial, server or default_server


def _find_attached(servers: Sequence[str | None], phones: dict[_Phone, bool], are_needed: bool) -> Iterator[Diagnosis]:
    """Adds them to `phones`, which says of each whether the project needs it."""
    for server in servers:
        try:
            attached = list_phones(server, SECONDS)
        except GateError as error:
            yield failure("phones", error, are_needed)
            continue
        for phone in attached:
            phones.setdefault((phone.serial, server), are_needed)
        where = f" to {server}" if server else ""
        if attached:
            yield ok("phones", f"{len(attached)} attached{where}")
        else:
            yield lack("phones", f"none attached{where}", "plug one in, with USB debugging on", are_needed)

"""Whether adb works, and whether each phone is fit for a run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.util import find_spec
from shlex import quote

from tflite_gate.core.errors import GateError
from tflite_gate.core.locks import DeviceBusy
from tflite_gate.core.parallel import in_parallel
from tflite_gate.core.units import format_size
from tflite_gate.project.settings.device import DeviceSettings
from tflite_gate.runners.android import claim, is_emulator, read_conditions, read_fingerprint
from tflite_gate.runners.android.evidence import why_no_slices
from tflite_gate.runners.android.link import Link, import_adbutils, list_phones
from tflite_gate.runners.android.server import find_address
from tflite_gate.runners.android.storage import find_home, free_bytes
from tflite_gate.runners.devices import CannotServe, Fingerprint
from tflite_gate.runners.doctor.diagnosis import (
    IN_USE,
    Diagnosis,
    failure,
    install_command,
    lack,
    ok,
    output_of,
    version_of,
)
from tflite_gate.runners.history import History

_PHONE_SECONDS = 10.0
_LEAST_FREE_BYTES = 200 << 20  # the runtime library, a model and its cases
_LOW_BATTERY_PERCENT = 20
_CAN_EXECUTE = 'cp "$(command -v sh)" {home}/sh && {home}/sh -c true; code=$?; rm -f {home}/sh; exit $code'

Phone = tuple[str, str | None]  # its serial and its server


def check_adb(is_needed: bool) -> Diagnosis:
    """Only a server on this machine needs the program."""
    if find_spec("adbutils") is None:
        return lack("adb", "adbutils is not installed", install_command("device"), is_needed)
    try:
        adbutils = import_adbutils()
    except GateError as error:
        return failure("adb", error, is_needed)
    try:
        path = adbutils.adb_path()
    except adbutils.AdbError:
        path = None
    if path and (lines := output_of(path, "version").splitlines()):
        return ok("adb", f"{lines[0].rpartition(' ')[2]}, at {path}")
    return lack("adb", "no adb program works here", "install Android's platform tools and put adb on PATH")


def examine_phones(
    named: Iterable[Phone], servers: Sequence[str | None], needs_attached: bool, settings: Sequence[DeviceSettings]
) -> tuple[list[Diagnosis], dict[str, list[Diagnosis]]]:
    """Returns what each of the servers has attached, and the checks of those phones and of the named ones."""
    if version_of("adbutils") is None:
        return [], {}
    phones = dict.fromkeys(named, True)
    named = list(phones)
    attached = list(_find_attached(servers, phones, needs_attached))

    def examine(phone: Phone) -> list[Diagnosis]:
        return list(check_phone(*phone, settings, is_needed=phones[phone], is_named=phone in named))

    checks = in_parallel(examine, list(phones), len(phones))
    if checks and needs_attached and all(map(_is_unserved, checks)):
        attached.append(lack("phones", "none can be served", "follow the advice on a phone's system", is_needed=True))
    return attached, dict(zip(("@".join(filter(None, phone)) for phone in phones), checks, strict=True))


def _is_unserved(checks: list[Diagnosis]) -> bool:
    return any(check.name == "system" and check.status != "ok" for check in checks)


def locate(device: str, default_server: str | None) -> Phone:
    serial, _, server = device.partition("@")
    return serial, server or default_server


def _find_attached(servers: Sequence[str | None], phones: dict[Phone, bool], are_needed: bool) -> Iterator[Diagnosis]:
    """Adds the attached phones to `phones`, which says of each whether the project needs it."""
    for server in servers:
        try:
            attached = list_phones(server, _PHONE_SECONDS)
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


def check_phone(
    serial: str, server: str | None, settings: Sequence[DeviceSettings], is_needed: bool, is_named: bool
) -> Iterator[Diagnosis]:
    """Says whether a phone is fit for a run. This changes no setting, and leaves a phone that is in use alone."""
    try:
        link = Link(serial, find_address(server), _PHONE_SECONDS)
        home = find_home(link)
        with claim(link, home, seconds=0):
            fingerprint = read_fingerprint(link)
            yield ok("connection", fingerprint.model or "ready")
            yield _check_system(link, fingerprint, settings, is_named)
            yield _check_gpu(serial, fingerprint)
            yield _check_storage(link, home, is_needed)
            yield _check_conditions(link)
            yield from _check_tools(link, home, fingerprint)
    except DeviceBusy:
        yield lack("connection", *IN_USE)
    except CannotServe as error:
        yield failure("system", error, is_named)
    except GateError as error:
        yield failure("connection", error, is_needed)


def _check_system(link: Link, phone: Fingerprint, settings: Sequence[DeviceSettings], is_named: bool) -> Diagnosis:
    """A run skips a phone that it cannot serve, unless that phone is named."""
    with suppress(ImportError):  # the extras have checks of their own
        from tflite_gate.runners.native.binaries import require_own_files_fit, require_served

        try:
            for own in settings:
                require_served(phone, own)
                require_own_files_fit(phone, own)
        except GateError as error:
            return failure("system", error, is_named)
    detail = f"{phone.chip}, {phone.abi}, {f'Android {phone.android_version}' if phone.android_version else 'Linux'}"
    return ok("system", f"{detail}; an emulator, so it is not timed" if is_emulator(link) else detail)


def _check_gpu(serial: str, phone: Fingerprint) -> Diagnosis:
    if phone.driver:
        return ok("gpu", f"{phone.gpu}, driver {phone.driver}{_last_driver_change(serial, phone)}")
    return lack("gpu", "it names no driver, so a driver update will go unnoticed", "let it finish starting")


def _last_driver_change(serial: str, phone: Fingerprint) -> str:
    with suppress(GateError):  # the history has a check of its own
        history = History()
        history.record(serial, phone)
        if changes := [change for change in history.changes(serial) if change.field == "driver"]:
            return f"; it was {changes[-1].old} until {changes[-1].last_seen_old} UTC"
    return ""


def _check_storage(link: Link, home: str, is_needed: bool) -> Diagnosis:
    free = free_bytes(link, home)
    if free is not None and free < _LEAST_FREE_BYTES:
        fix = f"delete apps or media until {format_size(_LEAST_FREE_BYTES)} are free"
        return lack("storage", f"only {format_size(free)} free", fix, is_needed)
    trial = link.shell(_CAN_EXECUTE.format(home=quote(home)), "run a program")
    if trial.exit_code:
        fix = "use a phone that no management policy restricts"
        return lack("storage", f"programs cannot run from {home}: {trial.stderr.strip()}", fix, is_needed)
    return ok("storage", "writable" if free is None else f"{format_size(free)} free")


def _check_conditions(link: Link) -> Diagnosis:
    conditions = read_conditions(link)
    if conditions.is_hot:
        return lack("conditions", str(conditions), "let it cool; take off its case and turn its screen down")
    if conditions.battery_percent is not None and conditions.battery_percent < _LOW_BATTERY_PERCENT:
        return lack("conditions", str(conditions), "charge it, as phones slow down on a low battery")
    return ok("conditions", str(conditions))


def _check_tools(link: Link, home: str, phone: Fingerprint) -> Iterator[Diagnosis]:
    if "--txt" not in link.shell("perfetto --help 2>&1", "look for Perfetto").stdout:
        yield lack("perfetto", "absent, so --perfetto will fail", "use Android 12 or newer")
    elif reason := why_no_slices(link, phone):
        yield lack("perfetto", f"can record the system, but {reason}", "use Android 12 or newer, or a userdebug build")
    else:
        yield ok("perfetto", "can record")
    if notes := link.shell(f"ls {quote(home)}/undo", "list its changed settings").stdout.split():
        detail = f"a lost run left these changed: {', '.join(notes)}"
        yield lack("settings", detail, "run `tflite-gate device` on it, which first restores them")

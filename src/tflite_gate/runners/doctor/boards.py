"""Whether each board answers and holds its model, and whether its firmware can be built and flashed."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from tflite_gate.core.errors import GateError
from tflite_gate.core.locks import DeviceBusy, device_lock
from tflite_gate.core.paths import display_path
from tflite_gate.core.units import format_clock, format_size, some
from tflite_gate.model.faults import ModelError
from tflite_gate.model.graph import Model
from tflite_gate.project.settings import Settings
from tflite_gate.project.settings.device import DeviceSettings, device_settings
from tflite_gate.runners.devices import DeviceLost
from tflite_gate.runners.doctor.diagnosis import IN_USE, Diagnosis, failure, install_command, lack, ok

if TYPE_CHECKING:
    from tflite_gate.runners.micro.protocol import Hello

# Gives the models in a file, as a firmware would hold them.
ReadModels = Callable[[str], Iterable[Model]]

_ANSWER_SECONDS = 10.0
_FLASH_WILL_RUN = "nothing, if `flash` works: the next run calls it"

_SEPARATORS = ("", "&&", "||", ";", "|", "&")
_ASSIGNMENT = re.compile(r"(?!PATH=)\w+=")
_PLAIN_NAME = re.compile(r"[\w./][\w./+-]*")
# Words of the shell's own. Many change where the programs after them are looked for.
_BUILT_IN = re.compile(
    r"\.|alias|call|case|cd|command|copy|declare|eval|exec|exit|export|for|function|if|pushd|read|set|source|time|trap"
    r"|type|ulimit|umask|unset|until|wait|while"
)


def check_board(
    device: str, settings: DeviceSettings, models: Mapping[str, Settings], read: ReadModels
) -> Iterator[Diagnosis]:
    """Only greets the harness, and leaves a board that is in use alone."""
    try:
        from tflite_gate.runners.micro.board import Stale, Unanswered, greet, lock_name, port_of
        from tflite_gate.runners.micro.protocol import VERSION
    except (ImportError, GateError):
        yield lack("port", "cannot be opened without the [device] extra", install_command("device"), is_needed=True)
        return
    try:
        with device_lock(lock_name(device), seconds=0):
            hello = greet(device, settings.replace(timeout=min(settings.timeout, _ANSWER_SECONDS)))
    except DeviceBusy:
        yield lack("port", *IN_USE)
    except (Stale, Unanswered) as error:
        yield ok("port", f"opens at {settings.baud} baud")
        yield _unless_flashed(failure("harness", error), settings.renews_firmware)
    except GateError as error:
        # `flash` may be what starts the emulator behind a URL, but it plugs in no board.
        may_start = isinstance(error, DeviceLost) and "://" in port_of(device) and settings.renews_firmware
        yield _unless_flashed(failure("port", error), may_start)
    else:
        yield ok("port", f"opens at {settings.baud} baud")
        built_for = f"{hello.target} ({hello.architecture}), with an arena of {format_size(hello.arena_size)}"
        yield ok("harness", f"protocol version {VERSION}, for {built_for}")
        yield _check_clock(hello)
        yield from _check_models(device, hello, models, read)


def _unless_flashed(fault: Diagnosis, will_flash: bool) -> Diagnosis:
    return lack(fault.name, fault.detail, _FLASH_WILL_RUN) if will_flash else fault


def _check_clock(hello: Hello) -> Diagnosis:
    if hello.clock_hz:
        return ok("clock", format_clock(hello.clock_hz))
    return lack("clock", "none, so latency will be skipped", "give tflite_gate_serve() the rate of the cycle counter")


def _check_models(device: str, hello: Hello, models: Mapping[str, Settings], read: ReadModels) -> Iterator[Diagnosis]:
    """Each model whose config names the board must get onto it. If there is no such model, any one will do."""
    from tflite_gate.runners.micro.board import RENEW

    held = [path for path in models if _holds(hello, path, models[path], read)]
    named = [path for path, it in models.items() if device in device_settings(it).devices]
    others = [path for path in named or (() if held else models) if path not in held]
    renewed = [path for path in others if device_settings(models[path]).renews_firmware]
    if held:
        yield ok("model", f"holds {some(held)}")
    if renewed:
        yield ok("model", f"`flash` will renew the firmware for {some(renewed)}")
    if (stale := [path for path in others if path not in renewed]) and (named or not renewed):
        holds = f"a model of {hello.model_size:,} bytes in an arena of {hello.arena_size:,}"
        yield lack("model", f"the firmware is stale: {holds} is not {some(stale)}", RENEW, is_needed=True)


def _holds(hello: Hello, path: str, settings: Settings, read: ReadModels) -> bool:
    from tflite_gate.runners.micro.board import why_stale

    with suppress(GateError, ModelError):  # `check` says what is wrong with the file
        return any(not why_stale(hello, model, settings) for model in read(path))
    return False


def check_commands(folder: str, settings: Iterable[DeviceSettings]) -> Iterator[Diagnosis]:
    """Looks for the programs that `build` and `flash` start, and runs none."""
    commands = ((key, command) for it in settings for key, command in (("build", it.build), ("flash", it.flash)))
    for key, command in dict.fromkeys(pair for pair in commands if pair[1]):
        found = {it: shutil.which(os.path.join(folder, it) if "/" in it else it) for it in _programs(command or "")}
        if absent := [program for program, path in found.items() if not path]:
            # An earlier command may write a script, but it installs no program.
            is_certain = "/" not in absent[0] or (key == "build" and absent[0] == next(iter(found)))
            fix = f"install it, make it executable, or correct `{key}` in the config"
            yield lack(key, f"there is no program {some(absent)}", fix, is_certain)
        elif found:
            yield ok(key, f"found {', '.join(found)}")
        else:
            yield lack(key, f"only the shell can tell what `{command}` starts", "try it by hand")


def _programs(command: str) -> Iterator[str]:
    """Yields the first word of each command in the line, as far as that can be told without a shell."""
    words = shlex.shlex(command.replace("\\\n", " "), posix=os.name != "nt", punctuation_chars="();<>|&\n")
    words.whitespace, words.whitespace_split, is_first = " \t\r", True, True
    with suppress(ValueError):  # an open quote, which the shell will report
        for word in words:
            if word and word.strip("\n") in _SEPARATORS:
                is_first = True
            elif word in ("<<", "(") or (is_first and not _ASSIGNMENT.match(word) and not _is_program(word)):
                return
            elif is_first and _is_program(word):
                is_first = False
                yield word


def _is_program(word: str) -> bool:
    return bool(_PLAIN_NAME.fullmatch(word)) and not _BUILT_IN.fullmatch(word)


def check_firmware_files(models: Iterable[Settings]) -> Iterator[Diagnosis]:
    for path, settings in {it.firmware: it for it in models if it.firmware}.items():
        if os.path.exists(path):
            yield _check_elf(path)
        else:
            is_needed = settings.rules.get("firmware-missing", "error") == "error"
            fix = "build the firmware, or correct `firmware` in the config"
            yield lack("firmware", f"{display_path(path)} does not exist", fix, is_needed)


def _check_elf(path: str) -> Diagnosis:
    name = display_path(path)
    try:
        from tflite_gate.project.firmware.elf import read_elf

        elf = read_elf(path)
    except ImportError:
        return lack("firmware", f"{name} cannot be read without pyelftools", "pip install pyelftools", is_needed=True)
    except GateError as error:
        return failure("firmware", GateError(f"{name}: {error}"))
    return ok("firmware", f"{name}, linked for {elf.bits}-bit {elf.machine}")

from __future__ import annotations

import json
import textwrap
from typing import TYPE_CHECKING, Any

from tflite_gate.checks import all_rules
from tflite_gate.cli.options import add_config_option, add_format_option
from tflite_gate.core.units import format_clock, format_size
from tflite_gate.project.projects import Projects
from tflite_gate.reports.terminal import printable, table
from tflite_gate.targets import all_targets, find_target
from tflite_gate.targets.board_names import OTHER_NAMES, part_of
from tflite_gate.targets.operators import builtins_of, customs_of, release_of, runtime_label

if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace
    from collections.abc import Iterator, Mapping

    from tflite_gate.targets.target import Target


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="a target to describe, such as gd32f407 or litert@2.14")
    add_config_option(parser)
    add_format_option(parser)


def run(arguments: Namespace) -> int:
    custom = Projects(all_rules, arguments.config).current().targets
    targets = [find_target(arguments.name, custom)] if arguments.name else list(all_targets(custom).values())
    if arguments.format == "json":
        print(json.dumps({"schema": 1, "targets": [_as_json(target, custom) for target in targets]}, indent=2))
    else:
        print(*(_description(targets[0], custom) if arguments.name else _listing(targets, custom)), sep="\n")
    return 0


def _part(target: Target, custom: Mapping[str, Target]) -> str | None:
    """Returns the exact part that a short name or a board's name stands for."""
    part = None if target.name in custom else part_of(target.name)
    return None if part == target.name else part


def _as_json(target: Target, custom: Mapping[str, Target]) -> dict[str, Any]:
    fields = {name: value for name, value in target.as_dict().items() if name != "extra_operators"}
    return fields | {
        "runtime": target.runtime.name,
        "release": release_of(target).label if target.release or target.runtime.has_releases else None,
        "stands_for": _part(target, custom),
        "operators": builtins_of(target),
        "custom_operators": customs_of(target),
    }


def _listing(targets: list[Target], custom: Mapping[str, Target]) -> list[str]:
    short_names = {_part(target, custom): target.name for target in targets}
    rows = [("NAME", "SHORT NAME", "RUNTIME", "RAM", "FLASH", "CLOCK", "DESCRIPTION")]
    for it in targets:
        if not _part(it, custom):
            short_name = "" if it.name in custom else short_names.get(it.name, "")
            figures = (_size(it.ram), _size(it.flash), format_clock(it.clock) if it.clock else "-")
            rows.append((it.name, short_name, it.runtime.name, *figures, it.description))
    return [
        *table(rows, right=(3, 4, 5)),
        "",
        "Boards also go by their PlatformIO, Arduino, Zephyr and Pico SDK names, such as esp32dev and nucleo_f401re.",
        "Pin a target to a release with @, as in litert@2.14, tflm@2024-05-31 or esp32@TensorFlowLite_ESP32.",
    ]


def _description(target: Target, custom: Mapping[str, Target]) -> Iterator[str]:
    yield printable(f"{target.name}: {target.description}")
    kernels = "" if target.runtime.has_releases else f" with {target.kernels} kernels"
    builtins, customs = builtins_of(target), customs_of(target)
    facts = {
        "Other names": ""
        if target.name in custom
        else ", ".join(OTHER_NAMES.get(part_of(target.name) or "", "").split()),
        "Runtime": runtime_label(target) + kernels,
        "RAM": _budget(target.ram, target.ram_reserve),
        "Flash": _budget(target.flash, target.flash_reserve),
        "Note": target.memory_note,
        "Source": target.source,
        "Core": target.core and target.core + (f", {target.cores} of them" if target.cores > 1 else ""),
        "Clock": format_clock(target.clock) if target.clock else "",
        "FPU": "yes" if target.has_fpu else "no",
        "SIMD": (target.simd or "").upper(),
        "Accelerator": target.npu or target.accelerator,
        "Flex": "yes" if target.has_flex else "no",
        f"Operators ({len(builtins)})": ", ".join(builtins) or "none",
        f"Custom ({len(customs)})": ", ".join(customs),
    }
    for label, text in facts.items():
        yield from textwrap.wrap(
            printable(text or ""),
            100,
            initial_indent=f"  {label:17}",
            subsequent_indent=" " * 19,
            break_on_hyphens=False,
        )


def _size(size: int | None) -> str:
    return "-" if size is None else format_size(size)


def _budget(size: int | None, reserve: int) -> str:
    if size is None:
        return "no limit"
    return format_size(size) + (f", of which {format_size(reserve)} is reserved" if reserve else "")

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, Namespace

import tflite_gate
from tflite_gate import gate
from tflite_gate.checks.static import firmware_arena
from tflite_gate.cli.options import add_config_option, add_target_option, request_from
from tflite_gate.core.errors import GateError
from tflite_gate.core.units import count, some
from tflite_gate.model.files import C_SUFFIXES, is_c_source
from tflite_gate.project.job import Job
from tflite_gate.reports.terminal import printable
from tflite_gate.rewrite import firmware, harness
from tflite_gate.rewrite.checkpoints import without_checkpoint_operators
from tflite_gate.rewrite.firmware import Export, UnfitModel, checked_name, choose, write_all

_NEXT_STEPS = """
Next (docs/microcontrollers.md has more):
  1. Compile the folder's .cpp files into a firmware that has TFLite Micro{own_kernels}.
  2. Include tflite_gate_port.h, and start the harness:
       Arduino    tflite_gate_serve_arduino(115200) in setup()
       ESP-IDF    tflite_gate_serve_esp_idf() in app_main()
       Zephyr     tflite_gate_serve_zephyr() in main(), with CONFIG_TIMING_FUNCTIONS=y
       Cortex-M   tflite_gate_serve_cortex_m(SystemCoreClock), with your tflite_gate_read() and tflite_gate_write()
  3. Flash it, and run `tflite-gate device --device serial:PORT`."""


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "The arena is sized for the targets that run TFLite Micro, or else for tflm."
    parser.add_argument(
        "kind",
        choices=("c-array", "resolver", "harness"),
        help="c-array: the model as an aligned const array; resolver: its operators and arena size, as a C++ header; "
        "harness: the sources by which a board runs it for `device --device serial:PORT`",
    )
    parser.add_argument("paths", nargs="*", metavar="MODEL", help="a .tflite file or a C array; default: all models")
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="default: standard output; an array in a .c, .cc or .cpp file gets a .h beside it; a harness: a folder",
    )
    parser.add_argument("--name", help="of the array, and the stem of other names; default: from the model's file")
    parser.add_argument("--member", metavar="NAME", help="the one to take, of a C file or a bundle with several models")
    add_target_option(parser)
    parser.add_argument("--force", action="store_true", help="replace files that this command did not write")
    add_config_option(parser)


def run(arguments: Namespace) -> int:
    output = None if arguments.output == "-" else arguments.output
    try:
        (_export_harness if arguments.kind == "harness" else _export_source)(arguments, output)
    except UnfitModel as error:
        print(f"tflite-gate: cannot export {printable(str(error))}", file=sys.stderr)
        return 1
    return 0


def _export_source(arguments: Namespace, output: str | None) -> None:
    if output is not None and not is_c_source(output):
        raise GateError(f"--output {output} must end in one of {', '.join(C_SUFFIXES)}")
    exports = _named(_exports(arguments), arguments.name)
    if arguments.kind == "c-array":
        texts = _array_texts(exports, output)
    else:
        texts = {output: firmware.resolver_header(exports)}
        _warn_of_failures(exports, arguments.config)
    if output is None:
        sys.stdout.write(texts[None])
        return
    if arguments.kind == "resolver" and any(_is_same_file(output, export.path) for export in exports):
        raise GateError(f"{output} holds the model; write the resolver to another file")
    files = {path: text for path, text in texts.items() if path}
    changed = write_all(files, arguments.force)
    for path in files:
        print(printable(f"wrote {path}" if path in changed else f"{path} is up to date"))


def _export_harness(arguments: Namespace, folder: str | None) -> None:
    if not folder or is_c_source(folder) or os.path.isfile(folder):
        raise GateError("the harness is several files; name a folder for them with -o")
    if arguments.name:
        raise GateError("--name is not for the harness, whose names are fixed")
    export, *others = _exports(arguments)
    if others:
        raise GateError(f"a harness holds one model; name one of {some(it.name for it in (export, *others))}")
    if len(names := {target.name.partition(" #")[0] for target in export.targets}) > 1:
        raise GateError(f"a harness is for one board; give --target once, with one of {some(sorted(names))}")
    in_firmware = firmware_arena(export.job)
    export = export.replace(model=without_checkpoint_operators(export.model))
    kernels = firmware.own_kernels([export])
    arena = harness.arena_size(export, in_firmware)
    files = {os.path.join(folder, name): text for name, text in harness.sources(export, arena).items()}
    _warn_of_failures([export], arguments.config)
    changed = write_all(files, arguments.force)
    print(printable(f"wrote {count(len(changed), 'file')} in {folder}" if changed else f"{folder} is up to date"))
    print(printable(f"{export.path} on {export.targets[0].name}, in an arena of {arena.size:,} bytes: {arena.origin}"))
    own = f", and define {', '.join(f'{it}()' for it in kernels)}" if kernels else ""
    print(_NEXT_STEPS.format(own_kernels=own))


def _exports(arguments: Namespace) -> list[Export]:
    return choose(_jobs(arguments), arguments.member or None, bool(arguments.target))


def _jobs(arguments: Namespace) -> list[Job]:
    jobs, paths = gate.select(request_from(arguments)).jobs, arguments.paths
    if paths and not any(os.path.isdir(path) or path.endswith((".yaml", ".yml")) for path in paths):
        return [job for job in jobs if job.name in paths]  # not the models that rest on these
    return jobs


def _warn_of_failures(exports: list[Export], config: str | None) -> None:
    """Warns if a kernel would fail. This is no error, since the firmware may bring kernels of its own."""
    for export in exports:
        report = tflite_gate.check(export.path, targets=[target.name for target in export.targets], config=config)
        faults = (it for model in report.models for it in model.findings if it.rule.startswith("kernel-"))
        if fault := next((it for it in faults if it.severity == "error"), None):
            print(printable(f"tflite-gate: warning: {export.path}: {fault.message}"), file=sys.stderr)


def _named(exports: list[Export], name: str | None) -> list[Export]:
    if name is None:
        return exports
    if len(exports) > 1:
        raise GateError(f"--name is for one model, and there are {len(exports)}")
    return [exports[0].replace(name=checked_name(name))]


def _array_texts(exports: list[Export], output: str | None) -> dict[str | None, str]:
    if output is None:
        return {None: firmware.array_source(exports, None)}
    if firmware.is_header(output):
        return {output: firmware.header_only(exports)}
    stem = os.path.splitext(output)[0]
    return {
        f"{stem}.h": firmware.array_header(exports),
        output: firmware.array_source(exports, f"{os.path.basename(stem)}.h"),
    }


def _is_same_file(path: str, other: str) -> bool:
    return os.path.exists(path) and os.path.samefile(path, other)

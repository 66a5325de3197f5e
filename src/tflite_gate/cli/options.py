"""The options that several commands share, and the request that they add up to."""

from __future__ import annotations

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence

from tflite_gate import gate
from tflite_gate.core import progress
from tflite_gate.core.errors import GateError
from tflite_gate.core.report import Report
from tflite_gate.model.files import C_SUFFIXES, MODEL_SUFFIXES
from tflite_gate.project.config import CONFIG_NAMES
from tflite_gate.project.job import Options
from tflite_gate.project.scope import parse_shard
from tflite_gate.project.selection import Request
from tflite_gate.project.settings.device import DELEGATES
from tflite_gate.reports import FORMATS
from tflite_gate.reports.delivery import deliver
from tflite_gate.reports.samples import without_samples
from tflite_gate.targets.runtimes import KERNELS, RUNTIMES

KERNELS_HELP = "the kernels to run on this machine, in place of the usual ones"


def add_config_option(parser: ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", help="the config; default: the nearest .tflite-gate.yaml")


def add_target_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--target",
        action="append",
        default=[],
        metavar="T",
        help="in place of the config's targets: tflm, a board, android@2.14, or any that `targets` lists; repeatable",
    )


def add_common_options(parser: ArgumentParser) -> None:
    add_config_option(parser)
    add_report_options(parser)


def add_report_options(parser: ArgumentParser) -> None:
    add_format_option(parser, FORMATS)
    parser.add_argument(
        "--report",
        action="append",
        default=[],
        type=_report_file,
        metavar="F=PATH",
        help="also write the report to PATH in format F; repeatable",
    )
    parser.add_argument("--strict", action="store_true", help="warnings fail too")


def add_samples_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--no-samples", action="store_true", help="leave your samples' pictures, answers and lists out of the reports"
    )


def _report_file(text: str) -> tuple[str, str]:
    format_name, _, path = text.partition("=")
    if format_name not in FORMATS or not path:
        raise ArgumentTypeError(f"'{text}' is not FORMAT=PATH with one of {', '.join(FORMATS)}")
    if path.lower().endswith((*MODEL_SUFFIXES, *C_SUFFIXES, *CONFIG_NAMES)):
        raise ArgumentTypeError(f"{path} is a name for a model or a config, which the report would overwrite")
    return format_name, path


def add_models_argument(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="MODEL", help="a model, a folder or a config; default: all models")


def add_inputs_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--inputs",
        action="append",
        default=[],
        metavar="PATH",
        help="real samples, in place of the config's: a file, folder or glob; repeatable",
    )


def add_artifacts_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--artifacts", metavar="FOLDER", help="for pictures, traces and logs; default: tflite-gate-artifacts"
    )


def add_format_option(parser: ArgumentParser, formats: Sequence[str] = ("text", "json")) -> None:
    parser.add_argument("--format", choices=formats, default="text", help="what to print; default: text")


def add_case_options(parser: ArgumentParser) -> None:
    add_models_argument(parser)
    add_target_option(parser)
    add_inputs_option(parser)
    add_artifacts_option(parser)
    add_scope_options(parser)
    add_common_options(parser)
    add_samples_option(parser)


def add_runtime_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--runtime",
        action="append",
        default=[],
        choices=RUNTIMES,
        help="the runtime to run on this machine, in place of the usual one; repeatable",
    )


def add_run_options(parser: ArgumentParser) -> None:
    add_case_options(parser)
    add_runtime_option(parser)
    parser.add_argument("--kernels", choices=KERNELS, help=KERNELS_HELP)
    parser.add_argument("--reference", metavar="FLOAT_MODEL", help="the float model that this one was quantized from")
    parser.add_argument("--layers", action="store_true", help="measure each layer's error and draw the heat map")


def add_device_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        action="append",
        default=[],
        metavar="DEVICE",
        help="a phone's serial, SERIAL@HOST:PORT on another ADB server, local, qemu-arm64, qemu-cortex-m55, "
        "or serial:PORT for a board; repeatable",
    )


def add_device_options(parser: ArgumentParser) -> None:
    add_device_option(parser)
    parser.add_argument(
        "--delegate",
        action="append",
        default=[],
        choices=DELEGATES,
        help="the delegate to run on a phone; default: xnnpack; repeatable",
    )


def add_latency_options(parser: ArgumentParser) -> None:
    add_base_option(parser)
    parser.add_argument("--perfetto", action="store_true", help="record a trace on each phone, as an artifact")
    parser.add_argument("--profile", action="store_true", help="time each operator on the device, in runs of their own")


def add_scope_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--changed-since", metavar="REF", help="only the models whose files, settings or goldens changed since REF"
    )
    parser.add_argument("--shard", type=_shard, metavar="I/N", help="only part I of N of the models, counted from 1")
    add_jobs_option(parser)


def add_jobs_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--jobs",
        dest="workers",
        type=_workers,
        metavar="N",
        help="how many models may run at once on this machine; default: the cores",
    )


def add_base_option(parser: ArgumentParser) -> None:
    parser.add_argument("--base", metavar="REF", help="compare each model with its version on this Git branch")


def add_score_option(parser: ArgumentParser) -> None:
    parser.add_argument("--score", action="store_true", help="also require each `score:` that this tier can measure")


def add_docker_option(parser: ArgumentParser) -> None:
    parser.add_argument("--docker", action="store_true", help="run in the gate's image, with Docker or Podman")


def add_emulator_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--emulator", action="store_true", help="then take the models whose config names qemu-cortex-m55 to it"
    )


def _shard(text: str) -> tuple[int, int]:
    try:
        return parse_shard(text)
    except GateError as error:
        raise ArgumentTypeError(str(error)) from None


def _workers(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"'{text}' is not a whole number of 1 or more")
    return int(text)


def request_from(arguments: Namespace) -> Request:
    """Gathers whichever of the shared options a command has."""
    given = vars(arguments).get
    artifacts = given("artifacts")
    overrides = {
        "targets": tuple(given("target", ())),
        "runtime": tuple(given("runtime", ())),
        "kernels": given("kernels"),
        "inputs": tuple(given("inputs", ())),
        "reference": given("reference"),
        "layers": given("layers"),
        "artifacts": artifacts and os.path.abspath(artifacts),
    }
    options = Options(
        strict=given("strict", False),
        devices=tuple(given("device", ())),
        delegates=tuple(given("delegate", ())),
        perfetto=given("perfetto", False),
        profile=given("profile", False),
        force=given("force", False),
        sensitivity=given("sensitivity", False),
        skip_unavailable=given("skip_unavailable", False),
        unsafe=given("unsafe", False),
        shrink=given("shrink", False),
        quantize=given("quantize"),
        embed=given("embed", False),
        minimum_score=given("minimum"),
        chamber=tuple(map(os.path.abspath, given("chamber", ()))),
    )
    scope = ("are_changes", "staged", "revision", "base", "changed_since", "shard", "workers")
    narrowed = {name: getattr(arguments, name) for name in scope if hasattr(arguments, name)}
    return Request(given("paths", ()), arguments.config, overrides, options, **narrowed)


def as_asked(report: Report, arguments: Namespace) -> Report:
    """Applies `--no-samples`, for a command that has it."""
    return without_samples(report) if getattr(arguments, "no_samples", False) else report


def deliver_run(make_report: Callable[[], Report], arguments: Namespace) -> int:
    with progress.shown():
        return deliver(lambda: as_asked(make_report(), arguments), arguments.format, arguments.report)


def run_gate(plan: gate.Plan, arguments: Namespace) -> int:
    """Runs the plan here, or with `--docker` the same command line in the gate's image."""
    request = request_from(arguments)
    if not getattr(arguments, "docker", False):
        return deliver_run(lambda: gate.run(request, plan), arguments)
    from tflite_gate.ci.container import run_in_container

    words = [word for word in arguments.words if word != "--docker"]
    return run_in_container(words, request, plan, arguments.format, arguments.report)

"""The options that `simulate`, `device`, `golden update` and `run` share."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from tflite_gate.api import select_jobs
from tflite_gate.cli.output import add_common_options, add_target_option, deliver
from tflite_gate.cli.scope import add_base_option, add_scope_options, scope_from
from tflite_gate.core import progress
from tflite_gate.core.report import Report
from tflite_gate.project.selection import Scope
from tflite_gate.project.settings import DELEGATES, DeviceChoice
from tflite_gate.targets.runtimes import KERNELS, RUNTIMES


def add_case_options(parser: ArgumentParser) -> None:
    parser.add_argument("models", nargs="*", metavar="MODEL", help="a model, a folder or a config; default: all models")
    parser.add_argument(
        "--inputs", action="append", default=[], metavar="PATH", help="real samples: a file, folder or glob; repeatable"
    )
    parser.add_argument(
        "--artifacts", metavar="FOLDER", help="for pictures, traces and logs; default: tflite-gate-artifacts"
    )
    add_scope_options(parser)
    add_common_options(parser)


def add_run_options(parser: ArgumentParser) -> None:
    add_case_options(parser)
    add_target_option(parser)
    parser.add_argument(
        "--runtime", action="append", default=[], choices=RUNTIMES, help="default: each runtime among the targets"
    )
    parser.add_argument("--kernels", choices=KERNELS, help="default: xnnpack; TFLite Micro has only reference")
    parser.add_argument("--reference", metavar="FLOAT_MODEL", help="the float model that this one was quantized from")
    parser.add_argument("--layers", action="store_true", help="measure each layer's error and draw the heat map")


def add_device_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        action="append",
        default=[],
        metavar="SERIAL",
        help="a phone's serial, SERIAL@HOST:PORT on another ADB server, local or qemu-arm64; repeatable",
    )
    parser.add_argument(
        "--delegate", action="append", default=[], choices=DELEGATES, help="on the device; default: xnnpack; repeatable"
    )


def add_latency_options(parser: ArgumentParser) -> None:
    add_base_option(parser, ", and time the two on the device")
    parser.add_argument("--perfetto", action="store_true", help="record a trace on each phone, as an artifact")


def device_choice(arguments: Namespace) -> DeviceChoice:
    return DeviceChoice(tuple(arguments.device), tuple(arguments.delegate), arguments.base, arguments.perfetto)


def jobs_from(arguments: Namespace) -> Scope:
    jobs = select_jobs(
        arguments.models,
        arguments.config,
        targets=arguments.target,
        runtime=arguments.runtime,
        kernels=arguments.kernels,
        inputs=arguments.inputs,
        reference=arguments.reference,
        layers=arguments.layers,
        artifacts=arguments.artifacts,
    )
    return scope_from(jobs, arguments)


def deliver_run(gate: Callable[[], Report], arguments: Namespace) -> int:
    with progress.shown():
        return deliver(gate, arguments.format, arguments.report)

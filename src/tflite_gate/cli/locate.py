from argparse import ArgumentParser, Namespace

from tflite_gate import gate
from tflite_gate.checks import Check
from tflite_gate.cli.options import (
    KERNELS_HELP,
    add_common_options,
    add_device_options,
    add_inputs_option,
    add_runtime_option,
    deliver_run,
)
from tflite_gate.core.errors import GateError, needs_extra
from tflite_gate.core.report import Report
from tflite_gate.project.job import Options
from tflite_gate.project.selection import Request
from tflite_gate.reports.sections import describe_divergence
from tflite_gate.targets.runtimes import KERNELS


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        "An option that is given twice names both sides. Given once, it names the second side of one model, "
        "or both sides of two. With no option, one model is run on XNNPACK and on the reference kernels. "
        "With --device, the host is the first side and the device the second, unless there are two models or two "
        "delegates: then both are on the device. Of the real samples, 32 are used."
    )
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("other", nargs="?", metavar="OTHER", help="another version of the model")
    add_runtime_option(parser)
    parser.add_argument("--kernels", action="append", default=[], choices=KERNELS, help=KERNELS_HELP)
    add_device_options(parser)
    add_inputs_option(parser)
    add_common_options(parser)


def run(arguments: Namespace) -> int:
    return deliver_run(lambda: _locate(arguments), arguments)


def _locate(arguments: Namespace) -> Report:
    try:
        from tflite_gate.checks.layers.locate import SideOptions, locate
    except ImportError:
        raise needs_extra("locate", "sim") from None
    if len(arguments.device) > 1:
        raise GateError("locate takes one --device; compare each with the host in turn")
    if arguments.delegate and not arguments.device:
        raise GateError("--delegate needs --device; on the host, use --kernels")
    device = next(iter(arguments.device), None)
    sides = SideOptions(arguments.other, arguments.runtime, arguments.kernels, device, arguments.delegate)
    check = Check("device" if arguments.device else "simulation", lambda job: locate(job, sides))
    request = Request([arguments.model], arguments.config, {"inputs": arguments.inputs}, Options(arguments.strict))
    report = gate.run(request.replace(workers=1), gate.Plan((check,), ()))
    if not report.models:
        raise GateError(f"{arguments.model} holds no model")
    if arguments.format == "text":
        print("".join(f"{line}\n" for model in report.models for line in describe_divergence(model)), end="")
    return report

from argparse import ArgumentParser, Namespace

from tflite_gate import gate
from tflite_gate.cli.options import (
    add_device_options,
    add_latency_options,
    add_run_options,
    deliver_run,
    request_from,
)
from tflite_gate.core.errors import GateError
from tflite_gate.core.report import Report
from tflite_gate.project.selection import Selection


def add_arguments(parser: ArgumentParser) -> None:
    add_run_options(parser)
    add_device_options(parser)
    add_latency_options(parser)


def run(arguments: Namespace) -> int:
    return deliver_run(lambda: gate.with_selection(request_from(arguments), _run_tiers), arguments)


def _run_tiers(selection: Selection) -> Report:
    options = selection.request.options
    if (options.devices or options.delegates) and all(job.settings.device is None for job in selection.all_jobs):
        raise GateError("`run` takes a model to a device only if its config has `device:`, and none has")
    return gate.judge(selection, gate.RUN)

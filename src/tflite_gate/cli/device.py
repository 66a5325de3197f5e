from argparse import ArgumentParser, Namespace

from tflite_gate.api import select_jobs
from tflite_gate.cli.running import (
    add_case_options,
    add_device_options,
    add_latency_options,
    deliver_run,
    device_choice,
)
from tflite_gate.cli.scope import scope_from
from tflite_gate.core.report import Report
from tflite_gate.flows import device_jobs


def add_arguments(parser: ArgumentParser) -> None:
    add_device_options(parser)
    add_latency_options(parser)
    parser.add_argument("--score", action="store_true", help="also require each model's `score:`")
    add_case_options(parser)


def run(arguments: Namespace) -> int:
    return deliver_run(lambda: _try_on_devices(arguments), arguments)


def _try_on_devices(arguments: Namespace) -> Report:
    jobs = select_jobs(arguments.models, arguments.config, inputs=arguments.inputs, artifacts=arguments.artifacts)
    return device_jobs(scope_from(jobs, arguments), arguments.strict, device_choice(arguments), score=arguments.score)

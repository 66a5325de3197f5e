from argparse import ArgumentParser, Namespace

from tflite_gate import gate
from tflite_gate.cli.options import (
    add_case_options,
    add_device_options,
    add_docker_option,
    add_latency_options,
    add_score_option,
    run_gate,
)


def add_arguments(parser: ArgumentParser) -> None:
    add_device_options(parser)
    add_latency_options(parser)
    add_score_option(parser)
    add_case_options(parser)
    add_docker_option(parser)


def run(arguments: Namespace) -> int:
    return run_gate(gate.DEVICE_AND_SCORE if arguments.score else gate.DEVICE, arguments)

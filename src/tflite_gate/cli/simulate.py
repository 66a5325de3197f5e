from argparse import ArgumentParser, Namespace

from tflite_gate import gate
from tflite_gate.cli.options import (
    add_base_option,
    add_docker_option,
    add_emulator_option,
    add_run_options,
    add_score_option,
    run_gate,
)


def add_arguments(parser: ArgumentParser) -> None:
    add_run_options(parser)
    add_base_option(parser)
    add_score_option(parser)
    parser.add_argument("--sensitivity", action="store_true", help="plant faults, and say which the cases notice")
    parser.add_argument("--revision", metavar="REV", help="judge the files of this Git commit, not the work tree's")
    parser.add_argument(
        "--skip-unavailable", action="store_true", help="skip a runtime that has no wheel for this kind of machine"
    )
    add_emulator_option(parser)
    add_docker_option(parser)


def run(arguments: Namespace) -> int:
    if arguments.emulator:
        from tflite_gate.ci.plans import simulation_plan

        return run_gate(simulation_plan(arguments.score), arguments)
    return run_gate(gate.SIMULATE_AND_SCORE if arguments.score else gate.SIMULATE, arguments)

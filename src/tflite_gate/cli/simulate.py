from argparse import ArgumentParser, Namespace

from tflite_gate.cli.running import add_run_options, deliver_run, jobs_from
from tflite_gate.cli.scope import add_base_option, refuse_comparison
from tflite_gate.core.report import Report
from tflite_gate.flows import simulate_jobs


def add_arguments(parser: ArgumentParser) -> None:
    add_run_options(parser)
    add_base_option(parser)
    parser.add_argument("--score", action="store_true", help="also require each `score:` that needs no device")
    parser.add_argument("--revision", metavar="REV", help="judge the files of this Git commit, not the work tree's")


def run(arguments: Namespace) -> int:
    return deliver_run(lambda: _simulate(arguments), arguments)


def _simulate(arguments: Namespace) -> Report:
    if not arguments.revision:
        return simulate_jobs(jobs_from(arguments), arguments.strict, score=arguments.score)
    refuse_comparison(arguments, "--revision")
    from tflite_gate.project.snapshot import at_revision

    with at_revision(arguments.revision):
        return simulate_jobs(jobs_from(arguments), arguments.strict, score=arguments.score)

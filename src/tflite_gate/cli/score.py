import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from tflite_gate.api import select_jobs
from tflite_gate.checks.score.check import add_scores
from tflite_gate.checks.static import check_model
from tflite_gate.cli.running import add_case_options, add_device_options, deliver_run
from tflite_gate.cli.scope import scope_from
from tflite_gate.core.errors import GateError
from tflite_gate.core.report import Report
from tflite_gate.funnel import run_scope
from tflite_gate.project.loader import parse_minimum
from tflite_gate.project.selection import Job
from tflite_gate.project.settings import DeviceChoice, score_settings


def add_arguments(parser: ArgumentParser) -> None:
    add_device_options(parser)
    parser.add_argument(
        "--chamber", action="append", default=[], metavar="CSV", help="results from a climate chamber; repeatable"
    )
    parser.add_argument(
        "--minimum", type=_minimum, metavar="N", help="fail under this score; default: 85 if the config has `score:`"
    )
    parser.add_argument("--embed", action="store_true", help="write the score into the model's metadata")
    add_case_options(parser)


def run(arguments: Namespace) -> int:
    return deliver_run(lambda: _score(arguments), arguments)


def _score(arguments: Namespace) -> Report:
    jobs = select_jobs(arguments.models, arguments.config, inputs=arguments.inputs, artifacts=arguments.artifacts)
    if arguments.chamber and len(jobs) > 1:
        raise GateError("--chamber is for one model: name it, or give each model its `chamber` under `score:`")
    scope = scope_from(jobs, arguments)
    report = run_scope(scope, {"static": check_model}, arguments.strict)
    choice = DeviceChoice(tuple(arguments.device), tuple(arguments.delegate))
    add_scores(report, [_with_flags(job, arguments) for job in scope.jobs], choice, arguments.embed)
    return report


def _with_flags(job: Job, arguments: Namespace) -> Job:
    score = score_settings(job.settings)
    if arguments.minimum is not None:
        score.minimum = arguments.minimum or None
    score.chamber = tuple(map(os.path.abspath, arguments.chamber)) or score.chamber
    return job.replace(settings=job.settings.replace(score=score.as_dict()))


def _minimum(text: str) -> float:
    try:
        return parse_minimum(text) or 0
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None

from argparse import ArgumentParser, ArgumentTypeError, Namespace

from tflite_gate import gate
from tflite_gate.cli.options import add_case_options, add_device_options, deliver_run, request_from
from tflite_gate.core.errors import GateError
from tflite_gate.core.report import Report
from tflite_gate.project.selection import Selection
from tflite_gate.project.settings import parse_minimum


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
    return deliver_run(lambda: gate.with_selection(request_from(arguments), _score), arguments)


def _score(selection: Selection) -> Report:
    if selection.request.options.chamber and len(selection.all_jobs) > 1:
        raise GateError("--chamber is for one model: name it, or give each model its `chamber` under `score:`")
    return gate.judge(selection, gate.SCORE)


def _minimum(text: str) -> float:
    try:
        return parse_minimum(text) or 0
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None

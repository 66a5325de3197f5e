import os
from argparse import ArgumentParser, Namespace

from tflite_gate.cli.options import add_report_options, add_samples_option, as_asked
from tflite_gate.core.errors import GateError
from tflite_gate.core.report import Report
from tflite_gate.reports.delivery import deliver
from tflite_gate.reports.json import read_report
from tflite_gate.reports.merge import merge_files


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "action",
        choices=["merge", "comment"],
        help="merge: join reports into one verdict, or convert one; comment: post one on the job's merge request",
    )
    parser.add_argument("files", nargs="+", metavar="FILE", help="written by --report json=FILE")
    parser.add_argument("--name", metavar="KEY", help="tells this comment from other jobs' on the merge request")
    add_report_options(parser)
    add_samples_option(parser)


def run(arguments: Namespace) -> int:
    if arguments.action == "merge":
        return deliver(lambda: as_asked(_merge(arguments), arguments), arguments.format, arguments.report)
    if len(arguments.files) > 1 or arguments.report or arguments.strict or arguments.format != "text":
        raise GateError("`report comment` takes one file and --name; `report merge` joins, converts and judges")
    from tflite_gate.ci.comment import comment

    comment(as_asked(read_report(arguments.files[0]), arguments), arguments.name, os.environ)
    return 0


def _merge(arguments: Namespace) -> Report:
    if arguments.name:
        raise GateError("--name is for `report comment`")
    return merge_files(arguments.files, arguments.strict)

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from tflite_gate import gate
from tflite_gate.cli.options import (
    add_base_option,
    add_common_options,
    add_models_argument,
    add_scope_options,
    add_target_option,
    request_from,
)
from tflite_gate.reports.delivery import deliver


def add_arguments(parser: ArgumentParser) -> None:
    add_models_argument(parser)
    add_target_option(parser)
    parser.add_argument("--staged", action="store_true", help="judge what `git commit` would commit")
    parser.add_argument(
        "--affected",
        dest="are_changes",
        action="store_true",
        help="take the paths for the files of a commit, and check only the models that they affect",
    )
    add_scope_options(parser)
    add_base_option(parser)
    add_common_options(parser)


def run(arguments: Namespace) -> int:
    request = request_from(arguments)
    is_hook = request.staged or request.are_changes
    return deliver(lambda: gate.run(request, gate.CHECK), arguments.format, arguments.report, is_hook=is_hook)

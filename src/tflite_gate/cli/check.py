from __future__ import annotations

from tflite_gate import api
from tflite_gate.checks.static import check_model
from tflite_gate.cli.output import add_common_options, add_target_option, deliver
from tflite_gate.core.errors import GateError
from tflite_gate.core.report import Report
from tflite_gate.funnel import run_scope

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    from tflite_gate.cli.scope import add_base_option, add_scope_options

    parser.add_argument("paths", nargs="*", metavar="PATH", help="a model, a folder or a config; default: all models")
    add_target_option(parser)
    parser.add_argument("--staged", action="store_true", help="judge what `git commit` would commit")
    add_scope_options(parser)
    add_base_option(parser)
    add_common_options(parser)


def run(arguments: Namespace) -> int:
    return deliver(lambda: _check(arguments), arguments.format, arguments.report, is_hook=arguments.staged)


def run_hook(paths: list[str]) -> int:
    return deliver(lambda: api.check(paths), is_hook=True)


def _check(arguments: Namespace) -> Report:
    from tflite_gate.cli.scope import refuse_comparison, scope_from

    def check(paths: list[str], config: str | None) -> Report:
        jobs = api.select_jobs(paths, config, targets=arguments.target)
        return run_scope(scope_from(jobs, arguments), {"static": check_model}, arguments.strict)

    if not arguments.staged:
        return check(arguments.paths, arguments.config)
    if arguments.paths:
        raise GateError("--staged finds the paths itself; give it none")
    refuse_comparison(arguments, "--staged")
    from tflite_gate.project.snapshot import staged

    with staged(arguments.config) as (paths, config):
        return check(paths, config) if paths else Report()

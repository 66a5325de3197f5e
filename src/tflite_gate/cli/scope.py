"""The options that narrow a command to some models, or compare them with another revision."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence

from tflite_gate.core.errors import GateError
from tflite_gate.project.selection import Job, Scope


def add_scope_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--changed-since", metavar="REF", help="only the models whose files, settings or goldens changed since REF"
    )
    parser.add_argument("--shard", type=_shard, metavar="I/N", help="only part I of N of the models, counted from 1")
    parser.set_defaults(base=None)


def add_base_option(parser: ArgumentParser, also: str = "") -> None:
    parser.add_argument("--base", metavar="REF", help=f"compare each model with its version on this Git branch{also}")


def scope_from(jobs: Sequence[Job], arguments: Namespace) -> Scope:
    if (arguments.changed_since, arguments.shard, arguments.base) == (None, None, None):
        return Scope.of(jobs)
    from tflite_gate.project.scope import narrow

    return narrow(jobs, arguments.config, arguments.changed_since, arguments.shard, arguments.base)


def refuse_comparison(arguments: Namespace, flag: str) -> None:
    if (arguments.changed_since, arguments.base) != (None, None):
        raise GateError(f"--changed-since and --base compare the work tree, which {flag} leaves aside")


def _shard(text: str) -> tuple[int, int]:
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count)):
        raise ArgumentTypeError(f"'{text}' is not I/N with I from 1 to N, such as 1/4")
    return int(index), int(count)

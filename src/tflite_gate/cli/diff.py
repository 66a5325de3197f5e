import os
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from tflite_gate.checks.change import MODELS_LEFT_OUT
from tflite_gate.checks.change.check import diff_report
from tflite_gate.cli.output import add_common_options, add_target_option, deliver
from tflite_gate.core.errors import GateError
from tflite_gate.core.report import Report
from tflite_gate.project.versions import Side, pair_sides, parse_side
from tflite_gate.reports.sections import describe_change
from tflite_gate.reports.terminal import printable


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] OLD [NEW]"
    parser.add_argument(
        "sides",
        nargs="+",
        metavar="OLD [NEW]",
        help="each a .tflite file, a C array, a Git revision, or REVISION:PATH; NEW defaults to the work tree",
    )
    parser.add_argument("--git", action="store_true", help="take the arguments that Git gives to a diff driver")
    add_target_option(parser)
    add_common_options(parser)


def run(arguments: Namespace) -> int:
    if arguments.git:
        print(*map(printable, _for_git(arguments.sides, arguments)), sep="\n")
        return 0  # on any other, Git stops before the remaining files
    return deliver(lambda: _diff(arguments), arguments.format, arguments.report)


def _diff(arguments: Namespace) -> Report:
    if len(arguments.sides) > 2:
        raise GateError(f"diff takes OLD and NEW, and was given {len(arguments.sides)} arguments")
    old, new = map(parse_side, [*arguments.sides, os.curdir][:2])
    if len(arguments.sides) == 1 and not old.commit:
        raise GateError(f"name what to compare {old.label} with: another model, or a revision before it")
    report = diff_report(pair_sides(old, new), old.label, arguments.config, arguments.target, arguments.strict)
    if (old.path or new.path) and (not report.models or all(it.change and not it.change.old for it in report.models)):
        raise GateError(f"{old.label} and {new.label} hold no model in common; several arrays pair up by name")
    if not (report.models or report.relaxations):
        message = f"no model differs from {old.label}"
        report.findings.append(MODELS_LEFT_OUT.finding(message, "To see a model's figures anyway, name it."))
    return report


def _for_git(words: Sequence[str], arguments: Namespace) -> list[str]:
    """Git gives the path, then a file, a hash and a mode for each version, and after a rename the new path."""
    if len(words) == 1:
        return [f"{words[0]} has a merge conflict"]
    if len(words) < 7:
        raise GateError("--git is for Git to call; see docs/changes.md")
    before, after = words[0], words[7] if len(words) > 7 else words[0]
    lines = [f"diff --tflite-gate a/{before} b/{after}"]
    old, new = (
        None if mode == "." else Side(name, name, copy=file)
        for name, file, mode in ((before, words[1], words[3]), (after, words[4], words[6]))
    )
    try:
        report = diff_report([(old, new)], before, arguments.config, arguments.target, strict=False)
    except GateError as error:
        return [*lines, f"  {error}"]
    for model in report.models:
        notes = [model.member, *describe_change(model), model.error, *(it.message for it in model.findings)]
        lines += (f"  {note}" for note in notes if note)
    return [*lines, *(f"  {it.message}" for it in report.relaxations)]

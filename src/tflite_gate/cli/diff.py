import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence

from tflite_gate import gate
from tflite_gate.checks import Survey, all_rules
from tflite_gate.cli.options import add_common_options, add_target_option, request_from
from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Finding
from tflite_gate.core.report import Report
from tflite_gate.project.projects import Projects
from tflite_gate.project.selection import MODELS_LEFT_OUT
from tflite_gate.project.versions import Version, parse_version, select_pairs, select_versions
from tflite_gate.reports.delivery import deliver
from tflite_gate.reports.sections import describe_change
from tflite_gate.reports.terminal import printable


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] OLD [NEW]"
    parser.add_argument(
        "sides",
        nargs="+",
        metavar="OLD [NEW]",
        help="each a model, a bundle, a C array, a Git revision, or REVISION:PATH; NEW defaults to the work tree",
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
    old, new = map(parse_version, [*arguments.sides, os.curdir][:2])
    if len(arguments.sides) == 1 and not old.commit:
        raise GateError(f"name what to compare {old.label} with: another model, or a revision before it")
    plan = gate.DIFF.replace(surveys=(Survey(lambda _, report: _note_no_difference(report, old)),))
    report = gate.judge(select_versions(request_from(arguments), all_rules, old, new), plan)
    if (old.path or new.path) and (
        not report.models or all(it.change and it.change.state == "added" for it in report.models)
    ):
        raise GateError(f"{old.label} and {new.label} hold no model in common; several arrays pair up by name")
    return report


def _note_no_difference(report: Report, old: Version) -> Iterator[Finding]:
    if not (report.models or report.relaxations or report.findings):
        yield MODELS_LEFT_OUT.finding(f"no model differs from {old.label}", "To see a model's figures anyway, name it.")


def _for_git(words: Sequence[str], arguments: Namespace) -> list[str]:
    """Git gives the path, then a file, a hash and a mode for each version, and after a rename the new path."""
    if len(words) == 1:
        return [f"{words[0]} has a merge conflict"]
    if len(words) < 7:
        raise GateError("--git is for Git to call; see docs/changes.md")
    before, after = words[0], words[7] if len(words) > 7 else words[0]
    lines = [f"diff --tflite-gate a/{before} b/{after}"]
    old, new = (
        None if mode == "." else Version(name, name, copy=file)
        for name, file, mode in ((before, words[1], words[3]), (after, words[4], words[6]))
    )
    try:
        selection = select_pairs(request_from(arguments), Projects(all_rules, arguments.config), [(old, new)], before)
        report = gate.judge(selection, gate.DIFF)
    except GateError as error:
        return [*lines, f"  {error}"]
    for model in report.models:
        notes = [model.member, *describe_change(model), model.error, *(it.message for it in model.findings)]
        lines += (f"  {note}" for note in notes if note)
    return [*lines, *(f"  {it.message}" for it in report.relaxations)]

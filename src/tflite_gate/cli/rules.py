import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from textwrap import fill

from tflite_gate.checks import all_rules
from tflite_gate.cli.options import add_format_option
from tflite_gate.core.errors import GateError, suggestion
from tflite_gate.core.findings import Rule
from tflite_gate.core.records import plain
from tflite_gate.reports.json import SCHEMA
from tflite_gate.reports.terminal import table
from tflite_gate.reports.text import explanation

_PAGE_HEAD = """\
# Rules

<!-- Written by `tflite-gate rules --format markdown`; the text stands beside each rule's code. -->

An error fails the gate, a warning fails it under `--strict`, and a note never does. A static error means that the
target refuses the model or computes wrong values. `rules:` in the [config](config.md) re-ranks or ignores a rule.
"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="the rule to explain; default: list them all")
    add_format_option(parser, ("text", "json", "markdown"))


def run(arguments: Namespace) -> int:
    known, name = {rule.id: rule for rule in all_rules()}, arguments.name
    if name and name not in known:
        raise GateError(f"unknown rule '{name}'; {suggestion(name, list(known))}")
    rules = [known[name]] if name else sorted(known.values(), key=lambda rule: rule.tier != "static")
    if arguments.format == "json":
        listed = [plain(rule.replace(explanation=explanation(rule))) for rule in rules]
        print(json.dumps({"schema": SCHEMA, "rules": listed}, indent=2))
    elif arguments.format == "markdown":
        print(_rules_page(rules))
    else:
        print(_explain_rule(rules[0]) if name else _list_rules(rules))
    return 0


def _list_rules(rules: Iterable[Rule]) -> str:
    return "\n".join(table([[rule.id, rule.tier, rule.severity, rule.summary] for rule in rules]))


def _explain_rule(rule: Rule) -> str:
    return f"{rule.id} ({rule.tier}, {rule.severity})\n{rule.summary}.\n\n{_wrapped(rule, 100)}"


def _rules_page(rules: list[Rule]) -> str:
    index = [f"| [{rule.id}](#{rule.id}) | {rule.tier} | {rule.severity} | {rule.summary} |" for rule in rules]
    sections = [f"\n## {rule.id}\n\n{rule.summary} ({rule.severity}).\n\n{_wrapped(rule, 120)}" for rule in rules]
    return "\n".join([_PAGE_HEAD, "| Rule | Tier | Severity | Finds |", "|---|---|---|---|", *index, *sections])


def _wrapped(rule: Rule, width: int) -> str:
    return fill(explanation(rule), width, break_long_words=False, break_on_hyphens=False)

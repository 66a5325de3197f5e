import json
from argparse import ArgumentParser, Namespace

from tflite_gate.checks import all_rules
from tflite_gate.core.errors import GateError, suggestion
from tflite_gate.core.records import plain
from tflite_gate.reports.json import SCHEMA
from tflite_gate.reports.rules import explain_rule, explanation, list_rules, rules_page


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="the rule to explain; default: list them all")
    parser.add_argument("--format", choices=("text", "json", "markdown"), default="text")


def run(arguments: Namespace) -> int:
    known, name = {rule.id: rule for rule in all_rules()}, arguments.name
    if name and name not in known:
        raise GateError(f"unknown rule '{name}'; {suggestion(name, list(known))}")
    rules = [known[name]] if name else sorted(known.values(), key=lambda rule: rule.tier != "static")
    if arguments.format == "json":
        listed = [plain(rule.replace(explanation=explanation(rule))) for rule in rules]
        print(json.dumps({"schema": SCHEMA, "rules": listed}, indent=2))
    elif arguments.format == "markdown":
        print(rules_page(rules))
    else:
        print(explain_rule(rules[0]) if name else list_rules(rules))
    return 0

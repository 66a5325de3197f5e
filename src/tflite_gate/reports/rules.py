"""The rules, for the terminal and for the reference page."""

from __future__ import annotations

from collections.abc import Iterable
from textwrap import fill

from tflite_gate.core.findings import Rule
from tflite_gate.reports.terminal import table

_PAGE_HEAD = """\
# Rules

<!-- Written by `tflite-gate rules --format markdown`; the text stands beside each rule's code. -->

An error fails the gate, a warning fails it under `--strict`, and a note never does. A static error means that the
target refuses the model or computes wrong values. `rules:` in the [config](config.md) re-ranks or ignores a rule.
"""


def explanation(rule: Rule) -> str:
    return " ".join(rule.explanation.split())


def list_rules(rules: Iterable[Rule]) -> str:
    return "\n".join(table([[rule.id, rule.tier, rule.severity, rule.summary] for rule in rules]))


def explain_rule(rule: Rule) -> str:
    return f"{rule.id} ({rule.tier}, {rule.severity})\n{rule.summary}.\n\n{_wrapped(rule, 100)}"


def rules_page(rules: list[Rule]) -> str:
    index = [f"| [{rule.id}](#{rule.id}) | {rule.tier} | {rule.severity} | {rule.summary} |" for rule in rules]
    sections = [f"\n## {rule.id}\n\n{rule.summary} ({rule.severity}).\n\n{_wrapped(rule, 120)}" for rule in rules]
    return "\n".join([_PAGE_HEAD, "| Rule | Tier | Severity | Finds |", "|---|---|---|---|", *index, *sections])


def _wrapped(rule: Rule, width: int) -> str:
    return fill(explanation(rule), width, break_long_words=False, break_on_hyphens=False)

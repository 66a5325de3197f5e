"""The commands and their flags, as `--help` gives them."""

from argparse import Action, ArgumentParser
from collections import defaultdict
from importlib import import_module

from manual.tables import table
from tflite_gate.cli.parser import COMMANDS, GROUPS


def command_tables() -> str:
    groups = [
        table((title.capitalize(), "What it does"), [(f"`{name}`", summary) for name, summary in commands.items()])
        for title, commands in GROUPS.items()
    ]
    takers = defaultdict(list)
    for name in COMMANDS:
        import_module(f"tflite_gate.cli.{name}").add_arguments(parser := ArgumentParser(add_help=False))
        for action in parser._actions:
            if action.option_strings:
                takers[_spelling(action), action.help or ""].append(name)
    rows = [(f"`{flag}`", effect, ", ".join(names)) for (flag, effect), names in sorted(takers.items())]
    return "\n".join(["## All commands\n", *groups, "## All flags\n", table(("Flag", "Effect", "Commands"), rows)])


def _spelling(action: Action) -> str:
    value = action.metavar or "|".join(action.choices or ()) or action.dest.upper()
    return action.option_strings[-1] + ("" if action.nargs == 0 else f" {value}")

"""The list of commands, and the parser for the one that was called."""

from __future__ import annotations

import argparse
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from threading import current_thread, main_thread
from typing import NoReturn

from tflite_gate.core.errors import Terminated, suggestion
from tflite_gate.core.version import __version__

GROUPS = {
    "every day": {
        "init": "set up this repository: config, commit hook and pipeline",
        "check": "check that models load and fit, without running them",
        "fix": "repair a model for its target, and prove the repair",
        "golden": "record the outputs that models are held to",
        "run": "run the tiers in turn, until one fails",
    },
    "one tier": {
        "simulate": "run models here, and hold them to their goldens",
        "device": "run models on phones and boards, and time them",
        "score": "rate a model's health from 0 to 100",
    },
    "look closer": {
        "inspect": "show a model's inputs, outputs, operators and memory",
        "diff": "show how two versions of a model differ",
        "locate": "find the operator at which two runtimes or versions diverge",
        "doctor": "say what this machine, the phones and the boards lack",
        "targets": "list the targets, or describe one",
        "rules": "list the rules, or explain one",
    },
    "firmware and pipelines": {
        "export": "write a C array, an operator resolver or a board's harness",
        "report": "merge reports, convert one, or post it on a merge request",
        "ci": "run a job of a GitHub or GitLab pipeline",
        "image": "build the image that --docker runs in",
    },
}
COMMANDS = {name: summary for commands in GROUPS.values() for name, summary in commands.items()}


def parse_and_run(argv: list[str]) -> int:
    if not argv or argv[0] not in COMMANDS:
        _answer_without_command(argv)
    name, summary = argv[0], COMMANDS[argv[0]]
    description = f"{summary[0].upper()}{summary[1:]}."
    parser = argparse.ArgumentParser(f"tflite-gate {name}", description=description, allow_abbrev=False)
    command = import_module(f"tflite_gate.cli.{name}")
    command.add_arguments(parser)
    arguments = parser.parse_intermixed_args(argv[1:], argparse.Namespace(words=argv))
    with _sigterm_as_interrupt():
        exit_code: int = command.run(arguments)
    return exit_code


def _answer_without_command(argv: list[str]) -> NoReturn:
    """Prints the help, the version or the mistake."""
    groups = (
        f"{title}:\n" + "".join(f"    {name:<10}{summary}\n" for name, summary in commands.items())
        for title, commands in GROUPS.items()
    )
    parser = argparse.ArgumentParser(
        prog="tflite-gate",
        usage="%(prog)s COMMAND [OPTION...]",
        description="\n".join(["A quality gate for TensorFlow Lite and LiteRT models.\n", *groups]),
        epilog="`tflite-gate COMMAND --help` lists a command's options.\n"
        "Exit codes: 0 pass, 1 the gate failed, 2 the gate could not run, 130 interrupted.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"tflite-gate {__version__}")
    if not argv:
        parser.exit(2, parser.format_help())
    parser.parse_known_args(argv[:1])
    if argv[0].startswith("-"):
        parser.error(f"the command comes first, before {argv[0]}")
    parser.error(f"unknown command '{argv[0]}'; {suggestion(argv[0], list(COMMANDS))}")


@contextmanager
def _sigterm_as_interrupt() -> Iterator[None]:
    """A cancelled CI job then cleans up and writes its reports, as after Ctrl-C."""

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one must not cut the clean-up short
        raise Terminated

    if current_thread() is not main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)

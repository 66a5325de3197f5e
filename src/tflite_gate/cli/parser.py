"""The list of commands, and the parser for the one that was called."""

from __future__ import annotations

import argparse
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from threading import current_thread, main_thread

from tflite_gate.core.errors import Terminated
from tflite_gate.core.version import __version__

COMMANDS = {
    "init": "write a config for this repository's models, the pre-commit entry and a pipeline",
    "check": "check that models load and fit on their targets, without running them",
    "fix": "repair a model for its target, and prove the repair",
    "simulate": "run models on this machine and compare their outputs with the goldens",
    "device": "run models on phones and boards: outputs, latency and what the delegate leaves on the CPU",
    "golden": "record the outputs that models are held to",
    "run": "run the tiers in turn; a model stops at the first that fails it",
    "inspect": "show a model's inputs, outputs and operators, with their MACs and memory",
    "diff": "show how two versions of a model differ",
    "score": "rate a model's health from 0 to 100, and embed the score",
    "report": "merge the reports of shards, convert one, or post it on a merge request",
    "export": "write a model as firmware source: a C array, its operator resolver, or a harness for a board",
    "locate": "find the first operator at which two runtimes, or two versions of a model, diverge",
    "ci": "run a job of a GitHub or GitLab pipeline",
    "image": "build the image that --docker runs in, and print its name",
    "targets": "list the targets, or describe one",
    "rules": "list the rules, or explain one",
    "doctor": "say what is missing on this machine, the phones and the boards",
}


def parse_and_run(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="tflite-gate",
        description="A quality gate for TensorFlow Lite and LiteRT models.",
        epilog="Exit codes: 0 pass, 1 the gate failed, 2 the gate could not run, 130 interrupted.",
    )
    parser.add_argument("--version", action="version", version=f"tflite-gate {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        subparsers.add_parser(name, help=summary, description=description, allow_abbrev=False)
    if not argv:
        parser.exit(2, parser.format_help())
    if argv[0] not in COMMANDS:
        parser.parse_args(argv)  # prints the help, the version or the mistake, and exits
    command, subparser = import_module(f"tflite_gate.cli.{argv[0]}"), subparsers.choices[argv[0]]
    command.add_arguments(subparser)
    arguments = subparser.parse_intermixed_args(argv[1:], argparse.Namespace(words=argv))
    with _sigterm_as_interrupt():
        exit_code: int = command.run(arguments)
    return exit_code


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

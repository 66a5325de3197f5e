"""Each option mirrors an input of the action and the component, so it takes the input's text as it is."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from tflite_gate.ci.context import find_context
from tflite_gate.ci.jobs import JOBS, TIERS, Inputs, Pipeline
from tflite_gate.ci.ownership import trusted_workspace
from tflite_gate.cli.options import add_jobs_option
from tflite_gate.project.settings.device import DELEGATES


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("jobs", nargs="+", choices=JOBS, metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--name", default="tflite-gate", help="tells apart the comments of several gates")
    parser.add_argument("--config", default="", metavar="FILE", help="default: the nearest .tflite-gate.yaml")
    for name, default, summary in (
        ("strict", False, "warnings fail too"),
        ("container", True, "simulate in the gate's image"),
        ("changed-only", True, "on a merge request, take only the models that it changes"),
    ):
        parser.add_argument(f"--{name}", type=_boolean, default=default, metavar="true|false", help=summary)
    parser.add_argument("--shard", default="", metavar="I/N", help="default: GitLab's `parallel`")
    parser.add_argument("--devices", type=_devices, default=[], metavar="'A B'", help="default: the config's")
    parser.add_argument("--delegates", type=_delegates, default=[], metavar="'A B'", help="default: the config's")
    parser.add_argument("--expect", type=_tiers, default=[], metavar="'A B'", help="the jobs that `report` must find")
    add_jobs_option(parser)


def run(arguments: Namespace) -> int:
    inputs = Inputs(**{name: value for name, value in vars(arguments).items() if name not in ("jobs", "words")})
    with trusted_workspace():
        return Pipeline(find_context(), inputs).run(arguments.jobs)


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ArgumentTypeError(f"'{text}' is neither true nor false")
    return text.lower() == "true"


def _devices(text: str) -> list[str]:
    """Spaces separate names, except within quotes and before the (2) that a wireless serial may have."""
    names = re.finditer(r"""(['"])(.+?)\1(?!\S)|\S+(?: \(\d+\)\S*)*""", text)
    return [name[2] or name[0] for name in names]


def _delegates(text: str) -> list[str]:
    return _words(text, DELEGATES)


def _tiers(text: str) -> list[str]:
    return _words(text, TIERS)


def _words(text: str, choices: tuple[str, ...]) -> list[str]:
    if unknown := set(text.split()) - set(choices):
        raise ArgumentTypeError(f"'{min(unknown)}' is not one of {', '.join(choices)}")
    return text.split()

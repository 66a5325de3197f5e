"""Each option mirrors an input of the action and the component, so it takes the input's text as it is."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace

from tflite_gate.ci.context import find_context
from tflite_gate.ci.jobs import JOBS, TIERS, Inputs, Pipeline
from tflite_gate.cli import main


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
    parser.add_argument("--devices", type=str.split, default=[], metavar="'A B'", help="default: the config's")
    parser.add_argument("--delegates", type=str.split, default=[], metavar="'A B'", help="default: the config's")
    parser.add_argument("--expect", type=_tiers, default=[], metavar="'A B'", help="the jobs that `report` must find")


def run(arguments: Namespace) -> int:
    options = vars(arguments)
    jobs = options.pop("jobs")
    return Pipeline(main, find_context(), Inputs(**options)).run(jobs)


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ArgumentTypeError(f"'{text}' is neither true nor false")
    return text.lower() == "true"


def _tiers(text: str) -> list[str]:
    if unknown := set(text.split()) - set(TIERS):
        raise ArgumentTypeError(f"'{min(unknown)}' is not one of {', '.join(TIERS)}")
    return text.split()

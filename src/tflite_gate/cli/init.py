import os
from argparse import ArgumentParser, Namespace
from shutil import which

from tflite_gate.ci.examples import PLATFORMS, write_pipelines
from tflite_gate.cli.options import add_target_option
from tflite_gate.project.config import find_config
from tflite_gate.project.starter import start_project
from tflite_gate.reports.terminal import printable

_NEXT = """
Next:
  tflite-gate check                                 check the models
  tflite-gate golden update                         record their outputs, then commit tflite-goldens/
  pre-commit install -t pre-commit -t pre-merge-commit -t pre-push
                                                    switch the hooks on"""
_REQUIRE = {"github": "make `verdict` a required status check", "gitlab": 'switch on "Pipelines must succeed"'}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("models", nargs="*", metavar="MODEL", help="default: the repository's models and C arrays")
    add_target_option(parser)
    parser.add_argument("--config", metavar="FILE", help="the config to write; default: .tflite-gate.yaml at the top")
    parser.add_argument("--ci", choices=PLATFORMS, help="also write this platform's pipeline")


def run(arguments: Namespace) -> int:
    is_set_up = os.path.exists(arguments.config or find_config(os.curdir) or "")
    steps = start_project(arguments.models, arguments.target, arguments.config)
    if arguments.ci:
        steps += write_pipelines(arguments.ci, arguments.config)
    for step in steps:
        print(printable(f"{step.path} {step.outcome}"))
        print(*(f"  {printable(line)}\n" for line in step.details), step.to_add, sep="", end="")
    if not (is_set_up and arguments.ci):
        print(_NEXT + ("" if which("pre-commit") else ", after `pip install pre-commit`"))
    if arguments.ci:
        print(f"\nCommit the pipeline. To block merges, {_REQUIRE[arguments.ci]}.")
    return 0

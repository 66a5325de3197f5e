import json
from argparse import ArgumentParser, Namespace

from tflite_gate.api import select_jobs
from tflite_gate.checks.inspection import Inspection, inspect_model
from tflite_gate.cli.output import add_config_option, add_target_option, deliver
from tflite_gate.core.errors import GateError
from tflite_gate.core.records import plain
from tflite_gate.funnel import run_tiers
from tflite_gate.project.job import Candidate
from tflite_gate.reports.inspection import describe_inspection
from tflite_gate.reports.json import SCHEMA


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("models", nargs="*", metavar="MODEL", help="a model, a folder or a config; default: all models")
    add_target_option(parser)
    add_config_option(parser)
    parser.add_argument("--format", choices=("text", "json"), default="text")


def run(arguments: Namespace) -> int:
    inspections: list[Inspection] = []

    def inspect(candidate: Candidate) -> None:
        inspections.append(inspect_model(candidate))

    report = run_tiers(select_jobs(arguments.models, arguments.config, targets=arguments.target), {"static": inspect})
    if not report.models:
        raise GateError("there is no model in these files")
    report.models = [model for model in report.models if model.status != "pass"]
    if arguments.format == "json":
        models = [{"status": "pass", **plain(it)} for it in inspections] + plain(report.models)
        print(json.dumps({"schema": SCHEMA, "status": report.status, "models": models}, indent=2))
        return report.exit_code
    for number, inspection in enumerate(inspections):
        print("\n" * bool(number) + "\n".join(describe_inspection(inspection)))
    return deliver(lambda: report) if report.models else report.exit_code

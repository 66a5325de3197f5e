import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable

from tflite_gate import gate
from tflite_gate.checks import Check
from tflite_gate.checks.inspection import Inspection, inspect_model
from tflite_gate.cli.options import (
    add_config_option,
    add_format_option,
    add_models_argument,
    add_target_option,
    request_from,
)
from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Result
from tflite_gate.core.records import plain
from tflite_gate.project.job import Job
from tflite_gate.reports.delivery import deliver
from tflite_gate.reports.inspection import describe_inspection
from tflite_gate.reports.json import SCHEMA


def add_arguments(parser: ArgumentParser) -> None:
    add_models_argument(parser)
    add_target_option(parser)
    add_config_option(parser)
    add_format_option(parser)


def run(arguments: Namespace) -> int:
    inspections: list[Inspection] = []

    def inspect(job: Job) -> Iterable[Result]:
        inspections.append(inspect_model(job))
        return ()

    report = gate.run(request_from(arguments).replace(workers=1), gate.Plan((Check("static", inspect),), ()))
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

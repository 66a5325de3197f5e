"""`--docker`: the same command line, run in the gate's image."""

from argparse import Namespace
from typing import NoReturn

from tflite_gate.ci.container import run_in_container
from tflite_gate.cli.output import deliver
from tflite_gate.cli.running import jobs_from
from tflite_gate.core.errors import GateError
from tflite_gate.project.scope import fetch_base


def run(argv: list[str], arguments: Namespace) -> int:
    try:
        return _run(argv, arguments)
    except GateError as error:
        failure = error

    def fail() -> NoReturn:
        raise failure

    return deliver(fail, arguments.format, arguments.report)


def _run(argv: list[str], arguments: Namespace) -> int:
    if any(getattr(arguments, option, None) for option in ("device", "delegate", "on_devices")):
        raise GateError("--docker is for this machine's goldens; the container reaches no device")
    scope = jobs_from(arguments)
    fetch_base(scope)  # the container has none of the caller's credentials
    outputs = [path for _, path in arguments.report]
    return run_in_container([word for word in argv if word != "--docker"], scope.all_jobs, outputs)

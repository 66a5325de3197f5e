from argparse import ArgumentParser, Namespace

from tflite_gate.cli.running import add_device_options, add_run_options, deliver_run, jobs_from
from tflite_gate.core.errors import GateError
from tflite_gate.core.report import Report
from tflite_gate.flows import update_jobs
from tflite_gate.project.settings import DeviceChoice


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=["update"], help="record each model's outputs and show what changed")
    add_run_options(parser)
    add_device_options(parser)
    parser.add_argument("--on-devices", action="store_true", help="record on the config's devices and delegates")
    parser.add_argument(
        "--force", action="store_true", help="store outputs even if they hold NaN or differ from the CPU's"
    )
    parser.add_argument("--prune", action="store_true", help="remove the goldens of models that are gone")


def run(arguments: Namespace) -> int:
    return deliver_run(lambda: _update(arguments), arguments)


def _update(arguments: Namespace) -> Report:
    choice = DeviceChoice(tuple(arguments.device), tuple(arguments.delegate))
    on_devices = bool(arguments.on_devices or choice.devices or choice.delegates)
    if on_devices and (arguments.runtime or arguments.kernels or arguments.layers):
        raise GateError("--runtime, --kernels and --layers are for this machine's goldens; record a device's apart")
    return update_jobs(
        jobs_from(arguments),
        arguments.strict,
        choice,
        force=arguments.force,
        prune=arguments.prune,
        on_devices=on_devices,
    )

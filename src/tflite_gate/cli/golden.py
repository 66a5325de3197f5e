from argparse import ArgumentParser, Namespace

from tflite_gate import checks, gate
from tflite_gate.cli.options import (
    add_device_options,
    add_docker_option,
    add_emulator_option,
    add_run_options,
    run_gate,
)
from tflite_gate.core.errors import GateError
from tflite_gate.reports.delivery import deliver_failure


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=["update"], help="record each model's outputs and show what changed")
    add_run_options(parser)
    add_device_options(parser)
    parser.add_argument("--on-devices", action="store_true", help="record on the config's devices and delegates")
    parser.add_argument(
        "--force",
        action="store_true",
        help="store outputs even if they hold NaN, or differ from the reference's or the CPU's",
    )
    parser.add_argument("--prune", action="store_true", help="remove the goldens of models that are gone")
    add_emulator_option(parser)
    add_docker_option(parser)


def run(arguments: Namespace) -> int:
    on_devices = bool(arguments.on_devices or arguments.device or arguments.delegate)
    if on_devices and (conflict := _conflict(arguments)):
        return deliver_failure(GateError(conflict), arguments.format, arguments.report)
    if arguments.emulator:
        from tflite_gate.ci.plans import golden_plan

        return run_gate(golden_plan(arguments.prune), arguments)
    plan = gate.update_plan(on_devices, arguments.prune)
    return run_gate(plan if on_devices else plan.then(checks.HOST_GOLDENS_ONLY), arguments)


def _conflict(arguments: Namespace) -> str | None:
    """Returns why the arguments cannot record a device's goldens, if they cannot."""
    if arguments.emulator:
        return "--emulator adds the emulator's goldens to this machine's; leave it out to record only on devices"
    if arguments.runtime or arguments.kernels or arguments.layers:
        return "--runtime, --kernels and --layers are for this machine's goldens; record a device's apart"
    return None

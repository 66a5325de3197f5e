"""Runtimes that pip cannot install on this kind of machine. The push hook skips them, or it would stop every push."""

from __future__ import annotations

import platform
import sys
from importlib.util import find_spec

from tflite_gate.core.errors import GateError
from tflite_gate.project.job import Job
from tflite_gate.runners.host import Host, choose_hosts
from tflite_gate.targets.runtimes import LITERT_PACKAGE


def need_litert() -> None:
    if not find_spec(LITERT_PACKAGE.module):
        raise GateError(f"running a model needs LiteRT: {LITERT_PACKAGE.how_to_get}")


def why_skipped(job: Job, host: Host) -> str | None:
    """Returns the reason if `--skip-unavailable` applies to this runtime."""
    system, processor, package = platform.system(), platform.machine(), host.package
    if not job.options.skip_unavailable or package.has_wheel_for(system.lower(), processor):
        return None
    if host.python != sys.executable or find_spec(package.module):
        return None
    machine = f"{'macOS' if system == 'Darwin' else system} on {processor}"
    return f"{package} has no wheel for {machine}, so the model did not run on it; `simulate --docker` runs it"


def why_nothing_runs(job: Job) -> str | None:
    """The tier cannot even start without LiteRT, whose schema it edits models with."""
    try:
        reasons = [why_skipped(job, host) for host in choose_hosts(job.settings, job.targets)]
    except GateError:  # the tier reports it
        return None
    return reasons[0] if all(reasons) else why_skipped(job, Host(LITERT_PACKAGE))

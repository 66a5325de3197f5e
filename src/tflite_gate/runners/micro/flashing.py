"""The config's `build` and `flash` commands."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from time import monotonic

from tflite_gate.core.errors import GateError
from tflite_gate.core.locks import device_lock
from tflite_gate.core.parallel import pause
from tflite_gate.core.progress import say
from tflite_gate.project.job import Job
from tflite_gate.project.settings.device import device_settings

_POLL_SECONDS = 0.05
_SHOWN_CHARACTERS = 600


def renew_firmware(port: str, job: Job) -> None:
    """Runs the commands in a shell, in the config's folder. Raises GateError if one fails."""
    settings, folder = device_settings(job.settings), job.project.root
    own = {"MODEL": os.path.abspath(job.path), "MEMBER": job.member or "", "PORT": port}
    variables = {**os.environ, **{f"TFLITE_GATE_{name}": value for name, value in own.items()}}
    # Boards are served in parallel, and their commands share the build folder.
    with device_lock(f"the build in {folder}"):
        for key, command in (("build", settings.build), ("flash", settings.flash)):
            if command:
                say(f"{port} does not hold {job.name}, so `{key}` runs: {command}")
                _run(f"`{key}: {command}`", command, folder, variables, settings.flash_seconds)


def _run(name: str, command: str, folder: str, variables: dict[str, str], seconds: float) -> None:
    # The output goes to a file, because an emulator that the command leaves running would hold a pipe open.
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command,
            shell=True,
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            end = monotonic() + seconds
            while process.poll() is None and monotonic() < end:
                pause(_POLL_SECONDS)
            code = process.returncode
        finally:
            _stop(process)
        output.seek(0)
        last_words = " ".join(output.read().decode(errors="replace").split())[-_SHOWN_CHARACTERS:]
    if code != 0:
        ending = f"was stopped after `flash_seconds: {seconds:g}`" if code is None else f"failed with exit code {code}"
        raise GateError(f"{name} {ending}{last_words and ': '}{last_words}")


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Ends a shell that still runs, and what it started."""
    if process.poll() is None:
        if sys.platform != "win32":
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()

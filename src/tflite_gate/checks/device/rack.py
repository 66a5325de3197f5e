"""A trial of one model on each device and with each delegate."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path

from tflite_gate.checks.device.micro import on_microcontroller
from tflite_gate.checks.trial import Trial, check_port_names, note_generated_inputs
from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Finding, Result, Skipped
from tflite_gate.core.measurements import DeviceReport
from tflite_gate.core.parallel import in_parallel
from tflite_gate.core.report import ModelReport
from tflite_gate.model.graph import Model
from tflite_gate.model.ports import entries
from tflite_gate.project.job import Job
from tflite_gate.project.layout import artifact_path
from tflite_gate.project.settings.device import CORTEX_M55, SERIAL, device_settings, is_microcontroller
from tflite_gate.rewrite.checkpoints import without_checkpoint_operators
from tflite_gate.runners.android.link import list_phones
from tflite_gate.runners.devices import (
    CannotServe,
    Unsupported,
    environment_name,
    file_name,
    identify_device,
    kind_of,
    open_device,
)
from tflite_gate.runners.history import History, HistoryError, Run
from tflite_gate.runners.micro import MicroRunner
from tflite_gate.runners.runner import NO_DELEGATE, Runner
from tflite_gate.targets.runtimes import MICRO

DEVICE_SKIPPED = "device run"

# The checks fill in the report's measurements, and yield all else.
DeviceChecks = Callable[[Trial, DeviceReport], Iterable[Result]]


def on_each_device(job: Job, checks: DeviceChecks, *, one_for_each_golden: bool = False) -> Iterator[Result]:
    """Runs the checks on the devices in parallel, and yields the results in the order of the devices.

    A device is locked for one model only, since holding one while waiting for another could deadlock two runs.
    """
    check_port_names(job.settings, entries(job.model))
    wanted = list(dict.fromkeys(job.options.delegates or device_settings(job.settings).delegates))
    model, devices = without_checkpoint_operators(job.model), _chosen_devices(job)
    if one_for_each_golden:
        devices = yield from _first_for_each_golden(job, model, devices)
    unserved: dict[str, CannotServe] = {}
    turns = {
        device: [_Turn(job, model, device, it) for it in (wanted if kind_of(device).has_delegates else [NO_DELEGATE])]
        for device in devices
    }

    def visit(device: str) -> None:
        try:
            _require_meant_for(device, job)
            with open_device(device, job, model) as runner:
                for turn in turns[device]:
                    turn.take(runner, checks)
        except CannotServe as error:
            unserved[device] = error
        except GateError as error:
            for turn in turns[device]:
                if not turn.is_over:
                    turn.end(error)

    # Serving a device takes builds, emulators and runs on the host, which would disturb a timing of this machine.
    together = [device for device in turns if not kind_of(device).runs_alone]
    in_parallel(visit, together, len(together))
    for device in turns:
        if device not in together:
            visit(device)

    # A device that merely happens to be attached must not fail the run, unless no other checks the model.
    can_skip = not job.named_devices and len(unserved) < len(devices)
    for device, error in unserved.items():
        for turn in turns[device]:
            turn.end(Unsupported(str(error)) if can_skip else GateError(f"{device} cannot be served: {error}"))

    reports = []
    for device, own_turns in turns.items():
        if not kind_of(device).has_delegates and (unused := [it for it in job.options.delegates if it != NO_DELEGATE]):
            yield Skipped("--delegate", f"{device} has no delegates, so it ran without {', '.join(unused)}")
        for turn in own_turns:
            reports.append(turn.report)
            yield from (turn.report, *turn.results)
    yield from note_generated_inputs(job, (report.run for report in reports if report.run))
    if errors := [report.error for report in reports if report.error]:
        raise GateError("; ".join(dict.fromkeys(errors)))


def _first_for_each_golden(job: Job, model: Model, devices: list[str]) -> Generator[Skipped, None, list[str]]:
    """Keeps only the first of the devices that share a golden, since they would overwrite each other's files."""
    match_driver, kinds = device_settings(job.settings).match_driver, list(map(kind_of, devices))
    kept = list(devices)
    recorders: dict[str, str] = {}
    for device in [device for device in devices if kinds.count(kind_of(device)) > 1]:
        with suppress(GateError):  # the device's own turn reports this
            _require_meant_for(device, job)
            fingerprint = identify_device(device, job, model)
            golden = environment_name(fingerprint, "", match_driver)
            if (first := recorders.setdefault(golden, device)) != device:
                kept.remove(device)
                yield Skipped("golden update", f"{device} shares its golden with {first}, which records it")
    return kept


def artifacts_of(job: Job, report: DeviceReport) -> Path:
    """Returns the folder for one device's trace, log and screenshot."""
    return Path(artifact_path(job, file_name(f"{report.id} {report.delegate}")))


class _Turn:
    """One delegate on one device. It keeps its own results, because devices run in threads."""

    def __init__(self, job: Job, model: Model, device: str, delegate: str) -> None:
        self.report = DeviceReport(device, delegate)
        self.results: list[Result] = []
        self.is_over = False
        self._job, self._model = job, model

    def take(self, runner: Runner, checks: DeviceChecks) -> None:
        job, report = self._job, self.report
        report.fingerprint = asdict(runner.fingerprint)
        self._add_to_history(runner, None)  # first, so that a failure can say when the device changed
        try:
            self._run_trial(runner.with_delegate(report.delegate), checks)
            self.end(None)
        except GateError as error:
            self.end(error)
        if report.status in ("fail", "error"):
            try:
                report.artifacts += map(str, runner.save_evidence(artifacts_of(job, report)))
            except GateError as error:
                self.results.append(Skipped("evidence", str(error)))
        digest, times = sha256(job.stored.data).hexdigest(), report.latency_ms.as_dict().values()
        run = Run(job.project.relative(job.path), report.delegate, report.status, digest, *times)
        self._add_to_history(runner, run)

    def end(self, error: GateError | None) -> None:
        is_skipped = isinstance(error, Unsupported)
        if is_skipped:
            self.results.append(Skipped(DEVICE_SKIPPED, f"on {self.report.id}, the model was not checked: {error}"))
        elif error:
            self.report.error = str(error)
        findings = [result for result in self.results if isinstance(result, Finding)]
        own = ModelReport(self._job.name, error=self.report.error, findings=findings)
        own.judge(self._job.settings.rules, self._job.options.strict)
        self.report.status = "skipped" if is_skipped and own.status == "pass" else own.status
        self.is_over = True

    def _run_trial(self, runner: Runner, checks: DeviceChecks) -> None:
        job, report = self._job, self.report
        flags = ["--device", report.id, *(("--delegate", report.delegate) if kind_of(report.id).has_delegates else ())]
        trial = Trial(job, self._model, runner, flags, device=report.id)
        report.run = trial.run
        results = checks(trial, report)
        if isinstance(runner, MicroRunner):
            results = on_microcontroller(trial, runner, report, results)
        try:
            trial.collect_results(results)
        finally:
            self.results += trial.reported

    def _add_to_history(self, runner: Runner, run: Run | None) -> None:
        try:
            History().record(self.report.id, runner.fingerprint, run)
        except HistoryError as error:
            self.results.append(Skipped("history", str(error)))


def _require_meant_for(device: str, job: Job) -> None:
    """--device applies to every model of a project, and an app's model must not be flashed, or fail as firmware."""
    settings = job.settings
    if not is_microcontroller(device) or device in device_settings(settings).devices:
        return
    if (settings.names_targets or settings.build_files) and not any(it.runtime is MICRO for it in job.targets):
        raise Unsupported("none of its targets is a microcontroller; add `tflm` or a board to `targets`")


def _chosen_devices(job: Job) -> list[str]:
    settings, named = device_settings(job.settings), job.named_devices
    if devices := named or [phone.serial for phone in list_phones(settings.adb_server, settings.timeout)]:
        return list(dict.fromkeys(devices))
    raise GateError(
        "no phone is attached; plug one in, or use --device local or --device qemu-arm64; "
        f"for a microcontroller, use --device {CORTEX_M55} or --device {SERIAL}PORT"
    )

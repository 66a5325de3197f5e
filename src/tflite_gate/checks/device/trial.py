"""One model with one delegate on one device, and on several devices at once."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from dataclasses import asdict
from hashlib import sha256
from threading import Event

from tflite_gate.checks.trial import Trial, check_port_names, note_generated_inputs, without_checkpoint_operators
from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Finding, Result, Skipped
from tflite_gate.core.measurements import DeviceReport
from tflite_gate.core.report import ModelReport
from tflite_gate.data.case import Case
from tflite_gate.goldens.comparison import what_changed
from tflite_gate.goldens.manifest import Manifest
from tflite_gate.model.ports import Entry, entries
from tflite_gate.project.job import Job, Options
from tflite_gate.project.layout import artifact_path
from tflite_gate.project.settings import DeviceSettings, Settings, device_settings
from tflite_gate.runners import android
from tflite_gate.runners.android.link import list_phones
from tflite_gate.runners.history import History, HistoryError, Run
from tflite_gate.runners.native import NativeRuntime
from tflite_gate.runners.native.installed import Installed, open_device, split_device
from tflite_gate.runners.place import LOCAL, QEMU, environment_name, file_name
from tflite_gate.runners.runner import CaseResult, RuntimeFailure


class DeviceTrial(Trial):
    """Fills in `result`. `typical_cases` gains, for each entry, the case that suits timing best."""

    runtime: NativeRuntime

    def __init__(self, job: Job, runtime: NativeRuntime, result: DeviceReport) -> None:
        self.device = runtime.device
        self.result = result
        self.typical_cases: dict[str | None, Case] = {}
        self._fingerprint = self.device.place.fingerprint
        environment = environment_name(self._fingerprint, runtime.label, self.device.settings.match_driver)
        super().__init__(job, without_checkpoint_operators(job.model), runtime, environment)
        result.run = self.run

    def _marked(self, finding: Finding) -> Finding:
        return finding.replace(tier="device", device=self.result.id, environment=self.run.environment)

    def skip(self, check: str, reason: str) -> None:
        super().skip(check, f"on {self.result.id}, {reason}")

    def results(self, made_for: Sequence[Entry]) -> Iterator[CaseResult]:
        for result in super().results(made_for):
            if result.rejection is None:
                case = result.case
                self.typical_cases[case.entry.key] = max(
                    self.typical_cases.get(case.entry.key, case), case, key=realism
                )
            yield result

    def changed_since(self, golden: Manifest) -> list[str]:
        if self.device.phone:
            with suppress(HistoryError):
                of_phone = History().changed_since(self.result.id, golden.environment, self._fingerprint)
                return what_changed(golden, self.new_manifest().replace(environment=self._software())) + of_phone
        return super().changed_since(golden)

    def locate_command(self, *options: str) -> str:
        """With no `options`, it compares this run with the host."""
        _, _, _, path, *flags = shlex.split(self.update_command())
        return shlex.join(["tflite-gate", "locate", path, *options, *flags])

    def _facts(self) -> dict[str, str]:
        return {**{name: value for name, value in asdict(self._fingerprint).items() if value}, **self._software()}

    def _software(self) -> dict[str, str]:
        runtime = self.runtime
        return {"delegate": runtime.label, "library": self.device.library.name, "runtime_version": runtime.version}

    def _flags(self, configured: Settings) -> list[str]:
        return ["--device", self.result.id, "--delegate", self.result.delegate]


def artifacts_of(job: Job, result: DeviceReport) -> str:
    """The folder for one device's trace, log and screenshot."""
    return artifact_path(job, file_name(f"{result.id} {result.delegate}"))


def realism(case: Case) -> tuple[bool, bool]:
    """Constant inputs can take short cuts, as when a detector finds no box to suppress."""
    return case.is_real, case.name.startswith("random")


Work = Callable[[DeviceTrial], None]


def on_each_device(job: Job, work: Work) -> Iterator[Result]:
    """Each device is held for one model only. Holding one while waiting for another could deadlock two runs."""
    check_port_names(job.settings, entries(job.model))
    settings, interrupted = device_settings(job.settings), Event()
    delegates = list(dict.fromkeys(job.options.delegates or settings.delegates))
    devices = _chosen(job.options, settings)
    turns = {device: [_Turn(job, device, delegate) for delegate in delegates] for device in devices}

    def visit(device: str) -> None:
        try:
            with open_device(device, settings, interrupted) as installed:
                for turn in turns[device]:
                    turn.take(installed, work)
        except GateError as error:
            for turn in turns[device]:
                if not turn.is_over:
                    turn.end(error)

    _in_parallel(visit, devices, interrupted)
    yield from _merge(job, [turn for device in devices for turn in turns[device]])


def one_for_each_golden(job: Job) -> tuple[Job, list[Skipped]]:
    """Of phones that share a golden, only the first. They would otherwise overwrite each other's files."""
    settings = device_settings(job.settings)
    devices = _chosen(job.options, settings)
    phones = [device for device in devices if device not in (LOCAL, QEMU)]
    skipped = []
    recorders: dict[str, str] = {}
    for phone in phones if len(phones) > 1 else ():
        with suppress(GateError):  # which its own turn will report
            serial, server = split_device(phone, settings)
            fingerprint = android.identify_phone(serial, server=server, seconds=settings.timeout)
            first = recorders.setdefault(environment_name(fingerprint, "", settings.match_driver), phone)
            if first != phone:
                devices.remove(phone)
                reason = f"{phone} shares its golden with {first}, which records it"
                skipped.append(Skipped("golden update", reason))
    return job.replace(options=job.options.replace(devices=tuple(devices))), skipped


class _Turn:
    """One delegate on one device. It has a report of its own, since devices run in threads."""

    def __init__(self, job: Job, device: str, delegate: str) -> None:
        self.result = DeviceReport(device, delegate)
        self.reported: list[Result] = []
        self.is_over = False
        self._job = job

    def take(self, device: Installed, work: Work) -> None:
        self.result.fingerprint = asdict(device.place.fingerprint)
        self._remember(device, None)  # first, so that a failure can say when the phone changed
        try:
            runtime = NativeRuntime(device, self.result.delegate, self._job.settings)
            trial = DeviceTrial(self._job, runtime, self.result)
            try:
                work(trial)
            except RuntimeFailure as failure:
                trial.report([failure.finding])
            finally:
                self.reported += trial.reported
            self.end(None)
        except GateError as error:
            self.end(error)
        if device.phone and self.result.status != "pass":
            self._save_evidence(device.phone)
        project, result = self._job.project, self.result
        digest, times = sha256(self._job.stored.data).hexdigest(), result.latency_ms.as_dict().values()
        self._remember(device, Run(project.relative(self._job.path), result.delegate, result.status, digest, *times))

    def end(self, error: GateError | None) -> None:
        self.result.error = str(error) if error else None
        findings = [result for result in self.reported if isinstance(result, Finding)]
        own = ModelReport(self._job.name, error=self.result.error, findings=findings)
        own.judge(self._job.settings.rules, self._job.options.strict)
        self.result.status, self.is_over = own.status, True

    def _save_evidence(self, phone: android.Phone) -> None:
        try:
            self.result.artifacts += map(str, phone.save_evidence(artifacts_of(self._job, self.result)))
        except GateError as error:
            self.reported.append(Skipped("evidence", str(error)))

    def _remember(self, device: Installed, run: Run | None) -> None:
        try:
            History().record(self.result.id, device.place.fingerprint, run)
        except HistoryError as error:
            self.reported.append(Skipped("history", str(error)))


def _chosen(options: Options, settings: DeviceSettings) -> list[str]:
    return list(dict.fromkeys(options.devices or settings.devices or _attached(settings)))


def _attached(settings: DeviceSettings) -> list[str]:
    if phones := list_phones(settings.adb_server, settings.timeout):
        return [phone.serial for phone in phones]
    raise GateError("no phone is attached; plug one in, or use --device local or --device qemu-arm64")


def _in_parallel(visit: Callable[[str], None], devices: Sequence[str], interrupted: Event) -> None:
    if len(devices) == 1:
        visit(devices[0])
        return
    with ThreadPoolExecutor(len(devices)) as pool:
        try:
            for future in [pool.submit(copy_context().run, visit, device) for device in devices]:
                future.result()
        except BaseException:
            # Leaving the pool waits for each device to restore its settings and clean up.
            interrupted.set()
            raise


def _merge(job: Job, turns: Sequence[_Turn]) -> Iterator[Result]:
    for turn in turns:
        yield turn.result
        yield from turn.reported
    yield from note_generated_inputs(job, (turn.result.run for turn in turns if turn.result.run))
    if errors := [turn.result.error for turn in turns if turn.result.error]:
        raise GateError("; ".join(dict.fromkeys(errors)))

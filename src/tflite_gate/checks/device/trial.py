"""One model with one delegate on one device, and on several devices at once."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from copy import copy
from dataclasses import asdict
from hashlib import sha256
from threading import Event

from tflite_gate.checks.trial import Trial, check_port_names, note_generated_inputs, without_checkpoint_operators
from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Finding
from tflite_gate.core.measurements import DeviceReport
from tflite_gate.core.report import ModelReport
from tflite_gate.data.case import Case
from tflite_gate.goldens.comparison import what_changed
from tflite_gate.goldens.manifest import Manifest
from tflite_gate.model.ports import Entry, entries
from tflite_gate.project.job import Candidate
from tflite_gate.project.layout import artifact_path
from tflite_gate.project.settings import DeviceChoice, DeviceSettings, Settings, device_settings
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

    def __init__(self, candidate: Candidate, runtime: NativeRuntime, result: DeviceReport) -> None:
        self.device = runtime.device
        self.result = result
        self.typical_cases: dict[str | None, Case] = {}
        self._fingerprint = self.device.place.fingerprint
        environment = environment_name(self._fingerprint, runtime.label, self.device.settings.match_driver)
        super().__init__(candidate, without_checkpoint_operators(candidate.model), runtime, environment)
        result.run = self.run

    def report(self, findings: Iterable[Finding]) -> None:
        place = {"tier": "device", "device": self.result.id, "environment": self.run.environment}
        self.candidate.report.findings += [finding.replace(**place) for finding in findings]

    def skip(self, check: str, reason: str) -> None:
        self.candidate.report.skip(check, f"on {self.result.id}, {reason}")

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


def artifacts_of(candidate: Candidate, result: DeviceReport) -> str:
    """The folder for one device's trace, log and screenshot."""
    return artifact_path(candidate, file_name(f"{result.id} {result.delegate}"))


def realism(case: Case) -> tuple[bool, bool]:
    """Constant inputs can take short cuts, as when a detector finds no box to suppress."""
    return case.is_real, case.name.startswith("random")


Work = Callable[[DeviceTrial], None]


def on_each_device(candidate: Candidate, choice: DeviceChoice, strict: bool, work: Work) -> None:
    """Each device is held for one model only. Holding one while waiting for another could deadlock two runs."""
    check_port_names(candidate.settings, entries(candidate.model))
    settings, interrupted = device_settings(candidate.settings), Event()
    delegates = list(dict.fromkeys(choice.delegates or settings.delegates))
    devices = _chosen(choice, settings)
    turns = {device: [_Turn(candidate, device, delegate, strict) for delegate in delegates] for device in devices}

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
    _merge(candidate, [turn for device in devices for turn in turns[device]])


def one_for_each_golden(candidate: Candidate, choice: DeviceChoice) -> DeviceChoice:
    """Of phones that share a golden, only the first. They would otherwise overwrite each other's files."""
    settings = device_settings(candidate.settings)
    devices = _chosen(choice, settings)
    phones = [device for device in devices if device not in (LOCAL, QEMU)]
    recorders: dict[str, str] = {}
    for phone in phones if len(phones) > 1 else ():
        with suppress(GateError):  # which its own turn will report
            serial, server = split_device(phone, settings)
            fingerprint = android.identify_phone(serial, server=server, seconds=settings.timeout)
            first = recorders.setdefault(environment_name(fingerprint, "", settings.match_driver), phone)
            if first != phone:
                devices.remove(phone)
                candidate.report.skip("golden update", f"{phone} shares its golden with {first}, which records it")
    return choice.replace(devices=tuple(devices))


class _Turn:
    """One delegate on one device. It has a report of its own, since devices run in threads."""

    def __init__(self, candidate: Candidate, device: str, delegate: str, strict: bool) -> None:
        self.result = DeviceReport(device, delegate)
        self.report = ModelReport(candidate.report.path, candidate.report.member)
        self.is_over = False
        self._strict = strict
        self._candidate = copy(candidate)
        self._candidate.report = self.report

    def take(self, device: Installed, work: Work) -> None:
        self.result.fingerprint = asdict(device.place.fingerprint)
        self._remember(device, None)  # first, so that a failure can say when the phone changed
        try:
            runtime = NativeRuntime(device, self.result.delegate, self._candidate.settings)
            trial = DeviceTrial(self._candidate, runtime, self.result)
            try:
                work(trial)
            except RuntimeFailure as failure:
                trial.report([failure.finding])
            self.end(None)
        except GateError as error:
            self.end(error)
        if device.phone and self.result.status != "pass":
            self._save_evidence(device.phone)
        project, result = self._candidate.project, self.result
        digest, times = sha256(self._candidate.stored.data).hexdigest(), result.latency_ms.as_dict().values()
        self._remember(device, Run(project.relative(self.report.path), result.delegate, result.status, digest, *times))

    def end(self, error: GateError | None) -> None:
        self.report.error = self.result.error = str(error) if error else None
        self.report.judge(self._candidate.settings.rules, self._strict)
        self.result.status, self.is_over = self.report.status, True

    def _save_evidence(self, phone: android.Phone) -> None:
        try:
            self.result.artifacts += map(str, phone.save_evidence(artifacts_of(self._candidate, self.result)))
        except GateError as error:
            self.report.skip("evidence", str(error))

    def _remember(self, device: Installed, run: Run | None) -> None:
        try:
            History().record(self.result.id, device.place.fingerprint, run)
        except HistoryError as error:
            self.report.skip("history", str(error))


def _chosen(choice: DeviceChoice, settings: DeviceSettings) -> list[str]:
    return list(dict.fromkeys(choice.devices or settings.devices or _attached(settings)))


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


def _merge(candidate: Candidate, turns: Sequence[_Turn]) -> None:
    report = candidate.report
    for turn in turns:
        report.devices.append(turn.result)
        report.findings += turn.report.findings
        for skipped in turn.report.skipped:
            report.skip(skipped.check, skipped.reason)
    note_generated_inputs(candidate, (turn.result.run for turn in turns if turn.result.run))
    if errors := [turn.result.error for turn in turns if turn.result.error]:
        raise GateError("; ".join(dict.fromkeys(errors)))

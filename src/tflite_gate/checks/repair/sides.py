"""One version of a model on one runner, and the search for a runtime that runs it rightly."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property

from tflite_gate.checks.outputs.blame import kernels_label, known_fault
from tflite_gate.checks.outputs.cases import Budget, choose_cases
from tflite_gate.checks.outputs.probes import Probe, output_margins, probes
from tflite_gate.checks.trial import Trial, runnable
from tflite_gate.core.errors import GateError
from tflite_gate.data.case import Case
from tflite_gate.model.ports import Entry
from tflite_gate.project.job import Job
from tflite_gate.runners.host import Host, HostRunner, host_for
from tflite_gate.runners.runner import CaseResult, Runner, RuntimeFailure, evaluate
from tflite_gate.targets.runtimes import LEGACY_PACKAGE, LITERT_PACKAGE, MICRO_PACKAGE


class Side:
    """`name` is what messages call the version. Two sides may share a runner, since each run loads its own model."""

    def __init__(self, name: str, trial: Trial) -> None:
        self.name, self.trial, self.runner, self.model = name, trial, trial.runner, trial.model
        self.entries = {entry.key: entry for entry in trial.entries}
        self._known: dict[object, list[CaseResult]] = {}

    @classmethod
    def of(cls, name: str, job: Job, runner: Runner) -> Side:
        return cls(name, Trial(job, runnable(job.model, job.settings), runner, ()))

    def __str__(self) -> str:
        return f"the {self.name} model on {self.runner.environment}"

    def outputs(self, key: str | None) -> Probe:
        entry = self.entries[key]
        return Probe(self.model, entry, [], output_margins(self.trial, entry, has_logits=False))

    def logits(self, key: str | None) -> Probe | None:
        return self._logits.get(key)

    def run(self, probe: Probe, cases: Sequence[Case]) -> list[CaseResult]:
        """The cases hold real values, so they may have been made for another version."""
        self.runner.load(probe.model)
        return list(evaluate(self.runner, (case._replace(entry=probe.entry) for case in cases), [probe.entry]))

    def run_once(self, probe: Probe, cases: Sequence[Case]) -> list[CaseResult]:
        """Remembers the results, since a slow target is held to two other sides on the same cases."""
        key = (id(probe.model), probe.entry.key, *((case.name, case.pin) for case in cases))
        if key not in self._known:
            self._known[key] = self.run(probe, cases)
        return self._known[key]

    @cached_property
    def _logits(self) -> dict[str | None, Probe]:
        found, key = {}, None
        for probe in probes(self.trial, lambda entry: []):
            if probe.model is self.model:
                key = probe.entry.key
            else:
                found[key] = probe
        return found


class NoRuntime(Exception):
    """No installed runtime runs a model rightly. The message has the first reason."""


class Runtimes(ExitStack):
    """Starts each of this machine's runtimes when it is first needed, and keeps it for the `with` block."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        # The limits are those of the target, which the original need not meet.
        self._settings = job.settings.replace(kernels=None, memory_limit=None, memory_pressure=None)
        self._runners: dict[Host, HostRunner] = {}
        packages = (LITERT_PACKAGE, MICRO_PACKAGE, LEGACY_PACKAGE)
        litert, micro, legacy = (host_for(it, self._settings, [*job.simulated_packages]) for it in packages)
        own = [replace(litert, kernels=it) for it in ("builtin", "xnnpack", "reference")]
        # The built-in kernels are fast, and unlike XNNPACK they run each operator as the file has it.
        self.hosts = [*own, micro, replace(legacy, kernels="builtin")]

    def side(self, name: str, job: Job, hosts: Iterable[Host]) -> tuple[Host, Side]:
        """Returns the first of the hosts that runs the model and has no known fault on it. Raises NoRuntime."""
        reasons = []
        for host in dict.fromkeys(hosts):
            if fault := known_fault(job, host):
                reasons.append(f"{kernels_label(host)} compute it wrongly: {fault.message}")
                continue
            try:
                side = Side.of(name, job, self._runner(host))
                if not (rejection := _rejection(side)):
                    return host, side
                reasons.append(rejection)
            except (GateError, RuntimeFailure) as error:
                self._runners.pop(host, None)  # its process may have ended
                reasons.append(str(error))
        raise NoRuntime(f"no installed runtime runs the {name} model rightly: {reasons[0]}")

    def _runner(self, host: Host) -> HostRunner:
        if host not in self._runners:
            self._runners[host] = self.enter_context(HostRunner(host, self._settings))
        return self._runners[host]


def _rejection(side: Side) -> str | None:
    """Some kernels load a model, and refuse it only when it runs."""
    for entry in side.entries.values():
        if rejection := _rejects_all(side, entry):
            return f"{side.runner} rejects every case: {rejection}"
    return None


def _rejects_all(side: Side, entry: Entry) -> str | None:
    rejection = None
    for case in choose_cases(side.trial, entry, Budget(macs=0)).cases:
        if (rejection := side.run(side.outputs(entry.key), [case])[0].rejection) is None:
            break
    return rejection

"""One model on one host runtime."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from tflite_gate.checks.trial import Trial, check_port_names, note_generated_inputs, without_checkpoint_operators
from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Finding, Result
from tflite_gate.model.graph import Model
from tflite_gate.model.ports import Entry, entries
from tflite_gate.project.job import Job
from tflite_gate.project.settings import Settings
from tflite_gate.runners.host import HostRuntime, choose_hosts, machine, version_findings
from tflite_gate.runners.runner import RuntimeFailure
from tflite_gate.targets import find_target
from tflite_gate.targets.arena import plan_memory


class Session(Trial):
    runtime: HostRuntime

    def __init__(self, job: Job, runtime: HostRuntime) -> None:
        self.host = host = runtime.host
        super().__init__(job, runnable(job.model, job.settings), runtime, host.environment)
        self._target = next((target for target in job.targets if target.package.name == host.runtime), None)

    def _marked(self, finding: Finding) -> Finding:
        target = finding.target or (self._target.name if self._target else None)
        return finding.replace(target=target, environment=self.host.environment)

    def entries_of(self, model: Model) -> list[Entry]:
        return self.host.entries(model)

    def load(self, threads: int = 1) -> None:
        self.runtime.load(self.model, self.model_file, threads=threads, arena=self.run.arena_given_bytes)
        self.run.arena_measured_bytes = self.runtime.measured_arena

    def _facts(self) -> dict[str, str]:
        return {
            "runtime": self.host.runtime,
            "kernels": self.host.kernels,
            "runtime_version": self.runtime.version,
            "processor": machine(),
        }

    def _flags(self, configured: Settings) -> list[str]:
        settings, words = self.settings, []
        if (settings.runtime, settings.targets) != (configured.runtime, configured.targets):
            words += ["--runtime", self.host.runtime]
        if settings.kernels != configured.kernels:
            words += ["--kernels", self.host.kernels]
        return words

    def prepare(self) -> None:
        """Say what this run cannot show, and size the arena."""
        self.report(version_findings(self.host, self.runtime.version, self.job.targets))
        for setting, reason in self.runtime.unapplied_limits.items():
            self.skip(setting, reason)
        if len(self.entries) < len(entries(self.job.model)):
            self.skip("signatures", "TFLite Micro runs the main graph alone")
        if self.host.runtime == "tflm":
            self._size_arena()

    def _size_arena(self) -> None:
        memory = plan_memory(self.job.model, self._target or find_target("tflm", {}))
        self.run.arena_predicted_bytes = memory.arena_host_bytes
        if self.settings.arena:
            # The host's pointers are wider than the target's, and that alone must not fail a model.
            on_target = (memory.arena_bytes or 0) - (memory.estimated_scratch_bytes or 0)
            self.run.arena_given_bytes = self.settings.arena + max((memory.arena_host_bytes or 0) - on_target, 0)


def runnable(model: Model, settings: Settings) -> Model:
    """The model itself, unless it has CHECKPOINT operators and the config brings no library for them."""
    return model if settings.operator_libraries else without_checkpoint_operators(model)


def on_each_host(job: Job, work: Callable[[Session], None]) -> Iterator[Result]:
    """A runtime that fails the model, or is not installed, does not keep the others from running."""
    check_port_names(job.settings, entries(job.model))
    errors, runs = [], []
    for host in choose_hosts(job.settings, job.targets):
        session = None
        try:
            with HostRuntime(host, job.settings) as runtime:
                session = Session(job, runtime)
                _work_on(session, work)
            runs.append(session.run)
        except GateError as error:
            errors.append(str(error))
        yield from session.reported if session else ()
    if errors:
        raise GateError("; ".join(dict.fromkeys(errors)))
    yield from note_generated_inputs(job, runs)


def _work_on(session: Session, work: Callable[[Session], None]) -> None:
    session.prepare()
    try:
        session.load()
        work(session)
    except RuntimeFailure as failure:
        session.report([failure.finding])
    session.report([session.run])

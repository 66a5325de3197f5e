"""One model on one runner, with its golden. The simulation and device tiers share this."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import cached_property
from hashlib import sha256
from typing import Protocol

from tflite_gate.checks.outputs import NO_REAL_INPUTS
from tflite_gate.checks.static import firmware_arena
from tflite_gate.core.errors import GateError, suggestion
from tflite_gate.core.findings import Finding, Result, Skipped
from tflite_gate.core.measurements import RunReport
from tflite_gate.core.paths import display_path
from tflite_gate.core.progress import tracked
from tflite_gate.core.units import count, format_shape
from tflite_gate.data import all_cases
from tflite_gate.data.case import Case
from tflite_gate.data.detections import Detector, find_detector
from tflite_gate.goldens.comparison import Comparison, what_changed
from tflite_gate.goldens.golden import Golden, array_key
from tflite_gate.goldens.manifest import Manifest
from tflite_gate.model.flow import Flow
from tflite_gate.model.graph import Model
from tflite_gate.model.heads import BOXES, role_of
from tflite_gate.model.ports import Entry, entries, fits, setting_for
from tflite_gate.project.config import find_config
from tflite_gate.project.job import Job
from tflite_gate.project.layout import golden_folder
from tflite_gate.project.settings import Settings
from tflite_gate.project.settings.device import CORTEX_M55, device_settings
from tflite_gate.rewrite.checkpoints import without_checkpoint_operators
from tflite_gate.runners.failures import refusal
from tflite_gate.runners.runner import CaseResult, Loaded, Runner, RuntimeFailure, evaluate


class Trial:
    """One model on one runner. Its checks yield their results, and `collect_results` collects them in `reported`.

    `model` is the one that runs, and `folder` holds its golden. `flags` choose this runner on the command line.
    Findings are marked with the `target` that a host stands for, or with the name of the `device`.
    """

    def __init__(
        self,
        job: Job,
        model: Model,
        runner: Runner,
        flags: Iterable[str],
        target: str | None = None,
        device: str | None = None,
    ) -> None:
        self.job, self.settings, self.model, self.runner = job, job.settings, model, runner
        self.entries = runner.entries(model)
        self.folder = golden_folder(job.project, job.path, job.member, runner.environment)
        self.run = RunReport(runner.environment, runner.version, display_path(self.folder))
        self.reported: list[Result] = []
        # For each entry, this is the most realistic case that has run.
        self.typical_cases: dict[str | None, Case] = {}
        # For a runner that counts, this has whether a case is real, its count and the case. Real ones come first.
        self.costliest: tuple[bool, int, Case] | None = None
        self._flags, self._target, self._device = list(flags), target, device

    def collect_results(self, checks: Iterable[Result]) -> None:
        """Collects the checks' results. If the runtime fails on the model, that is the last of them."""
        if len(self.entries) < len(entries(self.job.model)):
            self.skip("signatures", f"{self.runner.runtime.label} runs the main graph alone")
        try:
            self.report(checks)
        except RuntimeFailure as failure:
            self.report([failure.finding])
        finally:
            if isinstance(checks, Generator):
                checks.close()  # an interrupt may find a check paused, with a phone's settings still to restore

    def report(self, results: Iterable[Result]) -> None:
        for result in results:
            self.reported.append(self._marked(result))

    def skip(self, check: str, reason: str) -> None:
        self.report([Skipped(check, reason)])

    @property
    def findings(self) -> list[Finding]:
        return [result for result in self.reported if isinstance(result, Finding)]

    def revise(self, change: Callable[[Finding], Finding]) -> None:
        """Amends the findings so far, for a check that explains or overrules earlier ones."""
        self.reported[:] = [change(it) if isinstance(it, Finding) else it for it in self.reported]

    @property
    def is_on_device(self) -> bool:
        return self._device is not None

    def _marked(self, result: Result) -> Result:
        if isinstance(result, Finding):
            marked = result.replace(target=result.target or self._target, environment=self.run.environment)
            return marked.replace(tier="device", device=self._device) if self._device else marked
        if isinstance(result, Skipped) and self._device:
            return result.replace(reason=f"on {self._device}, {result.reason}")
        return result

    @property
    def model_file(self) -> str | None:
        """A file with the bytes of `model`, if there is one."""
        return self.job.stored.path if self.model is self.job.model else None

    def load(self, threads: int | None = None) -> Loaded:
        loaded = self.runner.load(self.model, self.model_file, threads=threads, arena=self.run.arena_given_bytes)
        if not self.is_on_device:
            self.run.arena_measured_bytes = loaded.arena_bytes
        return loaded

    def results(self, made_for: Sequence[Entry]) -> Iterator[CaseResult]:
        """Runs every case, and fails the model if it rejects a sample or gives no outputs at all."""
        run, model = self.run, self.job.model
        rejected: dict[bool, list[tuple[str, str]]] = {True: [], False: []}
        cases = all_cases(model, made_for, self.settings)
        for result in tracked(evaluate(self.runner, cases, self.entries, made_for), self.job.name):
            run.cases += 1
            run.real_cases += result.case.is_real
            if result.rejection is not None:
                run.rejected_cases += 1
                rejected[result.case.is_real].append((result.case.name, result.rejection))
            else:
                key = result.case.entry.key
                self.typical_cases[key] = max(
                    self.typical_cases.get(key, result.case), result.case, key=timing_priority
                )
                if self.runner.last_run_count:
                    counted = (result.case.is_real, self.runner.last_run_count, result.case)
                    self.costliest = max(self.costliest or counted, counted, key=lambda it: it[:2])
            yield result
        run.peak_memory_bytes = self.runner.peak_memory()
        if rejected[True] or run.rejected_cases == run.cases:
            case, words = (rejected[True] or rejected[False])[0]
            what = count(len(rejected[True]), "real sample") if rejected[True] else f"all {run.cases:,} cases"
            raise RuntimeFailure(
                refusal(
                    f"{self.runner} rejects {what}, first '{case}'",
                    words,
                    model,
                    self.settings,
                    case,
                    self.runner.runtime,
                )
            )

    @cached_property
    def model_sha256(self) -> str:
        return sha256(self.job.stored.data).hexdigest()

    def new_manifest(self) -> Manifest:
        return Manifest(self.model_sha256, self.runner.facts(), self.entries, sample=self.settings.golden_sample)

    def comparison(self, golden: Golden) -> Comparison:
        return Comparison(
            golden, self.entries, self.settings, self._ranking_detectors, self.differs_by_processor(golden.manifest)
        )

    def differs_by_processor(self, golden: Manifest) -> bool:
        """Tells whether the processor is all that can differ from the golden's run. The user's own code could too."""
        settings, facts = self.settings, self.runner.facts()
        if self._device or settings.preprocess or settings.operator_libraries or settings.delegate_libraries:
            return False
        changed = [name for name, now in facts.items() if golden.environment.get(name) != now]
        return changed == ["processor"] and golden.model_sha256 == self.model_sha256

    def output_roles(self) -> dict[str, str]:
        """Returns what the outputs hold, by the names of their arrays in a golden."""
        roles = {}
        for n, entry in enumerate(self.entries):
            flow, detector = Flow(self.model.subgraphs[entry.subgraph]), self._ranking_detectors.get(entry.key)
            for position, port in enumerate(entry.outputs):
                if role := BOXES if detector and position in detector.positions else role_of(flow, port.tensor):
                    roles[array_key(n, position)] = role
        return roles

    @cached_property
    def _ranking_detectors(self) -> dict[str | None, Detector]:
        found = {entry.key: find_detector(self.job.model, entry, self.settings) for entry in self.entries}
        return {key: detector for key, detector in found.items() if detector and detector.is_suppressed}

    def changed_since(self, golden: Manifest) -> list[str]:
        """Says what differs from the golden's run: the model, the software or the device."""
        now = self.new_manifest()
        dated = self.runner.fingerprint_changes(self._device, golden.environment) if self._device else None
        if dated is None:
            return what_changed(golden, now)
        return what_changed(golden, now.replace(environment=self.runner.software())) + dated

    def update_command(self) -> str:
        """Returns the command that records this run as the golden, and with the host's also the emulator's."""
        devices = device_settings(self.settings).devices
        emulator = ["--emulator"] if not self.is_on_device and CORTEX_M55 in devices else []
        return self.job.options.update_command or self._command("golden", "update", self.job.name, *emulator)

    def locate_command(self, *options: str) -> str:
        """Returns the command that compares this run with the host, or with the side that `options` name."""
        return self._command("locate", self.job.name, *options)

    def _command(self, *start: str) -> str:
        project, path, words = self.job.project, self.job.path, ["tflite-gate", *start]
        nearest = find_config(os.path.dirname(path)) or find_config(self.job.tree.locate(os.curdir))
        if project.config and project.config != nearest:
            words += ["--config", display_path(project.config)]
        words += self._flags
        if self.settings.inputs != project.settings(path).inputs:
            words += [word for source in self.settings.inputs for word in ("--inputs", display_path(source))]
        return shlex.join(words)


class Review(Protocol):
    """A check that sees each result of the golden's cases, and concludes while the model is still loaded."""

    def add(self, result: CaseResult) -> None: ...

    def findings(self, trial: Trial, made_for: Sequence[Entry], /) -> Iterable[Result]: ...


def timing_priority(case: Case) -> tuple[bool, bool]:
    """Ranks cases for timing. Constant inputs can take short cuts, as when a detector finds no box to suppress."""
    return case.is_real, case.name.startswith("random")


def runnable(model: Model, settings: Settings) -> Model:
    """Returns the model without its CHECKPOINT operators, unless the config brings a library that may have them."""
    return model if settings.operator_libraries else without_checkpoint_operators(model)


def configured_arena(job: Job) -> int | None:
    return job.settings.arena or firmware_arena(job)


def note_generated_inputs(job: Job, runs: Iterable[RunReport]) -> Iterator[Finding]:
    is_known = any(finding.rule == NO_REAL_INPUTS.id for finding in job.so_far.findings)
    if not job.settings.inputs and any(run.cases for run in runs) and not is_known:
        fix = "Give 50 to 100 real samples with `inputs:` or --inputs."
        yield NO_REAL_INPUTS.finding("no real inputs were given: all cases are generated", fix)


def check_port_names(settings: Settings, entries: Sequence[Entry]) -> None:
    """Refuses a setting for an input or output that the model lacks, which would otherwise have no effect."""
    inputs = [name for entry in entries for port in entry.inputs for name in (port.name, port.tensor_name)]
    outputs = [name for entry in entries for port in entry.outputs for name in (port.name, port.tensor_name)]
    for key, known in (("input_range", inputs), ("input_shapes", inputs), ("outputs", outputs)):
        by_name = getattr(settings, key)
        for name in by_name if isinstance(by_name, dict) else ():
            if name not in known:
                hint = suggestion(name, list(dict.fromkeys(known)))
                raise GateError(f"the config's '{key}' names '{name}', which the model does not have; {hint}")
    for port in (port for entry in entries for port in entry.inputs):
        # Old converters mark no dimension as open, and any of theirs may be.
        shape, signature = setting_for(port, settings.input_shapes), port.shape_signature
        if shape and -1 in signature and not fits(shape, signature):
            raise GateError(
                f"the config's 'input_shapes' gives '{port.name}' {format_shape(shape)}, "
                f"but it takes {format_shape(signature)}, where only -1 is open"
            )

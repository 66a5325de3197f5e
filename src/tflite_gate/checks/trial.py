"""One model on one runtime, with its golden: what the simulation and device tiers have in common."""

from __future__ import annotations

import os
import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from typing import Protocol, TypeVar

from tflite_gate.checks.outputs import NO_REAL_INPUTS
from tflite_gate.core.errors import GateError, suggestion
from tflite_gate.core.findings import Finding, Result, Skipped
from tflite_gate.core.measurements import RunReport
from tflite_gate.core.paths import display_path
from tflite_gate.core.progress import tracked
from tflite_gate.core.units import count, format_shape
from tflite_gate.data import all_cases
from tflite_gate.goldens.comparison import what_changed
from tflite_gate.goldens.manifest import Manifest
from tflite_gate.model.files import read_model
from tflite_gate.model.graph import Model
from tflite_gate.model.ports import Entry, entries, fits, setting_for
from tflite_gate.project.config import find_config
from tflite_gate.project.job import Job
from tflite_gate.project.layout import golden_folder
from tflite_gate.project.settings import Settings
from tflite_gate.rewrite.checkpoints import is_marker
from tflite_gate.runners.failures import refusal
from tflite_gate.runners.runner import CaseResult, LoadingRuntime, RuntimeFailure, evaluate


class Trial(ABC):
    """`model` is the one that runs. `environment` names the golden's folder."""

    def __init__(self, job: Job, model: Model, runtime: LoadingRuntime, environment: str) -> None:
        self.job = job
        self.reported: list[Result] = []
        self.settings = job.settings
        self.model = model
        self.runtime = runtime
        self.entries = self.entries_of(model)
        self.folder = golden_folder(job.project, job.path, job.member, environment)
        self.run = RunReport(environment, runtime.version, display_path(self.folder))

    def report(self, results: Iterable[Result]) -> None:
        self.reported += [self._marked(it) if isinstance(it, Finding) else it for it in results]

    def skip(self, check: str, reason: str) -> None:
        self.reported.append(Skipped(check, reason))

    @abstractmethod
    def _marked(self, finding: Finding) -> Finding:
        """Returns the finding with where it arose."""

    @abstractmethod
    def _facts(self) -> dict[str, str]:
        """What a golden records of the environment."""

    @abstractmethod
    def _flags(self, configured: Settings) -> list[str]:
        """The flags that choose this environment."""

    @property
    def model_file(self) -> str | None:
        """A file with the bytes of `model`, if there is one."""
        return self.job.stored.path if self.model is self.job.model else None

    def entries_of(self, model: Model) -> list[Entry]:
        return entries(model)

    def load(self) -> None:
        self.runtime.load(self.model, self.model_file)

    def results(self, made_for: Sequence[Entry]) -> Iterator[CaseResult]:
        """Runs every case, and fails the model if it rejects a sample or gives no outputs at all."""
        run, model = self.run, self.job.model
        rejected: dict[bool, list[tuple[str, str]]] = {True: [], False: []}
        cases = all_cases(model, made_for, self.settings)
        for result in tracked(evaluate(self.runtime, cases, self.entries, made_for), self.job.name):
            run.cases += 1
            run.real_cases += result.case.is_real
            if result.rejection is not None:
                run.rejected_cases += 1
                rejected[result.case.is_real].append((result.case.name, result.rejection))
            yield result
        run.peak_memory_bytes = self.runtime.peak_memory()
        if rejected[True] or run.rejected_cases == run.cases:
            case, words = (rejected[True] or rejected[False])[0]
            what = count(len(rejected[True]), "real sample") if rejected[True] else f"all {run.cases:,} cases"
            raise RuntimeFailure(
                refusal(f"{self.runtime} rejects {what}, first '{case}'", words, model, self.settings, case)
            )

    def new_manifest(self) -> Manifest:
        digest = sha256(self.job.stored.data).hexdigest()
        return Manifest(digest, self._facts(), self.entries, sample=self.settings.golden_sample)

    def changed_since(self, golden: Manifest) -> list[str]:
        return what_changed(golden, self.new_manifest())

    def update_command(self) -> str:
        """The command that records this run, with the flags that made it differ from the config's."""
        project, path, settings = self.job.project, self.job.path, self.settings
        configured = project.settings(path)
        words = ["tflite-gate", "golden", "update", self.job.name]
        nearest = find_config(os.path.dirname(path)) or find_config(self.job.tree.locate(os.curdir))
        if project.config and project.config != nearest:
            words += ["--config", display_path(project.config)]
        words += self._flags(configured)
        if settings.inputs != configured.inputs:
            words += [word for source in settings.inputs for word in ("--inputs", display_path(source))]
        return shlex.join(words)


SomeTrial = TypeVar("SomeTrial", bound=Trial, contravariant=True)


class Review(Protocol[SomeTrial]):
    """A tier's own check, which sees each result while the model is still loaded."""

    def add(self, result: CaseResult) -> None: ...

    def findings(self, trial: SomeTrial, made_for: Sequence[Entry], /) -> Iterable[Finding]: ...


def without_checkpoint_operators(model: Model) -> Model:
    """The model itself, unless it has CHECKPOINT operators, which no runtime has a kernel for."""
    if not any(is_marker(operator) for _, operator in model.operators()):
        return model
    from tflite_gate.rewrite.checkpoints import without_markers

    return without_markers(model)


def note_generated_inputs(job: Job, runs: Iterable[RunReport]) -> Iterator[Finding]:
    is_known = any(finding.rule == NO_REAL_INPUTS.id for finding in job.so_far.findings)
    if not job.settings.inputs and any(run.cases for run in runs) and not is_known:
        fix = "Give 50 to 100 real samples with `inputs:` or --inputs."
        yield NO_REAL_INPUTS.finding("no real inputs were given: all cases are generated", fix)


def check_port_names(settings: Settings, entries: Sequence[Entry]) -> None:
    """A setting for an input or output that the model lacks would be ignored without a word."""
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


def load_reference(path: str) -> Model:
    return read_model(path, f"the reference {display_path(path)}")

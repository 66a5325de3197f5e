"""The layer analysis from end to end, and the cases that it measures on."""

from __future__ import annotations

import os
from base64 import b64encode
from collections.abc import Generator, Iterator, Sequence
from itertools import islice

import numpy as np

from tflite_gate.checks.layers import LAYERS_NOT_COMPARED, REFERENCE_MISMATCH
from tflite_gate.checks.layers.measure import ErrorMeter, blame
from tflite_gate.checks.layers.probe import Probe, is_real
from tflite_gate.checks.layers.reference import (
    GIVE_REFERENCE,
    Incomparable,
    check_precision,
    check_structure,
    check_weights,
    float_twin,
)
from tflite_gate.checks.trial import Trial, runnable
from tflite_gate.core.findings import Result, Skipped
from tflite_gate.core.measurements import LayerAnalysis, LayerReport
from tflite_gate.core.paths import display_path
from tflite_gate.core.progress import tracked
from tflite_gate.core.report import ModelReport
from tflite_gate.core.units import count, some
from tflite_gate.data.case import Case
from tflite_gate.data.generated import generated_cases, value_range
from tflite_gate.data.patterns import smooth_noise
from tflite_gate.data.samples import sample_cases
from tflite_gate.model.flow import Flow, is_conversion
from tflite_gate.model.graph import INTEGER_RANGES, Model, Operator, Subgraph
from tflite_gate.model.matching import Alignment, align
from tflite_gate.model.ports import Entry, Port, entries, may_keep_state, setting_for
from tflite_gate.project.job import Job
from tflite_gate.project.layout import artifact_path
from tflite_gate.project.reference import load_reference, reference_name
from tflite_gate.project.settings import Settings
from tflite_gate.runners.host import Host, HostRunner
from tflite_gate.runners.runner import Runner, RuntimeFailure
from tflite_gate.targets.runtimes import LITERT

MOST_CASES = 1000

# Deviations, as shares of the input's range. White noise over the whole range is like no real signal.
_AMPLITUDES = (1 / 32, 1 / 16, 1 / 8, 1 / 4)
_GRAINS = (2, 4, 8, 16)


def analyse_layers(trial: Trial, host: Host) -> Iterator[Result]:
    """Analyses a model once, on the first runtime that gets this far."""
    report = trial.job.so_far
    was_refused = any(finding.rule in (LAYERS_NOT_COMPARED.id, REFERENCE_MISMATCH.id) for finding in report.findings)
    if not trial.settings.layers or report.layer_analysis or was_refused:
        return
    if not trial.settings.reference and _is_a_reference(trial.job):
        yield Skipped("layers", "this is the float reference of another model")
        return
    analysis = Analysis(trial, host)
    try:
        yield from analysis.measure()
    except Incomparable as incomparable:
        yield incomparable.finding
    else:
        yield from analysis.conclude()


def _is_a_reference(job: Job) -> bool:
    path = os.path.abspath(job.path)
    return any(settings.reference == path for settings in job.project.entry_settings())


class Analysis:
    def __init__(self, trial: Trial, host: Host) -> None:
        self._trial, self._host = trial, host
        self._model = trial.model
        self._reference = reference_name(trial.settings.reference) if trial.settings.reference else None
        # Signatures may share a graph, which is measured once.
        self._entries = {entry.subgraph: entry for entry in reversed(trial.entries)}
        self._meters: list[ErrorMeter] = []
        self._case_names: dict[int, list[str]] = {}
        self._real_cases = 0
        self._failures: list[str] = []

    def measure(self) -> Iterator[Result]:
        trial, host = self._trial, self._host
        reference, alignments = yield from self._float_model()
        # Holding every tensor takes more memory than the model does, so the limits are lifted.
        settings = trial.settings.replace(memory_limit=None, memory_pressure=None)
        # The float model always runs on LiteRT, which cannot use the operator libraries of another runtime.
        is_litert = host.package.runtime is LITERT
        float_host = Host(host.package, python=host.python) if is_litert else Host()
        libraries = settings.operator_libraries if is_litert else ()
        float_settings = settings.replace(operator_libraries=libraries, delegate_libraries=())
        with HostRunner(host, settings) as runner, HostRunner(float_host, float_settings) as floats:
            try:
                for alignment in alignments:
                    yield from self._measure_entry(Probe(self._model, reference, alignment), alignment, runner, floats)
            except RuntimeFailure as failure:
                raise self._nothing_compared(failure.finding.message) from None
        if not any(meter.report().sqnr_db is not None for meter in self._meters):
            raise self._nothing_compared(next(iter(self._failures), "no operator gave real values other than zero"))

    def conclude(self) -> Iterator[Result]:
        trial, rows = self._trial, [meter.report() for meter in self._meters]
        yield from (blame([meter.layer for meter in self._meters], rows, on_noise=not self._real_cases))
        compute_layers, matched_layers = yield from self._coverage(rows)
        cases = sum(map(len, self._case_names.values()))
        analysis = LayerAnalysis(
            self._host.environment, self._reference, compute_layers, matched_layers, cases, self._real_cases
        )
        yield from (*rows, analysis)
        from tflite_gate.checks.layers.heat_map import save_heat_map  # matplotlib takes half a second to import

        path = artifact_path(trial.job, "layers.png")
        shown = ModelReport(trial.job.name, layers=rows, layer_analysis=analysis)
        analysis.heat_map_png = b64encode(save_heat_map(path, shown, self._meters, self._case_names)).decode()
        analysis.heat_map = display_path(path)

    def _float_model(self) -> Generator[Result, None, tuple[Model, list[Alignment]]]:
        path = self._trial.settings.reference
        reference = runnable(load_reference(self._trial.job), self._trial.settings) if path else float_twin(self._model)
        alignments = [it for it in align(self._model, reference) if it.left_entry in self._entries.values()]
        if self._reference:
            check_structure(self._reference, alignments)
            yield from (check_weights(self._reference, alignments))
            yield from (check_precision(self._reference, self._model, reference))
            if any(tensor.sparsity for model in (self._model, reference) for _, tensor in model.tensors()):
                yield Skipped("layers", "sparse weights were not compared with the reference's")
        return reference, alignments

    def _measure_entry(self, probe: Probe, alignment: Alignment, runner: Runner, floats: Runner) -> Iterator[Result]:
        entry, trial = alignment.left_entry, self._trial
        meters, rejections = [ErrorMeter(layer) for layer in probe.layers], []
        names = self._case_names[entry.subgraph] = []
        cases = layer_cases(self._model, entry, trial.entries, trial.settings)
        for seen in tracked(probe.observe(islice(cases, MOST_CASES), runner, floats), f"layers of {trial.job.name}"):
            if seen.rejection is not None:
                rejections.append(f"'{seen.case.name}': {seen.rejection}")
                continue
            names.append(seen.case.name)
            self._real_cases += seen.case.is_real
            for meter in meters:
                meter.add(seen)
        if next(cases, None):
            yield Skipped("layers", f"the samples after the first {MOST_CASES:,}")
        if rejections:
            self._failures.append(f"{count(len(rejections), 'case')} did not run, first {rejections[0]}")
            yield Skipped("layers", self._failures[-1])
        self._meters += meters if names else []

    def _coverage(self, rows: Sequence[LayerReport]) -> Generator[Result, None, tuple[int, int]]:
        """Lists every operator that lacks a figure, and counts the compute layers and those that were compared."""
        measured = {
            (meter.layer.subgraph, operator.index): row
            for meter, row in zip(self._meters, rows, strict=True)
            for operator in meter.layer.operators
        }
        gaps: dict[str, list[str]] = {}
        compute_layers = matched_layers = 0
        for subgraph in sorted({entry.subgraph for entry in entries(self._model)}):
            graph = self._model.subgraphs[subgraph]
            for operator in Flow(graph).steps:
                row = measured.get((subgraph, operator.index))
                has_values = any(is_real(graph.tensors[index]) for index in operator.outputs)
                if has_values and not is_conversion(operator):
                    compute_layers += 1
                    matched_layers += row is not None
                if not has_values:
                    gap = "no real-valued output"
                elif row is None:
                    gap = "no float counterpart that ran"
                elif row.sqnr_db is None:
                    gap = "only zeros, or no finite float values of the same size"
                elif operator.subgraphs:
                    gap = "measured as a whole and without local error, since the subgraphs are closed"
                elif row.local_sqnr_db is None:
                    gap = "no local error"
                else:
                    continue
                gaps.setdefault(gap, []).append(_name(subgraph, operator))
        for gap, names in gaps.items():
            yield Skipped("layers", f"{gap}: {some(names, 3)}")
        return compute_layers, matched_layers

    def _nothing_compared(self, reason: str) -> Incomparable:
        against = f"the reference {self._reference}" if self._reference else "its float twin"
        fix = (
            "Check that the reference runs, and give real samples with --inputs." if self._reference else GIVE_REFERENCE
        )
        return Incomparable(
            LAYERS_NOT_COMPARED.finding(f"no layer of the model was compared with {against}: {reason}", fix)
        )


def _name(subgraph: int, operator: Operator) -> str:
    return f"{operator} of subgraph {subgraph}" if subgraph else str(operator)


def layer_cases(model: Model, entry: Entry, entries: Sequence[Entry], settings: Settings) -> Iterator[Case]:
    has_samples = False
    for case in sample_cases(settings.inputs, model, entries, settings):
        if case.entry.key == entry.key:
            has_samples = True
            yield case
    if not has_samples:
        yield from _noise_cases(model, entry, settings)


def _noise_cases(model: Model, entry: Entry, settings: Settings) -> Iterator[Case]:
    """Yields smooth noise. A model with state takes it as one sequence, or its later layers would see zeros."""
    recipes = [(amplitude, grain) for amplitude in _AMPLITUDES for grain in _GRAINS]
    ranges = [_range(model.subgraphs[entry.subgraph], port, settings) for port in entry.inputs]
    generated = generated_cases(entry, settings.replace(random_cases=len(recipes)))
    templates = (case for case in generated if case.name.startswith("random"))
    keeps_state = may_keep_state(model)
    for number, (template, (amplitude, grain)) in enumerate(zip(templates, recipes, strict=True)):
        inputs = list(template.inputs)
        for position, port in enumerate(entry.inputs):
            values, (low, high) = inputs[position], ranges[position]
            if values.dtype.kind == "f" or port.type.endswith(("int8", "int16")):
                noise = smooth_noise(f"{settings.seed} smooth {number} {position}", values.shape, grain)
                signal = np.clip((low + high) / 2 + noise * (amplitude * (high - low)), low, high)
                inputs[position] = np.asarray(signal if values.dtype.kind == "f" else np.rint(signal), values.dtype)
        name = f"noise {amplitude:.0%}, grain {grain}"
        yield Case(name, entry, inputs, template.pin, continues=keeps_state and number > 0)


def _range(graph: Subgraph, port: Port, settings: Settings) -> tuple[float, float]:
    """Returns the range for the noise. An input that is quantized at once gets its calibrated range."""
    configured = settings.input_range
    is_set = setting_for(port, configured) if isinstance(configured, dict) else configured != Settings.input_range
    if port.type == "float32" and not is_set:
        for operator in graph.operators:
            if operator.name == "QUANTIZE" and operator.inputs == (port.tensor,):
                result = graph.tensors[operator.outputs[0]]
                if result.scale and result.type in INTEGER_RANGES:
                    low, high = ((end - result.zero_point) * result.scale for end in INTEGER_RANGES[result.type])
                    return low, high
    return value_range(port, settings)

"""The layer analysis from end to end, and the cases that it measures on."""

from __future__ import annotations

import os
from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from tflite_gate.checks.hosts import Session, runnable
from tflite_gate.checks.layers import LAYERS_NOT_COMPARED, REFERENCE_MISMATCH
from tflite_gate.checks.layers.align import Alignment, align
from tflite_gate.checks.layers.heat_map import save_heat_map
from tflite_gate.checks.layers.measure import Meter, blame
from tflite_gate.checks.layers.probe import Probe, is_real
from tflite_gate.checks.layers.reference import (
    GIVE_REFERENCE,
    Refusal,
    check_precision,
    check_structure,
    check_weights,
    float_twin,
)
from tflite_gate.checks.trial import load_reference
from tflite_gate.core.measurements import LayerAnalysis, LayerReport
from tflite_gate.core.paths import display_path
from tflite_gate.core.progress import tracked
from tflite_gate.core.report import ModelReport
from tflite_gate.core.units import count, some
from tflite_gate.data import seeded
from tflite_gate.data.arrays import Array
from tflite_gate.data.case import Case
from tflite_gate.data.generated import generated_cases, value_range
from tflite_gate.data.samples import sample_cases
from tflite_gate.model.flow import Flow, is_conversion
from tflite_gate.model.graph import INTEGER_RANGES, Model, Operator, Subgraph
from tflite_gate.model.ports import Entry, Port, entries, may_keep_state, setting_for
from tflite_gate.project.job import Job
from tflite_gate.project.layout import artifact_path
from tflite_gate.project.settings import Settings
from tflite_gate.runners.host import Host, HostRuntime
from tflite_gate.runners.runner import RuntimeFailure

MOST_CASES = 1000

# Deviations, as shares of the input's range. White noise over the whole range is like no real signal.
_AMPLITUDES = (1 / 32, 1 / 16, 1 / 8, 1 / 4)
_GRAINS = (2, 4, 8, 16)


def analyse_layers(session: Session) -> None:
    """Once a model, on the first runtime that gets this far."""
    report = session.job.so_far
    was_refused = any(finding.rule in (LAYERS_NOT_COMPARED.id, REFERENCE_MISMATCH.id) for finding in report.findings)
    if not session.settings.layers or report.layer_analysis or was_refused:
        return
    if not session.settings.reference and _is_a_reference(session.job):
        session.skip("layers", "this is the float reference of another model")
        return
    analyse(session)


def _is_a_reference(job: Job) -> bool:
    path = os.path.abspath(job.path)
    return any(settings.reference == path for settings in job.project.entry_settings())


def analyse(session: Session) -> None:
    analysis = Analysis(session)
    try:
        analysis.measure()
    except Refusal as refusal:
        session.report([refusal.finding])
    else:
        analysis.conclude()


class Analysis:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._model = session.model
        self._reference = display_path(session.settings.reference) if session.settings.reference else None
        # Signatures may share a graph, which is measured once.
        self._entries = {entry.subgraph: entry for entry in reversed(session.entries)}
        self._meters: list[Meter] = []
        self._case_names: dict[int, list[str]] = {}
        self._real_cases = 0
        self._failures: list[str] = []

    def measure(self) -> None:
        session = self._session
        reference, alignments = self._float_model()
        # Holding every tensor takes more memory than the model does, so the limits are lifted.
        settings = session.settings.replace(memory_limit=None, memory_pressure=None)
        libraries = () if session.host.runtime == "tflm" else settings.operator_libraries
        float_host = (
            Host() if session.host.runtime == "tflm" else Host(session.host.runtime, python=session.host.python)
        )
        float_settings = settings.replace(operator_libraries=libraries, delegate_libraries=())
        with HostRuntime(session.host, settings) as runtime, HostRuntime(float_host, float_settings) as floats:
            try:
                for alignment in alignments:
                    self._measure_entry(Probe(self._model, reference, alignment), alignment, runtime, floats)
            except RuntimeFailure as failure:
                raise self._nothing_compared(failure.finding.message) from None
        if not any(meter.report().sqnr_db is not None for meter in self._meters):
            raise self._nothing_compared(next(iter(self._failures), "no operator gave real values other than zero"))

    def conclude(self) -> None:
        session, rows = self._session, [meter.report() for meter in self._meters]
        session.report(blame([meter.layer for meter in self._meters], rows, on_noise=not self._real_cases))
        compute_layers, matched_layers = self._coverage(rows)
        cases = sum(map(len, self._case_names.values()))
        analysis = LayerAnalysis(
            session.host.environment, self._reference, compute_layers, matched_layers, cases, self._real_cases
        )
        session.report([*rows, analysis])
        path = artifact_path(session.job, "layers.png")
        shown = ModelReport(session.job.name, layers=rows, layer_analysis=analysis)
        analysis.heat_map_png = b64encode(save_heat_map(path, shown, self._meters, self._case_names)).decode()
        analysis.heat_map = display_path(path)

    def _float_model(self) -> tuple[Model, list[Alignment]]:
        path = self._session.settings.reference
        reference = runnable(load_reference(path), self._session.settings) if path else float_twin(self._model)
        alignments = [it for it in align(self._model, reference) if it.left_entry in self._entries.values()]
        if self._reference:
            check_structure(self._reference, alignments)
            self._session.report(check_weights(self._reference, alignments))
            self._session.report(check_precision(self._reference, self._model, reference))
            if any(tensor.sparsity for model in (self._model, reference) for _, tensor in model.tensors()):
                self._session.skip("layers", "sparse weights were not compared with the reference's")
        return reference, alignments

    def _measure_entry(self, probe: Probe, alignment: Alignment, runtime: HostRuntime, floats: HostRuntime) -> None:
        entry, session = alignment.left_entry, self._session
        meters, rejections = [Meter(layer) for layer in probe.layers], []
        names = self._case_names[entry.subgraph] = []
        cases = self._bounded(layer_cases(self._model, entry, session.entries, session.settings))
        for seen in tracked(probe.observe(cases, runtime, floats), f"layers of {session.job.name}"):
            if seen.rejection is not None:
                rejections.append(f"'{seen.case.name}': {seen.rejection}")
                continue
            names.append(seen.case.name)
            self._real_cases += seen.case.is_real
            for meter in meters:
                meter.add(seen)
        if rejections:
            self._failures.append(f"{count(len(rejections), 'case')} did not run, first {rejections[0]}")
            self._session.skip("layers", self._failures[-1])
        self._meters += meters if names else []

    def _bounded(self, cases: Iterable[Case]) -> Iterable[Case]:
        remaining = iter(cases)
        yield from islice(remaining, MOST_CASES)
        if next(remaining, None):
            self._session.skip("layers", f"the samples after the first {MOST_CASES:,}")

    def _coverage(self, rows: Sequence[LayerReport]) -> tuple[int, int]:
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
            self._session.skip("layers", f"{gap}: {some(names, 3)}")
        return compute_layers, matched_layers

    def _nothing_compared(self, reason: str) -> Refusal:
        against = f"the reference {self._reference}" if self._reference else "its float twin"
        fix = (
            "Check that the reference runs, and give real samples with --inputs." if self._reference else GIVE_REFERENCE
        )
        return Refusal(LAYERS_NOT_COMPARED.finding(f"no layer of the model was compared with {against}: {reason}", fix))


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
    """A stateful model takes them as one sequence, or most of a streaming model would see only zeros."""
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
    """A float input that is quantized at once was calibrated for a range, which beats the default one."""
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


def smooth_noise(seed: str, shape: tuple[int, ...], grain: int) -> Array:
    """Gaussian values at every `grain`th position, joined by straight lines. Batch and channels stay independent."""
    axes = range(1, len(shape) - 1) if len(shape) > 2 else range(len(shape))[-1:]
    coarse = tuple(size // grain + 2 if axis in axes else size for axis, size in enumerate(shape))
    noise = seeded.gaussian(seed, coarse)
    for axis in axes:
        before, offset = np.divmod(np.arange(shape[axis]), grain)
        share = (offset / grain).astype(np.float32).reshape(-1, *[1] * (len(shape) - axis - 1))
        noise = noise.take(before, axis) * (1 - share) + noise.take(before + 1, axis) * share
    return noise

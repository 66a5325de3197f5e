"""`fix --quantize int8`: quantizes a float model, and keeps in float what its accuracy needs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator, Iterator, Sequence

from tflite_gate.checks.accuracy.drop import Drop, DropMeter
from tflite_gate.checks.accuracy.scoring import Scoring
from tflite_gate.checks.layers.ranking import blamed_layers
from tflite_gate.checks.repair.calibration import Calibration
from tflite_gate.checks.repair.float_layers import FloatLayerSearch, Layers
from tflite_gate.checks.repair.plain_float import plain_float
from tflite_gate.checks.repair.quantizing_rules import (
    FEW_CALIBRATION_SAMPLES,
    LAYERS_KEPT_IN_FLOAT,
    NOT_QUANTIZABLE,
    QUANTIZATION_DROP,
    QUANTIZED,
)
from tflite_gate.checks.trial import Trial, check_port_names
from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Finding, Location, Result, Skipped
from tflite_gate.core.measurements import MetricReport, at_noise
from tflite_gate.core.records import plain
from tflite_gate.core.units import count, some
from tflite_gate.model.arithmetic import arithmetic
from tflite_gate.model.graph import Model, Subgraph, describe
from tflite_gate.model.ports import entries
from tflite_gate.project.job import Job
from tflite_gate.runners.host import Host, HostRunner, host_for
from tflite_gate.runners.quantizer import Quantizer
from tflite_gate.runners.runner import RuntimeFailure
from tflite_gate.targets.arena import plan_memory
from tflite_gate.targets.runtimes import LITERT_PACKAGE, MICRO

_ENOUGH_SAMPLES = 100
_ACCURACY = "accuracy after quantizing"


def quantize(job: Job) -> Generator[Result, None, Job]:
    """Returns the job that holds the int8 model. If the accuracy cannot be kept, an error says so."""
    if _is_int8(job.model):
        yield Skipped("quantize", f"the model is int8 already{_float_edges_hint(job.model)}")
        return job
    # Samples for a float model are real values, even whole numbers, which an int8 input would leave in doubt.
    job = job.holding(plain_float(job)).replace(settings=job.settings.replace(input_values="real"))
    if not (job.settings.inputs or job.settings.dataset):
        raise GateError(
            "--quantize needs real samples to calibrate on, since generated ones would give wrong ranges: "
            f"give {_ENOUGH_SAMPLES} or more with --inputs, or as `inputs` or `dataset` in the config"
        )
    check_port_names(job.settings, entries(job.model))
    with Quantizer(job.settings) as quantizer:
        calibration = Calibration(job, quantizer)
        if not _is_int8(calibration.all_int8.model):
            raise GateError(f"{quantizer} has an int8 form for none of the model's layers: use the converter instead")
        yield from _too_few_samples(calibration)
        yield from _left_in_float(calibration.all_int8.model)
        try:
            quantized, metrics = yield from _keep_accuracy(calibration)
        except RuntimeFailure as failure:
            yield failure.finding
            return calibration.all_int8
        yield _summary(calibration, str(quantizer), metrics)
    return quantized


def _is_int8(model: Model) -> bool:
    """Some layers may be in float, as in what `quantize` returns."""
    modes = {arithmetic(graph, operator) for graph, operator in model.operators()} - {None, "float32"}
    return modes == {"int8"}


def _float_edges_hint(model: Model) -> str:
    has_float = any(port.type == "float32" for entry in entries(model) for port in entry.inputs + entry.outputs)
    return "; its float inputs and outputs stay, unless a finding makes --unsafe remove them" if has_float else ""


def _keep_accuracy(calibration: Calibration) -> Generator[Result, None, tuple[Job, list[MetricReport]]]:
    """Returns the version to go on with, and its metrics."""
    job, all_int8 = calibration.job, calibration.all_int8
    if not job.settings.dataset:
        yield Skipped(_ACCURACY, "it was not judged, because the config names no `dataset`")
        return all_int8, []
    metrics = {name: it for name, it in job.settings.metrics.items() if name != "agreement"}
    settings = job.settings.replace(metrics=metrics, memory_limit=None, memory_pressure=None, delegate_libraries=())
    with HostRunner(host := _host(job), settings) as runner:
        trial = Trial(job, job.model, runner, ())
        scoring = Scoring(trial, job.model, settings)
        if not (scoring.dataset.has_labels or metrics):
            yield Skipped(_ACCURACY, "it was not judged, because the dataset has no labels")
            return all_int8, []
        meter = DropMeter(trial, scoring)
        before = meter.measure(all_int8.model, "int8")
        yield from before.unjudged
        if not before.too_far:
            return all_int8, before.metrics
        with HostRunner(host, settings) as floats:
            blamed = blamed_layers(
                all_int8.model, job.model, scoring.entry, scoring.dataset.cases(None), runner, floats
            )
        graph = job.model.subgraphs[scoring.entry.subgraph]
        search = FloatLayerSearch(calibration, meter, graph)
        if not (layers := search.fewest(blamed)):
            yield _accuracy_lost(before, graph, search)
            return all_int8, before.metrics
        mixed, after = search.version(layers), search.drop(layers)
    yield _kept_in_float(graph, layers, (before, after), (all_int8, mixed))
    return mixed, after.metrics


def _host(job: Job) -> Host:
    """LiteRT runs every version, even one that a target runs only after further repairs."""
    kernels = "reference" if all(target.runtime is MICRO for target in job.targets) else "builtin"
    return host_for(LITERT_PACKAGE, job.settings.replace(kernels=kernels), job.simulated_packages)


def _too_few_samples(calibration: Calibration) -> Iterator[Finding]:
    for key, samples in calibration.samples.items():
        if samples < _ENOUGH_SAMPLES:
            what = f"signature '{key}'" if len(calibration.samples) > 1 else "the model"
            yield FEW_CALIBRATION_SAMPLES.finding(
                f"{what} was calibrated on {count(samples, 'sample')}, so real data may exceed its ranges",
                f"Give {_ENOUGH_SAMPLES} or more, which cover every class and condition, with `inputs:` or --inputs.",
                details={"samples": samples, "signature": key},
            )


def _left_in_float(model: Model) -> Iterator[Finding]:
    layers = Counter(it.name for graph, it in model.operators() if arithmetic(graph, it) == "float32")
    ports = [it.name for entry in entries(model) for it in entry.inputs + entry.outputs if it.type == "float32"]
    if layers or ports:
        parts = [*(f"{name} ({number})" for name, number in layers.items()), *(f"'{name}'" for name in ports)]
        yield NOT_QUANTIZABLE.finding(
            f"the quantizer leaves in float: {some(parts)}",
            "If that is too slow or too large, quantize with the converter, or build the model from other layers.",
            details={"float_operators": dict(layers), "float_ports": ports},
        )


def _summary(calibration: Calibration, quantizer: str, metrics: Sequence[MetricReport]) -> Finding:
    samples, source = calibration.samples.total(), "inputs" if calibration.job.settings.inputs else "dataset"
    message = f"calibrated on {count(samples, 'sample')} of the `{source}` with {quantizer}"
    if calibration.has_per_tensor_dense:
        message += ", with dense layers per tensor for the targets' sake"
    details = {"samples": samples, "source": source, "per_tensor_dense": calibration.has_per_tensor_dense}
    return QUANTIZED.finding(
        "; ".join([message, *map(_against_float, metrics)]),
        "The app must quantize the inputs and dequantize the outputs; `tflite-gate inspect` shows their scales.",
        details=details | {"metrics": plain(list(metrics))},
    )


def _against_float(metric: MetricReport) -> str:
    return f"{_title(metric)} is {metric.format(metric.value)}, against {metric.format(metric.reference)} in float"


def _title(metric: MetricReport) -> str:
    return metric.metric + at_noise(metric.snr_db)


def _accuracy_lost(drop: Drop, graph: Subgraph, search: FloatLayerSearch) -> Finding:
    message = f"in int8, {_against_float(drop.too_far[0])}, and no layers kept in float bring that within `max_drop`"
    refused = [
        f"{some(describe(graph, it) for it in layers)} cannot stay in float on {finding.target}: {finding.message}"
        for layers, finding in search.refused.items()
    ]
    return QUANTIZATION_DROP.finding(
        "; ".join([message, *refused[:1]]),
        "Calibrate on samples like the dataset's, or train with quantization in the loop; or raise `max_drop`.",
        details={"metrics": plain(drop.metrics), "refused": refused},
    )


def _kept_in_float(graph: Subgraph, layers: Layers, drops: tuple[Drop, Drop], versions: tuple[Job, Job]) -> Finding:
    """`drops` and `versions` are those of the all-int8 model, and then those of the one that keeps the layers."""
    (before, after), ordered = drops, sorted(layers, key=lambda it: it.index)
    gains = [
        f"{_title(old)} goes from {old.format(old.value)} to {new.format(new.value)}"
        for old, new in zip(before.metrics, after.metrics, strict=True)
        if old in before.too_far
    ]
    flash = [len(job.model.data) for job in versions]
    arenas = {it.name: [plan_memory(job.model, it).arena_bytes for job in versions] for it in versions[0].targets}
    costs = [f"flash from {flash[0]:,} to {flash[1]:,} bytes"]
    costs += [
        f"the arena on {name} from {old:,} to {new:,} bytes" for name, (old, new) in arenas.items() if old and new
    ]
    return LAYERS_KEPT_IN_FLOAT.finding(
        f"kept in float: {some(describe(graph, it) for it in ordered)} of the float model; "
        f"against int8 throughout, {', '.join(gains + costs)}",
        "To have int8 throughout, train with quantization in the loop, or raise `max_drop`.",
        Location(graph.index),
        details={
            "layers": [{"subgraph": graph.index, "operator": it.index, "op": it.name} for it in ordered],
            "all_int8": _figures(before, flash[0], {name: it[0] for name, it in arenas.items()}),
            "kept": _figures(after, flash[1], {name: it[1] for name, it in arenas.items()}),
        },
    )


def _figures(drop: Drop, flash: int, arenas: dict[str, int | None]) -> dict[str, object]:
    return {"metrics": plain(drop.metrics), "flash_bytes": flash, "arena_bytes": arenas}

"""Intermediate values that a GPU's float16 cannot hold."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from tflite_gate.checks.layers import FLOAT16_OVERFLOW
from tflite_gate.checks.trial import Trial
from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Finding, Location, Result, Skipped
from tflite_gate.core.units import count, format_size
from tflite_gate.data.arrays import Array
from tflite_gate.data.case import Case
from tflite_gate.data.generated import generated_cases
from tflite_gate.data.samples import sample_cases
from tflite_gate.model.flow import Flow
from tflite_gate.model.graph import Operator, Subgraph
from tflite_gate.model.ports import Entry
from tflite_gate.project.settings.device import device_settings
from tflite_gate.runners.host import Host, HostRunner, choose_hosts
from tflite_gate.runners.runner import Runner, RuntimeFailure, evaluate
from tflite_gate.targets.target import Target

LARGEST_FLOAT16 = 65504.0

_MOST_CASES = 8
_BUDGET_BYTES = 128 << 20
_MOST_BYTES_A_CASE = 1 << 30
_FIX = (
    "Scale the values down in the model, or run the GPU in fp32 in the app (`GpuOptions.Precision.FP32`, or "
    "`setPrecisionLossAllowed(false)` on the older delegate) and set `device: {gpu_precision: fp32}`."
)


class _Overflow(NamedTuple):
    operator: Operator
    tensor: int
    value: float
    case: Case
    is_total: bool = False


def check_float16(trial: Trial, host: Host) -> Iterator[Result]:
    job = trial.job
    targets = [target for target in job.targets if _may_reach_gpu(target)]
    watched = [(entry, _float_layers(trial.model.subgraphs[entry.subgraph])) for entry in trial.entries]
    is_fp32 = device_settings(trial.settings).gpu_precision == "fp32"
    if is_fp32 or not targets or not any(layers for _, layers in watched):
        return
    hosts = [it for it in choose_hosts(trial.settings, job.targets) if it.package.runtime.has_delegates]
    if not hosts:
        yield Skipped("float16", "it needs a run on LiteRT")
    elif host == hosts[0]:
        target = next((target for target in targets if target.accelerator), targets[0])
        try:
            for result in _findings(trial, host, [pair for pair in watched if pair[1]]):
                yield result.replace(target=target.name) if isinstance(result, Finding) else result
        except (GateError, RuntimeFailure) as error:
            yield Skipped("float16", str(error))


def _may_reach_gpu(target: Target) -> bool:
    return target.accelerator == "gpu" or (
        target.runtime.has_delegates and not (target.accelerator or target.is_cpu_only)
    )


def _float_layers(graph: Subgraph) -> list[Operator]:
    return [it for it in Flow(graph).layers if any(graph.tensors[index].type == "float32" for index in it.outputs)]


def _findings(trial: Trial, host: Host, watched: list[tuple[Entry, list[Operator]]]) -> Iterator[Result]:
    # Holding every tensor takes more memory than the model does.
    unlimited = HostRunner(host, trial.settings.replace(memory_limit=None, memory_pressure=None))
    with unlimited if trial.settings.memory_limit else nullcontext(trial.runner) as runner:
        for entry, layers in watched:
            yield from _check_entry(trial, runner, entry, layers)


def _check_entry(trial: Trial, runner: Runner, entry: Entry, layers: list[Operator]) -> Iterator[Result]:
    from tflite_gate.rewrite.writer import with_outputs

    model = trial.model
    graph = model.subgraphs[entry.subgraph]
    tensors = [index for layer in layers for index in layer.outputs if graph.tensors[index].type == "float32"]
    size = sum(graph.tensors[index].nbytes for index in tensors)
    if size > _MOST_BYTES_A_CASE:
        raise GateError(f"the float tensors take {format_size(size)} together, over the limit of 1 GiB")
    if any(layer.subgraphs for layer in layers):
        yield Skipped("float16", "the values inside loops, branches and composite operators")
    shown = with_outputs(model, tensors, entry.subgraph)
    runner.load(shown)
    probe = next(it for it in runner.entries(shown) if it.key == entry.key)
    settings = trial.settings
    samples = (it for it in sample_cases(settings.inputs, model, trial.entries, settings) if it.entry == entry)
    # Of the generated cases, the constant ones at the ends of the range drive sums furthest.
    cases = chain(samples, (it for it in generated_cases(entry, settings) if it.name != "zeros"))
    cases_at_most = min(max(_BUDGET_BYTES // max(size, 1), 2), _MOST_CASES)
    moved = (it._replace(entry=probe) for it in islice(cases, cases_at_most))

    first: list[_Overflow] = []
    rejections, ran = [], 0
    for result in evaluate(runner, moved, [probe]):
        if result.rejection is not None:
            rejections.append(result.rejection)
            continue
        ran += 1
        values = {port.tensor: output for port, output in zip(probe.outputs, result.outputs, strict=True)}
        first = first or list(_overflows(graph, layers, values, result.case))
    if not ran:
        raise GateError(f"no case ran with the inner tensors exposed: {rejections[0]}")
    if first:
        yield _finding(graph, first)


def _overflows(graph: Subgraph, layers: list[Operator], values: dict[int, Array], case: Case) -> Iterator[_Overflow]:
    for layer in layers:
        for index in layer.outputs:
            if graph.tensors[index].type != "float32":
                continue
            peak = finite_peak(values[index])
            if peak > LARGEST_FLOAT16:
                yield _Overflow(layer, index, peak, case)
            elif layer.name == "MEAN" and peak and (source := graph.input(layer, 0)):
                elements = values[source.index].size if source.index in values else source.elements
                if (total := peak * elements / values[index].size) > LARGEST_FLOAT16:
                    yield _Overflow(layer, index, total, case, is_total=True)


def finite_peak(values: Array) -> float:
    """Returns the largest finite magnitude, since float16 is not to blame for an infinity in float32."""
    peak = max(values.max(initial=0), -values.min(initial=0))
    return float(peak if np.isfinite(peak) else np.abs(values[np.isfinite(values)]).max(initial=0))


def _finding(graph: Subgraph, overflows: list[_Overflow]) -> Finding:
    first, later = overflows[0], len({it.operator.index for it in overflows}) - 1
    where = f"{first.operator} of subgraph {graph.index}" if graph.index else str(first.operator)
    message = (
        f"{where} {'adds up to' if first.is_total else 'reaches'} {first.value:.3g} in "
        f"{'sample' if first.case.is_real else 'generated case'} '{first.case.name}', over float16's 65,504"
    )
    return FLOAT16_OVERFLOW.finding(
        message + (f"; it is passed in {count(later, 'later operator')} too" if later else ""),
        _FIX if first.case.is_real else f"{_FIX} If no real input is like that case, set `input_range`.",
        Location(graph.index, first.operator.index, first.tensor, case=first.case.name),
        details={"operators": [{"operator": it.operator.index, "value": it.value} for it in overflows]},
    )

"""`locate`: the first operator at which two runners, or two versions of a model, diverge."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import islice
from math import inf, log10

import numpy as np

from tflite_gate.checks.device.coverage import require_delegation
from tflite_gate.checks.outputs import DIVERGES
from tflite_gate.checks.outputs.margin import is_float
from tflite_gate.checks.trial import runnable
from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Finding, Location, Result, Skipped
from tflite_gate.core.measurements import LayerReport
from tflite_gate.core.progress import tracked
from tflite_gate.core.units import count
from tflite_gate.data.arrays import Array
from tflite_gate.data.case import Case
from tflite_gate.data.generated import generated_cases, sequence_cases
from tflite_gate.data.samples import sample_cases
from tflite_gate.goldens.comparison import mismatched_interface
from tflite_gate.goldens.tolerance import compare
from tflite_gate.model.files import read_model
from tflite_gate.model.graph import Model, Operator, Subgraph, describe
from tflite_gate.model.matching import align
from tflite_gate.model.ports import Entry, Port, entries, has_state
from tflite_gate.project.job import Job
from tflite_gate.project.settings import Settings
from tflite_gate.project.settings.common import Tolerance
from tflite_gate.project.settings.device import device_settings
from tflite_gate.rewrite.checkpoints import without_checkpoint_operators
from tflite_gate.rewrite.file_map import with_only_outputs
from tflite_gate.runners.devices import kind_of, open_device
from tflite_gate.runners.gpu import GpuRunner
from tflite_gate.runners.host import Host, HostRunner, choose_hosts, host_for
from tflite_gate.runners.runner import NO_DELEGATE, Runner, RuntimeFailure, evaluate
from tflite_gate.targets.runtimes import GPU, LITERT_PACKAGE, PACKAGES, package_for

_MOST_SAMPLES = 32
_GPU_FLOAT_SHARE, _GPU_QUANTIZED_SHARE = 0.05, 0.25
_GPU_ATOL = 1e-3
_OPAQUE_TYPES = ("resource", "variant", "string")


@dataclass(frozen=True)
class SideOptions:
    """The sides as the user named them. `other` is a second model, and each option may be given up to twice."""

    other: str | None
    runtimes: Sequence[str]
    kernels: Sequence[str]
    device: str | None
    delegates: Sequence[str]


@dataclass(frozen=True)
class Side:
    name: str
    model: Model
    runner: Runner


@dataclass
class _Tensor:
    """One tensor's differences, over all cases. Errors are measured against the first side."""

    graph: Subgraph
    operator: Operator
    port: Port
    is_quantized_alike: bool
    error: float = 0.0
    case: str = ""
    differing: int = 0
    elements: int = 0
    is_beyond_tolerance: bool = False
    signal: float = 0.0
    noise: float = 0.0

    def add(self, case: str, first: Array, second: Array, tolerance: Tolerance) -> None:
        if first.size != second.size:
            self.error, self.case, self.is_beyond_tolerance = inf, case, True
            return
        first, second = first.ravel(), second.ravel()
        with np.errstate(all="ignore"):
            self.signal += float(np.square(np.abs(first), dtype=np.float64).sum())
            self.noise += float(np.square(np.abs(first - second.astype(np.result_type(second, np.float64)))).sum())
        self.elements += first.size
        if difference := compare(second, first, tolerance, self.port.step):
            self.differing += int(np.count_nonzero(first != second))
            self.is_beyond_tolerance |= difference.fails
            if difference.error > self.error:
                self.error, self.case = difference.error, case

    def judge_by_share(self, most: float) -> None:
        """Holds the root mean square error to a share of the tensor's, in place of each element to a tolerance."""
        is_large = self.noise > most**2 * self.signal and self.error > max(_GPU_ATOL, self.port.step or 0)
        self.is_beyond_tolerance = self.error == inf or is_large

    @property
    def diverges(self) -> bool:
        return self.is_beyond_tolerance or (self.is_quantized_alike and self.error > 0)

    @property
    def steps(self) -> float | None:
        return round(self.error / self.port.step, 1) if self.port.step else None

    def report(self) -> LayerReport:
        return LayerReport(
            self.operator.index,
            self.operator.name,
            self.graph.index,
            self.port.tensor,
            sqnr_db=10 * log10(self.signal / self.noise) if 0 < self.noise < inf and self.signal > 0 else None,
            max_error_steps=self.steps,
            is_outlier=self.is_beyond_tolerance,
        )

    def __str__(self) -> str:
        if self.error == inf:
            return "in its shape, or in values that are not finite"
        size = f"{self.error:.3g}" if self.steps is None else f"{self.steps:g} step{'s' * (self.steps != 1)}"
        return f"by up to {size}, in {self.differing:,} of {count(self.elements, 'value')}"


def locate(job: Job, choices: SideOptions) -> Iterator[Result]:
    def prepared(model: Model) -> Model:
        return without_checkpoint_operators(model) if choices.device is not None else runnable(model, job.settings)

    first = prepared(job.model)
    second = prepared(read_model(choices.other, choices.other, job.member)) if choices.other else first
    with ExitStack() as stack:
        if choices.device is not None:
            runners = _open_with_device(job, first, choices, choices.device, stack)
        else:
            runners = [_open_host(host, job.settings, stack) for host in _two_hosts(job.settings, choices)]
        sides = []
        for path, model, runner in zip((job.name, choices.other), (first, second), runners, strict=True):
            name, joint = (runner.environment, "on") if isinstance(runner, HostRunner) else (str(runner), "with")
            sides.append(Side(f"{path} {joint} {name}" if choices.other else name, model, runner))
        try:
            yield from _compare_sides(job, *sides)
        except RuntimeFailure as failure:
            yield failure.finding


def _open_host(host: Host, settings: Settings, stack: ExitStack) -> Runner:
    return stack.enter_context((GpuRunner if host.kernels == GPU else HostRunner)(host, settings))


def _two_hosts(settings: Settings, choices: SideOptions) -> list[Host]:
    def both(option: str, given: Sequence[str]) -> Sequence[str | None]:
        _at_most_two(option, given)
        if len(given) == 1:
            return [given[0] if choices.other else None, given[0]]
        return given or [None, None]

    kernels = choices.kernels if choices.other or choices.runtimes or choices.kernels else ["reference"]
    packages = [PACKAGES[name] if name else LITERT_PACKAGE for name in both("--runtime", choices.runtimes)]
    hosts = []
    for package, wanted in zip(packages, both("--kernels", kernels), strict=True):
        if wanted and wanted not in package.kernels and (package, wanted) != (LITERT_PACKAGE, GPU):
            raise GateError(f"{package} has no {wanted} kernels")
        host = host_for(package, settings.replace(kernels=wanted), packages)
        hosts.append(replace(host, kernels=wanted or host.kernels))
    if not choices.other and hosts[0] == hosts[1]:
        raise GateError(f"both sides are {hosts[0].environment}; give another --runtime, --kernels or model")
    return hosts


def _open_with_device(job: Job, model: Model, choices: SideOptions, device: str, stack: ExitStack) -> list[Runner]:
    """The first side is the host, unless there are two models or two delegates."""
    settings = job.settings
    configured = device_settings(settings).delegates[:1] if kind_of(device).has_delegates else [NO_DELEGATE]
    delegates = choices.delegates or configured
    is_against_host = not choices.other and len(delegates) == 1
    _at_most_two("--delegate", delegates)
    if not choices.other and len(set(delegates)) < len(delegates):
        raise GateError(f"both sides are {delegates[0]}; give another --delegate or model")
    for option, given in (("--runtime", choices.runtimes), ("--kernels", choices.kernels)):
        if len(given) > is_against_host:
            on_device = "one side is" if is_against_host else "both sides are"
            raise GateError(f"{option} names a side on the host, and {on_device} on the device")
    runner = stack.enter_context(open_device(device, job, model))
    second = runner.with_delegate(delegates[-1])
    if not is_against_host:
        return [runner.with_delegate(delegates[0]), second]
    runtimes = tuple(choices.runtimes) or (package_for(runner.runtime).name,)
    (host,) = choose_hosts(settings.replace(runtime=runtimes, kernels=next(iter(choices.kernels), None)), ())
    return [_open_host(replace(host, kernels=GPU) if GPU in choices.kernels else host, settings, stack), second]


def _at_most_two(option: str, given: Sequence[str]) -> None:
    if len(given) > 2:
        raise GateError(f"{option} is given {len(given)} times, and there are two sides")


def _compare_sides(job: Job, first: Side, second: Side) -> Iterator[Result]:
    """The cases are made for the first side. Raises RuntimeFailure if a side cannot run its model."""
    if mismatch := mismatched_interface(entries(first.model), entries(second.model)):
        raise GateError(f"the two models cannot take the same cases: {mismatch}")
    settings, has_compared = job.settings, False
    real = list(islice(sample_cases(settings.inputs, first.model, entries(first.model), settings), _MOST_SAMPLES))
    for entry, other, pairs, unmatched in _corresponding_tensors(first.model, second.model):
        if entry.subgraph and not (first.runner.runtime.has_signatures and second.runner.runtime.has_signatures):
            yield Skipped(DIVERGES.id, f"TFLite Micro runs the main graph alone, and not the signature '{entry.key}'")
            continue
        if unmatched:
            missing = f"{count(len(unmatched), 'operator')} of the first, from {unmatched[0]}"
            yield Skipped(DIVERGES.id, f"the second model has no counterpart for {missing}")
        cases = [case for case in real if case.entry.key == entry.key] or list(generated_cases(entry, settings))
        if has_state(first.model) and not any(case.continues for case in cases):
            cases += sequence_cases(entry, settings)
        for side, own in ((first, entry), (second, other)):
            if isinstance(side.runner, GpuRunner):  # whose crash may go away once all tensors are outputs
                side.runner.load(side.model)
                list(evaluate(side.runner, cases[:1], [own], [entry]))
        tensors = _measure(job, (first, entry), (second, other), pairs, cases)
        yield from (tensor.report() for tensor in tensors)
        if tensors:
            has_compared = True
            yield _finding(f"{first.name} and {second.name}", tensors, cases)
    if not has_compared:
        raise GateError("the two models have no tensor in common, so nothing was compared")


def _corresponding_tensors(
    first: Model, second: Model
) -> Iterator[tuple[Entry, Entry, dict[int, int], Sequence[Operator]]]:
    if first is second:
        for entry in entries(first):
            yield entry, entry, {index: index for index in _computed(first.subgraphs[entry.subgraph])}, []
        return
    for it in align(first, second):
        ours, theirs = _computed(first.subgraphs[it.left_entry.subgraph]), second.subgraphs[it.right_entry.subgraph]
        readable = {*_computed(theirs)}
        pairs = {index: it.tensors[index] for index in ours if it.tensors.get(index) in readable}
        yield it.left_entry, it.right_entry, pairs, it.unmatched


def _computed(graph: Subgraph) -> list[int]:
    """Returns the tensors that depend on the inputs, in the order in which they are made."""
    varying = dict.fromkeys(graph.inputs)
    for operator in graph.operators:
        if any(index in varying for index in operator.inputs):
            varying |= dict.fromkeys(index for index in operator.outputs if index >= 0)
    return [n for n in varying if n not in graph.inputs and graph.tensors[n].type not in _OPAQUE_TYPES]


def _measure(
    job: Job,
    first: tuple[Side, Entry],
    second: tuple[Side, Entry],
    pairs: dict[int, int],
    cases: list[Case],
) -> list[_Tensor]:
    if not pairs:
        return []
    ours, our_results = _start(*first, pairs, cases)
    if first[0].runner is second[0].runner:  # which holds one model at a time
        our_results = iter(list(our_results))
    theirs, their_results = _start(*second, pairs.values(), cases)
    graph = first[0].model.subgraphs[first[1].subgraph]
    producers = graph.producers()
    # A GPU computes even quantized layers in floats, so that a step of difference means nothing.
    has_gpu = any(isinstance(side.runner, GpuRunner) or side.runner.is_fp16 for side, _ in (first, second))
    tensors = {}
    for index, other in pairs.items():
        port, twin = ours[index], theirs[other]
        alike = port.scale is not None and (port.scale, port.zero_point) == (twin.scale, twin.zero_point)
        tensors[index] = _Tensor(
            graph, producers[index], port.replace(step=port.step or twin.step), alike and not has_gpu
        )
    for case, a, b in tracked(zip(cases, our_results, their_results, strict=True), "locating"):
        if isinstance(a, str) != isinstance(b, str):
            side, words = (first[0], a) if isinstance(a, str) else (second[0], b)
            raise GateError(f"only {side.name} rejects case '{case.name}', so there is nothing to compare: {words}")
        if not isinstance(a, str) and not isinstance(b, str):
            for index, tensor in tensors.items():
                tensor.add(case.name, a[index], b[pairs[index]], job.settings.tolerance)
    for tensor in tensors.values() if has_gpu else ():
        tensor.judge_by_share(_GPU_FLOAT_SHARE if is_float(first[0].model) else _GPU_QUANTIZED_SHARE)
    if not any(tensor.elements or tensor.error for tensor in tensors.values()):
        raise GateError("both sides reject every case; give real samples with --inputs")
    return list(tensors.values())


def _start(
    side: Side, entry: Entry, tensors: Iterable[int], cases: list[Case]
) -> tuple[dict[int, Port], Iterator[dict[int, Array] | str]]:
    """Loads the side's model with these tensors exposed. A result is their values, or the reason for a rejection."""
    exposed = with_only_outputs(side.model, {index: f"tensor {index}" for index in tensors}, entry.subgraph)
    (probe,) = entries(exposed)
    require_delegation(side.runner, side.runner.load(exposed))
    made_for = cases[0].entry.replace(outputs=probe.outputs)
    results = evaluate(side.runner, cases, [probe], [made_for])
    indices = [port.tensor for port in probe.outputs]
    values = (it.rejection or dict(zip(indices, it.outputs, strict=True)) for it in results)
    return dict(zip(indices, probe.outputs, strict=True)), values


def _finding(sides: str, tensors: list[_Tensor], cases: list[Case]) -> Finding:
    scope = (
        f"{count(len(tensors), 'tensor')} in {count(len(cases), 'real case' if cases[0].is_real else 'generated case')}"
    )
    first = next((tensor for tensor in tensors if tensor.diverges), None)
    if first is None:
        fix = "If they differ elsewhere, give the inputs on which they do with --inputs."
        return DIVERGES.finding(f"{sides} agree on {scope}", fix, severity="note")
    beyond = next((tensor for tensor in tensors if tensor.is_beyond_tolerance), None)
    if beyond is first:
        rest = "that is beyond the tolerance"
    elif beyond:
        rest = f"the first beyond the tolerance is {describe(beyond.graph, beyond.operator)}, {beyond}"
    else:
        rest = "no tensor is beyond the tolerance"
    return DIVERGES.finding(
        f"{sides} first diverge at {describe(first.graph, first.operator)}, {first}, most in '{first.case}'; "
        f"{rest} (compared {scope})",
        "One step is rounding, which later layers can grow: keep a golden for each runtime. More, straight after "
        "equal inputs, is a change in that operator's weights, quantization or kernel.",
        Location(first.graph.index, first.operator.index, first.port.tensor, case=first.case),
        severity=None if beyond else "warning",
        details={"first_beyond_tolerance": beyond.operator.index if beyond else None},
    )

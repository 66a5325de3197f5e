"""Whether the GPU's outputs are the CPU's. docs/simulation.md has the measurements behind the margins."""

from __future__ import annotations

from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from tflite_gate.checks.device.against import beyond_cpu_tolerance
from tflite_gate.checks.gpu.views import views
from tflite_gate.checks.outputs.margin import (
    Difference,
    Margin,
    Series,
    case_groups,
    is_float,
    noisy_draws,
    where_defined,
)
from tflite_gate.checks.outputs.probes import Probe
from tflite_gate.data.case import Case
from tflite_gate.project.settings import Settings
from tflite_gate.project.settings.device import device_settings
from tflite_gate.runners.gpu import GpuRunner
from tflite_gate.runners.host import HostRunner
from tflite_gate.runners.runner import Runner, RuntimeFailure, evaluate

_FLOAT_MARGINS = {"fp32": 0.001, "fp16": 0.05}
_LEAST_NOISE = {"fp32": 0.0, "fp16": 0.002}


class Expected(NamedTuple):
    """A probe with only the cases that the CPU accepts, and the CPU's outputs.

    The outputs `are_ranked` if they are logits of which the model gives only a choice, such as the arg-max.
    """

    probe: Probe
    outputs: dict[int, Series]
    are_ranked: bool = False

    def without(self, outputs: Container[int]) -> Expected:
        margins = {n: margin for n, margin in self.probe.margins.items() if n not in outputs}
        return self._replace(probe=replace(self.probe, margins=margins))


class Divergence(NamedTuple):
    """`peers` are the cases among which the difference was judged, and `case` is the worst of them."""

    difference: Difference
    case: Case
    peers: list[Case]


def on_cpu(probe: Probe, cpu: Runner) -> Expected:
    cpu.load(probe.model)
    cases, outputs, is_fresh = [], [], True
    for result in evaluate(cpu, probe.cases, [probe.entry]):
        if result.rejection is None:
            cases.append(result.case._replace(continues=result.case.continues and not is_fresh))
            outputs.append(result.outputs)
        is_fresh = result.rejection is not None  # which resets the state
    return Expected(replace(probe, cases=cases), {n: [it[n] for it in outputs] for n in probe.margins})


@dataclass(frozen=True)
class Judge:
    """Holds the GPU to the built-in kernels, which also run what it leaves on the CPU."""

    gpu: GpuRunner
    cpu: HostRunner
    settings: Settings

    def divergence(self, expected: Expected, ours: dict[int, Series]) -> Divergence | None:
        """The built-in kernels have faults too, so a GPU that agrees with XNNPACK passes."""
        if found := self._divergence(expected, ours):
            with (
                suppress(RuntimeFailure),
                self.cpu.switched_to(replace(self.cpu.host, kernels="xnnpack"), self.settings),
            ):
                second = on_cpu(expected.probe, self.cpu)._replace(are_ranked=expected.are_ranked)
                if len(second.probe.cases) == len(expected.probe.cases) and not self._divergence(second, ours):
                    return None
        return found

    def _divergence(self, expected: Expected, ours: dict[int, Series]) -> Divergence | None:
        """Returns the first output that is beyond its margin, on the samples if there is one."""
        probe = expected.probe
        self.cpu.load(probe.model)
        for group in case_groups(probe.cases):
            cases = [probe.cases[n] for n in group]
            for output in probe.margins:
                theirs = [expected.outputs[output][n] for n in group]
                mine = where_defined([ours[output][n] for n in group], theirs)
                if difference := self._difference(expected, output, cases, mine, theirs):
                    case = next(it for it in cases if it.name == difference.case)
                    return Divergence(difference, case, cases)
        return None

    def diverges(self, probe: Probe) -> bool:
        """Runs the probe on both sides. Raises GpuFailure."""
        try:
            expected = on_cpu(probe, self.cpu)
        except RuntimeFailure:
            return False
        self.gpu.load(probe.model)
        return self.divergence(expected, probe.run(self.gpu, expected.probe.cases)) is not None

    def _difference(
        self, expected: Expected, output: int, cases: list[Case], ours: Series, theirs: Series
    ) -> Difference | None:
        probe, precision = expected.probe, self.gpu.precision
        if device_settings(self.settings).cpu_tolerance:
            return self._beyond_tolerance(probe, output, cases, ours, theirs)
        for margin, seen in views(probe, output, expected.are_ranked):
            if is_float(probe.model):
                margin = replace(margin, least=_FLOAT_MARGINS[precision])
            draws = noisy_draws(cases, probe.model, self.settings, _LEAST_NOISE[precision])
            noisy = (seen(probe.run(self.cpu, it)[output]) for it in draws)
            if found := margin.any_difference(cases, seen(ours), seen(theirs), noisy):
                return found
        return None

    def _beyond_tolerance(
        self, probe: Probe, output: int, cases: list[Case], ours: Series, theirs: Series
    ) -> Difference | None:
        port = probe.entry.outputs[output]
        failing = [
            mine
            if mine is not None and it is not None and beyond_cpu_tolerance(self.settings, port, mine, it)
            else None
            for mine, it in zip(ours, theirs, strict=True)
        ]
        return Margin(probe.margins[output].output, atol=1e-30, least=0).difference(cases, failing, theirs, ())

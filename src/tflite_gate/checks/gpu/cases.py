"""The cases that run on the GPU, and what the CPU gives for them."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import replace
from typing import NamedTuple

from tflite_gate.checks.gpu import CHECK, LOGITS
from tflite_gate.checks.gpu.values import Expected, on_cpu
from tflite_gate.checks.outputs.cases import Budget, choose_cases
from tflite_gate.checks.outputs.probes import output_margins, probes, with_own_outputs
from tflite_gate.checks.trial import Trial
from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Skipped
from tflite_gate.core.units import count, some
from tflite_gate.runners.failures import UNRESOLVED
from tflite_gate.runners.runner import RuntimeFailure
from tflite_gate.targets.operators import has_operator

# Fresh state costs a new compilation.
_BUDGET = Budget(macs=1_000_000_000, fresh_starts=4)


class NotForGpu(Exception):
    """The model has something that this machine's GPU cannot be given, though a product's may."""


class Expectation(NamedTuple):
    """What the CPU gave for one entry. `selections` are the outputs, such as an arg-max, that the logits stand for."""

    outputs: Expected
    logits: Expected | None = None
    selections: frozenset[int] = frozenset()


def run_on_cpu(trial: Trial) -> Generator[Skipped, None, list[Expectation]]:
    """Raises NotForGpu, or RuntimeFailure if the CPU cannot run the model."""
    _load(trial)
    chosen, found = {entry.key: choose_cases(trial, entry, _BUDGET) for entry in trial.entries}, []
    for probe in probes(trial, lambda entry: chosen[entry.key].cases):
        if probe.model is trial.model:
            every = output_margins(trial, probe.entry, has_logits=False)
            outputs = on_cpu(replace(probe, margins=every), trial.runner)
            if not outputs.probe.cases:
                raise GateError(f"{trial.runner} rejects every case on the CPU; `simulate` without the GPU says why")
            found.append(Expectation(outputs, selections=frozenset(every.keys() - probe.margins.keys())))
            continue
        try:
            shown = with_own_outputs(probe, found[-1].outputs.probe)
            logits = on_cpu(shown, trial.runner)._replace(are_ranked=bool(found[-1].selections))
            found[-1] = found[-1]._replace(logits=logits)
        except RuntimeFailure as failure:
            yield Skipped(LOGITS, str(failure))
    if not all(it.are_all for it in chosen.values()):
        number = count(sum(len(it.cases) for it in chosen.values()), "case")
        yield Skipped(f"{CHECK} cases", f"only {number} of this model ran on the GPU, since a software driver is slow")
    return found


def _load(trial: Trial) -> None:
    if any(port.type == "string" for entry in trial.entries for port in (*entry.inputs, *entry.outputs)):
        raise NotForGpu("its inputs or outputs are strings")
    try:
        trial.load()
    except RuntimeFailure as failure:
        missing, settings = failure.finding.details.get(UNRESOLVED), trial.settings
        codes = [operator.code for _, operator in trial.model.operators() if operator.code.is_custom]
        is_declared = all(has_operator(target, code) for target in trial.job.targets for code in codes)
        if missing and (is_declared or settings.operator_libraries or settings.delegate_libraries):
            raise NotForGpu(f"this machine's CompiledModel has no kernel for {some(missing)}") from None
        raise

"""What is run to hold one set of kernels to another: a model's outputs, and the logits behind them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from tflite_gate.checks.outputs.logits import expose_logits
from tflite_gate.checks.outputs.margin import Margin, Series
from tflite_gate.checks.trial import Trial
from tflite_gate.core.errors import GateError
from tflite_gate.data.case import Case
from tflite_gate.goldens.tolerance import tolerance_for
from tflite_gate.model.flow import Flow
from tflite_gate.model.graph import Model, short_name
from tflite_gate.model.heads import SCORES, is_selection, role_of
from tflite_gate.model.ports import Entry, entries, label_output
from tflite_gate.rewrite.file_map import with_only_outputs
from tflite_gate.runners.runner import Runner, evaluate


@dataclass(frozen=True, eq=False)
class Probe:
    """Cases for one entry of the model, or of the copy that gives its logits. `margins` go by an output's place."""

    model: Model
    entry: Entry
    cases: list[Case]
    margins: dict[int, Margin]

    def run(self, runner: Runner, cases: Sequence[Case]) -> dict[int, Series]:
        """The runner must have loaded the model."""
        results = list(evaluate(runner, cases, [self.entry]))
        return {n: [it.outputs[n] if it.outputs else None for it in results] for n in self.margins}


def probes(trial: Trial, cases_for: Callable[[Entry], list[Case]]) -> Iterator[Probe]:
    """Yields each entry's probe, and then that of its logits. They stand in for an output such as an arg-max."""
    try:
        copies = expose_logits(trial) if trial.settings.logits else {}
    except GateError:
        copies = {}
    for entry in trial.entries:
        cases, copy = cases_for(entry), copies.get(entry.key)
        yield Probe(trial.model, entry, cases, output_margins(trial, entry, has_logits=copy is not None))
        if copy:
            logits = trial.runner.entries(copy.model)[0].replace(inputs=entry.inputs)
            margins = {
                n: Margin.of(f"tensor '{short_name(it.name)}'", it, trial.model) for n, it in enumerate(logits.outputs)
            }
            yield Probe(copy.model, logits, [case._replace(entry=logits) for case in cases], margins)


def with_own_outputs(logits: Probe, own: Probe) -> Probe:
    """Keeps the model's outputs too, since the GPU crashes on a quantized operator whose result nothing reads."""
    names = {port.tensor: port.name for port in (*logits.entry.outputs, *own.entry.outputs)}
    model = with_only_outputs(own.model, names, own.entry.subgraph)
    entry = entries(model)[0].replace(inputs=own.entry.inputs)
    return Probe(model, entry, [case._replace(entry=entry) for case in own.cases], logits.margins)


def output_margins(trial: Trial, entry: Entry, has_logits: bool) -> dict[int, Margin]:
    flow, margins = Flow(trial.model.subgraphs[entry.subgraph]), {}
    for n, port in enumerate(entry.outputs):
        if not (has_logits and is_selection(flow, port.tensor)):
            name, is_score = label_output(entry, port, trial.entries), role_of(flow, port.tensor) == SCORES
            margins[n] = Margin.of(name, port, trial.model, is_score, tolerance_for(port, trial.settings).atol)
    return margins

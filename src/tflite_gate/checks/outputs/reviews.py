"""What a run shows with no golden: dead outputs, samples that the input cannot hold, and results that do not repeat."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import median

import numpy as np

from tflite_gate.checks.outputs import INPUT_RANGE, NOT_REPEATABLE, OUTPUT_STUCK
from tflite_gate.checks.trial import Trial
from tflite_gate.core.findings import Finding, Location, Result, Skipped
from tflite_gate.core.units import count
from tflite_gate.data.arrays import Array, known_raw, real_limits, to_raw, to_real
from tflite_gate.data.case import Case
from tflite_gate.goldens.rules import OUTPUT_NON_FINITE
from tflite_gate.goldens.tolerance import compare, tolerance_for
from tflite_gate.model.graph import DETECTION, Model, Subgraph
from tflite_gate.model.ports import Entry, Port, label_output, may_keep_state, pair_entries, pair_ports
from tflite_gate.runners.runner import CaseResult, evaluate

_SATURATED_SHARE = 0.9
_STUCK_FIX = (
    "Put samples that the model should react to in `inputs`, such as its wake word. If they are there, check the "
    "input's normalization and the calibration data; `simulate --layers` shows where the signal dies."
)

_NAN_FIX = "Look for non-finite weights or a division by zero; if the inputs are invalid, set `input_range`."
_CONSTANT_NAN_FIX = (
    "Only constant inputs give NaN. If the product can meet one, as from a dead sensor, guard against it."
)

_MOST_LOSS = 0.1
_MOST_SAMPLES = 32

_CASES_OF_A_KIND = 4


class _Output:
    def __init__(self, port: Port, label: str, is_count: bool) -> None:
        self.port = port
        self.is_count = is_count
        self.label = label
        self.cases = 0
        self.nan_cases: dict[str, bool] = {}
        self.has_nan_on_varied_input = False
        self._first: Array | None = None
        self._is_constant = True
        self._limits = real_limits(port) if port.scale else None
        self._values = 0
        self._saturated = 0

    def add(self, case: Case, values: Array) -> None:
        self.cases += 1
        if values.dtype.kind in "fc" and self.port.scale is None and np.isnan(values).any():
            self.nan_cases[case.name] = case.is_real
            self.has_nan_on_varied_input |= case.is_real or any(np.unique(it).size > 1 for it in case.inputs)
        self._first = values if self._first is None else self._first
        self._is_constant = self._is_constant and np.array_equal(values, self._first)
        self._values += values.size
        # Zero is the limit of every ReLU, and no sign of a fault.
        for limit in filter(None, self._limits or ()):
            self._saturated += int(np.count_nonzero(values == limit))

    def symptom(self) -> str | None:
        if self._first is None or self.cases < 2:
            return None
        if self._is_constant and self._first.dtype.kind != "S" and not self._first.any():
            return "all zero" if self._first.size else "empty"
        # A confident classifier's probabilities do sit at the limits, but they move between them.
        is_probability = self._limits and self._limits[0] == 0 and self._limits[1] <= 1
        if self._saturated > _SATURATED_SHARE * self._values and (self._is_constant or not is_probability):
            return "stuck at saturation"
        return "the same" if self._is_constant else None


class Health:
    def __init__(self, model: Model, made_for: Sequence[Entry], entries: Sequence[Entry]) -> None:
        self._outputs = {
            old.key: [
                _Output(
                    port, label_output(new, port, entries), _is_detection_count(model.subgraphs[new.subgraph], port)
                )
                for _, port in pair_ports(old.outputs, new.outputs)
            ]
            for old, new in pair_entries(made_for, entries)
            if new.outputs
        }
        self._has_inputs = {entry.key for entry in made_for if entry.inputs}
        self._has_samples: set[str | None] = set()

    def add(self, result: CaseResult) -> None:
        case = result.case
        if case.is_real:
            self._has_samples.add(case.entry.key)
        for position, values in enumerate(result.outputs):
            self._outputs[case.entry.key][position].add(case, values)

    def nan_findings(self) -> Iterator[Finding]:
        """NaN on constant generated cases alone is only a note, if the samples show that the model works."""
        for key, outputs in self._outputs.items():
            for output in (output for output in outputs if output.nan_cases):
                real = [case for case, is_real in output.nan_cases.items() if is_real]
                first = next(iter(real or output.nan_cases))
                is_harmless = key in self._has_samples and not output.has_nan_on_varied_input
                yield OUTPUT_NON_FINITE.finding(
                    f"{output.label} holds NaN in {len(output.nan_cases):,} of {count(output.cases, 'case')} "
                    f"({len(real):,} real), first '{first}'",
                    _CONSTANT_NAN_FIX if is_harmless else _NAN_FIX,
                    Location(case=first, output=output.port.name),
                    severity="error" if real else "note" if is_harmless else "warning",
                )

    def stuck_findings(self) -> Iterator[Finding]:
        for key, outputs in self._outputs.items():
            stuck = [(output, symptom) for output in outputs if (symptom := output.symptom())]
            is_dead = len(stuck) == len(outputs) and key in self._has_samples
            # An SSD fills all its slots unless it has a score threshold, so its count is the same for every photo.
            stuck = [(output, symptom) for output, symptom in stuck if not output.is_count or symptom != "the same"]
            for output, symptom in stuck if key in self._has_inputs else ():
                kind = "case" if key in self._has_samples else "generated case"
                yield OUTPUT_STUCK.finding(
                    f"{output.label} is {symptom} in all {count(output.cases, kind)}",
                    _STUCK_FIX,
                    Location(output=output.port.name),
                    severity="error" if is_dead else "warning",
                )


def _is_detection_count(graph: Subgraph, port: Port) -> bool:
    detectors = (operator for operator in graph.operators if operator.name == DETECTION)
    return any(port.tensor in operator.outputs[3:] for operator in detectors)


class InputFit:
    """Measures the first real samples only, since generated cases are made to fit."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries = entries
        self._samples: defaultdict[str | None, int] = defaultdict(int)
        self._seen: defaultdict[tuple[int, Port], list[tuple[float, float, float]]] = defaultdict(list)

    def add(self, result: CaseResult) -> None:
        case = result.case
        if not case.is_real or self._samples[case.entry.key] >= _MOST_SAMPLES:
            return
        self._samples[case.entry.key] += 1
        entry = next((it for it in self._entries if it.key == case.entry.key), self._entries[0])
        for (_, port), given in zip(pair_ports(case.entry.inputs, entry.inputs), case.inputs, strict=True):
            if port.scale and known_raw(given, port) is None and given.any() and np.isfinite(given).all():
                values = np.asarray(given, np.float64)
                loss = np.square(values - to_real(to_raw(given, port), port)).sum() / np.square(values).sum()
                self._seen[entry.subgraph, port].append((float(loss) ** 0.5, values.min(), values.max()))

    def findings(self, trial: Trial, made_for: Sequence[Entry]) -> Iterator[Finding]:
        for (subgraph, port), samples in self._seen.items():
            losses, lows, highs = zip(*samples, strict=True)
            if (loss := median(losses)) > _MOST_LOSS:
                low, high = real_limits(port)
                yield INPUT_RANGE.finding(
                    f"input '{port.name}' changes the samples by {loss:.0%} as it quantizes them: "
                    f"they span {min(lows):.3g} to {max(highs):.3g}, and it holds {low:.3g} to {high:.3g}",
                    "Correct the samples' normalization; or calibrate on data that is normalized as they are.",
                    Location(subgraph, tensor=port.tensor),
                    details={"loss": loss},
                )


class Repeats:
    """Keeps the first few real and generated results of each entry."""

    def __init__(self) -> None:
        self._results: list[CaseResult] = []
        self._kinds: Counter[tuple[str | None, bool]] = Counter()

    def add(self, result: CaseResult) -> None:
        kind = (result.case.entry.key, result.case.is_real)
        self._kinds[kind] += 1
        if self._kinds[kind] <= _CASES_OF_A_KIND:
            self._results.append(result)

    def findings(self, trial: Trial, made_for: Sequence[Entry]) -> Iterator[Result]:
        threads = trial.settings.threads
        cases = [result.case for result in self._results]
        # An app keeps its interpreter, and only then do random operators show.
        in_a_row = cases if may_keep_state(trial.model) else [case._replace(continues=True) for case in cases]
        if disagreement := self._disagreement(trial, in_a_row, made_for, "on a second run"):
            yield disagreement
        elif not trial.runner.runtime.has_threads:
            return
        elif threads == 1:
            yield Skipped("threads", "the config sets `threads: 1`")
        elif trial.settings.memory_limit:
            yield Skipped("threads", "their stacks would count against `memory_limit`")
        else:
            trial.load(threads)
            if disagreement := self._disagreement(trial, cases, made_for, f"with {threads} threads"):
                yield disagreement

    def _disagreement(self, trial: Trial, cases: list[Case], made_for: Sequence[Entry], when: str) -> Finding | None:
        again = list(evaluate(trial.runner, cases, trial.entries, made_for))
        for first, second in zip(self._results, again, strict=True):
            if problem := _difference(first, second, trial):
                return NOT_REPEATABLE.finding(
                    f"case '{first.case.name}' gives another result {when}: {problem}",
                    "Take random operators such as dropout out of the exported graph, or widen the tolerance.",
                    Location(case=first.case.name),
                )
        return None


def _difference(first: CaseResult, second: CaseResult, trial: Trial) -> str | None:
    if [values.shape for values in first.outputs] != [values.shape for values in second.outputs]:
        return second.rejection or "the outputs have other shapes"
    for port, before, after in zip(first.case.entry.outputs, first.outputs, second.outputs, strict=False):
        difference = compare(after.ravel(), before.ravel(), tolerance_for(port, trial.settings), port.step)
        if difference and difference.fails:
            return f"output '{port.name}' is off by {difference.error:.3g}"
    return None

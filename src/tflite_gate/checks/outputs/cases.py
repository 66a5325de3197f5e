"""Choosing as many of an entry's cases as a slow runner has time for."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from tflite_gate.checks.accuracy.scoring import Scoring
from tflite_gate.checks.trial import Trial
from tflite_gate.data.case import Case
from tflite_gate.data.generated import generated_cases, pattern_cases, sequence_cases
from tflite_gate.data.samples import sample_cases
from tflite_gate.model.arithmetic import macs
from tflite_gate.model.ports import Entry, has_state

_BYTES_BUDGET = 128 << 20
_FEWEST, _MOST = 4, 500


class Budget(NamedTuple):
    """Counting the work, and not the time, gives every machine the same cases. `fresh_starts` limits sequences."""

    macs: int
    fresh_starts: int = _MOST


class Chosen(NamedTuple):
    cases: list[Case]
    are_all: bool


def choose_cases(trial: Trial, entry: Entry, budget: Budget) -> Chosen:
    """The samples and the generated cases each get the budget."""
    model, settings, graph = trial.model, trial.settings, trial.model.subgraphs[entry.subgraph]
    work = sum(macs(graph, operator) or 0 for operator in graph.operators)
    size = sum(graph.tensors[port.tensor].nbytes for port in (*entry.inputs, *entry.outputs))
    most = max(min(budget.macs // max(work, 1), _BYTES_BUDGET // max(size, 1), _MOST), _FEWEST)

    real = list(islice((it for it in _samples(trial) if it.entry == entry), most + 1))
    generated = sorted([*generated_cases(entry, settings), *pattern_cases(entry, settings)], key=_rank)
    if has_state(model):
        steps, starts = list(sequence_cases(entry, settings)), budget.fresh_starts
        chosen = [*_first_sequences(real[:most], starts), *steps[:most], *_first_sequences(generated[:most], starts)]
        return Chosen(chosen, len(chosen) == len(real) + len(steps) + len(generated))
    return Chosen([*real[:most], *generated[:most]], max(len(real), len(generated)) <= most)


def _samples(trial: Trial) -> Iterator[Case]:
    model, settings = trial.job.model, trial.settings
    if settings.dataset and not settings.inputs:
        return Scoring(trial, model, settings).dataset.cases(None)
    return sample_cases(settings.inputs, model, trial.entries, settings)


def _rank(case: Case) -> int:
    """Puts one case of each kind before the second of any."""
    number = case.name.rpartition("-")[2]
    return int(number) if number.isdigit() else int(case.name == "zeros")


def _first_sequences(cases: list[Case], most: int) -> list[Case]:
    starts = [n for n, case in enumerate(cases) if not case.continues]
    return cases[: starts[most]] if len(starts) > most else cases

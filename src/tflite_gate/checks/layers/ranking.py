"""The layers of a float model, in the order in which the analysis blames them for a quantized version's error."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice

from tflite_gate.checks.layers.analysis import MOST_CASES
from tflite_gate.checks.layers.measure import ErrorMeter, blame
from tflite_gate.checks.layers.probe import Probe
from tflite_gate.core.progress import tracked
from tflite_gate.data.case import Case
from tflite_gate.model.graph import Model, Operator
from tflite_gate.model.matching import align
from tflite_gate.model.ports import Entry
from tflite_gate.runners.runner import Runner


def blamed_layers(
    quantized: Model, reference: Model, entry: Entry, cases: Iterable[Case], runner: Runner, floats: Runner
) -> list[Operator]:
    """`entry`, its cases and the operators are the reference's. A layer that loses nothing is left out."""
    alignment = next(it for it in align(quantized, reference) if it.right_entry.key == entry.key)
    probe = Probe(quantized, reference, alignment)
    meters = [ErrorMeter(layer) for layer in probe.layers]
    own_cases = (case._replace(entry=alignment.left_entry) for case in islice(cases, MOST_CASES))
    for seen in tracked(probe.observe(own_cases, runner, floats), "layers"):
        for meter in meters if seen.rejection is None else ():
            meter.add(seen)
    rows = [meter.report() for meter in meters]
    blame(probe.layers, rows, on_noise=False)
    ranked = sorted((row.rank, row.reference_operator) for row in rows if row.rank)
    return [alignment.right.graph.operators[index] for _, index in ranked if index is not None]

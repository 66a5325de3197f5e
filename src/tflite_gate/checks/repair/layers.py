"""Compares two versions of a model layer by layer, with the same operands in both.

A quantized model enlarges one step in an early layer as much as a lost bias in a late one, so its outputs cannot tell
the two apart. Here each layer of the new version reads what the original's read, and no error is passed on.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import sqrt

import numpy as np

from tflite_gate.checks.layers.probe import is_real
from tflite_gate.checks.outputs.margin import is_float, root_mean_square
from tflite_gate.checks.repair.sides import Side
from tflite_gate.checks.repair.twins import Twin, find_twins
from tflite_gate.core.findings import Skipped
from tflite_gate.data.arrays import Array, to_raw, to_real
from tflite_gate.data.case import Case
from tflite_gate.goldens.tolerance import MAX_ERROR_SHARE, ONE_STEP, element_errors
from tflite_gate.model.arithmetic import macs
from tflite_gate.model.constants import is_quantized
from tflite_gate.model.flow import Flow
from tflite_gate.model.graph import DETECTION, Model, describe
from tflite_gate.model.layers import LAYERS, WEIGHTS
from tflite_gate.model.ports import entries
from tflite_gate.model.weights import read_weights
from tflite_gate.project.settings import ATOL
from tflite_gate.rewrite.cuts import cut_at
from tflite_gate.rewrite.file_map import with_only_outputs
from tflite_gate.runners.failures import RUNTIME_REFUSED
from tflite_gate.runners.runner import Call, CaseResult, RuntimeFailure

# The original's tensors in one case, by index.
_Values = Mapping[int, Array]

_MOST_CASES, _FEWEST_CASES, _MOST_ELEMENTS = 8, 2, 50_000_000
_FREE_STEPS, _FREE_INT16_STEPS = 2, 16  # the int16 kernels interpolate in tables
_GELU_ERROR = 0.0005  # that of the tanh approximation
# A layer with float operands and integer weights rounds those operands to 8 bits.
_HYBRID_SHARE = 0.02
# Of an approximation, and of a recurrent layer or a product, which no formula here covers.
_APPROXIMATE_SHARE, _UNMODELLED_SHARE = 0.03, 0.1
_ROUNDING_FACTOR = 2
_TIED_SHARE = 0.05


class Layers:
    """One entry of two versions. Its methods yield a case and the words for each wrong layer."""

    def __init__(self, old: Side, new: Side, key: str | None) -> None:
        self._old, self._new, self._key = old, new, key
        self._flow = Flow(old.model.subgraphs[old.entries[key].subgraph])
        self._twins = find_twins(old.model, new.model, old.entries[key])
        self.skips: list[Skipped] = []

    def beyond_rounding(self, cases: Sequence[Case]) -> Iterator[tuple[str, str]]:
        """The standard of a safe repair, which holds for every element."""
        return self._faults(cases, self._largest_error)

    def beyond_requantizing(self, cases: Sequence[Case]) -> Iterator[tuple[str, str]]:
        """The standard of an unsafe one, which may round a layer's weights and operands anew."""
        return self._faults(cases, self._mean_error)

    def _faults(
        self, cases: Sequence[Case], excess: Callable[[Twin, Array, Array, _Values], str | None]
    ) -> Iterator[tuple[str, str]]:
        for case, values, results in self._run(cases):
            for twin, result in zip(self._twins, results, strict=True):
                if not twin.operator or result.size != values[twin.old.index].size or result.dtype.kind not in "biuf":
                    continue
                ours, theirs = result.ravel(), values[twin.old.index].ravel()
                kept = np.isfinite(theirs) & self._written(twin, values)
                errors, magnitudes = element_errors(ours[kept], theirs[kept])
                if errors.any() and (amount := excess(twin, errors, magnitudes, values)):
                    layer = f"{describe(self._flow.graph, twin.operator)} of the original"
                    yield case.name, f"{layer} is off by {amount} on the same operands, in case '{case.name}'"

    def _run(self, cases: Sequence[Case]) -> Iterator[tuple[Case, _Values, list[Array]]]:
        """Takes one case at a time, since all the tensors of a large model fill much memory."""
        size = sum(it.old.elements for it in self._twins)
        most = min(max(_MOST_ELEMENTS // max(size, 1), _FEWEST_CASES), _MOST_CASES)
        if not self._twins or not (fresh := [case for case in cases if not case.continues][:most]):
            return
        old, new = self._old.entries[self._key], self._new.entries[self._key]
        names = {it.old.index: f"tensor {it.old.index}" for it in self._twins}
        cuts = [it for it in self._twins if is_real(it.old) and is_real(it.new) and it.old.shape]
        shown = with_only_outputs(self._old.model, names, old.subgraph)
        cut = cut_at(self._new.model, new.subgraph, [it.new.index for it in cuts], [it.new.index for it in self._twins])
        rejections = []
        for case in fresh:
            expected = actual = _result(self._old, shown, case._replace(entry=old))
            values = dict(zip(names, expected.outputs, strict=False))
            if values:
                operands = [*case.inputs, *(values[it.old.index] for it in cuts)]
                actual = _result(self._new, cut, case._replace(entry=entries(cut)[0], inputs=operands))
            if actual.rejection:
                rejections.append(actual.rejection)
            else:
                inputs = {port.tensor: it for port, it in zip(old.inputs, case.inputs, strict=True)}
                yield case, inputs | values, actual.outputs
        if len(rejections) == len(fresh):
            self.skips.append(Skipped("proof of each layer", f"the copy that shows them does not run: {rejections[0]}"))

    def _written(self, twin: Twin, values: _Values) -> Array:
        """Marks the elements that the operator wrote. A detector leaves the rest of its list as it found it."""
        assert twin.operator
        size, counter = values[twin.old.index].size, twin.operator.outputs[-1]
        if twin.operator.name != DETECTION or twin.old.index == counter or counter not in values:
            return np.ones(size, bool)
        rows = values.get(twin.operator.outputs[1], values[twin.old.index]).size
        return np.asarray(np.arange(size) * rows < values[counter].sum() * size)

    def _largest_error(self, twin: Twin, errors: Array, magnitudes: Array, _: _Values) -> str | None:
        error = errors.max()
        if not is_real(twin.old):
            return None  # a near tie may turn a choice, and the outputs' comparison allows for that
        if twin.step:
            return f"{error / twin.step:.0f} steps" if error > _FREE_STEPS * ONE_STEP * twin.step else None
        share = MAX_ERROR_SHARE if is_float(self._new.model) else _HYBRID_SHARE
        return f"{error:.3g}" if error > max(share * magnitudes.max(), ATOL) else None

    def _mean_error(self, twin: Twin, errors: Array, magnitudes: Array, values: _Values) -> str | None:
        if not is_real(twin.old):
            wrong = np.count_nonzero(errors)
            return f"{wrong:,} of {errors.size:,} values" if wrong > max(_TIED_SHARE * errors.size, 1) else None
        error = root_mean_square(np.maximum(errors - _free_error(twin), 0))
        size = max(root_mean_square(magnitudes), twin.step, ATOL)
        limit = self._allowance(twin, size, values)
        return f"{error / size:.1%} of its size ({limit / size:.1%} is allowed)" if error > limit else None

    def _allowance(self, twin: Twin, size: float, values: _Values) -> float:
        """Returns the root mean square error that a right repair stays within."""
        operator, graph = twin.operator, self._flow.graph
        assert operator
        if not macs(graph, operator) or not any(map(is_quantized, self._flow.constants(operator).values())):
            return _APPROXIMATE_SHARE * size
        kernel, layout = self._flow.constants(operator).get(WEIGHTS), LAYERS.get(operator.name)
        if not (kernel and layout and (weights := read_weights(graph, kernel))):
            return _UNMODELLED_SHARE * size
        source = operator.inputs[layout.input]
        if (operand := values.get(source, values.get(self._flow.source(source)))) is None:
            return _UNMODELLED_SHARE * size
        terms, rounding = kernel.elements / kernel.shape[layout.channel_axis], _rounding_error(weights.values, operand)
        if not graph.tensors[source].scale:
            rounding += _rounding_error(operand, weights.values)
        return _ROUNDING_FACTOR * sqrt(terms) * rounding


def _free_error(twin: Twin) -> float:
    """Returns the error that an unsafe repair may make even where the values are small."""
    steps = _FREE_INT16_STEPS if twin.old.type == "int16" else _FREE_STEPS
    is_gelu = twin.operator is not None and twin.operator.name == "GELU"
    return max(steps * ONE_STEP * twin.step, _GELU_ERROR if is_gelu else ATOL)


def _result(side: Side, model: Model, case: Case) -> CaseResult:
    """The case's inputs are in the model's order. Pairing thousands of ports, as `Side.run` would, takes minutes."""
    entry = entries(model)[0].replace(inputs=case.entry.inputs)
    try:
        side.runner.load(model)
    except RuntimeFailure as failure:
        if failure.finding.rule != RUNTIME_REFUSED.id:
            raise
        return CaseResult(case, [], str(failure))
    (reply,) = side.runner.run([Call(case.name, entry, [*map(to_raw, case.inputs, entry.inputs)])])
    return CaseResult(case, [*map(to_real, reply.outputs, entry.outputs)], reply.rejection)


def _rounding_error(rounded: Array, factor: Array) -> float:
    """Returns the typical error of one product, where one side is rounded to 8 bits around zero."""
    return float(np.abs(rounded).max(initial=0)) / 127 / sqrt(12) * root_mean_square(factor)

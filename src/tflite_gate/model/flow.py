"""A graph's data flow without its type conversions, which differ with each way to quantize a model."""

from __future__ import annotations

from collections import defaultdict

from tflite_gate.model.graph import OMITTED, RANDOM_OPERATORS, Operator, Subgraph, Tensor

CONVERSIONS = ("QUANTIZE", "DEQUANTIZE", "DENSIFY", "FAKE_QUANT")


class Flow:
    """`steps` are the operators that cannot be folded into constants, and `layers` those that are no conversions."""

    def __init__(self, graph: Subgraph) -> None:
        self.graph = graph
        self.steps: list[Operator] = []
        self.layers: list[Operator] = []
        self.producers: dict[int, Operator] = {}
        self.consumers: dict[int, list[Operator]] = defaultdict(list)
        self._sources: dict[int, int] = {}
        self._fixed = {tensor.index for tensor in graph.tensors if tensor.is_constant and not tensor.is_variable}
        self._fixed -= set(graph.inputs)
        for operator in graph.operators:
            self._add(operator)

    def source(self, tensor: int) -> int:
        """Returns the tensor that this one was converted from, or else the tensor itself."""
        return self._sources.get(tensor, tensor)

    def operands(self, operator: Operator) -> list[int]:
        """Returns the operator's inputs, except for constants and its own state."""
        present = (index for index in operator.inputs if index != OMITTED)
        return [index for index in present if index not in self._fixed and not self.graph.tensors[index].is_variable]

    def constants(self, operator: Operator) -> dict[int, Tensor]:
        """Returns the operator's constant inputs by position, as they are stored before any conversion."""
        stored = {n: self.source(index) for n, index in enumerate(operator.inputs) if index in self._fixed}
        return {n: self.graph.tensors[index] for n, index in stored.items() if self.graph.tensors[index].is_constant}

    def _add(self, operator: Operator) -> None:
        inputs = [index for index in operator.inputs if index != OMITTED]
        if is_conversion(operator):
            self._sources[operator.outputs[0]] = self.source(inputs[0])
        if inputs and is_pure(operator) and self._fixed.issuperset(inputs):
            self._fixed.update(operator.outputs)
            return
        self.steps.append(operator)
        if not is_conversion(operator):
            self.layers.append(operator)
            self.producers.update(dict.fromkeys(operator.outputs, operator))
            for index in dict.fromkeys(map(self.source, self.operands(operator))):
                self.consumers[index].append(operator)


def is_pure(operator: Operator) -> bool:
    """Returns whether the operator is known to give the same outputs for the same inputs."""
    return not (operator.code.is_custom or operator.subgraphs or operator.name in RANDOM_OPERATORS)


def is_conversion(operator: Operator) -> bool:
    ends = (*operator.inputs, *operator.outputs)
    return operator.name in CONVERSIONS and len(operator.inputs) == len(operator.outputs) == 1 and OMITTED not in ends

"""Works out the shapes in every subgraph, once the open dimensions of the model's inputs are fixed."""

from __future__ import annotations

from tflite_gate.model.graph import OMITTED
from tflite_gate.targets.kernels.inference import SIZE_OPERANDS, propagate_shapes, with_input_shapes, with_shape

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from tflite_gate.model.graph import Model, Operator, Subgraph
    from tflite_gate.targets.kernels.inference import Shape
    from tflite_gate.targets.kernels.node import ShapedGraph

    Shapes = Sequence[Shape | None]

_DEEPEST_CALL = 16


def fixed_graphs(model: Model, input_shapes: Mapping[str, Shape]) -> dict[int, ShapedGraph]:
    """Maps each subgraph that always runs at the same shapes to those. An open dimension that is not given is 1."""
    walk, resized = _Walk(model), with_input_shapes(model, input_shapes)
    for graph in (resized.subgraphs[index] for index in sorted(model.entry_graphs())):
        walk.call(graph.index, [graph.tensors[index].shape for index in graph.inputs])
    return {index: shaped for index, shaped in walk.graphs.items() if shaped}


class _Walk:
    """`graphs` holds None for a subgraph that is called with several shapes, and so must stay open."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._arguments: dict[int, Shapes] = {}
        self._depth = 0
        self.graphs: dict[int, ShapedGraph | None] = {}

    def call(self, index: int, arguments: Shapes) -> Shapes:
        """Returns the shapes of the subgraph's outputs."""
        graph = self._model.subgraphs[index]
        is_clear = len(arguments) == len(graph.inputs) and self._depth < _DEEPEST_CALL
        if not is_clear or self._arguments.setdefault(index, arguments) != arguments:
            self._leave_open(index)
        elif index not in self.graphs:
            self._depth += 1
            self.graphs.setdefault(index, self._propagate(graph, arguments))
            self._depth -= 1
        shaped = self.graphs[index]
        return _shapes(shaped, graph.outputs) if shaped else [None] * len(graph.outputs)

    def _leave_open(self, index: int) -> None:
        pending = [index]
        while pending:
            if self.graphs.get(index := pending.pop(), True):
                self.graphs[index] = None
                pending += [called for it in self._model.subgraphs[index].operators for called in it.subgraphs]

    def _propagate(self, graph: Subgraph, arguments: Shapes) -> ShapedGraph:
        tensors, unknown = list(graph.tensors), set()
        for index, shape in zip(graph.inputs, arguments, strict=True):
            if shape is None:
                unknown.add(index)
            else:
                tensors[index] = with_shape(tensors[index], shape)
        return propagate_shapes(graph.replace(tensors=tensors), unknown, self._output_shapes)

    def _output_shapes(self, shaped: ShapedGraph, operator: Operator) -> Shapes:
        arguments = _shapes(shaped, operator.inputs)
        if operator.name == "WHILE" and operator.subgraphs:
            if self.call(operator.options["body_subgraph_index"], arguments) == arguments:
                self.call(operator.options["cond_subgraph_index"], arguments)
                return arguments
            for index in operator.subgraphs:
                self._leave_open(index)
        elif operator.name in ("IF", "STABLEHLO_CASE", "STABLEHLO_COMPOSITE"):
            passed = arguments if operator.name == "STABLEHLO_COMPOSITE" else arguments[1:]
            results = [self.call(index, passed) for index in operator.subgraphs]
            return [it[0] if len(set(it)) == 1 else None for it in zip(*results, strict=False)]
        elif batch := _batch_passed_on(self._model.subgraphs[shaped.graph.index], shaped, operator):
            signatures = (shaped.graph.tensors[index].shape_signature for index in operator.outputs)
            return [(batch, *it[1:]) if it[:1] == (-1,) and -1 not in it[1:] else None for it in signatures]
        return []


def _shapes(shaped: ShapedGraph, tensors: Sequence[int]) -> Shapes:
    return [None if it == OMITTED or it in shaped.unknown else shaped.graph.tensors[it].shape for it in tensors]


def _batch_passed_on(stored: Subgraph, shaped: ShapedGraph, operator: Operator) -> int | None:
    """Returns the batch size of an operator's inputs, if it is all that was open about the operator."""
    sizes = (stored.input(operator, position) for position in SIZE_OPERANDS.get(operator.name, ()))
    inputs = [stored.tensors[index] for index in operator.inputs if index != OMITTED]
    if any(it and not it.is_constant for it in sizes) or any(-1 in it.shape_signature[1:] for it in inputs):
        return None
    shapes = _shapes(shaped, [it.index for it in inputs if -1 in it.shape_signature])
    batches = {shape[0] if shape else None for shape in shapes}
    return batches.pop() if len(batches) == 1 else None

"""The shapes that tensors really take when the model's inputs have their stored shapes.

A converter stores 1 for every open dimension. That is the real size of an input until the application resizes it,
but not of a computed tensor: SPACE_TO_BATCH_ND turns a batch of 1 into one of 4. LiteRT works each shape out again
as it prepares the operator, and TFLite Micro keeps what the file says.
"""

from __future__ import annotations

from tflite_gate.model.graph import Tensor
from tflite_gate.targets.kernels.node import Sized
from tflite_gate.targets.kernels.output_shapes import Operands, Unknown, product, slices

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from tflite_gate.model.graph import Model, Operator, Subgraph
    from tflite_gate.targets.kernels.output_shapes import Rule, Shape

_MOST_VALUES = 16


def work_out_sizes(model: Model, graph: Subgraph) -> Sized:
    tensors = list(graph.tensors)
    is_entry = graph.index == 0 or any(it.subgraph == graph.index for it in model.signatures)
    unknown = set() if is_entry else {index for index in graph.inputs if not _is_stated(tensors[index])}
    sized = Sized(graph.replace(tensors=tensors), unknown)
    operands = Operands(sized)
    # Where no rule gives a shape, the stored one holds, until the file is found to be wrong about another.
    is_consistent = True
    for operator in graph.operators:
        shape = operands.output_shape(operator)
        for index in operator.outputs:
            if index < 0:
                continue
            tensor = tensors[index]
            if shape is None:
                if not (is_consistent and _is_stated(tensor)):
                    unknown.add(index)
                continue
            # SLICE alone keeps an output whose shape the file states in full.
            if shape != tensor.shape and not (operator.name == "SLICE" and _is_stated(tensor)):
                is_consistent = is_consistent and _allows(tensor, shape)
                tensors[index] = _reshaped(tensor, shape)
            is_arithmetic = operator.name == "SHAPE" or (sized.values and tensor.type in ("int32", "int64"))
            if is_arithmetic and (values := _compute(operands, operator)):
                sized.values[index] = values
    return sized


def with_input_shapes(model: Model, shapes: Mapping[str, Shape]) -> Model:
    """The model as it is once the application has resized these inputs."""
    from tflite_gate.model.ports import entries, fits, setting_for

    graphs = [graph.replace(tensors=list(graph.tensors)) for graph in model.subgraphs]
    for entry in entries(model):
        tensors = graphs[entry.subgraph].tensors
        for port in entry.inputs:
            if (shape := setting_for(port, shapes)) and fits(shape, port.shape_signature):
                tensors[port.tensor] = _reshaped(tensors[port.tensor], shape)
    return model.replace(subgraphs=graphs)


def _compute(operands: Operands, operator: Operator) -> Shape | None:

    rule = VALUE_RULES.get(operator.name)
    return operands.apply(rule, operator) if rule and not operator.options.get("fused_activation_function") else None


def _is_stated(tensor: Tensor) -> bool:
    """Converters write a shape of unknown rank as an empty one."""
    return bool(tensor.shape) and -1 not in tensor.shape_signature


def _allows(tensor: Tensor, shape: Shape) -> bool:
    stated = tensor.shape_signature or tensor.shape
    return not stated or (len(stated) == len(shape) and all(a in (-1, b) for a, b in zip(stated, shape, strict=True)))


def _reshaped(tensor: Tensor, shape: Shape) -> Tensor:
    copy = Tensor(**{field: getattr(tensor, field) for field in Tensor.__slots__})
    copy.shape = shape
    return copy


def _vector(it: Operands, position: int) -> Sequence[int]:
    if len(it.shape(position)) > 1 or product(it.shape(position)) > _MOST_VALUES:
        raise Unknown
    return it.values(position)


def _joined(it: Operands) -> Shape:
    if it.options.get("axis") or len(it.operator.inputs) > _MOST_VALUES:
        raise Unknown
    values = tuple([value for position in range(len(it.operator.inputs)) for value in it.values(position)])
    if len(values) > _MOST_VALUES:
        raise Unknown
    return values


def _strided_slice(it: Operands) -> Shape:
    values, (part,) = _vector(it, 0), slices(it)
    return (values[part.start or 0],) if it.options["shrink_axis_mask"] else tuple(values[part])


def _elementwise(function: Callable[[int, int], int]) -> Rule:
    def rule(it: Operands) -> Shape:
        first, second = list(_vector(it, 0)), list(_vector(it, 1))
        length = max(len(first), len(second))
        return tuple(map(function, (first * length)[:length], (second * length)[:length]))

    return rule


# Each gives the output's values in one flat row.
VALUE_RULES: dict[str, Rule] = {
    "SHAPE": lambda it: it.shape(0),
    "STRIDED_SLICE": _strided_slice,
    "GATHER": lambda it: tuple([_vector(it, 0)[index] for index in it.values(1)]),
    "PACK": _joined,
    "CONCATENATION": _joined,
    "RESHAPE": lambda it: tuple(it.values(0)),
    "REDUCE_PROD": lambda it: (product(_vector(it, 0)),),
    "ADD": _elementwise(int.__add__),
    "SUB": _elementwise(int.__sub__),
    "MUL": _elementwise(int.__mul__),
    "FLOOR_DIV": _elementwise(int.__floordiv__),
    "FLOOR_MOD": _elementwise(int.__mod__),
}

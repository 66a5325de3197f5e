"""Infers the shapes that tensors really take when the model's inputs have their stored shapes.

A converter stores 1 for every open dimension. That is the real size of an input until the application resizes it,
but not of a computed tensor: SPACE_TO_BATCH_ND turns a batch of 1 into one of 4. LiteRT infers each shape again
as it prepares the operator, and TFLite Micro keeps what the file says.
"""

from __future__ import annotations

from math import prod

from tflite_gate.model.graph import Tensor
from tflite_gate.targets.kernels.node import ShapedGraph, integers, window_steps

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from tflite_gate.model.graph import Model, Operator, Subgraph

    Shape = tuple[int, ...]
    Formula = Callable[["Operands"], Shape]
    Fallback = Callable[[ShapedGraph, Operator], Sequence[Shape | None]]

_LARGEST = 2**31 - 1
_MOST_VALUES = 16
# The operands whose values decide the size of the output.
SIZE_OPERANDS = {
    "BATCH_TO_SPACE_ND": (1, 2), "BROADCAST_TO": (1,), "CONV_3D_TRANSPOSE": (0,), "EXPAND_DIMS": (1,), "FILL": (0,),
    "MEAN": (1,), "MIRROR_PAD": (1,), "NON_MAX_SUPPRESSION_V4": (2,), "NON_MAX_SUPPRESSION_V5": (2,), "ONE_HOT": (1,),
    "PAD": (1,), "PADV2": (1,), "RANDOM_STANDARD_NORMAL": (0,), "RANDOM_UNIFORM": (0,), "RANGE": (0, 1, 2),
    "REDUCE_MAX": (1,), "REDUCE_MIN": (1,), "REDUCE_PROD": (1,), "RESHAPE": (1,), "RESIZE_BILINEAR": (1,),
    "RESIZE_NEAREST_NEIGHBOR": (1,), "SCATTER_ND": (2,), "SEGMENT_SUM": (1,), "SLICE": (2,),
    "SPACE_TO_BATCH_ND": (1, 2), "SPARSE_TO_DENSE": (1,), "SPLIT_V": (1, 2), "STRIDED_SLICE": (1, 2, 3), "SUM": (1,),
    "TILE": (1,), "TOPK_V2": (1,), "TRANSPOSE": (1,), "TRANSPOSE_CONV": (0,), "UNIQUE": (0,), "WHERE": (0,),
}  # fmt: skip


class _Unknown(LookupError):
    pass


class Operands:
    """What is known of one operator's inputs, by position. Asking for anything unknown aborts the formula."""

    def __init__(self, shaped: ShapedGraph) -> None:
        self._tensors = shaped.graph.tensors
        self._unknown = shaped.unknown
        self._values = shaped.values

    def apply(self, formula: Formula, operator: Operator) -> Shape | None:
        """Returns the formula's result, or None if that is unknown or the operator is faulty."""
        self.operator = operator
        self.options = operator.options
        try:
            answer = formula(self)
        except (ArithmeticError, LookupError, ValueError):
            return None
        return None if answer and not -_LARGEST <= min(answer) <= max(answer) <= _LARGEST else answer

    def output_shape(self, operator: Operator) -> Shape | None:
        shape = self.apply(SHAPE_FORMULAS[operator.name], operator) if operator.name in SHAPE_FORMULAS else None
        return None if shape and min(shape) < 0 else shape

    def shape(self, position: int) -> Shape:
        index = self.operator.inputs[position]
        if index < 0 or index in self._unknown:
            raise _Unknown
        return self._tensors[index].shape

    def has_values(self, position: int) -> bool:
        index = self.operator.inputs[position]
        return index in self._values or (index >= 0 and bool(self._tensors[index].data))

    def values(self, position: int) -> Sequence[int]:
        index = self.operator.inputs[position]
        if index >= 0 and (values := self._values.get(index) or integers(self._tensors[index])):
            return values
        raise _Unknown

    def signature(self) -> Shape:
        """Returns the output's shape as the converter knew it, with -1 where it did not."""
        output = self._tensors[self.operator.outputs[0]]
        if not output.shape:
            raise _Unknown
        return output.shape_signature or output.shape


def _divide(size: int, parts: int) -> int:
    if size % parts:
        raise _Unknown
    return size // parts


def _axis(value: int, rank: int) -> int:
    return range(rank)[value]


def _splice(shape: Shape, axis: int, *sizes: int) -> Shape:
    axis = _axis(axis, len(shape))
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def _insert(shape: Shape, axis: int, size: int) -> Shape:
    axis = _axis(axis, len(shape) + 1)
    return (*shape[:axis], size, *shape[axis:])


def _broadcast(first: Shape, second: Shape) -> Shape:
    if first == second:
        return first
    pairs = list(
        zip((1,) * (len(second) - len(first)) + first, (1,) * (len(first) - len(second)) + second, strict=True)
    )
    if any(a != b and 1 not in (a, b) for a, b in pairs):
        raise _Unknown
    return tuple([b if a == 1 else a for a, b in pairs])


def _windowed(it: Operands, height: int, width: int, depth: int) -> Shape:
    batch, rows, columns, _ = it.shape(0)
    return batch, *window_steps(it.options, (rows, columns), (height, width)), depth


def _convolution(it: Operands) -> Shape:
    filters, height, width, channels = it.shape(1)
    return _windowed(it, height, width, filters if it.operator.name == "CONV_2D" else channels)


def _pool(it: Operands) -> Shape:
    return _windowed(it, it.options["filter_height"], it.options["filter_width"], it.shape(0)[-1])


def _transposed_convolution(it: Operands) -> Shape:
    return tuple(it.values(0)) if it.has_values(0) else (it.shape(2)[0], *it.signature()[1:])


def _dense(it: Operands) -> Shape:
    units, depth = it.shape(1)
    if it.options.get("keep_num_dims"):
        return *it.shape(0)[:-1], units
    return _divide(prod(it.shape(0)), depth), units


def _matrix_product(it: Operands) -> Shape:
    left, right = it.shape(0), it.shape(1)
    rows, columns = left[-1 if it.options.get("adj_x") else -2], right[-2 if it.options.get("adj_y") else -1]
    return *_broadcast(left[:-2], right[:-2]), rows, columns


def _reshape(it: Operands) -> Shape:
    if len(it.operator.inputs) == 1:
        sizes = tuple(it.options["new_shape"])
    else:
        sizes = tuple(it.values(1)) if it.has_values(1) and len(it.shape(1)) == 1 else it.signature()
    elements = prod(it.shape(0))
    if sizes.count(-1) == 1:
        sizes = _splice(sizes, sizes.index(-1), _divide(elements, -prod(sizes)))
    if prod(sizes) != elements:
        raise _Unknown
    return sizes


def _squeeze(it: Operands) -> Shape:
    shape = it.shape(0)
    axes = {_axis(axis, len(shape)) for axis in it.options.get("squeeze_dims", ())} or range(len(shape))
    return tuple([size for axis, size in enumerate(shape) if size != 1 or axis not in axes])


def _reduction(it: Operands) -> Shape:
    shape, keeps = it.shape(0), it.options.get("keep_dims")
    axes = {_axis(axis, len(shape)) for axis in it.values(1)}
    return tuple([1 if axis in axes else size for axis, size in enumerate(shape) if keeps or axis not in axes])


def _concatenation(it: Operands) -> Shape:
    axis = it.options.get("axis", 0)
    return _splice(it.shape(0), axis, sum(it.shape(n)[axis] for n in range(len(it.operator.inputs))))


def _split(it: Operands) -> Shape:
    shape, axis = it.shape(1), it.values(0)[0]
    return _splice(shape, axis, _divide(shape[axis], len(it.operator.outputs)))


def _padded(shape: Shape, margins: Sequence[int], sign: int = 1) -> Shape:
    return tuple([size + sign * (a + b) for size, a, b in zip(shape, margins[::2], margins[1::2], strict=True)])


def _slice(it: Operands) -> Shape:
    bounds = zip(it.shape(0), it.values(1), it.values(2), strict=True)
    return tuple([whole - begin if size == -1 else size for whole, begin, size in bounds])


def _slices(it: Operands) -> list[slice]:
    """Returns the slice that STRIDED_SLICE takes along each of the leading axes."""
    options = it.options
    if options["ellipsis_mask"] or options["new_axis_mask"] or options["offset"]:
        raise _Unknown
    return [
        slice(None if options["begin_mask"] >> n & 1 else begin, None if options["end_mask"] >> n & 1 else end, step)
        for n, (begin, end, step) in enumerate(zip(it.values(1), it.values(2), it.values(3), strict=True))
    ]


def _strided_slice(it: Operands) -> Shape:
    shape, parts, dropped = it.shape(0), _slices(it), it.options["shrink_axis_mask"]
    sizes = [len(range(shape[axis])[part]) for axis, part in enumerate(parts) if not dropped >> axis & 1]
    return *sizes, *shape[len(parts) :]


def _gather(it: Operands) -> Shape:
    if it.options.get("batch_dims"):
        raise _Unknown
    return _splice(it.shape(0), it.options.get("axis", 0), *it.shape(1))


def _resize(it: Operands) -> Shape:
    batch, _, _, depth = it.shape(0)
    height, width = it.values(1) if it.has_values(1) else it.signature()[1:3]
    return batch, height, width, depth


def _space_to_batch(it: Operands) -> Shape:
    (batch, *space, depth), blocks = it.shape(0), it.values(1)
    return batch * prod(blocks), *map(_divide, _padded(tuple(space), it.values(2)), blocks), depth


def _batch_to_space(it: Operands) -> Shape:
    (batch, *space, depth), blocks = it.shape(0), it.values(1)
    return _divide(batch, prod(blocks)), *_padded(_times(space, blocks), it.values(2), -1), depth


def _space_to_depth(it: Operands) -> Shape:
    (batch, height, width, depth), block = it.shape(0), it.options["block_size"]
    return batch, _divide(height, block), _divide(width, block), depth * block**2


def _depth_to_space(it: Operands) -> Shape:
    (batch, height, width, depth), block = it.shape(0), it.options["block_size"]
    return batch, height * block, width * block, _divide(depth, block**2)


def _times(sizes: Sequence[int], factors: Sequence[int]) -> Shape:
    return tuple([size * factor for size, factor in zip(sizes, factors, strict=True)])


_FAMILIES: dict[str, Formula] = {
    """ABS ADD_N CAST CEIL COS CUMSUM DEQUANTIZE ELU EXP FAKE_QUANT FLOOR GELU HARD_SWISH L2_NORMALIZATION LEAKY_RELU
    LOCAL_RESPONSE_NORMALIZATION LOG LOGICAL_NOT LOGISTIC LOG_SOFTMAX NEG QUANTIZE RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1
    REVERSE_V2 ROUND RSQRT SIGN SIN SOFTMAX SQRT SQUARE TANH ZEROS_LIKE""": lambda it: it.shape(0),
    """ADD DIV EQUAL FLOOR_DIV FLOOR_MOD GREATER GREATER_EQUAL LESS LESS_EQUAL LOGICAL_AND LOGICAL_OR MAXIMUM MINIMUM
    MUL NOT_EQUAL POW PRELU SQUARED_DIFFERENCE SUB""": lambda it: _broadcast(it.shape(0), it.shape(1)),
    "SELECT_V2": lambda it: _broadcast(_broadcast(it.shape(0), it.shape(1)), it.shape(2)),
    "CONV_2D DEPTHWISE_CONV_2D": _convolution,
    "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D": _pool,
    "TRANSPOSE_CONV": _transposed_convolution,
    "FULLY_CONNECTED": _dense,
    "BATCH_MATMUL": _matrix_product,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": lambda it: (*it.shape(0)[:-1], it.shape(8)[1]),
    "ARG_MAX ARG_MIN MEAN REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM": _reduction,
    "SHAPE": lambda it: (len(it.shape(0)),),
    "RANK": lambda it: (),
    "FILL": lambda it: tuple(it.values(0)),
    "ONE_HOT": lambda it: _insert(it.shape(0), it.options["axis"], it.values(1)[0]),
    "TOPK_V2": lambda it: _splice(it.shape(0), -1, it.values(1)[0]),
    "GATHER_ND": lambda it: (*it.shape(1)[:-1], *it.shape(0)[it.shape(1)[-1] :]),
    "SCATTER_ND": lambda it: tuple(it.values(2)),
    "SPARSE_TO_DENSE": lambda it: tuple(it.values(1)),
    "SELECT": lambda it: it.shape(1),
    "BROADCAST_TO": lambda it: tuple(it.values(1)),
    "RESHAPE": _reshape,
    "SQUEEZE": _squeeze,
    "EXPAND_DIMS": lambda it: _insert(it.shape(0), it.values(1)[0], 1),
    "CONCATENATION": _concatenation,
    "PACK": lambda it: _insert(it.shape(0), it.options["axis"], len(it.operator.inputs)),
    "UNPACK": lambda it: _splice(it.shape(0), it.options["axis"]),
    "SPLIT": _split,
    "TRANSPOSE": lambda it: tuple([it.shape(0)[axis] for axis in it.values(1)]),
    "MIRROR_PAD PAD PADV2": lambda it: _padded(it.shape(0), it.values(1)),
    "SLICE": _slice,
    "STRIDED_SLICE": _strided_slice,
    "GATHER": _gather,
    "TILE": lambda it: _times(it.shape(0), it.values(1)),
    "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR": _resize,
    "SPACE_TO_BATCH_ND": _space_to_batch,
    "BATCH_TO_SPACE_ND": _batch_to_space,
    "SPACE_TO_DEPTH": _space_to_depth,
    "DEPTH_TO_SPACE": _depth_to_space,
}
SHAPE_FORMULAS = {name: formula for names, formula in _FAMILIES.items() for name in names.split()}


def infer_shapes(model: Model, graph: Subgraph) -> ShapedGraph:
    is_entry = graph.index == 0 or any(it.subgraph == graph.index for it in model.signatures)
    unknown = set() if is_entry else {index for index in graph.inputs if not _is_stated(graph.tensors[index])}
    return propagate_shapes(graph, unknown)


def propagate_shapes(graph: Subgraph, unknown: set[int], otherwise: Fallback | None = None) -> ShapedGraph:
    """Starts from the inputs that are not `unknown`. `otherwise` may give the output shapes that no formula does."""
    tensors = list(graph.tensors)
    shaped = ShapedGraph(graph.replace(tensors=tensors), unknown)
    operands = Operands(shaped)
    # Where nothing gives a shape, the stored one holds, until the file is found to be wrong about another.
    is_consistent = True
    for operator in graph.operators:
        common = operands.output_shape(operator)
        others = otherwise(shaped, operator) if otherwise and common is None else ()
        for position, index in enumerate(operator.outputs):
            if index < 0:
                continue
            tensor, shape = tensors[index], others[position] if position < len(others) else common
            if shape is None:
                if not (is_consistent and _is_stated(tensor)):
                    unknown.add(index)
                continue
            # SLICE alone keeps an output whose shape the file states in full.
            if shape != tensor.shape and not (operator.name == "SLICE" and _is_stated(tensor)):
                is_consistent = is_consistent and _allows(tensor, shape)
                tensors[index] = with_shape(tensor, shape)
            is_arithmetic = operator.name == "SHAPE" or (shaped.values and tensor.type in ("int32", "int64"))
            if is_arithmetic and (values := _compute(operands, operator)):
                shaped.values[index] = values
    return shaped


def with_input_shapes(model: Model, shapes: Mapping[str, Shape]) -> Model:
    """Returns the model as it is once the application has resized these inputs."""
    from tflite_gate.model.ports import entries, fits, setting_for

    graphs = [graph.replace(tensors=list(graph.tensors)) for graph in model.subgraphs]
    for entry in entries(model):
        tensors = graphs[entry.subgraph].tensors
        for port in entry.inputs:
            if (shape := setting_for(port, shapes)) and fits(shape, port.shape_signature):
                tensors[port.tensor] = with_shape(tensors[port.tensor], shape)
    return model.replace(subgraphs=graphs)


def _compute(operands: Operands, operator: Operator) -> Shape | None:
    formula = _VALUE_FORMULAS.get(operator.name)
    return (
        operands.apply(formula, operator) if formula and not operator.options.get("fused_activation_function") else None
    )


def _is_stated(tensor: Tensor) -> bool:
    """Returns whether the file gives the whole shape. Converters write a shape of unknown rank as an empty one."""
    return bool(tensor.shape) and -1 not in tensor.shape_signature


def _allows(tensor: Tensor, shape: Shape) -> bool:
    stated = tensor.shape_signature or tensor.shape
    return not stated or (len(stated) == len(shape) and all(a in (-1, b) for a, b in zip(stated, shape, strict=True)))


def with_shape(tensor: Tensor, shape: Shape) -> Tensor:
    copy = Tensor(**{field: getattr(tensor, field) for field in Tensor.__slots__})
    copy.shape = shape
    return copy


def _vector(it: Operands, position: int) -> Sequence[int]:
    if len(it.shape(position)) > 1 or prod(it.shape(position)) > _MOST_VALUES:
        raise _Unknown
    return it.values(position)


def _joined(it: Operands) -> Shape:
    if it.options.get("axis") or len(it.operator.inputs) > _MOST_VALUES:
        raise _Unknown
    values = tuple([value for position in range(len(it.operator.inputs)) for value in it.values(position)])
    if len(values) > _MOST_VALUES:
        raise _Unknown
    return values


def _sliced_values(it: Operands) -> Shape:
    shape, values, dropped = it.shape(0), it.values(0), it.options["shrink_axis_mask"]
    if prod(shape) > _MOST_VALUES:
        raise _Unknown
    places, parts = [0], _slices(it)
    for axis, size in enumerate(shape):
        part = parts[axis] if axis < len(parts) else slice(None)
        taken = [range(size)[part.start or 0]] if dropped >> axis & 1 else range(size)[part]
        places = [place * size + n for place in places for n in taken]
    return tuple([values[place] for place in places])


def _elementwise(function: Callable[[int, int], int]) -> Formula:
    def formula(it: Operands) -> Shape:
        first, second = list(_vector(it, 0)), list(_vector(it, 1))
        length = max(len(first), len(second))
        return tuple(map(function, (first * length)[:length], (second * length)[:length]))

    return formula


# Each gives the output's values in one flat row.
_VALUE_FORMULAS: dict[str, Formula] = {
    "SHAPE": lambda it: it.shape(0),
    "STRIDED_SLICE": _sliced_values,
    "GATHER": lambda it: tuple([_vector(it, 0)[index] for index in it.values(1)]),
    "PACK": _joined,
    "CONCATENATION": _joined,
    "RESHAPE": lambda it: tuple(it.values(0)),
    "EXPAND_DIMS": lambda it: tuple(it.values(0)),
    "SQUEEZE": lambda it: tuple(it.values(0)),
    "CAST": lambda it: tuple(it.values(0)),
    "MAXIMUM": _elementwise(max),
    "MINIMUM": _elementwise(min),
    "REDUCE_PROD": lambda it: (prod(_vector(it, 0)),),
    "ADD": _elementwise(int.__add__),
    "SUB": _elementwise(int.__sub__),
    "MUL": _elementwise(int.__mul__),
    "FLOOR_DIV": _elementwise(int.__floordiv__),
    "FLOOR_MOD": _elementwise(int.__mod__),
}

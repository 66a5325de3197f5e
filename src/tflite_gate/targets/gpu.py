"""Which operators the GPU delegate takes, with quantized models enabled, as they are by default.

The limits on operands are from tools/versioning/gpu_compatibility.cc, which the analyzer uses. Those on versions,
types, ranks and neighbours are from delegates/gpu/common/model_builder.cc. What the CPU kernels refuse as well, such as
a stride of zero, is left out. Each constraint returns its objection, or None.
"""

from __future__ import annotations

from tflite_gate.core.units import format_shape
from tflite_gate.targets.operators import GPU_CUSTOM_OPERATORS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Container

    from tflite_gate.model.graph import Operator, OperatorCode, Subgraph, Tensor

    Constraint = Callable[["GpuNode"], str | None]

_COMPARISONS = ("EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "NOT_EQUAL")
# The operators that it has, under their highest version; None is any.
_BY_VERSION = {
    None: "BATCH_MATMUL CAST DEPTH_TO_SPACE HARD_SWISH MEAN PACK REDUCE_MAX REDUCE_MIN REDUCE_PROD RELU_N1_TO_1 SPLIT "
    "SPLIT_V SUM TILE UNPACK",
    1: "CUMSUM DENSIFY GATHER ONE_HOT PRELU RESHAPE SELECT SELECT_V2",
    2: "ABS ADD ADD_N AVERAGE_POOL_2D CONCATENATION COS DIV ELU EXP FLOOR FLOOR_DIV FLOOR_MOD GELU LEAKY_RELU LOG "
    "LOGICAL_AND LOGISTIC MAXIMUM MAX_POOL_2D MINIMUM MIRROR_PAD NEG PAD PADV2 POW QUANTIZE RELU RELU6 RELU_0_TO_1 "
    "RSQRT SIGN SIN SLICE SOFTMAX SPACE_TO_DEPTH SQRT SQUARE SQUARED_DIFFERENCE SUB TANH " + " ".join(_COMPARISONS),
    3: "DEQUANTIZE MUL RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR TRANSPOSE_CONV",
    4: "LSTM STRIDED_SLICE TRANSPOSE",
    6: "CONV_2D DEPTHWISE_CONV_2D",
    9: "FULLY_CONNECTED",
}
_HIGHEST_VERSIONS = {name: version for version, names in _BY_VERSION.items() for name in names.split()}
_TYPES = ("float32", "float16", "int8", "uint8")
# What some operators take beside those: in their inputs, and in their outputs.
_MORE_TYPES: dict[str, tuple[Collection[str], Collection[str]]] = {
    **dict.fromkeys(_COMPARISONS, ((), ("bool",))),
    **dict.fromkeys(("SELECT", "SELECT_V2"), (("bool",), ())),
    **dict.fromkeys(("GATHER", "ONE_HOT"), (("int32",), ())),
    "CAST": (("bool", "int32"), ("bool", "int32")),
    "LOGICAL_AND": (("bool",), ("bool",)),
}

_TANH, _SIGN_BIT = 4, 5
_BASIC_LSTM = 1
_FLOATS = ("float32", "float16")


class Placement:
    """Where one subgraph's operators run.

    `objections` says, by operator index, why the delegate refuses one. `folded` are the float16 weights' dequantized
    copies: the delegate reads the weights themselves, so their DEQUANTIZE operators run nowhere.
    """

    def __init__(self, graph: Subgraph) -> None:
        self.graph = graph
        weights = {operator.index: operator for operator in graph.operators if _unpacks_weights(graph, operator)}
        self.folded = {index for operator in weights.values() for index in operator.outputs}
        self.operators = [operator for operator in graph.operators if operator.index not in weights]
        self._readers: dict[int, list[Operator]] = {}
        for operator in self.operators:
            for index in operator.inputs:
                self._readers.setdefault(index, []).append(operator)
        self.objections = {it.index: objection for it in self.operators if (objection := self._objection(it))}

    def readers(self, operator: Operator) -> list[Operator]:
        return [reader for index in operator.outputs if index >= 0 for reader in self._readers.get(index, ())]

    def partitions(self) -> list[list[Operator]]:
        """Splits the accepted operators as the runtime does: the GPU and the CPU take turns at all that is ready."""
        turns: dict[int, int] = {}
        partitions: dict[int, list[Operator]] = {}
        first = self.graph.operators[:1]
        # The first operator decides who begins, and the GPU has the even turns.
        start = int(any(it.index in self.objections or not self.folded.isdisjoint(it.outputs) for it in first))
        for operator in self.operators:
            ready = max((turns.get(index, start) for index in operator.inputs), default=start)
            turn = ready + (ready % 2 != (operator.index in self.objections))
            turns.update((index, turn) for index in operator.outputs if index >= 0)
            if turn % 2 == 0:
                partitions.setdefault(turn, []).append(operator)
        return list(partitions.values())

    def _objection(self, operator: Operator) -> str | None:
        name = operator.name
        if not has_kernel(operator.code):
            return f"the GPU has no {name}"
        node = GpuNode(self.graph, operator, self.folded)
        if objection := operand_objection(name, node) or _tensor_objection(name, node):
            return objection
        if is_too_new(operator.code):
            return f"it is version {operator.code.version}, and the GPU takes {name} up to {_HIGHEST_VERSIONS[name]}"
        if name in ("ADD", "MUL"):
            return _broadcast_objection(node.inputs[0].shape, node.inputs[1].shape)
        if name in _COMPARISONS and not self._is_consumed_as_float(operator):
            return "the GPU takes a comparison only if one CAST or SELECT turns its result into floats"
        return None

    def _is_consumed_as_float(self, operator: Operator) -> bool:
        readers = self.readers(operator)
        if len(readers) != 1 or readers[0].name not in ("CAST", "SELECT", "SELECT_V2"):
            return False
        return all(self.graph.tensors[index].type in ("float32", "float16") for index in readers[0].outputs)


def has_kernel(code: OperatorCode) -> bool:
    return code.name in (GPU_CUSTOM_OPERATORS if code.is_custom else _HIGHEST_VERSIONS)


def is_too_new(code: OperatorCode) -> bool:
    return code.version > (_HIGHEST_VERSIONS.get(code.name) or code.version)


def _unpacks_weights(graph: Subgraph, operator: Operator) -> bool:
    source = graph.input(operator, 0) if operator.name == "DEQUANTIZE" else None
    return source is not None and source.type == "float16" and source.is_constant


def _tensor_objection(name: str, node: GpuNode) -> str | None:
    for tensors, more_types in zip((node.inputs, node.outputs), _MORE_TYPES.get(name, ((), ())), strict=True):
        for tensor in tensors:
            if len(tensor.shape) > 4:
                return f"it has a tensor of rank {len(tensor.shape)}, and the GPU takes up to 4"
            is_checked = not tensor.is_constant and not tensor.is_variable
            if is_checked and tensor.type not in _TYPES and tensor.type not in more_types:
                return f"it has a tensor of {tensor.type}, which the GPU does not take here"
    return None


def _broadcast_objection(first: tuple[int, ...], second: tuple[int, ...]) -> str | None:
    """Refuses a broadcast between two ranks above 1, but for three cases. The analyzer allows them all."""
    short, long = sorted((first, second), key=len)
    if len(short) <= 1 or len(short) == len(long):
        return None
    if len(long) == 4 and ((long[0] == 1 and (len(short) == 3 or short == (1, 1))) or short == (long[0], long[3])):
        return None
    return f"the GPU cannot broadcast {format_shape(short)} to {format_shape(long)}"


class GpuNode:
    """An operator with its operands. `folded` are tensors that the delegate computes once, and so finds constant."""

    __slots__ = ("computed", "inputs", "options", "outputs")

    def __init__(self, graph: Subgraph, operator: Operator, folded: Container[int] = ()) -> None:
        self.options = operator.options
        self.inputs = [graph.tensors[index] for index in operator.inputs if index >= 0]
        self.outputs = [graph.tensors[index] for index in operator.outputs if index >= 0]
        self.computed = [not tensor.is_constant and tensor.index not in folded for tensor in self.inputs]


def operand_objection(name: str, node: GpuNode) -> str | None:
    least, checks = _CONSTRAINTS.get(name, (0, ()))
    if len(node.inputs) < least or not node.outputs:
        return "it lacks an operand"
    if node.options.get("fused_activation_function") == _SIGN_BIT:
        return "its fused activation is SIGN_BIT"
    for check in checks:
        if objection := check(node):
            return objection
    return None


def _computed(*allowed: int) -> Constraint:
    def check(node: GpuNode) -> str | None:
        if (found := sum(node.computed)) in allowed:
            return None
        return f"{found} of its inputs are computed at run time, and the GPU takes {' or '.join(map(str, allowed))}"

    return check


def _option(name: str, is_allowed: Callable[[float], bool], wanted: str) -> Constraint:
    def check(node: GpuNode) -> str | None:
        value = node.options.get(name, 0)
        return None if is_allowed(value) else f"its {name} is {value:g}, and the GPU takes {wanted}"

    return check


def _unset(name: str) -> Constraint:
    return _option(name, lambda value: not value, "only 0")


def _two_inputs(node: GpuNode) -> str | None:
    return None if len(node.inputs) == 2 else f"it has {len(node.inputs)} inputs, and the GPU takes 2"


def _rank_3_or_4(node: GpuNode) -> str | None:
    rank = len(node.inputs[0].shape)
    return None if rank in (3, 4) else f"its input has rank {rank}, and the GPU takes 3 or 4"


def _constant_axes(node: GpuNode) -> str | None:
    return "its axes are not an int32 constant" if node.computed[1] or node.inputs[1].type != "int32" else None


def _cast(node: GpuNode) -> str | None:
    types = {node.inputs[0].type, node.outputs[0].type}
    if types <= {"float32", "int32"} or ("bool" in types and not types.isdisjoint(_FLOATS)):
        return None
    return f"it casts {node.inputs[0].type} to {node.outputs[0].type}"


def _cumsum(node: GpuNode) -> str | None:
    return _constant_axes(node) if node.inputs[0].type in _FLOATS else "its input is not float"


def _depthwise(node: GpuNode) -> str | None:
    source, result = node.inputs[0].shape, node.outputs[0].shape
    if len(source) != 4 or len(result) != 4:
        return "its input or output is not of rank 4"
    multiplier = node.options.get("depth_multiplier", 0)
    if result[3] != source[3] * multiplier:
        return f"its depth_multiplier is {multiplier}, but it makes {result[3]} channels of {source[3]}"
    return None


def _dequantize(node: GpuNode) -> str | None:
    return "its input is int16" if node.inputs[0].type == "int16" else None


def _fully_connected(node: GpuNode) -> str | None:
    if not node.computed[0]:
        return "its input is a constant"
    if node.options.get("keep_num_dims") and len(node.inputs[0].shape) != len(node.outputs[0].shape):
        return "it has keep_num_dims, but changes the rank"
    return None


def _gather(node: GpuNode) -> str | None:
    indices = node.inputs[1]
    if len(indices.shape) != 1 or indices.type != "int32":
        return f"its indices are {indices.type} of rank {len(indices.shape)}, and the GPU takes int32 of rank 1"
    return None


def _lstm(node: GpuNode) -> str | None:
    if node.options.get("fused_activation_function") != _TANH:
        return "its activation is not tanh"
    if node.options.get("kernel_type") != _BASIC_LSTM:
        return None
    if node.outputs[-1].shape and node.outputs[-1].shape[-1] % 4:
        return "its activation depth is not a multiple of 4"
    return _computed(3)(node) or _unset("cell_clip")(node) or _unset("proj_clip")(node)


def _one_hot(node: GpuNode) -> str | None:
    indices, _, on, off = node.inputs[:4]
    if indices.type != "int32" or any(node.computed[2:]) or {on.type, off.type} != {"float32"}:
        return "the GPU takes int32 indices with constant float32 on and off values"
    if node.options.get("axis", 0) not in (-1, *indices.shape[-1:]):
        return "its axis is not -1"
    if any(size != 1 for size in indices.shape[len(indices.shape) > 3 : -1]):
        return f"its indices are {format_shape(indices.shape)}, and only batch and channels may be larger than 1"
    return None


def _paddings(node: GpuNode) -> str | None:
    shape = node.inputs[1].shape
    return None if shape in ((3, 2), (4, 2)) else f"its paddings are {format_shape(shape)}, not [3, 2] or [4, 2]"


def _select(node: GpuNode) -> str | None:
    condition, result = node.inputs[0], node.outputs[0].shape
    if condition.type not in ("bool", *_FLOATS) or not _broadcasts_to(condition, result):
        return "its condition is not bool or float, or does not broadcast to its output"
    for branch, is_computed in zip(node.inputs[1:3], node.computed[1:3], strict=True):
        if branch.shape not in ((), (1,), result):
            return f"a branch is {format_shape(branch.shape)}, neither a scalar nor its output's shape"
        if is_computed and len(branch.shape) == 2:
            return "a branch of rank 2 is not a constant"
    return None


def _broadcasts_to(tensor: Tensor, shape: tuple[int, ...]) -> bool:
    sizes = zip(reversed(tensor.shape), reversed(shape), strict=False)
    return len(tensor.shape) <= len(shape) and all(size in (1, wanted) for size, wanted in sizes)


def _resize(node: GpuNode) -> str | None:
    has_both = node.options.get("align_corners") and node.options.get("half_pixel_centers")
    return "it has both align_corners and half_pixel_centers" if has_both else None


_ONE, _ONE_OR_TWO = _computed(1), _computed(1, 2)
# Operators, the number of inputs that their checks read, and the checks.
_TABLE: tuple[tuple[str, int, tuple[Constraint, ...]], ...] = (
    ("ABS COS ELU EXP FLOOR GELU HARD_SWISH LOG LOGISTIC NEG RSQRT SIGN SIN SQRT SQUARE TANH", 1, (_ONE,)),
    ("AVERAGE_POOL_2D MAX_POOL_2D QUANTIZE RESHAPE RESIZE_NEAREST_NEIGHBOR TILE TRANSPOSE", 1, (_ONE,)),
    ("DIV FLOOR_DIV FLOOR_MOD LOGICAL_AND MAXIMUM MINIMUM POW SQUARED_DIFFERENCE SUB", 2, (_ONE_OR_TWO,)),
    ("EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL CONV_2D TRANSPOSE_CONV", 2, (_ONE_OR_TWO,)),
    ("ADD ADD_N BATCH_MATMUL MUL", 2, (_two_inputs,)),
    ("MEAN REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM", 2, (_constant_axes, _ONE)),
    ("CAST", 1, (_ONE, _cast)),
    ("CUMSUM", 2, (_cumsum,)),
    ("DENSIFY", 1, (_computed(0),)),
    ("DEPTHWISE_CONV_2D", 2, (_ONE_OR_TWO, _depthwise)),
    ("DEPTH_TO_SPACE SPACE_TO_DEPTH", 1, (_ONE, _option("block_size", lambda size: size > 1, "2 or more"))),
    ("DEQUANTIZE", 1, (_dequantize,)),
    ("FULLY_CONNECTED", 2, (_unset("weights_format"), _fully_connected, _ONE_OR_TWO)),
    ("GATHER", 2, (_ONE_OR_TWO, _gather)),
    ("LSTM", 5, (_lstm,)),
    ("MIRROR_PAD", 2, (_option("mode", lambda mode: mode == 0, "only 0, REFLECT"), _ONE, _paddings)),
    ("ONE_HOT", 4, (_one_hot,)),
    ("PAD PADV2", 2, (_ONE, _paddings)),
    ("RESIZE_BILINEAR", 1, (_ONE, _resize)),
    ("SELECT SELECT_V2", 3, (_select,)),
    ("SLICE", 3, (_rank_3_or_4,)),
    ("SOFTMAX", 1, (_option("beta", lambda beta: beta == 1, "only 1"),)),
    ("STRIDED_SLICE", 4, (*map(_unset, ("ellipsis_mask", "new_axis_mask", "shrink_axis_mask")), _rank_3_or_4)),
)
_CONSTRAINTS = {name: (least, checks) for names, least, checks in _TABLE for name in names.split()}

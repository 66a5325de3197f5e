"""TFLite Micro's allocator: the sizes of its own structures, and the memory that kernels request from it.

A pair is the size in 32-bit firmware, then in the 64-bit Python wheel, which also records its allocations
and is built with weight compression.
"""

from __future__ import annotations

from tflite_gate.core.units import aligned
from tflite_gate.model.graph import OMITTED, TYPE_BITS
from tflite_gate.targets.target import BUFFER_ALIGNMENT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from tflite_gate.model.graph import Model, Operator, Subgraph, Tensor

    Prepare = Callable[["Requests"], None]
    Scratch = tuple[int, int, int]

ALLOCATORS = (36 + 44 + 36, 104 + 72 + 272)  # the arena's, the greedy planner and the interpreter's
OPTIONS_ALLOCATOR = (8, 16)
SUBGRAPH = (8, 24)
NODE = (32, 64)
EVAL_TENSOR = (12, 24)
TENSOR = (40, 64)
QUANTIZATION = (12, 24)
RESOURCE_TABLE = (12, 16)
RESOURCE = (20, 40)

# These exist only while the model is loaded.
SCRATCH_REQUEST = (12, 16)
SPARE_SCRATCH_REQUESTS = 12
LIFETIME = (24, 32)
PLANNER_ENTRY = 40

# An operator's parsed options: size and alignment.
OPTIONS = {
    "ADD": (8, 4), "ARG_MAX": (4, 4), "ARG_MIN": (4, 4), "AVERAGE_POOL_2D": (40, 4), "BATCH_MATMUL": (3, 1),
    "CALL_ONCE": (4, 4), "CAST": (8, 4), "CONCATENATION": (8, 4), "CONV_2D": (28, 4), "CUMSUM": (2, 1),
    "DEPTH_TO_SPACE": (4, 4), "DEPTHWISE_CONV_2D": (28, 4), "DIV": (4, 4), "GATHER": (8, 4), "IF": (8, 4),
    "L2_NORMALIZATION": (4, 4), "L2_POOL_2D": (40, 4), "LEAKY_RELU": (4, 4), "MAX_POOL_2D": (40, 4), "MEAN": (1, 1),
    "MIRROR_PAD": (4, 4), "MUL": (4, 4), "PACK": (8, 4), "REDUCE_ALL": (1, 1), "REDUCE_MAX": (1, 1),
    "REDUCE_MIN": (1, 1), "RESHAPE": (36, 4), "RESIZE_BILINEAR": (2, 1), "RESIZE_NEAREST_NEIGHBOR": (2, 1),
    "SHAPE": (4, 4), "SOFTMAX": (4, 4), "SPACE_TO_DEPTH": (4, 4), "SPLIT": (4, 4), "SPLIT_V": (4, 4),
    "SQUEEZE": (36, 4), "STRIDED_SLICE": (24, 4), "SUB": (8, 4), "SUM": (1, 1), "SVDF": (12, 4),
    "TRANSPOSE_CONV": (20, 4), "UNIDIRECTIONAL_SEQUENCE_LSTM": (16, 4), "UNPACK": (8, 4), "WHILE": (8, 4),
}  # fmt: skip
OPTIONS_WITH_POINTERS = {"FULLY_CONNECTED": (24, 32), "VAR_HANDLE": (8, 16)}

# What each kernel keeps for an operator, whatever its operands.
KERNEL_DATA = {
    "ABS": (28, 28), "ADD": (60, 60), "AVERAGE_POOL_2D": (32, 32), "BATCH_MATMUL": (16, 32), "CALL_ONCE": (8, 8),
    "CONCATENATION": (24, 80), "CONV_2D": (56, 80), "DEPTHWISE_CONV_2D": (56, 80), "DEQUANTIZE": (32, 32),
    "DIV": (28, 28), "ELU": (256, 256), "EQUAL": (32, 32), "FULLY_CONNECTED": (48, 72), "GREATER": (32, 32),
    "GREATER_EQUAL": (32, 32), "HARD_SWISH": (20, 20), "IF": (8, 8), "L2_NORMALIZATION": (4, 4),
    "LEAKY_RELU": (24, 24), "LESS": (32, 32), "LESS_EQUAL": (32, 32), "LOGISTIC": (16, 16), "MAX_POOL_2D": (32, 32),
    "MEAN": (44, 44), "MIRROR_PAD": (20, 20), "MUL": (36, 36), "NOT_EQUAL": (32, 32), "PAD": (56, 56),
    "PADV2": (56, 56), "PRELU": (28, 28), "QUANTIZE": (32, 32), "REDUCE_ALL": (44, 44), "REDUCE_MAX": (44, 44),
    "REDUCE_MIN": (44, 44), "RELU": (28, 28), "RELU6": (8, 8), "RSQRT": (28, 28), "SELECT_V2": (1, 1),
    "SOFTMAX": (56, 80), "SPACE_TO_BATCH_ND": (4, 4), "SQUARED_DIFFERENCE": (112, 112), "STRIDED_SLICE": (84, 84),
    "SUB": (52, 52), "SUM": (44, 44), "SVDF": (36, 36), "TANH": (16, 16), "TRANSPOSE_CONV": (72, 88),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (688, 688), "VAR_HANDLE": (4, 4), "WHILE": (8, 8),
    "ASSIGN_VARIABLE": (0, 4),
    "CIRCULAR_BUFFER": (8, 8), "ethos-u": (12, 12), "TFLite_Detection_PostProcess": (112, 112),
    "SignalDelay": (20, 32), "SignalEnergy": (8, 8), "SignalFilterBank": (36, 64), "SignalFilterBankLog": (8, 8),
    "SignalFilterBankSpectralSubtraction": (44, 56), "SignalFramer": (28, 40), "SignalIrfft": (24, 32),
    "SignalOverlapAdd": (24, 32), "SignalPCAN": (4, 4), "SignalRfft": (32, 48), "SignalStacker": (36, 56),
    "SignalWindow": (8, 8),
}  # fmt: skip


# TFLite Micro spends a whole byte on an int4, and holds a resource as a 32-bit id.
TYPE_BYTES = {name: (bits + 7) // 8 for name, bits in TYPE_BITS.items()} | {"resource": 4}


def tensor_bytes(tensor: Tensor) -> int:
    return tensor.elements * TYPE_BYTES.get(tensor.type, 0)


class Requests:
    """Records what the kernels request in Prepare. `graph` and `operator` are those being prepared.

    A kernel indexes its operands freely. A LookupError or ArithmeticError means that the operator is malformed.
    """

    graph: Subgraph
    operator: Operator

    def __init__(self, pointer: int, simd: str | None, tail: Tail) -> None:
        self.pointer = pointer
        self.simd = simd
        self._tail = tail
        self.kept_estimate = 0
        self.scratches: list[Scratch] = []
        self.exact_scratches: list[Scratch] = []  # those that are not estimates
        self.marks: list[tuple[int, int]] = []  # for each operator, the tail after it and the scratches before it
        self.resources: dict[tuple[int, int], tuple[str, str]] = {}  # the variable that each handle names
        self.assigned: set[tuple[str, str]] = set()

    def collect(self, model: Model, kernels: dict[str, Prepare]) -> list[str]:
        """Prepares each operator, and returns the names of those that were malformed."""
        malformed = set()
        for graph in model.subgraphs:
            self.graph = graph
            for operator in graph.operators:
                earlier = len(self.scratches)
                if operator.name in kernels:
                    self.operator = operator
                    try:
                        kernels[operator.name](self)
                    except (LookupError, ArithmeticError):
                        malformed.add(operator.name)
                self.marks.append((self._tail.size, earlier))
        return sorted(malformed)

    def input(self, position: int) -> Tensor:
        return self._operand(self.operator.inputs[position])

    def output(self, position: int = 0) -> Tensor:
        return self._operand(self.operator.outputs[position])

    def sizeof(self, sizes: tuple[int, int]) -> int:
        return sizes[self.pointer == 8]

    def keep(self, size: int, times: int = 1, *, estimate: bool = False) -> None:
        """Requests persistent buffers, which go in the tail."""
        if size < 0 or times < 1:
            return
        padded = aligned(size, BUFFER_ALIGNMENT)
        self._tail.add(size + padded * (times - 1))
        if estimate:
            self.kept_estimate += padded * times

    def scratch(self, *sizes: int, estimate: bool = False) -> None:
        """Requests scratch buffers, which live in the head while the operator runs."""
        for size in sizes:
            request = self.graph.index, self.operator.index, aligned(max(0, size), BUFFER_ALIGNMENT)
            self.scratches.append(request)
            if not estimate:
                self.exact_scratches.append(request)

    def _operand(self, index: int) -> Tensor:
        if index == OMITTED:
            raise LookupError("a required operand is left out")
        return self.graph.tensors[index]


class Tail:
    """The arena's persistent end. It grows downwards, so padding depends on the order, which the methods follow."""

    def __init__(self, pointer: int) -> None:
        self.size = 0
        self._pointer = pointer
        self._wide = pointer == 8

    def add(self, size: int, alignment: int = BUFFER_ALIGNMENT) -> None:
        self.size += size + -(self.size + size) % alignment

    def _add_structs(self, sizes: tuple[int, int], count: int = 1) -> None:
        self.add(sizes[self._wide] * count, self._pointer)

    def add_interpreter(self, resources: int) -> None:
        self._add_structs(ALLOCATORS)
        if resources:
            self.add(RESOURCE_TABLE[self._wide])
            self.add(RESOURCE[self._wide] * resources)
        self._add_structs(OPTIONS_ALLOCATOR)

    def add_graphs(self, model: Model) -> None:
        self._add_structs(SUBGRAPH, len(model.subgraphs))
        for graph in model.subgraphs:
            self._add_structs(EVAL_TENSOR, len(graph.tensors))
            self._add_structs(NODE, len(graph.operators))
        options = OPTIONS | {name: (sizes[self._wide], self._pointer) for name, sizes in OPTIONS_WITH_POINTERS.items()}
        for graph in model.subgraphs:
            for operator in graph.operators:
                if operator.name in options:
                    self.add(*options[operator.name])

    def add_kernel_data(self, model: Model, sizes: dict[str, tuple[int, int]]) -> None:
        for graph in model.subgraphs:
            for operator in graph.operators:
                if operator.name in sizes:
                    self.add(sizes[operator.name][self._wide])

    def add_scratch_handles(self, count: int) -> None:
        if count:
            self.add(self._pointer * count, self._pointer)

    def add_ports(self, graph: Subgraph) -> None:
        """Adds the TfLiteTensor structs that `input()` and `output()` hand to the firmware."""
        for ports in (graph.inputs, graph.outputs):
            self.add(self._pointer * len(ports))
            for index in ports:
                self._add_structs(TENSOR)
                quantization = graph.tensors[index].quantization
                if quantization and quantization.scales and quantization.zero_points:
                    self._add_structs(QUANTIZATION)
                    self.add(4 + 4 * len(quantization.scales), 4)

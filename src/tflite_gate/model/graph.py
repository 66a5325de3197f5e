"""A model in memory. Weights and scales are views of the file, which is read only where they are used."""

from __future__ import annotations

from struct import calcsize, unpack_from

from tflite_gate.core.records import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Any


# Strings, resources and variants have no fixed size.
TYPE_BITS = {
    "int2": 2, "int4": 4, "uint4": 4,
    "bool": 8, "int8": 8, "uint8": 8, "float8_e4m3fn": 8, "float8_e5m2": 8,
    "int16": 16, "uint16": 16, "float16": 16, "bfloat16": 16,
    "int32": 32, "uint32": 32, "float32": 32,
    "int64": 64, "uint64": 64, "float64": 64, "complex64": 64, "complex128": 128,
}  # fmt: skip
INTEGER_RANGES = {
    name: (0, 2**bits - 1) if name[0] == "u" else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    for name, bits in TYPE_BITS.items()
    if "int" in name
}
OMITTED = -1  # the index of an optional operand that is left out
CONTROL_FLOW = ("CALL_ONCE", "IF", "WHILE")
RANDOM_OPERATORS = ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL")
ACTIVATIONS = ("NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT")  # by their numbers in the options
DETECTION = "TFLite_Detection_PostProcess"

_SUBGRAPH_OPTIONS = frozenset((
    "body_subgraph_index", "branch_subgraph_indices", "comparator_subgraph_index", "cond_subgraph_index",
    "decomposition_subgraph_index", "else_subgraph_index", "init_subgraph_index", "subgraph", "then_subgraph_index",
    "update_computation_subgraph_index",
))  # fmt: skip

# The struct code, and the values that the top byte of a NaN or an infinity can have.
_FORMATS = {
    "float32": ("<f", b"\x7f\xff"),
    "float16": ("<e", b"\x7c\x7d\x7e\x7f\xfc\xfd\xfe\xff"),
}
_CHUNK_BYTES = 1 << 20


class Blocks(Record):
    """Blockwise quantization, whose scales and zero points are tensors of the same subgraph."""

    scales: int
    zero_points: int
    size: int


class Quantization:
    __slots__ = ("blocks", "dimension", "scales", "zero_points")

    def __init__(
        self, scales: Sequence[float], zero_points: Sequence[int], dimension: int, blocks: Blocks | None
    ) -> None:
        self.scales = scales
        self.zero_points = zero_points
        self.dimension = dimension
        self.blocks = blocks


class SparseDimension(Record):
    compressed: bool
    dense_size: int
    segments: Sequence[int]
    indices: Sequence[int]


class Sparsity(Record):
    traversal_order: tuple[int, ...]
    block_map: tuple[int, ...]
    dimensions: list[SparseDimension]


# Tensors and operators come by the thousand, so they have slots and a constructor of their own.
class Tensor:
    """A tensor, whose `type` is the schema's name in lower case. `data` is empty unless it is a constant."""

    __slots__ = (
        "buffer", "data", "external_buffer", "index", "is_variable", "name", "quantization", "shape",
        "shape_signature", "sparsity", "type",
    )  # fmt: skip

    def __init__(
        self,
        index: int,
        name: str,
        type: str,
        shape: tuple[int, ...],
        shape_signature: tuple[int, ...],
        buffer: int,
        data: memoryview,
        external_buffer: int,
        is_variable: bool,
        quantization: Quantization | None,
        sparsity: Sparsity | None,
    ) -> None:
        self.index = index
        self.name = name
        self.type = type
        self.shape = shape
        self.shape_signature = shape_signature
        self.buffer = buffer
        self.data = data
        self.external_buffer = external_buffer
        self.is_variable = is_variable
        self.quantization = quantization
        self.sparsity = sparsity

    @property
    def is_constant(self) -> bool:
        return bool(self.data or self.external_buffer)

    @property
    def elements(self) -> int:
        product = 1
        for size in self.shape:
            product *= size
        return product

    @property
    def nbytes(self) -> int:
        """The dense size that shape and type call for; 0 for a type of no fixed size."""
        return (self.elements * TYPE_BITS.get(self.type, 0) + 7) // 8

    @property
    def scale_count(self) -> int:
        return len(self.quantization.scales) if self.quantization else 0

    @property
    def scale(self) -> float:
        """The per-tensor scale as kernels see it: 0 unless there is exactly one."""
        quantization = self.quantization
        return quantization.scales[0] if quantization and len(quantization.scales) == 1 else 0.0

    @property
    def zero_point(self) -> int:
        quantization = self.quantization
        return quantization.zero_points[0] if quantization and len(quantization.zero_points) == 1 else 0

    def __str__(self) -> str:
        return f"tensor {self.index} '{short_name(self.name)}'" if self.name else f"tensor {self.index}"


def short_name(name: str) -> str:
    """A converter names a fused tensor after all the layers in it."""
    return name if len(name) <= 60 else f"{name[:28]}...{name[-29:]}"


class OperatorCode(Record):
    """An operator and its version. `name` is a custom one's own, or such as `CONV_2D` (`BUILTIN_900` if unknown)."""

    name: str
    builtin: int
    version: int
    is_custom: bool


class Operator:
    """One use of an operator. `options` has the schema's field names as keys, and enums as numbers."""

    __slots__ = ("code", "custom_options", "index", "inputs", "intermediates", "name", "options", "outputs")

    def __init__(
        self,
        index: int,
        code: OperatorCode,
        inputs: tuple[int, ...],
        outputs: tuple[int, ...],
        intermediates: tuple[int, ...],
        options: dict[str, Any],
        custom_options: memoryview,
    ) -> None:
        self.index = index
        self.code = code
        self.name = code.name
        self.inputs = inputs
        self.outputs = outputs
        self.intermediates = intermediates
        self.options = options
        self.custom_options = custom_options

    @property
    def subgraphs(self) -> list[int]:
        """The subgraphs that this operator calls, in the order of its options."""
        called: list[int] = []
        if not _SUBGRAPH_OPTIONS.isdisjoint(self.options):
            for option, value in self.options.items():
                if option in _SUBGRAPH_OPTIONS:
                    called += value if isinstance(value, tuple) else [value]
        return called

    def __str__(self) -> str:
        return f"operator {self.index} ({self.name})"


class Subgraph(Record):
    index: int
    name: str
    tensors: list[Tensor]
    operators: list[Operator]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]

    def input(self, operator: Operator, position: int) -> Tensor | None:
        """Returns an operator's input, or None if it has none at that position."""
        if position >= len(operator.inputs) or operator.inputs[position] == OMITTED:
            return None
        return self.tensors[operator.inputs[position]]

    def producers(self) -> dict[int, Operator]:
        """Maps each tensor to the operator that writes it."""
        return {index: operator for operator in self.operators for index in operator.outputs}

    def first_users(self) -> dict[int, Operator]:
        """Maps each tensor to the first operator that reads or writes it."""
        return {index: it for it in reversed(self.operators) for index in it.inputs + it.outputs}


class Signature(Record):
    key: str
    subgraph: int
    inputs: dict[str, int]
    outputs: dict[str, int]


class Model(Record):
    """A parsed file. `outside_buffers` lists the buffers that are stored after the flatbuffer, as over 2 GB.

    A copy that only has other outputs, to show intermediate tensors, names its `original`.
    """

    data: memoryview
    description: str
    operator_codes: list[OperatorCode]
    subgraphs: list[Subgraph]
    signatures: list[Signature]
    buffers: list[memoryview]
    outside_buffers: frozenset[int]
    metadata: dict[str, memoryview]
    original: Model | None = None

    def entry_graphs(self) -> set[int]:
        """Returns the indices of the subgraphs that an application can call."""
        return {0, *(signature.subgraph for signature in self.signatures)}

    def operators(self) -> Iterator[tuple[Subgraph, Operator]]:
        return ((graph, operator) for graph in self.subgraphs for operator in graph.operators)

    def tensors(self) -> Iterator[tuple[Subgraph, Tensor]]:
        return ((graph, tensor) for graph in self.subgraphs for tensor in graph.tensors)


def first_non_finite(data: memoryview, type_name: str) -> tuple[int, float] | None:
    """Returns the index and value of the first NaN or infinity in float32 or float16 data, or else None."""
    if type_name not in _FORMATS:
        return None
    code, suspect_bytes = _FORMATS[type_name]
    width = calcsize(code)
    for start in range(0, len(data), _CHUNK_BYTES):
        top_bytes = bytes(data[start : start + _CHUNK_BYTES])[width - 1 :: width]
        if not any(suspect in top_bytes for suspect in suspect_bytes):
            continue
        for n, value in enumerate(unpack_from(f"<{len(top_bytes)}{code[1]}", data, start)):
            if value - value != 0:
                return start // width + n, value
    return None


def describe(graph: Subgraph, part: Operator | Tensor) -> str:
    """Names a part for a message, as in `operator 3 (CONV_2D)`, with its subgraph unless that is the main one."""
    return f"{part} of subgraph {graph.index}" if graph.index else str(part)

"""What a kernel sees of its operator while the model is loaded, and the memory that it asks for."""

from __future__ import annotations

from tflite_gate.core.units import aligned
from tflite_gate.model.graph import OMITTED, TYPE_BITS
from tflite_gate.targets.arena import structs
from tflite_gate.targets.target import BUFFER_ALIGNMENT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from tflite_gate.model.graph import Model, Operator, Subgraph, Tensor

    Kernel = Callable[["Requests"], None]
    Scratch = tuple[int, int, int]

# TFLite Micro spends a whole byte on an int4, and holds a resource as a 32-bit id.
TYPE_BYTES = {name: (bits + 7) // 8 for name, bits in TYPE_BITS.items()} | {"resource": 4}


def tensor_bytes(tensor: Tensor) -> int:
    return tensor.elements * TYPE_BYTES.get(tensor.type, 0)


class Requests:
    """`graph` and `operator` are the ones in hand; the totals run over the whole model.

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
        self.firm_scratches: list[Scratch] = []  # those that are not estimates
        self.marks: list[tuple[int, int]] = []  # for each operator, the tail after it and the scratches before it
        self.resources: dict[tuple[int, int], tuple[str, str]] = {}  # the variable that each handle names
        self.assigned: set[tuple[str, str]] = set()

    def collect(self, model: Model, kernels: dict[str, Kernel]) -> list[str]:
        """Let each operator's kernel make its requests. Returns the kinds of operator that were malformed."""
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
        """Ask for buffers in the tail, which stay for good."""
        if size < 0 or times < 1:
            return
        padded = aligned(size, BUFFER_ALIGNMENT)
        self._tail.add(size + padded * (times - 1))
        if estimate:
            self.kept_estimate += padded * times

    def scratch(self, *sizes: int, estimate: bool = False) -> None:
        """Ask for buffers in the head, which live while the operator runs."""
        for size in sizes:
            request = self.graph.index, self.operator.index, aligned(max(0, size), BUFFER_ALIGNMENT)
            self.scratches.append(request)
            if not estimate:
                self.firm_scratches.append(request)

    def _operand(self, index: int) -> Tensor:
        if index == OMITTED:
            raise LookupError("a required operand is left out")
        return self.graph.tensors[index]


class Tail:
    """It grows downwards, so padding depends on what came before. The methods are in the runtime's order."""

    def __init__(self, pointer: int) -> None:
        self.size = 0
        self._pointer = pointer
        self._wide = pointer == 8

    def add(self, size: int, alignment: int = BUFFER_ALIGNMENT) -> None:
        self.size += size + -(self.size + size) % alignment

    def _add_structs(self, sizes: tuple[int, int], count: int = 1) -> None:
        self.add(sizes[self._wide] * count, self._pointer)

    def add_interpreter(self, resources: int) -> None:
        self._add_structs(structs.ALLOCATORS)
        if resources:
            self.add(structs.RESOURCE_TABLE[self._wide])
            self.add(structs.RESOURCE[self._wide] * resources)
        self._add_structs(structs.OPTIONS_ALLOCATOR)

    def add_graphs(self, model: Model) -> None:
        self._add_structs(structs.SUBGRAPH, len(model.subgraphs))
        for graph in model.subgraphs:
            self._add_structs(structs.EVAL_TENSOR, len(graph.tensors))
            self._add_structs(structs.NODE, len(graph.operators))
        options = structs.OPTIONS | {
            name: (sizes[self._wide], self._pointer) for name, sizes in structs.OPTIONS_WITH_POINTERS.items()
        }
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
        """The full tensors that `input()` and `output()` hand to the firmware."""
        for ports in (graph.inputs, graph.outputs):
            self.add(self._pointer * len(ports))
            for index in ports:
                self._add_structs(structs.TENSOR)
                quantization = graph.tensors[index].quantization
                if quantization and quantization.scales and quantization.zero_points:
                    self._add_structs(structs.QUANTIZATION)
                    self.add(4 + 4 * len(quantization.scales), 4)

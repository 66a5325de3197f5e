"""Drafts other operators for the work of one. A draft needs no numpy, so `check` can ask whether the target runs it."""

from __future__ import annotations

from math import prod
from struct import pack

from tflite_gate.model.graph import OMITTED, Operator, OperatorCode, Quantization, Subgraph, Tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any

    from numpy.typing import NDArray

    Derivation = Callable[[NDArray[Any]], NDArray[Any]]

_NO_DATA = memoryview(b"")
# `check` drafts forms, and some grow with a number in a shape, which costs the file nothing.
MOST_VALUES, _MOST_OPERATORS = 1 << 20, 1024


class Unfit(ValueError):
    """The operator has no form of this kind."""


def require(condition: object) -> None:
    if not condition:
        raise Unfit


def merged(sizes: Iterable[int]) -> int:
    """Returns the size of axes that become one. It can stand for one open axis at most."""
    sizes = list(sizes)
    require(sum(size < 0 for size in sizes) < 2)
    return prod(sizes)


class Form:
    """A small graph that starts from copies of one operator's inputs. `outputs` are the model's own tensors.

    A size that the application may change is negative here: -1 is an open batch, and -3 that batch times 3.
    `origins` maps the tensors that the model has already to their indices there.
    """

    def __init__(self, graph: Subgraph, operator: Operator, keeps_open_sizes: bool) -> None:
        require(not operator.subgraphs)
        self.source, self.operator, self.name, self.options = graph, operator, operator.name, operator.options
        self.tensors: list[Tensor] = []
        self.operators: list[Operator] = []
        self.origins: dict[int, int] = {}
        self.derived: dict[int, tuple[Tensor, Derivation]] = {}
        self._keeps_open_sizes = keeps_open_sizes
        self._borrowed: dict[int, Tensor] = {}
        self.inputs = [self.borrow(index) for index in operator.inputs if index != OMITTED]
        self.outputs = [graph.tensors[index] for index in operator.outputs]
        self.output = self.outputs[0]

    @property
    def graph(self) -> Subgraph:
        inputs = tuple(it.index for it in self._borrowed.values() if not it.is_constant)
        outputs = tuple(index for it in self.operators for index in it.outputs if index in self.origins)
        return Subgraph(0, "", self.tensors, self.operators, inputs, outputs)

    def sizes(self, tensor: Tensor) -> list[int]:
        if not self._keeps_open_sizes or len(tensor.shape_signature) != len(tensor.shape):
            return list(tensor.shape)
        return [
            -size if stated < 0 else size for size, stated in zip(tensor.shape, tensor.shape_signature, strict=True)
        ]

    def borrow(self, index: int) -> Tensor:
        """Returns the form's copy of one of the model's tensors."""
        if index not in self._borrowed:
            self._borrowed[index] = copy = self.like(own := self.source.tensors[index])
            copy.buffer, copy.data, copy.sparsity = own.buffer, own.data, own.sparsity
            copy.external_buffer, copy.is_variable = own.external_buffer, own.is_variable
            self.origins[copy.index] = index
        return self._borrowed[index]

    def like(self, tensor: Tensor, sizes: Sequence[int] | None = None) -> Tensor:
        """Adds a tensor for computed values, with the other's type and quantization."""
        return self._tensor(tensor.type, self.sizes(tensor) if sizes is None else sizes, tensor.quantization)

    def integers(self, values: Sequence[int], *shape: int) -> Tensor:
        require(len(values) <= MOST_VALUES)
        constant = self._tensor("int32", shape or [len(values)], None)
        constant.data = memoryview(pack(f"<{len(values)}i", *values))
        return constant

    def constant(self, source: Tensor, sizes: Sequence[int] | None = None, derive: Derivation | None = None) -> Tensor:
        """Adds a constant with the source's values, or with what `derive` makes of them once the form is written."""
        require(source.data and not source.sparsity and not (source.quantization and source.quantization.blocks))
        require(source.index not in self.derived and len(source.data) >= source.nbytes)
        constant = self.like(source, sizes)
        constant.buffer, constant.data = source.buffer, source.data
        if derive:
            self.derived[constant.index] = source, derive
            constant.type = "int8" if source.type == "int4" else source.type
        return constant

    def add(self, name: str, inputs: Sequence[Tensor], output: Tensor, **options: Any) -> Tensor:
        """Adds a builtin operator, and returns `output`."""
        return self._add(OperatorCode(name, 0, 1, is_custom=False), inputs, [output], options)

    def again(self, inputs: Sequence[Tensor], *outputs: Tensor, **options: Any) -> Tensor:
        """Adds the operator itself, with other operands and these options changed, and returns its first output."""
        outputs, omitted = outputs or (self.like(self.output),), self.operator.inputs[len(self.inputs) :]
        require(len(outputs) == len(self.outputs) and set(omitted) <= {OMITTED})
        self._add(self.operator.code, inputs, outputs, self.options | options)
        self.operators[-1].inputs += omitted
        return outputs[0]

    def reshape(self, tensor: Tensor, sizes: Sequence[int]) -> Tensor:
        if list(sizes) == self.sizes(tensor):
            return tensor
        require(abs(merged(sizes)) == tensor.elements and tensor.scale_count < 2)
        return self.constant(tensor, sizes) if tensor.is_constant else self._reshaped(tensor, sizes)

    def slice(self, tensor: Tensor, ranges: dict[int, range]) -> Tensor:
        """Takes these indices of some axes, and the whole of the others."""
        sizes = self.sizes(tensor)
        require(all(sizes[axis] > 0 and it and it.step > 0 for axis, it in ranges.items()))
        taken = [ranges.get(axis, range(size)) for axis, size in enumerate(tensor.shape)]
        bounds = [it.start for it in taken], [it[-1] + 1 for it in taken], [it.step for it in taken]
        result = self.like(tensor, [len(ranges[axis]) if axis in ranges else size for axis, size in enumerate(sizes)])
        open_axes = sum(1 << axis for axis, size in enumerate(sizes) if size < 0)
        return self.add("STRIDED_SLICE", [tensor, *map(self.integers, bounds)], result, end_mask=open_axes)

    def transpose(self, tensor: Tensor, order: Sequence[int]) -> Tensor:
        sizes = self.sizes(tensor)
        return self.add("TRANSPOSE", [tensor, self.integers(order)], self.like(tensor, [sizes[it] for it in order]))

    def end_with(self, results: Sequence[Tensor]) -> None:
        """Makes these tensors the operator's outputs, in whose shapes they are put."""
        for result, output in zip(results, self.outputs, strict=True):
            require(result.elements == output.elements)
            is_final = result.shape == output.shape and result.index not in self.origins and not result.is_constant
            self.origins[(result if is_final else self._reshaped(result, self.sizes(output))).index] = output.index

    def _reshaped(self, tensor: Tensor, sizes: Sequence[int]) -> Tensor:
        # A size that is open on one side alone would be lost.
        require(sum(size < 0 for size in sizes) == any(size < 0 for size in self.sizes(tensor)))
        require(sizes)
        shape = self.integers([max(size, -1) for size in sizes])
        return self.add("RESHAPE", [tensor, shape], self.like(tensor, sizes))

    def _tensor(self, type: str, sizes: Sequence[int], quantization: Quantization | None) -> Tensor:
        shape, signature = tuple(map(abs, sizes)), tuple(max(size, -1) for size in sizes)
        tensor = Tensor(len(self.tensors), "", type, shape, signature, 0, _NO_DATA, 0, False, quantization, None)
        self.tensors.append(tensor)
        return tensor

    def _add(
        self, code: OperatorCode, inputs: Sequence[Tensor], outputs: Sequence[Tensor], options: dict[str, Any]
    ) -> Tensor:
        require(len(self.operators) < _MOST_OPERATORS)
        read, written = (tuple(it.index for it in side) for side in (inputs, outputs))
        self.operators.append(Operator(len(self.operators), code, read, written, (), options, _NO_DATA))
        return outputs[0]


def with_scales(tensor: Tensor, scales: Sequence[float], zero_points: Sequence[int], axis: int = 0) -> Tensor:
    tensor.quantization = Quantization(scales, zero_points, axis, None)
    return tensor


def scaled_along(tensor: Tensor, axis: int, channels: slice = slice(None)) -> Tensor:
    """Moves the scales of a new constant to another axis, and keeps those of these channels."""
    if (own := tensor.quantization) and len(own.scales) > 1:
        with_scales(tensor, own.scales[channels], own.zero_points[channels], axis)
    return tensor

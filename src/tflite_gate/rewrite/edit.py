"""Changes a model's graphs. Tensors and operators keep their indices until the edit is finished."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from copy import copy, deepcopy
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import ArrayLike

from tflite_gate.core.errors import GateError
from tflite_gate.model.graph import Model, Operator, Subgraph
from tflite_gate.rewrite.unused import drop_unused
from tflite_gate.rewrite.versions import pack_with_versions
from tflite_gate.rewrite.writer import drop_offline_plan, indices, unpack

# A subgraph's index, and that of an operator in it.
_Position = tuple[int, int]


class Edit:
    """The changes that one pass makes to `model`. `raw` is the schema's ModelT, for what a Cursor does not cover."""

    def __init__(self, model: Model) -> None:
        self.model, self.raw = model, unpack(model)
        self.added_before: dict[_Position, list[Any]] = defaultdict(list)
        self.added_after: dict[_Position, list[Any]] = defaultdict(list)
        self.removed: set[_Position] = set()
        self.folded: dict[int, set[int]] = defaultdict(set)
        self._buffers: dict[bytes, int] = {}
        self._added_bytes = 0
        for graph in self.raw.subgraphs:
            graph.tensors, graph.operators = graph.tensors or [], graph.operators or []
            for part in (graph, *graph.operators):
                part.inputs, part.outputs = indices(part.inputs), indices(part.outputs)

    def at(self, graph: Subgraph, operator: Operator | None = None) -> Cursor:
        return Cursor(self, graph, operator)

    def code(self, name: str, version: int) -> int:
        """Returns the index of a builtin operator's code, which is added if the model lacks it."""
        builtin, codes = getattr(schema.BuiltinOperator, name), self.raw.operatorCodes
        for index, code in enumerate(codes):
            if (max(code.builtinCode, code.deprecatedBuiltinCode), code.version) == (builtin, version):
                return index
        deprecated = min(builtin, schema.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES)
        codes.append(schema.OperatorCodeT(deprecatedBuiltinCode=deprecated, version=version, builtinCode=builtin))
        return len(codes) - 1

    def buffer(self, content: bytes) -> int:
        """Returns the index of a new buffer. Those that one edit adds are shared where they are equal."""
        if content not in self._buffers:
            self._added_bytes += len(content)
            if self._added_bytes >= 1 << 31:
                raise GateError("the new constants would pass the 2 GiB that a flatbuffer can hold")
            self._buffers[content] = len(self.raw.buffers)
            self.raw.buffers.append(schema.BufferT(data=np.frombuffer(content, np.uint8)))
        return self._buffers[content]

    def finish(self) -> Model:
        """Returns the new model, without whatever nothing uses any longer."""
        for g, graph in enumerate(self.raw.subgraphs):
            operators = []
            for n, operator in enumerate(graph.operators):
                kept = [] if (g, n) in self.removed else [operator]
                operators += [*self.added_before[g, n], *kept, *self.added_after[g, n]]
            graph.operators = operators
            if self.folded[g]:
                self._fold(self.at(self.model.subgraphs[g]), self.folded[g])
        drop_offline_plan(self.raw)
        drop_unused(self.raw)
        return pack_with_versions(self.raw)

    def _fold(self, cursor: Cursor, tensors: set[int]) -> None:
        from tflite_gate.rewrite.evaluation import evaluate_constants

        graph = cursor.graph
        outputs = [index for it in graph.operators if not tensors.isdisjoint(it.outputs) for index in it.outputs]
        for index, values in zip(outputs, evaluate_constants(self.raw, graph, outputs), strict=True):
            cursor.store(index, values)
        graph.operators = [it for it in graph.operators if tensors.isdisjoint(it.outputs)]


class Cursor:
    """Edits one subgraph, at one of its operators if it has one. Tensors go by their indices."""

    def __init__(self, edit: Edit, graph: Subgraph, operator: Operator | None) -> None:
        self.edit, self._graph, self._operator = edit, graph, operator
        self.graph = edit.raw.subgraphs[graph.index]

    @property
    def operator(self) -> Any:
        """The OperatorT, whose operands and options may be changed in place."""
        return self.graph.operators[self._position[1]]

    def add(self, name: str, inputs: Sequence[int], output: int, options: Any = None) -> int:
        """Adds a builtin operator before this one, and returns `output`. `options` is such as an AddOptionsT."""
        self.insert(self._new_operator(name, inputs, output, options))
        return output

    def insert(self, operator: Any) -> None:
        """Puts an OperatorT before this one."""
        self.edit.added_before[self._position].append(operator)

    def add_after(self, name: str, inputs: Sequence[int], output: int, options: Any = None) -> int:
        self.edit.added_after[self._position].append(self._new_operator(name, inputs, output, options))
        return output

    def remove(self) -> None:
        self.edit.removed.add(self._position)

    def fold(self, *tensors: int) -> None:
        """Turns computed tensors that rest on constants alone into constants, when the edit is finished."""
        self.edit.folded[self._graph.index].update(tensors)

    def like(self, tensor: int, shape: Sequence[int] | None = None, type: str | None = None) -> int:
        """Adds a tensor for computed values. It has the other's quantization, unless it has a type of its own."""
        new = copy(self.graph.tensors[tensor])
        new.name, new.buffer, new.isVariable, new.sparsity = None, 0, False, None
        new.quantization = None if type else deepcopy(new.quantization)
        if shape is not None:
            new.shape, new.shapeSignature = list(shape), None
        if type:
            new.type = getattr(schema.TensorType, type.upper())
        self.graph.tensors.append(new)
        return len(self.graph.tensors) - 1

    def constant(self, values: ArrayLike, type: str | None = None) -> int:
        self.graph.tensors.append(schema.TensorT())
        self.store(index := len(self.graph.tensors) - 1, values, type)
        return index

    def store(self, tensor: int, values: ArrayLike, type: str | None = None) -> None:
        """Makes the tensor a constant of these values, with their type and shape. Its old buffer is left as it is."""
        array, raw = np.asarray(values, type), self.graph.tensors[tensor]
        raw.buffer, raw.type = self.edit.buffer(array.tobytes()), getattr(schema.TensorType, array.dtype.name.upper())
        raw.shape, raw.shapeSignature, raw.sparsity = list(array.shape), None, None
        if array.dtype.kind == "f":
            raw.quantization = None

    def quantize(self, tensor: int, scales: ArrayLike, zero_points: ArrayLike = 0, dimension: int = 0) -> int:
        """Gives the tensor these parameters, and returns it. Its stored values stay as they are."""
        scale = np.atleast_1d(np.asarray(scales, np.float32))
        self.graph.tensors[tensor].quantization = schema.QuantizationParametersT(
            scale=scale,
            zeroPoint=np.resize(np.asarray(zero_points, np.int64), scale.shape),
            quantizedDimension=dimension,
        )
        return tensor

    @property
    def _position(self) -> _Position:
        assert self._operator
        return self._graph.index, self._operator.index

    def _new_operator(self, name: str, inputs: Sequence[int], output: int, options: Any) -> Any:
        operator = schema.OperatorT(opcodeIndex=self.edit.code(name, 1), inputs=list(inputs), outputs=[output])
        if options is not None:
            kind = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
            operator.builtinOptionsType, operator.builtinOptions = kind, options
        return operator

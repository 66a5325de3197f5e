"""An operator's equal, written as a formula of other operators.

A formula is data, so the one definition tells `check` whether the target has its kernels, and `fix` what to write.
"""

from __future__ import annotations

from tflite_gate.core.records import Record
from tflite_gate.model.constants import sample
from tflite_gate.model.flow import Flow
from tflite_gate.model.graph import INTEGER_RANGES, Tensor
from tflite_gate.rewrite.passes import Pass
from tflite_gate.rewrite.passes.trials import has_kernel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping, Sequence
    from typing import TypeAlias

    from tflite_gate.rewrite.edit import Cursor
    from tflite_gate.rewrite.passes import Site

    Value: TypeAlias = "Tensor | Constant | Term"
    # The term for an operator's output, or one for each of several.
    Formula: TypeAlias = "Term | list[Term]"
    # The number of an operator's inputs, and a function of the site and those inputs that yields formulas, best first.
    Equals: TypeAlias = tuple[int | None, Callable[..., Iterable[Formula]]]

_MOST_READ = 4096


class Constant(Record):
    """A new constant of these stored values. It has the quantization of the tensor that it is `like`."""

    values: Sequence[float]
    shape: tuple[int, ...]
    type: str
    like: Tensor | None = None


class Term(Record):
    """An operator and its result. `options` is the name of its table in the schema, and values for the fields."""

    name: str
    inputs: tuple[Value, ...]
    shape: tuple[int, ...]
    type: str
    like: Tensor | None = None
    options: tuple[str, Mapping[str, object]] | None = None


def replacing(name: str, summary: str, equals: Mapping[str, Equals], *answers: str) -> Pass:
    """Makes a safe pass that replaces each of these operators with the first of its formulas that the target runs."""

    def choose(site: Site) -> list[Term]:
        if not (site.operator and site.is_at(*equals) and site.inputs and site.outputs):
            return []
        arity, find = equals[site.operator.name]
        if arity not in (None, len(site.inputs)):
            return []
        for formula in find(site, *site.inputs):
            results = formula if isinstance(formula, list) else [formula]
            fits = [it.type for it in results] == [it.type for it in site.outputs]
            if fits and all(_is_run(site, term) for term in _in_order(results)):
                return results
        return []

    def rewrite(site: Site, cursor: Cursor) -> None:
        _write(choose(site), site.outputs, cursor)

    return Pass(name, "safe", summary, answers or ("op-unsupported", "kernel-type"), choose, rewrite)


def elementwise(name: str, *inputs: Value, type: str | None = None) -> Term:
    """The result is of the type and quantization of the last input, unless it is given a type."""
    shapes, last = [it.shape for it in inputs], inputs[-1]
    rank = max(map(len, shapes))
    columns = zip(*((1,) * (rank - len(it)) + it for it in shapes), strict=True)
    shape = tuple(min(sizes) and max(sizes) for sizes in columns)
    return Term(name, inputs, shape, type or last.type, None if type else quantized_like(last))


def reshaped(value: Value, shape: Sequence[int], signature: Sequence[int] = ()) -> Term:
    """A `signature` with one open dimension keeps that open."""
    sizes = signature if signature.count(-1) == 1 else shape
    return Term("RESHAPE", (value, vector(sizes)), tuple(shape), value.type, quantized_like(value))


def concatenated(parts: Sequence[Value], axis: int, like: Tensor | None = None) -> Term:
    first = parts[0]
    shape = (*first.shape[:axis], sum(it.shape[axis] for it in parts), *first.shape[axis + 1 :])
    return Term("CONCATENATION", tuple(parts), shape, first.type, like, ("ConcatenationOptions", {"axis": axis}))


def vector(values: Sequence[int]) -> Constant:
    return Constant(values, (len(values),), "int32")


def scalar(real: float, like: Value) -> Constant:
    """Returns the nearest number that a value of this type and quantization can hold."""
    if tensor := quantized_like(like):
        low, high = INTEGER_RANGES[tensor.type]
        real = round(min(max(real / tensor.scale + tensor.zero_point, low), high))
    return Constant([real], (), like.type, tensor)


def quantized_like(value: Value) -> Tensor | None:
    if not isinstance(value, Tensor):
        return value.like
    return value if value.scale > 0 and value.type in INTEGER_RANGES else None


def known_values(site: Site, tensor: Tensor) -> list[float]:
    """Returns the real values of a small constant, even one behind a DEQUANTIZE, and none for any other tensor."""
    stored = tensor if tensor.is_constant else site.graph.tensors[Flow(site.graph).source(tensor.index)]
    is_known = stored.elements <= _MOST_READ and not stored.is_variable
    return [value for value, _ in sample(stored, _MOST_READ)] if is_known else []


def can_reshape(site: Site, tensor: Tensor) -> bool:
    """A RESHAPE by constants keeps one dimension open at most, which matters only where tensors can be resized."""
    return tensor.shape_signature.count(-1) <= 1 or not site.target.runtime.has_dynamic_shapes


def _is_run(site: Site, term: Term) -> bool:
    data = term.inputs[-1 if term.name.startswith("SELECT") else 0]
    return has_kernel(site.target, term.name, data.type, term.type)


def _in_order(results: Iterable[Term]) -> list[Term]:
    """Lists each term once, after those that it reads."""
    ordered: dict[int, Term] = {}

    def visit(value: Value) -> None:
        if isinstance(value, Term) and id(value) not in ordered:
            for operand in value.inputs:
                visit(operand)
            ordered[id(value)] = value

    for term in results:
        visit(term)
    return list(ordered.values())


def _write(results: list[Term], outputs: list[Tensor], cursor: Cursor) -> None:
    from ai_edge_litert import schema_py_generated as schema

    placed = {id(term): output.index for term, output in zip(results, outputs, strict=True)}

    def place(value: Value) -> int:
        if isinstance(value, Tensor):
            return value.index
        if id(value) not in placed:
            placed[id(value)] = _new_tensor(value, outputs[0], cursor)
        return placed[id(value)]

    for term in _in_order(results):
        options = term.options and getattr(schema, f"{term.options[0]}T")(**term.options[1])
        cursor.add(term.name, [place(it) for it in term.inputs], place(term), options)
    cursor.remove()


def _new_tensor(value: Constant | Term, output: Tensor, cursor: Cursor) -> int:
    import numpy as np

    if isinstance(value, Constant):
        index = cursor.constant(np.reshape(value.values, value.shape), value.type)
    else:
        # With the output's shape come its open dimensions.
        index = cursor.like(output.index, None if value.shape == output.shape else value.shape, value.type)
    return cursor.quantize(index, value.like.scale, value.like.zero_point) if value.like else index

"""The arithmetic and the constants that drafts are written with."""

from __future__ import annotations

from struct import pack

from tflite_gate.model.constants import is_quantized, sample
from tflite_gate.model.flow import Flow
from tflite_gate.model.graph import INTEGER_RANGES
from tflite_gate.rewrite.forms import MOST_VALUES, require

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from numpy.typing import NDArray

    from tflite_gate.model.graph import Tensor
    from tflite_gate.rewrite.forms import Form

_MOST_READ = 4096
_STRUCT_CODES = {"float32": "f", "int8": "b", "uint8": "B", "int16": "h", "int32": "i", "int64": "q"}


def elementwise(form: Form, name: str, *inputs: Tensor, type: str | None = None, **options: object) -> Tensor:
    """Adds an operator that broadcasts. Its result is like the last input, unless it is given a type."""
    rank = max(len(it.shape) for it in inputs)
    columns = zip(*([1] * (rank - len(it.shape)) + form.sizes(it) for it in inputs), strict=True)
    sizes = [next((size for size in column if abs(size) != 1), min(column)) for column in columns]
    result = form.like(inputs[-1], sizes)
    return form.add(name, inputs, as_type(result, type) if type else result, **options)


def concatenated(form: Form, parts: Sequence[Tensor], axis: int, like: Tensor) -> Tensor:
    if len(parts) == 1:
        return parts[0]
    sizes, lengths = form.sizes(parts[0]), [form.sizes(it)[axis] for it in parts]
    sizes[axis] = sum(map(abs, lengths)) * (-1 if min(lengths) < 0 else 1)
    return form.add("CONCATENATION", parts, form.like(like, sizes), axis=axis)


def as_type(tensor: Tensor, type: str) -> Tensor:
    """Gives a new tensor this type, and no quantization."""
    tensor.type, tensor.quantization = type, None
    return tensor


def requantized(form: Form, tensor: Tensor, wanted: Tensor) -> Tensor:
    """Returns the tensor with the scale and zero point of the wanted one, if the two have one type."""
    if tensor.type != wanted.type or (tensor.scale, tensor.zero_point) == (wanted.scale, wanted.zero_point):
        return tensor
    require(tensor.scale > 0 and wanted.scale > 0)

    def rescale(values: NDArray[Any]) -> NDArray[Any]:
        steps = (values.astype(float) - tensor.zero_point) * tensor.scale / wanted.scale
        clipped: NDArray[Any] = (steps.round() + wanted.zero_point).clip(*INTEGER_RANGES[wanted.type])
        return clipped

    if tensor.is_constant:
        result = form.constant(tensor, derive=rescale)
    else:
        result = form.add("QUANTIZE", [tensor], form.like(tensor))
    result.quantization = wanted.quantization
    return result


def numbers(form: Form, values: Sequence[float], like: Tensor, sizes: Sequence[int] = ()) -> Tensor:
    """Adds a constant of the nearest values that the other tensor's type and quantization can hold."""
    require(len(values) <= MOST_VALUES)
    if is_quantized(like):
        low, high = INTEGER_RANGES[like.type]
        values = [round(min(max(it / like.scale + like.zero_point, low), high)) for it in values]
    constant = form.like(like, sizes)
    constant.data = memoryview(pack(f"<{len(values)}{_STRUCT_CODES[like.type]}", *values))
    return constant


def known_values(form: Form, tensor: Tensor) -> list[float]:
    """Returns the real values of an input that is a small constant, even one behind a DEQUANTIZE."""
    if not tensor.is_constant:
        tensor = form.source.tensors[Flow(form.source).source(form.origins[tensor.index])]
    require(tensor.elements <= _MOST_READ and not tensor.is_variable)
    values = [value for value, _ in sample(tensor, _MOST_READ)]
    require(values)
    return values


def known_integers(form: Form, tensor: Tensor) -> list[int]:
    return [int(it) for it in known_values(form, of_type(tensor, "int32", "int64"))]


def of_type(tensor: Tensor, *types: str) -> Tensor:
    """Returns the tensor, for an equal that holds only for plain numbers of these types."""
    require(tensor.type in types and not is_quantized(tensor))
    return tensor

"""Quantization parameters that are wrong whatever operator reads them."""

from __future__ import annotations

from tflite_gate.core.findings import Location, Result, Rule, Skipped
from tflite_gate.core.units import count, format_shape
from tflite_gate.model.graph import INTEGER_RANGES, describe, first_non_finite
from tflite_gate.targets.runtimes import MICRO

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from tflite_gate.checks.static import Subject
    from tflite_gate.core.findings import Finding
    from tflite_gate.model.graph import Operator, Quantization, Subgraph, Tensor

QUANT_SCALE = Rule(
    "quant-scale",
    "error",
    "A scale is zero, negative or not finite",
    """Kernels derive their multipliers from the scales. With such a scale the runtime refuses the model,
    aborts, or computes wrong values without a word. The usual causes are a layer that saw no variation
    during calibration, and weights that hold NaN. A zero scale is harmless, and passes, on a constant
    or a FILL that is zero throughout.""",
)
QUANT_ZERO_POINT = Rule(
    "quant-zero-point",
    "error",
    "A zero point is outside the range of its tensor's type",
    """The zero point is the integer that stands for 0.0, so the tensor's own type must be able to hold it:
    -128 to 127 for int8, 0 to 255 for uint8. Runtimes load such a model, and clamp or wrap its values.""",
)
QUANT_CHANNELS = Rule(
    "quant-channels",
    "error",
    "The scales do not match the quantized dimension",
    """A tensor has one scale, or one for each index of its `quantized_dimension`, and as many zero points.
    LiteRT also refuses a `quantized_dimension` that the tensor does not have. TFLite Micro never reads that
    field of a bias, so there it is only a note.""",
)

_RECALIBRATE = "Calibrate on data that exercises this layer, check its weights for NaN, and convert again."
_CONVERT_AGAIN = "Convert the model again with a current converter; if a tool edits it afterwards, mend that tool."
# The top byte of a float32 that is positive, finite and not tiny.
_SOUND_TOP_BYTES = bytes(range(1, 0x7F))
_MOST_READ_BYTES = 1 << 14


def check(subject: Subject) -> Iterator[Result]:
    for graph in subject.model.subgraphs:
        places = _Places(graph)
        for tensor in graph.tensors:
            quantization = tensor.quantization
            if quantization is None:
                continue
            if quantization.blocks:
                yield from _check_block_scales(subject, places, tensor, graph.tensors[quantization.blocks.scales])
                continue
            yield from _check_channels(subject, places, tensor, quantization)
            if tensor.type in INTEGER_RANGES:  # kernels ignore the parameters of other types
                if bytes(quantization.scales)[3::4].translate(None, _SOUND_TOP_BYTES):  # type: ignore[arg-type]
                    yield from _check_scales(places, tensor, quantization.scales)
                yield from _check_zero_points(places, tensor, quantization.zero_points)


class _Places:
    """Names a tensor with its operator. Most graphs have no fault, so the operators are looked up on demand."""

    def __init__(self, graph: Subgraph) -> None:
        self._graph = graph
        self._users: dict[int, Operator] | None = None

    def _user(self, tensor: Tensor) -> Operator | None:
        if self._users is None:
            self._users = self._graph.first_users()
        return self._users.get(tensor.index)

    def content(self, tensor: Tensor) -> memoryview:
        """Returns a tensor's data, or the value of the FILL that makes it, as for a state with an open batch."""
        if not tensor.data and (user := self._user(tensor)) and user.name == "FILL" and tensor.index in user.outputs:
            return (self._graph.input(user, 1) or tensor).data
        return tensor.data

    def of(self, tensor: Tensor, noun: str, bad: list[int], total: int) -> tuple[str, Location]:
        user = self._user(tensor)
        text = describe(self._graph, tensor) + (f" at {user}" if user else "")
        if total > 1:
            text += f", {noun} {bad[0]}" + (f" (and {len(bad) - 1:,} more)" if len(bad) > 1 else "") + ","
        channel = bad[0] if total > 1 else None
        return text, Location(self._graph.index, user.index if user else None, tensor.index, channel)


def _check_scales(places: _Places, tensor: Tensor, scales: Sequence[float]) -> Iterator[Finding]:
    content = places.content(tensor)
    may_be_zero = bool(content) and not bytes(content[:_MOST_READ_BYTES]).strip(b"\0")
    bad = [n for n, scale in enumerate(scales) if not (0 < scale < float("inf") or (scale == 0 and may_be_zero))]
    if bad:
        where, location = places.of(tensor, "channel", bad, len(scales))
        message = f"{where} has scale {scales[bad[0]]:g}; a scale must be positive and finite"
        yield QUANT_SCALE.finding(message, _RECALIBRATE, location)


def _check_block_scales(subject: Subject, places: _Places, tensor: Tensor, scales: Tensor) -> Iterator[Result]:
    """Checks only that block scales are finite: a block of zeros has scale 0, and some quantizers sign their scales."""
    data = scales.data[:_MOST_READ_BYTES]
    if len(data) < len(scales.data):
        yield Skipped(QUANT_SCALE.id, f"of blockwise scales, it reads the first {len(data):,} bytes a tensor")
    if found := first_non_finite(data, scales.type):
        block, scale = found
        where, location = places.of(tensor, "block", [block], scales.elements)
        yield QUANT_SCALE.finding(f"{where} has scale {scale:g}; a scale must be finite", _RECALIBRATE, location)


def _check_zero_points(places: _Places, tensor: Tensor, zero_points: Sequence[int]) -> Iterator[Finding]:
    if len(zero_points) > 1 and not bytes(zero_points).strip(b"\0"):
        return
    low, high = INTEGER_RANGES[tensor.type]
    if bad := [n for n, zero_point in enumerate(zero_points) if not low <= zero_point <= high]:
        where, location = places.of(tensor, "channel", bad, len(zero_points))
        message = f"{where} has zero point {zero_points[bad[0]]}; {tensor.type} holds {low} to {high}"
        yield QUANT_ZERO_POINT.finding(message, _CONVERT_AGAIN, location)


def _check_channels(subject: Subject, places: _Places, tensor: Tensor, quantization: Quantization) -> Iterator[Finding]:
    scales, dimension, shape = len(quantization.scales), quantization.dimension, tensor.shape
    is_harmless = False
    on_micro = subject.target.runtime is MICRO
    if len(quantization.zero_points) != scales:
        problem = f"has {count(scales, 'scale')} but {count(len(quantization.zero_points), 'zero point')}"
        # TFLite Micro lets all channels share one zero point.
        is_harmless = on_micro and len(quantization.zero_points) == 1
    elif dimension < 0 or (shape and dimension >= len(shape)):
        problem = f"has quantized_dimension {dimension}, but its shape is {format_shape(shape)}"
        is_harmless = on_micro and (scales == 1 or shape == (scales,))
    elif scales != 1 and shape and scales != shape[dimension]:
        problem = (
            f"has {scales} scales, but dimension {dimension} of {format_shape(shape)} needs 1 or {shape[dimension]}"
        )
    else:
        return
    where, location = places.of(tensor, "channel", [], 1)
    if is_harmless:
        problem += "; TFLite Micro runs this, but LiteRT refuses it"
    yield QUANT_CHANNELS.finding(
        f"{where} {problem}", _CONVERT_AGAIN, location, severity="note" if is_harmless else None
    )

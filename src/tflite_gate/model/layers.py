"""The layers that weigh their input and add it up."""

from __future__ import annotations

from tflite_gate.core.records import Record

WEIGHTS = 1  # their position among the inputs of every layer


class Layout(Record):
    """The positions of a layer's input and bias, and the axis of its weights that counts its output channels."""

    input: int
    bias: int
    channel_axis: int


LAYERS = {
    "CONV_2D": Layout(0, 2, 0),
    "DEPTHWISE_CONV_2D": Layout(0, 2, 3),
    "FULLY_CONNECTED": Layout(0, 2, 0),
    "TRANSPOSE_CONV": Layout(2, 3, 0),
}

"""The kinds of model that no edit can keep right."""

from __future__ import annotations

from math import prod

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.model.graph import Model

_COMPILED = {
    "ethos-u": "Vela has compiled the addresses of its tensors into it",
    "DISPATCH_OP": "it is compiled for an NPU, and finds that code by its place in the file",
}


def obstacle_to_editing(model: Model) -> str | None:
    """Says why the model cannot be rewritten, and what to do. `check` may ask, so this needs no extra."""
    if "COMPRESSION_METADATA" in model.metadata:
        return "its weights are compressed for TFLite Micro; fix the model from before that, and compress it again"
    for _, operator in model.operators():
        if operator.name in _COMPILED:
            return f"{_COMPILED[operator.name]}; fix the model from before that, and compile it again"
    if any(prod(tensor.shape) >= 1 << 31 for _, tensor in model.tensors()):
        return "a tensor has more elements than the 32 bits of a shape can count; convert it with smaller shapes"
    return None


def why_uneditable(model: Model) -> str | None:
    """Also finds what an edit would lose, which takes LiteRT's schema."""
    from tflite_gate.rewrite.newer_schema import unknown_part

    return obstacle_to_editing(model) or unknown_part(model)

"""Lays out an operator's operands in another way: repeated, transposed or padded."""

from __future__ import annotations

from tflite_gate.rewrite.forms import merged, require
from tflite_gate.rewrite.forms.detours import detour
from tflite_gate.rewrite.forms.formulas import numbers
from tflite_gate.targets.kernels.node import integers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from numpy.typing import NDArray

    from tflite_gate.model.graph import Tensor
    from tflite_gate.rewrite.forms import Form

_LOWEST_FLOAT = -(2 - 2**-23) * 2.0**127


def _broadcast_to(form: Form, tensor: Tensor, sizes: Sequence[int]) -> Tensor:
    require(min(sizes) > 0)
    if tensor.shape == tuple(sizes):
        return tensor
    if not tensor.is_constant:
        return form.add("BROADCAST_TO", [tensor, form.integers(sizes)], form.like(tensor, sizes))

    def repeat(values: NDArray[Any]) -> NDArray[Any]:
        import numpy as np

        return np.broadcast_to(values, sizes)

    return form.constant(tensor, sizes, repeat)


def _value_for_each_channel(form: Form) -> Tensor:
    channels = form.sizes(form.output)[-1]
    require(channels > 1)
    widened = (_broadcast_to(form, it, [*it.shape[:-1], channels]) if it.elements == 1 else it for it in form.inputs)
    return form.again(list(widened))


def _whole_rows(form: Form) -> Tensor:
    """Repeats a column along the width, which is enough to keep the kernel from skipping rows."""
    width = form.sizes(form.output)[-2]
    columns = [len(it.shape) > 2 and it.shape[-2:] == (1, 1) and it.shape[-3] > 1 for it in form.inputs]
    pairs = zip(form.inputs, columns, strict=True)
    return form.again(
        [_broadcast_to(form, it, [*form.sizes(it)[:-2], width, 1]) if is_column else it for it, is_column in pairs]
    )


def _own_transpose(form: Form) -> Tensor:
    source, weights = form.inputs
    *batch, rows, columns = range(len(source.shape))
    return form.again([form.transpose(source, [*batch, columns, rows]), weights], adj_x=False)


def _second_transpose(form: Form) -> Tensor:
    source, order = map(form.borrow, form.source.producers()[form.operator.inputs[0]].inputs)
    return form.again([form.add("TRANSPOSE", [source, order], form.like(form.inputs[0])), form.inputs[1]])


def _reverse_as_gather(form: Form) -> Tensor:
    source, axes = form.inputs
    require(len(integers(axes)) == 1 and form.sizes(source)[-1] > 0)
    indices = form.integers(range(source.shape[-1])[::-1])
    return form.add("GATHER", [source, indices], form.like(form.output), axis=len(source.shape) - 1)


def _padded_scores(form: Form) -> list[Tensor]:
    """Adds scores that are never picked."""
    scores, count = form.inputs
    *batch, classes = form.sizes(scores)
    require(scores.type == "float32" and classes > 0)
    rows, added = merged(batch), -classes % 4
    paddings = form.integers([0] * 7 + [added], 4, 2)
    image = [form.reshape(scores, [1, 1, rows, classes]), paddings, numbers(form, [_LOWEST_FLOAT], scores, [1])]
    padded = form.add("PADV2", image, form.like(scores, [1, 1, rows, classes + added]))
    results = [form.like(it, [rows, it.shape[-1]]) for it in form.outputs]
    form.again([form.reshape(padded, [rows, classes + added]), count], *results)
    return results


PASSES = (
    detour(
        "repeat-value",
        "repeat a single slope or bound for each channel",
        "networks.shared_alpha networks.merged_clamp",
        _value_for_each_channel,
    ),
    detour("repeat-column", "write out the broadcast of a column", "libraries.column_broadcast", _whole_rows),
    detour(
        "unfuse-transpose",
        "transpose a BATCH_MATMUL's first operand with an operator of its own",
        "libraries.merged_adjoint weights.transposed_input",
        _own_transpose,
    ),
    detour(
        "second-transpose",
        "give each operand of a BATCH_MATMUL its own TRANSPOSE",
        "networks.shared_transpose",
        _second_transpose,
    ),
    detour("reverse-as-gather", "reverse the channels with GATHER", "gpu.reversed_channels", _reverse_as_gather),
    detour("pad-scores", "pad the scores of TOPK_V2 to a multiple of 4", "gpu.ragged_top_k", _padded_scores),
)

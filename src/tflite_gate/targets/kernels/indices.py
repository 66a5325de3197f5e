"""Conditions on axes, indices and counts, whether they are options or constant operands."""

from __future__ import annotations

from tflite_gate.core.units import count, format_shape
from tflite_gate.targets.kernels.node import REWRITTEN, Breach

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from tflite_gate.targets.kernels.node import Node

_MOST_DIVISORS = 1024


def _axes(node: Node) -> Sequence[int]:
    return node.integers("axis") if "axis" in node.layout.slots else (node.options.get("axis", 0),)


def _outside(node: Node, axes: Sequence[int], added: int = 0) -> Breach | None:
    rank = len(node.input.shape) + added
    for value in axes:
        if not -rank <= value < rank and node.has_rank(node.input):
            needs = f"needs {-rank} to {rank - 1} for its input" if rank else "its input is a scalar"
            return Breach(f"has axis {value}, but {needs}", REWRITTEN)
    return None


def axis(node: Node) -> Breach | None:
    return _outside(node, _axes(node)) if node.input.shape else None


def new_axis(node: Node) -> Breach | None:
    return _outside(node, _axes(node), added=1)


def squeezed_axis(node: Node) -> Breach | None:
    return _outside(node, node.options.get("squeeze_dims", ()))


def permutation(node: Node) -> Breach | None:
    return _outside(node, node.integers("permutation"))


def negative_axis(node: Node) -> Breach | None:
    if (least := min(_axes(node), default=0)) < 0:
        fix = f"Count the axis from the front: {least + len(node.input.shape)}."
        return Breach(f"has axis {least}, but needs 0 or more", fix)
    return None


def several_axes(node: Node) -> Breach | None:
    if (number := node["axis"].elements) > 1:
        return Breach(f"has {number} axes, but takes one", "Reverse one axis at a time.")
    return None


def scattered_axes(node: Node) -> Breach | None:
    axes = sorted(value % max(len(node.input.shape), 1) for value in node.integers("axis"))
    if axes and node.input.shape and axes[-1] - axes[0] >= len(axes):
        return Breach(f"has axes {format_shape(axes)}, but takes only neighbours", "Reverse one axis at a time.")
    return None


def negative(node: Node, *names: str) -> Breach | None:
    for name in names:
        if (least := min(node.integers(name), default=0)) < 0:
            fix = "Crop with a slice instead." if name == "paddings" else "Count from the front instead."
            return Breach(f"has {least} in its {name}, but needs 0 or more", fix, node[name])
    return None


def gather_index(node: Node) -> Breach | None:
    source, along = node.input, node.options.get("axis", 0)
    greatest = max(node.integers("indices"), default=-1)
    if (
        -len(source.shape) <= along < len(source.shape)
        and greatest >= source.shape[along]
        and node.has_known_shapes(source)
    ):
        problem = f"has index {greatest}, but needs less than {source.shape[along]}"
        return Breach(problem, "Mend the indices in the source model.", node["indices"])
    return None


def zero_divisor(node: Node) -> Breach | None:
    divisor = node["y"]
    if divisor.type == "float32":
        values: Sequence[float] = divisor.data[: min(len(divisor.data) // 4, _MOST_DIVISORS) * 4].cast("f")
    else:
        values = node.integers("y")
    if (divisor.zero_point if node.operator.name == "DIV" else 0) in values:
        return Breach("divides by a constant that holds 0", "Mend the divisor in the source model.", divisor)
    return None


def large_k(node: Node) -> Breach | None:
    source, k = node.input, node.integers("k")
    if k and source.shape and k[0] > source.shape[-1] and node.has_known_shapes(source):
        return Breach(f"has k {k[0]}, but takes at most the last size of its input, {source.shape[-1]}", "Lower k.")
    return None


def fft_length(node: Node) -> Breach | None:
    for length in node.integers("fft_length"):
        if length < 1 or length & (length - 1):
            return Breach(f"has FFT length {length}, but needs a power of two", f"Pad to {1 << length.bit_length()}.")
    return None


def slice_mask(node: Node, *names: str) -> Breach | None:
    for name in names:
        if node.options.get(name):
            return Breach(f"sets {name}, but takes none", "Slice without `...` and `None`, then reshape.")
    return None


def zero(node: Node, name: str) -> Breach | None:
    return Breach(f"has 0 in its {name}, but takes none", REWRITTEN, node[name]) if 0 in node.integers(name) else None


def stated_count(node: Node, name: str) -> Breach | None:
    operator, stated = node.operator, node.options.get(name, 0)
    noun, given = ("input", len(operator.inputs)) if operator.name == "PACK" else ("output", len(operator.outputs))
    return None if stated == given else Breach(f"has {count(given, noun)}, but its {name} is {stated}", REWRITTEN)


def class_count(node: Node) -> Breach | None:
    """Checks that the scores have a column for each class, and at most one more for the background."""
    scores, classes = node["scores"], node.custom_integer("num_classes")
    if classes is None or len(scores.shape) != 3 or not node.has_known_shapes(scores):
        return None
    if (columns := scores.shape[2]) in (classes, classes + 1):
        return None
    problem = f"has num_classes {classes}, but needs {columns - 1} or {columns} for its {columns} scores a box"
    return Breach(problem, "Export the detector with the number of classes that it was trained on.", scores)

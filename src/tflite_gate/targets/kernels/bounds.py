"""Conditions in which one operand does not suit the size of another."""

from __future__ import annotations

from math import prod

from tflite_gate.core.units import aligned, count, format_shape
from tflite_gate.targets.kernels.inference import Operands
from tflite_gate.targets.kernels.node import REWRITTEN, Breach, window_steps
from tflite_gate.targets.kernels.shapes import divides
from tflite_gate.targets.target import BUFFER_ALIGNMENT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.model.graph import Tensor
    from tflite_gate.targets.kernels.node import Node


def _size_along(node: Node, axis: int) -> int | None:
    """Returns the input's size on an axis, or None if that is unknown or there is no such axis."""
    shape = node.input.shape
    return shape[axis] if -len(shape) <= axis < len(shape) and node.has_known_shapes(node.input) else None


def unequal_shapes(node: Node) -> Breach | None:
    first, *others = node.inputs_in_role("T")
    axis = node.options.get("axis", 0) % max(len(first.shape), 1) if node.operator.name == "CONCATENATION" else None
    for other in others:
        shapes = [
            tensor.shape if axis is None else tensor.shape[:axis] + tensor.shape[axis + 1 :]
            for tensor in (first, other)
        ]
        if shapes[0] != shapes[1] and node.has_known_shapes(first, other):
            return node.mismatch(other, "an input", f"it to match the first, {format_shape(first.shape)}")
    return None


def uneven_split(node: Node) -> Breach | None:
    source, axis, parts = node.input, node.integers("axis"), len(node.operator.outputs)
    if (
        axis
        and -len(source.shape) <= axis[0] < len(source.shape)
        and source.shape[axis[0]] % parts
        and node.has_known_shapes(source)
    ):
        return node.mismatch(source, "an input", f"axis {axis[0]} to divide into {parts}")
    return None


def block_size(node: Node) -> Breach | None:
    source, block = node.input, node.options.get("block_size", 0)
    sizes, divisor = (
        (source.shape[1:3], block) if node.operator.name == "SPACE_TO_DEPTH" else (source.shape[3:], block**2)
    )
    if all(divides(divisor, size) for size in sizes) or not node.has_known_shapes(source):
        return None
    return node.mismatch(source, "an input", f"one that divides into blocks of {block}")


def svdf_state(node: Node) -> Breach | None:
    state, wanted = node.get("state"), node["time_weights"].elements
    if state and state.shape[1:] != (wanted,):
        return node.mismatch(state, "a state", f"{wanted} values a batch")
    return None


def squeezed_size(node: Node) -> Breach | None:
    for axis in node.options.get("squeeze_dims", ()):
        if _size_along(node, axis) not in (1, None):
            return node.mismatch(node.input, "an input", f"size 1 on axis {axis}")
    return None


def unpacked_size(node: Node) -> Breach | None:
    axis, parts = node.options.get("axis", 0), len(node.operator.outputs)
    if _size_along(node, axis) in (parts, None):
        return None
    return node.mismatch(node.input, "an input", f"size {parts} on axis {axis}, one for each output")


def split_sizes(node: Node) -> Breach | None:
    sizes, axis = node.integers("size_splits"), node.integers("axis")
    if not axis or len(sizes) != node["size_splits"].elements or -1 in sizes:
        return None
    if _size_along(node, axis[0]) in (sum(sizes), None):
        return None
    return node.mismatch(node.input, "an input", f"size {sum(sizes)} on axis {axis[0]}, the sum of its parts")


def _entries(node: Node, name: str, sign: int) -> Breach | None:
    source, operand = node.input, node[name]
    if operand.shape and (operand.shape[0] - len(source.shape)) * sign > 0 and node.has_known_shapes(source, operand):
        problem = f"has {count(operand.shape[0], 'row')} in its {name}, but needs one for each axis of"
        return Breach(f"{problem} {format_shape(source.shape)}", REWRITTEN, operand)
    return None


def too_few_entries(node: Node, name: str) -> Breach | None:
    return _entries(node, name, -1)


def too_many_entries(node: Node, name: str) -> Breach | None:
    return _entries(node, name, 1)


def slice_end(node: Node) -> Breach | None:
    bounds = zip(node.input.shape, node.integers("begin"), node.integers("size"), strict=False)
    for axis, (whole, begin, size) in enumerate(bounds):
        if size >= 0 and begin + size > whole and node.has_known_shapes(node.input):
            return node.mismatch(node.input, "an input", f"size {begin + size} or more on axis {axis}")
    return None


def broadcast_target(node: Node) -> Breach | None:
    source, target = node.input, node.integers("shape")
    pairs = zip(reversed(source.shape), reversed(target), strict=False)
    if all(size in (1, wanted) for size, wanted in pairs) or not node.has_known_shapes(source):
        return None
    return node.mismatch(source, "an input", f"one that broadcasts to {format_shape(target)}")


def spatial_blocks(node: Node) -> Breach | None:
    source, blocks, paddings = node.input, node.integers("block_shape"), node.integers("paddings")
    sizes = zip(source.shape[1:], blocks, paddings[::2], paddings[1::2], strict=False)
    if all(divides(block, size + a + b) for size, block, a, b in sizes) or not node.has_known_shapes(source):
        return None
    return node.mismatch(source, "an input", f"one that, padded, divides into blocks of {format_shape(blocks)}")


def batch_blocks(node: Node) -> Breach | None:
    cells = prod(node.integers("block_shape"))
    batch = _size_along(node, 0)
    if batch is None or divides(cells, batch):
        return None
    return node.mismatch(node.input, "an input", f"a batch that is a multiple of {cells}")


def box_count(node: Node) -> Breach | None:
    boxes, scores = node["boxes"], node["scores"]
    if boxes.shape[1:2] == scores.shape[1:2] or not node.has_known_shapes(boxes, scores):
        return None
    return node.mismatch(scores, "scores", f"a row for each of its boxes, {format_shape(boxes.shape)}")


def batched_boxes(node: Node) -> Breach | None:
    return None if _size_along(node, 0) in (1, None) else node.mismatch(node.input, "boxes", "a batch of 1")


def detection_room(node: Node) -> Breach | None:
    """Finds outputs too small for the detections. A kernel that cannot resize them overwrites their neighbours."""
    most = node.custom_integer("max_detections") or 0
    # Regular suppression also fills the rows for which it has no box.
    found = most if node.custom_integer("use_regular_nms") else min((most, *node["boxes"].shape[1:2]))
    for name, size in (("boxes_out", 16), ("classes", 4), ("scores_out", 4)):
        tensor = node.get(name)
        if tensor and found * size > aligned(tensor.nbytes, BUFFER_ALIGNMENT):
            problem = (
                f"writes up to {found * size:,} bytes to {tensor}, which has {tensor.nbytes:,} in the file, and so"
                " overwrites other tensors"
            )
            fix = (
                f"Store the outputs' shapes, which the converter leaves out, as [1, {most}, 4], [1, {most}],"
                f" [1, {most}] and [1]; or export without this operator and decode the boxes in the firmware."
            )
            return Breach(problem, fix, tensor)
    return None


def other_output(node: Node) -> Breach | None:
    output, shape = node.output, Operands(node.shaped).output_shape(node.operator)
    if shape is None or shape == output.shape or len(shape) != len(output.shape):
        return None
    return node.mismatch(output, "an output", format_shape(shape))


def _asked_size(node: Node, axis: int, operand: Tensor, what: str) -> Breach | None:
    """Checks that one size in `output_shape` equals the first size of another operand."""
    asked = node.integers("output_shape")
    if len(asked) != 4 or operand.shape[:1] == (asked[axis],) or not node.has_known_shapes(operand):
        return None
    problem = f"has output_shape {format_shape(asked)}, but needs {what}, {format_shape(operand.shape)}"
    return Breach(problem, node.size_remedy(), node["output_shape"])


def transposed_batch(node: Node) -> Breach | None:
    return _asked_size(node, 0, node.input, "the batch of its input")


def transposed_depth(node: Node) -> Breach | None:
    return _asked_size(node, 3, node["weights"], "a channel for each of its filters")


def transposed_image(node: Node) -> Breach | None:
    """Checks that the forward convolution would turn the output's size into the input's."""
    source, options = node.input, node.options
    image, window = node.integers("output_shape")[1:3], node["weights"].shape[1:3]
    if len(image) != 2 or len(window) != 2 or min(options.get("stride_h", 0), options.get("stride_w", 0)) < 1:
        return None
    sizes = window_steps(options, image, window)
    if sizes == source.shape[1:3] or not node.has_known_shapes(source, node["weights"]):
        return None
    return node.mismatch(source, "an input", f"{sizes[0]} by {sizes[1]} for an output of {image[0]} by {image[1]}")

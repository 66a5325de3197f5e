"""Reshapes around an operator, so that it works on as many axes as its kernel takes."""

from __future__ import annotations

from itertools import groupby

from tflite_gate.rewrite.forms import merged, require
from tflite_gate.rewrite.forms.detours import detour
from tflite_gate.rewrite.forms.formulas import requantized
from tflite_gate.targets.kernels.node import integers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Sequence

    from tflite_gate.model.graph import Tensor
    from tflite_gate.rewrite.forms import Form

_RANK = 4  # that of an image, which every kernel was first written for
_ELEMENTWISE = (
    "ABS ADD ATAN2 BITWISE_XOR CEIL COS DEQUANTIZE DIV ELU EQUAL EXP FLOOR FLOOR_DIV FLOOR_MOD GELU GREATER "
    "GREATER_EQUAL HARD_SWISH LEAKY_RELU LESS LESS_EQUAL LOG LOGICAL_AND LOGICAL_NOT LOGICAL_OR LOGISTIC MAXIMUM "
    "MINIMUM MUL NEG NOT_EQUAL POW PRELU QUANTIZE RELU RELU6 RELU_N1_TO_1 RIGHT_SHIFT ROUND RSQRT SELECT_V2 SIN SQRT "
    "SQUARE SQUARED_DIFFERENCE SUB TANH"
)


class _Axes:
    """Groups of axes, of which each becomes one axis. Empty groups in front bring their number up to `_RANK`."""

    def __init__(self, roles: dict[int, object]) -> None:
        """Neighbours with the same role are merged, and an axis with none must have size 1."""
        groups = [list(axes) for _, axes in groupby(roles, roles.__getitem__)]
        self.groups: list[list[int]] = [*[[]] * (_RANK - len(groups)), *groups]

    @classmethod
    def around(cls, sizes: Sequence[int], alone: Collection[int]) -> _Axes:
        """Merges all but the axes that must stay alone."""
        return cls({n: n if n in alone else "idle" for n, size in enumerate(sizes) if n in alone or size != 1})

    def of(self, sizes: Sequence[int]) -> list[int]:
        return [merged(sizes[axis] for axis in group) for group in self.groups]

    def place(self, axis: int) -> int:
        return [axis in group for group in self.groups].index(True)

    def reshape(self, form: Form, tensor: Tensor) -> Tensor:
        return form.reshape(tensor, self.of(form.sizes(tensor)))

    def result(self, form: Form) -> Tensor:
        return form.like(form.output, self.of(form.sizes(form.output)))


def _axes(tensor: Tensor, axes: Iterable[int]) -> list[int]:
    return [range(len(tensor.shape))[axis] for axis in axes]


def _values(tensor: Tensor) -> Sequence[int]:
    require(values := integers(tensor))
    return values


def _broadcast(form: Form, own_axes: int = 0) -> Tensor:
    """Merges the axes along which the operands are repeated alike, but for the last `own_axes`."""
    rank = len(form.output.shape)
    shapes = [[1] * (rank - len(it.shape)) + form.sizes(it) for it in form.inputs]
    roles: dict[int, object] = {}
    for axis, sizes in enumerate(zip(*shapes, strict=True)):
        if axis >= rank - own_axes or len(set(sizes) - {1}) > 1:
            roles[axis] = axis
        elif set(sizes) != {1}:
            roles[axis] = [size == 1 for size in sizes]
    axes = _Axes(roles)
    operands = [form.reshape(it, axes.of(sizes)) for it, sizes in zip(form.inputs, shapes, strict=True)]
    return form.again(operands, axes.result(form))


def _along_last_axis(form: Form) -> Tensor:
    (source,) = form.inputs
    axes = _Axes.around(form.sizes(source), _axes(source, [-1]))
    return form.again([axes.reshape(form, source)], axes.result(form))


def _concatenation(form: Form) -> Tensor:
    (axis,) = _axes(form.output, [form.options["axis"]])
    axes = _Axes.around(form.sizes(form.output), [axis])
    return form.again([axes.reshape(form, it) for it in form.inputs], axes.result(form), axis=axes.place(axis))


def _along_given_axes(form: Form) -> Tensor:
    source, given = form.inputs
    axes = _Axes.around(form.sizes(source), busy := _axes(source, _values(given)))
    moved = form.integers([axes.place(it) for it in busy], *given.shape)
    moved.shape = moved.shape_signature = given.shape
    return form.again([axes.reshape(form, source), moved], axes.result(form))


def _reduction(form: Form) -> Tensor:
    source, given = form.inputs
    sizes, reduced = form.sizes(source), _axes(source, _values(given))
    axes = _Axes({n: n in reduced for n, size in enumerate(sizes) if n in reduced or size != 1})
    result = form.like(form.output, axes.of([1 if n in reduced else size for n, size in enumerate(sizes)]))
    moved = form.integers(sorted({axes.place(it) for it in reduced}))
    return form.again([axes.reshape(form, source), moved], result, keep_dims=True)


def _pad(form: Form) -> Tensor:
    source, paddings, *value = form.inputs
    widths = _values(paddings)
    padded = {n: pair for n, pair in enumerate(zip(widths[::2], widths[1::2], strict=True)) if any(pair)}
    axes = _Axes.around(form.sizes(source), padded)
    moved = {axes.place(axis): pair for axis, pair in padded.items()}
    rank = len(axes.groups)
    paddings = form.integers([width for n in range(rank) for width in moved.get(n, (0, 0))], rank, 2)
    return form.again([axes.reshape(form, source), paddings, *value], axes.result(form))


def _transpose(form: Form) -> Tensor:
    source, given = form.inputs
    sizes = form.sizes(source)
    order = [axis for axis in _axes(source, _values(given)) if sizes[axis] != 1]
    # Axes that stay neighbours move by the same number of places.
    axes = _Axes({axis: order.index(axis) - n for n, axis in enumerate(sorted(order))})
    leading = [n for n, group in enumerate(axes.groups) if not group]
    return form.transpose(axes.reshape(form, source), [*leading, *dict.fromkeys(map(axes.place, order))])


def _sliced(form: Form, source: Tensor, ranges: dict[int, range]) -> Tensor:
    """Slices a tensor of any rank. The result has merged axes."""
    axes = _Axes.around(form.sizes(source), ranges)
    return form.slice(axes.reshape(form, source), {axes.place(axis): it for axis, it in ranges.items()})


def _slice(form: Form) -> Tensor:
    source, begins, lengths = form.inputs
    ranges = {}
    for axis, (size, begin, length) in enumerate(zip(source.shape, _values(begins), _values(lengths), strict=True)):
        if (begin, length) != (0, -1) and (length != size or form.sizes(source)[axis] < 0):
            ranges[axis] = range(begin, size if length < 0 else begin + length)
    return _sliced(form, source, ranges)


def _strided_slice(form: Form) -> Tensor:
    source, *bounds = form.inputs
    require(not any(map(form.options.get, ("ellipsis_mask", "new_axis_mask", "offset"))))
    ranges = {}
    for axis, (begin, end, stride) in enumerate(zip(*map(_values, bounds), strict=True)):
        from_start, to_end, is_shrunk = (
            form.options[f"{it}_mask"] >> axis & 1 for it in ("begin", "end", "shrink_axis")
        )
        whole = range(source.shape[axis])
        taken = whole[None if from_start else begin : None if to_end else end : stride]
        if is_shrunk:
            taken = whole[0 if from_start else begin :][:1]
        if taken != whole or (form.sizes(source)[axis] < 0 and (is_shrunk or not to_end or stride != 1)):
            ranges[axis] = taken
    return _sliced(form, source, ranges)


_DRAFTS = {
    name: draft
    for names, draft in (
        (_ELEMENTWISE, _broadcast),
        ("BATCH_MATMUL", lambda form: _broadcast(form, own_axes=2)),
        ("L2_NORMALIZATION LOG_SOFTMAX SOFTMAX", _along_last_axis),
        ("CONCATENATION", _concatenation),
        ("CUMSUM REVERSE_V2", _along_given_axes),
        ("MEAN REDUCE_MAX REDUCE_MIN SUM", _reduction),
        ("MIRROR_PAD PAD PADV2", _pad),
        ("TRANSPOSE", _transpose),
        ("SLICE", _slice),
        ("STRIDED_SLICE", _strided_slice),
    )
    for name in names.split()
}


def _idle(form: Form) -> Tensor:
    source, output = form.inputs[0], form.output
    require((source.shape, source.scale, source.zero_point) == (output.shape, output.scale, output.zero_point))
    return source


def _as_reshape(form: Form) -> Tensor:
    source, *axis = form.inputs
    require(form.name in ("EXPAND_DIMS", "SQUEEZE") and all(it.is_constant for it in axis))
    return source  # the form puts it in the output's shape


def _parts_as_slices(form: Form) -> list[Tensor]:
    require(form.name in ("SPLIT", "SPLIT_V", "UNPACK"))
    source = form.inputs[form.name == "SPLIT"]
    given = [form.options["axis"]] if form.name == "UNPACK" else _values(form.inputs[0 if form.name == "SPLIT" else 2])
    (axis,) = _axes(source, given)
    if len(source.shape) > _RANK:
        axes = _Axes.around(form.sizes(source), [axis])
        whole, moved = axes.reshape(form, source), axes.place(axis)
    else:
        whole, moved = source, axis
    parts, start = [], 0
    for output in form.outputs:
        length = 1 if form.name == "UNPACK" else output.shape[axis]
        parts.append(requantized(form, form.slice(whole, {moved: range(start, start := start + length)}), output))
    return parts


PASSES = (
    detour(
        "merge-axes",
        "reshape around an operator whose kernel fails on its rank",
        "shapes.rank shapes.elementwise_rank shapes.scalar_rank shapes.broadcast_rank shapes.interleaved_rank "
        "shapes.fifth_dimension libraries.operand_as_scalar networks.repeated_axis weights.nested_batches "
        "weights.unmerged_batches gpu.batched_constant gpu.padded_batch gpu.unusual_cumsum gpu.vector_softmax",
        lambda form: _DRAFTS[form.name](form),
    ),
    detour(
        "idle-operator",
        "replace a transposition or reduction that changes nothing with RESHAPE",
        "libraries.unmoved_matrix networks.no_axes",
        _idle,
    ),
    detour(
        "squeeze",
        "replace SQUEEZE or EXPAND_DIMS with RESHAPE",
        "gpu.fallback shapes.rank",
        _as_reshape,
        "op-unsupported",
        "kernel-type",
    ),
    detour(
        "split-as-slices",
        "take the parts of a SPLIT or UNPACK with slices",
        "gpu.mixed_parts networks.unread_output shapes.rank scales.other_scale scales.nearly_same_scale "
        "scales.other_zero_point",
        _parts_as_slices,
    ),
)

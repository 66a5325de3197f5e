"""One-operator models for the accelerator: the kernel probe's recipes, varied in all that the GPU may care about."""

from dataclasses import replace
from itertools import product

import numpy as np

from probe_gpu.networks import networks
from probe_kernels.case import Operand, case, constant, data, weights
from probe_kernels.recipes import RECIPES
from support.builder import schema
from tflite_gate.model.graph import OperatorCode
from tflite_gate.targets.kernels.types import is_usual
from tflite_gate.targets.operators import registered_versions
from tflite_gate.targets.releases import current_release

# No two sizes are equal, so that a mix-up of axes shows. The recipes split and join a first axis of 2.
SIZES = (2, 3, 5, 6, 4)
# Values of both signs, and enough of them that no row repeats another.
VALUES = (12, -3, 17, 8, -22, 5, 14, -9, 1, 20, -16)
TYPES = ("float32", "int8", "uint8", "int16", "int32", "int64", "bool")
WEIGHT_TYPES = ("float32", "int8", "uint8", "int4")
BROADCASTS = (
    ((1, 3, 5, 6), ()), ((1, 3, 5, 6), (1,)), ((1, 3, 5, 6), (6,)), ((1, 3, 5, 6), (5, 6)), ((1, 3, 5, 6), (3, 5, 6)),
    ((1, 3, 5, 6), (1, 1, 1, 6)), ((1, 3, 5, 6), (1, 3, 5, 1)), ((2, 3, 5, 6), (1, 3, 5, 6)), ((1, 5, 6), (6,)),
    ((1, 5, 6), (5, 6)), ((1, 5, 6), (1, 5, 1)), ((2, 5, 6), (5, 6)), ((5, 6), ()), ((5, 6), (6,)), ((5, 6), (5, 1)),
    ((6,), ()), ((6,), (1,)), ((5, 6), (5, 6)), ((5, 6), (1, 6)), ((2, 5, 6), (2, 5, 6)), ((2, 5, 6), (2, 1, 1)),
    ((2, 5, 6), (1, 5, 6)), ((1, 5, 6), (5, 1)), ((2, 3, 5, 6), (3, 5, 6)),
)  # fmt: skip
# The CPU's kernels ignore scales, and the converter gives them none.
_UNSCALED = ("CAST", "FLOOR_DIV", "FLOOR_MOD", "NEG", "RIGHT_SHIFT", "BITWISE_XOR")
OPTIONS = {
    "beta": (0.5,), "mode": (1,), "alignCorners": (True,), "halfPixelCenters": (True,), "keepNumDims": (True,),
    "adjX": (True,), "adjY": (True,), "exclusive": (True,), "reverse": (True,), "approximate": (True,),
    "dilationWFactor": (2,), "fusedActivationFunction": (1, 3),
}  # fmt: skip


def typed(recipe, kind, rank=4, **changes):
    if recipe.name == "BATCH_MATMUL" and kind[:2] == ("float32", "int8"):
        rank = min(rank, 3)  # with a second batch dimension, it is the CPU that computes wrong values
    if recipe.ranks:
        recipe = replace(recipe, make=lambda _, make=recipe.make: make(SIZES[:rank]))
    if recipe.name in _UNSCALED:
        changes = {"quantized": ()} | changes
    made = recipe.typed(kind, **changes)
    if recipe.name == "ONE_HOT":
        return with_input(made, 0, made.inputs[0].but(constant=False))
    if recipe.name == "DYNAMIC_UPDATE_SLICE":
        return with_input(made, 2, made.inputs[2].but(constant=False))
    return made


def kinds(recipe):
    """Lists the usual combinations of types, float32 first."""
    roles = recipe.layout.major_roles
    if recipe.kinds or not roles:
        return recipe.all_kinds()
    found = product(*((*WEIGHT_TYPES, "int16") if role == "W" else TYPES for role in roles))
    converts = recipe.name in ("CAST", "QUANTIZE")
    return [kind for kind in found if converts or is_usual(recipe.name, dict(zip(roles, kind, strict=True)))]


def with_input(made, position, operand):
    return replace(made, inputs=(*made.inputs[:position], operand, *made.inputs[position + 1 :]))


def variations(recipe, kind, is_first):
    """Varies a kind that the GPU takes. What does not depend on the types is tried on the first kind alone."""
    usual = typed(recipe, kind)
    signed = usual.with_operands(
        [it.but(values=VALUES) if it and it.values == Operand.values else it for it in usual.operands]
    )
    if recipe.name not in ("LOG", "SQRT", "RSQRT", "POW"):
        yield "signed", signed
    if usual.outputs[0].scales and (kind[0] == "int16" or "rescaled" not in recipe.conditions):
        yield (
            "rescaled",
            replace(
                usual, outputs=tuple(it.but(scales=(it.scales[0] * 2,)) if it.scales else it for it in usual.outputs)
            ),
        )
    # The converter folds an operator that has only constants.
    may_fix = sum(not operand.constant for operand in usual.inputs if operand) > 1
    for n, operand in enumerate(usual.inputs):
        if operand and (is_first if operand.constant else may_fix):
            flipped = operand.but(constant=not operand.constant)
            yield f"input {n} {'constant' if flipped.constant else 'computed'}", with_input(usual, n, flipped)
    if recipe.layout.major_roles and len(usual.inputs) == 2 and usual.inputs[0].shape == usual.inputs[1].shape:
        yield "scalar constant", with_input(usual, 1, usual.inputs[1].but(shape=(), constant=True))
    if "stride_w" in usual.options and recipe.name != "TRANSPOSE_CONV":
        yield from _windows(signed)
    if not is_first:
        return
    for rank in (rank for rank in (0, 1, 2, 3, 5) if rank in recipe.ranks):
        yield f"rank {rank}", typed(recipe, kind, rank)
    for role in {"i", "j"}.intersection(recipe.layout.leaders):
        yield f"{role} int64", typed(recipe, kind, **{role: "int64"})
    for version in registered_versions(current_release(), OperatorCode(recipe.name, 0, 1, is_custom=False))[1:]:
        yield f"version {version}", replace(usual, version=version)
    for option, values in OPTIONS.items():
        if usual.table and hasattr(getattr(schema, f"{usual.table}OptionsT")(), option):
            yield from ((f"{option} {value}", signed.with_options(**{option: value})) for value in values)
    if recipe.name in ("ADD", "SUB", "GREATER", "PRELU"):
        yield from _broadcasts(usual)
    for label, made in _own_cases(recipe.name):
        yield label, replace(made, name=recipe.name)


def _windows(usual):
    rest = usual.inputs[1:]
    for window, stride, is_per_channel in product((1, 3), (1, 2), (False, True)):
        made = usual.with_options(stride_w=stride, stride_h=stride)
        if rest:
            stored = rest[0].but(shape=(rest[0].shape[0], window, window, 4))
            if is_per_channel and stored.scales:
                axis = 3 * (usual.name == "DEPTHWISE_CONV_2D")
                stored = stored.but(scales=stored.scales[:1] * 4, zero_points=(0,) * 4, dimension=axis)
            made = with_input(made, 1, stored)
        else:
            made = made.with_options(filter_width=window, filter_height=window)
        if not is_per_channel or (rest and rest[0].scales):
            result = made.outputs[0].but(shape=(1, 4 // stride, 4 // stride, 4))
            yield f"window {window} stride {stride}{' per channel' * is_per_channel}", replace(made, outputs=(result,))


def _broadcasts(usual):
    (x, y), (result,) = usual.inputs, usual.outputs
    for (large, small), is_constant in product(BROADCASTS, (False, True)):
        operands = [x.but(shape=large), y.but(shape=small, constant=is_constant, values=VALUES)]
        label = f"{list(large)} with {'constant ' * is_constant}{list(small)}"
        yield label, usual.with_operands([*operands, result.but(shape=large)])
        if usual.name == "SUB" and is_constant:
            yield f"{label} swapped", usual.with_operands([*reversed(operands), result.but(shape=large)])


def integers(values):
    return constant(values, type="int32")


def _own_cases(name):
    if name in _ALONG_AN_AXIS:
        for rank, batch in product(range(1, 5), (1, 2)):
            shape = (batch, *SIZES[1:rank])
            for axis in range(rank + (name == "PACK")):
                yield f"{list(shape)} axis {axis}", _ALONG_AN_AXIS[name](data(*shape, values=VALUES), axis)
    yield from _SPECIAL.get(name, {}).items()


def _sized(source, axis, *sizes):
    """Returns an operand like `source`, with these sizes in place of one axis."""
    return data(*source.shape[:axis], *sizes, *source.shape[axis + 1 :])


def _one_hot(source, axis, value, otherwise=0):
    return [value if n == axis else otherwise for n in range(len(source.shape))]


def _pack(x, axis):
    result = data(*x.shape[:axis], 2, *x.shape[axis:])
    return case([x, data(*x.shape)], [result], "Pack", values_count=2, axis=axis)


def _pad(x, axis):
    return case([x, integers(_one_hot(x, axis, [1, 2], [0, 0]))], [_sized(x, axis, x.shape[axis] + 3)])


def _strided(x, begin, end, strides, result, **masks):
    return case([x, integers(begin), integers(end), integers(strides)], [result], "StridedSlice", **masks)


def _last_slice(x, axis):
    return _strided(x, _one_hot(x, axis, -1), x.shape, [1] * len(x.shape), _sized(x, axis, 1))


def _reduce(x, axis):
    return case([x, integers([axis])], [_sized(x, axis)], "Reducer")


def _roll(x, axis):
    order = [*(n for n in range(len(x.shape)) if n != axis), axis]
    return case([x, integers(order)], [data(*(x.shape[n] for n in order))])


_ALONG_AN_AXIS = {
    "ARG_MAX": lambda x, axis: case(
        [x, integers(axis)], [_sized(x, axis).but(type="int32")], "ArgMax", output_type=schema.TensorType.INT32
    ),
    "CONCATENATION": lambda x, axis: case(
        [x, _sized(x, axis, 3)], [_sized(x, axis, x.shape[axis] + 3)], "Concatenation", axis=axis
    ),
    "CUMSUM": lambda x, axis: case([x, integers(axis)], [x], "Cumsum"),
    "GATHER": lambda x, axis: case([x, integers([x.shape[axis] - 1, 0])], [_sized(x, axis, 2)], "Gather", axis=axis),
    "MEAN": _reduce,
    "PACK": _pack,
    "PAD": _pad,
    "REDUCE_MAX": _reduce,
    "REVERSE_V2": lambda x, axis: case([x, integers([axis])], [x]),
    "SPLIT": lambda x, axis: case(
        [integers(axis), x], [_sized(x, axis, 1)] * x.shape[axis], "Split", num_splits=x.shape[axis]
    ),
    "STRIDED_SLICE": _last_slice,
    "TRANSPOSE": _roll,
    "UNPACK": lambda x, axis: case([x], [_sized(x, axis)] * x.shape[axis], "Unpack", num=x.shape[axis], axis=axis),
}


def _depthwise(channels, multiplier, window, stated=None):
    depth = channels * multiplier
    inputs = [data(1, 4, 4, channels), weights(1, window, window, depth).but(values=VALUES), weights(depth)]
    settings = {"depth_multiplier": multiplier if stated is None else stated, "stride_w": 1, "stride_h": 1}
    return case(inputs, [data(1, 4, 4, depth)], "DepthwiseConv2D", **settings)


def _dense(source, result, **settings):
    return case([data(*source), weights(4, 6), weights(4)], [data(*result)], "FullyConnected", **settings)


_ROWS, _IMAGE = data(1, 3, 6, values=VALUES), data(1, 3, 5, 6, values=VALUES)
_ROW_SCALED = weights(4, 32, type="int8", scales=(0.5, 1, 2, 4), zero_points=(0,) * 4)
_SPECIAL = {
    "ADD_N": {"three inputs": case([_ROWS] * 3, [_ROWS])},
    "BATCH_MATMUL": {
        f"{list(x)} by {'constant ' * fixed}{list(y)}": case(
            [data(*x), data(*y, constant=fixed, values=VALUES)], [data(*x[:-1], y[-1])], "BatchMatMul"
        )
        for x, y in (((1, 3, 6), (6, 5)), ((1, 3, 6), (1, 6, 5)), ((2, 3, 6), (6, 5)), ((1, 2, 3, 6), (1, 2, 6, 5)))
        for fixed in (False, True)
    },
    "CONV_2D": {
        f"{groups} groups": case(
            [data(1, 4, 4, 8), weights(8, 2, 2, 8 // groups), weights(8)], [data(1, 4, 4, 8)], "Conv2D",
            stride_w=1, stride_h=1,
        )
        for groups in (2, 4)
    },
    "DEPTHWISE_CONV_2D": {
        **{"{} channels times {}, window {}".format(*it): _depthwise(*it) for it in product((1, 3), (2, 8), (1, 3))},
        "multiplier not stated": _depthwise(4, 1, 3, stated=0),
    },
    "CAST": {"scaled": case([data(1, 6, type="uint8", scales=(0.5,), zero_points=(3,))], [data(1, 6)])},
    "EMBEDDING_LOOKUP": {
        "a scale for each row": case([data(2, values=(1, 3), type="int32"), _ROW_SCALED], [data(2, 32)]),
    },
    "REVERSE_V2": {f"{n} channels": case([data(1, 3, n), integers([2])], [data(1, 3, n)]) for n in (4, 8, 9)},
    "SOFTMAX": {f"{n} channels": case([data(2, n)], [data(2, n)], "Softmax", beta=1.0) for n in (1, 7, 40)},
    "TOPK_V2": {
        f"{k} of {list(shape)}": case(
            [data(*shape, values=tuple(range(7, 300, 7)) + VALUES), integers(k)],
            [data(*shape[:-1], k), data(*shape[:-1], k, type="int32")],
        )
        for shape in ((8,), (1, 6), (1, 8), (1, 10), (1, 40), (2, 8), (1, 3, 8))
        for k in (1, 3)
    },
    "TRANSPOSE_CONV": {
        "negative sums, RELU": case(
            [integers([1, 3, 5, 4]), weights(4, 2, 2, 6), _IMAGE], [data(1, 3, 5, 4)], "TransposeConv",
            stride_w=1, stride_h=1, fused_activation_function=1,
        ),
    },
    "FULLY_CONNECTED": {
        "flattened to whole vectors": case([data(1, 2, 4), weights(4, 8), weights(4)], [data(1, 4)], "FullyConnected"),
        "rows": _dense((1, 3, 6), (3, 4)),
        "kept rows": _dense((1, 3, 6), (1, 3, 4), keep_num_dims=True),
        "flattened": _dense((1, 2, 3), (1, 4)),
        "flattened image": _dense((1, 1, 3, 2), (1, 4)),
        "vector": _dense((6,), (1, 4)),
    },
    "GATHER": {
        f"indices {list(shape)}{' computed' * computed}": case(
            [data(5, 6, constant=computed), Operand(shape, (1, 4, 0), not computed, "int32")],
            [data(*shape, 6)], "Gather",
        )
        for shape in ((), (3,), (1, 3), (2, 3))
        for computed in (False, True)
    },
    "ONE_HOT": {
        f"indices {list(shape)}": case(
            [Operand(shape, (1, 2, 0), type="int32"), integers(3), constant(1), constant(0)], [data(*shape, 3)],
            "OneHot", axis=-1,
        )
        for shape in ((), (1,), (4,), (1, 1), (1, 4), (2, 4), (1, 2, 4))
    },
    "SELECT_V2": {
        f"{list(condition)} picks from {list(branch)}": case(
            [data(*condition, values=(1, 0, 0), type="bool"), _ROWS, data(*branch, constant=True)], [_ROWS]
        )
        for condition, branch in (((1, 3, 6), ()), ((1, 3, 6), (6,)), ((1, 3, 1), (1, 3, 6)), ((6,), (1, 3, 6)))
    },
    "STRIDED_SLICE": {
        "backwards": _strided(_ROWS, [0, 2, 0], [1, 0, 6], [1, -1, 1], data(1, 2, 6)),
        "every other": _strided(_IMAGE, [0, 0, 1, 0], [1, 3, 5, 6], [1, 1, 2, 2], data(1, 3, 2, 3)),
        "masked": _strided(_ROWS, [0, 1, 0], [0, 0, 0], [1, 1, 1], data(1, 2, 6), begin_mask=5, end_mask=7),
        "past the end": _strided(_ROWS, [0, 1, 0], [1, 9, 6], [1, 1, 1], data(1, 2, 6)),
        "shrunk": _strided(_ROWS, [0, 1, 0], [1, 2, 6], [1, 1, 1], data(1, 6), shrink_axis_mask=2),
        "ellipsis": _strided(_ROWS, [0, 0], [0, 2], [1, 1], data(1, 3, 2), ellipsis_mask=1),
        "new axis": _strided(_ROWS, [0, 0, 0], [1, 0, 3], [1, 1, 1], data(1, 1, 3, 6), new_axis_mask=2),
    },
}  # fmt: skip


def explore(verdict_of, operators=RECIPES):
    """Returns each case's verdict, by a name that starts with its operator.

    `verdict_of(name, content, arrays)` gives it, or None for a case that the CPU cannot run, which is left out.
    """
    verdicts = {}

    def ask(name, made):
        content, feeds = made.build(slack=False)
        arrays = [np.frombuffer(values, type).reshape(shape) for type, shape, values in feeds]
        verdicts[name] = verdict_of(name, content, arrays)
        return verdicts[name]

    for recipe in (RECIPES[name] for name in operators):
        found = {kind: ask(f"{recipe.name} {'/'.join(kind)}", typed(recipe, kind)) for kind in kinds(recipe)}
        taken = [
            kind for kind, verdict in found.items() if verdict not in (None, "cpu", "refuses") and "uint8" not in kind
        ]
        for n, kind in enumerate(taken[:1] if recipe.name == "CAST" else taken):
            for label, made in variations(recipe, kind, is_first=n == 0):
                ask(f"{recipe.name} {'/'.join(kind)} {label}", made)
    for name, model in networks():
        if name.split()[0] in operators:
            shapes = (model.main.raw.tensors[index].shape for index in model.main.raw.inputs)
            verdicts[name] = verdict_of(name, model.build(), [np.resize(np.float32(VALUES), it) for it in shapes])
    return {name: verdict for name, verdict in verdicts.items() if verdict}

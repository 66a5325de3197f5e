"""Variations in quantization parameters."""

from dataclasses import replace

import numpy as np

from probe_kernels.case import FED_TYPES, PACKED_VALUES
from probe_kernels.recipe import SCALE
from probe_kernels.variations.options import RELU, RELU6
from probe_kernels.variations.subject import vary
from tflite_gate.model.graph import INTEGER_RANGES

NONE = {"scales": (), "zero_points": ()}


def _is_quantized(subject):
    return bool(subject.input and subject.input.scales and subject.output.scales)


def quantization(subject):
    majors = [it for it, slot in subject.named() if slot.role.isupper()]
    if any(it.scales for it in majors):
        yield vary("scales.unquantized", subject.change_all(lambda _, slot: slot.role.isupper(), **NONE))
    elif majors and all(it.type in ("int8", "uint8", "int16", "int32") for it in majors):
        case = subject.change_all(lambda _, slot: slot.role.isupper(), scales=(SCALE,), zero_points=(0,))
        yield vary("scales.quantized", case)


def plain_integers(subject):
    """Where the input and the output share a scale, the integers come out the same without one."""
    if subject.input.scales:
        yield vary("scales.unquantized", subject.change_all(lambda _, slot: slot.role == "T", **NONE), expect="stays")


def missing_scales(subject):
    """Removes the scale of one operand at a time, also the bias's, since a kernel may refuse for that alone."""
    scaled = [slot.name for it, slot in subject.named() if slot.role.isupper() and it.scales]
    starts = [subject.case]
    if subject["bias"] and subject["bias"].scales:
        starts.append(subject.change("bias", scales=(1e-9,)))
    for name in dict.fromkeys(scaled) if len(scaled) > 1 else ():
        bare = [subject.change(name, it, **NONE) for it in starts]
        if len(starts) > 1:
            bare.append(replace(bare[0], inputs=bare[0].inputs[: subject.recipe.layout.slots["bias"].position]))
        yield vary("scales.no_scale", *bare, argument=name, expect="stays")


def zero_points(subject):
    def is_int16(operand, slot):
        return operand.type == "int16" and operand.scales and slot.role.isupper()

    for name in dict.fromkeys(slot.name for operand, slot in subject.named() if is_int16(operand, slot)):
        if subject[name].zero_points == (0,):
            cases = subject.change(name, zero_points=(3,)), subject.change_all(is_int16, zero_points=(3,))
            yield vary("scales.zero_point", *cases, argument=name)


def rescaled(subject):
    """Gives an input other parameters than the output. Changing either must matter, or the kernel compares others."""
    if not _is_quantized(subject):
        return
    for name in dict.fromkeys(slot.name for _, slot in subject.named() if slot.role == "T" and not slot.is_output):
        for condition, expect, change in (
            ("other_scale", "changes", {"scales": (SCALE * 3,)}),
            ("nearly_same_scale", "", {"scales": (SCALE + 5e-7,)}),
            ("other_zero_point", "changes", {"zero_points": (INTEGER_RANGES[subject.output.type][1] // 2 + 1,)}),
        ):
            if "zero_points" in change and subject.output.type == "int16":  # which has none
                continue
            cases = subject.change(name, **change), subject.change_output(**change)
            yield vary(f"scales.{condition}", *cases, argument=name, expect=expect)


def unequal_scales(subject):
    if _is_quantized(subject):
        yield vary("scales.unequal_inputs", subject.change("inputs", scales=(SCALE * 3,)), expect="changes")


def fixed_output(subject):
    if _is_quantized(subject):
        (scale,), (zero_point,) = subject.output.scales, subject.output.zero_points
        yield vary("scales.output_scale", subject.change_output(scales=(scale * 4,)), expect="changes")
        yield vary("scales.nearly_output_scale", subject.change_output(scales=(scale * 1.0005,)))
        moved = zero_point + (64 if zero_point <= 0 else -64)
        yield vary("scales.output_zero_point", subject.change_output(zero_points=(moved,)), expect="changes")


def softmax_multiplier(subject):
    if _is_quantized(subject):
        yield vary("scales.softmax_multiplier", subject.change("input", scales=(0.9 * 2**-26,)))


def sum_multiplier(subject):
    if _is_quantized(subject):
        shift = 15 if subject.output.type == "int16" else 20
        limit = 2 * SCALE / 2**shift
        if subject.recipe.name == "SQUARED_DIFFERENCE":
            limit = (2 * SCALE) ** 2 / 2 ** (0 if shift == 15 else 14)
        yield vary("scales.sum_multiplier", subject.change_output(scales=(0.9 * limit,)))


def power_of_two(subject):
    if _is_quantized(subject) and subject.output.type == "int16":
        even = subject.change_all(lambda *_: True, scales=(2**-4,))
        cases = (subject.change_output(even, scales=(scale,)) for scale in (2**-5, 2**-3))
        yield vary("scales.power_of_two", *cases)


def hard_swish_multiplier(subject):
    if _is_quantized(subject):
        yield vary("scales.hard_swish_multiplier", subject.change_output(scales=(0.9 * SCALE / 128,)))


def large_scale(subject):
    if subject.input.scales:
        yield vary("scales.large_scale", *(subject.change(name, scales=(1.5,)) for name in "xy"))
        yield vary("scales.unit_scale", *(subject.change(name, scales=(1.0,)) for name in "xy"))


def activation_range(subject):
    if _is_quantized(subject):
        tiny = subject.change_all(lambda _, slot: slot.role.isupper(), scales=(1e-9,))
        tiny = subject.change("bias", tiny, scales=(1e-18,)) if subject["bias"] else tiny
        yield vary("scales.activation_range", tiny.with_options(fused_activation_function=RELU6))
        bare = subject.change_output(**NONE)
        yield vary(
            "scales.unscaled_activation", *(bare.with_options(fused_activation_function=it) for it in (RELU, RELU6))
        )


def per_channel(subject):
    """Keeps the real weights and bias, but stores every other channel at half the scale."""
    stored = subject["weights"]
    dimension = 3 if subject.recipe.name == "DEPTHWISE_CONV_2D" else 0
    factors = np.resize([1, 2], stored.shape[dimension])
    if stored.type in ("int4", "uint4", "int2"):  # packed values are not ours to choose
        factors, values = np.ones_like(factors), stored.values
    else:
        spread = factors.reshape([-1 if n == dimension else 1 for n in range(len(stored.shape))])
        values = tuple((stored.array() * spread).ravel().tolist())
    zeros = (0,) * len(factors)
    scales = tuple((SCALE / factors).tolist())
    case = subject.change("weights", values=values, scales=scales, zero_points=zeros, dimension=dimension)
    if subject["bias"] and subject["bias"].scales:
        values = tuple((subject["bias"].array() * factors).tolist())
        case = subject.change("bias", case, values=values, scales=tuple(SCALE * it for it in scales), zero_points=zeros)
    return case


def weights(subject):
    if len(subject["weights"].scales) != 1:
        return
    case = per_channel(subject)
    yield vary("scales.per_channel", case, argument="weights", expect="stays")
    if subject["weights"].type == "int8":
        yield vary("scales.weight_zero_point", subject.change("weights", zero_points=(-9,)), expect="changes")
        yield vary(
            "scales.channel_zero_point", subject.change("weights", case, zero_points=(-9,) * 4), expect="changes"
        )


def per_channel_activation(subject):
    name = "input" if subject.recipe.name == "DEQUANTIZE" else "output"
    if subject[name].scales:
        case = subject.change(name, scales=(SCALE,) * 2, zero_points=(0,) * 2)
        if name == "input" and subject.input.type in FED_TYPES:
            values = subject.input.array() * np.reshape([1, 2], (2, 1, 1, 1))
            case = subject.change(name, case, scales=(SCALE, SCALE / 2), values=tuple(values.ravel().tolist()))
        yield vary("scales.per_channel", case, argument=name, expect="stays")


def bias(subject):
    yield vary("shapes.bias_length", subject.change("bias", shape=(5,)))
    if _is_quantized(subject) and subject["bias"].scales:
        yield vary("scales.bias_scale", subject.change("bias", scales=(SCALE * SCALE + 0.03 * SCALE,)))
        yield vary("scales.zero_point", subject.change("bias", zero_points=(3,)), argument="bias")


def misread(subject):
    """A float kernel that runs on a quantized operand must compute what it does on the numbers that it stands for."""
    if subject.input.type == "float32":
        # PRELU uses its alpha only below 0.
        case = subject.change("x", values=(-12, 3, -17)) if subject["alpha"] else subject.case
        plain = case.with_operands([_dequantized(it) if it and it.scales else it for it in case.operands])
        for slot in subject.recipe.layout.leaders.values():
            if slot.role.isupper() and subject[slot.name].scales:
                yield vary("types.misread", case, argument=slot.name, expect="stays", usual=plain)


def _dequantized(operand):
    values = tuple(it * operand.scales[0] for it in PACKED_VALUES.get(operand.type, operand.values))
    return operand.but(type="float32", values=values, **NONE)

"""Ways to vary a sound case. Each triggers one condition in `tflite_gate.targets.kernels`."""

from probe_kernels.variations import bounds, operands, options, scales, shapes
from probe_kernels.variations.subject import Subject

_OWN = {
    name: member
    for module in (bounds, options, scales, shapes)
    for name, member in vars(module).items()
    if getattr(member, "__module__", "") == module.__name__
}
_COMMON = (
    operands.count, operands.non_constant, operands.mixed_types, operands.storage,
    shapes.ranks, shapes.scalars, scales.quantization, scales.missing_scales, scales.zero_points,
)  # fmt: skip


def variations(recipe, kind, quantized):
    subject = Subject(recipe, kind, quantized)
    for vary in (*_COMMON, *(_OWN[name] for name in recipe.conditions.split())):
        yield from vary(subject)

"""How to make a sound case of one operator, for any choice of types."""

from dataclasses import dataclass, replace
from itertools import product

from tflite_gate.model.graph import TYPE_BITS
from tflite_gate.targets.kernels.node import Layout
from tflite_gate.targets.kernels.scales import fixed_output

ALL_TYPES = (*TYPE_BITS, "string")
QUANTIZED_TYPES = ("int8", "uint8", "int16", "int4", "uint4", "int2")
COMPUTE_TYPES = ("float32", "float16", "int8", "uint8", "int16", "int32")
WEIGHT_TYPES = ("float32", "float16", *QUANTIZED_TYPES)
# The types tried in each minor role, the usual one first.
MINOR_TYPES = {
    "i": ("int32", "int64", "int16", "int8", "uint8", "float32"),
    "c": ("bool", "int32", "float32"),
    "f": ("float32", "int32", "int8"),
    "b": ("float32", "int32", "int64", "int16", "int8", "float16"),
    "l": ("int64", "int32"),
    "z": ("complex64", "float32", "complex128"),
}
MINOR_TYPES |= {"j": MINOR_TYPES["i"], "k": MINOR_TYPES["i"]}
SCALE = 0.05

RECIPES = {}


@dataclass(frozen=True)
class Recipe:
    """`make` takes a shape if the operator has `ranks`. `conditions` are its own, beyond those of every operator.

    `finish` adjusts a typed case, and `kinds` replaces the search over all types.
    """

    name: str
    layout: Layout
    make: object
    ranks: range = range(0)
    conditions: str = ""
    version: int = 1
    finish: object = None
    kinds: tuple = ()

    def all_kinds(self):
        """Lists the combinations of types to try in the major roles."""
        roles = self.layout.major_roles
        if self.kinds:
            return [tuple(kind.split("/")) for kind in self.kinds]
        if "W" not in roles:
            return list(product(ALL_TYPES, repeat=len(roles)))
        mixed = product(*(WEIGHT_TYPES if role == "W" else COMPUTE_TYPES for role in roles))
        return list(dict.fromkeys([*mixed, *((name,) * len(roles) for name in ALL_TYPES)]))

    def typed(self, kind, quantized=QUANTIZED_TYPES, rank=None, **minor):
        """Makes a case whose major roles have the types of `kind`, with scales on those in `quantized`."""
        shape = (2, 4, 4, 4) if rank is None else (2,) * rank
        made = self.make(shape) if self.ranks else self.make()
        types = {role: choices[0] for role, choices in MINOR_TYPES.items()}
        types["b"] = {"int8": "int32", "uint8": "int32", "int16": "int64"}.get(kind[0] if kind else "", "float32")
        types |= dict(zip(self.layout.major_roles, kind, strict=True)) | minor
        operands = []
        for operand, slot in zip(made.operands, self.slots(made), strict=True):
            if operand and slot.role in types:
                operand = operand.but(type=types[slot.role])
                if slot.role.isupper() and operand.type in quantized:
                    fixed = fixed_output(self.name, kind[0], operand.type) if slot.is_output else None
                    scale, zero_point = fixed or (SCALE, 0)
                    operand = operand.but(scales=(scale,), zero_points=(zero_point,))
                elif slot.role == "b" and "int" in operand.type:
                    operand = operand.but(scales=(SCALE * SCALE,), zero_points=(0,))
            operands.append(operand)
        made = replace(made.with_operands(operands), name=self.name, version=self.version)
        return self.finish(made) if self.finish else made

    def slots(self, case):
        """Finds the layout's slot for each of the case's operands."""
        inputs, outputs = self.layout.inputs, self.layout.outputs
        return [
            *(inputs[min(n, len(inputs) - 1)] for n in range(len(case.inputs))),
            *(outputs[min(n, len(outputs) - 1)] for n in range(len(case.outputs))),
        ]


def recipe(names, layout, make, **fields):
    for name in names.split():
        RECIPES[name] = Recipe(name, Layout(layout), make, **fields)

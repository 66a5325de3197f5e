"""Whatever the reader accepts gets a verdict from the kernel rules."""

import copy
import random

import pytest

from probe_kernels.recipes import RECIPES
from support.sweeps import exhaustive
from tflite_gate.model.graph import TYPE_BITS, Quantization
from tflite_gate.model.reader import parse
from tflite_gate.targets.kernels.judge import find_faults
from tflite_gate.targets.kernels.table import kernel_table, matches

# Each is a table and its supplements, which between them name every condition.
COLUMNS = {
    "tflm": [["tflm current"]],
    "litert": [
        ["litert current", "patterns current", "xnnpack current", "xnnpack 2.1.2", "xnnpack 1.2.0"],
        ["litert 2.7", "patterns 2.7", "patterns 2.14", "xnnpack 2.14", "xnnpack 1.0.1"],
    ],
}
SCALES = (0.0, -1.0, 1e-40, 0.25, 1.0, 3e38, float("inf"), float("nan"))
NUMBERS = (0, 1, -1, 2, 5, -7, 2**31 - 1)


def damage(model, chance):
    graph = model.subgraphs[0]
    operator, tensor = graph.operators[-1], chance.choice(graph.tensors)
    match chance.randrange(8):
        case 0 | 1:
            tensor.shape = tuple(chance.choice((0, 1, 2, 3)) for _ in range(chance.randrange(11)))
        case 2:
            tensor.type = chance.choice((*TYPE_BITS, "string", "variant"))
        case 3:
            scales = [chance.choice(SCALES) for _ in range(chance.randrange(3))]
            zero_points = memoryview(chance.randbytes(8 * chance.randrange(3))).cast("q")
            tensor.quantization = Quantization(scales, zero_points, 0, None) if scales else None
        case 4:
            side = chance.choice(("inputs", "outputs"))
            indices = [chance.choice((index, index, -1, tensor.index)) for index in getattr(operator, side)]
            setattr(operator, side, tuple(indices[: chance.randrange(len(indices) + 2)]))
        case 5:
            numeric = [name for name, it in operator.options.items() if type(it) is int and "subgraph" not in name]
            operator.options = operator.options | {
                name: chance.choice(NUMBERS) for name in numeric if chance.random() < 0.5
            }
        case 6:
            operator.options = {}
        case 7:
            tensor.data = memoryview(chance.choice((bytes, chance.randbytes))(min(tensor.nbytes, 256)))


def fresh_copy(model):
    main = model.subgraphs[0]
    main = main.replace(tensors=[*map(copy.copy, main.tensors)], operators=[*map(copy.copy, main.operators)])
    return model.replace(subgraphs=[main, *model.subgraphs[1:]])


@pytest.mark.parametrize("runtime", ["tflm", "litert"])
@pytest.mark.parametrize("rounds", [3, *exhaustive(20)])
def test_damaged_operators_are_judged(runtime, rounds):
    chance, topics = random.Random(0), set()
    columns = [[kernel_table(*it.split()) for it in column] for column in COLUMNS[runtime]]
    for name, recipe in RECIPES.items():
        kernel = columns[0][0].kernel(name)
        kinds = [kind for kind in recipe.all_kinds() if kernel and matches(kernel.kinds, kind)]
        for wanted in ("int8", "int16", "float32") if kinds else ():
            sound = parse(recipe.typed(max(kinds, key=lambda kind: kind.count(wanted))).build()[0])
            for _ in range(rounds):
                model = fresh_copy(sound)
                for _ in range(chance.randint(1, 3)):
                    damage(model, chance)
                for measured, *supplements in columns:
                    for fault in find_faults(model, measured, runtime == "litert", (), supplements):
                        assert fault.breach.problem
                        assert fault.breach.fix
                        topics.add(fault.topic)
    assert topics >= {"types", "operands", "shapes", "bounds", "options", "indices", "scales", "storage"}

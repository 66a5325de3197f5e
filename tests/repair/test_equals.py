import pytest

from support.builder import ModelBuilder, options
from support.repairs import Repaired

OLD_MICRO = "tflm@2020-12-15"
INT8 = {"type": "int8", "scale": 0.02, "zero_point": -5}
SHAPE = [2, 1, 8]


@pytest.mark.parametrize(("count", "stages", "named"), [(11, 2, INT8), (105, 13, {})])
def test_a_wide_concatenation_is_done_in_stages(count, stages, named):
    model = ModelBuilder()
    graph = model.main
    parts = [graph.tensor([2, 1], data=n, **named) if n % 10 else graph.input([2, 1], **named) for n in range(count)]
    graph.operator("CONCATENATION", parts, [graph.output([2, count], **named)], options("Concatenation", axis=-1))

    repaired = Repaired(model)

    assert (repaired.steps, repaired.operators) == (["wide-concatenation"], ["CONCATENATION"] * stages)
    assert (repaired.left, repaired.error()) == ([], 0)


def single(name, *constants, inputs=1, shape=SHAPE, settings=None, output=None, **named):
    """One operator, on computed inputs and then on constants that are given as a shape, a type and values."""
    model = ModelBuilder()
    graph = model.main
    operands = [graph.input(SHAPE, **named) for _ in range(inputs)]
    operands += [graph.tensor(size, type, data=values) for size, type, values in constants]
    graph.operator(name, operands, [graph.output(shape, **(output or named))], settings)
    return model


AXIS = ([1], "int32", 2)
CASES = {
    "expand-dims": ("squeeze", OLD_MICRO, single("EXPAND_DIMS", AXIS, shape=[2, 1, 1, 8], **INT8)),
    "squeeze": ("squeeze", OLD_MICRO, single("SQUEEZE", shape=[2, 8], settings=options("Squeeze"))),
    "slice": (
        "slice",
        OLD_MICRO,
        single("SLICE", ([3], "int32", [1, 0, 2]), ([3], "int32", [-1, 1, 3]), shape=[1, 1, 3], **INT8),
    ),
    "relu-n1-to-1": ("activation", "tflm", single("RELU_N1_TO_1")),
    "relu-0-to-1": ("activation", "tflm", single("RELU_0_TO_1", output=INT8 | {"scale": 0.01}, **INT8)),
    "leaky-relu": ("activation", OLD_MICRO, single("LEAKY_RELU", settings=options("LeakyRelu", alpha=0.2))),
    "steep-relu": ("activation", OLD_MICRO, single("LEAKY_RELU", settings=options("LeakyRelu", alpha=2))),
    "hard-swish": ("activation", "tflm@2020-05-01", single("HARD_SWISH")),
    "sign": ("arithmetic", "tflm", single("SIGN")),
    "squared-difference": ("arithmetic", OLD_MICRO, single("SQUARED_DIFFERENCE", inputs=2)),
    "add-n": ("arithmetic", OLD_MICRO, single("ADD_N", inputs=3)),
    "div": (
        "arithmetic",
        OLD_MICRO,
        single("DIV", ([8], "float32", range(1, 9)), settings=options("Div", fusedActivationFunction=1)),
    ),
    "reduce-min": (
        "arithmetic",
        "tflm@2025-03-26",
        single("REDUCE_MIN", AXIS, shape=[2, 1], settings=options("Reducer")),
    ),
    "reduce-any": (
        "arithmetic",
        "tflm",
        single("REDUCE_ANY", ([1], "int32", 0), shape=[1, 8], settings=options("Reducer"), type="bool"),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_an_operator_that_the_target_lacks_is_written_out(case):
    step, target, model = CASES[case]

    repaired = Repaired(model, target)

    assert (repaired.steps, repaired.left) == ([step], [])
    assert repaired.error() < 1e-5


@pytest.mark.parametrize("name", ["FLOOR_DIV", "FLOOR_MOD"])
def test_integer_division_rounds_negative_numbers_down(name):
    model = ModelBuilder()
    graph = model.main
    best, number = graph.tensor([16], "int32"), graph.tensor([16], "int32")
    last_axis = graph.tensor([], "int32", data=1)
    graph.operator("ARG_MAX", [graph.input([16, 20]), last_axis], [best], options("ArgMax", outputType=2))
    graph.operator("SUB", [best, graph.tensor([], "int32", data=10)], [number])
    graph.operator(name, [number, graph.tensor([], "int32", data=3)], [graph.output([16], "int32")])

    repaired = Repaired(model)

    assert (repaired.steps, repaired.left, repaired.error()) == (["arithmetic"], [], 0)


def test_an_equal_is_not_used_if_the_target_lacks_one_of_its_operators():
    repaired = Repaired(single("SIGN"), OLD_MICRO)  # which has no CAST

    assert (repaired.steps, repaired.left) == ([], ["op-unsupported"])

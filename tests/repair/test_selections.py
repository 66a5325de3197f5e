import numpy as np
import pytest

from support.builder import ModelBuilder, options
from support.repairs import REFERENCE, Repaired

QUANTIZATION = {"int8": {"scale": 0.05, "zero_point": 3}, "int16": {"scale": 0.001}}


def selection(name, type, condition, x=(3, 3), y=(3, 3)):
    """The shapes are square, so that a vector of conditions along the wrong axis would still run."""
    model, named = ModelBuilder(), QUANTIZATION.get(type, {})
    graph = model.main
    is_less = graph.tensor(condition, "bool")
    graph.operator("LESS", [graph.input(condition), graph.input(condition)], [is_less])
    sides = [graph.input(shape, type, **named) for shape in (x, y)]
    graph.operator(name, [is_less, *sides], [graph.output([3, 3], type, **named)])
    return model


@pytest.mark.parametrize(
    ("type", "condition", "last"),
    [
        ("float32", (3, 3), "SELECT_V2"),
        ("int8", (3,), "SELECT_V2"),
        ("int16", (), "SELECT_V2"),
        ("int32", (3,), "ADD"),
        ("bool", (3, 3), "LOGICAL_OR"),
    ],
)
def test_select_becomes_what_the_target_has_for_its_type(type, condition, last):
    repaired = Repaired(selection("SELECT", type, condition))

    assert (repaired.steps, repaired.operators[-1], repaired.left) == (["select"], last, [])
    assert repaired.error() == 0


def test_select_v2_of_int32_becomes_masks_that_broadcast():
    repaired = Repaired(selection("SELECT_V2", "int32", (3,), y=()))

    assert (repaired.steps, repaired.left, repaired.error()) == (["select"], [], 0)


def test_select_v2_becomes_select_on_an_old_runtime_unless_it_broadcasts():
    plain, broadcasting = (Repaired(selection("SELECT_V2", "float32", it), "tflite@2.1") for it in ((3, 3), (3,)))

    assert (plain.operators, plain.left, plain.error(on=REFERENCE)) == (["LESS", "SELECT"], [], 0)
    assert (broadcasting.steps, broadcasting.left) == ([], ["op-unsupported"])


def test_floats_are_not_masked_since_a_nan_would_survive():
    assert Repaired(selection("SELECT", "float32", (3, 3)), "tflm@2022-05-30").steps == []


@pytest.mark.parametrize(
    ("type", "on", "off", "axis"),
    [("float32", 1, 0, -1), ("float32", 0.9, 0.1, 0), ("int8", 9, -5, 1), ("int32", 7, 2, -1)],
)
def test_one_hot_becomes_a_comparison_that_takes_any_index(type, on, off, axis):
    model, named = ModelBuilder(), QUANTIZATION.get(type, {})
    graph = model.main
    best, indices, shape = graph.tensor([2, 3], "int32"), graph.tensor([2, 3], "int32"), [2, 3]
    one = graph.tensor([], "int32", data=1)
    graph.operator("ARG_MAX", [graph.input([2, 6, 3]), one], [best], options("ArgMax", outputType=2))
    graph.operator("SUB", [best, one], [indices])  # from -1 to 4, so beyond the depth at both ends
    shape.insert(axis % 3, 4)
    values = [graph.tensor([], type, data=it, **named) for it in (on, off)]
    operands = [indices, graph.tensor([], "int32", data=4), *values]
    graph.operator("ONE_HOT", operands, [graph.output(shape, type, **named)], options("OneHot", axis=axis))

    repaired = Repaired(model)

    assert (repaired.steps, repaired.left, repaired.error()) == (["one-hot"], [], 0)


@pytest.mark.parametrize(("type", "k"), [("float32", 1), ("int8", 6), ("int16", 3)])
def test_top_k_becomes_repeated_arg_max_with_the_same_ties(type, k):
    model, named = ModelBuilder(), QUANTIZATION.get(type, {})
    graph = model.main
    scores = graph.tensor([4, 6], type, **named)
    ceilings = graph.tensor([4, 6], type, data=np.array([[-128], [0], [50], [127]]), **named)
    graph.operator("MINIMUM", [graph.input([4, 6], type, **named), ceilings], [scores])
    outputs = [graph.output([4, k], type, **named), graph.output([4, k], "int32")]
    graph.operator("TOPK_V2", [scores, graph.tensor([], "int32", data=k)], outputs)

    repaired = Repaired(model)

    assert (repaired.steps, repaired.operators.count("ARG_MAX")) == (["top-k"], k)
    assert repaired.error() == 0

import pytest

from support.builder import ModelBuilder, options
from support.repairs import Repaired, legacy


def unary(name, type, scale=None, zero_point=None, kind=None, version=1):
    model = ModelBuilder()
    graph = model.main
    x, y = (add([1, 512], type, scale=scale, zero_point=zero_point) for add in (graph.input, graph.output))
    graph.operator(name, [x], [y], kind, version=version)
    return model


@pytest.mark.parametrize("target", ["tflm", "litert@2.14"])
def test_an_operator_without_a_quantized_kernel_runs_in_float(target):
    repaired = Repaired(unary("SQRT", "int8", 1 / 64, -128, version=2), target, unsafe=True)

    assert (repaired.steps, repaired.operators) == (["float-island"], ["DEQUANTIZE", "SQRT", "QUANTIZE"])
    assert set(repaired.left) <= {"float-island"}
    assert repaired.error() <= 1 / 64


def test_integer_division_is_cast_and_its_constant_stored_as_float():
    model = ModelBuilder()
    graph = model.main
    x, whole, divisor = graph.input([16], "int8"), graph.tensor([16], "int32"), graph.tensor([], "int32", data=-7)
    graph.operator("CAST", [x], [whole])
    graph.operator("FLOOR_DIV", [whole, divisor], [graph.output([16], "int32")])

    repaired = Repaired(model, unsafe=True)

    assert (repaired.steps, repaired.left) == (["float-island"], [])
    assert repaired.operators == ["CAST", "CAST", "FLOOR_DIV", "CAST"]
    assert repaired.error() == 0


def test_indices_stay_integers():
    model = ModelBuilder()
    graph = model.main
    graph.operator("CAST", [graph.input([4, 3], "int8")], [table := graph.tensor([4, 3], "int32")])
    operands = [table, graph.tensor([2], "int32", data=[3, 0])]
    graph.operator("GATHER", operands, [graph.output([2, 3], "int32")], options("Gather"))

    repaired = Repaired(model, unsafe=True)

    assert (repaired.operators, repaired.left) == (["CAST", "CAST", "GATHER", "CAST"], [])
    assert repaired.error() == 0


@pytest.mark.parametrize(("largest", "steps"), [(2**24, ["float-island"]), (2**24 + 1, []), (None, [])])
def test_whole_numbers_go_through_float_only_where_they_surely_fit(largest, steps):
    model = ModelBuilder()
    graph = model.main
    table = graph.tensor([3], "int32", data=[0, 1, largest]) if largest else graph.input([3], "int32")
    graph.operator("GATHER", [table, graph.input([2], "int32")], [graph.output([2], "int32")], options("Gather"))

    assert Repaired(model, unsafe=True).steps == steps


def test_no_island_is_made_where_the_target_lacks_a_conversion():
    assert Repaired(unary("SQRT", "int16", 1 / 4096), "tflm@2019-11-27", unsafe=True).steps == []


def test_no_island_hides_parameters_that_no_runtime_takes():
    assert "float-island" not in Repaired(unary("LOGISTIC", "int16", 1 / 4096, 5), unsafe=True).steps


@pytest.mark.parametrize(
    ("type", "scale", "limit"), [("float32", None, 5e-4), ("int8", 1 / 16, 1 / 16), ("int16", 1 / 1024, 2 / 1024)]
)
def test_gelu_is_approximated_in_its_own_arithmetic(type, scale, limit):
    repaired = Repaired(unary("GELU", type, scale, kind=options("Gelu"), version=2), unsafe=True)

    assert (repaired.steps, repaired.left) == (["gelu"], [])
    assert "DEQUANTIZE" not in repaired.operators
    assert repaired.error() <= limit


def test_a_target_with_a_float_gelu_uses_that():
    repaired = Repaired(unary("GELU", "int16", 1 / 1024, kind=options("Gelu"), version=2), "litert@2.14", unsafe=True)

    assert repaired.operators == ["DEQUANTIZE", "GELU", "QUANTIZE"]
    assert repaired.error(on=legacy()) <= 2 / 1024


def test_a_gelu_whose_square_would_overflow_is_approximated_in_float():
    repaired = Repaired(unary("GELU", "int16", 1 / 16, kind=options("Gelu"), version=2), unsafe=True)

    assert (repaired.steps, repaired.operators[0]) == (["gelu"], "DEQUANTIZE")
    assert repaired.error() <= 2 / 16

import pytest

from support.builder import ModelBuilder, options
from support.repairs import Repaired

INT64 = 4  # in the schema's TensorType


def lookup(offset=1):
    model = ModelBuilder()
    graph = model.main
    best, row = graph.output([2], "int64", name="best"), graph.tensor([2], "int64")
    operands = [graph.input([2, 5]), graph.tensor([], "int32", data=1)]
    graph.operator("ARG_MAX", operands, [best], options("ArgMax", outputType=INT64))
    graph.operator("ADD", [best, graph.tensor([2], "int64", data=offset)], [row], options("Add"))
    graph.operator("GATHER", [graph.tensor([6], data=range(6)), row], [graph.output([2])], options("Gather"))
    graph.operator("CAST", [row], [graph.output([2])], options("Cast", inDataType=INT64))
    return model


def test_indices_are_narrowed_from_their_source_to_their_last_use():
    model = lookup()
    graph = model.main
    graph.operator("RESHAPE", [graph.input([1], "int64"), -1], [graph.output([1], "int64", name="timestamp")])

    repaired = Repaired(model, unsafe=True)

    assert (repaired.steps, repaired.left) == (["int32-indices"], [])
    types = {tensor.name: tensor.type for _, tensor in repaired.model.tensors()}
    assert (types["best"], types["timestamp"]) == ("int32", "int64")


def test_narrow_indices_and_paddings_give_the_same_values():
    model = lookup()
    graph = model.main
    graph.operator("PAD", [graph.raw.inputs[0], graph.tensor([2, 2], "int64", data=1)], [graph.output([4, 7])])

    repaired = Repaired(model, unsafe=True)

    assert (repaired.steps, repaired.left) == (["int32-indices"], [])
    assert repaired.error() == 0


def test_a_branch_and_its_caller_keep_one_type():
    model = ModelBuilder()
    graph, branch = model.main, model.graph("branch")
    operands = [branch.input([2, 5]), branch.tensor([], "int32", data=1)]
    branch.operator("ARG_MIN", operands, [branch.output([2], "int64")], options("ArgMin", outputType=INT64))
    operands, kind = [graph.tensor([1], "bool", data=True), graph.input([2, 5])], options("If")
    kind.thenSubgraphIndex = kind.elseSubgraphIndex = 1
    graph.operator("IF", operands, [graph.output([2], "int64")], kind)

    repaired = Repaired(model, unsafe=True)

    assert (repaired.steps, repaired.left) == (["int32-indices"], [])
    assert repaired.error() == 0


def test_a_constant_that_needs_64_bits_stops_the_pass():
    assert Repaired(lookup(offset=2**40), unsafe=True).steps == []


def product(factor, source):
    model = ModelBuilder()
    graph = model.main
    x, result = graph.input([2], source), graph.tensor([2], "int64")
    if source != "int64":
        graph.operator("CAST", [x], [x := graph.tensor([2], "int64")])
    graph.operator("MUL", [x, graph.tensor([1], "int64", data=factor)], [result], options("Mul"))
    return model, graph, result


@pytest.mark.parametrize(
    ("source", "factor", "fits"), [("int8", 100, True), ("int8", 10**8, False), ("int64", 2, False)]
)
def test_arithmetic_is_narrowed_only_where_it_cannot_overflow(source, factor, fits):
    model, graph, result = product(factor, source)
    graph.operator("CAST", [result], [graph.output([2])])

    assert ("int32-indices" in Repaired(model, unsafe=True).steps) == fits


def test_an_input_from_which_an_index_is_worked_out_is_narrowed():
    model, graph, result = product(2, "int64")
    graph.operator("GATHER", [graph.tensor([6], data=range(6)), result], [graph.output([2])], options("Gather"))

    repaired = Repaired(model, unsafe=True)

    assert (repaired.steps, repaired.left, repaired.error()) == (["int32-indices"], [], 0)

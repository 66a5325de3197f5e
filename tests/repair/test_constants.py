import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from support.builder import ModelBuilder, options
from support.repairs import Repaired


def dequantized(graph, values):
    half, full = graph.tensor(np.shape(values), "float16", data=values), graph.tensor(np.shape(values))
    graph.operator("DEQUANTIZE", [half], [full], version=3)
    return full


def sparse(graph, values, type="float32", shape=None):
    rows, columns = np.nonzero(values)
    vector = schema.SparseIndexVector.Int32Vector
    dimensions = [
        schema.DimensionMetadataT(denseSize=len(values)),
        schema.DimensionMetadataT(
            format=schema.DimensionType.SPARSE_CSR,
            arraySegmentsType=vector,
            arraySegments=schema.Int32VectorT(np.searchsorted(rows, range(len(values) + 1)).tolist()),
            arrayIndicesType=vector,
            arrayIndices=schema.Int32VectorT(columns.tolist()),
        ),
    ]
    sparsity = schema.SparsityParametersT(traversalOrder=[0, 1], dimMetadata=dimensions)
    data = values[rows, columns].astype(type).tobytes()
    return graph.tensor(shape or values.shape, type, data=data, sparsity=sparsity)


WEIGHTS = np.array([[0, 1.5, 0, 0], [0, 0, 0, 0], [-2, 0, 0, 0.25]])


def test_float16_weights_are_folded_in_every_subgraph_and_share_a_buffer():
    model = ModelBuilder()
    main, branches = model.main, [model.graph("then"), model.graph("else")]
    for graph, name in zip(branches, ("ADD", "MUL"), strict=True):
        graph.operator(name, [graph.input([3, 4]), dequantized(graph, WEIGHTS)], [graph.output([3, 4])])
    choice = options("If", thenSubgraphIndex=1, elseSubgraphIndex=2)
    main.operator("IF", [main.input([1], "bool"), main.input([3, 4])], [main.output([3, 4])], choice)

    repaired = Repaired(model)

    assert (repaired.steps, repaired.operators, repaired.left) == (["float16-weights"], ["IF", "ADD", "MUL"], [])
    assert len({tensor.buffer for _, tensor in repaired.model.tensors() if tensor.is_constant}) == 1
    assert repaired.error() == 0
    assert Repaired(model, "litert").steps == []


def test_a_float16_input_is_no_weight():
    model = ModelBuilder()
    model.main.operator("DEQUANTIZE", [model.main.input([4], "float16")], [model.main.output([4])], version=3)

    assert Repaired(model).steps == []


@pytest.mark.parametrize("has_densify", [True, False])
def test_sparse_weights_are_stored_in_full(has_densify):
    model = ModelBuilder()
    graph = model.main
    weights = sparse(graph, WEIGHTS)
    if has_densify:
        graph.operator("DENSIFY", [weights], [weights := graph.tensor([3, 4])])
    inputs = [graph.input([1, 4]), weights, graph.tensor([3], data=1)]
    graph.operator("FULLY_CONNECTED", inputs, [graph.output([1, 3])], options("FullyConnected"))

    repaired = Repaired(model)

    assert (repaired.steps, repaired.operators, repaired.left) == (["sparse-weights"], ["FULLY_CONNECTED"], [])
    assert [it.data for _, it in repaired.model.tensors() if it.shape == (3, 4)] == [WEIGHTS.astype("f").tobytes()]


def test_a_refused_operator_with_two_outputs_and_a_computed_operand_are_folded():
    model = ModelBuilder()
    graph = model.main
    largest, places, margins = graph.tensor([2]), graph.tensor([2], "int32"), graph.tensor([1, 2], "int32")
    graph.operator("TOPK_V2", [graph.tensor([3], data=[1, 7, 5]), graph.tensor([], "int32", data=2)], [largest, places])
    graph.operator("RESHAPE", [places, graph.tensor([2], "int32", data=[1, 2])], [margins])
    graph.operator("ADD", [graph.input([2]), largest], [total := graph.tensor([2])])
    graph.operator("PAD", [total, margins], [graph.output([5])])

    repaired = Repaired(model)

    assert (set(repaired.steps), repaired.operators, repaired.left) == ({"constants"}, ["ADD", "PAD"], [])
    assert repaired.error() == 0


def test_what_would_be_huge_is_not_folded():
    model = ModelBuilder()
    graph = model.main
    graph.operator("DENSIFY", [sparse(graph, WEIGHTS, shape=[3, 1 << 26])], [graph.output([3, 1 << 26])])
    # The file understates this one's size.
    sizes = graph.tensor([2], "int32", data=1 << 15)
    graph.operator("FILL", [sizes, graph.tensor([], data=1)], [filled := graph.tensor([1, 1])])
    graph.operator("SIGN", [filled], [graph.output([1, 1])])

    assert not {"constants", "sparse-weights"} & set(Repaired(model).steps)

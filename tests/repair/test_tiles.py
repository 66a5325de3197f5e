import numpy as np
import pytest

from support.builder import ModelBuilder, options
from support.repairs import Repaired


def tile(graph, source, shape, multiples, make, **fields):
    counts = graph.tensor([len(multiples)], "int32", data=multiples)
    graph.operator("TILE", [source, counts], [result := make(np.multiply(shape, multiples).tolist(), **fields)])
    return result


def reshape(graph, source, shape, make, **fields):
    sizes = graph.tensor([len(shape)], "int32", data=shape)
    graph.operator("RESHAPE", [source, sizes], [result := make(shape, **fields)], options("Reshape"))
    return result


@pytest.mark.parametrize(
    ("shape", "multiples", "operators"),
    [
        ([1, 4], [1, 3], ["CONCATENATION"]),
        ([2, 3], [1, 1], ["CONCATENATION"]),
        ([2, 3], [2, 11], ["CONCATENATION"] * 3),
        ([2], [997], ["CONCATENATION"] * 4),
        ([1, 3, 1], [40, 1, 2], ["BROADCAST_TO"]),
        ([2, 1, 2, 1, 3, 1, 2], [1, 1, 2, 1, 3, 1, 1], [*["RESHAPE", "CONCATENATION"] * 2, "RESHAPE"]),
    ],
)
def test_tile_is_replaced(shape, multiples, operators):
    model, int8 = ModelBuilder(), {"type": "int8", "scale": 0.1, "zero_point": 3}
    tile(model.main, model.main.input(shape, **int8), shape, multiples, model.main.output, **int8)

    repaired = Repaired(model)

    assert (repaired.operators, repaired.left) == (operators, [])
    assert repaired.error() == 0


def test_a_tile_keeps_its_open_batch():
    model = ModelBuilder()
    source = model.main.input([1, 2], shapeSignature=[-1, 2])
    tile(model.main, source, [1, 2], [1, 12], model.main.output, shapeSignature=[-1, 24])

    repaired = Repaired(model)

    assert repaired.steps == ["tile"]
    assert {it.shape_signature for _, it in repaired.model.tensors()} == {(-1, 2), (-1, 4), (-1, 24)}


# In float32, 41 times a 41st is less than 1, so a resize would take the wrong row.
@pytest.mark.parametrize(("down", "is_one_resize"), [(2, True), (3, True), (41, False)])
def test_rows_and_columns_are_upsampled_by_one_resize_where_that_is_exact(down, is_one_resize):
    model = ModelBuilder()
    graph = model.main
    rows = reshape(graph, graph.input([1, 3, 4, 2]), [1, 3, 1, 4, 2], graph.tensor)
    rows = tile(graph, rows, [1, 3, 1, 4, 2], [1, 1, down, 1, 1], graph.tensor)
    tall = reshape(graph, rows, [1, 3 * down, 4, 2], graph.tensor)
    columns = reshape(graph, tall, [1, 3 * down, 4, 1, 2], graph.tensor)
    columns = tile(graph, columns, [1, 3 * down, 4, 1, 2], [1, 1, 1, 2, 1], graph.tensor)
    reshape(graph, columns, [1, 3 * down, 8, 2], graph.output)

    repaired = Repaired(model)

    assert (repaired.operators == ["RESIZE_NEAREST_NEIGHBOR"], repaired.left) == (is_one_resize, [])
    assert repaired.error() == 0


def test_repeated_rows_side_by_side_are_no_upsampling():
    model = ModelBuilder()
    graph = model.main
    rows = reshape(graph, graph.input([1, 3, 4, 2]), [1, 3, 1, 8], graph.tensor)
    reshape(graph, tile(graph, rows, [1, 3, 1, 8], [1, 1, 2, 1], graph.tensor), [1, 3, 8, 2], graph.output)

    repaired = Repaired(model)

    assert (repaired.steps, repaired.error()) == (["tile"], 0)

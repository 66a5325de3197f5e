from support.builder import ModelBuilder
from support.repairs import Repaired


def test_select_becomes_select_v2():
    model = ModelBuilder()
    graph = model.main
    x, y, is_less = graph.input([2, 3]), graph.input([2, 3]), graph.tensor([2, 3], "bool")
    graph.operator("LESS", [x, y], [is_less])
    graph.operator("SELECT", [is_less, x, y], [graph.output([2, 3])])

    repaired = Repaired(model)

    assert (repaired.steps, repaired.operators, repaired.left) == (["select"], ["LESS", "SELECT_V2"], [])
    assert repaired.error() == 0

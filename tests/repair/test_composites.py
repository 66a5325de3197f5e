from flatbuffers import flexbuffers

from support.builder import ModelBuilder, options
from support.repairs import Repaired


def composite(graph, decomposition, inputs, outputs):
    called = options("StableHLOComposite", name="test.part", decompositionSubgraphIndex=decomposition)
    called.compositeAttributes = list(flexbuffers.Dumps({}))
    graph.operator("STABLEHLO_COMPOSITE", inputs, outputs, called)


def test_nested_and_shared_decompositions_are_inlined_and_dropped():
    model = ModelBuilder()
    main, outer, inner = model.main, model.graph("outer"), model.graph("inner")
    inner.operator("MUL", [inner.input([3]), inner.tensor([3], data=[1, 2, 3])], [inner.output([3])])
    composite(outer, 2, [x := outer.input([3])], [scaled := outer.output([3])])
    outer.operator("SUB", [scaled, x], [outer.output([3])])
    composite(main, 1, [main.input([3])], [main.output([3]), difference := main.tensor([3])])
    composite(main, 2, [difference], [main.output([3])])

    repaired = Repaired(model)

    assert (repaired.operators, repaired.left, len(repaired.model.subgraphs)) == (["MUL", "SUB", "MUL"], [], 1)
    assert repaired.error() == 0
    assert Repaired(model, "litert").steps == []


def test_an_output_may_be_an_input_or_a_constant():
    model = ModelBuilder()
    main, body = model.main, model.graph("body")
    body.operator("NEG", [x := body.input([3])], [body.output([3])])
    body.raw.outputs += [x, body.tensor([3], data=[1, 2, 3])]
    composite(main, 1, [main.input([3])], [main.output([3]) for _ in range(3)])

    repaired = Repaired(model)

    assert (repaired.operators, repaired.left) == (["NEG", "RESHAPE", "RESHAPE"], [])
    assert repaired.error() == 0


def test_a_composite_in_a_branch_is_inlined():
    model = ModelBuilder()
    main, body, branch = model.main, model.graph("body"), model.graph("branch")
    body.operator("NEG", [body.input([3])], [body.output([3])])
    composite(branch, 1, [branch.input([3])], [branch.output([3])])
    choice = options("If", thenSubgraphIndex=2, elseSubgraphIndex=2)
    main.operator("IF", [main.input([1], "bool"), main.input([3])], [main.output([3])], choice)

    repaired = Repaired(model)

    assert (repaired.operators, repaired.left, repaired.error()) == (["IF", "NEG"], [], 0)


def test_a_composite_that_holds_itself_is_left():
    model = ModelBuilder()
    for graph in (model.main, model.graph("body")):
        composite(graph, 1, [graph.input([3])], [graph.output([3])])

    assert Repaired(model).steps == []

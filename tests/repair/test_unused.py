import pytest
from ai_edge_litert import schema_py_generated as schema

from support.builder import ModelBuilder, dense, options, with_fields
from tflite_gate.core.errors import GateError
from tflite_gate.model.reader import parse
from tflite_gate.rewrite.edit import Edit

DEPENDENCIES = "model_control_dependencies"


def finished(builder):
    return Edit(parse(builder.build())).finish()


def unary(graph, name="ABS", *arguments):
    graph.operator(name, [graph.input([2])], [graph.output([2])], *arguments)
    return graph


def with_a_dead_operator():
    model = ModelBuilder()
    x = model.main.input([2])
    model.main.operator("NEG", [x], [model.main.tensor([2])])
    return model, model.main, x


def test_subgraphs_that_nothing_reaches_are_dropped_and_the_rest_renumbered():
    model = ModelBuilder()
    unary(model.graph("dead"), "CALL", options("Call", subgraph=2))
    unary(model.graph("called by the dead"))
    unary(model.graph("then"))
    unary(model.graph("else"), "NEG")
    other = model.graph("other")
    other.tensor([2], name="unused")
    unary(other)
    model.signature("other", other, {"x": 1}, {"y": 2})
    unary(model.graph("VALIDATION:main"))
    main = model.main
    branches = options("If", thenSubgraphIndex=3, elseSubgraphIndex=4)
    main.operator("IF", [main.input([1], "bool"), main.input([2])], [main.output([2])], branches)

    new = finished(model)

    assert [it.name for it in new.subgraphs] == ["main", "then", "else", "other", "VALIDATION:main"]
    assert new.subgraphs[0].operators[0].subgraphs == [1, 2]
    assert [(it.subgraph, it.inputs, it.outputs) for it in new.signatures] == [(3, {"x": 0}, {"y": 1})]
    assert "CALL" not in [it.name for it in new.operator_codes]


def test_a_vector_of_calls_is_renumbered():
    model = ModelBuilder()
    unary(model.graph("dead"))
    unary(model.graph("called"))
    unary(model.main, "STABLEHLO_CUSTOM_CALL", options("StablehloCustomCall", calledComputations=[2]))

    raw = schema.ModelT.InitFromPackedBuf(finished(model).data, 0)

    assert (len(raw.subgraphs), list(raw.subgraphs[0].operators[0].builtinOptions2.calledComputations)) == (2, [1])


def test_a_subgraph_that_a_custom_operator_may_call_stays():
    model = ModelBuilder()
    unary(model.main, "FlexReduceDataset")
    unary(model.graph("reducer"))

    assert len(finished(model).subgraphs) == 2


@pytest.mark.parametrize(
    ("name", "state"),
    [("RANDOM_UNIFORM", {}), ("Logger", {}), ("RNN", {"isVariable": True}), ("HASHTABLE_FIND", {"type": "resource"})],
)
def test_an_operator_with_an_effect_stays(name, state):
    model, graph, x = with_a_dead_operator()
    graph.operator(name, [x, graph.tensor([2], **state)], [graph.tensor([2])])

    assert [it.name for _, it in finished(model).operators()] == [name]


def test_blockwise_scales_and_debug_indices_stay_right():
    model, graph, x = with_a_dead_operator()
    scales = graph.tensor([1], "float16", name="scales", data=1)
    blocks = with_fields(schema.BlockwiseQuantizationT(), scales=scales, zeroPoints=-1, blockSize=2)
    quantization = with_fields(
        schema.QuantizationParametersT(), detailsType=schema.QuantizationDetails.BlockwiseQuantization, details=blocks
    )
    weights = graph.tensor([1, 2], "int4", data=b"\1", quantization=quantization)
    graph.operator("FULLY_CONNECTED", [x, weights, -1], [graph.output([1])], debugMetadataIndex=1)

    new = finished(model)

    tensors = new.subgraphs[0].tensors
    assert tensors[tensors[2].quantization.blocks.scales].name == "scales"
    assert schema.Model.GetRootAs(new.data).Subgraphs(0).Operators(0).DebugMetadataIndex() == 1


def test_control_dependencies_follow_their_operators():
    model, graph, x = with_a_dead_operator()
    for _ in range(70):
        graph.operator("ABS", [x], [graph.output([2])])
    unary(model.graph("dead"))
    model.metadata(DEPENDENCIES, bytes([1, 2, 1, 2, 0x8C, 1, 0]))  # operator 1 runs before operator 70

    assert bytes(finished(model).metadata[DEPENDENCIES]) == bytes([1, 1, 1, 0, 0x8A, 1])

    edit = Edit(old := parse(model.build()))
    edit.at(old.subgraphs[0], old.subgraphs[0].operators[1]).remove()
    with pytest.raises(GateError, match="an operator cannot be replaced"):
        edit.finish()


@pytest.mark.parametrize(
    ("operator", "metadata", "cause"),
    [
        ("ethos-u", "OfflineMemoryAllocation", "Vela"),
        ("DISPATCH_OP", "LiteRtStamp", "NPU"),
        ("ABS", "COMPRESSION_METADATA", "compressed"),
        ("ABS", DEPENDENCIES, "damaged, or too new"),
    ],
)
def test_a_model_whose_indices_cannot_be_kept_is_refused(operator, metadata, cause):
    model = ModelBuilder()
    unary(model.main, operator)
    model.metadata(metadata, b"\2\1\0\0")

    with pytest.raises(GateError, match=cause):
        finished(model)


def test_a_compiled_operator_that_is_only_listed_is_no_obstacle():
    model = ModelBuilder()
    model.operator_code("DISPATCH_OP", 1)
    unary(model.main)

    assert [it.name for it in finished(model).operator_codes] == ["ABS"]


@pytest.mark.parametrize("table", ["Model", "Tensor", "QuantizationParameters", "Buffer", "FullyConnectedOptions"])
def test_a_field_of_a_newer_schema_is_not_lost(table, monkeypatch):
    def start_with_a_new_field(builder):
        builder.StartObject(31)
        builder.PrependInt32Slot(30, 7, 0)

    model = dense("int8")
    operator = model.main.raw.operators[0]
    operator.builtinOptionsType = schema.BuiltinOptions.FullyConnectedOptions
    operator.builtinOptions = options("FullyConnected")
    with monkeypatch.context() as patch:
        patch.setattr(schema, f"{table}Start", start_with_a_new_field)
        newer = parse(model.build())

    with pytest.raises(GateError, match=f"its {table} table has a field that the installed schema does not know"):
        Edit(newer).finish()


def test_options_of_a_newer_schema_are_not_lost():
    model = ModelBuilder()
    unary(model.main, "ABS", options("Abs"))
    model.main.raw.operators[0].builtinOptionsType = 250

    with pytest.raises(GateError, match="a kind of BuiltinOptions"):
        finished(model)

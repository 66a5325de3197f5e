import pytest

from support.builder import ModelBuilder, options
from support.jobs import job_holding
from support.repairs import Repaired
from tflite_gate.checks.repair.mending import static_findings


def batched(make, *sizes, **fields):
    return make([1, *sizes], shapeSignature=[-1, *sizes], **fields)


def integers(graph, *values):
    return graph.tensor([len(values)], "int32", data=values)


def flatten():
    """Keras's Flatten with an open batch."""
    model = ModelBuilder()
    graph = model.main
    x, shape, batch = batched(graph.input, 2, 3, name="x"), graph.tensor([3], "int32"), graph.tensor([], "int32")
    graph.operator("SHAPE", [x], [shape], options("Shape", outType=2))
    bounds = [integers(graph, it) for it in (0, 1, 1)]
    graph.operator("STRIDED_SLICE", [shape, *bounds], [batch], options("StridedSlice", shrinkAxisMask=1))
    sizes = graph.tensor([2], "int32")
    graph.operator("PACK", [batch, graph.tensor([], "int32", data=6)], [sizes], options("Pack", valuesCount=2))
    graph.operator("RESHAPE", [x, sizes], [flat := batched(graph.tensor, 6)])
    graph.operator("LOGISTIC", [flat], [batched(graph.output, 6)])
    return model


def blocks(graph, x):
    """Moves blocks into the batch and back, as a dilated convolution does. The batch of 4 is stored as 1."""
    size, margins = integers(graph, 2, 2), graph.tensor([2, 2], "int32", data=0)
    graph.operator("SPACE_TO_BATCH_ND", [x, size, margins], [parts := batched(graph.tensor, 2, 2, 1)])
    graph.operator("NEG", [parts], [negative := batched(graph.tensor, 2, 2, 1)])
    graph.operator("BATCH_TO_SPACE_ND", [negative, size, margins], [batched(graph.output, 4, 4, 1)])


def open_shapes(model):
    return [it.shape_signature for _, it in model.tensors() if -1 in it.shape_signature]


@pytest.mark.parametrize("target", ["tflm", "litert"])
def test_a_sound_model_keeps_its_open_batch(target):
    assert Repaired(flatten(), target).steps == []


def test_the_batch_is_fixed_for_a_gpu():
    repaired = Repaired(flatten(), "android-gpu")

    assert (repaired.steps, repaired.operators) == (["fixed-shapes"], ["RESHAPE", "LOGISTIC"])
    assert (open_shapes(repaired.model), repaired.left) == ([], ["runtime-unknown"])
    assert repaired.error() < 1e-6


@pytest.mark.parametrize("batch", [None, 3])
def test_placeholders_are_made_true_in_a_branch(batch):
    model = ModelBuilder()
    main, branch = model.main, model.graph("branch")
    blocks(branch, batched(branch.input, 4, 4, 1))
    inputs = [main.input([1], "bool"), batched(main.input, 4, 4, 1, name="x")]
    choice = options("If", thenSubgraphIndex=1, elseSubgraphIndex=1)
    main.operator("IF", inputs, [batched(main.output, 4, 4, 1)], choice)

    repaired = Repaired(model, input_shapes={"x": (batch, 4, 4, 1)} if batch else {})

    assert (repaired.steps, repaired.left, open_shapes(repaired.model)) == (["fixed-shapes"], [], [])
    assert (4 * (batch or 1), 2, 2, 1) in [it.shape for it in repaired.model.subgraphs[1].tensors]
    assert repaired.error() == 0


def test_a_size_that_is_worked_out_in_float_is_folded():
    model = ModelBuilder()
    graph = model.main
    x = graph.input([1, 1, 1, 2], name="x", shapeSignature=[1, -1, -1, 2])
    shape, old, new = graph.tensor([4], "int32"), graph.tensor([2], "int32"), graph.tensor([2], "int32")
    graph.operator("SHAPE", [x], [shape], options("Shape", outType=2))
    graph.operator("SLICE", [shape, integers(graph, 1), integers(graph, 2)], [old])
    graph.operator("CAST", [old], [real := graph.tensor([2])])
    graph.operator("MUL", [real, graph.tensor([], data=1.5)], [scaled := graph.tensor([2])])
    graph.operator("CAST", [scaled], [new])
    y = graph.output([1, 1, 1, 2], shapeSignature=[1, -1, -1, 2])
    graph.operator("RESIZE_BILINEAR", [x, new], [y], options("ResizeBilinear"))

    repaired = Repaired(model, input_shapes={"x": (1, 4, 6, 2)})

    assert (repaired.operators, repaired.left) == (["RESIZE_BILINEAR"], [])
    assert repaired.error() < 1e-6
    assert Repaired(model, "android-gpu").steps == []  # nothing says what size the app uses


def test_a_tile_by_the_batch_size_is_folded():
    model = ModelBuilder()
    graph = model.main
    x, shape = batched(graph.input, 2), graph.tensor([2], "int32")
    graph.operator("SHAPE", [x], [shape], options("Shape", outType=2))
    graph.operator("TILE", [graph.tensor([1, 1], data=5), shape], [token := batched(graph.tensor, 2)])
    graph.operator("TILE", [x, shape], [wide := batched(graph.tensor, 4)])
    graph.operator("CONCATENATION", [token, wide], [batched(graph.output, 6)], options("Concatenation", axis=1))

    repaired = Repaired(model)

    assert (repaired.steps, repaired.left, repaired.error()) == (["fixed-shapes", "tile"], [], 0)


def test_an_open_image_gets_no_size_but_the_configs():
    model = ModelBuilder()
    graph = model.main
    x, parts = graph.input([1, 1, 1, 1], name="x", shapeSignature=[1, -1, -1, 1]), batched(graph.tensor, 1, 1, 1)
    size, margins = integers(graph, 2, 2), graph.tensor([2, 2], "int32", data=[[0, 1], [0, 1]])
    graph.operator("SPACE_TO_BATCH_ND", [x, size, margins], [parts])
    graph.operator("NEG", [parts], [graph.output([1, 1, 1, 1], shapeSignature=[-1, -1, -1, 1])])
    graph.operator("SHAPE", [x], [shape := graph.tensor([4], "int32")], options("Shape", outType=2))
    graph.operator("FLOOR_MOD", [shape, integers(graph, 2)], [rest := graph.tensor([4], "int32")])
    graph.operator("CAST", [rest], [graph.output([4])])

    unsized, sized = Repaired(model), Repaired(model, input_shapes={"x": (1, 1, 1, 1)})

    assert (unsized.steps, sized.steps[0], sized.left) == ([], "fixed-shapes", [])
    advice = {it.rule: it.fix for it in static_findings(job_holding(model.build(), targets=("tflm",)))}
    assert "`input_shapes`" in advice["dynamic-shape"]

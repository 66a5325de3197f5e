"""Faults that the margin of a whole model is too wide to show. Each is planted after a real pass."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

from support.builder import ModelBuilder, options
from support.jobs import job_holding
from tflite_gate.checks.repair.mending import mend
from tflite_gate.checks.repair.proof import prove
from tflite_gate.core.findings import Finding, Skipped
from tflite_gate.rewrite.passes import all_passes

RANDOM = np.random.default_rng(0)
WEIGHTS, HALVES = RANDOM.integers(-127, 128, (8, 8)), RANDOM.normal(size=(8, 8))


def proved(model, planted_in=None, fault=None, target="tflm", **settings):
    """Returns the passes that ran, the error's message and the skips. `fault` gets the site and the cursor."""

    def faulty(repair):
        def rewrite(site, cursor):
            repair.rewrite(site, cursor)
            fault(site, cursor)

        return repair.replace(rewrite=rewrite) if repair.name == planted_in else repair

    job = job_holding(model.build(), targets=(target,), **settings)
    steps = list(mend(job, [faulty(it) for it in all_passes() if it.kind != "shrink"]))
    promise = "approximate" if any(it.repair.kind == "unsafe" for it in steps) else "rounding"
    results = list(prove(job, steps[-1].job, promise, steps))
    errors = " ".join(it.message for it in results if isinstance(it, Finding) and it.severity == "error")
    return [it.repair.name for it in steps], errors, [str(it) for it in results if isinstance(it, Skipped)]


def hybrid(graph, x, result, scale=0.01):
    operands = [x, graph.tensor([8, 8], "int8", data=WEIGHTS, scale=scale), graph.tensor([8], data=0.06)]
    graph.operator("FULLY_CONNECTED", operands, [result], options("FullyConnected"))
    return result


def with_halves(graph, x, result):
    graph.operator("DEQUANTIZE", [graph.tensor([8, 8], "float16", data=HALVES)], [weights := graph.tensor([8, 8])])
    graph.operator("FULLY_CONNECTED", [x, weights, -1], [result], options("FullyConnected"))


def scaled_halves(factor):
    def fault(site, cursor):
        source = site.inputs[0].index
        cursor.store(source, factor * HALVES, "float16")

    return fault


def classifier():
    model = ModelBuilder()
    graph = model.main
    logits = hybrid(graph, graph.input([1, 8]), graph.tensor([1, 8]))
    graph.operator("SOFTMAX", [logits], [graph.output([1, 8])], options("Softmax", beta=1.0))
    return model


def lose_bias(site, cursor):
    cursor.store(site.operator.inputs[2], np.zeros(8), "float32")


def cool_softmax(site, cursor):
    cursor.graph.operators[-1].builtinOptions.beta = 0.8


def test_an_honest_unsafe_repair_passes_in_each_layer():
    assert proved(classifier()) == (["float-weights"], "", [])


@pytest.mark.parametrize(("fault", "layer"), [(lose_bias, "0 (FULLY_CONNECTED)"), (cool_softmax, "1 (SOFTMAX)")])
def test_a_small_fault_of_an_unsafe_repair_shows_in_its_layer(fault, layer):
    assert f"operator {layer} of the original is off by" in proved(classifier(), "float-weights", fault)[1]


def test_what_follows_the_logits_is_compared_too():
    model = ModelBuilder()
    graph = model.main
    places = np.float32([[n / 8, n / 8, 0.05, 0.05] for n in range(8)])
    scores = hybrid(graph, graph.input([1, 8, 8]), graph.tensor([1, 8, 8]))
    graph.raw.operators[0].builtinOptions.keepNumDims = True
    # No box overlaps another, and there is room for more than there are.
    settings = {"max_detections": 10, "max_classes_per_detection": 1, "num_classes": 7, "nms_iou_threshold": 0.5}
    settings |= {"nms_score_threshold": -9.0} | {f"{it}_scale": 10.0 for it in "xyhw"}
    inputs = [graph.input([1, 8, 4]), scores, anchors := graph.tensor([8, 4], data=places)]
    outputs = [graph.output(it) for it in ([1, 10, 4], [1, 10], [1, 10], [1])]
    graph.operator("TFLite_Detection_PostProcess", inputs, outputs, custom_options=flexbuffers.Dumps(settings))

    _, error, _ = proved(model, "float-weights", lambda site, cursor: cursor.store(anchors, places * 0.9))

    assert "operator 1 (TFLite_Detection_PostProcess) of the original is off by" in error


def test_a_port_that_keeps_its_type_keeps_its_quantization():
    model = ModelBuilder()
    graph = model.main
    x, y = (add([1, 8], "uint8", scale=0.1, zero_point=100) for add in (graph.input, graph.output))
    graph.operator("MAXIMUM", [x, x], [y])

    _, error, _ = proved(model, "uint8-to-int8", lambda site, cursor: cursor.quantize(x, 0.1, 101))

    assert "and is uint8 with scale 0.100000001 and zero point 101" in error


def test_an_unsafe_repair_does_not_loosen_the_proof_of_a_safe_one():
    model = ModelBuilder()
    graph = model.main
    with_halves(graph, hybrid(graph, graph.input([1, 8]), graph.tensor([1, 8])), graph.output([1, 8]))

    assert proved(model) == (["float16-weights", "float-weights"], "", [])
    assert proved(model, "float16-weights", scaled_halves(1.01))[1].startswith("for the safe repairs alone")


def test_a_channel_that_dies_is_an_error_however_small_it_was():
    def regression():
        model = ModelBuilder()
        hybrid(model.main, model.main.input([1, 8]), model.main.output([1, 8]), scale=[0.1] * 7 + [0.0001])
        return model

    def flush(site, cursor):
        cursor.store(cursor.operator.inputs[1], WEIGHTS * np.array([[0.1]] * 7 + [[0]]), "float32")

    assert proved(regression(), target="litert@2.14")[:2] == (["float-weights"], "")
    assert "channel 7 of output" in proved(regression(), "float-weights", flush)[1]


def untaken_branch(is_runnable=True):
    model = ModelBuilder()
    main, taken, untaken = model.main, model.graph("taken"), model.graph("untaken")
    taken.operator("ABS", [taken.input([1, 8])], [taken.output([1, 8])])
    x = untaken.input([1, 8])
    if not is_runnable:
        operands = [x, untaken.tensor([1], "int32", data=5)]
        untaken.operator("GATHER", operands, [x := untaken.tensor([1, 8])], options("Gather"))
    with_halves(untaken, x, untaken.output([1, 8]))
    main.operator("LESS", [main.input([1]), main.tensor([1], data=100)], [condition := main.tensor([1], "bool")])
    choice = options("If", thenSubgraphIndex=1, elseSubgraphIndex=2)
    main.operator("IF", [condition, main.input([1, 8])], [main.output([1, 8])], choice)
    return model


def test_a_branch_that_no_case_takes_is_proved_on_its_own_inputs():
    assert proved(untaken_branch()) == (["float16-weights"], "", [])
    assert proved(untaken_branch(), "float16-weights", scaled_halves(-3))[1].startswith("for subgraph 2 on its own")


def test_a_branch_that_cannot_run_alone_is_named():
    _, error, (skip,) = proved(untaken_branch(is_runnable=False))

    assert (error, "subgraph 2" in skip, "not shown to run" in skip) == ("", True, True)


def test_a_branch_whose_shapes_were_fixed_runs_at_those():
    model = ModelBuilder()
    main, branch = model.main, model.graph("branch")
    open_image = {"shape": [1, 1, 2], "shapeSignature": [1, -1, 2]}
    branch.operator("NEG", [branch.input(**open_image)], [branch.output(**open_image)])
    inputs = [main.input([1], "bool"), main.input(name="x", **open_image)]
    main.operator("IF", inputs, [main.output(**open_image)], options("If", thenSubgraphIndex=1, elseSubgraphIndex=1))

    assert proved(model, input_shapes={"x": (1, 5, 2)}) == (["fixed-shapes"], "", [])

"""The shapes that the gate works out, against those of LiteRT."""

import json
from dataclasses import replace

import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from probe_kernels.recipes import RECIPES
from support.builder import pack, schema
from tflite_gate.model.reader import parse
from tflite_gate.targets.kernels.inference import SHAPE_FORMULAS, infer_shapes
from tflite_gate.targets.kernels.table import kernel_table, matches


def both_shapes(content):
    """Ours and the runtime's, for each computed tensor that both know before the model runs."""
    interpreter = Interpreter(
        model_content=content, experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    )
    interpreter.allocate_tensors()
    for details in interpreter.get_input_details():
        interpreter.tensor(details["index"])().fill(1)
    interpreter.invoke()
    model = parse(content)
    shaped = infer_shapes(model, model.subgraphs[0])
    known = [index for index in shaped.graph.producers() if index not in shaped.unknown]
    real = interpreter._interpreter.TensorSize
    return {n: shaped.graph.tensors[n].shape for n in known}, {n: tuple(real(n, 0)) for n in known}


def sound_case(name):
    recipe, kernel = RECIPES[name], kernel_table("litert", "current").kernel(name)
    kinds = [kind for kind in recipe.all_kinds() if matches(kernel.kinds, kind)]
    return recipe.typed(max(kinds, key=lambda kind: kind.count("float32")))


def without_output_shapes(case):
    return replace(case, outputs=tuple(it.but(shape=()) for it in case.outputs))


@pytest.mark.parametrize("name", SHAPE_FORMULAS)
def test_each_rule_gives_the_runtimes_shape(name):
    ours, theirs = both_shapes(without_output_shapes(sound_case(name)).build()[0])
    assert ours
    assert ours == theirs


@pytest.mark.parametrize("name", ["CONV_2D", "DEPTHWISE_CONV_2D", "MAX_POOL_2D"])
@pytest.mark.parametrize("padding", [0, 1])
def test_windows_follow_stride_and_dilation(name, padding):
    case = without_output_shapes(sound_case(name)).with_options(padding=padding, stride_h=2, stride_w=3)
    case = case if "POOL" in name else case.with_options(dilation_h_factor=3)
    ours, theirs = both_shapes(
        replace(case, inputs=(case.inputs[0].but(shape=(3, 9, 7, 4)), *case.inputs[1:])).build()[0]
    )
    assert ours
    assert ours == theirs


def test_converted_models_have_the_runtimes_shapes_with_every_size_left_open(corpus):
    rows = map(json.loads, (corpus / "verdicts.jsonl").read_text().splitlines())
    paths = [
        corpus / it["file"] for it in rows if it["file"].endswith(".f32.tflite") and it["litert"]["verdict"] == "runs"
    ]
    known = computed = 0
    for path in paths:
        model = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
        graph = model.subgraphs[0]
        for tensor in (graph.tensors[index] for operator in graph.operators for index in operator.outputs):
            tensor.shape, tensor.shapeSignature = [1] * len(tensor.shape), [-1] * len(tensor.shape)
            computed += 1
        ours, theirs = both_shapes(pack(model))
        assert ours == theirs, path.name
        known += len(ours)
    assert known > 0.8 * computed

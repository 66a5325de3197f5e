import numpy as np
import pytest

from support.builder import ModelBuilder, options
from support.needs import need_module
from support.outcomes import error_of


def chain(constants=(1, 2, 3), names=("first", "model/second/BiasAdd;Relu", "third"), marker=False):
    """Adds each constant in turn, then negates."""
    model = ModelBuilder()
    graph = model.main
    tensor = graph.input([1, 3], name="x")
    for constant, name in zip(constants, names, strict=True):
        operands, tensor = [tensor, graph.tensor([1, 3], data=constant)], graph.tensor([1, 3], name=name)
        graph.operator("ADD", operands, [tensor], options("Add"))
    if marker:
        graph.operator("CHECKPOINT", [tensor], [tensor := graph.tensor([1, 3], name="marked")])
    graph.operator("NEG", [tensor], [graph.output([1, 3], name="y")])
    return model


@pytest.mark.parametrize("runtime", ["litert", "tflm"])
def test_a_golden_failure_gives_the_first_checkpoint_that_moved(runtime, project, configure, gate):
    need_module("tflite_micro")
    configure(f"defaults: {{runtime: {runtime}, checkpoints: [third, second, 2]}}")
    chain().save(project / "m.tflite")
    assert (gate("golden", "update").code, gate("run", "--strict").code) == (0, 0)

    chain((1, 2.5, 3)).save(project / "m.tflite")
    outcome = gate("simulate")
    assert outcome.finding("output-drift")["message"].endswith(
        "the first to move is checkpoint 'second' after operator 1 (ADD)"
    )
    finding = outcome.finding("checkpoint-drift")
    assert (finding["location"]["operator"], finding["details"]["moved"]) == (1, ["second", "third"])
    assert finding["message"].endswith("the cause lies after checkpoint '2' after operator 0 (ADD)")


def test_a_change_that_cancels_out_still_moves_a_checkpoint(project, configure, gate):
    configure("defaults: {checkpoints: first}")
    chain().save(project / "m.tflite")
    gate("golden", "update")
    chain((2, 1, 3)).save(project / "m.tflite")
    assert gate("simulate").rules() == {"checkpoint-drift"}


@pytest.mark.parametrize(
    ("marks", "name"), [({"names": ("a", "b_CHECKPOINT", "c")}, "b_CHECKPOINT"), ({"marker": True}, "marked")]
)
def test_the_model_can_mark_its_own(marks, name, project, gate):
    chain(**marks).save(project / "m.tflite")
    assert gate("golden", "update").code == 0
    chain((5, 2, 3), **marks).save(project / "m.tflite")
    assert gate("simulate").finding("checkpoint-drift")["details"]["moved"] == [name]


def test_other_checkpoints_need_an_update(project, configure, gate):
    chain().save(project / "m.tflite")
    for checkpoints, problem in (("first", None), ("third", "holds first, but"), ("", "are now none")):
        configure(f"defaults: {{checkpoints: [{checkpoints}]}}")
        if problem:
            assert problem in gate("simulate").finding("golden-missing")["message"]
        assert (gate("golden", "update").code, gate("simulate").code) == (0, 0)
    assert len(list(project.glob("tflite-goldens/m.tflite/*"))) == 1


@pytest.mark.parametrize(
    ("name", "message"), [("frist", "did you mean 'first'"), ("ir", "could be tensor 2 'first', tensor 6")]
)
def test_a_name_must_match_one_tensor(name, message, project, configure, gate):
    chain().save(project / "m.tflite")
    configure(f"defaults: {{checkpoints: {name}}}")
    assert message in error_of(gate("golden", "update"))


def test_against_arrays_saved_from_training(project, configure, gate):
    chain().save(project / "m.tflite")
    samples = np.arange(6, dtype=np.float32).reshape(2, 3)
    np.save("samples.npy", samples)
    configure("defaults: {inputs: samples.npy, checkpoints: [{tensor: second, expected: second.npy}]}")
    gate("golden", "update")

    np.save("second.npy", samples + 3)
    assert gate("simulate").code == 0
    np.save("second.npy", samples + np.float32([[3], [4]]))
    finding = gate("simulate").finding("checkpoint-training")
    assert "differs in 1 of 2 cases, most in 'samples.npy[1]': element [0, 0] is 6, training 7" in finding["message"]
    np.save("second.npy", samples.T)
    assert "has shape [3, 2], but" in error_of(gate("simulate"))
    np.save("second.npy", samples[:1] + 3)
    assert "holds 1 sample, and `inputs` 2" in error_of(gate("simulate"))

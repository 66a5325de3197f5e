"""Faults that a model's outputs hide, and changes that are no faults."""

import json
import shutil
import zipfile
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest

from support.builder import ModelBuilder, dense, described, options
from support.goldens import GOLDEN, copy_format_1
from support.heads import classifier, constant, ssd
from tflite_gate.goldens.store import load_golden, stored_bytes


@pytest.fixture
def swap(project, gate):
    def run(before, after):
        before.save(project / "m.tflite")
        assert gate("golden", "update").code == 0
        after.save(project / "m.tflite")
        return gate("simulate")

    return run


def scaling(factors, shape):
    """Multiplies the input by factors that broadcast over it."""
    model = ModelBuilder()
    graph = model.main
    operands = [graph.input(shape, name="x"), graph.tensor(np.shape(factors), data=factors)]
    graph.operator("MUL", operands, [graph.output(shape, name="y")], options("Mul"))
    return model


@pytest.mark.parametrize("head", ["SOFTMAX", "LOGISTIC", "ARG_MAX"])
def test_a_change_that_the_head_hides_fails(swap, configure, gate, head):
    outcome = swap(classifier([60, -40, -40], head), classifier([60, -40, -45], head))
    assert (outcome.code, outcome.findings("output-drift")) == (1, [])
    assert "logit tensor 'logits' differs in 31 of 31 cases" in outcome.finding("logit-drift")["message"]
    configure("defaults: {logits: false}")
    assert gate("simulate").code == 0


def test_an_update_says_that_the_logits_moved(swap, gate):
    swap(classifier([60, -40, -40], "ARG_MAX"), classifier([60, -40, -45], "ARG_MAX"))
    changes = gate("golden", "update").model["runs"][0]["changes"]
    assert changes[1:] == [
        "no output moved",
        "logit tensor 'logits' moved in 31 of 31 cases by up to 5, 31 beyond the tolerance",
    ]


def test_a_model_that_lost_its_head_is_compared_by_its_outputs(swap):
    outcome = swap(classifier([0, 0, 0]), classifier([0, 0, 0], None))
    assert "only the outputs were compared" in outcome.finding("logits-unavailable")["message"]
    assert outcome.finding("output-drift")


def test_an_offered_tolerance_passes_the_logits_too(swap, configure, gate):
    fix = swap(classifier([0, 0, 0]), classifier([0.05, 0, 0])).finding("output-drift")["fix"]
    configure(f"defaults: {{{fix.split('`')[3]}}}")
    assert gate("simulate").code == 0


def test_no_tolerance_lets_a_class_vanish(swap, configure):
    configure("defaults: {tolerance: {atol: 1}, logits: false}")
    finding = swap(classifier([0, 0, 0]), classifier([0, -30, 0])).finding("output-drift")
    assert ("has lost a class" in finding["message"], finding["details"]["vanished"]) == (True, ["class 1"])


def test_pixel_boxes_do_not_widen_the_limit_for_scores(swap):
    factors = np.float32([640] * 4 + [0.5] * 80).reshape(84, 1)
    faulty = np.where(np.arange(84)[:, None] == 9, 0, factors)
    finding = swap(scaling(factors, [1, 84, 100]), scaling(faulty, [1, 84, 100])).finding("output-drift")
    assert (finding["details"]["element"][1], "(limit 0.01)" in finding["message"]) == (9, True)


def test_a_large_output_stays_small_and_one_wrong_element_still_shows(swap):
    shape, factors = [1, 128, 128, 21], np.ones((128, 128, 21), np.float32)
    faulty = factors.copy()
    faulty[5, 7, 3] = 50
    outcome = swap(scaling(factors, shape), scaling(faulty, shape))
    assert "of channel 3 is" in outcome.finding("output-drift")["message"]
    assert stored_bytes(str(GOLDEN)) < 3_100_000


def test_a_golden_that_shrank_while_it_was_recorded_passes(swap):
    model = scaling([2], [1, 100, 100, 8])
    assert swap(model, model).code == 0
    assert 64 < load_golden(str(GOLDEN)).manifest.sample < 80_000


def test_boxes_that_trade_slots_pass(swap, configure):
    configure("defaults: {logits: false}")
    outcome = swap(ssd([[0.801, 0], [0, 0.8]]), ssd([[0.8, 0], [0, 0.801]]))
    assert (outcome.code, any(it["moved"] for it in outcome.model["runs"][0]["outputs"])) == (0, True)


@pytest.mark.parametrize(
    ("changed", "words"),
    [
        (ssd([[0.8, 0], [0.6, 0]]), "class 1 with score 0.60 at [0.60, 0.60, 0.80, 0.80] is now class 0"),
        (ssd([[0.8, 0], [0, 0.1]]), "class 1 with score 0.60 at [0.60, 0.60, 0.80, 0.80] is gone"),
        (ssd([[0.8, 0], [0, 0.6]], shift=0.03), "is now class 0 with score 0.80 at [0.23"),
    ],
)
def test_a_box_that_changed_fails(swap, changed, words):
    assert words in swap(ssd([[0.8, 0], [0, 0.6]]), changed).finding("output-drift")["message"]


@pytest.mark.parametrize("command", ["check", "simulate", "run"])
def test_a_reordered_label_file_fails(project, configure, gate, command):
    dense().save(project / "m.tflite")
    configure("defaults: {class_names: labels.txt}")
    Path("labels.txt").write_text("cat\ndog\nnaïve\nowl\n", "utf-8")
    gate("golden", "update")
    Path("labels.txt").write_text("cat\r\ndog\r\nnaïve\r\nowl", "utf-16")
    assert gate(command).code == 0
    Path("labels.txt").write_text("dog\ncat\nnaïve\nowl\n", "utf-8")
    assert gate(command).finding("class-names-changed")["message"] == (
        "the class names in the config are in another order: class 0 was 'cat' and is 'dog', and 1 more differ"
    )


def test_class_names_in_the_metadata_belong_to_the_contract(project, configure, gate):
    def save(names):
        described(dense(), "labels.txt").save(project / "m.tflite")
        with zipfile.ZipFile("m.tflite", "a") as archive:
            archive.writestr("labels.txt", "\n".join(names))

    save("abcd")
    gate("golden", "update")
    save("abdc")
    assert "class 2 was 'c' and is 'd'" in gate("check").finding("class-names-changed")["message"]
    dense().save(project / "m.tflite")
    assert "and now has none" in gate("check").finding("class-names-changed")["message"]
    configure("defaults: {class_names: [a, b, c, d]}")
    assert not gate("check").findings("class-names-changed")


@pytest.mark.parametrize(("inputs", "severity"), [("", "warning"), ("inputs: x.npy", "note")])
def test_new_bytes_with_the_same_outputs_are_reported(swap, configure, inputs, severity):
    np.save("x.npy", np.ones((1, 8), np.float32))
    configure(f"defaults: {{{inputs}}}")
    tagged = dense()
    tagged.metadata("author", b"someone")
    outcome = swap(dense(), tagged)
    assert (outcome.code, outcome.finding("outputs-unchanged")["severity"]) == (0, severity)


def test_a_model_with_state_is_pointed_to_sequences(corpus, gate):
    shutil.copy(corpus / "public/micro-wake-word-models/okay_nabu.tflite", "m.tflite")
    outcome = gate("golden", "update")
    assert "`sequences:`" in outcome.finding("no-sequences")["fix"]
    assert outcome.model["runs"][0]["cases"] == 31 + 64


def test_a_golden_of_format_1_says_what_a_new_one_adds(gate):
    copy_format_1()
    outcome = gate("simulate")
    assert (outcome.code, outcome.finding("golden-outdated")["message"]) == (
        0,
        "recording the golden again would add cases with patterns",
    )
    assert "the golden's format changed from 1 to 2" in gate("golden", "update").model["runs"][0]["changes"]
    assert not gate("simulate").findings("golden-outdated")


def test_a_golden_of_format_2_is_read(configure, gate):
    """Never write the sample anew. It holds sampled outputs, their summaries, logits and class names."""
    shutil.copytree(Path(__file__).parent / "format-2", GOLDEN)
    configure("defaults: {class_names: [a, b, c], golden_sample: 2, pattern_cases: 2}")
    classifier([1, 0, 0]).save(Path("m.tflite"))
    assert json.loads((GOLDEN / "manifest.json").read_text())["tflite_gate_golden"] == 2
    outcome = gate("run")
    assert (outcome.code, outcome.model["runs"][0]["compared_outputs"]) == (0, 9)
    classifier([2, 1, 1]).save(Path("m.tflite"))
    assert gate("run").rules() == {"logit-drift"}


def test_planted_faults_are_counted_and_never_fail(project, configure, gate):
    classifier([1, 2, 3]).save(project / "m.tflite")
    gate("golden", "update")
    details = gate("simulate", "--sensitivity").finding("sensitivity")["details"]
    assert details == {"planted": 7, "noticed": 7, "missed": []}

    configure("defaults: {tolerance: {atol: 0.2}}")
    outcome = gate("simulate", "--sensitivity", "--strict")
    assert outcome.code == 0
    assert "they miss that" in outcome.finding("sensitivity")["message"]
    assert (
        "the weights are a tenth smaller in operator 0 (FULLY_CONNECTED)" in outcome.finding("sensitivity")["message"]
    )


def test_another_processor_s_rounding_is_allowed_for_the_same_file_only(project, gate):
    def as_if_recorded_elsewhere(factor):
        """Stores the outputs of a slightly different model as this one's."""
        scaling([factor], [1, 4]).save(project / "m.tflite")
        gate("golden", "update")
        scaling([1], [1, 4]).save(project / "m.tflite")
        manifest = json.loads((GOLDEN / "manifest.json").read_text())
        manifest["model_sha256"] = sha256(Path("m.tflite").read_bytes()).hexdigest()
        manifest["environment"]["processor"] = "riscv64"
        (GOLDEN / "manifest.json").write_text(json.dumps(manifest))

    as_if_recorded_elsewhere(1.3)
    assert gate("simulate").code == 1
    as_if_recorded_elsewhere(1.05)
    outcome = gate("simulate")
    assert (outcome.code, outcome.finding("other-processor")["severity"]) == (0, "note")
    scaling([1.001], [1, 4]).save(project / "m.tflite")
    assert gate("simulate").code == 1


def test_one_box_of_many_that_changes_its_class_is_no_tie(swap, configure):
    def listing(best_class):
        rows = [[n / 20, 0, n / 20 + 0.04, 0.5, 0.9 - n / 50, 0 if n else best_class] for n in range(20)]
        return constant(np.array([rows]))

    configure("defaults: {detection: yolo-nms}")
    assert "is now class 2" in swap(listing(1), listing(2)).finding("output-drift")["message"]


def test_coarser_logits_do_not_widen_their_own_tolerance(swap):
    def quantized(logit_scale):
        model = dense("int8")
        graph = model.main
        graph.raw.tensors[3].quantization.scale = np.float32([logit_scale])
        scores = graph.tensor([1, 4], "int8", scale=1 / 256, zero_point=-128)
        graph.operator("SOFTMAX", [3], [scores], options("Softmax", beta=1e-4))
        graph.raw.outputs = [scores]
        return model

    assert swap(quantized(1 / 16), quantized(1)).finding("logit-drift")

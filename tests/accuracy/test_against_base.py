"""Better or worse: the model against its version at the base."""

from base64 import b64decode
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support.builder import ModelBuilder, dense, options
from support.heads import classifier
from support.repository import commit_all, git
from tflite_gate.checks.accuracy.paired import judge_drop, judge_successes

X = np.random.RandomState(1).uniform(-1, 1, (400, 8)).astype(np.float32)
LOGITS = X @ np.random.RandomState(0).uniform(-1, 1, (3, 8)).T
Y = LOGITS.argmax(axis=1)


@pytest.fixture
def change(project, configure, gate):
    """Commits one model, puts another in its place, records its golden again and compares them."""

    def run(old, new, keys="dataset: d.npz", samples=400, edits=()):
        np.savez("d.npz", x=X[:samples], labels=Y[:samples])
        np.save("x.npy", X[:samples])
        np.save("y.npy", Y[:samples])
        configure(f"models: [{{path: m.tflite, {keys}}}]")
        git("init", "-q", "-b", "main")
        old.save(Path("m.tflite"))
        commit_all()
        new.save(Path("m.tflite"))
        for name, text in edits:
            Path(name).write_text(text)
        assert gate("golden", "update").code == 0
        return gate("simulate", "--base", "main")

    return run


def test_a_drop_fails_though_the_golden_was_recorded_again(change):
    keys = "dataset: d.npz, snr: 10, class_names: [ant, bee, cow]"
    outcome = change(classifier([0, 0, 0]), classifier([0, -1, 0]), keys)
    broke = np.flatnonzero((LOGITS - np.eye(3)[1]).argmax(axis=1) != Y)
    (compared,) = outcome.model["accuracy_changes"]
    clean, noisy = compared["metrics"]
    assert (outcome.code, compared["verdict"], compared["changed_answers"]) == (1, "worse", len(broke))
    assert (clean["old"], clean["new"], clean["broke"], clean["fixed"]) == (1, (400 - len(broke)) / 400, len(broke), 0)
    assert (clean["worst_class"]["name"], noisy["snr_db"], noisy["fixed"] > 0) == ("bee", 10, True)
    assert compared["broke"] == [f"d.npz[{n}]" for n in broke]
    assert compared["most_changed"][0]["old"]["text"] == "bee"


def test_a_mended_model_is_no_worse(change):
    outcome = change(classifier([0, -1, 0]), classifier([0, 0, 0]))
    (compared,) = outcome.model["accuracy_changes"]
    assert (outcome.code, compared["verdict"], compared["broke"], len(compared["fixed"]) > 0) == (
        0,
        "no worse",
        [],
        True,
    )


def test_a_model_that_fails_otherwise_gets_no_green_mark_for_its_metrics(change, cli):
    change(classifier([0, -1, 0]), classifier([0, 0, 0]), "dataset: d.npz, metrics: {top-1: {min: 100%}}")
    cli("simulate", "--base", "main", "--report", "markdown=good.md")
    assert "### ✅ `m.tflite`: no worse\n" in Path("good.md").read_text(encoding="utf-8")
    classifier([0, -0.5, 0]).save(Path("m.tflite"))
    cli("simulate", "--base", "main", "--report", "markdown=bad.md", "--report", "html=bad.html")
    assert "### ❌ `m.tflite`: no worse, but it fails another check" in Path("bad.md").read_text(encoding="utf-8")
    assert "no worse, but it fails another check" in Path("bad.html").read_text(encoding="utf-8")


def test_a_sigmoid_with_labels_of_0_and_1_is_a_classifier(project, configure, gate):
    classifier([0], "LOGISTIC").save(Path("m.tflite"))
    np.savez("d.npz", x=X, labels=(LOGITS[:, 0] > 0).astype(int))
    configure("models: [{path: m.tflite, dataset: d.npz}]")
    (metric,) = gate("simulate").model["accuracy"][0]["metrics"]
    assert (metric["metric"], metric["value"]) == ("top-1", 1)


def test_few_samples_are_unsure_and_warn(change):
    outcome = change(classifier([0, 0, 0]), classifier([1e-3, 0, 0]), samples=20)
    assert (outcome.code, outcome.finding("accuracy-unsure")["details"]["samples_needed"]) == (0, 133)


def test_the_same_outputs_are_no_worse_on_few_samples(change):
    tagged = classifier([0, 0, 0])
    tagged.metadata("author", b"someone")
    assert change(classifier([0, 0, 0]), tagged, samples=20).model["accuracy_changes"][0]["verdict"] == "no worse"


def test_max_drop_sets_the_margin(change):
    outcome = change(classifier([0, 0, 0]), classifier([0, -1, 0]), "dataset: d.npz, metrics: {top-1: {max_drop: 50%}}")
    assert (outcome.code, outcome.model["accuracy_changes"][0]["verdict"]) == (0, "no worse")


def test_with_no_labels_the_direction_is_unknown(change):
    outcome = change(classifier([0, 0, 0]), classifier([0, -1, 0]), "inputs: x.npy")
    changed = np.count_nonzero((LOGITS - np.eye(3)[1]).argmax(axis=1) != Y)
    assert (outcome.code, outcome.model["accuracy_changes"][0]["verdict"]) == (0, "unknown")
    assert outcome.finding("answers-changed")["message"].startswith(f"{changed} of 400 answers changed since main")


def test_an_old_version_that_takes_other_inputs_is_a_warning(change):
    outcome = change(dense(inputs=5), classifier([0, 0, 0]))
    assert (outcome.code, outcome.finding("base-not-scored")["severity"]) == (0, "warning")


def save_by_name():
    for number, name in enumerate(["ant", "bee", "cow"]):
        Path("data", name).mkdir(parents=True)
        np.save(f"data/{name}/all.npy", X[number == Y])


@pytest.mark.parametrize("reference", ["", ", reference: main"])
def test_the_old_version_keeps_its_own_class_names(change, gate, reference):
    save_by_name()
    Path("names.txt").write_text("ant\nbee\ncow")
    same = classifier([0, 0, 0])
    assert not change(same, same, f"dataset: data, class_names: names.txt{reference}").model["accuracy_changes"]
    commit_all()
    Path("names.txt").write_text("bee\nant\ncow")
    gate("golden", "update")
    outcome = gate("simulate", "--base", "main")
    assert outcome.finding("accuracy-worse")["details"]["old"] == 1
    assert [it["details"]["reference"] for it in outcome.findings("accuracy-drop")] == [1] * bool(reference)
    assert "the class names in the config are in another order" in outcome.out


def test_the_old_version_keeps_its_own_preprocessing(change):
    Path("own.py").write_text("def prepare(x): return x")
    same, keys = classifier([0, 0, 0]), "dataset: x.npy, labels: y.npy, preprocess: 'own:prepare'"
    details = change(same, same, keys, edits=[("own.py", "def prepare(x): return -x")]).finding("accuracy-worse")[
        "details"
    ]
    assert (details["old"], details["new"]) == (1, 0)


def test_numbers_for_classes_that_moved_are_not_trusted(change, gate, cli):
    Path("names.txt").write_text("ant\nbee\ncow")
    change(classifier([0, 0, 0]), classifier([0, 0, 0]), "dataset: d.npz, class_names: names.txt")
    Path("names.txt").write_text("bee\nant\ncow")
    gate("golden", "update")
    assert "passed, but 1 model could not be compared" in cli("simulate", "--base", "main", "--format", "markdown").out


def test_a_metric_with_no_limit_that_got_worse_is_not_green(change):
    Path("own.py").write_text("def one(output, label): return 1")
    np.save("t.npy", LOGITS)
    keys = "dataset: x.npy, labels: t.npy, metrics: ['own:one', mse]"
    outcome = change(classifier([0, 0, 0], None), classifier([1, 0, 0], None), keys)
    assert (outcome.code, outcome.model["accuracy_changes"][0]["verdict"]) == (0, "unsure")
    assert "Give mse a `max_drop`" in outcome.finding("accuracy-unsure")["fix"]


def test_a_change_in_a_few_values_of_another_output_counts(change):
    def with_landmarks(first):
        model = classifier([0, 0, 0])
        operands = [0, model.main.tensor([3000, 8], data=0), model.main.tensor([3000], data=[first, *[1] * 2999])]
        model.main.operator("FULLY_CONNECTED", operands, [model.main.output([1, 3000])], options("FullyConnected"))
        return model

    outcome = change(with_landmarks(1), with_landmarks(-5), "inputs: x.npy", samples=10)
    assert outcome.model["accuracy_changes"][0]["changed_answers"] == 10


def brightest_colour(side, order):
    model = ModelBuilder()
    graph = model.main
    means = graph.tensor([1, 3])
    graph.operator(
        "MEAN", [graph.input([1, side, side, 3]), graph.tensor([2], "int32", data=[1, 2])], [means], options("Reducer")
    )
    operands = [means, graph.tensor([3, 3], data=np.eye(3)[order]), -1]
    graph.operator("FULLY_CONNECTED", operands, [graph.output([1, 3])], options("FullyConnected"))
    return model


@pytest.mark.parametrize("show", [True, False])
def test_each_version_reads_the_photos_its_own_way_and_the_report_holds_them(change, cli, show):
    for colour in ("red", "green", "blue"):
        Path("photos", colour).mkdir(parents=True)
        Image.new("RGB", (640, 320), colour).save(f"photos/{colour}/1.webp")
    keys = "dataset: photos, class_names: [red, green, blue], image: {resize: stretch, mean: 0, std: 255}"
    outcome = change(brightest_colour(8, [0, 1, 2]), brightest_colour(16, [2, 1, 0]), f"{keys}, show_samples: {show}")
    (compared,) = outcome.model["accuracy_changes"]
    pictures = [Image.open(BytesIO(b64decode(it["picture_jpeg"]))).size for it in compared["most_changed"]]
    assert (compared["metrics"][0]["broke"], pictures) == (2, [(320, 160)] * 2 * show)
    assert ("red/1.webp" in outcome.out) == show
    page = ["simulate", "--base", "main", "--format", "html"]
    assert ("image/jpeg" in cli(*page).out, "1.webp" in cli(*page, "--no-samples").out) == (show, False)


@pytest.mark.parametrize("reference", ["main", "'main:m.tflite'", "HEAD~0"])
def test_the_reference_may_name_a_revision(change, reference):
    outcome = change(classifier([0, 0, 0]), classifier([0, -1, 0]), f"dataset: d.npz, reference: {reference}")
    assert outcome.finding("accuracy-drop")["details"]["reference"] == 1


def test_a_reference_that_is_neither_a_file_nor_a_revision_is_an_error(change):
    outcome = change(classifier([0, 0, 0]), classifier([0, 0, 0]), "dataset: d.npz, reference: mian")
    assert (outcome.code, "the reference mian: there is no file mian" in outcome.model["error"]) == (2, True)


def test_the_samples_that_are_asked_for_settle_it():
    verdict = judge_successes(broke=3, fixed=2, samples=100, margin=0.02)
    enough, too_few = (round(verdict.samples_needed / 100) + it for it in (1, -1))
    assert judge_successes(3 * enough, 2 * enough, 100 * enough, 0.02).word == "no worse"
    assert judge_successes(3 * too_few, 2 * too_few, 100 * too_few, 0.02).word == "unsure"


def test_a_drop_at_the_margin_is_seldom_called_no_worse():
    random, words = np.random.RandomState(0), []
    for _ in range(400):
        drops = random.normal(0.02, 0.1, 200)
        words.append(judge_drop(drops.mean(), lambda among, it=drops: it[among].mean(), 200, 0.02).word)
    assert 0.02 < words.count("no worse") / 400 < 0.08

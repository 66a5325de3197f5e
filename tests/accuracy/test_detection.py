"""Detectors: their layouts, their labels and their mean average precision."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support.heads import constant, ssd
from support.repository import commit_all, git

NAMES = "class_names: [cat, dog]"


def yolo(layout, scale=1):
    """Finds a cat in the left half of a 2:1 photo that was letterboxed, and finds it again with a lower score."""
    centres = np.zeros((100, 4))
    centres[:2] = np.array([[0.25, 0.5, 0.5, 0.5], [0.26, 0.5, 0.5, 0.5]]) * scale
    scores = np.zeros((100, 2))
    scores[:2, 0] = 0.9, 0.8
    if layout == "yolo-nms":
        return constant(np.array([[[0, 0.25 * scale, 0.5 * scale, 0.75 * scale, 0.9, 0], *[[0] * 6] * 9]]))
    rows = np.hstack([centres, np.ones((100, 1)), scores] if layout == "yolov5" else [centres, scores])
    return constant((rows if layout == "yolov5" else rows.T)[np.newaxis])


def coco(*boxes, size=(200, 100)):
    """The ids differ from the model's numbers, and are in another order."""
    categories = {"dog": 3, "cat": 7, "owl": 9}
    return json.dumps(
        {
            "images": [{"id": 5, "file_name": "a.png", "width": size[0], "height": size[1]}],
            "categories": [{"id": number, "name": name} for name, number in categories.items()],
            "annotations": [{"image_id": 5, "category_id": categories[name], "bbox": box} for name, box in boxes],
        }
    )


@pytest.fixture
def score(project, configure, gate):
    def run(model, files, keys="", layout="yolov8"):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)
        Path("data/images").mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (200, 100)).save("data/images/a.png")
        model.save(Path("m.tflite"))
        image = "image: {resize: letterbox, mean: 0, std: 255}"
        configure(f"defaults: {{dataset: data/images, detection: {layout}, {NAMES}, {image}, {keys}}}")
        outcome = gate("simulate")
        return (
            outcome.model["error"]
            if outcome.code == 2
            else {it["metric"]: it for it in outcome.model["accuracy"][0]["metrics"]}
        )

    return run


CAT = ("cat", [0, 0, 100, 100])


@pytest.mark.parametrize("scale", [1, 64])
@pytest.mark.parametrize("layout", ["yolov5", "yolov8", "yolo-nms"])
def test_each_layout_is_decoded_onto_the_photo(score, layout, scale):
    metrics = score(yolo(layout, scale), {"c.json": coco(CAT)}, "labels: c.json", layout)
    assert [it["value"] for it in metrics.values()] == pytest.approx([1, 1])


def test_ap_is_given_by_class_over_coco_s_thresholds(score):
    """An IoU of 0.72 passes five of the ten thresholds, and the dog is missed."""
    labels = coco(("cat", [0, 0, 72, 100]), ("dog", [150, 0, 50, 50]))
    metrics = score(yolo("yolov8"), {"data/images/_annotations.coco.json": labels})
    assert [metrics[it]["value"] for it in ("map", "map50")] == pytest.approx([0.25, 0.5])
    assert {it["name"]: it["value"] for it in metrics["map"]["classes"]} == pytest.approx({"cat": 0.5, "dog": 0})


@pytest.mark.parametrize(
    "files",
    [
        {"data/labels/a.txt": "0 0.25 0.5 0.5 1\n"},
        {"data/images/a.txt": "0 0.25 0.5 0.5 1"},
        {"data/labels/a.txt": "1 0.25 0.5 0.5 1\r\n\r\n", "data/pets8.yaml": "names: {0: dog, 1: Cat}"},
        {"data/labels/a.txt": "1 0 0 0.5 0 0.5 1 0 1", "data/labels/classes.txt": "dog\ncat"},
    ],
)
def test_yolo_labels_are_found_and_matched_by_name(score, files):
    assert score(yolo("yolov8"), files)["map"]["value"] == pytest.approx(1)


def test_only_leaves_out_classes_that_the_model_lacks(score):
    files = {"c.json": coco(CAT, ("owl", [0, 0, 9, 9]))}
    assert "there is no class 'owl'" in score(yolo("yolov8"), files, "labels: c.json")
    assert score(yolo("yolov8"), files, "labels: c.json, metrics: {map: {only: cat}}")["map"]["value"] == pytest.approx(
        1
    )


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("data/labels/a.txt", "0 50 50 100 100", "line 1 has values over 1"),
        ("data/labels/a.txt", "cat 0.5 0.5 1 1", "line 1 is not `CLASS X Y WIDTH HEIGHT`"),
        ("data/labels/a.txt", "2 0.5 0.5 1 1", "there is no class 2"),
        ("data/labels/b.txt", "0 0.5 0.5 1 1", "no .txt file with the name of a sample"),
        ("data/images/labels.json", "{}", "it lacks 'categories'"),
        ("data/images/labels.json", coco(CAT, size=(100, 200)), "gives it other proportions"),
        ("data/images/labels.json", coco(CAT).replace("a.png", "b.png"), "does not list the image 'a.png'"),
        ("data/images/labels.json", coco(), "the dataset's labels hold none"),
    ],
)
def test_labels_that_do_not_fit_are_named(score, name, text, words):
    assert words in score(yolo("yolov8"), {name: text})


def test_an_ssd_is_recognised_by_its_operator(project, configure, gate):
    Path("data").mkdir()
    np.save("data/a.npy", np.zeros((1, 1, 1), np.float32))
    Path("c.json").write_text(coco(("cat", [40, 20, 40, 20]), ("dog", [0, 0, 9, 9])).replace("a.png", "a.npy"))
    ssd([[0.8, 0], [0, 0.6]]).save(Path("m.tflite"))
    configure(f"defaults: {{dataset: data, labels: c.json, {NAMES}, metrics: {{map: {{min: 60%}}}}}}")
    assert "map is 50.00% on 1 sample" in gate("simulate").finding("accuracy-limit")["message"]


def test_a_label_file_belongs_to_one_photo(score):
    Path("data/images/empty").mkdir(parents=True)
    Image.new("RGB", (200, 100)).save("data/images/empty/a.png")
    assert score(yolo("yolov8"), {"data/labels/a.txt": "0 0.25 0.5 0.5 1"})["map"]["classes"][0]["samples"] == 1
    assert "both fit one image" in score(yolo("yolov8"), {"c.json": coco(CAT)}, "labels: c.json")


def test_of_several_splits_the_photos_own_is_read(score):
    files = {"all/train/a.txt": "1 0.5 0.5 1 1", "all/images/a.txt": "0 0.25 0.5 0.5 1"}
    assert score(yolo("yolov8"), files, "labels: all")["map"]["value"] == pytest.approx(1)
    Path("all/images").rename("all/val")
    assert "several samples or labels are called 'a'" in score(yolo("yolov8"), {}, "labels: all")


def test_every_class_that_the_model_lacks_is_named_before_it_runs(score, gate):
    files = {
        "data/labels/a.txt": "0 .5 .5 1 1\n1 .5 .5 1 1\n2 .5 .5 1 1",
        "data/data.yaml": "names: [cat, dogs, owl, ox]",
    }
    error = score(yolo("yolov8"), files)
    assert "data/data.yaml: there is no class 'dogs' (is it 'dog'?), 'owl' in `class_names`." in error
    outcome = gate("simulate")
    assert (outcome.code, outcome.findings("golden-missing")) == (2, [])  # which a run of the cases would report


def test_labels_without_names_are_mentioned_once(score, gate):
    score(yolo("yolov8"), {"data/labels/a.txt": "0 0.25 0.5 0.5 1"})
    assert gate("simulate").out.count("their numbers are taken for the model's") == 1


def finding(*boxes):
    return constant(np.array([[*boxes, *[[0] * 6] * (10 - len(boxes))]], float))


def test_a_box_that_slips_under_the_threshold_is_a_changed_answer(score, cli):
    score(finding([0, 0.25, 0.5, 0.75, 0.51, 0]), {"c.json": coco(CAT)}, "labels: c.json", "yolo-nms")
    git("init", "--initial-branch", "main")
    commit_all()
    finding([0, 0.25, 0.5, 0.75, 0.49, 0]).save(Path("m.tflite"))
    out = cli("simulate", "--base", "main").out
    assert "lost a labelled box: 1 photo" in out
    assert "changed: 1 of 1 answer" in out


def test_a_photo_that_was_never_wholly_right_can_lose_a_box(score, cli):
    cat, stray = [0, 0.25, 0.5, 0.75, 0.9, 0], [0.5, 0.5, 0.7, 0.7, 0.9, 0]
    labels = coco(CAT, ("dog", [150, 0, 50, 50]))
    score(finding(cat), {"c.json": labels}, "labels: c.json", "yolo-nms")
    git("init", "--initial-branch", "main")
    commit_all()
    finding(stray).save(Path("m.tflite"))
    out = cli("simulate", "--base", "main", "--report", "json=r.json").out
    assert "labelled boxes found: 0 of 2 (was 1)\n    boxes that match no label: 1 (was 0)" in out
    assert "lost a labelled box: 1 photo: a.png\n    gained a labelled box: 0 photos" in out
    assert "to 0.0% on 1 labelled box\n" in out
    (sample,) = json.loads(Path("r.json").read_text())["models"][0]["accuracy_changes"][0]["most_changed"]
    assert [(it["name"], it["left"]) for it in sample["labelled_boxes"]] == [("cat", 0), ("dog", 0.75)]
    assert (sample["old"]["found"], sample["new"]["found"]) == (1, 0)

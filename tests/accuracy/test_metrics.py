"""Each metric on outputs whose score can be worked out on paper."""

import numpy as np
import pytest
from PIL import Image

from support.data import write
from support.outcomes import error_of


def test_top_k_with_ties_and_nan(accuracy):
    write("data.csv", "3,.1,.2,.3,.4\n2,.1,.2,.3,.4\n1,.5,.5,0,0\n0,nan,0,0,0\n0,.1,.2,.3,.4\n")
    report = accuracy("dataset: data.csv", "labels: {column: 0}", "metrics: [top-1, top-2]", x=[1, 4])
    assert report["values"] == {"top-1": 1 / 5, "top-2": 3 / 5}
    assert [it["predicted"] for it in report["mistakes"]] == ["3", "0", "NaN", "3"]


def test_one_score_is_yes_or_no(accuracy, score):
    write("data.csv", "x,label\n0.2,0\n0.7,1\n0.9,1\n")
    assert "set `metrics`" in error_of(score("dataset: data.csv", x=[1, 1]))
    assert accuracy("dataset: data.csv", "metrics: {top-1: {threshold: 0.8}}")["values"] == {"top-1": 2 / 3}


def test_mse_and_mae(accuracy):
    write("data.npz", {"x": [[1, 2], [3, 4]], "y": [[1.5, 2], [0, 4]]})
    report = accuracy("dataset: data.npz", x=[1, 2])
    assert report["values"] == {"mse": (0.25 + 9) / 4, "mae": 3.5 / 4}
    assert report["mistakes"][0]["sample"] == "data.npz[1]"


def test_box_iou_pairs_boxes_and_counts_those_left_over(accuracy):
    boxes = [[0, 0, 2, 2], [4, 4, 6, 6], [8, 8, 9, 9]]
    for name in "ab":
        write(f"data/{name}.npz", {"boxes": [boxes], "scores": [[0.9, 0.8, 0.1]]})
    write("boxes/a.txt", "4 4 6 6\n1 0 3 2\n8 8 9 9\n")
    write("boxes/b.txt", "")
    lines = ("dataset: data", "labels: boxes", "metrics: {box-iou: {scores: scores_out}}")
    assert accuracy(*lines, boxes=[1, 3, 4], scores=[1, 3])["values"]["box-iou"] == pytest.approx((1 + 1 / 3) / 5)


@pytest.mark.parametrize(("layout", "iou"), [("corner-size", 1 / 16), ("centre-size", 1 / 4)])
def test_box_formats(accuracy, layout, iou):
    write("data.npz", {"x": [[0, 0, 4, 4]], "y": [[1, 1, 2, 2] if layout == "centre-size" else [1, 1, 1, 1]]})
    assert accuracy("dataset: data.npz", f"metrics: {{box-iou: {{box_format: {layout}}}}}", x=[1, 4])["values"] == {
        "box-iou": iou
    }


def test_mask_iou_with_a_larger_palette_mask_and_ignored_pixels(accuracy):
    write("data/a.npy", np.eye(3)[[[0, 0], [1, 2]]])
    mask = Image.fromarray(np.uint8([[0, 1], [1, 255]]).repeat(3, 0).repeat(3, 1))
    mask.putpalette(bytes(range(256)) * 3)
    write("masks/a.png", mask)
    report = accuracy("dataset: data", "labels: masks", "metrics: mask-iou", x=[1, 2, 2, 3])
    assert report["values"] == {"mask-iou": (1 / 2 + 1 / 2) / 2}


def test_a_binary_mask_scores_the_foreground(accuracy):
    write("data.npz", {"x": [[[0.9, 0.6], [0.1, 0.2]]], "y": [[[255, 0], [255, 0]]]})
    assert accuracy("dataset: data.npz", "metrics: mask-iou", x=[1, 2, 2, 1])["values"] == {"mask-iou": 1 / 3}


def test_word_error_rate_of_ctc_scores(accuracy):
    tokens = " nog"
    for name, steps in (("a", "nn_oo  g_oo"), ("b", "no_o ______")):
        write(f"data/{name}.npy", np.eye(5)[[f"{tokens}_".index(step) for step in steps]])
    write("tokens.txt", "\n".join(tokens))
    write("data/labels.csv", 'a.npy,"No, go!"\nb.npy,no no go\n')
    report = accuracy("dataset: data", "class_names: tokens.txt", "metrics: wer", x=[1, 11, 5])
    assert report["values"] == {"wer": 3 / 5}
    assert [it["predicted"] for it in report["predictions"]] == ["no go", "noo"]


def test_word_error_rate_of_token_numbers(accuracy):
    write("data.npz", {"x": np.int32([[1, 2, 2, 0]]), "y": ["turn off"]})
    lines = ("dataset: data.npz", "class_names: [<pad>, turn, off]", "metrics: wer")
    assert accuracy(*lines, x=[1, 4], type="int32")["values"] == {"wer": 1 / 2}


def test_the_users_own_function(score):
    write("data.npz", {"x": [[1, 2], [3, 4]], "y": [1, 2]})
    write("quality.py", "def gap(output, label):\n    return output.sum() - label")
    outcome = score("dataset: data.npz", "metrics: {quality:gap: {better: lower, max: 3}}", x=[1, 2])
    assert outcome.finding("accuracy-limit")["message"] == "quality:gap is 3.5 on 2 samples, over the maximum of 3"

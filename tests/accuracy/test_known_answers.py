"""Results that are published with public models."""

import shutil

import numpy as np

from support.needs import REPOSITORY, need_module
from tflite_gate.goldens.store import load_golden


def test_hand_gestures(accuracy, corpus):
    name = "hand-gesture-recognition-using-mediapipe"
    report = accuracy(
        f"dataset: {corpus}/inputs/{name}/keypoint.csv",
        "labels: {column: first}",
        f"class_names: {corpus}/inputs/{name}/keypoint_classifier_label.csv",
        model=corpus / f"public/{name}/keypoint_classifier.tflite",
    )
    assert (report["metrics"][0]["correct"], report["samples"], report["wrong"]) == (4295, 4450, 155)
    assert report["predictions"][0]["expected"] == "Open"


def test_digits_through_an_lstm(accuracy, corpus):
    report = accuracy(
        f"dataset: {corpus}/inputs/tflite-micro/sample?.png",
        "image: {range: [0, 1]}",
        model=corpus / "public/tflite-micro/trained_lstm.tflite",
    )
    assert [prediction["predicted"] for prediction in report["predictions"]] == list("0123456789")


def test_conv0_is_exact_on_tflite_micro(accuracy, gate, corpus):
    need_module("tflite_micro")
    model, data = corpus / "public/tflite-micro/conv0.tflite", corpus / "inputs/tflite-micro"
    report = accuracy(
        "runtime: tflm",
        f"inputs: {data}/conv0_input0_int16.csv",
        f"dataset: {data}/conv0_input0_int16.csv",
        "input_values: quantized",
        f"labels: {{path: {data}/conv0_golden_int16.csv, values: quantized}}",
        model=shutil.copy(model, "conv0.tflite"),
    )
    assert report["values"] == {"mse": 0, "mae": 0}
    golden = load_golden(gate("golden", "update").model["runs"][0]["golden"])
    (stored,) = (outputs[0].values for case, outputs in golden.cases() if case.real)
    expected = np.loadtxt(data / "conv0_golden_int16.csv", delimiter=",")
    assert np.array_equal(np.rint(stored / golden.manifest.entries[0].outputs[0].scale), expected)


def test_tiger_cat(score, cli, corpus):
    data, model = corpus / "inputs/test_data", corpus / "public/test_data/mobilenet_v1_0.25_128_quant.tflite"
    outcome = score(f"dataset: {data}/cat.bmp", f"class_names: {data}/imagenet_labels.txt", model=model, run=cli)
    assert "cat.bmp  tiger cat (0." in outcome.out


def test_class_names_come_from_the_appended_zip(accuracy, corpus):
    model = corpus / "public/tflite-support/mobilenet_v1_0.25_224_1_metadata_1.tflite"
    report = accuracy(f"dataset: {corpus}/inputs/tflite-support/burger-224.png", model=model)
    assert report["predictions"][0]["predicted"] == "cheeseburger"


def test_the_example(gate):
    outcome = gate("simulate", "--config", REPOSITORY / "examples/.tflite-gate.yaml")
    in_float, in_int8 = (model["accuracy"][0]["metrics"][0] for model in outcome.json["models"])
    assert outcome.code == 0
    assert (in_int8["samples"], in_int8["reference"]) == (360, in_float["value"])

"""Limits, the reference and noise."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from support.builder import ModelBuilder
from support.data import echo, wav, write
from support.needs import REPOSITORY, need_module
from support.outcomes import error_of
from tflite_gate.data.generated import with_noise

EXAMPLES = REPOSITORY / "examples"
DIGITS = (f"dataset: {EXAMPLES}/test_set.npz", f"reference: {EXAMPLES}/models/digits_float.tflite")


def coarse(wrong):
    """Of 100 samples, `wrong` have a margin that the model's quantization loses and the reference keeps."""
    echo("float.tflite", x=[1, 2])
    echo(x=[1, 2], type="int8", scale=1)
    write("data.npz", {"x": np.float32([[0, 0.1]] * wrong + [[0, 5]] * (100 - wrong)), "labels": [1] * 100})
    return "dataset: data.npz", "reference: float.tflite"


def test_with_no_dataset_accuracy_is_listed_as_skipped(score):
    model = score(x=[1, 2]).model
    assert model["accuracy"] == []
    assert {"check": "accuracy", "reason": "the config names no `dataset`"} in model["skipped"]


def test_a_drop_of_two_points_passes_and_three_fail(score):
    assert score(*coarse(2), "metrics: {top-1: {min: 98%}}").code == 0
    outcome = score(*coarse(3), "metrics: {top-1: {min: 98%}}")
    assert outcome.code == 1
    assert outcome.finding("accuracy-limit")["message"] == "top-1 is 97.00% on 100 samples, under the minimum of 98.00%"
    assert "3.00 points worse than the reference's 100.00%" in outcome.finding("accuracy-drop")["message"]


def test_a_miscalibrated_model_fails_by_its_drop(score):
    outcome = score(*DIGITS, model=shutil.copy(EXAMPLES / "broken/digits_miscalibrated.tflite", "."))
    assert outcome.finding("accuracy-drop")["details"]["drop"] > 0.05


def test_noise_levels_have_the_same_limits_unless_given_their_own(score):
    limits = "metrics: {top-1: {min: 90%, max_drop: 5%, at_snr: {-5 dB: {min: 10%}}}}"
    outcome = score(*DIGITS, "snr: [30, 0]", limits, model=shutil.copy(EXAMPLES / "models/digits_int8.tflite", "."))
    metrics = outcome.model["accuracy"][0]["metrics"]
    assert [metric["snr_db"] for metric in metrics] == [None, 30, 0, -5]
    for side in ("value", "reference"):
        assert metrics[1][side] > metrics[2][side] > metrics[3][side]
    assert outcome.finding("accuracy-limit")["details"]["snr_db"] == 0


@pytest.mark.parametrize("level", [-5, 10, 40])
def test_noise_has_the_ratio_asked_for(level):
    signal = np.float32(3 + np.sin(np.arange(50_000)))
    noise = with_noise(signal, level, "seed") - signal
    assert 10 * np.log10(signal.var() / noise.var()) == pytest.approx(level, abs=0.1)


def test_noise_goes_into_sound_before_its_features(accuracy):
    write("data/a.wav", wav(np.int16([16384, -16384] * 8000)))
    write("own.py", "def power(sound): return [sound.var()]\ndef itself(output, label): return output")
    report = accuracy("dataset: data", "preprocess: own:power", "metrics: own:itself", "snr: 0", x=[1, 1])
    assert [metric["value"] for metric in report["metrics"]] == pytest.approx([0.25, 0.5], abs=0.02)


def test_without_labels_the_reference_gives_agreement(accuracy, score):
    dataset, reference = coarse(3)
    outcome = score(dataset, reference, "labels: none", "metrics: {agreement: {min: 99%}}")
    assert outcome.finding("accuracy-limit")["details"]["correct"] == 97
    model = shutil.copy(EXAMPLES / "broken/digits_miscalibrated.tflite", ".")
    report = accuracy(f"inputs: {EXAMPLES}/samples", "noise: 0", DIGITS[1], model=model)
    assert (report["source"], report["samples"]) == ("inputs", 60)
    assert report["values"]["agreement"] == (60 - report["wrong"]) / 60 < 0.95


def test_an_error_in_the_outputs_units_has_no_default_drop(score):
    dataset, reference = coarse(50)
    write("data.npz", {"x": np.float32([[0, 0.25]]), "labels": [[0, 0.25]]})
    outcome = score(dataset, reference, "metrics: {mse: , mae: {max_drop: 0.1}}")
    assert outcome.finding("accuracy-drop")["details"]["drop"] == 0.125
    assert "mse drop" in [skipped["check"] for skipped in outcome.model["skipped"]]


def test_a_reference_that_the_runtime_refuses_is_not_the_models_fault(score):
    need_module("tflite_micro")
    lines, reference = coarse(0), ModelBuilder()
    reference.main.operator("SIGN", [reference.main.input([1, 2])], [reference.main.output([1, 2])])
    reference.save(Path("float.tflite"))
    outcome = score(*lines, "runtime: tflm")
    assert (outcome.code, outcome.rules("warning")) == (0, {"reference-refused"})
    assert outcome.model["accuracy"][0]["metrics"][0]["value"] == 1


def test_a_reference_with_other_inputs_stops_the_run(score):
    lines = coarse(0)
    echo("float.tflite", x=[1, 3])
    assert "cannot be compared with float.tflite" in error_of(score(*lines))


def test_a_limit_is_never_passed_for_lack_of_labels(score):
    write("data.npy", np.zeros(2))
    outcome = score("dataset: data.npy", "metrics: {top-1: {min: 90%}}", x=[1, 2])
    assert (outcome.code, "top-1 needs a `dataset` with labels" in outcome.model["error"]) == (2, True)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("metrics: top1", "unknown metric 'top1'; did you mean 'top-1'?"),
        ("metrics: {top-1: {min: 90}}", "for a percentage write 90%"),
        ("metrics: {mse: {min: 1}}", "unknown key 'min'"),
        ("labels: {column: 0, array: y}", "give only one"),
        ("preprocess: features", "not of the form module:function"),
        ("image: {mean: 0.45, std: 0.22}", "add 'range: [0, 1]'"),
        ("yuv: {size: 640}", "such as 640x480"),
    ],
)
def test_config_mistakes_have_their_line(cli, configure, line, words):
    configure(f"defaults:\n  {line}")
    outcome = cli("check", echo(x=[1]))
    assert outcome.code == 2
    assert ".tflite-gate.yaml:2: " in outcome.err
    assert words in outcome.err


def test_names_in_the_predictions_file_stay_text(score):
    write("=2+2.npz", {"x": np.eye(3, dtype=np.float32), "labels": np.arange(3)})
    score("dataset: '=2+2.npz'", "class_names: ['@a', '1-2', '7']", flags=["--artifacts", "out"], x=[1, 3])
    (path,) = Path("out").rglob("*.csv")
    rows = [line.split(",")[:3] for line in path.read_text().splitlines()[1:]]
    assert rows == [[f"'=2+2.npz[{n}]", name, name] for n, name in enumerate(["'@a", "'1-2", "7"])]

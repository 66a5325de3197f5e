"""Recall by class, functions of a whole dataset or sequence, and wake words."""

import re
from pathlib import Path

import numpy as np
import pytest
import soundfile

from support.builder import ModelBuilder
from support.needs import need_module
from support.outcomes import error_of
from support.repository import commit_all, git
from tflite_gate.goldens.store import load_golden


@pytest.fixture
def score(project, configure, gate):
    """Scores a model that gives its input back."""

    def run(keys, width=1):
        model = ModelBuilder()
        model.main.operator("ABS", [model.main.input([1, width])], [model.main.output([1, width])])
        model.save(Path("m.tflite"))
        configure(f"defaults: {{{keys}}}")
        return gate("simulate")

    return run


def values(outcome):
    return [metric["value"] for metric in outcome.model["accuracy"][0]["metrics"]]


def save_steps(**recordings):
    for name, steps in recordings.items():
        path = Path("data", *name.split("_")).with_suffix(".npy")
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, np.float32(steps).reshape(-1, 1))


def test_recall_has_a_minimum_and_confusions_are_counted(score):
    np.savez("d.npz", x=np.eye(3, dtype="f4")[[0, 0, 0, 1, 0, 2]], labels=[0, 0, 0, 1, 1, 2])
    outcome = score("dataset: d.npz, class_names: [a, b, c], metrics: {top-1: {min: 80%, min_recall: 60%}}", 3)
    (metric,) = outcome.model["accuracy"][0]["metrics"]
    assert [it["value"] for it in metric["classes"]] == [1, 0.5, 1]
    assert [tuple(it.values()) for it in metric["confusion"]] == [
        ("a", "a", 3),
        ("b", "a", 1),
        ("b", "b", 1),
        ("c", "c", 1),
    ]
    assert outcome.finding("accuracy-limit")["message"].endswith("'b' has 50.00% of 2 samples")


def test_a_function_may_see_the_whole_dataset(score):
    np.savez("d.npz", x=np.float32([[1], [2], [9]]), labels=[0, 0, 1])
    Path("own.py").write_text("import numpy\ndef gap(outputs, labels): return numpy.median(outputs) + sum(labels)")
    assert values(score("dataset: d.npz, metrics: {'own:gap': {over: dataset}}")) == [3]


def test_progress_counts_the_steps_of_a_sequence(score, monkeypatch):
    monkeypatch.setattr("tflite_gate.core.progress.QUIET_SECONDS", 0)
    save_steps(positive_a=[1, 1], negative_a=[0, 0])
    assert "m.tflite: 1 step\n" in score("dataset: data, sequences: file, metrics: false-rejects").err


def test_a_function_may_see_a_whole_sequence(score):
    save_steps(a=[1, 5, 2], b=[0, 0, 0, 7])
    Path("own.py").write_text("def peak_step(steps, label): return steps.argmax()")
    assert values(score("dataset: data, sequences: file, sequence_output: all, metrics: 'own:peak_step'")) == [2]


@pytest.mark.parametrize(
    ("window", "cooldown", "expected"), [(1, 0, [4, 0]), (1, 1000, [2, 0]), (2, 0, [2, 0.5]), (2, 1000, [1, 0.5])]
)
def test_the_window_and_the_cooldown_decide_what_is_heard(score, window, cooldown, expected):
    """The negative recording lasts an hour."""
    save_steps(positive_a=[0, 1, 1], positive_b=[0, 1, 0], negative_a=[1, 1, 1, 0, 0, 0, 0, 1, 0, 0])
    both = f"threshold: 0.9, window: {window}"
    metrics = f"false-accepts: {{{both}, cooldown: {cooldown}, step: 360}}, false-rejects: {{{both}}}"
    assert values(score(f"dataset: data, sequences: file, metrics: {{{metrics}}}")) == expected


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("sequences: file, metrics: false-rejects", "'hello' is neither positive nor negative"),
        ("sequences: file, metrics: {false-rejects: {word: helo}}", "needs recordings with the wake word"),
        ("sequences: file, metrics: {false-accepts: {word: hello}}", "give it the seconds of a `step`"),
        ("metrics: false-rejects", "needs `sequences: file`"),
    ],
)
def test_a_wake_word_that_cannot_be_scored_says_why(score, keys, words):
    save_steps(hello_a=[1], other_a=[0])
    assert words in error_of(score(f"dataset: data, {keys}"))


@pytest.mark.parametrize(("step", "most", "is_noted"), [(1, 1, True), (3600, 1, False), (1, 0, False)])
def test_a_rate_of_false_accepts_needs_enough_sound(score, step, most, is_noted):
    save_steps(positive_a=[1], negative_a=[0, 0, 0])
    outcome = score(f"dataset: data, sequences: file, metrics: {{false-accepts: {{step: {step}, max: {most}}}}}")
    assert ("too-little-sound" in [it["rule"] for it in outcome.model["findings"]]) == is_noted


@pytest.fixture
def against_base(score, cli):
    """The new version no longer hears a negative value."""

    def run(metrics):
        score(f"dataset: data, sequences: file, metrics: {{{metrics}}}")
        git("init", "--initial-branch", "main")
        commit_all()
        model = ModelBuilder()
        model.main.operator("RELU", [model.main.input([1, 1])], [model.main.output([1, 1])])
        model.save(Path("m.tflite"))
        return cli("simulate", "--base", "main").out

    return run


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("step: 1", "30 s of sound cannot show that it is no worse. About 3 h"),
        ("step: 1, max_drop: 0.5", "30 s of sound cannot show that it is no worse. About 6 h"),
        ("step: 720, max_drop: 0.5", "against main: no worse"),
    ],
)
def test_no_more_false_accepts_than_at_the_base_needs_enough_sound(against_base, keys, words):
    save_steps(positive_a=[1], **{f"negative_{n}": [-0.1] for n in range(30)})
    assert words in against_base(f"false-accepts: {{{keys}}}")


def test_each_wake_metric_counts_its_own_recordings_as_broken(against_base):
    save_steps(positive_a=[1], negative_a=[-1], negative_b=[-1])
    out = against_base("false-rejects: {}, false-accepts: {step: 1, max_drop: 1}")
    assert re.findall(r"(false-\w+) .* (\d) +(\d) +(?:no worse|unsure)", out) == [
        ("false-rejects", "0", "0"),
        ("false-accepts", "0", "2"),
    ]
    assert "fixed: 2 samples: negative/a.npy, negative/b.npy" in out
    assert "in 2 s of sound, too little to show" in " ".join(out.split())
    assert ("of 1 clip\n" in out, "an hour, in 2 s of sound" in out) == (True, True)


def test_snr_mixes_in_the_user_s_recordings(score):
    time = np.arange(800) / 8000
    soundfile.write("tone.wav", 0.1 * np.sin(2 * np.pi * 500 * time), 8000, "FLOAT")
    soundfile.write("hum.wav", np.sin(2 * np.pi * 1000 * time), 8000, "FLOAT")
    Path("own.py").write_text(
        "import numpy\n"
        "def hum(sound): return abs(numpy.fft.rfft(sound))[[100]] / abs(numpy.fft.rfft(sound))[50]\n"
        "def same(output, label): return output.item()"
    )
    keys = "dataset: tone.wav, preprocess: 'own:hum', metrics: 'own:same', snr: 20, audio: {noise: hum.wav}"
    assert values(score(keys)) == pytest.approx([0, 0.1], abs=1e-4)
    soundfile.write("hum.wav", time, 16000)
    assert "the noise hum.wav: it is sampled at 16,000 Hz" in error_of(score(keys))


@pytest.mark.parametrize(("keys", "step"), [("", 3), ("fit: windows, hop: 160", 1)])
def test_the_front_end_gives_the_library_s_frames(score, gate, keys, step):
    need_module("pymicro_features")
    from pymicro_features import MicroFrontend

    sound = np.random.RandomState(0).randint(-9000, 9000, 3200).astype("<i2")
    soundfile.write("a.wav", sound, 16000)
    front_end = MicroFrontend()
    frames = [front_end.process_samples(piece.tobytes()).features for piece in sound.reshape(-1, 160)][2:]
    score(f"inputs: a.wav, audio: {{features: micro, {keys}}}", 120)
    golden = load_golden(gate("golden", "update").model["runs"][0]["golden"])
    samples = [outputs[0].values for case, outputs in golden.cases() if case.real]
    assert np.array_equal(samples, [np.float32(frames[n : n + 3]).ravel() for n in range(0, 16, step)])

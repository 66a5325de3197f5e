import os

import pytest

from tflite_gate.checks import all_rules
from tflite_gate.core.errors import GateError
from tflite_gate.project.keys import Section
from tflite_gate.project.loader import parse_project
from tflite_gate.project.settings import Settings


def load(defaults, *entries):
    models = "".join(f"\n  - {{path: m.tflite, {entry}}}" for entry in entries)
    return parse_project(f"defaults: {{{defaults}}}\nmodels:{models}".encode(), "c.yaml", "c.yaml", all_rules)


def settings(*layers):
    return load(*layers).settings("m.tflite")


@pytest.mark.parametrize(
    ("earlier", "later", "merged"),
    [
        (
            "metrics: {top-1: {min: 95%}}",
            "metrics: {top-1: {max_drop: 1%}}",
            "metrics: {top-1: {min: 95%, max_drop: 1%}}",
        ),
        ("metrics: {top-1: {min: 95%}}", "metrics: [top-1, mse]", "metrics: {top-1: {min: 95%}, mse: {}}"),
        ("metrics: {top-1: {min: 95%}}", "metrics: {top-1: null}", "metrics: {top-1: {min: 95%}}"),
        ("metrics: {'m:f': {min: 1}}", "metrics: {'m:f': {max: 2}}", "metrics: {'m:f': {min: 1, max: 2}}"),
        (
            "metrics: {top-1: {at_snr: {10: {min: 9%}, 0: {min: 1%}}}}",
            "metrics: {top-1: {at_snr: {10dB: {max_drop: 1%}, 0: unset}}}",
            "metrics: {top-1: {at_snr: {10: {min: 9%, max_drop: 1%}}}}",
        ),
        (
            "device: {cpu_tolerance: {atol: 1}, cpus: [1, 2]}",
            "device: {cpu_tolerance: {rtol: 1}, cpus: 3}",
            "device: {cpu_tolerance: {atol: 1, rtol: 1}, cpus: 3}",
        ),
        (
            "outputs: {y: {tolerance: {atol: 1}}}",
            "outputs: {y: {tolerance: {rtol: 1}}}",
            "outputs: {y: {tolerance: {atol: 1, rtol: 1}}}",
        ),
        (
            "contract: {inputs: {type: int8}}",
            "contract: {signature: s}",
            "contract: {inputs: {type: int8}, signature: s}",
        ),
        ("image: {range: [0, 1]}", "image: {std: 0.2}", "image: {range: [0, 1], std: 0.2}"),
        ("image: {channels: bgr}", "image: {channels: rgb}", ""),
        ("audio: {hop: 8}", "audio: {fit: windows}", "audio: {fit: windows, hop: 8}"),
        ("audio: {fit: windows, hop: 8, mix: true}", "audio: {fit: pad}", "audio: {fit: pad, mix: true}"),
        ("labels: {column: last, offset: 1}", "labels: l.csv", "labels: {path: l.csv, offset: 1}"),
        ("labels: l.csv", "labels: folders", "labels: folders"),
        ("labels: folders", "labels: {array: y}", "labels: {array: y}"),
        ("labels: l.csv", "labels: {offset: 1, column: unset}", "labels: {path: l.csv, offset: 1}"),
        ("score: {runs: 200}", "score: 90", "score: {runs: 200, minimum: 90}"),
        ("score: 90", "score: true", "score: 90"),
        ("score: 90", "score: false", ""),
        ("score: 90", "score: 0", "score: {minimum: 0}"),
        (
            "score: {weights: {accuracy: 1, speed: 1, robustness: 1}}",
            "score: {weights: {speed: 0}}",
            "score: {weights: {accuracy: 1, speed: 0, robustness: 1}}",
        ),
        ("device: {runs: 50}", "device: null", "device: {runs: 50}"),
        ("input_range: {a: [0, 1]}", "input_range: {b: [0, 2]}", "input_range: {a: [0, 1], b: [0, 2]}"),
        ("input_range: {a: [0, 1]}", "input_range: [0, 2]", "input_range: [0, 2]"),
        ("input_range: [0, 2]", "input_range: {a: [0, 1]}", "input_range: {a: [0, 1]}"),
        (
            "custom_operators: {X: {layout: {a: int8}, byte_order: big}}",
            "custom_operators: {X: {layout: {b: int8}}}",
            "custom_operators: {X: {layout: {b: int8}, byte_order: big}}",
        ),
        ("metrics: {top-1: {min: 9%}, mse: {}}", "metrics: {top-1: {min: unset}, mse: unset}", "metrics: top-1"),
        ("rules: {io-contract: ignore}", "rules: {io-contract: unset}", "rules: {}"),
    ],
)
def test_mappings_merge_key_by_key(earlier, later, merged):
    assert settings(earlier, later) == settings("", earlier, later) == settings(merged)


def test_every_key_can_be_unset():
    unset = ", ".join(f"{name}: unset" for name in Settings.declared)
    assert settings("arena: 1K, targets: tflm, device: {}, seed: 3, image: {std: 2}", unset) == Settings()


def test_what_was_unset_does_not_come_back():
    assert settings("device: {runs: 50}", "device: unset", "device: {threads: 2}").device == {"threads": 2}


def test_a_file_may_be_called_unset():
    assert settings("inputs: ./unset").inputs == settings("inputs: [unset]").inputs == (os.path.abspath("unset"),)


def test_an_empty_section_switches_its_check_on():
    found = settings("device: , score: null, metrics: {mse: ~}")
    assert (found.device, found.score, list(found.metrics)) == ({}, {}, ["mse"])


@pytest.mark.parametrize(
    ("earlier", "later", "message"),
    [
        ("image: {range: [0, 1], std: 0.2}", "image: {range: unset}", "add 'range: [0, 1]'"),
        ("audio: {fit: pad}", "audio: {hop: 8}", "needs 'fit: windows'"),
        ("score: true", "score: {weights: {speed: 1}}", "'accuracy' has no weight"),
        ("", "labels: {path: a, column: b}", "labels come from one place"),
    ],
)
def test_keys_that_conflict_once_merged_name_the_line_and_the_model(earlier, later, message):
    with pytest.raises(GateError, match=r"^c.yaml:3: .* \(in the settings of m.tflite\)$") as raised:
        settings(earlier, later)
    assert message in str(raised.value)


def test_defaults_that_only_an_entry_completes_can_be_read_alone():
    assert load("audio: {hop: 8}", "audio: {fit: windows}").default_settings().audio.hop == 8


def test_the_keys_say_which_files_and_functions_a_model_needs():
    found = settings(
        "resolver: a, source: b, class_names: c, inputs: [d], dataset: e, labels: f, reference: g, "
        "checkpoints: {tensor: t, expected: h}, operator_libraries: {path: i, registerers: R}, "
        "delegate_libraries: {path: j}, device: {library: k, runner: {path: l}}, score: {chamber: m}, "
        "artifacts: out, runtime_python: bin/python, preprocess: 'p:f', metrics: ['q:g']"
    )
    assert sorted(found.named_files()) == [os.path.abspath(name) for name in "abcdefghijklm"]
    assert sorted(found.named_files(is_static=True)) == [os.path.abspath(name) for name in "abc"]
    assert sorted(map(str, found.user_functions())) == ["p:f", "q:g"]
    assert list(settings("class_names: [cat, dog]").named_files()) == []


def test_a_setting_must_be_declared_as_a_key():
    with pytest.raises(TypeError, match="must declare forgotten"):

        class Careless(Section):
            forgotten: int = 0

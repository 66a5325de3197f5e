import hashlib
import os
import subprocess

import numpy as np
import pytest

import tflite_gate
from support.builder import ModelBuilder
from support.needs import legacy_python
from tflite_gate.data import all_cases
from tflite_gate.data.arrays import to_raw
from tflite_gate.model.ports import entries
from tflite_gate.model.reader import parse
from tflite_gate.project.settings import Settings

DIGEST_SCRIPT = """
import hashlib
from tflite_gate.data import seeded
print(hashlib.sha256(seeded.uniform("0", (999,)).tobytes() + seeded.gaussian("0", (99999,)).tobytes()).hexdigest()[:16])
"""


def cases(type="float32", settings=None, **quantization):
    builder = ModelBuilder()
    builder.main.raw.outputs = [builder.main.input([1, 5000], type, name="x", **quantization)]
    model = parse(builder.build())
    (entry,) = entries(model)
    return {it.name: to_raw(it.inputs[0], entry.inputs[0]) for it in all_cases(model, [entry], settings or Settings())}


@pytest.mark.parametrize(
    ("type", "quantization", "zero", "low", "high"),
    [
        ("float32", {}, 0, -1, 1),
        ("int8", {"scale": 0.3, "zero_point": 83}, 83, -128, 127),
        ("uint8", {"scale": 1 / 255}, 0, 0, 255),
        ("int16", {"scale": 1e-3}, 0, -32768, 32767),
        ("uint8", {}, 0, 0, 255),
        ("int32", {}, 0, 0, 1),
        ("int64", {}, 0, 0, 1),
        ("bool", {}, 0, 0, 1),
    ],
)
def test_zeros_both_saturation_values_and_random_values_between(type, quantization, zero, low, high):
    made = cases(type, **quantization)
    assert [np.unique(made[name]).tolist() for name in ("zeros", "minimum", "maximum")] == [[zero], [low], [high]]
    random = made["random-0"].astype(float)
    assert low <= random.min() < low + (high - low) / 100
    assert high >= random.max() > high - (high - low) / 100
    assert not np.array_equal(made["random-0"], made["random-1"])


def test_floats_stay_within_input_range():
    assert {
        (values.min() >= 2, values.max() <= 3) for values in cases(settings=Settings(input_range=(2, 3))).values()
    } == {(True, True)}
    assert cases("int32", Settings(input_range={"x": (0, 99)}))["random-0"].max() == 99


def test_noise_is_gaussian_and_three_percent_of_the_samples_span(project):
    np.save("s.npy", np.linspace(0, 200, 5000, dtype=np.float32))
    made = cases(settings=Settings(inputs=(str(project / "s.npy"),)))
    noise = (made["s.npy+noise"] - made["s.npy"])[0, 1000:4000]
    assert noise.std() == pytest.approx(6, rel=0.05)
    assert np.mean(abs(noise) < 6) == pytest.approx(0.68, abs=0.03)


def test_the_cases_never_change():
    """Goldens pin generated cases by seed and range alone, so new values here would fail every user's."""
    content = [values.tobytes() for values in cases().values()]
    assert hashlib.sha256(b"".join(content[:7])).hexdigest()[:16] == "a50b52256f5c7552"
    assert hashlib.sha256(b"".join(content)).hexdigest()[:16] == "d88725cdac6c95cf"


def test_the_noise_never_changes_and_each_sample_has_its_own(project):
    samples = np.float32([np.arange(5000) % 7, np.arange(5000) % 7 + 1])
    np.save("s.npy", samples)
    made = cases(settings=Settings(inputs=(str(project / "s.npy"),), input_range=(-9, 19)))
    first, second = (made[f"s.npy[{n}]+noise"][0] - samples[n] for n in range(2))
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.05
    assert hashlib.sha256(first.tobytes()).hexdigest()[:16] == "4a81c5ed9746b0fa"


def test_numpy_1_makes_the_same_values(tmp_path, capsys):
    exec(DIGEST_SCRIPT, {})
    assert capsys.readouterr().out.strip() == "1f93bf5702d5311d"
    script = DIGEST_SCRIPT.replace("from tflite_gate.data import seeded", "")
    seeded = os.path.join(os.path.dirname(tflite_gate.__file__), "data/seeded.py")
    with open(seeded) as file:
        script = file.read().replace("from tflite_gate.data.arrays import Array", "") + script.replace("seeded.", "")
    assert subprocess.check_output([legacy_python(), "-c", script], text=True).strip() == "1f93bf5702d5311d"

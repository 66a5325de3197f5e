import numpy as np
import pytest

from tflite_gate.goldens.tolerance import compare
from tflite_gate.project.settings.common import Tolerance


def fails(actual, golden, step=None, **tolerance):
    difference = compare(np.asarray(actual), np.asarray(golden), Tolerance(**tolerance), step)
    return bool(difference and difference.fails)


def nudged(golden, elements, by):
    return np.concatenate([golden[:elements] + by, golden[elements:]])


@pytest.mark.parametrize(
    ("actual", "golden", "expected"),
    [
        (0.00009, 0.0, False),
        (0.00011, 0.0, True),
        (10.0100, 10.0, False),
        (10.0102, 10.0, True),
        (-10.01, -10.0, False),
    ],
)
def test_an_element_matches_within_atol_plus_rtol_of_the_golden(actual, golden, expected):
    assert fails([actual], [golden]) is expected


def test_over_two_percent_of_small_mismatches_fail():
    golden = np.zeros(100)
    assert not fails(nudged(golden, 2, 0.005), golden)
    assert fails(nudged(golden, 3, 0.005), golden)
    assert not fails(nudged(golden, 29, 0.005), golden, mismatch_ratio=0.29)


def test_one_large_error_fails_and_large_is_relative_to_the_largest_golden():
    golden = np.zeros(100)
    assert fails(nudged(golden, 1, 0.011), golden)
    assert not fails(nudged(golden, 1, 0.011), golden, max_abs_error=0.02)
    golden[-1] = -500
    assert not fails(nudged(golden, 1, 0.49), golden)
    assert fails(nudged(golden, 1, 0.51), golden)


def test_an_element_that_matches_is_not_held_to_max_abs_error():
    assert not fails([1000.5], [1000.0], max_abs_error=0.01)


@pytest.mark.parametrize("step", [1 / 256, 0.37, 25.0])
def test_quantized_outputs_may_move_one_step_unless_the_config_says_otherwise(step):
    steps = np.arange(-128, 126, dtype=np.float32)
    golden, one, two = ((steps + n) * np.float32(step) for n in range(3))
    assert not fails(one, golden, step, rtol=0)
    assert fails(two, golden, step)
    assert fails(one, golden, step, atol=0, rtol=0)


def test_the_reported_tolerance_passes_and_a_tenth_less_does_not():
    random = np.random.RandomState(0)
    for scale in 10.0 ** np.arange(-3, 4):
        golden = random.normal(size=20)
        actual = golden + random.normal(size=20) * scale
        atol = compare(actual, golden, Tolerance(), None).needed_atol
        assert not fails(actual, golden, atol=atol)
        assert fails(actual, golden, atol=atol * 0.9)


def test_non_finite_values_and_strings_match_only_themselves():
    assert not fails([np.nan, np.inf, 1.00001], [np.nan, np.inf, 1.0])
    assert fails([1.0], [np.nan], atol=1e30)
    assert fails([-np.inf], [np.inf], atol=1e30)
    assert fails([b"yes"], [b"no"])

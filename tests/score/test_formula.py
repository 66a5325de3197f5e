import pytest

from tflite_gate.checks.score.check import Measure, _accuracy_measure, combine, robustness, speed
from tflite_gate.core.measurements import AccuracyReport, MetricReport, Series
from tflite_gate.project.settings import ScoreSettings, Settings
from tflite_gate.project.settings.common import UserFunction
from tflite_gate.project.settings.metrics import MetricSettings

OWN = UserFunction("module", "function", ".")


def score_of(*values, **settings):
    measures = {name: Measure(value, "") for name, value in zip(ScoreSettings().weights, values, strict=True)}
    return combine(measures, ScoreSettings(**settings))


@pytest.mark.parametrize(
    ("parts", "value"),
    [((90, 50, 100), 81), ((100, 100, 100), 100), ((100, 100, 99.99), 99.9), ((85, 85, 85), 85), ((0, 0, 0), 0)],
)
def test_the_score_is_the_weighted_mean_rounded_down(parts, value):
    assert score_of(*parts).value == value


def test_a_part_that_was_not_measured_earns_nothing():
    score = score_of(100, None, 100)
    assert (score.value, [part.name for part in score.unmeasured]) == (70, ["speed"])
    assert score_of(None, None, None).value is None


def test_a_part_with_no_weight_is_not_missed():
    score = score_of(90, None, 60, weights={"accuracy": 2, "speed": 0, "robustness": 1})
    assert (score.value, score.unmeasured) == (80, [])


def test_speed_is_the_budget_over_the_slowest_p95():
    series = [Series("fast", 1, 1, p95_ms=5), Series("slow", 1, 1, p95_ms=40), Series("emulated", 1, 1)]
    assert [speed(series, budget).value for budget in (10, 40, 400, None)] == [25, 100, 100, None]
    assert speed(series[2:], 10).value is None


def test_a_short_series_can_lower_robustness_but_not_stand_for_it():
    assert robustness([Series("short", 999, 999)], 1000).value is None
    assert robustness([Series("long", 1000, 990), Series("short", 10, 5)], 1000).value == 50


@pytest.mark.parametrize(
    ("name", "values", "options", "expected"),
    [
        ("top-1", [0.9, 0.7], {}, 80),
        ("top-1", [0.9, None], {}, 45),
        ("wer", [0.25, 1.5], {}, 37.5),
        ("mse", [0.05, 0.4], {"max": 0.1}, 62.5),
        ("mse", [0.05, 0.4], {"max": 0.1, "at_snr": {0: MetricSettings(max=0.2)}}, 75),
        ("mse", [0.05, 0.4], {}, None),
        ("own", [30, 10], {"function": OWN, "min": 20}, 75),
        ("own", [30, 10], {"function": OWN, "better": "lower", "max": 15}, 75),
        ("agreement", [1, 1], {}, None),
    ],
)
def test_accuracy_is_the_mean_over_the_noise_levels(name, values, options, expected):
    levels = zip([None, 20, 0], [1, *values], strict=True)
    metrics = [MetricReport(name, "y", 9, it, snr_db=db, is_share=name not in ("mse", "own")) for db, it in levels]
    settings = Settings(metrics={name: MetricSettings(**options)})
    assert _accuracy_measure(AccuracyReport("host", "dataset", 9, metrics), settings).value == pytest.approx(expected)

"""The health score: its parts, their mean, and its place in the model."""

from tflite_gate.core.findings import Rule

SCORE_LOW = Rule(
    "score-low",
    "error",
    "The health score is under the minimum",
    """The score is the weighted mean of accuracy under noise, speed against the budget, and the share of good results
    in a long series of runs. With `score:` in the config, the minimum is 85 unless it names another.""",
    "score",
)
SCORE_INCOMPLETE = Rule(
    "score-incomplete",
    "error",
    "A part of the health score was not measured",
    """A minimum is only passed when every part that has a weight was measured. With no minimum, this is reported
    only when there is no score at all. To leave a part out on purpose, give it the weight 0.""",
    "score",
)
SCORE_STALE = Rule(
    "score-stale",
    "warning",
    "The score in the model's metadata cannot be used",
    """It was measured on other weights, is damaged, or has a newer format. An app that asks `choose_model` would take
    its fallback.""",
    "score",
)

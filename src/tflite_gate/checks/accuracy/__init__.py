"""The rules for a model's accuracy on a labelled dataset, and for its distance from its reference."""

from tflite_gate.core.findings import Rule

ACCURACY_LIMIT = Rule(
    "accuracy-limit",
    "error",
    "A metric misses its limit",
    """On the `dataset`, a metric is under the `min` or over the `max` that `metrics:` gives it, or is not a number.
    Limits hold on clean inputs and at each noise level in `snr:`, unless `at_snr:` sets others for that level.
    The report lists the samples that the model got wrong.""",
    "simulation",
)
ACCURACY_DROP = Rule(
    "accuracy-drop",
    "error",
    "The model is less accurate than its reference",
    """Both models ran on the same samples, with the same noise, and this one is worse than the `reference` by more
    than `max_drop` (2 points; MSE and MAE have no default). `simulate --layers` shows the layer that loses the
    precision. A drop under noise alone suggests calibration data that was too clean.""",
    "simulation",
)
TOO_LITTLE_SOUND = Rule(
    "too-little-sound",
    "note",
    "The recordings are too short to show the rate of false accepts",
    """`false-accepts` is within its `max`, but a model that is over it could pass by luck. Even with no detection, it
    takes three hours of sound to show under one an hour with 95% confidence.""",
    "simulation",
)
REFERENCE_REFUSED = Rule(
    "reference-refused",
    "warning",
    "The runtime cannot run the reference",
    """The model was scored, but its drop from the `reference` was not, because this runtime refuses the reference
    or rejects its samples. TFLite Micro, for one, runs no float16 or dynamic-range model. Use a plain float32
    reference, or add a LiteRT target, on which the drop is then measured.""",
    "simulation",
)
ACCURACY_WORSE = Rule(
    "accuracy-worse",
    "error",
    "The model is less accurate than its version at the base",
    """Under `--base`, both versions run on the same samples, with the same noise, and this one is worse by more than
    `max_drop` (2 points; a metric with units of its own has no default). The golden plays no part in this, so
    recording it again changes nothing.""",
    "simulation",
)
ACCURACY_UNSURE = Rule(
    "accuracy-unsure",
    "warning",
    "Nothing shows that the model is no worse than at the base",
    """The drop against the base is within `max_drop`, but with 95% confidence a larger one cannot be ruled out. The
    finding says how many samples would settle it, if they behave as these do. A metric that got worse and has no
    `max_drop` is unsure too. A share of right answers gets Tango's test for paired proportions: with no answer changed,
    2 points take 133 samples, unless all outputs are identical. Other metrics get a jackknife, and need at least 30
    samples. `false-accepts` also needs enough sound: at least three hours to rule out a rise of one an hour. With no
    `max_drop`, the rise to rule out is its `max`, or else one.""",
    "simulation",
)
ANSWERS_CHANGED = Rule(
    "answers-changed",
    "note",
    "The model gives other answers than its version at the base",
    """With no labels, nothing says which version is right. An answer has changed if its class or text is another, a box
    with a score of 0.5 has no match, or a mask or any other output differs by over 1%. The HTML report shows the
    samples that changed most.""",
    "simulation",
)
BASE_NOT_SCORED = Rule(
    "base-not-scored",
    "warning",
    "The version at the base could not be run on the samples",
    """The old version is fed and read with the class names and preprocessing that it had. If it does not run, or the
    labels hold classes that it lacks, nothing says whether the change is better or worse. With no `dataset`, this is
    a note.""",
    "simulation",
)

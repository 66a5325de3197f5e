"""What `fix --quantize` can say: the rules."""

from tflite_gate.core.findings import Rule

FEW_CALIBRATION_SAMPLES = Rule(
    "few-calibration-samples",
    "warning",
    "The model was calibrated on fewer than 100 samples",
    """`fix --quantize` gives each tensor the range that its values had on the samples, and whatever lies outside is
    clipped from then on. A few samples miss the extremes of real data. Give 100 to 500 that cover every class and
    condition, in `inputs:` or with --inputs.""",
    "simulation",
)
QUANTIZED = Rule(
    "quantized",
    "note",
    "The model was quantized",
    """`fix --quantize` calibrated the model with Google's quantizer. The finding gives the samples, and with a labelled
    `dataset` each metric before and after. Dense layers get one scale for all their weights if a target refuses or
    miscomputes one for each channel.""",
    "simulation",
)
LAYERS_KEPT_IN_FLOAT = Rule(
    "layers-kept-in-float",
    "note",
    "Some layers stay in float, to keep the accuracy",
    """In int8 throughout, the model lost more than `max_drop` on the `dataset`. So `fix --quantize` took the layers
    in the order in which the layer analysis blames them, passed over those that a target cannot run or fit in float,
    and then dropped each one that the accuracy does not need. The finding gives the cost in flash and arena.""",
    "simulation",
)
NOT_QUANTIZABLE = Rule(
    "not-quantizable",
    "note",
    "The quantizer leaves part of the model in float",
    """Google's quantizer has no int8 form for some operators, such as LSTMs, PRELU, custom operators and the bodies
    of loops. They compute in float, between conversions, which takes more time and memory. The outputs of a detector's
    post-processing stay in float too, since they are counts and class numbers.""",
    "simulation",
)
QUANTIZATION_DROP = Rule(
    "quantization-drop",
    "error",
    "No quantized model keeps the accuracy",
    """In int8 the model is worse on the `dataset` than in float by more than `max_drop`, and no set of layers that
    the targets can run in float makes up for that. At least one layer with weights has to be int8 for the model to
    count as quantized. Most often the calibration samples are unlike the dataset. Otherwise train with quantization
    in the loop, or raise `max_drop`.""",
    "simulation",
)

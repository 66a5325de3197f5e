"""Which layer loses precision, or overflows float16: the rules."""

from tflite_gate.core.findings import Rule

LAYER_OUTLIER = Rule(
    "layer-outlier",
    "warning",
    "A layer loses far more precision than the median layer",
    """`simulate --layers` gives each operator's float counterpart the very inputs that the quantized operator had, so
    the difference is that layer's own error and none that it inherited. Layers are ranked by the bits that they lose
    beside the median layer, in local SQNR and in range use together. An outlier loses 3.5 bits, or 5.5 on noise, and is
    under 30 dB. A quantized input that holds your samples at under 20 dB is one too. Clipped values call for wider
    calibration data, and a range that is mostly unused for calibration data without outliers. Otherwise keep the layer
    in float, use 16x8 quantization, or train with quantization in the loop. Noise drives a model differently from real
    data, so give real samples with `--inputs` before you act.""",
    "simulation",
)
LAYERS_NOT_COMPARED = Rule(
    "layers-not-compared",
    "error",
    "The layer analysis compared nothing",
    """`--layers` was asked for, but no layer could be held against a float counterpart, and that is not a pass.
    A model that quantizes no activation is its own float twin, so it needs `--reference`. Otherwise the message
    gives the runtime's reason for refusing the model with its inner tensors exposed, or the float model.""",
    "simulation",
)
REFERENCE_MISMATCH = Rule(
    "reference-mismatch",
    "error",
    "The reference is not the model that this one was quantized from",
    """The graphs are aligned by structure, and each layer's weights are then compared, less what rounding explains. The
    analysis refuses the pair if under half of the layers match or a layer's weights differ by over 40%, since every
    figure would be wrong. Weights that differ by 1% to 40%, as after quantization-aware fine-tuning, give a warning:
    the analysis runs, and its errors include that change.""",
    "simulation",
)
FLOAT16_OVERFLOW = Rule(
    "float16-overflow",
    "warning",
    "An intermediate value is too large for a GPU's float16",
    """GPU delegates may compute float32 models in float16, whose largest value is 65,504. What is larger becomes
    infinity, and often NaN in the next layer, while the CPU gives the right answer. The check runs a few cases,
    real ones first, and looks at every float tensor and at the total behind each mean. Scale the values down in
    the model, or run the GPU in fp32 and set `gpu_precision: fp32`. This needs no GPU. Where one ran, the finding says
    what it made of the overflow, and is a note if `gpu-precision` reports the damage. It does not apply to TFLite
    Micro, to `android` and the targets that extend it, or to a target with another accelerator.""",
    "simulation",
)

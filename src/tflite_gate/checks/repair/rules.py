"""The rules of the proof that `fix` gives for a repair."""

from tflite_gate.core.findings import Rule

REPAIR_DIFFERS = Rule(
    "repair-differs",
    "error",
    "The repaired model computes other values than the original",
    """`fix` runs both versions on your samples and on generated cases, and compares their outputs and logits.
    `--shrink` must keep every bit, and a safe repair the values up to rounding. After `--unsafe` or `--quantize`,
    numbers may move, but not so far that the model is another function, and no output channel may die. Each layer of
    an unsafe repair, given the original's operands, must stay within what requantizing explains. A large move after
    `--quantize` is a warning if no `dataset` judges it. Each target's runtime must then compute what LiteRT does.""",
    "simulation",
)
REPAIR_INTERFACE = Rule(
    "repair-interface",
    "error",
    "A repair changed something that the app relies on",
    """The signatures, the names and order of the inputs and outputs, their shapes, the metadata entries and the
    appended files must stay. A shape that was missing or open may be filled in. Only `--unsafe` and `--quantize`
    may change a type, and the quantization changes only with the type.""",
    "simulation",
)
REPAIR_UNPROVED = Rule(
    "repair-unproved",
    "error",
    "Nothing shows that the repaired model is the same as the original",
    """No installed runtime runs the original rightly, or its outputs are the same or NaN in every case, so a wrong
    repair could not show. Real samples, an `input_range` or the library of a custom operator usually help.""",
    "simulation",
)

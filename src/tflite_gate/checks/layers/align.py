"""Re-exports the graph matcher."""

from tflite_gate.model.constants import is_quantized
from tflite_gate.model.matching import UNRELATED, Alignment, Match, align
from tflite_gate.model.weights import read_weights

__all__ = ["UNRELATED", "Alignment", "Match", "align", "is_quantized", "read_weights"]

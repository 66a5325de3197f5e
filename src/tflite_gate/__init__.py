"""A quality gate for TensorFlow Lite and LiteRT models."""

from tflite_gate.api import check, simulate, try_on_device
from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Finding
from tflite_gate.core.report import ModelReport, Report
from tflite_gate.core.version import __version__

__all__ = ["Finding", "GateError", "ModelReport", "Report", "__version__", "check", "simulate", "try_on_device"]

"""Words that every format uses alike."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.core.measurements import Figures
    from tflite_gate.core.report import Memory


def memory_terms(figures: Memory | Figures) -> tuple[str, str]:
    """Returns what to call `flash_bytes` and `arena_bytes`. Only a microcontroller has flash and a tensor arena."""
    return ("flash", "arena") if figures.has_fixed_arena else ("file", "activations")

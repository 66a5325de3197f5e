"""`fix`: repairs a model for its targets, and proves the result."""

from tflite_gate.core.findings import Rule

CHECKPOINT_MOVED = Rule(
    "checkpoint-moved",
    "warning",
    "A checkpoint of the config does not name the same tensor in the repaired model",
    """A repair renumbers the tensors, and may fold one away. A checkpoint that is named by its index, or whose
    tensor is gone, must be written anew before `simulate` runs the repaired model.""",
    "simulation",
)

"""What differs between two versions of a model, and of a project."""

from tflite_gate.core.findings import Rule

GROWTH_BUDGET = Rule(
    "growth-budget",
    "error",
    "The model grew by more than its `growth` setting allows",
    """`diff`, and the static tier under `--base`, hold the rise in flash, arena and MACs against the budgets under
    `growth`. Each is an amount or a percentage of the old figure. The arena is compared on every target.""",
)
RUNTIME_RAISED = Rule(
    "runtime-raised",
    "error",
    "The model needs a newer runtime than its old version did",
    """Apps and firmware that ship the older runtime can no longer load it. This is a finding only where the config
    has `growth: {runtime: false}`. To hold a model to one release, give it a target such as `litert@2.14`.""",
)

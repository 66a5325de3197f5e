"""A recipe for every operator of every runtime. `tflite_gate.targets.kernels.node` explains the layouts."""

from probe_kernels.recipe import RECIPES
from probe_kernels.recipes import arithmetic, control, custom, layers, movement, recurrent, stablehlo

__all__ = ["RECIPES", "arithmetic", "control", "custom", "layers", "movement", "recurrent", "stablehlo"]

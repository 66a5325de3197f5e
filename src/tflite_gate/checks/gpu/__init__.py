"""The model on LiteRT's real GPU accelerator, held to the CPU: the rules."""

from tflite_gate.core.findings import Rule

# The names of its skips.
CHECK = "gpu"
FP16, LOGITS = "gpu fp16", "gpu logits"

GPU_DIFFERS = Rule(
    "gpu-differs",
    "error",
    "LiteRT's GPU accelerator computes other values than the CPU, even in fp32",
    """The outputs and logits must agree with the CPU's within a margin that allows for rounding, or within
    `cpu_tolerance` if that is set. It is enough to agree with the built-in kernels or with XNNPACK. In fp32 precision
    is no excuse, so the backend is at fault, and this is an error on generated cases too. The finding names the first
    operator that diverges; the GPU may fuse it with its neighbours, so look at those too. It is a warning if the
    model's GPU targets pin a release with the older delegate.""",
    "simulation",
)
GPU_PRECISION = Rule(
    "gpu-precision",
    "error",
    "The GPU computes the right values in fp32, and wrong ones in fp16",
    """Phones' GPUs compute in float16 unless the app asks otherwise. That has three digits and ends at 65,504, and what
    is larger may come out as 65,504 and not as infinity. This is an error on your samples, and a warning on generated
    cases. If the app runs the GPU in fp32, say so with `gpu_precision: fp32`, and fp16 is not tried.""",
    "simulation",
)

"""The device tier's rules: is the model right, fast and really accelerated on the device?"""

from tflite_gate.core.findings import Rule

DELEGATE_FALLBACK = Rule(
    "delegate-fallback",
    "error",
    "Operators are left on the CPU",
    """Each stretch of operators that gpu or nnapi leaves costs a copy to the CPU and back. Up to `allowed_fallbacks`
    of them (1) are a warning, and more an error. XNNPACK runs on the CPU itself, so there they are a note, and only
    one that is new since the golden is an error. Operators named in `cpu_operators` are listed but not counted.""",
    "device",
)
DELEGATE_DIFFERS = Rule(
    "delegate-differs",
    "error",
    "The delegate computes other values than the CPU of the same device",
    """This needs no golden, so it catches a delegate that was wrong from the start. The default tolerance is wide
    enough for float16: 2% of the output's largest magnitude or three steps, and 10% for any one element. On gpu and
    nnapi a difference is an error on your samples, and a warning on generated cases, unless in float32 it is far more
    than a little noise on the inputs explains. On xnnpack it is a note, since quantized kernels round differently,
    unless you set `cpu_tolerance`. A float16 GPU is tried again in float32, to tell lost precision from a fault in the
    delegate or the driver. `golden update` records outputs that fail here only with `--force`.""",
    "device",
)
HOST_DIFFERS = Rule(
    "host-differs",
    "error",
    "A microcontroller computes other values than TFLite Micro on the host",
    """Every case also runs on this machine's TFLite Micro, which has the reference kernels. This needs no golden, so
    it catches a kernel library or a build that was wrong from the start, and `golden update` records such outputs only
    with `--force`. The tolerance is that of `delegate-differs`; `cpu_tolerance: {atol: 0, rtol: 0, mismatch_ratio: 0}`
    demands equal values. On qemu-cortex-m55 it is a warning if the model's boards have no CMSIS-NN, or lack a known
    fault of the Cortex-M55's kernels that the model meets.""",
    "device",
)
CHECKPOINT_DIFFERS = Rule(
    "checkpoint-differs",
    "note",
    "A checkpoint has other values on the device than on the host",
    """The model's checkpoints are run on the device and on the host, and the first beyond its tolerance
    is named. Kernels round differently, and a GPU computes in float16, so this is a note. To hold a device to the
    host, give each checkpoint a `tolerance`, and make this an error under `rules:`.""",
    "device",
)
LATENCY_REGRESSION = Rule(
    "latency-regression",
    "error",
    "The model has become slower",
    """P95 lies more than `latency_rise` (15%) above the stored baseline, or, with `--base`, the model is that much
    slower than its old version when the two take turns on the device. Either fails only when the whole 99% interval
    lies above the limit. On a microcontroller board, it fails when even the fastest of five runs is that much slower
    than the baseline. The finding names the operators that are new or grew: by their times, or else by their MACs.
    On a phone or on Linux, the comparison leaves out the time for which other processes had the CPU.""",
    "device",
)
LATENCY_BUDGET = Rule(
    "latency-budget",
    "error",
    "The model is slower than its budget",
    """The whole 99% interval of P95 lies above `latency_budget`. On a microcontroller board, even the fastest of five
    runs does.""",
    "device",
)
LATENCY_INCONCLUSIVE = Rule(
    "latency-inconclusive",
    "warning",
    "The timings do not show on which side of the limit the model is",
    """When `latency_seconds` (15) ended, the 99% interval still held the limit. The model is close to it, or the
    device is noisy. `--base` is far less sensitive to noise than a stored baseline. On a microcontroller board, the
    five runs fell on both sides of the limit, or the board gave no cycles; that is an error if its golden has some.
    A missed baseline is also only this warning if `--base` clears the model against the very file that the baseline
    timed, since then the device has become slower.""",
    "device",
)
DEVICE_HOT = Rule(
    "device-hot",
    "warning",
    "The device did not cool down",
    """It was still throttling after `cool_seconds` (120). Its timings then cannot fail a model against the baseline
    or the budget, and `golden update` records no baseline. A comparison with `--base` still holds.""",
    "device",
)
INSTRUCTION_REGRESSION = Rule(
    "instruction-regression",
    "error",
    "The model takes more instructions than it did",
    """On qemu-cortex-m55, one run takes more than `instruction_rise` (5%) over the count beside the golden, or over
    that of the old version with `--base`. Counts repeat exactly, so a rise is never noise. The finding names the
    operators that are new or grew.""",
    "device",
)
INSTRUCTION_BUDGET = Rule(
    "instruction-budget",
    "error",
    "The model takes more instructions than its budget",
    """One run on qemu-cortex-m55 takes more than `instruction_budget`. The finding names the costliest operators.""",
    "device",
)
STAND_IN = Rule(
    "stand-in",
    "note",
    "The emulated Cortex-M55 stands in for a board with another core",
    """It runs the real TFLite Micro and CMSIS-NN, so it shows what CMSIS-NN refuses, and what one version of a model
    costs beside another. It does not show the board's time: a Cortex-M4 takes four to seven times the instructions.
    If no board of the model's has CMSIS-NN, a refusal that the host does not share is a warning under this rule,
    and the device is skipped. The Cortex-M55's kernels also need more arena, so `arena-budget` is only a note there if
    the model loads once the predicted difference is added. The plain target `tflm` has no such allowances.""",
    "device",
)
BOARD_MISMATCH = Rule(
    "board-mismatch",
    "warning",
    "The board's firmware is not like the product",
    """Its harness was exported for another target or another arena, or it runs faster than the target's `clock`. What
    it measures may then not hold for the product.""",
    "device",
)
BOARD_RESTARTED = Rule(
    "board-restarted",
    "warning",
    "The board restarted during the run",
    """The gate loaded the model again and repeated the case, so the results are whole. But a product would have lost
    its work. The usual causes are a watchdog, a stack that is too small, and a weak supply.""",
    "device",
)

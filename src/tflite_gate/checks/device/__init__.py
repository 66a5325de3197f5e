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
    nnapi a difference is an error on your samples, and a warning on generated cases. On xnnpack it is a note, since
    quantized kernels round differently, unless you set `cpu_tolerance`. A float16 GPU is tried again in float32,
    to tell lost precision from a fault in the delegate or the driver.""",
    "device",
)
CHECKPOINT_DIFFERS = Rule(
    "checkpoint-differs",
    "note",
    "A checkpoint has other values on the device than on the host",
    """The model's checkpoints are run on the device and on this machine's LiteRT, and the first beyond its tolerance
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
    lies above the limit.""",
    "device",
)
LATENCY_BUDGET = Rule(
    "latency-budget",
    "error",
    "The model is slower than its budget",
    """The whole 99% interval of P95 lies above `latency_budget`.""",
    "device",
)
LATENCY_INCONCLUSIVE = Rule(
    "latency-inconclusive",
    "warning",
    "The timings do not show on which side of the limit the model is",
    """When `latency_seconds` (15) ended, the 99% interval still held the limit. The model is close to it, or the
    device is noisy. `--base` is far less sensitive to noise than a stored baseline.""",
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

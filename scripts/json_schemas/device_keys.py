"""The keys under `device:` and `score:`."""

from json_schemas.values import BOOLEAN, TEXT, TOLERANCE, choice, either, fields, integer, list_of, number, ratio
from tflite_gate.project import settings

_BINARY = fields(
    path=(TEXT, "A file of yours."),
    url=(TEXT, "A download, which needs its sha256."),
    sha256=({"type": "string", "pattern": "^[0-9a-fA-F]{64}$"}, "The file's hash."),
    only=(choice("android", "linux", *settings.ABIS), "Keeps it to devices of one system or ABI."),
)
_BINARIES = list_of(either(TEXT, _BINARY))

DEVICE = fields(
    devices=(list_of(TEXT), "Serials, SERIAL@HOST:PORT, local or qemu-arm64. Default: all attached phones."),
    adb_server=(TEXT, "The HOST:PORT for serials that name none."),
    timeout=(number(0.001), "The seconds that one step may take. Default: 30."),
    library=(_BINARIES, "Your own runtime libraries."),
    runner=(_BINARIES, "Your own build of the runner."),
    delegates=(list_of(choice(*settings.DELEGATES)), "Default: xnnpack."),
    gpu_precision=(choice("fp16", "fp32"), "Default: fp16."),
    nnapi_accelerator=(TEXT, "An accelerator's name. Default: Android's choice."),
    threads=(integer(1, 256), "The interpreter's and XNNPACK's. Default: 1."),
    cpus=(list_of(integer(0, 62)), "The cores to pin the runner to."),
    match_driver=(BOOLEAN, "Keep a golden for each GPU driver."),
    allowed_fallbacks=(integer(0), "How many operators gpu and nnapi may leave on the CPU. Default: 1."),
    cpu_operators=(list_of(TEXT), "Operators that may stay on the CPU, and are not counted."),
    cpu_tolerance=(TOLERANCE, "Between the delegate and the CPU."),
    latency_budget=(number(0, unit="us|µs|ms|s"), "The most for P95, such as 200ms."),
    latency_rise=(ratio(0, 1), "How much slower the model may become. Default: 15%."),
    latency_seconds=(number(0), "How long to sample for a clear answer. Default: 15."),
    latency_signature=(TEXT, "The signature to time. Default: the first."),
    runs=(integer(settings.LEAST_RUNS, 100_000), "The least number of runs in a round."),
    cool_seconds=(number(0), "How long to wait for a hot phone. Default: 120."),
)

_MINIMUM = ratio(0, 100)
_WEIGHTS = {part: (ratio(), f"Default: {weight:g}.") for part, weight in settings.DEFAULT_WEIGHTS.items()}
SCORE = either(
    BOOLEAN,
    _MINIMUM,
    fields(
        minimum=(_MINIMUM, f"The least score that passes. Default: {settings.DEFAULT_MINIMUM:g}."),
        weights=(fields(*_WEIGHTS, **_WEIGHTS), "Of all three parts; 0 leaves one out."),
        runs=(
            integer(settings.LEAST_SCORE_RUNS, 1_000_000),
            "The consecutive runs that measure robustness. Default: 1000.",
        ),
        chamber=(list_of(TEXT), "Results from a climate chamber."),
    ),
)

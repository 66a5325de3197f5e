"""What the config can say about one model. The defaults are those of a project with no config."""

from __future__ import annotations

import os

from tflite_gate.core.records import Record
from tflite_gate.targets import DEFAULT_TARGET

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

# What holds where the config sets no tolerance, and no `max_drop`.
ATOL = 1e-4
RTOL = 1e-3
MISMATCH_RATIO = 0.02
MAX_ABS_ERROR = 0.01
MAX_DROP = 0.02

DELEGATES = ("cpu", "xnnpack", "gpu", "nnapi")
ABIS = ("arm64-v8a", "armeabi-v7a", "x86_64", "x86", "riscv64")
LEAST_RUNS = 30

DEFAULT_MINIMUM = 85.0
DEFAULT_WEIGHTS = {"accuracy": 40.0, "speed": 30.0, "robustness": 30.0}
LEAST_SCORE_RUNS = 100


class NamedPath(str):
    """A file, folder or glob that a setting names. By this type `--changed-since` finds what a model rests on."""

    __slots__ = ()


class Tolerance(Record):
    """What is None comes from the model's tolerance, and else from the default for that output."""

    atol: float | None = None
    rtol: float | None = None
    mismatch_ratio: float | None = None
    max_abs_error: float | None = None

    def over(self, base: Tolerance) -> Tolerance:
        return base.replace(**{key: value for key, value in self.as_dict().items() if value is not None})


class OutputSettings(Record):
    tolerance: Tolerance = Tolerance()


class PortContract(Record):
    """What the app expects of one input or output. What is None may be anything."""

    name: str | None = None
    type: str | None = None
    shape: tuple[int, ...] | None = None
    scale: float | None = None
    zero_point: int | None = None


class Contract(Record):
    signature: str | None = None
    inputs: tuple[PortContract, ...] | None = None
    outputs: tuple[PortContract, ...] | None = None


class CustomOperator(Record):
    """`layout` is the fields of `custom_options`, in order, with their types; without it, a FlexBuffer."""

    layout: dict[str, str] | None = None
    byte_order: str = "little"
    ranges: dict[str, tuple[float, float]] = {}


class OperatorLibrary(Record):
    """`registerers` are its C functions that add operators to a resolver."""

    path: str
    registerers: tuple[str, ...]


class Checkpoint(Record):
    """An intermediate tensor, by name or index. `expected` is a file of its values for the samples, from training."""

    tensor: str
    expected: str | None = None
    tolerance: Tolerance = Tolerance()


class DelegateLibrary(Record):
    path: str
    options: dict[str, str] = {}


class UserFunction(Record):
    """`module:function`, found from `root`. Only a run imports it, never `check`."""

    module: str
    function: str
    root: str

    @property
    def place(self) -> tuple[str, str]:
        """The folder to import from, and the dotted name."""
        if not self.module.endswith(".py") and "/" not in self.module:
            return self.root, self.module
        return os.path.split(os.path.normpath(os.path.join(self.root, self.module.removesuffix(".py"))))

    def __str__(self) -> str:
        return f"{self.module}:{self.function}"


class ImageSettings(Record):
    """What is None comes from the model. The input is (pixel - mean) / std, or spans `range`."""

    resize: str | None = None
    interpolation: str = "bicubic"
    size: tuple[int, int] | None = None
    channels: str = "rgb"
    layout: str | None = None
    background: str = "white"
    range: tuple[float, float] | None = None
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()


class YuvSettings(Record):
    """`size` is width and height; `stride` is the bytes from one row of the first plane to the next."""

    format: str | None = None
    size: tuple[int, int] | None = None
    stride: int | None = None
    matrix: str = "bt601"
    range: str = "limited"


class AudioSettings(Record):
    sample_rate: int | None = None
    fit: str | None = None
    hop: int | None = None
    mix: bool = False
    full_scale: float | None = None


class CsvSettings(Record):
    """What is None is found from the file."""

    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    ignore: tuple[str, ...] = ()


class LabelSettings(Record):
    """Where the labels are: at most one of `path`, `column`, `array` and `keyword` is set."""

    path: str | None = None
    column: str | None = None
    array: str | None = None
    keyword: str | None = None
    values: str = "real"
    offset: int = 0


class Limits(Record):
    min: float | None = None
    max: float | None = None
    max_drop: float | None = None


class MetricSettings(Limits):
    """`at_snr` holds other limits for some noise levels."""

    at_snr: dict[float, Limits] = {}
    output: str | None = None
    function: UserFunction | None = None
    better: str = "higher"
    threshold: float = 0.5
    box_format: str = "corners"
    scores: str | None = None
    ignore: int = 255
    blank: int | None = None


class Budget(Record):
    """How much a figure may rise: an amount, or a share of what it was."""

    amount: float
    is_share: bool = False


class Settings(Record):
    """Paths are absolute."""

    targets: tuple[str, ...] = (DEFAULT_TARGET,)
    rules: dict[str, str] = {}

    arena: int | None = None
    resolver: str | None = None
    source: str | None = None
    contract: Contract | None = None
    metadata: tuple[str, ...] = ()
    custom_operators: dict[str, CustomOperator] = {}

    runtime: tuple[str, ...] = ()
    kernels: str | None = None
    runtime_python: str | dict[str, str] = {}
    operator_libraries: tuple[OperatorLibrary, ...] = ()
    delegate_libraries: tuple[DelegateLibrary, ...] = ()
    timeout: float = 60.0
    memory_limit: int | None = None
    memory_pressure: int | None = None
    threads: int = 4

    inputs: tuple[str, ...] = ()
    input_values: str | None = None
    input_range: tuple[float, float] | dict[str, tuple[float, float]] = (-1.0, 1.0)
    input_shapes: dict[str, tuple[int, ...]] = {}
    raw_type: str | None = None
    image: ImageSettings = ImageSettings()
    yuv: YuvSettings | None = None
    audio: AudioSettings = AudioSettings()
    csv: CsvSettings = CsvSettings()
    encoding: str | None = None
    preprocess: UserFunction | None = None
    sequences: str | None = None
    seed: int = 0
    random_cases: int = 4
    noise: float = 0.03
    noise_cases: int = 100
    tolerance: Tolerance = Tolerance()
    outputs: dict[str, OutputSettings] = {}
    golden_sample: int | None = None
    checkpoints: tuple[Checkpoint, ...] = ()

    dataset: tuple[str, ...] = ()
    labels: LabelSettings = LabelSettings()
    class_names: str | tuple[str, ...] = ()
    metrics: dict[str, MetricSettings] = {}
    snr: tuple[float, ...] = ()
    sequence_output: str = "each"

    reference: str | None = None
    layers: bool = False
    artifacts: str | None = None

    device: dict[str, Any] | None = None  # the fields of DeviceSettings that are set
    growth: dict[str, Any] = {}  # a Budget for flash, arena or macs, and whether runtime may rise
    score: dict[str, Any] | None = None

    def named_files(self, is_static: bool = False) -> Iterator[str]:
        """Yields the files, folders and globs that the checks read, or those that the static tier reads."""
        if is_static:
            yield from (it for it in (self.resolver, self.source, self.class_names) if isinstance(it, str))
        else:
            yield from (*self.inputs, *filter(None, [self.reference]))
            named = _named(self.replace(artifacts=None, runtime_python={}))
            yield from (it for it in named if isinstance(it, str))

    def user_functions(self) -> Iterator[UserFunction]:
        return (it for it in _named(self) if isinstance(it, UserFunction))


def _named(value: object) -> Iterator[str | UserFunction]:
    if isinstance(value, (NamedPath, UserFunction)):
        yield value
    elif isinstance(value, (Record, dict)):
        yield from _named(tuple((value if isinstance(value, dict) else value.as_dict()).values()))
    elif isinstance(value, (tuple, list)):
        for item in value:
            yield from _named(item)


class Binary(Record):
    """A file of the user's, by `path` or by `url`. `only` keeps it to devices of one system or ABI."""

    path: str | None = None
    url: str | None = None
    sha256: str | None = None
    only: str | None = None


class DeviceSettings(Record):
    devices: tuple[str, ...] = ()
    adb_server: str | None = None
    timeout: float = 30.0
    library: tuple[Binary, ...] = ()
    runner: tuple[Binary, ...] = ()

    delegates: tuple[str, ...] = ("xnnpack",)
    gpu_precision: str = "fp16"
    nnapi_accelerator: str | None = None
    threads: int = 1
    cpus: tuple[int, ...] = ()
    match_driver: bool = False

    allowed_fallbacks: int = 1
    cpu_operators: tuple[str, ...] = ()
    cpu_tolerance: Tolerance | None = None

    latency_budget: float | None = None
    latency_rise: float = 0.15
    latency_seconds: float = 15.0
    latency_signature: str | None = None
    runs: int = LEAST_RUNS
    cool_seconds: float = 120.0


def device_settings(settings: Settings) -> DeviceSettings:
    return DeviceSettings(**(settings.device or {}))


class ScoreSettings(Record):
    minimum: float | None = DEFAULT_MINIMUM
    weights: dict[str, float] = DEFAULT_WEIGHTS
    runs: int = 1000
    chamber: tuple[str, ...] = ()


def score_settings(settings: Settings) -> ScoreSettings:
    """With no `score:`, no minimum is required."""
    return ScoreSettings(minimum=None) if settings.score is None else ScoreSettings(**settings.score)

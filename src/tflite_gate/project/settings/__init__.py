"""What the config can say about one model: every key, declared once. The defaults are those of a run with no config."""

from __future__ import annotations

from tflite_gate.core.records import Record
from tflite_gate.core.units import parse_number, parse_ratio, parse_size
from tflite_gate.model.files import is_c_source
from tflite_gate.model.schema import TENSOR_TYPES
from tflite_gate.project.keys import (
    ANY_CHANGE,
    BY_ITS_KEYS,
    FEWER_ITEMS,
    HIGHER,
    LOWER,
    NEVER,
    ONCE_SET,
    OTHER_LENGTH,
    REQUIRED,
    SMALLER_TEST,
    UNSET,
    Either,
    Fields,
    ListOf,
    Looser,
    MapOf,
    Need,
    Section,
    key,
)
from tflite_gate.project.settings.common import (
    COUNT,
    FILES,
    FUNCTION,
    OTHER_LIMIT,
    SHARE,
    TEXTS,
    TOLERANCE,
    Tolerance,
    UserFunction,
    parse_count,
)
from tflite_gate.project.settings.device import DeviceSettings
from tflite_gate.project.settings.metrics import DetectionSettings, Metrics, MetricSettings
from tflite_gate.project.settings.samples import (
    READING,
    VALUES,
    AudioSettings,
    CsvSettings,
    ImageSettings,
    LabelSettings,
    YuvSettings,
    short_labels,
)
from tflite_gate.project.values import (
    BOOLEAN,
    DECIBELS,
    ENCODING,
    FILE,
    INTERVAL,
    NUMBER,
    OUTPUT_FOLDER,
    PROGRAM,
    REFERENCE,
    RULE_ID,
    SIZE_UNITS,
    STATIC_FILE,
    TARGET_NAME,
    TEXT,
    Choice,
    Number,
    Value,
    integer,
    ratio,
    size,
)
from tflite_gate.targets import DEFAULT_TARGET
from tflite_gate.targets.runtimes import KERNELS, PACKAGES, QUANTIZER_PACKAGE, RUNTIMES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from typing import Any

    from tflite_gate.project.document import Node
    from tflite_gate.project.loader import Scope
    from tflite_gate.targets.runtimes import Runtime
    from tflite_gate.targets.target import Target


# These hold where the config sets no tolerance, and no `max_drop`.
ATOL = 1e-4
RTOL = 1e-3
MISMATCH_RATIO = 0.02
MAX_ABS_ERROR = 0.01
MAX_DROP = 0.02
SEVERITIES = ("ignore", "note", "warning", "error")
LEAST_SCORE_RUNS = 100
DEFAULT_MINIMUM = 85.0
DEFAULT_WEIGHTS = {"accuracy": 40.0, "speed": 30.0, "robustness": 30.0}

_LAYOUT_TYPES = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64"
_RAW_TYPES = ("int8", "uint8", "int16", "uint16", "int32", "int64", "float16", "float32", "float64")
_RUNTIME = Choice("runtime", RUNTIMES)
_OTHER_CONTRACT = ONCE_SET.replace(listed_as="limit")


def _simulated_on(settings: Settings, targets: Sequence[Target]) -> list[Runtime]:
    return [PACKAGES[name].runtime for name in settings.runtime] or [target.runtime for target in targets]


_NEEDS_RESOLVER = Need(
    lambda settings, targets, path: any(target.runtime.has_resolver for target in targets),
    "here, because no target runs TFLite Micro",
    "add the firmware's board to `targets`",
    check="resolver-missing-op",
)
_NEEDS_FIRMWARE = _NEEDS_RESOLVER.replace(check="firmware-size")
_NEEDS_LOADED = _NEEDS_RESOLVER.replace(
    is_met=lambda settings, targets, path: (
        _NEEDS_RESOLVER.is_met(settings, targets, path) or not all(map(is_c_source, settings.loader))
    )
)
_NEEDS_C_ARRAY = Need(
    lambda settings, targets, path: is_c_source(path),
    "here, because this model is not a C array",
    "move it to the C array's item of `models`",
    check="c-array-stale",
)
_NEEDS_LITERT_HOST = Need(
    lambda settings, targets, path: any(it.has_threads for it in _simulated_on(settings, targets)),
    "on TFLite Micro, which has no threads, delegates or dynamic shapes",
    "add a LiteRT target",
    "simulation",
)
_NEEDS_DYNAMIC_SHAPES = _NEEDS_LITERT_HOST.replace(
    is_met=lambda settings, targets, path: any(
        it.has_dynamic_shapes for it in (*_simulated_on(settings, targets), *(target.runtime for target in targets))
    )
)


class OutputSettings(Section):
    tolerance: Tolerance = key(Tolerance(), TOLERANCE, BY_ITS_KEYS, "The tolerance for this output.")


class Checkpoint(Section):
    tensor: str = key(REQUIRED, TEXT, ANY_CHANGE, "The tensor's name or index.")
    expected: str | None = key(None, FILE, ONCE_SET, "A file of its values for the samples, from training.")
    tolerance: Tolerance = key(Tolerance(), TOLERANCE, BY_ITS_KEYS, "The tolerance for this tensor.")


class PortContract(Section):
    """What the app expects of one input or output. A value that is None may be anything."""

    name: str | None = key(None, TEXT, _OTHER_CONTRACT, "Its name in the signature, or its tensor's.")
    type: str | None = key(None, Choice("type", TENSOR_TYPES), _OTHER_CONTRACT, "The tensor's type.")
    shape: tuple[int, ...] | None = key(None, ListOf(integer(-1)), _OTHER_CONTRACT, "-1 is an open dimension.")
    scale: float | None = key(None, NUMBER, _OTHER_CONTRACT, "The scale, which must agree to 0.01%.")
    zero_point: int | None = key(None, integer(), _OTHER_CONTRACT, "The integer that stands for 0.")


_PORTS = ListOf(Fields(PortContract))
_OTHER_PORTS = OTHER_LENGTH.replace(listed_as="limit")


class Contract(Section):
    signature: str | None = key(None, TEXT, OTHER_LIMIT, "The signature that the app calls. Default: the first.")
    inputs: tuple[PortContract, ...] | None = key(None, _PORTS, _OTHER_PORTS, "The inputs, in the model's order.")
    outputs: tuple[PortContract, ...] | None = key(None, _PORTS, _OTHER_PORTS, "The outputs, in the model's order.")


class CustomOperator(Section):
    # A layout is a struct: merging two would put their fields at the wrong offsets.
    layout: dict[str, str] | None = key(
        None,
        MapOf(Choice("type", _LAYOUT_TYPES.split()), merges=False),
        OTHER_LIMIT,
        "The options' fields in order, with their types. Default: a FlexBuffer map.",
    )
    byte_order: str = key("little", Choice("byte order", ("little", "big")), OTHER_LIMIT, "The layout's byte order.")
    ranges: dict[str, tuple[float, float]] = key(
        {}, MapOf(INTERVAL), Looser("wider", "limit"), "The values that each option may have."
    )


class OperatorLibrary(Section):
    path: str = key(REQUIRED, FILE, ANY_CHANGE, "A shared library.")
    registerers: tuple[str, ...] = key(REQUIRED, TEXTS, ANY_CHANGE, "Its C functions that add operators.")


class DelegateLibrary(Section):
    path: str = key(REQUIRED, FILE, ANY_CHANGE, "A shared library.")
    options: dict[str, str] = key({}, MapOf(TEXT), ANY_CHANGE, "The options that the delegate is given.")


class Budget(Record):
    """How much a figure may rise: an amount, or a share of what it was."""

    amount: float
    is_share: bool = False


def _budget(parse_amount: Callable[[str], float], units: str) -> Number:
    def parse(written: str) -> Budget:
        if written.startswith("-"):
            raise ValueError(f"'{written}' is negative; a budget of 0 allows no growth")
        if written.endswith("%"):
            return Budget(parse_ratio(written), is_share=True)
        if "." in written and written.replace(".", "").isdecimal() and float(written) % 1:
            raise ValueError(f"'{written}' is not a whole amount; for a share write it like 5%")
        return Budget(round(parse_amount(written)))

    return Number(0, None, parse, f"{units}|%")


_SIZE_BUDGET = _budget(parse_size, SIZE_UNITS)
_HIGHER_BUDGET = Looser("higher budget", "limit")


class Growth(Section):
    flash: Budget | None = key(None, _SIZE_BUDGET, _HIGHER_BUDGET, "A size, or a share such as 5%.")
    arena: Budget | None = key(None, _SIZE_BUDGET, _HIGHER_BUDGET, "A size, or a share such as 5%.")
    macs: Budget | None = key(None, _budget(parse_count, "[kKMG]"), _HIGHER_BUDGET, "A count such as 250k, or a share.")
    runtime: bool = key(
        True, BOOLEAN, HIGHER.replace(says="now lets the minimum runtime rise"), "Whether it may need a newer runtime."
    )


class ScoreWeights(Section):
    accuracy: float | None = key(None, ratio(0), OTHER_LIMIT, "The weight of accuracy.")
    speed: float | None = key(None, ratio(0), OTHER_LIMIT, "The weight of speed.")
    robustness: float | None = key(None, ratio(0), OTHER_LIMIT, "The weight of robustness.")

    def conflict(self) -> str | None:
        # Beside the built-in weights, a lone `speed: 0.5` would mean something that nobody intends.
        if missing := [name for name, weight in self.as_dict().items() if weight is None]:
            return f"'{missing[0]}' has no weight; give all three, with 0 for a part to leave out"
        return None if any(self.as_dict().values()) else "every weight is 0, so nothing would be scored"


def parse_minimum(written: str) -> float | None:
    """Reads a least score. Returns None for 0, which requires nothing."""
    value = parse_number(written.removesuffix("%"))
    if not 0 <= value <= 100:
        raise ValueError(f"'{written}' is not a score, which is 0 to 100")
    if 0 < value <= 1:
        hint = f", so write {value * 100:g}" if value > 0.01 and not written.endswith("%") else ""
        raise ValueError(f"'{written}' would pass almost any model: a score is 0 to 100{hint}")
    return value or None


_MINIMUM = Number(0, 100, parse_minimum, "%")


class ScoreSettings(Section):
    minimum: float | None = key(DEFAULT_MINIMUM, _MINIMUM, LOWER, "The least score that passes, from 0 to 100.")
    weights: dict[str, float] = key(
        DEFAULT_WEIGHTS,
        Fields(ScoreWeights, as_dict=True),
        BY_ITS_KEYS,
        "The weights of all three parts; 0 leaves one out.",
    )
    runs: int = key(1000, integer(LEAST_SCORE_RUNS, 1_000_000), SMALLER_TEST, "The runs that measure robustness.")
    chamber: tuple[str, ...] = key((), FILES, OTHER_LIMIT, "Results from a climate chamber.")


def _short_score(node: Node, scope: Scope) -> object:
    if node.value.isalpha():
        return {} if BOOLEAN.parse(node, scope) else UNSET
    return {"minimum": _MINIMUM.parse(node, scope)}


_SCORE = Fields(ScoreSettings, Value(_short_score, anyOf=[BOOLEAN, _MINIMUM]), as_dict=True)


class Settings(Section):
    """Paths are absolute. `device`, `growth` and `score` hold only the keys that are set."""

    targets: tuple[str, ...] = key(
        (DEFAULT_TARGET,),
        ListOf(TARGET_NAME, "'targets' is empty, so nothing would be checked"),
        FEWER_ITEMS,
        "Where the model must run: litert, litert@VERSION, tflm, or a board. With `build_files`, what those make.",
    )
    rules: dict[str, str] = key(
        {},
        MapOf(Choice("severity", SEVERITIES), RULE_ID),
        Looser("lower severity", "rule"),
        "A rule's severity. An ignored finding is listed as skipped.",
    )

    arena: int | None = key(None, size(), HIGHER, "The tensor arena that the model must fit, such as 80KiB.")
    macs: int | None = key(None, COUNT, HIGHER, "The most multiply-accumulates in one run, such as 3M.")
    firmware: str | None = key(
        None, STATIC_FILE, ONCE_SET, "The linked firmware, as an ELF file, to hold to the part.", _NEEDS_FIRMWARE
    )
    build_files: tuple[str, ...] = key(
        (), ListOf(STATIC_FILE), FEWER_ITEMS, "The project's files that give the runtime's version or the board."
    )
    loader: tuple[str, ...] = key(
        (), ListOf(STATIC_FILE), FEWER_ITEMS, "The sources that load and run the model.", _NEEDS_LOADED
    )
    resolver: str | None = key(
        None, STATIC_FILE, ONCE_SET, "The source that registers operators, if `loader` does not.", _NEEDS_RESOLVER
    )
    source: str | None = key(None, STATIC_FILE, ONCE_SET, "The .tflite that a C array comes from.", _NEEDS_C_ARRAY)
    contract: Contract | None = key(
        None, Fields(Contract), Looser("removed or partial", "limit"), "The inputs and outputs that the app expects."
    )
    metadata: tuple[str, ...] = key((), TEXTS, FEWER_ITEMS, "Metadata entries and appended files that it must have.")
    custom_operators: dict[str, CustomOperator] = key(
        {}, MapOf(Fields(CustomOperator)), FEWER_ITEMS.replace(listed_as="limit"), "Each custom operator's options."
    )

    runtime: tuple[str, ...] = key((), ListOf(_RUNTIME), FEWER_ITEMS, "What runs it. Default: each target's runtime.")
    kernels: str | None = key(
        None,
        Choice("kernels", KERNELS),
        ANY_CHANGE,
        "Default: xnnpack, or reference on TFLite Micro. `gpu` runs the GPU alone.",
    )
    runtime_python: str | dict[str, str] = key(
        {},
        Either(PROGRAM, MapOf(PROGRAM, Choice("runtime", (*RUNTIMES, QUANTIZER_PACKAGE.name)))),
        ANY_CHANGE,
        "The Python that hosts each runtime, by name. A plain path serves tflite-runtime if that runs, and else all. "
        "`litert-quantizer` names the quantizer's.",
    )
    operator_libraries: tuple[OperatorLibrary, ...] = key(
        (), ListOf(Fields(OperatorLibrary)), OTHER_LENGTH, "Your own kernels."
    )
    delegate_libraries: tuple[DelegateLibrary, ...] = key(
        (), ListOf(Fields(DelegateLibrary)), OTHER_LENGTH, "External delegates.", _NEEDS_LITERT_HOST
    )
    timeout: float = key(60.0, Number(0.001), HIGHER, "The seconds for the load, and for each case.")
    memory_limit: int | None = key(None, size(1), HIGHER, "The most that the runtime may allocate.")
    memory_pressure: int | None = key(None, size(), LOWER, "Memory that is locked first, and counts against the limit.")
    threads: int = key(
        4, integer(1, 256), SMALLER_TEST, "A few cases are run again on this many threads.", _NEEDS_LITERT_HOST
    )

    inputs: tuple[str, ...] = key((), FILES, FEWER_ITEMS, "50 to 100 real samples, whose outputs are stored.")
    input_values: str | None = key(None, VALUES, READING, "What the numbers for a quantized input mean.")
    input_range: tuple[float, float] | dict[str, tuple[float, float]] = key(
        (-1.0, 1.0), Either(INTERVAL, MapOf(INTERVAL)), ANY_CHANGE, "The generated cases' values, for all or by input."
    )
    input_shapes: dict[str, tuple[int, ...]] = key(
        {}, MapOf(ListOf(integer(0))), ANY_CHANGE, "The shapes of inputs with open dimensions.", _NEEDS_DYNAMIC_SHAPES
    )
    raw_type: str | None = key(
        None, Choice("type", _RAW_TYPES), READING, "The type in raw files. Default: the input's."
    )
    image: ImageSettings = key(ImageSettings(), Fields(ImageSettings), BY_ITS_KEYS, "How images are read.")
    yuv: YuvSettings | None = key(
        None,
        Fields(YuvSettings),
        READING.replace(direction="set or removed"),
        "How camera frames are read. With it, raw files are frames too.",
    )
    audio: AudioSettings = key(AudioSettings(), Fields(AudioSettings), BY_ITS_KEYS, "How WAV files are read.")
    csv: CsvSettings = key(CsvSettings(), Fields(CsvSettings), BY_ITS_KEYS, "How tables are read.")
    encoding: str | None = key(None, ENCODING, ANY_CHANGE, "The encoding of text files, such as shift_jis or big5.")
    preprocess: UserFunction | None = key(None, FUNCTION, READING, "Your module:function that makes a file's inputs.")
    sequences: str | None = key(
        None, Choice("kind of sequence", ("file", "folder")), READING, "What one sequence is, for a model with state."
    )
    seed: int = key(0, integer(0), ANY_CHANGE, "The seed of the generated cases and of the noise.")
    random_cases: int = key(4, integer(0, 100_000), SMALLER_TEST, "How many random cases are generated.")
    pattern_cases: int = key(24, integer(0, 100_000), SMALLER_TEST, "How many cases with structure are generated.")
    sequence_steps: int = key(
        64, integer(0, 100_000), SMALLER_TEST, "The length of the sequence that is generated for a model with state."
    )
    noise: float = key(0.03, SHARE, SMALLER_TEST, "The deviation of the noise on samples, as a share of their span.")
    noise_cases: int = key(100, integer(0), SMALLER_TEST, "How many samples are run again with noise.")
    tolerance: Tolerance = key(Tolerance(), TOLERANCE, BY_ITS_KEYS, "How far outputs may be from the golden.")
    outputs: dict[str, OutputSettings] = key({}, MapOf(Fields(OutputSettings)), BY_ITS_KEYS, "Settings by output.")
    logits: bool = key(True, BOOLEAN, SMALLER_TEST, "Whether the golden also holds the logits.")
    golden_sample: int | None = key(
        None,
        integer(1),
        SMALLER_TEST.replace(unset=float("inf")),
        "How many elements of a large output are stored. Unset, it is as many as keep the golden small.",
    )
    checkpoints: tuple[Checkpoint, ...] = key(
        (), ListOf(Fields(Checkpoint, "tensor"), named_by="tensor"), FEWER_ITEMS, "Intermediate tensors to store."
    )

    dataset: tuple[str, ...] = key((), FILES, FEWER_ITEMS, "Labelled samples, of any number. None of them is stored.")
    labels: LabelSettings = key(
        LabelSettings(),
        Fields(LabelSettings, Value(short_labels)),
        BY_ITS_KEYS,
        "A path, folders, none, or a mapping.",
    )
    class_names: str | tuple[str, ...] = key(
        (),
        Either(STATIC_FILE, TEXTS),
        ANY_CHANGE.replace(when=lambda old: old.class_names or old.dataset),
        "A file of the classes' names, or a list of them.",
    )
    detection: DetectionSettings = key(
        DetectionSettings(), Fields(DetectionSettings, "layout"), BY_ITS_KEYS, "How a detector's outputs are decoded."
    )
    metrics: dict[str, MetricSettings] = key(
        {}, Metrics(Fields(MetricSettings)), Looser("fewer metrics"), "What to measure on the dataset, with its limits."
    )
    snr: tuple[float, ...] = key((), ListOf(DECIBELS), FEWER_ITEMS, "Noise levels in dB at which to score it again.")
    sequence_output: str = key(
        "each",
        Choice("output of a sequence", ("each", "last", "mean", "max", "all")),
        READING,
        "What is scored of a sequence: each step, or the last, mean or max of its outputs. `all` gives your function "
        "every step.",
    )

    reference: str | None = key(None, REFERENCE, ONCE_SET, "The float model, or a revision, to hold this one to.")
    show_samples: bool = key(True, BOOLEAN, NEVER, "Whether reports hold the samples' pictures and answers.")
    layers: bool = key(False, BOOLEAN, SMALLER_TEST, "Whether to measure each layer's error, and draw the heat map.")
    artifacts: str | None = key(
        None, OUTPUT_FOLDER, NEVER, "The folder for pictures and logs. Default: tflite-gate-artifacts."
    )

    device: dict[str, Any] | None = key(
        None,
        Fields(DeviceSettings, as_dict=True),
        Looser("removed", says="is removed, so `run` no longer takes it to one"),
        "With this key, `run` takes the model to the device tier.",
    )
    growth: dict[str, Any] = key({}, Fields(Growth, as_dict=True), BY_ITS_KEYS, "How much it may grow in one change.")
    score: dict[str, Any] | None = key(
        None,
        _SCORE,
        Looser("removed", "limit", when=lambda old: old.score is not None),
        "The health score to require: true, false, the minimum, or a mapping.",
    )

    @property
    def names_targets(self) -> bool:
        """Whether `targets` was written, even if only to repeat its default."""
        return self.targets is not Settings.targets

    def named_files(self, is_static: bool = False) -> Iterator[str]:
        """Yields the files, folders and globs that the checks read, or those that the static tier reads."""
        for _, it, value in self.changed_keys():
            if it.kind.read_by == "static" or (it.kind.read_by and not is_static):
                yield from value if isinstance(it.kind, ListOf) else [value] if isinstance(value, str) else ()

    def conflict(self) -> str | None:
        has_both = self.preprocess and self.audio.features
        return "'preprocess' and 'audio.features' both make the features: give only one" if has_both else None

    def user_functions(self) -> Iterator[UserFunction]:
        return (value for _, it, value in self.changed_keys() if it.kind is FUNCTION)


def score_settings(settings: Settings) -> ScoreSettings:
    """With no `score:`, no minimum is required."""
    return ScoreSettings(minimum=None) if settings.score is None else ScoreSettings(**settings.score)

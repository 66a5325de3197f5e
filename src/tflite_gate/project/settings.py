"""What the config can say about one model: every key, declared once. The defaults are those of a run with no config."""

from __future__ import annotations

import os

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
    MORE_ITEMS,
    NEVER,
    ONCE_SET,
    OTHER_LENGTH,
    REQUIRED,
    SMALLER_TEST,
    UNSET,
    Either,
    Fields,
    Given,
    ListOf,
    Looser,
    MapOf,
    Need,
    Section,
    key,
    parse_or_unset,
)
from tflite_gate.project.values import (
    BOOLEAN,
    DECIBELS,
    DURATION,
    ENCODING,
    FILE,
    FRAME_SIZE,
    INTERVAL,
    NUMBER,
    OUTPUT_FOLDER,
    PROGRAM,
    REFERENCE,
    RULE_ID,
    SHA256,
    SIZE_UNITS,
    STATIC_FILE,
    TARGET_NAME,
    TEXT,
    Choice,
    Number,
    Value,
    chosen,
    integer,
    is_mapping,
    items,
    pairs,
    problem,
    ratio,
    size,
    text,
)
from tflite_gate.targets import DEFAULT_TARGET
from tflite_gate.targets.runtimes import GPU, KERNELS, PACKAGES, QUANTIZER_PACKAGE, RUNTIMES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
    from typing import Any

    from tflite_gate.project.document import Node
    from tflite_gate.project.loader import Scope
    from tflite_gate.project.values import Kind
    from tflite_gate.targets.runtimes import Runtime
    from tflite_gate.targets.target import Target

# These hold where the config sets no tolerance, and no `max_drop`.
ATOL = 1e-4
RTOL = 1e-3
MISMATCH_RATIO = 0.02
MAX_ABS_ERROR = 0.01
MAX_DROP = 0.02

CORTEX_M55, SERIAL = "qemu-cortex-m55", "serial:"
DELEGATES = ("cpu", "xnnpack", "gpu", "nnapi")
ABIS = ("arm64-v8a", "armeabi-v7a", "x86_64", "x86", "riscv64")
SEVERITIES = ("ignore", "note", "warning", "error")
YUV_FORMATS = ("nv21", "nv12", "i420", "yv12", "yuyv", "uyvy", "grey")
ERROR_METRICS = ("mse", "mae", "false-accepts")  # they have units; the other built-in metrics are shares
BOX_METRICS, WAKE_METRICS = ("map", "map50"), ("false-accepts", "false-rejects")
BOX_METRICS = ("map", "map50")  # their labels are a COCO file or YOLO files
DETECTION_LAYOUTS = ("ssd", "yolov5", "yolov8", "yolo-nms", "none")
LEAST_RUNS = 30
LEAST_SCORE_RUNS = 100
DEFAULT_MINIMUM = 85.0
DEFAULT_WEIGHTS = {"accuracy": 40.0, "speed": 30.0, "robustness": 30.0}

_LAYOUT_TYPES = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64"
_RAW_TYPES = ("int8", "uint8", "int16", "uint16", "int32", "int64", "float16", "float32", "float64")
_DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "space": " ", "pipe": "|"}
_MULTIPLES = {"k": 10**3, "K": 10**3, "M": 10**6, "G": 10**9}
_LABEL_PLACES = ("path", "column", "array", "keyword")
_A_DAY = 86_400
_HIGHEST_CPU = 62  # the runner takes them as the bits of a signed number

_SHARE = ratio(0, 1)
_TEXTS = ListOf(TEXT)
_FILES = ListOf(FILE)
_VALUES = Choice("kind of values", ("real", "quantized"))
_RUNTIME = Choice("runtime", RUNTIMES)

# How samples are read and scored makes no difference to a model that had none.
_READING = ANY_CHANGE.replace(when=lambda old: old.inputs or old.dataset)
_LABELLING = ANY_CHANGE.replace(when=lambda old: old.dataset)
_WIDER_TOLERANCE = Looser("higher tolerance", "tolerance")
_OTHER_LIMIT = ANY_CHANGE.replace(listed_as="limit")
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


def is_microcontroller(device: str) -> bool:
    return device == CORTEX_M55 or device.startswith(SERIAL)


def _needs_device(suits: Callable[[str], bool], is_micro: bool | None, reason: str, fix: str) -> Need:
    """If the config names no device, `--device` may, so the targets tell which kinds the model is meant for."""

    def is_met(settings: Settings, targets: Sequence[Target], path: str) -> bool:
        if devices := device_settings(settings).devices:
            return any(map(suits, devices))
        return is_micro is None or any(target.runtime.has_fixed_arena == is_micro for target in targets)

    return Need(is_met, reason, fix, "device")


_NEEDS_PHONE = _needs_device(
    lambda device: not is_microcontroller(device),
    False,
    "on a microcontroller",
    "name a phone in `device.devices`",
)
_NEEDS_GPU = _NEEDS_PHONE.replace(
    is_met=lambda settings, targets, path: (
        _NEEDS_PHONE.is_met(settings, targets, path)
        or settings.kernels == GPU
        or any(target.accelerator == "gpu" for target in targets)
    )
)
_NEEDS_EMULATOR = _needs_device(
    lambda device: device == CORTEX_M55,
    True,
    f"here, because only {CORTEX_M55} counts instructions",
    "name that in `device.devices`",
)
_NEEDS_BOARD = _needs_device(
    lambda device: device.startswith(SERIAL),
    True,
    "without a board on a serial port",
    f"name one in `device.devices`, as {SERIAL}PORT",
)
_NEEDS_CLOCK = _needs_device(
    lambda device: device != CORTEX_M55,
    None,
    f"on {CORTEX_M55}, which counts instructions instead of time",
    "name a board or a phone in `device.devices`",
)


class Tolerance(Section):
    """A value that is None comes from the model's tolerance, and else from the default for that output."""

    atol: float | None = key(None, Number(0), _WIDER_TOLERANCE, "The absolute tolerance. Default: 1e-4, or one step.")
    rtol: float | None = key(None, ratio(0), _WIDER_TOLERANCE, "The tolerance relative to the golden. Default: 1e-3.")
    mismatch_ratio: float | None = key(None, _SHARE, _WIDER_TOLERANCE, "The share that may mismatch. Default: 2%.")
    max_abs_error: float | None = key(
        None, Number(0), _WIDER_TOLERANCE, "The most that a mismatching element may be off. Default: 0.01, or one step."
    )

    def over(self, base: Tolerance) -> Tolerance:
        return base.replace(**{name: value for name, value in self.as_dict().items() if value is not None})


_TOLERANCE = Fields(Tolerance)


class OutputSettings(Section):
    tolerance: Tolerance = key(Tolerance(), _TOLERANCE, BY_ITS_KEYS, "The tolerance for this output.")


class Checkpoint(Section):
    tensor: str = key(REQUIRED, TEXT, ANY_CHANGE, "The tensor's name or index.")
    expected: str | None = key(None, FILE, ONCE_SET, "A file of its values for the samples, from training.")
    tolerance: Tolerance = key(Tolerance(), _TOLERANCE, BY_ITS_KEYS, "The tolerance for this tensor.")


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
    signature: str | None = key(None, TEXT, _OTHER_LIMIT, "The signature that the app calls. Default: the first.")
    inputs: tuple[PortContract, ...] | None = key(None, _PORTS, _OTHER_PORTS, "The inputs, in the model's order.")
    outputs: tuple[PortContract, ...] | None = key(None, _PORTS, _OTHER_PORTS, "The outputs, in the model's order.")


class CustomOperator(Section):
    # A layout is a struct: merging two would put their fields at the wrong offsets.
    layout: dict[str, str] | None = key(
        None,
        MapOf(Choice("type", _LAYOUT_TYPES.split()), merges=False),
        _OTHER_LIMIT,
        "The options' fields in order, with their types. Default: a FlexBuffer map.",
    )
    byte_order: str = key("little", Choice("byte order", ("little", "big")), _OTHER_LIMIT, "The layout's byte order.")
    ranges: dict[str, tuple[float, float]] = key(
        {}, MapOf(INTERVAL), Looser("wider", "limit"), "The values that each option may have."
    )


class OperatorLibrary(Section):
    path: str = key(REQUIRED, FILE, ANY_CHANGE, "A shared library.")
    registerers: tuple[str, ...] = key(REQUIRED, _TEXTS, ANY_CHANGE, "Its C functions that add operators.")


class DelegateLibrary(Section):
    path: str = key(REQUIRED, FILE, ANY_CHANGE, "A shared library.")
    options: dict[str, str] = key({}, MapOf(TEXT), ANY_CHANGE, "The options that the delegate is given.")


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


def _function(node: Node, scope: Scope) -> UserFunction:
    module, _, function = text(node).rpartition(":")
    if not module or not function.isidentifier():
        raise problem(node, f"'{node.value}' is not of the form module:function, such as features:mfcc")
    return UserFunction(module, function, scope.project.root)


_FUNCTION = Value(_function, type="string", pattern="^.+:[^:]+$")


class ImageSettings(Section):
    """A value that is None comes from the model."""

    resize: str | None = key(
        None,
        Choice("way to resize", ("stretch", "crop", "pad", "letterbox", "none")),
        _READING,
        "How another size is fitted. `crop`, `pad` (black) and `letterbox` (grey) keep the proportions and the "
        "centre. Default: `stretch` if the metadata calls the input an image, `letterbox` for an Ultralytics "
        "detector, else `none`.",
    )
    interpolation: str = key(
        "bicubic",
        Choice("interpolation", ("bicubic", "bilinear", "nearest", "area", "lanczos")),
        _READING,
        "The filter for resizing.",
    )
    size: tuple[int, int] | None = key(None, FRAME_SIZE, _READING, "A size such as 28x28, for flattened pixels.")
    channels: str = key("rgb", Choice("channel order", ("rgb", "bgr")), _READING, "The order of the channels.")
    layout: str | None = key(None, Choice("layout", ("nhwc", "nchw")), _READING, "Default: from the input's shape.")
    background: str = key(
        "white", Choice("background", ("white", "black", "ignore")), _READING, "What shows through transparency."
    )
    range: tuple[float, float] | None = key(None, INTERVAL, _READING, "What pixels 0 and 255 become.")
    mean: tuple[float, ...] = key(
        (), ListOf(NUMBER), _READING, "It is subtracted, after `range`: one number, or one a channel."
    )
    std: tuple[float, ...] = key((), ListOf(NUMBER), _READING, "It then divides: one number, or one a channel.")

    def conflict(self) -> str | None:
        if 0 in self.std:
            return "'std' divides the pixels, so it cannot be 0"
        if not self.range and self.std and max(self.std) < 1:
            return "'mean' and 'std' apply to pixels from 0 to 255; for these, add 'range: [0, 1]'"
        return None


class YuvSettings(Section):
    format: str | None = key(None, Choice("format", YUV_FORMATS), _READING, "Default: from the file's name.")
    size: tuple[int, int] | None = key(None, FRAME_SIZE, _READING, "Such as 640x480. Default: from the file's name.")
    stride: int | None = key(None, integer(1), _READING, "The bytes from one row of the first plane to the next.")
    matrix: str = key("bt601", Choice("matrix", ("bt601", "bt709")), _READING, "The conversion to RGB.")
    range: str = key("limited", Choice("range", ("limited", "full")), _READING, "Limited luma is from 16 to 235.")


class AudioSettings(Section):
    sample_rate: int | None = key(
        None, integer(1), _READING, "A file at another rate stops the run. Default: the metadata's, else any."
    )
    fit: str | None = key(
        None,
        Choice("way to fit", ("pad", "crop", "windows")),
        _READING,
        "`pad` adds silence to a short file, `crop` also cuts a long one, and `windows` makes samples of all of it.",
    )
    hop: int | None = key(
        None, integer(1), _READING, "The samples from one window's start to the next. Default: the window's length."
    )
    mix: bool = key(False, BOOLEAN, _READING, "Whether to average the channels.")
    full_scale: float | None = key(None, Number(1e-9), _READING, "The value of the loudest sound. Default: 1.")
    features: str | None = key(
        None, Choice("front end", ("micro",)), _READING, "What makes features of the sound: TFLite Micro's front end."
    )
    noise: tuple[str, ...] = key((), _FILES, _READING, "Recordings that `snr` mixes in, in place of white noise.")

    @staticmethod
    def superseded_by(given: Mapping[str, Any]) -> Iterable[str]:
        return () if given.get("fit", "windows") == "windows" else ("hop",)

    def conflict(self) -> str | None:
        is_idle = self.hop and self.fit != "windows"
        return "'hop' is the distance between windows, so it needs 'fit: windows'" if is_idle else None


def _delimiter(node: Node, scope: Scope) -> str:
    is_itself = node.value in _DELIMITERS.values()
    return str(node.value) if is_itself else _DELIMITERS[chosen(node, "delimiter", _DELIMITERS)]


_DELIMITER = Value(_delimiter, anyOf=[{"enum": list(_DELIMITERS)}, {"type": "string", "pattern": "^[,;\t |]$"}])


class CsvSettings(Section):
    """A value that is None is found from the file."""

    delimiter: str | None = key(
        None, _DELIMITER, _READING, "The character, or comma, semicolon, tab, space or pipe. Default: from the file."
    )
    decimal: str | None = key(None, Choice("decimal mark", ("point", "comma")), ANY_CHANGE, "Default: from the file.")
    header: bool | None = key(None, BOOLEAN, _READING, "Whether the first row names the columns.")
    ignore: tuple[str, ...] = key((), _TEXTS, _READING, "Columns that are no input: names, first, last or numbers.")


class LabelSettings(Section):
    """At most one of `path`, `column`, `array` and `keyword` is set. The keyword is `folders` or `none`."""

    path: str | None = key(None, FILE, _LABELLING, "A file, folder or glob.")
    column: str | None = key(None, TEXT, _READING, "A table's column: a name, first, last, or a number from 0.")
    array: str | None = key(None, TEXT, _READING, "An array in each .npz.")
    keyword: str | None = key(None, TEXT, _LABELLING, None)
    values: str = key("real", _VALUES, _LABELLING, "For mse and mae, whether labels are the output's own integers.")
    offset: int = key(0, integer(), _LABELLING, "A number that is added to class numbers.")
    names: str | None = key(None, FILE, _LABELLING, "The names of the classes in YOLO files, such as data.yaml.")

    @staticmethod
    def superseded_by(given: Mapping[str, Any]) -> Iterable[str]:
        return _LABEL_PLACES if given.keys() & _LABEL_PLACES else ()

    def conflict(self) -> str | None:
        places = sum(getattr(self, place) is not None for place in _LABEL_PLACES)
        return "labels come from one place: give only one of 'path', 'column' and 'array'" if places > 1 else None


def _short_labels(node: Node, scope: Scope) -> dict[str, str]:
    return {"keyword": text(node)} if text(node) in ("folders", "none") else {"path": FILE.parse(node, scope)}


class DetectionSettings(Section):
    """A value that is None comes from the model. The defaults for NMS are those of Ultralytics' validation."""

    layout: str | None = key(
        None, Choice("layout", DETECTION_LAYOUTS), ANY_CHANGE, "How the outputs hold boxes. Default: from the model."
    )
    outputs: tuple[str, ...] = key((), _TEXTS, ANY_CHANGE, "YOLO's output, or SSD's boxes, classes, scores and count.")
    units: str | None = key(None, Choice("units", ("normalized", "pixels")), ANY_CHANGE, "The units of YOLO's boxes.")
    min_score: float = key(0.001, _SHARE, ANY_CHANGE, "YOLO's boxes with a lower score are dropped.")
    iou: float = key(0.7, _SHARE, ANY_CHANGE, "NMS drops a box that overlaps a better one of its class by more.")
    max_boxes: int = key(300, integer(1), ANY_CHANGE, "The most boxes that NMS keeps.")
    multi_label: bool = key(True, BOOLEAN, ANY_CHANGE, "Whether a box counts for each class, or only for its best.")


class Limits(Section):
    min: float | None = key(None, ratio(), LOWER, "The metric may not be lower.")
    max: float | None = key(None, ratio(), HIGHER, "The metric may not be higher.")
    max_drop: float | None = key(
        None,
        ratio(),
        Looser("higher drop", "limit"),
        "How much worse than the reference or the base it may be. Default: 2 points, but none for `mse`, `mae` and "
        "`false-accepts`.",
    )


class MetricSettings(Limits):
    at_snr: dict[float, Limits] = key(
        {}, MapOf(Fields(Limits), DECIBELS), FEWER_ITEMS, "Other limits at a noise level, by its dB."
    )
    output: str | None = key(None, TEXT, _OTHER_LIMIT, "The output to score.")
    function: UserFunction | None = key(None, _FUNCTION, NEVER, None)  # it follows from the metric's name
    better: str = key("higher", Choice("direction", ("higher", "lower")), _OTHER_LIMIT, "Your function's direction.")
    threshold: float = key(0.5, NUMBER, _OTHER_LIMIT, "The least score that means yes.")
    box_format: str = key(
        "corners", Choice("box format", ("corners", "corner-size", "centre-size")), _OTHER_LIMIT, "How a box is given."
    )
    scores: str | None = key(None, TEXT, _OTHER_LIMIT, "The output that holds the boxes' confidences.")
    ignore: int = key(255, integer(), _OTHER_LIMIT, "The label of pixels that do not count.")
    blank: int | None = key(None, integer(0), _OTHER_LIMIT, "The number of the CTC blank.")
    only: tuple[str, ...] = key((), _TEXTS, _OTHER_LIMIT, "The labels' classes that mAP scores. Default: all.")
    min_recall: float | None = key(None, _SHARE, LOWER, "No class's recall on clean samples may be lower.")
    over: str = key(
        "sample", Choice("scope", ("sample", "dataset")), _OTHER_LIMIT, "What your function sees in one call."
    )
    word: str | None = key(
        None,
        TEXT,
        _OTHER_LIMIT,
        "The label of the wake word, and its class in an output of several. Default: positive, or 1.",
    )
    window: int = key(1, integer(1), _OTHER_LIMIT, "How many steps' scores are averaged.")
    cooldown: float = key(1.0, Number(0), _OTHER_LIMIT, "The seconds after a detection in which no other counts.")
    step: float | None = key(None, Number(1e-9), _OTHER_LIMIT, "The seconds of one step. Default: from the WAV file.")


# Each metric's own keys, and what it measures.
METRICS = {
    "top-1": ("min max_drop min_recall threshold", "The share of samples whose class has the highest score."),
    "top-5": ("min max_drop min_recall", "The share of samples whose class is among the five highest scores."),
    "agreement": ("min threshold", "The share of samples on which model and reference choose one class."),
    "mse": ("max max_drop", "The mean squared error."),
    "mae": ("max max_drop", "The mean absolute error."),
    "box-iou": ("min max_drop box_format scores threshold", "The mean IoU of boxes."),
    "map": ("min max_drop threshold only", "COCO's mean average precision, over IoU from 0.5 to 0.95."),
    "map50": ("min max_drop threshold only", "The mean average precision at an IoU of 0.5."),
    "mask-iou": ("min max_drop threshold ignore", "The mean of each class's IoU."),
    "wer": ("max max_drop blank", "The word error rate."),
    "false-accepts": ("max max_drop threshold word window cooldown step", "Detections an hour without the wake word."),
    "false-rejects": ("max max_drop threshold word window", "The share of the wake word's clips with no detection."),
}


class Metrics(MapOf):
    """A mapping from metrics to their keys, which differ by metric. Names alone stand for empty mappings."""

    @staticmethod
    def fields_of(name: str) -> Fields:
        own = ("min max max_drop better over" if ":" in name else METRICS.get(name, METRICS["top-5"])[0]).split()
        amount = None if ":" in name or name in ERROR_METRICS else _SHARE
        limits = {it: amount for it in own if it in Limits.declared}
        at_snr = MapOf(Fields(Limits, only=limits), DECIBELS)
        only: dict[str, Kind | None] = {**dict.fromkeys(own), **limits, "at_snr": at_snr, "output": None}
        return Fields(MetricSettings, only=only)

    def parse(self, node: Node, scope: Scope) -> Given:
        metrics = Given(self, node, {})
        for named, options in pairs(node) if is_mapping(node) else [(item, None) for item in items(node)]:
            name = text(named)
            function = _function(named, scope) if ":" in name else None
            if not function and not (name.startswith("top-") and name[4:].isdecimal() and int(name[4:]) > 1):
                chosen(named, "metric", METRICS)
            fields = self.fields_of(name)
            metrics[name] = parse_or_unset(fields, options, scope) if options else Given(fields, named, {})
            if function and metrics[name] is not UNSET:
                metrics[name]["function"] = function
        return metrics


class Binary(Section):
    """A runtime library or a runner of the user's."""

    path: str | None = key(None, FILE, ANY_CHANGE, "A file of yours.")
    url: str | None = key(None, TEXT, NEVER, "A download, which needs its sha256.")  # the hash fixes the content
    sha256: str | None = key(None, SHA256, ANY_CHANGE, "The file's hash.")
    only: str | None = key(
        None, Choice("system or ABI", ("android", "linux", *ABIS)), ANY_CHANGE, "The one system or ABI that it is for."
    )

    def conflict(self) -> str | None:
        is_unclear = bool(self.path) == bool(self.url) or (self.url and not self.sha256)
        return "give either 'path', or 'url' and 'sha256'" if is_unclear else None


def _short_binary(node: Node, scope: Scope) -> dict[str, str]:
    if "://" in text(node):
        raise problem(node, "a download needs its hash: write {url: ..., sha256: ...}")
    return {"path": FILE.parse(node, scope)}


_BINARIES = ListOf(Fields(Binary, Value(_short_binary)))


def _parse_count(written: str) -> float:
    """Reads `250000`, `250k` or `0.25M`."""
    return parse_number(written[:-1]) * _MULTIPLES[written[-1]] if written[-1:] in _MULTIPLES else parse_number(written)


_COUNT = Number(1, None, lambda written: round(_parse_count(written)), "[kKMG]")


class DeviceSettings(Section):
    devices: tuple[str, ...] = key(
        (),
        _TEXTS,
        Looser("fewer items than all"),
        "Serials, SERIAL@HOST:PORT, local, qemu-arm64, qemu-cortex-m55 or serial:PORT. Default: all attached phones.",
    )
    adb_server: str | None = key(None, TEXT, ANY_CHANGE, "The HOST:PORT for serials that name none.", _NEEDS_PHONE)
    timeout: float = key(30.0, Number(0.001, _A_DAY), HIGHER, "The seconds that one step may take.")
    library: tuple[Binary, ...] = key((), _BINARIES, OTHER_LENGTH, "Your own runtime libraries.", _NEEDS_PHONE)
    runner: tuple[Binary, ...] = key((), _BINARIES, OTHER_LENGTH, "Your own builds of the runner.", _NEEDS_PHONE)

    delegates: tuple[str, ...] = key(
        ("xnnpack",),
        ListOf(Choice("delegate", DELEGATES), "'delegates' is empty, so nothing would be checked"),
        FEWER_ITEMS,
        "The delegates to run the model on.",
        _NEEDS_PHONE,
    )
    gpu_precision: str = key(
        "fp16", Choice("precision", ("fp16", "fp32")), ANY_CHANGE, "The GPU's precision in the app.", _NEEDS_GPU
    )
    nnapi_accelerator: str | None = key(
        None, TEXT, ANY_CHANGE, "An accelerator's name. Default: Android's choice.", _NEEDS_PHONE
    )
    threads: int = key(1, integer(1, 256), ANY_CHANGE, "The threads of the interpreter and of XNNPACK.", _NEEDS_PHONE)
    cpus: tuple[int, ...] = key(
        (), ListOf(integer(0, _HIGHEST_CPU)), ANY_CHANGE, "The cores to pin the runner to.", _NEEDS_PHONE
    )
    match_driver: bool = key(False, BOOLEAN, HIGHER, "Whether to keep a golden for each GPU driver.", _NEEDS_PHONE)

    allowed_fallbacks: int = key(
        1, integer(0), HIGHER, "How many operators gpu and nnapi may leave on the CPU.", _NEEDS_GPU
    )
    cpu_operators: tuple[str, ...] = key(
        (), _TEXTS, MORE_ITEMS, "Operators that may stay on the CPU, uncounted.", _NEEDS_GPU
    )
    cpu_tolerance: Tolerance | None = key(
        None, _TOLERANCE, BY_ITS_KEYS, "How far a delegate may be from the CPU, or a microcontroller from the host."
    )

    latency_budget: float | None = key(None, DURATION, HIGHER, "The most for P95, such as 200ms.")
    latency_rise: float = key(0.15, _SHARE, HIGHER, "How much slower the model may become.", _NEEDS_CLOCK)
    latency_seconds: float = key(15.0, Number(0), SMALLER_TEST, "How long to sample for a clear answer.", _NEEDS_PHONE)
    latency_signature: str | None = key(None, TEXT, ANY_CHANGE, "The signature to time. Default: the first.")
    runs: int = key(
        LEAST_RUNS, integer(LEAST_RUNS, 100_000), SMALLER_TEST, "The least number of runs in a round.", _NEEDS_PHONE
    )
    cool_seconds: float = key(120.0, Number(0), ANY_CHANGE, "How long to wait for a hot phone.", _NEEDS_PHONE)

    instruction_budget: int | None = key(
        None, _COUNT, HIGHER, "The most instructions on qemu-cortex-m55, such as 2M.", _NEEDS_EMULATOR
    )
    instruction_rise: float = key(
        0.05, _SHARE, HIGHER, "How many more instructions the model may take there.", _NEEDS_EMULATOR
    )

    baud: int = key(115_200, integer(300, 100_000_000), NEVER, "The rate of a board's serial port.", _NEEDS_BOARD)
    build: str | None = key(
        None, TEXT, NEVER, "The command that builds a board's firmware when the model has changed.", _NEEDS_BOARD
    )
    flash: str | None = key(None, TEXT, NEVER, "The command that then puts it on the board.", _NEEDS_BOARD)
    flash_seconds: float = key(
        900.0, Number(0.001, _A_DAY), NEVER, "How long each of those two may take.", _NEEDS_BOARD
    )

    @property
    def renews_firmware(self) -> bool:
        return bool(self.build or self.flash)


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
    macs: Budget | None = key(
        None, _budget(_parse_count, "[kKMG]"), _HIGHER_BUDGET, "A count such as 250k, or a share."
    )
    runtime: bool = key(
        True, BOOLEAN, HIGHER.replace(says="now lets the minimum runtime rise"), "Whether it may need a newer runtime."
    )


class ScoreWeights(Section):
    accuracy: float | None = key(None, ratio(0), _OTHER_LIMIT, "The weight of accuracy.")
    speed: float | None = key(None, ratio(0), _OTHER_LIMIT, "The weight of speed.")
    robustness: float | None = key(None, ratio(0), _OTHER_LIMIT, "The weight of robustness.")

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
    chamber: tuple[str, ...] = key((), _FILES, _OTHER_LIMIT, "Results from a climate chamber.")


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
    macs: int | None = key(None, _COUNT, HIGHER, "The most multiply-accumulates in one run, such as 3M.")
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
    metadata: tuple[str, ...] = key((), _TEXTS, FEWER_ITEMS, "Metadata entries and appended files that it must have.")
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

    inputs: tuple[str, ...] = key((), _FILES, FEWER_ITEMS, "50 to 100 real samples, whose outputs are stored.")
    input_values: str | None = key(None, _VALUES, _READING, "What the numbers for a quantized input mean.")
    input_range: tuple[float, float] | dict[str, tuple[float, float]] = key(
        (-1.0, 1.0), Either(INTERVAL, MapOf(INTERVAL)), ANY_CHANGE, "The generated cases' values, for all or by input."
    )
    input_shapes: dict[str, tuple[int, ...]] = key(
        {}, MapOf(ListOf(integer(0))), ANY_CHANGE, "The shapes of inputs with open dimensions.", _NEEDS_DYNAMIC_SHAPES
    )
    raw_type: str | None = key(
        None, Choice("type", _RAW_TYPES), _READING, "The type in raw files. Default: the input's."
    )
    image: ImageSettings = key(ImageSettings(), Fields(ImageSettings), BY_ITS_KEYS, "How images are read.")
    yuv: YuvSettings | None = key(
        None,
        Fields(YuvSettings),
        _READING.replace(direction="set or removed"),
        "How camera frames are read. With it, raw files are frames too.",
    )
    audio: AudioSettings = key(AudioSettings(), Fields(AudioSettings), BY_ITS_KEYS, "How WAV files are read.")
    csv: CsvSettings = key(CsvSettings(), Fields(CsvSettings), BY_ITS_KEYS, "How tables are read.")
    encoding: str | None = key(None, ENCODING, ANY_CHANGE, "The encoding of text files, such as shift_jis or big5.")
    preprocess: UserFunction | None = key(None, _FUNCTION, _READING, "Your module:function that makes a file's inputs.")
    sequences: str | None = key(
        None, Choice("kind of sequence", ("file", "folder")), _READING, "What one sequence is, for a model with state."
    )
    seed: int = key(0, integer(0), ANY_CHANGE, "The seed of the generated cases and of the noise.")
    random_cases: int = key(4, integer(0, 100_000), SMALLER_TEST, "How many random cases are generated.")
    pattern_cases: int = key(24, integer(0, 100_000), SMALLER_TEST, "How many cases with structure are generated.")
    sequence_steps: int = key(
        64, integer(0, 100_000), SMALLER_TEST, "The length of the sequence that is generated for a model with state."
    )
    noise: float = key(0.03, _SHARE, SMALLER_TEST, "The deviation of the noise on samples, as a share of their span.")
    noise_cases: int = key(100, integer(0), SMALLER_TEST, "How many samples are run again with noise.")
    tolerance: Tolerance = key(Tolerance(), _TOLERANCE, BY_ITS_KEYS, "How far outputs may be from the golden.")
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

    dataset: tuple[str, ...] = key((), _FILES, FEWER_ITEMS, "Labelled samples, of any number. None of them is stored.")
    labels: LabelSettings = key(
        LabelSettings(),
        Fields(LabelSettings, Value(_short_labels)),
        BY_ITS_KEYS,
        "A path, folders, none, or a mapping.",
    )
    class_names: str | tuple[str, ...] = key(
        (),
        Either(STATIC_FILE, _TEXTS),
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
        _READING,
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
        return (value for _, it, value in self.changed_keys() if it.kind is _FUNCTION)


def device_settings(settings: Settings) -> DeviceSettings:
    return DeviceSettings(**(settings.device or {}))


def score_settings(settings: Settings) -> ScoreSettings:
    """With no `score:`, no minimum is required."""
    return ScoreSettings(minimum=None) if settings.score is None else ScoreSettings(**settings.score)

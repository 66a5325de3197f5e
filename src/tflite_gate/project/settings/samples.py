"""The keys that say how samples and labels are read."""

from __future__ import annotations

from tflite_gate.project.keys import ANY_CHANGE, ListOf, Section, key
from tflite_gate.project.settings.common import FILES, TEXTS
from tflite_gate.project.values import (
    BOOLEAN,
    FILE,
    FRAME_SIZE,
    INTERVAL,
    NUMBER,
    TEXT,
    Choice,
    Number,
    Value,
    chosen,
    integer,
    text,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any

    from tflite_gate.project.document import Node
    from tflite_gate.project.loader import Scope

YUV_FORMATS = ("nv21", "nv12", "i420", "yv12", "yuyv", "uyvy", "grey")
_DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "space": " ", "pipe": "|"}
_LABEL_PLACES = ("path", "column", "array", "keyword")
VALUES = Choice("kind of values", ("real", "quantized"))

# How samples are read and scored makes no difference to a model that had none.
READING = ANY_CHANGE.replace(when=lambda old: old.inputs or old.dataset)
_LABELLING = ANY_CHANGE.replace(when=lambda old: old.dataset)


class ImageSettings(Section):
    """A value that is None comes from the model."""

    resize: str | None = key(
        None,
        Choice("way to resize", ("stretch", "crop", "pad", "letterbox", "none")),
        READING,
        "How another size is fitted. `crop`, `pad` (black) and `letterbox` (grey) keep the proportions and the "
        "centre. Default: `stretch` if the metadata calls the input an image, `letterbox` for an Ultralytics "
        "detector, else `none`.",
    )
    interpolation: str = key(
        "bicubic",
        Choice("interpolation", ("bicubic", "bilinear", "nearest", "area", "lanczos")),
        READING,
        "The filter for resizing.",
    )
    size: tuple[int, int] | None = key(None, FRAME_SIZE, READING, "A size such as 28x28, for flattened pixels.")
    channels: str = key("rgb", Choice("channel order", ("rgb", "bgr")), READING, "The order of the channels.")
    layout: str | None = key(None, Choice("layout", ("nhwc", "nchw")), READING, "Default: from the input's shape.")
    background: str = key(
        "white", Choice("background", ("white", "black", "ignore")), READING, "What shows through transparency."
    )
    range: tuple[float, float] | None = key(None, INTERVAL, READING, "What pixels 0 and 255 become.")
    mean: tuple[float, ...] = key(
        (), ListOf(NUMBER), READING, "It is subtracted, after `range`: one number, or one a channel."
    )
    std: tuple[float, ...] = key((), ListOf(NUMBER), READING, "It then divides: one number, or one a channel.")

    def conflict(self) -> str | None:
        if 0 in self.std:
            return "'std' divides the pixels, so it cannot be 0"
        if not self.range and self.std and max(self.std) < 1:
            return "'mean' and 'std' apply to pixels from 0 to 255; for these, add 'range: [0, 1]'"
        return None


class YuvSettings(Section):
    format: str | None = key(None, Choice("format", YUV_FORMATS), READING, "Default: from the file's name.")
    size: tuple[int, int] | None = key(None, FRAME_SIZE, READING, "Such as 640x480. Default: from the file's name.")
    stride: int | None = key(None, integer(1), READING, "The bytes from one row of the first plane to the next.")
    matrix: str = key("bt601", Choice("matrix", ("bt601", "bt709")), READING, "The conversion to RGB.")
    range: str = key("limited", Choice("range", ("limited", "full")), READING, "Limited luma is from 16 to 235.")


class AudioSettings(Section):
    sample_rate: int | None = key(
        None, integer(1), READING, "A file at another rate stops the run. Default: the metadata's, else any."
    )
    fit: str | None = key(
        None,
        Choice("way to fit", ("pad", "crop", "windows")),
        READING,
        "`pad` adds silence to a short file, `crop` also cuts a long one, and `windows` makes samples of all of it.",
    )
    hop: int | None = key(
        None, integer(1), READING, "The samples from one window's start to the next. Default: the window's length."
    )
    mix: bool = key(False, BOOLEAN, READING, "Whether to average the channels.")
    full_scale: float | None = key(None, Number(1e-9), READING, "The value of the loudest sound. Default: 1.")
    features: str | None = key(
        None, Choice("front end", ("micro",)), READING, "What makes features of the sound: TFLite Micro's front end."
    )
    noise: tuple[str, ...] = key((), FILES, READING, "Recordings that `snr` mixes in, in place of white noise.")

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
        None, _DELIMITER, READING, "The character, or comma, semicolon, tab, space or pipe. Default: from the file."
    )
    decimal: str | None = key(None, Choice("decimal mark", ("point", "comma")), ANY_CHANGE, "Default: from the file.")
    header: bool | None = key(None, BOOLEAN, READING, "Whether the first row names the columns.")
    ignore: tuple[str, ...] = key((), TEXTS, READING, "Columns that are no input: names, first, last or numbers.")


class LabelSettings(Section):
    """At most one of `path`, `column`, `array` and `keyword` is set. The keyword is `folders` or `none`."""

    path: str | None = key(None, FILE, _LABELLING, "A file, folder or glob.")
    column: str | None = key(None, TEXT, READING, "A table's column: a name, first, last, or a number from 0.")
    array: str | None = key(None, TEXT, READING, "An array in each .npz.")
    keyword: str | None = key(None, TEXT, _LABELLING, None)
    values: str = key("real", VALUES, _LABELLING, "For mse and mae, whether labels are the output's own integers.")
    offset: int = key(0, integer(), _LABELLING, "A number that is added to class numbers.")
    names: str | None = key(None, FILE, _LABELLING, "The names of the classes in YOLO files, such as data.yaml.")

    @staticmethod
    def superseded_by(given: Mapping[str, Any]) -> Iterable[str]:
        return _LABEL_PLACES if given.keys() & _LABEL_PLACES else ()

    def conflict(self) -> str | None:
        places = sum(getattr(self, place) is not None for place in _LABEL_PLACES)
        return "labels come from one place: give only one of 'path', 'column' and 'array'" if places > 1 else None


def short_labels(node: Node, scope: Scope) -> dict[str, str]:
    return {"keyword": text(node)} if text(node) in ("folders", "none") else {"path": FILE.parse(node, scope)}

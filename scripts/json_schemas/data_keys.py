"""The keys for inputs and accuracy."""

from json_schemas.values import (
    BOOLEAN,
    INTERVAL,
    TEXT,
    choice,
    dict_of,
    either,
    fields,
    integer,
    list_of,
    number,
    ratio,
)
from tflite_gate.project.loader import YUV_FORMATS

_FUNCTION = {"type": "string", "pattern": "^.+:[^:]+$"}
_FRAME = either({"type": "string", "pattern": "^[0-9]+ *[xX] *[0-9]+$"}, INTERVAL)
_VALUES = choice("real", "quantized")
_RAW_TYPES = choice("int8", "uint8", "int16", "uint16", "int32", "int64", "float16", "float32", "float64")

_IMAGE = fields(
    resize=(choice("stretch", "crop", "pad", "none"), "How an image of another size is made to fit."),
    interpolation=(choice("bicubic", "bilinear", "nearest", "area", "lanczos"), "For resizing. Default: bicubic."),
    size=(_FRAME, "Width and height, such as 28x28, for an input of flattened pixels."),
    channels=(choice("rgb", "bgr"), "Their order. Default: rgb."),
    layout=(choice("nhwc", "nchw"), "Default: from the input's shape."),
    background=(choice("white", "black", "ignore"), "What shows through transparency. Default: white."),
    range=(INTERVAL, "What pixels 0 and 255 become."),
    mean=(list_of(number()), "The input is (value - mean) / std. One number, or one for each channel."),
    std=(list_of(number()), "The input is (value - mean) / std. One number, or one for each channel."),
)
_YUV = fields(
    format=(choice(*YUV_FORMATS), "Default: from the file's name."),
    size=(_FRAME, "Width and height, such as 640x480. Default: from the file's name."),
    stride=(integer(1), "The bytes from one row to the next."),
    matrix=(choice("bt601", "bt709"), "Default: bt601."),
    range=(choice("limited", "full"), "Default: limited, with luma from 16 to 235."),
)
_AUDIO = fields(
    sample_rate=(integer(1), "A file at another rate stops the run."),
    fit=(choice("pad", "crop", "windows"), "How a file of another length is made to fit."),
    hop=(integer(1), "The samples from one window's start to the next."),
    mix=(BOOLEAN, "Average the channels."),
    full_scale=(number(0), "The value of the loudest sound. Default: 1."),
)
_DELIMITER = either(choice("comma", "semicolon", "tab", "space", "pipe"), {"type": "string", "pattern": "^[,;\t |]$"})
_CSV = fields(
    delimiter=(_DELIMITER, "Default: from the file."),
    decimal=(choice("point", "comma"), "Default: from the file."),
    header=(BOOLEAN, "Whether the first row names the columns."),
    ignore=(list_of(TEXT), "Columns that are no input: names, first, last, or numbers from 0."),
)
_LABELS = fields(
    path=(TEXT, "A file, folder or glob."),
    column=(TEXT, "A table's column: a name, first, last, or a number from 0."),
    array=(TEXT, "An array in each .npz."),
    values=(_VALUES, "For mse and mae, whether labels are the output's own integers."),
    offset=(integer(), "Added to class numbers."),
)

_LIMITS = {
    "min": (ratio(None), "The metric may not be lower."),
    "max": (ratio(None), "The metric may not be higher."),
    "max_drop": (ratio(None), "How much worse than the reference the model may be."),
}
_OPTIONS = {
    "better": (choice("higher", "lower"), "The direction of your function. Default: higher."),
    "threshold": (number(), "From which score on the answer is yes. Default: 0.5."),
    "box_format": (choice("corners", "corner-size", "centre-size"), "Default: corners."),
    "scores": (TEXT, "The output of confidences."),
    "ignore": (integer(), "The label of pixels that do not count. Default: 255."),
    "blank": (integer(0), "The CTC blank's number."),
}


def _metric(keys):
    limits = {key: _LIMITS[key] for key in keys.split() if key in _LIMITS}
    return fields(
        **limits,
        at_snr=(dict_of(fields(**limits)), "Other limits at a noise level, by its dB."),
        output=(TEXT, "The output to score."),
        **{key: _OPTIONS[key] for key in keys.split() if key in _OPTIONS},
    )


_NAMED_METRICS = {
    "top-1": (_metric("min max_drop threshold"), "The share of samples whose class has the highest score."),
    "top-5": (_metric("min max_drop"), "The share of samples whose class is among the five highest scores."),
    "agreement": (_metric("min threshold"), "The share of samples on which model and reference choose one class."),
    "mse": (_metric("max max_drop"), "The mean squared error."),
    "mae": (_metric("max max_drop"), "The mean absolute error."),
    "box-iou": (_metric("min max_drop box_format scores threshold"), "The mean IoU of boxes."),
    "mask-iou": (_metric("min max_drop threshold ignore"), "The mean of each class's IoU."),
    "wer": (_metric("max max_drop blank"), "The word error rate."),
}
_OTHER_METRICS = {"^top-([2-9]|[1-9][0-9]+)$": _metric("min max_drop"), ":": _metric("min max max_drop better")}
_METRICS = either(
    fields(**_NAMED_METRICS) | {"patternProperties": _OTHER_METRICS},
    list_of(either(choice(*_NAMED_METRICS), {"type": "string", "pattern": "|".join(_OTHER_METRICS)})),
)

DATA_KEYS = {
    "inputs": (list_of(TEXT), "50 to 100 real samples, whose outputs are stored: files, folders or globs."),
    "input_values": (_VALUES, "What the numbers for a quantized input mean."),
    "input_range": (either(INTERVAL, dict_of(INTERVAL)), "The values of generated cases, for all inputs or by name."),
    "input_shapes": (dict_of(list_of(integer(0))), "Sets open dimensions, by the input's name."),
    "raw_type": (_RAW_TYPES, "The type of the values in raw files. Default: the input's."),
    "image": (_IMAGE, "How images are read."),
    "yuv": (_YUV, "How camera frames are read."),
    "audio": (_AUDIO, "How WAV files are read."),
    "csv": (_CSV, "How tables are read."),
    "preprocess": (_FUNCTION, "Your own module:function, which makes inputs of a file."),
    "sequences": (choice("file", "folder"), "What one sequence is, for a model with state."),
    "dataset": (list_of(TEXT), "Labelled samples, of any number. Nothing of them is stored."),
    "labels": (either(TEXT, _LABELS), "Where the dataset's labels are: a path, folders, none, or a mapping."),
    "class_names": (list_of(TEXT), "A file of names, or the names."),
    "metrics": (_METRICS, "What to measure on the dataset, with its limits. module:function is a metric of your own."),
    "snr": (list_of(number(-100, 200, unit="d[Bb]")), "Noise levels in dB, at which the dataset is scored again."),
    "sequence_output": (choice("each", "last", "mean", "max"), "Which of a sequence's outputs is scored."),
}

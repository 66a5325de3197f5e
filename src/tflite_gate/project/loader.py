"""The config file's keys, and how each is read."""

from __future__ import annotations

import os

from tflite_gate.core.units import format_size, parse_number, parse_ratio, parse_size
from tflite_gate.model.schema import OPERATORS, TENSOR_TYPES
from tflite_gate.project import keys
from tflite_gate.project.config import GOLDENS_FOLDER, ModelEntry, Project
from tflite_gate.project.document import MappingNode, Node, ScalarNode, compose, origin, problem
from tflite_gate.project.keys import choice, dict_of, fields, list_of, one_or_by_name, record, text, within
from tflite_gate.project.settings import (
    ABIS,
    DEFAULT_WEIGHTS,
    DELEGATES,
    LEAST_RUNS,
    LEAST_SCORE_RUNS,
    AudioSettings,
    Binary,
    Budget,
    Checkpoint,
    Contract,
    CsvSettings,
    CustomOperator,
    DelegateLibrary,
    ImageSettings,
    LabelSettings,
    Limits,
    MetricSettings,
    NamedPath,
    OperatorLibrary,
    OutputSettings,
    PortContract,
    Settings,
    Tolerance,
    UserFunction,
    YuvSettings,
)
from tflite_gate.targets import find_target, pin_release
from tflite_gate.targets.runtimes import (
    KERNELS,
    MICRO,
    RUNTIMES,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any

    from tflite_gate.core.findings import Rules
    from tflite_gate.project.keys import Parser
    from tflite_gate.targets.target import Target

_SECTIONS = ("goldens", "targets", "defaults", "models", "exclude")
_LAYOUT_TYPES = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64"

_share = within(keys.ratio, 0, 1)
_count = within(keys.integer, 0)
_tolerance = record(
    Tolerance,
    atol=within(keys.number, 0),
    rtol=within(keys.ratio, 0),
    mismatch_ratio=_share,
    max_abs_error=within(keys.number, 0),
)
_ports = list_of(
    record(
        PortContract,
        name=text,
        type=choice("type", TENSOR_TYPES),
        shape=list_of(within(keys.integer, -1)),
        scale=keys.number,
        zero_point=keys.integer,
    )
)
_custom_operator = record(
    CustomOperator,
    layout=dict_of(choice("type", _LAYOUT_TYPES.split())),
    byte_order=choice("byte order", ("little", "big")),
    ranges=dict_of(keys.interval),
)

_MOST_DEEP_WILDCARDS = 3  # each multiplies the search by the tree's depth

YUV_FORMATS = ("nv21", "nv12", "i420", "yv12", "yuyv", "uyvy", "grey")

_RAW_TYPES = ("int8", "uint8", "int16", "uint16", "int32", "int64", "float16", "float32", "float64")
_DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "space": " ", "pipe": "|"}
_VALUES = ("real", "quantized")
# Each metric's own options. Those that are not errors are shares, from 0 to 1.
_ERRORS = ("mse", "mae")
_OPTIONS = {
    "top-1": ("threshold",),
    "top-5": (),
    "agreement": ("threshold",),
    "mse": (),
    "mae": (),
    "box-iou": ("box_format", "scores", "threshold"),
    "mask-iou": ("threshold", "ignore"),
    "wer": ("blank",),
}

_MILLISECONDS = {"us": 0.001, "µs": 0.001, "ms": 1, "s": 1000, "": 1}
_A_DAY = 86_400
_HIGHEST_CPU = 62  # the runner takes them as the bits of a signed number

_MULTIPLES = {"k": 10**3, "K": 10**3, "M": 10**6, "G": 10**9}


def parse_project(content: bytes, path: str, name: str, rules: Rules) -> Project:
    """`content` is read as if it lay at `path`, and messages call it `name`."""
    document = compose(content, name)
    sections = {_section_name(key): value for key, value in keys.pairs(document)} if document else {}

    path = os.path.abspath(path)
    project = Project(os.path.dirname(path), path)
    project.goldens = _path(sections["goldens"]) if "goldens" in sections else GOLDENS_FOLDER
    if "exclude" in sections:
        project.exclude = tuple(project.relative(project.absolute(it)) for it in list_of(_path)(sections["exclude"]))
    if "targets" in sections:
        _add_targets(project, sections["targets"])
    parsers = _model_keys(project, rules)
    if "defaults" in sections:
        project.defaults = fields(parsers)(sections["defaults"])
    if "models" in sections:
        project.entries += list_of(lambda node: _entry(project, parsers, node))(sections["models"])
    return project


def _section_name(key: Node) -> str:
    if (name := text(key)) not in _SECTIONS and name in Settings().as_dict():
        raise problem(key, f"'{name}' belongs under 'defaults:' or in an item of 'models:'")
    return choice("key", _SECTIONS)(key)


def _add_targets(project: Project, section: Node) -> None:
    if section.value and not isinstance(section, MappingNode):
        raise problem(section, "here 'targets' defines new ones; choose targets under 'defaults:' or a model")
    for key, node in keys.pairs(section):
        project.targets[text(key)] = custom_target(text(key), node, project.targets)


def _entry(project: Project, parsers: dict[str, Parser[Any]], node: Node) -> ModelEntry:
    values = {"path": _path(node)} if isinstance(node, ScalarNode) else fields({"path": _path, **parsers})(node)
    if "path" not in values:
        raise problem(node, "this model has no 'path'")
    return ModelEntry(project.relative(project.absolute(values.pop("path"))), origin(node), values)


def _path(node: Node) -> str:
    if text(node).count("**") > _MOST_DEEP_WILDCARDS:
        raise problem(node, f"a glob may have ** at most {_MOST_DEEP_WILDCARDS} times")
    return os.path.expanduser(text(node).replace("\\", "/"))


def _model_keys(project: Project, rules: Rules) -> dict[str, Parser[Any]]:
    def file(node: Node) -> str:
        return NamedPath(project.absolute(_path(node)))

    def program(node: Node) -> str:
        return file(node) if "/" in _path(node) else text(node)

    def checkpoint(node: Node) -> Checkpoint:
        if isinstance(node, ScalarNode):
            return Checkpoint(text(node))
        return record(Checkpoint, "tensor", tensor=text, expected=file, tolerance=_tolerance)(node)

    def device(node: Node) -> dict[str, Any]:

        return device_section(file, _tolerance)(node)

    def score(node: Node) -> dict[str, Any] | None:

        return score_section(file)(node)

    def growth(node: Node) -> dict[str, Any]:

        return growth_section(node)

    def rule_id(node: Node) -> str:
        """Stops at the first match, because importing every rule would slow the commit hook."""
        if any(rule.id == text(node) for rule in rules()):
            return text(node)
        return choice("rule", [rule.id for rule in rules()])(node)

    def targets(node: Node) -> tuple[str, ...]:
        names = list_of(keys.scalar(lambda name: find_target(name, project.targets).name))(node)
        if not names:
            raise problem(node, "'targets' is empty, so nothing would be checked")
        return names

    return {
        "targets": targets,
        "rules": dict_of(
            choice("severity", ("ignore", "note", "warning", "error")),
            rule_id,
        ),
        "arena": keys.size,
        "resolver": file,
        "source": file,
        "contract": record(Contract, signature=text, inputs=_ports, outputs=_ports),
        "metadata": list_of(text),
        "custom_operators": dict_of(_custom_operator),
        "runtime": list_of(choice("runtime", RUNTIMES)),
        "kernels": choice("kernels", KERNELS),
        "runtime_python": one_or_by_name(program, choice("runtime", RUNTIMES)),
        "operator_libraries": list_of(
            record(OperatorLibrary, "path", "registerers", path=file, registerers=list_of(text))
        ),
        "delegate_libraries": list_of(record(DelegateLibrary, "path", path=file, options=dict_of(text))),
        "timeout": within(keys.number, 0.001),
        "memory_limit": within(keys.size, 1),
        "memory_pressure": keys.size,
        "threads": within(keys.integer, 1, 256),
        **input_keys(file, project.root),
        "seed": _count,
        "random_cases": within(keys.integer, 0, 100_000),
        "noise": _share,
        "noise_cases": _count,
        "tolerance": _tolerance,
        "outputs": dict_of(record(OutputSettings, tolerance=_tolerance)),
        "golden_sample": within(keys.integer, 1),
        "checkpoints": list_of(checkpoint),
        **accuracy_keys(file, project.root),
        "reference": file,
        "layers": keys.boolean,
        "artifacts": file,
        "device": device,
        "growth": growth,
        "score": score,
    }


def input_keys(file: Parser[str], root: str) -> dict[str, Parser[Any]]:
    return {
        "inputs": list_of(file),
        "input_values": choice("kind of values", _VALUES),
        "input_range": keys.one_or_by_name(keys.interval),
        "input_shapes": dict_of(list_of(within(keys.integer, 0))),
        "raw_type": choice("type", _RAW_TYPES),
        "image": _image,
        "yuv": _yuv,
        "audio": _audio,
        "csv": _csv,
        "encoding": text,
        "preprocess": lambda node: _function(node, root),
        "sequences": choice("kind of sequence", ("file", "folder")),
    }


def accuracy_keys(file: Parser[str], root: str) -> dict[str, Parser[Any]]:
    return {
        "dataset": list_of(file),
        "labels": lambda node: _labels(node, file),
        "class_names": lambda node: file(node) if isinstance(node, ScalarNode) else list_of(text)(node),
        "metrics": lambda node: _metrics(node, root),
        "snr": list_of(_decibels),
        "sequence_output": choice("output of a sequence", ("each", "last", "mean", "max")),
    }


def _function(node: Node, root: str) -> UserFunction:
    module, _, function = text(node).rpartition(":")
    if not module or not function.isidentifier():
        raise problem(node, f"'{node.value}' is not of the form module:function, such as features:mfcc")
    return UserFunction(module, function, root)


def _size(node: Node) -> tuple[int, int]:
    sides = text(node).lower().split("x") if isinstance(node, ScalarNode) else list_of(text)(node)
    if len(sides) != 2 or not all(side.strip().isdecimal() and int(side) for side in sides):
        raise problem(node, "expected a width and a height, such as 640x480")
    return int(sides[0]), int(sides[1])


def _image(node: Node) -> ImageSettings:
    image = record(
        ImageSettings,
        resize=choice("way to resize", ("stretch", "crop", "pad", "none")),
        interpolation=choice("interpolation", ("bicubic", "bilinear", "nearest", "area", "lanczos")),
        size=_size,
        channels=choice("channel order", ("rgb", "bgr")),
        layout=choice("layout", ("nhwc", "nchw")),
        background=choice("background", ("white", "black", "ignore")),
        range=keys.interval,
        mean=list_of(keys.number),
        std=list_of(keys.number),
    )(node)
    if 0 in image.std:
        raise problem(node, "'std' divides the pixels, so it cannot be 0")
    if not image.range and image.std and max(image.std) < 1:
        raise problem(node, "'mean' and 'std' apply to pixels from 0 to 255; for these, add 'range: [0, 1]'")
    return image


def _yuv(node: Node) -> YuvSettings:
    return record(
        YuvSettings,
        format=choice("format", YUV_FORMATS),
        size=_size,
        stride=within(keys.integer, 1),
        matrix=choice("matrix", ("bt601", "bt709")),
        range=choice("range", ("limited", "full")),
    )(node)


def _audio(node: Node) -> AudioSettings:
    audio = record(
        AudioSettings,
        sample_rate=within(keys.integer, 1),
        fit=choice("way to fit", ("pad", "crop", "windows")),
        hop=within(keys.integer, 1),
        mix=keys.boolean,
        full_scale=within(keys.number, 1e-9),
    )(node)
    if audio.hop and audio.fit != "windows":
        raise problem(node, "'hop' is the distance between windows, so it needs 'fit: windows'")
    return audio


def _csv(node: Node) -> CsvSettings:
    def delimiter(node: Node) -> str:
        return str(node.value) if node.value in _DELIMITERS.values() else _DELIMITERS[named(node)]

    named = choice("delimiter", _DELIMITERS)
    decimal = choice("decimal mark", ("point", "comma"))
    return record(CsvSettings, delimiter=delimiter, decimal=decimal, header=keys.boolean, ignore=list_of(text))(node)


def _labels(node: Node, file: Parser[str]) -> LabelSettings:
    if isinstance(node, ScalarNode):
        is_keyword = text(node) in ("folders", "none")
        return LabelSettings(keyword=text(node)) if is_keyword else LabelSettings(path=file(node))
    values = choice("kind of values", _VALUES)
    labels = record(LabelSettings, path=file, column=text, array=text, values=values, offset=keys.integer)(node)
    if sum(place is not None for place in (labels.path, labels.column, labels.array)) > 1:
        raise problem(node, "labels come from one place: give only one of 'path', 'column' and 'array'")
    return labels


def _decibels(node: Node) -> float:
    level = keys.scalar(lambda value: parse_number(value.removesuffix("dB").removesuffix("db")))
    decibels: float = within(level, -100, 200)(node)
    return decibels


def _metrics(node: Node, root: str) -> dict[str, MetricSettings]:
    """A mapping from names to their settings, or names alone."""
    if isinstance(node, MappingNode):
        return {text(name): _metric(name, options, root) for name, options in keys.pairs(node)}
    return {text(name): _metric(name, None, root) for name in list_of(lambda item: item)(node)}


def _metric(key: Node, node: Node | None, root: str) -> MetricSettings:
    name = text(key)
    function = _function(key, root) if ":" in name else None
    if function:
        own: tuple[str, ...] = ("better",)
    elif name.startswith("top-") and name[4:].isdecimal() and int(name[4:]) > 1:
        own = ()
    else:
        own = _OPTIONS[choice("metric", _OPTIONS)(key)]

    amount = keys.ratio if function or name in _ERRORS else within(keys.ratio, 0, 1)
    bounds = ("min", "max") if function else ("max",) if name in (*_ERRORS, "wer") else ("min",)
    limits = dict.fromkeys(bounds if name == "agreement" else (*bounds, "max_drop"), amount)

    def at_snr(levels: Node) -> dict[float, Limits]:
        return {_decibels(level): record(Limits, **limits)(value) for level, value in keys.pairs(levels)}

    options: dict[str, Parser[Any]] = {
        "better": choice("direction", ("higher", "lower")),
        "threshold": keys.number,
        "box_format": choice("box format", ("corners", "corner-size", "centre-size")),
        "scores": text,
        "ignore": keys.integer,
        "blank": within(keys.integer, 0),
    }
    parse = record(MetricSettings, **limits, at_snr=at_snr, output=text, **{option: options[option] for option in own})
    return (parse(node) if node else MetricSettings()).replace(function=function)


def device_section(file: Parser[str], tolerance: Parser[Tolerance]) -> Parser[dict[str, Any]]:
    def binary(node: Node) -> Binary:
        if isinstance(node, ScalarNode) and "://" not in text(node):
            return Binary(file(node))
        if isinstance(node, ScalarNode):
            raise problem(node, "a download needs its hash: write {url: ..., sha256: ...}")
        only = choice("system or ABI", ("android", "linux", *ABIS))
        given = record(Binary, path=file, url=text, sha256=keys.scalar(_sha256), only=only)(node)
        if bool(given.path) == bool(given.url) or (given.url and not given.sha256):
            raise problem(node, "give either 'path', or 'url' and 'sha256'")
        return given

    def delegates(node: Node) -> tuple[str, ...]:
        if not (names := list_of(choice("delegate", DELEGATES))(node)):
            raise problem(node, "'delegates' is empty, so nothing would be checked")
        return names

    return fields(
        {
            "devices": list_of(text),
            "adb_server": text,
            "timeout": within(keys.number, 0.001, _A_DAY),
            "library": list_of(binary),
            "runner": list_of(binary),
            "delegates": delegates,
            "gpu_precision": choice("precision", ("fp16", "fp32")),
            "nnapi_accelerator": text,
            "threads": within(keys.integer, 1, 256),
            "cpus": list_of(within(keys.integer, 0, _HIGHEST_CPU)),
            "match_driver": keys.boolean,
            "allowed_fallbacks": within(keys.integer, 0),
            "cpu_operators": list_of(text),
            "cpu_tolerance": tolerance,
            "latency_budget": keys.scalar(_milliseconds),
            "latency_rise": within(keys.ratio, 0, 1),
            "latency_seconds": within(keys.number, 0),
            "latency_signature": text,
            "runs": within(keys.integer, LEAST_RUNS, 100_000),
            "cool_seconds": within(keys.number, 0),
        }
    )


def _sha256(digest: str) -> str:
    if len(digest) != 64 or digest.lower().strip("0123456789abcdef"):
        raise ValueError(f"'{digest}' is not a SHA-256, which has 64 hexadecimal digits")
    return digest.lower()


def _milliseconds(duration: str) -> float:
    digits = duration.rstrip("umµs")
    try:
        if (value := parse_number(digits) * _MILLISECONDS[duration[len(digits) :]]) > 0:
            return value
    except (KeyError, ValueError):
        pass
    raise ValueError(f"'{duration}' is not a time; write it like 200ms, 1.5s or 800us")


def _parse_count(text: str) -> float:
    """`250000`, `250k` or `0.25M`."""
    return parse_number(text[:-1]) * _MULTIPLES[text[-1]] if text[-1:] in _MULTIPLES else parse_number(text)


def _budget(parse_amount: Callable[[str], float]) -> Parser[Budget]:
    def parse(text: str) -> Budget:
        if text.startswith("-"):
            raise ValueError(f"'{text}' is negative; a budget of 0 allows no growth")
        if text.endswith("%"):
            return Budget(parse_ratio(text), is_share=True)
        if "." in text and text.replace(".", "").isdecimal() and float(text) % 1:
            raise ValueError(f"'{text}' is not a whole amount; for a share write it like 5%")
        return Budget(round(parse_amount(text)))

    return keys.scalar(parse)


growth_section = keys.fields(
    {
        "flash": _budget(parse_size),
        "arena": _budget(parse_size),
        "macs": _budget(_parse_count),
        "runtime": keys.boolean,
    }
)


def score_section(file: Parser[str]) -> Parser[dict[str, Any] | None]:
    """A mapping, or for short `true`, `false` or the minimum."""
    minimum = keys.scalar(parse_minimum)
    runs = within(keys.integer, LEAST_SCORE_RUNS, 1_000_000)
    mapping = fields({"minimum": minimum, "weights": _weights, "runs": runs, "chamber": list_of(file)})

    def parse(node: Node) -> dict[str, Any] | None:
        if not isinstance(node, ScalarNode) or node.value in ("", "~", "null"):
            return mapping(node)
        if node.value.isalpha():
            return {} if keys.boolean(node) else None
        return {"minimum": minimum(node)}

    return parse


def parse_minimum(text: str) -> float | None:
    """None for 0, which requires nothing."""
    value = parse_number(text.removesuffix("%"))
    if not 0 <= value <= 100:
        raise ValueError(f"'{text}' is not a score, which is 0 to 100")
    if 0 < value <= 1:
        raise ValueError(f"'{text}' would pass almost any model: a score is 0 to 100, so write {value * 100:g}")
    return value or None


def _weights(node: Node) -> dict[str, float]:
    weights = fields(dict.fromkeys(DEFAULT_WEIGHTS, within(keys.ratio, 0)))(node)
    # Beside the defaults, a lone `speed: 0.5` would mean something that nobody intends.
    if missing := [name for name in DEFAULT_WEIGHTS if name not in weights]:
        raise problem(node, f"'{missing[0]}' has no weight; give all three, with 0 for a part to leave out")
    if not any(weights.values()):
        raise problem(node, "every weight is 0, so nothing would be scored")
    return weights


def custom_target(name: str, node: Node, earlier: Mapping[str, Target]) -> Target:
    values = keys.fields(_KEYS)(node)
    if "extends" not in values:
        raise problem(node, f"target '{name}' needs 'extends', such as 'extends: tflm'")
    if "@" in name:
        raise problem(node, f"a target's name cannot hold '@'; set 'runtime_version' in '{name}' instead")
    base = keys.scalar(lambda parent: find_target(parent, earlier))(values.pop("extends"))
    if version := values.pop("runtime_version", None):
        base = keys.scalar(lambda text: pin_release(base, text))(version)
    for added in ("extra_operators", "custom_operators"):
        values[added] = getattr(base, added).union(values.get(added, ()))
    values |= {f"{memory}_reserve": size for memory, size in values.pop("reserve", {}).items()}
    values |= {f"has_{part}": values.pop(part) for part in ("fpu", "flex") if part in values}
    values |= {key: None for key in ("simd", "accelerator") if values.get(key) == "none"}
    if "ram" in values or "flash" in values:
        values["memory_note"] = ""
    values.setdefault("description", f"Extends {base.name}")
    target = base.replace(name=name, source=origin(node), **values)
    if conflict := _conflict(target):
        raise problem(node, f"target '{name}' {conflict}")
    return target


def _conflict(target: Target) -> str | None:
    budgets = {"ram": (target.ram, target.ram_reserve), "flash": (target.flash, target.flash_reserve)}
    for memory, (size, reserve) in budgets.items():
        if size is None and reserve:
            return f"reserves {format_size(reserve)} of {memory}, but has no '{memory}' to take it from"
        if size is not None and reserve >= size:
            return f"leaves the model no {memory}: it has {format_size(size)} and reserves {format_size(reserve)}"
    if not target.runtime.has_delegates and (target.has_flex or target.accelerator == "gpu"):
        return f"runs {target.runtime.label}, which has no {'Flex' if target.has_flex else 'GPU'} delegate"
    if target.runtime is not MICRO and (target.kernels != "reference" or target.accelerator == "ethos-u"):
        needy = target.kernels if target.kernels != "reference" else target.accelerator
        return f"runs LiteRT, but {needy} is for TFLite Micro; extend 'tflm' or a board"
    return None


def _operators(node: Node) -> frozenset[str]:
    return frozenset(keys.list_of(keys.choice("operator", OPERATORS))(node))


def _reserve(node: Node) -> dict[str, int]:
    if isinstance(node, MappingNode):
        return keys.fields({"ram": keys.size, "flash": keys.size})(node)
    return {"ram": keys.size(node)}


def _later(node: Node) -> Node:
    return node


_KEYS: dict[str, keys.Parser[object]] = {
    "extends": _later,
    "description": keys.text,
    "runtime_version": _later,
    "ram": keys.size,
    "flash": keys.size,
    "reserve": _reserve,
    "operators": _operators,
    "extra_operators": _operators,
    "custom_operators": keys.list_of(keys.text),
    "flex": keys.boolean,
    "fpu": keys.boolean,
    "kernels": keys.choice("kernels", ("reference", "cmsis-nn", "esp-nn")),
    "simd": keys.choice("simd", ("none", "dsp", "mve")),
    "accelerator": keys.choice("accelerator", ("none", "gpu", "ethos-u", "edgetpu")),
}

"""The config's schema. A test holds its keys and choices to the loader's."""

from json_schemas.data_keys import DATA_KEYS
from json_schemas.device_keys import DEVICE, SCORE
from json_schemas.values import (
    BOOLEAN,
    INTERVAL,
    TEXT,
    TOLERANCE,
    choice,
    dict_of,
    either,
    fields,
    integer,
    list_of,
    number,
    ratio,
    shared,
    size,
)
from tflite_gate.checks import all_rules
from tflite_gate.model.schema import OPERATORS, TENSOR_TYPES
from tflite_gate.targets.runtimes import KERNELS, RUNTIMES

_LAYOUT_TYPES = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64"

_TOLERANCE = fields(
    atol=(number(0), "An element mismatches beyond atol + rtol * |golden|. Default: 1e-4, or one step."),
    rtol=(ratio(), "Default: 1e-3."),
    mismatch_ratio=(ratio(0, 1), "The share of elements that may mismatch. Default: 2%."),
    max_abs_error=(number(0), "The most that a mismatching element may be off. Default: 0.01, or one step."),
)
_PORT = fields(
    name=(TEXT, "In the signature, or the tensor's."),
    type=(choice(*TENSOR_TYPES), "The tensor's type."),
    shape=(list_of(integer(-1)), "-1 is an open dimension."),
    scale=(number(), "Must agree to 0.01%."),
    zero_point=(integer(), "The integer that stands for 0."),
)
_CONTRACT = fields(
    signature=(TEXT, "Default: the first."),
    inputs=(list_of(shared("port")), "In the model's order."),
    outputs=(list_of(shared("port")), "In the model's order."),
)
_CUSTOM_OPERATOR = fields(
    layout=(dict_of(choice(*_LAYOUT_TYPES.split())), "The options' fields in order. Default: a FlexBuffer map."),
    byte_order=(choice("little", "big"), "Default: little."),
    ranges=(dict_of(INTERVAL), "The values that each option may have."),
)
_OPERATOR_LIBRARY = fields(
    "path",
    "registerers",
    path=(TEXT, "A shared library."),
    registerers=(list_of(TEXT), "Its C functions that add operators to a resolver."),
)
_DELEGATE_LIBRARY = fields("path", path=(TEXT, "A shared library."), options=(dict_of(TEXT), "Passed to the delegate."))
_CHECKPOINT = fields(
    "tensor",
    tensor=(TEXT, "Its name or index."),
    expected=(TEXT, "A file of its values for the samples, from training."),
    tolerance=(TOLERANCE, "For this tensor."),
)
_GROWTH = fields(
    flash=(size(or_share=True), "A size, or a share such as 5%."),
    arena=(size(or_share=True), "A size, or a share such as 5%."),
    macs=(number(0, unit="[kKMG%]"), "A count such as 250k, or a share such as 5%."),
    runtime=(BOOLEAN, "Whether the model may need a newer runtime. Default: true."),
)
_RESERVE = fields(ram=(size(), "Of the RAM."), flash=(size(), "Of the flash."))
_TARGET = fields(
    "extends",
    extends=(TEXT, "A built-in target, or one defined above."),
    description=(TEXT, "Shown by `tflite-gate targets`."),
    runtime_version=(TEXT, "A release, for LiteRT targets."),
    ram=(size(), "Such as 192KiB."),
    flash=(size(), "Such as 1MiB."),
    reserve=(either(size(), _RESERVE), "What the rest of the firmware takes. One size is of the RAM."),
    operators=(list_of(shared("operator")), "Builtins, in place of the runtime's list."),
    extra_operators=(list_of(shared("operator")), "Builtins that your build adds."),
    custom_operators=(list_of(TEXT), "Custom operators that you register."),
    flex=(BOOLEAN, "Whether the app links the Flex delegate."),
    fpu=(BOOLEAN, "Whether the core has a floating-point unit."),
    kernels=(choice("reference", "cmsis-nn", "esp-nn"), "Those that TFLite Micro is built with."),
    simd=(choice("none", "dsp", "mve"), "The core's vector instructions."),
    accelerator=(choice("none", "gpu", "ethos-u", "edgetpu"), "What takes operators off the CPU."),
)


def _model_keys():
    pythons = fields(**{runtime: (TEXT, f"The Python that has {runtime}.") for runtime in RUNTIMES})
    rules = {rule.id: (shared("rank"), f"{rule.summary}. Default: {rule.severity}.") for rule in all_rules()}
    return {
        "targets": (list_of(TEXT), "Where the model must run: litert (default), litert@VERSION, tflm, or a board."),
        "rules": (fields(**dict(sorted(rules.items()))), "A rule's severity. An ignored finding is listed as skipped."),
        "arena": (size(), "The tensor arena that the model must fit, such as 80KiB."),
        "resolver": (TEXT, "The firmware source that registers the operators."),
        "source": (TEXT, "The .tflite file that a C array comes from."),
        "contract": (_CONTRACT, "The inputs and outputs that the app expects. What is left out may be anything."),
        "metadata": (list_of(TEXT), "Entries of the metadata, and appended files, that the model must have."),
        "custom_operators": (dict_of(_CUSTOM_OPERATOR), "How each custom operator's options are laid out."),
        "runtime": (list_of(choice(*RUNTIMES)), "What runs the model. Default: each runtime among the targets."),
        "kernels": (choice(*KERNELS), "Default: xnnpack. TFLite Micro has only reference."),
        "runtime_python": (either(TEXT, pythons), "The Python that hosts the runtime, for all or by runtime."),
        "operator_libraries": (list_of(_OPERATOR_LIBRARY), "Your own kernels."),
        "delegate_libraries": (list_of(_DELEGATE_LIBRARY), "External delegates."),
        "timeout": (number(0.001), "The seconds for the load, and for each case. Default: 60."),
        "memory_limit": (size(), "The most that the runtime may allocate."),
        "memory_pressure": (size(), "Memory that is locked first, and counts against the limit."),
        "threads": (integer(1, 256), "A few cases are run again on this many threads, and must agree. Default: 4."),
        **DATA_KEYS,
        "seed": (integer(0), "Of the generated cases. Default: 0."),
        "random_cases": (integer(0, 100_000), "How many are generated. Default: 4."),
        "noise": (ratio(0, 1), "The deviation of the noise on samples, as a share of their span. Default: 3%."),
        "noise_cases": (integer(0), "How many samples are run again with noise. Default: 100."),
        "tolerance": (TOLERANCE, "How far outputs may be from the golden."),
        "outputs": (dict_of(fields(tolerance=(TOLERANCE, "For this output."))), "Settings by the output's name."),
        "golden_sample": (integer(1), "Store only this many elements of each large output."),
        "checkpoints": (list_of(either(TEXT, _CHECKPOINT)), "Intermediate tensors to store."),
        "reference": (TEXT, "The float model that this one was quantized from."),
        "layers": (BOOLEAN, "Measure each layer's error, and draw the heat map."),
        "artifacts": (TEXT, "The folder for pictures, traces and logs. Default: tflite-gate-artifacts."),
        "device": (DEVICE, "Takes the model to the device tier."),
        "growth": (_GROWTH, "How much the model may grow against the base."),
        "score": (SCORE, "Require a health score: true, the minimum, or a mapping."),
    }


def config_schema():
    keys = _model_keys()
    # A model and `defaults:` have the same keys, which are written once.
    by_reference = {key: (shared(f"model.{key}"), words) for key, (_, words) in keys.items()}
    model = fields(
        "path", path=(TEXT, "A .tflite file, a C array or a glob, from the config's folder."), **by_reference
    )
    sections = fields(
        goldens=(TEXT, "The goldens' folder. Default: tflite-goldens."),
        targets=(dict_of(_TARGET), "Targets of your own, by name."),
        defaults=(fields(**by_reference), "For every model, listed or not."),
        models=(list_of(either(TEXT, shared("model"))), "Paths or globs. A later entry refines an earlier one."),
    )
    definitions = {
        "model": model,
        **{f"model.{key}": kind for key, (kind, _) in keys.items()},
        "tolerance": _TOLERANCE,
        "port": _PORT,
        "rank": choice("ignore", "note", "warning", "error"),
        "operator": choice(*OPERATORS),
    }
    return {"title": "tflite-gate config", **sections, "definitions": definitions}

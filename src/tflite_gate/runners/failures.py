"""The ways in which a runtime fails on a model, and the finding that says what to do about each."""

from __future__ import annotations

import re

from tflite_gate.core.findings import Finding, Location, Rule
from tflite_gate.core.units import format_size, some
from tflite_gate.model.graph import Model
from tflite_gate.project.settings import Settings
from tflite_gate.targets.runtimes import LITERT, Runtime

RUNTIME_REFUSED = Rule(
    "runtime-refused",
    "error",
    "The runtime refuses the model, or a real input",
    """The runtime could not load or prepare the model, rejected one of your samples, or gave outputs for no
    case at all. The finding quotes the runtime. A generated case may be rejected, since random values can
    be invalid indices or sizes: the golden records that, and a change in it fails as `case-outcome`.""",
    "simulation",
)
RUNTIME_CRASH = Rule(
    "runtime-crash",
    "error",
    "The runtime crashes or hangs on the model",
    """The process that ran the model was aborted, or gave no answer within `timeout` (60 seconds for the load
    and for each case). On a device this would take the app or the firmware down. Kernels abort, with no
    message, on quantization parameters whose multipliers they cannot represent. A board fails in this way on one hard
    fault or panic, on three restarts in one case, or if it is silent for `device.timeout` in a load or a run.""",
    "simulation",
)

# The detail of a refusal that lists the custom operators without a kernel.
UNRESOLVED = "unresolved"

_CHATTER = ("INFO:", "WARNING:", "[RecordingMicroAllocator]")
_MOST_CHARACTERS = 600
# LiteRT joins its messages with nothing between them.
_RUN_TOGETHER = re.compile(r"(?<=[^\s.])\.?(?=Node number|failed to |unsupported )")
_NODE = re.compile(r"Node number (\d+)|Node \S+ \(number (\d+)\)")
_UNRESOLVED = re.compile(r"unresolved custom op|op code CUSTOM|Select TensorFlow op")
_ARENA = re.compile(r"Failed to (resize buffer|allocate (tail|temp)? ?memory)|[Aa]rena size is too small")

DELEGATE_FAILED = Rule(
    "delegate-failed",
    "error",
    "The delegate failed to load, or took no operator",
    """An app would stop, or run the whole model on the CPU without a word: NNAPI with no driver reports success and
    takes nothing. Such a run is never compared or recorded under the delegate's name.""",
    "device",
)
GPU_FAILED = Rule(
    "gpu-failed",
    "error",
    "LiteRT's GPU accelerator cannot run the model",
    """It crashed, refused the model, took none of its operators, or wrote a shader that does not compile. In that last
    case LiteRT reports success and gives zeros. The finding names the first operator with which the failure appears.
    It is a warning if the model's GPU targets pin a release with the older delegate, which is other code, and if a
    GPU target's model is too large or too slow for this machine's driver.""",
    "simulation",
)
RUNTIME_VERSION = Rule(
    "runtime-version",
    "warning",
    "The runtime that ran is not the target's release",
    """Kernels change between releases, so the outputs may not be those of the version that you ship. Install
    that version in an environment of its own and name its Python in `runtime_python:`. For a TFLite Micro that is
    older than any wheel, this is a note.""",
    "simulation",
)


def runtime_words(error: str, log: str) -> str:
    """Returns what the runtime printed and the exception's text, on one line."""
    lines = (line.removeprefix("ERROR: ").strip() for line in log.splitlines() if not line.startswith(_CHATTER))
    text = " ".join(" ".join([*(line for line in lines if line not in error), error]).split())
    text = _RUN_TOGETHER.sub(". ", text)
    return text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "..."


def refusal(
    what: str, words: str, model: Model, settings: Settings, case: str | None = None, runtime: Runtime = LITERT
) -> Finding:
    node = _NODE.search(words)
    operator = int(node[1] or node[2]) if node and len(model.subgraphs) == 1 else None
    # A delegate's nodes are numbered after the model's own.
    is_known = operator is not None and operator < len(model.subgraphs[0].operators)
    location = Location(0, operator, case=case) if is_known else Location(case=case)
    if missing := _unresolved(words, model):
        return RUNTIME_REFUSED.finding(
            f"{what}: {words}", _kernel_fix(missing, runtime), location, details={UNRESOLVED: missing}
        )
    return RUNTIME_REFUSED.finding(f"{what}: {words}", _fix(words, model, settings), location)


def _unresolved(words: str, model: Model) -> list[str]:
    """Returns the custom operators for which the runtime says that it has no kernel."""
    custom = sorted({operator.name for _, operator in model.operators() if operator.code.is_custom})
    return ([name for name in custom if name in words] or custom) if _UNRESOLVED.search(words) else []


def _kernel_fix(missing: list[str], runtime: Runtime) -> str:
    if not all(name.startswith("Flex") for name in missing):
        keys = "`operator_libraries:`" + " or `delegate_libraries:`" * runtime.has_delegates
        return (
            f"The runtime has no kernel for {some(missing)}: name the library that has it under {keys}. "
            "If only the product has it, list it under its target's `custom_operators:`."
        )
    if not runtime.has_delegates:
        return f"{runtime.label} cannot run {some(missing)}: convert without SELECT_TF_OPS."
    return (
        f"{some(missing)} needs the Flex delegate: convert without SELECT_TF_OPS. If the app links the delegate, "
        "set `flex: true` on its target."
    )


def _fix(words: str, model: Model, settings: Settings) -> str:
    if settings.arena and _ARENA.search(words):
        return f"The model does not fit `arena: {format_size(settings.arena)}`: raise it, or shrink the model."
    if _ARENA.search(words) and settings.loader:
        return "The model does not fit the arena in the firmware's source: raise it, or shrink the model."
    if settings.memory_limit:
        return f"The model may not fit `memory_limit: {format_size(settings.memory_limit)}`: raise it or shrink it."
    if any(-1 in graph.tensors[n].shape_signature[1:] for graph in model.subgraphs for n in graph.inputs):
        return "The model's inputs have open dimensions: give it samples with `inputs:`, and set `input_shapes:`."
    return "Run `tflite-gate check` for the operator and its fix; if the values are the cause, set `input_range:`."

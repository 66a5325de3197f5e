"""Models for a phone's GPU: the accelerator of LiteRT 2, or the delegate before it."""

from __future__ import annotations

from struct import unpack_from

from tflite_gate.checks.static.operators import grouped, live_subgraphs
from tflite_gate.core.findings import Location, Result, Rule, Skipped
from tflite_gate.core.units import count, format_shape
from tflite_gate.model.graph import describe
from tflite_gate.targets.gpu import has_accelerator, place

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tflite_gate.checks.static import Subject
    from tflite_gate.checks.static.operators import Uses
    from tflite_gate.core.findings import Finding
    from tflite_gate.model.graph import Operator, Tensor
    from tflite_gate.targets.gpu.placement import Placement

GPU_FALLBACK = Rule(
    "gpu-fallback",
    "warning",
    "An operator will stay on the CPU",
    """The GPU has fewer operators than the CPU, in lower versions, and mostly for float and 8-bit tensors of up to
    four dimensions. The model still runs, but its tensors cross between the two. The rule follows the accelerator for
    LiteRT 2, and the delegate for earlier releases. A phone's driver may refuse more.""",
)
GPU_SPLIT = Rule(
    "gpu-split",
    "warning",
    "Operators that the GPU could run are cut off from it",
    """Each operator that stays on the CPU cuts the graph, and the GPU takes only the largest part. So one
    operator in the middle of a model can keep half of it on the CPU.""",
)
GPU_BATCH = Rule(
    "gpu-batch",
    "warning",
    "Tensors on the GPU differ in their first dimension",
    """The delegate reads each tensor's first dimension as its batch, and its OpenGL backend needs one batch size
    throughout. That backend is used where a phone has no OpenCL, so such a model fails on some phones only.
    The rule is not applied to the accelerator of LiteRT 2.""",
)
GPU_FLOAT16 = Rule(
    "gpu-float16",
    "warning",
    "A constant does not survive the GPU's float16 arithmetic",
    """On Android the GPU may compute in float16. A constant above 65504 then becomes infinity, and an epsilon
    below 6.1e-05 may become zero; either can give NaN that no CPU run shows. The rule reads only constants, and so
    misses an activation or a sum that overflows.""",
)
GPU_REFUSAL = Rule(
    "gpu-refusal",
    "warning",
    "The GPU accelerator of LiteRT 2 will refuse the model, or crash on it",
    """CompiledModel then gives no model at all, even with the CPU allowed beside the GPU. The usual causes are a shape
    that is computed at run time, as with Keras's Flatten and an open batch, and the variable tensors of a fused LSTM.
    Each cause was measured on LiteRT 2.4.1 with WebGPU. Variable tensors are an error once the target has a release,
    since no release of LiteRT 2 loads them.""",
)
GPU_WRONG_VALUES = Rule(
    "gpu-wrong-values",
    "warning",
    "The GPU accelerator of LiteRT 2 takes an operator, and computes it wrongly",
    """On LiteRT 2.4.1 with WebGPU, a small model with such an operator gave other values than on the CPU, and
    reported success. Another release, or a phone's OpenCL, may differ. `simulate --kernels gpu` tries the model
    itself, and `device --delegate gpu` tries it on a phone.""",
)

_LARGEST, _SMALLEST = 65504.0, 2.0**-14
_MOST_ELEMENTS = 4096
# The top byte of a float32 that is below 2**15 in magnitude.
_SMALL_TOP_BYTES = bytes(byte for byte in range(256) if byte & 0x7F < 0x47)
# An infinite bound or filler does no harm to these.
_ONLY_COMPARE = ("MAXIMUM", "MINIMUM", "PADV2", "SELECT", "SELECT_V2", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL")
_FAIL_AT_ZERO = ("RSQRT", "SQRT", "DIV", "LOG", "POW")
_DELEGATE_IN_FP32 = "or create the delegate with setPrecisionLossAllowed(false)."
_ACCELERATOR_IN_FP32 = "or set the precision in CompiledModel's GpuOptions to FP32."


def check(subject: Subject) -> Iterator[Result]:
    placements = place(subject.model, live_subgraphs(subject.model), subject.target)
    refused = (
        ((operator.name, placement.objections[operator.index]), (placement.graph, operator))
        for placement in placements
        for operator in placement.operators
        if operator.index in placement.objections
    )
    for (_, objection), uses in grouped(refused).items():
        fix = "Express it in a form that the GPU takes, or move it to the model's start or end, or into the app"
        if placements[0].is_too_new(uses.code):
            from tflite_gate.targets.advice import remedy

            fix = remedy(uses.code, uses.places)
        yield GPU_FALLBACK.finding(
            f"{uses} will stay on the CPU: {objection}",
            f"{fix}.",
            uses.location,
            details=_details(uses) | {"limit": "gpu.fallback"},
        )
    is_accelerator = has_accelerator(subject.target)
    for placement in placements:
        yield from _check_split(placement, "" if is_accelerator else ", or raise max_delegated_partitions")
        if not is_accelerator:
            yield from _check_batch(placement, placement.on_gpu)
        yield from _check_constants(placement, _ACCELERATOR_IN_FP32 if is_accelerator else _DELEGATE_IN_FP32)
    if is_accelerator:
        yield from _check_faults(subject, placements)


def _check_faults(subject: Subject, placements: list[Placement]) -> Iterator[Finding]:
    from tflite_gate.targets.gpu.faults import VARIABLES, find_faults

    found = (((op.name, fault), (it.graph, op)) for it in placements for op, fault in find_faults(it))
    for (_, fault), uses in grouped(found).items():
        yield (GPU_WRONG_VALUES if fault.is_silent else GPU_REFUSAL).finding(
            f"{uses} {fault.problem}",
            fault.fix,
            uses.location,
            severity="error" if fault is VARIABLES and subject.target.release else None,
            details=_details(uses) | {"limit": f"gpu.{fault.name}"},
        )


def _details(uses: Uses) -> dict[str, object]:
    return uses.details | {"operators": [[graph.index, operator.index] for graph, operator in uses.places]}


def _check_split(placement: Placement, other_fix: str) -> Iterator[Finding]:
    partitions, largest = placement.partitions, placement.on_gpu
    if stranded := [operator for partition in partitions if partition is not largest for operator in partition]:
        graph = placement.graph
        yield GPU_SPLIT.finding(
            f"the GPU will run only {len(largest):,} of {count(len(placement.operators), 'operator')}, the largest of "
            f"{len(partitions)} parts; {len(stranded):,} that it could run {'are' if stranded[1:] else 'is'} "
            f"cut off, first {describe(graph, stranded[0])}",
            f"Mend the gpu-fallback findings in the middle of the model{other_fix}.",
            Location(graph.index, stranded[0].index),
            details={"gpu_operators": len(largest), "partitions": len(partitions)},
        )


def _check_batch(placement: Placement, operators: list[Operator]) -> Iterator[Finding]:
    graph, weights, first = placement.graph, set(placement.folded), None
    for operator in operators:
        inputs = [index for index in operator.inputs if index >= 0 and not graph.tensors[index].is_constant]
        if weights.issuperset(inputs):
            weights.update(operator.outputs)
        for tensor in (graph.tensors[index] for index in (*inputs, *operator.outputs) if index not in weights):
            if not tensor.shape:
                continue
            first = first or tensor
            if tensor.shape[0] != first.shape[0]:
                yield GPU_BATCH.finding(
                    f"{describe(graph, operator)} has {tensor} of {format_shape(tensor.shape)}, but {first} has batch "
                    f"{first.shape[0]}; the OpenGL backend refuses this",
                    "Keep the batch as the first dimension of every tensor, or fall back to the CPU without OpenCL.",
                    Location(graph.index, operator.index, tensor.index),
                )
                return


def _check_constants(placement: Placement, other_fix: str) -> Iterator[Result]:
    graph = placement.graph
    for operator in placement.on_gpu:
        for tensor in (graph.tensors[index] for index in operator.inputs if index >= 0):
            if tensor.type != "float32" or len(tensor.data) < 4:
                continue
            if len(tensor.data) > 4 * _MOST_ELEMENTS:
                yield Skipped(GPU_FLOAT16.id, f"it reads the first {_MOST_ELEMENTS:,} values of a constant")
            if operator.name not in _ONLY_COMPARE and (value := _overflow(tensor)):
                problem = f"holds {value:g}, and float16 ends at {_LARGEST:g}"
                fix = f"Use a smaller constant, such as -1e4 for a mask, {other_fix}"
            elif value := _lost_epsilon(placement, operator, tensor):
                problem = f"is an epsilon of {value:.2g}, and below {_SMALLEST:.2g} float16 may be flushed to zero"
                fix = f"Use an epsilon of 1e-4 or more, {other_fix}"
            else:
                continue
            location = Location(graph.index, operator.index, tensor.index)
            yield GPU_FLOAT16.finding(f"{describe(graph, operator)}: {tensor} {problem}", fix, location)


def _overflow(tensor: Tensor) -> float | None:
    top_bytes = bytes(tensor.data[: 4 * _MOST_ELEMENTS])[3::4]
    if not top_bytes.translate(None, _SMALL_TOP_BYTES):
        return None
    return next((value for value in unpack_from(f"<{len(top_bytes)}f", tensor.data) if abs(value) > _LARGEST), None)


def _lost_epsilon(placement: Placement, operator: Operator, tensor: Tensor) -> float | None:
    if operator.name not in ("ADD", "MAXIMUM") or tensor.elements != 1:
        return None
    value: float = unpack_from("<f", tensor.data)[0]
    is_lost = 0 < value < _SMALLEST and any(reader.name in _FAIL_AT_ZERO for reader in placement.readers(operator))
    return value if is_lost else None

"""Asks the kernel tables whether a target would run an operator in other types, before anything is rewritten."""

from __future__ import annotations

from tflite_gate.model.graph import OperatorCode, Quantization, Subgraph, Tensor
from tflite_gate.targets.kernels.choice import tables_for
from tflite_gate.targets.kernels.judge import find_faults
from tflite_gate.targets.kernels.micro_builds import is_lifted_by_library
from tflite_gate.targets.kernels.table import matches
from tflite_gate.targets.operators import has_operator, lacks_version
from tflite_gate.targets.runtimes import LITERT
from tflite_gate.targets.versions import least_version

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from tflite_gate.rewrite.passes import Site
    from tflite_gate.targets.target import Target

# A fault of shape or storage is the same in any type, and is left to the passes that answer it.
_ABOUT_NUMBERS = ("types", "scales", "ratios", "weights", "libraries")


def stand_in(tensor: Tensor, type: str, scales: Sequence[float] = (), zero_point: int = 0) -> Tensor:
    """Returns the tensor as it would be in another type. A constant keeps its bytes, which a trial does not read."""
    from copy import copy

    zero_points = memoryview(zero_point.to_bytes(8, "little", signed=True)).cast("q")
    other = copy(tensor)
    other.type, other.quantization = type, Quantization(scales, zero_points, 0, None) if scales else None
    return other


def retyped(site: Site, change: Callable[[Tensor], Tensor]) -> Site:
    """Returns the site with `change` applied to each of its operator's operands."""
    assert site.operator
    tensors = list(site.graph.tensors)
    for tensor in (*site.inputs, *site.outputs):
        tensors[tensor.index] = change(tensor)
    return site.replace(graph=site.graph.replace(tensors=tensors))


def runs(site: Site) -> bool:
    """Tells whether the target has a sound kernel for the site's operator, in the least version that it needs."""
    operator, target = site.operator, site.target
    assert operator
    code = operator.code.replace(version=least_version(site.graph, operator) or operator.code.version)
    if not has_operator(target, code) or lacks_version(target, code):
        return False
    sources = tuple(tensor.index for tensor in site.inputs if not tensor.is_constant)
    alone = Subgraph(0, "", site.graph.tensors, [operator], sources, operator.outputs)
    model, replaced = site.model.replace(subgraphs=[alone], signatures=[]), target.extra_operators
    return not any(
        fault.topic in _ABOUT_NUMBERS and not fault.breach.is_slight and not is_lifted_by_library(fault, target)
        for table in tables_for(target)
        for fault in find_faults(model, table, target.runtime is LITERT, replaced)
    )


def has_kernel(target: Target, name: str, source: str, result: str | None = None) -> bool:
    """Tells whether the target has a builtin from one type to another, or within one."""
    if not has_operator(target, OperatorCode(name, 0, 1, is_custom=False)):
        return False
    kernels = [kernel for table in tables_for(target) if (kernel := table.kernel(name))]
    return bool(kernels) and all(
        matches(it.kinds, tuple(result or source if role == "O" else source for role in it.layout.major_roles))
        for it in kernels
    )

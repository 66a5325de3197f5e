"""Asks the kernel tables whether a target would run what a pass has in mind, before anything is rewritten."""

from __future__ import annotations

from tflite_gate.model.graph import OperatorCode, Quantization, Subgraph, Tensor
from tflite_gate.targets.kernels.choice import libraries_of, tables_for
from tflite_gate.targets.kernels.judge import find_faults
from tflite_gate.targets.kernels.micro_builds import is_lifted_by_library
from tflite_gate.targets.kernels.table import matches
from tflite_gate.targets.operators import has_operator, lacks_version
from tflite_gate.targets.runtimes import LITERT
from tflite_gate.targets.versions import least_version, version_on

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Container, Iterable, Iterator, Sequence

    from tflite_gate.model.graph import Model
    from tflite_gate.rewrite.forms import Form
    from tflite_gate.rewrite.passes import Site
    from tflite_gate.targets.kernels.judge import Fault
    from tflite_gate.targets.kernels.table import KernelTable
    from tflite_gate.targets.target import Target

# A fault of shape or storage is the same in any type, and is left to the passes that answer it.
_ABOUT_NUMBERS = ("types", "scales", "ratios", "weights", "libraries")


def stand_in(tensor: Tensor, type: str, scales: Sequence[float] = (), zero_point: int = 0) -> Tensor:
    """Returns the tensor as it would be in another type. A constant keeps its bytes, which `runs` does not read."""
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
    if not _has(target, code):
        return False
    sources = tuple(tensor.index for tensor in site.inputs if not tensor.is_constant)
    alone = Subgraph(0, "", site.graph.tensors, [operator], sources, operator.outputs)
    faults = _faults(site, alone, ((it,) for it in tables_for(target)))
    return not any(it.topic in _ABOUT_NUMBERS and not it.breach.is_slight for it in faults)


def runs_form(site: Site, form: Form, allowed: Container[str]) -> bool:
    """Tells whether the target runs a form in the site's place, and it breaks no limit but those that are allowed."""
    assert site.finding
    rule, target = site.finding.rule, site.target
    # The operator itself is the target's already, unless its version is what the finding is about.
    if not all(_has(target, it.code) for it in form.operators if it.code is not form.operator.code):
        return False
    own = (it for it in form.operators if it.code is form.operator.code)
    if rule == "op-version" and not all(version_on(target, form.graph, it) for it in own):
        return False
    faults = _faults(site, form.graph, (tables for nearest in libraries_of(target) for tables in nearest))
    if any(it.operator and it.limit not in allowed for it in faults):
        return False
    return not rule.startswith("gpu-") or _runs_on_gpu(site, form.graph)


def has_kernel(target: Target, name: str, source: str, result: str | None = None) -> bool:
    """Tells whether the target has a builtin from one type to another, or within one."""
    if not has_operator(target, OperatorCode(name, 0, 1, is_custom=False)):
        return False
    kernels = [kernel for table in tables_for(target) if (kernel := table.kernel(name))]
    return bool(kernels) and all(
        matches(it.kinds, tuple(result or source if role == "O" else source for role in it.layout.major_roles))
        for it in kernels
    )


def _has(target: Target, code: OperatorCode) -> bool:
    return has_operator(target, code) and not lacks_version(target, code)


def _faults(site: Site, graph: Subgraph, tables: Iterable[tuple[KernelTable, ...]]) -> Iterator[Fault]:
    """Yields the faults that the graph has by each of these tables with its supplements."""
    model, target = _model_of(site, graph), site.target
    for own, *supplements in tables:
        faults = find_faults(model, own, target.runtime is LITERT, target.extra_operators, supplements)
        yield from (it for it in faults if not is_lifted_by_library(it, target))


def _runs_on_gpu(site: Site, graph: Subgraph) -> bool:
    from tflite_gate.targets.gpu import faults, has_accelerator, place

    (placement,) = place(_model_of(site, graph), [graph], site.target)
    return not placement.objections and not (has_accelerator(site.target) and any(faults.find_faults(placement)))


def _model_of(site: Site, graph: Subgraph) -> Model:
    return site.model.replace(subgraphs=[graph], signatures=[])

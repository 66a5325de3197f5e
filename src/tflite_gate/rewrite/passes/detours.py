"""Makes a safe pass of a function that drafts a way around some limits of a kernel or of the GPU."""

from __future__ import annotations

from tflite_gate.rewrite.passes import Pass

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from tflite_gate.core.findings import Finding
    from tflite_gate.model.graph import Tensor
    from tflite_gate.rewrite.edit import Cursor
    from tflite_gate.rewrite.form import Form
    from tflite_gate.rewrite.passes import Site

    Draft = Callable[[Form], Tensor | list[Tensor]]

_KERNEL_RULES = ("kernel-operand", "kernel-option", "kernel-quantization", "kernel-shape", "kernel-wrong-values")
_RULES = (*_KERNEL_RULES, "per-channel-dense", "gpu-fallback", "gpu-refusal", "gpu-wrong-values")
# A form may break these, because another pass mends them next.
_MENDED_NEXT = ("operands.left_off", "operands.omitted", "operands.many_inputs", "operands.narrow_bias")


def detour(name: str, summary: str, limits: str, draft: Draft) -> Pass:
    """`limits` are those of the findings' details. The pass applies where the target is known to run the draft."""
    avoided = limits.split()
    allowed = [it for it in _MENDED_NEXT if it not in avoided]

    def choose(site: Site) -> Form | None:
        finding = site.finding
        is_met = site.operator and finding and finding.details.get("limit") in avoided and not _is_slightly_off(finding)
        return sound_form(site, draft, allowed) if is_met else None

    return drafting(name, summary, _RULES, choose)


def drafting(name: str, summary: str, answers: tuple[str, ...], choose: Callable[[Site], Form | None]) -> Pass:
    """Makes a safe pass that writes the form which it chooses for a site."""

    def rewrite(site: Site, cursor: Cursor) -> None:
        from tflite_gate.rewrite.form_writer import write

        form = choose(site)
        assert form
        write(form, cursor)

    return Pass(name, "safe", summary, answers, choose, rewrite)


def sound_form(site: Site, draft: Draft, allowed: Sequence[str]) -> Form | None:
    """Returns the draft's form if it breaks no limit of the target's, other than those that are allowed."""
    form = _drafted(site, draft, keeps_open_sizes=True)
    if not form and not site.target.runtime.has_dynamic_shapes:
        form = _drafted(site, draft, keeps_open_sizes=False)
    return form if form and _runs(form, site, allowed) else None


def _is_slightly_off(finding: Finding) -> bool:
    """Every runtime ignores such a scale alike, so the model's owner has tested it with these very values."""
    is_scale = finding.details["limit"].startswith("scales.") and finding.rule == "kernel-wrong-values"
    return is_scale and finding.severity != "error" and finding.details["limit"] != "scales.per_channel"


def _drafted(site: Site, draft: Draft, keeps_open_sizes: bool) -> Form | None:
    from tflite_gate.rewrite.form import Form
    from tflite_gate.targets.versions import least_version

    assert site.operator
    try:
        form = Form(site.graph, site.operator, keeps_open_sizes)
        results = draft(form)
        form.end_with(results if isinstance(results, list) else [results])
    except (ValueError, LookupError, ZeroDivisionError):  # it is unfit, or lacks an operand, an axis or an option
        return None
    for operator in form.operators:
        if operator.code is not form.operator.code:
            operator.code = operator.code.replace(version=least_version(form.graph, operator) or 1)
    return form


def _runs(form: Form, site: Site, allowed: Sequence[str]) -> bool:
    from tflite_gate.targets.kernels.choice import libraries_of
    from tflite_gate.targets.kernels.judge import find_faults
    from tflite_gate.targets.kernels.micro_builds import is_lifted_by_library
    from tflite_gate.targets.operators import has_operator, lacks_version
    from tflite_gate.targets.runtimes import LITERT

    target, model = site.target, site.model.replace(subgraphs=[form.graph], signatures=[])
    added = [it.code for it in form.operators if it.code is not form.operator.code]
    if any(not has_operator(target, code) or lacks_version(target, code) for code in added):
        return False
    for own, *supplements in (tables for nearest in libraries_of(target) for tables in nearest):
        for fault in find_faults(model, own, target.runtime is LITERT, target.extra_operators, supplements):
            if fault.operator and fault.limit not in allowed and not is_lifted_by_library(fault, target):
                return False
    return not (site.finding and site.finding.rule.startswith("gpu-")) or _runs_on_gpu(form, site)


def _runs_on_gpu(form: Form, site: Site) -> bool:
    from tflite_gate.targets.gpu import has_accelerator, place
    from tflite_gate.targets.gpu.faults import find_faults

    (placement,) = place(site.model.replace(subgraphs=[form.graph], signatures=[]), [form.graph], site.target)
    return not placement.objections and not (has_accelerator(site.target) and any(find_faults(placement)))

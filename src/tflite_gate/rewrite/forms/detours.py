"""Makes safe passes of drafts. Such a pass applies where the target is known to run its draft's form."""

from __future__ import annotations

import struct

from tflite_gate.rewrite.forms import Form
from tflite_gate.rewrite.passes import LIMITS, Pass
from tflite_gate.rewrite.runnable import runs_form
from tflite_gate.targets.versions import least_version

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from tflite_gate.model.graph import Tensor
    from tflite_gate.rewrite.edit import Cursor
    from tflite_gate.rewrite.passes import Site

    Draft = Callable[[Form], Tensor | list[Tensor]]

# A detour may break these limits, because another pass mends them next.
_MENDED_NEXT = ("operands.left_off", "operands.omitted", "operands.many_inputs", "operands.narrow_bias")
# An equal inherits unequal scales from the operator that it replaces, and they have a repair of their own.
_INHERITED = ("scales.other_scale", "scales.other_zero_point")


def detour(name: str, summary: str, limits: str, draft: Draft, *rules: str) -> Pass:
    """The pass goes around these limits, and answers every finding of these further rules."""
    avoided = limits.split()
    allowed = [it for it in _MENDED_NEXT if it not in avoided]

    def choose(site: Site) -> Form | None:
        assert site.finding
        is_met = site.finding.rule in rules or (site.limit in avoided and not _is_slightly_off(site))
        return _sound_form(site, draft, allowed) if site.operator and is_met else None

    return _drafting(name, summary, (*LIMITS, *rules), choose)


def replacing(name: str, summary: str, equals: Mapping[str, Sequence[Draft]], *answers: str) -> Pass:
    """The pass replaces each of these operators with the first of its equals that the target runs."""

    def choose(site: Site) -> Form | None:
        drafts = equals[site.operator.name] if site.operator and site.is_at(*equals) else ()
        return next((form for draft in drafts if (form := _sound_form(site, draft, _INHERITED))), None)

    return _drafting(name, summary, answers or ("op-unsupported", "kernel-type"), choose)


def _drafting(name: str, summary: str, answers: tuple[str, ...], choose: Callable[[Site], Form | None]) -> Pass:
    def rewrite(site: Site, cursor: Cursor) -> None:
        from tflite_gate.rewrite.forms.writer import write

        form = choose(site)
        assert form
        write(form, cursor)

    return Pass(name, "safe", summary, answers, choose, rewrite)


def _sound_form(site: Site, draft: Draft, allowed: Sequence[str]) -> Form | None:
    form = _drafted(site, draft, keeps_open_sizes=True)
    if not form and not site.target.runtime.has_dynamic_shapes:
        form = _drafted(site, draft, keeps_open_sizes=False)
    return form if form and runs_form(site, form, allowed) else None


def _is_slightly_off(site: Site) -> bool:
    """Every runtime ignores such a scale alike, so the model's owner has tested it with these very values."""
    assert site.finding
    is_scale = site.limit.startswith("scales.") and site.limit != "scales.per_channel"
    return is_scale and site.finding.rule == "kernel-wrong-values" and site.finding.severity != "error"


def _drafted(site: Site, draft: Draft, keeps_open_sizes: bool) -> Form | None:
    assert site.operator
    try:
        form = Form(site.graph, site.operator, keeps_open_sizes)
        results = draft(form)
        form.end_with(results if isinstance(results, list) else [results])
    # It is unfit, lacks an operand, an axis or an option, or has a number that 32 bits do not hold.
    except (ValueError, LookupError, ZeroDivisionError, struct.error):
        return None
    for operator in form.operators:
        if operator.code is not form.operator.code:
            operator.code = operator.code.replace(version=least_version(form.graph, operator) or 1)
    return form

"""Replaces an operator with its equal that the target has."""

from __future__ import annotations

from tflite_gate.rewrite.passes import Pass

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.rewrite.edit import Cursor
    from tflite_gate.rewrite.passes import Site


def _is_plain_select(site: Site) -> bool:
    """SELECT broadcasts a vector of conditions along the first axis, and SELECT_V2 along the last."""
    return site.is_at("SELECT") and site.inputs[0].shape == site.outputs[0].shape


def _select_v2(site: Site, cursor: Cursor) -> None:
    cursor.add("SELECT_V2", cursor.operator.inputs, site.outputs[0].index)
    cursor.remove()


SELECT = Pass("select", "safe", "replace SELECT with SELECT_V2", ("op-unsupported",), _is_plain_select, _select_v2)

PASSES = (SELECT,)

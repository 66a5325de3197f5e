"""Mends the operator codes: drops those that nothing uses, and lowers versions to ones that the target has."""

from __future__ import annotations

from tflite_gate.model.schema import TENSOR_TYPES
from tflite_gate.rewrite.passes import Pass
from tflite_gate.targets.versions import version_on

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.rewrite.edit import Cursor
    from tflite_gate.rewrite.passes import Site

_INT64 = TENSOR_TYPES.index("int64")


def _is_unused_code(site: Site) -> bool:
    return site.finding is not None and site.finding.details.get("count") == 0


def _idle_options(site: Site) -> dict[str, str]:
    """Returns the options that raise the version but change nothing, each with its name in the schema's classes."""
    options, idle = site.operator.options if site.operator else {}, {}
    if options.get("keep_num_dims") and site.inputs and len(site.inputs[0].shape) == 2:
        idle["keep_num_dims"] = "keepNumDims"
    if options.get("quantized_bias_type") == _INT64:  # in which 16x8 kernels add up unless they are told otherwise
        idle["quantized_bias_type"] = "quantizedBiasType"
    return idle


def _lower_version(site: Site) -> int | None:
    return version_on(site.target, site.graph, site.operator, *_idle_options(site)) if site.operator else None


def _lower(site: Site, cursor: Cursor) -> None:
    version = _lower_version(site)
    assert site.operator
    assert version
    for field in _idle_options(site).values():
        setattr(cursor.operator.builtinOptions, field, 0)
    cursor.operator.opcodeIndex = cursor.edit.code(site.operator.name, version)


PASSES = (
    Pass(
        "unused-code",
        "safe",
        "drop the operator codes that no operator uses",
        ("op-unsupported", "op-version", "op-custom"),
        _is_unused_code,
        lambda site, cursor: None,  # every edit drops them
        is_global=True,
    ),
    Pass(
        "lower-version",
        "safe",
        "lower the version of an operator that uses nothing newer",
        ("op-version",),
        _lower_version,
        _lower,
    ),
)

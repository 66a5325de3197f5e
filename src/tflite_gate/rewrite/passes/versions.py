"""Brings an operator down to a version that the target has."""

from __future__ import annotations

from tflite_gate.model.graph import ACTIVATIONS
from tflite_gate.rewrite.passes import Pass
from tflite_gate.rewrite.passes.trials import has_kernel
from tflite_gate.targets.versions import version_on

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.rewrite.edit import Cursor
    from tflite_gate.rewrite.passes import Site

_SEPARATE_ACTIVATIONS = {number: name for number, name in enumerate(ACTIVATIONS) if name.startswith("RELU")}


def _is_unused_code(site: Site) -> bool:
    return site.finding is not None and site.finding.details.get("count") == 0


def _idle_options(site: Site) -> dict[str, str]:
    """Returns the options that raise the version, though the kernel would do the same without them.

    Each comes with its name in the schema's classes.
    """
    inputs, idle = site.inputs, {}
    if site.is_at("FULLY_CONNECTED") and inputs and len(inputs[0].shape) == 2:
        idle["keep_num_dims"] = "keepNumDims"
    # Kernels for 16x8 add up in 64 bits unless they are told otherwise.
    if site.is_at("CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV") and inputs and inputs[-1].type == "int64":
        idle["quantized_bias_type"] = "quantizedBiasType"
    return {name: field for name, field in idle.items() if site.operator and site.operator.options.get(name)}


def _lower_version(site: Site) -> int | None:
    return version_on(site.target, site.graph, site.operator, *_idle_options(site)) if site.operator else None


def _lower(site: Site, cursor: Cursor) -> None:
    version = _lower_version(site)
    assert site.operator
    assert version
    for field in _idle_options(site).values():
        setattr(cursor.operator.builtinOptions, field, 0)
    cursor.operator.opcodeIndex = cursor.edit.code(site.operator.name, version)


def _separable_activation(site: Site) -> str | None:
    if not (site.operator and site.is_at("TRANSPOSE_CONV") and site.outputs):
        return None
    name = _SEPARATE_ACTIVATIONS.get(site.operator.options.get("fused_activation_function", 0))
    is_enough = version_on(site.target, site.graph, site.operator, "fused_activation_function", *_idle_options(site))
    return name if name and is_enough and has_kernel(site.target, name, site.outputs[0].type) else None


def _separate_activation(site: Site, cursor: Cursor) -> None:
    name, output = _separable_activation(site), site.outputs[0].index
    assert name
    cursor.operator.builtinOptions.fusedActivationFunction = 0
    cursor.operator.outputs = [cursor.like(output)]
    cursor.add_after(name, cursor.operator.outputs, output)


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
    Pass(
        "separate-activation",
        "safe",
        "take the fused activation out of TRANSPOSE_CONV",
        ("op-version",),
        _separable_activation,
        _separate_activation,
    ),
)

"""Every rule of every tier."""

from __future__ import annotations

from tflite_gate.core.findings import Rule

# Beside the static families. None of these may need more than the base install.
_OTHER_MODULES = (
    "model.faults",
    "model.c.rules",
    "project.discovery",
    "runners.failures",
    "goldens.rules",
    "checks.outputs",
    "checks.layers",
    "checks.accuracy",
    "checks.device",
    "checks.change",
    "checks.score",
)


def all_rules() -> dict[str, Rule]:
    from importlib import import_module

    from tflite_gate.checks.static import FAMILIES

    modules = (*_OTHER_MODULES, *(f"checks.static.{family}" for family in FAMILIES))
    members = (member for name in modules for member in vars(import_module(f"tflite_gate.{name}")).values())
    return {member.id: member for member in members if isinstance(member, Rule)}

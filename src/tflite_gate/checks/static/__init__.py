"""The static tier: will the target's runtime load this file, and does it fit?"""

from __future__ import annotations

from tflite_gate.checks.static.subject import Subject
from tflite_gate.core.report import Memory, TargetReport
from tflite_gate.model.arithmetic import quantization_mode
from tflite_gate.targets.arena import plan_memory

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from tflite_gate.core.findings import Finding
    from tflite_gate.project.job import Candidate
    from tflite_gate.targets.target import Target

# Each family with the targets that it applies to. The hook imports only those that it needs.
FAMILIES: dict[str, Callable[[Target], bool]] = {
    "operators": lambda target: True,
    "resolver": lambda target: target.runtime == "tflm",
    "quantization": lambda target: True,
    "kernels": lambda target: True,
    "weights": lambda target: True,
    "shapes": lambda target: True,
    "precision": lambda target: True,
    "speed": lambda target: target.runtime == "tflm",
    "contract": lambda target: True,
    "metadata": lambda target: True,
    "custom_options": lambda target: True,
    "memory": lambda target: True,
    "gpu": lambda target: target.accelerator == "gpu",
    "accelerators": lambda target: True,
    "c_array": lambda target: True,
}


def check_model(candidate: Candidate) -> None:
    report = candidate.report
    file_size = len(candidate.stored.data)
    report.targets = [TargetReport(target.name, Memory(flash_bytes=file_size)) for target in candidate.targets]
    _check_storage(candidate)
    report.mode = quantization_mode(candidate.model)
    for target, result in zip(_targets_with_resolver(candidate), report.targets, strict=True):
        result.memory = plan_memory(candidate.model, target)
        subject = Subject(candidate, candidate.model, target, result.memory)
        for check in families(target):
            for finding in check(subject):
                finding.target = target.name
                report.findings.append(finding)


def _check_storage(candidate: Candidate) -> None:
    candidate.report.findings += candidate.stored.findings
    candidate.report.skipped += candidate.stored.skipped
    if array := candidate.stored.array:
        from tflite_gate.checks.static.c_array import check_freshness

        if array.fault is None:
            candidate.report.findings += check_freshness(candidate, array)
    elif candidate.settings.source:
        candidate.report.skip("c-array-stale", "`source:` is set, but this model is not a C array")


def _targets_with_resolver(candidate: Candidate) -> list[Target]:
    """A custom operator that the firmware's resolver adds is registered, for every rule."""
    if not candidate.settings.resolver:
        return candidate.targets
    from tflite_gate.project.resolver import custom_operators

    added = custom_operators(candidate, candidate.settings.resolver)
    if all(target.runtime != "tflm" for target in candidate.targets):
        candidate.report.skip("resolver-missing-op", "`resolver:` is set, but no target runs TFLite Micro")
    return [
        target.replace(custom_operators=target.custom_operators | added) if target.runtime == "tflm" else target
        for target in candidate.targets
    ]


def families(target: Target) -> Iterator[Callable[[Subject], Iterator[Finding]]]:
    for name, applies_to in FAMILIES.items():
        if applies_to(target):
            yield __import__(f"{__name__}.{name}", fromlist=["check"]).check

"""Operators, and versions of them, that the target does not have."""

from __future__ import annotations

from tflite_gate.core.findings import NOWHERE, Location, Rule
from tflite_gate.core.records import Record
from tflite_gate.model.graph import describe
from tflite_gate.targets.operators import (
    COMPILED_FOR,
    has_operator,
    is_flex,
    lacks_version,
    micro_release_of,
    release_of,
)
from tflite_gate.targets.runtimes import (
    LITERT,
    Runtime,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
    from typing import TypeVar

    from tflite_gate.checks.static import Subject
    from tflite_gate.core.findings import Finding
    from tflite_gate.model.graph import Model, Operator, OperatorCode, Subgraph
    from tflite_gate.targets.micro_releases import MicroRelease
    from tflite_gate.targets.releases import Release

    Key = TypeVar("Key")

OP_UNSUPPORTED = Rule(
    "op-unsupported",
    "error",
    "The target has no kernel for a builtin operator",
    """The runtime refuses the model with "Didn't find op for builtin opcode" or "Op builtin_code out of range".
    TFLite Micro has about half of the builtins, and an old TFLite release lacks the recent ones. LiteRT also
    refuses a code that the model lists but never uses. If your build has a kernel of its own, list the operator
    under `extra_operators` of a target in the config.""",
)
OP_FLEX = Rule(
    "op-flex",
    "error",
    "The model needs TensorFlow's own kernels (Flex, or Select TF operators)",
    """With `SELECT_TF_OPS`, the converter keeps each TensorFlow operation that has no builtin as a custom operator
    named `Flex...`. Only the Flex delegate runs these. It is a large library apart from LiteRT, and does not exist
    for TFLite Micro. If your app links it, set `flex: true` on a target in the config.""",
)
OP_CUSTOM = Rule(
    "op-custom",
    "error",
    "The target does not register a custom operator",
    """The runtime stops with "Encountered unresolved custom op", or on TFLite Micro "Failed to get registration
    from op code CUSTOM". The operators that each runtime ships, such as TFLite_Detection_PostProcess, pass. If your
    app registers the kernel, list its name under `custom_operators` of a target in the config. The model setting of
    the same name only describes an operator's options.""",
)

OP_VERSION = Rule(
    "op-version",
    "error",
    "The target's release is older than an operator's version",
    """The converter raises an operator's version when the model uses a newer type or option, and an older runtime
    then refuses the whole model: "Didn't find op for builtin opcode 'FULLY_CONNECTED' version '12'". Tests on the
    newest runtime never show this, so pin the target to the release that you ship, as in `litert@2.14`. TFLite Micro
    has ignored operator versions since TensorFlow 2.3.""",
)
TARGET_RELEASE = Rule(
    "target-release",
    "note",
    "Which release a target's version number was taken for",
    """LiteRT 2.0 to 2.5 have the numbers of TFLite releases from 2019 to 2021. `litert@2.1` and `litert@2.1.3` mean
    LiteRT's, and `tflite@2.1` the old one. Without a patch number it is the first of the series. A release that has
    not been probed is judged by the one before it, which for a new one is the newest that tflite-gate knows.""",
)


def check(subject: Subject) -> Iterator[Finding]:
    yield from _missing_operators(subject)
    if subject.target.runtime.has_releases:
        yield from _missing_versions(subject)
    elif release := micro_release_of(subject.target):
        yield from _missing_micro_versions(subject, release)


def _missing_operators(subject: Subject) -> Iterator[Finding]:
    model, target = subject.model, subject.target
    missing = [
        code
        for code in model.operator_codes
        if not has_operator(target, code) and not (code.is_custom and code.name in COMPILED_FOR)
    ]
    if not missing:
        return
    from tflite_gate.targets.advice import explain_builtin, explain_custom, explain_flex

    for uses in fatal_uses(model, target.runtime, missing, lambda code: (code.name, code.is_custom)):
        if not uses.code.is_custom:
            rule, explain = OP_UNSUPPORTED, explain_builtin
        else:
            rule, explain = (OP_FLEX, explain_flex) if is_flex(uses.code) else (OP_CUSTOM, explain_custom)
        problem, fix = explain(uses.code, target)
        yield rule.finding(f"{uses}: {problem}", fix, uses.location, details=uses.details)


def _missing_versions(subject: Subject) -> Iterator[Finding]:
    model, target = subject.model, subject.target
    release = release_of(target)
    if target.release and (release.is_ambiguous or release.is_stand_in):
        yield _which_release(release)
    refused = [code for code in model.operator_codes if lacks_version(target, code)]
    if not refused:
        return
    from tflite_gate.targets.advice import explain_version
    from tflite_gate.targets.operators import minimum_release

    minimum = minimum_release(model)
    for uses in fatal_uses(model, target.runtime, refused, lambda code: (code.name, code.version)):
        problem, fix = explain_version(uses.code, target, uses.places)
        details = uses.details | {"release": release.label, "minimum_release": minimum and minimum.label}
        yield OP_VERSION.finding(f"{uses}: {problem}", fix, uses.location, details=details)


def _missing_micro_versions(subject: Subject, release: MicroRelease) -> Iterator[Finding]:
    model, target = subject.model, subject.target
    refused = [code for code in model.operator_codes if lacks_version(target, code)]
    # A resolver of the firmware's own names the versions itself, in AddBuiltin.
    is_own = bool(refused and subject.firmware and any(build.resolver for build in subject.firmware.builds))
    for uses in fatal_uses(model, target.runtime, refused, lambda code: (code.name, code.version)):
        name, version, highest = uses.code.name, uses.code.version, release.highest_version(uses.code)
        yield OP_VERSION.finding(
            f"{uses}: it is {name} v{version}, and {release} registers up to v{highest}",
            f"Update the library, since later ones ignore versions, or pass `1, {version}` to AddBuiltin.",
            uses.location,
            severity="warning" if is_own else None,
            details=uses.details | {"release": release.label, "minimum_release": None},
        )


def _which_release(release: Release) -> Finding:
    message, fixes = f"release {release.number} is taken as {release.label}", []
    if release.is_stand_in:
        message += ", the nearest that has been probed"
        fixes.append("If an operator is refused that your release has, upgrade tflite-gate.")
    if release.is_ambiguous:
        series = ".".join(release.number.split(".")[:2])
        message += f", not TFLite {series}"
        fixes.insert(0, f"For the old TFLite release, write tflite@{series}.")
    return TARGET_RELEASE.finding(message, " ".join(fixes), details={"release": release.label})


class Uses(Record):
    """Where a model uses an operator code. `places` is empty for a code that is listed but never used."""

    code: OperatorCode
    places: list[tuple[Subgraph, Operator]]

    @property
    def location(self) -> Location:
        return Location(self.places[0][0].index, self.places[0][1].index) if self.places else NOWHERE

    @property
    def details(self) -> dict[str, object]:
        return {"op": self.code.name, "version": self.code.version, "count": len(self.places)}

    def __str__(self) -> str:
        if not self.places:
            return "an unused entry of the model's operator codes"
        rest = f" and {len(self.places) - 1:,} more" if len(self.places) > 1 else ""
        return describe(*self.places[0]) + rest


def grouped(keyed_places: Iterable[tuple[Key, tuple[Subgraph, Operator]]]) -> dict[Key, Uses]:
    groups: dict[Key, Uses] = {}
    for key, place in keyed_places:
        if key not in groups:
            groups[key] = Uses(place[1].code, [])
        groups[key].places.append(place)
    return groups


def fatal_uses(
    model: Model, runtime: Runtime, codes: Sequence[OperatorCode], kind: Callable[[OperatorCode], Hashable]
) -> Iterable[Uses]:
    """Returns the uses that stop a runtime which lacks these codes, grouped by their kind.

    TFLite Micro looks up each operator of each subgraph. LiteRT looks up every builtin code, used or not, but misses a
    named custom operator only when it prepares its subgraph.
    """
    lacking = set(map(id, codes))
    prepared = {graph.index for graph in (live_subgraphs(model) if runtime is LITERT else model.subgraphs)}
    groups = grouped(
        (kind(operator.code), (graph, operator))
        for graph, operator in model.operators()
        if id(operator.code) in lacking and (graph.index in prepared or not operator.code.is_custom)
    )
    for code in codes:
        if runtime is LITERT and not (code.is_custom and code.name):
            groups.setdefault(kind(code), Uses(code, []))
    return groups.values()


def live_subgraphs(model: Model) -> list[Subgraph]:
    """Returns the main subgraph, those of the signatures, and all that they refer to."""
    pending = sorted(model.entry_graphs())
    live: set[int] = set()
    while pending and len(live) < len(model.subgraphs):
        if (index := pending.pop()) not in live and 0 <= index < len(model.subgraphs):
            live.add(index)
            pending += (called for operator in model.subgraphs[index].operators for called in operator.subgraphs)
    return [graph for graph in model.subgraphs if graph.index in live]

"""A copy of TFLite Micro in the project: its operators, its kernel library, and its age."""

from __future__ import annotations

import os

from tflite_gate.project.products.facts import STEP, Fact
from tflite_gate.targets.micro_history import ADDED, CURRENT, HEADERS, SNAPSHOTS
from tflite_gate.targets.micro_releases import LIBRARIES, micro_release

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.project.products.facts import Sources
    from tflite_gate.targets.micro_releases import MicroRelease
    from tflite_gate.targets.target import Kernels

# Per-channel dense layers came between these two wheels. A copy is judged by the one that it agrees with.
_AFTER_LAST_WITHOUT, _FIRST_WITH = "2024-09-18", "2024-10-25"
_LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"


def read_tree(header: str, sources: Sources) -> tuple[MicroRelease, list[Fact]]:
    """Returns the release whose micro_mutable_op_resolver.h this is, and what could not be worked out."""
    folder = os.path.dirname(header)
    methods = _add_methods(sources.script(header))
    listing = _source(folder, "all_ops_resolver", sources) or _source(folder, "kernels/all_ops_resolver", sources)
    sources.spend(STEP * len(methods) * (listing or "").count(";"), header)
    all_ops, versions = _all_ops(listing or "", methods)
    operators = frozenset(methods.values()) or all_ops or frozenset()

    if "edge-impulse-sdk" in folder.split(os.sep):
        why = "Edge Impulse rewrites TFLite Micro's kernels, so its operators are judged by the current ones"
        release, unknowns = micro_release("", "Edge Impulse's SDK", CURRENT, CURRENT), [Fact("release", why, header)]
    else:
        kernels, unknowns = _kernels(header, sources)
        release = (kernels == "esp-nn" and _component(folder, sources)) or _dated(folder, operators, sources)
        release = release.replace(kernels=kernels)
        if _LSTM not in release.operators and release.last >= SNAPSHOTS[-1]:
            operators -= {_LSTM}  # the method came eight months before the kernel
    if not operators:
        return release, [*unknowns, Fact("operators", "no operators could be read from this resolver", header)]
    if listing is None:  # a precompiled library has the header alone
        all_ops = release.all_ops if sources.text(os.path.join(folder, "all_ops_resolver.h")) else None
    name = release.name or f"{release.first}..{release.last}"
    return release.replace(name=name, operators=operators, all_ops=all_ops, versions=versions), unknowns


def _source(folder: str, stem: str, sources: Sources) -> str | None:
    """Arduino's libraries rename each .cc file to .cpp."""
    return sources.text(os.path.join(folder, f"{stem}.cc")) or sources.text(os.path.join(folder, f"{stem}.cpp"))


def _code(text: str) -> str:
    """Returns C++ without its comments and its white space."""
    first, *rest = "".join(line.partition("//")[0] for line in text.split("\n")).split("/*")
    return "".join("".join([first, *(part.partition("*/")[2] for part in rest)]).split())


def _add_methods(header: str) -> dict[str, str]:
    """Maps each method, such as `Conv2D` for AddConv2D, to its operator."""
    methods = {}
    for method in _code(header).split("TfLiteStatusAdd")[1:]:
        name, _, body = method.partition("(")
        if name in ("Custom", "Builtin"):
            continue
        if name == "EthosU":
            methods[name] = "ethos-u"
        elif "AddBuiltin(BuiltinOperator_" in body:
            methods[name] = body.partition("AddBuiltin(BuiltinOperator_")[2].partition(",")[0]
        elif 'AddCustom("' in body:
            methods[name] = body.partition('AddCustom("')[2].partition('"')[0]
    return methods


def _all_ops(source: str, methods: dict[str, str]) -> tuple[frozenset[str] | None, tuple[tuple[str, int], ...] | None]:
    """Returns what AllOpsResolver registers, and the highest versions if it gives any."""
    names, versions = set(), []
    for statement in _code(source).split(";"):
        if "AddBuiltin(BuiltinOperator_" in statement:
            name, _, *limits = f"{statement.partition('BuiltinOperator_')[2].rstrip(')')},".split(",")
            names.add(name)
            if len(limits) > 2 and limits[1].isdecimal() and len(limits[1]) < 10:
                versions.append((name, int(limits[1])))
        elif 'AddCustom("' in statement:
            names.add(statement.partition('AddCustom("')[2].partition('"')[0])
        else:
            calls = statement.rpartition("(")[0]
            names.update(operator for method, operator in methods.items() if calls.endswith(f"Add{method}"))
    return frozenset(names) or None, tuple(versions) or None


def _kernels(header: str, sources: Sources) -> tuple[Kernels, list[Fact]]:
    def has(subfolder: str) -> bool:
        return _source(os.path.dirname(header), f"kernels/{subfolder}conv", sources) is not None

    if has("esp_nn/"):
        return "esp-nn", []
    has_cmsis_nn, has_reference = has("cmsis_nn/") or has("cmsis-nn/"), has("")
    if has_cmsis_nn != has_reference:
        return "cmsis-nn" if has_cmsis_nn else "reference", []
    why = "has both CMSIS-NN's kernels and the reference ones" if has_reference else "has no sources of its kernels"
    return "reference", [Fact("kernels", f"this TFLite Micro {why}, so it is judged by the reference kernels", header)]


def _component(folder: str, sources: Sources) -> MicroRelease | None:
    """Returns the esp-tflite-micro that the component's own manifest names."""
    manifest = sources.text(os.path.join(folder, "..", "..", "..", "idf_component.yml")) or ""
    version = f"\n{manifest}".partition("\nversion:")[2].partition("\n")[0].partition("#")[0].strip(" \t\"'")
    try:
        return LIBRARIES["esp-tflite-micro"].release(version) if version else None
    except ValueError:
        return None


def _dated(folder: str, operators: frozenset[str], sources: Sources) -> MicroRelease:
    """The newest thing that a copy holds gives its first day, and the oldest of the later ones that it lacks its last.

    What it lacks from before its first day was pruned, and says nothing.
    """
    found = {date: name in operators for name, date in ADDED.items() if name != _LSTM}
    found |= {ADDED[name]: True for name in operators if name in ADDED and name != _LSTM}
    for name, (first, last) in HEADERS.items():
        if last == CURRENT and name.count("/") == 1 and first > SNAPSHOTS[-1]:
            found[first] = sources.text(os.path.join(folder, os.path.basename(name))) is not None
    if any(is_there for date, is_there in found.items() if date >= "2023-09-06"):
        dense = sources.text(os.path.join(folder, "kernels", "fully_connected.h"))
        if dense is not None:
            found |= {_FIRST_WITH: True} if "is_per_channel" in dense else {_AFTER_LAST_WITHOUT: False}
    first = max((date for date, is_there in found.items() if is_there), default=SNAPSHOTS[0])
    if first in SNAPSHOTS[:-1] and operators:
        last = first
    else:
        last = min((_day_before(date) for date in found if date > first and operators), default=CURRENT)
    months = first[:7] if first[:7] == last[:7] else f"{first[:7]} to {last[:7]}"
    return micro_release("", f"the project's TFLite Micro ({months})", first, last)


def _day_before(date: str) -> str:
    """Returns a text that sorts just below a date. The day may be 00."""
    return f"{date[:8]}{int(date[8:]) - 1:02}"

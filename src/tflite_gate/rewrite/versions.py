"""Keeps the operator versions of an edited model true, and the metadata that sums them up."""

from __future__ import annotations

from copy import copy
from typing import Any

from tflite_gate.model.graph import Model
from tflite_gate.rewrite.writer import pack, with_metadata
from tflite_gate.targets.operators import minimum_release
from tflite_gate.targets.versions import least_version

_MINIMUM_RUNTIME = "min_runtime_version"
_MINIMUM_RUNTIME_BYTES = 16


def pack_with_versions(editable: Any) -> Model:
    """Packs an edited ModelT, in which each new or changed operator gets the version that it needs.

    The others keep theirs even if it is too low, as in the converter's 16x8 models: runtimes that take those today
    would refuse the right one.
    """
    old, new = editable.source, pack(editable)
    unchanged = {(it.name, it.code.version, least_version(graph, it)) for graph, it in old.operators()}
    versions = []
    for graph, operator in new.operators():
        stated, needed = operator.code.version, least_version(graph, operator)
        versions.append(stated if needed is None or (operator.name, stated, needed) in unchanged else needed)
    if versions != [operator.code.version for _, operator in new.operators()]:
        _restate(editable, new, versions)
        new = pack(editable)
    return new if _codes(new) == _codes(old) else _with_minimum_runtime(new)


def _restate(editable: Any, model: Model, versions: list[int]) -> None:
    """Lists the operator codes anew, since operators that shared one may now differ in their versions."""
    listed, editable.operatorCodes = editable.operatorCodes, []
    places: dict[tuple[str, int, int], int] = {}
    for (graph, operator), version in zip(model.operators(), versions, strict=True):
        raw = editable.subgraphs[graph.index].operators[operator.index]
        if (key := (operator.name, operator.code.builtin, version)) not in places:
            places[key] = len(places)
            editable.operatorCodes.append(code := copy(listed[raw.opcodeIndex]))
            code.version = version
        raw.opcodeIndex = places[key]


def _codes(model: Model) -> set[tuple[str, int]]:
    return {(code.name, code.version) for code in model.operator_codes}


def _with_minimum_runtime(model: Model) -> Model:
    """The entry counts in TensorFlow's releases. It is left empty if none of those runs the model."""
    if _MINIMUM_RUNTIME not in model.metadata:
        return model
    release = minimum_release(model)
    number = f"{release.series}.0" if release and release.product == "TFLite" else ""
    return with_metadata(model, _MINIMUM_RUNTIME, number.encode().ljust(_MINIMUM_RUNTIME_BYTES, b"\0"))

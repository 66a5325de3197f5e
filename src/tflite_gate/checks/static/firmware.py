"""Checks how the firmware's source feeds the model and reads its results."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tflite_gate.checks.static import Subject
from tflite_gate.checks.static.project import PROJECT_MISMATCH
from tflite_gate.core.findings import Finding, Location, Result, Rule, Skipped
from tflite_gate.core.paths import display_path
from tflite_gate.core.units import count, format_size
from tflite_gate.model.graph import Tensor
from tflite_gate.project.firmware.reading import Firmware
from tflite_gate.project.firmware.tensors import MEMBERS, Access, Port, find_accesses

TENSOR_MEMBER = Rule(
    "tensor-member",
    "error",
    "The firmware uses a tensor's data as another type than the model has",
    """`data.f`, `data.int8` and the other members are one pointer, so the wrong one compiles, runs and gives
    meaningless numbers. The same goes for `GetTensorData<T>`, while `typed_input_tensor<T>` gives a null pointer. It
    is a warning if only the sign differs, or if the source also uses the right member without asking for the type.""",
)


def check(subject: Subject) -> Iterator[Result]:
    firmware = subject.firmware
    assert firmware is not None
    if firmware.program is None:
        yield PROJECT_MISMATCH.finding(
            f"{firmware.label} does not use {subject.job.stored.name or 'a model'}, so nothing was read from it",
            "Name the sources that load this model in `loader:`, or take the key away if none does.",
            severity="note" if subject.job.member else None,
        )
        return
    yield from _review_arena(subject, firmware)
    by_port: dict[Port, list[Access]] = {}
    for access in find_accesses(firmware.program, firmware.symbols):
        by_port.setdefault(access.port, []).append(access)
    graph = subject.model.subgraphs[0]
    for (side, index), accesses in by_port.items():
        indices = graph.inputs if side == "input" else graph.outputs
        if index < len(indices):
            yield from _review_members(graph.tensors[indices[index]], accesses)
        else:
            message = f"uses {side} {index}, but the model has {count(len(indices), side)}"
            yield _finding(
                accesses[0],
                message,
                f"Use only the model's own {side}s.",
                None,
                not firmware.program.source.open_conditions,
            )


def _review_arena(subject: Subject, firmware: Firmware) -> Iterator[Result]:
    arena, written = firmware.arena, subject.settings.arena
    if arena and arena.value and written and arena.value != written:
        yield PROJECT_MISMATCH.finding(
            f"`arena` is {format_size(written)}, but {arena} is {format_size(arena.value)}; the model is held to both",
            "Remove `arena` from the config, so that the firmware's own size counts.",
        )
    elif written is None and arena and not arena.value:
        yield Skipped("arena-budget", f"cannot work out {arena}; give the arena's size in `arena:`")
    elif written is None and arena is None and subject.settings.loader:
        yield Skipped("arena-budget", f"{firmware.label} shows no arena; give its size in `arena:`")


def _review_members(tensor: Tensor, accesses: list[Access]) -> Iterator[Finding]:
    wrong = [it for it in accesses if it.type != tensor.type and not _is_cast_back(it, tensor)]
    has_right = len(wrong) < len(accesses)
    if not wrong or tensor.type not in MEMBERS or (has_right and all(it.may_be_chosen for it in wrong)):
        return
    first = min(wrong, key=lambda access: _differs_in_sign(access, tensor))
    side, index = first.port
    fix = f"Use `data.{MEMBERS[tensor.type]}`"
    if tensor.quantization and tensor.quantization.scales:
        fix += ", with the tensor's `params.scale` and `params.zero_point`"
    if first.type in ("float32", "int8"):
        fix += f"; or convert the model with `inference_{side}_type = tf.{first.type}`"
    message = f"uses {side} {index} as {first.type} (`{first.spelling}`), but it is {tensor.type}"
    yield _finding(first, message, f"{fix}.", tensor, not has_right and not _differs_in_sign(first, tensor))


def _differs_in_sign(access: Access, tensor: Tensor) -> bool:
    return access.type.removeprefix("u") == tensor.type.removeprefix("u")


def _is_cast_back(access: Access, tensor: Tensor) -> bool:
    """`int8_t score = output->data.uint8[0]` gives the right number."""
    return _differs_in_sign(access, tensor) and re.search(rf"\b{tensor.type}_t\b", access.statement) is not None


def _finding(access: Access, problem: str, fix: str, tensor: Tensor | None, is_certain: bool) -> Finding:
    path = display_path(access.path)
    return TENSOR_MEMBER.finding(
        f"{path}:{access.line} {problem}",
        fix,
        Location(0, tensor=tensor.index) if tensor else Location(),
        severity=None if is_certain else "warning",
        details={"file": path, "line": access.line, "expected": access.type},
    )

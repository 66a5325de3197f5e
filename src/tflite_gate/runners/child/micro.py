"""TFLite Micro."""

from __future__ import annotations

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tflite_gate.runners.child.serve import registerers

if TYPE_CHECKING:
    from tflite_gate.data.arrays import Array


def version(package: str) -> str:
    importlib.import_module(f"{package}.python.tflite_micro.runtime")
    return str(importlib.import_module(f"{package}.python.tflite_micro._version").__version__)


class Interpreter:
    def __init__(self, package: str, model: str | bytes, options: dict[str, Any]) -> None:
        module = importlib.import_module(f"{package}.python.tflite_micro.runtime")
        self._interpreter = module.Interpreter.from_bytes(
            Path(model).read_bytes() if isinstance(model, str) else model,
            custom_op_registerers=registerers(options["libraries"], module._runtime.__file__),
            arena_size=options["arena"],
        )
        self._interpreter.print_allocations()  # the only way to the arena's size; the gate reads the log

    def invoke(self, entry: dict[str, Any], inputs: list[Array]) -> list[Array]:
        for position, values in enumerate(inputs):
            self._interpreter.set_input(values, position)
        self._interpreter.invoke()
        return [self._interpreter.get_output(position).copy() for position in range(len(entry["outputs"]))]

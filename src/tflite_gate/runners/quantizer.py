"""Google's quantizer, in a child process."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from tflite_gate.core.errors import GateError
from tflite_gate.data.arrays import Array
from tflite_gate.model.graph import Model
from tflite_gate.model.reader import parse
from tflite_gate.project.settings import Settings
from tflite_gate.runners.failures import runtime_words
from tflite_gate.runners.host import HostRunner, host_for
from tflite_gate.runners.process import ChildLost
from tflite_gate.runners.runner import Call
from tflite_gate.targets.runtimes import QUANTIZER_PACKAGE


class RecipeRule(NamedTuple):
    """How to quantize the operators of one kind, or `*`, whose outputs' names match `scope`. A later rule wins.

    Without a `granularity` for their weights they stay in float.
    """

    scope: str
    operator: str
    granularity: Literal["CHANNELWISE", "TENSORWISE"] | None


class Quantizer(HostRunner):
    """Calibrates the model that it has loaded, and makes int8 versions of it."""

    def __init__(self, settings: Settings) -> None:
        settings = settings.replace(memory_limit=None, memory_pressure=None)
        super().__init__(host_for(QUANTIZER_PACKAGE, settings, among=()), settings)

    @property
    def title(self) -> str:
        return "the quantizer"

    def calibrate(self, steps: Sequence[Call], recipe: Sequence[RecipeRule]) -> None:
        """Takes one sample, or the steps of one sequence."""
        entry = steps[0].entry
        request = {"signature": entry.key, "inputs": [port.name for port in entry.inputs], "recipe": recipe}
        arrays = [values for step in steps for values in step.inputs]
        self._ask("calibrate", request, arrays, f"on the sample '{steps[0].name}'")

    def quantize(self, recipe: Sequence[RecipeRule]) -> Model:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "int8.tflite")
            self._ask("quantize", {"recipe": recipe, "path": str(path)}, [], "on this model")
            return parse(path.read_bytes())

    def _ask(self, what: str, arguments: dict[str, Any], arrays: list[Array], where: str) -> None:
        self._send({"do": "ask", "what": what, "arguments": arguments}, arrays)
        fields, _ = self._receive(None)
        if "error" in fields:
            raise GateError(f"{self} fails {where}: {runtime_words(fields['error'], '')}")

    def _crash(self, lost: ChildLost, call: Call | None) -> Exception:
        if lost.timed_out:
            return GateError(f"{self} gave no answer within {self._settings.timeout:g} s; raise `timeout`")
        words = runtime_words("", self._printed())
        return GateError(f"{self} crashed ({lost})" + (f": {words}" if words else ""))

"""LiteRT and tflite-runtime, which share their Python interface."""

from __future__ import annotations

import importlib
import os
from typing import TYPE_CHECKING, Any

from tflite_gate.runners.child.serve import LibraryError, registerers

if TYPE_CHECKING:
    from tflite_gate.data.arrays import Array

_RESOLVERS = {"xnnpack": "AUTO", "builtin": "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "reference": "BUILTIN_REF"}


def version(package: str) -> str:
    importlib.import_module(f"{package}.interpreter")
    return str(importlib.import_module(package).__version__)


class Interpreter:
    def __init__(self, package: str, model: str | bytes, options: dict[str, Any]) -> None:
        module = importlib.import_module(f"{package}.interpreter")
        self._interpreter = module.InterpreterWithCustomOps(
            custom_op_registerers=registerers(options["libraries"], module._interpreter_wrapper.__file__),
            experimental_delegates=[_delegate(module, delegate) for delegate in options["delegates"]],
            experimental_op_resolver_type=getattr(module.OpResolverType, _RESOLVERS[options["kernels"]]),
            num_threads=options["threads"],
            **{"model_path" if isinstance(model, str) else "model_content": model},
        )
        self._shapes = {port["index"]: tuple(port["shape"]) for port in self._interpreter.get_input_details()}
        self._is_allocated = options["fixed_shapes"]
        if self._is_allocated:
            self._interpreter.allocate_tensors()

    def invoke(self, entry: dict[str, Any], inputs: list[Array]) -> list[Array]:
        if entry["subgraph"]:
            runner = self._interpreter.get_signature_runner(entry["signature"])
            named = runner(**{name: inputs[n] for n, name in enumerate(entry["input_names"])})
            outputs = [named[name] for name in entry["output_names"]]
        else:
            outputs = self._invoke_main({index: inputs[n] for n, index in enumerate(entry["inputs"])}, entry["outputs"])
        return [output.astype("S") if output.dtype == object else output for output in outputs]

    def _invoke_main(self, inputs: dict[int, Array], outputs: list[int]) -> list[Array]:
        for index, values in inputs.items():
            if self._shapes[index] != values.shape:
                self._interpreter.resize_tensor_input(index, values.shape)
                self._shapes[index], self._is_allocated = values.shape, False
        if not self._is_allocated:
            self._interpreter.allocate_tensors()
            self._is_allocated = True
        for index, values in inputs.items():
            self._interpreter.set_tensor(index, values.astype(object) if values.dtype.kind == "S" else values)
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(index) for index in outputs]


def _delegate(module: Any, delegate: dict[str, Any]) -> Any:
    try:
        return module.load_delegate(delegate["path"], delegate["options"])
    except (OSError, AttributeError, ValueError) as error:
        raise LibraryError(f"cannot use the delegate {os.path.basename(delegate['path'])}: {error}") from None

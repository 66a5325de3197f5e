"""LiteRT's GPU accelerator on this machine, and the ways in which it fails on a model."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Location
from tflite_gate.core.units import count
from tflite_gate.data.arrays import Array
from tflite_gate.model.graph import Model
from tflite_gate.model.ports import entries, has_state
from tflite_gate.model.reader import parse
from tflite_gate.project.settings import Settings
from tflite_gate.project.settings.device import device_settings
from tflite_gate.runners.accelerator_log import adapter, first_complaint, invalid_shader, is_over_limit, shortened
from tflite_gate.runners.failures import GPU_FAILED
from tflite_gate.runners.host import Host, HostRunner, run_request
from tflite_gate.runners.process import Child, ChildLost
from tflite_gate.runners.runner import Call, Loaded, Reply, RuntimeFailure
from tflite_gate.runners.signatures import has_unusable_signature, without_signatures
from tflite_gate.runners.vulkan import HOW_TO_GET, NO_ADAPTER, NoGpu, driver_variables, no_driver

Failure = Literal["crash", "refusal", "shader", "unused"]
_FIXES: dict[Failure, str] = {
    "crash": "Write that layer with other operators, or run the model on the CPU in the app.",
    "refusal": (
        "Convert with fixed shapes (`keras.Input(..., batch_size=1)`) and with recurrent layers unrolled, or run the "
        "model on the CPU in the app."
    ),
    "shader": "Write that layer with other operators or types, or run the model on the CPU in the app.",
    "unused": "Use float32, float16 or 8-bit tensors and operators that the GPU has, or run the model on the CPU.",
}
_BACKEND = re.compile(r"RegisterAccelerator: .*name=GPU (\w+)")
_UNSUPPORTED = re.compile(r"not supported by GPU delegate:\n(.*?)^\w+ operations will run", re.MULTILINE | re.DOTALL)
_DRIVER_SECONDS = 60
# Twice this is 2 in float16.
_JUST_OVER_ONE = np.float32(1 + 2**-12)


class GpuFailure(RuntimeFailure):
    def __init__(self, kind: Failure, message: str, case: str | None = None) -> None:
        details = {"failure": kind, "cause": "backend"}
        super().__init__(GPU_FAILED.finding(message, _FIXES[kind], Location(case=case), details=details))
        self.kind, self.case = kind, case


class Delegation(NamedTuple):
    """What the accelerator took of a model. `reasons` are LiteRT's own for the rest, by the operator's name."""

    operators: int
    on_gpu: int
    partitions: int
    reasons: dict[str, list[str]]


class GpuRunner(HostRunner):
    """Runs models through CompiledModel. `precision` holds from the next `load` on. Opening it may raise NoGpu."""

    engine = "compiled"
    delegation: Delegation

    def __init__(self, host: Host, settings: Settings) -> None:
        # A driver takes memory of its own, which says nothing about the model.
        super().__init__(host, settings.replace(memory_limit=None, memory_pressure=None))
        self.precision = device_settings(settings).gpu_precision
        self.backend, self.adapter, self.is_software = "its GPU backend", "this machine's GPU", False
        self._has_failed = False

    def __enter__(self) -> GpuRunner:
        try:
            super().__enter__()
        except GateError as error:
            raise NoGpu(str(error)) from None
        try:
            self._try_driver()
        except BaseException:
            self._child.close()
            raise
        return self

    def _start_child(self) -> Child:
        return Child(self._host.python, driver_variables())

    def _try_driver(self) -> None:
        """A sum that any GPU can do shows that a later failure is the model's, and not this machine's."""
        own = self._settings
        self._settings = own.replace(timeout=max(own.timeout, _DRIVER_SECONDS))
        try:
            problem = None if self._doubled("fp32") == 2 * _JUST_OVER_ONE else "it adds wrongly"
        except GpuFailure as failure:
            problem = str(failure)
        finally:
            self._settings = own
        log = self._child.log(most=None)
        if NO_ADAPTER in log:
            raise no_driver()
        if backend := _BACKEND.search(log):
            self.backend = backend[1]
        if chosen := adapter(log):
            self.adapter, self.is_software = chosen
        if problem:
            raise NoGpu(f"LiteRT cannot use {self.adapter} ({problem}); to get a driver that works: {HOW_TO_GET}")

    def has_fp16(self) -> bool:
        """Some drivers compute in float32 whatever they are asked for. This unloads the model."""
        with suppress(GpuFailure):
            return self._doubled("fp16") == 2
        return False

    def _doubled(self, precision: str) -> float:
        own, self.precision = self.precision, precision
        try:
            self.load(_doubler())
            (reply,) = self.run([Call("a sum", entries(_doubler())[0], [np.full((1, 4), _JUST_OVER_ONE)])])
            return float(reply.outputs[0][0, 0])
        finally:
            self.precision = own

    def load(
        self, model: Model, path: str | None = None, *, threads: int | None = None, arena: int | None = None
    ) -> Loaded:
        if self._has_failed:  # which may have spoilt the process, if it did not end it
            self._restart()
            self._has_failed = False
        super().load(*((without_signatures(model), None) if has_unusable_signature(model) else (model, path)))
        reasons = _reasons(self._printed())
        self._send({"do": "ask", "what": "delegation", "arguments": None}, [])
        self.delegation = Delegation(**self._receive(None)[0]["answer"], reasons=reasons)
        if not self.delegation.partitions:
            why = "; ".join(f"{name}: {its[0]}" for name, its in reasons.items())
            took = f"took none of the model's {count(self.delegation.operators, 'operator')}"
            raise GpuFailure("unused", f"{self} {took}" + (f" ({shortened(why)})" if why else ""))
        return Loaded(model)

    def plan(self, call: Call) -> Sequence[tuple[int, int]]:
        """Returns the nodes that the call runs, in the terms of `Loaded.plan`."""
        self._drop_unread()
        self._send({"do": "ask", "what": "plan", "arguments": run_request(call)}, call.inputs)
        return [(subgraph, node) for subgraph, node in self._receive(call)[0]["answer"]]

    def __str__(self) -> str:
        return f"LiteRT's GPU in {self.precision}"

    @property
    def label(self) -> str:
        return "LiteRT's GPU"

    @property
    def environment(self) -> str:
        return f"{self.id}-gpu-{self.precision}"

    def _load_request(self, model: Model, path: str | None, threads: int | None, arena: int | None) -> dict[str, Any]:
        # Fresh state costs a new compilation, and the only custom operators here are LiteRT's own, which keep none.
        own = {"precision": self.precision, "stateful": has_state(model)}
        return super()._load_request(model, path, threads, arena) | own

    def _reply(self, call: Call) -> Reply:
        return Reply(self._receive(call)[1])

    def _receive(self, call: Call | None) -> tuple[dict[str, Any], list[Array]]:
        """Raises GpuFailure for any error, so the caller should send only calls that the CPU accepts."""
        fields, arrays = super()._receive(call)
        log, case = self._printed(), call.name if call else None
        if words := invalid_shader(log):
            self._has_failed = True
            if is_over_limit(words):
                raise GateError(f"the model is too large for {self.adapter}: {words}")
            raise GpuFailure("shader", f"{self} reports success, but a shader does not compile: {words}", case)
        if "error" in fields:
            self._has_failed = True
            what = f"case '{case}'" if case else "the model"
            raise GpuFailure("refusal", f"{self} refuses {what}: {first_complaint(log) or fields['error']}", case)
        return fields, arrays

    def _printed(self) -> str:
        return self._child.log(*self._log_span, most=None)

    def _crash(self, lost: ChildLost, call: Call | None) -> Exception:
        self._has_failed = True
        self._waiting.clear()
        when = f"on case '{call.name}'" if call else "while loading the model"
        how = f"gave no answer within {self._settings.timeout:g} s" if lost.timed_out else f"crashed ({lost})"
        if lost.timed_out and self.is_software:
            return GateError(f"{self} {how} {when}; a software driver is slow, so raise `timeout`")
        words = first_complaint(self._printed())
        return GpuFailure(
            "crash", f"{self} {how} {when}" + (f": {words}" if words else ""), call.name if call else None
        )


def _reasons(log: str) -> dict[str, list[str]]:
    reasons = defaultdict(list)
    for line in dict.fromkeys(line for block in _UNSUPPORTED.findall(log) for line in block.splitlines()):
        name, _, reason = line.removeprefix("CUSTOM ").partition(": ")
        reasons[name].append(reason.strip() or "no reason given")
    return dict(reasons)


@cache
def _doubler() -> Model:
    """Returns a model that adds its input, four floats, to itself."""
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    tensors = [schema.TensorT(name=name, shape=[1, 4]) for name in ("x", "y")]
    add = schema.OperatorT(
        inputs=[0, 0],
        outputs=[1],
        builtinOptionsType=schema.BuiltinOptions.AddOptions,
        builtinOptions=schema.AddOptionsT(),
    )
    graph = schema.SubGraphT(tensors=tensors, inputs=[0], outputs=[1], operators=[add])
    model = schema.ModelT(3, [schema.OperatorCodeT()], [graph], buffers=[schema.BufferT()])
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return parse(bytes(builder.Output()))

"""Computes, on LiteRT, the tensors of a ModelT that rest on constants alone."""

from __future__ import annotations

from collections.abc import Collection
from copy import copy, deepcopy
from typing import Any

from tflite_gate.core.errors import GateError
from tflite_gate.data.arrays import Array
from tflite_gate.model.graph import Model
from tflite_gate.model.ports import entries
from tflite_gate.project.settings import Settings
from tflite_gate.rewrite.unused import drop_unused
from tflite_gate.rewrite.writer import pack
from tflite_gate.runners.host import Host, HostRunner
from tflite_gate.runners.runner import Call, Reply, RuntimeFailure

# Passes go by the sizes that they can work out. This stops a file that lies about the others.
_MEMORY_LIMIT = 6 << 30


def evaluate_constants(model: Any, graph: Any, tensors: Collection[int]) -> list[Array]:
    """Returns the values of these tensors of a SubGraphT, as they would be stored."""
    excerpt = _excerpt(model, graph, tensors)
    with HostRunner(Host(kernels="builtin"), Settings(memory_limit=_MEMORY_LIMIT)) as runner:
        try:
            runner.load(excerpt)
            (reply,) = runner.run([Call("constants", entries(excerpt)[0], [])])
        except RuntimeFailure as failure:
            reply = Reply([], str(failure))
    if reply.rejection:
        raise GateError(f"cannot work out the model's constants: {reply.rejection}")
    return reply.outputs


def _excerpt(model: Any, graph: Any, tensors: Collection[int]) -> Model:
    """Returns a model without inputs that computes just these tensors."""
    excerpt, main = copy(model), deepcopy(graph)
    needed, operators = set(tensors), []
    for operator in reversed(main.operators):
        if not needed.isdisjoint(operator.outputs):
            needed.update(operator.inputs)
            operators.append(operator)
    main.inputs, main.outputs, main.operators = [], list(tensors), operators[::-1]
    excerpt.subgraphs = [main]
    excerpt.signatureDefs = excerpt.metadata = excerpt.metadataBuffer = None
    drop_unused(excerpt)
    return pack(excerpt)

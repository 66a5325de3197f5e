"""A run's instructions, cycles or nanoseconds by operator: their stored form, and which operators made them rise."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

from tflite_gate.core.decoding import Malformed, read_record, split_format
from tflite_gate.core.records import Record, plain
from tflite_gate.model.graph import Operator, Subgraph, Tensor

FORMAT = 1
_FORMAT_KEY = "tflite_gate_counts"
# Of a whole rise, an operator with a smaller share is not worth a mention.
_LEAST_SHARE = 0.02


class OperatorCount(Record):
    """The fields after `count` tell the operator from its like in another version of the model.

    `weights` is a hash of its largest constant. `output` is its first output's index, and `name` a hash of its name.
    """

    op: str
    count: int
    shapes: str
    weights: str
    output: int
    name: str


class Counts(Record):
    """One run of the `case`. There are no `operators` if the runtime has no profiler."""

    model_sha256: str
    case: str
    unit: str
    clock_hz: int | None
    total: int
    operators: list[OperatorCount]


def dump_counts(counts: Counts) -> dict[str, Any]:
    return {_FORMAT_KEY: FORMAT, **plain(counts)}


def parse_counts(document: Any, folder: str) -> Counts:
    _, fields = split_format(document, _FORMAT_KEY, FORMAT, f"the file of counts in {folder}")
    counts = read_record(Counts, fields)
    for name, number in (("total", counts.total), ("clock_hz", counts.clock_hz)):
        if number is not None and number <= 0:
            raise Malformed("is not above 0", name)
    return counts


def count_operators(graph: Subgraph, counts: Sequence[int]) -> list[OperatorCount]:
    return [_counted(graph, operator, count) for operator, count in zip(graph.operators, counts, strict=False)]


def _counted(graph: Subgraph, operator: Operator, count: int) -> OperatorCount:
    inputs, outputs = ([graph.tensors[n] for n in side if n >= 0] for side in (operator.inputs, operator.outputs))
    weights = max((tensor.data for tensor in inputs), key=len, default=b"")
    index, name = (outputs[0].index, outputs[0].name) if outputs else (-1, "")
    shapes = f"{_shapes(inputs)} -> {_shapes(outputs)}"
    return OperatorCount(operator.name, count, shapes, _hash(weights), index, _hash(name.encode(errors="replace")))


def _shapes(tensors: Iterable[Tensor]) -> str:
    return " ".join("x".join(map(str, tensor.shape)) or "1" for tensor in tensors)


def _hash(content: bytes | memoryview) -> str:
    return sha256(content).hexdigest()[:8] if content else ""


class Growth(NamedTuple):
    """An operator that costs more than it did. `before` is None if it is new."""

    operator: int
    op: str
    before: int | None
    now: int

    @property
    def rise(self) -> int:
        return self.now - (self.before or 0)

    def __str__(self) -> str:
        return self.describe("{:,}".format)

    def describe(self, amount: Callable[[int], str]) -> str:
        now = amount(self.now)
        how = f"is new and takes {now}" if self.before is None else f"grew from {amount(self.before)} to {now}"
        return f"operator {self.operator} ({self.op}) {how if self.now else 'is new'}"


def find_growth(old: Counts, new: Counts, *, with_free: bool = False) -> list[Growth]:
    """Returns the operators that are new or grew, the largest rise first. `with_free` adds new ones that count 0."""
    if not old.operators:
        return []
    former = _align(old.operators, new.operators)
    changes = [
        Growth(n, it.op, former[n].count if n in former else None, it.count) for n, it in enumerate(new.operators)
    ]
    rises = sorted((it for it in changes if it.rise > 0 or (with_free and it.before is None)), key=lambda it: -it.rise)
    least = min(_LEAST_SHARE * sum(it.rise for it in rises), rises[0].rise / 2) if rises else 0
    return [it for it in rises if it.before is None or it.rise >= least]


def _align(old: Sequence[OperatorCount], new: Sequence[OperatorCount]) -> dict[int, OperatorCount]:
    """Pairs operators in the order of execution, for the most likeness in all. The result is by the new index.

    `model.matching` needs both graphs, and a golden does not hold its model.
    """
    best = [[0] * (len(new) + 1) for _ in range(len(old) + 1)]
    for i, before in reversed(list(enumerate(old))):
        for j, now in reversed(list(enumerate(new))):
            best[i][j] = max(best[i + 1][j], best[i][j + 1], best[i + 1][j + 1] + _likeness(before, now))
    pairs, i, j = {}, 0, 0
    while i < len(old) and j < len(new):
        likeness = _likeness(old[i], new[j])
        if likeness and best[i][j] == best[i + 1][j + 1] + likeness:
            pairs[j] = old[i]
            i, j = i + 1, j + 1
        elif best[i][j] == best[i + 1][j]:
            i += 1
        else:
            j += 1
    return pairs


def _likeness(old: OperatorCount, new: OperatorCount) -> int:
    """Each sign outweighs all that follow it. Converters number names and tensors anew, so those come late."""
    if old.op != new.op:
        return 0
    signs = (old.weights == new.weights, old.shapes == new.shapes, old.name == new.name, old.output == new.output)
    return 1 + sum(sign << place for place, sign in enumerate(reversed(signs)))

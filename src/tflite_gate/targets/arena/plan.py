"""A memory plan: when each buffer is in use, and where in the arena it lies.

The runtime compares each buffer with all others. The same offsets come here from a segment tree over the steps,
whose nodes hold the address ranges that are taken, merged, so that a buffer meets only its neighbours in time.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right

from tflite_gate.core.findings import Location
from tflite_gate.core.records import Record
from tflite_gate.model.graph import CONTROL_FLOW, OMITTED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tflite_gate.model.graph import Model, Subgraph

    Call = tuple[int, int, int]
    Ranges = list[int]

# What nothing writes counts as made at this step, and what nothing uses ends here too.
BEFORE = 0

UNPLACED = -1
_SHORT_LIFE = 8  # up to this many steps, a list for each step costs less than the tree


class Buffer:
    """A tensor, or else the scratch space of `operator`. It is alive from step `first` through step `last`.

    `size` includes the padding. An `offset` given at the start is fixed; the planner sets the others.
    """

    __slots__ = ("first", "last", "offset", "operator", "size", "subgraph", "tensor")

    def __init__(
        self, subgraph: int, tensor: int | None, operator: int | None, size: int, first: int, last: int, offset: int
    ) -> None:
        self.subgraph = subgraph
        self.tensor = tensor
        self.operator = operator
        self.size = size
        self.first = first
        self.last = last
        self.offset = offset

    def at(self, offset: int) -> Buffer:
        return Buffer(self.subgraph, self.tensor, self.operator, self.size, self.first, self.last, offset)


class ArenaPlan(Record):
    """The head holds `buffers`, which share space over time. The tail holds what stays for good.

    `schedule` gives the subgraph and operator that run at each step, or None between operators.
    `arena_bytes` is the smallest arena that works. It exceeds head plus tail where loading takes more than running.
    `estimated_bytes` is the part of it that is an estimate, and `omissions` names what it leaves out.
    """

    buffers: list[Buffer]
    schedule: list[tuple[int, int] | None]
    head_bytes: int
    tail_bytes: int
    arena_bytes: int
    estimated_bytes: int = 0
    omissions: list[str] = []

    def live_bytes(self, model: Model) -> list[list[int | None]]:
        """Returns the head's bytes in use at each operator of each subgraph, with None for one that never runs."""
        table: list[list[int | None]] = [[None] * len(graph.operators) for graph in model.subgraphs]
        for running, size in zip(self.schedule, self.bytes_by_step(), strict=True):
            if running:
                subgraph, operator = running
                table[subgraph][operator] = max(size, table[subgraph][operator] or 0)
        return table

    def peak(self) -> Location | None:
        """Returns the first operator with the most bytes alive."""
        step = self._busiest([step for step, running in enumerate(self.schedule) if running])
        running = None if step is None else self.schedule[step]
        return Location(running[0], running[1]) if running else None

    def alive(self, subgraph: int | None, operator: int | None) -> list[Buffer]:
        """Returns the buffers in use while an operator runs, largest first. They include those of its callers."""
        step = self._busiest([step for step, running in enumerate(self.schedule) if running == (subgraph, operator)])
        if step is None:
            return []
        return sorted((it for it in self.buffers if it.first <= step <= it.last), key=lambda it: -it.size)

    def _busiest(self, steps: list[int]) -> int | None:
        return steps[0] if len(steps) == 1 else max(steps, key=self.bytes_by_step().__getitem__, default=None)

    def bytes_by_step(self) -> list[int]:
        changes = [0] * (len(self.schedule) + 1)
        for buffer in self.buffers:
            changes[buffer.first] += buffer.size
            changes[buffer.last + 1] -= buffer.size
        total, head = 0, self.head_bytes
        # An offline plan may lay live tensors over one another, so their sum can pass the head.
        return [total if (total := total + change) < head else head for change in changes[:-1]]


class Lifetimes:
    """When tensors are alive. `first` and `last` hold steps by subgraph and tensor, `began` and `ended` by operator."""

    def __init__(self, model: Model) -> None:
        self._graphs = model.subgraphs
        self.schedule: list[tuple[int, int] | None] = [None]
        self.first = [[BEFORE] * len(graph.tensors) for graph in model.subgraphs]
        self.last = [[BEFORE] * len(graph.tensors) for graph in model.subgraphs]
        self.began = [[BEFORE] * len(graph.operators) for graph in model.subgraphs]
        self.ended = [[BEFORE] * len(graph.operators) for graph in model.subgraphs]

    def run_alone(self, graph: Subgraph) -> None:
        """Adds a subgraph to the timeline, without those that it calls."""
        for _ in self._steps(graph):
            pass

    def run_nested(self) -> None:
        """Adds the main subgraph, with each callee inside the operator that calls it.

        Only a subgraph's first and last call decide its tensors' lifetimes. The others are skipped, which keeps the
        time linear however calls nest.
        """
        last_calls = self._last_calls() if len(self._graphs) > 1 else {}
        seen = {0}
        stack = [(self._steps(self._graphs[0]), True)]
        while stack:
            steps, is_last_run = stack[-1]
            for call, callee in steps:
                is_last_call = is_last_run and last_calls.get(callee) == call
                if is_last_call or callee not in seen:
                    seen.add(callee)
                    stack.append((self._steps(self._graphs[callee]), is_last_call))
                    break
            else:
                stack.pop()

    def _last_calls(self) -> dict[int, Call | None]:
        """Finds each subgraph's last call, by walking the graph backwards."""
        found: dict[int, Call | None] = {}
        pending: list[tuple[Call | None, int]] = [(None, 0)]
        while pending:
            call, index = pending.pop()
            if index not in found:
                found[index] = call
                for operator in self._graphs[index].operators:
                    if operator.name in CONTROL_FLOW:
                        pending += [((index, operator.index, n), it) for n, it in enumerate(operator.subgraphs)]
        return found

    def _steps(self, graph: Subgraph) -> Iterator[tuple[Call, int]]:
        """Runs through a subgraph, and yields at each call that it makes."""
        schedule, index = self.schedule, graph.index
        first, last, began, ended = self.first[index], self.last[index], self.began[index], self.ended[index]
        step = len(schedule)
        schedule.append(None)
        for tensor in graph.inputs:
            first[tensor], last[tensor] = first[tensor] or step, step
        for position, operator in enumerate(graph.operators):
            step = len(schedule)
            schedule.append((index, position))
            for tensor in operator.outputs:
                if tensor != OMITTED and not first[tensor]:
                    first[tensor] = step
            began[position] = began[position] or step
            if operator.name in CONTROL_FLOW:
                for n, callee in enumerate(operator.subgraphs):
                    yield (index, position, n), callee
                step = len(schedule) - 1
            ended[position] = step
            for tensor in operator.inputs + operator.outputs:
                if tensor != OMITTED:
                    last[tensor] = step
        for tensor in graph.outputs:
            first[tensor], last[tensor] = first[tensor] or step, step


def place(buffers: list[Buffer], steps: int) -> int:
    """Gives each UNPLACED buffer its offset, and returns the total size. Of equal buffers, the last goes first."""
    fixed = [buffer for buffer in buffers if buffer.offset != UNPLACED]
    free = sorted((buffer for buffer in buffers if buffer.offset == UNPLACED), key=lambda buffer: buffer.size)
    return place_in_order(fixed + free[::-1], steps)


def place_in_order(buffers: list[Buffer], steps: int) -> int:
    """Puts each UNPLACED buffer into the lowest gap that those before it leave, and returns the total size."""
    occupancy, top = _Occupancy(buffers, steps), 0
    for buffer in buffers:
        obstacles, records = occupancy.around(buffer.first, buffer.last)
        if buffer.offset == UNPLACED:
            buffer.offset = _lowest_gap(obstacles, buffer.size)
        start = buffer.offset
        end = start + buffer.size
        for ranges in records:
            if not ranges or start > ranges[-1]:
                ranges += start, end
            else:
                low, high = bisect_left(ranges, start), bisect_right(ranges, end)
                # An odd position is inside a range, whose own bound then stays.
                ranges[low:high] = (start, end)[low & 1 : 2 - (high & 1)]
        if end > top:
            top = end
    return top


def _lowest_gap(obstacles: list[Ranges], size: int) -> int:
    offset, settled = 0, False
    while not settled:
        settled = True
        for ranges in obstacles:
            if ranges and offset < ranges[-1]:
                position = bisect_right(ranges, offset) & ~1
                while position < len(ranges) and ranges[position] < offset + size:
                    offset, settled = ranges[position + 1], False
                    position += 2
    return offset


class _Occupancy:
    """A segment tree. Node 1 spans all steps, node n has children 2n and 2n + 1, and step s is node `leaves + s`."""

    def __init__(self, buffers: list[Buffer], steps: int) -> None:
        self._leaves = 1 << steps.bit_length()
        self._at_step: list[Ranges] = [[] for _ in range(steps)]
        long_lives = [(it.first, it.last) for it in buffers if it.last - it.first >= _SHORT_LIFE]
        self._covers = {life: self._cover(*life) for life in long_lives}
        # Only the inner nodes that some life is made of are kept. Each has the ranges that are taken
        # throughout its span, and those taken by lives that begin or end within it.
        inner = {node for cover in self._covers.values() for node in cover if node < self._leaves}
        self._throughout: dict[int, Ranges] = {node: [] for node in inner}
        self._within: dict[int, Ranges] = {node: [] for node in inner}
        self._above: list[tuple[int, ...]] = [(), ()]
        for parent in range(1, self._leaves if inner else 0):
            self._above += [(*self._above[parent], parent) if parent in inner else self._above[parent]] * 2
        # Lives that share a step, such as skip connections, are spread over many nodes. One more list
        # holds those at the most crowded step in one piece, so a search leaps over them all.
        self._crowded_step = _most_crowded(long_lives)
        self._crowd: Ranges = []

    def around(self, first: int, last: int) -> tuple[list[Ranges], list[Ranges]]:
        """Returns the ranges that a buffer with this lifetime must avoid, and those in which to record it."""
        if not self._covers:
            ranges = self._at_step[first : last + 1]
            return ranges, ranges
        leaves, throughout, within = self._leaves, self._throughout, self._within
        obstacles = [self._crowd] if first <= self._crowded_step <= last else []
        spanned: list[Ranges] = []
        above: set[int] = set()
        for node in self._covers.get((first, last)) or range(leaves + first, leaves + last + 1):
            above.update(self._above[node])
            if node >= leaves:
                obstacles.append(self._at_step[node - leaves])
            else:
                obstacles.append(within[node])
                spanned.append(throughout[node])
        records = obstacles + spanned + [within[node] for node in above]
        return obstacles + [throughout[node] for node in above], records

    def _cover(self, first: int, last: int) -> list[int]:
        """Returns the fewest nodes that make up a span of steps."""
        nodes = []
        low, high = self._leaves + first, self._leaves + last + 1
        while low < high:
            if low & 1:
                nodes.append(low)
            if high & 1:
                nodes.append(high - 1)
            low, high = (low + 1) // 2, high // 2
        return nodes


def _most_crowded(lives: list[tuple[int, int]]) -> int:
    firsts, lasts = sorted(life[0] for life in lives), sorted(life[1] for life in lives)
    return max(firsts, key=lambda step: bisect_right(firsts, step) - bisect_left(lasts, step), default=0)

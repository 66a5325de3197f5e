"""TFLite Micro's `AllocateTensors`, replayed on sizes alone.

The arena's head holds activations and scratch buffers. The largest goes first, at the lowest offset that is free for
its whole life, unless an offline plan places it. The tail holds the interpreter's records, the kernels' data and the
variables. Loading also borrows room for the planner's tables, which for a small model is more than the head.

This assumes the plain MicroAllocator, and enums of 4 bytes: with -fshort-enums the tail is a little smaller.
"""

from __future__ import annotations

from struct import pack, unpack_from

from tflite_gate.core.units import aligned
from tflite_gate.model.graph import OMITTED
from tflite_gate.model.ports import resource_names
from tflite_gate.targets.arena import allocator, reference
from tflite_gate.targets.arena.allocator import Requests, Tail, tensor_bytes
from tflite_gate.targets.arena.plan import UNPLACED, ArenaPlan, Buffer, Lifetimes, place
from tflite_gate.targets.operators import MICRO_BUILTINS, MICRO_CUSTOMS, micro_release_of
from tflite_gate.targets.target import BUFFER_ALIGNMENT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from tflite_gate.model.graph import Model, Operator, Subgraph
    from tflite_gate.targets.arena.allocator import Scratch
    from tflite_gate.targets.target import Target

# A kernel has each operand described to it once, and these positions a second time. -1 is the output.
_DESCRIBED_AGAIN = {
    "CONCATENATION": (0,), "CONV_2D": (0, 1, -1), "DEPTHWISE_CONV_2D": (0, 1, -1), "MEAN": (0, 1, -1),
    "REDUCE_ALL": (0, 1), "REDUCE_MAX": (0, 1, -1), "REDUCE_MIN": (0, 1, -1), "SUM": (0, 1, -1), "TANH": (0,),
    "TRANSPOSE_CONV": (1, 2, -1),
}  # fmt: skip

OFFLINE_PLAN_NAME = "OfflineMemoryAllocation"
_HEADER = 12  # a version, a subgraph and the number of offsets
_PLANS_SINCE = "2020-06-12"  # tensorflow/tensorflow#38121
_PLANS_OF_SUBGRAPHS_SINCE = "2023-03-29"  # tensorflow/tflite-micro#1195


class MicroPlanner:
    """Plans one model for several builds of the runtime, and shares the common work between them."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._lives = Lifetimes(model)
        self._lives.run_nested()
        self._loading = _LoadingCost(model)
        self._heads: dict[tuple[tuple[Scratch, ...], bool], tuple[list[Buffer], int]] = {}
        self._kernels = reference.KERNELS
        self._faults: list[str] = []
        if any(code.is_custom for code in model.operator_codes):
            self._kernels = self._kernels | reference.CUSTOM_KERNELS
        self._find_handles()
        self._find_tensors()

    def plan_for_wheel(self) -> ArenaPlan:
        return self._plan(8, "reference", None)

    def plan_for(self, target: Target) -> ArenaPlan:
        release = micro_release_of(target)
        return self._plan(target.pointer_bytes, target.kernels, target.simd, release.last if release else None)

    def _plan(self, pointer: int, library: str, simd: str | None, date: str | None = None) -> ArenaPlan:
        data, kernels = allocator.KERNEL_DATA, self._kernels
        if library == "cmsis-nn":
            from tflite_gate.targets.arena import cmsis_nn

            data, kernels = data | cmsis_nn.KERNEL_DATA, kernels | cmsis_nn.KERNELS
        elif library == "esp-nn":
            from tflite_gate.targets.arena import esp_nn

            data, kernels = data | esp_nn.KERNEL_DATA, kernels | esp_nn.kernels(simd, date)
        model, tail = self._model, Tail(pointer)
        tail.add_interpreter(len(resource_names(model)))
        tail.add_graphs(model)
        tail.add_kernel_data(model, data)
        requests = Requests(pointer, simd, tail)
        malformed = requests.collect(model, kernels)
        tail.add_scratch_handles(len(requests.scratches))
        for size in self._variables:
            tail.add(size)
        reads_plan = date is None or date >= _PLANS_SINCE
        buffers, head = self._head(requests.scratches, reads_plan)
        to_plan = tail.size + self._loading.planner_bytes(requests, len(buffers))
        tail.add_ports(model.subgraphs[0])
        arena = self._loading.smallest_arena(requests, max(to_plan, head + tail.size))

        estimated = requests.kept_estimate
        if requests.exact_scratches != requests.scratches:
            _, exact_head = self._head(requests.exact_scratches, reads_plan)
            estimated += max(0, arena - self._loading.smallest_arena(requests, max(to_plan, exact_head + tail.size)))
        left_out = omissions(model) + self._faults + [f"what a malformed {it} needs" for it in malformed]
        return ArenaPlan(buffers, self._lives.schedule, head, tail.size, arena, estimated, left_out)

    def _head(self, scratches: list[Scratch], reads_plan: bool) -> tuple[list[Buffer], int]:
        key = tuple(scratches), reads_plan
        if key not in self._heads:
            began, ended = self._lives.began, self._lives.ended
            buffers = [Buffer(*fields) for fields in self._tensors] + [
                Buffer(graph, None, operator, size, began[graph][operator], ended[graph][operator], UNPLACED)
                for graph, operator, size in scratches
            ]
            if not reads_plan:
                buffers = [it.at(UNPLACED) for it in buffers]
            self._heads[key] = buffers, place(buffers, len(self._lives.schedule))
        return self._heads[key]

    def _find_handles(self) -> None:
        self._handles: set[tuple[int, int]] = set()
        if any(code.name == "VAR_HANDLE" for code in self._model.operator_codes):
            for graph, operator in self._model.operators():
                if operator.name == "VAR_HANDLE":
                    self._handles.update((graph.index, index) for index in operator.outputs[:1])

    def _find_tensors(self) -> None:
        """Sorts the tensors into those of the head and the variables of the tail. The rest take no space."""
        try:
            offsets = iter(offline_offsets(self._model) or ())
        except ValueError:
            offsets = iter(())
            self._faults.append("the offline plan, which does not suit the model")
        # The runtime does not see data that is stored after the flatbuffer, and makes room for it.
        unseen = self._model.outside_buffers
        self._tensors: list[tuple[int, int, None, int, int, int, int]] = []
        self._variables: list[int] = []
        for graph in self._model.subgraphs:
            first, last = self._lives.first[graph.index], self._lives.last[graph.index]
            for index, tensor in enumerate(graph.tensors):
                offset = next(offsets, UNPLACED)
                if tensor.data and not tensor.is_variable and tensor.buffer not in unseen:
                    continue
                size = tensor_bytes(tensor)
                if tensor.is_variable and offset < 0:
                    self._variables.append(size)
                elif size and (graph.index, index) not in self._handles:
                    size = aligned(size, BUFFER_ALIGNMENT)
                    life = first[index], last[index]
                    self._tensors.append((graph.index, index, None, size, *life, max(offset, UNPLACED)))


class _LoadingCost:
    """The temporary memory that AllocateTensors needs, which can exceed what the model needs to run."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._tensors = sum(len(graph.tensors) for graph in model.subgraphs)
        operands = [len(it.inputs) + len(it.outputs) for graph in model.subgraphs for it in graph.operators]
        scales = [len(it.quantization.scales) for graph in model.subgraphs for it in graph.tensors if it.quantization]
        self._most_described = max(operands, default=0) + max(map(len, _DESCRIBED_AGAIN.values()))
        self._most_channels = max(scales, default=0)

    def planner_bytes(self, requests: Requests, buffers: int) -> int:
        """Returns the size of the memory planner's own tables."""
        scratches = len(requests.scratches)
        tables = _request_bytes(requests, scratches) + requests.pointer * len(self._model.subgraphs)
        tables += requests.sizeof(allocator.LIFETIME) * (self._tensors + scratches)
        return aligned(tables, BUFFER_ALIGNMENT) + aligned(allocator.PLANNER_ENTRY * buffers, BUFFER_ALIGNMENT)

    def smallest_arena(self, requests: Requests, at_least: int) -> int:
        """Returns the smallest arena in which Prepare succeeds."""
        tail, scratches = requests.marks[-1] if requests.marks else (0, 0)
        descriptions = self._most_described * _description_bytes(requests, self._most_channels)
        # Most models are far above this bound, and need no look at each operator.
        if tail + _request_bytes(requests, scratches) + descriptions > at_least:
            for (graph, operator), (tail, scratches) in zip(self._model.operators(), requests.marks, strict=True):
                need = tail + _request_bytes(requests, scratches) + _operand_bytes(requests, graph, operator)
                at_least = max(at_least, need)
        return aligned(at_least, BUFFER_ALIGNMENT)


def _request_bytes(requests: Requests, scratches: int) -> int:
    return requests.sizeof(allocator.SCRATCH_REQUEST) * (scratches + allocator.SPARE_SCRATCH_REQUESTS)


def _operand_bytes(requests: Requests, graph: Subgraph, operator: Operator) -> int:
    operands = operator.inputs + operator.outputs
    again = [operands[at] for at in _DESCRIBED_AGAIN.get(operator.name, ()) if max(at, 0) < len(operands)]
    quantizations = [graph.tensors[index].quantization for index in (*operands, *again) if index != OMITTED]
    return sum(_description_bytes(requests, len(it.scales) if it else 0) for it in quantizations)


def _description_bytes(requests: Requests, channels: int) -> int:
    quantization = requests.sizeof(allocator.QUANTIZATION) + aligned(4 + 4 * channels, requests.pointer)
    return requests.sizeof(allocator.TENSOR) + (quantization if channels else 0)


def offline_offsets(model: Model) -> tuple[int, ...] | None:
    """Returns the stored plan's offset for each tensor, with -1 where the runtime chooses, or None with no plan.

    Raises ValueError for a plan that does not suit the model.
    """
    stored = model.metadata.get(OFFLINE_PLAN_NAME)
    if stored is None:
        return None
    tensors = sum(len(graph.tensors) for graph in model.subgraphs)
    if len(stored) >= _HEADER and (planned := unpack_from("<I", stored, _HEADER - 4)[0]) != tensors:
        raise ValueError(f"is for {planned:,} tensors, and the model has {tensors:,}")
    if len(stored) < _HEADER + 4 * tensors:
        raise ValueError(f"is {len(stored):,} bytes long, where {tensors:,} tensors need {_HEADER + 4 * tensors:,}")
    return unpack_from(f"<{tensors}i", stored, _HEADER)


def reads_plans(target: Target) -> bool:
    release = micro_release_of(target)
    return target.runtime.has_fixed_arena and (release is None or release.last >= _PLANS_SINCE)


def misreads_plan(model: Model, target: Target) -> bool:
    """Tells whether the target may refuse a plan of several subgraphs, or give each the offsets of the first."""
    release = micro_release_of(target)
    is_older = release is not None and release.first < _PLANS_OF_SUBGRAPHS_SINCE
    return len(model.subgraphs) > 1 and is_older and reads_plans(target)


def offline_plan(offsets: Sequence[int]) -> bytes:
    """Returns the metadata that `offline_offsets` reads."""
    return pack(f"<3I{len(offsets)}i", 1, 0, len(offsets), *offsets)


def omissions(model: Model) -> list[str]:
    """Lists what the plan cannot count. Each item completes the sentence "the figure leaves out ..."."""
    foreign = {
        code.name
        for code in model.operator_codes
        if code.name not in (MICRO_CUSTOMS if code.is_custom else MICRO_BUILTINS) and code.name != "ethos-u"
    }
    if foreign:
        foreign &= {operator.name for _, operator in model.operators()}
    found = [f"what a kernel for {', '.join(sorted(foreign))} would allocate"] if foreign else []
    if "COMPRESSION_METADATA" in model.metadata:
        found.append("the space in which compressed weights are unpacked")
    return found

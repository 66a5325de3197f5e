"""The time of one run on a microcontroller: a bound that no kernel can beat, and an estimated range.

The bound is the MACs outside the padding, at the peak rate of every core that the kernels can use. The range starts
from instructions for each MAC and each output, fitted to TFLite Micro's counts under QEMU. The cycles for each
instruction were then chosen to cover published times: MLPerf Tiny's, ESP-NN's README's and pico-tflmicro's benchmark's.
The high end allows for kernels that are built with assertions. docs/memory.md says how often the range held.
"""

from __future__ import annotations

from tflite_gate.core.records import Record
from tflite_gate.core.units import format_clock, milliseconds
from tflite_gate.model.arithmetic import arithmetic, macs, padding_share
from tflite_gate.model.graph import describe
from tflite_gate.targets.npus import NPUS
from tflite_gate.targets.target import CORES
from tflite_gate.targets.workload import Workload, heaviest_run, lightest_run

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.model.graph import Model, Operator, Subgraph
    from tflite_gate.targets.target import Target
    from tflite_gate.targets.workload import Cost


class Latency(Record):
    """Milliseconds for one run. `processor` names the core and its clock."""

    processor: str
    best_case_ms: float
    low_ms: float
    high_ms: float

    @property
    def span(self) -> str:
        """The range, to the two digits that it deserves."""
        return " to ".join(milliseconds(float(f"{ms:.2g}")) for ms in (self.low_ms, self.high_ms))


class Rate(Record):
    """A kernel's instructions for each MAC and each output. Assertions, if built in, multiply them by `checked`."""

    per_mac: float
    per_output: float
    checked: float = 1


# The most MACs that one core starts in a cycle, on 8-bit, 16-bit and float operands.
_PEAKS = {
    None: (1, 1, 1),
    "dsp": (2, 2, 1),  # SMLAD; the M7 issues two instructions at once, but has one multiplier
    "mve": (8, 4, 2),  # half of a 128-bit vector, on the M55 and the M85 alike
    "esp32-s3": (16, 8, 1),
    "esp32-p4": (16, 8, 1),
}
_SOFT_FLOAT_PEAK = 1 / 8  # two calls, each of which must at least branch, test both operands and return

# A convolution, a depthwise one, a transposed one, and a matrix product.
_CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV")
_RATES = {
    "vector": (Rate(0.22, 15), Rate(2.6, 5), Rate(3, 15), Rate(0.4, 14)),
    "dsp": (Rate(1.9, 45), Rate(4.6, 42), Rate(6, 45), Rate(1.9, 53)),
    "scalar": (Rate(5, 100), Rate(10, 100), Rate(12, 100), Rate(5, 100)),
    "reference": (Rate(7, 155, checked=6), Rate(25, 150, checked=2.7), Rate(20, 150, checked=5), Rate(7, 65)),
    "float": (Rate(5.5, 110, checked=2), Rate(12, 160, checked=1.3), Rate(12, 30, checked=2), Rate(4.5, 30)),
    "soft float": (Rate(130, 500), Rate(170, 500), Rate(170, 500), Rate(130, 200)),
}
_ESP_NN = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
_WIDE_OPERANDS = 1.7  # how much longer CMSIS-NN takes over 16-bit activations
_RECURRENT_OUTPUT = {"UNIDIRECTIONAL_SEQUENCE_LSTM": 600, "SVDF": 150}  # their gates and their state

# Other operators' instructions for each element of their largest tensor, on integers and on floats.
_PER_ELEMENT = {
    name: costs
    for names, costs in {
        "EXPAND_DIMS RESHAPE SQUEEZE": (1, 2),
        "SHAPE VAR_HANDLE": (0, 0),
        "AVERAGE_POOL_2D MAX_POOL_2D": (12, 22),
        "DEQUANTIZE QUANTIZE": (40, 40),
        "ADD HARD_SWISH LEAKY_RELU MUL PRELU RESIZE_BILINEAR SQUARED_DIFFERENCE SUB": (60, 14),
        "MEAN REDUCE_MAX REDUCE_MIN SUM": (120, 80),
        "COS ELU EXP LOG LOGISTIC LOG_SOFTMAX SIN SOFTMAX TANH": (380, 80),
    }.items()
    for name in names.split()
}
_PER_COPIED_ELEMENT = 10
_PER_OPERATOR = 300
_SOFT_FLOAT_ELEMENT = 10  # how much longer these take over floats without an FPU

# The fewest and the most cycles for each of those instructions. They also allow for the rates' own errors.
_CYCLES = {
    "cortex-m0+": (1.1, 5),  # it has no 64-bit product for requantizing
    "cortex-m7": (0.6, 2.5),
    "cortex-m55": (0.8, 3),
    "cortex-m85": (0.6, 2.5),
    "esp32-s3": (1, 6),
    "esp32-p4": (1, 6),
}
_USUAL_CYCLES = (1, 3.2)

_COMPILED = ("ethos-u", "edgetpu-custom-op")


def why_no_estimate(target: Target) -> str | None:
    """Returns the reason why nothing can be said of a model's time on a target, if there is one."""
    if missing := [f"`{key}`" for key in ("core", "clock") if not getattr(target, key)]:
        return f"{target.name} has no {' or '.join(missing)}; name a board, or give a target of your own both keys"
    return None


def estimate_latency(model: Model, target: Target) -> tuple[Latency, Workload]:
    """Returns a run's time, and its cycles by operator at the high end. The target must have a core and a clock."""
    assert target.core
    assert target.clock
    core, cycles_in_a_ms = _Core(target, target.core), target.clock / 1000
    for_npu = _for_the_npu(model, target)

    def on_the_core(cost: Cost) -> Cost:
        return lambda graph, operator: 0 if operator in for_npu else cost(graph, operator)

    best_case, low = (lightest_run(model, target.runtime, on_the_core(cost)) for cost in (core.best_case, core.low))
    high = heaviest_run(model, target.runtime, on_the_core(core.high))
    high = high.replace(uncounted=for_npu | high.uncounted)
    cycles = (best_case.total, max(low.total, best_case.total), high.total)
    best_case_ms, low_ms, high_ms = (it / cycles_in_a_ms for it in cycles)
    return Latency(f"the {target.core} core at {format_clock(target.clock)}", best_case_ms, low_ms, high_ms), high


def _for_the_npu(model: Model, target: Target) -> dict[Operator, str]:
    """Names the operators that the NPU's compiler would take from the core, since the build may still run it."""
    npu = NPUS.get(target.accelerator or "")
    if npu is None or any(operator.name in _COMPILED for _, operator in model.operators()):
        return {}
    return {
        operator: f"{describe(graph, operator)} goes to the NPU once {npu.compiler} has compiled it"
        for graph, operator in model.operators()
        if not npu.objection(graph, operator)
    }


class _Core:
    """Gives the cycles that one operator takes."""

    def __init__(self, target: Target, name: str) -> None:
        self._target = target
        # The best case has the core's vector instructions even where the kernels do not use them.
        self._peaks = _PEAKS[target.simd or CORES[name]["simd"]]
        self._fewest, self._most = _CYCLES.get(name, _USUAL_CYCLES)

    def best_case(self, graph: Subgraph, operator: Operator) -> float:
        narrow, wide, floats = self._peaks
        peaks = {"16x8": wide, "float32": floats if self._target.has_fpu else _SOFT_FLOAT_PEAK}
        return _needed_macs(graph, operator) / peaks.get(arithmetic(graph, operator) or "", narrow) / self._target.cores

    def low(self, graph: Subgraph, operator: Operator) -> float:
        return self._instructions(graph, operator, is_checked=False) * self._fewest

    def high(self, graph: Subgraph, operator: Operator) -> float:
        return self._instructions(graph, operator, is_checked=True) * self._most

    def _instructions(self, graph: Subgraph, operator: Operator, is_checked: bool) -> float:
        mode = arithmetic(graph, operator)
        if not (needed := _needed_macs(graph, operator)):
            return _PER_OPERATOR + self._elementwise(graph, operator, mode == "float32")
        kernels = self._kernels(operator, mode)
        rate = _RATES[kernels][_CONVOLUTIONS.index(operator.name) if operator.name in _CONVOLUTIONS else -1]
        outputs = sum(graph.tensors[index].elements for index in operator.outputs)
        per_output = max(rate.per_output, _RECURRENT_OUTPUT.get(operator.name, 0))
        instructions = needed * rate.per_mac + outputs * per_output
        instructions *= _WIDE_OPERANDS if mode == "16x8" and kernels != "reference" else 1
        return _PER_OPERATOR + instructions * (rate.checked if is_checked else 1)

    def _kernels(self, operator: Operator, mode: str | None) -> str:
        """Names the row of `_RATES` for the code that the target's library runs."""
        target = self._target
        if mode == "float32":
            return "float" if target.has_fpu else "soft float"
        if target.kernels == "cmsis-nn":
            is_optimized = mode == "int8" or operator.name in ("CONV_2D", "FULLY_CONNECTED")
        else:
            is_optimized = target.kernels == "esp-nn" and mode == "int8" and operator.name in _ESP_NN
        if not is_optimized:
            return "reference"
        return "scalar" if target.simd is None else "dsp" if target.simd == "dsp" else "vector"

    def _elementwise(self, graph: Subgraph, operator: Operator, is_float: bool) -> float:
        tensors = (graph.tensors[index] for index in operator.inputs + operator.outputs if index >= 0)
        elements = max((tensor.elements for tensor in tensors if not tensor.is_constant), default=0)
        if operator.name not in _PER_ELEMENT:
            return elements * _PER_COPIED_ELEMENT
        on_integers, on_floats = _PER_ELEMENT[operator.name]
        if is_float:
            return elements * on_floats * (1 if self._target.has_fpu else _SOFT_FLOAT_ELEMENT)
        return elements * on_integers


def _needed_macs(graph: Subgraph, operator: Operator) -> float:
    return (macs(graph, operator) or 0) * (1 - padding_share(graph, operator))

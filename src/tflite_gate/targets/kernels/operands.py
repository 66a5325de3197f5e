"""Conditions on the number of operands, and on which are constant."""

from __future__ import annotations

from tflite_gate.core.units import count
from tflite_gate.targets.kernels.node import REWRITTEN, Breach

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.targets.kernels.node import Node

MOST_CONCATENATED = 10
_PLAIN_LSTM = "Use a plain LSTM layer, or unroll it (`unroll=True`) so that it becomes ordinary operators."
_LSTM_FEATURES = {
    "cell_to_forget": "peephole weights",
    "projection": "a projection",
    "forget_norm": "layer normalization",
}


def _needs(name: str) -> Breach:
    return Breach(f"has no {name}, but needs one", "Give it a bias of zeros." if name == "bias" else REWRITTEN)


def left_off(node: Node, *names: str) -> Breach | None:
    for name in names:
        if len(node.operator.inputs) == node.layout.slots[name].position:
            return _needs(name)
    return None


def omitted(node: Node, *names: str) -> Breach | None:
    for name in names:
        position = node.layout.slots[name].position
        if node.operator.inputs[position : position + 1] == (-1,):
            return _needs(name)
    return None


def narrow_bias(node: Node) -> Breach | None:
    bias = node.get("bias")
    if bias and bias.type == "int32" and node.input.type == "int16":
        fix = "Convert with int64 biases: unset `_experimental_full_integer_quantization_bias_type`."
        return Breach("has an int32 bias with int16 activations, but needs int64", fix, bias)
    return None


def surplus(node: Node) -> Breach | None:
    given, most = len(node.operator.inputs), len(node.layout.inputs)
    return Breach(f"has {count(given, 'input')}, but takes {most}", REWRITTEN) if given > most else None


def many_inputs(node: Node) -> Breach | None:
    if (given := len(node.operator.inputs)) <= MOST_CONCATENATED:
        return None
    fix = f"Concatenate in stages, {MOST_CONCATENATED} tensors or fewer at a time."
    return Breach(f"has {given} inputs, but takes at most {MOST_CONCATENATED}", fix)


def non_constant(node: Node, *names: str) -> Breach | None:
    for name, tensor in node.named(names):
        if not tensor.is_constant:
            fix = "Convert with a fixed shape for every input, such as `batch_size=1`, so that it can be folded."
            return Breach(f"takes its {name} from {tensor}, which is computed, but needs a constant", fix, tensor)
    return None


def mixed_types(node: Node, *names: str) -> Breach | None:
    layout = node.layout
    for name, tensor in node.named(names):
        leader = layout.leaders[layout.slots[name].role]
        if tensor.type != (wanted := node.at(leader).type):
            problem = f"has {name} of type {tensor.type} and {leader.name} of type {wanted}, but needs them equal"
            return Breach(problem, "Put a QUANTIZE, DEQUANTIZE or CAST between them.", tensor)
    return None


def stateless(node: Node) -> Breach | None:
    for name in ("state", "output_state", "cell_state"):
        if (tensor := node.get(name)) and not tensor.is_variable:
            return Breach(f"keeps its {name} in {tensor}, which is not marked as a variable", REWRITTEN, tensor)
    return None


def subgraph_signature(node: Node, *sides: str) -> Breach | None:
    operator = node.operator
    passed = len(operator.inputs) - (operator.name in ("IF", "STABLEHLO_CASE"))
    for index in operator.subgraphs:
        called = node.model.subgraphs[index]
        returned = 1 if index == node.options.get("cond_subgraph_index") else len(operator.outputs)
        for side, given, wanted in (("inputs", passed, called.inputs), ("outputs", returned, called.outputs)):
            if side in sides and given != len(wanted):
                return Breach(f"has {given} {side} for subgraph {index}, which has {len(wanted)}", REWRITTEN)
    return None


def lstm_without_input_gate(node: Node) -> Breach | None:
    return None if node.get("input_to_input") else Breach("has no input gate (CIFG), but needs one", _PLAIN_LSTM)


def lstm_uses(node: Node, *names: str) -> Breach | None:
    for name, tensor in node.named(names):
        return Breach(f"has {_LSTM_FEATURES[name]}, but takes none", _PLAIN_LSTM, tensor)
    return None


def sparse(node: Node) -> Breach | None:
    weights = node["weights"]
    # Kernels take only some block formats in each type, and the probe tries the one without blocks.
    if weights.sparsity and not (node.is_litert and weights.sparsity.block_map):
        return Breach(
            "has sparse weights, but takes dense ones", "Convert without `Optimize.EXPERIMENTAL_SPARSITY`.", weights
        )
    return None


def blockwise(node: Node) -> Breach | None:
    weights = node["weights"]
    if weights.quantization and weights.quantization.blocks:
        fix = "Quantize the weights per channel, or move to a LiteRT release that has blockwise kernels."
        return Breach("has weights quantized in blocks, but takes none", fix, weights)
    return None


def narrow_svdf(node: Node) -> Breach | None:
    fix = "Quantize the time weights and the state to int16; only TFLite Micro has the int8 form."
    return Breach(
        "has int8 time weights, but needs int16, and may crash as it overruns its state", fix, node["time_weights"]
    )

"""The version of an operator that its types and options need.

The facts are those of the converter's `op_version.cc`, in LiteRT f6745779. The converter takes the first cause that it
finds, and so sometimes states too little. Here an operator needs the highest version whose cause it has.
"""

from __future__ import annotations

from tflite_gate.targets.operators import lacks_version
from tflite_gate.targets.registrations import LOWEST

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.model.graph import Operator, OperatorCode, Subgraph, Tensor
    from tflite_gate.targets.target import Target

# What each version is for. Spaces part alternatives, and `+` joins traits that must come together. A trait is the
# type of the first input, that of another operand as in `1:int4` or `out:int16`, an option that is set, or a word of
# `_derived_traits`.
_CAUSES_BY_FAMILY = {
    "ABS": {2: "int8 uint8", 3: "int16", 4: "int16+unquantized", 5: "int32"},
    "ADD": {2: "int8", 3: "int16+any_scale", 4: "int64", 5: "int16+unquantized", 6: "float16"},
    "ARG_MAX ARG_MIN": {2: "int8", 3: "bool"},
    "AVERAGE_POOL_2D GREATER_EQUAL LESS LOGISTIC MAX_POOL_2D MEAN MIRROR_PAD REDUCE_MAX REDUCE_MIN RELU6 RSQRT TANH": {
        2: "int8", 3: "int16",
    },
    "BATCH_MATMUL": {2: "int8", 3: "int16", 4: "hybrid+asymmetric_quantize_inputs"},
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND": {2: "int8", 3: "no_image", 4: "int16"},
    "BIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN RNN UNIDIRECTIONAL_SEQUENCE_RNN": {
        2: "hybrid", 3: "hybrid+asymmetric_quantize_inputs",
    },
    "BROADCAST_TO": {3: "int8 int16", 4: "float8"},
    "CAST": {
        2: "uint32 out:uint32", 3: "int8 out:int8", 4: "uint16 out:uint16",
        5: "float16 float64 out:float16 out:float64", 6: "int4", 7: "bfloat16 out:bfloat16",
        8: "int2 uint4 out:int2 out:uint4", 9: "float8 out:float8",
    },
    "CONCATENATION": {2: "int8", 3: "int16", 4: "uint32", 5: "int4", 6: "float16", 7: "float8"},
    "CONV_2D": {
        2: "hybrid", 3: "int8", 4: "int16", 5: "hybrid+per_channel", 6: "grouped", 7: "int8+1:int4",
        8: "int16+quantized_bias_type",
    },
    "COS SIN": {2: "float16"},
    "DEPTHWISE_CONV_2D": {2: "dilated", 3: "int8", 4: "hybrid", 5: "int16", 6: "hybrid+per_channel", 7: "int8+1:int4"},
    "DEPTH_TO_SPACE GREATER L2_NORMALIZATION LESS_EQUAL LOG_SOFTMAX SPACE_TO_DEPTH SQUARED_DIFFERENCE SUM": {2: "int8"},
    "DEQUANTIZE": {2: "int8", 3: "int16 float16", 5: "per_channel", 6: "int4", 7: "int2", 8: "uint4", 9: "float8"},
    "DIV": {2: "broadcast+rank>4"},
    "DYNAMIC_UPDATE_SLICE": {2: "2:int64", 3: "float16", 4: "int16", 5: "int4", 6: "bfloat16"},
    "EMBEDDING_LOOKUP": {4: "1:int4 per_channel", 5: "1:int2"},
    "EQUAL": {2: "int8", 3: "string", 5: "int16"},
    "EXP LOG REDUCE_PROD SQRT": {2: "int8 int16"},
    "FAKE_QUANT": {2: "narrow_range"},
    "FILL": {2: "1:bool 1:string", 3: "1:int8 1:int16", 4: "1:float16", 5: "1:float8"},
    "FLOOR_DIV": {2: "float32", 3: "int8 int16"},
    "FLOOR_MOD": {2: "int8 int16"},
    "FULLY_CONNECTED": {
        2: "weights_format", 3: "hybrid", 4: "int8", 5: "keep_num_dims", 6: "two_inputs", 7: "int16", 8: "sparse",
        9: "hybrid+asymmetric_quantize_inputs", 10: "int8+1:int4", 11: "int16+quantized_bias_type",
        12: "hybrid+per_channel", 13: "int16+1:int4", 14: "1:int2",
    },
    "GATHER": {2: "int8", 3: "bool", 4: "int16", 5: "batch_dims", 6: "1:int16", 7: "int4", 8: "float8"},
    "GATHER_ND": {2: "string", 3: "int16", 4: "1:int16", 5: "bool", 6: "float8"},
    "GELU": {2: "int8 uint8", 3: "float16"},
    "LEAKY_RELU": {2: "int16"},
    "LSTM": {2: "kernel_type", 3: "hybrid", 4: "hybrid+asymmetric_quantize_inputs", 5: "int16"},
    "MAXIMUM MINIMUM": {2: "int8", 3: "broadcast+rank>4", 4: "int16"},
    "MUL": {
        2: "int8", 3: "enlarging", 4: "int16", 5: "int64", 6: "complex64", 7: "int16+unquantized uint32", 8: "float16",
    },
    "NOT_EQUAL": {2: "int8", 3: "string", 4: "int16"},
    "PACK": {2: "int8", 3: "int16", 4: "uint32", 5: "float8"},
    "PAD PADV2": {2: "int8", 3: "int16", 4: "rank>4", 5: "bool", 6: "float8"},
    "QUANTIZE": {2: "out:int16", 3: "per_channel", 4: "int4 out:int4", 5: "uint4 out:uint4"},
    "RANGE": {2: "int64"},
    "RELU": {2: "int8 uint8", 3: "int16"},
    "RESIZE_BILINEAR": {2: "int8", 3: "half_pixel_centers", 4: "int16"},
    "RESIZE_NEAREST_NEIGHBOR": {2: "int8", 3: "half_pixel_centers align_corners", 4: "int16"},
    "REVERSE_V2": {2: "bool", 3: "int8", 4: "float8"},
    # The converter asks for the type of the condition, so it never states the versions that are for the values' types.
    "SELECT": {2: "1:int8", 3: "rank>4", 4: "1:uint32"},
    "SELECT_V2": {2: "1:uint32"},
    "SIGN": {2: "int32"},
    "SLICE": {2: "int8", 3: "string", 4: "int16", 5: "rank>4", 6: "uint32", 7: "int4", 8: "float16"},
    "SOFTMAX": {2: "int8", 3: "int16", 4: "float16"},
    "SPARSE_TO_DENSE": {2: "2:int64", 3: "2:int8 2:uint8"},
    "SPLIT": {2: "1:int8", 3: "1:int32", 4: "1:int16", 5: "1:float8"},
    "SPLIT_V": {2: "int8", 3: "float8"},
    "SQUEEZE": {2: "string"},
    "STRIDED_SLICE": {
        2: "int8", 3: "bool", 4: "rank>4", 5: "string", 6: "ellipsis_mask new_axis_mask", 7: "uint32", 8: "offset",
    },
    "SUB": {2: "int8", 3: "broadcast+rank>4", 4: "int64", 5: "int16+any_scale"},
    "SVDF": {2: "hybrid", 3: "int8", 4: "hybrid+asymmetric_quantize_inputs"},
    "TILE": {2: "string", 3: "int8"},
    "TOPK_V2": {2: "int8", 3: "int16 1:int16 out:int16"},
    "TRANSPOSE": {
        2: "int8", 3: "bool", 4: "rank>4", 5: "int16", 6: "rank>5", 7: "int4", 8: "rank>6 bfloat16", 9: "float16",
    },
    "TRANSPOSE_CONV": {2: "1:int8", 3: "3:any", 4: "fused_activation_function", 5: "2:int16+quantized_bias_type"},
    "UNIDIRECTIONAL_SEQUENCE_LSTM": {
        2: "hybrid", 3: "hybrid+asymmetric_quantize_inputs", 4: "diagonal_recurrent_tensors", 5: "int16",
    },
    "UNPACK": {2: "int8 uint8", 3: "bool", 4: "int16", 5: "float16 bfloat16", 6: "float8"},
    "WHERE": {2: "float32 int8 uint8 int32 uint32 int64"},
}  # fmt: skip
_CAUSES = {name: causes for family, causes in _CAUSES_BY_FAMILY.items() for name in family.split()}
_COMMON_TYPES = frozenset(("bool", "float32", "int8", "int16", "int32", "int64", "uint8"))


def traits_of(code: OperatorCode) -> list[str]:
    """Returns the traits that this version of the operator is for."""
    return _CAUSES.get(code.name, {}).get(code.version, "").replace("+", " ").split()


def least_version(graph: Subgraph, operator: Operator, *without: str) -> int | None:
    """Returns the version that the operator needs, or would need `without` some of its traits.

    Returns None if that is not known: for an operator that has no versions, or a rare type that no cause names.
    """
    code = operator.code
    operands = [graph.tensors[index] for index in operator.inputs + operator.outputs if index >= 0]
    if code.is_custom or code.name not in _CAUSES or not (graph.input(operator, 0) and operator.outputs):
        return None
    if operator.options.get("quant_spec") or any(it.quantization and it.quantization.blocks for it in operands):
        return None
    traits = _traits(graph, operator, operands) - {*without}
    causes = ((version, it.split("+")) for version, listed in _CAUSES[code.name].items() for it in listed.split())
    met = [(version, cause) for version, cause in causes if traits.issuperset(cause)]
    explained = {trait.rpartition(":")[2] for _, cause in met for trait in cause}
    if not {_type(it) for it in operands} <= _COMMON_TYPES | explained:
        return None
    return max((version for version, _ in met), default=LOWEST.get(code.name, 1))


def version_on(target: Target, graph: Subgraph, operator: Operator, *without: str) -> int | None:
    """Returns the operator's least version if the target has that one."""
    version = least_version(graph, operator, *without)
    return None if version is None or lacks_version(target, operator.code.replace(version=version)) else version


def _traits(graph: Subgraph, operator: Operator, operands: list[Tensor]) -> set[str]:
    inputs = [(n, graph.tensors[index]) for n, index in enumerate(operator.inputs) if index >= 0]
    return {
        _type(operands[0]),
        *(f"{n}:{type_name}" for n, tensor in inputs for type_name in (_type(tensor), "any")),
        *(f"out:{_type(tensor)}" for tensor in operands[len(inputs) :]),
        *(f"rank>{rank}" for _, tensor in inputs for rank in range(len(tensor.shape))),
        *(option for option, value in operator.options.items() if value),
        *(trait for trait, holds in _derived_traits(operator, operands).items() if holds),
    }


def _derived_traits(operator: Operator, operands: list[Tensor]) -> dict[str, object]:
    first, second, last = operands[0], operands[:2][-1], operands[-1]
    options = operator.options
    return {
        "any_scale": options.get("pot_scale_int16") is False,
        "broadcast": first.shape != second.shape,
        "dilated": max(options.get("dilation_h_factor", 1), options.get("dilation_w_factor", 1)) > 1,
        "enlarging": last.scale and first.scale * second.scale >= last.scale,
        "grouped": len(first.shape) == 4 and first.shape[3:] != second.shape[3:],
        "hybrid": first.type == "float32" and second.type == "int8",
        "int8": first.type == "int16" and first.quantization,  # no kernel took 16x8 before it took int8
        "no_image": len(first.shape) != 4,
        "per_channel": any(it.quantization and len(it.quantization.scales) > 1 for it in (first, second)),
        "sparse": second.sparsity,
        "two_inputs": len(operator.inputs) == 2,
        "unquantized": not first.quantization,
    }


def _type(tensor: Tensor) -> str:
    """Both 8-bit floats came in the same versions."""
    return tensor.type.partition("_")[0]

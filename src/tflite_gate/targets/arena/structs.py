"""The sizes of TFLite Micro's own structures.

A pair is the size in 32-bit firmware, then in the 64-bit Python wheel, which also records its allocations
and is built with weight compression.
"""

from __future__ import annotations

ALLOCATORS = (36 + 44 + 36, 104 + 72 + 272)  # the arena's, the greedy planner and the interpreter's
OPTIONS_ALLOCATOR = (8, 16)
SUBGRAPH = (8, 24)
NODE = (32, 64)
EVAL_TENSOR = (12, 24)
TENSOR = (40, 64)
QUANTIZATION = (12, 24)
RESOURCE_TABLE = (12, 16)
RESOURCE = (20, 40)

# These exist only while the model is loaded.
SCRATCH_REQUEST = (12, 16)
SPARE_SCRATCH_REQUESTS = 12
LIFETIME = (24, 32)
PLANNER_ENTRY = 40

# An operator's parsed options: size and alignment.
OPTIONS = {
    "ADD": (8, 4), "ARG_MAX": (4, 4), "ARG_MIN": (4, 4), "AVERAGE_POOL_2D": (40, 4), "BATCH_MATMUL": (3, 1),
    "CALL_ONCE": (4, 4), "CAST": (8, 4), "CONCATENATION": (8, 4), "CONV_2D": (28, 4), "CUMSUM": (2, 1),
    "DEPTH_TO_SPACE": (4, 4), "DEPTHWISE_CONV_2D": (28, 4), "DIV": (4, 4), "GATHER": (8, 4), "IF": (8, 4),
    "L2_NORMALIZATION": (4, 4), "L2_POOL_2D": (40, 4), "LEAKY_RELU": (4, 4), "MAX_POOL_2D": (40, 4), "MEAN": (1, 1),
    "MIRROR_PAD": (4, 4), "MUL": (4, 4), "PACK": (8, 4), "REDUCE_ALL": (1, 1), "REDUCE_MAX": (1, 1),
    "REDUCE_MIN": (1, 1), "RESHAPE": (36, 4), "RESIZE_BILINEAR": (2, 1), "RESIZE_NEAREST_NEIGHBOR": (2, 1),
    "SHAPE": (4, 4), "SOFTMAX": (4, 4), "SPACE_TO_DEPTH": (4, 4), "SPLIT": (4, 4), "SPLIT_V": (4, 4),
    "SQUEEZE": (36, 4), "STRIDED_SLICE": (24, 4), "SUB": (8, 4), "SUM": (1, 1), "SVDF": (12, 4),
    "TRANSPOSE_CONV": (20, 4), "UNIDIRECTIONAL_SEQUENCE_LSTM": (16, 4), "UNPACK": (8, 4), "WHILE": (8, 4),
}  # fmt: skip
OPTIONS_WITH_POINTERS = {"FULLY_CONNECTED": (24, 32), "VAR_HANDLE": (8, 16)}

# What each kernel keeps for an operator, whatever its operands.
KERNEL_DATA = {
    "ABS": (28, 28), "ADD": (60, 60), "AVERAGE_POOL_2D": (32, 32), "BATCH_MATMUL": (16, 32), "CALL_ONCE": (8, 8),
    "CONCATENATION": (24, 80), "CONV_2D": (56, 80), "DEPTHWISE_CONV_2D": (56, 80), "DEQUANTIZE": (32, 32),
    "DIV": (28, 28), "ELU": (256, 256), "EQUAL": (32, 32), "FULLY_CONNECTED": (48, 72), "GREATER": (32, 32),
    "GREATER_EQUAL": (32, 32), "HARD_SWISH": (20, 20), "IF": (8, 8), "L2_NORMALIZATION": (4, 4),
    "LEAKY_RELU": (24, 24), "LESS": (32, 32), "LESS_EQUAL": (32, 32), "LOGISTIC": (16, 16), "MAX_POOL_2D": (32, 32),
    "MEAN": (44, 44), "MIRROR_PAD": (20, 20), "MUL": (36, 36), "NOT_EQUAL": (32, 32), "PAD": (56, 56),
    "PADV2": (56, 56), "PRELU": (28, 28), "QUANTIZE": (32, 32), "REDUCE_ALL": (44, 44), "REDUCE_MAX": (44, 44),
    "REDUCE_MIN": (44, 44), "RELU": (28, 28), "RELU6": (8, 8), "RSQRT": (28, 28), "SELECT_V2": (1, 1),
    "SOFTMAX": (56, 80), "SPACE_TO_BATCH_ND": (4, 4), "SQUARED_DIFFERENCE": (112, 112), "STRIDED_SLICE": (84, 84),
    "SUB": (52, 52), "SUM": (44, 44), "SVDF": (36, 36), "TANH": (16, 16), "TRANSPOSE_CONV": (72, 88),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (688, 688), "VAR_HANDLE": (4, 4), "WHILE": (8, 8),
    "ASSIGN_VARIABLE": (0, 4),
    "CIRCULAR_BUFFER": (8, 8), "ethos-u": (12, 12), "TFLite_Detection_PostProcess": (112, 112),
    "SignalDelay": (20, 32), "SignalEnergy": (8, 8), "SignalFilterBank": (36, 64), "SignalFilterBankLog": (8, 8),
    "SignalFilterBankSpectralSubtraction": (44, 56), "SignalFramer": (28, 40), "SignalIrfft": (24, 32),
    "SignalOverlapAdd": (24, 32), "SignalPCAN": (4, 4), "SignalRfft": (32, 48), "SignalStacker": (36, 56),
    "SignalWindow": (8, 8),
}  # fmt: skip

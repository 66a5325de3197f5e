"""The rules for a model that is stored as a C array."""

from __future__ import annotations

from tflite_gate.core.findings import Rule

C_ARRAY_CONST = Rule(
    "c-array-const",
    "warning",
    "A model's C array is not const",
    """Start-up code copies an array that is not `const` from flash to RAM, so the model takes its size in
    both. Plain `xxd -i` writes such an array. It is an error on a target whose RAM cannot hold the copy
    beside the model's tensors.""",
)
C_ARRAY_ALIGNMENT = Rule(
    "c-array-alignment",
    "warning",
    "A model's C array is not aligned",
    """The runtime reads 32-bit values in place, but a byte array may start at any address. The fault comes
    and goes with the link layout, and many cores trap on it. Any alignment of 4 or more passes; 16 suits
    vector kernels and accelerators too. Plain `xxd -i` writes none.""",
)
C_ARRAY_LENGTH = Rule(
    "c-array-length",
    "error",
    "A length constant does not match its model's C array",
    """A constant such as `model_len`, or the size in the brackets, differs from the number of elements.
    Either new bytes were pasted in under the old length, or some were lost. Code that copies or verifies
    the model then cuts it short or reads past its end. It is a warning if the constant's name only resembles
    the array's, if the `loader` never reads it, or if the brackets leave spare room.""",
)
C_ARRAY_STALE = Rule(
    "c-array-stale",
    "error",
    "A model's C array differs from its .tflite file",
    """The firmware would ship another model than the one that was tested. The array is compared with the
    `source:` of its config entry, or else with the .tflite file beside it that is named like the array or its
    file. It is a warning if the array equals another .tflite file in that folder.""",
)

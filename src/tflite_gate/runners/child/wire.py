"""Messages between the gate and its child: a line of JSON, then the bytes of its arrays.

It does not use pickle, because the child may have another Python and another numpy.
"""

from __future__ import annotations

import json
from typing import IO, TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Sequence

    from tflite_gate.data.arrays import Array


def send(stream: IO[bytes], fields: dict[str, Any], arrays: Sequence[Array] = ()) -> None:
    """Writes one message. The caller flushes the stream."""
    header = {**fields, "arrays": [(array.dtype.str, array.shape, array.nbytes) for array in arrays]}
    stream.write(json.dumps(header).encode() + b"\n")
    for array in arrays:
        stream.write(array.tobytes())


def receive(stream: IO[bytes]) -> tuple[dict[str, Any], list[Array]]:
    """Raises EOFError if the other side has gone."""
    import numpy as np  # not at the top, so that the gate can start its child before it imports numpy

    line = stream.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    fields = json.loads(line)
    arrays = []
    for dtype, shape, size in fields.pop("arrays"):
        content = stream.read(size)
        if len(content) < size:
            raise EOFError
        arrays.append(np.frombuffer(content, dtype).reshape(shape))
    return fields, arrays

"""Models that give their inputs back, and files to feed them."""

import struct
from pathlib import Path

import numpy as np

from support.builder import ModelBuilder, options

GUID_TAIL = bytes.fromhex("000000001000800000aa00389b71")


def echo(path="model.tflite", *, type="float32", scale=None, zero_point=None, **shapes):
    """Each input NAME comes out as NAME_out. A side of -1 is open."""
    model = ModelBuilder()
    for name, signature in shapes.items():
        shape = [abs(side) for side in signature]
        fields = {"scale": scale, "zero_point": zero_point, "shapeSignature": list(signature)}
        source = model.main.input(shape, type, name=name, **fields)
        result = model.main.output(shape, type, name=f"{name}_out", **fields)
        new_shape = model.main.tensor([len(shape)], "int32", data=signature if signature.count(-1) < 2 else shape)
        model.main.operator("RESHAPE", [source, new_shape], [result])
    return model.save(Path(path))


def running_sum(path="model.tflite", width=1):
    """A streaming model: its output is the sum of its inputs so far."""
    model = ModelBuilder()
    main, start = model.main, model.graph("start")
    for graph in (start, main):
        handle = graph.tensor([], "resource")
        if graph is main:
            graph.operator("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=1))
        graph.operator("VAR_HANDLE", [], [handle], options("VarHandle", container="", sharedName="sum"))
    start.operator("ASSIGN_VARIABLE", [handle, start.tensor([1, width], data=0)], [])
    step, before, after = main.input([1, width], name="x"), main.tensor([1, width]), main.output([1, width], name="y")
    main.operator("READ_VARIABLE", [handle], [before])
    main.operator("ADD", [step, before], [after], options("Add"))
    main.operator("ASSIGN_VARIABLE", [handle, after], [])
    return model.save(Path(path))


def write(path, content):
    """Text, bytes, an array, a dict of arrays or a picture."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, (str, bytes)):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    elif isinstance(content, dict):
        np.savez_compressed(path, **content)
    elif hasattr(content, "save"):
        content.save(path)
    else:
        np.save(path, content)
    return path


def wav(content, *, bits=16, encoding=1, channels=1, rate=16000, extensible=False):
    frame = channels * bits // 8
    header = struct.pack("<HHIIHH", 0xFFFE if extensible else encoding, channels, rate, rate * frame, frame, bits)
    header += struct.pack("<HHIH", 22, bits, 0, encoding) + GUID_TAIL if extensible else b""
    chunks = [(b"fmt ", header), (b"LIST", b"odd"), (b"data", bytes(content))]
    body = b"".join(name + struct.pack("<I", len(data)) + data + b"\0" * (len(data) % 2) for name, data in chunks)
    return b"RIFF" + struct.pack("<I", len(body) + 4) + b"WAVE" + body

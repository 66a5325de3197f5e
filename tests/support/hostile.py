"""Small files that ask for a great deal of work."""

import io
import zipfile
import zlib
from functools import cache, reduce

import flatbuffers
import numpy as np

from support.builder import ModelBuilder, dense, options, schema


def shared(table):
    """Make a table pack once, so that every list that holds it points to the same bytes."""
    pack, offsets = table.Pack, []
    table.Pack = lambda builder: offsets[0] if offsets else offsets.append(pack(builder)) or offsets[0]
    return table


def shared_subgraphs(count):
    """`count` subgraphs of `count` operators each."""
    model = dense()
    model.main.raw.operators = [shared(model.main.raw.operators[0])] * count
    model.raw.subgraphs = [shared(model.main.raw)] * count
    return model.build()


def shared_tensor(count, **fields):
    model = dense()
    model.main.tensor(**fields)
    model.main.raw.tensors += [shared(model.main.raw.tensors[-1])] * count
    return model.build()


def shared_operator(count, inputs=(0,), **fields):
    model = dense()
    model.main.operator("Mine", inputs, [3], **fields)
    model.main.raw.operators += [shared(model.main.raw.operators[-1])] * count
    return model.build()


def many_buffers(count):
    builder = flatbuffers.Builder(0)
    offsets = builder.CreateNumpyVector(np.zeros(count, np.uint32))
    schema.ModelStart(builder)
    schema.ModelAddVersion(builder, 3)
    schema.ModelAddBuffers(builder, offsets)
    builder.Finish(schema.ModelEnd(builder), b"TFL3")
    return bytes(builder.Output())


def calls(callees):
    """Subgraph n calls `callees[n]` from both branches of an IF, or nothing for None."""
    model = ModelBuilder()
    for index, callee in enumerate(callees):
        graph = model.graph("callee") if index else model.main
        value, result = graph.input([1]), graph.output([1])
        if callee is None:
            graph.operator("RELU", [value], [result])
        else:
            branches = options("If", thenSubgraphIndex=callee, elseSubgraphIndex=callee)
            graph.operator("IF", [graph.tensor([1], "bool", data=True), value], [result], branches)
    return model.build()


def shared_scales(count, channels):
    """`count` operators with the same per-channel weights."""
    model = dense("int8", inputs=1, outputs=channels)
    for tensor in model.main.raw.tensors[1:3]:
        quantization = tensor.quantization
        quantization.scale, quantization.zeroPoint = quantization.scale.repeat(channels), np.zeros(channels, np.int64)
    model.main.raw.operators = [shared(model.main.raw.operators[0])] * count
    return model.build()


def many_operands(count):
    model = dense()
    model.main.operator("CONCATENATION", [0] * count, [3] * count, options("Concatenation"))
    return model.build()


def shared_vectors(depth):
    """A FlexBuffer map whose one value is a vector that holds the vector before it twice, and so on."""
    vector, a_map = 10 << 2, 9 << 2
    content, start = bytearray(1), 1
    for _ in range(depth):
        back = len(content) + 1 - start
        start = len(content) + 1
        content += bytes([2, back, back + 1, vector, vector])
    content += b"a\0" + bytes([1, 3, 1, 1, 1])
    return bytes(content + bytes([len(content) - start, vector, 2, a_map, 1]))


def npy_header(shape, fortran_order=False):
    content = io.BytesIO()
    np.lib.format.write_array_header_1_0(content, {"descr": "<f4", "fortran_order": fortran_order, "shape": shape})
    return content.getvalue()


def zip_of(members, method=zipfile.ZIP_DEFLATED):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


@cache
def zip_of_zeros(name, mebibytes, head=b""):
    """A sound zip, a thousandth of the size of its one member. Deflating one block and repeating it is quick."""
    zeros, packer = bytes(1 << 20), zlib.compressobj(wbits=-15)
    packed_head, block = (packer.compress(part) + packer.flush(zlib.Z_FULL_FLUSH) for part in (head, zeros))
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(name, packed_head + block * mebibytes + packer.flush())
        member = archive.getinfo(name)
        member.compress_type, member.file_size = zipfile.ZIP_DEFLATED, len(head) + (mebibytes << 20)
        member.CRC = reduce(lambda crc, _: zlib.crc32(zeros, crc), range(mebibytes), zlib.crc32(head))
    return content.getvalue()


def laughs(merge):
    """Each line holds the one before it ten times."""
    levels = (", ".join([f"*a{n}"] * 10) for n in range(12))
    lines = (f"a{n}: &a{n} " + (f"{{<<: [{it}]}}" if merge else f"[{it}]") for n, it in enumerate(levels, 1))
    return "\n".join(["a0: &a0 {b: c}", *lines])

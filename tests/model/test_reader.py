"""The reader, field by field against the official bindings."""

import io
import struct
import zipfile

import numpy as np
import pytest
import tflite
from ai_edge_litert import schema_py_generated as official
from hypothesis import given, settings
from hypothesis import strategies as st

import generate_schema
from support.builder import ModelBuilder, dense, options, with_fields
from support.needs import REPOSITORY
from tflite_gate.core.files import map_file
from tflite_gate.model import schema
from tflite_gate.model.faults import ModelError
from tflite_gate.model.graph import _SUBGRAPH_OPTIONS
from tflite_gate.model.metadata import attachments
from tflite_gate.model.reader import parse


def listed(vector):
    return [] if vector is None else np.asarray(vector).tolist()


def text(value):
    return (value or b"").decode(errors="replace")


def payload(content, inline, offset, size):
    return content[offset : offset + size] if offset > 1 else b"" if inline is None else bytes(inline)


def assert_same_tensor(ours, theirs, buffers):
    assert (ours.name, ours.buffer, ours.is_variable) == (text(theirs.name), theirs.buffer, theirs.isVariable)
    assert getattr(official.TensorType, ours.type.upper()) == theirs.type
    assert (list(ours.shape), list(ours.shape_signature)) == (listed(theirs.shape), listed(theirs.shapeSignature))
    assert bytes(ours.data) == (buffers[theirs.buffer] if theirs.buffer else b"")

    expected = theirs.quantization
    if expected is None or not (listed(expected.scale) or expected.details):
        assert ours.quantization is None
    else:
        assert list(ours.quantization.scales) == listed(expected.scale)
        assert list(ours.quantization.zero_points) == listed(expected.zeroPoint)
        assert ours.quantization.dimension == expected.quantizedDimension
        blocks, details = ours.quantization.blocks, expected.details
        assert (blocks and (blocks.scales, blocks.zero_points, blocks.size)) == (
            details and (details.scales, details.zeroPoints, details.blockSize)
        )

    assert (ours.sparsity is None) == (theirs.sparsity is None)
    if ours.sparsity:
        assert list(ours.sparsity.traversal_order) == listed(theirs.sparsity.traversalOrder)
        assert list(ours.sparsity.block_map) == listed(theirs.sparsity.blockMap)
        for dimension, meta in zip(ours.sparsity.dimensions, theirs.sparsity.dimMetadata, strict=True):
            assert (dimension.compressed, dimension.dense_size) == (bool(meta.format), meta.denseSize)
            assert list(dimension.segments) == listed(meta.arraySegments and meta.arraySegments.values)
            assert list(dimension.indices) == listed(meta.arrayIndices and meta.arrayIndices.values)


def assert_same_operator(ours, theirs, model, content):
    assert ours.code is model.operator_codes[theirs.opcodeIndex]
    assert (list(ours.inputs), list(ours.outputs)) == (listed(theirs.inputs), listed(theirs.outputs))
    assert list(ours.intermediates) == listed(theirs.intermediates)
    assert bytes(ours.custom_options) == payload(
        content, theirs.customOptions, theirs.largeCustomOptionsOffset, theirs.largeCustomOptionsSize
    )
    table = theirs.builtinOptions or theirs.builtinOptions2
    expected = {name.lower(): value for name, value in vars(table).items()} if table else {}
    assert [name.replace("_", "") for name in ours.options] == list(expected)
    for value, wanted in zip(ours.options.values(), expected.values(), strict=True):
        if isinstance(value, tuple):
            assert list(value) == listed(wanted)
        else:
            assert value == (text(wanted) if isinstance(value, str) else wanted)


def assert_same_model(content, ours):
    theirs = official.ModelT.InitFromPackedBuf(content, 0)
    buffers = [payload(content, it.data, it.offset, it.size) for it in theirs.buffers or []]
    assert [bytes(buffer) for buffer in ours.buffers] == buffers
    assert ours.description == text(theirs.description)
    assert {name: bytes(data) for name, data in ours.metadata.items()} == {
        text(entry.name): buffers[entry.buffer] for entry in theirs.metadata or []
    }
    for code, expected in zip(ours.operator_codes, theirs.operatorCodes or [], strict=True):
        assert code.builtin == max(expected.builtinCode, expected.deprecatedBuiltinCode)
        assert code.version == expected.version
        if code.is_custom:
            assert code.name == text(expected.customCode)
        else:
            assert getattr(official.BuiltinOperator, code.name) == code.builtin
    for signature, expected in zip(ours.signatures, theirs.signatureDefs or [], strict=True):
        assert (signature.key, signature.subgraph) == (text(expected.signatureKey), expected.subgraphIndex)
        assert signature.inputs == {text(it.name): it.tensorIndex for it in expected.inputs or []}
        assert signature.outputs == {text(it.name): it.tensorIndex for it in expected.outputs or []}
    for graph, expected in zip(ours.subgraphs, theirs.subgraphs, strict=True):
        assert graph.name == text(expected.name)
        assert (list(graph.inputs), list(graph.outputs)) == (listed(expected.inputs), listed(expected.outputs))
        for pair in zip(graph.tensors, expected.tensors or [], strict=True):
            assert_same_tensor(*pair, buffers)
        for pair in zip(graph.operators, expected.operators or [], strict=True):
            assert_same_operator(*pair, ours, content)


def test_agrees_with_the_official_bindings_on_the_whole_corpus(corpus):
    paths = [*corpus.glob("public/*/*.tflite"), *corpus.glob("converted/*.tflite")]
    seen = set()
    for path in paths:
        model = parse(map_file(str(path)))
        assert_same_model(path.read_bytes(), model)
        older_bindings = tflite.Model.GetRootAs(path.read_bytes(), 0).Subgraphs(0)
        assert older_bindings.OperatorsLength() == len(model.subgraphs[0].operators)
        archive = attachments(model)
        assert bool(archive) == zipfile.is_zipfile(path)
        if archive:
            with zipfile.ZipFile(path) as expected:
                assert [archive.read(name) for name in archive.namelist()] == list(
                    map(expected.read, expected.namelist())
                )
        for _, tensor in model.tensors():
            blocks = tensor.quantization and tensor.quantization.blocks
            traits = {"sparse": tensor.sparsity, "variable": tensor.is_variable, "blocks": blocks, "zip": archive}
            seen |= {name for name, value in traits.items() if value}
    assert len(paths) > 200
    assert seen == {"sparse", "variable", "blocks", "zip"}


def test_reads_buffers_and_options_stored_after_the_flatbuffer():
    model = dense()
    weights = model.raw.buffers[1].data.tobytes()
    with_fields(model.raw.buffers[1], data=None, offset=4096, size=len(weights))
    model.main.operator("Big", [3], [3], largeCustomOptionsOffset=4096 + len(weights), largeCustomOptionsSize=3)
    content = model.build().ljust(4096, b"\0") + weights + b"abc"

    ours = parse(content)

    assert_same_model(content, ours)
    assert bytes(ours.subgraphs[0].tensors[1].data) == weights
    assert bytes(ours.subgraphs[0].operators[1].custom_options) == b"abc"
    assert ours.outside_buffers == {1}
    with pytest.raises(ModelError, match="truncated"):
        parse(content[:-1])


@pytest.mark.parametrize(
    ("old", "new", "name"), [(9, 0, "FULLY_CONNECTED"), (127, 150, "GELU"), (0, 9, "FULLY_CONNECTED")]
)
def test_takes_the_larger_of_the_two_operator_code_fields(old, new, name):
    model = dense()
    with_fields(model.raw.operatorCodes[0], deprecatedBuiltinCode=old, builtinCode=new)
    assert parse(model.build()).subgraphs[0].operators[0].name == name


def test_reads_an_appended_zip_in_place():
    content = io.BytesIO(dense().build())
    with zipfile.ZipFile(content, "a") as archive:
        archive.writestr("labels.txt", "yes\nno\n")
    assert attachments(parse(content.getvalue())).read("labels.txt") == b"yes\nno\n"
    assert attachments(parse(dense().build())) is None


def test_the_generated_schema_is_current():
    generated = {}
    exec(generate_schema.render(), generated)
    names = [name for name in generated if name.isupper()]
    assert {name: getattr(schema, name) for name in names} == {name: generated[name] for name in names}


def test_every_option_that_names_a_subgraph_is_known_as_one():
    options = {
        field.split(":")[0] for name in schema.TABLES if "Options" in name for field in schema.TABLES[name].split()
    }
    assert {option for option in options if "subgraph" in option} == _SUBGRAPH_OPTIONS


def test_no_shortened_file_reads_as_something_else():
    content = (REPOSITORY / "examples/models/digits_int8.tflite").read_bytes()
    for length in (*range(0, len(content), 7), *range(len(content) - 40, len(content))):
        try:
            model = parse(content[:length])
        except ModelError:
            continue
        assert_same_model(content, model)  # only padding was cut


def rich_model():
    model = dense("int8")
    body = model.graph("body")
    body.operator("RESHAPE", [body.input([2])], [body.output([2])], options("Reshape", newShape=[2]))
    model.main.operator("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=1))
    model.signature("serve", model.main, {"x": 0}, {"y": 3})
    model.metadata("note", b"hello")
    return model.build()


RICH_MODEL = rich_model()
WORDS = st.sampled_from([0, 1, 4, 255, 2**15, 2**31 - 1, 2**31, 2**32 - 4, 2**32 - 1]) | st.integers(0, 2000)


@settings(max_examples=1500, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, len(RICH_MODEL) // 2 - 2), WORDS), min_size=1, max_size=3))
def test_a_damaged_file_is_refused_or_has_every_index_in_range(damage):
    content = bytearray(RICH_MODEL)
    for position, word in damage:
        struct.pack_into("<I", content, position * 2, word)
    try:
        model = parse(bytes(content))
    except ModelError:
        return
    for graph, operator in model.operators():
        assert all(-1 <= index < len(graph.tensors) for index in operator.inputs + operator.outputs)
        assert all(0 <= index < len(model.subgraphs) for index in operator.subgraphs)
    assert all(
        len(tensor.data) >= tensor.nbytes for _, tensor in model.tensors() if tensor.data and not tensor.sparsity
    )


def test_a_model_without_a_graph_is_refused():
    model = ModelBuilder()
    model.raw.subgraphs.clear()
    with pytest.raises(ModelError, match="no subgraph"):
        parse(model.build())

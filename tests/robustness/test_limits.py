"""Past each limit in docs/limits.md, the refusal names it and fits the caps on time and memory."""

import zipfile
from pathlib import Path

import pytest
from flatbuffers import flexbuffers

from support import hostile
from support.builder import ModelBuilder, dense, described
from support.c_sources import array
from support.data import echo, write
from support.goldens import ARRAYS, GOLDEN, copy_format_1
from support.outcomes import error_of

UNFOLDS = "unfolds to more than 64 times its size"
MODELS = {
    "tables": (lambda: hostile.many_buffers(1_000_001), "more than 1,000,000 tensors, operators"),
    "shared subgraphs": (lambda: hostile.shared_subgraphs(20_000), "past the gate's limits"),
    "shared name": (lambda: hostile.shared_tensor(20_000, shape=[1], name="n" * 100_000), UNFOLDS),
    "shared operands": (lambda: hostile.shared_operator(10_000, inputs=[0] * 20_000), UNFOLDS),
    "shared options": (lambda: hostile.shared_operator(10_000, custom_options=bytes(60_000)), UNFOLDS),
    "shared scales": (lambda: hostile.shared_scales(20_000, channels=20_000), UNFOLDS),
    "inputs times outputs": (lambda: hostile.many_operands(50_000), UNFOLDS),
    "rank": (lambda: hostile.shared_tensor(0, shape=[1] * 65), "has 65 dimensions; the limit is 64"),
    "tensor size": (lambda: hostile.shared_tensor(0, shape=[1 << 30] * 3), "whose size no runtime can count"),
    "recursion": (lambda: hostile.calls([0]), "subgraph 0 calls itself"),
    "cycle": (lambda: hostile.calls([*range(1, 1100), 1]), "subgraph 1 calls itself through subgraph 1099"),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_past_a_limit(capped, name):
    build, complaint = MODELS[name]
    write("m.tflite", build())
    code, said = capped("check")
    assert (code, complaint in said) == (1, True), said


def test_calls_that_double_at_each_level_are_followed_once(capped):
    write("m.tflite", hostile.calls([*range(1, 100), None]))
    assert capped("check", "--target", "tflm", "--target", "litert")[0] == 0


def nested(depth):
    return {"a": nested(depth - 1)} if depth else {}


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (flexbuffers.Dumps(nested(34)), "nest deeper than 32"),
        (hostile.shared_vectors(30), "unfold to far more than their size"),
        (bytes(100_000) + hostile.shared_vectors(30), "more values than the gate reads"),
    ],
    ids=["depth", "shared", "reads"],
)
def test_custom_options_past_a_limit(capped, configure, options, complaint):
    configure("models: [{path: m.tflite, custom_operators: {Mine: {ranges: {a: [0, 1]}}}}]")
    write("m.tflite", hostile.shared_operator(0, custom_options=options))
    code, said = capped("check")
    assert (code, complaint in said) == (1, True), said


def test_an_appended_file_past_the_limit(capped):
    write("m.tflite", described(dense(), "labels.txt").build() + hostile.zip_of_zeros("labels.txt", 800))
    assert "holds labels.txt compressed" in capped("check")[1]


CONFIGS = {
    "size": ("#" * (1 << 20) + "\n", "larger than 1 MiB"),
    "aliases": (hostile.laughs(merge=False), "unfold to more than 500,000 values"),
    "merges": (hostile.laughs(merge=True), "unfold to more than 500,000 values"),
    "own alias": ("models: &a [*a]", "an alias of itself"),
    "nesting": ("models:\n" + "- " * 5000, "nested too deeply"),
}


@pytest.mark.parametrize("name", CONFIGS)
def test_a_config_past_a_limit(capped, configure, name):
    text, complaint = CONFIGS[name]
    configure(text)
    code, said = capped("check")
    assert (code, complaint in said) == (2, True), said


ARRAY = array(data=ModelBuilder().build())
SOURCES = {
    "models": (ARRAY * 257, "more than 256 models"),
    "#if": ("#if A\n" * 65 + ARRAY, "nests #if more than 64 deep"),
}


@pytest.mark.parametrize("name", SOURCES)
def test_a_source_past_a_limit(capped, name):
    text, complaint = SOURCES[name]
    code, said = capped("check", write("m.cc", text))
    assert (code, complaint in said) == (2, True), said


DOUBLING_MACROS = "".join(f"#define M{n} M{n + 1} M{n + 1}\n" for n in range(30))
MAZES = {
    "macros": DOUBLING_MACROS + "M0 " + ARRAY,
    "own header": '#include "m.cc"\n' + ARRAY,
    "raw strings": ARRAY + 'R"(' * 300_000,
    "braces in a comment": "{/*" * 300_000 + "*/;" + ARRAY,
}


@pytest.mark.parametrize("name", MAZES)
def test_a_model_is_found_in_a_source_that_would_be_read_again_and_again(capped, name):
    assert '"path": "m.cc"' in capped("check", write("m.cc", MAZES[name]))[1]


ADD = "MicroMutableOpResolver<1> r; r.AddFullyConnected();\n"
DOUBLING_HELPERS = "void f0(Resolver& p) { p.AddRelu(); }\n" + "".join(
    f"void g{n}(Resolver& p) {{ f{n}(p); }} void h{n}(Resolver& p) {{ f{n}(p); }}"
    f"void f{n + 1}(Resolver& p) {{ g{n}(p); h{n}(p); }}\n"
    for n in range(40)
)
TANGLED = "too many declarations and calls to follow"
RESOLVERS = {
    "size": (ADD + "int variable;\n" * 80_000, "more than 1,048,576 characters of code"),
    "calls": (ADD + "r.AddRelu();" * 1000, "more than 1,000 Add calls"),
    "brackets": (ADD + "{" * 257, "more than 256 open brackets"),
    "declarations": (ADD + "T r = r;" * 50_000, TANGLED),
    "empty resolvers": ("MicroMutableOpResolver<1> r;" * 30_000, TANGLED),
    "helpers": (DOUBLING_HELPERS, TANGLED),
}


@pytest.mark.parametrize("name", RESOLVERS)
def test_a_resolver_past_a_limit(capped, configure, name):
    text, complaint = RESOLVERS[name]
    configure("models: [{path: m.tflite, targets: tflm, resolver: main.cc}]")
    dense().save(Path("m.tflite"))
    write("main.cc", text)
    code, said = capped("check")
    assert (code, complaint in said) == (2, True), said


def npz_bomb():
    return hostile.zip_of_zeros("x.npy", 1100, hostile.npy_header((1100 << 16, 4)))


def bzip2_npz():
    return hostile.zip_of({"x.npy": hostile.npy_header((1, 4)) + bytes(16)}, zipfile.ZIP_BZIP2)


def claiming(*shape, **fields):
    return lambda: hostile.zip_of({"x.npy": hostile.npy_header(shape, **fields)})


SAMPLES = {
    "unpacked size": (npz_bomb, "", "unpacks to 1.1 GiB, and the limit is 1 GiB"),
    "read whole": (npz_bomb, "preprocess: 'numpy:ravel'", "unpacks to 1.1 GiB"),
    "bzip2": (bzip2_npz, "", "another method than deflate"),
    "one sample": (claiming(1, 1 << 29), "", "takes more than 1 GiB"),
    "Fortran order": (claiming(1, 1 << 29, fortran_order=True), "", "takes more than 1 GiB"),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_past_a_limit(capped, configure, name):
    build, setting, complaint = SAMPLES[name]
    configure(f"defaults: {{inputs: x.npz, {setting}}}")
    echo(x=[1, -1])
    write("x.npz", build())
    code, said = capped("golden", "update")
    assert (code, complaint in said) == (2, True), said


GOLDEN_ARRAYS = {
    "unpacked size": (npz_bomb, "unpacks to 1.1 GiB"),
    "bzip2": (bzip2_npz, "another method than deflate"),
    "header": (claiming(1 << 62, 1 << 62), "has a damaged outputs-"),
}


@pytest.mark.parametrize("name", GOLDEN_ARRAYS)
def test_a_golden_past_a_limit(capped, name):
    build, complaint = GOLDEN_ARRAYS[name]
    copy_format_1()
    write(GOLDEN / ARRAYS, build())
    code, said = capped("simulate")
    assert (code, complaint in said) == (1, True), said


def test_a_golden_that_links_to_an_endless_file(capped):
    copy_format_1()
    (GOLDEN / "manifest.json").unlink()
    (GOLDEN / "manifest.json").symlink_to("/dev/zero")
    code, said = capped("run")
    assert (code, "something other than a file for manifest.json" in said) == (1, True), said


def test_an_input_too_large_to_generate(capped):
    echo(type="int8", x=[(1 << 28) + 1])
    code, said = capped("golden", "update")
    assert (code, "has over 268,435,456 elements" in said) == (2, True), said


@pytest.mark.parametrize(
    ("limit", "complaint"), [("_MOST_CASES", "at most 5 cases"), ("MOST_BYTES", "set `golden_sample: 4096`")]
)
def test_recording_stops_at_a_limit(gate, monkeypatch, limit, complaint):
    """Lowered, since only recording that much can reach them."""
    monkeypatch.setattr(f"tflite_gate.goldens.recorder.{limit}", 5)
    dense().save(Path("m.tflite"))
    assert complaint in error_of(gate("golden", "update"))
    assert not Path("tflite-goldens").exists()

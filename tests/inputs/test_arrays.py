"""Samples in .npy, .npz and raw files, and which files count as samples."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support.builder import ModelBuilder
from support.data import echo, write

BATCH = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.npy", BATCH),
        ("a.npy", BATCH[:, np.newaxis].astype(">f8")),
        ("a.npy", np.asfortranarray(BATCH)),
        ("a.npz", {"anything": BATCH}),
        ("a.npz", {"images": BATCH, "labels": [0, 1, 2]}),
        ("a.bin", BATCH.tobytes()),
    ],
)
def test_a_batch_in_one_file(read, name, content):
    echo(x=[1, 4])
    write(f"data/{name}", content)
    cases = read()
    assert [case.name for case in cases] == [f"{name}[{n}]" for n in range(3)]
    assert [case.inputs[0].tolist() for case in cases] == BATCH[:, np.newaxis].tolist()


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.npy", np.zeros((2, 2)), "data/a.npy: its shape is [2, 2], but 'x' takes [1, 4]"),
        ("a.npy", np.zeros((0, 4)), "hold 0 samples"),
        ("a.npy", np.array([{}], object), "pickled"),
        ("a.npy", np.zeros(4, np.complex64), "holds complex64, but 'x' is float32"),
        ("a.npy", b"\x93NUMPY\x01\x00\x04\x00{'a\n", "cannot read it"),
        ("a.npy", b"", "it is empty"),
        ("a.npz", b"PK\x03\x04 and no more", "cannot read it"),
        ("a.npz", {"a": BATCH, "b": BATCH}, "it holds a, b, but the inputs are x"),
        ("a.npz", {"x": BATCH, "labels": [0, 1]}, "3 samples, but its labels are [2]"),
        ("a.bin", bytes(20), "it has 20 bytes, but 'x' is float32 [1, 4]: 16 bytes"),
        ("a.npy", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("a.flac", b"fLaC", ".flac is not a format that is read"),
    ],
)
def test_a_file_that_does_not_fit_says_why(refusal, name, content, words):
    echo(x=[1, 4])
    write("data/0.npy", BATCH)
    write(f"data/{name}", content)
    assert words in refusal()


@pytest.mark.parametrize("name", ["a.npy", "a.npz"])
def test_fortran_order_is_read_in_bands(read, monkeypatch, name):
    monkeypatch.setattr("tflite_gate.data.formats.binary._BAND_BYTES", 50)
    batch = np.asfortranarray(np.arange(30, dtype=np.float32).reshape(5, 2, 3))
    write(f"data/{name}", batch if name == "a.npy" else {"x": batch})
    assert np.array_equal([case.inputs[0][0] for case in read(model=echo(x=[1, 2, 3]))], batch)
    assert np.array_equal(read(model=echo(x=[5, 2, 3]))[0].inputs[0], batch)


def test_a_truncated_batch_is_not_read_in_part(refusal):
    echo(x=[1, 4])
    path = write("data/a.npy", BATCH)
    path.write_bytes(path.read_bytes()[:-4])
    assert "cut short" in refusal()


def test_a_misfit_exits_2(gate):
    write("a.npy", np.zeros(5))
    outcome = gate("simulate", echo(x=[1, 4]), "--inputs", "a.npy")
    assert (outcome.code, outcome.model["error"]) == (2, "a.npy: its shape is [5], but 'x' takes [1, 4]")


def test_only_files_that_cannot_be_samples_are_passed_over(read):
    echo(x=[1, 4])
    for name in ("10.npy", "2.npy", "sub/1.npy"):
        write(f"data/{name}", BATCH[0])
    for name in (
        ".DS_Store",
        "._2.npy",
        ".cache/3.npy",
        "README.md",
        "LICENSE",
        "labels.txt",
        "Thumbs.db",
        "names.csv",
    ):
        write(f"data/{name}", b"not a sample")
    assert [case.name for case in read("class_names: data/names.csv")] == ["2.npy", "10.npy", "sub/1.npy"]
    assert [case.name for case in read(inputs="'data/**/1*.npy'")] == ["10.npy", "sub/1.npy"]


@pytest.mark.skipif(os.name == "nt", reason="links need privileges")
def test_linked_folders_are_followed_once(read):
    echo(x=[1, 4])
    write("store/a.npy", BATCH[0])
    Path("data").mkdir()
    Path("data/link").symlink_to("../store")
    Path("store/back").symlink_to("../data")
    assert [case.name for case in read()] == ["link/a.npy"]


def test_sources_with_one_name_keep_their_samples_apart(read, refusal):
    echo(x=[1, 4])
    write("day/x/a.npy", BATCH[0])
    write("night/x/a.npy", BATCH[1])
    assert [case.name for case in read(inputs="[day/x, night/x]")] == ["day/x/a.npy", "night/x/a.npy"]
    assert [case.name for case in read(inputs="[day/x/a.npy, night]")] == ["a.npy", "night/x/a.npy"]
    assert "is given twice" in refusal(inputs="[day, day]")
    assert "dusk does not exist" in refusal(inputs="dusk")


def test_integers_are_quantized_only_where_that_is_clear(values, refusal, read):
    echo(x=[1, 2], type="int8", scale=0.5, zero_point=-10)
    write("data/a.npy", np.array([0, 10], np.int8))
    assert values() == [[5, 10]]
    assert values("input_values: real") == [[0, 10]]
    assert read()[0].pin != read("input_values: real")[0].pin
    write("data/a.npy", np.array([0, 200], np.uint8))
    assert "set `input_values: real` or `input_values: quantized`" in refusal()
    assert "cannot, such as 200" in refusal("input_values: quantized")


def test_nan_has_no_quantized_value(refusal):
    write("data/a.npy", np.float32([0, np.nan]))
    assert "it holds NaN" in refusal(model=echo(x=[1, 2], type="int8", scale=0.5))


def test_raw_floats_are_not_taken_for_four_quantized_samples(values, refusal):
    echo(x=[1, 64], type="int8", scale=0.5)
    floats = np.random.RandomState(0).normal(size=64).astype(np.float32)
    write("data/a.bin", floats.tobytes())
    assert "its bytes look like float32" in refusal()
    assert values("raw_type: float32") == [floats.tolist()]
    assert len(values("raw_type: int8")) == 4
    for flat in (0, 60):
        write("data/a.bin", bytes([flat]) * 256)
        assert values() == [[flat / 2] * 64] * 4


@pytest.mark.parametrize("pattern", ["{sample}/{input}", "{input}/{sample}", "{sample}_{input}", "{input}-{sample}"])
def test_a_file_for_each_input(read, refusal, pattern):
    echo(depth=[1, 4], picture=[1, 2, 2, 1])
    for n, sample in enumerate("ab"):
        write(f"data/{pattern.format(sample=sample, input='depth')}.npy", BATCH[n])
        last = write(f"data/{pattern.format(sample=sample, input='picture')}.png", Image.new("L", (2, 2), 7 + n))
    cases = read("image: {range: [0, 255]}")
    assert [(case.name, case.inputs[0][0, 0], case.inputs[1].max()) for case in cases] == [("a", 0, 7), ("b", 4, 8)]
    last.unlink()
    assert "the sample has no file for the input picture" in refusal("image: {range: [0, 255]}")


def test_inputs_by_name_in_one_archive(read, refusal):
    echo(a=[1, 4], b=[1, 1])
    write("data/a.npz", {"b": BATCH[:, :1] + 100, "a": BATCH})
    assert [(case.inputs[0][0, 0], case.inputs[1][0, 0]) for case in read()] == [(0, 100), (4, 104), (8, 108)]
    write("data/a.npz", {"b": BATCH[:2, :1], "a": BATCH})
    assert "its inputs hold 3, 2 samples" in refusal()
    write("other/c.npy", BATCH)
    assert "it holds one array, but the inputs are a, b" in refusal(inputs="other")


def test_a_sample_goes_to_each_signature_that_it_fits(read, refusal):
    model = ModelBuilder()
    for key, graph, width in (("wide", model.main, 4), ("narrow", model.graph("narrow"), 3)):
        source, result = graph.input([1, width], name=f"{key}_x"), graph.output([1, width])
        graph.operator("ABS", [source], [result])
        model.signature(key, graph, {"x": source}, {"y": result})
    model.save(Path("model.tflite"))
    write("data/a.npy", np.zeros(3))
    write("data/b.npy", np.zeros(4))
    assert [(case.entry.key, case.name) for case in read()] == [("wide", "b.npy"), ("narrow", "a.npy")]
    write("data/c.npy", np.zeros(5))
    assert "takes [1, 4]; its shape is [5], but 'x' takes [1, 3]" in refusal()


def test_open_dimensions_come_from_the_sample_or_the_config(read):
    echo(x=[-1, -1, 2])
    write("data/a.npy", np.zeros((5, 2)))
    write("data/b.npy", np.zeros((2, 3, 2)))
    assert [case.inputs[0].shape for case in read()] == [(1, 5, 2), (1, 3, 2), (1, 3, 2)]
    assert [case.inputs[0].shape for case in read("input_shapes: {x: [2, 3, 2]}")] == [(1, 5, 2), (2, 3, 2)]
    write("raw/a.bin", bytes(48))
    assert [case.inputs[0].shape for case in read("input_shapes: {x: [1, 3, 2]}", inputs="raw")] == [(1, 3, 2)] * 2

import io
import os
import struct
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from support.builder import dense, pack, unpack, with_fields
from support.needs import corpus_rows, need_module, need_tool
from tflite_gate.checks.score.check import embed_score
from tflite_gate.core.errors import GateError
from tflite_gate.core.measurements import Score, ScorePart, Series
from tflite_gate.fallback import METADATA_NAME, read_score, weights_digest
from tflite_gate.model.faults import ModelError
from tflite_gate.model.reader import parse

PATH = Path("m.tflite")


def score_for(content, value=90.0):
    return Score(value, [ScorePart("accuracy", 1, value, "")], weights_sha256=weights_digest(content))


def embedded(content, value=90.0):
    PATH.write_bytes(content)
    embed_score(str(PATH), score_for(content, value))
    assert read_score(PATH).value == value
    return PATH.read_bytes()


def outputs(content):
    interpreter = Interpreter(model_content=content)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, np.linspace(-1, 1, 8, dtype="float32")[None])
    interpreter.invoke()
    return interpreter.get_tensor(3).tolist()


def with_zip(content):
    file = io.BytesIO(content)
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "yes\nno\n")
        archive.writestr("vocab.txt", "word\n" * 99, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def alignments(model):
    start = np.frombuffer(model.data, np.uint8).ctypes.data
    return [(np.frombuffer(it, np.uint8).ctypes.data - start) % 64 for it in model.buffers if len(it)]


def meaning(model):
    tensors = [(it.name, it.type, it.shape, bytes(it.data)) for _, it in model.tensors()]
    operators = [(it.code, it.inputs, it.outputs, repr(it.options), it.custom_options) for _, it in model.operators()]
    return tensors, operators, model.signatures, model.description


def assert_kept(content, result):
    old, new = parse(content), parse(result)
    assert meaning(new) == meaning(old)
    assert {**old.metadata, METADATA_NAME: new.metadata[METADATA_NAME]} == new.metadata
    assert alignments(new) == [*alignments(old), 0]


def test_keeps_the_outputs_the_metadata_and_the_alignment():
    model = dense()
    model.metadata("min_runtime_version", b"1.5.0")
    result = embedded(model.build())
    assert_kept(model.build(), result)
    assert outputs(result) == outputs(model.build())


def test_a_second_score_takes_the_place_of_the_first():
    first = embedded(with_zip(dense().build()))
    second = embedded(first, 7.5)
    assert len(second) == len(first)
    assert embedded(second) == first


def test_the_longest_score_fits_in_the_place_of_the_shortest():
    first = embedded(dense().build())
    parts = [ScorePart(name, 1 / 30000, None, "") for name in ("accuracy", "speed", "robustness")]
    series = [Series("", 10**9, 1, celsius=(-99.9, 199.9))]
    embed_score(str(PATH), Score(100.0, parts, series=series, weights_sha256=weights_digest(first)))
    assert PATH.stat().st_size == len(first)


def test_replaces_an_entry_that_it_did_not_write():
    model = dense()
    model.metadata(METADATA_NAME, b"junk")
    embedded(model.build())
    assert [entry.name for entry in unpack(PATH).metadata] == [METADATA_NAME.encode()]


@pytest.mark.parametrize("kind", ["appended", "concatenated", "zip64"])
def test_an_appended_zip_stays_valid(kind, monkeypatch):
    if kind == "zip64":
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    model, alone = dense().build(), with_zip(b"")
    result = embedded(model + alone if kind == "concatenated" else with_zip(model))

    with zipfile.ZipFile(PATH) as archive:
        assert (archive.read("labels.txt"), archive.read("vocab.txt")) == (b"yes\nno\n", b"word\n" * 99)
    if kind == "concatenated":
        assert result.endswith(alone)
    else:  # Python forgives offsets that are all off by the same amount, and unzip does not
        subprocess.run([need_tool("unzip"), "-tq", PATH], check=True)


def test_what_is_stored_after_the_flatbuffer_is_still_found():
    model = dense()
    expected, weights = outputs(model.build()), model.raw.buffers[1].data.tobytes()
    with_fields(model.raw.buffers[1], data=None, offset=4096, size=len(weights))
    with_fields(model.main.raw.operators[0], largeCustomOptionsOffset=4096 + len(weights), largeCustomOptionsSize=3)
    content = with_zip(model.build().ljust(4096, b"\0") + weights + b"abc")

    result = embedded(content)

    assert_kept(content, result)
    assert outputs(result) == expected


def test_the_score_survives_being_packed_again():
    embedded(dense("int8").build())
    assert read_score(pack(unpack(PATH))).value == 90


def test_refuses_a_root_with_fields_that_it_would_lose():
    content = dense().build()
    (root,) = struct.unpack_from("<I", content)
    vtable = root - struct.unpack_from("<i", content, root)[0]
    fields = content[vtable + 2 : vtable + struct.unpack_from("<H", content, vtable)[0]].ljust(60, b"\0")
    newer = bytearray(content + struct.pack("<H", 64) + fields + struct.pack("<H", 4))
    struct.pack_into("<i", newer, root, root - len(content))
    with pytest.raises(GateError, match="schema does not know"):
        embedded(bytes(newer))


@pytest.mark.skipif(os.name == "nt", reason="links need privileges")
def test_keeps_the_mode_and_a_link():
    real = dense().save(Path("store/real.tflite"))
    real.chmod(0o640)
    PATH.symlink_to(real)
    embedded(real.read_bytes())
    assert (PATH.is_symlink(), real.stat().st_mode & 0o777, read_score(real).value) == (True, 0o640, 90)


def test_a_failed_write_leaves_the_model_as_it_was(monkeypatch):
    def fill_the_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fill_the_disk)
    with pytest.raises(GateError, match="cannot embed the score: No space left"):
        embedded(dense().build())
    assert (os.listdir(), PATH.read_bytes()) == ([PATH.name], dense().build())


def test_does_not_put_a_score_into_a_model_that_changed_meanwhile():
    dense(seed=1).save(PATH)
    with pytest.raises(GateError, match="other weights"):
        embed_score(str(PATH), score_for(dense().build()))
    assert read_score(PATH) is None


def test_keeps_all_of_every_model_in_the_corpus(corpus, monkeypatch, stride):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # which would take most of the time
    checked = 0
    for row in corpus_rows()[::stride]:
        content = (corpus / row["file"]).read_bytes()
        try:
            parse(content)
        except ModelError:
            continue
        assert_kept(content, embedded(content))
        checked += 1
    assert checked > 150 // stride


@pytest.mark.parametrize("runtime", ["litert", "tflm"])
def test_a_golden_still_holds(gate, corpus, runtime):
    if runtime == "tflm":
        need_module("tflite_micro")
    PATH.write_bytes((corpus / "public/tiny/ad01_int8.tflite").read_bytes())
    assert gate("golden", "update", PATH, "--runtime", runtime).code == 0
    embedded(PATH.read_bytes())
    outcome = gate("simulate", PATH, "--runtime", runtime)
    assert (outcome.code, outcome.model["runs"][0]["compared_outputs"] > 0) == (0, True)

import io
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from support.builder import dense, with_fields
from support.needs import corpus_rows, need_tool
from tflite_gate.fallback import weights_digest
from tflite_gate.model.faults import ModelError
from tflite_gate.model.metadata import attachments
from tflite_gate.model.reader import parse
from tflite_gate.rewrite.writer import pack, unpack, with_metadata, with_outputs

EDITS = {
    "pack": lambda model: pack(unpack(model)),
    "outputs": lambda model: with_outputs(model, [0]),
    "metadata": lambda model: with_metadata(model, "note", b"text"),
    "both": lambda model: pack(unpack(with_metadata(model, "note", b"text"))),
}


def outputs(model):
    interpreter = Interpreter(model_content=bytes(model.data))
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, np.linspace(-1, 1, 8, dtype="float32")[None])
    interpreter.invoke()
    return interpreter.get_tensor(3).tolist()


def appended(model):
    archive = attachments(model)
    return archive and {name: archive.read(name) for name in archive.namelist()}


def with_zip(content):
    file = io.BytesIO(content)
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "yes\nno\n")
    return file.getvalue()


def stored_outside():
    model = dense()
    model.metadata("min_runtime_version", b"1.5.0")
    weights = model.raw.buffers[1].data.tobytes()
    with_fields(model.raw.buffers[1], data=None, offset=4096, size=len(weights))
    with_fields(model.main.raw.operators[0], largeCustomOptionsOffset=4096 + len(weights), largeCustomOptionsSize=3)
    return model.build().ljust(4096, b"\0") + weights + b"abc"


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("kind", ["appended", "concatenated", "zip64"])
def test_an_edit_keeps_what_lies_after_the_flatbuffer(edit, kind, monkeypatch):
    if kind == "zip64":
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    old = parse(stored_outside() + with_zip(b"") if kind == "concatenated" else with_zip(stored_outside()))

    new = EDITS[edit](old)

    assert (new.outside_buffers, new.subgraphs[0].operators[0].custom_options) == ({1}, b"abc")
    assert new.metadata["min_runtime_version"] == b"1.5.0"
    assert outputs(new) == outputs(parse(dense().build()))
    assert appended(new) == {"labels.txt": b"yes\nno\n"}
    if kind != "concatenated":  # Python forgives offsets that are all off by the same amount, and unzip does not
        Path("m.tflite").write_bytes(new.data)
        subprocess.run([need_tool("unzip"), "-tq", "m.tflite"], check=True)


def test_an_outside_buffer_can_be_edited_and_packed_twice():
    editable = unpack(parse(stored_outside()))
    editable.buffers[1].data = np.zeros_like(editable.buffers[1].data)
    first, second = pack(editable), pack(editable)
    assert (first.outside_buffers, bytes(first.buffers[1]), first.data) == ({1}, bytes(128), second.data)


def test_packing_keeps_all_of_every_model_in_the_corpus(corpus, stride):
    def contents(model):
        return weights_digest(model.data), model.signatures, model.metadata, model.outside_buffers, appended(model)

    checked = 0
    for row in corpus_rows()[::stride]:
        try:
            model = parse((corpus / row["file"]).read_bytes())
        except ModelError:
            continue
        assert contents(pack(unpack(model))) == contents(model), row["file"]
        checked += 1
    assert checked > 150 // stride

"""A runner of another version, or a failing cable, can send anything."""

import struct
from pathlib import Path

import pytest

from support.builder import dense
from support.native import ABI
from tflite_gate.core.errors import GateError
from tflite_gate.model.ports import entries
from tflite_gate.model.reader import parse
from tflite_gate.runners.native import wire
from tflite_gate.runners.native.binaries import build_runner
from tflite_gate.runners.runner import Call


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        ("s/^@loaded .*/@loaded soon/", "'loaded' does not hold 2 numbers"),
        ("/^@loaded/d", "does not describe the model"),
        ("s/^@node 0/@node 9/", "does not describe the model"),
        ("/^@call/d", "answers 0 of 31 calls"),
        ("/^@sample/d", "does not time"),
        ("/^@version/d", "the runner does not work on local"),
    ],
)
def test_events_that_make_no_sense_are_an_error(gate, set_device, edit, complaint):
    Path("runner").write_text(f"#!/bin/sh\n'{build_runner('linux', ABI)}' \"$@\" | sed '{edit}'\n")
    set_device(runner="runner")
    dense().save(Path("model.tflite"))
    outcome = gate("device")
    assert outcome.code == 2
    assert complaint in outcome.model["error"]


@pytest.mark.parametrize(
    ("type", "numbers", "complaint"),
    [
        ("float32", [1 << 30], "rank"),
        ("float32", [1, -1, 4, 0], "negative size"),
        ("float32", [1, 1, 8, 0], "cut short"),
        ("float32", [1, 0, -4], "cut short"),
        ("string", [1, 1, 4, 1 << 30], "cut short"),
        ("string", [1, 1, 12, 1, 12, 99], "outside its tensor"),
    ],
)
def test_replies_that_make_no_sense_are_an_error(type, numbers, complaint):
    (entry,) = entries(parse(memoryview(dense().build())))
    call = Call("", entry.replace(outputs=[entry.outputs[0].replace(type=type)]), [])
    with pytest.raises(GateError, match=complaint):
        list(wire.unpack_replies(struct.pack(f"<i{len(numbers)}i", 0, *numbers), [call]))

"""The faults that fuzzing and re-saved files have shown in the readers."""

import struct

import pytest

from fuzz import harnesses, projects, seeds
from fuzz.harnesses import END_OF_REPLY
from repair.test_detours import biased, convolution, int8, int16, pooling, weights
from support.apps import read, shipped
from support.builder import ModelBuilder, dense, options
from support.data import write
from support.repairs import Repaired
from tflite_gate.checks.accuracy.answers import Answer
from tflite_gate.checks.accuracy.box_labels import CocoLabels
from tflite_gate.core.errors import GateError
from tflite_gate.data.files import File
from tflite_gate.model.reader import parse
from tflite_gate.project.products import arduino, npm, platformio
from tflite_gate.project.settings import Settings
from tflite_gate.rewrite.writer import unpack


def test_a_lock_file_without_spaces():
    files = {
        "package.json": '{"dependencies":{"react-native-fast-tflite":"^1.2.0"}}',
        "package-lock.json": '{"packages":{"node_modules/react-native-fast-tflite":{"version":"1.5.0"}}}',
    }
    assert shipped(npm, files)[0] == "android TFLite 2.16"


@pytest.mark.parametrize(
    "table", ["app;app;factory;;1M", "app,app,factory,,much", f"app,app,factory,,0x{'f' * 400}"], ids=len
)
def test_a_partition_table_that_cannot_be_read_is_named(table):
    (product,) = read(
        platformio, {"platformio.ini": "[env:a]\nboard=esp32dev\nboard_build.partitions=a.csv", "a.csv": table}
    )
    assert [(it.value, it.origin) for it in product.unknowns] == [("flash", "a.csv")]


def test_an_include_that_is_never_closed():
    assert shipped(arduino, {"a.ino": '#include <Arduino_LSM9DS1.h>\n#include "imu.h'}) == ["nano33ble"]


def test_a_crowd_flag_that_is_written_as_text():
    text = projects.samples("box-labels")[0].partition(b"\n")[2].replace(b'"iscrowd": 0', b'"iscrowd": "0"')
    labels = CocoLabels(str(write("a.json", text)), [File("a.npy", "a.npy")], Settings())
    (answer,) = labels.attach(iter([Answer("a.npy", "a.npy", [], None, False)]))
    assert [it.is_crowd for it in answer.label.boxes] == [False]


@pytest.mark.parametrize(
    ("position", "reply"),
    [
        (5, b"\x82" + struct.pack("<3IQ", 900, 400, 1, 5000)),
        (6, b"\x80" + struct.pack("<2I", 0xFFFFFFFF, 0)),
        (10, b"\x80" + struct.pack("<IH", 2, 0)),
    ],
    ids=["a pause that was not asked for", "an endless tensor", "half a count"],
)
def test_a_board_with_an_odd_reply_is_refused(position, reply):
    replies = next(seeds.board_replies()).split(END_OF_REPLY)
    replies[position] = reply
    assert not harnesses.serial(END_OF_REPLY.join(replies))


def test_axes_too_large_to_merge_are_not_marked_as_repairable(gate):
    def softmax(side):
        model, shape = ModelBuilder(), [2, 1, 3, side, 2, 3, 4]
        model.main.operator(
            "SOFTMAX", [model.main.input(shape)], [model.main.output(shape)], options("Softmax", beta=1)
        )
        findings = gate("check", write("m.tflite", bytes(model.build())), "--target", "android@2.4.1").model["findings"]
        return {it["repair"] for it in findings if it["severity"] == "error"}

    assert (softmax(2), softmax((1 << 31) - 1)) == ({"safe"}, {None})


def test_damage_in_a_field_that_only_the_writer_reads():
    model = dense()
    model.raw.metadataBuffer = [0x5EED]
    content = bytes(model.build()).replace(struct.pack("<2I", 1, 0x5EED), struct.pack("<2I", 1 << 30, 0))
    with pytest.raises(GateError, match="a field that `check` does not read is damaged"):
        unpack(parse(content))


def test_no_repair_is_drafted_for_each_of_a_million_images():
    def steps(batch):
        return Repaired(pooling("MAX_POOL_2D", int8(batch, 4, 6, 8), int8(batch, 2, 3, 8)), "apollo510@2025").steps

    assert (steps(3), steps(1 << 20)) == (["unbatch"], [])


def test_groups_are_not_split_if_the_bias_does_not_fit_them():
    model = convolution(biased(int16(1, 4, 6, 8), weights(6, 3, 3, 4), "int64"), int16(1, 4, 6, 6, scale=0.0005))
    model.main.raw.tensors[2].shape = []
    assert "ungroup" not in Repaired(model, "apollo510").steps

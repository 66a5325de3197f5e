"""The faults that fuzzing and re-saved files have shown in the readers."""

import struct

import pytest

from fuzz import harnesses, projects, seeds
from fuzz.harnesses import END_OF_REPLY
from support.apps import read, shipped
from support.data import write
from tflite_gate.checks.accuracy.answers import Answer
from tflite_gate.checks.accuracy.box_labels import CocoLabels
from tflite_gate.data.files import File
from tflite_gate.project.products import arduino, npm, platformio
from tflite_gate.project.settings import Settings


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

"""Each harness feeds bytes to one parser and to what uses its result. It returns whether they were accepted.

A refusal is a fair answer to any input. Any exception that comes out of a harness is a fault.
"""

from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np

from support.builder import dense
from support.jobs import job_holding
from tflite_gate.checks.device.coverage import require_delegation
from tflite_gate.checks.latency import Timer
from tflite_gate.checks.repair.mending import mend
from tflite_gate.checks.repair.shrinking import shrink
from tflite_gate.checks.static import check_model
from tflite_gate.core.errors import GateError
from tflite_gate.core.report import ModelReport, Report
from tflite_gate.model.faults import ModelError
from tflite_gate.model.files import models_in, models_in_source, stored_models
from tflite_gate.model.flexbuffer import NotAFlexBuffer, decode_map
from tflite_gate.model.ports import entries
from tflite_gate.model.reader import parse
from tflite_gate.project.settings import Settings
from tflite_gate.project.settings.device import DeviceSettings
from tflite_gate.reports import render
from tflite_gate.rewrite.containers import bundle_with, source_with
from tflite_gate.rewrite.passes import all_passes
from tflite_gate.rewrite.unused import why_uneditable
from tflite_gate.runners.devices import DeviceLost, Unsupported
from tflite_gate.runners.micro.board import Board
from tflite_gate.runners.micro.protocol import VERSION, Faulted, Harness, Mismatch, Restarted, pack_frame, unpack_frame
from tflite_gate.runners.native import Events, NativeRunner
from tflite_gate.runners.place import CommandOutput
from tflite_gate.runners.runner import Call, RuntimeFailure, Timed

# Between them they meet every family of rules, both kinds of kernel on TFLite Micro, and an old release.
TARGETS = ("tflm", "cortex-m55-ethos-u", "android-gpu", "litert@2.14", "edgetpu")
TARGET_BYTES = 32
END_OF_EVENTS = END_OF_REPLY = b"\n--\n"


def model(content):
    """The reader, every static rule and the report."""
    report = ModelReport("model.tflite")
    try:
        for result in check_model(job_holding(content, targets=TARGETS)):
            report.add(result)
    except ModelError:
        return False
    render(Report([report]), "text")
    return True


def flexbuffer(content):
    try:
        decode_map(memoryview(content))
    except NotAFlexBuffer:
        return False
    return True


def c_array(content):
    with _source(content) as path:
        try:
            return bool([stored.parse() for stored in stored_models(path)])
        except (GateError, ModelError):
            return False


def resolver(content):
    with _source(content) as path:
        try:
            list(check_model(job_holding(dense_model(), targets=("gd32f407",), resolver=path)))
        except GateError:
            return False
    return True


def runner(content):
    """An exit code in one byte, the runner's standard output, END_OF_EVENTS, and its file of replies."""
    events, _, replies = content[1:].partition(END_OF_EVENTS)
    output = events.decode(errors="replace")
    device = _replaying(CommandOutput(sum(content[:1]), output, output), replies)
    loaded = job_holding(dense_model()).model
    (entry,) = entries(loaded)
    entry.outputs.append(entry.outputs[0].replace(type="string"))
    calls = [Call(name, entry, [np.zeros((1, 8), np.float32)]) for name in ("first", "second")]
    try:
        native = NativeRunner(device, Settings(), "xnnpack")
        subject = Timed(native.load(loaded), calls[0])
        require_delegation(native, subject.loaded)
        list(native.run(calls))
        native.time([subject], Timer(native, device.settings).schedule([subject]))
    except (GateError, RuntimeFailure):
        return False
    return True


def serial(content):
    """A board's replies without their frames, each before END_OF_REPLY. One with no status is the board's log."""
    job, harness = job_holding(dense_model()), Harness(_ScriptedLine(content), seconds=60)
    try:
        hello = harness.hello()
    except (Mismatch, DeviceLost, Faulted, Restarted):
        return False
    call = Call("first", entries(job.model)[0], [np.zeros((1, 8), np.int8)])
    try:
        board = Board("serial:replay", job, job.model, harness, hello)
        subject = Timed(board.load(job.model), call)
        list(board.run([call]))
        board.cost(subject)
    except (GateError, DeviceLost, RuntimeFailure, Unsupported):
        return False
    return True


class _ScriptedLine:
    """It frames each reply for the last request, since a fuzzer finds no checksum. After the last one it is lost."""

    def __init__(self, content):
        self._replies, self._sequence = iter(content.split(END_OF_REPLY)), 0

    def write(self, data):
        self._sequence = unpack_frame(data[1:-1])[1]

    def read(self):
        if (reply := next(self._replies, None)) is None:
            raise DeviceLost("the replies have ended")
        return pack_frame(bytes([VERSION, self._sequence]) + reply) if reply >= b"\x80" else reply


def elf(content):
    """The ELF reader, and the rules on the linked firmware."""
    with _source(content) as path:
        try:
            list(check_model(job_holding(dense_model(), targets=("gd32f407",), firmware=path)))
        except GateError:
            return False
    return True


def bundle(content):
    """The reader of bundles, and the writer, whose result must hold the new model."""
    stored = models_in(content, "models.task")
    if any(it.fault or not it.member for it in stored):
        return False
    try:
        written = bundle_with(content, {stored[0].member: dense_model()})
    except GateError:
        return False
    assert any(it.data == dense_model() for it in models_in(written, "models.task"))
    return True


def c_array_writer(content):
    """The result must hold the new model."""
    with _source(content) as path:
        try:
            if not (stored := models_in_source(content, path)):
                return False
            written = source_with(content, path, {stored[0].member: dense_model()})
        except GateError:
            return False
        assert any(bytes(it.data).startswith(dense_model()) for it in models_in_source(written, path))
    return True


def repair(content):
    """A target's name in TARGET_BYTES, and a model. What each repair and each saving makes of it must parse."""
    target, model = content[:TARGET_BYTES].decode(errors="replace").strip(), content[TARGET_BYTES:]
    job = job_holding(model, targets=(target,))
    try:
        if why_uneditable(job.model):
            return False
    except ModelError:
        return False
    try:
        repairs = list(mend(job, [it for it in all_passes() if it.kind != "shrink"]))
        for step in (*repairs, *shrink(repairs[-1].job if repairs else job)):
            parse(step.job.model.data)
    except GateError:
        return False
    return True


def _replaying(completed, replies):
    """A device on which every start of the runner ends in the same way."""
    place = SimpleNamespace(
        id="replay",
        is_emulated=False,
        fingerprint=None,
        folder="",
        write=lambda path, content: None,
        read=lambda path: replies,
    )
    return SimpleNamespace(
        place=place,
        settings=DeviceSettings(runs=1),
        send=lambda content, path=None: "sent",
        start=lambda mode, options, extra_seconds: Events(completed),
    )


@cache
def dense_model():
    return bytes(dense("int8").build())


@contextmanager
def _source(content):
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        Path(folder, "source.cc").write_bytes(content)
        yield str(Path(folder, "source.cc"))

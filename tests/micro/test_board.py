"""The exported harness, built on a real TFLite Micro and driven over a pty as a board is."""

import os
import shlex
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from support.builder import ModelBuilder, options
from support.harness import STRICT, MicroLibrary
from support.jobs import job_of
from support.micro import FaultyLine
from support.needs import need_module, need_tool
from tflite_gate.cli import main
from tflite_gate.model.ports import entries
from tflite_gate.runners.devices import open_device
from tflite_gate.runners.micro.protocol import Command
from tflite_gate.runners.process import zig
from tflite_gate.runners.runner import Call, RuntimeFailure, Timed

MODEL, WIDTH, OPERATORS = "model.tflite", 24, 6
MAIN = Path(__file__).parents[1] / "support" / "board_main.cpp"
X = np.arange(WIDTH, dtype="float32").reshape(1, WIDTH)
GAIN = np.full((1, WIDTH), -2, "float32")  # whose last byte must be escaped


def streaming(start=1, last="MUL"):
    """`sum` is `start` and each `x` so far, and `scaled` is that times `gain`."""
    model = ModelBuilder()
    graph, first = model.main, model.graph("start")
    graph.operator("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=1))
    for it in (first, graph):
        handle = it.tensor([], "resource")
        it.operator("VAR_HANDLE", [], [handle], options("VarHandle", container="", sharedName="sum"))
    first.operator("ASSIGN_VARIABLE", [handle, first.tensor([1, WIDTH], data=start)], [])
    x, gain = (graph.input([1, WIDTH], name=name) for name in ("x", "gain"))
    total, scaled = (graph.output([1, WIDTH], name=name) for name in ("sum", "scaled"))
    before = graph.tensor([1, WIDTH], name="before")
    graph.operator("READ_VARIABLE", [handle], [before])
    graph.operator("ADD", [x, before], [total], options("Add"))
    graph.operator("ASSIGN_VARIABLE", [handle, total], [])
    graph.operator(last, [total, gain], [scaled])
    return model


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return MicroLibrary(tmp_path_factory.mktemp("xmos"))


@pytest.fixture(scope="module")
def built(library, tmp_path_factory):
    """The folder of the harness's sources, with their object files and the program `firmware`."""
    folder = tmp_path_factory.mktemp("harness")
    model = streaming().save(folder / MODEL)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main(["export", "harness", str(model), "--target", "gd32f407vg", "-o", str(folder)]) == 0
    library.compile(*folder.glob("*.cpp"), MAIN, into=folder)
    subprocess.run(library.link_command(*folder.glob("*.o"), program=folder / "firmware"), check=True)
    return folder


@pytest.fixture
def board(built):
    with FaultyLine([built / "firmware"]) as line:
        yield line


@pytest.fixture(autouse=True)
def _project(configure):
    streaming().save(Path(MODEL))
    configure(f"models: [{{path: {MODEL}, targets: [gd32f407vg]}}]")


@contextmanager
def opened(board):
    job = job_of(MODEL)
    with open_device(board.device, job, job.model) as runner:
        yield runner, runner.load(job.model)


def steps(model, *continues):
    return [Call(f"step {n}", entries(model)[0], [X, GAIN], it) for n, it in enumerate(continues)]


def assert_it_streams(board):
    """The last step starts a new sequence."""
    with opened(board) as (runner, loaded):
        outputs = [reply.outputs for reply in runner.run(steps(loaded.model, False, True, True, False))]
    np.testing.assert_array_equal(outputs, [[1 + n * X, (1 + n * X) * GAIN] for n in (1, 2, 3, 1)])


def relinking(library, built, array):
    """Returns the command that makes `firmware` with another array, which is all that new weights change."""
    rest = [it for it in built.glob("*.o") if it.stem != "tflite_gate_model"]
    return library.link_command(array, *rest, program="firmware")


def test_inputs_outputs_state_and_reset(board):
    assert_it_streams(board)


def test_each_operator_has_its_cycles(board):
    with opened(board) as (runner, loaded):
        total, operators, _ = runner.cost(Timed(loaded, *steps(loaded.model, False)))
    assert (total, operators) == (1000 * (2 * OPERATORS + 1), [1000] * OPERATORS)


def test_the_gate_records_a_golden_with_a_checkpoint_and_passes(gate, configure, board):
    configure(f"models: [{{path: {MODEL}, targets: [gd32f407vg], checkpoints: [{{tensor: before}}]}}]")
    assert gate("golden", "update").code == 0
    assert gate("golden", "update", "--device", board.device).code == 0
    outcome = gate("device", "--device", board.device)
    assert outcome.code == 0
    (device,) = outcome.model["devices"]
    assert device["cycles"] == 1000 * (2 * OPERATORS + 1)
    assert 0 < device["arena_used_bytes"] < 4096
    assert board.requests[Command.READ_TENSOR]


def test_a_paused_run_shows_a_tensor_and_refuses_one_that_is_not_there(board):
    with opened(board) as (runner, _):
        runner._harness.run(pause_after=2)
        before = runner._harness.read(Command.READ_TENSOR, 5)
        lacking = [runner._harness.read(Command.READ_TENSOR, 6), runner._harness.read(Command.READ_OUTPUT, 2)]
    assert (np.frombuffer(before, "<f4").tolist(), lacking) == ([1] * WIDTH, [b"", b""])


@pytest.mark.parametrize(
    "fault", [{"boot_text": b"\xff\xc0rst:0x1 (POWERON)\r\n\xdb"}, {"lose_every": 701}, {"buffer_bytes": 64}], ids=list
)
def test_a_faulty_line_changes_no_value(built, fault):
    with FaultyLine([built / "firmware"], **fault) as board:
        assert_it_streams(board)


def test_a_reset_in_mid_run_keeps_the_sequence(board):
    board.when(Command.RUN, board.restart, [3])
    assert_it_streams(board)
    assert board.new_requests[Command.RUN] > 4


def test_stale_firmware_is_refused(cli, board):
    streaming(start=2).save(Path(MODEL))
    outcome = cli("device", "--device", board.device)
    assert (outcome.code, "is stale" in outcome.out + outcome.err) == (2, True)
    assert Command.LOAD not in board.requests


def test_build_and_flash_renew_the_firmware_once(cli, configure, library, built):
    class Flashable(FaultyLine):
        def _pass_request(self, frame):
            if os.path.exists("flashed"):
                self.command = [Path("flashed").rename("in-flash").absolute()]
                self.restart()
            super()._pass_request(frame)

    streaming(start=2).save(Path(MODEL))
    export = f'{sys.executable} -m tflite_gate export harness "$TFLITE_GATE_MODEL" -o harness'
    link = shlex.join(map(str, relinking(library, built, "harness/tflite_gate_model.cpp")))
    Path("build.sh").write_text(f"{export} && {link}")
    configure(f"""
        models:
          - path: {MODEL}
            targets: [gd32f407vg]
            device: {{build: sh build.sh, flash: mv firmware flashed && echo done >> log}}
        """)
    with Flashable([built / "firmware"]) as board:
        assert cli("golden", "update", "--device", board.device).code == 0
        assert cli("device", "--device", board.device).code == 0
    assert Path("log").read_text() == "done\n"


def test_a_hard_fault_names_the_operator(gate, built):
    with FaultyLine([built / "firmware", "crash"]) as board:
        outcome = gate("device", "--device", board.device)
    finding = outcome.finding("runtime-crash")
    assert (outcome.code, finding["location"]["operator"]) == (1, 3)
    assert "ADD" in finding["message"]
    assert "a hard fault" in finding["message"]


def test_a_hang(built):
    with FaultyLine([built / "firmware", "hang"]) as board, opened(board) as (runner, loaded):
        runner._harness._seconds = runner._seconds = 0.5  # not for the boot
        with pytest.raises(RuntimeFailure, match=r"gave no answer within 0\.5 s on case 'step 0'"):
            runner._in_state_for(*steps(loaded.model, False), lambda _: runner._harness.run())


def test_an_unplugged_board(cli, board):
    board.when(Command.RUN, board.unplug)
    outcome = cli("device", "--device", board.device)
    assert (outcome.code, "was unplugged" in outcome.out + outcome.err) == (2, True)


def test_the_runtime_s_own_words_reach_the_report(cli, gate, library, built):
    streaming(last="SUB").save(Path(MODEL))
    cli("export", "harness", "-o", "harness")
    subprocess.run(relinking(library, built, "harness/tflite_gate_model.cpp"), check=True)
    with FaultyLine(["./firmware"]) as board:
        outcome = gate("device", "--device", board.device)
    assert outcome.code == 1
    assert "Didn't find op for builtin opcode 'SUB'" in outcome.out


@pytest.mark.exhaustive
def test_it_compiles_for_a_cortex_m_with_no_heap(library, built):
    """zig has the C++ headers only for a target with an operating system."""
    need_module("ziglang")
    target = ["-target", "thumb-linux-musleabi", "-mcpu=cortex_m4", "-Os", "-fno-exceptions", "-fno-rtti"]
    target += ["-DFLATBUFFERS_LOCALE_INDEPENDENT=0"]  # as on any bare-metal target
    Path("all.cpp").write_text("".join(f'#include "{source}"\n' for source in sorted(built.glob("*.cpp"))))
    zig("c++", *target, *library.flags, *STRICT, "-c", "all.cpp", "-o", "all.o")
    symbols = subprocess.run([need_tool("nm"), "-C", "all.o"], capture_output=True, text=True, check=True).stdout
    assert "T tflite_gate_serve_cortex_m" in symbols
    assert not [it for it in ("U malloc", "U calloc", "U operator new", "atexit") if it in symbols]


RESOLVER_MAIN = """
#include <cstdio>

#include "array.h"
#include "ops.h"
#include "tensorflow/lite/micro/micro_interpreter.h"

TFLMRegistration* Register_NOTHING() {
  static TFLMRegistration kernel;
  kernel.invoke = [](TfLiteContext*, TfLiteNode*) { return kTfLiteOk; };
  return &kernel;
}

int main() {
  alignas(16) static uint8_t arena[4 * kModelArenaSize];  // which is for 32 bits
  ModelOpResolver resolver;
  TF_LITE_ENSURE_STATUS(RegisterModelOps(resolver));
  tflite::MicroAllocator* allocator = tflite::MicroAllocator::Create(arena, sizeof arena);
  tflite::MicroInterpreter interpreter(tflite::GetModel(model_tflite), resolver, allocator,
                                       CreateModelVariables(allocator));
  TF_LITE_ENSURE_STATUS(interpreter.AllocateTensors());
  for (int step = 0; step < 3; step++) {
    interpreter.input(0)->data.f[0] = 2;
    TF_LITE_ENSURE_STATUS(interpreter.Invoke());
    std::printf("%g ", static_cast<double>(interpreter.output(0)->data.f[0]));
  }
}
"""


@pytest.mark.exhaustive
def test_the_exported_resolver_runs_a_streaming_model(cli, gate, configure, library, project):
    streaming(last="Nothing").save(Path(MODEL))
    assert cli("export", "c-array", "-o", "array.h").code == cli("export", "resolver", "-o", "ops.h").code == 0
    Path("main.cpp").write_text(RESOLVER_MAIN)
    library.compile("main.cpp", into=project)
    subprocess.run(library.link_command("main.o", program="stream"), check=True)
    assert subprocess.run(["./stream"], capture_output=True, check=True).stdout == b"3 5 7 "
    configure("models: [{path: array.h, loader: [main.cpp], targets: [tflm]}]")
    outcome = gate("check")
    assert outcome.code == 0
    assert outcome.model["memory"]["arena_limit_bytes"]

"""The C program. Here it runs under AddressSanitizer and UndefinedBehaviorSanitizer."""

import re
import subprocess
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from support.builder import ModelBuilder, dense, options
from support.native import compiled, model_of, runtime_library, stack, two_signatures
from support.needs import need_tool
from support.outcomes import error_of
from tflite_gate.data import all_cases
from tflite_gate.model.ports import entries
from tflite_gate.model.reader import parse
from tflite_gate.project.settings import Settings
from tflite_gate.project.settings.device import Binary
from tflite_gate.runners.devices import open_device
from tflite_gate.runners.host import Host, HostRunner
from tflite_gate.runners.native import wire
from tflite_gate.runners.native.binaries import FLAGS, SOURCES
from tflite_gate.runners.runner import Call, RuntimeFailure, evaluate


@pytest.fixture
def sanitized():
    sanitizers = ("-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
    return compiled("runner", sorted(SOURCES.glob("*.[ch]")), *FLAGS, "-Werror", *sanitizers, "-ldl")


@pytest.fixture
def native(sanitized):
    @contextmanager
    def open_with(delegate="cpu", **device):
        settings = Settings(device={"runner": (Binary(str(sanitized)),), **device})
        with open_device("local", SimpleNamespace(settings=settings), None) as runner:
            yield runner.with_delegate(delegate)

    return open_with


def words_by_index():
    model = ModelBuilder()
    graph = model.main
    operands = [graph.input([3], "string"), graph.input([2], "int32")]
    graph.operator("GATHER", operands, [graph.output([2], "string")], options("Gather"))
    return model


def test_signatures_are_called_and_resized(native):
    model = model_of(two_signatures())
    add, sub = entries(model)
    a, b = np.float32([[1, 2, 3, 4, 5]]), np.ones((1, 5), np.float32)
    with native("xnnpack", threads=2, cpus=(0, 1)) as runtime:
        runtime.load(model)
        replies = list(runtime.run([Call("", sub, [a, b]), Call("", add, [a, b]), Call("", sub, [b[:, :2]] * 2)]))
    assert [[values.tolist() for values in reply.outputs] for reply in replies] == [
        [[[0, 1, 2, 3, 4]], [[-1, -2, -3, -4, -5]]],
        [[[2, 3, 4, 5, 6]], [[-1, -2, -3, -4, -5]]],
        [[[0, 0]], [[-1, -1]]],
    ]


def test_strings_pass_both_ways_and_a_rejection_spoils_no_later_call(native):
    model, words = model_of(words_by_index()), np.array([b"", b"cat", "café".encode()])
    calls = [Call("", entries(model)[0], [words, np.int32(indices)]) for indices in ([2, 0], [7, 0], [1, 1])]
    with native() as runtime:
        runtime.load(model)
        first, rejected, last = runtime.run(calls)
    assert (first.outputs[0].tolist(), last.outputs[0].tolist()) == (["café".encode(), b""], [b"cat", b"cat"])
    assert "GATHER" in rejected.rejection


@pytest.mark.parametrize("name", ["okay_nabu", "trained_lstm", "kws_ref_model"])
def test_outputs_are_those_of_litert_in_python_and_state_is_reset(native, corpus, name):
    model = parse(memoryview(next(corpus.rglob(f"{name}.tflite")).read_bytes()))
    cases = list(all_cases(model, entries(model), Settings()))
    with native() as runtime, HostRunner(Host(kernels="builtin"), Settings()) as host:
        runtime.load(model)
        host.load(model)
        for ours, theirs in zip(*(evaluate(it, cases, entries(model)) for it in (runtime, host)), strict=True):
            np.testing.assert_allclose(ours.outputs[0], theirs.outputs[0], atol=1e-5)


def test_state_lasts_through_a_sequence_however_the_calls_are_batched(native, corpus):
    model = parse(memoryview(next(corpus.rglob("trained_lstm.tflite")).read_bytes()))
    (entry,) = entries(model)
    inputs = [np.full(entry.inputs[0].shape, 0.1, np.float32)]
    with native() as runtime:
        runtime.load(model)
        replies = runtime.run(Call("", entry, inputs, continues=n % 3 > 0) for n in range(300))
        outputs = [reply.outputs[0].tobytes() for reply in replies]
    assert outputs == outputs[:3] * 100
    assert outputs[0] != outputs[1]


def test_a_refused_model_quotes_the_runtime(native):
    builder = dense()
    builder.main.operator("Unknown", [3], [builder.main.output([1, 4])])
    with native() as runtime, pytest.raises(RuntimeFailure, match="unresolved custom op: Unknown") as failure:
        runtime.load(model_of(builder))
    assert "`library:`" in failure.value.finding.fix


def test_a_flex_model_is_not_told_to_name_a_library_that_only_java_can_call(native):
    builder = dense()
    builder.main.operator("FlexErf", [3], [builder.main.output([1, 4])])
    with native() as runtime, pytest.raises(RuntimeFailure, match="Select TensorFlow op") as failure:
        runtime.load(model_of(builder))
    assert "without SELECT_TF_OPS" in failure.value.finding.fix
    assert "librar" not in " ".join(re.findall("`.*?`", failure.value.finding.fix))


def test_the_xnnpack_options_of_tflite_2_11_keep_their_defaults(sanitized):
    old = compiled("libold_xnnpack.so", [Path(__file__).parents[1] / "support/old_xnnpack.c"], "-shared", "-fPIC")
    stack(1).save(Path("model"))
    words = [f"library={old}", f"library={runtime_library()}", "model=model", "delegate=xnnpack", "threads=4"]
    done = subprocess.run([sanitized, "load", *words], capture_output=True, text=True)
    assert "threads 4, flags 3, cache 0x51" in done.stdout


@pytest.fixture
def start(sanitized):
    """Start the runner on a model and one call to it."""
    (entry,) = entries(parse(memoryview(stack(4).save(Path("model")).read_bytes())))
    Path("calls").write_bytes(wire.pack_call(Call("", entry, [np.ones(entry.inputs[0].shape, np.float32)])))

    def run(mode, *words):
        command = [sanitized, mode, f"library={runtime_library()}", "model=model", "calls=calls", *words]
        return subprocess.run(command, capture_output=True, text=True)

    return run


def test_two_models_take_turns_inside_trace_sections_and_the_log_is_tagged(start, monkeypatch):
    Path("android.c").write_text("""
        #include <stdio.h>
        void ATrace_beginSection(const char *name) { printf("begin %s\\n", name); }
        void ATrace_endSection(void) { puts("end"); }
        int __android_log_write(int level, const char *tag, const char *text) { return printf("%s %s\\n", tag, text); }
    """)
    subprocess.run([need_tool("cc"), "-shared", "-fPIC", "android.c", "-o", "libandroid.so"], check=True)
    Path("liblog.so").symlink_to("libandroid.so")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(Path.cwd()))
    done = start("time", "model=model", "calls=calls", "seed=1")
    assert done.returncode == 0, done.stderr
    sections = re.findall(r"^begin (.*)\nend$", done.stdout, re.MULTILINE)
    assert sections[:22] == ["load"] * 2 + ["warm-up"] * 20
    pairs = list(zip(sections[22::2], sections[23::2], strict=True))
    assert (len(pairs), set(pairs)) == (30, {("invoke", "invoke base"), ("invoke base", "invoke")})
    assert done.stdout.count("@sample 0") == done.stdout.count("@sample 1") == 30
    assert "TFLITE_TEST done" in done.stdout


def test_a_long_batch_stops_in_time_for_the_deadline(start):
    Path("calls").write_bytes(Path("calls").read_bytes() * 2000)
    done = start("run", "replies=replies", "stop_after_ms=1")
    assert done.returncode == 0
    assert 0 < done.stdout.count("@answered") < 2000


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["replies=/dev/full"], "is the storage full"),
        (["replies=out", f"cpu_mask={1 << 62}"], "none of the CPUs"),
        (["replies=out", "threads=many"], "takes a number"),
        (["colour=blue"], "unknown option"),
        ([], "lacks its files"),
    ],
)
def test_what_the_runner_cannot_do_it_says(start, words, complaint):
    done = start("run", *words)
    assert done.returncode == 2, done.stderr
    assert complaint in done.stdout


@pytest.mark.parametrize("size", [2, 9, 14, 25, 100])
def test_a_file_of_calls_that_was_cut_short_is_refused(start, size):
    Path("calls").write_bytes(Path("calls").read_bytes()[:size])
    done = start("run", "replies=replies")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (2, "@error the file of calls is damaged")


def test_cmake_builds_a_runner_that_the_config_can_name(gate, set_device):
    for words in (["-S", SOURCES, "-B", "build", "-DCMAKE_BUILD_TYPE=Debug"], ["--build", "build"]):
        subprocess.run([need_tool("cmake"), *words], check=True, capture_output=True)
    set_device(runner="build/tflite-gate-runner")
    dense().save(Path("model.tflite"))
    assert gate("device", "model.tflite").model["devices"][0]["run"]["cases"] == 31

    Path("build/tflite-gate-runner").write_text("#!/bin/sh\nexit 126")
    assert "the runner does not work on local" in error_of(gate("device", "model.tflite"))

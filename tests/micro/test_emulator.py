"""The emulated Cortex-M55 as a runner."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from support.builder import ModelBuilder, dense, options
from support.data import running_sum
from support.jobs import job_holding
from support.micro import needs_m55
from tflite_gate.core.errors import GateError
from tflite_gate.model.ports import entries
from tflite_gate.model.reader import parse
from tflite_gate.project.settings import Settings
from tflite_gate.rewrite.file_map import with_only_outputs
from tflite_gate.runners.devices import CORTEX_M55, DeviceLost, Unsupported, open_device
from tflite_gate.runners.micro import image
from tflite_gate.runners.micro.emulator import boot_order, qemu_command
from tflite_gate.runners.micro.protocol import pack_frame
from tflite_gate.runners.runner import Call, RuntimeFailure, Timed


@contextmanager
def emulated(content, **settings):
    needs_m55()
    job = job_holding(content, **{"targets": ("tflm",), **settings})
    with open_device(CORTEX_M55, job, job.model) as runner:
        yield runner, job.model


def call(model, *inputs, continues=False):
    (entry,) = entries(model)
    arrays = [np.full(port.shape, values, port.type) for port, values in zip(entry.inputs, inputs, strict=True)]
    return Call("case", entry, arrays, continues)


def doublings(layers, width=4):
    model = ModelBuilder()
    last = model.main.input([1, width])
    for layer in range(layers):
        result = (model.main.output if layer == layers - 1 else model.main.tensor)([1, width])
        model.main.operator("ADD", [last, last], [result], options("Add"))
        last = result
    return model.build()


def single(name, kind=None):
    model = ModelBuilder()
    model.main.operator(name, [model.main.input([1, 4])], [model.main.output([1, 4])], kind)
    return model.build()


def cost_of(content):
    with emulated(content) as (runner, model):
        return runner.cost(Timed(runner.load(model), call(model, 1)))


def test_several_inputs_and_outputs_keep_their_order():
    model = ModelBuilder()
    a, b = model.main.input([1, 5000], name="a"), model.main.input([1, 5000], name="b")
    total, difference = model.main.output([1, 5000]), model.main.output([1, 5000])
    model.main.operator("SUB", [a, b], [difference], options("Sub"))
    model.main.operator("ADD", [a, b], [total], options("Add"))
    values = np.random.RandomState(0).randn(2, 1, 5000).astype("float32")
    with emulated(model.build()) as (runner, model):
        runner.load(model)
        (reply,) = runner.run([call(model, *values)])
    np.testing.assert_array_equal(reply.outputs, [values[0] + values[1], values[0] - values[1]])


def test_resource_variables_keep_state_until_a_fresh_call():
    with emulated(running_sum().read_bytes()) as (runner, model):
        runner.load(model)
        calls = [call(model, 3, continues=it) for it in (False, True, True, False, True)]
        assert [reply.outputs[0].item() for reply in runner.run(calls)] == [3, 6, 9, 3, 6]


def test_intermediate_tensors_are_read_in_the_models_own_arena():
    with emulated(doublings(6, width=1000)) as (runner, model):
        arena = runner.load(model).arena_bytes + 512
        probe = with_only_outputs(model, {index: str(index) for index in (4, 1, 6, 2, 3, 5)})
        runner.load(probe, arena=arena)
        (reply,) = runner.run([call(probe, 1)])
    assert [set(values.flat) for values in reply.outputs] == [{16}, {2}, {64}, {4}, {8}, {32}]


def test_counts_are_exact():
    one, two, three = (cost_of(doublings(layers)) for layers in (1, 2, 3))
    assert three == cost_of(doublings(3))
    assert three.operators == one.operators * 3
    assert three.total - two.total == two.total - one.total > one.operators[0] > 0
    assert 100 < three.stack_bytes < 4096


def test_each_element_adds_the_same_count_however_long_the_run():
    small, medium, large = (cost_of(doublings(1, width)).total for width in (4000, 8000, 404_000))
    assert large - small == 100 * (medium - small)


@pytest.mark.parametrize("arena", [1, 16, 64, 100, 200, 400, 2000])
def test_an_arena_that_is_too_small_is_a_refusal(arena):
    with emulated(doublings(2, width=1000), arena=arena) as (runner, model), pytest.raises(RuntimeFailure) as failure:
        runner.load(model, arena=arena)
    assert failure.value.finding.rule == "runtime-refused"
    assert "does not fit `arena:" in failure.value.finding.fix


def test_an_operator_that_only_the_image_lacks_is_no_verdict():
    with (
        emulated(single("SignalRfft")) as (runner, model),
        pytest.raises(Unsupported, match="no kernel for SignalRfft"),
    ):
        runner.load(model)


@pytest.mark.parametrize("name", ["SIGN", "Mine"])
def test_an_operator_that_the_target_lacks_too_is_refused(name):
    with emulated(single(name)) as (runner, model), pytest.raises(RuntimeFailure, match="refuses the model"):
        runner.load(model)


def test_an_abort_names_its_operator():
    model = ModelBuilder()
    x, middle = model.main.input([1, 4]), model.main.tensor([1, 4])
    model.main.operator("ADD", [x, x], [middle], options("Add"))
    model.main.operator("ADD", [middle, middle], [model.main.output([1, 5])], options("Add"))
    with emulated(model.build()) as (runner, model):
        runner.load(model)
        with pytest.raises(RuntimeFailure, match=r"crashed on case 'case', in operator 1 .*abort") as failure:
            list(runner.run([call(model, 1)]))
    assert (failure.value.finding.rule, failure.value.finding.location.operator) == ("runtime-crash", 1)


def test_an_endless_loop_ends_at_the_deadline():
    model = ModelBuilder()
    condition, body = model.graph("condition"), model.graph("body")
    x = condition.input([1])
    condition.operator("GREATER_EQUAL", [x, x], [condition.output([1], "bool")])
    body.operator("NEG", [body.input([1])], [body.output([1])])
    loop = options("While", condSubgraphIndex=1, bodySubgraphIndex=2)
    model.main.operator("WHILE", [model.main.input([1])], [model.main.output([1])], loop)
    with emulated(model.build(), device={"timeout": 2}) as (runner, model):
        runner.load(model)
        with pytest.raises(RuntimeFailure, match="gave no answer within 2 s on case"):
            list(runner.run([call(model, 1)]))


def test_a_qemu_without_the_machine_is_quoted(project, monkeypatch):
    with emulated(dense().build()):
        program = project / "qemu-system-arm"
        program.write_text("#!/bin/sh\necho unsupported machine type >&2; exit 1\n")
        program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{project}:{os.environ['PATH']}")
    with emulated(dense().build()) as (runner, model), pytest.raises(DeviceLost, match="unsupported machine type"):
        runner.load(model)


def test_a_wheel_with_another_hash_is_not_used(project, monkeypatch):
    needs_m55()
    monkeypatch.setenv("TFLITE_GATE_CACHE", str(project / "cache"))
    monkeypatch.setattr(image, "WHEEL", image.WHEEL._replace(sha256="0" * 64))
    with pytest.raises(GateError, match="so it was not used"):
        image.build_firmware()
    assert [it.suffix for it in (project / "cache").iterdir()] == [".lock"]


def test_qemu_ends_when_its_host_has_gone():
    needs_m55()
    with subprocess.Popen(qemu_command(), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as qemu:
        qemu.stdout.close()
        qemu.stdin.write(boot_order(parse(dense().build()), 4096) + pack_frame(bytes([1, 0, 1, *bytes(6)])))
        qemu.stdin.flush()
        try:
            assert qemu.wait(60) == 1
        finally:
            qemu.kill()


def test_locate_runs_a_sequence(gate):
    needs_m55()
    running_sum()
    steps = Settings.sequence_steps
    without = gate("locate", dense().save(Path("dense.tflite")), "--device", CORTEX_M55).finding("diverges")["message"]
    message = gate("locate", "model.tflite", "--device", CORTEX_M55).finding("diverges")["message"]
    assert message.endswith(f" in {int(without.split()[-3]) + steps} generated cases")

"""`locate` and checkpoints, between a device and the host."""

import shlex
from pathlib import Path

import pytest

from support.native import chain

MODEL = Path("model.tflite")


@pytest.fixture(autouse=True)
def model(set_gpu):
    set_gpu(gpu_precision="fp32")
    chain("NEG", "ABS").save(MODEL)


def test_locate_names_the_operator_that_the_device_gets_wrong(gate, monkeypatch):
    agreed = gate("locate", MODEL, "--device", "local")
    assert agreed.code == 0
    assert "litert-xnnpack and gpu fp32 on local agree on 3 tensors" in agreed.finding("diverges")["message"]

    monkeypatch.setenv("MUL_DELEGATE_FAULT", "wrong")
    parted = gate("locate", MODEL, "--device", "local", "--kernels", "builtin")
    assert (parted.code, parted.finding("diverges")["location"]["operator"]) == (1, 0)
    assert gate("locate", MODEL, "--device", "local", "--delegate", "xnnpack").code == 0


def test_a_difference_from_the_cpu_gives_the_command_that_locates_it(gate, monkeypatch):
    monkeypatch.setenv("MUL_DELEGATE_FAULT", "wrong")
    command = gate("device").finding("delegate-differs")["fix"].split("`")[1]
    finding = gate(*shlex.split(command)[1:]).finding("diverges")
    assert finding["message"].startswith("cpu on local and gpu fp32 on local first diverge at operator 0")


def test_two_versions_both_run_on_the_device(gate):
    chain("NEG", "ABS", factor=2).save(Path("new.tflite"))
    message = gate("locate", MODEL, "new.tflite", "--device", "local").finding("diverges")["message"]
    assert message.startswith("model.tflite with gpu fp32 on local and new.tflite with gpu fp32 on local first diverge")


def test_a_delegate_that_took_nothing_is_not_said_to_agree(gate, set_device):
    set_device()
    outcome = gate("locate", MODEL, "--device", "local", "--delegate", "nnapi")
    assert (outcome.rules(), outcome.findings("diverges")) == ({"delegate-failed"}, [])


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("--delegate gpu", "needs --device"),
        ("--device local --device qemu-arm64", "takes one --device"),
        ("--device local --delegate cpu --delegate cpu", "both sides are cpu"),
        ("--device local --delegate cpu --delegate gpu --delegate nnapi", "given 3 times"),
        ("--device local --delegate cpu --delegate gpu --kernels builtin", "both sides are on the device"),
        ("--device local --runtime litert --runtime tflm", "one side is on the device"),
    ],
)
def test_options_that_name_no_two_sides(cli, words, complaint):
    outcome = cli("locate", MODEL, *words.split())
    assert outcome.code == 2
    assert complaint in outcome.out + outcome.err


def test_checkpoints_show_where_the_device_leaves_the_host(gate, set_gpu, monkeypatch):
    set_gpu(gpu_precision="fp32", beside={"checkpoints": ["step0", "step1"]})
    assert gate("device").findings("checkpoint-differs") == []

    monkeypatch.setenv("MUL_DELEGATE_FAULT", "wrong")
    finding = gate("device").finding("checkpoint-differs")
    assert (finding["location"]["operator"], finding["details"]) == (0, {"differing": ["step0", "step1"]})

    loose = {"tensor": "step0", "tolerance": {"atol": 1e30}}
    set_gpu(gpu_precision="fp32", beside={"checkpoints": [loose, "step1"]})
    assert "they agree up to checkpoint 'step0'" in gate("device").finding("checkpoint-differs")["message"]

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import tflite_gate
from support.builder import dense
from support.native import chain
from support.needs import need_tool
from support.outcomes import error_of

MODEL = Path("model.tflite")


def test_an_unknown_device_fails_with_the_command_that_records_it(gate, cli, set_device):
    set_device()
    dense().save(MODEL)
    assert cli("golden", "update").code == 0  # the host's golden is not the device's
    missing = gate("device")
    assert missing.code == 1
    finding = missing.finding("golden-missing")
    assert (finding["tier"], finding["device"]) == ("device", "local")
    assert len(list(Path("tflite-goldens/model.tflite").iterdir())) == 1

    assert cli(*shlex.split(finding["fix"].split("`")[1])[1:]).code == 0
    passed = gate("device")
    (device,) = passed.model["devices"]
    assert (passed.code, device["id"], device["delegate"], device["fallback_ops"]) == (0, "local", "xnnpack", [])
    assert 0 < device["latency_ms"]["p50"] <= device["latency_ms"]["p95"] <= device["latency_ms"]["p99"]
    assert min(device["load_ms"], device["prepare_ms"], device["first_run_ms"], device["run"]["peak_memory_bytes"]) > 0
    assert device["run"]["compared_outputs"] == 31
    assert device["timing"]["runs"] >= 30 * device["timing"]["rounds"]
    samples = device["timing"]["samples_ms"]
    assert samples == sorted(samples)
    assert samples[0] <= device["latency_ms"]["p50"] <= samples[-1]
    assert gate("device", "--delegate", "cpu").rules() == {"golden-missing"}

    dense(seed=1).save(MODEL)
    assert "the model file changed" in gate("device").finding("output-drift")["message"]
    assert tflite_gate.try_on_device(MODEL, devices="local").status == "fail"


def test_resnet_leaves_two_operators_on_xnnpack_and_all_on_nnapi(gate, cli, corpus):
    shutil.copy(corpus / "public/tiny/pretrainedResnet_quant.tflite", MODEL)
    outcome = gate("device", MODEL, "--device", "local", "--delegate", "xnnpack", "--delegate", "nnapi")
    xnnpack, nnapi = outcome.model["devices"]
    assert xnnpack["fallback_ops"] == ["AVERAGE_POOL_2D", "SOFTMAX"]
    assert outcome.finding("delegate-fallback")["severity"] == "note"
    assert outcome.finding("delegate-differs")["severity"] == "note"
    assert "took none of the model's 16 operators" in outcome.finding("delegate-failed")["message"]
    assert (outcome.code, nnapi["status"], nnapi["latency_ms"]["p50"]) == (1, "fail", None)

    assert cli("golden", "update", MODEL, "--device", "local", "--delegate", "nnapi").code == 1
    assert not Path("tflite-goldens").exists()
    assert "on the CPU: AVERAGE_POOL_2D, SOFTMAX" in cli("device", MODEL, "--device", "local").out


@pytest.mark.exhaustive
def test_qemu_runs_arm_kernels_beside_the_native_ones_and_gives_no_latency(gate, set_device):
    need_tool("qemu-aarch64")
    set_device(devices=["qemu-arm64", "local"])
    dense("int8").save(MODEL)
    assert gate("golden", "update", "--delegate", "xnnpack").code == 0
    outcome = gate("device")
    emulated, native = outcome.model["devices"]
    assert (outcome.code, emulated["fingerprint"]["abi"]) == (0, "arm64-v8a")
    assert emulated["run"]["golden"] != native["run"]["golden"]
    assert emulated["latency_ms"] == {"p50": None, "p95": None, "p99": None}
    assert "latency" in [skipped["check"] for skipped in outcome.model["skipped"]]
    arrays = [next(Path(it["run"]["golden"]).glob("*.npz")).read_bytes() for it in (emulated, native)]
    assert arrays[0] == arrays[1]  # XNNPACK's int8 kernels agree across processors


def test_a_device_that_cannot_be_reached_leaves_the_others_results(gate, set_device, record):
    set_device()
    dense().save(MODEL)
    record()
    outcome = gate("device", "--device", "phone@not-an-address", "--device", "local")
    assert outcome.code == 2
    assert [device["status"] for device in outcome.model["devices"]] == ["error", "pass"]
    assert "HOST:PORT" in outcome.model["error"]


def test_an_empty_serial_is_named(gate):
    dense().save(MODEL)
    assert "the device '' has no serial" in error_of(gate("device", "--device", ""))


def test_run_takes_only_configured_models_that_passed_so_far(gate, cli, configure):
    for name in ("phone", "host", "drifted"):
        dense().save(Path(f"{name}.tflite"))
    configure("""
        defaults: {rules: {latency-regression: note}}
        models:
          - {path: phone.tflite, device: &local {devices: local, latency_seconds: 0}}
          - host.tflite
          - {path: drifted.tflite, device: *local}
    """)
    assert cli("golden", "update").code == cli("golden", "update", "phone.tflite", "--device", "local").code == 0
    dense(seed=1).save(Path("drifted.tflite"))
    phone, host, drifted = gate("run").json["models"]
    assert (phone["status"], phone["tiers"]) == ("pass", ["static", "simulation", "device"])
    assert {"check": "device", "reason": "the model's config has no `device:`"} in host["skipped"]
    assert (host["status"], drifted["status"], host["devices"], drifted["devices"]) == ("pass", "fail", [], [])
    assert "none has" in cli("run", "host.tflite", "--device", "local").err


def test_checkpoints_are_recorded_and_compared_on_the_device(gate, set_gpu, record, monkeypatch):
    set_gpu(gpu_precision="fp32", beside={"checkpoints": ["step0"]})
    chain("NEG").save(MODEL)
    record()
    assert gate("device").code == 0
    monkeypatch.setenv("MUL_DELEGATE_FAULT", "wrong")
    finding = gate("device").finding("checkpoint-drift")
    assert (finding["location"]["operator"], finding["device"]) == (0, "local")


@pytest.mark.parametrize(
    ("name", "cause"), [("fallbacks.json", "it is not a list"), ("latency.json", "'tflite_gate_latency' is missing")]
)
def test_a_golden_that_lacks_a_part_fails_until_it_is_recorded_again(gate, set_device, record, name, cause):
    set_device()
    dense().save(MODEL)
    path = record() / name
    path.unlink()
    assert f"lacks its file {name}" in gate("device").finding("golden-missing")["message"]
    path.write_text("{}")
    assert gate("device").finding("golden-missing")["message"].endswith(f"has a damaged {name} ({cause})")
    record()
    assert gate("device").code == 0


def test_a_renamed_model_is_recognised_and_its_golden_pruned_whole(gate, set_device, record):
    set_device()
    dense().save(MODEL)
    old = record()
    MODEL.rename("renamed.tflite")
    assert gate("device").finding("golden-missing")["details"] == {"renamed_from": "model.tflite"}
    record("--prune")
    assert not old.parent.exists()


def test_a_failure_says_that_the_library_changed(gate, set_device, record):
    set_device()
    dense().save(MODEL)
    np.save("sample.npy", np.ones((1, 8), np.float32))
    manifest = record("--inputs", "sample.npy") / "manifest.json"
    fields = json.loads(manifest.read_text())
    fields["environment"]["library"] = "old.aar"
    manifest.write_text(json.dumps(fields))
    dense(seed=1).save(MODEL)
    finding = gate("device", "--inputs", "sample.npy").finding("output-drift")
    assert "the library changed from old.aar to litert-lm-api" in finding["message"]
    assert "--inputs sample.npy" in finding["fix"]


@pytest.mark.parametrize(
    ("device", "complaint"),
    [
        ("{delegate: gpu}", "did you mean 'delegates'"),
        ("{delegates: []}", "is empty"),
        ("{runs: 10}", "the least is 30"),
        ("{timeout: 1e30}", "the most is 86400"),
        ("{latency_budget: fast}", "not a time"),
        ("{library: 'http://127.0.0.1/a.aar'}", "needs its hash"),
        ("{library: {url: 'http://127.0.0.1/a.aar'}}", "'url' and 'sha256'"),
        ("{library: {path: a.so, sha256: abc}}", "not a SHA-256"),
    ],
)
def test_a_bad_device_key_names_its_line(cli, configure, device, complaint):
    configure(f"defaults:\n  device: {device}")
    outcome = cli("device", "--device", "local")
    assert outcome.code == 2
    assert ".tflite-gate.yaml:2:" in outcome.err
    assert complaint in outcome.err

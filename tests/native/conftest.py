import json
from pathlib import Path

import pytest

from support.native import mul_delegate, runtime_library


@pytest.fixture(autouse=True)
def _has_the_library():
    runtime_library()


@pytest.fixture
def set_device(configure, monkeypatch):
    """Write a config for `local`. Unless `timed`, a busy machine cannot fail the model for its latency."""

    def write(*, timed=False, beside=None, **device):
        if not timed:
            monkeypatch.setattr("tflite_gate.checks.latency.LEAST_BASELINE_ROUNDS", 4)
        rules = {} if timed else {"latency-regression": "note", "latency-inconclusive": "note"}
        device = {"devices": ["local"], "latency_seconds": 0, **device}
        configure(json.dumps({"defaults": {"device": device, "rules": rules, **(beside or {})}}))

    return write


@pytest.fixture
def set_gpu(set_device):
    """The same, with the test delegate as the GPU."""
    libraries = [str(runtime_library()), str(mul_delegate())]
    return lambda **device: set_device(**{"library": libraries, "delegates": ["gpu"], **device})


@pytest.fixture
def record(gate):
    """Record the golden of `local`, and return its folder."""

    def update(*words):
        outcome = gate("golden", "update", "--device", "local", *words)
        assert outcome.code == 0, outcome.out
        return Path(outcome.model["devices"][0]["run"]["golden"])

    return update

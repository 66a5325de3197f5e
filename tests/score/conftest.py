import json
from pathlib import Path

import numpy as np
import pytest

from support.data import echo


@pytest.fixture
def set_up(configure):
    return lambda **defaults: configure(json.dumps({"defaults": defaults, "models": ["m.tflite"]}))


@pytest.fixture
def classifier():
    """Right on 15 of the 20 samples of test.npz, by a margin that only loud noise closes."""
    classes = np.arange(20) % 4
    labels = np.where(np.arange(20) < 15, classes, (classes + 1) % 4)
    np.savez("test.npz", x=np.eye(4, dtype="float32")[classes], labels=labels)
    return echo("m.tflite", x=[1, 4])


@pytest.fixture
def chamber():
    """Write a chamber file with so many good results in 1,000."""

    def write(good=1000, name="chamber.csv"):
        Path(name).write_text(f"temperature,runs,good\n-20,500,{good - 500}\n60,500,500\n")
        return name

    return write

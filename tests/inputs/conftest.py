from pathlib import Path

import pytest

from support.jobs import job_of
from tflite_gate.core.errors import GateError
from tflite_gate.data import all_cases
from tflite_gate.model.ports import entries
from tflite_gate.model.reader import parse


@pytest.fixture
def stream(configure):
    """Every case of a model whose `inputs` are `data`, under more lines of config. No runtime is started."""

    def cases(*lines, model="model.tflite", inputs="data"):
        configure("\n  ".join(["defaults:", f"inputs: {inputs}", *lines]))
        job = job_of(model)
        parsed = parse(memoryview(Path(model).read_bytes()))
        return all_cases(parsed, entries(parsed), job.settings)

    return cases


@pytest.fixture
def read(stream):
    """The samples among them."""
    return lambda *lines, **named: [case for case in stream(*lines, **named) if case.is_real]


@pytest.fixture
def values(read):
    """The first input of each sample, as flat lists."""
    return lambda *lines, **named: [case.inputs[0].ravel().tolist() for case in read(*lines, **named)]


@pytest.fixture
def refusal(read):
    def message(*lines, **named):
        with pytest.raises(GateError) as caught:
            read(*lines, **named)
        return str(caught.value).replace("\\", "/")

    return message

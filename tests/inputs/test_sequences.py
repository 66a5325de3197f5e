from pathlib import Path

import numpy as np
import pytest

from support.data import echo, running_sum, write
from tflite_gate.goldens.store import load_golden


def test_state_is_kept_inside_each_sequence_only(gate, configure):
    running_sum()
    write("data/a.csv", "1\n2\n3\n")
    write("data/b.npy", np.float32([[[10], [20]], [[100], [200]]]))
    configure("defaults: {inputs: data, sequences: file}")
    (run,) = gate("golden", "update").model["runs"]
    sums = {case.name: outputs[0].values.item() for case, outputs in load_golden(run["golden"]).cases() if case.real}
    assert list(sums.values()) == [1, 3, 6, 10, 30, 100, 300]
    assert gate("simulate").code == 0


def test_noise_follows_a_sequence_as_a_sequence(stream):
    echo(x=[1, 1])
    write("data/a.csv", "1\n2\n")
    write("data/b.csv", "3\n4\n")
    cases = [(case.name, case.continues) for case in stream("sequences: file", "noise_cases: 3") if "csv" in case.name]
    assert cases == [
        ("a.csv[0]", False),
        ("a.csv[1]", True),
        ("a.csv[0]+noise", False),
        ("a.csv[1]+noise", True),
        ("b.csv[0]", False),
        ("b.csv[1]", True),
        ("b.csv[0]+noise", False),
    ]


def test_a_folder_is_a_sequence_in_natural_order(read):
    echo(x=[1, 1])
    for name in ("a/frame10", "a/frame2", "a/frame2x/1", "a/frame3", "b/frame1"):
        write(f"data/{name}.npy", np.zeros(1))
    assert [(case.name, case.continues) for case in read("sequences: folder")] == [
        ("a/frame2.npy", False),
        ("a/frame3.npy", True),
        ("a/frame10.npy", True),
        ("a/frame2x/1.npy", False),
        ("b/frame1.npy", False),
    ]


@pytest.mark.parametrize(("lines", "is_same"), [((), True), (("sequences: file",), False)])
def test_a_step_is_pinned_with_those_before_it(read, lines, is_same):
    echo(x=[1, 1])
    write("data/a.csv", "1\n2\n")
    before = read(*lines)[1].pin
    Path("data/a.csv").write_text("9\n2\n")
    assert (read(*lines)[1].pin == before) == is_same

"""Models take the simulation tier in threads."""

import os
import sys
import threading
from pathlib import Path

import matplotlib
import pytest

from support.adb import wait_for
from support.builder import dense
from tflite_gate.core.parallel import in_parallel, interruption
from tflite_gate.runners.process import head_start, run_command, start_child


def test_models_of_one_name_get_the_reports_and_pictures_that_they_get_alone(gate):
    for seed in range(3):
        Path(f"v{seed}").mkdir()
        dense("int8", seed=seed).save(Path(f"v{seed}/m.tflite"))
    paths, style = [f"v{seed}/m.tflite" for seed in range(3)], dict(dict.items(matplotlib.rcParams))

    def analysed(jobs):
        models = gate("simulate", *paths, "--layers", "--jobs", jobs).json["models"]
        assert all(0 < model["runs"][0].pop("peak_memory_bytes") < 100 << 20 for model in models)
        return models, [Path(model["layer_analysis"]["heat_map"]).read_bytes() for model in models]

    models, pictures = analysed(3)
    assert (models, pictures) == analysed(1)
    assert len(set(pictures)) == 3
    assert dict(dict.items(matplotlib.rcParams)) == style


def interrupt_during(work, has_started):
    def interrupt():
        wait_for(has_started, "the work to start")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        in_parallel(lambda step: step(), [interrupt, work], 2)


def test_an_interrupt_ends_the_child_that_had_a_head_start():
    taken, outcomes = threading.Event(), []

    def wait_for_a_reply():
        child = start_child(sys.executable)
        taken.set()
        try:
            child.receive(3600)
        except KeyboardInterrupt:
            outcomes.append(interruption().is_set())
        finally:
            child.close()

    with head_start():
        interrupt_during(wait_for_a_reply, taken.is_set)
    assert outcomes == [True]


def test_an_interrupt_ends_a_command_of_another_thread():
    pid = Path("pid")
    command = ["sh", "-c", "echo $$ >new; mv new pid; exec sleep 3600"]
    interrupt_during(lambda: run_command(command), pid.exists)
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid.read_text()), 0)

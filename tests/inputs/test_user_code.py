"""The user's functions while models run in parallel."""

import importlib.util
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.data import echo, write
from tflite_gate.core.parallel import in_parallel
from tflite_gate.data.user_code import load_function, running
from tflite_gate.project.settings.common import UserFunction


def call(named):
    function = load_function(named)
    with running(named, "in a test"):
        return function()


@pytest.mark.parametrize(
    "code",
    [
        "from helpers import NAME\ndef f(): return NAME",
        "def f():\n    import helpers\n    return helpers.NAME",
        "def f():\n    from tools.names import NAME\n    return NAME",
    ],
)
def test_two_projects_keep_their_own_modules(project, code):
    for name in "ab":
        write(f"{name}/features.py", code)
        write(f"{name}/helpers.py", f"NAME = '{name}'")
        write(f"{name}/tools/names.py", f"NAME = '{name}'")
    functions = [UserFunction("features", "f", str(project / name)) for name in "ab"]
    assert in_parallel(call, functions * 50, 4) == ["a", "b"] * 50


def test_one_thread_runs_it_at_a_time_and_all_is_restored(project, capsys):
    write(
        "features.py",
        "import time\ncalls = 0\ndef f():\n    global calls\n    seen = calls\n    time.sleep(0.001)\n"
        "    print('hello')\n    calls = seen + 1\n    return calls",
    )
    stdout, path = sys.stdout, list(sys.path)
    assert sorted(in_parallel(call, [UserFunction("features", "f", str(project))] * 40, 4)) == list(range(1, 41))
    assert (sys.stdout, sys.path, "features" in sys.modules) == (stdout, path, False)
    assert capsys.readouterr() == ("", "hello\n" * 40)


def test_the_users_module_hides_a_standard_one_from_no_other_thread(project, monkeypatch):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    own = str(write(project / "colorsys.py", ""))
    with running(UserFunction("features", "f", str(project)), "in a test"), ThreadPoolExecutor() as pool:
        assert importlib.util.find_spec("colorsys").origin == own
        assert pool.submit(importlib.util.find_spec, "colorsys").result().origin != own


def test_a_function_may_fill_one_buffer_for_every_call(stream):
    echo(x=[1, 1])
    write("features.py", "import numpy\nbuffer = numpy.zeros((4, 1))\ndef f(x):\n    buffer[:] = x\n    return buffer")
    passes = []
    for number in (1, 2):
        write(f"data{number}/a.npy", np.array([number]))
        passes.append(case for case in stream("preprocess: features:f", inputs=f"data{number}") if case.is_real)
    assert [(a.inputs[0].item(), b.inputs[0].item()) for a, b in zip(*passes, strict=True)] == [(1, 2)] * 4

import subprocess
import sys

import pytest

from support.builder import ModelBuilder, options

LOAD = "from tflite_micro.python.tflite_micro import runtime; runtime.Interpreter.from_file('model.tflite')"


@pytest.mark.parametrize(("name", "crashes"), [("SUM", True), ("GATHER", False)])
def test_scratch_in_a_second_signature_crashes_tflite_micro(gate, project, name, crashes):
    model = ModelBuilder()
    first, second = model.main, model.graph("second")
    first.operator("ABS", [first.input([4])], [first.output([4])])
    operands = [second.input([4, 4]), second.tensor([], "int32", data=1)]
    second.operator(name, operands, [second.output([4])], options("Reducer" if name == "SUM" else "Gather"))
    for key, graph in (("first", first), ("second", second)):
        model.signature(key, graph, {"x": 0}, {"y": graph.raw.outputs[0]})

    result = gate("check", model.save(project / "model.tflite"), "--target", "tflm")

    assert list(result.rules()) == (["uncalled-scratch"] if crashes else [])
    assert (subprocess.run([sys.executable, "-c", LOAD], cwd=project, check=False).returncode < 0) == crashes

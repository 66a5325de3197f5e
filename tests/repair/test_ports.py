import pytest

from support.builder import ModelBuilder
from support.repairs import Repaired
from tflite_gate.model.ports import entries
from tflite_gate.project.settings import Contract, PortContract

INNER = {"type": "int8", "scale": 1 / 128, "zero_point": -3}


def behind_conversions(type="float32", size=8):
    model = ModelBuilder()
    graph, outer = model.main, {"scale": 1 / 128, "zero_point": 125} if type == "uint8" else {}
    x, y = graph.input([1, size], type, name="x", **outer), graph.output([1, size], type, name="y", **outer)
    inner_x, inner_y = graph.tensor([1, size], **INNER), graph.tensor([1, size], **INNER)
    graph.operator("QUANTIZE", [x], [inner_x])
    graph.operator("RELU", [inner_x], [inner_y])
    graph.operator("QUANTIZE" if outer else "DEQUANTIZE", [inner_y], [y])
    model.signature("serve", graph, {"x": x}, {"y": y})
    return model


def ports(repaired):
    (entry,) = entries(repaired.model)
    return [(entry.key, it.name, it.type, it.zero_point) for it in (*entry.inputs, *entry.outputs)]


def contract(source, result):
    inputs, outputs = ((PortContract(None, it, None, None, None),) for it in (source, result))
    return Contract(None, inputs, outputs)


@pytest.mark.parametrize(("type", "zero_point", "count"), [("int8", -3, 1), ("uint8", 125, 3)])
def test_ports_get_the_type_that_the_contract_asks_for(type, zero_point, count):
    repaired = Repaired(behind_conversions(), unsafe=True, contract=contract(type, type))

    assert (repaired.steps, repaired.left, len(repaired.operators)) == (["quantized-ports"], [], count)
    assert ports(repaired) == [("serve", "x", type, zero_point), ("serve", "y", type, zero_point)]
    assert repaired.error() < 1.01 / 128


def test_a_port_that_is_as_expected_stays():
    repaired = Repaired(behind_conversions(), unsafe=True, contract=contract("int8", "float32"))

    assert (repaired.operators, repaired.left) == (["RELU", "DEQUANTIZE"], [])


def test_float_ports_go_only_if_the_arena_then_fits():
    fitting, hopeless = (Repaired(behind_conversions(size=8192), unsafe=True, arena=it) for it in (24_000, 12_000))

    assert (fitting.operators, fitting.left) == (["RELU"], [])
    assert (hopeless.steps, hopeless.left) == ([], ["arena-budget"])


def test_uint8_ports_go_where_the_target_cannot_convert_them():
    repaired = Repaired(behind_conversions("uint8"), "tflm@2021-08-16", unsafe=True)

    assert (repaired.operators, repaired.left) == (["RELU"], [])
    assert repaired.error() == 0


def test_float_ports_stay_in_a_sound_model():
    assert Repaired(behind_conversions(), unsafe=True).steps == []


def test_float_ports_go_where_the_user_forbids_any_operator_on_the_cpu():
    assert Repaired(behind_conversions(), "edgetpu", unsafe=True).steps == []
    strict = Repaired(behind_conversions(), "edgetpu", unsafe=True, rules={"accelerator-fallback": "error"})

    assert (strict.operators, strict.left) == (["RELU"], ["accelerator-unused"])


def test_ports_get_the_type_that_the_firmware_uses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "main.cpp").write_text(
        """tflite::MicroInterpreter interpreter(tflite::GetModel(model_data), resolver, arena, size);
        int step() { interpreter.input(0)->data.int8[0] = 1; return interpreter.output(0)->data.f[0] > 0; }"""
    )

    repaired = Repaired(behind_conversions(), unsafe=True, loader=("main.cpp",))

    assert (repaired.operators, repaired.left) == (["RELU", "DEQUANTIZE"], [])

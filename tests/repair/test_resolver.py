"""A repair may bring an operator that the firmware's resolver lacks."""

from support.builder import dense

FIRMWARE = """tflite::MicroMutableOpResolver<4> resolver;
void setup() {{
  resolver.AddFullyConnected(); resolver.AddReshape(); {}
  static tflite::MicroInterpreter interpreter(tflite::GetModel(model_data), resolver, arena, size);
}}"""


def test_fix_passes_once_its_advice_is_followed(project, configure, gate):
    model = dense("int8")
    for tensor in model.main.raw.tensors[1:3]:
        tensor.quantization.scale = [tensor.quantization.scale[0] / n for n in (1, 2, 3, 4)]
        tensor.quantization.zeroPoint = [0] * 4
    model.save(project / "m.tflite")
    configure("models: [{path: m.tflite, targets: [tflm@2023-01-01], loader: [main.cc]}]")
    (project / "main.cc").write_text(FIRMWARE.format(""))

    advice = gate("fix", "m.tflite", "--in-place").finding("resolver-missing-op")["fix"]
    assert advice == "Add `resolver.AddConv2D();` after main.cc:3. Then run this command again."

    (project / "main.cc").write_text(FIRMWARE.format("resolver.AddConv2D();"))
    assert (gate("fix", "m.tflite", "--in-place").code, gate("check").code) == (0, 0)

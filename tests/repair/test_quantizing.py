"""`fix --quantize int8`, with Google's quantizer itself."""

import io
import sys
import zipfile

import numpy as np
import pytest

from support.builder import ModelBuilder, dense, options
from support.jobs import job_holding
from support.needs import quantizer_python
from tflite_gate.checks.repair.mending import static_findings
from tflite_gate.checks.repair.quantizing import quantize
from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Finding, Skipped
from tflite_gate.data.samples import sample_cases
from tflite_gate.model.arithmetic import arithmetic, quantization_mode
from tflite_gate.model.metadata import attachments
from tflite_gate.model.ports import entries
from tflite_gate.model.reader import parse
from tflite_gate.runners.host import Host, HostRunner
from tflite_gate.runners.runner import evaluate
from tflite_gate.targets.runtimes import MICRO_PACKAGE

WIDTH = 16


class Quantized:
    """`findings` are by rule, and `skipped` has the reasons."""

    def __init__(self, content, target="tflm", **settings):
        settings["runtime_python"] = settings.get("runtime_python") or {"litert-quantizer": quantizer_python()}
        self.old = job_holding(content, targets=(target,), **settings)
        results = list(self._run())
        self.findings = {it.rule: it for it in results if isinstance(it, Finding)}
        self.skipped = [it.reason for it in results if isinstance(it, Skipped)]
        self.model = self.job.model
        self.modes = [mode for graph, it in self.model.operators() if (mode := arithmetic(graph, it))]

    def _run(self):
        self.job = yield from quantize(self.old)

    def error(self, host):
        """Returns the largest difference from the float model on the samples, as a share of the largest output."""
        old, new = self._outputs(self.old.model, Host()), self._outputs(self.model, host)
        return max(np.abs(a - b).max() for a, b in zip(old, new, strict=True)) / max(np.abs(a).max() for a in old)

    def _outputs(self, model, host):
        settings, made_for = self.old.settings, entries(self.old.model)
        cases = sample_cases(settings.inputs or settings.dataset, self.old.model, made_for, settings)
        with HostRunner(host, settings) as runner:
            runner.load(model)
            return [array for it in evaluate(runner, cases, runner.entries(model), made_for) for array in it.outputs]


def samples(count=200, width=WIDTH):
    return np.random.RandomState(1).uniform(-1, 1, (count, width)).astype(np.float32)


def saved(path, **arrays):
    np.savez(path, **arrays)
    return (str(path),)


def chain(matrices):
    model = ModelBuilder()
    graph = model.main
    source = graph.input([1, matrices[0].shape[1]], name="x")
    for n, matrix in enumerate(matrices, 1):
        constants = [graph.tensor(matrix.shape, data=matrix), graph.tensor([len(matrix)], data=0)]
        result = (graph.output if n == len(matrices) else graph.tensor)([1, len(matrix)])
        graph.operator("FULLY_CONNECTED", [source, *constants], [result], options("FullyConnected"))
        source = result
    return model


def fragile(tmp_path):
    """The second of four layers has huge weights for a feature that is always zero, and they crush the others."""
    random = np.random.RandomState(0)
    matrices = [np.linalg.qr(random.randn(WIDTH, WIDTH))[0] for _ in range(4)]
    matrices[0][0], matrices[1][:, 0] = 0, 100
    x = samples(300)
    scores = x @ np.linalg.multi_dot(matrices[::-1]).T
    is_clear = np.diff(np.sort(scores)[:, -2:]).ravel() > 0.1
    return chain(matrices).build(), saved(tmp_path / "set.npz", x=x[is_clear], labels=scores.argmax(1)[is_clear])


def test_exactly_the_fragile_layer_stays_in_float(tmp_path):
    content, dataset = fragile(tmp_path)
    result = Quantized(content, dataset=dataset)
    assert result.modes == ["int8", "float32", "int8", "int8"]
    assert {rule: it.severity for rule, it in result.findings.items()} == {
        "layers-kept-in-float": "note",
        "quantized": "note",
    }
    cost = result.findings["layers-kept-in-float"].details
    assert cost["layers"] == [{"subgraph": 0, "operator": 1, "op": "FULLY_CONNECTED"}]
    assert cost["all_int8"]["metrics"][0]["value"] < 0.9 < 0.98 < cost["kept"]["metrics"][0]["value"]
    assert cost["all_int8"]["flash_bytes"] < cost["kept"]["flash_bytes"] == len(result.model.data)
    assert result.error(Host(MICRO_PACKAGE, "reference")) < 0.05


def test_a_layer_that_does_not_fit_in_float_is_not_kept(tmp_path):
    content, dataset = fragile(tmp_path)
    result = Quantized(content, dataset=dataset, arena=1950)
    assert set(result.modes) == {"int8"}
    assert [it for it in static_findings(result.job) if it.severity == "error"] == []
    error = result.findings["quantization-drop"]
    assert error.severity == "error"
    assert "operator 1 (FULLY_CONNECTED) cannot stay in float on tflm" in error.message


def test_it_keeps_signatures_names_metadata_and_appended_files(tmp_path):
    model = dense(inputs=WIDTH)
    main = model.main
    main.operator("LEAKY_RELU", [3], [main.output([1, 4], name="leaky")], options("LeakyRelu", alpha=0.5))
    main.raw.outputs.reverse()
    model.signature("first", main, {"features": 0}, {"scores": 3, "active": 4})
    other = model.graph("other")
    other.operator("TANH", [other.input([1, 3], name="x")], [other.output([1, 3], name="y")])
    model.signature("second", other, {"angle": 0}, {"squashed": 1})
    model.metadata("owner", b"audio team")
    file = io.BytesIO(model.build())
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "a\nb\nc\nd\n")
    inputs = saved(tmp_path / "a.npz", features=samples()) + saved(tmp_path / "b.npz", angle=samples(20, 3))

    result = Quantized(file.getvalue(), "litert", inputs=inputs)

    def names(model):
        return [(it.key, [(port.name, port.tensor_name) for port in it.inputs + it.outputs]) for it in entries(model)]

    assert names(result.model) == names(result.old.model)
    assert {port.type for it in entries(result.model) for port in it.inputs + it.outputs} == {"int8"}
    assert result.model.metadata["owner"] == b"audio team"
    assert attachments(result.model).read("labels.txt") == b"a\nb\nc\nd\n"
    assert result.error(Host()) < 0.02
    assert "signature 'second' was calibrated on 20 samples" in result.findings["few-calibration-samples"].message
    assert result.findings["not-quantizable"].details["float_operators"] == {"LEAKY_RELU": 1}
    assert result.skipped == ["it was not judged, because the config names no `dataset`"]


def test_a_large_old_float16_model_runs_on_tflite_micro_and_no_sample_is_clipped(tmp_path):
    """The quantizer stores 256 KiB of weights outside the flatbuffer, and reads no old operator code."""
    weights = np.random.RandomState(0).uniform(-1, 1, (520, 520))
    model = ModelBuilder()
    graph = model.main
    x, y, widened = graph.input([1, 520], name="x"), graph.output([1, 520]), graph.tensor(weights.shape, name="")
    graph.operator("DEQUANTIZE", [graph.tensor(weights.shape, "float16", data=weights, name="")], [widened])
    graph.operator("FULLY_CONNECTED", [x, widened, -1], [y], options("FullyConnected"))
    for code in model.raw.operatorCodes:
        code.builtinCode = 0
    x = samples(100, 520)
    x[3] *= 4
    result = Quantized(model.build(), inputs=saved(tmp_path / "x.npz", x=x))
    assert quantization_mode(result.model) == "int8"
    assert list(result.findings) == ["quantized"]
    assert not result.model.outside_buffers
    assert max(len(tensor.quantization.scales) for _, tensor in result.model.tensors()) == 520
    assert result.error(Host(MICRO_PACKAGE, "reference")) < 0.03


def test_operators_that_only_arrange_values_need_no_float(tmp_path):
    model = dense(inputs=WIDTH)
    graph = model.main
    graph.raw.outputs.clear()
    axis, halves = graph.tensor([], "int32", data=1), [graph.tensor([1, 2]), graph.tensor([1, 2])]
    graph.operator("SPLIT", [axis, 3], halves, options("Split", numSplits=2))
    graph.operator("EXPAND_DIMS", [halves[0], axis], [graph.output([1, 1, 2])])
    graph.operator("SHAPE", [3], [graph.output([2], "int32")], options("Shape", outType=2))
    result = Quantized(model.build(), inputs=saved(tmp_path / "x.npz", x=samples(5)))
    assert {tensor.type for _, tensor in result.model.tensors()} == {"int8", "int32"}
    assert len(result.model.subgraphs[0].outputs) == 2
    assert result.error(Host(MICRO_PACKAGE, "reference")) < 0.02


def test_dense_layers_get_one_scale_where_the_target_miscomputes_more(tmp_path):
    result = Quantized(dense(inputs=WIDTH).build(), "litert@2.7", inputs=saved(tmp_path / "x.npz", x=samples(5)))
    (weights,) = (tensor for _, tensor in result.model.tensors() if tensor.name == "weights")
    assert len(weights.quantization.scales) == 1
    assert [(code.name, code.version) for code in result.model.operator_codes] == [("FULLY_CONNECTED", 4)]
    assert static_findings(result.job) == []


def test_a_sample_with_nan_is_named(tmp_path):
    x = samples(3)
    x[1, 2] = np.nan
    with pytest.raises(GateError, match=r"'x.npz\[1\]' holds NaN"):
        Quantized(dense(inputs=WIDTH).build(), inputs=saved(tmp_path / "x.npz", x=x))


def test_an_int8_model_stays_as_it_is():
    result = Quantized(dense("int8").build(), runtime_python=sys.executable)
    assert result.job is result.old
    assert result.skipped == ["the model is int8 already"]


@pytest.mark.parametrize(
    ("type", "settings", "words"),
    [
        ("uint8", {}, r"is quantized already \(uint8\)"),
        ("float32", {}, "needs real samples"),
        ("float32", {"inputs": ("x.npy",)}, r"the quantizer is not installed.*pip install 'tflite-gate\[quantize\]'"),
    ],
)
def test_what_cannot_be_quantized_gets_a_clear_error(type, settings, words):
    with pytest.raises(GateError, match=words):
        Quantized(dense(type).build(), runtime_python=sys.executable, **settings)


def test_the_command_takes_whole_numbers_as_real_values_and_writes_a_model_that_passes(gate, project):
    dense(inputs=WIDTH).save(project / "float.tflite")
    np.save(project / "pixels.npy", np.uint8(samples() * 100 + 100))
    (project / ".tflite-gate.yaml").write_text(
        f"defaults: {{runtime_python: {{litert-quantizer: '{quantizer_python()}'}}}}\nmodels: [float.tflite]"
    )
    flags = ["--target", "litert", "--quantize", "int8", "--inputs", "pixels.npy"]
    assert gate("fix", "float.tflite", *flags, "-o", "int8.tflite").code == 0
    assert quantization_mode(parse((project / "int8.tflite").read_bytes())) == "int8"

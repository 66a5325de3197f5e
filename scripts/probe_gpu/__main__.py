"""Probe LiteRT's GPU accelerator, on the driver that VK_DRIVER_FILES names.

    PYTHONPATH=scripts:tests python -m probe_gpu [OPERATOR...]

Each model runs in fp32, and its outputs are compared with the CPU's. All of them take about two minutes.
It records each model's verdict in tests/targets/gpu_accelerator.json, and prints those that `check` predicts otherwise.
"""

import sys

import numpy as np

from probe_gpu.cases import RECIPES, explore
from probe_gpu.record import outcome, predict, read_record, write_record
from tflite_gate.model.ports import entries
from tflite_gate.model.reader import parse
from tflite_gate.project.settings import Settings
from tflite_gate.runners.gpu import GpuFailure, GpuRunner
from tflite_gate.runners.host import Host, HostRunner
from tflite_gate.runners.runner import Call, RuntimeFailure

VERDICTS = {"unused": "cpu", "refusal": "refuses", "crash": "crashes", "shader": "miscomputes"}


class Reference(HostRunner):
    """The CPU's built-in kernels. Some cases crash them, and must not take the later ones along."""

    def _crash(self, lost, call):
        failure = super()._crash(lost, call)
        self._restart()
        return failure


def outputs(runner, model, arrays):
    runner.load(model)
    (reply,) = runner.run([Call("the probe", entries(model)[0], arrays)])
    return reply.outputs


def agree(model, expected, found):
    """The GPU computes quantized operators in floats, so it may be two steps off, or 2% where the CPU rounds inputs."""
    graph = model.subgraphs[0]
    share = 0.02 if any(tensor.quantization for tensor in graph.tensors) else 0
    for index, cpu, gpu in zip(graph.outputs, expected, found, strict=True):
        cpu, gpu = cpu.astype(float), gpu.astype(float)
        allowed = 2 if graph.tensors[index].scale else 1e-3 + share * np.nanmax(abs(cpu))
        if cpu.size != gpu.size or not np.allclose(gpu.ravel(), cpu.ravel(), rtol=0.01, atol=allowed, equal_nan=True):
            return False
    return True


def measure(cpu, gpu, content, arrays):
    """Returns the verdict and LiteRT's words for it. The verdict is None if the CPU cannot run the model."""
    model = parse(content)
    try:
        expected = outputs(cpu, model, arrays)
    except RuntimeFailure:
        expected = []
    if not expected:
        return None, ""
    try:
        return ("gpu" if agree(model, expected, outputs(gpu, model, arrays)) else "miscomputes"), ""
    except GpuFailure as failure:
        return VERDICTS[failure.kind], str(failure)


def main(operators):
    verdicts = {name: it for name, it in read_record().items() if name.split()[0] not in operators}
    host, settings, differences = Host(kernels="builtin"), Settings(kernels="builtin"), []
    with Reference(host, settings) as cpu, GpuRunner(host, settings) as gpu:
        gpu.precision = "fp32"

        def verdict_of(name, content, arrays):
            verdict, words = measure(cpu, gpu, content, arrays)
            if verdict and outcome(verdict) != (predicted := predict(content)):
                differences.append(name)
                print(f"{name}: {verdict}, predicted {predicted}. {words}", flush=True)
            return verdict

        verdicts |= explore(verdict_of, operators)
    write_record(verdicts)
    print(f"{len(differences)} differences")


if __name__ == "__main__":
    main(sys.argv[1:] or list(RECIPES))

"""The emulated Cortex-M55 against the host's wheel and against `check`, on the corpus."""

from pathlib import Path

import pytest

from support.jobs import job_holding
from support.micro import needs_m55
from support.needs import corpus_rows, need_module
from tflite_gate.data.generated import generated_cases
from tflite_gate.runners.devices import CORTEX_M55, Unsupported, open_device
from tflite_gate.runners.host import Host, HostRunner
from tflite_gate.runners.runner import RuntimeFailure, Timed, call_for
from tflite_gate.targets.runtimes import MICRO_PACKAGE

M55, M4 = "apollo510", "stm32f407vg"
MLPERF_TINY = {"kws_ref_model": 1.72e6, "vww_96_int8": 6.20e6, "pretrainedResnet_quant": 4.61e6, "ad01_int8": 0.119e6}
# These fail a model for its size, which says nothing of what a kernel takes.
SIZE_RULES = {"flash-overflow", "ram-overflow"}


@pytest.fixture(autouse=True)
def m55():
    needs_m55()


def errors(report, target):
    found = (it for it in report["findings"] if it["severity"] == "error" and it["target"] in (target, None))
    return {it["rule"] for it in found} - SIZE_RULES


def loads(path, arena=None):
    """Raises Unsupported where the image lacks what the model needs."""
    job = job_holding(path.read_bytes(), targets=(M55,))
    with open_device(CORTEX_M55, job, job.model) as runner:
        try:
            runner.load(job.model, arena=arena)
        except RuntimeFailure:
            return False
    return True


def test_what_check_passes_loads_in_the_predicted_arena(gate, corpus, stride):
    """A model that the image refuses must fail `check`, so only those that pass on either core need to be tried."""
    paths = [corpus / row["file"] for row in corpus_rows()[::stride]]
    reports = gate("check", "--target", M55, "--target", M4, *paths).json["models"]
    assert len(reports) == len(paths)
    verdicts = {}
    for report in reports:
        if not (errors(report, M55) and errors(report, M4)):
            try:
                verdicts[report["path"]] = loads(Path(report["path"]), report["memory"]["arena_bytes"])
            except Unsupported:
                continue
    assert len(verdicts) > 100 // stride
    assert [path for path, has_loaded in verdicts.items() if not has_loaded] == []


@pytest.mark.parametrize("name", ["dense_softmax.16x8", "transpose_conv.16x8"])
def test_the_image_and_check_refuse_what_only_cmsis_nn_does(gate, corpus, name):
    path = corpus / f"converted/{name}.tflite"
    report = gate("check", "--target", M55, "--target", M4, "--target", "tflm", path).model
    assert not loads(path)
    assert [bool(errors(report, target)) for target in (M55, M4, "tflm")] == [True, True, False]


@pytest.mark.parametrize(("name", "instructions"), MLPERF_TINY.items())
def test_mlperf_tiny_gives_the_wheels_outputs_and_repeats_its_counts(corpus, name, instructions):
    need_module("tflite_micro")
    job = job_holding((corpus / f"public/tiny/{name}.tflite").read_bytes())
    with HostRunner(Host(MICRO_PACKAGE, "reference"), job.settings) as wheel:
        wheel.load(job.model)
        (entry,) = wheel.entries(job.model)
        calls = [call_for(case, entry) for case in generated_cases(entry, job.settings)]
        calls = [*calls[:2], *calls[-2:]]
        expected = [reply.outputs[0].tobytes() for reply in wheel.run(calls)]
    assert len(set(expected)) > 1
    costs = []
    for _ in range(2):
        with open_device(CORTEX_M55, job, job.model) as runner:
            loaded = runner.load(job.model)
            if not costs:
                assert [reply.outputs[0].tobytes() for reply in runner.run(calls)] == expected
            costs.append(runner.cost(Timed(loaded, calls[-1])))
    assert costs[0] == costs[1]
    assert costs[0].total == pytest.approx(instructions, rel=0.1)

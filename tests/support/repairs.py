"""Runs repair passes on built models, and both versions on the real runtimes."""

import numpy as np

from support.jobs import job_holding
from support.needs import legacy_python
from tflite_gate.checks.repair.mending import mend, static_findings
from tflite_gate.data.generated import generated_cases
from tflite_gate.model.ports import entries
from tflite_gate.model.reader import parse
from tflite_gate.rewrite.passes import all_passes
from tflite_gate.runners.host import Host, HostRunner
from tflite_gate.runners.runner import evaluate
from tflite_gate.targets.runtimes import LEGACY_PACKAGE, MICRO_PACKAGE

REFERENCE, XNNPACK, MICRO = Host(kernels="reference"), Host(), Host(MICRO_PACKAGE, "reference")

# Starting a runtime takes longer than all else in a test, so those of one module share their processes.
_runners = {}


def legacy():
    """TFLite 2.14."""
    return Host(LEGACY_PACKAGE, "builtin", legacy_python())


def close_runners():
    while _runners:
        _runners.popitem()[1].__exit__()


class Repaired:
    """What the passes make of a ModelBuilder's model: `steps` names them, and `left` the rules that still object."""

    def __init__(self, builder, target="tflm", unsafe=False, **settings):
        job = job_holding(builder.build(), targets=(target,), **settings)
        self.settings, self.old = job.settings, job.model
        kinds = ("safe", "unsafe") if unsafe else ("safe",)
        steps = list(mend(job, [it for it in all_passes() if it.kind in kinds]))
        job = steps[-1].job if steps else job
        self.steps, self.model = [it.repair.name for it in steps], parse(job.model.data)
        self.left = sorted({it.rule for it in static_findings(job)})
        self.operators = [operator.name for _, operator in self.model.operators()]

    def error(self, on=MICRO, reference=REFERENCE):
        """Returns the largest difference between the real outputs of the old and the new model, on random inputs."""
        pairs = zip(self._outputs(self.old, reference), self._outputs(self.model, on), strict=True)
        return max(float(np.abs(old.astype(float) - new.astype(float)).max()) for old, new in pairs)

    def _outputs(self, model, host):
        if host.package.name not in _runners:
            _runners[host.package.name] = HostRunner(host, self.settings).__enter__()
        with _runners[host.package.name].switched_to(host, self.settings) as runner:
            runner.load(model)
            made_for = entries(self.old)[:1]
            cases = [it for it in generated_cases(made_for[0], self.settings) if it.name.startswith("random")]
            results = list(evaluate(runner, cases, runner.entries(model), made_for))
        assert [it.rejection for it in results if it.rejection] == []
        return [array for result in results for array in result.outputs]

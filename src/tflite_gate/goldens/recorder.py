"""Records a run as a golden, within a budget of bytes."""

from __future__ import annotations

from collections import defaultdict
from hashlib import sha256
from math import prod

import numpy as np

from tflite_gate.core.errors import GateError
from tflite_gate.core.units import format_size
from tflite_gate.data.arrays import Array
from tflite_gate.goldens.golden import (
    MOST_BYTES,
    SUMMARY,
    Expected,
    Golden,
    arrays_name,
    count_non_finite,
    stored_outputs,
)
from tflite_gate.goldens.manifest import Manifest, StoredCase, StoredOutput
from tflite_gate.goldens.sampling import Sampling
from tflite_gate.runners.runner import CaseResult

# A model on two runtimes, or on one with checkpoints and two devices, then stays under 10 MB.
OUTPUTS_BUDGET, SMALL_BUDGET = 3_000_000, 1_500_000

_MOST_CASES = 100_000
_LEAST_SAMPLE = 64


class Recorder:
    """Stores outputs whole while they fit the budget, and then ever smaller samples of them.

    The budget does not apply if the manifest has a sample size of its own.
    """

    def __init__(self, manifest: Manifest, budget: int | None = None) -> None:
        self._manifest = manifest.replace(cases=[])
        self._budget = None if manifest.sample else budget
        self._outputs = stored_outputs(manifest)
        self._kept: list[list[Expected]] = []
        self._size = self._largest = 0

    def add(self, result: CaseResult) -> None:
        case = result.case
        if len(self._kept) == _MOST_CASES:
            raise GateError(
                f"a golden holds at most {_MOST_CASES:,} cases: lower `random_cases`, or name a large set as `dataset`"
            )
        stored = [StoredOutput(it.shape, _rounded_hash(it), count_non_finite(it)) for it in result.outputs]
        self._manifest.cases.append(
            StoredCase(case.name, case.entry.key, case.pin, case.is_real, stored, result.rejection)
        )
        whole = [Expected(it, values.ravel()) for it, values in zip(stored, result.outputs, strict=True)]
        self._keep(self._manifest.cases[-1], whole)
        self._largest = max([self._largest, *(values.size for values in result.outputs)])
        while self._budget and self._size > self._budget and self._sample > _LEAST_SAMPLE:
            self._halve()
        _check_size(self._size)

    def finish(self) -> Golden:
        parts = defaultdict(list)
        for case, outputs in zip(self._manifest.cases, self._kept, strict=True):
            for (key, _), output in zip(self._outputs[case.signature], outputs, strict=False):
                parts[key].append(output.values)
                if output.summary is not None:
                    parts[key + SUMMARY].append(output.summary)
        arrays = {key: np.concatenate(values) for key, values in parts.items()}
        _check_size(sum(values.nbytes for values in arrays.values()))  # strings were padded to the longest
        return Golden(self._manifest.replace(arrays=arrays_name(arrays)), arrays)

    @property
    def _sample(self) -> int:
        return self._manifest.sample or self._largest

    def _halve(self) -> None:
        self._manifest = self._manifest.replace(sample=max(self._sample // 2, _LEAST_SAMPLE))
        self._outputs = stored_outputs(self._manifest)
        kept, self._kept, self._size = self._kept, [], 0
        for case, outputs in zip(self._manifest.cases, kept, strict=True):
            self._keep(case, outputs)

    def _keep(self, case: StoredCase, outputs: list[Expected]) -> None:
        samplings = self._outputs[case.signature]
        kept = [_shrunk(it, sampling, case.name) for it, (_, sampling) in zip(outputs, samplings, strict=False)]
        self._kept.append(kept)
        self._size += sum(it.values.nbytes + (0 if it.summary is None else it.summary.nbytes) for it in kept)


def _shrunk(output: Expected, sampling: Sampling, case: str) -> Expected:
    size = prod(output.stored.shape)
    if output.values.size < size:
        return output._replace(values=output.values[: sampling.kept(size)].copy())
    whole = output.values.reshape(output.stored.shape)
    return Expected(output.stored, sampling.sample(whole, case), sampling.summary(whole))


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise GateError(f"the outputs take more than {format_size(MOST_BYTES)}; set `golden_sample: 4096`")


def _rounded_hash(values: Array) -> str:
    if values.dtype.kind == "f":
        # Adding zero turns -0.0 into 0.0, and NaN has many bit patterns.
        values = np.nan_to_num(np.round(values.astype(np.float64), 3) + 0.0, nan=0.0005)
    return sha256(values.tobytes()).hexdigest()[:12]

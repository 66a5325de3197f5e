"""A golden in memory, and its recording from a run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from hashlib import sha256
from math import prod
from typing import NamedTuple

import numpy as np

from tflite_gate.core.errors import GateError
from tflite_gate.core.units import format_size
from tflite_gate.data import seeded
from tflite_gate.data.arrays import Array
from tflite_gate.goldens.manifest import DamagedGolden, Manifest, StoredCase, StoredOutput
from tflite_gate.runners.runner import CaseResult

MOST_BYTES, _MOST_CASES = 1 << 30, 100_000


class Golden(NamedTuple):
    """A manifest and its outputs. Each of `arrays` holds one output's flattened values, case after case."""

    manifest: Manifest
    arrays: dict[str, Array]

    def cases(self) -> Iterator[tuple[StoredCase, list[Array]]]:
        for case, spans in self._spans():
            yield case, [self.arrays[key][span] for key, span in spans]

    def check_complete(self) -> None:
        ends = {key: span.stop for _, spans in self._spans() for key, span in spans}
        if not ends or {key: (end,) for key, end in ends.items()} != {k: v.shape for k, v in self.arrays.items()}:
            raise DamagedGolden(f"has other cases in its manifest than in {self.manifest.arrays}")

    def _spans(self) -> Iterator[tuple[StoredCase, list[tuple[str, slice]]]]:
        ends: defaultdict[str, int] = defaultdict(int)
        for case in self.manifest.cases:
            spans = []
            for position, output in enumerate(case.outputs):
                key, size = _array_key(self.manifest, case.signature, position), prod(output.shape)
                start = ends[key]
                ends[key] += min(size, self.manifest.sample or size)
                spans.append((key, slice(start, ends[key])))
            yield case, spans


class Recorder:
    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._parts: defaultdict[str, list[Array]] = defaultdict(list)
        self._size = 0

    def add(self, result: CaseResult) -> None:
        case = result.case
        if len(self._manifest.cases) == _MOST_CASES:
            raise GateError(
                f"a golden holds at most {_MOST_CASES:,} cases: lower `random_cases`, or name a large set as `dataset`"
            )
        outputs = [
            StoredOutput(values.shape, _rounded_hash(values), count_non_finite(values)) for values in result.outputs
        ]
        self._manifest.cases.append(
            StoredCase(case.name, case.entry.key, case.pin, case.is_real, outputs, result.rejection)
        )
        for position, values in enumerate(result.outputs):
            part = stored_values(values, self._manifest.sample)
            self._parts[_array_key(self._manifest, case.entry.key, position)].append(part)
            self._size += part.nbytes
        _check_size(self._size)

    def finish(self) -> Golden:
        arrays = {key: np.concatenate(parts) for key, parts in self._parts.items()}
        _check_size(sum(values.nbytes for values in arrays.values()))  # strings were padded to the longest
        return Golden(self._manifest.replace(arrays=arrays_name(arrays)), arrays)


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise GateError(f"the outputs take more than {format_size(MOST_BYTES)}; set `golden_sample: 4096`")


def arrays_name(arrays: dict[str, Array]) -> str:
    """Names the .npz file by its content, so that new outputs never overwrite those of the old manifest."""
    digest = sha256()
    for key, values in sorted(arrays.items()):
        digest.update(f"{key} {values.dtype.str} {values.size} ".encode())
        digest.update(values.tobytes())
    return f"outputs-{digest.hexdigest()[:16]}.npz"


def stored_values(values: Array, sample: int | None) -> Array:
    """Returns the elements of an output that a golden stores: all of them, or a sample."""
    flat = values.ravel()
    return flat[sample_indices(flat.size, sample)] if sample and flat.size > sample else flat


@lru_cache(maxsize=32)
def sample_indices(size: int, sample: int) -> Array:
    """Picks one index from each of `sample` equal ranges. A fixed stride could hit one channel only."""
    edges = np.arange(sample + 1, dtype=np.int64) * size // sample
    return np.asarray(edges[:-1] + (seeded.uniform("sample", (sample,)) * np.diff(edges)).astype(np.int64))


def count_non_finite(values: Array) -> int:
    return values.size - int(np.count_nonzero(np.isfinite(values))) if values.dtype.kind in "fc" else 0


def _array_key(manifest: Manifest, signature: str | None, position: int) -> str:
    return f"entry{[entry.key for entry in manifest.entries].index(signature)}_output{position}"


def _rounded_hash(values: Array) -> str:
    if values.dtype.kind == "f":
        # Adding zero turns -0.0 into 0.0, and NaN has many bit patterns.
        values = np.nan_to_num(np.round(values.astype(np.float64), 3) + 0.0, nan=0.0005)
    return sha256(values.tobytes()).hexdigest()[:12]

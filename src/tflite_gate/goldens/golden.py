"""A golden in memory: its manifest, and the values that it expects of each case."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from hashlib import sha256
from math import prod
from typing import NamedTuple

import numpy as np

from tflite_gate.data.arrays import Array
from tflite_gate.goldens.manifest import DamagedGolden, Manifest, StoredCase, StoredOutput
from tflite_gate.goldens.sampling import Sampling
from tflite_gate.project.settings import Settings

MOST_BYTES = 1 << 30
SUMMARY = "_summary"
_LOGITS = "logits_"


class Expected(NamedTuple):
    """One output of one case. `values` are flat, and if they are only a sample, there may be a `summary`."""

    stored: StoredOutput
    values: Array
    summary: Array | None = None


class Golden(NamedTuple):
    """A manifest and its outputs. Each of `arrays` holds one output's flattened values, case after case."""

    manifest: Manifest
    arrays: dict[str, Array]

    def cases(self) -> Iterator[tuple[StoredCase, list[Expected]]]:
        ends: Counter[str] = Counter()

        def take(key: str, size: int) -> Array:
            ends[key] += size
            return self.arrays[key][ends[key] - size : ends[key]]

        for case, sizes in self._sizes():
            yield (
                case,
                [
                    Expected(stored, take(key, kept), take(key + SUMMARY, summarised) if summarised else None)
                    for stored, (key, kept, summarised) in zip(case.outputs, sizes, strict=True)
                ],
            )

    def logits(self) -> Golden:
        """Returns the logits as a golden of their own, whose outputs they are."""
        manifest = self.manifest
        cases = [case.replace(outputs=case.logits, logits=[]) for case in manifest.cases if case.logits]
        own = manifest.replace(entries=manifest.logits, sample=manifest.logit_sample, roles={}, logits=[], cases=cases)
        return Golden(own, {key.removeprefix(_LOGITS): it for key, it in self.arrays.items() if _LOGITS in key})

    def with_logits(self, logits: Golden) -> Golden:
        """`logits` must hold some of this golden's cases, in the same order."""
        outputs = {(case.signature, case.name): case.outputs for case in logits.manifest.cases}
        arrays = self.arrays | {_LOGITS + key: values for key, values in logits.arrays.items()}
        manifest = self.manifest.replace(
            arrays=arrays_name(arrays),
            logits=logits.manifest.entries,
            logit_sample=logits.manifest.sample,
            cases=[case.replace(logits=outputs.get((case.signature, case.name), [])) for case in self.manifest.cases],
        )
        return Golden(manifest, arrays)

    def check_complete(self) -> None:
        totals: dict[str, int] = {}
        for prefix, part in (("", self), (_LOGITS, self.logits())):
            for key, kept, summarised in (size for _, sizes in part._sizes() for size in sizes):
                totals[prefix + key] = totals.get(prefix + key, 0) + kept
                if summarised:
                    totals[prefix + key + SUMMARY] = totals.get(prefix + key + SUMMARY, 0) + summarised
        if not totals or {key: (it,) for key, it in totals.items()} != {k: v.shape for k, v in self.arrays.items()}:
            raise DamagedGolden(f"has other cases in its manifest than in {self.manifest.arrays}")

    def _sizes(self) -> Iterator[tuple[StoredCase, list[tuple[str, int, int]]]]:
        """Yields, for each output of a case, its array's name and how many values and summary values it has there."""
        outputs = stored_outputs(self.manifest)
        for case in self.manifest.cases:
            yield (
                case,
                [
                    (key, how.kept(prod(it.shape)), how.summary_size(it.shape) if key + SUMMARY in self.arrays else 0)
                    for (key, how), it in zip(outputs[case.signature], case.outputs, strict=False)
                ],
            )


def array_key(entry: int, output: int) -> str:
    return f"entry{entry}_output{output}"


def stored_outputs(manifest: Manifest) -> dict[str | None, list[tuple[str, Sampling]]]:
    """Returns, by entry, the name of each output's array and how it is sampled."""
    keys = {it.key: [array_key(n, m) for m in range(len(it.outputs))] for n, it in enumerate(manifest.entries)}
    return {
        entry: [(key, Sampling(manifest.sample, manifest.roles.get(key), manifest.format)) for key in names]
        for entry, names in keys.items()
    }


def settings_for(manifest: Manifest, settings: Settings) -> Settings:
    """Returns the settings that make the golden's cases. Format 1 has no patterns and no generated sequences."""
    return settings.replace(pattern_cases=0, sequence_steps=0) if manifest.format == 1 else settings


def arrays_name(arrays: dict[str, Array]) -> str:
    """Names the .npz file by its content, so that new outputs never overwrite those of the old manifest."""
    digest = sha256()
    for key, values in sorted(arrays.items()):
        digest.update(f"{key} {values.dtype.str} {values.size} ".encode())
        digest.update(values.tobytes())
    return f"outputs-{digest.hexdigest()[:16]}.npz"


def count_non_finite(values: Array) -> int:
    return values.size - int(np.count_nonzero(np.isfinite(values))) if values.dtype.kind in "fc" else 0

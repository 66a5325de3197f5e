"""Users' files and generated edge inputs, as named input tensors."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from tflite_gate.data.case import Case
from tflite_gate.data.generated import generated_cases, noisy_case, pattern_cases, sequence_cases
from tflite_gate.data.samples import sample_cases
from tflite_gate.model.graph import Model
from tflite_gate.model.ports import Entry, has_state
from tflite_gate.project.settings import Settings


def all_cases(model: Model, entries: Sequence[Entry], settings: Settings) -> Iterator[Case]:
    """Yields the cases of a golden, one at a time.

    `entries` decide what the values mean. To rerun a golden's inputs, pass the golden's entries.
    """
    for entry in entries:
        yield from generated_cases(entry, settings)
        yield from pattern_cases(entry, settings)
        if has_state(model):
            yield from sequence_cases(entry, settings)
    # Noise must not break into a sequence, so its noisy copy follows it as a sequence of its own.
    noisy_copy: list[Case] = []
    seen: Counter[str | None] = Counter()
    for sample in sample_cases(settings.inputs, model, entries, settings):
        if not sample.continues:
            yield from noisy_copy
            noisy_copy.clear()
        yield sample
        seen[sample.entry.key] += 1
        if (
            settings.noise
            and seen[sample.entry.key] <= settings.noise_cases
            and (noisy := noisy_case(sample, settings))
        ):
            noisy_copy.append(noisy)
    yield from noisy_copy

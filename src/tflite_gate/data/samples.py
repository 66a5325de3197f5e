"""The user's sample files, as cases."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, zip_longest

from tflite_gate.core.errors import GateError
from tflite_gate.core.paths import display_path
from tflite_gate.core.units import some
from tflite_gate.data.case import Case, Misfit, Reading, Sample, pin_of
from tflite_gate.data.files import Group, group_files, sample_files
from tflite_gate.data.formats import read_file
from tflite_gate.data.generated import with_noisy_inputs
from tflite_gate.model.graph import Model
from tflite_gate.model.ports import Entry
from tflite_gate.project.settings import Settings


def sample_cases(sources: Sequence[str], model: Model, entries: Sequence[Entry], settings: Settings) -> Iterator[Case]:
    """Each sample goes to every entry that it fits. A file that fits none is an error."""
    files = sample_files(sources, settings) if sources else []
    used: set[str] = set()
    misfits: dict[str, list[str]] = {}
    for entry in entries:
        sequences, reading = Sequences(entry, settings), Reading(entry.inputs, settings, model)
        for group in group_files(files, entry.inputs):
            names, has_begun = [file.name for file in group.files if file], False
            try:
                for case in sequences.cases(group, reading):
                    has_begun = True
                    yield case
            except Misfit as misfit:
                for name in names:
                    misfits.setdefault(name, []).append(str(misfit))
                if has_begun or (entry is entries[-1] and not used.issuperset(names)):
                    raise _error(group, misfits[names[0]]) from None
            else:
                used.update(names)


def group_cases(group: Group, sequences: Sequences, reading: Reading) -> Iterator[Case]:
    """Yields a group's cases for an entry that its files must fit."""
    try:
        yield from sequences.cases(group, reading)
    except Misfit as misfit:
        raise _error(group, [str(misfit)]) from None


def _error(group: Group, reasons: list[str]) -> GateError:
    return GateError(
        f"{some(display_path(file.path) for file in group.files if file)}: {'; '.join(dict.fromkeys(reasons))}"
    )


class Sequences:
    """Names samples, and links each to the one before if they are steps of one sequence."""

    def __init__(self, entry: Entry, settings: Settings) -> None:
        self._entry = entry
        self._scope = settings.sequences
        self._folder: str | None = None
        self._pin = ""

    def cases(self, group: Group, reading: Reading) -> Iterator[Case]:
        samples = (with_noisy_inputs(sample, reading) for sample in _samples(group, reading))
        first = list(islice(samples, 2))
        if not first:
            raise Misfit("it holds no sample")
        folder = group.name.rpartition("/")[0]
        for number, sample in enumerate(chain(first, samples)):
            if self._scope == "folder":
                continues = folder == self._folder
            else:
                continues = self._scope == "file" and number > 0 and not sample.starts
            # What came before is part of a step's input.
            self._pin = pin_of(recipe=self._pin + sample.pin) if continues else sample.pin
            self._folder = folder
            name = group.name if len(first) == 1 else f"{group.name}[{number}]"
            yield Case(name, self._entry, sample.inputs, self._pin, True, continues, group.name, sample.label)


def _samples(group: Group, reading: Reading) -> Iterator[Sample]:
    files = [file for file in group.files if file]
    if len(group.files) == 1:
        yield from read_file(files[0], reading)
        return
    if lacking := [port.name for port, file in zip(reading.ports, group.files, strict=True) if not file]:
        raise Misfit(f"the sample has no file for the input {some(lacking)}")
    streams = [read_file(file, replace(reading, ports=[port])) for file, port in zip(files, reading.ports, strict=True)]
    for number, parts in enumerate(zip_longest(*streams)):
        if None in parts:
            raise Misfit(f"{files[parts.index(None)].name} ends after {number:,} samples, and another holds more")
        label = next((part.label for part in parts if part.label), None)
        pin = pin_of(recipe=" ".join(part.pin for part in parts))
        yield Sample(
            [part.inputs[0] for part in parts], pin, label, parts[0].starts, any(part.has_noise for part in parts)
        )

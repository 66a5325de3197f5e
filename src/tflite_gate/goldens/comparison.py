"""Compares a whole run with its golden."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from tflite_gate.core.findings import Finding, Location, Rule
from tflite_gate.core.measurements import OutputReport
from tflite_gate.core.units import count, format_shape, some
from tflite_gate.data.detections import Detector
from tflite_gate.goldens.boxes import BoxDrift
from tflite_gate.goldens.drift import OutputDrift
from tflite_gate.goldens.golden import Expected, Golden, stored_outputs
from tflite_gate.goldens.manifest import Manifest, StoredCase
from tflite_gate.goldens.rules import CASE_OUTCOME, GOLDEN_CASES
from tflite_gate.goldens.tolerance import tolerance_for
from tflite_gate.model.heads import BOXES
from tflite_gate.model.ports import Entry, Port, label_output, pair_entries, pair_ports
from tflite_gate.project.settings import Settings
from tflite_gate.runners.runner import CaseResult


class _PendingCases:
    """The golden's cases that the run has not reached. They are read lazily, since runs mostly keep their order."""

    def __init__(self, golden: Golden) -> None:
        self._ahead = (((case.signature, case.name), (case, values)) for case, values in golden.cases())
        self._passed: dict[tuple[str | None, str], tuple[StoredCase, list[Expected]]] = {}

    def take(self, signature: str | None, name: str) -> tuple[StoredCase | None, list[Expected]]:
        while (signature, name) not in self._passed and (ahead := next(self._ahead, None)):
            self._passed.update([ahead])
        return self._passed.pop((signature, name), (None, []))

    def names(self) -> list[str]:
        self._passed.update(self._ahead)
        return [name for _, name in self._passed]


class _EntryDrift:
    """The drift of each output of one entry, and of its boxes if it is a detector that ranks them."""

    def __init__(
        self,
        manifest: Manifest,
        old: Entry,
        new: Entry,
        among: Sequence[Entry],
        settings: Settings,
        detector: Detector | None,
        is_portable: bool,
    ) -> None:
        pairs = pair_ports(old.outputs, new.outputs)
        samplings = [sampling for _, sampling in stored_outputs(manifest)[old.key]]
        # Results come in the order of the golden's outputs, and the detector reads them in the model's.
        self._order = sorted(range(len(pairs)), key=lambda n: new.outputs.index(pairs[n][1]))
        self._matched = [self._order[position] for position in detector.positions] if detector else []
        self.boxes = None
        if detector and all(samplings[n].role == BOXES for n in self._matched):
            ports = [pairs[n][1] for n in self._matched]
            self.boxes = BoxDrift(detector, [tolerance_for(it, settings) for it in ports], ports[0].name, is_portable)
        else:
            self._matched = []
        self.outputs = [
            OutputDrift(
                port,
                label_output(new, now, among),
                tolerance_for(now, settings),
                samplings[n],
                is_matched=n in self._matched,
                is_portable=is_portable,
            )
            for n, (port, now) in enumerate(pairs)
        ]

    def add(self, result: CaseResult, expected: list[Expected]) -> None:
        case, outputs = result.case, result.outputs
        fits = [it.add(case.name, case.is_real, outputs[n], expected[n]) for n, it in enumerate(self.outputs)]
        if self.boxes and all(fits[n] for n in self._matched):
            golden = [
                expected[n].values.reshape(outputs[n].shape) if n in self._matched else outputs[n] for n in self._order
            ]
            self.boxes.add(case.name, [outputs[n] for n in self._order], golden)

    def reports(self) -> Iterator[OutputReport]:
        for n, drift in enumerate(self.outputs):
            report = drift.summary()
            unmatched = len(self.boxes.failed_cases()) if self.boxes and n in self._matched else 0
            yield report.replace(failed=report.failed + min(unmatched, report.moved - report.failed))


class Comparison:
    """Collects a run's results, case by case, and reports how they differ from the golden.

    `detectors` holds, by the key of an entry, those whose outputs are compared as boxes. `is_portable` allows for
    the rounding of another processor.
    """

    def __init__(
        self,
        golden: Golden,
        entries: Sequence[Entry],
        settings: Settings,
        detectors: Mapping[str | None, Detector] | None = None,
        is_portable: bool = False,
    ) -> None:
        self._pending = _PendingCases(golden)
        self._entries = {
            old.key: _EntryDrift(
                golden.manifest, old, new, entries, settings, (detectors or {}).get(new.key), is_portable
            )
            for old, new in pair_entries(golden.manifest.entries, entries)
        }
        self.drifts = [drift for entry in self._entries.values() for drift in entry.outputs]
        self._boxes = [entry.boxes for entry in self._entries.values() if entry.boxes]
        self._added: list[str] = []
        self._edited: list[str] = []
        self._now_rejected: list[str] = []
        self._now_running: list[str] = []
        self._rejection = ""

    @property
    def compared_outputs(self) -> int:
        return sum(drift.compared for drift in self.drifts)

    def add(self, result: CaseResult) -> None:
        case = result.case
        stored, expected = self._pending.take(case.entry.key, case.name)
        if stored is None:
            self._added.append(case.name)
        elif stored.pin != case.pin:
            self._edited.append(case.name)
        elif result.rejection is not None and stored.rejected is None:
            self._now_rejected.append(case.name)
            self._rejection = self._rejection or result.rejection
        elif result.rejection is None and stored.rejected is not None:
            self._now_running.append(case.name)
        elif result.rejection is None:
            self._entries[case.entry.key].add(result, expected)

    def outputs(self) -> list[OutputReport]:
        return [report for entry in self._entries.values() for report in entry.reports()]

    def output_findings(self, context: str | None, accept: str, least_atol: float = 0) -> Iterator[Finding]:
        for boxes in self._boxes:
            yield from boxes.findings(context, accept)
        for drift in self.drifts:
            yield from drift.findings(context, accept, least_atol)

    def findings(self, context: str, accept: str, least_atol: float = 0) -> Iterator[Finding]:
        yield from self.output_findings(context, accept, least_atol)
        for rule, cases, message in self._case_changes():
            restore = "Use the inputs and settings that the golden was made with. " if rule is GOLDEN_CASES else ""
            yield rule.finding(message, f"{restore}If the change is meant, {accept}.", Location(case=cases[0]))

    def changes(self) -> list[str]:
        moved = [change for boxes in self._boxes for change in boxes.changes()]
        moved += [change for drift in self.drifts for change in drift.changes()]
        return moved + [message for _, _, message in self._case_changes()]

    def _case_changes(self) -> Iterator[tuple[Rule, list[str], str]]:
        for rule, cases, what in (
            (CASE_OUTCOME, self._now_rejected, "that ran, now rejected"),
            (CASE_OUTCOME, self._now_running, "that the runtime rejected, now running"),
            (GOLDEN_CASES, self._added, "not in the golden"),
            (GOLDEN_CASES, self._edited, "with other inputs than the golden's"),
            (GOLDEN_CASES, self._pending.names(), "of the golden not in this run"),
        ):
            if cases:
                reason = f" ({self._rejection})" if cases is self._now_rejected else ""
                yield rule, cases, f"{count(len(cases), 'case')} {what}: {some(cases, 3)}{reason}"


def mismatched_interface(old: Sequence[Entry], new: Sequence[Entry]) -> str | None:
    """Returns why the cases made for `old` cannot be run on `new`, or None if they can."""
    pairs = pair_entries(old, new)
    if not len(pairs) == len(old) == len(new):
        return f"the signatures were {some(entry.key for entry in old)} and are {some(entry.key for entry in new)}"
    for before, now in pairs:
        for noun, were, are in (("input", before.inputs, now.inputs), ("output", before.outputs, now.outputs)):
            if len(were) != len(are):
                return f"there were {count(len(were), noun)} and are {len(are)}"
        for was, port in pair_ports(before.inputs, now.inputs):
            if was.shape != port.shape or _kind(was) != _kind(port):
                old_text, new_text = (f"{it.type} {format_shape(it.shape)}" for it in (was, port))
                return f"input '{port.name}' was {old_text} and is {new_text}"
    return None


def _kind(port: Port) -> str:
    """Returns a name that is the same for all ports that can take the same real values."""
    return "real" if port.scale or port.type.startswith("float") else port.type.replace("32", "64")


def what_changed(old: Manifest, new: Manifest) -> list[str]:
    """Describes what changed in the model file or in the environment since the golden was recorded."""
    changed = ["the model file changed"] if old.model_sha256 != new.model_sha256 else []
    for key, now in new.environment.items():
        if (before := old.environment.get(key)) != now:
            changed.append(f"the {key.replace('_', ' ')} changed from {before} to {now}")
    return changed
